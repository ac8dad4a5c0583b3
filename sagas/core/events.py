"""What the journal records.

Events are stored as arrays, so a field may be added at the end, with a default, but never moved.
"""

from typing import TypeAlias

from msgspec import Struct

from sagas.core.enums import Answer, Operation, Outcome, ReasonCode, Status
from sagas.core.enums import EventType as Type
from sagas.core.nodes import Node
from sagas.core.plan import Declaration
from sagas.core.state import Cause, Child, Limit, Parent, Recall, Ref


class _Event(Struct, frozen=True, array_like=True, omit_defaults=True):
    at: int


class OpEvent(_Event, frozen=True):
    """Something that happened to one step's do, undo or remedy."""

    step: str
    operation: Operation


class Started(_Event, frozen=True, tag=Type.STARTED.value):
    """The run was stored, with its plan and its input. Every journal begins with this."""

    run_id: str
    key: str | None
    plan: str
    input: Ref
    lease: int
    by: str | None = None
    reason: Ref | None = None
    review: Ref | None = None
    locks: tuple[str, ...] = ()
    lock_timeout: int = 0
    trace: str | None = None
    skew: int = 0
    limit: Limit | None = None
    meta: dict[str, str] | None = None
    parent: Parent | None = None


class Added(_Event, frozen=True, tag=Type.ADDED.value):
    """A session's caller asked for a step."""

    step: str
    name: str
    args: Ref
    declaration: Declaration | None = None
    at_once: bool = False
    """It is an effect that does not wait for the session's other operations."""


class NodeAdded(_Event, frozen=True, tag=Type.NODE_ADDED.value):
    """The plan grew by a wait, a `keep` or a set of steps to undo."""

    step: str
    node: Node


class Reordered(_Event, frozen=True, tag=Type.REORDERED.value):
    """A step is about to be claimed after one that was added later, so it moves to the end."""

    step: str


class Intent(OpEvent, frozen=True, tag=Type.INTENT.value):
    """An attempt is wanted. Its message may be sent, but nothing has been called yet."""

    attempt: int


class Recalled(OpEvent, frozen=True, tag=Type.RECALLED.value):
    """A queued attempt or probe is no longer the next move, so its message will be dropped."""


class ApprovalRequested(OpEvent, frozen=True, tag=Type.APPROVAL_REQUESTED.value):
    """A worker found that the call needs approval, for exactly these arguments."""

    args: Ref
    role: str | None
    expires_at: int
    before: Ref | None = None
    no_undo: bool = False


class ApprovalExpired(OpEvent, frozen=True, tag=Type.APPROVAL_EXPIRED.value):
    """Nobody approved or denied the call in time, so it will fail."""


class Claimed(OpEvent, frozen=True, tag=Type.CLAIMED.value):
    """A worker is about to make the call. From here on, it may have reached the provider."""

    attempt: int
    worker: str
    task: str
    args: Ref | None = None
    before: Ref | None = None
    no_undo: bool = False


class Reported(OpEvent, frozen=True, tag=Type.REPORTED.value):
    """The worker that held the claim says how its attempt ended."""

    attempt: int
    outcome: Outcome
    output: Ref | None = None
    note: Ref | None = None
    retry_at: int = 0
    quiet_at: int = 0
    """Set if the attempt leaves a doubt, which an unproven `rejected` or `unavailable` does too."""
    merges: bool = False
    """Older doubts are merged. It is recorded, so that journals without it replay as they were."""


class LeaseLost(OpEvent, frozen=True, tag=Type.LEASE_LOST.value):
    """The worker stopped renewing its lease without a report, so the attempt is in doubt."""

    attempt: int
    silent_at: int
    retry_at: int
    quiet_at: int


class Hung(OpEvent, frozen=True, tag=Type.HUNG.value):
    """The worker is alive, and its call is still running at twice the timeout."""

    attempt: int


class LateReport(OpEvent, frozen=True, tag=Type.LATE_REPORT.value):
    """A worker reports after it lost its lease. It is `disputed` if the run has since gone on as if
    that call could not land."""

    attempt: int
    outcome: Outcome
    output: Ref | None
    note: Ref | None
    quiet_at: int
    disputed: bool


