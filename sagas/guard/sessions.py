"""Runs tool calls as the steps of a session. All of this blocks, so it runs in threads."""

import logging
import threading
import time
from collections import Counter, deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from typing import Any, Literal, NamedTuple, Protocol

import msgspec

from sagas.core.commands import Add, Approve, Cancel, ClaimCall, Close, Command, Deny, Recheck, Slot
from sagas.core.context import Rejected, Unavailable
from sagas.core.decide.session import Busy
from sagas.core.enums import Kind, Operation, ReasonCode, Status
from sagas.core.errors import Conflict, InvalidInput, NotFound, Refused, StoreUnavailable
from sagas.core.ids import request_id
from sagas.core.messages import CallMessage, pulled_calls
from sagas.core.plan import PlanDocument, RunPlan, SessionTerms
from sagas.core.state import AT_REST, Op, Phase, State
from sagas.engine.engine import Engine
from sagas.engine.executor import Executor
from sagas.engine.heartbeat import Heartbeat
from sagas.engine.ports import SendReceipt
from sagas.guard import steps, wording
from sagas.guard.settings import GuardSettings, plain_name
from sagas.guard.steps import Json, Send, ToolCode, ToolInfo
from sagas.reports.build import ReportBuilder

log = logging.getLogger("sagas.guard")

_STORE_WAIT_SECONDS = 15.0
_NOBODY_WAITS = "the client that asked for it is no longer waiting"

_POLL_SECONDS = 0.05
_MOST_PARKED = 3


@dataclass(kw_only=True)
class ToolCall:
    """A client's call, with the functions that reach its server and its user."""

    tool: str
    arguments: Json | None
    info: ToolInfo
    send: Send
    ask: Callable[[str], "Future[bool | None]"]
    """Puts a question to the client's user. `None` is no answer."""
    client: str
    dropped: threading.Event = field(default_factory=threading.Event)
    """The client no longer waits for it."""
    sent: bool = False


class CallEnding(NamedTuple):
    """What the client is to be told.

    For `replied`, it gets the server's last reply and then `text`. For `own`, it gets only `text`,
    as an error.
    """

    kind: Literal["replied", "own"]
    text: str = ""


class _Paused(Exception):
    pass


