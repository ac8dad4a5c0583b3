"""`Session`: a run whose caller adds one step at a time.

`Session` and `AsyncSession` are thin wrappers. The logic is in `SessionDriver`, written once as
flows (see `waiting.py`).
"""

import asyncio
import logging
import threading
from collections import Counter
from collections.abc import Coroutine, Generator
from contextlib import suppress
from typing import Any, Literal, ParamSpec, Self, TypedDict, TypeVar, Unpack, overload

import msgspec

from sagas.api import waiting
from sagas.api.backend import Backend, require_label
from sagas.api.decisions import DecisionOptions, UndoDecisionOptions
from sagas.api.run import Run
from sagas.api.waiting import Flow, run_async, run_blocking
from sagas.authoring.definition import Definition
from sagas.authoring.step import Step
from sagas.authoring.tracing import by_name, require_step
from sagas.authoring.values.codec import Codec
from sagas.core import commands
from sagas.core.context import Duration
from sagas.core.decide.session import Busy
from sagas.core.enums import Kind, Operation, ReasonCode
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
from sagas.core.plan import PlanDocument, RunPlan, SessionTerms
from sagas.core.secrets import same_start
from sagas.core.state import AT_REST, Cause, Phase, Ref, State
from sagas.engine.snapshot import Snapshot
from sagas.reports.build import describe
from sagas.reports.models import Report

log = logging.getLogger("sagas")


T = TypeVar("T")

P = ParamSpec("P")
R = TypeVar("R")

_DEFAULT_IDLE_SECONDS = 86_400


SAGA_NAME = "session"
_ENDED_ELSEWHERE = (ReasonCode.CANCELLED, ReasonCode.IDLE, ReasonCode.ABANDONED)
_decode_arguments = msgspec.json.Decoder(dict[str, msgspec.Raw]).decode


class SessionOptions(TypedDict, total=False):
    """The keyword arguments of `Sagas.session`, which describes them."""

    idle: Duration | None
    on_idle: Literal["unwind", "close"]
    timeout: Duration | None


