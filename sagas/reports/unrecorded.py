"""The calls that a run may have made with no record, if the store has lost its newest commits."""

from collections.abc import Iterator
from dataclasses import dataclass

from sagas.core.enums import DO, Kind, Operation
from sagas.core.ids import child_key, idempotency_key
from sagas.core.nodes import Map
from sagas.core.positions import instance
from sagas.core.state import Op, Phase, State


@dataclass(frozen=True)
class UnrecordedCall:
    step_id: str
    operation: Operation
    key: str


def unrecorded_calls(namespace: str, state: State) -> tuple[list[UnrecordedCall], bool]:
    """The calls not known to have landed, and whether a loop or a session may have made others."""
    step_ids, hidden = _known_step_ids(state)
    calls = [
        UnrecordedCall(step_id, operation, key)
        for step_id in step_ids
        for operation, key in _unrecorded(namespace, state, step_id)
    ]
    return calls, hidden or state.header.open or state.plan.workflow


def _known_step_ids(state: State) -> tuple[list[str], bool]:
    """The id of every known use of a step, and whether a loop's items are still unknown."""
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
    if declared.child:
        # No provider knows this step's key. A child that Redis forgot would be started again.
        if not ((do := state.step(step_id).do) and do.landed):
            yield DO, child_start_key(state, step_id)
        return
    for operation, policy in zip(
        Operation, (declared.do, declared.undo, declared.remedy), strict=True
    ):
        op = state.step(step_id).op(operation) or Op(Phase.PENDING)
        if policy and not op.landed:
            run_id = state.header.run_id
            yield operation, idempotency_key(namespace, run_id, step_id, operation, op.generation)


def child_start_key(state: State, step_id: str) -> str:
    header, do = state.header, state.step(step_id).do
    return child_key(header.run_id, header.key, step_id, do.generation if do else 0)
