"""A worker's turn at a workflow: it runs the function on, and reports what that asks for next."""

import math
import threading
from collections import OrderedDict
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from typing import cast

from msgspec.structs import replace

from sagas.core.commands import Add, AddNode, ReportCall, ReportTurn
from sagas.core.enums import Outcome, ReasonCode
from sagas.core.errors import SagaError
from sagas.core.journal import Payload
from sagas.core.nodes import Keep
from sagas.core.requests import (
    Crashed,
    GaveUp,
    NodeRequest,
    Request,
    Returned,
    WorkflowCode,
)
from sagas.core.state import Cause, Ref, State
from sagas.engine import misses
from sagas.engine.call import CallResult, ClaimedCall, Invoke, describe_error
from sagas.engine.encryption import MissingKey
from sagas.engine.engine import Engine
from sagas.engine.forks import PerProcess
from sagas.engine.masking import masking_for
from sagas.engine.replay import Diverged, Replay
from sagas.engine.snapshot import FRESH_SECONDS
from sagas.engine.timeouts import StepTimeout, interrupting_spins, unswallowable_stops
from sagas.engine.yielding import can_yield, in_thread

KEPT = 256
"""How many suspended functions a process keeps. Any other is replayed from the top."""
_lanes = PerProcess(lambda: [ThreadPoolExecutor(1, "sagas-workflows") for _ in range(4)])


