"""Before a claim: is this the code that the plan means, and what are its arguments?"""

import logging
from collections.abc import Callable
from typing import Any, NamedTuple

from sagas.core.calls import Ctx
from sagas.core.commands import Ask, Slot
from sagas.core.expressions import PROPOSAL, references
from sagas.core.journal import Payload, payload_text
from sagas.core.layout import split
from sagas.core.plan import Declaration, RunPlan
from sagas.core.sources import Sources
from sagas.core.state import NotLoaded
from sagas.core.words import Operation
from sagas.engine.engine import Engine
from sagas.engine.ports import StepCode
from sagas.engine.snapshot import Snapshot

log = logging.getLogger("sagas")


class Prepared(NamedTuple):
    function: Callable[[Ctx], Any]
    new_args: Payload | None
    ask: Ask | None


def difference(planned: Declaration, actual: Declaration, slot: Slot) -> str | None:
    """How a worker's step differs from the plan's, in a way that the promises rest on."""
    if planned.kind is not actual.kind:
        return f"declares it {actual.kind}, and the plan {planned.kind}"
    if planned.undo and actual.undo and planned.undo.when_unknown != actual.undo.when_unknown:
        return "declares its undo's when_unknown differently from the plan"
    for operation in (Operation.DO, Operation.UNDO, slot.operation):
        wanted, found = getattr(planned, operation), getattr(actual, operation)
        if wanted and not found:
            return f"has no {operation} for it"
        if wanted and wanted.idempotent != found.idempotent:
            return f"declares its {operation} idempotent={found.idempotent}, unlike the plan"
    if slot.probe and not actual.policy(slot.operation).probe:
        return "has no probe for it"
    return None


def prepare(engine: Engine, snapshot: Snapshot, slot: Slot, code: StepCode) -> Prepared:
    """Raises `InvalidInput` or `Unresolved` if the arguments can't be made."""
    state = snapshot.state
    record, op = state.step(slot.step), state.op(slot.step, slot.operation)
    wants_result = slot.operation is not Operation.DO and not slot.probe
    result_ref = record.do.output if wants_result and record.do and record.do.landed else None
    new_args = result = None
    if record.args is None:
        args = code.record_args(_planned_values(engine, snapshot, slot.step))
        new_args = engine.seal(args)
    else:
        stored = engine.payloads(snapshot, [ref for ref in (record.args, result_ref) if ref])
        args = payload_text(stored[record.args])
        result = payload_text(stored[result_ref]) if result_ref else None
    function = code.bind(slot.operation, slot.probe, args, result)
    first_call = slot.operation is Operation.DO and not slot.probe and not op.attempts
    planned = state.plan.declaration(slot.step)
    return Prepared(function, new_args, _ask(planned, code, args, slot) if first_call else None)


def _planned_values(engine: Engine, snapshot: Snapshot, step_id: str) -> dict[str, Any]:
    state = snapshot.state
    if given := state.step(step_id).given:
        return dict(engine.lookups(snapshot).value(given))
    args, indices, wanted = state.plan.step(step_id).args, split(step_id)[1], set[str]()
    while True:
        sources = Sources(snapshot.state, engine.lookups(snapshot).value)
        try:
            return {name: sources.evaluate(value, indices) for name, value in args.items()}
        except NotLoaded as missing:
            wanted.update(missing.step_ids, _direct_sources(state.plan, step_id))
            earlier, snapshot = snapshot, engine.load(state.header.run_id, wanted)
            snapshot.stored.payloads.update(earlier.stored.payloads)


def _direct_sources(plan: RunPlan, step_id: str) -> set[str]:
    found = (ref.step for value in plan.step(step_id).args.values() for ref in references(value))
    indices = split(step_id)[1]
    return {plan.layout.within(name, indices) for name in found if name and name != PROPOSAL}


def _ask(planned: Declaration, code: StepCode, args: bytes, slot: Slot) -> Ask | None:
    """Whichever of the plan and the code is stricter decides."""
    actual = code.declaration
    if actual.approval == "never":
        return None if planned.approval == "never" else Ask(planned.role, planned.approval_expires)
    try:
        needed = actual.approval == "always" or code.needs_approval(args)
    except Exception:
        log.exception("The approval rule of %s raised, so approval is asked for.", slot.step)
        needed = True
    terms = actual if planned.approval == "never" else planned
    return Ask(terms.role, terms.approval_expires) if needed else None
