"""A run as it was loaded, and turning a decision on it into a commit."""

import math
from collections.abc import Collection, Iterable
from typing import NamedTuple

import msgspec
from msgspec.structs import replace

from sagas.core.counters import counts, waits
from sagas.core.decide.draft import Draft
from sagas.core.decide.operation import claimed_slot
from sagas.core.enums import Operation
from sagas.core.events import Claimed, Held
from sagas.core.ids import idempotency_key, lease_name
from sagas.core.journal import Payload, payload_refs, write_entry
from sagas.core.late_answers import POLL, is_polled, poll_name
from sagas.core.limits import FORMAT
from sagas.core.messages import Message, encode_message
from sagas.core.state import Header, Hold, State, StepRecord
from sagas.engine.plan_cache import addition_name
from sagas.engine.ports import BrokerMessage, Commit, Locking, NewRun, SendReceipt, StoredRun, Time

decode_header = msgspec.json.Decoder(Header).decode
decode_step = msgspec.json.Decoder(StepRecord).decode
decode_call = msgspec.json.Decoder(tuple[str, str, Operation, int]).decode
"""Reads an entry of `Commit.calls`: the run, the step, the operation and the generation."""
_encode = msgspec.json.Encoder().encode


# Deciding on a reading this old is no different from being slow to commit.
FRESH_SECONDS = 0.05
CARRIED_SECONDS = 1.0
"""For how long a quick reading of the store's clock may be carried on by this process's own."""
_SMALL_PAYLOAD_BYTES = 2_048
_MOST_RECENT = 8


class TimeReading(NamedTuple):
    """The store's time, as it was at some moment between two of this process's monotonic times."""

    time: Time
    asked_at: float
    heard_at: float

    def at(self, monotonic: float, drift: float) -> "TimeReading":
        """The same reading, as if it had been made that much later. It is never ahead."""
        slowed = 1 - drift
        passed = max(int(round((monotonic - self.heard_at) * 1000 * slowed, 2)), 0)
        time, seconds = Time(self.time.now + passed, self.time.skew), passed / 1000
        # The bounds part by what the clocks may have drifted, or a further carry would add it back.
        return TimeReading(time, self.asked_at + seconds * slowed, self.heard_at + seconds / slowed)


class Snapshot(msgspec.Struct, frozen=True):
    state: State
    stored: StoredRun
    """With its times on the run's own clock."""
    asked_at: float
    """This process's monotonic time just before the store's `now` was read."""
    heard_at: float = math.inf
    """And just after."""
    carried: int = 0
    """How many milliseconds have since been added to all three."""

    @property
    def leap(self) -> int:
        """How far the server's clock has jumped ahead of the run's own."""
        return max(self.stored.skew - self.state.header.skew, 0)

    def at(self, monotonic: float) -> "Snapshot | None":
        """This snapshot with its time moved on to `monotonic`, or `None` if it is too old.

        Its time is never ahead of the store's.
        """
        if monotonic - self.asked_at + self.carried / 1000 >= FRESH_SECONDS:
            return None
        if monotonic - self.heard_at < 0.001:
            return self
        passed = int((monotonic - self.heard_at) * 1000)
        stored, seconds = replace(self.stored, now=self.stored.now + passed), passed / 1000
        times = (self.asked_at + seconds, self.heard_at + seconds, self.carried + passed)
        return Snapshot(self.state, stored, *times)

    def as_of(self, reading: "TimeReading") -> "Snapshot":
        """This snapshot at a later reading of the clock. A commit shows if the run has changed."""
        now, skew = reading.time
        stored = replace(
            self.stored, now=max(now + self.state.header.skew, self.stored.now), skew=skew
        )
        return Snapshot(self.state, stored, reading.asked_at, max(reading.heard_at, self.heard_at))

    def after(self, commit: Commit, state: State) -> "Snapshot":
        """What a load would give now, unless someone else has committed too."""
        skew = state.header.skew
        times = commit.leases | commit.polls
        leases = self.stored.leases | {name: end + skew for name, end in times.items()}
        for name in commit.ended_leases:
            leases.pop(name, None)
        stored = replace(
            self.stored,
            revision=commit.revision + 1,
            head=commit.head,
            status=commit.status,
            entries=commit.entries + 1,
            payloads=self.stored.payloads | commit.payloads,
            leases=leases,
        )
        return Snapshot(state, stored, self.asked_at, self.heard_at, self.carried)


def on_own_clock(stored: StoredRun, header: Header) -> StoredRun:
    """Turn the store's times into the run's own. `build_commit` turns them back."""
    if not (skew := header.skew):
        return stored
    leases = {name: end + skew for name, end in stored.leases.items()}
    return replace(stored, now=stored.now + skew, leases=leases)


def _leases(state: State) -> dict[str, int]:
    found = {}
    for step_id, operation, op in state.active_ops():
        if op.claim:
            found[lease_name(claimed_slot(step_id, operation, op))] = (
                op.claim.at + state.header.lease
            )
    return found


def _polls(snapshot: Snapshot | None, draft: Draft) -> tuple[dict[str, int], list[str]]:
    """The polls whose time the commit sets, and those that it ends."""
    known = [name for name in snapshot.stored.leases if name.endswith(POLL)] if snapshot else []
    if not (known or draft.polls):
        return {}, []
    state = draft.state
    live = {poll_name(*each[:2]) for each in state.active_ops() if is_polled(state, *each)}
    moved = {name: at - state.header.skew for name, at in draft.polls.items() if name in live}
    return moved, [name for name in known if name not in live]


