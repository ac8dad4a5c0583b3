"""Takes one tool call from its record, through its approval, to what the client is told.

Each call has a thread of its own. A read runs at once. An effect waits its turn, but not while it
waits for approval.
"""

import logging
import math
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

import msgspec
from msgspec.structs import replace

from sagas.core.commands import Approve, ClaimCall, Deny, Slot
from sagas.core.context import Rejected, Unavailable
from sagas.core.enums import DO, Kind, ReasonCode, Status
from sagas.core.errors import InvalidInput, StoreUnavailable
from sagas.core.state import AT_REST, Op, Phase, State
from sagas.guard import steps, wording
from sagas.guard.rules import Verdict
from sagas.guard.sessions import ClientSessions, Paused, Then
from sagas.guard.settings import plain_name
from sagas.guard.steps import Json, Send, ToolInfo
from sagas.guard.waiting import Place, can_be_sent_again, identity
from sagas.guard.worker import NOBODY_WAITS, POLL_SECONDS, approval_request_id, queued_call

log = logging.getLogger("sagas.guard")

# The state before a call may differ at each reading, and each difference is a new request.
_MOST_REQUESTS = 10


@dataclass(kw_only=True, eq=False)
class ToolCall:
    """A client's call, with the functions that reach its server and its user."""

    tool: str
    arguments: Json | None
    info: ToolInfo
    send: Send
    """It sets `sent` when it sends the call itself, and not a read before it."""
    ask: Callable[[str], "Future[bool | None]"]
    """Puts a question to the client's user. `None` is no answer."""
    client: str
    may_see_diff: bool = True
    """Whether its result may quote what was read before it. Its user always sees that."""
    turn: object = field(default_factory=object)
    """Stands for it in the queue of effects."""
    dropped: threading.Event = field(default_factory=threading.Event)
    """The client no longer waits for it."""
    sent: bool = False
    own: "OwnCall | None" = None


class OwnCall(NamedTuple):
    """How a call to one of the guard's own tools differs. It is recorded as a read."""

    kind: Kind
    """What the mode takes it for."""
    in_turn: bool
    details: list[str]
    """The call as the client sent it, and what it would do, for its approver."""


class CallEnding(NamedTuple):
    """What the client is to be told.

    For `replied`, it gets the server's last reply and then `text`. For `own`, it gets only `text`,
    as an error.
    """

    kind: Literal["replied", "own"]
    text: str = ""
    found: Json | None = None
    """The result that a probe gave, in place of the reply that was lost."""


def perform(sessions: ClientSessions, call: ToolCall) -> CallEnding:
    """Record a call, have it approved, send it, and unwind if `--saga` calls for that."""
    try:
        while (ending := _RecordedCall(sessions, call).run()) is None:
            pass
        return ending
    except (InvalidInput, Unavailable, Paused, StoreUnavailable) as error:
        if call.sent and isinstance(error, StoreUnavailable):
            owed = sessions.may_owe_unwinding is not None
            return CallEnding("replied", wording.store_lost(str(error), unwinds=owed))
        return CallEnding("own", wording.refusal(call.tool, str(error).rstrip(".")))
    finally:
        sessions.turns.leave(call.turn)


