"""What `doctor` says of the app, its workers and its runs."""

import os
import signal
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import pytest

from sagas.admin import doctor
from sagas.store.redis.local import LocalRedis
from sagas.transport.presence import versions
from tests.cli.clinic import MINUTE, Findings, examined, note_worker
from tests.matrix.site import open_site
from tests.matrix.till import Till
from tests.support.ports import free_port

WithApp = Callable[[Till], Findings]


@pytest.fixture
def url(tmp_path: Path, no_settings: None) -> Iterator[str]:
    with LocalRedis(tmp_path / "redis") as server:
        yield server.url


@pytest.fixture
def with_app(monkeypatch: pytest.MonkeyPatch) -> WithApp:
    def examine(till: Till) -> Findings:
        monkeypatch.setitem(sys.modules, "patient", SimpleNamespace(shop=till.shop))
        return examined("-A", "patient:shop")

    return examine


def test_real_workers_are_seen_while_they_consume(
    url: str, tmp_path: Path, with_app: WithApp
) -> None:
    with open_site(tmp_path, url, dedicated=True, lease=60) as site:
        site.sell()
        found = with_app(site.till)
        assert found.checks("problem") == {"keeper", "queues"}
        assert "queue of sagas.charge, sagas.charge.probe" in found.said("queues", "problem")
        assert "worker -Q celery`" in examined("--store", url).said("queues", "problem")

        site.start_worker("sound", "--pool=solo")
        site.until("a clean bill", lambda: not with_app(site.till).checks("problem"))
        assert with_app(site.till).checks("unchecked") == set()
        assert examined("--store", url).checks("problem") == set()

        site.start_worker("bare", "--pool=solo", "-Q", "other", dedicated=False)
        said = site.until("its note", lambda: examined("--store", url).said("celery", "problem"))
        assert "Redis is full or demoted. Seen on bare@till. Set it to True" in said
        assert "socket_timeout=5" in said

        # Its note would hold for three minutes, so only its farewell can end this wait.
        os.kill(site.processes.pid("bare"), signal.SIGTERM)
        os.waitid(os.P_PID, site.processes.pid("bare"), os.WEXITED | os.WNOWAIT)
        site.processes.kill("bare")
        site.until("it to be gone", lambda: not examined("--store", url).checks("problem"))


def test_a_killed_worker_is_missed_and_so_is_its_keeper(
    url: str, tmp_path: Path, with_app: WithApp, monkeypatch: pytest.MonkeyPatch
) -> None:
    monkeypatch.setattr("sagas.reports.build.STALLED_LEASES", 4)
    with open_site(tmp_path, url, dedicated=True, lease=0.5) as site:
        site.start_worker("w", "--pool=solo")
        site.until("its note", lambda: examined("--store", url).said("queues", "ok"))
        site.until("its keeper", lambda: examined("--store", url).said("keeper", "ok"))
        site.processes.kill("w")
        [run] = site.sell()
        site.until("a stall", lambda: run.id in examined("--store", url).said("stalled", "problem"))
        assert "Messages waiting: 1." in examined("--store", url).said("queues", "problem")
        assert "No keeper has worked for" in with_app(site.till).said("keeper", "problem")


@pytest.mark.parametrize(
    ("options", "said"),
    [
        ({}, ["broker_channel_error_retry is off", "no socket_timeout"]),
        ({"dedicated": True}, []),
        ({"dedicated": True, "conf": {"broker_channel_error_retry": False}}, ["error_retry"]),
        ({"dedicated": True, "conf": {"broker_connection_retry": False}}, ["broker restarts"]),
        (
            {
                "conf": {
                    "broker_channel_error_retry": True,
                    "broker_transport_options": {"socket_timeout": 9},
                }
            },
            [],
        ),
    ],
)
def test_each_missing_celery_setting_is_named(
    url: str, tmp_path: Path, with_app: WithApp, options: dict[str, Any], said: list[str]
) -> None:
    lines = with_app(Till(str(tmp_path), url, **options)).said("celery", "problem").splitlines()
    for expected, line in zip(said, lines, strict=True):
        assert expected in line


def test_a_dedicated_app_with_tasks_of_its_own_is_a_problem(
    url: str, tmp_path: Path, with_app: WithApp
) -> None:
    till = Till(str(tmp_path), url, dedicated=True)
    till.app.task(name="mine", shared=False)(free_port)
    assert "own tasks, such as mine" in with_app(till).said("celery", "problem")


def test_routes_and_alerts_need_workers_too(url: str, tmp_path: Path, with_app: WithApp) -> None:
    routes = {"sagas.hold.undo": {"queue": "undoing"}, "sagas:alert": {"queue": "pager"}}
    till = Till(str(tmp_path), url, conf={"task_routes": routes})
    till.shop.on("needs_human")(lambda alert: None)
    till.shop.readonly("look", queue="looking")(lambda ctx: None)
    note_worker(url)
    lines = with_app(till).said("queues", "problem").splitlines()
    assert [line.split()[3] for line in lines] == ["looking.", "pager.", "undoing."]


def test_a_broker_that_is_away_is_named_without_its_password(
    url: str, tmp_path: Path, with_app: WithApp
) -> None:
    found = with_app(Till(str(tmp_path), f"amqp://a:hunter2@127.0.0.1:{free_port()}", store=url))
    assert "does not answer" in found.said("broker", "problem")
    assert "hunter2" not in found.said("broker", "problem")
    assert found.verdicts("celery") == {"ok"}


def test_mixed_and_untested_versions_draw_warnings(url: str) -> None:
    assert examined("--store", url).verdicts("packages") == {"ok"}
    note_worker(url, versions=versions() | {"kombu": "5.70.0"})
    found = examined("--store", url)
    assert found.checks("problem") == set()
    assert "Finish the deploy" in found.said("packages", "warning")
    assert "kombu 5.70.0 is in use" in found.said("packages", "warning")


def test_late_timers_and_unsent_mail_show_a_keeper_that_lags(url: str, tmp_path: Path) -> None:
    note_worker(url)
    store = Till(str(tmp_path), url).shop._store
    assert examined("--store", url).verdicts("keeper") == {"ok"}
    store.command("ZADD", store.keys.timers, store.now() - 2 * MINUTE, "run")
    assert "s behind" in examined("--store", url).said("keeper", "problem")
    store.command("DEL", store.keys.timers)
    store.command("ZADD", store.keys.messages, store.now() - 2 * MINUTE, "unreadable")
    assert "has been unsent" in examined("--store", url).said("keeper", "problem")


def test_a_backlog_too_long_to_read_is_not_called_sound(
    url: str, tmp_path: Path, monkeypatch: pytest.MonkeyPatch
) -> None:
    till = Till(str(tmp_path), url, lease=60)
    for _ in range(3):
        till.sale.start(None)
    assert examined("--store", url).verdicts("stalled") == {"ok"}
    monkeypatch.setattr(doctor, "_MOST_MESSAGES", 2)
    assert examined("--store", url).verdicts("stalled") == {"unchecked"}
