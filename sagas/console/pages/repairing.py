"""Repairing a step: the evidence, and only the decisions that the engine would accept."""

from fastapi import APIRouter, Response

from sagas.console.acting import actions, evidence
from sagas.console.acting.bodies import Form
from sagas.console.acting.forms import FormPage, show, submit
from sagas.console.acting.showing import RunSnapshot
from sagas.console.visits import Operator, Viewer
from sagas.core.decide.operator import require_step
from sagas.reports.actions import troubles
from sagas.reports.build import describe

router = APIRouter(include_in_schema=False)

_REPAIR_BUTTONS: dict[str | None, type[actions.Decision]] = {
    "probe": actions.Probe,
    "landed": actions.Resolve,
    "not_landed": actions.Resolve,
    "retry": actions.Retry,
    "skip": actions.Skip,
}


@router.get("/runs/{run_id}/repair")
def repair(visit: Viewer, run_id: str) -> Response:
    return show(visit, run_id, _repair_view)


@router.post("/runs/{run_id}/repair")
def mend(visit: Operator, run_id: str, form: Form) -> Response:
    button = form.get("action")
    kind = _REPAIR_BUTTONS.get(button)
    fixed = {"landed": button == "landed"} if kind is actions.Resolve else {}
    return submit(visit, run_id, form, kind, _repair_view, **fixed)


def _repair_view(sheet: FormPage) -> Response:
    shown, state = sheet.shown, sheet.shown.state
    reasons = _reasons(shown)
    step_id = sheet.given.get("step") or next(iter(reasons), None)
    ways_out = {verb: shown.rehearsal.refusal(verb) for verb in ("cancel", "undo", "abandon")}
    if step_id is None:
        return sheet.page("stuck", ways_out=ways_out)
    require_step(state, step_id)
    call = evidence.call_evidence(shown, step_id)
    events, earlier = evidence.step_events(shown, step_id)
    landed = shown.rehearsal.offer("resolve", step_id=step_id, landed=True)
    return sheet.page(
        "repair",
        step_id=step_id,
        troubles=reasons,
        call=call,
        unwinding=state.header.unwinding,
        leaving=state.header.leaving,
        events=events,
        earlier=earlier,
        refusals=_refusals(shown, step_id),
        needs_output=bool(landed and landed.needs),
        ways_out=ways_out,
    )


def _reasons(shown: RunSnapshot) -> dict[str, str]:
    """Each step that needs a person, and why. The one that the run's reason names is first."""
    causes, reason = troubles(shown.state), shown.report.reason
    found = {c.step: describe(c, shown.reading.value(c.note)).text for c in causes if c.step}
    for step_id in shown.report.unknown:
        found.setdefault(step_id, f"the outcome of {step_id} is unknown")
    for step_id in shown.report.unconfirmed:
        found.setdefault(step_id, f"{step_id} reported an error, but may have taken effect")
    first = reason.step_id if reason else None
    return dict(sorted(found.items(), key=lambda entry: entry[0] != first))


def _refusals(shown: RunSnapshot, step_id: str) -> dict[str, str | None]:
    """For each button, why the engine would turn it down."""
    refusal = shown.rehearsal.refusal
    return {
        "probe": refusal("probe", step_id=step_id),
        "landed": refusal("resolve", step_id=step_id, landed=True),
        "not_landed": refusal("resolve", step_id=step_id, landed=False),
        "retry": refusal("retry", step_id=step_id),
        "skip": refusal("skip", step_id=step_id),
    }
