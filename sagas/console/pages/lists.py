"""The pages about a whole namespace: what needs attention, the list of runs, and the catalogue."""

from contextlib import suppress
from typing import Any, cast

from fastapi import APIRouter, Response
from fastapi.responses import HTMLResponse

from sagas import (
    InvalidInput,
    NotFound,
    ReasonCode,
    Status,
    StoreUnavailable,
)
from sagas.admin.attention import attention
from sagas.admin.catalogue import CRASH_RECOVERY, describe
from sagas.admin.parsing import parse_moment
from sagas.api import listing
from sagas.api.app import Sagas
from sagas.api.client import RunFinder
from sagas.api.run import Run
from sagas.console.visits import Viewer, Visit

router = APIRouter(include_in_schema=False)
PAGE = 50
_PATIENCE = 0.06
"""Seconds that one search may spend in Redis, and again in the archive."""
_FILTERS = ("status", "saga", "step", "reason_code", "since", "until", "stalled")


_CHOOSE = "Try again, go on without the step, or undo the run."
_FIT = "Deploy code that accepts them, or correct the earlier step's output. Then retry."
_SAME = "A retry would see the same values. Go on without it, or undo the run."
_KEEP = "Undo the run, or abandon it to keep its effects."
ADVICE = {
    ReasonCode.WRITES_LOST: (
        "Runs held after Redis lost writes",
        "Redis may have forgotten calls that these runs made. Check each run at its providers. "
        "If every call that it made is on record, resume it. Otherwise abandon it.",
    ),
    ReasonCode.COMPENSATION_FAILED: (
        "Failed compensations",
        "An undo failed, so its step is still in effect. Fix the cause and retry, "
        "or reverse the step by hand and skip the undo.",
    ),
    ReasonCode.LATE_REPORT: (
        "Late reports",
        "A call reported after it was given up on, so there may be a duplicate. "
        "Look at the provider, reverse any duplicate by hand, "
        "then say whether the effect is still there.",
    ),
    ReasonCode.UNKNOWN_OUTCOME: (
        "Unknown outcomes",
        "A call may have taken effect. Probe it again, or search the provider's records by its "
        "arguments and time, and say what you found. Finding nothing by its key proves nothing, "
        "and neither does an error in your own logs.",
    ),
    ReasonCode.HUNG: (
        "Hung calls",
        "Wait for the call to report, or stop the worker that the run names.",
    ),
    ReasonCode.STEP_FAILED: ("Steps that failed past the wall", _CHOOSE),
    ReasonCode.APPROVAL_DENIED: ("Approvals denied past the wall", _CHOOSE),
    ReasonCode.APPROVAL_EXPIRED: ("Approvals that expired past the wall", _CHOOSE),
    ReasonCode.DEADLINE_PASSED: ("Deadlines missed past the wall", _CHOOSE),
    ReasonCode.STEP_MISSING: (
        "Steps that no worker has",
        "Start a worker with the code and secret keys that the run began with, then retry.",
    ),
    ReasonCode.INVALID_ARGUMENTS: ("Arguments that do not fit", _FIT),
    ReasonCode.INVALID_RECORD: ("Records that do not fit", _FIT),
    ReasonCode.INVALID_OUTPUT: (
        "Outputs that can't be kept",
        "The call took effect. Fetch its result from the provider, and enter it under Repair.",
    ),
    ReasonCode.SIGNAL_TIMEOUT: (
        "Signals that never came",
        "Send the signal yourself, wait again, or go on without it.",
    ),
    ReasonCode.REQUIREMENT_FAILED: ("Requirements not met", _SAME),
    ReasonCode.TOO_MANY_STEPS: ("Loops that are too long", _SAME),
    ReasonCode.CANCELLED: ("Sessions cancelled past the wall", _KEEP),
    ReasonCode.IDLE: ("Sessions left idle past the wall", _KEEP),
    ReasonCode.LOCK_TIMEOUT: (
        "Undos that wait for a lock",
        "Repair or end the run that is ahead for the lock, and the undo goes on.",
    ),
}


@router.get("/")
def needs_attention(visit: Viewer) -> HTMLResponse:
    return visit.page("attention.html", seen=attention(visit.backend), advice=ADVICE)


@router.get("/runs")
def runs(visit: Viewer, q: str = "", key_prefix: str = "", compare: str = "") -> Response:
    """`compare` is the first of two runs, kept while the second is sought."""
    query, directory = visit.request.query_params, visit.site.directory
    chosen = visit.run(compare) if compare else None
    if "prefix" not in query and (hit := _exactly(directory, q)):
        if chosen:
            return visit.redirect("/compare", a=chosen.id, b=hit.id)
        return visit.redirect(f"/runs/{hit.id}")
    typed = {name: query.get(name, "").strip() for name in _FILTERS}
    typed["key_prefix"] = q.strip() or key_prefix
    given = {name: text for name, text in typed.items() if text}
    before = query.get("before") or None
    try:
        status, found = 200, _search(visit, given, before)
    except (InvalidInput, StoreUnavailable) as error:
        # The form stays, since other filters may work: an archive that is down spares live runs.
        status, found = 422 if isinstance(error, InvalidInput) else 503, {"problem": str(error)}
    return visit.page(
        "runs.html",
        status_code=status,
        typed=typed,
        given=given,
        before=before,
        chosen=chosen,
        statuses=Status,
        reasons=sorted(ReasonCode),
        sagas=sorted(visit.backend.blueprints),
        steps=sorted(visit.backend.definitions),
        **found,
    )


def _exactly(directory: RunFinder, text: str) -> Run[Any] | None:
    """The id comes first, so that no start key can hide a run."""
    with suppress(NotFound):
        return directory.get(text.strip())
    with suppress(InvalidInput):
        return directory.find(key=text) or directory.find(key=text.strip())
    return None


def _search(visit: Visit, given: dict[str, str], before: str | None) -> dict[str, Any]:
    values: dict[str, Any] = {**given, "before": before}
    stalled = values.pop("stalled", None)
    if stalled not in (None, "on", "true"):
        raise InvalidInput(f'stalled takes "on", not {stalled!r:.80}.')
    for name in given.keys() & {"since", "until"}:
        try:
            values[name] = parse_moment(given[name])
        except ValueError as error:
            raise InvalidInput(f"{name}: {error}") from None
    filters, backend = cast(listing.Filters, values), visit.backend
    wanted = listing.make_filter(backend, filters, stalled=bool(stalled))
    return {
        "page": listing.page(
            backend, limit=PAGE, patience=_PATIENCE, stalled=wanted.stalled, **filters
        ),
        "full": PAGE,
        "lacks_archive": listing.lacks_archive(backend, wanted),
    }


@router.get("/catalogue")
def catalogue(visit: Viewer) -> HTMLResponse:
    shop = visit.site.directory
    if not isinstance(shop, Sagas):
        return visit.page("catalogue.html", found=None)
    found = describe(shop)
    exposed = [step["name"] for step in found["steps"] if step["after_crash"] == ["person"]]
    return visit.page("catalogue.html", found=found, exposed=exposed, recovery=CRASH_RECOVERY)
