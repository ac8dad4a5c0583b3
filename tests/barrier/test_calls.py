"""What each order of a do, its undo and a probe comes to."""

import asyncio
from datetime import timedelta

import pytest
import sqlalchemy as sa
from sqlalchemy.ext.asyncio import create_async_engine
from sqlalchemy.orm import scoped_session, sessionmaker
from sqlmodel.ext.asyncio.session import AsyncSession

from sagas import Conflict, InvalidInput, Landed, NotLanded, Rejected, Unavailable
from sagas.barrier import Barrier, migrate, probe, prune
from sagas.sql.barrier import BarrierCall
from tests.barrier.bank import Bank, Entry


def test_a_repeat_and_a_probe_get_the_first_output(bank):
    assert bank.probe() == NotLanded()
    first = bank.charge()
    assert first["id"] and first["amount"] == 5
    assert (bank.charge(), bank.probe()) == (first, Landed(first))
    with pytest.raises(Conflict, match="other arguments"):
        bank.charge(6)
    assert bank.entries() == [5]


def test_a_rejection_drops_its_writes_and_is_replayed(bank):
    for decline in ("no funds: é\0'", None):
        with pytest.raises(Rejected, match=r"^no funds: é\0'$"):
            bank.charge(decline=decline)
    assert (bank.probe(), bank.refund(), bank.entries()) == (NotLanded(), None, [])


def test_a_do_is_undone_once_under_any_key_and_does_not_come_back(bank):
    bank.charge()
    assert [bank.refund(), bank.refund(), bank.refund("other")] == ["refunded", "refunded", None]
    with pytest.raises(Rejected, match="after its undo"):
        bank.charge()
    assert bank.probe(f"undo-{bank.key}") == Landed("refunded")
    assert bank.entries() == [5, -5]


def test_an_undo_with_no_do_does_nothing_and_bars_it(bank):
    assert [bank.refund(), bank.refund()] == [None, None]
    with pytest.raises(Rejected, match="after its undo"):
        bank.charge()
    assert (bank.probe(), bank.entries()) == (NotLanded(), [])


def test_a_rejected_undo_leaves_the_do_to_its_remedy(bank):
    bank.charge()
    for decline in ("shipped", None):
        with pytest.raises(Rejected, match="shipped"):
            bank.refund(decline=decline)
    assert (bank.refund("remedy"), bank.entries()) == ("refunded", [5, -5])


def test_not_landed_stays_true_of_the_attempts_asked_about(bank):
    assert [bank.probe(attempt=n) for n in ("2", 1, None)] == [NotLanded()] * 3
    for late in (1, 2):
        with pytest.raises(Unavailable, match=f"attempt {late} came after a probe"):
            bank.charge(attempt=late)
    assert bank.entries() == []
    landed = bank.charge(attempt=3)
    assert (bank.charge(attempt=1), bank.probe(attempt=9)) == (landed, Landed(landed))
    assert bank.entries() == [5]


def test_a_probed_do_can_still_be_barred(bank):
    bank.probe(attempt=1)
    bank.refund()
    with pytest.raises(Rejected, match="after its undo"):
        bank.charge(attempt=2)


def test_a_probed_undo_leaves_the_do_to_its_next_attempt(bank):
    bank.charge()
    bank.probe(f"undo-{bank.key}", attempt=1)
    with pytest.raises(Unavailable):
        bank.refund(attempt=1)
    assert (bank.refund(attempt=2), bank.entries()) == ("refunded", [5, -5])


def test_the_call_stands_or_falls_with_the_services_transaction(bank, db):
    seen = []
    for end in (db.rollback, db.commit, db.commit):
        with Barrier(db, bank.key) as call:
            if call.due:
                bank.write(db, 5)
        bank.write(db, 1)
        end()
        seen.append(call.replayed)
    assert (seen, bank.entries()) == ([False, False, True], [5, 1, 1])


def test_a_scoped_session_will_do(bank):
    db = scoped_session(sessionmaker(bank.engine))
    with Barrier(db, bank.key, commit=True) as call:
        if call.due:
            call.output = 1
    assert probe(db, bank.key) == Landed(1)
    db.remove()


@pytest.mark.parametrize("kind", ["session", "connection"])
def test_async(bank, kind, request):
    driver = {"sqlite": "sqlite+aiosqlite", "postgresql": "postgresql+asyncpg"}[bank.engine.name]
    # What any application that has asyncpg needs behind PgBouncer.
    uncached = {"prepared_statement_cache_size": 0, "statement_cache_size": 0}
    options = uncached if "pgbouncer" in request.node.name else {}
    engine = create_async_engine(bank.engine.url.set(drivername=driver), connect_args=options)
    connect = engine.connect if kind == "connection" else lambda: AsyncSession(engine)

    async def write(key, amount, error=None, **options):
        async with connect() as db, Barrier(db, key, commit=True, **options) as call:
            if call.due:
                connection = db if kind == "connection" else await db.connection()
                await connection.execute(sa.insert(Entry).values(account=bank.key, amount=amount))
                if error:
                    raise error
                call.output = amount
        return call.output

    async def story():
        with pytest.raises(asyncio.CancelledError):
            await write(bank.key, 9, asyncio.CancelledError())
        assert await asyncio.gather(*(write(bank.key, 5) for _ in range(3))) == [5, 5, 5]
        for error in (Rejected("no"), None):
            with pytest.raises(Rejected, match="no"):
                await write(f"{bank.key}-2", 7, error)
        await write(f"undo-{bank.key}", -5, do_key=bank.key)
        async with connect() as db:
            await db.run_sync(migrate)
            assert await db.run_sync(probe, bank.key, attempt=1) == Landed(5)
            with pytest.raises(InvalidInput, match="use `async with`"), Barrier(db, "k"):
                pass

    with asyncio.Runner() as runner:
        try:
            runner.run(story())
        finally:
            runner.run(engine.dispose())
    assert bank.entries() == [5, -5]


def test_pruning_keeps_what_is_recent_and_what_an_undo_may_need(bank):
    undone, recent = (Bank(bank.engine, f"{bank.key}-{name}") for name in "ur")
    for each in (bank, undone, recent):
        each.charge()
    undone.refund()
    recent.refund()
    old = BarrierCall.key.in_([bank.key, undone.key, f"undo-{undone.key}"])
    with bank.engine.begin() as db:
        then = db.scalar(sa.select(BarrierCall.changed_at).where(old)) - timedelta(days=3)
        db.execute(sa.update(BarrierCall).where(old).values(changed_at=then))
        assert [prune(db, timedelta(days=1), limit=1) for _ in range(3)] == [1, 1, 0]
    assert isinstance(bank.probe(), Landed)
    with bank.engine.begin() as db:
        assert prune(db, 86400, standing=True) == 1
        for wrong, cause in [({"older_than": -1}, "older_than"), ({"limit": 0}, "limit")]:
            with pytest.raises(InvalidInput, match=cause):
                prune(db, **{"older_than": 1, **wrong})
    assert bank.probe() == NotLanded()
    assert isinstance(recent.probe(), Landed)
