"""Decisions about a whole run: cancel, pause, resume, abandon and signal."""

from functools import partial

from fastapi import APIRouter, Response

from sagas.console.acting import actions
from sagas.console.acting.bodies import Form
from sagas.console.acting.folding import impact_page
from sagas.console.acting.forms import FormPage, View, show, submit
from sagas.console.visits import Operator, Viewer
from sagas.core import commands
from sagas.core.enums import Kind
from sagas.core.ids import call_name
from sagas.core.state import Phase, Wall
from sagas.reports.explain import unrecorded_calls

router = APIRouter(include_in_schema=False)


def _whole_run_view(verb: str, sheet: FormPage) -> Response:
    shown = sheet.shown
    refusal = shown.rehearsal.refusal(verb)
    unwinds = verb == "cancel" and not refusal and shown.state.header.wall is not Wall.PASSED
    steps = shown.reading.preview_undo(commands.Undo(by="")).steps if unwinds else []
    unrecorded, open_ended = None, False
    if shown.state.header.held:
        unrecorded, open_ended = unrecorded_calls(shown.backend.engine.namespace, shown.state)
    return sheet.page(
        "steer",
        verb=verb,
        refusal=refusal,
        then=None if refusal else shown.rehearsal.outcome(verb).header.status,
        unwinds=unwinds,
        steps=impact_page(sheet, "steps", steps),
        under_way=[
            call_name(step_id, operation)
            for step_id, operation, op in shown.state.active_ops()
            if op.phase is Phase.RUNNING
            and shown.state.plan.declaration(step_id).kind is not Kind.READONLY
        ],
        paused=shown.state.header.paused,
        unrecorded=unrecorded,
        open_ended=open_ended,
    )


def _signal_view(sheet: FormPage) -> Response:
    shown, signals = sheet.shown, sheet.shown.state.plan.document.signals
    awaited = {wait.name: wait for wait in shown.report.waits if wait.kind == "signal"}
    refusals = {name: shown.rehearsal.refusal("signal", name=name) for name in [*awaited, *signals]}
    taken = [name for name, refusal in refusals.items() if not refusal]
    return sheet.page(
        "signal",
        signals=signals,
        awaited=awaited,
        refusals=refusals,
        name=sheet.given.get("name") or next(iter(taken), None),
        refusal=None if taken else next(iter(refusals.values()), "this run takes no signal."),
    )


def _add(verb: str, view: View) -> None:
    @router.get(f"/runs/{{run_id}}/{verb}", name=f"before_{verb}")
    def foresee(visit: Viewer, run_id: str) -> Response:
        return show(visit, run_id, view)

    @router.post(f"/runs/{{run_id}}/{verb}", name=verb)
    def act(visit: Operator, run_id: str, form: Form) -> Response:
        return submit(visit, run_id, form, actions.DECISIONS[verb], view)


for _verb in ("cancel", "pause", "resume", "abandon"):
    _add(_verb, partial(_whole_run_view, _verb))
_add("signal", _signal_view)
