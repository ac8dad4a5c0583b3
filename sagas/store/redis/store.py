"""The Redis store. Python decides, Lua commits: nothing here holds any policy."""

from collections.abc import Collection, Mapping, Sequence
from functools import partial
from itertools import chain
from typing import Any

import redis

from sagas.core.enums import Status
from sagas.core.errors import NotDurable, StoreFull, StoreUnavailable
from sagas.engine.ports import (
    PAGE_BYTES,
    PAGE_ITEMS,
    TOPIC_MEMORY,
    WHOLE_RUN_BYTES,
    CarriedTime,
    Commit,
    CommitResult,
    DueWork,
    Durability,
    MustHold,
    Renewal,
    StoredRun,
    Time,
)
from sagas.engine.snapshot import CARRIED_SECONDS
from sagas.engine.yielding import in_thread, off_loop
from sagas.store.clock import ClockReading, SteadyClock, elapsed
from sagas.store.redis import scripts
from sagas.store.redis.client import ClockTrip, StoreClient
from sagas.store.redis.durability import ServerWatch
from sagas.store.redis.keys import Keys
from sagas.store.redis.tombstones import Tombstones

PAGE = 200
ENDED = tuple(status.value for status in Status if status.ended)
_FIXED_KEYS, _NEW_RUN_KEYS = 14, 4
_RESULTS = {result.value.encode(): result for result in CommitResult}


