"""Lists runs, newest first, from Redis and the archive together.

Each store only narrows the search. `FilterMatcher` then decides whether each run matches.
"""

import math
import re
from collections.abc import Callable, Iterator, Mapping
from datetime import UTC, datetime, timedelta
from enum import StrEnum
from functools import cache, partial
from typing import TYPE_CHECKING, NamedTuple, TypedDict, TypeVar, Unpack

from sagas.api.backend import Backend
from sagas.core.context import to_datetime
from sagas.core.enums import ReasonCode, Status
from sagas.core.errors import InvalidInput, NotFound, StoreUnavailable
from sagas.core.filters import Filter, first_id_at
from sagas.core.journal import shown_value
from sagas.core.limits import require_known_format
from sagas.core.needs import INCIDENT_ID, Need, needs
from sagas.core.nodes import PlanStep
from sagas.core.plan import RunPlan
from sagas.core.positions import instance, split
from sagas.core.state import Header, StepRecord
from sagas.core.validation import require_label, require_meta
from sagas.engine.ports import Listed, ListedBatch
from sagas.engine.snapshot import Snapshot, decode_header, decode_step
from sagas.reports import build
from sagas.reports.models import Summary
from sagas.reports.reasons import describe
from sagas.store.redis.search import RedisSearch, has_archive

if TYPE_CHECKING:
    from sagas.sql.archive.search import ArchiveSearch

Member = TypeVar("Member", bound=StrEnum)

PAGE = 200
MOST_IN_A_PAGE = 1_000
PATIENCE = 0.1
_RUN_ID = re.compile(r"[0-9a-v]{24}")
_EPOCH = datetime.fromtimestamp(0, UTC)
_MILLISECOND = timedelta(milliseconds=1)


class Filters(TypedDict, total=False):
    """The filters of `runs`, which describes them."""

    status: Status | str | None
    saga: str | None
    step: str | None
    reason_code: ReasonCode | str | None
    key_prefix: str | None
    meta: Mapping[str, str] | None
    incident: str | None
    since: datetime | timedelta | None
    until: datetime | timedelta | None
    before: str | None


class RunPage(NamedTuple):
    runs: list[Summary]
    next: str | None
    """The `before` of the next page, or `None` if there is none."""


def page(
    backend: Backend,
    *,
    limit: int = 50,
    patience: float = PATIENCE,
    stalled: bool = False,
    **filters: Unpack[Filters],
) -> RunPage:
    """Return one page of matching runs.

    Each store is searched for about `patience` seconds, and a scan of keys may add to that. So a
    page of a rare kind of run can be short, or empty, and still have a `next`.
    """
    if type(limit) is not int or not 1 <= limit <= MOST_IN_A_PAGE:
        raise InvalidInput(f"limit takes a count, 1 to {MOST_IN_A_PAGE:,}, not {limit!r:.80}.")
    wanted = make_filter(backend, filters, stalled=stalled)
    return _Search(backend, wanted).page(wanted.before, limit, patience)


def summaries(backend: Backend, wanted: Filter, size: int = PAGE) -> Iterator[Summary]:
    """Yield every match, fetching `size` at a time."""
    search, before = _Search(backend, wanted), wanted.before
    while True:
        found, before = search.page(before, min(size, PAGE), math.inf)
        yield from found
        if before is None:
            return


def run_ids(backend: Backend) -> Iterator[str]:
    """Yield the id of every run. No run is read, so a damaged one can't hide the rest."""
    live, archive = backend.redis or backend.engine.store, _archive(backend, Filter())
    before = None
    while True:
        pages = [backend.engine.insist(partial(live.page, None, None, before))]
        pages += [archive.ids(before, PAGE)] if archive else []
        if not any(pages):
            return
        before = max(ids[-1] for ids in pages if ids)
        yield from sorted({each for ids in pages for each in ids if each >= before}, reverse=True)


def lacks_archive(backend: Backend, wanted: Filter) -> bool:
    """Whether matches may be in an archive that this process was not given."""
    if backend.archive or not backend.redis or not wanted.may_be_archived:
        return False
    return backend.engine.insist(partial(has_archive, backend.redis))


