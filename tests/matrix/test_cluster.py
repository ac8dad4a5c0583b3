"""Redis Cluster as the store, with a plain Redis as the broker."""

import json
import subprocess
import sys
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any

import pytest

from saga_workers.processes import clean_env
from sagas import Client, InvalidInput, InvalidPlan, Run, StoreUnavailable
from sagas.engine.ports import Renewal
from sagas.store.redis.local import LOOPBACK, LocalRedis
from sagas.store.redis.store import RedisStore
from tests.matrix.servers import SLOTS, Cluster, Servers, client, open_servers, order, slot_of, url
from tests.matrix.site import PATIENCE, Site, open_site, size
from tests.matrix.till import Till
from tests.store.commits import eventually, put
from tests.support.ports import free_port

# Each of these is on the first of three shards.
NAMES = [name for name in map("n{}".format, range(40)) if slot_of(name) < SLOTS // 3]


@pytest.fixture(scope="module")
def cluster(tmp_path_factory: pytest.TempPathFactory) -> Iterator[Cluster]:
    """For the tests that stop no node. Each has a namespace of its own."""
    with open_servers(tmp_path_factory.mktemp("cluster") / "servers") as servers:
        yield Cluster(servers, replicas=(1, 0, 0))


def sagas(*words: str) -> str:
    command = [str(Path(sys.executable).with_name("sagas")), *words]
    done = subprocess.run(command, env=clean_env(), capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def is_held(run: Run[Any]) -> bool:
    with suppress(StoreUnavailable):
        return run.summary().status == "needs_human"
    return False


@pytest.mark.timeout(size(240, 900))
@pytest.mark.parametrize("event", ["killed", "planned", "moved"])
def test_after_a_new_master_runs_finish_with_min_replicas_and_are_held_without(
    servers: Servers, server: LocalRedis, tmp_path: Path, event: str
) -> None:
    cluster = Cluster(servers, replicas=(2, 1, 1))
    old, other, _ = cluster.masters
    with ExitStack() as stack:

        def site_with(replicas: int) -> Site:
            (folder := tmp_path / str(replicas)).mkdir()
            # The only node that the URL names is the one that goes.
            options = {"store": url(old), "namespace": NAMES[replicas], "min_replicas": replicas}
            site = stack.enter_context(open_site(folder, f"{server.url[:-1]}{replicas}", **options))
            site.spawn_worker()
            return site

        plain, covered = site_with(0), site_with(1)
        caught = plain.catch_mid_call()
        covered.catch_mid_call()
        covered.sell(size(10, 300))
        if event == "killed":
            servers.kill(old)
        elif event == "planned":
            heir = cluster.replicas[old][0]
            order(heir, "FAILOVER")
            covered.sell(size(5, 100))
            covered.until("the demotion", lambda: client(old).info()["role"] == "slave")
        else:
            for name in NAMES[:2]:
                list(cluster.move(name, old, other))
        covered.sell(size(5, 100))
        covered.audit()

        plain.until("the hold", lambda: is_held(caught))
        assert caught.report().reason.code == "writes_lost"
        [later] = plain.sell()
        assert later.wait(PATIENCE).status == "completed"
        plain.ledger.open_gate()
        assert (is_held(caught), plain.ledger.calls(caught.id)) == (True, ["hold", "charge"])
        caught.resume(by="ada")
        plain.audit()


def test_any_node_leads_to_the_master_which_answers_for_the_server(cluster: Cluster) -> None:
    master, name = cluster.masters[0], NAMES[0]
    put(RedisStore(url(master), name))
    seeds = f"{url(free_port())};{url(cluster.masters[2])}"
    for address in (*map(url, cluster.nodes), seeds):
        store = RedisStore(address, name, min_replicas=1)
        assert store.ask("INFO")["tcp_port"] == master
        assert store.ask("CONFIG GET", "port") == {"port": str(master)}
        put(store, replicate=True)


def test_nothing_is_written_while_the_slot_moves_and_then_all_goes_to_its_new_master(
    cluster: Cluster,
) -> None:
    (old, new, _), name = cluster.masters, NAMES[1]
    writer, asker, clock = (RedisStore(url(old), name) for _ in range(3))
    put(writer, leases={"l": 1})
    assert asker.ask("INFO")["tcp_port"] == old
    assert clock.now() <= clock.now()
    for _ in cluster.move(name, old, new):
        # At the first pause, every key that this names is still there.
        with pytest.raises(StoreUnavailable, match="its slot is being moved"):
            writer.renew([Renewal("r", "l", 10)])[0]
    # Their connections are still to the old master, which would answer these gladly.
    for ask in (lambda: asker.ask("INFO"), clock.now):
        with pytest.raises(StoreUnavailable, match="its slot has a new master"):
            ask()
    assert asker.ask("INFO")["tcp_port"] == new
    assert writer.renew([Renewal("r", "l", 10)])[0]


def test_a_cluster_that_is_down_is_an_outage_and_not_a_server_that_hides_its_settings(
    servers: Servers,
) -> None:
    [node] = Cluster(servers, replicas=(0,)).nodes
    store = RedisStore(url(node), "n")
    put(store)
    order(node, "DELSLOTS", slot_of("n"))
    for _ in ("on an open connection", "on a new one"):
        with pytest.raises(StoreUnavailable, match="the cluster is down"):
            store.ask("INFO")
    order(node, "ADDSLOTS", slot_of("n"))
    eventually(lambda: "cluster_state:ok" in order(node, "INFO"))
    put(store)


def test_waiting_listing_figures_the_archive_and_doctor_work(
    cluster: Cluster, server: LocalRedis, tmp_path: Path
) -> None:
    name, store, archive = NAMES[2], url(cluster.masters[1]), f"sqlite:///{tmp_path}/archive.db"
    flags = ("--store", store, "--namespace", name, "--archive", archive)
    sagas(*flags, "migrate")
    options = {"store": store, "namespace": name, "archive": archive, "retention": 0}
    with open_site(tmp_path, server.url, dedicated=True, **options) as site:
        site.start_worker()
        run, backend = site.catch_mid_call(), site.till.shop._backend()
        watch = backend.wakeups.watch(run.id)
        site.until("the subscription", lambda: watch.live)
        reader = Client(store, namespace=name, archive=archive)
        assert [each.id for each in reader.runs(status="running", saga="slow-sale")] == [run.id]
        assert json.loads(sagas(*flags, "stats", "--json"))["runs"]["running"] == 1
        assert "1 online" in sagas(*flags, "doctor")
        site.acknowledged += site.till.sale.start_many(dict.fromkeys("abc")).values()
        site.audit()
        assert site.until("the news", watch.take) == "completed"
        watch.close()
        site.until("the archive", lambda: not backend.redis.page(None, None, None))
        assert len(list(reader.runs(status="completed"))) == 4
        assert reader.get(run.id).verify() == []


def test_several_servers_that_are_no_cluster_are_refused(server: LocalRedis) -> None:
    with pytest.raises(InvalidInput, match="lists several servers, as for a Redis Cluster"):
        Client(f"{server.url};redis://{LOOPBACK}:{free_port()}").find(key="k")


def test_a_cluster_is_refused_as_the_broker(
    cluster: Cluster, server: LocalRedis, tmp_path: Path, caplog: pytest.LogCaptureFixture
) -> None:
    broker, said = url(cluster.masters[0]), "the broker is a Redis Cluster"
    for store in (None, broker.removesuffix("/0")):
        with pytest.raises(InvalidPlan, match=said):
            Till(str(tmp_path), broker, store=store).sale.start(None)
    Till(str(tmp_path), broker, store=server.url).sale.start(None)
    assert said in caplog.text
    with open_site(tmp_path, broker, store=server.url) as site:
        site.spawn_worker()
        eventually(site.processes.exited)
        assert said in site.processes.log("w")


def test_a_broker_whose_keys_share_a_hash_tag_is_left_to_celery(
    cluster: Cluster, tmp_path: Path
) -> None:
    prefix, master = f"{{{NAMES[3]}}}", cluster.masters[0]
    conf = {"broker_transport_options": {"global_keyprefix": prefix}}
    Till(str(tmp_path), url(master), conf).sale.start(None)
    assert client(master).llen(f"{prefix}celery") == 1
