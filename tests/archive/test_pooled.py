"""The archive through PgBouncer in transaction mode."""

from contextlib import closing

from tests.archive.site import Site


def test_runs_are_copied_read_listed_and_brought_back(archive_redis, postgres, pgbouncer):
    with closing(Site(archive_redis, pgbouncer.before(postgres.database()))) as site:
        # More than the five uses after which psycopg prepares a statement.
        for number in range(8):
            run = site.buy(f"tea {number}", f"order-{number}")
            before = run.export()
            site.copier.tick()
            site.remover.tick()
            assert site.mentions(f"tea {number}") == set()
            assert (run.export(), run.verify()) == (before, [])
            assert len(list(site.shop.runs())) == number + 1
        run.undo(by="ann")
        site.work()
        assert site.ledger[-2:] == ["refund receipt for tea 7", "release hold on tea 7"]