class Turns:
    def __init__(self, engine: Engine, invoke: Invoke, code_digest: str, kept: int) -> None:
        self._engine, self._invoke, self._code_digest, self._room = (
            engine,
            invoke,
            code_digest,
            kept,
        )
        self._kept: OrderedDict[tuple[int, str], Replay] = OrderedDict()
        self._lock = threading.Lock()

    def is_ready(self, run_id: str) -> bool:
        """Whether the run's function is suspended here, and its last turn was quick."""
        kept = self._kept.get(_key(run_id))
        return kept is not None and kept.is_quick

    def take(self, call: ClaimedCall, seconds: float = math.inf) -> CallResult:
        """Run the function as far as the run's outcomes take it, for at most `seconds`."""
        if can_yield():
            # A function that spins must not stop an event loop. A run keeps to one thread, where
            # its function is suspended.
            lanes = _lanes.get()
            lane = lanes[hash(call.message.run_id) % len(lanes)]
            return in_thread(partial(self.take, call, seconds), lane)
        key, slot = _key(call.message.run_id), call.slot
        timeout = min(call.snapshot.state.policy(slot.step, slot.operation).timeout / 1000, seconds)
        with self._lock:
            kept = self._kept.pop(key, None)
        try:
            replay = self._advance(call, kept, timeout)
        except Diverged as error:
            return self._left_to_others(call, ReasonCode.DIVERGED, error)
        except MissingKey as error:
            return self._left_to_others(call, ReasonCode.STEP_MISSING, error)
        except BaseException as error:
            note, text, trace = self._note(call, error)
            report = ReportCall(call.slot, call.task, Outcome.UNKNOWN, note=note.ref)
            return CallResult(report, [note], error, text, trace)
        result = self._report(call, replay)
        with self._lock:
            over = [replay] if replay.execution.ending else []
            if not over:
                self._kept[key] = replay
            while len(self._kept) > self._room:
                over.append(self._kept.popitem(last=False)[1])
        for each in over:
            each.execution.close()
        return result

    def _advance(self, call: ClaimedCall, kept: Replay | None, timeout: float) -> Replay:
        if kept and kept.fits(call.snapshot.state):
            # Only a replay from the top is believed when it diverges.
            with suppress(Diverged):
                return self._run(call, kept, timeout)
        elif kept:
            kept.execution.close()
        return self._run(call, Replay(cast(WorkflowCode, call.code)), timeout)

    def _run(self, call: ClaimedCall, replay: Replay, timeout: float) -> Replay:
        engine, snapshot = self._engine, call.snapshot
        try:
            state = engine.insist(partial(self._load, call, replay), math.inf)
            refs = list(replay.refs(state))
            engine.insist(partial(engine.payloads, snapshot, refs), math.inf)
            advance = partial(replay.advance, state, lambda ref: engine.text(snapshot, [ref])[0])
            began = engine.host.monotonic()
            with interrupting_spins(timeout), unswallowable_stops():
                self._invoke(advance, timeout, False)
            took = engine.host.monotonic() - began
            replay.is_quick = took < FRESH_SECONDS / 2
            if took > timeout:
                # It may have caught the interruption, and gone a way that no replay would.
                raise StepTimeout
        except BaseException:
            replay.execution.close()
            raise
        return replay

    def _load(self, call: ClaimedCall, replay: Replay) -> State:
        """The run as it was claimed, with the records that the replay needs."""
        state = call.snapshot.state
        if state.complete or not (missing := replay.needs(state) - state.steps.keys()):
            return state
        more = self._engine.load(call.message.run_id, missing)
        call.snapshot.stored.payloads.update(more.stored.payloads)
        return replace(state, steps=more.state.steps | state.steps, complete=more.state.complete)

    def _report(self, call: ClaimedCall, replay: Replay) -> CallResult:
        execution, payloads = replay.execution, list[Payload]()
        ending, asked = execution.ending, list(execution.asked)
        if isinstance(ending, Crashed):
            # What it kept before the error stays kept, even if a person now cancels the run.
            asked = [each for each in asked if isinstance(getattr(each, "node", None), Keep)]
        commands = tuple(self._command(request, payloads) for request in asked)
        turn = ReportTurn(call.slot, call.task, replay.seen, commands)
        if ending is None:
            return CallResult(replace(turn, unwanted=tuple(sorted(execution.unwanted))), payloads)
        if isinstance(ending, Returned):
            result = self._engine.seal(ending.result)
            return CallResult(replace(turn, result=result.ref), [*payloads, result])
        note, text, trace = self._note(call, ending.error)
        turn = replace(turn, note=note.ref)
        if isinstance(ending, GaveUp):
            turn = replace(turn, gave_up=self._cause(call, ending, note.ref))
        else:
            turn = replace(turn, stuck=ReasonCode.WORKFLOW_ERROR)
        return CallResult(turn, [*payloads, note], ending.error, text, trace)

    def _command(self, request: Request, payloads: list[Payload]) -> Add | AddNode:
        if isinstance(request, NodeRequest):
            return AddNode(request.node, by="")
        payloads.append(args := self._engine.seal(request.args))
        return Add(request.id, request.name, args.ref, request.declaration, by="")

    def _cause(self, call: ClaimedCall, ending: GaveUp, note: Ref) -> Cause:
        """The run unwinds for the step's own failure, if that is what went uncaught."""
        if ending.step_id:
            load = partial(self._engine.load, call.message.run_id, [ending.step_id])
            state = call.snapshot.state
            if ending.step_id not in state.steps:
                state = self._engine.insist(load, math.inf).state
            if (delivery := state.step(ending.step_id).delivery) and delivery.cause:
                return delivery.cause
        return Cause(ReasonCode.REJECTED, call.slot.step, note=note)

    def _note(self, call: ClaimedCall, error: BaseException) -> tuple[Payload, str, str]:
        """An error as it is stored, with its masked text and traceback."""
        masking = masking_for(self._engine, call.snapshot, call.slot, error, ())
        text, trace = masking.mask(describe_error(error)), masking.traceback()
        return self._engine.note(text, trace), text, trace

    def _left_to_others(self, call: ClaimedCall, code: ReasonCode, error: Exception) -> CallResult:
        """In a rolling deploy another worker's code may fit, so the run does not park at once."""
        text = masking_for(self._engine, call.snapshot, call.slot, error, ()).mask(str(error))
        note, elsewhere = self._engine.note(text), False
        with suppress(SagaError):
            others = misses.other_code(self._engine, self._code_digest)
            elsewhere = self._engine.route(call.message) in {queue for queue, _ in others}
        turn = ReportTurn(call.slot, call.task, 0, stuck=code, elsewhere=elsewhere, note=note.ref)
        return CallResult(turn, [note], error, text, text)


def _key(run_id: str) -> tuple[int, str]:
    # A suspended function can go on only in its own thread. gevent leaves this id alone.
    return threading.get_native_id(), run_id