class Unclaimed(OpEvent, frozen=True, tag=Type.UNCLAIMED.value):
    """A report of a call whose claim the store acknowledged and then lost."""

    attempt: int
    outcome: Outcome
    output: Ref | None
    note: Ref | None
    args: Ref | None = None
    """What it was called with, if that was lost with the claim."""
    before: Ref | None = None
    no_undo: bool = False


class KeyExpired(OpEvent, frozen=True, tag=Type.KEY_EXPIRED.value):
    """A repeat ran so long that the provider may have forgotten its key."""

    attempt: int


class ProbeIntent(OpEvent, frozen=True, tag=Type.PROBE_INTENT.value):
    """The operation's probe is wanted, to ask the provider about a doubt."""

    probe: int


class ProbeClaimed(OpEvent, frozen=True, tag=Type.PROBE_CLAIMED.value):
    """A worker is about to run the probe."""

    probe: int
    worker: str
    task: str


class ProbeAnswered(OpEvent, frozen=True, tag=Type.PROBE_ANSWERED.value):
    """The probe said whether the call landed, or it failed, or it began too early to be
    believed."""

    probe: int
    answer: Answer
    output: Ref | None = None
    note: Ref | None = None
    retry_at: int = 0
    disputed_generation: int | None = None


class Answered(OpEvent, frozen=True, tag=Type.ANSWERED.value):
    """The provider of a call that may be accepted says how it ended. It is `disputed` if the run
    has gone on as if it had ended otherwise."""

    generation: int
    landed: bool
    output: Ref | None = None
    note: Ref | None = None
    by: str | None = None
    disputed: bool = False


class Overdue(OpEvent, frozen=True, tag=Type.OVERDUE.value):
    """An accepted call has had no answer in its time, so its outcome is unknown."""


class KeyChanged(OpEvent, frozen=True, tag=Type.KEY_CHANGED.value):
    """An attempt that may have been accepted was written off, so the next gets a key of its own."""


class ChildChanged(OpEvent, frozen=True, tag=Type.CHILD_CHANGED.value):
    """News of a child run. It is `disputed` if this run has gone on as if the child had ended
    otherwise."""

    child: Child
    disputed: bool = False


class ParentAsked(_Event, frozen=True, tag=Type.PARENT_ASKED.value):
    """The run's parent wants it unwound. It will be whenever no wall is in the way."""

    recall: Recall


class StepMissing(OpEvent, frozen=True, tag=Type.STEP_MISSING.value):
    """A worker got the message but lacks the step's code, or declares the step differently."""

    worker: str
    note: Ref
    retry_at: int
    gave_up: bool = False


class ArgumentsRefused(OpEvent, frozen=True, tag=Type.ARGUMENTS_REFUSED.value):
    """The step's arguments are not valid, so it will fail without being called."""

    note: Ref


class ReadFailed(OpEvent, frozen=True, tag=Type.READ_FAILED.value):
    """The state before the call could not be read, so the call was not made."""

    note: Ref
    retry_at: int
    gave_up: bool = False


class Failed(OpEvent, frozen=True, tag=Type.FAILED.value):
    """The operation gets no more attempts. It did not land, unless it is `Op.unconfirmed`."""

    code: ReasonCode


class PresumedFailed(OpEvent, frozen=True, tag=Type.PRESUMED_FAILED.value):
    """The call is still in doubt, but counts as failed, since its undo is safe either way."""


class Withdrawn(OpEvent, frozen=True, tag=Type.WITHDRAWN.value):
    """The operation is no longer wanted, as when the run unwinds before it is called."""


class Parked(OpEvent, frozen=True, tag=Type.PARKED.value):
    """The operation can go no further until a person decides."""

    code: ReasonCode
    note: Ref | None = None


class Unwinding(_Event, frozen=True, tag=Type.UNWINDING.value):
    """The run stops going forward, and begins to undo its steps, newest first."""

    cause: Cause
    only: str | None = None
    """In a session that stays open, the one step to undo."""


class Reopened(_Event, frozen=True, tag=Type.REOPENED.value):
    """A session's undo is over, and it takes steps again."""

    cause: Cause | None = None
    """A failed step that needed its remedy, so that the session can no longer be `completed`."""


