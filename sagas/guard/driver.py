"""Making the calls that a session has queued. A guard is its own worker."""

import threading
from collections.abc import Callable
from functools import partial
from typing import Any, Protocol

from sagas.core.commands import Approve, Close, Deny, Recheck
from sagas.core.context import Rejected
from sagas.core.enums import Operation
from sagas.core.errors import Conflict
from sagas.core.ids import request_id
from sagas.core.messages import CallMessage, pulled_calls
from sagas.core.state import Phase, State
from sagas.engine.engine import Engine
from sagas.engine.executor import Executor
from sagas.engine.heartbeat import Heartbeat
from sagas.engine.ports import SendReceipt
from sagas.guard.steps import Json, Send, ToolCode
from sagas.reports.build import ReportBuilder

PATIENCE = 15.0
_NOBODY_WAITS = "the client that asked for it is no longer waiting"


class ToolCaller(Protocol):
    def reach(self) -> None:
        """Raises `Unavailable` if there is no connection, and none can be made."""

    def send(self, tool: str, arguments: Json | None, seconds: float) -> Json: ...


def approval_request_id(state: State, step_id: str) -> str:
    approval = state.op(step_id, Operation.DO).approval
    assert approval
    return request_id(state.plan, state.header.run_id, step_id, approval.number)


def _refuse_to_send(tool: str, arguments: Json | None, seconds: float) -> Json:
    raise Rejected(f"it was not sent: {_NOBODY_WAITS}")


def _invoke(function: Callable[[], Any], seconds: float, is_async: bool) -> Any:
    """The connection keeps the timeout, since a thread can't be interrupted."""
    return function()


class SessionWorker:
    def __init__(self, engine: Engine, server: ToolCaller, name: str) -> None:
        self.engine, self.name, self._server = engine, name, server
        self.halted = threading.Event()
        """Once set, no undo is begun. The next guard finds it queued."""
        self._heartbeat = Heartbeat(engine)

    def refresh(self, run_id: str, *step_ids: str) -> State:
        """The state, with all that is due by now applied, whether or not a keeper has been by."""
        snapshot = self.engine.insist(partial(self.engine.load, run_id, step_ids), PATIENCE)
        state = self.engine.apply(run_id, Recheck(), snapshot=snapshot, patience=PATIENCE)[1].state
        missed = any(step_id not in state.steps for step_id in step_ids)
        return self.refresh(run_id, *step_ids) if missed else state

    def read(self, run_id: str) -> ReportBuilder:
        snapshot = self.engine.insist(partial(self.engine.load, run_id, None), PATIENCE)
        lookups, stored = self.engine.lookups(snapshot), snapshot.stored
        return ReportBuilder(
            self.engine.namespace, snapshot.state, lookups, stored.now, stored.leases
        )

    def execute(self, state: State, message: CallMessage, send: Send) -> bool:
        """Returns whether the call landed, and that is recorded."""
        code = ToolCode(state.plan.declaration(message.step), send)
        executor = Executor(self.engine, lambda _: code, heartbeat=self._heartbeat, invoke=_invoke)
        finding = executor.handle(
            message, SendReceipt("", 0), self.name, self.engine.host.token(8).hex()
        )
        return finding is not None and finding.error is None

    def advance(self, run_id: str) -> State:
        """Do what is due in a session that no client waits on: undos, and never a forward call.

        Raises `Unavailable` if an undo is due and the server can't be reached.
        """
        while True:
            state = self.refresh(run_id)
            if self.halted.is_set() or not self.advance_once(state):
                return state

    def advance_once(self, state: State) -> bool:
        """One move of `advance`. Returns whether there was one to make."""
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
        note = self.engine.note(why)
        command = verb(approval_request_id(state, step_id), by=by, reason=note.ref)
        try:
            self.engine.apply(state.header.run_id, command, [note], patience=PATIENCE)
        except Conflict:
            # Another answer came first, and stands.
            return

    def close(self, run_id: str) -> None:
        """Every effect is kept."""
        self.engine.apply(run_id, Close(by=self.name))
