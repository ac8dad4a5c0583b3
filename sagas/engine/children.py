"""A worker's side of a child run: starting it, recalling it, and bringing its news to the parent.

All three are safe to repeat. The parent's decisions follow from the news alone, in
`core/decide/answers.py`.
"""

from functools import partial
from typing import Any, cast

from sagas.core.commands import RecallChild, ReportCall, ReportChild
from sagas.core.context import Rejected, Unreadable
from sagas.core.decide.draft import Draft
from sagas.core.enums import DO, Outcome, Status
from sagas.core.errors import Conflict, InvalidInput
from sagas.core.ids import FORGOTTEN, call_name, child_key, digest
from sagas.core.journal import Payload, shown_value
from sagas.core.late_answers import poll_name
from sagas.core.limits import MAX_CHILD_DEPTH
from sagas.core.nodes import Unresolved
from sagas.core.references import Sources
from sagas.core.secrets import scrub
from sagas.core.state import Child, Header, NotLoaded, Parent, Recall, State
from sagas.core.validation import require_meta
from sagas.engine import run_secrets
from sagas.engine.call import CallResult, ClaimedCall, keep_output, raised
from sagas.engine.encryption import MissingKey
from sagas.engine.engine import Engine
from sagas.engine.ports import ChildCode
from sagas.engine.snapshot import Snapshot
from sagas.engine.starting import StartRequest
from sagas.reports.reasons import describe


def make(engine: Engine, call: ClaimedCall) -> CallResult:
    """Start the child or, for an undo, ask it to unwind. Either way the call is accepted."""
    state, slot = call.snapshot.state, call.slot
    generation = state.op(slot.step, DO).generation
    try:
        run_id = find(engine, state.header, slot.step, generation)
        if slot.operation is DO:
            run_id = run_id or _start(engine, call, generation)
        elif run_id is None:
            raise Rejected("there is no child run to undo")
        news, payloads = look(engine, call, run_id, generation)
    except BaseException as error:
        return raised(engine, call, state.op(slot.step, slot.operation).generation, error)
    return CallResult(ReportCall(slot, call.task, Outcome.ACCEPTED, child=news), payloads)


def find(engine: Engine, parent: Header, step_id: str, generation: int) -> str | None:
    """The id of the child that a step has started. A run that merely has its key is none."""
    key = child_key(parent.run_id, parent.key, step_id, generation)
    found = engine.insist(partial(engine.store.find, key))
    if found and found[1] == FORGOTTEN:
        # After a restore, it is the archive's copy of the child, or a stand-in that is abandoned.
        header = engine.insist(partial(engine.load, found[0])).state.header
        link = header.parent and (header.parent.run_id, header.parent.step)
        return found[0] if header.saga == FORGOTTEN or link == (parent.run_id, step_id) else None
    return found[0] if found and found[1] == _fingerprint(parent, step_id, generation) else None


def _fingerprint(parent: Header, step_id: str, generation: int) -> str:
    # Not of the input, whose type a deploy may change between two attempts.
    return digest("child", parent.run_id, step_id, generation)[:32]


def _start(engine: Engine, call: ClaimedCall, generation: int) -> str:
    state, step_id = call.snapshot.state, call.slot.step
    header, args = state.header, state.step(step_id).args
    assert args
    try:
        [text] = engine.text(call.snapshot, [args])
        plan, value, terms = cast(ChildCode, call.code).start_terms(text)
        terms["meta"] = require_meta(header.meta | terms["meta"])
    except InvalidInput as error:
        raise Rejected(str(error)) from None
    link = _link(state, step_id, generation)
    request = StartRequest(
        plan,
        engine.vault.lock(value),
        child_key(header.run_id, header.key, step_id, generation),
        _fingerprint(header, step_id, generation),
        parent=link,
        cancelled=state.is_given_up(step_id),
        **terms,
    )
    if link.depth > MAX_CHILD_DEPTH:
        raise Rejected(f"children nest at most {MAX_CHILD_DEPTH} deep.")
    for queue in (*request.locks, *([request.limit.queue] if request.limit else ())):
        if queue in link.holds:
            raise Rejected(
                f"the child needs {queue!r}, which a run that waits for it holds. "
                "Take that lock or limit in only one of them."
            )
    [started] = engine.start_all([request])
    if isinstance(started, Conflict):
        raise Rejected(f"another run has the child's start key, {request.key!r}.")
    return started.run_id