class Left(_Event, frozen=True, tag=Type.LEFT.value):
    """A session was cancelled or went idle."""

    cause: Cause


class Unwound(_Event, frozen=True, tag=Type.UNWOUND.value):
    """Unwinding has nothing more to wait for at this step, and moves to the one before."""

    step: str
    within: str | None = None
    """The set of steps that is being undone, unless it is the whole run that unwinds."""


class Suspended(OpEvent, frozen=True, tag=Type.SUSPENDED.value):
    """A workflow's function has had `seen` outcomes, and waits for another."""

    seen: int


class ReplayFailed(OpEvent, frozen=True, tag=Type.REPLAY_FAILED.value):
    """A worker's code does not fit the workflow's history. Another worker's may."""

    note: Ref | None
    retry_at: int


class Unwanted(_Event, frozen=True, tag=Type.UNWANTED.value):
    """Another branch of the workflow has failed, so this step or wait is to come to rest."""

    step: str


class Delivered(_Event, frozen=True, tag=Type.DELIVERED.value):
    """A step or a wait has its last outcome, and the workflow's function is to be given it."""

    step: str
    output: Ref | None = None
    cause: Cause | None = None


class StatusChanged(_Event, frozen=True, tag=Type.STATUS.value):
    """The run's status or its reason changed. Both follow from the other events."""

    status: Status
    cause: Cause | None = None


class _RunDecision(_Event, frozen=True):
    by: str
    reason: Ref | None


class Cancelled(_RunDecision, frozen=True, tag=Type.CANCELLED.value):
    """A person asked for the run to unwind."""


class Abandoned(_RunDecision, frozen=True, tag=Type.ABANDONED.value):
    """A person ended the run as it is, with nothing undone."""


class Closed(_RunDecision, frozen=True, tag=Type.CLOSED.value):
    """A session takes no more steps, and keeps its effects."""


class Redacted(_RunDecision, frozen=True, tag=Type.REDACTED.value):
    """Every payload before this event is erased."""


class UndoRequested(_RunDecision, frozen=True, tag=Type.UNDO_REQUESTED.value):
    """A person asked for effects to be taken back, even past the wall."""

    step: str
    """The oldest step to take back."""
    asked: str
    key: str | None = None
    only: bool = False
    """It is for a set of steps, which the next event adds."""
    goes_on: bool = False
    """With `only`: the run may still go forward."""


class _OpDecision(OpEvent, frozen=True):
    by: str
    reason: Ref | None


class Approved(_OpDecision, frozen=True, tag=Type.APPROVED.value):
    """A person allowed the call, with the arguments in the request."""

    request: str


class Denied(_OpDecision, frozen=True, tag=Type.DENIED.value):
    """A person refused the call, so it will fail."""

    request: str


class Retried(_OpDecision, frozen=True, tag=Type.RETRIED.value):
    """A person granted fresh attempts. A higher `generation` means a new idempotency key."""

    generation: int
    waives_deadline: bool = False


class ProbeRequested(_OpDecision, frozen=True, tag=Type.PROBE_REQUESTED.value):
    """A person asked for the probe to be run, even if the plan declares none."""


class Resolved(_OpDecision, frozen=True, tag=Type.RESOLVED.value):
    """A person looked at the provider, and says whether the call landed."""

    landed: bool
    output: Ref | None = None
    took_back: bool | None = None
    """Whether this late undo or remedy took back an effect that had outlived an earlier one.

    It is recorded, not derived from `landed`, so that journals without it replay as they were.
    """


class Skipped(_OpDecision, frozen=True, tag=Type.SKIPPED.value):
    """A person let the run go on without this failed operation."""


class LateEffectSettled(OpEvent, frozen=True, tag=Type.LATE_EFFECT_SETTLED.value):
    """An effect that its workflow does not know of is `kept` by a person, or is to be undone."""

    kept: bool
    by: str | None = None
    reason: Ref | None = None


class FlowEvent(_Event, frozen=True):
    """Something that happened to a loop, a branching, a requirement or a wait."""

    step: str


