"""Unless a test says otherwise, a waiter never looks of its own accord: it is woken, or hangs."""

import asyncio
import multiprocessing
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal

import pytest
import redis

from sagas import Client, Step, WaitTimeout
from sagas.api import waiting
from sagas.engine.yielding import off_loop
from sagas.store.redis import wakeups
from sagas.store.redis.local import LOOPBACK, LocalRedis
from tests.api.bank import QUEUES, Bank, Payment
from tests.api.processes import PATIENCE, ROOT, eventually, worker
from tests.matrix.servers import client, open_servers, url

SMALL = Payment(amount=Decimal(1))
NEVER = 3600
# Longer than a test's patience, since a wait looks once more as it runs out.
LIMIT = PATIENCE + 5


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with LocalRedis(tmp_path_factory.mktemp("waking")) as running:
        yield running


@pytest.fixture(autouse=True)
def _only_when_woken(monkeypatch):
    for name in ("_WATCHED_PAUSE", "_FIRST_PAUSE", "_LONGEST_PAUSE"):
        monkeypatch.setattr(waiting, name, NEVER)
    monkeypatch.setattr(waiting, "_TOO_YOUNG_TO_HAVE_SETTLED", 0)
    monkeypatch.setattr(wakeups, "_TICK", 0.01)
    monkeypatch.setattr(wakeups, "_LINGER", 0.02)
    before = subscribers()
    yield
    eventually(lambda: subscribers() <= before)


@pytest.fixture
def bank(server):
    """No worker serves it. A pause settles a run, and abandoning ends it."""
    bank = Bank(server.url)
    bank.redis.flushall()
    return bank


@pytest.fixture
def pool():
    with ThreadPoolExecutor(20) as threads:
        yield threads


def subscribers():
    return {thread for thread in threading.enumerate() if thread.name == "sagas-wakeups"}


def channels(bank):
    return bank.redis.pubsub_channels("sagas:*")


def spy(monkeypatch, run, then=lambda name: None):
    """The calls that read the store, each noted once it has its answer."""
    store, calls = run._backend.engine.store, []
    for name in ("load", "status", "payloads"):

        def noted(*args, name=name, call=getattr(store, name), **options):  # noqa: B008
            found = call(*args, **options)
            calls.append(name)
            then(name)
            return found

        monkeypatch.setattr(store, name, noted)
    return calls


def asleep(pool, monkeypatch, run, **options):
    """A wait that has subscribed, and taken its look after that."""
    calls = spy(monkeypatch, run)
    wait = pool.submit(run.wait, LIMIT, **options)
    eventually(lambda: "status" in calls)
    return wait, calls


def twin(address, run):
    return Client(address, namespace="bank").get(run.id)


def test_a_settled_run_costs_one_call_and_starts_nothing(bank, monkeypatch):
    run = bank.transfer.start(SMALL)
    report = run.pause()
    monkeypatch.setattr(wakeups.Wakeups, "watch", lambda *_: pytest.fail("it subscribed"))
    calls = spy(monkeypatch, run)
    assert (run.wait(), calls) == (report, ["load"])
    monkeypatch.setattr(run, "_id", bank.transfer.start(SMALL).id)
    with pytest.raises(WaitTimeout, match="still running"):
        run.wait(0)


def test_a_waiter_loads_its_run_only_once_it_is_where_it_should_be(bank, pool, monkeypatch):
    run = bank.transfer.start(SMALL)
    other = twin(bank.url, run)
    wait, calls = asleep(pool, monkeypatch, run, until="ended")
    other.pause()
    eventually(lambda: len(calls) == 3)
    ended = other.abandon()
    assert wait.result(PATIENCE) == ended
    assert calls == ["load", "status", "status", "load"]


@pytest.mark.parametrize("subscribed", [False, True])
def test_a_run_that_settles_between_looking_and_subscribing_is_not_missed(
    bank, pool, monkeypatch, subscribed
):
    run = bank.transfer.start(SMALL)
    other = twin(bank.url, run)
    if subscribed:
        earlier = run._backend.wakeups.watch(run.id)
        eventually(lambda: earlier.live)

    def settle(_):
        if len(calls) == 1:
            other.pause()
            assert not subscribed or eventually(earlier.take) == "paused"

    calls = spy(monkeypatch, run, settle)
    assert pool.submit(run.wait, LIMIT).result(PATIENCE).status == "paused"
    if subscribed:
        earlier.close()