class Session:
    """A run to which you add one step at a time. Get one from `shop.session(key)`.

    A `with` block closes the session when it ends. If the block raises, the session's steps are
    undone instead, except that `Pending` leaves it open. The block itself raises `Refused` if the
    session went idle, or someone else cancelled or abandoned it.

    Args:
        driver: This caller's side of the session.
    """

    def __init__(self, driver: "SessionDriver") -> None:
        self._driver = driver

    @property
    def run(self) -> Run[None]:
        """The session's run, for reading its report and making decisions on it."""
        return self._driver.join()

    @property
    def aio(self) -> "AsyncSession":
        """The same methods as coroutines, which don't block the event loop."""
        return AsyncSession(self._driver)

    def __repr__(self) -> str:
        return f"<Session {self._driver.key!r}>"

    @overload
    def do(self, step: Step[P, Coroutine[Any, Any, R]], /, *a: P.args, **k: P.kwargs) -> R: ...

    @overload
    def do(self, step: Step[P, R], /, *a: P.args, **k: P.kwargs) -> R: ...

    def do(self, step: Step[..., Any], /, *a: Any, **k: Any) -> Any:
        """Run a step on a worker, and wait for its output.

        Args:
            step: The step. In a rejoined session, give it an id with `step.named("...")` unless it
                is readonly, so that a repeated request can't run it twice.
            *a: The step's positional arguments, without `ctx`.
            **k: The step's keyword arguments.

        Returns:
            What the step returned.

        Raises:
            StepFailed: The step is certainly not in effect. The session stays open.
            Pending: There is no outcome yet: it is unknown, the step awaits approval, or the
                session's `timeout` passed.
            Refused: The session has ended or is waiting for a person, or the step needs an id.
            Conflict: The id was used with another step or other arguments.
            InvalidInput: The step is not this app's, or its arguments are not valid.
            StoreUnavailable: The store can't be reached.
        """
        return run_blocking(self._driver.host, self._driver.do(step, a, k))

    def undo(self, **options: Unpack[UndoDecisionOptions]) -> Report[None]:
        """Undo steps that are still in effect, newest first, and wait for that to finish.

        With neither `last` nor `to`, it undoes all of them.

        Args:
            last: Undo only this many of the newest steps that are still in effect.
            to: Undo back to and including the step with this id. Give `last` or `to`, not both.
            key: Your name for this undo. A repeat with the same key does nothing.
            force: Go past a step that has no undo or remedy, and leave it in effect.
            by: Who decided. The default is the login name.
            reason: Why, for the journal.
            if_version: Decide only if the run is still at this version, taken from a report.

        Returns:
            The session's report, once the undo is over or needs a person.

        Raises:
            Pending: The session's `timeout` passed first.
            Refused: The undo is not possible now. `session.run.preview_undo` says why.
            NotFound: The session has no step with the id in `to`.
            Conflict: The key was used for a different undo, or the run is not at `if_version`.
            InvalidInput: An argument is not valid.
            StoreUnavailable: The store can't be reached.
        """
        return run_blocking(self._driver.host, self._driver.undo(**options))

    def close(self) -> Report[None]:
        """End the session, and leave its steps in effect. Closing it twice is harmless.

        Returns:
            The session's report.

        Raises:
            StoreUnavailable: The store can't be reached.
        """
        return self._driver.close()

    def __enter__(self) -> Self:
        self._driver.join()
        return self

    def __exit__(self, kind: object, error: BaseException | None, trace: object) -> None:
        run_blocking(self._driver.host, self._driver.exit_block(error))

    async def __aenter__(self) -> "AsyncSession":
        return await self.aio

    async def __aexit__(self, kind: object, error: BaseException | None, trace: object) -> None:
        await self.aio.__aexit__(kind, error, trace)


class AsyncSession:
    """A `Session` for async code. Await it to open it, or use it in `async with`.

    Args:
        driver: This caller's side of the session.
    """

    def __init__(self, driver: "SessionDriver") -> None:
        self._driver = driver

    @property
    def run(self) -> Run[None]:
        """`Session.run`, for async code."""
        return self._driver.join()

    @property
    def aio(self) -> Self:
        """`Session.aio`, for async code."""
        return self

    @overload
    async def do(
        self, step: Step[P, Coroutine[Any, Any, R]], /, *a: P.args, **k: P.kwargs
    ) -> R: ...

    @overload
    async def do(self, step: Step[P, R], /, *a: P.args, **k: P.kwargs) -> R: ...

    async def do(self, step: Step[..., Any], /, *a: Any, **k: Any) -> Any:
        """`Session.do`, for async code."""
        return await run_async(self._driver.host, self._driver.do(step, a, k))

    async def undo(self, **options: Unpack[UndoDecisionOptions]) -> Report[None]:
        """`Session.undo`, for async code."""
        return await run_async(self._driver.host, self._driver.undo(**options))

    async def close(self) -> Report[None]:
        """`Session.close`, for async code."""
        return await asyncio.to_thread(self._driver.close)

    def __await__(self) -> Generator[Any, None, Self]:
        return self.__aenter__().__await__()

    async def __aenter__(self) -> Self:
        await asyncio.to_thread(self._driver.join)
        return self

    async def __aexit__(self, kind: object, error: BaseException | None, trace: object) -> None:
        await run_async(self._driver.host, self._driver.exit_block(error))


