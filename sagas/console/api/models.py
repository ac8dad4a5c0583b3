"""What the JSON API is asked and answers, beyond the library's own reports."""

from typing import Any

from fastapi import Response
from pydantic import AwareDatetime, BaseModel, ConfigDict, Field
from pydantic_core import to_json

from sagas.api.listing import MOST_IN_A_PAGE
from sagas.core.enums import ReasonCode, Status
from sagas.reports.models import Event, Report, Summary, json_values


class StrictQuery(BaseModel):
    """A misspelt filter or `dry_run` must not be passed over."""

    model_config = ConfigDict(extra="forbid")


class RunsQuery(StrictQuery):
    key: str | None = Field(None, description="A whole start key. It goes with no other filter.")
    key_prefix: str | None = None
    status: Status | None = None
    saga: str | None = None
    step: str | None = None
    reason_code: ReasonCode | None = None
    since: AwareDatetime | None = Field(None, description="Started then or later.")
    until: AwareDatetime | None = Field(None, description="Started earlier.")
    stalled: bool = False
    before: str | None = Field(None, description="The `next` of the page before.")
    limit: int = Field(50, ge=1, le=MOST_IN_A_PAGE)


class UndoQuery(StrictQuery):
    last: int | None = None
    to: str | None = None
    all: bool = Field(False, description="The same as giving neither `last` nor `to`.")
    force: bool = False


class ActionQuery(StrictQuery):
    dry_run: bool = Field(False, description="Give the report it would lead to. Record nothing.")


class Runs(BaseModel):
    runs: list[Summary]
    next: str | None = Field(description="A page can be short, or empty, and still have a next.")
    lacks_archive: bool = Field(description="Matches may be in an archive that was not given.")


class Export(BaseModel):
    format: int
    namespace: str
    head: str
    plan_hash: str
    plan: dict[str, Any]
    input: Any
    report: Report[Any]
    table: Any
    metrics: Any
    trace: Any
    journal: list[Event]


class Fault(BaseModel):
    kind: str = Field(alias="class", description="Such as Conflict, Refused or InvalidInput.")
    message: str


class Error(BaseModel):
    error: Fault


def answer(value: object) -> Response:
    """What the library made needs no second check against the route's model."""
    return Response(to_json(json_values(value, by_alias=True)), media_type="application/json")