@pytest.mark.parametrize("settled", [False, True])
def test_a_run_just_started_is_subscribed_to_before_any_look(bank, pool, monkeypatch, settled):
    monkeypatch.setattr(waiting, "_TOO_YOUNG_TO_HAVE_SETTLED", NEVER)
    run = bank.transfer.start(SMALL)
    other, staying = twin(bank.url, run), run._backend.wakeups.watch("another")
    eventually(lambda: staying.live)
    if settled:
        other.pause()
    wait, calls = asleep(pool, monkeypatch, run)
    if not settled:
        other.pause()
    assert (wait.result(PATIENCE).status, calls) == ("paused", ["status", "load"])
    staying.close()


def test_threads_and_coroutines_share_one_subscriber_which_then_goes(bank, pool):
    before = subscribers()
    runs = [bank.transfer.start(SMALL) for _ in range(8)]

    async def together():
        return await asyncio.gather(*(run.aio.wait(LIMIT) for run in runs[2:] * 10))

    waits = [pool.submit(run.wait, LIMIT) for run in runs[:4] * 3]
    gathered = pool.submit(asyncio.run, together())
    eventually(lambda: len(channels(bank)) == len(runs))
    [connection] = bank.redis.client_list("pubsub")
    assert len(subscribers() - before) == 1
    reports = [run.abandon() for run in runs]
    assert [wait.result(PATIENCE) for wait in waits] == reports[:4] * 3
    assert gathered.result(PATIENCE) == reports[2:] * 10
    eventually(lambda: connection["id"] not in [each["id"] for each in bank.redis.client_list()])


@pytest.mark.parametrize("ending", ["timeout", "cancelled asleep", "cancelled looking"])
def test_a_wait_that_is_given_up_unsubscribes(bank, monkeypatch, ending):
    run, release = bank.transfer.start(SMALL), threading.Event()
    staying = run._backend.wakeups.watch("another")
    held = ending == "cancelled looking"
    hold = off_loop(lambda: release.wait(PATIENCE))
    calls = spy(monkeypatch, run, lambda name: held and name == "status" and hold())

    async def give_up():
        wait = asyncio.create_task(run.aio.wait(0.05 if ending == "timeout" else LIMIT))
        await asyncio.to_thread(eventually, lambda: "status" in calls)
        if ending != "timeout":
            wait.cancel()
        with pytest.raises((WaitTimeout, asyncio.CancelledError)) as caught:
            await wait
        release.set()
        return caught

    # The traceback keeps the wait's frames alive, so no finaliser can be what tidies up.
    caught = asyncio.run(give_up())
    eventually(lambda: channels(bank) == [b"sagas:{bank}:run:another"])
    assert (caught.type is WaitTimeout) == (ending == "timeout")
    staying.close()


def test_a_commit_that_publishes_nothing_is_found_by_the_slow_look(bank, pool, monkeypatch):
    monkeypatch.setattr(waiting, "_WATCHED_PAUSE", 0.05)
    run = bank.transfer.start(SMALL)
    other = twin(bank.url, run)
    wait, _ = asleep(pool, monkeypatch, run)
    bank.redis.execute_command("ACL", "SETUSER", "default", "-publish")
    try:
        other.pause()
    finally:
        bank.redis.execute_command("ACL", "SETUSER", "default", "+publish")
    assert wait.result(PATIENCE).status == "paused"


def test_a_user_with_no_channels_polls_and_does_not_keep_asking(bank, pool, monkeypatch):
    monkeypatch.setattr(waiting, "_LONGEST_PAUSE", 0.01)
    bank.redis.execute_command(
        "ACL", "SETUSER", "plain", "on", ">pw", "~*", "+@all", "resetchannels"
    )
    bank.redis.acl_log_reset()
    run = twin(bank.url.replace("//", "//plain:pw@"), bank.transfer.start(SMALL))
    wait, calls = asleep(pool, monkeypatch, run)
    eventually(lambda: len(calls) > 12 and bank.redis.acl_log())
    assert [entry["count"] for entry in bank.redis.acl_log()] == [1]
    assert run.pause() == wait.result(PATIENCE)