def make_driver(backend: Backend, key: str, options: SessionOptions) -> "SessionDriver":
    """Validate a session's options. The store is not contacted until `join`."""
    for name in options.keys() - SessionOptions.__optional_keys__:
        raise TypeError(f"unexpected keyword argument {name!r}")
    idle, on_idle = options.get("idle", _DEFAULT_IDLE_SECONDS), options.get("on_idle", "unwind")
    if on_idle not in ("unwind", "close"):
        raise InvalidInput(f'on_idle takes "unwind" or "close", not {on_idle!r:.80}.')
    limit = None if idle is None else round(waiting.seconds(idle, "idle", allow_zero=False) * 1000)
    terms, timeout = SessionTerms(idle=limit, on_idle=on_idle), options.get("timeout")
    backend.before_start()
    return SessionDriver(backend, require_label(key, "key"), terms, waiting.seconds(timeout))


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

    def __init__(self, backend: Backend, key: str, terms: SessionTerms, timeout: float) -> None:
        self.backend, self.key, self.host = backend, key, backend.engine.host
        self._terms, self._timeout = terms, timeout
        self._run: _SessionRun | None = None
        self._opened_here = False
        self._uses: Counter[str] = Counter()
        self._used: set[str] = set()
        self._refusals: list[SagaError] = []
        self._lock = threading.Lock()

    def join(self) -> _SessionRun:
        """Start the session's run, or find the one that has its key."""
        with self._lock:
            if self._run is None:
                document = PlanDocument(saga=SAGA_NAME, steps=(), catalogue={}, session=self._terms)
                run_id, self._opened_here = self.backend.engine.start(
                    RunPlan(document), b"null", key=self.key, fingerprint=SAGA_NAME
                )
                self._run = _SessionRun(self.backend, run_id, self.key)
            return self._run

    def do(self, step: object, positional: tuple[Any, ...], named: dict[str, Any]) -> Flow[Any]:
        return self._remember_refusal(self._do(step, positional, named))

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
        try:
            step = require_step(step, self.backend.definitions, "session.do")
            values = by_name(step._definition, positional, named, "session.do")
        except InvalidPlan as error:
            raise InvalidInput(str(error)) from None
        definition = step._definition
        definition.require_complete()
        values = {name: definition.codecs[name].from_python(v) for name, v in values.items()}
        texts = {
            name: msgspec.Raw(definition.codecs[name].to_json(v)) for name, v in values.items()
        }
        run, started = self.join(), self.host.monotonic()
        step_id = yield from self._add(step, msgspec.json.encode(texts))
        unread = [self._load(step_id)]
        self._require_same(unread[0], step_id, definition, values)

        def finished(_: str | None) -> Snapshot | None:
            found = unread.pop() if unread else self.backend.engine.load(run.id, [step_id])
            state = found.state
            return found if _has_outcome(state, step_id) or state.header.status.settled else None

        left = max(self._timeout - (self.host.monotonic() - started), 0)
        snapshot = yield from waiting.on_settling(self.backend, run.id, finished, left)
        if snapshot is None:
            raise Pending(
                f"{step_id} has no outcome after {self._timeout:g} s. It goes on; "
                f"`sagas why {run.id}` says what it is waiting for.",
                step_id,
            )
        return self._outcome(snapshot, step_id, definition)

    def _undo(self, **options: Any) -> Flow[Report[None]]:
        run = self.join()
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

    def _add(self, step: Step[..., Any], args: bytes) -> Flow[str]:
        """Add a step and return its id, after waiting for any operation of another caller."""
        engine, payload = self.backend.engine, self.backend.engine.seal(args)
        run_id, declaration = self.join().id, step._definition.declaration

        def attempt(_: str | None) -> str | None:
            with self._lock:
                step_id = self._next_step_id(step)
                add = commands.Add(step_id, step.name, payload.ref, declaration, by="")
                try:
                    engine.apply(run_id, add, [payload])
                except Busy:
                    return None
                # Counted only now: a call that failed on the way is the same step when repeated.
                self._used.add(step_id)
                return step_id

        step_id = yield from waiting.on_settling(self.backend, run_id, attempt, self._timeout)
        if step_id is None:
            step_id = self._next_step_id(step)
            raise Pending(f"{step_id} was not begun: an earlier operation is under way.", step_id)
        return step_id

    def _next_step_id(self, step: Step[..., Any]) -> str:
        if step._named:
            return step._id
        if self._opened_here:
            while True:
                uses = self._uses[step.name]
                if (step_id := f"{step.name}#{uses + 1}" if uses else step.name) not in self._used:
                    return step_id
                self._uses[step.name] += 1
        if step._definition.declaration.kind is Kind.READONLY:
            return f"{step.name}#r{self.host.token(4).hex()}"
        raise Refused(
            f"session {self.key!r} was rejoined, so this may be a repeated request. Name the step "
            'after the request, so that it can\'t happen twice: do(step.named("msg-4"), ...).'
        )

    def _load(self, step_id: str) -> Snapshot:
        engine = self.backend.engine
        return engine.insist(lambda: engine.load(self.join().id, [step_id]))

    def _text(self, snapshot: Snapshot, ref: Ref) -> bytes:
        engine = self.backend.engine
        return engine.insist(lambda: engine.text(snapshot, [ref]))[0]

    def _require_same(
        self, snapshot: Snapshot, step_id: str, definition: Definition, values: dict[str, Any]
    ) -> None:
        """Raise if the id was already used with another step or other arguments."""
        name, given = snapshot.state.plan.step(step_id).step, snapshot.state.step(step_id).given
        assert given
        if snapshot.state.header.redacted:
            raise Refused(f'this session was redacted, so the outcome of "{step_id}" is gone.')
        recorded = _decode_arguments(self._text(snapshot, given))
        with suppress(InvalidInput):
            if (name, recorded.keys()) == (definition.name, values.keys()) and all(
                _is_repeat(definition.codecs[each], bytes(text), values[each])
                for each, text in recorded.items()
            ):
                return
        other = "other arguments" if name == definition.name else f'another step, "{name}"'
        raise Conflict(f'this session has used the id "{step_id}" with {other}. Use a new id.')

    def _outcome(self, snapshot: Snapshot, step_id: str, definition: Definition) -> Any:
        builder, do = self.backend.read(snapshot), snapshot.state.op(step_id, Operation.DO)
        if not _has_outcome(snapshot.state, step_id):
            summary = builder.summary()
            why = summary.reason.text if summary.reason else f"the session is {summary.status}"
            raise Pending(
                f"{step_id} has no outcome yet: {why}. See `sagas why {summary.run_id}`.",
                step_id,
                summary.reason,
            )
        if do.landed and (not do.presumed or snapshot.state.step(step_id).stands):
            text = self._text(snapshot, do.output) if do.output else b"null"
            return definition.actions[Operation.DO].output.from_json(text)
        header = snapshot.state.header
        cause = Cause(do.refusal or ReasonCode.STEP_FAILED, step_id, note=do.note)
        if do.phase is Phase.WITHDRAWN:
            cause = header.leaving or header.unwinding or header.abandoned or cause
        reason = describe(cause, builder.value(cause.note))
        raise StepFailed(f"{reason.text}.", step_id, reason)


def _has_outcome(state: State, step_id: str) -> bool:
    step, do = state.step(step_id), state.op(step_id, Operation.DO)
    # One that was counted as failed is being undone, even if it has turned out to have landed.
    unwinding = state.header.unwinding and not state.header.status.ended
    being_undone = do.presumed and (step.active or (step.stands and unwinding))
    return do.phase in AT_REST and not (do.unknown or do.bad_output or being_undone)


def _is_repeat(codec: Codec, recorded: bytes, value: object) -> bool:
    """Compare two arguments as start keys compare inputs.

    `==` would never match a time in the hour that repeats when the clocks go back.
    """
    pair = (codec.from_json(recorded), value)
    return same_start(*(codec.fingerprint(each, "", _secrets_in_clear) for each in pair))


def _secrets_in_clear(secrets: bytes) -> str:
    return f":secrets={secrets.hex()}"
