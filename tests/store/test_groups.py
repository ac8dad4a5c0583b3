"""Group commit, and the checks that callers share, on a real Redis."""

import asyncio
import math
import os
import signal
import subprocess
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from functools import partial
from typing import Any

import pytest
import redis
from msgspec.structs import replace

from sagas.core.errors import NotDurable, StoreUnavailable
from sagas.engine.background_work import errors_behind
from sagas.engine.ports import Commit, CommitResult, NotReplicated, Renewal
from sagas.engine.yielding import in_greenlet
from sagas.store.redis import durability, round_trips
from sagas.store.redis.local import LocalRedis
from sagas.store.redis.round_trips import RoundTrips
from sagas.store.redis.store import RedisStore
from tests.matrix.link import Link
from tests.store.commits import DURABLE, Start, draft, eventually, put

COMMITTED, STALE = CommitResult.COMMITTED, CommitResult.STALE
Calls = Sequence[Callable[[], Any]]
STUCK_SECONDS = round_trips._STUCK_SECONDS


@pytest.fixture(autouse=True)
def _unhurried(monkeypatch: pytest.MonkeyPatch) -> None:
    """So that what shares a trip does not depend on the machine's load."""
    monkeypatch.setattr(round_trips, "_STUCK_SECONDS", math.inf)
    monkeypatch.setattr(durability, "FRESH_SECONDS", math.inf)


def outcome(call: Callable[[], Any]) -> Any:
    try:
        return call()
    except Exception as error:
        return error


def in_greenlets(calls: Calls) -> list[Any]:
    async def main() -> list[Any]:
        return await asyncio.gather(*(in_greenlet(partial(outcome, call)) for call in calls))

    return asyncio.run(main())


def in_threads(calls: Calls) -> list[Any]:
    with ThreadPoolExecutor(len(calls)) as threads:
        return list(threads.map(outcome, calls))


@contextmanager
def held_up(
    trips: RoundTrips, count: int, then: Callable[[], object] = lambda: None
) -> Iterator[list[int]]:
    """Keep the sender busy until so many requests wait. Gives the sizes of the later trips."""
    real, sizes, busy = trips._exchange, list[int](), threading.Event()

    def exchange(line: Any, group: list[Any], *, with_clock: bool) -> None:
        if busy.is_set():
            sizes.append(len(group))
        else:
            busy.set()
            eventually(lambda: line.waiting.qsize() >= count)
            then()
            return
        real(line, group, with_clock=with_clock)

    with pytest.MonkeyPatch.context() as patch, ThreadPoolExecutor(1) as first:
        patch.setattr(trips, "_exchange", exchange)
        first.submit(in_greenlets, [partial(trips.send_all, [("PING",)])])
        assert busy.wait(30)
        yield sizes


def next_commits(store: RedisStore, count: int, **changes: Any) -> list[Commit]:
    for number in range(count):
        put(store, f"r{number}")
    # Each new connection calls for a check of the server.
    eventually(lambda: store.watch.require_durable() or not store.watch._is_stale())
    return [draft(store, f"r{number}", **changes) for number in range(count)]


def committing(store: RedisStore, commits: Sequence[Commit]) -> Calls:
    return [partial(store.commit, commit) for commit in commits]


def are_stored(store: RedisStore, commits: Sequence[Commit]) -> list[bool]:
    return [store.journal(each.run_id, 9)[1:] == [each.entry] for each in commits]


@pytest.mark.parametrize("at_once", [in_greenlets, in_threads])
def test_commits_that_are_ready_share_a_trip_and_each_has_its_own_answer(
    on_redis: RedisStore, at_once: Callable[[Calls], list[Any]]
) -> None:
    commits = next_commits(on_redis, 20)
    commits[7] = replace(commits[7], previous_head="another")
    with held_up(on_redis._plain, 20) as sizes:
        results = at_once(committing(on_redis, commits))
    assert (sizes, results) == ([20], [COMMITTED] * 7 + [STALE] + [COMMITTED] * 12)
    assert are_stored(on_redis, commits) == [result is COMMITTED for result in results]


