"""What a starting worker does to its app's settings."""

from copy import deepcopy
from types import SimpleNamespace
from typing import Any

import pytest
from celery import Celery

from sagas import InvalidPlan, Sagas
from sagas.store.redis.local import LocalRedis

TUNED = {
    "socket_timeout": 5,
    "socket_connect_timeout": 5,
    "health_check_interval": 5,
    "ack_emulation": False,
}


def as_a_worker_starts(app: Any) -> tuple[bool, dict[str, Any]]:
    app.WorkController(pool_cls="solo", hostname="w@host")
    return app.conf.broker_channel_error_retry, app.conf.broker_transport_options


def test_an_app_that_is_not_dedicated_keeps_every_setting(server: LocalRedis) -> None:
    plain, app = (Celery(broker=server.url, set_as_current=False) for _ in range(2))
    Sagas(app)
    assert as_a_worker_starts(app) == as_a_worker_starts(plain) == (False, {})
    assert app.conf.table(censored=False) == plain.conf.table(censored=False)


def test_a_dedicated_app_is_tuned_and_no_other(server: LocalRedis) -> None:
    app = Celery(broker=server.url, set_as_current=False)
    Sagas(app, dedicated=True)
    assert as_a_worker_starts(app) == (True, TUNED)
    assert Celery(set_as_current=False).conf.broker_transport_options == {}


def test_another_broker_gets_none_of_the_redis_options(server: LocalRedis) -> None:
    app = Celery(broker="memory://", set_as_current=False)
    Sagas(app, store=server.url, dedicated=True)
    assert as_a_worker_starts(app) == (True, {})


@pytest.mark.parametrize("way", ["assigned", "object", "django", "old style"])
def test_what_the_user_sets_wins_even_when_it_is_set_later(server: LocalRedis, way: str) -> None:
    options = {"socket_timeout": None, "ack_emulation": True, "visibility_timeout": 7}
    mine = {"broker_channel_error_retry": False, "broker_transport_options": deepcopy(options)}
    app = Celery(broker=server.url, set_as_current=False)
    Sagas(app, dedicated=True)
    if way == "assigned":
        app.conf.update(mine)
    elif way == "object":
        app.config_from_object(SimpleNamespace(**mine))
    elif way == "old style":
        app.config_from_object(SimpleNamespace(**{name.upper(): mine[name] for name in mine}))
    else:
        module = SimpleNamespace(**{f"CELERY_{name.upper()}": mine[name] for name in mine})
        app.config_from_object(module, namespace="CELERY")
    assert as_a_worker_starts(app) == (False, TUNED | options)
    assert mine["broker_transport_options"] == options


def test_dedicated_takes_only_a_boolean() -> None:
    with pytest.raises(InvalidPlan, match="True or False, not 'no'"):
        Sagas(Celery(set_as_current=False), dedicated="no")
