"""The least ACL, as the docs give it."""

import re
from pathlib import Path

import pytest

from sagas import Client
from sagas.store.redis.local import LOOPBACK, LocalRedis
from tests.matrix.servers import Cluster, Servers, client, url
from tests.matrix.site import PATIENCE, ROOT, open_site
from tests.matrix.till import Till

[LINE] = re.findall(r"^ACL SETUSER .*", (ROOT / "docs/connecting.md").read_text(), re.MULTILINE)


def as_web(port: int, database: int = 0) -> str:
    client(port).execute_command(*LINE.split())
    return f"redis://web:PASSWORD@{LOOPBACK}:{port}/{database}"


def refusals(port: int) -> list[tuple[str, int]]:
    """redis-py tells newer servers its version, and does not mind a refusal."""
    log = client(port).acl_log()
    return [(each["object"], each["count"]) for each in log if each["object"] != "client|setinfo"]


def test_a_user_who_may_not_touch_celerys_keys_starts_waits_for_reads_and_decides_runs(
    servers: Servers, tmp_path: Path, caplog: pytest.LogCaptureFixture
) -> None:
    port = servers.master()
    servers.replica_of(port)
    # With so long a lease, no message would be found lost and sent again before the test ends.
    options = {"lease": 100 * PATIENCE, "min_replicas": 1}
    with open_site(tmp_path, f"{url(port)[:-1]}1", **options) as site:
        web = Till(str(tmp_path), as_web(port, 1), **options)
        runs = [web.sale.start(None, key="k"), *web.sale.start_many(dict.fromkeys("abc")).values()]
        cancelled = web.sale.start(None)
        runs[0].pause(by="ada")
        runs[0].resume(by="ada")
        cancelled.cancel(by="ada")
        site.start_worker()
        assert [run.wait(PATIENCE).status for run in runs] == ["completed"] * 4
        assert cancelled.wait(PATIENCE).status == "compensated"
        site.acknowledged += runs
        site.audit()
        reader = Client(as_web(port, 1))
        assert len(list(reader.runs(status="completed", saga="sale"))) == 4
        assert reader.find(key="k").verify() == []
        runs[0].redact(by="ada")
    assert (refusals(port), caplog.messages) == ([("celery", 1)], [])


def test_the_line_allows_every_command_in_the_scripts(server: LocalRedis) -> None:
    as_web(server.port)
    # Moving runs under a key prefix is an administrator's job.
    scripts = [
        path
        for path in (ROOT / "sagas/store/redis/lua").glob("*.lua")
        if "move" not in path.stem.split("_")
    ]
    text = "".join(path.read_text() for path in scripts)
    used = set(re.findall(r"(?:redis\.p?call|apply)\('(\w+)'", text))
    admin = client(server.port)
    assert len(used) > 20
    for name in used:
        [about] = admin.execute_command("COMMAND INFO", name)
        words = ["sagas:x"] * (abs(about[1]) - 1)
        assert admin.execute_command("ACL", "DRYRUN", "web", name, *words) == "OK"


def test_a_store_with_a_user_of_its_own_publishes_as_the_brokers(
    server: LocalRedis, tmp_path: Path
) -> None:
    Till(str(tmp_path), server.url, store=as_web(server.port)).sale.start(None)
    assert (client(server.port).llen("celery"), refusals(server.port)) == (1, [])


def test_the_line_is_enough_to_find_a_clusters_master(servers: Servers, tmp_path: Path) -> None:
    nodes = Cluster(servers, replicas=(0, 0)).nodes
    for store in [as_web(port) for port in nodes]:
        Till(str(tmp_path), "memory://", store=store).sale.start(None)
    assert len(list(Client(store).runs())) == 2
    assert [refusals(port) for port in nodes] == [[], []]
