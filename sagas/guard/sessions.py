"""This guard's client's calls, each a step of its session. It blocks, so it runs in a thread."""

import logging
import threading
import time
from collections import Counter, deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from typing import Literal, NamedTuple

import msgspec

from sagas.core.commands import Add, Approve, Cancel, ClaimCall, Command, Deny, Slot
from sagas.core.context import Unavailable
from sagas.core.decide.session import Busy
from sagas.core.enums import Kind, Operation, ReasonCode, Status
from sagas.core.errors import Conflict, InvalidInput, NotFound, Refused, StoreUnavailable
from sagas.core.messages import pulled_calls
from sagas.core.plan import PlanDocument, RunPlan, SessionTerms
from sagas.core.state import AT_REST, Op, Phase, State
from sagas.guard import steps, wording
from sagas.guard.driver import SessionWorker, approval_request_id
from sagas.guard.settings import Settings, plain_name
from sagas.guard.steps import Json, Send, ToolInfo

log = logging.getLogger("sagas.guard")

_POLL_SECONDS = 0.05
_MOST_PARKED = 3


@dataclass(kw_only=True)
class ToolCall:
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
    """`replied`: the server's last reply stands. `own`: the guard speaks in its place."""

    kind: Literal["replied", "own"]
    text: str = ""


class _Paused(Exception):
    pass


class ClientSessions:
    def __init__(self, worker: SessionWorker, settings: Settings) -> None:
        self._worker, self._engine, self._settings = worker, worker.engine, settings
        self.lock = threading.Lock()
        """Held while the current session is being driven."""
        self.key: str | None = None
        """Of the current session, from before it is stored."""
        self.reported: set[tuple[str, int]] = set()
        """The versions of runs at which a parking was reported."""
        self._run_id: str | None = None
        self._opened = 0
        self._uses: Counter[str] = Counter()
        self._unwound: deque[str] = deque(maxlen=_MOST_PARKED)
        """The newest sessions that were unwound with a call unconfirmed."""

    def perform(self, call: ToolCall) -> CallEnding:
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
        """The step, its request for approval and the mode's answer share one commit."""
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
        """The call that ended a session is the likeliest to be asked for again."""
        for run_id in self._unwound:
            with suppress(NotFound):
                builder = self._worker.read(run_id)
                if builder.state.header.status is not Status.NEEDS_HUMAN:
                    yield from wording.left_unconfirmed(builder)

    def _left_parked(self, current: str) -> list[str]:
        """A call that is unknown in an earlier session is the likeliest to be asked for again."""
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


def _is_over(do: Op) -> bool:
    return do.phase in AT_REST or do.trouble is not None


def _logged(text: str) -> str:
    for line in text.split("\n"):
        log.info("%s", line)
    return text
