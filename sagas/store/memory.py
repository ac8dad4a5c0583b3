"""The store in memory, on any clock. It passes the same suite as the Redis store."""

import threading
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import islice
from operator import indexOf

from sagas.core.limits import FORMAT
from sagas.engine.ports import (
    ADDITION,
    TOPIC_MEMORY,
    WHOLE_RUN_BYTES,
    BrokerMessage,
    CarriedTime,
    Commit,
    CommitResult,
    DueWork,
    Renewal,
    StoredRun,
    Time,
)
from sagas.store.clock import LATEST_LAG, ClockReading, SteadyClock

_PAGE = 200
_UNSENT = ""


@dataclass
class _Run:
    saga: str = ""
    revision: int = 0
    head: str = ""
    size: int = 0
    status: str = ""
    format: int = FORMAT
    header: bytes = b""
    active: Sequence[str] = ()
    recent: tuple[Sequence[str], Sequence[str]] = ((), ())
    journal: list[bytes] = field(default_factory=list)
    steps: dict[str, bytes] = field(default_factory=dict)
    payloads: dict[str, bytes] = field(default_factory=dict)
    leases: dict[str, int] = field(default_factory=dict)
    progress: bytes | None = None


class MemoryStore:
    def __init__(self, clock: Callable[[], int], whole_run_bytes: int = WHOLE_RUN_BYTES) -> None:
        self._whole_run_bytes, self._skew, self._latest = whole_run_bytes, 0, 0
        self.ahead = 0
        """How far its server's clock is ahead of `clock`. To change this is to make it jump."""
        self._clock = SteadyClock(
            lambda: ClockReading(clock() + self.ahead, self._skew, self._latest),
            self._set_skew,
            lambda: clock() / 1000,
        )
        self._lock = threading.RLock()
        self._carried: tuple[Time, float] | None = None
        self._runs: dict[str, _Run] = {}
        self._plans: dict[str, bytes] = {}
        self._starts: dict[str, tuple[str, str]] = {}
        self._calls: dict[str, str] = {}
        self._sizes: set[int] = set()
        self._resends: dict[bytes, int] = {}
        self._misses: dict[bytes, list[str]] = {}
        self._workers: dict[bytes, int] = {}
        self._claimed: dict[str, int] = {}
        self._topics: dict[str, int] = {}
        self._pulse = self._calm = 0
        self.push: Callable[[BrokerMessage], object] = lambda push: None
        self.queues: dict[str, dict[str, None]] = {}
        self.timers: dict[str, int] = {}
        self.messages: dict[bytes, tuple[str, int]] = {}

    def now(self) -> int:
        return self.time().now

    def time(self) -> Time:
        with self._lock:
            time = self._clock.read()
            self._carried = time, self._clock.monotonic()
            return time

    def carried_time(self) -> CarriedTime | None:
        if self._carried is None:
            return None
        ago = self._clock.monotonic() - self._carried[1]
        return CarriedTime(self._carried[0], ago, ago)

    def _set_skew(self, old: int, new: int) -> bool:
        self._skew = new
        return True

    def _note_time(self, now: int) -> None:
        if now - self._latest > LATEST_LAG:
            self._latest = now

    def load(
        self, run_id: str, steps: Collection[str] | None = (), *, payloads: bool = True
    ) -> StoredRun | None:
        with self._lock:
            run = self._runs.get(run_id)
            if run is None:
                return None
            whole = steps is None or run.size <= self._whole_run_bytes
            wanted = run.steps if whole else (*run.active, *run.recent[0], *(steps or ()))
            now, skew = self.time()
            return StoredRun(
                now=now,
                skew=skew,
                format=run.format,
                revision=run.revision,
                head=run.head,
                status=run.status,
                entries=len(run.journal),
                header=run.header,
                steps={step_id: run.steps[step_id] for step_id in wanted if step_id in run.steps},
                payloads=dict(run.payloads) if whole else self.payloads(run_id, run.recent[1]),
                leases=dict(run.leases),
                complete=whole,
                progress=run.progress,
            )

    def payloads(self, run_id: str, refs: Collection[str]) -> dict[str, bytes]:
        stored = self._runs.get(run_id, _Run()).payloads
        return {ref: stored[ref] for ref in refs if ref in stored}

    def journal(self, run_id: str, entries: int, skip: int = 0) -> list[bytes]:
        return self._runs.get(run_id, _Run()).journal[skip:entries]

    def plan(self, plan_hash: str) -> bytes | None:
        return self._plans.get(plan_hash)

    def status(self, run_id: str) -> str | None:
        return self._runs.get(run_id, _Run()).status or None

    def find(self, key: str) -> tuple[str, str] | None:
        return self._starts.get(key)

    def find_call(self, key: str) -> str | None:
        return self._calls.get(key)

    def page(self, status: str | None, saga: str | None, before: str | None) -> list[str]:
        with self._lock:
            matches = [
                run_id
                for run_id, run in self._runs.items()
                if status in (None, run.status) and saga in (None, run.saga)
                if before is None or run_id < before
            ]
        return sorted(matches, reverse=True)[:_PAGE]

    def commit(self, commit: Commit) -> CommitResult:
        with self._lock:
            run = self._runs.get(commit.run_id) or _Run()
            if (run.revision, run.head) != (commit.revision, commit.previous_head):
                own = run.journal[commit.entries : commit.entries + 1] == [commit.entry]
                return CommitResult.COMMITTED if own else CommitResult.STALE
            if new_run := commit.new_run:
                if new_run.key in self._starts:
                    return CommitResult.KEY_TAKEN
                if new_run.key:
                    self._starts[new_run.key] = (commit.run_id, new_run.fingerprint)
                self._plans.setdefault(new_run.plan_hash, new_run.plan)
                self._runs[commit.run_id], run.saga = run, new_run.saga
            self._note_time(commit.now)
            self.timers.pop(commit.run_id, None)
            if commit.wake_at is not None:
                self.timers[commit.run_id] = commit.wake_at
            if commit.entry:
                self._append(run, commit)
            elif commit.polls:
                run.revision += 1
            self._owe(run, commit)
            self._queue(commit)
            return CommitResult.COMMITTED

    def commit_all(self, commits: Sequence[Commit]) -> list[CommitResult]:
        return [self.commit(commit) for commit in commits]

    def _queue(self, commit: Commit) -> None:
        sizes = dict.fromkeys(commit.locks, 1) | dict([commit.limit] if commit.limit else [])
        self._sizes.update(commit.limit[1:] if commit.limit else ())
        for name in sizes:
            queue = self.queues.setdefault(name, {})
            if commit.locking == "wait":
                queue.setdefault(commit.run_id)
                continue
            [rank] = self.ranks(commit.run_id, [name])
            queue.pop(commit.run_id, None)
            for size in (1,) if name in commit.locks else self._sizes:
                if rank is not None and rank < size and (due := self.holders([name], size - 1)[0]):
                    self.timers[due] = commit.now
            if not queue:
                del self.queues[name]
        if commit.locking == "wait":
            ranks = zip(self.ranks(commit.run_id, [*sizes]), sizes.values(), strict=True)
            if all(rank is not None and rank < size for rank, size in ranks):
                self.timers[commit.run_id] = commit.now

    def holders(self, locks: Sequence[str], rank: int = 0) -> list[str | None]:
        with self._lock:
            return [next(islice(self.queues.get(lock, ()), rank, None), None) for lock in locks]

    def ranks(self, run_id: str, queues: Sequence[str]) -> list[int | None]:
        with self._lock:
            found = (self.queues.get(name, {}) for name in queues)
            return [indexOf(queue, run_id) if run_id in queue else None for queue in found]

    def _append(self, run: _Run, commit: Commit) -> None:
        run.journal.append(commit.entry)
        run.revision += 1
        run.size += commit.size
        run.head, run.status, run.format = commit.head, commit.status, commit.format
        run.header, run.active = commit.header, commit.active
        run.steps |= commit.steps
        run.recent = commit.recent or run.recent
        if commit.erase:
            run.payloads = {n: text for n, text in run.payloads.items() if n.startswith(ADDITION)}
            run.progress = None
        run.payloads |= commit.payloads
        self._calls |= commit.calls

    def _owe(self, run: _Run, commit: Commit) -> None:
        run.leases |= commit.leases | commit.polls
        for name in commit.ended_leases:
            run.leases.pop(name, None)
        if commit.claimed:
            queue, sent_at = commit.claimed
            self._claimed[queue] = max(self._claimed.get(queue, 0), sent_at)
        self.messages |= {
            text: (queue or _UNSENT, commit.now) for text, queue in commit.messages.items()
        }
        self.drop_messages(commit.ended_messages)
        for push in commit.pushes:
            self.push(push)

    def renew(self, renewals: Sequence[Renewal]) -> list[str | None]:
        return [self._renew(*each) for each in renewals]

    def _renew(
        self, run_id: str, lease: str, length: int, progress: bytes | None = None
    ) -> str | None:
        with self._lock:
            run = self._runs.get(run_id)
            if run is None or lease not in run.leases:
                return None
            run.leases[lease], run.progress = self.now() + length, progress or run.progress
            run.revision += 1
            return run.head

    def take_due(self, lease: int, *, runs: int, messages: int) -> DueWork:
        with self._lock:
            now = self.now()
            self._note_time(now)
            if now - self._pulse > lease / 2:
                self._calm = max(self._calm, now + lease)
            if now - self._pulse > lease / 10:
                self._pulse = now
            due = sorted((at, run_id) for run_id, at in self.timers.items() if at <= now)
            taken = [run_id for _, run_id in due[:runs]]
            owed = self._mail_before(_UNSENT, now + 1, messages)
            self.timers |= dict.fromkeys(taken, now + lease // 4)
            self.messages |= dict.fromkeys(owed, (_UNSENT, now + lease // 4))
            return DueWork(now, self._calm, taken, owed)

    def listen(self, topics: Collection[str]) -> set[str]:
        with self._lock:
            now = self.now()
            self._topics |= dict.fromkeys(topics, now)
            return {topic for topic, at in self._topics.items() if at >= now - TOPIC_MEMORY}

    def _mail_before(self, queue: str, before: int, limit: int) -> list[bytes]:
        found = (
            (at, text) for text, (on, at) in self.messages.items() if on == queue and at < before
        )
        return [text for _, text in sorted(found)[:limit]]

    def mark_sent(self, messages: Mapping[bytes, str], now: int) -> None:
        with self._lock:
            self.messages |= {
                text: (queue, now) for text, queue in messages.items() if text in self.messages
            }

    def drop_messages(self, messages: Collection[bytes]) -> None:
        with self._lock:
            for text in messages:
                self.messages.pop(text, None)
                self._resends.pop(text, None)
                self._misses.pop(text, None)

    def announce(self, note: bytes, lasts: int) -> None:
        self._workers[note] = self.now() + lasts

    def workers(self) -> list[bytes]:
        return [note for note, until in self._workers.items() if until > self.now()]

    def put_back(
        self, message: bytes, code: str, workers: Collection[tuple[str, str]], lease: int
    ) -> bool:
        with self._lock:
            if message not in self.messages or (queue := self.messages[message][0]) == _UNSENT:
                return message in self.messages
            tried = [*self._misses.get(message, ()), code]
            if not any(on == queue and other not in tried for on, other in workers):
                return False
            self._misses[message] = tried
            self.messages[message] = (_UNSENT, self.now() + min(len(tried), 10) * lease // 10)
            return True

    def waiting_queues(self) -> dict[str, int]:
        with self._lock:
            return {
                queue: self._claimed.get(queue, 0) for queue, _ in self.messages.values() if queue
            }

    def take_lost(self, queue: str, sent_before: int, lease: int, limit: int) -> list[bytes]:
        with self._lock:
            lost = self._mail_before(queue, sent_before, limit)
            for text in lost:
                times = self._resends[text] = self._resends.get(text, 0) + 1
                self.messages[text] = (queue, self.now() + (2 ** (min(times, 5) - 1) - 1) * lease)
            return lost

    def close(self) -> None:
        """There is nothing to release."""