class RedisStore(StoreClient):
    def __init__(
        self,
        url: str,
        namespace: str,
        *,
        min_replicas: int = 0,
        durability: Durability = "verify",
        options: Mapping[str, Any] | None = None,
    ) -> None:
        super().__init__(url, namespace, min_replicas, options)
        self.watch = ServerWatch(self, durability)
        self.tombstones = Tombstones(self)
        self._clock = SteadyClock(self._read_clock, self._set_skew)
        self._checked: tuple[ClockTrip, Time] | None = None

    def now(self) -> int:
        return self.time().now

    def time(self) -> Time:
        return self._clock.read()

    def carried_time(self) -> CarriedTime | None:
        trip, checked = self._carried, self._checked
        if trip is None or elapsed() - trip.asked >= CARRIED_SECONDS:
            return None
        if checked is None or checked[0] is not trip:
            known = self._clock.plain(ClockReading(*trip.reply), trip.asked, trip.heard)
            if known is None:
                return None
            checked = self._checked = trip, known
        now = elapsed()
        return CarriedTime(checked[1], now - trip.asked, now - trip.heard)

    def wall_clock(self) -> int:
        """The server's own time, read with no script."""
        with self._reaching():
            seconds, microseconds = self._send(("TIME",))
        return int(seconds) * 1000 + int(microseconds) // 1000

    def _read_clock(self) -> ClockReading:
        return ClockReading(*self._run(scripts.READ_CLOCK, [self.keys.server]))

    def _set_skew(self, old: int, new: int) -> bool:
        try:
            return bool(self._run(scripts.SET_SKEW, [self.keys.server], old, new))
        except StoreUnavailable:
            # A user who may only read must still be able to.
            return False

    def load(
        self, run_id: str, steps: Collection[str] | None = (), *, payloads: bool = True
    ) -> StoredRun | None:
        k = self.keys
        keys = (k.run(run_id), k.journal(run_id), k.leases(run_id), k.server)
        limit = PAGE_BYTES if steps is None else WHOLE_RUN_BYTES
        while True:
            asked = self._clock.monotonic()
            reply = self._run(scripts.LOAD, keys, limit, *(steps or ()))
            if reply is None:
                return None
            if isinstance(reply, bytes):
                self._erase(run_id, reply)
                continue
            now, skew = self._clock.check(ClockReading(*reply[0]), asked)
            if len(reply) > 1:
                break
            if tombstone := self.tombstones.at(run_id):
                return self.tombstones.load(tombstone, now)
        _, entries, whole, leases, flat = reply
        fields = _pairs(flat)
        if steps is None and not whole and (every := self._scan(run_id, fields["head"], payloads)):
            # The revision must be the first reading's, as the leases are: a renewal moves both.
            fields, whole = every | fields, True
        return StoredRun(
            now=now,
            skew=skew,
            format=int(fields["format"]),
            revision=int(fields["revision"]),
            head=fields["head"].decode(),
            status=fields["status"].decode(),
            entries=entries,
            header=fields["header"],
            steps={name[2:]: text for name, text in fields.items() if name[:2] == "s:"},
            payloads={name[2:]: text for name, text in fields.items() if name[:2] == "p:"},
            leases={name: int(until) for name, until in _pairs(leases).items()},
            complete=bool(whole),
            progress=fields.get("progress"),
        )

    def _scan(self, run_id: str, head: bytes, payloads: bool) -> dict[str, bytes] | None:
        """Read a large run's fields in pages. Returns `None` if the run changes meanwhile."""
        keys, cursor, fields = [self.keys.run(run_id)], b"0", dict[str, bytes]()
        while page := self._run(scripts.LOAD_PAGE, keys, head, cursor, PAGE_BYTES, 1 - payloads):
            cursor, count, flat = page
            fields |= _pairs(flat)
            if cursor == b"0":
                # After a failover, the cursor may have skipped some.
                wanted = {name: text for name, text in fields.items() if payloads or text}
                return wanted if len(fields) == count else None
        return None

    def _erase(self, run_id: str, erasing: bytes) -> None:
        """Erase a large run's payloads in pages.

        It ends when a whole pass finds nothing, since a failover can make a cursor skip.
        """
        keys, cursor, found = [self.keys.run(run_id)], b"0", 0
        while page := self._run(scripts.ERASE_PAGE, keys, erasing, cursor, PAGE_BYTES):
            cursor, found = page[0], found + page[1]
            if cursor == b"0":
                cursor, found = b"0" if found else b"", 0

    def payloads(self, run_id: str, refs: Collection[str]) -> dict[str, bytes]:
        keys, wanted, found = [self.keys.run(run_id)], list(refs), list[bytes | None]()
        while len(found) < len(wanted):
            page = wanted[len(found) : len(found) + PAGE_ITEMS]
            if more := self._run(scripts.LOAD_PAYLOADS, keys, PAGE_BYTES, *page):
                found += more
            elif tombstone := self.tombstones.at(run_id):
                found = list(map(self.tombstones.copy(tombstone).payloads.get, wanted))
        return {ref: text for ref, text in zip(wanted, found, strict=True) if text is not None}

    def journal(self, run_id: str, entries: int, skip: int = 0) -> list[bytes]:
        key, found = self.keys.journal(run_id), list[bytes]()
        while (first := skip + len(found)) < entries:
            last = min(first + PAGE_ITEMS, entries) - 1
            if page := self.read("LRANGE", key, first, last):
                found += page
                continue
            if not self._has_entry(run_id, first):
                break
            if tombstone := self.tombstones.at(run_id):
                return self.tombstones.copy(tombstone).journal[skip:entries]
        return found

    @off_loop
    def _has_entry(self, run_id: str, number: int) -> bool:
        """Whether the journal has it, here or in the archive."""
        with self._reaching(), self.client.pipeline() as pipeline:
            pipeline.hexists(self.keys.run(run_id), "digest")
            return any(pipeline.lindex(self.keys.journal(run_id), number).execute())

    def plan(self, plan_hash: str) -> bytes | None:
        text: bytes | None = self.read("HGET", self.keys.plans, plan_hash)
        archive = self.tombstones.archive
        return in_thread(partial(archive.plan, plan_hash)) if text is None and archive else text

    def status(self, run_id: str) -> str | None:
        status = self.read("HGET", self.keys.run(run_id), "status")
        return status.decode() if status else None

    def find(self, key: str) -> tuple[str, str] | None:
        found = self.read("HGET", self.keys.starts, key)
        if found is None:
            return None
        run_id, fingerprint = found.decode().split()
        return run_id, fingerprint

    def find_call(self, key: str) -> str | None:
        found: bytes | None = self.read("HGET", self.keys.calls, key)
        return found.decode() if found else None

    def page(self, status: str | None, saga: str | None, before: str | None) -> list[str]:
        index = self.keys.status(status) if status else self.keys.saga(saga) if saga else None
        while True:
            start = f"({before}" if before else "+"
            ids = self.command(
                "ZREVRANGEBYLEX", index or self.keys.all, start, "-", "LIMIT", 0, PAGE
            )
            if not (ids and status and saga):
                return [run_id.decode() for run_id in ids]
            scores = self.command("ZMSCORE", self.keys.saga(saga), *ids)
            if both := [i.decode() for i, s in zip(ids, scores, strict=True) if s is not None]:
                return both
            before = ids[-1].decode()

    def commit(self, commit: Commit) -> CommitResult:
        if commit.new_run:
            self._admit([commit])
        return self._commit(commit)

    def commit_all(self, commits: Sequence[Commit]) -> list[CommitResult]:
        self._admit(commits)
        if self.min_replicas or len(commits) < 2:
            return [self._commit(commit) for commit in commits]
        # The first sees to it that Redis has the script and the plan.
        first, rest, commands = self._commit(commits[0]), commits[1:], []
        server = self._server_for(rest)
        for commit in rest:
            keys, args = commit_keys(self.keys, commit), commit_args(commit, server, b"")
            commands.append(self._by_hash(scripts.COMMIT, keys, *args))
        with self._reaching():
            replies = zip(rest, self._plain.send_all(commands), strict=True)
        return [first, *(_RESULTS.get(reply) or self._commit(commit) for commit, reply in replies)]

    def _commit(self, commit: Commit) -> CommitResult:
        keys, plan = commit_keys(self.keys, commit), b""
        wait = commit.replicate and self.min_replicas > 0
        # Erasing frees memory, so a full Redis must take it.
        script = scripts.COMMIT_WHEN_FULL if commit.erase else scripts.COMMIT
        while True:
            args = commit_args(commit, self._server_for([commit]), plan)
            reply = self._run(script, keys, *args, wait=wait)
            if result := _RESULTS.get(reply):
                if commit.erase:
                    self._erase(commit.run_id, erasing(commit).encode())
                return result
            if reply == b"removed":
                self.tombstones.restore(commit.run_id)
            elif reply == b"no_plan" and commit.new_run:
                plan = commit.new_run.plan
            elif reply == b"unchecked":
                self.watch.check()
            else:
                raise MustHold(reply.decode().removeprefix("hold "))

    def _server_for(self, commits: Sequence[Commit]) -> str:
        """The id of the checked server. Only starts and claims need it to be durable."""
        if commits[0].leases or any(commit.new_run or commit.leases for commit in commits):
            try:
                self.watch.require_durable()
            except NotDurable:
                if not self._are_repeats(commits):
                    raise
        return self.watch.server

    def _admit(self, commits: Sequence[Commit]) -> None:
        """Refuse new runs when Redis is nearly full."""
        try:
            self.watch.require_room([commit.size for commit in commits if commit.new_run])
        except StoreFull:
            if not self._are_repeats(commits):
                raise

    def _are_repeats(self, commits: Sequence[Commit]) -> bool:
        """Whether all were made before. To refuse one of those would say that it never was."""
        return all(map(self._is_repeat, commits))

    def _is_repeat(self, commit: Commit) -> bool:
        """A start whose key is taken, as when a session is joined, or one whose reply was lost."""
        if commit.new_run and commit.new_run.key:
            return self.find(commit.new_run.key) is not None
        journal = self.keys.journal(commit.run_id)
        return bool(self.command("LINDEX", journal, commit.entries) == commit.entry)

    def holders(self, locks: Sequence[str], rank: int = 0) -> list[str | None]:
        heads = self._run(scripts.HOLDERS, [self.keys.lock(lock) for lock in locks], rank)
        return [head.decode() or None for head in heads]

    def ranks(self, run_id: str, queues: Sequence[str]) -> list[int | None]:
        ranks = self._run(scripts.RANKS, [self.keys.lock(name) for name in queues], run_id)
        return [None if rank < 0 else rank for rank in ranks]

    def renew(self, renewals: Sequence[Renewal]) -> list[str | None]:
        k, now, calls = self.keys, self.now(), []
        for run_id, lease, length, progress in renewals:
            keys, shown = (
                (k.run(run_id), k.leases(run_id), k.server),
                [progress] if progress else [],
            )
            calls.append((keys, (lease, now + length, now, *shown)))
        with self._reaching():
            replies = self._plain.send_all(
                [self._by_hash(scripts.RENEW, c[0], *c[1]) for c in calls]
            )
        for number, (keys, args) in enumerate(calls):
            if isinstance(replies[number], redis.exceptions.NoScriptError):
                replies[number] = self._run(scripts.RENEW, keys, *args)
        refusals = [reply for reply in replies if isinstance(reply, Exception)]
        if refusals and len(refusals) == len(replies):
            raise self._unavailable(refusals[0]) from refusals[0]
        # One that alone was refused is not known to be lost, so it is tried again in its turn.
        return [head.decode() if isinstance(head, bytes) else head and "" for head in replies]

    def take_due(self, lease: int, *, runs: int, messages: int) -> DueWork:
        if runs:
            self.watch.keep()
        keys = (self.keys.timers, self.keys.messages, self.keys.pulse, self.keys.server)
        now = self.now()
        calm, taken, owed = self._run(scripts.TAKE_DUE, keys, lease, runs, messages, now)
        return DueWork(now, calm, [run_id.decode() for run_id in taken], owed)

    def listen(self, topics: Collection[str]) -> set[str]:
        heard = self._run(scripts.LISTEN, [self.keys.topics], TOPIC_MEMORY, self.now(), *topics)
        return {topic.decode() for topic in heard}

    def mark_sent(self, messages: Mapping[bytes, str], now: int) -> None:
        keys = (self.keys.messages, self.keys.queues)
        self._run(scripts.MARK_SENT, keys, now, *chain.from_iterable(messages.items()))

    @off_loop
    def drop_messages(self, messages: Collection[bytes]) -> None:
        if not messages:
            return
        with self._reaching(), self.client.pipeline() as pipeline:
            pipeline.zrem(self.keys.messages, *messages).hdel(
                self.keys.resends, *messages
            ).execute()

    def waiting_queues(self) -> dict[str, int]:
        keys = (self.keys.messages, self.keys.queues, self.keys.claimed)
        return {name.decode(): at for name, _, at in self._run(scripts.WAITING_QUEUES, keys)}

    def take_lost(self, queue: str, sent_before: int, lease: int, limit: int) -> list[bytes]:
        if self.watch.refusal:
            # No worker would claim them, and each sending makes the next wait longer.
            return []
        keys = (self.keys.messages, self.keys.resends, self.keys.queues)
        return list(
            self._run(scripts.TAKE_LOST, keys, queue, sent_before, lease, limit, self.now())
        )

    def announce(self, note: bytes, lasts: int) -> None:
        self._run(scripts.ANNOUNCE, [self.keys.workers], note, lasts, self.now())

    def workers(self) -> list[bytes]:
        return list(self.command("ZRANGEBYSCORE", self.keys.workers, f"({self.now()}", "+inf"))

    def put_back(
        self, message: bytes, code: str, workers: Collection[tuple[str, str]], lease: int
    ) -> bool:
        keys = (self.keys.messages, self.keys.resends, self.keys.queues)
        args = (message, code, self.now(), lease, *chain.from_iterable(workers))
        return bool(self._run(scripts.PUT_BACK, keys, *args))

    def archive_backlog(self) -> int:
        """How many ended runs the archive has yet to copy. With no archive, that is all."""
        with self._reaching(), self.client.pipeline() as pipeline:
            for key in (self.keys.copied, *map(self.keys.status, ENDED)):
                pipeline.zcard(key)
            copied, *ended = pipeline.execute()
        return max(int(sum(ended) - copied), 0)


