"""What the engine needs of a store, a transport, a clock and a step's code."""

import asyncio
import hashlib
import os
from collections.abc import Callable, Collection, Mapping, Sequence
from enum import Enum
from typing import Any, Literal, NamedTuple, Protocol, TypeVar

import msgspec
from msgspec import Struct

from sagas.core.context import Ctx
from sagas.core.enums import Operation, Outcome
from sagas.core.errors import Refused, StoreRefusal, StoreUnavailable
from sagas.core.journal import split_entry
from sagas.core.limits import FORMAT
from sagas.core.messages import Message
from sagas.core.nodes import Expression, PlanStep
from sagas.core.plan import Declaration, PlanDocument, RunPlan
from sagas.core.readings import Reader
from sagas.engine import background_work, chance, yielding
from sagas.engine.elapsed import elapsed
from sagas.engine.event_loop import gevent_has_patched

# A run this small is loaded whole: one round trip beats several.
WHOLE_RUN_BYTES = 8_192
# A larger one is read and written in pages of about this size, so that no one call blocks Redis.
PAGE_BYTES = 262_144
PAGE_ITEMS = 1_000
# For this long after the last worker with a handler stops, its alerts are kept for it.
TOPIC_MEMORY = 7 * 86_400_000
# A session's additions are stored beside its payloads, under names that no digest begins with.
ADDITION = "+"

Durability = Literal["verify", "trust", "lossy"]
"""What shows that the store keeps what it acknowledges: its settings, the operator, or nothing."""


class Time(NamedTuple):
    now: int
    """The store's time. Unlike its server's clock, it does not jump."""
    skew: int
    """How far the server's clock is ahead of that."""


class StoredRun(Struct, frozen=True, kw_only=True):
    """One consistent reading of a run. To a store, all the bytes are opaque."""

    now: int
    skew: int = 0
    format: int
    revision: int
    """Rises with every commit and every renewal of a lease."""
    head: str
    status: str
    entries: int
    header: bytes
    steps: dict[str, bytes]
    payloads: dict[str, bytes]
    leases: dict[str, int]
    """And the times of polls."""
    complete: bool
    progress: bytes | None = None


class NewRun(Struct, frozen=True, kw_only=True):
    """What a store needs to index a run, given with its first commit."""

    saga: str
    plan_hash: str
    plan: bytes
    key: str | None
    fingerprint: str


class SendReceipt(NamedTuple):
    """Which queue a message went to, and when. It travels with the message."""

    queue: str
    sent_at: int


class BrokerMessage(NamedTuple):
    """A message as the broker holds it, for a broker that is the store."""

    destination: str
    content: bytes


Locking = Literal["wait", "leave"]
"""With "wait", the run joins the queues of its locks and its limit, and is woken once its turn has
come in them all. With "leave", it leaves them, and each run whose turn that brings is woken.
"""


class Commit(Struct, kw_only=True):
    """A change to a run, which applies only if that is still at `revision` and `previous_head`."""

    run_id: str
    now: int
    revision: int = 0
    previous_head: str = ""
    entries: int = 0
    wake_at: int | None = None
    entry: bytes = b""
    """Empty when the commit only moves the run's timer or its polls."""
    head: str = ""
    header: bytes = b""
    active: Sequence[str] = ()
    steps: dict[str, bytes] = {}
    payloads: dict[str, bytes] = {}
    format: int = FORMAT
    previous_status: str = ""
    status: str = ""
    leases: dict[str, int] = {}
    ended_leases: Sequence[str] = ()
    polls: dict[str, int] = {}
    """Times that are kept with the leases, and end as they do."""
    calls: dict[str, str] = {}
    """Each idempotency key that a late answer may come for, with where its call is."""
    messages: dict[bytes, str | None] = {}
    """Each message owed, with the queue that the committer is about to send it to, if any."""
    pushes: Sequence[BrokerMessage] = ()
    """Those that the store pushes to the broker's list itself. Like any sender, it may fail."""
    ended_messages: Sequence[bytes] = ()
    claimed: SendReceipt | None = None
    locks: Sequence[str] = ()
    limit: tuple[str, int] | None = None
    """One more queue, and how many runs of it may go at once."""
    locking: Locking | None = None
    new_run: NewRun | None = None
    replicate: bool = False
    counts: Sequence[str] = ()
    """Each counter to raise by one."""
    erase: bool = False
    """Remove the run's earlier payloads. A session's additions are no payloads."""
    to_archive: bool = False
    """The run has ended, or had, so an archive's copy of it is out of date."""
    settles: bool = False
    """Whoever waits for the run is to look again."""
    allows_for_loss: bool = False
    """The run is new, had ended or is being held, so this never raises `MustHold`."""
    recent: tuple[Sequence[str], Sequence[str]] | None = None
    """The steps and payloads that a partial load is to bring along from now on."""

    @property
    def size(self) -> int:
        """An upper bound on what this adds to a whole load."""
        return sum(map(len, (*self.steps.values(), *self.payloads.values())))