class ClientSessions:
    """The client's current session. A new one is opened whenever the last can take no step."""

    def __init__(self, worker: "SessionWorker", settings: GuardSettings) -> None:
        self._worker, self._engine, self._settings = worker, worker.engine, settings
        self.lock = threading.Lock()
        """Held by the thread that is working on the current session."""
        self.key: str | None = None
        """The current session's key. It is set before the session is stored."""
        self.reported: set[tuple[str, int]] = set()
        """Each run id and version that the client was told of, so that it is not logged again."""
        self._run_id: str | None = None
        self._opened = 0
        self._uses: Counter[str] = Counter()
        self._unwound: deque[str] = deque(maxlen=_MOST_PARKED)
        """The newest sessions that were unwound with a call unconfirmed."""

    def perform(self, call: ToolCall) -> CallEnding:
        """Record a call, have it approved, send it, and unwind if `--saga` calls for that."""
        with self.lock:
            try:
                state, step_id = self._add(call)
                return self._run_to_end(state, step_id, call)
            except (InvalidInput, Unavailable, _Paused) as error:
                return CallEnding("own", wording.refusal(call.tool, str(error).rstrip(".")))
            except StoreUnavailable as error:
                if call.sent:
                    return CallEnding("replied", wording.store_lost(str(error)))
                return CallEnding("own", wording.refusal(call.tool, str(error).rstrip(".")))

    def close(self) -> None:
        run_id, self._run_id = self._run_id, None
        if run_id:
            with suppress(NotFound):
                self._worker.close(run_id)
        self.key = None

    def _open(self) -> str:
        if self._run_id is None:
            self._opened += 1
            self._uses.clear()
            self.key, address = f"{self._worker.name}-{self._opened}", self._settings.address
            terms = SessionTerms(idle=None, on_idle="close")
            plan = RunPlan(PlanDocument(saga=address.saga, steps=(), catalogue={}, session=terms))
            about = msgspec.json.encode(
                {
                    "server": address.described,
                    "mode": self._settings.mode,
                    "saga": self._settings.saga,
                }
            )
            self._run_id = self._engine.start(
                plan, about, key=self.key, fingerprint="guard", by=self._worker.name
            ).run_id
        return self._run_id

    def _add(self, call: ToolCall) -> tuple[State, str]:
        recorded = steps.record(call.tool, call.arguments, call.info.classification)
        while True:
            run_id = self._open()
            try:
                return self._add_to(run_id, call, recorded)
            except (Refused, NotFound) as error:
                status = self._engine.insist(partial(self._engine.store.status, run_id))
                if status == Status.PAUSED:
                    # A new session would be a way round the person who paused this one.
                    resume = f"{self._settings.invocation} resume {self.key}"
                    raise _Paused(f"its session is paused, until `{resume}`") from None
                if isinstance(error, Busy) or status == Status.AWAITING_APPROVAL:
                    self._settle(run_id)
                else:
                    self.close()
            if self._worker.halted.is_set():
                raise Unavailable("the guard is stopping")

    def _add_to(self, run_id: str, call: ToolCall, recorded: bytes) -> tuple[State, str]:
        """Add the step, request its approval and give the mode's answer, all in one commit."""
        engine, me, mode = self._engine, self._worker.name, self._settings.mode
        name, args, classification = (
            plain_name(call.tool),
            engine.seal(recorded),
            call.info.classification,
        )
        # Counted first: a commit whose reply was lost may have taken the id.
        self._uses[name] += 1
        step_id = name if self._uses[name] == 1 else f"{name}#{self._uses[name]}"
        payloads, by = [args], f"mode:{mode}"
        then: list[Callable[[State], Command]] = []
        if classification.kind is not Kind.READONLY:
            then.append(lambda _: ClaimCall(Slot(step_id, Operation.DO, 1), me, me, args.ref))
            if mode == "block" and classification.kind is not Kind.COMPENSABLE:
                payloads.append(why := engine.note(wording.blocked(classification)))
                then.append(
                    lambda state: Deny(approval_request_id(state, step_id), by=by, reason=why.ref)
                )
            elif mode != "gate":
                then.append(lambda state: Approve(approval_request_id(state, step_id), by=by))
        add = Add(step_id, name, args.ref, steps.declare(call.info, self._settings), by=me)
        try:
            return engine.apply(run_id, add, payloads, then=then)[1].state, step_id
        except Refused:
            self._uses[name] -= 1
            raise

    def _run_to_end(self, state: State, step_id: str, call: ToolCall) -> CallEnding:
        worker, run_id = self._worker, state.header.run_id
        answer: Future[bool | None] | None = None
        try:
            while not _is_over(do := state.op(step_id, Operation.DO)):
                asking = do.phase is Phase.AWAITING_APPROVAL
                if call.dropped.is_set():
                    if not worker.advance_once(state):
                        if state.header.paused or state.header.held:
                            raise _Paused("its session is paused")
                        time.sleep(_POLL_SECONDS)
                elif do.phase is Phase.QUEUED:
                    if worker.execute(state, pulled_calls(state)[0], call.send):
                        return CallEnding("replied")
                elif asking and answer is None:
                    answer = self._ask(state, step_id, call)
                elif asking and answer and answer.done() and answer.result() is not None:
                    verb, said = (Approve, "accepted") if answer.result() else (Deny, "declined")
                    by = f"client:{plain_name(call.client)}"
                    worker.answer(state, step_id, verb, by, f"the client's user {said}")
                else:
                    call.dropped.wait(_POLL_SECONDS)
                state = worker.refresh(run_id, step_id)
        finally:
            if answer:
                answer.cancel()
        return self._conclude(state, step_id, call)

    def _ask(self, state: State, step_id: str, call: ToolCall) -> "Future[bool | None]":
        builder, request = (
            self._worker.read(state.header.run_id),
            approval_request_id(state, step_id),
        )
        sagas, classification = self._settings.invocation, call.info.classification
        prompt = wording.prompt(builder, call.tool, call.arguments, classification, request, sagas)
        earlier = [*self._left_unconfirmed(), *self._left_parked(state.header.run_id)]
        return call.ask(_logged("\n".join([prompt, *earlier])))

    def _conclude(self, state: State, step_id: str, call: ToolCall) -> CallEnding:
        do, run_id = state.op(step_id, Operation.DO), state.header.run_id
        if do.landed:
            return CallEnding("replied")
        if do.unknown:
            builder = self._worker.read(run_id)
            self.reported.add((run_id, builder.state.header.version))
            text = wording.unknown(builder, step_id, call.tool, self._settings.invocation)
            return CallEnding("own", _logged(text))
        if not call.sent:
            return CallEnding("own", _logged(wording.refusal(call.tool, self._why_not(state, do))))
        if self._settings.saga and call.info.classification.kind is not Kind.READONLY:
            return CallEnding("replied", _logged(self._unwind(run_id, step_id, call)))
        if do.unconfirmed:
            _logged(wording.unconfirmed(state, call.tool, self._settings.invocation))
        return CallEnding("replied")

    def _why_not(self, state: State, do: Op) -> str:
        if do.refusal is ReasonCode.APPROVAL_EXPIRED:
            return (
                f"no approval came within {self._settings.approval_timeout:g} s. While a call "
                f"waits, `{self._settings.invocation} approve {self.key}` lets it through"
            )
        if do.refusal is ReasonCode.APPROVAL_DENIED:
            note = self._worker.read(state.header.run_id).value(do.note)
            return "approval was denied" + (f" ({note})" if note else "")
        return "it was withdrawn before it was sent"

    def _unwind(self, run_id: str, step_id: str, call: ToolCall) -> str:
        why = self._engine.note(f"{step_id} failed")
        # A person may have cancelled or abandoned it first.
        with suppress(Conflict, Refused):
            self._engine.apply(run_id, Cancel(by=self._worker.name, reason=why.ref), [why])
        with suppress(Unavailable):
            self._settle(run_id)
        builder = self._worker.read(run_id)
        self.reported.add((run_id, builder.state.header.version))
        self.close()
        if builder.report().unconfirmed:
            self._unwound.append(run_id)
        reported = wording.unwound(builder, call.tool, self._settings.invocation)
        return "\n".join([reported, *self._left_parked(run_id)])

    def _left_unconfirmed(self) -> Iterator[str]:
        """Describe the unconfirmed calls that ended earlier sessions, since clients retry them."""
        for run_id in self._unwound:
            with suppress(NotFound):
                builder = self._worker.read(run_id)
                if builder.state.header.status is not Status.NEEDS_HUMAN:
                    yield from wording.left_unconfirmed(builder)

    def _left_parked(self, current: str) -> list[str]:
        """Describe earlier sessions that wait for a person, since clients retry their calls."""
        saga, sagas = self._settings.address.saga, self._settings.invocation
        parked = self._engine.insist(
            partial(self._engine.store.page, Status.NEEDS_HUMAN, saga, None)
        )
        builders = (self._worker.read(each) for each in parked[:_MOST_PARKED] if each != current)
        return [line for builder in builders for line in wording.left_parked(builder, sagas)]

    def _settle(self, run_id: str) -> None:
        while not self._worker.advance(run_id).header.status.settled:
            if self._worker.halted.wait(_POLL_SECONDS):
                return


