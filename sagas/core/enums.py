"""The enums that runs are described with. Their values are stored, so never change one."""

from enum import StrEnum
from typing import Final


class Kind(StrEnum):
    """What can be done about a step once it has landed."""

    READONLY = "readonly"
    COMPENSABLE = "compensable"
    IRREVERSIBLE = "irreversible"
    PIVOT = "pivot"
    RETRIABLE = "retriable"
    UNDECLARED = "undeclared"


class Operation(StrEnum):
    """Which of a step's calls is meant. Each has its own idempotency key."""

    DO = "do"
    UNDO = "undo"
    REMEDY = "remedy"


# Python 3.11 is slow to read a member from its enum, so those that every step needs have names.
DO: Final = Operation.DO
READONLY: Final = Kind.READONLY


class Outcome(StrEnum):
    """What one attempt is known to have done."""

    LANDED = "landed"
    REJECTED = "rejected"
    UNAVAILABLE = "unavailable"
    UNKNOWN = "unknown"
    UNCONFIRMED = "unconfirmed"
    """A guard's call was answered with an error that proves nothing. Its session goes on."""
    ACCEPTED = "accepted"
    """The provider has begun, and will answer later."""


class Answer(StrEnum):
    """What a probe said."""

    LANDED = "landed"
    NOT_LANDED = "not_landed"
    TOO_EARLY = "too_early"
    ERROR = "error"
    ACCEPTED = "accepted"
    REJECTED = "rejected"


class Status(StrEnum):
    """Where a run is."""

    RUNNING = "running"
    OPEN = "open"
    AWAITING_APPROVAL = "awaiting_approval"
    COMPENSATING = "compensating"
    PAUSED = "paused"
    NEEDS_HUMAN = "needs_human"
    COMPLETED = "completed"
    COMPENSATED = "compensated"
    PARTLY_COMPENSATED = "partly_compensated"
    ABANDONED = "abandoned"

    @property
    def ended(self) -> bool:
        return self in _ENDED

    @property
    def settled(self) -> bool:
        """Ended, or waiting for a person or for a session's caller."""
        return self not in _AT_WORK


_AT_WORK = {Status.RUNNING, Status.COMPENSATING}
_ENDED = {Status.COMPLETED, Status.COMPENSATED, Status.PARTLY_COMPENSATED, Status.ABANDONED}


class ReasonCode(StrEnum):
    """Why a run is unwinding, has unwound, or waits for a person."""

    STEP_FAILED = "step_failed"
    INVALID_ARGUMENTS = "invalid_arguments"
    APPROVAL_DENIED = "approval_denied"
    APPROVAL_EXPIRED = "approval_expired"
    CANCELLED = "cancelled"
    DEADLINE_PASSED = "deadline_passed"
    UNKNOWN_OUTCOME = "unknown_outcome"
    HUNG = "hung"
    LATE_REPORT = "late_report"
    COMPENSATION_FAILED = "compensation_failed"
    INVALID_OUTPUT = "invalid_output"
    INVALID_RECORD = "invalid_record"
    STEP_MISSING = "step_missing"
    ABANDONED = "abandoned"
    UNDO_REQUESTED = "undo_requested"
    IDLE = "idle"
    REQUIREMENT_FAILED = "requirement_failed"
    TOO_MANY_STEPS = "too_many_steps"
    SIGNAL_TIMEOUT = "signal_timeout"
    LOCK_TIMEOUT = "lock_timeout"
    START_CONFLICT = "start_conflict"
    WRITES_LOST = "writes_lost"
    REJECTED = "rejected"
    WORKFLOW_ERROR = "workflow_error"
    DIVERGED = "diverged"
    EFFECT_STANDS = "effect_stands"
    LATE_EFFECT = "late_effect"
    STEP_ERROR = "step_error"
    EFFECT_LOST = "effect_lost"
    CHILD_INCOMPLETE = "child_incomplete"


UNDO_FAILURES = (ReasonCode.COMPENSATION_FAILED, ReasonCode.UNKNOWN_OUTCOME)
"""The reasons for which a parked undo or remedy counts as having failed."""


