"""A namespace as a whole: connecting to it, the apps that use it, and running its keeper."""

import threading
from contextlib import suppress
from datetime import datetime
from typing import TYPE_CHECKING, NamedTuple, cast

from sagas.api.backend import DEFAULT_NAMESPACE
from sagas.api.client import Client, RunFinder
from sagas.core.context import to_datetime
from sagas.core.errors import InvalidInput, InvalidPlan, StoreUnavailable
from sagas.engine.keeper import Keeper
from sagas.engine.ports import Durability
from sagas.store.redis import apps as records
from sagas.store.redis import sharing
from sagas.store.redis.connection import masked
from sagas.store.redis.durability import MODES
from sagas.store.redis.sharing import AppStore

if TYPE_CHECKING:
    from sagas.api.app import Sagas

DURABILITY_MODES: tuple[str, ...] = MODES


def connect(url: str, name: str | None, durability: str | None, archive: str | None) -> Client:
    """A client of a store that has answered. A wrong setting raises `InvalidInput`."""
    try:
        client = Client(
            url,
            namespace=DEFAULT_NAMESPACE if name is None else name,
            durability=cast(Durability | None, durability),
            archive=archive,
        )
        require_reachable(client)
    except InvalidPlan as error:
        raise InvalidInput(str(error)) from None
    except TypeError as error:
        # The Redis client meets an unknown option in the URL only when it first connects.
        raise InvalidInput(f"the store URL {masked(url)!r} is not valid: {error}") from None
    return client


def require_reachable(directory: RunFinder) -> None:
    """Raise `StoreUnavailable` unless the store answers."""
    engine = directory._backend().engine
    engine.insist(engine.store.now)


class RecordedApp(NamedTuple):
    """An app that may use the namespace."""

    id: str
    names: list[str]
    default_queue: str
    broker: str
    sagas: list[str]
    last_started: datetime


def list_apps(directory: RunFinder) -> list[RecordedApp]:
    store = directory._backend().redis
    assert store
    record = records.read(store, store.keys).record
    return [
        RecordedApp(
            each.id,
            list(each.app.names),
            each.app.queue,
            each.app.broker,
            sorted(each.app.sagas),
            to_datetime(each.seen_at),
        )
        for each in (record.members if record else ())
    ]


def add_app(shop: "Sagas") -> None:
    """Let this app use the namespace, beside those that already do."""
    shop._store.namespace_check.add()


def forget_app(directory: RunFinder, app_id: str) -> None:
    store = directory._backend().redis
    assert store
    sharing.forget(store, app_id)


def attached_to(app: object) -> dict[str, "Sagas"]:
    """Each `Sagas` on a Celery app, by namespace."""
    return dict(vars(app).get("_sagas", {}))


def require_admitted(directory: RunFinder) -> None:
    """Raise if `directory` is an app that may not use the namespace. Any `Client` may."""
    if isinstance(store := directory._backend().redis, AppStore):
        store.namespace_check.require()


def run_keeper(directory: RunFinder, stop: threading.Event) -> None:
    """Run a keeper until `stop` is set. Without an app it acts on timers, and sends nothing."""
    backend = directory._backend()
    if isinstance(backend.redis, AppStore):
        # A keeper calls no step, so it only logs what is wrong, and goes on serving metrics.
        with suppress(StoreUnavailable):
            backend.redis.watch.require_durable()
    Keeper(backend.engine, chores=backend.keeper_jobs()).run(stop)