class CommitResult(Enum):
    COMMITTED = "committed"
    STALE = "stale"
    KEY_TAKEN = "key_taken"


class NotReplicated(StoreRefusal):
    """The commit was made, but too few replicas confirmed it."""


class MustHold(Exception):
    """The commit was not made: the store may have lost some of the run. Its text says how."""


class DueWork(NamedTuple):
    """What a keeper has to do now. It expires no lease before `calm_until`."""

    now: int
    calm_until: int
    runs: list[str]
    messages: list[bytes]


T = TypeVar("T")


class CarriedTime(NamedTuple):
    """A reading of the store's clock that came with some round trip of this process."""

    time: Time
    asked_ago: float
    """How many seconds ago that round trip began."""
    heard_ago: float
    """And ended."""


class Renewal(NamedTuple):
    run_id: str
    lease: str
    length: int
    progress: bytes | None = None


class Store(Protocol):
    """Every method raises `StoreUnavailable` when there is no answer, and may be called again."""

    def now(self) -> int: ...

    def time(self) -> Time: ...

    def carried_time(self) -> CarriedTime | None:
        """The newest such reading, if any. It needs no round trip."""

    def load(
        self, run_id: str, steps: Collection[str] | None = (), *, payloads: bool = True
    ) -> StoredRun | None:
        """The header, the active steps and those named; or, with `None`, everything.

        Everything may take many pages. If the run changes meanwhile, the result is not `complete`.
        Without `payloads`, those may be left out.
        """

    def payloads(self, run_id: str, refs: Collection[str]) -> dict[str, bytes]: ...

    def journal(self, run_id: str, entries: int, skip: int = 0) -> list[bytes]:
        """The first `entries` of the journal, less the first `skip` of those."""

    def plan(self, plan_hash: str) -> bytes | None: ...

    def status(self, run_id: str) -> str | None: ...

    def find(self, key: str) -> tuple[str, str] | None:
        """The run id and the input's fingerprint for a start key."""

    def page(self, status: str | None, saga: str | None, before: str | None) -> list[str]:
        """The next run ids, newest first. An empty page is the last."""

    def commit(self, commit: Commit) -> CommitResult:
        """All or nothing, if the run is unchanged. A repeat of one's own commit succeeds."""

    def commit_all(self, commits: Sequence[Commit]) -> list[CommitResult]:
        """Apply several commits in one round trip. Each succeeds or fails by itself."""

    def find_call(self, key: str) -> str | None:
        """What a commit's `calls` had for this key."""

    def holders(self, locks: Sequence[str], rank: int = 0) -> list[str | None]:
        """The run that heads each queue, or that has `rank` others ahead of it."""

    def ranks(self, run_id: str, queues: Sequence[str]) -> list[int | None]:
        """How many runs are ahead of this one in each queue, if it has joined that."""

    def renew(self, renewals: Sequence[Renewal]) -> list[str | None]:
        """Extend leases, and set their runs' progress. Returns the head of each that is held."""

    def take_due(self, lease: int, *, runs: int, messages: int) -> DueWork:
        """At most so many due runs and unsent messages, which others won't get for a while.

        It also notes that a keeper is alive. After a gap, `calm_until` is one lease away.
        """

    def listen(self, topics: Collection[str]) -> set[str]:
        """Note that these alerts are handled. Returns all noted within `TOPIC_MEMORY`."""

    def mark_sent(self, messages: Mapping[bytes, str], now: int) -> None: ...

    def drop_messages(self, messages: Collection[bytes]) -> None: ...

    def workers(self) -> list[bytes]:
        """Each live worker's note."""

    def put_back(
        self, message: bytes, code: str, workers: Collection[tuple[str, str]], lease: int
    ) -> bool:
        """Note that `code` can't make this call. If its queue has other code that may, the message
        is owed again within a lease. `workers` are pairs of a queue and a code."""

    def waiting_queues(self) -> dict[str, int]:
        """Each queue with unclaimed messages, and when its newest claimed message was sent."""

    def take_lost(self, queue: str, sent_before: int, lease: int, limit: int) -> list[bytes]:
        """Unclaimed messages to send again. One that is lost again waits longer each time."""

    def close(self) -> None: ...


class Transport(Protocol):
    """The way to the broker."""

    @property
    def topics(self) -> Collection[str]:
        """The alerts that this app has handlers for."""

    def route(self, message: Message) -> str:
        """The message's queue."""

    def send(self, message: Message, receipt: SendReceipt) -> None: ...

    def is_empty(self, queue: str) -> bool: ...


