"""One caller's side of a session, written once as flows for callers with and without a loop."""

import logging
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any, Generic, Literal, TypedDict, TypeVar, Unpack

from sagas.api import waiting
from sagas.api.backend import Backend
from sagas.api.decisions import DecisionOptions
from sagas.api.run import Run
from sagas.api.waiting import Flow, run_async, run_blocking
from sagas.authoring.annotations import show_a
from sagas.authoring.definition import Definition
from sagas.authoring.tracing import by_name, require_step
from sagas.authoring.values.codec import Codec
from sagas.authoring.values.signal_schemas import needs_code, portable_schema, signal_codecs
from sagas.core import commands
from sagas.core.context import Duration, to_milliseconds
from sagas.core.decide.session import Busy
from sagas.core.enums import Kind, Operation, ReasonCode, Status
from sagas.core.errors import (
    Conflict,
    InvalidInput,
    InvalidPlan,
    Pending,
    Refused,
    SagaError,
    StepFailed,
    WaitTimeout,
)
from sagas.core.journal import Payload
from sagas.core.nodes import Constant, Keep, Node, Sleep, WaitFor
from sagas.core.outcomes import final_outcome
from sagas.core.plan import PlanDocument, RunPlan, SessionTerms
from sagas.core.state import Phase, Ref, State
from sagas.core.validation import require_label, require_meta, require_step_id
from sagas.engine import yielding
from sagas.engine.snapshot import Snapshot
from sagas.reports.models import Report
from sagas.reports.reasons import describe

log = logging.getLogger("sagas")


T = TypeVar("T")

R = TypeVar("R")

_DEFAULT_IDLE_SECONDS = 86_400


SAGA_NAME = "session"
_ENDED_ELSEWHERE = (ReasonCode.CANCELLED, ReasonCode.IDLE, ReasonCode.ABANDONED)


class SessionOptions(TypedDict, total=False):
    """The keyword arguments of `Sagas.session`, which describes them."""

    idle: Duration | None
    on_idle: Literal["unwind", "close"]
    timeout: Duration | None
    signals: Mapping[str, object]
    meta: Mapping[str, str] | None


def make_driver(backend: Backend, key: str, options: SessionOptions) -> "SessionDriver":
    """Validate a session's options. The store is not contacted until `join`."""
    for name in options.keys() - SessionOptions.__optional_keys__:
        raise TypeError(f"unexpected keyword argument {name!r}")
    idle, on_idle = options.get("idle", _DEFAULT_IDLE_SECONDS), options.get("on_idle", "unwind")
    if on_idle not in ("unwind", "close"):
        raise InvalidInput(f'on_idle takes "unwind" or "close", not {on_idle!r:.80}.')
    limit = None if idle is None else round(waiting.seconds(idle, "idle", allow_zero=False) * 1000)
    terms, timeout = SessionTerms(idle=limit, on_idle=on_idle), options.get("timeout")
    schemas = _schemas(options.get("signals", {}))
    document = PlanDocument(saga=SAGA_NAME, steps=(), catalogue={}, session=terms, signals=schemas)
    backend.before_start()
    meta = require_meta(options.get("meta"))
    return SessionDriver(
        backend, require_label(key, "key"), document, waiting.seconds(timeout), meta
    )


def _schemas(signals: object) -> dict[str, dict[str, Any] | None]:
    """Whoever sends a session a signal has only its plan to check the value by."""
    with _as_bad_input():
        schemas = {name: portable_schema(codec) for name, codec in signal_codecs(signals).items()}
    for name, schema in schemas.items():
        if cause := needs_code(schema):
            raise InvalidInput(
                f'a session\'s signal must have a plain type, and that of "{name}" is not one: '
                f"{cause}."
            )
    return {**schemas}


@contextmanager
def _as_bad_input() -> Iterator[None]:
    try:
        yield
    except InvalidPlan as error:
        raise InvalidInput(str(error)) from None


class Submitted(Generic[R]):
    """A step that `Session.submit` has begun.

    Attributes:
        id: The step's id in the run.
    """

    def __init__(self, driver: "SessionDriver", step_id: str, output: Codec) -> None:
        self._driver, self.id, self._output = driver, step_id, output

    def __repr__(self) -> str:
        return f"<Submitted {self.id}>"

    def result(self) -> R:
        """Wait for the outcome. It returns and raises as `Session.do`, and may be called again."""
        return run_blocking(self._driver.host, self._outcome())

    def _outcome(self) -> Flow[R]:
        return self._driver.outcome(self.id, self._output.from_json)