class _RecordedCall:
    """A call as one step of one session."""

    _place: Place

    def __init__(self, sessions: ClientSessions, call: ToolCall) -> None:
        self._sessions, self._call = sessions, call
        self._worker, self._settings = sessions.worker, sessions.settings
        self._kind = call.info.classification.kind
        self._has_effect = self._kind is not Kind.READONLY
        self._in_turn = call.own.in_turn if call.own else self._has_effect
        self._recorded = steps.record(call.tool, call.arguments, call.info.classification)
        self._sent_again = False
        self._dialogs: dict[str, Future[bool | None]] = {}

    def run(self) -> CallEnding | None:
        """Returns `None` if the call was not sent, and must be recorded afresh."""
        verdict = self._verdict(self._kind)
        if self._in_turn and verdict.action == "allow":
            self._take_turn()
        else:
            self._sessions.turns.leave(self._call.turn)
        if self._call.dropped.is_set():
            raise Unavailable(NOBODY_WAITS)
        state = (verdict.action == "ask" and self._find_held()) or self._add(verdict)
        try:
            return self._follow(state)
        finally:
            self._worker.waiting.leave(self._place)
            for dialog in self._dialogs.values():
                dialog.cancel()

    def _verdict(self, kind: Kind) -> Verdict:
        own = self._call.own
        return self._settings.rules.verdict(self._call.tool, own.kind if own else kind)

    def _take_turn(self) -> None:
        self._sessions.turns.take(self._call.turn)
        self._sessions.unwind_if_owed()

    @property
    def _identity(self) -> str:
        return identity(msgspec.json.decode(self._recorded))

    def _find_held(self) -> State | None:
        """Take up a call like this that was left to wait for approval, an answered one first."""
        worker, found = self._worker, []
        for place in self._sessions.held(self._identity):
            state = worker.refresh(*place)
            do = state.op(place.step_id, DO)
            denied = do.refusal is ReasonCode.APPROVAL_DENIED
            if denied or can_be_sent_again(state, place.step_id, worker.now(state)):
                found.append((do.phase is Phase.AWAITING_APPROVAL, place, state))
        if not found:
            return None
        _, self._place, state = min(found, key=lambda each: each[0])
        worker.waiting.attend(self._place)
        self._sent_again = True
        return state

    def _add(self, verdict: Verdict) -> State:
        """Add the step. If it can, the same commit requests approval and gives the answer."""
        engine, me = self._worker.engine, self._worker.name
        declared = steps.declare(self._call.info, self._settings)
        asks = self._has_effect or verdict.action != "allow"
        declared = replace(
            declared,
            # Progress extends a call, so this is the only time by which it is sure to be over.
            do=replace(declared.do, timeout=math.ceil(self._settings.longest_call * 1000)),
            approval="always" if asks else "never",
        )
        payloads = [args := engine.seal(self._recorded)]
        if verdict.action == "deny":
            payloads.append(engine.note(self._denial(verdict)))

        def then(step_id: str) -> Then:
            # A request shows what was read before the call, and only the executor reads.
            if not asks or (declared.before and verdict.action != "deny"):
                return []
            ask: Then = [lambda _: ClaimCall(Slot(step_id, DO, 1), me, me, args.ref)]
            if verdict.action == "ask":
                return ask
            verb, why = (Deny, payloads[1].ref) if verdict.action == "deny" else (Approve, None)
            return [
                *ask,
                lambda state: verb(approval_request_id(state, step_id), by=verdict.by, reason=why),
            ]

        state, self._place = self._sessions.add(
            self._call.tool, declared, payloads, then, self._wait_for_undos
        )
        return state

    def _wait_for_undos(self, run_id: str) -> None:
        if self._sessions.turns.has_turn(self._call.turn):
            self._worker.finish_undos(run_id)
        else:
            time.sleep(POLL_SECONDS)

    def _follow(self, state: State) -> CallEnding | None:
        worker, call, (run_id, step_id) = self._worker, self._call, self._place
        while True:
            do, status = state.op(step_id, DO), state.header.status
            if do.phase in AT_REST or do.phase is Phase.RUNNING or do.trouble:
                worker.waiting.release(self._place)
                return self._conclude(state)
            if status is Status.PAUSED and not call.sent:
                raise Paused(self._settings.invocation, state.header.key)
            if status in (Status.PAUSED, Status.NEEDS_HUMAN):
                if call.sent:
                    return self._conclude(state)
                # The session makes no call until a person has acted, but a new one will.
                worker.waiting.release(self._place)
                worker.refuse(state, step_id, "it was moved to a new session")
                return None
            if do.phase is Phase.PROBE_QUEUED:
                if not self._probe():
                    return self._conclude(state)
            elif call.dropped.is_set() and not self._is_still_held(do):
                if not worker.refuse(state, step_id, NOBODY_WAITS):
                    time.sleep(POLL_SECONDS)
            elif do.phase is Phase.AWAITING_APPROVAL:
                if ending := self._seek_approval(state):
                    return ending
            elif do.phase is not Phase.QUEUED:
                call.dropped.wait(POLL_SECONDS)
            elif self._execute(state):
                worker.waiting.release(self._place)
                return CallEnding("replied")
            state = worker.refresh(run_id, step_id)

    def _probe(self) -> bool:
        """Ask the tool's probe. Returns `False` if that must be left for later."""
        with suppress(Unavailable):
            self._worker.advance(self._place.run_id, undos=False)
            return not self._worker.halted.is_set()
        return False

    def _is_still_held(self, do: Op) -> bool:
        """Giving up on a call that was sent again does not withdraw the request for approval."""
        return self._sent_again and do.phase is Phase.AWAITING_APPROVAL

    def _execute(self, state: State) -> bool:
        """Take the queued call one step further. Returns whether it landed."""
        sessions, call, (run_id, step_id) = self._sessions, self._call, self._place
        approval = state.op(step_id, DO).approval
        may_be_sent = approval.granted if approval else not self._has_effect
        if self._in_turn and may_be_sent:
            if not sessions.turns.has_turn(call.turn):
                self._take_turn()
                return False
            if state.header.undoing:
                self._worker.finish_undos(run_id, only_sets=True)
                return False
            if self._has_effect:
                sessions.note_effect(self._place)
        message = queued_call(state, step_id)
        assert message
        landed = self._worker.execute(state, message, self._send)
        if call.sent and not landed and self._has_effect and self._settings.saga:
            # Noted before the store is asked anything more, since it may be away by then.
            sessions.may_owe_unwinding = run_id
        return landed

    def _send(self, tool: str, arguments: Json | None, seconds: float) -> Json:
        if self._call.dropped.is_set() and not self._call.sent:
            raise Rejected(f"it was not sent: {NOBODY_WAITS}")
        return self._call.send(tool, arguments, seconds)

    def _seek_approval(self, state: State) -> CallEnding | None:
        """Answer the open request, or wait a little for its answer. Returns what ends the wait."""
        worker, call, step_id = self._worker, self._call, self._place.step_id
        verdict, approval = (
            self._verdict(state.declaration(step_id).kind),
            state.op(step_id, DO).approval,
        )
        assert approval
        if verdict.action == "deny":
            no_undo = worker.read(self._place.run_id).reading(step_id).get("no_undo")
            worker.answer(state, step_id, Deny, verdict.by, self._denial(verdict, no_undo))
        elif verdict.action == "allow" and approval.number > _MOST_REQUESTS:
            worker.refuse(state, step_id, "what it would change keeps changing")
        elif verdict.action == "allow":
            worker.answer(state, step_id, Approve, verdict.by, None)
        else:
            self._sessions.turns.leave(call.turn)
            request = approval_request_id(state, step_id)
            if request not in self._dialogs:
                for outdated in self._dialogs.values():
                    outdated.cancel()
                prompt = wording.prompt(self._describe(with_diff=True), self._run(state), request)
                self._dialogs[request] = call.ask(_logged(prompt))
            return self._hear(state, request)
        return None

    def _hear(self, state: State, request: str) -> CallEnding | None:
        call, dialog = self._call, self._dialogs[request]
        try:
            allowed = None if call.dropped.is_set() else dialog.result(POLL_SECONDS)
        except TimeoutError:
            return None
        if allowed is None:
            self._worker.waiting.hold(self._place, self._identity)
            seconds = self._settings.approval_timeout
            details = self._describe(with_diff=call.may_see_diff)
            text = wording.needs_approval(call.tool, details, self._run(state), request, seconds)
            return CallEnding("own", text)
        verb, said = (Approve, "accepted") if allowed else (Deny, "declined")
        by = f"client:{plain_name(call.client)}"
        self._worker.answer(state, self._place.step_id, verb, by, f"the client's user {said}")
        return None

    def _run(self, state: State) -> wording.Run:
        return wording.Run(self._settings.invocation, state.header.key)

    def _describe(self, *, with_diff: bool) -> list[str]:
        call, sessions, (run_id, step_id) = self._call, self._sessions, self._place
        if call.own:
            return call.own.details
        lines = wording.call_lines(call.tool, call.arguments)
        builder = self._worker.read(run_id)
        lines += wording.impact(builder, step_id, call.info.classification, with_diff)
        return [*lines, *sessions.left_unconfirmed(), *sessions.left_parked(run_id)]

    def _denial(self, verdict: Verdict, no_undo: str | None = None) -> str:
        return wording.denied(verdict, self._call.info.classification, no_undo)

    def _conclude(self, state: State) -> CallEnding | None:
        call, sessions, (run_id, step_id) = self._call, self._sessions, self._place
        do, sagas = state.op(step_id, DO), self._settings.invocation
        if not call.sent:
            denied = do.refusal is ReasonCode.APPROVAL_DENIED
            # An approval is used once, and another request may have been first.
            used_up = self._sent_again and not denied
            if used_up or (do.phase is Phase.WITHDRAWN and not (self._has_effect or call.own)):
                return None
            return CallEnding("own", _logged(wording.refusal(call.tool, self._why_not(do))))
        if do.landed:
            found = self._worker.read(run_id).value(do.output) if do.probes else None
            return CallEnding("replied", found=found)
        if do.unknown:
            builder = self._worker.read(run_id)
            sessions.reported.add((run_id, builder.state.header.version))
            return CallEnding("own", _logged(wording.unknown(builder, step_id, call.tool, sagas)))
        if self._has_effect and self._settings.saga and self._worker.unwind_if_failed(run_id):
            return CallEnding("replied", _logged(self._finish_unwinding()))
        if do.unconfirmed:
            _logged(wording.unconfirmed(state, call.tool, sagas))
        return CallEnding("replied")

    def _why_not(self, do: Op) -> str:
        if do.refusal is ReasonCode.APPROVAL_EXPIRED:
            return f"no approval came within {self._settings.approval_timeout:g} s"
        note = self._worker.read(self._place.run_id).value(do.note)
        if do.refusal is ReasonCode.APPROVAL_DENIED:
            return "approval was denied" + (f" ({wording.visible(note)})" if note else "")
        if do.phase is Phase.WITHDRAWN or not note:
            return "it was withdrawn before it was sent"
        return wording.quoted(note, 2_000)

    def _finish_unwinding(self) -> str:
        sessions, run_id = self._sessions, self._place.run_id
        with suppress(Unavailable):
            self._worker.finish_undos(run_id)
            sessions.may_owe_unwinding = None
        builder = self._worker.read(run_id)
        sessions.reported.add((run_id, builder.state.header.version))
        if builder.report().unconfirmed:
            sessions.unwound.append(run_id)
        reported = wording.unwound(builder, self._call.tool, self._settings.invocation)
        return "\n".join([reported, *sessions.left_parked(run_id)])


def _logged(text: str) -> str:
    for line in text.split("\n"):
        log.info("%s", line)
    return text
