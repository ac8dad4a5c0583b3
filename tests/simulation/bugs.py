"""Protocol bugs to plant in the engine, one at a time. The simulator must catch each."""

import inspect
import textwrap
from contextlib import contextmanager
from typing import NamedTuple

from sagas.core import evolve, ids
from sagas.core.decide import draft, flows, operation, operator, session, status, unwind
from sagas.core.decide import workers as reports
from sagas.core.references import Sources
from sagas.core.state import State
from sagas.engine import call, resender, snapshot
from sagas.engine.executor import Executor
from sagas.guard.steps import ToolCode
from sagas.mcp import outcomes
from sagas.store.clock import SteadyClock
from sagas.store.memory import MemoryStore


class Edit(NamedTuple):
    function: object
    old: str
    new: str


BUGS = {
    "retry blindly": [Edit(operation._repeat, "not policy.idempotent or ", "")],
    "believe NotLanded early": [Edit(reports.report_probe, "op.claim.at < op.quiet_at", "False")],
    "judge a probe by when it ended": [Edit(reports.report_probe, "op.claim.at <", "draft.now <")],
    "let a rejection clear doubt": [
        Edit(evolve._reported, "replace(op, refusal=", "replace(write_off(op), refusal=")
    ],
    "take a client's last error for its only one": [
        Edit(call._needs_proof, "policy.probe and", "False and")
    ],
    "take a client's rejection for its only try": [
        Edit(call._raised, "is not Outcome.UNKNOWN", "is Outcome.UNAVAILABLE")
    ],
    "take a client's earlier try for quiet at once": [
        Edit(reports.report_call, "quiet_after(", "ended_at if command.unproven else quiet_after(")
    ],
    "take an error reply for proof": [Edit(outcomes.did_nothing, "fails_cleanly or ", "True or ")],
    "repeat an undo that was answered with an error": [
        Edit(ToolCode.classify, "forward else Outcome.UNKNOWN", "forward else Outcome.UNAVAILABLE")
    ],
    "call it compensated with a call unconfirmed": [
        Edit(evolve._leaves_trace, "step.do.unconfirmed or ", "")
    ],
    "take a lost lease for a failure": [
        Edit(evolve._doubted, "written_off=readonly", "written_off=readonly or silent")
    ],
    "undo oldest first": [
        Edit(
            unwind.unwind,
            "    while ",
            "    from sagas.core.outline import outline\n"
            "    for early, _ in list(outline(draft.state)):\n"
            "        if not draft.blocker and not _deal_with(draft, early):\n"
            "            return\n"
            "    while ",
        )
    ],
    "no wall": [Edit(evolve._wall, "if step.do is None:", "if True:")],
    "cancel while the pivot is in doubt": [
        Edit(operator.cancel, "header.wall is not Wall.AHEAD", "header.wall is Wall.PASSED"),
    ],
    "undo before the step is quiet": [
        Edit(unwind._deal_with, "draft.reached(step.do.quiet_at)", "True"),
        Edit(operation._call, "max(op.not_before, do.quiet_at)", "op.not_before"),
    ],
    "go quiet when the lease ends": [
        Edit(operation.give_up_claim, "max(op.claim.at + policy.timeout, lease_end)", "lease_end")
    ],
    "forget settle": [Edit(operation.quiet_after, "policy.settle", "0")],
    "repeat a key past key_ttl": [Edit(operation.key_outlasts, "return quiet <=", "return 0 <=")],
    "a new key for each attempt": [Edit(call._key, "operation).generation", "operation).attempts")],
    "one key for a step and its undo": [
        Edit(ids.idempotency_key, 'key if operation is Operation.DO else f"undo-{key}"', "key"),
        Edit(ids.idempotency_key, "step_id, operation, generation)", "step_id, generation)"),
    ],
    "work the arguments out again": [Edit(call.prepare, "record.args is None", "True")],
    "call without winning the claim": [
        Edit(Executor._claimed, "if not any(", "if False and not any("),
        Edit(Executor._claimed, "draft.state), mail", "draft.state) if commit else before, mail"),
        Edit(Executor._claimed, "assert commit", "pass"),
    ],
    "commit without checking the version": [
        Edit(
            MemoryStore.commit,
            "if (run.revision, run.head) !=",
            "if commit.birth and (run.revision, run.head) !=",
        )
    ],
    "skip the approval": [
        Edit(reports._approval_needed, "    return command.ask\n", "    return None\n")
    ],
    "ignore late reports that contradict": [
        Edit(reports._too_late, "if doubt.written_off or", "if")
    ],
    "ignore a late call that follows its undo": [
        Edit(reports._too_late, "return countered or", "return")
    ],
    "ignore a repeat that outlives its key": [
        Edit(operation.check_key, "landed_by + draft.lookups.leap > expires_at", "False")
    ],
    "repeat an undo past a disputed wall": [
        Edit(operation._call, " or draft.state.wall_for(step_id) is Wall.MAYBE", "")
    ],
    "let a person retry in doubt": [
        Edit(operator.retry, "if op.in_doubt and", "if False and"),
        Edit(evolve.evolve_op, "_idle(op),\n                gen", "_idle(write_off(op)), gen"),
    ],
    "accept a person's not-landed early": [
        Edit(operator.resolve, "draft.now < op.quiet_at", "False")
    ],
    "call it compensated whatever stands": [
        Edit(status._taken_back, "if header.traces", "if False")
    ],
    "undo further back than was asked": [Edit(evolve._undoing, "floor=position", "floor=0")],
    "repeat an undo despite its key": [
        Edit(unwind.is_repeated_undo, "before is not None", "False")
    ],
    "undo with a call unknown": [Edit(unwind.undo_obstacle, "op.unknown or op.claim", "op.claim")],
    "pass a step with no way back unforced": [
        Edit(unwind.undo_obstacle, "not command.force", "False")
    ],
    "unwind a session through its wall": [
        Edit(session.end_if_due, "header.wall is Wall.AHEAD", "True")
    ],
    "forget a session's idle deadline": [Edit(session.idle_at, "terms and terms.idle", "False")],
    "run every item at once": [Edit(flows.drive, "node.concurrency if", "flow.count if")],
    "leave a loop before its items finish": [
        Edit(flows.drive, "flow.finished ==", "flow.begun ==")
    ],
    "take the other branch": [Edit(flows._entry, "int(not _value", "int(_value")],
    "give every item the first one's value": [Edit(Sources._root, "[indices[depth]]", "[0]")],
    "undo only a loop's finished items": [
        Edit(State._branches_begun, "flow.begun", "flow.finished")
    ],
    "wake from a sleep early": [
        Edit(flows._entry, "draft.now + length", "draft.now + length // 2")
    ],
    "count a repeated signal twice": [
        Edit(flows.is_repeated_signal, "return ", "return False and ")
    ],
    "claim while paused": [Edit(operation.next_move, "draft.header.paused", "False")],
    "claim while held": [Edit(operation.next_move, "draft.header.held", "False")],
    "end a run that is held": [Edit(status._unpaused, "header.held or cause", "cause")],
    "follow the server's clock forward": [
        Edit(SteadyClock._expected, "if last is None:", "if last is None or now > last.now:")
    ],
    "store a timer by the run's own clock": [
        Edit(snapshot.build_commit, "draft.wake_at - header.skew", "draft.wake_at")
    ],
    "go on with one lock of two": [
        Edit(
            flows.take_locks,
            "set(draft.lookups.holders(header.locks)) == {header.run_id}",
            "header.run_id in draft.lookups.holders(header.locks)",
        )
    ],
    "undo without the locks": [Edit(unwind._deal_with, " and locks.secure(draft)", "")],
    "keep a lock after the end": [Edit(evolve._apply, "hold=Hold.NONE, ", "")],
    "wait with no timer": [Edit(draft.Draft.reached, "self.wake(at)", "pass")],
    "never send a lost message again": [Edit(resender.Resender._sweep, "if mark:", "if False:")],
}


@contextmanager
def planted(name):
    """Swaps the functions' code in this process only: the shipped source has no such switch."""
    originals, sources = {}, {}
    for function, old, new in BUGS[name]:
        source = sources.get(function) or textwrap.dedent(inspect.getsource(function))
        assert source.count(old) == 1, f"{function.__qualname__} no longer has one {old!r}"
        sources[function] = source.replace(old, new)
    try:
        for function, source in sources.items():
            scope = {}
            exec(source, function.__globals__, scope)
            originals[function] = function.__code__
            function.__code__ = scope[function.__name__].__code__
        yield
    finally:
        for function, code in originals.items():
            function.__code__ = code