class AsyncSubmitted(Generic[R]):
    """`Submitted`, for async code.

    Attributes:
        id: The step's id in the run.
    """

    def __init__(self, submitted: Submitted[R]) -> None:
        self._submitted, self.id = submitted, submitted.id

    def __repr__(self) -> str:
        return repr(self._submitted)

    async def result(self) -> R:
        """`Submitted.result`, for async code."""
        return await run_async(self._submitted._driver.host, self._submitted._outcome())


class _SessionRun(Run[None]):
    """Remembers that the caller itself ended the session, so that its block need not raise."""

    ended_here = False

    def cancel(self, **options: Unpack[DecisionOptions]) -> Report[None]:
        self.ended_here = True
        return super().cancel(**options)

    def abandon(self, **options: Unpack[DecisionOptions]) -> Report[None]:
        self.ended_here = True
        return super().abandon(**options)


class SessionDriver:
    """One caller's side of a session: it adds steps and waits for their outcomes."""

    def __init__(
        self,
        backend: Backend,
        key: str,
        document: PlanDocument,
        timeout: float,
        meta: Mapping[str, str] | None = None,
    ) -> None:
        self.backend, self.key, self.host = backend, key, backend.engine.host
        self._document, self._timeout, self._meta = document, timeout, meta
        self._run: _SessionRun | None = None
        self._opened_here = False
        self._uses: Counter[str] = Counter()
        self._used: set[str] = set()
        self._refusals: list[SagaError] = []
        self._lock = yielding.Lock()

    def join(self) -> _SessionRun:
        """Start the session's run, or find the one that has its key."""
        # `run` may be read on a loop, and must never wait for one of that loop's own greenlets.
        return self._run or yielding.in_thread(self._open)

    def _open(self) -> _SessionRun:
        with self._lock:
            if self._run is None:
                run_id, self._opened_here = self.backend.engine.start(
                    RunPlan(self._document),
                    b"null",
                    key=self.key,
                    fingerprint=SAGA_NAME,
                    meta=self._meta,
                )
                if self._meta and not self._opened_here:
                    self._require_same_meta(run_id)
                self._run = _SessionRun(self.backend, run_id, self.key)
            return self._run

    def _require_same_meta(self, run_id: str) -> None:
        if self.backend.load(run_id, whole=False).state.header.meta != self._meta:
            raise Conflict(
                f"the session {self.key!r} was opened with other meta. Use a new key for a new one."
            )

    def do(self, step: object, positional: tuple[Any, ...], named: dict[str, Any]) -> Flow[Any]:
        return self._remember_refusal(self._do(step, positional, named))

    def submit(
        self, step: object, positional: tuple[Any, ...], named: dict[str, Any]
    ) -> Flow[Submitted[Any]]:
        begun = self._remember_refusal(self._begin(step, positional, named, at_once=True))
        return (yield from begun)[0]

    def keep(self, node_id: str | None) -> Flow[None]:
        yield from self._add_node("keep", node_id, lambda at: Keep(id=at))

    def sleep(self, duration: Duration, node_id: str | None) -> Flow[None]:
        with _as_bad_input():
            length = Constant(to_milliseconds(duration, "duration", allow_zero=True) / 1000)
        node_id = yield from self._add_node(
            "sleep", node_id, lambda at: Sleep(id=at, duration=length)
        )
        yield from self.outcome(node_id, lambda _: None)

    def wait_for(
        self, name: str, model: type[R], timeout: Duration, about: str | None, node_id: str | None
    ) -> Flow[R | None]:
        with _as_bad_input():
            [codec] = signal_codecs({name: model}).values()
            limit = to_milliseconds(timeout, "timeout", allow_zero=True)
        declared = self.backend.load(self.join().id, whole=False).state.plan.document.signals
        if declared.get(name) != portable_schema(codec):
            raise InvalidInput(
                f'this session was not opened with signal "{name}" as {show_a(model)}. '
                "Give each signal's type to shop.session(signals=...) when it is first opened."
            )
        about = None if about is None else require_label(about, "about")
        make = partial(WaitFor, signal=name, timeout=limit, on_timeout="pass", about=about)
        node_id = yield from self._add_node(f"wait.{name}", node_id, lambda at: make(id=at))
        value: R | None = yield from self.outcome(
            node_id, lambda text: None if text == b"null" else codec.from_json(text)
        )
        return value

    def undo(self, **options: Any) -> Flow[Report[None]]:
        try:
            return (yield from self._remember_refusal(self._undo(**options)))
        except WaitTimeout as error:
            raise Pending(f"the undo has no outcome yet: {error}") from None

    def _remember_refusal(self, flow: Flow[T]) -> Flow[T]:
        """Remember a rejoined session's refusals, which must not make `exit_block` unwind it."""
        try:
            return (yield from flow)
        except (Refused, Conflict) as error:
            if not self._opened_here:
                self._refusals.append(error)
            raise

    def _do(self, step: object, positional: tuple[Any, ...], named: dict[str, Any]) -> Flow[Any]:
        started = self.host.monotonic()
        begun, snapshot = yield from self._begin(step, positional, named, at_once=False)
        return (yield from self.outcome(begun.id, begun._output.from_json, started, snapshot))

    def _begin(
        self, step: object, positional: tuple[Any, ...], named: dict[str, Any], *, at_once: bool
    ) -> Flow[tuple[Submitted[Any], Snapshot]]:
        verb = "submit" if at_once else "do"
        with _as_bad_input():
            step = require_step(step, self.backend.definitions, f"session.{verb}")
            values = by_name(step._definition, positional, named, f"session.{verb}")
        definition, declaration = step._definition, step._definition.declaration
        definition.require_complete()
        args, is_read = definition.given_args(values), declaration.kind is Kind.READONLY
        payload = self.backend.engine.seal(args)
        terms = (definition.name, payload.ref, declaration, at_once or is_read)
        own_id = step._id if step._named else None
        way_out = f'{verb}(step.named("msg-4"), ...)'
        step_id = yield from self._add(
            partial(self._next_id, step.name, own_id, way_out, is_read=is_read),
            lambda at: commands.Add(at, *terms, by=""),
            [payload],
        )
        snapshot = self._load(step_id)
        self._require_same(snapshot, step_id, definition, args)
        return Submitted(self, step_id, definition.actions[Operation.DO].output), snapshot

    def _add_node(self, stem: str, node_id: str | None, make: Callable[[str], Node]) -> Flow[str]:
        with _as_bad_input():
            node_id = None if node_id is None else require_step_id(node_id)

        def add() -> Flow[str]:
            name = partial(self._next_id, stem, node_id, 'id="msg-4"')
            added = yield from self._add(name, lambda at: commands.AddNode(make(at), by=""), [])
            if self._load(added).state.plan.layout.node(added) != make(added):
                raise Conflict(f'this session has used the id "{added}" otherwise. Use a new id.')
            return added

        return (yield from self._remember_refusal(add()))

    def outcome(
        self,
        step_id: str,
        read: Callable[[bytes], T],
        started: float | None = None,
        loaded: Snapshot | None = None,
    ) -> Flow[T]:
        """Wait for a step's or a wait's outcome, and return it or raise it."""
        run, unread = self.join(), [loaded] if loaded else []

        def finished(_: str | None) -> Snapshot | None:
            found = unread.pop() if unread else self.backend.engine.load(run.id, [step_id])
            over = final_outcome(found.state, step_id) or waits_for_person(found.state, step_id)
            return found if over else None

        left = self._timeout - (0 if started is None else self.host.monotonic() - started)
        snapshot = yield from waiting.on_settling(self.backend, run.id, finished, max(left, 0))
        if snapshot is None:
            raise Pending(
                f"{step_id} has no outcome after {self._timeout:g} s. It goes on; "
                f"`sagas why {run.id}` says what it is waiting for.",
                step_id,
            )
        return self._read_outcome(snapshot, step_id, read)

    def _undo(self, **options: Any) -> Flow[Report[None]]:
        run = self.join()
        if options.get("only") is not None:
            return (yield from self._undo_beside(**options))
        while True:
            before = yield from waiting.until(self.backend, run.id, self._timeout)
            try:
                run.undo(**options)
                break
            except Refused:
                # Another handle may have taken this turn.
                if run.summary().version == before.state.header.version:
                    raise
        return run._report((yield from waiting.until(self.backend, run.id, self._timeout)))

    def _undo_beside(self, **options: Any) -> Flow[Report[None]]:
        """An undo of only some steps waits for none of the session's other operations."""
        run = self.join()
        run.undo(**options)

        def finished(_: str | None) -> bool | None:
            state = self.backend.engine.load(run.id).state
            under_way = any(map(state.undo_set, options["only"]))
            return (not under_way or state.header.status.settled) or None

        if not (yield from waiting.on_settling(self.backend, run.id, finished, self._timeout)):
            raise WaitTimeout(f"it is still under way after {self._timeout:g} s.")
        return run.report()

    def close(self) -> Report[None]:
        return self.join()._decide(commands.Close, {})

    def exit_block(self, error: BaseException | None) -> Flow[None]:
        """Close the session at the end of a `with` block, or unwind it if the block raised."""
        if error is None:
            self._require_not_ended_elsewhere()
            self.close()
            self._require_not_ended_elsewhere()
            return
        # A repeated request that was refused must not unwind the work of the first.
        if isinstance(error, Pending) or any(error is each for each in self._refusals):
            return
        if isinstance(error, BaseExceptionGroup) and error.subgroup(Pending):
            return
        run = self.join()
        try:
            with suppress(Refused, Conflict):
                # Only the class: the message may hold what must not be stored.
                run.cancel(reason=f"its block raised {type(error).__name__}")
            if isinstance(error, Exception):
                with suppress(WaitTimeout):
                    yield from waiting.until(self.backend, run.id, self._timeout)
        except SagaError as failure:
            # The block's own exception is the one that its caller must see.
            log.warning(
                "Session %s may not have been cancelled, and may stay open until it goes idle: %s",
                run.id,
                failure,
            )

    def _require_not_ended_elsewhere(self) -> None:
        """Raise if the session was cancelled or abandoned by someone else, or went idle.

        A block that ends without an error tells its caller that its steps are still in effect.
        """
        snapshot = self.backend.load(self.join().id, whole=False)
        header, builder = snapshot.state.header, self.backend.read(snapshot)
        cause = header.leaving or header.abandoned or header.unwinding
        if cause and cause.code in _ENDED_ELSEWHERE and not self.join().ended_here:
            why = describe(cause, builder.value(cause.note)).text
            raise Refused(f"the session can't be completed: {why}. It is {header.status}.")

    def _add(
        self,
        name: Callable[[], str],
        make: Callable[[str], commands.Decision],
        payloads: list[Payload],
    ) -> Flow[str]:
        """Grow the session, once it is this caller's turn, and return the new id."""
        run_id = self.join().id

        def attempt(_: str | None) -> str | None:
            with self._lock:
                try:
                    self.backend.engine.apply(run_id, make(step_id := name()), payloads)
                except Busy:
                    return None
                # Counted only now: a call that failed on the way is the same step when repeated.
                self._used.add(step_id)
                return step_id

        step_id = yield from waiting.on_settling(self.backend, run_id, attempt, self._timeout)
        if step_id is None:
            step_id = name()
            raise Pending(f"{step_id} was not begun: an earlier operation is under way.", step_id)
        return step_id

    def _next_id(
        self, stem: str, own_id: str | None, way_out: str, *, is_read: bool = False
    ) -> str:
        if own_id:
            return own_id
        if self._opened_here:
            while True:
                uses = self._uses[stem]
                if (step_id := f"{stem}#{uses + 1}" if uses else stem) not in self._used:
                    return step_id
                self._uses[stem] += 1
        if is_read:
            return f"{stem}#r{self.host.token(4).hex()}"
        raise Refused(
            f"session {self.key!r} was rejoined, so this may be a repeated request. Name the step "
            f"after the request, so that it can't happen twice: {way_out}."
        )

    def _load(self, step_id: str) -> Snapshot:
        engine = self.backend.engine
        return engine.insist(lambda: engine.load(self.join().id, [step_id]))

    def _text(self, snapshot: Snapshot, ref: Ref) -> bytes:
        engine = self.backend.engine
        return engine.insist(lambda: engine.text(snapshot, [ref]))[0]

    def _require_same(
        self, snapshot: Snapshot, step_id: str, definition: Definition, args: bytes
    ) -> None:
        """Raise if the id was already used with another step or other arguments."""
        state = snapshot.state
        if (given := state.step(step_id).given) is None:
            raise Conflict(f'this session has used the id "{step_id}" otherwise. Use a new id.')
        if state.header.redacted:
            raise Refused(f'this session was redacted, so the outcome of "{step_id}" is gone.')
        name = state.plan.step(step_id).step
        if name == definition.name and definition.is_repeat(self._text(snapshot, given), args):
            return
        other = "other arguments" if name == definition.name else f'another step, "{name}"'
        raise Conflict(f'this session has used the id "{step_id}" with {other}. Use a new id.')

    def _read_outcome(self, snapshot: Snapshot, step_id: str, read: Callable[[bytes], T]) -> T:
        builder, outcome = self.backend.read(snapshot), final_outcome(snapshot.state, step_id)
        if outcome is None:
            summary = builder.summary()
            why = f"the session is {summary.status}"
            why = why if summary.status.settled else "it waits for approval"
            raise Pending(
                f"{step_id} has no outcome yet: {summary.reason.text if summary.reason else why}. "
                f"See `sagas why {summary.run_id}`.",
                step_id,
                summary.reason,
            )
        if outcome.cause:
            reason = describe(outcome.cause, builder.value(outcome.cause.note))
            raise StepFailed(f"{reason.text}.", step_id, reason)
        return read(self._text(snapshot, outcome.output) if outcome.output else b"null")


def waits_for_person(state: State, step_id: str) -> bool:
    """Another step's request for approval holds up nothing."""
    status, do = state.header.status, state.step(step_id).do
    asks = do is not None and do.phase is Phase.AWAITING_APPROVAL
    return asks or (status.settled and status is not Status.AWAITING_APPROVAL)