def make_filter(
    backend: Backend, given: Filters, *, stalled: bool = False, unended: bool = False
) -> Filter:
    """Validate a caller's filters, and turn their times into bounds on run ids."""
    for name in given.keys() - Filters.__optional_keys__:
        raise TypeError(f"unexpected keyword argument {name!r}")
    now = cache(lambda: sum(backend.engine.insist(backend.engine.store.time)))
    since, until = (
        _id_at(given.get("since"), "since", now),
        _id_at(given.get("until"), "until", now),
    )
    if since and until and since > until:
        raise InvalidInput("since is later than until, so no run could match.")
    before = given.get("before")
    if before is not None and not (isinstance(before, str) and _RUN_ID.fullmatch(before)):
        raise InvalidInput(f"before takes a run's id, not {before!r:.80}.")
    incident = given.get("incident")
    if incident is not None and not (isinstance(incident, str) and INCIDENT_ID.fullmatch(incident)):
        raise InvalidInput(f"incident takes an id from `sagas incidents`, not {incident!r:.80}.")
    return Filter(
        incident=incident,
        status=_member(given.get("status"), Status, "status"),
        saga=_label(given.get("saga") or None, "saga"),
        step=_label(given.get("step"), "step"),
        reason_code=_member(given.get("reason_code"), ReasonCode, "reason code"),
        key_prefix=_label(given.get("key_prefix"), "key_prefix"),
        lowest=since,
        meta=tuple(require_meta(given.get("meta")).items()),
        before=min(filter(None, (before, until)), default=None),
        stalled=stalled,
        unended=unended,
    )


def _label(text: object, name: str) -> str | None:
    return None if text is None else require_label(text, name)


def _member(word: object, kind: type[Member], noun: str) -> Member | None:
    if word is not None and word not in tuple(kind):
        raise InvalidInput(f"{word!r:.80} is not a {noun}. Use one of: {', '.join(kind)}.")
    return None if word is None else kind(str(word))