def test_a_waiter_is_subscribed_again_after_a_restart(bank, server, pool, monkeypatch):
    run = bank.transfer.start(SMALL)
    wait, _ = asleep(pool, monkeypatch, run)
    server.kill()
    server.start()
    eventually(lambda: channels(bank))
    assert run.pause() == wait.result(PATIENCE)


def test_a_silent_link_is_replaced_and_a_quiet_one_is_kept(bank, pool, monkeypatch):
    monkeypatch.setattr(wakeups, "_QUIET_BEFORE_PING", 0)
    run = bank.transfer.start(SMALL)
    wait, _ = asleep(pool, monkeypatch, run)

    def links():
        return [each["id"] for each in bank.redis.client_list("pubsub")]

    def pings():
        return bank.redis.info("commandstats").get("cmdstat_ping", {"calls": 0})["calls"]

    first, before = links(), pings()
    eventually(lambda: pings() > before + 2)
    assert links() == first
    with monkeypatch.context() as patch:
        patch.setattr(wakeups, "_PING_PATIENCE", 0.02)
        eventually(lambda: bank.redis.client_pause(100) and links() != first)
    eventually(links)
    assert run.pause() == wait.result(PATIENCE)


def test_a_waiter_follows_sentinel_to_a_new_master(tmp_path, pool, monkeypatch):
    with open_servers(tmp_path / "servers") as servers:
        old, new = servers.master(), servers.master()
        sentinel = servers.start(f"sentinel monitor main {LOOPBACK} {old} 1", sentinel=True)
        started = Bank(url(old)).transfer.start(SMALL)
        run = twin(f"sentinel://{LOOPBACK}:{sentinel}/0?master_name=main", started)
        wait, _ = asleep(pool, monkeypatch, run)
        # By hand, since an election takes seconds.
        source = redis.Redis(LOOPBACK, old)
        source.migrate(LOOPBACK, new, source.keys(), 0, 5000, copy=True)
        client(sentinel).sentinel_remove("main")
        client(sentinel).sentinel_monitor("main", LOOPBACK, new, 1)
        servers.kill(old)
        eventually(client(new).pubsub_channels)
        assert twin(url(new), run).pause() == wait.result(PATIENCE)


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_forked_process_has_a_subscriber_of_its_own(bank, pool, monkeypatch):
    ours, theirs = bank.transfer.start(SMALL), bank.transfer.start(SMALL)
    wait, _ = asleep(pool, monkeypatch, ours)
    child = multiprocessing.get_context("fork").Process(target=theirs.wait, daemon=True)
    child.start()
    eventually(lambda: len(bank.redis.client_list("pubsub")) == 2)
    theirs.pause()
    child.join(PATIENCE)
    assert child.exitcode == 0
    assert ours.pause() == wait.result(PATIENCE)


def test_greenlets_are_woken_even_if_the_process_forks_under_them(bank):
    command = [sys.executable, "-m", "tests.waking.greenlets", bank.url]
    said = subprocess.check_output(command, cwd=ROOT, timeout=PATIENCE, text=True)
    assert said.split() == ["paused"] * 5


def test_a_worker_wakes_runs_and_sessions(bank, pool, tmp_path):
    hold = Step(bank.shop._definitions["hold"])

    async def converse():
        async with bank.shop.aio.session("async", timeout=LIMIT) as session:
            return session.run, await session.do(hold, Decimal(3))

    options = ("-P", "solo", "-Q", QUEUES)
    with worker(tmp_path / "log", "tests.api.served", *options, BANK_URL=bank.url):
        run = bank.transfer.start(SMALL)
        assert pool.submit(run.wait, LIMIT).result(PATIENCE).result.amount == 1
        session = bank.shop.session("sync", timeout=LIMIT)
        # They take turns, so the later ones are woken twice.
        turns = [pool.submit(session.do, hold, Decimal(2)) for _ in range(3)]
        assert [turn.result(PATIENCE).amount for turn in turns] == [2] * 3
        assert pool.submit(session.undo, last=1).result(PATIENCE).undone == ["hold#3"]
        other, receipt = pool.submit(asyncio.run, converse()).result(PATIENCE)
    assert bank.calls(run.id) == ["hold", "pay", "notify"]
    assert bank.calls(session.run.id) == ["hold", "hold", "hold", "release"]
    assert (bank.calls(other.id), receipt.amount) == (["hold"], 3)
