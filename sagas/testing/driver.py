"""Takes a run and its children as far as they go, and plays whoever they wait for."""

import math
from collections import Counter
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from sagas.api.run import Run
from sagas.core.enums import ReasonCode
from sagas.core.ids import call_name, idempotency_key
from sagas.core.late_answers import is_poll_queued, is_polled, poll_name
from sagas.core.messages import CallMessage
from sagas.core.nodes import WaitFor
from sagas.core.state import Hold, Phase, State
from sagas.testing.answers import Answerer, Misanswered
from sagas.testing.faults import CallSelector, Fault, Path, within
from sagas.testing.sandbox import Listener, Sandbox
from sagas.testing.signals import Sender, Withheld

_PATIENCE = 3_600_000
"""For how long other work goes on, polls included, beside a call that the test has not answered."""
_EXACT_POLLS, _EXACT_POLLS_AT_FIRST = 30, 300
_MOST_REQUESTS = 20
_UNDER_WAY = (Phase.QUEUED, Phase.RUNNING, Phase.PROBE_QUEUED, Phase.PROBING)
_TIMERS = ("sleep", "signal", "retry", "probe", "quiet")
_REPLAYED = (
    "The harness replays a workflow from the top at every step, as any worker may. So the function "
    "must ask for the same each time. Use flow.now() for the time, and get random numbers, new ids "
    "and anything else that can change from a step."
)


class Denial(NamedTuple):
    path: Path
    step_id: str

    def __str__(self) -> str:
        return f"approval of {within(self.path, self.step_id)} is denied"


class CancelInWait(NamedTuple):
    path: Path
    step_id: str
    what: str

    def __str__(self) -> str:
        whom = "the parent" if self.path else "the run"
        return f"{whom} is cancelled while {within(self.path, self.step_id)} {self.what}"


Scenario = tuple[Fault | Denial | Withheld | Misanswered | CancelInWait, ...]
"""What goes wrong in one case."""


class Script(NamedTuple):
    """What a test has said in advance."""

    signals: Mapping[str, object]
    answers: Mapping[CallSelector, object]
    approve: bool


