"""`sagas check-deploy`: does the new code have all that the stored runs still need?"""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, field
from functools import lru_cache, partial
from itertools import islice
from typing import NamedTuple

import msgspec

from sagas.admin.deploys.fit import Fit, Gap
from sagas.api.app import Sagas
from sagas.core.enums import Status
from sagas.core.errors import NotFound, Refused
from sagas.core.journal import SALT_LENGTH, seal
from sagas.core.limits import require_known_format
from sagas.core.messages import GUARDED
from sagas.core.plan import RunPlan
from sagas.core.state import Header, State
from sagas.engine.engine import Engine
from sagas.store.redis.census import page_of

MOST_ENDED = 1_000
_UNFINISHED = [status.value for status in Status if not status.ended]
# Nothing stands in one that is compensated.
_UNDOABLE = [status.value for status in Status if status.ended and status is not Status.COMPENSATED]
_UNREADABLE = (NotFound, Refused, msgspec.DecodeError)


class Subject(NamedTuple):
    """A run or, with no id, a start that waits in the outbox."""

    run_id: str | None
    key: str | None
    status: str


Findings = dict[Gap, list[Subject]]


@dataclass
class Verdict:
    unfinished: int = 0
    outbox: int = 0
    ended: int = 0
    ended_unchecked: bool = False
    problems: Findings = field(default_factory=lambda: defaultdict(list))
    warnings: Findings = field(default_factory=lambda: defaultdict(list))


def check(shop: Sagas, queues: Collection[str] = ()) -> Verdict:
    """It only reads, and holds one run at a time."""
    shop._require_complete()
    checking = _Checking(shop, queues)
    if refusal := shop._store.admission.refusal():
        text = f"its workers would be refused: {' '.join(refusal.split())}"
        checking.verdict.problems[Gap("app_refused", None, text)] = []
    # In the order that a run passes through, so that one which moves on meanwhile is met later.
    checking.outbox()
    checking.unfinished()
    checking.ended()
    return checking.verdict


class _Checking:
    def __init__(self, shop: Sagas, queues: Collection[str]) -> None:
        self._shop, self._queues, self._store = shop, queues, shop._store
        # On Redis alone, so that looking brings no run back from the archive.
        self._engine = Engine(self._store, None, namespace=shop._namespace, lease=shop._lease)
        self.verdict = Verdict()

    def outbox(self) -> None:
        outbox = self._shop._wired.outbox
        if outbox is None:
            return
        # Imported here, since they bring in SQLAlchemy.
        from sagas.api.outbox import Beginning
        from sagas.sql.outbox.census import waiting_rows

        read_plan = lru_cache(maxsize=64)(RunPlan.decode)
        for row in waiting_rows(outbox.database, outbox.namespace):
            self.verdict.outbox += 1
            subject = Subject(None, row.key, "in_outbox")
            try:
                require_known_format(row.format, "The start")
                plan = read_plan(row.plan.encode())
                given = msgspec.json.decode(row.start, type=Beginning)
            except _UNREADABLE as error:
                self._record(subject, [_unreadable(error)])
                continue
            state, payloads = _unstarted(plan, bytes(given.input), given.review)
            self._record(subject, Fit(self._shop, self._queues, state, payloads).gaps())

    def unfinished(self) -> None:
        for run_id in self._ids(_UNFINISHED):
            self.verdict.unfinished += self._examine(run_id, ended=False)

    def ended(self) -> None:
        ids = self._ids(_UNDOABLE)
        for run_id in islice(ids, MOST_ENDED):
            self.verdict.ended += self._examine(run_id, ended=True)
        self.verdict.ended_unchecked = any(ids)

    def _ids(self, statuses: list[str]) -> Iterator[str]:
        before = None
        while page := self._engine.insist(partial(page_of, self._store, statuses, before)):
            yield from page
            before = page[-1]

    def _examine(self, run_id: str, *, ended: bool) -> bool:
        """Whether it was there to be checked."""
        engine = self._engine
        try:
            snapshot = engine.insist(partial(engine.load, run_id, None))
            header = snapshot.state.header
            # A guard is its own worker, and a redacted run can't be undone.
            if header.saga.startswith(GUARDED) or (header.redacted and header.status.ended):
                return False
            if header.status.ended and not ended:
                return False
            gaps = list(
                Fit(self._shop, self._queues, snapshot.state, snapshot.stored.payloads).gaps()
            )
        except _UNREADABLE as error:
            status = engine.insist(partial(self._store.status, run_id))
            if status:
                self._record(Subject(run_id, None, status), [_unreadable(error)], ended=ended)
            return bool(status)
        subject = Subject(run_id, header.key, header.status.value)
        self._record(subject, gaps, ended=header.status.ended)
        return True

    def _record(self, subject: Subject, gaps: Iterable[Gap], *, ended: bool = False) -> None:
        for gap in set(gaps):
            mild = ended or gap.code == "queue_moved"
            (self.verdict.warnings if mild else self.verdict.problems)[gap].append(subject)


def _unreadable(error: Exception) -> Gap:
    return Gap("unreadable", None, f"it can't be read, so what it needs is unknown: {error}")


def _unstarted(plan: RunPlan, value: bytes, review: str | None) -> tuple[State, dict[str, bytes]]:
    given, reviewed = (seal(text, "-" * SALT_LENGTH) for text in (value, (review or "").encode()))
    header = Header(
        run_id="",
        saga=plan.document.saga,
        plan=plan.hash,
        input=given.ref,
        review=reviewed.ref if review else None,
        lease=0,
        started_at=0,
        updated_at=0,
    )
    return State(plan, header, {}), {each.ref: each.stored for each in (given, reviewed)}
