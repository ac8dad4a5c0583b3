"""The one way to change a run: load it, decide, commit, and send the messages that are owed.

Workers, keepers and people all come through here.
"""

import logging
import math
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import suppress
from contextvars import ContextVar
from functools import partial
from typing import Any, NamedTuple, TypeVar

import msgspec
from msgspec.structs import replace

from sagas.core.commands import ClaimCall, Command, Decision, HoldRun, Recheck, Resume, Tick
from sagas.core.decide import decide, decide_start
from sagas.core.decide.draft import Draft
from sagas.core.enums import Status
from sagas.core.errors import (
    Conflict,
    InvalidInput,
    NotFound,
    SagaError,
    StoreRefusal,
    StoreUnavailable,
)
from sagas.core.events import Event, Started
from sagas.core.evolve import replay
from sagas.core.ids import new_run_id
from sagas.core.journal import (
    SALT_LENGTH,
    Payload,
    payload_refs,
    payload_text,
    read_events,
    seal,
    split_entry,
)
from sagas.core.limits import (
    FORMAT,
    MAX_STEPS,
    MAX_TEXT_LENGTH,
    MAX_TRACEBACK_LENGTH,
    require_known_format,
)
from sagas.core.messages import (
    AlertMessage,
    CallMessage,
    Message,
    alerts,
    news_for_parent,
    queued_calls,
    queued_polls,
)
from sagas.core.notes import with_traceback
from sagas.core.plan import RunPlan
from sagas.core.secrets import same_start
from sagas.core.state import NotLoaded, Ref, State, StepRecord
from sagas.engine import telemetry
from sagas.engine.encryption import Vault
from sagas.engine.lookups import Parsed, StoreLookups
from sagas.engine.plan_cache import PlanCache, addition_name
from sagas.engine.ports import (
    PAGE_ITEMS,
    Commit,
    CommitResult,
    Host,
    MustHold,
    NewRun,
    Packer,
    SendReceipt,
    Store,
    Time,
    Transport,
)
from sagas.engine.snapshot import (
    CARRIED_SECONDS,
    FRESH_SECONDS,
    Outgoing,
    Snapshot,
    TimeReading,
    build_commit,
    decode_header,
    decode_step,
    on_own_clock,
)
from sagas.engine.starting import StartRequest, StartResult

T = TypeVar("T")
log = logging.getLogger("sagas")

CALLER_PATIENCE = 2.0
_NEIGHBOURS = 16
_REUSED_SECONDS = 0.1
_COMMITS_AT_ONCE = 100
_MISSES_BEFORE_LOADING_ALL = 7
# A woken run may end at once and wake the next. One call must not work through a whole queue.
_waking = ContextVar("waking", default=False)


class Change(NamedTuple):
    """The run as it was loaded, what was decided, and the commit that recorded it."""

    before: Snapshot
    draft: Draft
    commit: Commit | None
    """`None` if there was nothing to record."""


