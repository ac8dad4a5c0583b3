"""What a run may still ask of the application's code."""

from collections.abc import Iterator

from sagas.core.commands import Slot
from sagas.core.enums import Operation
from sagas.core.nodes import WaitFor, every
from sagas.core.outline import outline
from sagas.core.references import Sources
from sagas.core.state import AT_REST, Op, Phase, State

_PROBING = (Phase.PROBE_QUEUED, Phase.PROBING)


def goes_forward(state: State) -> bool:
    header = state.header
    return not (header.unwinding or header.abandoned or header.status.ended)


def calls(state: State, sources: Sources) -> Iterator[tuple[str, list[Slot]]]:
    """Each step with the calls that may yet be made for it, by the run or by a person's undo."""
    forward = goes_forward(state)
    for step_id, _ in outline(state, sources if forward else None):
        yield step_id, list(_slots(state, step_id, forward))


def signals(state: State) -> set[str]:
    """Those that it may yet wait for. A wait inside a loop counts until the run ends."""
    waits = (node for node in every(state.plan.document.steps) if isinstance(node, WaitFor))
    passed = {step_id for step_id, record in state.steps.items() if record.done}
    return {wait.signal for wait in waits if wait.id not in passed and goes_forward(state)}


def _slots(state: State, step_id: str, forward: bool) -> Iterator[Slot]:
    record, declared = state.step(step_id), state.plan.declaration(step_id)
    to_do = _unsettled(record.do) if record.do else forward
    for operation in Operation:
        policy, op = getattr(declared, operation), record.op(operation)
        if operation is Operation.DO:
            needed = to_do and not state.header.status.ended
        else:
            spent = op and (op.phase is Phase.FAILED or op.landed)
            needed = (op and _unsettled(op)) or ((to_do or record.stands) and not spent)
        if policy and needed:
            yield Slot(step_id, operation, 0)
            if policy.probe or (op and op.phase in _PROBING):
                yield Slot(step_id, operation, 0, probe=True)


def _unsettled(op: Op) -> bool:
    return op.phase not in AT_REST or op.unknown
