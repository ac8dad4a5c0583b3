"""The pages on which a person decides about a run. Each offers only what the run would accept."""

from collections.abc import Mapping
from functools import partial
from urllib.parse import urlencode

from fastapi import APIRouter, Response

from sagas import (
    Conflict,
    InvalidInput,
    Refused,
)
from sagas.admin import outstanding, previews
from sagas.admin.previews import RunSnapshot, UndoScope
from sagas.api.decisions import signal_names
from sagas.console import decisions
from sagas.console.access.lapsed import REOPEN
from sagas.console.decisions import DECISIONS, Form
from sagas.console.pages.forms import (
    FormPage,
    View,
    count_steps,
    impact_page,
    parse_count,
    reopen,
    show,
    submit,
)
from sagas.console.users import APPROVER
from sagas.console.visits import Approver, Operator, Viewer

router = APIRouter(include_in_schema=False)


@router.get("/runs/{run_id}/approve")
def approval(visit: Viewer, run_id: str) -> Response:
    return show(visit, run_id, _approval_view)


@router.post("/runs/{run_id}/approve")
def post_approval(visit: Approver, run_id: str, form: Form) -> Response:
    button = form.get("action")
    kind = DECISIONS[button] if button in ("approve", "deny") else None
    return submit(visit, run_id, form, kind, _approval_view)


@router.post(f"/runs/{{run_id}}/approve{REOPEN}")
def reopen_approval(visit: Approver, run_id: str, form: Form) -> Response:
    return reopen(visit, run_id, form, _approval_view)


def _approval_view(page: FormPage) -> Response:
    shown, pending = page.shown, page.shown.report.approvals
    request_id = page.given.get("request") or (pending[0].id if pending else None)
    refusal = None if request_id else f"no approval is pending: the run is {shown.report.status}."
    obstacle = None
    try:
        if request_id:
            shown.rehearsal.outcome("approve", request_id=request_id)
    except Conflict as error:
        refusal = str(error)
    except Refused as error:
        # An agent's undo may have to wait for a call in doubt, and can be denied meanwhile.
        shown.rehearsal.outcome("deny", request_id=request_id)
        obstacle = str(error)
    asked = shown.request(request_id) if request_id else None
    if refusal or not asked:
        return page.render("answered", refusal=refusal or "this request has yet to be made.")
    impact, lasting = asked.impact, {*asked.impact.irreversible}
    denial = previews.denial(shown, asked)
    return page.render(
        "approve",
        denial=denial,
        denied=impact_page(page, "denied", denial.steps, request=asked.id),
        asked=asked,
        obstacle=obstacle,
        taken_back=impact_page(page, "taken-back", impact.takes_back, request=asked.id),
        lasting=count_steps(step for step in impact.follows if step.id in lasting),
        follows=impact_page(page, "follows", impact.follows, request=asked.id),
        standing=impact_page(page, "standing", impact.standing, request=asked.id),
        lacks=[role for role in (APPROVER, asked.role) if role and not page.visit.user.has(role)],
    )


@router.get("/runs/{run_id}/repair")
def repair(visit: Viewer, run_id: str) -> Response:
    return show(visit, run_id, _repair_view)


@router.post("/runs/{run_id}/repair")
def post_repair(visit: Operator, run_id: str, form: Form) -> Response:
    verb, fixed = previews.REPAIRS.get(form.get("action", ""), ("", {}))
    return submit(visit, run_id, form, DECISIONS.get(verb), _repair_view, **fixed)


def _repair_view(page: FormPage) -> Response:
    shown, state = page.shown, page.shown.state
    reasons = previews.steps_to_repair(shown.reading, shown.report)
    step_id = page.given.get("step") or next(iter(reasons), None)
    ways_out = {
        verb: previews.why_not(shown.rehearsal, verb) for verb in ("cancel", "undo", "abandon")
    }
    if step_id is None:
        return page.render("stuck", ways_out=ways_out)
    call = previews.call_evidence(shown, step_id)
    events, earlier = previews.step_events(shown, step_id)
    offers = previews.repairs(shown.rehearsal, step_id)
    return page.render(
        "repair",
        step_id=step_id,
        troubles=reasons,
        workflow=state.plan.workflow,
        is_function=state.plan.is_function(step_id),
        sides=previews.divergence(shown) if state.plan.is_function(step_id) else (),
        takes_back=bool(call and call.op.stray and shown.rehearsal.offer("undo", only=(step_id,))),
        call=call,
        unwinding=state.header.unwinding,
        leaving=state.header.leaving,
        events=events,
        earlier=earlier,
        offers=offers,
        refusals=previews.repair_refusals(
            shown.rehearsal, step_id, reads=bool(call and call.reads)
        ),
        replaced=previews.replaced_output(shown.reading, offers.get("landed")),
        sources=previews.correctable(shown.rehearsal, step_id),
        called=previews.called,
        records=previews.records,
        ways_out=ways_out,
    )


_CHOOSER = ("scope", "last", "to", "only", "force")
_CHANGED = "the choice was changed after its preview. Read the new preview before you go on."


@router.get("/runs/{run_id}/undo")
def preview(visit: Viewer, run_id: str) -> Response:
    return show(visit, run_id, _undo_view)