class Engine:
    """Starts and changes the runs of one namespace.

    Wherever a method takes `patience`, that is how many seconds it retries while the store is away.
    """

    def __init__(
        self,
        store: Store,
        transport: Transport | None,
        *,
        namespace: str,
        lease: int,
        host: Host | None = None,
        vault: Vault | None = None,
        packer: Packer | None = None,
        may_send: Callable[[str], bool] = lambda queue: True,
    ) -> None:
        self.store, self.transport, self.packer = store, transport, packer
        self._may_send = may_send
        self.namespace, self.lease = namespace, lease
        self.host, self.vault = host or Host(), vault or Vault()
        self._plans, self._parsed = PlanCache(store), Parsed()
        self._time = TimeReading(Time(0, 0), -math.inf, -math.inf)

    def insist(self, call: Callable[[], T], patience: float = CALLER_PATIENCE) -> T:
        """Call the store, and retry while it is away. A refusal is raised at once."""
        give_up, pause = self.host.monotonic() + patience, 0.02
        while True:
            try:
                return call()
            except StoreRefusal:
                raise
            except StoreUnavailable as error:
                if self.host.monotonic() + pause >= give_up:
                    raise
                if pause == 0.02 and patience > CALLER_PATIENCE:
                    log.warning("%s Trying again until it answers.", error)
            self.host.sleep(pause)
            pause = min(pause * 2, 0.5, self.lease / 10_000)

    def seal(self, text: bytes) -> Payload:
        """Make a payload of a JSON value, with its secrets encrypted."""
        return seal(self.vault.lock(text), self.host.letters(SALT_LENGTH))

    def note(self, text: str, traceback: str | None = None) -> Payload:
        """Make a payload of free text, so that personal data in it can be redacted."""
        short = text if len(text) <= MAX_TEXT_LENGTH else text[: MAX_TEXT_LENGTH - 1] + "…"
        if not traceback:
            return self.seal(msgspec.json.encode(_storable(short)))
        if len(traceback) > MAX_TRACEBACK_LENGTH:
            # The first cause is at the top, and the last error at the bottom.
            half = MAX_TRACEBACK_LENGTH // 2 - 2
            traceback = f"{traceback[:half]}\n…\n{traceback[-half:]}"
        noted = with_traceback(_storable(short), _storable(traceback))
        return self.seal(msgspec.json.encode(noted))

    def load(
        self, run_id: str, steps: Collection[str] | None = (), *, payloads: bool = True
    ) -> Snapshot:
        """The run at one version: its steps in play and those named or, with `None`, all."""
        if steps and len(steps) > PAGE_ITEMS:
            steps, payloads = None, False
        while True:
            snapshot = self._load(run_id, steps, payloads)
            if steps is not None or snapshot.state.complete:
                return snapshot
            # It changed between two pages, and a busy run would do so every time.
            whole = self.complete(snapshot, payloads=payloads)
            if whole and whole.state.header.redacted == snapshot.state.header.redacted:
                return whole

    def _load(self, run_id: str, steps: Collection[str] | None, payloads: bool) -> Snapshot:
        asked_at = self.host.monotonic()
        stored, heard_at = self.store.load(run_id, steps, payloads=payloads), self.host.monotonic()
        if stored is None:
            raise NotFound(f"there is no run {run_id!r:.80} in namespace {self.namespace!r}.")
        require_known_format(stored.format, f"Run {run_id}")
        header = decode_header(stored.header)
        records = {step_id: decode_step(text) for step_id, text in stored.steps.items()}
        if not stored.complete:
            records = dict.fromkeys(steps or (), StepRecord()) | records
        state = State(self._plans.of(header, stored), header, records, stored.complete)
        return Snapshot(state, on_own_clock(stored, header), asked_at, heard_at)

    def complete(self, snapshot: Snapshot, *, payloads: bool = True) -> Snapshot | None:
        """The whole run at a snapshot's version, however it has changed since.

        The rest comes from the journal, which only grows. If the run has been redacted since, so
        is the result. `None` if the store has lost that version.
        """
        state, stored, run_id = snapshot.state, snapshot.stored, snapshot.state.header.run_id
        entries = self.store.journal(run_id, stored.entries)
        if not entries or split_entry(entries[-1])[0] != stored.head:
            if self._load(run_id, (), False).stored.head != stored.head:
                return None
            raise NotFound(f"a part of run {run_id}'s journal is gone from the store.")
        events, header, values = read_events(entries), state.header, stored.payloads
        loaded = {step_id: step for step_id, step in state.steps.items() if step != StepRecord()}
        steps = replay(RunPlan.decode(state.plan.text), events).steps | loaded
        if payloads:
            kept = events[max(header.redacted - 1, 0) :]
            refs = {ref for event in kept for ref in payload_refs(event)}
            refs.update(map(addition_name, range(header.added)))
            values = values | self.store.payloads(run_id, refs - values.keys())
            redacted = self._load(run_id, (), False).state.header.redacted
            if redacted > header.redacted:
                header, values = replace(header, redacted=redacted), {}
        texts = {step_id: msgspec.json.encode(step) for step_id, step in steps.items()}
        stored = replace(stored, steps=texts, payloads=values, complete=True)
        return replace(snapshot, state=State(state.plan, header, steps), stored=stored)

    def newest_first(self, snapshot: Snapshot) -> Iterator[Event]:
        """The run's events up to the snapshot's version, backwards. They are read as needed."""
        run_id = snapshot.state.header.run_id
        for end in range(snapshot.stored.entries, 0, -_COMMITS_AT_ONCE):
            read = partial(self.store.journal, run_id, end, max(end - _COMMITS_AT_ONCE, 0))
            yield from reversed(read_events(self.insist(read)))

    def payloads(self, snapshot: Snapshot, refs: Collection[Ref]) -> dict[Ref, bytes]:
        """The stored form of at least these payloads."""
        found = snapshot.stored.payloads
        if missing := [ref for ref in refs if ref not in found]:
            found.update(self.store.payloads(snapshot.state.header.run_id, missing))
        return found

    def text(self, snapshot: Snapshot, refs: Sequence[Ref]) -> list[bytes]:
        """Each payload as JSON for a step's code, with its secrets open."""
        stored = self.payloads(snapshot, refs)
        if any(ref not in stored for ref in refs):
            raise InvalidInput("a recorded value was redacted, or is gone from the store.")
        return [self.vault.unlock(payload_text(stored[ref])) for ref in refs]

    def lookups(
        self, snapshot: Snapshot, fresh: Sequence[Payload] = (), patience: float = CALLER_PATIENCE
    ) -> StoreLookups:
        """What `decide` may read. Values are cached and shared, so never give one to a caller."""
        run_id, insist = snapshot.state.header.run_id, partial(self.insist, patience=patience)
        loaded, leap = snapshot.stored.payloads, snapshot.leap
        return StoreLookups(self.store, run_id, loaded, fresh, insist, self._parsed, leap=leap)

    def start(self, plan: RunPlan, value: bytes, **terms: Any) -> StartResult:
        """Start one run. `terms` are the other fields of `StartRequest`."""
        [started] = self.start_all([StartRequest(plan, value, **terms)])
        if isinstance(started, Conflict):
            raise started
        return started

    def start_all(self, starts: Sequence[StartRequest]) -> list[StartResult | Conflict]:
        """Start several runs in one round trip. Each succeeds or conflicts by itself."""
        now = self._now()
        made = [self._first_commit(request, now) for request in starts]
        commits = [commit for commit, _ in made]
        if len(commits) == 1:
            results = [self.insist(partial(self.store.commit, commits[0]))]
        else:
            results = self.insist(partial(self.store.commit_all, commits))
        found: list[StartResult | Conflict] = []
        sending = True
        for request, (commit, outgoing), result in zip(starts, made, results, strict=True):
            if result is CommitResult.COMMITTED:
                # Each failure can take seconds, and a keeper will find the rest missing too.
                sending = sending and self._announce(commit, outgoing)
                found.append(StartResult(commit.run_id, new=True))
            else:
                found.append(self._earlier(request))
        return found

    def _now(self) -> Time:
        """In a burst of starts, a fresh reading saves a round trip."""
        return self._reading(FRESH_SECONDS, CALLER_PATIENCE).time

    def _reading(self, oldest: float, patience: float) -> TimeReading:
        """The store's time now, carried on from any reading under `oldest` seconds old."""
        if self.host.monotonic() - self._time.asked_at >= min(oldest, _REUSED_SECONDS):
            self._take_carried_time(patience)
        if (asked_at := self.host.monotonic()) - self._time.asked_at >= oldest:
            time = self.insist(self.store.time, patience)
            asked = TimeReading(time, asked_at, self.host.monotonic())
            # On a busy loop the answer is heard late, and what came with it is more exact.
            self._take_carried_time(patience)
            if self._time.asked_at < asked_at:
                if asked.heard_at - asked_at >= FRESH_SECONDS:
                    return asked
                self._time = asked
        return self._time.at(self.host.monotonic(), self.host.drift)

    def _take_carried_time(self, patience: float) -> None:
        before, carried = self.host.monotonic(), self.insist(self.store.carried_time, patience)
        if carried:
            # Each bound is taken from the side on which it can only be too wide.
            bounds = before - carried.asked_ago, self.host.monotonic() - carried.heard_ago
            if bounds[1] - bounds[0] < FRESH_SECONDS and bounds[0] > self._time.asked_at:
                self._time = TimeReading(carried.time, *bounds)

    def moved_on(self, snapshot: Snapshot) -> Snapshot | None:
        """A snapshot as of now, so that it need not be loaded again. `None` if that is better.

        It is if other steps are under way, or a lease may have been renewed. The commit would fail.
        """
        monotonic, state = self.host.monotonic(), snapshot.state
        if fresh := snapshot.at(monotonic):
            return fresh
        is_alone = len(state.header.active) <= 1 + state.plan.workflow
        if not is_alone or monotonic - snapshot.asked_at >= state.header.lease / 3000:
            return None
        try:
            reading = self._reading(CARRIED_SECONDS, patience=0)
        except StoreUnavailable:
            return None
        is_fresh = self.host.monotonic() - reading.asked_at < FRESH_SECONDS
        # The reading may be older than the snapshot, and know nothing of a leap that it shows.
        is_steady = reading.time.skew == snapshot.stored.skew
        return snapshot.as_of(reading) if is_fresh and is_steady else None

    def _first_commit(self, request: StartRequest, time: Time) -> tuple[Commit, Outgoing]:
        plan, value, key, fingerprint, by, reason, review, locks, lock_timeout, trace, *_ = request
        now = time.now + time.skew
        run_id = new_run_id(now, self.host.token(9))
        given, why = self.seal(value), self.note(reason) if reason else None
        reviewed = self.seal(review) if review else None
        payloads = [payload for payload in (given, why, reviewed) if payload]
        refs = (why.ref if why else None, reviewed.ref if reviewed else None)
        facts = (now, run_id, key, plan.hash, given.ref, self.lease, by, *refs, locks, lock_timeout)
        new_run = NewRun(
            saga=plan.document.saga,
            plan_hash=plan.hash,
            plan=plan.text,
            key=key,
            fingerprint=fingerprint,
        )
        lookups = StoreLookups(self.store, run_id, {}, payloads, self.insist, self._parsed)
        with telemetry.starting(new_run.saga, run_id, key, trace) as own_trace:
            meta = dict(request.meta) if request.meta else None
            started = Started(*facts, own_trace, time.skew, request.limit, meta, request.parent)
            draft = decide_start(plan, started, lookups, cancelled=request.cancelled)
        outgoing = self._outgoing(None, draft, send=True)
        commit = build_commit(
            None,
            draft,
            self.host.letters(8),
            payloads,
            outgoing,
            new_run=new_run,
            replicate=True,
            namespace=self.namespace,
        )
        return commit, outgoing

    def _earlier(self, request: StartRequest) -> StartResult | Conflict:
        """The answer to a start whose key is already taken."""
        try:
            earlier = self.started_with(request.key, request.fingerprint)
        except Conflict as conflict:
            return conflict
        if earlier is None:
            raise StoreUnavailable("the store lost a start key while it was being read. Try again.")
        return StartResult(earlier, new=False)

    def started_with(self, key: str | None, fingerprint: str) -> str | None:
        """The run that this key started, if its saga and input were the same."""
        found = self.insist(lambda: self.store.find(key)) if key else None
        if found and not same_start(found[1], fingerprint):
            raise Conflict(
                f"the key {key!r} started run {found[0]} with another saga, input or meta. "
                "Use a new key for a new run."
            )
        return found[0] if found else None

    def apply(
        self, run_id: str, command: Command, payloads: Sequence[Payload] = (), **options: Any
    ) -> tuple[Snapshot, Draft]:
        """`change`, for callers that have no use for the commit."""
        return self.change(run_id, command, payloads, **options)[:2]

    def change(
        self,
        run_id: str,
        command: Command,
        payloads: Sequence[Payload] = (),
        *,
        patience: float = CALLER_PATIENCE,
        snapshot: Snapshot | None = None,
        claimed: SendReceipt | None = None,
        send: bool = True,
        then: Sequence[Callable[[State], Command]] = (),
        rehearse: bool = False,
    ) -> Change:
        """Decide and commit; if another commit came first, load and decide again.

        Without `send`, the messages that the commit owes are left to a keeper. Each of `then`
        makes a further command from the state so far, and they all share one commit. A rehearsal
        only decides.
        """
        wanted: set[str] | None = set()
        misses, replicate = 0, isinstance(command, (ClaimCall, Decision))
        while True:
            snapshot = snapshot or self.insist(
                partial(self.load, run_id, wanted, payloads=False), patience
            )
            stored, lookups = snapshot.stored, self.lookups(snapshot, payloads, patience)
            try:
                draft = decide(snapshot.state, command, stored.now, stored.leases, lookups)
                for make in then:
                    draft = and_then(draft, make(draft.state))
            except NotLoaded as missing:
                assert wanted is not None
                misses += 1
                more = _around(snapshot.state.plan, missing.step_ids, len(wanted))
                wanted = wanted | more if misses < _MISSES_BEFORE_LOADING_ALL else None
            else:
                if rehearse or not (draft.events or draft.polls or isinstance(command, Tick)):
                    return Change(snapshot, draft, None)
                try:
                    if commit := self.commit(
                        snapshot, draft, payloads, patience, claimed, replicate=replicate, send=send
                    ):
                        return Change(snapshot, draft, commit)
                except MustHold as why:
                    self._hold(snapshot, str(why), patience, send=send)
                    if isinstance(command, Resume):
                        raise Conflict(f"the run has just been held: {why}.") from None
            snapshot = None

    def _hold(self, snapshot: Snapshot, why: str, patience: float, *, send: bool) -> None:
        """Hold a run that may have lost writes. If this loses a race, the store asks again."""
        stored, lookups = snapshot.stored, self.lookups(snapshot, (), patience)
        draft = decide(snapshot.state, HoldRun(why), stored.now, stored.leases, lookups)
        self.commit(snapshot, draft, (), patience, replicate=False, send=send)

    def route(self, message: Message) -> str | None:
        """The queue to send a message to. With `None` it stays owed, and a keeper sends it."""
        if self.transport is None:
            return None
        if isinstance(message, AlertMessage) and message.topic not in self.transport.topics:
            return None
        try:
            queue = self.transport.route(message)
        except Exception:
            log.exception("A message for run %s has no route.", message.run_id)
            return None
        # A user that may not touch the queue leaves its messages to a keeper too.
        return queue if self._may_send(queue) else None

    def send(self, message: Message, receipt: SendReceipt) -> bool:
        """Publish a message. If that fails, a keeper finds it missing and sends it again."""
        assert self.transport
        try:
            self.transport.send(message, receipt)
        except Exception as error:
            log.warning("A message for run %s will be sent later: %r", message.run_id, error)
            return False
        return True

    def commit(
        self,
        snapshot: Snapshot,
        draft: Draft,
        payloads: Sequence[Payload],
        patience: float,
        claimed: SendReceipt | None = None,
        *,
        replicate: bool,
        send: bool,
    ) -> Commit | None:
        """Commit a decision, and send its messages. Returns `None` if another commit came first."""
        outgoing, commit_id = self._outgoing(snapshot, draft, send=send), self.host.letters(8)
        commit = build_commit(
            snapshot,
            draft,
            commit_id,
            payloads,
            outgoing,
            claimed=claimed,
            replicate=replicate,
            namespace=self.namespace,
        )
        # The very same commit is repeated, so that the store knows it if only the reply was lost.
        if self.insist(partial(self.store.commit, commit), patience) is not CommitResult.COMMITTED:
            return None
        if send and (outgoing.to_send or commit.locking):
            self._announce(commit, outgoing)
        return commit

    def _outgoing(self, snapshot: Snapshot | None, draft: Draft, *, send: bool) -> Outgoing:
        """The messages that a decision owes, and those that it no longer does."""
        before: set[CallMessage] = queued_calls(snapshot.state) if snapshot else set()
        after, header = queued_calls(draft.state), draft.header
        status = snapshot.state.header.status if snapshot else Status.RUNNING
        if header.format > FORMAT:
            before |= queued_polls(snapshot.state, draft.leases) if snapshot else set()
            after |= queued_polls(draft.state, {**draft.leases, **draft.polls})
        calls = after - before
        outgoing = Outgoing({}, [], [], before - after)
        owed = sorted(calls, key=repr) if len(calls) > 1 else calls
        news = news_for_parent(status, header) if header.parent else ()
        for message in (*owed, *news, *alerts(draft.state, draft.events)):
            queue = outgoing.owed[message] = self.route(message) if send else None
            if queue is not None:
                receipt = SendReceipt(queue, draft.now - draft.header.skew)
                if push := self.packer and self.packer(message, receipt):
                    outgoing.pushes.append(push)
                else:
                    outgoing.to_send.append((message, receipt))
        return outgoing

    def _announce(self, commit: Commit, outgoing: Outgoing) -> bool:
        """Send a commit's messages, and wake whoever has got a lock. Returns whether all went."""
        sent = [self.send(message, receipt) for message, receipt in outgoing.to_send]
        if commit.locking:
            self._wake_lock_holders(commit)
        return all(sent)

    def _wake_lock_holders(self, commit: Commit) -> None:
        """Move on the runs whose turn has come. Otherwise a keeper would, a little later."""
        if _waking.get():
            return
        token = _waking.set(True)
        try:
            with suppress(SagaError):
                for run_id in self._next_in_turn(commit):
                    self.apply(run_id, Recheck(), patience=0)
        finally:
            _waking.reset(token)

    def _next_in_turn(self, commit: Commit) -> list[str]:
        sizes = dict.fromkeys(commit.locks, 1) | dict([commit.limit] if commit.limit else [])
        if commit.locking == "wait":
            ranks = zip(self.store.ranks(commit.run_id, [*sizes]), sizes.values(), strict=True)
            return [commit.run_id] * all(rank is not None and rank < size for rank, size in ranks)
        found = self.store.holders(commit.locks) if commit.locks else []
        if commit.limit:
            found += self.store.holders([commit.limit[0]], commit.limit[1] - 1)
        return list(filter(None, dict.fromkeys(found)))


def _storable(text: str) -> str:
    return text.encode(errors="replace").decode()


def and_then(draft: Draft, command: Command) -> Draft:
    """Decide a further command, to be committed together with `draft`."""
    later = decide(draft.state, command, draft.now, draft.leases, draft.lookups, up_to_date=True)
    later.events[:0] = draft.events
    later.polls = draft.polls | later.polls
    return later


def _around(plan: RunPlan, step_ids: Sequence[str], loaded: int) -> set[str]:
    """The steps to load along with those that a decision has missed.

    Unwinding needs the earlier ones next. Doubling their number keeps a long walk linear.
    """
    wanted, step_id, layout = set(step_ids), step_ids[0], plan.layout
    if step_id not in layout or len(wanted) > 1:
        return wanted
    around = set()
    parent: str | None = step_id
    while parent := layout.parent(parent or ""):
        around.add(parent)
    for _ in range(max(loaded, _NEIGHBOURS)):
        if not (position := layout.position(step_id)):
            break
        # How many items another loop has is not known here, so it is stepped over.
        step_id = layout.last(position - 1, lambda each: MAX_STEPS * (each in around))
        wanted.add(step_id)
    return wanted | around
