"""Executes the calls that a session has queued, as a Celery worker would for a saga."""

import threading
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from functools import partial
from typing import Any, Protocol

from sagas.core.commands import Approve, Cancel, Close, Deny, Recheck, Undo
from sagas.core.context import Rejected, Unavailable
from sagas.core.enums import DO, Kind, Status
from sagas.core.errors import Conflict, Refused
from sagas.core.events import Closed
from sagas.core.ids import request_id
from sagas.core.messages import CallMessage, pulled_calls
from sagas.core.state import Phase, State
from sagas.engine.engine import Engine
from sagas.engine.executor import Executor
from sagas.engine.heartbeat import Heartbeat
from sagas.engine.ports import SendReceipt
from sagas.engine.timeouts import call_within
from sagas.guard import changes
from sagas.guard.python_code import PythonCode
from sagas.guard.registry import source_of
from sagas.guard.steps import Json, PythonStep, Send, ToolCode
from sagas.guard.waiting import WaitingCalls, can_be_sent_again
from sagas.reports.build import ReportBuilder

POLL_SECONDS = 0.05
NOBODY_WAITS = "the client that asked for it is no longer waiting"

_STORE_WAIT_SECONDS = 15.0
_LEFT_HELD = "its guard left, and these calls may be sent again: "
# A stored note begins with its error's class, so these classes can't be renamed.
_SERVER_FAILURES = ("ErrorReply", "Unavailable")


class ToolCaller(Protocol):
    """What `SessionWorker` needs of the connection to the server."""

    def reach(self) -> None:
        """Connect unless connected already, or raise `Unavailable`."""

    def send(self, tool: str, arguments: Json | None, seconds: float) -> Json: ...


