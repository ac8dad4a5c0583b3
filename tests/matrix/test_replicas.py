"""What `min_replicas` holds back, and a master that is replaced behind one address."""

import os
import signal
from pathlib import Path

import pytest

from sagas import StoreUnavailable
from sagas.store.redis.local import LOOPBACK
from tests.matrix.link import Link
from tests.matrix.servers import Servers, client, url
from tests.matrix.site import open_site
from tests.matrix.till import Till


def test_a_claim_that_no_replica_confirms_makes_no_call(servers: Servers, tmp_path: Path) -> None:
    master = servers.master()
    replica = servers.processes.pid(str(servers.replica_of(master)))
    # With so long a lease, the claim is still good when its wait for the replica fails.
    with open_site(tmp_path, url(master), min_replicas=1, lease=30) as site:
        [run] = site.sell()
        os.kill(replica, signal.SIGSTOP)
        site.start_worker()
        unserved = Till(
            str(tmp_path), "memory://", store=url(master), namespace="n", min_replicas=1
        )
        # The second finds the key taken, by a run that is no safer than it was.
        for _ in range(2):
            with pytest.raises(StoreUnavailable, match="only 0 of 1 replicas"):
                unserved.sale.start(None, key="k")
        site.until("a second claim", lambda: run.report().steps[0].attempts >= 2)
        assert site.ledger.lines() == []

        os.kill(replica, signal.SIGCONT)
        site.until("the replica", lambda: client(master).wait(1, 100))
        assert [unserved.sale.start(None, key="k")] == list(unserved.shop.runs())
        site.audit()
        assert site.ledger.calls(run.id) == ["hold", "charge", "notify"]


def test_workers_leave_a_demoted_master_that_keeps_their_connections(
    servers: Servers, tmp_path: Path
) -> None:
    old = servers.master()
    new = servers.replica_of(old)
    with (
        Link(old) as address,
        open_site(tmp_path, url(address.port), dedicated=True, min_replicas=1) as site,
    ):
        site.start_worker()
        site.catch_mid_call()
        site.sell(10)
        client(new).execute_command("REPLICAOF", "NO", "ONE")
        address.target = new
        client(old).execute_command("REPLICAOF", LOOPBACK, new)
        site.sell(5)
        site.audit()
