"""The shop's settings, its processes, and the audit that the other tests lean on."""

import sys
from contextlib import closing
from decimal import Decimal
from types import SimpleNamespace

import psutil
import pytest
from redis import Redis

from saga_workers.audit import audit
from saga_workers.cluster import Cluster, Pool
from saga_workers.processes import ProcessError, Processes, clean_env
from saga_workers.settings import Settings
from saga_workers.shop import Shop
from sagas.store.redis.local import LocalRedis


def test_every_setting_comes_from_its_variable():
    env = {
        "SHOP_STORE": "redis://127.0.0.1:1/0",
        "SHOP_BROKER": "redis://127.0.0.1:1/1",
        "SHOP_ARCHIVE": "sqlite:///archive.db",
        "SHOP_PROVIDERS": "http://127.0.0.1:2",
        "SHOP_DURABILITY": "lossy",
        "SHOP_HANDOFF": "True",
        "SHOP_SPAWN": "True",
        "SHOP_ASYNC_STEPS": "True",
        "SHOP_LEASE": "1.5",
        "SHOP_TIMEOUT": "2.5",
        "SHOP_SETTLE": "3.5",
        "SHOP_THRESHOLD": "199.99",
        "SHOP_APPROVAL_EXPIRES": "4.5",
        "SHOP_VERIFICATION_EXPIRES": "5.5",
        "SHOP_VOID_FAILURE": "continue",
    }
    settings = Settings.from_env(env)
    assert (settings.lease, settings.threshold) == (1.5, Decimal("199.99"))
    assert settings.to_env() == env


@pytest.mark.parametrize(
    "env",
    [
        {"SHOP_LEASE": "0"},
        {"SHOP_TIMEOUT": "inf"},
        {"SHOP_THRESHOLD": "x"},
        {"SHOP_PROVIDERS": "x"},
    ],
)
def test_a_wrong_setting_names_its_variable(env):
    with pytest.raises(ValueError, match=f"^{next(iter(env))}: "):
        Settings.from_env(env)


def test_messages_go_to_the_shops_broker_and_no_other(tmp_path, monkeypatch):
    with LocalRedis(tmp_path) as server, Redis.from_url(server.url) as redis:
        broker, other = (server.url.removesuffix("0") + db for db in "12")
        monkeypatch.setenv("CELERY_BROKER_URL", other)
        with closing(Shop(Settings(store=server.url, broker=broker))) as shop:
            shop.order.start({"id": "1", "total": 1})
        assert set(redis.info("keyspace")) == {"db0", "db1"}
        redis.select(1)
        assert redis.llen("fulfilment") == 1


def test_a_cluster_that_fails_to_start_says_why_and_leaves_no_process(tmp_path):
    before = set(psutil.Process().children(recursive=True))
    pools = {"odd": Pool(("payments",), kind="no-such-pool")}
    with (
        pytest.raises(ProcessError, match=r"(?s)odd exited with status.*no-such-pool"),
        Cluster(tmp_path, pools=pools),
    ):
        pass
    assert set(psutil.Process().children(recursive=True)) <= before


def test_a_wait_that_runs_out_says_what_for(tmp_path):
    with closing(Processes(tmp_path)) as processes:
        processes.spawn(
            "idle", [sys.executable, "-c", "import signal; signal.pause()"], clean_env()
        )
        with pytest.raises(ProcessError, match="idle is already running"):
            processes.spawn("idle", [sys.executable], clean_env())
        with pytest.raises(ProcessError, match=r"Waited 0\.1 s for the moon"):
            processes.until("the moon", lambda: None, timeout=0.1)
        with pytest.raises(ProcessError, match=r"Waited 0\.1 s for idle to end"):
            processes.wait("idle", timeout=0.1)


def test_waiting_for_a_process_that_ends_badly_gives_its_log(tmp_path):
    with closing(Processes(tmp_path)) as processes:
        processes.spawn("job", [sys.executable, "-c", "raise SystemExit('no luck')"], clean_env())
        with pytest.raises(ProcessError, match=r"(?s)job exited with status 1.*no luck"):
            processes.wait("job")


@pytest.mark.parametrize(
    ("reported", "unknown", "applied", "agrees"),
    [
        (1, 0, 1, True),
        (0, 1, 0, True),
        (0, 1, 1, True),
        (1, 0, 0, False),
        (1, 0, 2, False),
        (0, 1, 2, False),
        (0, 0, 1, False),
    ],
)
def test_the_audit_catches_a_missing_hidden_or_repeated_effect(reported, unknown, applied, agrees):
    report = SimpleNamespace(
        effects=[SimpleNamespace(step_id="stock.reserve", operation="do")] * reported,
        unknown=["stock.reserve"] * unknown,
    )
    (line,) = audit(report, [SimpleNamespace(action="stock.reserve")] * applied)
    assert line.agrees is agrees