Packer = Callable[[Message, SendReceipt], BrokerMessage | None]
"""Builds a message as the broker holds it, or gives `None` if the transport must send it."""


class Host:
    """This process's clock, sleep and random bytes. Tests replace it with virtual ones."""

    drift = 0.001
    """By what share this clock and the store's may run apart."""

    def monotonic(self) -> float:
        """The store's time is carried on by this, so it must not stop while the machine sleeps."""
        return elapsed()

    def sleep(self, seconds: float) -> None:
        yielding.sleep(seconds)

    async def call_async(self, function: Callable[[], T]) -> T:
        """Call the engine from async code. No thread is held while it waits for the store."""
        if gevent_has_patched("threading"):
            return await asyncio.to_thread(function)
        return await yielding.in_greenlet(background_work.as_job(function))

    def idle(self, seconds: float, longest: float) -> None:
        """Sleep between two looks. A clock that knows nothing will happen may sleep longer."""
        self.sleep(seconds)

    async def idle_async(self, seconds: float, longest: float) -> None:
        await asyncio.sleep(seconds)

    def token(self, size: int) -> bytes:
        return os.urandom(size)

    def letters(self, length: int) -> str:
        """Up to 16 random characters, for a salt or the id of a commit."""
        return chance.letters()[:length]


class StepCode(Protocol):
    """A step's functions. Values cross as JSON text; a bad one raises `InvalidInput`."""

    @property
    def declaration(self) -> Declaration: ...

    def planned_args(self, saga: str, node: PlanStep) -> dict[str, Expression]:
        """The node's arguments, with what today's code knows of them that its plan does not."""

    def record_args(self, values: Mapping[str, Any]) -> bytes:
        """Validate the plan's values and fill in the defaults."""

    def needs_approval(self, args: bytes, before: bytes | None = None) -> bool: ...

    def reader(self, args: bytes) -> Reader:
        """It is asked for only if the declaration has `before`."""

    def bind(
        self,
        operation: Operation,
        probe: bool,
        args: bytes,
        result: bytes | None,
        before: bytes | None = None,
    ) -> Callable[[Ctx], Any]: ...

    def is_async(self, operation: Operation, probe: bool) -> bool: ...

    def record_output(self, operation: Operation, value: object) -> bytes: ...

    def classify(self, operation: Operation, error: BaseException) -> Outcome: ...


class ChildCode(StepCode, Protocol):
    """The step that starts a saga as a child."""

    def start_terms(self, args: bytes) -> tuple[RunPlan, bytes, dict[str, Any]]:
        """The child's plan, its input, and the fields of its start for its queues and meta."""

    def of_version(self, document: PlanDocument) -> "ChildCode":
        """The step of the version that this child runs, whose result may have another type."""

    def read_result(self, result: Any) -> Any:
        """The child's result, given as JSON values with its secrets open, as its own type."""


class Listed(NamedTuple):
    """As much of a run as its summary needs."""

    run_id: str
    format: int
    header: bytes
    active: dict[str, bytes]
    notes: dict[str, bytes]
    has_step: bool
    """The filter's step is known to have begun. Otherwise it may have."""
    now: int
    progress: bytes | None = None


class ListedBatch(NamedTuple):
    runs: list[Listed]
    """Newest first, every run down to `reached` that may match."""
    reached: str | None
    """The last id that was looked at, unless none is left."""


class RunCopy(Struct, frozen=True, kw_only=True):
    """A whole run, as it passes between the live store and an archive."""

    run_id: str
    format: int
    head: str
    status: str
    saga: str
    plan_hash: str
    plan: bytes
    header: bytes
    active: tuple[str, ...]
    steps: dict[str, bytes]
    payloads: dict[str, bytes]
    journal: list[bytes]

    @property
    def digest(self) -> str:
        """A hash of every byte of the copy. The journal's own hash leaves the payloads out."""
        parts: list[object] = [self.head, self.status, self.plan, self.header, self.journal]
        parts += (sorted(self.steps.items()), sorted(self.payloads.items()))
        return hashlib.sha256(msgspec.msgpack.encode(parts)).hexdigest()[:16]

    def includes(self, commits: int, head: str) -> bool:
        """Whether the history that had this head after so many commits is part of this one."""
        return commits <= len(self.journal) and split_entry(self.journal[commits - 1])[0] == head


class ArchiveReader(Protocol):
    @property
    def address(self) -> str: ...

    def fetch(self, run_id: str) -> RunCopy | None: ...

    def plan(self, plan_hash: str) -> bytes | None: ...


class NoArchive(Refused):
    """The run has left the live store, and this process was given no archive."""


class ArchiveUnavailable(StoreUnavailable):
    """The run has left the live store, and the archive can't give it now."""
