"""How one event changes a loop, a branch or a wait."""

from msgspec.structs import replace

from sagas.core import events as e
from sagas.core import signals
from sagas.core.nodes import Map, Node, Sleep, WaitFor, bodies, item_weight
from sagas.core.positions import instance, split
from sagas.core.state import Flow, Header, Phase, State, StepRecord

Changed = dict[str, StepRecord]


def evolve_flow(state: State, header: Header, event: e.FlowEvent) -> tuple[Header, Changed]:
    node, changed = state.plan.layout.node(event.step), Changed()
    flow: Flow | None = state.step(event.step).flow or Flow(Phase.RUNNING)
    assert flow
    match event:
        case e.Entered():
            flow = Flow(Phase.RUNNING, event.count, event.first, ends_at=event.ends_at)
            if isinstance(node, Map):
                header = replace(header, size=header.size + event.count * item_weight(node))
                if not node.body.steps:
                    flow = replace(flow, begun=flow.count, finished=flow.count)
        case e.BranchBegan():
            first = _first_step(node, event)
            flow = replace(flow, begun=flow.begun + 1, finished=flow.finished + (first is None))
            header = replace(header, ready=(*header.ready, first)) if first else header
        case e.Passed():
            flow = replace(flow, phase=Phase.LANDED, output=event.output, cause=None)
            if isinstance(node, WaitFor):
                changed = signals.take(state, node.signal)
        case e.Stopped():
            phase = (
                Phase.PARKED if event.parked else Phase.FAILED if event.cause else Phase.WITHDRAWN
            )
            flow = replace(flow, phase=phase, cause=event.cause)
        case e.WaitSkipped():
            flow = replace(flow, phase=Phase.SKIPPED, cause=None)
        case e.WaitRetried():
            header = replace(header, deadline=None) if event.waives_deadline else header
            if isinstance(node, Sleep) and flow.ends_at:
                flow = replace(flow, phase=Phase.RUNNING, cause=None)
            else:
                flow, header = None, replace(header, ready=(*header.ready, event.step))
    return header, {**changed, event.step: StepRecord(flow=flow)}


def _first_step(node: Node, event: e.BranchBegan) -> str | None:
    indices = split(event.step)[1]
    if isinstance(node, Map):
        return instance(node.body.steps[0].id, (*indices, event.branch))
    steps = bodies(node)[event.branch].steps
    return instance(steps[0].id, indices) if steps else None


def follow_progress(
    state: State, header: Header, step_id: str, before: StepRecord, changed: Changed
) -> tuple[Header, Changed]:
    """Keep the header's lists true, and let a node that is done hand on to what follows it."""
    layout, after = state.plan.layout, changed[step_id]
    active, ready, reach = header.active, header.ready, header.reach
    if after.active != (listed := step_id in active):
        active = _without(active, step_id) if listed else (*active, step_id)
    if not (before.do or before.flow):
        ready = _without(ready, step_id)
    if after.done and not before.done and not header.unwinding and not header.abandoned:
        if following := layout.following(step_id):
            ready = (*ready, following)
        elif parent := layout.parent(step_id):
            flow = state.step(parent).flow
            assert flow
            changed[parent] = StepRecord(flow=replace(flow, finished=flow.finished + 1))
    if (position := layout.position(step_id)) > reach:
        reach = position
    elif active is header.active and ready is header.ready:
        return header, changed
    return replace(header, active=active, ready=ready, reach=reach), changed


def _without(step_ids: tuple[str, ...], step_id: str) -> tuple[str, ...]:
    if step_ids == (step_id,):
        return ()
    return tuple(other for other in step_ids if other != step_id)
