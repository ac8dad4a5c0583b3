"""What the journal records.

Events are stored as arrays, so a field may be added at the end, with a default, but never moved.
"""

from typing import TypeAlias

from msgspec import Struct

from sagas.core.plan import Declaration
from sagas.core.state import Cause, Ref
from sagas.core.words import Answer, Operation, Outcome, ReasonCode, Status
from sagas.core.words import EventType as Type


class _Event(Struct, frozen=True, array_like=True, omit_defaults=True):
    at: int


class OpEvent(_Event, frozen=True):
    step: str
    operation: Operation


class Started(_Event, frozen=True, tag=Type.STARTED.value):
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


class Added(_Event, frozen=True, tag=Type.ADDED.value):
    """A session's caller asked for a step."""

    step: str
    name: str
    args: Ref
    declaration: Declaration | None = None


class Intent(OpEvent, frozen=True, tag=Type.INTENT.value):
    attempt: int


class Recalled(OpEvent, frozen=True, tag=Type.RECALLED.value):
    """What was queued is no longer what should happen next."""


class ApprovalRequested(OpEvent, frozen=True, tag=Type.APPROVAL_REQUESTED.value):
    args: Ref
    role: str | None
    expires_at: int


class ApprovalExpired(OpEvent, frozen=True, tag=Type.APPROVAL_EXPIRED.value):
    pass


class Claimed(OpEvent, frozen=True, tag=Type.CLAIMED.value):
    attempt: int
    worker: str
    task: str
    args: Ref | None = None


class Reported(OpEvent, frozen=True, tag=Type.REPORTED.value):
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
    attempt: int
    silent_at: int
    retry_at: int
    quiet_at: int


class Hung(OpEvent, frozen=True, tag=Type.HUNG.value):
    attempt: int


class LateReport(OpEvent, frozen=True, tag=Type.LATE_REPORT.value):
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


class KeyExpired(OpEvent, frozen=True, tag=Type.KEY_EXPIRED.value):
    """A repeat ran so long that the provider may have forgotten its key."""

    attempt: int


class ProbeIntent(OpEvent, frozen=True, tag=Type.PROBE_INTENT.value):
    probe: int


class ProbeClaimed(OpEvent, frozen=True, tag=Type.PROBE_CLAIMED.value):
    probe: int
    worker: str
    task: str


class ProbeAnswered(OpEvent, frozen=True, tag=Type.PROBE_ANSWERED.value):
    probe: int
    answer: Answer
    output: Ref | None = None
    note: Ref | None = None
    retry_at: int = 0
    disputed_generation: int | None = None


class StepMissing(OpEvent, frozen=True, tag=Type.STEP_MISSING.value):
    worker: str
    note: Ref
    retry_at: int
    gave_up: bool = False


class ArgumentsRefused(OpEvent, frozen=True, tag=Type.ARGUMENTS_REFUSED.value):
    note: Ref


class Failed(OpEvent, frozen=True, tag=Type.FAILED.value):
    code: ReasonCode


class PresumedFailed(OpEvent, frozen=True, tag=Type.PRESUMED_FAILED.value):
    """Still in doubt, but its undo is safe either way."""


class Withdrawn(OpEvent, frozen=True, tag=Type.WITHDRAWN.value):
    pass


class Parked(OpEvent, frozen=True, tag=Type.PARKED.value):
    code: ReasonCode
    note: Ref | None = None


class Unwinding(_Event, frozen=True, tag=Type.UNWINDING.value):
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


class StatusChanged(_Event, frozen=True, tag=Type.STATUS.value):
    status: Status
    cause: Cause | None = None


class _RunDecision(_Event, frozen=True):
    by: str
    reason: Ref | None


class Cancelled(_RunDecision, frozen=True, tag=Type.CANCELLED.value):
    pass


class Abandoned(_RunDecision, frozen=True, tag=Type.ABANDONED.value):
    pass


class Closed(_RunDecision, frozen=True, tag=Type.CLOSED.value):
    pass


class Redacted(_RunDecision, frozen=True, tag=Type.REDACTED.value):
    """Every payload before this event is erased."""


class UndoRequested(_RunDecision, frozen=True, tag=Type.UNDO_REQUESTED.value):
    step: str
    """The oldest step to take back."""
    asked: str
    key: str | None = None


class _OpDecision(OpEvent, frozen=True):
    by: str
    reason: Ref | None


class Approved(_OpDecision, frozen=True, tag=Type.APPROVED.value):
    request: str


class Denied(_OpDecision, frozen=True, tag=Type.DENIED.value):
    request: str


class Retried(_OpDecision, frozen=True, tag=Type.RETRIED.value):
    generation: int
    waives_deadline: bool = False


class ProbeRequested(_OpDecision, frozen=True, tag=Type.PROBE_REQUESTED.value):
    pass


class Resolved(_OpDecision, frozen=True, tag=Type.RESOLVED.value):
    landed: bool
    output: Ref | None = None
    took_back: bool | None = None
    """Whether this late undo or remedy took back an effect that had outlived an earlier one.

    It is recorded, not derived from `landed`, so that journals without it replay as they were.
    """


class Skipped(_OpDecision, frozen=True, tag=Type.SKIPPED.value):
    pass


class FlowEvent(_Event, frozen=True):
    step: str


class Entered(FlowEvent, frozen=True, tag=Type.ENTERED.value):
    count: int = 0
    first: int = 0
    ends_at: int = 0


class BranchBegan(FlowEvent, frozen=True, tag=Type.BRANCH_BEGAN.value):
    branch: int


class Passed(FlowEvent, frozen=True, tag=Type.PASSED.value):
    output: Ref | None = None


class Stopped(FlowEvent, frozen=True, tag=Type.STOPPED.value):
    """With no cause of its own, it was given up because the run unwinds."""

    cause: Cause | None = None
    parked: bool = False


class WaitRetried(FlowEvent, frozen=True, tag=Type.WAIT_RETRIED.value):
    by: str
    reason: Ref | None
    waives_deadline: bool = False


class WaitSkipped(FlowEvent, frozen=True, tag=Type.WAIT_SKIPPED.value):
    by: str
    reason: Ref | None


class Signalled(_RunDecision, frozen=True, tag=Type.SIGNALLED.value):
    name: str
    value: Ref
    key_digest: str | None = None
    overflows: bool = False
    """Its line is full (see `inbox.py`). It is recorded for the same reason as `merges`."""


class Paused(_RunDecision, frozen=True, tag=Type.PAUSED.value):
    pass


class Resumed(_RunDecision, frozen=True, tag=Type.RESUMED.value):
    pass


class Held(_Event, frozen=True, tag=Type.HELD.value):
    """The store may have lost this run's newest commits, so the run stands still."""

    why: str


class Released(_RunDecision, frozen=True, tag=Type.RELEASED.value):
    """A person says that a held run made no call but those on record."""


class LocksRequested(_Event, frozen=True, tag=Type.LOCKS_REQUESTED.value):
    ends_at: int


class LocksTaken(_Event, frozen=True, tag=Type.LOCKS_TAKEN.value):
    pass


class LocksOverdue(_Event, frozen=True, tag=Type.LOCKS_OVERDUE.value):
    pass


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
)

PAYLOAD_FIELDS = ("input", "args", "output", "note", "reason", "review", "value")
