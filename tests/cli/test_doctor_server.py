"""What `doctor` says of Redis itself."""

from collections.abc import Iterator
from pathlib import Path

import pytest

from sagas.admin import doctor
from sagas.store.redis.store import RedisStore
from tests.cli.clinic import examined, note_worker
from tests.cli.desk import error, sagas
from tests.matrix.servers import SAFE, Group, Servers, client, open_servers, url

pytestmark = pytest.mark.usefixtures("no_settings")


@pytest.fixture
def servers(tmp_path: Path) -> Iterator[Servers]:
    with open_servers(tmp_path / "servers") as running:
        yield running


@pytest.mark.parametrize(
    ("weak", "check", "fix"),
    [
        ("appendonly no", "appendonly", "appendonly yes"),
        ("appendfsync everysec", "appendfsync", "appendfsync always"),
        (
            "no-appendfsync-on-rewrite yes",
            "no-appendfsync-on-rewrite",
            "no-appendfsync-on-rewrite no",
        ),
        ("maxmemory-policy allkeys-lru", "maxmemory-policy", "maxmemory-policy noeviction"),
    ],
)
def test_a_weak_setting_is_a_problem_that_its_fix_mends(
    servers: Servers, weak: str, check: str, fix: str
) -> None:
    port = servers.start(*SAFE, weak)
    assert f"`CONFIG SET {fix}`" in examined("--store", url(port)).said(check, "problem")
    client(port).config_set(*fix.split())
    assert examined("--store", url(port)).verdicts(check) == {"ok"}


@pytest.mark.parametrize(
    ("hidden", "unchecked"),
    [
        (["CONFIG"], {"appendfsync", "no-appendfsync-on-rewrite"}),
        (
            ["CONFIG", "INFO"],
            {"appendonly", "appendfsync", "no-appendfsync-on-rewrite", "maxmemory-policy"}
            | {"memory", "server", "replicas"},
        ),
    ],
)
def test_a_managed_redis_that_hides_its_settings_needs_trust(
    servers: Servers, hidden: list[str], unchecked: set[str]
) -> None:
    address = url(servers.start(*SAFE, *(f'rename-command {name} ""' for name in hidden)))
    assert 'durability="trust"' in examined("--store", address).said("appendfsync", "problem")
    note_worker(address, durability="trust")
    found = examined("--store", address)
    assert found.checks("problem") == set()
    assert found.checks("unchecked") == unchecked | {"broker", "queues"}
    assert "vouches for the service" in found.said("appendfsync", "unchecked")


def test_settings_are_judged_by_the_durability_that_is_in_use(servers: Servers) -> None:
    address = url(servers.start("maxmemory-policy volatile-lru"))
    found = examined("--store", address, "--durability", "lossy")
    assert "runs are held when Redis restarts" in found.said("appendonly", "warning")
    assert found.verdicts("maxmemory-policy") == {"ok"}
    note_worker(address, durability="lossy")
    note_worker(address, durability="verify")
    found = examined("--store", address)
    assert "lossy in one place and verify in another" in found.said("durability", "warning")
    assert found.verdicts("appendonly") == {"problem"}


def test_a_full_redis_is_examined_and_keeps_its_workers_in_view(servers: Servers) -> None:
    port = servers.start(*SAFE, "maxmemory 1gb")
    assert "of 1,024.0" in examined("--store", url(port)).said("memory", "ok")
    client(port).config_set("maxmemory", 1)
    note_worker(url(port), keeps=False)
    found = examined("--store", url(port))
    assert "Raise maxmemory" in found.said("memory", "problem")
    assert "Workers consume celery" in found.said("queues", "ok")


def test_keys_that_were_evicted_are_remembered(servers: Servers) -> None:
    port = servers.start(*SAFE)
    admin = client(port)
    admin.set("k", 1)
    admin.config_set("maxmemory-policy", "allkeys-lru", "maxmemory", 1)
    admin.config_set("maxmemory-policy", "noeviction", "maxmemory", 0)
    assert "sagas verify" in examined("--store", url(port)).said("maxmemory-policy", "warning")


def test_an_old_server_is_a_problem() -> None:
    old = doctor.version({"redis_version": "6.2.14"})
    assert (old.verdict, old.fix) == ("problem", "Upgrade to Redis 7 or Valkey.")
    valkey = doctor.version({"redis_version": "7.2.4", "valkey_version": "9.1.0"})
    assert (valkey.verdict, valkey.text) == ("ok", "Valkey 9.1.0.")


def test_replicas_are_held_against_min_replicas(servers: Servers) -> None:
    group = Group(servers, replicas=2)
    direct, watched = url(group.master()), f"{group.url}?master_name=main"
    for number, (address, asked, verdict, said) in enumerate(
        [
            (direct, [], "unchecked", "2 online"),
            (direct, [0], "warning", "A failover can lose a claim"),
            (watched, [0], "warning", "Pass min_replicas=1"),
            (watched, [1], "ok", "2 online, and min_replicas is 1."),
            (watched, [2], "warning", "Add a replica"),
            (watched, [3], "problem", "no call is made"),
            (watched, [0, 1], "warning", "0 in one place and 1 in another"),
            (url(group.replicas[0]), [], "problem", "This server is a replica"),
        ]
    ):
        for count in asked:
            note_worker(address, namespace=f"n{number}", min_replicas=count)
        found = examined("--store", address, "--namespace", f"n{number}")
        assert said in found.said("replicas", verdict)


def test_it_writes_nothing_and_prints_each_fix_under_its_finding(servers: Servers) -> None:
    port = servers.start(*SAFE, "appendfsync no")
    lines = sagas("--store", url(port), "doctor", status=1).stdout.splitlines()
    assert lines[2].split()[:2] == ["appendfsync", "problem"]
    assert lines[3].split()[:4] == ["fix", "Run", "`CONFIG", "SET"]
    assert lines[-1] == "2 problems, 0 warnings, 4 unchecked."
    assert RedisStore(url(port), "sagas").command("DBSIZE") == 0

    servers.kill(port)
    assert error("--store", url(port), "doctor", status=1).startswith("StoreUnavailable")
