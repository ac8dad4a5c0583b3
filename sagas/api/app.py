"""`Sagas`, the entry point: it attaches steps and sagas to a Celery app and a store."""

import asyncio
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from datetime import timedelta
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal, TypeVar, Unpack, cast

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
from sagas.api.client import AsyncRunFinder, RunFinder
from sagas.api.planner import Planner
from sagas.api.saga import Saga
from sagas.api.session import AsyncSession, Session
from sagas.api.session_driver import SessionOptions, make_driver
from sagas.api.store_location import queue_check, store_is_broker, store_location
from sagas.api.toolkit.kit import Toolkit
from sagas.authoring.children import SUFFIX, ChildDefinition, child_definition
from sagas.authoring.definition import Definition
from sagas.authoring.flow import Flow
from sagas.authoring.options import choice
from sagas.authoring.plan import Blueprint, Plan
from sagas.authoring.planner.menu import Menu, Offers
from sagas.authoring.step import STOP_WORKFLOW, Step
from sagas.authoring.tracing import Declared, Startable
from sagas.authoring.values.codec import Codec
from sagas.authoring.workflow import WorkflowVersion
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
from sagas.engine.ports import Durability, StepCode
from sagas.engine.resender import Held
from sagas.engine.schedules.records import Schedule
from sagas.store.redis.apps import App
from sagas.store.redis.durability import choose_durability
from sagas.store.redis.sharing import AppStore, NamespaceCheck
from sagas.transport import channels, presence, tuning, worker
from sagas.transport.direct import DirectPacker
from sagas.transport.publish import Publisher
from sagas.transport.tasks import Tasks

if TYPE_CHECKING:
    from sqlalchemy import URL

In = TypeVar("In")
R = TypeVar("R")
T = TypeVar("T", bound=Declared)
H = TypeVar("H", bound=alerts.Handler)

_SHORTEST_LEASE_MS = 500
_RETENTION_SECONDS = 86_400


