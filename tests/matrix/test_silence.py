"""The link to Redis goes silent, and its old connections never speak again."""

from pathlib import Path

import pytest

from sagas import StoreUnavailable
from sagas.store.redis.local import LocalRedis
from tests.matrix.link import Link
from tests.matrix.servers import url
from tests.matrix.site import Site, open_site, size


@pytest.mark.timeout(size(240, 900))
def test_a_worker_resumes_after_its_link_went_silent(server: LocalRedis, tmp_path: Path) -> None:
    with Link(server.port) as link, open_site(tmp_path, server.url, dedicated=True) as site:
        cut_off = Site(tmp_path, url(link.port)).till.sale
        site.start_worker(broker=url(link.port))
        site.catch_mid_call()
        for _ in range(size(1, 3)):
            site.sell(size(10, 100), cut_off)
            link.silence()
            site.ledger.open_gate()
            with pytest.raises(StoreUnavailable):
                cut_off.start(None)
            site.sell(5)
            link.mend()
            site.sell(1, cut_off)
            site.audit()


def test_a_claim_or_start_whose_reply_is_lost_counts_once(
    server: LocalRedis, tmp_path: Path
) -> None:
    with (
        Link(server.port) as link,
        open_site(tmp_path, server.url, store=url(link.port), lease=30) as site,
    ):
        # The first commit also loads its script and its plan.
        site.sell()
        link.lose_reply_to(b'"started"')
        site.acknowledged.append(site.till.sale.start(None))
        assert link.swallowed == 1
        link.lose_reply_to(b'"claimed"')
        site.start_worker()
        site.audit()
        assert link.swallowed == 2
        assert set(site.till.shop.runs()) == set(site.acknowledged)
        assert len(site.ledger.lines()) == 6