class Driver(Listener):
    """With a `scenario` it plays a case of `explore`, in which no call is left waiting."""

    def __init__(
        self, sandbox: Sandbox, run: Run[Any], script: Script, scenario: Scenario | None
    ) -> None:
        self.sandbox, self.run, self._approves = sandbox, run, script.approve
        self._scenario, self._is_case = scenario or (), scenario is not None
        withheld = next((each for each in self._scenario if isinstance(each, Withheld)), None)
        fates = [each for each in self._scenario if isinstance(each, Misanswered)]
        self.sender = Sender(script.signals, withheld)
        self.answerer = Answerer(sandbox, script.answers, fates)
        self.asked: list[Denial] = []
        """Each approval that could have been denied."""
        self.waits: dict[CancelInWait, None] = {}
        """Each wait in which the run could have been cancelled."""
        self._polls: Counter[CallMessage] = Counter()
        sandbox.listeners[run.id] = self

    def accepted(self, key: str, message: CallMessage) -> None:
        self.answerer.note(key, message)

    def turned(self, run_id: str) -> None:
        for wait in self.sandbox.watchers[run_id].polls:
            self.sender.answer(self.sandbox.run(run_id), wait.id, wait, may_loop=True)

    def polled(self, message: CallMessage) -> None:
        """Put off the next poll ever further, or one case could take months of polls."""
        self._polls[message] += self._is_case
        leases = self.sandbox.world.memory._runs[message.run_id].leases
        name = poll_name(message.step, message.operation)
        extra = self._polls[message] - (_EXACT_POLLS if self._scenario else _EXACT_POLLS_AT_FIRST)
        if extra > 0 and name in leases and not is_poll_queued(leases[name]):
            leases[name] += 1000 << min(extra, 30)

    def settle(self) -> None:
        """Go on until the run has ended, or waits for something that the test has not given."""
        clock = self.sandbox.world.clock
        while True:
            clock.sleep(0)
            family = self._family(self.run.id)
            # It may have been accepted before this driver began, or only its probe may say so.
            for call in (call for state in family for call in self._accepted(state)):
                self.answerer.note(*call)
            if self._cancel(family) or self._signal(family) or self.answerer.send_due():
                continue
            if self._approve(family):
                continue
            if (due := self.answerer.next_at) is not None:
                clock.run(min(due, clock.next_at or due))
            elif not self._is_at_rest(family):
                self.sandbox.world.engine.host.idle(0, math.inf)
            elif not self.answerer.send_last():
                break
        for state in family:
            self._require_sound_function(state)
        if self._is_case:
            self._require_answers()

    def _family(self, run_id: str) -> list[State]:
        """The run, and each child that it is waiting for."""
        state = self.sandbox.state(run_id)
        children = filter(None, (state.step(at).child() for at in state.header.active))
        return [state, *(each for child in children for each in self._family(child.run_id))]

    def _cancel(self, family: list[State]) -> bool:
        for wait in self._waits(family) if self._is_case else ():
            if wait not in self.waits and self.sandbox.can_cancel(self.run.id):
                self.waits[wait] = None
                if wait in self._scenario:
                    self.sandbox.note(self.run.id, f"FAULT: {wait}")
                    self.sandbox.cancel(self.run.id)
                    return True
        return False

    def _waits(self, family: list[State]) -> Iterator[CancelInWait]:
        for state in family:
            path = self.sandbox.lineage(state.header.run_id).path
            for at, flow in state.active_flows() if path else ():
                if flow.ends_at:
                    yield CancelInWait(path, at, "waits")
            for at, operation, op in state.active_ops():
                if op.accepted and not state.plan.declaration(at).child:
                    yield CancelInWait(path, call_name(at, operation), "waits for its answer")
                elif path and op.phase is Phase.AWAITING_APPROVAL:
                    yield CancelInWait(path, at, "waits for approval")

    def _signal(self, family: list[State]) -> bool:
        for state in family:
            for at, _ in state.active_flows():
                if isinstance(node := state.plan.layout.node(at), WaitFor):
                    run = self.sandbox.run(state.header.run_id)
                    if self.sender.answer(run, at, node, may_loop=state.plan.workflow):
                        return True
        return False

    def _approve(self, family: list[State]) -> bool:
        for state in filter(_asks, family) if self._approves else ():
            run = self.sandbox.run(state.header.run_id)
            for request in run.report().approvals:
                self.asked.append(Denial(self.sandbox.lineage(run.id).path, request.step_id))
                if self.asked.count(self.asked[-1]) > _MOST_REQUESTS:
                    raise AssertionError(
                        f"{request.step_id} asks for approval again after each of "
                        f"{_MOST_REQUESTS} approvals, since its diff or no_undo keeps changing. "
                        "Keep times and counters out of both."
                    )
                decide = run.deny if self.asked[-1] in self._scenario else run.approve
                decide(request.id, by="harness")
                return True
        return False

    def _is_at_rest(self, family: list[State]) -> bool:
        """Whether more time would only wear out a wait for a person or for the test."""
        if all(state.header.status.settled for state in family):
            return True
        queued = [state.header for state in family if state.header.hold is Hold.WAITING]
        # Any run of the test may be the one that is in the way.
        watched = [*map(self.sandbox.state, self.sandbox.run_ids())] if queued else family
        going = [state for state in watched if not state.header.status.settled]
        if limits := [limit for state in going for limit in self._patience(state)]:
            if (self.sandbox.world.clock.next_at or math.inf) > min(limits):
                return True
        else:
            times_out = any(each.locks or (each.limit and each.limit.timeout) for each in queued)
            parked = any(each.header.status.settled and each.header.active for each in watched)
            if times_out or not parked:
                return False
        return not any(map(self._is_moving, reversed(going)))

    def _patience(self, state: State) -> Iterator[int]:
        """Until when the clock may move, for each accepted call that is left to the test."""
        for key, message in self._accepted(state):
            policy = state.policy(message.step, message.operation)
            if not (self._is_case and (policy.probe or key in self.answerer.keys)):
                accepts, op = policy.accepts or 0, state.op(message.step, message.operation)
                yield op.answer_by - accepts + min(_PATIENCE, accepts // 2)

    def _accepted(self, state: State) -> Iterator[tuple[str, CallMessage]]:
        """Each call that waits for its provider's answer, and its key."""
        header, namespace = state.header, self.sandbox.world.engine.namespace
        for at, operation, op in state.active_ops():
            if op.accepted and not state.plan.declaration(at).child:
                task = call_name(state.plan.step(at).step, operation)
                call = (task, None, at, operation, op.attempts, False)
                key = idempotency_key(namespace, header.run_id, at, operation, op.generation)
                yield key, CallMessage(header.run_id, header.key, *call)

    def _is_moving(self, state: State) -> bool:
        """Whether the run has work or a timer of its own."""
        for at, operation, op in state.active_ops():
            if op.phase in _UNDER_WAY or is_polled(state, at, operation, op):
                return True
        if self.sandbox.world.memory.messages:
            return True
        waits = self.sandbox.run(state.header.run_id).report().waits
        kinds = (*_TIMERS, "answer") if self._is_case else _TIMERS
        return any(wait.kind in kinds for wait in waits)

    def _require_sound_function(self, state: State) -> None:
        """Such a run only parks, and many assertions hold for a run that has stopped half way."""
        cause, run = state.header.cause, self.sandbox.run(state.header.run_id)
        if cause and cause.code is ReasonCode.DIVERGED and (reason := run.report().reason):
            raise AssertionError(f"{reason.text}\n{_REPLAYED}")
        if cause and cause.code is ReasonCode.WORKFLOW_ERROR:
            raise AssertionError("\n".join(run.why()))

    def _require_answers(self) -> None:
        """Or every case would stop at the same call, and prove nothing of what follows it."""
        for target, message in self.answerer.uncovered.items():
            state = self.sandbox.world.engine.load(message.run_id, [message.step]).state
            op = state.op(message.step, message.operation)
            if op.accepted or (op.in_doubt and not (self._scenario or self.sandbox.faults)):
                raise AssertionError(
                    f"{target.label} was accepted, and nothing answered it. Give explore an entry "
                    "for it in answers=, or let its probe find the outcome."
                )


def _asks(state: State) -> bool:
    return any(op.phase is Phase.AWAITING_APPROVAL for *_, op in state.active_ops())