def test_under_gevent_commits_share_a_trip_and_a_fork_sends_none_of_them(
    server: LocalRedis, pytestconfig: pytest.Config
) -> None:
    command = [sys.executable, "-m", "tests.store.greenlets", server.url]
    said = subprocess.check_output(command, cwd=pytestconfig.rootpath, text=True, timeout=60)
    assert said.splitlines() == ["child: 0 committed", "parent: 10 committed in trips of [10]"]


def test_renewals_share_a_trip(on_redis: RedisStore) -> None:
    heads = [put(on_redis, f"r{number}", leases={"l": 1}).head for number in range(20)]
    renewals = [Renewal(f"r{number}", "l", 60_000) for number in range(21)]
    on_redis.renew(renewals[:1])
    with held_up(on_redis._plain, 1) as sizes:
        assert on_redis.renew(renewals) == [*heads, None]
    # One reads the clock.
    assert sizes == [1, 1]


def test_a_full_redis_refuses_only_those_of_a_trip_that_need_room(on_redis: RedisStore) -> None:
    needs_room, erases = next_commits(on_redis, 2)
    put(on_redis, "other")
    put(on_redis, "other", erase=True)
    calls = committing(on_redis, [needs_room, replace(erases, erase=True)])
    on_redis.client.config_set("maxmemory", 1)
    try:
        with held_up(on_redis._plain, 3) as sizes:
            refusal, *others = in_greenlets([*calls, partial(on_redis.status, "r0")])
    finally:
        on_redis.client.config_set("maxmemory", 0)
    assert (sizes[0], others) == (3, [COMMITTED, "running"])
    assert isinstance(refusal, StoreUnavailable)
    assert "maxmemory" in str(refusal)
    assert are_stored(on_redis, [needs_room, erases]) == [False, True]


def test_an_acl_refuses_only_its_own_command_of_a_trip(start: Start) -> None:
    port = start(*DURABLE, "user ada on >pw ~sagas:* &* +@all")
    with closing(RedisStore(f"redis://ada:pw@127.0.0.1:{port}", "n")) as store:
        first, last = committing(store, commits := next_commits(store, 2))
        with held_up(store._plain, 3) as sizes:
            results = in_greenlets([first, partial(store.read, "GET", "theirs"), last])
        assert (sizes, results[::2]) == ([3], [COMMITTED] * 2)
        assert isinstance(results[1].__cause__, redis.exceptions.NoPermissionError)
        assert all(are_stored(store, commits))


def test_a_trip_whose_scripts_were_flushed_is_sent_again(on_redis: RedisStore) -> None:
    commits = next_commits(on_redis, 5)
    with held_up(on_redis._plain, 5, on_redis.client.script_flush):
        assert in_greenlets(committing(on_redis, commits)) == [COMMITTED] * 5
    assert all(are_stored(on_redis, commits))


def test_a_caller_that_is_interrupted_fails_no_other(on_redis: RedisStore) -> None:
    def interrupt(*_: object) -> None:
        interrupted.set()
        raise TimeoutError

    def send_signal() -> None:
        signal.pthread_kill(main, signal.SIGUSR1)
        assert interrupted.wait(30)

    mine, *theirs = next_commits(on_redis, 5)
    interrupted, main = threading.Event(), threading.get_ident()
    earlier = signal.signal(signal.SIGUSR1, interrupt)
    try:
        with held_up(on_redis._plain, 5, send_signal), ThreadPoolExecutor(1) as thread:
            others = thread.submit(in_threads, committing(on_redis, theirs))
            with pytest.raises(StoreUnavailable):
                on_redis.commit(mine)
            assert others.result() == [COMMITTED] * 4
    finally:
        signal.signal(signal.SIGUSR1, earlier)
    assert on_redis.commit(mine) is COMMITTED
    assert all(are_stored(on_redis, [mine, *theirs]))