class StepState(StrEnum):
    """Where one step of a run is."""

    PENDING = "pending"
    QUEUED = "queued"
    AWAITING_APPROVAL = "awaiting_approval"
    RUNNING = "running"
    ACCEPTED = "accepted"
    RETRYING = "retrying"
    BLOCKED = "blocked"
    UNKNOWN = "unknown"
    LANDED = "landed"
    FAILED = "failed"
    UNCONFIRMED = "unconfirmed"
    WITHDRAWN = "withdrawn"
    SKIPPED = "skipped"
    NOT_RUN = "not_run"
    COMPENSATING = "compensating"
    COMPENSATION_FAILED = "compensation_failed"
    UNDONE = "undone"
    REMEDIED = "remedied"


class EventType(StrEnum):
    """The kinds of entry in a run's journal."""

    STARTED = "started"
    INTENT = "intent"
    RECALLED = "recalled"
    APPROVAL_REQUESTED = "approval_requested"
    APPROVED = "approved"
    DENIED = "denied"
    APPROVAL_EXPIRED = "approval_expired"
    CLAIMED = "claimed"
    REPORTED = "reported"
    LEASE_LOST = "lease_lost"
    HUNG = "hung"
    LATE_REPORT = "late_report"
    UNCLAIMED = "unclaimed"
    KEY_EXPIRED = "key_expired"
    PROBE_INTENT = "probe_intent"
    PROBE_CLAIMED = "probe_claimed"
    PROBE_ANSWERED = "probe_answered"
    STEP_MISSING = "step_missing"
    ARGUMENTS_REFUSED = "arguments_refused"
    READ_FAILED = "read_failed"
    FAILED = "failed"
    PRESUMED_FAILED = "presumed_failed"
    WITHDRAWN = "withdrawn"
    PARKED = "parked"
    UNWINDING = "unwinding"
    UNWOUND = "unwound"
    STATUS = "status"
    CANCELLED = "cancelled"
    ABANDONED = "abandoned"
    RETRIED = "retried"
    PROBE_REQUESTED = "probe_requested"
    RESOLVED = "resolved"
    SKIPPED = "skipped"
    UNDO_REQUESTED = "undo_requested"
    ADDED = "added"
    REOPENED = "reopened"
    LEFT = "left"
    CLOSED = "closed"
    ENTERED = "entered"
    BRANCH_BEGAN = "branch_began"
    PASSED = "passed"
    STOPPED = "stopped"
    WAIT_RETRIED = "wait_retried"
    WAIT_SKIPPED = "wait_skipped"
    SIGNALLED = "signalled"
    PAUSED = "paused"
    RESUMED = "resumed"
    LOCKS_REQUESTED = "locks_requested"
    LOCKS_TAKEN = "locks_taken"
    LOCKS_OVERDUE = "locks_overdue"
    REDACTED = "redacted"
    HELD = "held"
    RELEASED = "released"
    NODE_ADDED = "node_added"
    REORDERED = "reordered"
    SUSPENDED = "suspended"
    REPLAY_FAILED = "replay_failed"
    UNWANTED = "unwanted"
    DELIVERED = "delivered"
    LATE_EFFECT_SETTLED = "late_effect_settled"
    ANSWERED = "answered"
    OVERDUE = "overdue"
    KEY_CHANGED = "key_changed"
    CHILD_CHANGED = "child_changed"
    PARENT_ASKED = "parent_asked"


class FindingCode(StrEnum):
    """What is wrong with a proposal."""

    UNREADABLE = "unreadable"
    TOO_LARGE = "too_large"
    IGNORED = "ignored"
    UNKNOWN_STEP = "unknown_step"
    MISSING_STEP = "missing_step"
    REPEATED_STEP = "repeated_step"
    WRONG_ORDER = "wrong_order"
    SECOND_PIVOT = "second_pivot"
    FORBIDDEN_ARGUMENT = "forbidden_argument"
    MISSING_ARGUMENT = "missing_argument"
    INVALID_ARGUMENT = "invalid_argument"
