"""The calls that a run may have made with no record, if the store has lost its newest commits."""

from collections.abc import Iterator
from dataclasses import dataclass

from sagas.core.enums import Kind, Operation
from sagas.core.ids import idempotency_key
from sagas.core.nodes import Map
from sagas.core.positions import instance
from sagas.core.state import Op, Phase, State


@dataclass(frozen=True)
class UnrecordedCall:
    step_id: str
    operation: Operation
    key: str


def unrecorded_calls(namespace: str, state: State) -> tuple[list[UnrecordedCall], bool]:
    """Each one not known to have landed, and whether a loop or a session may hide others."""
    step_ids, hidden = _steps(state)
    calls = [
        UnrecordedCall(step_id, operation, key)
        for step_id in step_ids
        for operation, key in _unrecorded(namespace, state, step_id)
    ]
    return calls, hidden or state.header.open


def _steps(state: State) -> tuple[list[str], bool]:
    """Every use of a step that can be named, and whether a loop hides more."""
    layout, found, hidden = state.plan.layout, list[str](), False
    items: dict[str | None, list[tuple[int, ...]]] = {None: [()]}
    for node_id, place in layout.places.items():
        around = items[node_id] = items[place.parent]
        if isinstance(place.node, Map):
            flows = {at: state.step(instance(node_id, at)).flow for at in around}
            hidden = hidden or None in flows.values()
            items[node_id] = [
                (*at, index) for at, flow in flows.items() if flow for index in range(flow.count)
            ]
        elif state.plan.is_step(node_id):
            found += (instance(node_id, at) for at in around)
    return found, hidden


def _unrecorded(namespace: str, state: State, step_id: str) -> Iterator[tuple[Operation, str]]:
    declared = state.plan.declaration(step_id)
    if declared.kind is Kind.READONLY:
        return
    for operation, policy in zip(
        Operation, (declared.do, declared.undo, declared.remedy), strict=True
    ):
        op = state.step(step_id).op(operation) or Op(Phase.PENDING)
        if policy and not op.landed:
            run_id = state.header.run_id
            yield operation, idempotency_key(namespace, run_id, step_id, operation, op.generation)