class Entered(FlowEvent, frozen=True, tag=Type.ENTERED.value):
    """A loop or a branching began, with `count` items or branches. Or a wait began, until
    `ends_at`."""

    count: int = 0
    first: int = 0
    ends_at: int = 0


class BranchBegan(FlowEvent, frozen=True, tag=Type.BRANCH_BEGAN.value):
    """One item of a loop, or one branch, may now start its first step."""

    branch: int


class Passed(FlowEvent, frozen=True, tag=Type.PASSED.value):
    """A loop, a branching, a requirement or a wait is done, and what follows it may start."""

    output: Ref | None = None


class Stopped(FlowEvent, frozen=True, tag=Type.STOPPED.value):
    """A loop, a branching, a requirement or a wait failed or parked. If it has no `cause`, it was
    given up because the run unwinds."""

    cause: Cause | None = None
    parked: bool = False


class WaitRetried(FlowEvent, frozen=True, tag=Type.WAIT_RETRIED.value):
    """A person asked for a parked loop, branching, requirement or wait to be tried again."""

    by: str
    reason: Ref | None
    waives_deadline: bool = False


class WaitSkipped(FlowEvent, frozen=True, tag=Type.WAIT_SKIPPED.value):
    """A person let the run go on without a parked loop, branching, requirement or wait."""

    by: str
    reason: Ref | None


class Signalled(_RunDecision, frozen=True, tag=Type.SIGNALLED.value):
    """A signal's value arrived. It is kept until a `wait_for` takes it."""

    name: str
    value: Ref
    key_digest: str | None = None
    overflows: bool = False
    """Its queue is full (see `signals.py`). It is recorded for the same reason as `merges`."""
    about: str | None = None


class Paused(_RunDecision, frozen=True, tag=Type.PAUSED.value):
    """A person stopped the run from beginning any new call."""


class Resumed(_RunDecision, frozen=True, tag=Type.RESUMED.value):
    """A person ended the pause."""


class Held(_Event, frozen=True, tag=Type.HELD.value):
    """The store may have lost this run's newest commits, so the run stands still."""

    why: str


class Released(_RunDecision, frozen=True, tag=Type.RELEASED.value):
    """A person says that a held run made no call but those on record."""


class LocksRequested(_Event, frozen=True, tag=Type.LOCKS_REQUESTED.value):
    """The run joined the queues of its locks and its limit. It waits for locks until `ends_at`."""

    ends_at: int


class LocksTaken(_Event, frozen=True, tag=Type.LOCKS_TAKEN.value):
    """The run has its locks, and a place within its limit, so it may call."""


class LocksOverdue(_Event, frozen=True, tag=Type.LOCKS_OVERDUE.value):
    """The run did not get its locks in time."""


Event: TypeAlias = (
    Started
    | Intent
    | Recalled
    | ApprovalRequested
    | ApprovalExpired
    | Claimed
    | Reported
    | LeaseLost
    | Hung
    | LateReport
    | Unclaimed
    | KeyExpired
    | ProbeIntent
    | ProbeClaimed
    | ProbeAnswered
    | StepMissing
    | ArgumentsRefused
    | ReadFailed
    | Failed
    | PresumedFailed
    | Withdrawn
    | Parked
    | Unwinding
    | Unwound
    | StatusChanged
    | Cancelled
    | Abandoned
    | Approved
    | Denied
    | Retried
    | ProbeRequested
    | Resolved
    | Skipped
    | Added
    | Reopened
    | Left
    | Closed
    | Redacted
    | UndoRequested
    | Entered
    | BranchBegan
    | Passed
    | Stopped
    | WaitRetried
    | WaitSkipped
    | Signalled
    | Paused
    | Resumed
    | Held
    | Released
    | LocksRequested
    | LocksTaken
    | LocksOverdue
    | NodeAdded
    | Reordered
    | Suspended
    | ReplayFailed
    | Unwanted
    | Delivered
    | LateEffectSettled
    | Answered
    | Overdue
    | KeyChanged
    | ChildChanged
    | ParentAsked
)

PAYLOAD_FIELDS = ("input", "args", "output", "note", "reason", "review", "value", "before")
