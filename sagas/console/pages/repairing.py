"""Repairing a step: the evidence, and only the decisions that the engine would accept."""

from fastapi import APIRouter, Response

from sagas.api.decisions import require_probe
from sagas.console.acting import actions, evidence
from sagas.console.acting.bodies import Form
from sagas.console.acting.forms import Sheet, show, submit
from sagas.console.acting.showing import ANY_VALUE, Shown
from sagas.console.visits import Operator, Viewer
from sagas.core import commands
from sagas.core.decide.repair import require_step
from sagas.core.errors import Refused
from sagas.core.reasons import describe
from sagas.core.state import Cause
from sagas.core.words import Operation

router = APIRouter(include_in_schema=False)

_BUTTONS: dict[str | None, type[actions.Action]] = {
    "probe": actions.Probe,
    "landed": actions.Resolve,
    "not_landed": actions.Resolve,
    "retry": actions.Retry,
    "skip": actions.Skip,
}


@router.get("/runs/{run_id}/repair")
def repair(visit: Viewer, run_id: str) -> Response:
    return show(visit, run_id, _view)


@router.post("/runs/{run_id}/repair")
def mend(visit: Operator, run_id: str, form: Form) -> Response:
    button = form.get("action")
    kind = _BUTTONS.get(button)
    fixed = {"landed": button == "landed"} if kind is actions.Resolve else {}
    return submit(visit, run_id, form, kind, _view, **fixed)


def _view(sheet: Sheet) -> Response:
    shown, state = sheet.shown, sheet.shown.state
    troubles = _troubles(shown)
    step_id = sheet.given.get("step") or next(iter(troubles), None)
    ways_out = {
        "cancel": shown.refusal(commands.Cancel(by="")),
        "undo": shown.refusal(commands.Undo(force=True, by="")),
        "abandon": shown.refusal(commands.Abandon(by="")),
    }
    if step_id is None:
        return sheet.page("stuck", ways_out=ways_out)
    require_step(state, step_id)
    call = evidence.call_of(shown, step_id)
    events, earlier = evidence.history(shown, step_id)
    return sheet.page(
        "repair",
        step_id=step_id,
        troubles=troubles,
        call=call,
        unwinding=state.header.unwinding,
        leaving=state.header.leaving,
        events=events,
        earlier=earlier,
        refusals=_refusals(shown, step_id, call),
        needs_output=bool(shown.refusal(commands.Resolve(step_id, True, by=""))),
        ways_out=ways_out,
    )


def _troubles(shown: Shown) -> dict[str, str]:
    """Each step that needs a person, and why. The one that the run's reason names is first."""
    state, reason = shown.state, shown.report.reason
    causes = [
        *(
            Cause(op.trouble, at, kind, op.note)
            for at, kind, op in state.active_ops()
            if op.trouble
        ),
        *(flow.cause for _, flow in state.active_flows() if flow.cause),
    ]
    found = {c.step: describe(c, shown.reading.value(c.note)).text for c in causes if c.step}
    for step_id in shown.report.unknown:
        found.setdefault(step_id, f"the outcome of {step_id} is unknown")
    for step_id in shown.report.unconfirmed:
        found.setdefault(step_id, f"{step_id} reported an error, but may have taken effect")
    first = reason.step_id if reason else None
    return dict(sorted(found.items(), key=lambda entry: entry[0] != first))


def _refusals(shown: Shown, step_id: str, call: evidence.Call | None) -> dict[str, str | None]:
    """For each button, why the engine would turn it down."""
    return {
        "probe": shown.refusal(commands.Probe(step_id, by="")) or _no_probe(shown, step_id),
        "landed": shown.refusal(commands.Resolve(step_id, True, ANY_VALUE.ref, by=""))
        or _cannot_encrypt(shown, step_id, call),
        "not_landed": shown.refusal(commands.Resolve(step_id, False, by="")),
        "retry": shown.refusal(commands.Retry(step_id, by="")),
        "skip": shown.refusal(commands.Skip(step_id, by="")),
    }


def _no_probe(shown: Shown, step_id: str) -> str | None:
    try:
        require_probe(shown.backend, shown.report.run_id, step_id)
    except Refused as error:
        return str(error)
    return None


def _cannot_encrypt(shown: Shown, step_id: str, call: evidence.Call | None) -> str | None:
    plan = shown.state.plan
    if (
        call
        and call.operation is Operation.DO
        and plan.declaration(step_id).secret_output
        and plan.step(step_id).step not in shown.backend.definitions
        and shown.refusal(commands.Resolve(step_id, True, by=""))
    ):
        return "its output holds a secret, so give it through the app, which encrypts it."
    return None
