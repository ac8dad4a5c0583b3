"""Several processes share one real Redis, whose clock the test sets."""

import asyncio
import hashlib
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import closing

import pytest

from sagas.engine.engine import Engine
from sagas.engine.yielding import in_greenlet
from sagas.store.clock import ClockReading, SteadyClock
from sagas.store.redis import scripts
from sagas.store.redis.local import LocalRedis
from sagas.store.redis.store import RedisStore
from tests.store.commits import eventually, load, put

DAY, MINUTE = 86_400_000, 60_000
SetClock = Callable[[int], None]


@pytest.fixture
def set_clock(monkeypatch: pytest.MonkeyPatch) -> SetClock:
    """Only scripts read the clock, so it is changed in their text."""
    sources = {s: s.source for s in vars(scripts).values() if isinstance(s, scripts.Script)}

    def set_to(ahead: int) -> None:
        for script, source in sources.items():
            text = source.replace("time[1] * 1000", f"time[1] * 1000 + {ahead}")
            monkeypatch.setattr(script, "source", text)
            monkeypatch.setattr(script, "sha", hashlib.sha1(text.encode()).hexdigest())

    return set_to


@pytest.fixture
def other(server: LocalRedis, on_redis: RedisStore) -> Iterator[RedisStore]:
    with closing(RedisStore(server.url, on_redis.keys.namespace)) as store:
        yield store


@pytest.mark.parametrize("by", [DAY, -DAY])
@pytest.mark.parametrize("was_up", [True, False])
def test_a_jump_that_one_process_saw_is_left_out_by_all(
    on_redis: RedisStore, other: RedisStore, set_clock: SetClock, by: int, was_up: bool
) -> None:
    began = put(on_redis).now
    if was_up:
        other.now()
    for ahead in (by, 0):
        set_clock(ahead)
        for now, skew in (on_redis.time(), other.time(), (load(other).now, load(other).skew)):
            assert began - 1_000 < now < began + MINUTE
            assert abs(skew - ahead) < MINUTE


def test_a_jump_forward_makes_no_timer_due(on_redis: RedisStore, set_clock: SetClock) -> None:
    put(on_redis, wake_at=on_redis.now() + DAY // 2)
    set_clock(DAY)
    assert on_redis.take_due(MINUTE, runs=9, messages=0).runs == []


def test_a_jump_back_that_nobody_saw_strands_no_timer(
    on_redis: RedisStore, other: RedisStore, set_clock: SetClock
) -> None:
    set_clock(DAY)
    put(on_redis, wake_at=on_redis.now() + 50)
    on_redis.take_due(200, runs=0, messages=0)
    set_clock(0)
    assert eventually(lambda: other.take_due(200, runs=9, messages=0).runs) == ["r"]
    assert other.take_due(200, runs=0, messages=0).calm_until < other.now() + MINUTE


def test_a_pulse_that_an_earlier_release_left_in_the_future_is_dropped(
    on_redis: RedisStore,
) -> None:
    ahead = on_redis.now() + DAY
    on_redis.command("HSET", on_redis.keys.pulse, "at", ahead, "calm", ahead)
    due = on_redis.take_due(MINUTE, runs=0, messages=0)
    assert due.calm_until == due.now + MINUTE


@pytest.mark.parametrize("by", [DAY, -DAY])
def test_a_jump_that_a_slow_reading_shows_puts_the_time_no_further_on(by: int) -> None:
    """Redis answers each time at once, and a busy loop hears it 400 ms later."""
    true, ahead = [10 * DAY], [0]

    def read() -> ClockReading:
        reading = ClockReading(true[0] + ahead[0], 0, 0)
        true[0] += 400 * bool(ahead[0])
        return reading

    clock = SteadyClock(read, lambda old, new: True, lambda: true[0] / 1000)
    began, ahead[0] = clock.read().now, by
    assert clock.read().now == began


@pytest.mark.parametrize("by", [DAY, -DAY])
def test_a_reading_that_came_with_a_trip_is_not_carried_past_a_jump(
    on_redis: RedisStore, set_clock: SetClock, by: int
) -> None:
    def carried() -> object:
        asyncio.run(in_greenlet(lambda: on_redis.status("r")))
        return on_redis.carried_time()

    on_redis.now()
    eventually(carried)
    set_clock(by)
    on_redis.script(scripts.READ_CLOCK, [on_redis.keys.server])
    before = on_redis._carried
    eventually(lambda: [carried()] and on_redis._carried is not before)
    assert on_redis.carried_time() is None


@pytest.mark.skipif(sys.platform != "linux", reason="it names Linux's clock")
def test_a_reading_is_not_carried_through_the_machines_sleep(
    on_redis: RedisStore, set_clock: SetClock, monkeypatch: pytest.MonkeyPatch
) -> None:
    engine, real = Engine(on_redis, None, namespace="n", lease=MINUTE), time.clock_gettime
    eventually(lambda: engine._now() and engine._time.time.now)
    began = engine._now().now
    set_clock(DAY)
    slept = {time.CLOCK_BOOTTIME: DAY / 1000}
    monkeypatch.setattr(time, "clock_gettime", lambda which: real(which) + slept.get(which, 0))
    assert engine._reading(MINUTE, 0).time.now >= began + DAY
