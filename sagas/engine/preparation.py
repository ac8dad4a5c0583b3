"""Before a claim: is this the code that the plan means, and what are its arguments?"""

import logging
from collections.abc import Callable
from typing import Any, NamedTuple

import msgspec
from msgspec.structs import replace

from sagas.core.commands import Ask, Slot
from sagas.core.context import Ctx
from sagas.core.enums import Operation
from sagas.core.expressions import PROPOSAL, references
from sagas.core.journal import Payload
from sagas.core.notes import plain
from sagas.core.plan import Declaration, RunPlan
from sagas.core.positions import split
from sagas.core.references import Sources
from sagas.core.secrets import OPEN, contents, masked, may_hold_secret
from sagas.core.state import NotLoaded
from sagas.engine.engine import Engine
from sagas.engine.logs import log_error
from sagas.engine.masking import Masking
from sagas.engine.ports import StepCode
from sagas.engine.snapshot import Snapshot


class Prepared(NamedTuple):
    function: Callable[[Ctx], Any]
    new_args: Payload | None
    ask: Ask | None
    secrets: list[Any]
    """Those that the function is given."""
    shown: str | None
    """An undo's or remedy's arguments, if the debug log wants them."""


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
    """Raises `InvalidInput` or `Unresolved` if the arguments can't be made, or `MissingKey`."""
    state = snapshot.state
    record, op = state.step(slot.step), state.op(slot.step, slot.operation)
    wants_result = slot.operation is not Operation.DO and not slot.probe
    result_ref = record.do.output if wants_result and record.do and record.do.landed else None
    new_args = result = None
    if record.args is None:
        values = _planned_values(engine, snapshot, slot.step, code)
        args = code.record_args(
            engine.vault.unlock_value(values) if engine.vault.has_keys else values
        )
        new_args = engine.seal(args)
    elif result_ref:
        args, result = engine.text(snapshot, [record.args, result_ref])
    else:
        [args] = engine.text(snapshot, [record.args])
    function = code.bind(slot.operation, slot.probe, args, result)
    marked = (text for text in (args, result) if text and may_hold_secret(text))
    secrets = [secret for text in marked for secret in contents(msgspec.json.decode(text), OPEN)]
    ask = None
    if slot.operation is Operation.DO and not slot.probe and not op.attempts:
        ask = _ask(state.plan.declaration(slot.step), code, args, slot, secrets)
    shown = _shown(args, result) if wants_result else None
    return Prepared(function, new_args, ask, secrets, shown)


def _shown(args: bytes, result: bytes | None) -> str | None:
    if not logging.getLogger("sagas").isEnabledFor(logging.DEBUG):
        return None
    named = {"args": args, "result": result}
    values = plain({name: masked(msgspec.json.decode(raw)) for name, raw in named.items() if raw})
    return " ".join(f"{name}={msgspec.json.encode(each).decode()}" for name, each in values.items())


def _planned_values(
    engine: Engine, snapshot: Snapshot, step_id: str, code: StepCode
) -> dict[str, Any]:
    state = snapshot.state
    if given := state.step(step_id).given:
        return dict(engine.lookups(snapshot).value(given))
    node, saga = state.plan.step(step_id), state.plan.document.saga
    args = code.planned_args(saga, node)
    indices, wanted = split(step_id)[1], set[str]()
    while True:
        sources = Sources(snapshot.state, engine.lookups(snapshot).value)
        try:
            return {name: sources.exact(value, indices) for name, value in args.items()}
        except NotLoaded as missing:
            wanted.update(missing.step_ids, _direct_sources(state.plan, step_id))
            # In a hand-off the store is yet to hear of the newest outcome, so ours come first.
            more = engine.load(state.header.run_id, wanted)
            steps = more.state.steps | snapshot.state.steps
            snapshot.stored.payloads.update(more.stored.payloads)
            known = replace(state, steps=steps, complete=more.state.complete)
            snapshot = replace(snapshot, state=known)


def _direct_sources(plan: RunPlan, step_id: str) -> set[str]:
    found = (ref.step for value in plan.step(step_id).args.values() for ref in references(value))
    indices = split(step_id)[1]
    return {plan.layout.within(name, indices) for name in found if name and name != PROPOSAL}


def _ask(
    planned: Declaration, code: StepCode, args: bytes, slot: Slot, secrets: list[Any]
) -> Ask | None:
    """Whichever of the plan and the code is stricter decides."""
    actual = code.declaration
    if actual.approval == "never":
        return None if planned.approval == "never" else Ask(planned.role, planned.approval_expires)
    try:
        needed = actual.approval == "always" or code.needs_approval(args)
    except Exception as error:
        said = f"The approval rule of {slot.step} raised, so approval is asked for."
        masking = Masking(error, secrets)
        log_error(logging.ERROR, said, masking.mask(repr(error)), masking.traceback())
        needed = True
    terms = actual if planned.approval == "never" else planned
    return Ask(terms.role, terms.approval_expires) if needed else None
