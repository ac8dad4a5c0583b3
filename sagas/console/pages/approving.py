"""Approving or denying a step, with all that follows from it in view."""

from fastapi import APIRouter, Response

from sagas.console.acting import actions
from sagas.console.acting.bodies import Form
from sagas.console.acting.folding import count_steps, impact_page
from sagas.console.acting.forms import FormPage, show, submit
from sagas.console.users import APPROVER
from sagas.console.visits import Approver, Viewer
from sagas.core.errors import Conflict

router = APIRouter(include_in_schema=False)

_APPROVAL_BUTTONS: dict[str | None, type[actions.Decision]] = {
    "approve": actions.Approve,
    "deny": actions.Deny,
}


@router.get("/runs/{run_id}/approve")
def approval(visit: Viewer, run_id: str) -> Response:
    return show(visit, run_id, _approval_view)


@router.post("/runs/{run_id}/approve")
def answer(visit: Approver, run_id: str, form: Form) -> Response:
    return submit(visit, run_id, form, _APPROVAL_BUTTONS.get(form.get("action")), _approval_view)


def _approval_view(sheet: FormPage) -> Response:
    shown, pending = sheet.shown, sheet.shown.report.approvals
    request_id = sheet.given.get("request") or (pending[0].id if pending else None)
    refusal = None if request_id else f"no approval is pending: the run is {shown.report.status}."
    try:
        if request_id:
            shown.rehearsal.outcome("approve", request_id=request_id)
    except Conflict as error:
        refusal = str(error)
    asked = shown.request(request_id) if request_id else None
    if refusal or not asked:
        return sheet.page("answered", refusal=refusal or "this request has yet to be made.")
    impact, lasting = asked.impact, {*asked.impact.irreversible}
    return sheet.page(
        "approve",
        asked=asked,
        lasting=count_steps(step for step in impact.follows if step.id in lasting),
        follows=impact_page(sheet, "follows", impact.follows, request=asked.id),
        standing=impact_page(sheet, "standing", impact.standing, request=asked.id),
        lacks=[role for role in (APPROVER, asked.role) if role and not sheet.visit.user.has(role)],
    )
