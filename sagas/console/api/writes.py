"""A route of the JSON API for each action."""

from typing import Annotated, Any

from fastapi import APIRouter, Depends, Query, Response

from sagas.console.acting.actions import DECISIONS, Decision
from sagas.console.acting.bodies import Body, json_value
from sagas.console.api.models import ActionQuery, answer
from sagas.console.visits import Needs, Visit
from sagas.reports.models import Report

router = APIRouter(tags=["Acting"])


def _add(verb: str, kind: type[Decision]) -> None:
    # FastAPI would read the body before it checks the role, and would round its numbers.
    schema = {"$ref": f"#/components/schemas/{kind.__name__}"}
    required = any(field.is_required() for field in kind.model_fields.values())
    body = {"required": required, "content": {"application/json": {"schema": schema}}}

    @router.post(
        f"/api/runs/{{run_id}}/{verb}",
        name=verb,
        description=f"{kind.__doc__} The role: `{kind.role}`.",
        response_model=Report[Any],
        openapi_extra={"requestBody": body},
    )
    def act(
        visit: Annotated[Visit, Depends(Needs(kind.role))],
        run_id: str,
        query: Annotated[ActionQuery, Query()],
        body: Body,
    ) -> Response:
        action = kind.read(json_value(body, "The body") if body else {})
        return answer(action.take(visit, run_id, rehearse=query.dry_run))


for _verb, _kind in DECISIONS.items():
    _add(_verb, _kind)
