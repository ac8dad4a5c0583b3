"""Holding one run against a filter. A store only narrows the search: the verdict is given here."""

from collections.abc import Mapping
from functools import cache, partial

from sagas.api.backend import Backend
from sagas.core.context import to_datetime
from sagas.core.errors import NotFound
from sagas.core.filters import Filter
from sagas.core.journal import shown_value
from sagas.core.limits import require_known_format
from sagas.core.nodes import PlanStep
from sagas.core.plan import RunPlan
from sagas.core.positions import instance, split
from sagas.core.state import Header, StepRecord
from sagas.engine.listed import Listed
from sagas.engine.snapshot import Snapshot, decode_header, decode_step
from sagas.reports import build
from sagas.reports.models import Summary
from sagas.reports.reasons import describe


def listed(snapshot: Snapshot) -> Listed:
    """Its notes may be missing, unless it was loaded whole."""
    stored, header = snapshot.stored, snapshot.state.header
    active = {step_id: stored.steps[step_id] for step_id in header.active}
    now = stored.now - header.skew
    return Listed(header.run_id, stored.format, stored.header, active, stored.payloads, False, now)


def uses(plan: RunPlan, step: str | None) -> list[str]:
    """The ids that a catalogue's step has in a plan, less any loop's index."""
    return [
        node_id
        for node_id, place in plan.layout.places.items()
        if isinstance(place.node, PlanStep) and place.node.step == step
    ]


class Judge:
    def __init__(self, backend: Backend, wanted: Filter) -> None:
        self._backend, self._wanted = backend, wanted
        self.places = cache(self._places)

    def summary(self, run: Listed) -> Summary | None:
        """If the run matches."""
        require_known_format(run.format, f"Run {run.run_id}")
        wanted, header = self._wanted, decode_header(run.header)
        if not wanted.admits(header):
            return None
        active = {step_id: decode_step(text) for step_id, text in run.active.items()}
        limit = run.now + header.skew - build.STALLED_LEASES * header.lease
        stalled = any(0 < op.queued_at < limit for each in active.values() for _, op in each.ops())
        if wanted.stalled and not stalled:
            return None
        if wanted.step and not self._has_step(run, header, active):
            return None
        cause = header.cause
        note = run.notes.get(cause.note) if cause and cause.note else None
        return Summary(
            run_id=header.run_id,
            key=header.key,
            saga=header.saga,
            version=header.version,
            status=header.status,
            reason=describe(cause, note and shown_value(note)) if cause else None,
            stalled=stalled,
            started_at=to_datetime(header.started_at),
            updated_at=to_datetime(header.updated_at),
        )

    def _places(self, plan_hash: str) -> tuple[list[str], bool]:
        """The step's first id at each place in a plan, and whether any place is in a loop."""
        engine = self._backend.engine
        text = engine.insist(partial(engine.store.plan, plan_hash))
        if text is None:
            raise NotFound(f"plan {plan_hash} is gone from the store. Were its keys evicted?")
        plan = RunPlan.decode(text)
        depths = {i: len(plan.layout.places[i].strides) for i in uses(plan, self._wanted.step)}
        return [instance(i, (0,) * depth) for i, depth in depths.items()], any(depths.values())

    def _has_step(self, run: Listed, header: Header, active: Mapping[str, StepRecord]) -> bool:
        among = self._wanted.culprits(header, active)
        if run.has_step and not among:
            return True
        if among and not header.added:
            node_ids = [split(step_id)[0] for step_id in self.places(header.plan)[0]]
        else:
            state = self._backend.load(run.run_id, whole=True).state
            node_ids, among = uses(state.plan, self._wanted.step), among or list(state.steps)
        return any(split(step_id)[0] in node_ids for step_id in among)
