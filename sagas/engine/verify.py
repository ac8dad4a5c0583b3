"""Checking a stored run against its own journal."""

from collections.abc import Iterator, Sequence

import msgspec
from msgspec.structs import replace

from sagas.core.events import Event
from sagas.core.evolve import replay
from sagas.core.journal import link, payload_ref, payload_refs, read_events, split_entry
from sagas.core.plan import RunPlan
from sagas.engine.snapshot import Snapshot


def problems(snapshot: Snapshot, entries: Sequence[bytes]) -> Iterator[str]:
    """Each way in which a run differs from its journal. `snapshot` must be the whole run."""
    previous = ""
    for number, entry in enumerate(entries, 1):
        head, body = split_entry(entry)
        if link(previous, body) != head:
            yield f"commit {number} does not match its hash"
        previous = head
    if previous != snapshot.stored.head:
        yield "the journal does not end at the run's recorded hash"
    if snapshot.stored.status != snapshot.state.header.status:
        yield "the status that the run is listed under differs from its state's"
    plan, header = snapshot.state.plan, snapshot.state.header
    if (plan.hash, plan.growth) != (header.plan, header.growth):
        yield "the stored plan does not match its hash"
    try:
        events = read_events(entries)
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        yield f"the journal can't be read: {error}"
        return
    yield from _payload_problems(snapshot, events)
    try:
        rebuilt = replay(RunPlan.decode(snapshot.state.plan.text), events)
    except (ValueError, KeyError, AssertionError, StopIteration) as error:
        yield f"the journal can't be replayed: {error!r}"
        return
    # A worker of a release with no tracing drops the trace when it rewrites the header.
    expected = rebuilt.header if header.trace else replace(rebuilt.header, trace=None)
    if (expected, rebuilt.steps) != (header, snapshot.state.steps):
        yield "the state rebuilt from the journal differs from the stored one"


def _payload_problems(snapshot: Snapshot, events: Sequence[Event]) -> Iterator[str]:
    redacted = snapshot.state.header.redacted
    for version, event in enumerate(events, 1):
        for ref in payload_refs(event):
            stored = snapshot.stored.payloads.get(ref)
            if version < redacted:
                if stored is not None:
                    yield f"a value of event {version} was redacted, but is still stored"
            elif stored is None:
                # The values of what came after a redaction were never stored.
                if not 0 < redacted < version:
                    yield f"a value of event {version} is missing"
            elif payload_ref(stored) != ref:
                yield f"a value of event {version} does not match its digest"
