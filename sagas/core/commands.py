"""What workers, keepers and people ask of a run."""

from typing import TypeAlias

from msgspec import Struct

from sagas.core.enums import Answer, Operation, Outcome, ReasonCode
from sagas.core.nodes import Node
from sagas.core.plan import Declaration
from sagas.core.state import Cause, Child, Recall, Ref

_OPEN_OUTCOMES = (Outcome.UNKNOWN, Outcome.UNCONFIRMED, Outcome.ACCEPTED)


class Tick(Struct, frozen=True):
    """A keeper checks the run's timers and leases.

    No lease is expired before `calm_until`, in the store's time. After an outage, that gives live
    workers time to renew.
    """

    calm_until: int = 0


class Slot(Struct, frozen=True):
    """One attempt or one probe of an operation. The number of a poll is 0."""

    step: str
    operation: Operation
    number: int
    probe: bool = False


class NeedsApproval(Struct, frozen=True):
    """Who may approve a call, and for how many milliseconds the request stays open."""

    role: str | None
    expires: int


class Reading(Struct, frozen=True):
    """What a worker read of the provider's state, just before its claim."""

    ref: Ref
    no_undo: bool
    previous: Ref | None
    """The reading that was on record at the time."""
    changed: bool
    """An approver would be shown something other than that one showed."""


class ClaimCall(Struct, frozen=True):
    """A worker wants to make the queued call; `ask` says that it needs approval."""

    slot: Slot
    worker: str
    task: str
    args: Ref | None = None
    ask: NeedsApproval | None = None
    reading: Reading | None = None


class ReportFailedRead(Struct, frozen=True):
    """A worker could not read the state before a call, so it has not claimed the call."""

    slot: Slot
    note: Ref
    final: bool
    """Another try would do no better."""
    retry_after: int = 0


class ReportMissingStep(Struct, frozen=True):
    """A worker lacks the step, or declares it differently."""

    slot: Slot
    worker: str
    note: Ref


class RefuseArguments(Struct, frozen=True):
    """A worker found the call's arguments invalid. If `recorded`, they were already stored."""

    slot: Slot
    note: Ref
    recorded: bool


class ReportChild(Struct, frozen=True):
    """A worker has looked at a step's child run."""

    step: str
    child: Child
    output: Ref | None = None
    """Its result, if it has completed."""
    note: Ref | None = None
    """Why it was compensated, or why its result can't be kept."""


class RecallChild(Struct, frozen=True):
    """The run's parent wants it unwound."""

    recall: Recall


class ReportCall(Struct, frozen=True):
    """A worker's report of its attempt."""

    slot: Slot
    task: str
    outcome: Outcome
    output: Ref | None = None
    note: Ref | None = None
    retry_after: int = 0
    args: Ref | None = None
    """The arguments that its claim recorded, in case the store has lost the claim."""
    unproven: bool = False
    """The outcome is that of the client's last try, and an earlier one may have landed."""
    broken: bool = False
    """The step raised before it made its call, in a way that no retry is expected to mend."""
    child: ReportChild | None = None
    reading: Reading | None = None
    """What its claim recorded, for the same reason as `args`."""

    @property
    def leaves_doubt(self) -> bool:
        return self.unproven or self.outcome in _OPEN_OUTCOMES


class ReportProbe(Struct, frozen=True):
    """A worker's report of its probe."""

    slot: Slot
    generation: int
    answer: Answer
    output: Ref | None = None
    note: Ref | None = None


class ReportDeath(Struct, frozen=True):
    """A worker saw the pool process that ran `task` die."""

    slot: Slot
    task: str
    note: Ref


class Decision(Struct, frozen=True, kw_only=True):
    """Something that a person decides. With `if_version`, only that version accepts it."""

    by: str
    reason: Ref | None = None
    if_version: int | None = None


class Approve(Decision, frozen=True):
    """Allow the call that this approval request is for."""

    request: str


class Deny(Decision, frozen=True):
    """Refuse the call that this approval request is for."""

    request: str


class Cancel(Decision, frozen=True):
    """Stop going forward, and undo what has landed."""


class Abandon(Decision, frozen=True):
    """End the run as it is."""


class Retry(Decision, frozen=True):
    """Give a parked step fresh attempts."""

    step: str


class Probe(Decision, frozen=True):
    """Run the step's probe, to find out whether its call landed."""

    step: str


class Skip(Decision, frozen=True):
    """Go on without a parked step, undo or remedy."""

    step: str


class Resolve(Decision, frozen=True):
    """Record whether a call landed, or correct its output."""

    step: str
    landed: bool
    output: Ref | None = None


class GiveAnswer(Decision, frozen=True):
    """The provider says how the call with this generation's key ended."""

    step: str
    operation: Operation
    generation: int
    landed: bool
    output: Ref | None = None
    note: Ref | None = None


class Undo(Decision, frozen=True):
    """Undo the `last` few effects, those back `to` a step, `only` some, or all of them."""

    last: int | None = None
    to: str | None = None
    key: str | None = None
    force: bool = False
    only: tuple[str, ...] | None = None


class Add(Decision, frozen=True):
    """A session's caller asks for a step. If the id is taken, nothing happens."""

    step: str
    name: str
    args: Ref
    declaration: Declaration
    at_once: bool = False
    """It does not wait its turn."""


class AddNode(Decision, frozen=True):
    """A session's caller asks for a wait or a `keep`. If the id is taken, nothing happens."""

    node: Node


class ReportTurn(Struct, frozen=True):
    """A worker has run a workflow's function as far as `seen` outcomes take it."""

    slot: Slot
    task: str
    seen: int
    asked: tuple[Add | AddNode, ...] = ()
    unwanted: tuple[str, ...] = ()
    result: Ref | None = None
    """What it returned, if it has."""
    gave_up: Cause | None = None
    """The failure that it did not catch."""
    stuck: ReasonCode | None = None
    """Why it can't go on."""
    elsewhere: bool = False
    """With `stuck`: some worker has other code, which may do better."""
    note: Ref | None = None


class Redact(Decision, frozen=True):
    """Erase an ended run's values."""


class Close(Decision, frozen=True):
    """End a session, and keep its effects."""


class Pause(Decision, frozen=True):
    """Start no new call."""


class Resume(Decision, frozen=True):
    """End a pause, or release a held run."""


class Signal(Decision, frozen=True):
    """Deliver a value for a `wait_for`. A repeat with the same `key` is ignored."""

    name: str
    value: Ref
    key: str | None = None
    about: str | None = None


class Recheck(Struct, frozen=True):
    """Look at the run now: a lock that it waits for may be free."""


class HoldRun(Struct, frozen=True):
    """The store may have lost some of this run's commits."""

    why: str


Command: TypeAlias = (
    Tick
    | Recheck
    | HoldRun
    | ClaimCall
    | ReportMissingStep
    | RefuseArguments
    | ReportFailedRead
    | ReportCall
    | ReportProbe
    | ReportTurn
    | ReportDeath
    | ReportChild
    | RecallChild
    | Decision
)