def _answerable_calls(namespace: str, draft: Draft) -> dict[str, str]:
    """A claim indexes its key, since the answer may come before the worker reports."""
    state, run_id, calls = draft.state, draft.header.run_id, {}
    for event in draft.events:
        if type(event) is Claimed and state.policy(event.step, event.operation).accepts:
            where = (event.step, event.operation, state.op(event.step, event.operation).generation)
            if not state.plan.declaration(event.step).child:
                key = idempotency_key(namespace, run_id, *where)
                calls[key] = _encode((run_id, *where)).decode()
    return calls


def _locking(before: Hold, after: Hold) -> Locking | None:
    if after is Hold.NONE:
        return None if before is Hold.NONE else "leave"
    return None if after is Hold.HELD else "wait"


def _recent(
    snapshot: Snapshot | None, steps: dict[str, bytes], payloads: dict[str, bytes]
) -> tuple[list[str], list[str]] | None:
    """The steps and payloads that the next partial load should bring along.

    A step's arguments mostly come from the step before it, and from the run's input.
    """
    if snapshot is None or snapshot.stored.complete:
        return None
    given = snapshot.state.header.input
    known = {given: snapshot.stored.payloads.get(given)} | payloads
    small = [ref for ref, text in known.items() if text and len(text) <= _SMALL_PAYLOAD_BYTES]
    return list(steps)[:_MOST_RECENT], small[:_MOST_RECENT]


class Outgoing(NamedTuple):
    """What a commit does about messages."""

    owed: dict[Message, str | None]
    pushes: list[BrokerMessage]
    to_send: list[tuple[Message, SendReceipt]]
    ended: Collection[Message]


def build_commit(
    snapshot: Snapshot | None,
    draft: Draft,
    commit_id: str,
    payloads: Iterable[Payload],
    outgoing: Outgoing,
    *,
    claimed: SendReceipt | None = None,
    new_run: NewRun | None = None,
    replicate: bool,
    namespace: str,
) -> Commit:
    after, header, events = draft.state, draft.header, draft.events
    before = snapshot.state.header if snapshot else None
    previous_head = snapshot.stored.head if snapshot else ""
    locking = _locking(before.hold if before else Hold.NONE, header.hold)
    limit = (
        header.limit
        if locking and header.limit and header.limit.queue not in header.locks
        else None
    )
    is_plain = header.format == FORMAT
    polls, ended_polls = ({}, []) if is_plain else _polls(snapshot, draft)
    commit = Commit(
        run_id=header.run_id,
        now=draft.now - header.skew,
        revision=snapshot.stored.revision if snapshot else 0,
        previous_head=previous_head,
        entries=snapshot.stored.entries if snapshot else 0,
        wake_at=None if draft.wake_at is None else draft.wake_at - header.skew,
        locks=header.locks if locking else (),
        locking=locking,
        limit=(limit.queue, limit.size) if limit else None,
        polls=polls,
        ended_leases=ended_polls,
        messages={encode_message(item): queue for item, queue in outgoing.owed.items()},
        pushes=outgoing.pushes,
        ended_messages=list(map(encode_message, outgoing.ended)),
        claimed=claimed,
        allows_for_loss=not before or before.status.ended or Held in map(type, events),
    )
    if not events:
        return commit
    head, entry = write_entry(previous_head, commit_id, events)
    used: set[str] = set()
    for event in events:
        used.update(payload_refs(event))
    erase = before is not None and before.redacted != header.redacted
    if header.redacted and not erase:
        # A redacted run takes facts and no values. A commit that was decided before the
        # redaction is stale, so it too is built again here.
        used.clear()
    loaded = snapshot.state.steps if snapshot else {}
    changed = {
        step_id: _encode(record)
        for step_id, record in after.steps.items()
        if record is not loaded.get(step_id)
    }
    stored = {payload.ref: payload.stored for payload in payloads if payload.ref in used}
    for number in range(before.added if before else 0, header.added):
        stored[addition_name(number)] = after.plan.additions[number].encoded()
    held, holds = _leases(snapshot.state) if snapshot else {}, _leases(after)
    commit.entry, commit.head, commit.header = entry, head, _encode(header)
    commit.active, commit.steps, commit.payloads = header.active, changed, stored
    commit.format, commit.status = header.format, str(header.status)
    commit.previous_status = str(before.status) if before else ""
    commit.leases = {name: end - header.skew for name, end in holds.items() if name not in held}
    commit.ended_leases = ended_polls + [name for name in held if name not in holds]
    commit.new_run, commit.replicate, commit.erase = new_run, replicate, erase
    commit.counts = counts(after, events)
    if not is_plain:
        commit.calls = _answerable_calls(namespace, draft)
        began_or_ended = waits(snapshot.state if snapshot else None, after, changed)
        commit.counts = [*commit.counts, *began_or_ended]
    commit.to_archive = header.status.ended or bool(before and before.status.ended)
    # Each of a session's callers waits for an operation of its own.
    commit.settles = header.status.settled or bool(header.open and before and before.active[1:])
    commit.recent = _recent(snapshot, changed, stored)
    return commit