class ToolCaller(Protocol):
    """What `SessionWorker` needs of the connection to the server."""

    def reach(self) -> None:
        """Connect unless connected already, or raise `Unavailable`."""

    def send(self, tool: str, arguments: Json | None, seconds: float) -> Json: ...


class SessionWorker:
    """Executes the calls that a session has queued, as a Celery worker would for a saga."""

    def __init__(self, engine: Engine, server: ToolCaller, name: str) -> None:
        self.engine, self.name, self._server = engine, name, server
        self.halted = threading.Event()
        """Once set, no undo is begun. The next guard finds it queued."""
        self._heartbeat = Heartbeat(engine)

    def refresh(self, run_id: str, *step_ids: str) -> State:
        """Apply the timers that are due, and return the state with these steps loaded."""
        snapshot = self.engine.insist(
            partial(self.engine.load, run_id, step_ids), _STORE_WAIT_SECONDS
        )
        state = self.engine.apply(
            run_id, Recheck(), snapshot=snapshot, patience=_STORE_WAIT_SECONDS
        )[1].state
        missed = any(step_id not in state.steps for step_id in step_ids)
        return self.refresh(run_id, *step_ids) if missed else state

    def read(self, run_id: str) -> ReportBuilder:
        """Load a whole run, with its values."""
        snapshot = self.engine.insist(partial(self.engine.load, run_id, None), _STORE_WAIT_SECONDS)
        lookups, stored = self.engine.lookups(snapshot), snapshot.stored
        return ReportBuilder(
            self.engine.namespace, snapshot.state, lookups, stored.now, stored.leases
        )

    def execute(self, state: State, message: CallMessage, send: Send) -> bool:
        """Make one queued call. Returns whether it landed and was recorded."""
        code = ToolCode(state.plan.declaration(message.step), send)
        executor = Executor(self.engine, lambda _: code, heartbeat=self._heartbeat, invoke=_invoke)
        finding = executor.handle(
            message, SendReceipt("", 0), self.name, self.engine.host.token(8).hex()
        )
        return finding is not None and finding.error is None

    def advance(self, run_id: str) -> State:
        """Do what is due in a session that no client waits on: run undos, and refuse other calls.

        Raises `Unavailable` if an undo is due and the server can't be reached.
        """
        while True:
            state = self.refresh(run_id)
            if self.halted.is_set() or not self.advance_once(state):
                return state

    def advance_once(self, state: State) -> bool:
        """Take one step of `advance`. Returns whether there was anything to do."""
        for step_id, _, op in state.active_ops():
            if op.phase is Phase.AWAITING_APPROVAL:
                self.answer(state, step_id, Deny, self.name, _NOBODY_WAITS)
                return True
        for message in pulled_calls(state):
            if message.operation is Operation.DO:
                self.execute(state, message, _refuse_to_send)
            else:
                # Before the claim, so that a server which is away uses up no attempt.
                self._server.reach()
                self.execute(state, message, self._server.send)
            return True
        return False

    def answer(
        self, state: State, step_id: str, verb: type[Approve | Deny], by: str, why: str
    ) -> None:
        """Approve or deny a step's request for approval."""
        note = self.engine.note(why)
        command = verb(approval_request_id(state, step_id), by=by, reason=note.ref)
        try:
            self.engine.apply(state.header.run_id, command, [note], patience=_STORE_WAIT_SECONDS)
        except Conflict:
            # Another answer came first, and stands.
            return

    def close(self, run_id: str) -> None:
        """Close a session, keeping every effect."""
        self.engine.apply(run_id, Close(by=self.name))


def approval_request_id(state: State, step_id: str) -> str:
    approval = state.op(step_id, Operation.DO).approval
    assert approval
    return request_id(state.plan, state.header.run_id, step_id, approval.number)


def _is_over(do: Op) -> bool:
    return do.phase in AT_REST or do.trouble is not None


def _logged(text: str) -> str:
    for line in text.split("\n"):
        log.info("%s", line)
    return text


def _refuse_to_send(tool: str, arguments: Json | None, seconds: float) -> Json:
    raise Rejected(f"it was not sent: {_NOBODY_WAITS}")


def _invoke(function: Callable[[], Any], seconds: float, is_async: bool) -> Any:
    """Call with no timeout. A thread can't be interrupted, so the connection enforces that."""
    return function()