class Sagas(AdapterMethods, RunFinder):
    """Declares steps and sagas on a Celery app, and finds their runs.

    Each step becomes a task on the app. Nothing is connected to until it is needed, and the app's
    settings are changed only if `dedicated` is set.

    Args:
        app: The Celery app whose workers run the steps.
        store: The URL of the Redis that holds the runs. The default is the app's broker.
        namespace: Keeps these runs, start keys and locks apart from other apps' in the same Redis.
            It also begins the name of each task.
        lease: How long a worker may be silent before its call counts as lost, in seconds or as a
            `timedelta`. At least 0.5 s.
        min_replicas: How many Redis replicas must confirm a start, a claim or a decision.
        durability: `"verify"` checks that Redis keeps every write that it acknowledges. `"trust"`
            takes your word for it. `"lossy"` accepts losses, and holds unfinished runs for a person
            after a restart or failover. The default is `$SAGAS_DURABILITY`, or else `"verify"`.
        dedicated: Says that the app runs only steps, so that its workers may be given the broker
            settings that suit those.
        handoff: Lets a worker go straight on to a run's next call, with no message in between.
        archive: The URL of a PostgreSQL or SQLite database that ended runs are copied to.
        retention: How long an ended run stays in Redis, if there is an archive. The default is a
            day.
        outbox: The URL of the application's own database, for `start_on_commit`.
        secret_keys: The keys for secret values. The first encrypts, and any of them decrypts.

    Raises:
        InvalidPlan: An argument is not valid, or the app already has a `Sagas` in this namespace.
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
        self._blueprints: dict[str, Declared] = {}
        self._workflows: dict[str, WorkflowVersion] = {}
        """Each version of each workflow, by the name of its task."""
        self._schedules: dict[str, Schedule] = {}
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
        """Declare a saga, by decorating a function of a `Plan` and the saga's input.

        The function is called when it is decorated, to record its plan. It is not called for each
        run.

        Args:
            name: Its name in reports, listings and the command line. No other saga or planner of
                this app may have it.
            version: A label for people. A plan is identified by its hash.
            deadline: How long a run may take, in seconds or as a `timedelta`. After that it
                unwinds, or waits for a person if it is past its pivot. By default there is no
                limit.

        Returns:
            A decorator that turns the function into a `Saga`.

        Raises:
            InvalidPlan: An argument or the plan is not valid, or the name is taken.
        """
        declared = self._check_declaration("saga", name, version, deadline)

        def define(function: Callable[[Plan, In], R]) -> Saga[In, R]:
            return self._offer(self._define(Blueprint(function, self._definitions, **declared)))

        return define

    def workflow(
        self,
        name: str,
        *,
        version: int = 1,
        signals: Mapping[str, object] | None = None,
        deadline: Duration | None = None,
        queue: str | None = None,
        timeout: Duration = 30,
    ) -> Callable[[Callable[[Flow, In], R]], Saga[In, R]]:
        """Declare a saga as ordinary Python, by decorating a function of a `Flow` and the input.

        Workers replay the function, so it must be a plain `def` that does no I/O.

        Args:
            name: Its name in reports, listings and the command line. Only its own other versions
                may have it.
            version: A run keeps its version, and new runs take the highest that the app has.
            signals: The type of each signal that it may wait for, by name.
            deadline: How long a run may take, in seconds or as a `timedelta`. After that it
                unwinds, or waits for a person if it is past a pivot. By default there is no limit.
            queue: The Celery queue of the task that runs the function. By default, the app's
                routing decides.
            timeout: How long the function may compute in one go, a replay from the top included.

        Returns:
            A decorator that turns the function into a `Saga`.

        Raises:
            InvalidPlan: An argument or the function is not valid, or the name is taken.
        """
        declared = self._check_declaration("workflow", name, version, deadline)
        if not isinstance(version, int) or version < 1:
            raise InvalidPlan(f'workflow "{name}" takes 1 or more as its version, not {version!r}.')
        declared["options"] = {"queue": queue, "timeout": timeout}
        declared["signals"] = {} if signals is None else signals

        def define(function: Callable[[Flow, In], R]) -> Saga[In, R]:
            code = WorkflowVersion(function, self._definitions, **declared)
            self._require_keys([code.input, code.result, *code.signals.values()])
            if code.task in self._workflows:
                raise InvalidPlan(
                    f'version {version} of workflow "{name}" is defined twice. '
                    "Give the newer function a higher version."
                )
            if isinstance(other := self._blueprints.get(name), WorkflowVersion):
                code.versions = other.versions
                code.versions[version] = code
                self._blueprints[name] = code.newest
            else:
                self._define(code)
            self._workflows[code.task] = code
            self._tasks.register_calls(code.tasks())
            return self._offer(code)

        return define

    def planner(
        self,
        name: str,
        *,
        version: int | str = 1,
        deadline: Duration | None = None,
        unknown_steps: Literal["refuse", "drop"] = "refuse",
    ) -> Callable[[Callable[[Menu, In], R]], Planner[In, R]]:
        """Declare a saga whose plan an agent proposes, by decorating a function of a `Menu`.

        The function also takes the input. It lists the steps that a proposal may choose from.

        Args:
            name: Its name in reports, listings and the command line. No other saga or planner of
                this app may have it.
            version: A label for people. A plan is identified by its hash.
            deadline: How long a run may take, in seconds or as a `timedelta`. After that it
                unwinds, or waits for a person if it is past its pivot. By default there is no
                limit.
            unknown_steps: What to do if a proposal has a step that is not on the menu: `"refuse"`
                the proposal, or `"drop"` the step.

        Returns:
            A decorator that turns the function into a `Planner`.

        Raises:
            InvalidPlan: An argument or the menu is not valid, or the name is taken.
        """
        declared = self._check_declaration("planner", name, version, deadline)
        policy = choice({"unknown_steps": unknown_steps}, "unknown_steps", "refuse", "drop")

        def define(function: Callable[[Menu, In], R]) -> Planner[In, R]:
            offers = Offers(function, self._definitions, drops_unknown=policy == "drop", **declared)
            return Planner(self._define(offers), self._backend)

        return define

    def session(self, key: str, **options: Unpack[SessionOptions]) -> Session:
        """Open a session, or rejoin the one that has this key.

        A session is a run to which you add one step at a time. A rejoined one keeps the `idle` and
        `on_idle` that it was opened with.

        Args:
            key: Your name for the session, such as a conversation's id.
            idle: How long it may wait for its next step, in seconds or as a `timedelta`. The
                default is 24 hours, and `None` is for ever.
            on_idle: What happens then: `"unwind"`, the default, undoes its steps, and `"close"`
                keeps them.
            timeout: How long this handle's `do` and `undo` wait. By default there is no limit.
            signals: The type of each signal that `wait_for` may wait for, by name.
            meta: Up to 16 labels, for `ctx.meta` and for listings. They are stored in clear.

        Returns:
            The session. Use it in a `with` block, or call its `close` yourself.

        Raises:
            InvalidInput: The key or an option is not valid.
            InvalidPlan: The app has `task_always_eager` on.
            Conflict: The key belongs to a saga's run.
            StoreUnavailable: The store can't be reached.
        """
        driver = make_driver(self._backend(), key, options)
        # Inside an event loop it is opened by `async with`, or its first call, so as not to block.
        if not _in_event_loop():
            driver.join()
        return Session(driver)

    def toolkit(
        self,
        steps: Iterable[Step[..., Any]] | Mapping[str, Step[..., Any]],
        *,
        undo: bool = False,
        timeout: Duration | None = 60,
        idle: Duration | None = timedelta(days=7),
        on_idle: Literal["close", "unwind"] = "close",
    ) -> Toolkit:
        """Offer steps to an agent as its tools. Each conversation is recorded as a session.

        Args:
            steps: This app's steps, as a list or as `mcp` returns them. `step.named("...")` gives a
                tool another name.
            undo: Also give the model tools that list its changes, set a checkpoint and undo.
            timeout: How long a call waits for its outcome. The model is then told that it is
                unknown, and the call goes on.
            idle: How long a conversation's session waits for its next call. A later call opens a
                new session, and the model can't undo what the old one did.
            on_idle: `"close"` keeps an idle session's effects, and `"unwind"` undoes them.

        Returns:
            The toolkit.

        Raises:
            InvalidPlan: A step is not this app's or is incomplete, or an option is not valid.
        """
        return Toolkit(
            self._backend,
            self._definitions,
            steps,
            undo=undo,
            timeout=timeout,
            idle=idle,
            on_idle=on_idle,
        )

    @property
    def aio(self) -> "AsyncSagas":
        """The same methods as coroutines, which don't block the event loop."""
        return AsyncSagas(self)

    def _check_declaration(
        self, noun: str, name: str, version: object, deadline: object
    ) -> dict[str, Any]:
        """Validate the arguments that `saga`, `workflow` and `planner` share."""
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

    def _offer(self, startable: Startable) -> Saga[Any, Any]:
        """Make a saga's handle, and the step by which another run may start it as a child."""
        # Its own first task goes where this app's workers are, so its start can go there too.
        local = (
            each for name, each in startable.document.catalogue.items() if name not in self._remote
        )
        queue = next((each.do.queue for each in local), None)
        startable.as_child = ChildDefinition(startable, queue)
        self._tasks.register_calls(startable.as_child.tasks())
        return Saga(startable, self._backend, self._schedules)

    def on(self, topic: str) -> Callable[[H], H]:
        """Declare an alert handler, by decorating a function of an `Alert`.

        It runs as a task, at least once for each alert. If it raises, it is run again.

        Args:
            topic: A run's status, such as `"needs_human"`, or `"compensation_failed"`.

        Returns:
            A decorator that registers the function and returns it unchanged.

        Raises:
            InvalidPlan: There is no such topic.
        """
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
        self._tasks.register_calls(definition.tasks())

    def _require_keys(self, codecs: Iterable[Codec]) -> None:
        for codec in codecs:
            if codec.secret and not self._vault.has_keys:
                raise InvalidPlan(f"{codec.label} holds a secret. {NO_KEYS}")

    def _require_complete(self) -> None:
        for definition in self._definitions.values():
            definition.require_complete()
        self._require_queues()
        for code in self._workflows.values() if self._remote else ():
            if code.declaration.do.queue is None:
                raise InvalidPlan(
                    f'workflow "{code.name}" names no queue. This app has remote steps, so '
                    "another service's workers send its task too. Give it queue=."
                )

    def _backend(self) -> Backend:
        if stop := STOP_WORKFLOW.get():
            stop(
                "a workflow's function can't start or look up runs, since every replay would do "
                "so again. Use flow.child, or do that in a step: other.start(..., key=ctx.key)."
            )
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
        store.namespace_check = NamespaceCheck(store, self._describe)
        return store

    def _describe(self) -> App:
        """Describe this app, anew only if it has gained a step, a saga or a handler."""
        size = (
            len(self._definitions),
            len(self._blueprints),
            len(self._handlers),
            len(self._workflows),
        )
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
        return Backend(
            engine,
            *code,
            redis,
            archive,
            outbox,
            self._tasks.require_workers,
            schedules=self._schedules,
        )

    @cached_property
    def _executor(self) -> Executor:
        # Computed once, so that a worker's digest stays the same if it imports more steps later.
        code = self._code_digest()
        return Executor(self._wired.engine, self._local_code, code_digest=code)

    def _code_digest(self) -> str:
        local = filter(None, map(self._local_definition, self._definitions))
        sources = sorted(each.source_digest for each in self._workflows.values())
        # Any saga may be asked for as a child.
        sources += sorted(self._blueprints)
        return code_digest({each.name: each.declaration for each in local}, self._vault, sources)

    def _local_code(self, name: str) -> StepCode | None:
        return None if name in self._remote else self._code(name)

    def _code(self, name: str) -> StepCode | None:
        if name.endswith(SUFFIX):
            return child_definition(self._blueprints, name)
        # The engine asks a workflow for nothing that a step has but its declaration.
        return self._definitions.get(name) or cast(StepCode | None, self._workflows.get(name))

    def _local_definition(self, name: str) -> Definition | None:
        return None if name in self._remote else self._definitions.get(name)

    def _prepare_keeper(self, held: Held) -> Keeper:
        """Make a worker's keeper. An error here stops the worker from starting."""
        self._require_complete()
        self._publisher.refuse_cluster()
        self._store.namespace_check.require_if_reached()
        self._store.watch.require_durable_if_reached()
        return Keeper(self._wired.engine, held, self._wired.keeper_jobs())

    def _announce(self, note: bytes, lasts: int) -> None:
        self._store.announce(note, lasts)

    def _deliver(self, message: AlertMessage) -> None:
        # With no handler the alert stays in the store: a worker of the next deploy may have one.
        if handlers := self._handlers.get(message.topic):
            self._wired.engine.insist(self._store.namespace_check.require_once)
            alerts.deliver(self._wired.engine, message, handlers)


