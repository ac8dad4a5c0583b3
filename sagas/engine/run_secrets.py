"""Finding the secrets that a run's providers may quote: its own, and those of its relatives.

A parent and its children often deal with one provider, which may tell one what another sent it.
"""

import math
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from sagas.core import events as e
from sagas.core.errors import NotFound, SagaError
from sagas.core.journal import payload_refs, payload_value, read_events
from sagas.core.limits import MAX_CHILD_DEPTH
from sagas.core.nodes import WaitFor
from sagas.core.plan import RunPlan
from sagas.core.secrets import OPEN, SEALED, contents, may_hold_secret
from sagas.core.state import Ref
from sagas.engine.encryption import MissingKey
from sagas.engine.engine import Engine
from sagas.engine.ports import ArchiveUnavailable, NoArchive
from sagas.engine.snapshot import Snapshot

# These keep the cost of a search from growing with the run, its family or its data.
_NEWEST_COMMITS = 500
_MOST_RELATIVES = MAX_CHILD_DEPTH + 12
_MOST_SEALED_BYTES = 2 * 1024 * 1024
_PAYLOADS_AT_ONCE = 20


def has_none(engine: Engine, snapshot: Snapshot) -> bool:
    """Whether it is certain, without asking the store, that `openable` would find nothing."""
    if not engine.vault.has_keys:
        return True
    header = snapshot.state.header
    given = snapshot.stored.payloads.get(header.input)
    if given is None or may_hold_secret(given):
        return False
    return not header.parent and not _may_gain_one(snapshot.state.plan)


def openable(engine: Engine, snapshot: Snapshot) -> list[Any]:
    """The secrets that this process has a key for. It waits for as long as the store is away."""
    if has_none(engine, snapshot):
        return []
    tokens: list[Any] = []
    # The report will meet the same trouble, and knows what to say of it.
    with suppress(SagaError):
        tokens = engine.insist(lambda: list(_sealed(engine, snapshot)), math.inf)
    secrets = []
    for token in tokens:
        with suppress(MissingKey):
            secrets.append(_open(engine, token))
    return secrets


def every(engine: Engine, snapshot: Snapshot) -> list[Any]:
    """All the secrets. Raises `MissingKey` if this process can't open one."""
    return [_open(engine, each) for each in engine.insist(lambda: list(_sealed(engine, snapshot)))]


def _open(engine: Engine, token: Any) -> Any:
    return engine.vault.unlock_value({SEALED: token})[OPEN]


def _sealed(engine: Engine, snapshot: Snapshot) -> Iterator[Any]:
    size = 0
    for stored in filter(may_hold_secret, _values_of_family(engine, snapshot)):
        yield from contents(payload_value(stored), SEALED)
        if (size := size + len(stored)) > _MOST_SEALED_BYTES:
            return


def _values_of_family(engine: Engine, snapshot: Snapshot) -> Iterator[bytes]:
    """Those of the run, then of its ancestors, and then of their newest descendants."""
    own, seen = snapshot.state.header.run_id, set[str]()
    left = deque([own])
    while left and len(seen) <= _MOST_RELATIVES:
        if (run_id := left.popleft()) in seen:
            continue
        seen.add(run_id)
        # A relative that has ended may be out of reach, and no run waits for the archive.
        with suppress(*(() if run_id == own else (NotFound, NoArchive, ArchiveUnavailable))):
            run = snapshot if run_id == own else engine.load(run_id)
            if parent := run.state.header.parent:
                left.appendleft(parent.run_id)
            events = _newest_events(engine, run)
            left += (each.child.run_id for each in events if isinstance(each, e.ChildChanged))
            yield from _values(engine, run, _sources(run, events))


def _may_gain_one(plan: RunPlan) -> bool:
    """Whether a secret can come to a run, or to a child of it, after its start."""
    return bool(
        plan.session
        or plan.workflow
        or any(each.secret_output or each.child for each in plan.catalogue.values())
        or any(isinstance(place.node, WaitFor) for place in plan.layout.places.values())
    )


def _newest_events(engine: Engine, run: Snapshot) -> list[e.Event]:
    if not _may_gain_one(run.state.plan):
        return []
    run_id, entries = run.state.header.run_id, run.stored.entries
    newest = engine.store.journal(run_id, entries, max(entries - _NEWEST_COMMITS, 0))
    return read_events(newest)[::-1]


def _sources(run: Snapshot, events: list[e.Event]) -> list[Ref]:
    """The values by which a secret can enter a run."""
    refs = [run.state.header.input]
    for event in events:
        if isinstance(event, e.Added | e.Signalled) or (
            (getattr(event, "output", None) or getattr(event, "before", None))
            and isinstance(event, e.OpEvent)
            and run.state.plan.declaration(event.step).secret_output
        ):
            refs += payload_refs(event)
    return refs


def _values(engine: Engine, run: Snapshot, refs: list[Ref]) -> Iterator[bytes]:
    loaded = run.stored.payloads
    yield from [loaded[ref] for ref in refs if ref in loaded]
    missing = [ref for ref in refs if ref not in loaded]
    for first in range(0, len(missing), _PAYLOADS_AT_ONCE):
        page = missing[first : first + _PAYLOADS_AT_ONCE]
        yield from engine.store.payloads(run.state.header.run_id, page).values()