@pytest.fixture
def linked(server: LocalRedis, on_redis: RedisStore) -> Iterator[tuple[Link, RedisStore]]:
    with Link(int(server.url.rpartition(":")[2].partition("/")[0])) as link:
        url = f"redis://127.0.0.1:{link.port}/0?socket_timeout=1"
        with closing(RedisStore(url, on_redis.keys.namespace)) as store:
            yield link, store


def test_when_a_trips_reply_is_lost_each_commit_is_made_once(
    linked: tuple[Link, RedisStore],
) -> None:
    link, store = linked
    calls = committing(store, commits := next_commits(store, 5))
    link.lose_reply_to(commits[2].entry)
    with held_up(store._plain, 5):
        assert {type(result) for result in in_greenlets(calls)} == {StoreUnavailable}
    assert all(are_stored(store, commits))
    assert in_greenlets(calls) == [COMMITTED] * 5
    assert all(are_stored(store, commits))


@pytest.mark.parametrize("shared", ["trip", "check"])
def test_a_failure_that_callers_share_shows_none_the_error_that_another_was_handling(
    linked: tuple[Link, RedisStore], shared: str
) -> None:
    link, store = linked
    calls = committing(store, next_commits(store, 5))

    def while_handling(number: int) -> None:
        try:
            raise PermissionError(f"the token of tenant {number}")
        except PermissionError:
            calls[number]() if shared == "trip" else store.watch.check()

    link.silence()
    errors = in_greenlets([partial(while_handling, number) for number in range(5)])
    for number, error in enumerate(errors):
        assert isinstance(error, StoreUnavailable)
        seen = {str(each) for each in errors_behind(error) if isinstance(each, PermissionError)}
        assert seen == {f"the token of tenant {number}"}


def test_on_a_silent_link_a_long_queue_does_not_time_out_in_turns(
    linked: tuple[Link, RedisStore], monkeypatch: pytest.MonkeyPatch
) -> None:
    link, store = linked
    calls = committing(store, commits := next_commits(store, 10))
    monkeypatch.setattr(round_trips, "_MOST_COMMANDS", 1)
    with held_up(store._plain, 10, link.silence) as sizes:
        assert {type(result) for result in in_greenlets(calls)} == {StoreUnavailable}
    assert sizes == [1, 1]
    link.mend()
    assert in_greenlets(calls) == [COMMITTED] * 10
    assert all(are_stored(store, commits))


def test_a_renewal_does_not_wait_behind_a_trip_that_is_stuck(
    on_redis: RedisStore, monkeypatch: pytest.MonkeyPatch
) -> None:
    monkeypatch.setattr(round_trips, "_STUCK_SECONDS", STUCK_SECONDS)
    head, renewed = put(on_redis, leases={"l": 1}).head, threading.Event()
    with held_up(on_redis._plain, 0, partial(renewed.wait, 30)):
        line = on_redis._plain._line.get()
        eventually(lambda: not line.is_busy)
        assert on_redis.renew([Renewal("r", "l", 60_000)]) == [head]
        assert line.under_way
        renewed.set()


def test_a_fork_sends_its_own_commits_and_none_of_its_parents(on_redis: RedisStore) -> None:
    childs, *parents = next_commits(on_redis, 4)

    def fork() -> None:
        if not (child := os.fork()):
            results = outcome(lambda: in_greenlets(committing(on_redis, [childs])))
            os._exit(results != [COMMITTED])
        seen.append(os.waitpid(child, 0)[1])
        with closing(RedisStore(on_redis.address, on_redis.keys.namespace)) as other:
            seen.append(are_stored(other, [childs, *parents]))

    seen: list[object] = []
    with held_up(on_redis._plain, 3, fork):
        assert in_greenlets(committing(on_redis, parents)) == [COMMITTED] * 3
    assert seen == [0, [True, False, False, False]]


def test_the_sender_ends_when_idle_and_comes_back(
    on_redis: RedisStore, monkeypatch: pytest.MonkeyPatch
) -> None:
    monkeypatch.setattr(round_trips, "_LINGER_SECONDS", 0.001)
    others = set(threading.enumerate())
    for _ in range(100):
        assert in_greenlets([partial(on_redis.status, "r")]) == [None]
    eventually(lambda: set(threading.enumerate()) <= others)
    assert in_greenlets([partial(on_redis.status, "r")]) == [None]