def _id_at(moment: object, name: str, now: Callable[[], int]) -> str | None:
    if moment is None:
        return None
    if isinstance(moment, timedelta) and moment >= timedelta(0):
        return first_id_at(now() - moment // _MILLISECOND)
    if isinstance(moment, datetime) and moment.utcoffset() is not None:
        # Rounded up, since a run's start is a whole millisecond.
        return first_id_at(-((_EPOCH - moment) // _MILLISECOND))
    raise InvalidInput(
        f"{name} takes a datetime with a time zone, or a timedelta for that long ago, "
        f"not {moment!r:.80}."
    )


def _archive(backend: Backend, wanted: Filter) -> "ArchiveSearch | None":
    if backend.archive is None or not wanted.may_be_archived:
        return None
    # Imported here, since it brings in SQLAlchemy.
    from sagas.sql.archive.search import ArchiveSearch

    return ArchiveSearch(backend.archive.database, backend.archive.namespace, wanted)


class _Search:
    """Merges the two stores' matches.

    Redis is read first, because a run that leaves it meanwhile is in the archive by then.
    """

    def __init__(self, backend: Backend, wanted: Filter) -> None:
        self._backend, self._wanted, self._matcher = backend, wanted, FilterMatcher(backend, wanted)
        self._redis = backend.redis and RedisSearch(backend.redis, wanted, self._matcher.places)
        self._archive = _archive(backend, wanted)

    def page(self, before: str | None, limit: int, patience: float) -> RunPage:
        # One more than the limit shows whether there is a next page.
        found, reached = self._gather(self._live, before, limit + 1, patience)
        if self._archive:
            archived = partial(self._archived, found, reached or self._wanted.lowest)
            older, got_to = self._gather(archived, before, limit + 1, patience)
            found, reached = older | found, got_to or reached
        ids = sorted((run_id for run_id in found if run_id >= (reached or "")), reverse=True)
        return RunPage(
            [found[run_id] for run_id in ids[:limit]],
            ids[limit - 1] if len(ids) > limit else reached,
        )

    def _gather(
        self,
        stretch: Callable[[str | None, int], ListedBatch],
        before: str | None,
        enough: int,
        patience: float,
    ) -> tuple[dict[str, Summary], str | None]:
        """Read batches until there are enough matches or time is up. Also returns the last id."""
        clock, found = self._backend.engine.host.monotonic, dict[str, Summary]()
        give_up = clock() + patience
        while True:
            runs, before = stretch(before, enough)
            found |= {run.run_id: match for run in runs if (match := self._matcher.summary(run))}
            if before is None or len(found) >= enough or clock() >= give_up:
                return found, before

    def _live(self, before: str | None, enough: int) -> ListedBatch:
        engine, wanted = self._backend.engine, self._wanted
        if self._redis:
            return engine.insist(partial(self._redis.stretch, before, enough))
        ids = engine.insist(partial(engine.store.page, wanted.status, wanted.saga, before))
        ids = [run_id for run_id in ids[:enough] if run_id >= (wanted.lowest or "")]
        runs = [listed(self._backend.load(run_id, whole=True)) for run_id in ids]
        return ListedBatch(runs, ids[-1] if ids else None)

    def _archived(
        self, known: dict[str, Summary], lowest: str | None, before: str | None, enough: int
    ) -> ListedBatch:
        assert self._archive and self._redis
        try:
            copies, reached = self._archive.stretch(before, lowest, enough)
        except StoreUnavailable as error:
            raise type(error)(
                f"{error} A list without its runs would be incomplete, so none is given. "
                "Runs that have not ended can still be listed, by their status."
            ) from error
        # A copy is out of date if its run has been brought back, so match what Redis holds.
        ids = [copy.run_id for copy in copies if copy.run_id not in known]
        live = self._backend.engine.insist(partial(self._redis.read, ids))
        newer = {run.run_id: run._replace(has_step=True) for run in live}
        return ListedBatch([newer.get(copy.run_id, copy) for copy in copies], reached)


def listed(snapshot: Snapshot) -> Listed:
    """Turn a loaded run into a listing's entry. Notes may be missing unless it was loaded whole."""
    stored, header = snapshot.stored, snapshot.state.header
    active = {step_id: stored.steps[step_id] for step_id in header.active}
    now = stored.now - header.skew
    return Listed(
        header.run_id,
        stored.format,
        stored.header,
        active,
        stored.payloads,
        False,
        now,
        stored.progress,
    )


def needs_of_listed(run: Listed, header: Header, active: Mapping[str, StepRecord]) -> list[Need]:
    return needs(header, active, lambda ref: (note := run.notes.get(ref)) and shown_value(note))


def uses(plan: RunPlan, step: str | None) -> list[str]:
    """Return the ids under which a plan calls a step, without any loop's index."""
    return [
        node_id
        for node_id, place in plan.layout.places.items()
        if isinstance(place.node, PlanStep) and place.node.step == step
    ]


class FilterMatcher:
    """Tests runs against one filter."""

    def __init__(self, backend: Backend, wanted: Filter) -> None:
        self._backend, self._wanted = backend, wanted
        self.places = cache(self._places)

    def summary(self, run: Listed) -> Summary | None:
        """Return the run's summary if it matches, and otherwise `None`."""
        require_known_format(run.format, f"Run {run.run_id}")
        wanted, header = self._wanted, decode_header(run.header)
        if not wanted.admits(header):
            return None
        active = {step_id: decode_step(text) for step_id, text in run.active.items()}
        limit = run.now + header.skew - build.STALLED_LEASES * header.lease
        stalled = any(0 < op.queued_at < limit for each in active.values() for _, op in each.ops())
        if wanted.stalled and not stalled:
            return None
        if wanted.is_about_needs and not wanted.admits_needs(needs_of_listed(run, header, active)):
            return None
        if wanted.step and not self._has_step(run, header, active):
            return None
        cause = header.cause
        note = run.notes.get(cause.note) if cause and cause.note else None
        return Summary(
            run_id=header.run_id,
            key=header.key,
            saga=header.saga,
            version=header.version,
            status=header.status,
            reason=describe(cause, note and shown_value(note)) if cause else None,
            stalled=stalled,
            paused=header.paused,
            started_at=to_datetime(header.started_at),
            updated_at=to_datetime(header.updated_at),
            **build.context_of(header, run.progress),
        )

    def _places(self, plan_hash: str) -> tuple[list[str], bool]:
        """The step's first id at each place in a plan, and whether any place is in a loop."""
        engine = self._backend.engine
        text = engine.insist(partial(engine.store.plan, plan_hash))
        if text is None:
            raise NotFound(f"plan {plan_hash} is gone from the store. Were its keys evicted?")
        plan = RunPlan.decode(text)
        depths = {i: len(plan.layout.places[i].strides) for i in uses(plan, self._wanted.step)}
        return [instance(i, (0,) * depth) for i, depth in depths.items()], any(depths.values())

    def _has_step(self, run: Listed, header: Header, active: Mapping[str, StepRecord]) -> bool:
        among = self._wanted.culprits(header, active)
        if run.has_step and not among:
            return True
        if among and not header.added:
            node_ids = [split(step_id)[0] for step_id in self.places(header.plan)[0]]
        else:
            state = self._backend.load(run.run_id, whole=True).state
            node_ids, among = uses(state.plan, self._wanted.step), among or list(state.steps)
        return any(split(step_id)[0] in node_ids for step_id in among)
