"""The JSON API's routes that change nothing."""

from typing import Annotated, Any, cast

import msgspec
from fastapi import APIRouter, Query, Response

from sagas.admin.stats import stats as read_stats
from sagas.api import listing
from sagas.console.acting.showing import RunSnapshot
from sagas.console.api.models import Export, Runs, RunsQuery, UndoQuery, answer
from sagas.console.visits import Viewer
from sagas.core.errors import InvalidInput
from sagas.reports.models import Event, Report, UndoPreview

router = APIRouter(tags=["Reading"])

_STATS = {"content": {"application/json": {"schema": {"$ref": "#/components/schemas/Stats"}}}}


@router.get("/api/runs", response_model=Runs)
def list_runs(visit: Viewer, query: Annotated[RunsQuery, Query()]) -> Response:
    """Newest first, archived runs included."""
    given = query.model_dump(exclude={"key", "stalled", "limit"}, exclude_none=True)
    filters, backend = cast(listing.Filters, given), visit.backend
    wanted = listing.make_filter(backend, filters, stalled=query.stalled)
    if query.key is None:
        page = listing.page(backend, limit=query.limit, stalled=query.stalled, **filters)
    elif filters or query.stalled:
        raise InvalidInput("key names one run, so it goes with no other filter. Use key_prefix.")
    else:
        run = visit.site.directory.find(key=query.key)
        page = listing.Page([run.summary()] if run else [], None)
    return answer({**page._asdict(), "lacks_archive": listing.lacks_archive(backend, wanted)})


@router.get("/api/runs/{run_id}", response_model=Report[Any])
def report(visit: Viewer, run_id: str) -> Response:
    """All that is known of a run. Secrets are masked."""
    return answer(RunSnapshot(visit, run_id).report)


@router.get("/api/runs/{run_id}/journal", response_model=list[Event])
def journal(visit: Viewer, run_id: str) -> Response:
    """Every event, oldest first."""
    return answer(visit.run(run_id).journal())


@router.get("/api/runs/{run_id}/export", response_model=Export)
def export(visit: Viewer, run_id: str) -> Response:
    """The plan, input, report and journal at one version."""
    return answer(visit.run(run_id).export())


@router.get("/api/runs/{run_id}/undo", response_model=UndoPreview)
def preview_undo(visit: Viewer, run_id: str, query: Annotated[UndoQuery, Query()]) -> Response:
    """What an undo would do, or why it would be refused. Post its `version` as `if_version`."""
    if query.all and not (query.last is None and query.to is None):
        raise InvalidInput("give only one of last, to and all.")
    return answer(visit.run(run_id).preview_undo(last=query.last, to=query.to, force=query.force))


@router.get("/api/stats", responses={200: _STATS})
def stats(visit: Viewer) -> Response:
    """The namespace in figures. Times are in seconds."""
    return answer(msgspec.to_builtins(read_stats(visit.backend)))


@router.get("/metrics", response_class=Response, responses={200: {"content": {"text/plain": {}}}})
def metrics(visit: Viewer) -> Response:
    """The same figures, for Prometheus."""
    # Imported here, since it brings in prometheus_client.
    from sagas.admin.metrics import CONTENT_TYPE, exposition

    return Response(exposition(visit.backend), media_type=CONTENT_TYPE)
