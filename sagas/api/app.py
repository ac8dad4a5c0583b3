"""`Sagas`, the entry point: it attaches steps and sagas to a Celery app and a store."""

import asyncio
import sys
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal, TypeVar, Unpack

from celery import Celery

from sagas.api import app_description
from sagas.api.adoption import AdapterMethods
from sagas.api.backend import (
    DEFAULT_LEASE_SECONDS,
    DEFAULT_NAMESPACE,
    Backend,
    BackendSource,
    open_archive,
    open_outbox,
    require_settings,
)
from sagas.api.client import AsyncDirectory, Directory
from sagas.api.planner import Planner
from sagas.api.saga import Saga
from sagas.api.session import AsyncSession, Session, SessionOptions, make_driver
from sagas.api.sharing import Admission, AppStore
from sagas.api.store_location import queue_check, store_is_broker, store_location
from sagas.authoring.definition import Definition
from sagas.authoring.options import choice
from sagas.authoring.plan import Blueprint, Plan
from sagas.authoring.planner.menu import Menu, Offers
from sagas.authoring.tracing import Traced
from sagas.authoring.values.codec import Codec
from sagas.core.context import Duration, to_milliseconds
from sagas.core.errors import InvalidPlan
from sagas.core.messages import TOPICS, AlertMessage
from sagas.core.validation import require_name
from sagas.engine import alerts
from sagas.engine.encryption import NO_KEYS, Vault
from sagas.engine.engine import Engine
from sagas.engine.executor import Executor
from sagas.engine.keeper import Keeper
from sagas.engine.misses import code_digest
from sagas.engine.ports import Durability
from sagas.engine.resender import Held
from sagas.store.redis.apps import App
from sagas.store.redis.durability import choose_durability
from sagas.transport import channels, presence, tuning, worker
from sagas.transport.direct import DirectPacker
from sagas.transport.publish import Publisher
from sagas.transport.tasks import Tasks

if TYPE_CHECKING:
    from sqlalchemy import URL

In = TypeVar("In")
R = TypeVar("R")
T = TypeVar("T", bound=Traced)
H = TypeVar("H", bound=alerts.Handler)

_SHORTEST_LEASE_MS = 500
_RETENTION_SECONDS = 86_400