@pytest.mark.parametrize("under_sentinel", [False, True])
def test_no_claim_of_a_trip_is_acknowledged_until_a_replica_has_it(
    start: Start, under_sentinel: bool
) -> None:
    port = start(*DURABLE, "repl-diskless-sync-delay 0")
    replica = redis.Redis(port=start(f"replicaof 127.0.0.1 {port}", "appendfilename replica"))
    url = f"redis://127.0.0.1:{port}"
    if under_sentinel:
        watcher = start(f"sentinel monitor m 127.0.0.1 {port} 1", sentinel=True)
        url = f"sentinel://127.0.0.1:{watcher}?master_name=m"
    with closing(replica), closing(RedisStore(url, "n", min_replicas=1)) as store:
        eventually(lambda: store.client.set("k", 1) and store.client.wait(1, 100))
        commits = next_commits(store, 6, replicate=True)
        commits[5] = replace(commits[5], previous_head="another")
        calls, pid = committing(store, commits), replica.info()["process_id"]
        os.kill(pid, signal.SIGSTOP)
        with held_up(store._replicated, 6) as sizes:
            *claims, stale = in_greenlets(calls)
        os.kill(pid, signal.SIGCONT)
        assert (sizes, {type(claim) for claim in claims}, stale) == ([6], {NotReplicated}, STALE)

        def commit_and_look(commit: Commit) -> object:
            return store.commit(commit), replica.llen(store.keys.journal(commit.run_id))

        commits = [draft(store, f"r{number}", replicate=True) for number in range(5)]
        with held_up(store._replicated, 5) as sizes:
            results = in_greenlets([partial(commit_and_look, commit) for commit in commits])
        assert (sizes, results) == ([5], [(COMMITTED, 3)] * 5)


def test_no_claim_of_a_trip_is_acknowledged_unless_sentinel_vouches(start: Start) -> None:
    port = start(*DURABLE, "repl-diskless-sync-delay 0")
    start(f"replicaof 127.0.0.1 {port}")
    watcher = start(f"sentinel monitor m 127.0.0.1 {port} 1", sentinel=True)
    url = f"sentinel://127.0.0.1:{watcher}?master_name=m"
    with closing(RedisStore(url, "n", min_replicas=1)) as store, redis.Redis(port=watcher) as it:
        eventually(lambda: store.client.set("k", 1) and store.client.wait(1, 100))
        calls = committing(store, next_commits(store, 4, replicate=True))
        with held_up(store._replicated, 4, partial(it.sentinel_remove, "m")):
            results = in_greenlets(calls)
    assert all("only 0 of 1 Sentinels" in str(result) for result in results), results


@pytest.mark.parametrize("at_once", [in_greenlets, in_threads])
@pytest.mark.parametrize("why", ["reconnected", "no allowance", "refused"])
def test_many_callers_share_a_check_of_the_server(
    on_redis: RedisStore,
    monkeypatch: pytest.MonkeyPatch,
    at_once: Callable[[Calls], list[Any]],
    why: str,
) -> None:
    watch, arrived, real = on_redis.watch, list[None](), on_redis.watch._read
    next_commits(on_redis, 1)

    def start_one() -> None:
        arrived.append(None)
        watch.require_durable()
        watch.require_room([1])

    def read() -> Any:
        eventually(lambda: len(arrived) == 100)
        reads.append(None)
        return real()

    reads: list[None] = []
    monkeypatch.setattr(watch, "_read", read)
    if why == "no allowance":
        watch._allowance = 0
    else:
        on_redis.connects += 1
    on_redis.client.config_set("appendfsync", "no" if why == "refused" else "always")
    try:
        results = at_once([start_one] * 100)
    finally:
        on_redis.client.config_set("appendfsync", "always")
    assert {type(result) for result in results} == {NotDurable if why == "refused" else type(None)}
    assert 1 <= len(reads) < 20
