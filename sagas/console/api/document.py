"""The OpenAPI document."""

from functools import cache
from typing import Any

import msgspec
from fastapi import APIRouter, Response
from fastapi.openapi.utils import get_openapi
from fastapi.routing import APIRoute
from pydantic import BaseModel
from pydantic.json_schema import models_json_schema

from sagas.admin.stats import Stats
from sagas.console.acting.actions import DECISIONS
from sagas.console.api import reads, writes
from sagas.console.api.models import Error, answer
from sagas.console.visits import Viewer

router = APIRouter(include_in_schema=False)

_ERROR = {
    "description": "401: not signed in. 403: a role is missing. 404: NotFound. 409: Conflict or "
    "Refused. 422: InvalidInput. 503: StoreUnavailable, and an action may have been recorded.",
    "content": {"application/json": {"schema": {"$ref": "#/components/schemas/Error"}}},
}


@router.get("/api/openapi.json")
def openapi(visit: Viewer) -> Response:
    return answer({**_document(), "servers": [{"url": visit.url("") or "/"}]})


@cache
def _document() -> dict[str, Any]:
    routes = [*reads.router.routes, *writes.router.routes]
    document = get_openapi(title="celery-sagas", version="1", routes=routes)
    schemas, where = document["components"]["schemas"], "#/components/schemas/"
    bodies: list[type[BaseModel]] = [*DECISIONS.values(), Error]
    _, ours = models_json_schema(
        [(b, "validation") for b in bodies], ref_template=where + "{model}"
    )
    _, figures = msgspec.json.schema_components([Stats], ref_template=where + "{name}")
    schemas |= ours["$defs"] | figures
    # FastAPI describes an error of its own, which the console never sends.
    del schemas["HTTPValidationError"], schemas["ValidationError"]
    names = {route.unique_id: route.name for route in routes if isinstance(route, APIRoute)}
    for path in document["paths"].values():
        for operation in path.values():
            operation["operationId"] = names[operation["operationId"]]
            operation["responses"] = {"200": operation["responses"]["200"], "default": _ERROR}
    return document