def _link(state: State, step_id: str, generation: int) -> Parent:
    header, above = state.header, state.header.parent
    return Parent(
        run_id=header.run_id,
        key=header.key,
        step=step_id,
        generation=generation,
        task=call_name(state.plan.step(step_id).step, DO, probe=True),
        queue=state.policy(step_id, DO).queue,
        depth=above.depth + 1 if above else 1,
        holds=(*(above.holds if above else ()), *header.queues),
    )


def look(
    engine: Engine, call: ClaimedCall, run_id: str, generation: int
) -> tuple[ReportChild, list[Payload]]:
    """Tell the child what its parent wants of it, and read where it is."""
    state, step_id = call.snapshot.state, call.slot.step
    do = state.op(step_id, DO)
    awaited = generation == do.generation and not do.landed
    if call.slot.operation is not DO:
        engine.apply(run_id, RecallChild(Recall.UNDO))
    elif awaited and state.is_given_up(step_id):
        engine.apply(run_id, RecallChild(Recall.CANCEL))
    child, result = _load(engine, run_id, with_result=awaited)
    header, output, note, payloads = child.state.header, None, None, list[Payload]()
    if header.status is Status.COMPLETED and awaited:
        call = call._replace(code=cast(ChildCode, call.code).of_version(child.state.plan.document))
        output, note, payloads = keep_output(engine, call, _typed(engine, call, result))
    elif said := _why_refused(engine, call.snapshot, child):
        payloads.append(engine.note(said))
        note = payloads[0].ref
    news = Child(run_id, generation, header.version, header.status, header.recall)
    return ReportChild(step_id, news, output, note), payloads


def cancel_unwanted(engine: Engine, tick: Draft) -> None:
    """Cancel each child that a keeper's tick has queued a poll for.

    The poll would, but its message may wait behind the very step that it is to stop.
    """
    for step_id, operation, _ in tick.state.active_ops() if tick.polls else ():
        child = tick.state.step(step_id).child()
        if child and poll_name(step_id, operation) in tick.polls:
            engine.apply(child.run_id, RecallChild(Recall.CANCEL), patience=0, send=False)


def _load(engine: Engine, run_id: str, *, with_result: bool) -> tuple[Snapshot, Any]:
    """The child and, if it has completed, its result or the error that reading that gave."""
    steps: tuple[()] | None = ()
    while True:
        child = engine.insist(partial(engine.load, run_id, steps))
        state = child.state
        if not with_result or state.header.status is not Status.COMPLETED:
            return child, None
        try:
            return child, Sources(state, engine.lookups(child).value).exact(
                state.plan.document.result
            )
        except NotLoaded:
            steps = None
        except Unresolved as error:
            return child, error


def _typed(engine: Engine, call: ClaimedCall, result: Any) -> Any:
    try:
        if isinstance(result, Unresolved):
            raise InvalidInput(str(result))
        return cast(ChildCode, call.code).read_result(engine.vault.unlock_value(result))
    except (InvalidInput, MissingKey) as error:
        return Unreadable(f"the child's result can't be read: {error}")


def _why_refused(engine: Engine, parent: Snapshot, child: Snapshot) -> str | None:
    """Why the step has failed, or its undo has, if either waits for this child."""
    header = child.state.header
    if header.status is Status.COMPLETED and header.recall is Recall.UNDO:
        return f"child run {header.run_id} is past its point of no return"
    if header.status is not Status.COMPENSATED or not (cause := header.cause):
        return None
    refs = [cause.note] if cause.note else []
    stored = engine.insist(partial(engine.payloads, child, refs)).get(cause.note or "")
    reason = describe(cause, stored and shown_value(stored)).text
    # It may be a person's words, or those of a worker that lacked a key.
    reason = scrub(reason, run_secrets.openable(engine, parent))
    return f"child run {header.run_id} was compensated: {reason}"
