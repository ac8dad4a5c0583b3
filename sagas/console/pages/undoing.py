"""Undoing, behind a preview. It is done only if the choice on show was the one previewed."""

from collections.abc import Mapping
from urllib.parse import urlencode

from fastapi import APIRouter, Response

from sagas.api.decisions import undoing
from sagas.console.acting import actions
from sagas.console.acting.bodies import Form
from sagas.console.acting.folding import count_steps, impact_page, parse_count
from sagas.console.acting.forms import FormPage, show, submit
from sagas.console.acting.showing import RunSnapshot
from sagas.console.visits import Operator, Viewer
from sagas.core.commands import Undo
from sagas.core.errors import InvalidInput
from sagas.core.messages import is_pulled

router = APIRouter(include_in_schema=False)

_CHOOSER = ("scope", "last", "to", "force")
_CHANGED = "the choice was changed after its preview. Read the new preview before you go on."


@router.get("/runs/{run_id}/undo")
def preview(visit: Viewer, run_id: str) -> Response:
    return show(visit, run_id, _undo_view)


@router.post("/runs/{run_id}/undo")
def undo(visit: Operator, run_id: str, form: Form) -> Response:
    choice = _choice(_chosen(form))
    previewing = form.get("action") == "preview"
    if previewing or urlencode(choice) != form.get("previewed"):
        problem, status_code = (None, 200) if previewing else (_CHANGED, 409)
        return _undo_view(
            FormPage(visit, RunSnapshot(visit, run_id), form, problem, status_code, form)
        )
    rest = {name: text for name, text in form.items() if name not in _CHOOSER}
    return submit(visit, run_id, rest | choice, actions.Undo, _undo_view)


def _choice(command: Undo) -> dict[str, str]:
    """As the fields of an undo, or of a link to its preview."""
    if command.last:
        scope = {"last": str(command.last)}
    else:
        scope = {"to": command.to} if command.to else {"all": "true"}
    return scope | ({"force": "true"} if command.force else {})


def _chosen(given: Mapping[str, str]) -> Undo:
    """The chooser sends all of its fields, and `scope` says which one counts."""
    scope, force = given.get("scope"), given.get("force", "false")
    if scope not in (None, "all", "last", "to") or force not in ("true", "false"):
        raise InvalidInput("scope takes all, last or to, and force takes true or false.")
    last, to = (given.get(name, "" if scope else None) for name in ("last", "to"))
    count = parse_count(last, "last") if last is not None and scope in (None, "last") else None
    return undoing(count, to if scope in (None, "to") else None, None, force == "true")(by="")


def _undo_view(sheet: FormPage) -> Response:
    command = _chosen(sheet.given)
    foreseen = sheet.shown.reading.preview_undo(command)
    queues = (sheet.shown.state.plan.declaration(step.id).do.queue for step in foreseen.steps)
    choice = _choice(command)
    return sheet.page(
        "undo",
        command=command,
        previewed=urlencode(choice),
        preview=foreseen,
        guarded=any(map(is_pulled, queues)),
        steps=impact_page(sheet, "steps", foreseen.steps, **choice),
        taken=sum(step.reversal != "none" for step in foreseen.steps),
        lasting=count_steps(step for step in foreseen.steps if step.reversal != "undo"),
    )