def _pairs(flat: list[bytes]) -> dict[str, bytes]:
    return {name.decode(): value for name, value in zip(flat[::2], flat[1::2], strict=True)}


def commit_keys(k: Keys, commit: Commit) -> list[str]:
    """The KEYS of `commit.lua`."""
    run_id = commit.run_id
    keys = [k.run(run_id), k.journal(run_id), k.leases(run_id), k.timers, k.messages, k.resends]
    keys += (k.claimed, k.status(commit.previous_status), k.status(commit.status), k.queues)
    keys += (k.counts, k.uncopied, k.copied, k.server)
    if commit.new_run:
        keys += (k.plans, k.starts, k.all, k.saga(commit.new_run.saga))
    if commit.calls:
        keys.append(k.calls)
    if commit.limit:
        keys.append(k.sizes)
    for push in commit.pushes:
        keys.append(push.destination)
    keys += map(k.lock, commit.locks)
    if commit.limit:
        keys.append(k.lock(commit.limit[0]))
    return keys


def commit_args(commit: Commit, server: str, plan: bytes) -> list[Any]:
    """The ARGV of `commit.lua`, whose header says what each name means."""
    values: list[Any] = [
        *("run_id", commit.run_id, "revision", commit.revision, "head", commit.previous_head),
        *("entries", commit.entries, "now", commit.now, "server", server),
    ]
    if commit.entry:
        values += ("entry", commit.entry, "size", commit.size)
    if commit.wake_at is not None:
        values += ("timer", commit.wake_at)
    if commit.claimed:
        values += ("claimed_queue", commit.claimed[0], "claimed_sent_at", commit.claimed[1])
    if new := commit.new_run:
        values += ("plan_hash", new.plan_hash, "plan", plan)
        if new.key:
            values += ("start_key", new.key, "fingerprint", new.fingerprint)
    if commit.locking:
        values += ("locking", commit.locking, "locks", len(commit.locks) + bool(commit.limit))
    next_key = _FIXED_KEYS + 1 + _NEW_RUN_KEYS * bool(commit.new_run)
    if commit.calls:
        values += ("calls_key", next_key)
    if commit.limit:
        values += ("limit", commit.limit[1], "sizes_key", next_key + bool(commit.calls))
    if commit.polls:
        values += ("moves_polls", 1)
    if commit.erase:
        values += ("erasing", erasing(commit))
    if commit.to_archive:
        values += ("to_archive", 1)
    if commit.settles:
        values += ("publish", commit.status)
    if commit.allows_for_loss:
        values += ("allows_for_loss", 1)
    args = [len(values), *values]
    if commit.entry:
        args += ("fields", len(fields := _fields(commit)), *fields)
    if times := commit.leases | commit.polls:
        args += ("leases", 2 * len(times), *chain.from_iterable(times.items()))
    if calls := commit.calls:
        args += ("calls", 2 * len(calls), *chain.from_iterable(calls.items()))
    if commit.ended_leases:
        args += ("ended_leases", len(commit.ended_leases), *commit.ended_leases)
    if commit.messages:
        args += ("messages", 2 * len(commit.messages))
        for text, queue in commit.messages.items():
            args += (text, queue or "")
    if commit.ended_messages:
        args += ("ended_messages", len(commit.ended_messages), *commit.ended_messages)
    if commit.counts:
        args += ("counters", len(commit.counts), *commit.counts)
    if commit.pushes:
        args += ("pushes", len(commit.pushes), *(push.content for push in commit.pushes))
    return args


def erasing(commit: Commit) -> str:
    """Names an erasure, and the payloads that it spares."""
    return " ".join((commit.head, *(f"p:{ref}" for ref in commit.payloads)))


def _fields(commit: Commit) -> list[Any]:
    """The fields of the run's hash that the commit sets, each before its value."""
    fields: list[Any] = ["format", commit.format, "revision", commit.revision + 1]
    fields += ("head", commit.head, "status", commit.status, "header", commit.header)
    fields += ("active", "\n".join(commit.active))
    for name, text in commit.steps.items():
        fields += ("s:" + name, text)
    for name, text in commit.payloads.items():
        fields += ("p:" + name, text)
    if commit.recent and not commit.to_archive:
        steps, refs = commit.recent
        names = [f"s:{step_id}" for step_id in steps] + [f"p:{ref}" for ref in refs]
        fields += ("recent", "\n".join(names))
    return fields