class AsyncSagas(AsyncRunFinder):
    """`shop.aio`: the methods of `Sagas` that use the store, for async code."""

    _finder: Sagas

    def session(self, key: str, **options: Unpack[SessionOptions]) -> AsyncSession:
        """Open a session, or rejoin the one that has this key.

        A session is a run to which you add one step at a time. A rejoined one keeps the `idle` and
        `on_idle` that it was opened with.

        Args:
            key: Your name for the session, such as a conversation's id.
            idle: How long it may wait for its next step, in seconds or as a `timedelta`. The
                default is 24 hours, and `None` is for ever.
            on_idle: What happens then: `"unwind"`, the default, undoes its steps, and `"close"`
                keeps them.
            timeout: How long this handle's `do` and `undo` wait. By default there is no limit.
            signals: The type of each signal that `wait_for` may wait for, by name.
            meta: Up to 16 labels, for `ctx.meta` and for listings. They are stored in clear.

        Returns:
            The session, which is opened when you await it or enter it with `async with`.

        Raises:
            InvalidInput: The key or an option is not valid.
            InvalidPlan: The app has `task_always_eager` on.
            Conflict: The key belongs to a saga's run.
            StoreUnavailable: The store can't be reached.
        """
        return AsyncSession(make_driver(self._finder._backend(), key, options))


def _in_event_loop() -> bool:
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        return False
    return True
