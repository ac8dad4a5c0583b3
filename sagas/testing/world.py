"""The real engine, keeper and executor, with a store, a broker and workers that live in memory.

`hook` is called at every point where a process touches the outside, and may kill or freeze that
process, let time pass, or raise `StoreUnavailable`.
"""

import asyncio
import base64
import inspect
import itertools
import json
import math
import random
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any, NoReturn, TypeVar, cast

from sagas.core.errors import StoreUnavailable, WaitTimeout
from sagas.core.messages import CallMessage, Message, decode_message, encode_message
from sagas.engine import alerts
from sagas.engine.engine import Engine
from sagas.engine.executor import Executor
from sagas.engine.handoff import LONGEST_SECONDS
from sagas.engine.heartbeat import Lease
from sagas.engine.keeper import Keeper
from sagas.engine.ports import WHOLE_RUN_BYTES, BrokerMessage, Host, SendReceipt, StepCode, Store
from sagas.engine.timeouts import run_async
from sagas.store.memory import MemoryStore
from sagas.testing.scheduler import Killed, Process, Scheduler

T = TypeVar("T")

_MOVES_TIMERS = ("commit", "commit_all", "take_due", "take_lost", "put_back")


class World:
    def __init__(
        self,
        find_code: Callable[[str], StepCode | None],
        handlers: Mapping[str, Sequence[alerts.Handler]],
        *,
        namespace: str,
        lease: int,
        seed: int = 0,
        whole_run_bytes: int = WHOLE_RUN_BYTES,
        direct: bool = False,
        handoff: bool = False,
        kept_workflows: int = 0,
    ) -> None:
        self.clock = Scheduler()
        self.memory = MemoryStore(lambda: self.clock.now, whole_run_bytes)
        self.store_is_up = True
        self.hook: Callable[[str], None] = lambda point: None
        self.deliveries: Callable[[Message], Sequence[int]] = lambda message: (0,)
        """After how many milliseconds each copy of a message arrives; none if it is lost."""
        self.sent = 0
        self._handlers, self._lease = handlers, lease
        self._queued: Counter[str] = Counter()
        self._numbers = itertools.count(1)
        self._keeper_due: set[int] = set()
        store, host = cast(Store, _StoreProxy(self)), _SimulatedHost(self.clock, seed)
        self.engine = Engine(store, self, namespace=namespace, lease=lease, host=host)
        if direct:
            self.engine.packer, self.memory.push = _pack, self._push
        self._handoff = handoff
        self.executor = Executor(
            self.engine,
            find_code,
            heartbeat=self,
            invoke=self._invoke,
            kept_workflows=kept_workflows,
        )
        self.keeper = Keeper(self.engine)

    def point(self, name: str) -> None:
        process = self.clock.current
        if process and not process.alive:
            raise Killed
        self.hook(name)

    def kill(self) -> NoReturn:
        """SIGKILL for the process that is running."""
        assert self.clock.current
        self.clock.current.alive = False
        raise Killed

    def freeze(self, milliseconds: int) -> None:
        """SIGSTOP for the process that is running, heartbeat and all, and later SIGCONT."""
        process = self.clock.current
        assert process
        process.frozen = True
        self.clock.sleep(milliseconds)
        process.frozen = False

    # The transport.

    @property
    def topics(self) -> Collection[str]:
        return self._handlers

    def route(self, message: Message) -> str:
        return (message.queue if isinstance(message, CallMessage) else None) or "celery"

    def send(self, message: Message, receipt: SendReceipt) -> None:
        self.point("send")
        self._deliver(message, receipt)

    def _push(self, broker_message: BrokerMessage) -> None:
        self._deliver(
            decode_message(broker_message.content),
            SendReceipt(*json.loads(broker_message.destination)),
        )

    def _deliver(self, message: Message, receipt: SendReceipt) -> None:
        self.sent += 1
        for delay in self.deliveries(message):
            self._queued[receipt.queue] += 1
            process = Process(f"worker-{next(self._numbers)}", message)
            self.clock.spawn(process, partial(self._work, process, message, receipt), delay)

    def is_empty(self, queue: str) -> bool:
        return not self._queued[queue]

    # The workers.

    def _work(self, process: Process, message: Message, receipt: SendReceipt) -> None:
        self._queued[receipt.queue] -= 1
        self.point("before_claim")
        with suppress(StoreUnavailable):
            if isinstance(message, CallMessage):
                relay = _SimulatedRelay(self, process, receipt.queue) if self._handoff else None
                self.executor.handle(
                    message, receipt, process.name, f"task-of-{process.name}", relay
                )
            else:
                alerts.deliver(self.engine, message, self._handlers[message.topic])

    def _invoke(self, function: Callable[[], Any], seconds: float, is_async: bool) -> Any:
        process = self.clock.current
        assert process
        process.deadline, process.returned = self.clock.now + round(seconds * 1000), None
        # Only a poll and a step's `before` function are called with no claim.
        polls = isinstance(process.message, CallMessage) and process.message.probe
        is_read = not (process.claimed or polls)
        self.point("reading" if is_read else "before_effect")
        try:
            value = run_async(function, seconds) if is_async else function()
            done = run_async(lambda: value, seconds) if inspect.iscoroutine(value) else value
            process.returned = done
            return done
        finally:
            self.point("after_reading" if is_read else "after_effect")

    @contextmanager
    def holding(self, lease: Lease) -> Iterator[None]:
        process, held, length = self.clock.current, True, lease.length
        assert process

        def renew() -> None:
            if not (held and process.alive):
                return
            able = self.store_is_up and not process.frozen
            if not able or lease.renew(self.memory):
                self.clock.at(self.clock.now + length // (3 if able else 10), renew)

        process.claimed, process.lease = True, lease
        self.clock.at(self.clock.now + length // 3, renew)
        try:
            yield
        finally:
            held = False

    # The keeper.

    def wake_keeper(self) -> None:
        """A real keeper polls. This one is woken only when a poll could find something."""
        now, memory = self.clock.now, self.memory
        times = [
            *memory.timers.values(),
            *(at for queue, at in memory.messages.values() if not queue),
        ]
        due = min(times, default=math.inf) + now - memory.now()
        if memory.messages or due <= now + self._lease:
            due = min(due, now + self._lease // 4)
        if not self.store_is_up:
            due = max(due, now + self._lease // 10)
        if due < min(self._keeper_due, default=math.inf):
            at = max(int(due), now)
            self._keeper_due.add(at)
            self.clock.spawn(Process("keeper"), partial(self._keep, at), at - now)

    def _keep(self, at: int) -> None:
        self._keeper_due.discard(at)
        try:
            self.keeper.tick()
        except StoreUnavailable:
            self.clock.sleep(self._lease // 10)
        finally:
            self.wake_keeper()


def _pack(message: Message, receipt: SendReceipt) -> BrokerMessage:
    return BrokerMessage(json.dumps(receipt), encode_message(message))


class _SimulatedRelay:
    def __init__(self, world: World, process: Process, queue: str) -> None:
        self._world, self._process, self._queue = world, process, queue
        self.longest = LONGEST_SECONDS

    def accepts(self, message: CallMessage) -> bool:
        return self._world.route(message) == self._queue

    def run(self, message: CallMessage, task: str, work: Callable[[], object]) -> None:
        self._process.message = message
        self._world.point("handed_off")
        work()


class _StoreProxy:
    """Wraps the memory store, to call `World.hook` before and after each of its methods."""

    def __init__(self, world: World) -> None:
        self._world = world

    def __getattr__(self, name: str) -> Callable[..., Any]:
        world, method, reply = self._world, getattr(self._world.memory, name), f"after_{name}"

        def call(*args: Any, **kwargs: Any) -> Any:
            world.point(name)
            if not world.store_is_up:
                raise StoreUnavailable("the store is down.")
            result = method(*args, **kwargs)
            if name in _MOVES_TIMERS:
                world.wake_keeper()
            world.point(reply)
            return result

        setattr(self, name, call)
        return call


class _SimulatedHost(Host):
    drift = 0.0

    def __init__(self, clock: Scheduler, seed: int) -> None:
        self._clock, self._random = clock, random.Random(seed)

    def monotonic(self) -> float:
        return self._clock.now / 1000

    def sleep(self, seconds: float) -> None:
        self._clock.sleep(math.ceil(seconds * 1000))

    def letters(self, length: int) -> str:
        return base64.urlsafe_b64encode(self.token(length)).decode()[:length]

    async def call_async(self, function: Callable[[], T]) -> T:
        # The virtual clock has greenlets of its own.
        return await asyncio.to_thread(function)

    def idle(self, seconds: float, longest: float) -> None:
        next_at = self._clock.next_at
        if next_at is None and longest == math.inf:
            raise WaitTimeout("nothing more will happen to this run until a person acts.")
        if next_at is None or next_at - self._clock.now > longest * 1000:
            self.sleep(longest)
        else:
            self._clock.step()

    async def idle_async(self, seconds: float, longest: float) -> None:
        self.idle(seconds, longest)

    def token(self, size: int) -> bytes:
        return self._random.randbytes(size)
