"""Showing an action's page, and taking its form. If that fails, what was typed is shown again."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

from fastapi import HTTPException, Response

from sagas.console.acting.actions import Decision
from sagas.console.acting.bodies import json_value
from sagas.console.acting.showing import RunSnapshot
from sagas.console.errors import status_of
from sagas.console.visits import Visit
from sagas.core.errors import InvalidInput, SagaError

_JSON_FIELDS = ("output", "value")


@dataclass(frozen=True)
class FormPage:
    """`given` is the query of a GET, or the form of a POST that met a `problem`."""

    visit: Visit
    shown: RunSnapshot
    given: Mapping[str, str]
    problem: str | None = None
    status_code: int = 200
    kept: Mapping[str, str] = field(default_factory=dict)
    """What was typed. Never from a link, which could put words in a person's mouth."""

    def page(self, name: str, /, **context: object) -> Response:
        report = self.shown.report
        return self.visit.page(
            f"deciding/{name}.html",
            status_code=self.status_code,
            report=report,
            here=f"/runs/{report.run_id}",
            problem=self.problem,
            kept=self.kept,
            stale=self.kept.get("if_version") not in (None, str(report.version)),
            **context,
        )


View = Callable[[FormPage], Response]


def show(visit: Visit, run_id: str, view: View) -> Response:
    return view(FormPage(visit, RunSnapshot(visit, run_id), visit.request.query_params))


def submit(
    visit: Visit,
    run_id: str,
    form: Mapping[str, str],
    kind: type[Decision] | None,
    view: View,
    **fixed: object,
) -> Response:
    try:
        _read(form, kind, fixed).take(visit, run_id)
    except HTTPException as error:
        problem, status_code = error.detail, error.status_code
    except SagaError as error:
        problem, status_code = str(error), status_of(error)
    else:
        return visit.redirect(f"/runs/{run_id}")
    unsure = status_code >= 500
    if not unsure:
        try:
            return view(
                FormPage(visit, RunSnapshot(visit, run_id), form, problem, status_code, form)
            )
        except SagaError:
            pass
    return visit.page(
        "deciding/lost.html", status_code=status_code, problem=problem, kept=form, unsure=unsure
    )


def _read(
    form: Mapping[str, str], kind: type[Decision] | None, fixed: Mapping[str, object]
) -> Decision:
    if kind is None:
        raise InvalidInput("the form does not say which of its buttons was pressed.")
    if "if_version" not in form:
        raise InvalidInput("the form does not say which version of the run it showed.")
    given = {
        name: json_value(text.encode(), f"The {name}") if name in _JSON_FIELDS else text
        for name, text in form.items()
        if name in kind.model_fields
    }
    return kind.read(given | dict(fixed), from_text=True)