@router.post("/runs/{run_id}/undo")
def undo(visit: Operator, run_id: str, form: Form) -> Response:
    """Undo only if the scope in the form is the one that was previewed."""
    command = _chosen(form)
    choice = _choice(command)
    previewing = form.get("action") == "preview"
    if previewing or urlencode(choice) != form.get("previewed"):
        problem, status_code = (None, 200) if previewing else (_CHANGED, 409)
        return _undo_view(
            FormPage(visit, RunSnapshot(visit.run(run_id)), form, problem, status_code, form)
        )
    rest = {name: text for name, text in form.items() if name not in _CHOOSER}
    only = command.only and sorted(command.only)
    return submit(visit, run_id, rest | choice, decisions.Undo, _undo_view, only=only)


def _choice(command: UndoScope) -> dict[str, str]:
    """The scope as the fields of an undo, or of a link to its preview."""
    if command.last:
        scope = {"last": str(command.last)}
    elif command.only:
        scope = {"only": " ".join(command.only)}
    else:
        scope = {"to": command.to} if command.to else {"all": "true"}
    return scope | ({"force": "true"} if command.force else {})


def _chosen(given: Mapping[str, str]) -> UndoScope:
    """The scope in a form. It sends all of its fields, and `scope` says which one counts."""
    scope, force = given.get("scope"), given.get("force", "false")
    if scope not in (None, "all", "last", "to", "only") or force not in ("true", "false"):
        raise InvalidInput("scope takes all, last, to or only, and force takes true or false.")
    last, to, only = (
        given.get(name, "" if scope else None) if scope in (None, name) else None
        for name in ("last", "to", "only")
    )
    count = None if last is None else parse_count(last, "last")
    step_ids = None if only is None else only.replace(",", " ").split()
    return previews.undo_scope(count, to, force == "true", step_ids)


def _undo_view(page: FormPage) -> Response:
    command = _chosen(page.given)
    foreseen, guarded = previews.preview_undo(page.shown, command)
    choice, taken = _choice(command), sum(step.reversal != "none" for step in foreseen.steps)
    return page.render(
        "undo",
        refusal=foreseen.refusal or (None if taken else previews.NO_WAY_BACK),
        command=command,
        previewed=urlencode(choice),
        preview=foreseen,
        guarded=guarded,
        notes=outstanding.notes(page.shown.report, "undo"),
        ends_function=previews.ends_function(page.shown, foreseen, command.only),
        steps=impact_page(page, "steps", foreseen.steps, **choice),
        taken=taken,
        lasting=count_steps(step for step in foreseen.steps if step.reversal != "undo"),
    )


def _whole_run_view(verb: str, page: FormPage) -> Response:
    found = previews.consequences(page.shown, verb)
    context = found._asdict() | {"steps": impact_page(page, "steps", found.steps)}
    context["notes"] = outstanding.notes(page.shown.report, verb)
    return page.render("whole_run", verb=verb, title_of=page.shown.reading.title, **context)


def _signal_view(page: FormPage) -> Response:
    shown, signals = page.shown, signal_names(page.shown.backend, page.shown.state.plan)
    waits = [wait for wait in shown.report.waits if wait.kind == "signal"]
    awaited = {wait.name: wait for wait in waits if wait.about is None}
    aimed = [wait for wait in waits if wait.about is not None]
    name, about = page.given.get("name"), page.given.get("about")
    if aimed and not (name or awaited):
        name, about = aimed[0].name, aimed[0].about
    refusals = {each: shown.rehearsal.refusal("signal", name=each) for each in [*awaited, *signals]}
    taken = [each for each, refusal in refusals.items() if not refusal]
    return page.render(
        "signal",
        signals=signals,
        awaited=awaited,
        refusals=refusals,
        offers={name: shown.rehearsal.offer("signal", name=name) for name in signals},
        aimed=aimed,
        about=about if name in signals else None,
        takes_null=not shown.state.plan.session,
        name=name or next(iter(taken), None),
        refusal=None if taken else next(iter(refusals.values()), "this run takes no signal."),
    )


def _add(verb: str, view: View) -> None:
    @router.get(f"/runs/{{run_id}}/{verb}", name=f"before_{verb}")
    def get(visit: Viewer, run_id: str) -> Response:
        return show(visit, run_id, view)

    @router.post(f"/runs/{{run_id}}/{verb}", name=verb)
    def post(visit: Operator, run_id: str, form: Form) -> Response:
        return submit(visit, run_id, form, DECISIONS[verb], view)


def _add_reopening(name: str, view: View) -> None:
    @router.post(f"/runs/{{run_id}}/{name}{REOPEN}", name=f"reopen_{name}")
    def post(visit: Operator, run_id: str, form: Form) -> Response:
        return reopen(visit, run_id, form, view)


_VIEWS: dict[str, View] = {
    verb: partial(_whole_run_view, verb) for verb in ("cancel", "pause", "resume", "abandon")
}
_VIEWS["signal"] = _signal_view
for _name, _view in _VIEWS.items():
    _add(_name, _view)
for _name, _view in (_VIEWS | {"repair": _repair_view, "undo": _undo_view}).items():
    _add_reopening(_name, _view)