class Sagas(AdapterMethods, Directory):
    """Registers each step as a task on `app`.

    It changes none of the app's settings, unless `dedicated` says that the app runs only steps.
    """

    def __init__(
        self,
        app: Celery,
        *,
        store: str | None = None,
        namespace: str = DEFAULT_NAMESPACE,
        lease: Duration = DEFAULT_LEASE_SECONDS,
        min_replicas: int = 0,
        durability: Durability | None = None,
        dedicated: bool = False,
        handoff: bool = False,
        archive: "str | URL | None" = None,
        retention: Duration = _RETENTION_SECONDS,
        outbox: "str | URL | None" = None,
        secret_keys: Sequence[str | bytes] = (),
    ) -> None:
        super().__init__()
        if not isinstance(app, Celery):
            raise InvalidPlan(f"Sagas takes a Celery app, not {app!r:.80}.")
        require_settings(namespace, min_replicas)
        self._durability = choose_durability(durability)
        for name, flag in (("dedicated", dedicated), ("handoff", handoff)):
            if not isinstance(flag, bool):
                raise InvalidPlan(f"{name} takes True or False, not {flag!r:.80}.")
        self._lease = to_milliseconds(lease, "lease")
        if self._lease < _SHORTEST_LEASE_MS:
            raise InvalidPlan(f"lease must be at least 0.5 s to be renewed in time, not {lease!r}.")
        self._archive_url, self._outbox_url = archive, outbox
        self._retention = to_milliseconds(retention, "retention", allow_zero=True)
        self._vault = Vault(secret_keys)
        attached = vars(app).setdefault("_sagas", {})
        if attached.setdefault(namespace, self) is not self:
            raise InvalidPlan(
                f'this app already has a Sagas in namespace "{namespace}". '
                "Share that one, or give this one another namespace."
            )
        self._app: Any = app
        self._module = sys._getframe(1).f_globals.get("__name__", "")
        """The module that made this `Sagas`. It names an app that has no name of its own."""
        self._description: tuple[object, App] | None = None
        self._store_url, self._namespace, self._min_replicas = store, namespace, min_replicas
        self._blueprints: dict[str, Traced] = {}
        self._handlers: dict[str, list[alerts.Handler]] = {}
        self._stand_ins: list[BackendSource] = []
        """A test's harness puts itself here, in place of the store and the workers."""
        self._publisher = publisher = Publisher(app, namespace, self._handlers)
        self._tasks = Tasks(app, namespace, lambda: self._executor, publisher, handoff=handoff)
        worker.attach(app, namespace, self._tasks, self._prepare_keeper)
        self._app.steps["worker"].add(channels.ProtectStep)
        presence.attach(
            app,
            namespace,
            self._announce,
            self._lease,
            min_replicas,
            self._durability,
            lambda: self._executor.code_digest,
        )
        if dedicated:
            self._app.steps["worker"].add(tuning.TuneStep)

    def saga(
        self, name: str, *, version: int | str = 1, deadline: Duration | None = None
    ) -> Callable[[Callable[[Plan, In], R]], Saga[In, R]]:
        """Trace a function into a plan. The version is a label; the plan's hash is its identity."""
        declared = self._check_declaration("saga", name, version, deadline)

        def define(function: Callable[[Plan, In], R]) -> Saga[In, R]:
            return Saga(
                self._define(Blueprint(function, self._definitions, **declared)), self._backend
            )

        return define

    def planner(
        self,
        name: str,
        *,
        version: int | str = 1,
        deadline: Duration | None = None,
        unknown_steps: Literal["refuse", "drop"] = "refuse",
    ) -> Callable[[Callable[[Menu, In], R]], Planner[In, R]]:
        """Trace a function into a menu, which agents' proposals are held against."""
        declared = self._check_declaration("planner", name, version, deadline)
        policy = choice({"unknown_steps": unknown_steps}, "unknown_steps", "refuse", "drop")

        def define(function: Callable[[Menu, In], R]) -> Planner[In, R]:
            offers = Offers(function, self._definitions, drops_unknown=policy == "drop", **declared)
            return Planner(self._define(offers), self._backend)

        return define

    def session(self, key: str, **options: Unpack[SessionOptions]) -> Session:
        """Open a session, or rejoin the one with this key. A rejoined one keeps its idle terms."""
        driver = make_driver(self._backend(), key, options)
        # Inside an event loop it is opened by `async with`, or its first call, so as not to block.
        if not _in_event_loop():
            driver.join()
        return Session(driver)

    @property
    def aio(self) -> "AsyncSagas":
        return AsyncSagas(self)

    def _check_declaration(
        self, noun: str, name: str, version: object, deadline: object
    ) -> dict[str, Any]:
        """Validate the arguments that `saga` and `planner` share."""
        if callable(name):
            raise InvalidPlan(f'a {noun} needs a name: write @shop.{noun}("its-name").')
        label = f'{noun} "{require_name(name, f"the name of a {noun}")}"'
        if isinstance(version, bool) or not isinstance(version, int | str):
            raise InvalidPlan(f"{label} takes a number or text as its version, not {version!r}.")
        limit = None if deadline is None else to_milliseconds(deadline, f"the deadline of {label}")
        return {"name": name, "version": version, "deadline": limit}

    def _define(self, traced: T) -> T:
        self._require_keys([traced.input, traced.result, *traced.signals.values()])
        self._require_queues()
        if self._blueprints.setdefault(traced.name, traced) is not traced:
            raise InvalidPlan(
                f'"{traced.name}" is defined twice. Delete the older definition: runs that have '
                "already started keep the plan that they started with."
            )
        return traced

    def on(self, topic: str) -> Callable[[H], H]:
        """Run a function of an `Alert`, as a task, at least once each time a run gets there."""
        if topic not in TOPICS:
            raise InvalidPlan(f"{topic!r:.80} is not an alert. Use one of: {', '.join(TOPICS)}.")

        def register(handler: H) -> H:
            self._handlers.setdefault(str(topic), []).append(handler)
            self._tasks.register_alerts(self._deliver)
            return handler

        return register

    def _adopt(self, definition: Definition) -> None:
        self._register(definition)
        definition.listeners.append(self._register)

    def _register(self, definition: Definition) -> None:
        self._require_keys(definition.every_codec())
        self._tasks.register_calls(definition)

    def _require_keys(self, codecs: Iterable[Codec]) -> None:
        for codec in codecs:
            if codec.secret and not self._vault.has_keys:
                raise InvalidPlan(f"{codec.label} holds a secret. {NO_KEYS}")

    def _require_complete(self) -> None:
        for definition in self._definitions.values():
            definition.require_complete()
        self._require_queues()

    def _backend(self) -> Backend:
        return self._stand_ins[-1]() if self._stand_ins else self._wired

    # These are made on first use, since an app is often configured after it is created.

    @cached_property
    def _store(self) -> AppStore:
        url, options = store_location(self._app, self._store_url)
        store = AppStore(
            url,
            self._namespace,
            min_replicas=self._min_replicas,
            durability=self._durability,
            options=options,
        )
        store.admission = Admission(store, self._describe)
        return store

    def _describe(self) -> App:
        """Describe this app, anew only if it has gained a step, a saga or a handler."""
        size = len(self._definitions), len(self._blueprints), len(self._handlers)
        if self._description is None or self._description[0] != size:
            self._description = size, app_description.describe(self)
        return self._description[1]

    @cached_property
    def _wired(self) -> Backend:
        redis, namespace, publisher = self._store, self._namespace, self._publisher
        archive = open_archive(self._archive_url, redis, self._retention)
        store = archive.store if archive else redis
        shared = store_is_broker(self._app, self._store_url)
        engine = Engine(
            store,
            publisher,
            namespace=namespace,
            lease=self._lease,
            vault=self._vault,
            packer=DirectPacker(self._app, publisher) if shared else None,
            may_send=queue_check(self._app, redis) if shared else lambda queue: True,
        )
        outbox = open_outbox(self._outbox_url, redis)
        code = (self._definitions, self._blueprints)
        return Backend(engine, *code, redis, archive, outbox, self._tasks.require_workers)

    @cached_property
    def _executor(self) -> Executor:
        # Computed once, so that a worker's digest stays the same if it imports more steps later.
        code = self._code_digest()
        return Executor(self._wired.engine, self._local_definition, code_digest=code)

    def _code_digest(self) -> str:
        local = filter(None, map(self._local_definition, self._definitions))
        return code_digest({each.name: each.declaration for each in local}, self._vault)

    def _local_definition(self, name: str) -> Definition | None:
        return None if name in self._remote else self._definitions.get(name)

    def _prepare_keeper(self, held: Held) -> Keeper:
        """Make a worker's keeper. An error here stops the worker from starting."""
        self._require_complete()
        self._publisher.refuse_cluster()
        self._store.admission.require_if_reached()
        self._store.watch.require_durable_if_reached()
        return Keeper(self._wired.engine, held, self._wired.chores())

    def _announce(self, note: bytes, lasts: int) -> None:
        self._store.announce(note, lasts)

    def _deliver(self, message: AlertMessage) -> None:
        # With no handler the alert stays in the store: a worker of the next deploy may have one.
        if handlers := self._handlers.get(message.topic):
            self._wired.engine.insist(self._store.admission.require_once)
            alerts.deliver(self._wired.engine, message, handlers)


class AsyncSagas(AsyncDirectory):
    """`shop.aio`."""

    _directory: Sagas

    def session(self, key: str, **options: Unpack[SessionOptions]) -> AsyncSession:
        """Await it, or use it in `async with`."""
        return AsyncSession(make_driver(self._directory._backend(), key, options))


def _in_event_loop() -> bool:
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        return False
    return True