class SessionWorker:
    """All of it blocks, so it runs in threads."""

    def __init__(
        self,
        engine: Engine,
        server: ToolCaller,
        name: str,
        waiting: WaitingCalls,
        sources: Collection[str] = (),
        find_python: Callable[[str], PythonStep | None] = lambda _: None,
    ) -> None:
        """`sources` names the declarations in Python in which `find_python` looks a step up."""
        self._sources, self._find_python = sources, find_python
        self.engine, self.name, self.waiting, self._server = engine, name, waiting, server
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

    def now(self, state: State) -> int:
        """The time by this run's clock."""
        return self.engine.insist(self.engine.store.now) + state.header.skew

    def execute(self, state: State, message: CallMessage, send: Send) -> bool:
        """Make one queued call. Returns whether it landed and was recorded."""
        declaration, source = state.plan.declaration(message.step), source_of(message.queue)
        if source is None:
            return self._handle(message, ToolCode(declaration, send))
        python = self._find_python(state.plan.step(message.step).step)
        same = python if python and python.source == source else None
        return self._handle(message, PythonCode(declaration, send, same))

    def lacked(self, state: State) -> str | None:
        """Name the declarations that a queued undo or probe needs, if this guard lacks them."""
        calls = (each for each in pulled_calls(state) if each.probe or each.operation is not DO)
        return next(filter(None, map(self._lacks, calls)), None)

    def _lacks(self, message: CallMessage) -> str | None:
        source = source_of(message.queue)
        return None if source in self._sources else source

    def _handle(self, message: CallMessage, code: ToolCode) -> bool:
        invoke = call_within if isinstance(code, PythonCode) else _invoke
        executor = Executor(self.engine, lambda _: code, heartbeat=self._heartbeat, invoke=invoke)
        finding = executor.handle(
            message, SendReceipt("", 0), self.name, self.engine.host.token(8).hex()
        )
        return finding is not None and finding.error is None

    def advance(self, run_id: str, *, undos: bool) -> State:
        """Refuse the calls that no client wants and, with `undos`, run the undos that are due.

        That needs the turn. Raises `Unavailable` if an undo is due and the server can't be reached.
        """
        while True:
            state = self.refresh(run_id)
            if self.halted.is_set() or not self._advance_once(state, undos):
                return state

    def finish_undos(self, run_id: str, *, only_sets: bool = False) -> State:
        """`advance`, until the session has no more to undo or needs a person.

        A call that is itself running must give `only_sets`, since any other undo waits for it.
        """
        while True:
            header = (state := self.advance(run_id, undos=True)).header
            over = header.status is not Status.COMPENSATING or (only_sets and not header.undoing)
            if not over and (source := self.lacked(state)):
                raise Unavailable(f"an undo waits for a guard with {source}")
            if over or self.halted.wait(POLL_SECONDS):
                return state

    def _advance_once(self, state: State, undos: bool) -> bool:
        for step_id in self.unwanted(state):
            if self.refuse(state, step_id, NOBODY_WAITS):
                return True
        for message in pulled_calls(state):
            due = undos if message.operation is not DO else message.probe
            if due and not self._lacks(message):
                # Before the claim, so that a server which is away uses up no attempt.
                self._server.reach()
                self.execute(state, message, self._server.send)
                return True
        return False

    def unwanted(self, state: State) -> list[str]:
        """Return the unfinished calls for which no client waits, or will come back."""
        calls = [at for at, operation, _ in state.active_ops() if operation is DO]
        # In this order, since a call is held before it stops being attended.
        attended, run_id = self.waiting.attended_in(state.header.run_id), state.header.run_id
        if not (calls := [at for at in calls if at not in attended]):
            return []
        held, now = [*self.waiting.held_in(run_id), *self.left_held(state)], self.now(state)
        return [at for at in calls if not (at in held and can_be_sent_again(state, at, now))]

    def left_held(self, state: State) -> list[str]:
        """Return the calls that were held when the session's guard closed it and left."""
        if state.header.open:
            return []
        snapshot = self.engine.insist(partial(self.engine.load, state.header.run_id))
        events = self.engine.newest_first(snapshot)
        reason = next((each.reason for each in events if isinstance(each, Closed)), None)
        said = str(self.engine.lookups(snapshot).value(reason)) if reason else ""
        return said.removeprefix(_LEFT_HELD).split() if said.startswith(_LEFT_HELD) else []

    def refuse(self, state: State, step_id: str, why: str) -> bool:
        """Make a waiting call fail unsent. Returns whether it was waiting."""

        def send(tool: str, arguments: Json | None, seconds: float) -> Json:
            raise Rejected(f"it was not sent: {why}")

        if message := queued_call(state, step_id):
            self._handle(message, ToolCode(state.plan.declaration(step_id), send))
        elif state.op(step_id, DO).phase is Phase.AWAITING_APPROVAL:
            self.answer(state, step_id, Deny, self.name, why)
        else:
            return False
        return True

    def answer(
        self, state: State, step_id: str, verb: type[Approve | Deny], by: str, why: str | None
    ) -> None:
        """Approve or deny the request that the step had open in this state."""
        notes = [self.engine.note(why)] if why else []
        reason = notes[0].ref if notes else None
        command = verb(approval_request_id(state, step_id), by=by, reason=reason)
        # Another answer may have come first, and stands.
        with suppress(Conflict):
            self.engine.apply(state.header.run_id, command, notes, patience=_STORE_WAIT_SECONDS)

    def unwind_if_failed(self, run_id: str) -> bool:
        """Begin to unwind a `--saga` session in which a call has failed. Returns whether it did.

        Only the journal is read, so any guard can make up for one that died or lost its store.
        """
        builder = self.read(run_id)
        state, header = builder.state, builder.state.header
        if not (header.open and not header.leaving and builder.value(header.input).get("saga")):
            return False
        if not (failed := _failed_effect(builder)):
            return False
        plan = changes.plan_undo(changes.standing(builder, header.kept))
        why = self.engine.note(f"{failed} failed")
        apply = partial(self.engine.apply, run_id, payloads=[why])
        # A person may have cancelled or abandoned it first.
        with suppress(Conflict, Refused):
            if plan.conflict is None:
                apply(Cancel(by=self.name, reason=why.ref))
                return True
            for step_id in header.active:
                if state.plan.is_step(step_id) and state.op(step_id, DO).approval:
                    self.refuse(state, step_id, "its session was unwound")
            close = Close(by=self.name, reason=why.ref)
            if only := tuple(change.step_id for change in plan.undo):
                undo = Undo(only=only, force=True, by=self.name, reason=why.ref)
                apply(undo, then=[lambda _: close])
            else:
                apply(close)
        return True

    def close(self, run_id: str, held: Sequence[str] = ()) -> None:
        """Close a session, keeping every effect. The next guard honours the `held` calls."""
        notes = [self.engine.note(_LEFT_HELD + " ".join(held))] if held else []
        reason = notes[0].ref if notes else None
        self.engine.apply(run_id, Close(by=self.name, reason=reason), notes)


def queued_call(state: State, step_id: str) -> CallMessage | None:
    calls = (each for each in pulled_calls(state) if each.operation is DO and not each.probe)
    return next((each for each in calls if each.step == step_id), None)


def approval_request_id(state: State, step_id: str) -> str:
    approval = state.op(step_id, DO).approval
    assert approval
    return request_id(state.plan, state.header.run_id, step_id, approval.number)


def _failed_effect(builder: ReportBuilder) -> str | None:
    """Find a call that the server failed. One that the guard itself refused unwinds nothing."""
    state, plan = builder.state, builder.state.plan
    for step_id in (node.id for node in plan.steps if plan.is_step(node.id)):
        do = state.op(step_id, DO)
        has_effect = plan.declaration(step_id).kind is not Kind.READONLY
        failed = has_effect and do.attempts and do.phase is Phase.FAILED
        # Only the note can tell: the guard's refusal is `rejected`, as a server's may be.
        if failed and str(builder.value(do.note)).startswith(_SERVER_FAILURES):
            return step_id
    return None


def _invoke(function: Callable[[], Any], seconds: float, is_async: bool) -> Any:
    """Call with no timeout. A thread can't be interrupted, so the connection enforces that."""
    return function()
