"""A run's state: a small header, and one record for each step that has begun.

Times are in milliseconds: the store's, plus the header's `skew`.
A `Ref` is the digest of a payload that is stored apart.
"""

from enum import StrEnum
from typing import TypeAlias

from msgspec import Struct

from sagas.core.plan import Policy, RunPlan
from sagas.core.words import DO, Operation, ReasonCode, Status

Ref: TypeAlias = str


class Phase(StrEnum):
    """What an operation is doing. What is known of its effect is recorded apart from this."""

    PENDING = "pending"
    QUEUED = "queued"
    AWAITING_APPROVAL = "awaiting_approval"
    RUNNING = "running"
    PROBE_QUEUED = "probe_queued"
    PROBING = "probing"
    PARKED = "parked"
    LANDED = "landed"
    FAILED = "failed"
    PRESUMED_FAILED = "presumed_failed"
    WITHDRAWN = "withdrawn"
    SKIPPED = "skipped"


AT_REST = frozenset(
    {Phase.LANDED, Phase.FAILED, Phase.PRESUMED_FAILED, Phase.WITHDRAWN, Phase.SKIPPED}
)
_DONE = frozenset({Phase.LANDED, Phase.SKIPPED})


class Wall(StrEnum):
    AHEAD = "ahead"
    MAYBE = "maybe"
    PASSED = "passed"


class Hold(StrEnum):
    """Where a run stands with its locks."""

    NONE = "none"
    WAITING = "waiting"
    OVERDUE = "overdue"
    HELD = "held"


class _Record(Struct, frozen=True, omit_defaults=True):
    pass


class Claim(_Record, frozen=True):
    """A worker's hold on the attempt or probe under way."""

    number: int
    worker: str
    task: str
    at: int
    hung: bool = False


class Doubt(_Record, frozen=True):
    """An attempt that ended with no known outcome."""

    number: int
    generation: int
    worker: str
    task: str
    claimed_at: int
    ended_at: int
    quiet_at: int
    silent: bool = False
    written_off: bool = False
    note: Ref | None = None
    """Its error, if that said that it did nothing. It is believed once the doubt is written off."""


class Dispute(_Record, frozen=True):
    """News that contradicts what the engine has acted on."""

    generation: int
    at: int
    landed: bool


class Approval(_Record, frozen=True):
    number: int
    role: str | None
    expires_at: int
    granted: bool = False


class Op(_Record, frozen=True):
    """One do, undo or remedy."""

    phase: Phase
    queued_at: int = 0
    not_before: int = 0
    generation: int = 0
    attempts: int = 0
    spent: int = 0
    """Attempts made before a person last granted fresh ones."""
    first_claim: int = 0
    claim: Claim | None = None
    doubts: tuple[Doubt, ...] = ()
    landed: int = 0
    """The run's version when this landed, which orders the effects; 0 if it has not."""
    output: Ref | None = None
    bad_output: bool = False
    note: Ref | None = None
    refusal: ReasonCode | None = None
    parked: ReasonCode | None = None
    dispute: Dispute | None = None
    approval: Approval | None = None
    probes: int = 0
    probe_failures: int = 0
    probe_not_before: int = 0
    probe_at_quiet: bool = False
    probe_wanted: bool = False
    misses: int = 0
    overruled: bool = False
    """A person has confirmed that a call which had been written off did land."""
    presumed: bool = False
    """It was counted as failed while in doubt, whatever has been learnt since."""
    unconfirmed: bool = False
    """It was answered with an error, and may have landed first. Nothing waits to find out."""

    @property
    def in_doubt(self) -> bool:
        if self.landed or not self.doubts:
            return False
        return any(not doubt.written_off for doubt in self.doubts)

    @property
    def hung(self) -> bool:
        return self.claim is not None and self.claim.hung

    @property
    def unknown(self) -> bool:
        return self.in_doubt or self.dispute is not None or (self.hung and not self.landed)

    @property
    def quiet_at(self) -> int:
        return max((doubt.quiet_at for doubt in self.doubts), default=0)

    @property
    def trouble(self) -> ReasonCode | None:
        """Why this needs a person, if it does."""
        if self.dispute:
            return ReasonCode.LATE_REPORT
        if self.claim and self.claim.hung:
            return ReasonCode.HUNG
        return ReasonCode.INVALID_OUTPUT if self.bad_output else self.parked


class Cause(_Record, frozen=True):
    code: ReasonCode
    step: str | None = None
    operation: Operation = Operation.DO
    note: Ref | None = None
    detail: str | None = None
    """In place of a note, words from the plan or the engine, which hold none of the run's data."""


class Flow(_Record, frozen=True):
    """A loop, a branch or a wait that has begun. It has landed once the run has passed it."""

    phase: Phase
    count: int = 0
    """How many items or branches it runs, from the `first`."""
    first: int = 0
    begun: int = 0
    finished: int = 0
    ends_at: int = 0
    output: Ref | None = None
    cause: Cause | None = None


class Overflow(_Record, frozen=True):
    """How many of one signal's keys and values have records of their own."""

    keys: int = 0
    values: int = 0
    taken: int = 0


class StepRecord(_Record, frozen=True):
    given: Ref | None = None
    """In a session, the arguments as its caller gave them."""
    args: Ref | None = None
    do: Op | None = None
    undo: Op | None = None
    remedy: Op | None = None
    outlived: bool = False
    """A person confirmed that a late call put the effect back after its undo."""
    undo_keys: tuple[tuple[str, str], ...] = ()
    """Each keyed explicit undo that went back as far as this step, with what it asked for."""
    flow: Flow | None = None
    inbox: tuple[Ref, ...] = ()
    signal_keys: tuple[str, ...] = ()
    overflow: Overflow | None = None

    def op(self, operation: Operation) -> Op | None:
        op: Op | None = getattr(self, operation)
        return op

    def ops(self) -> list[tuple[Operation, Op]]:
        """The operations that have begun, oldest first."""
        every = zip(_OPERATIONS, (self.do, self.undo, self.remedy), strict=True)
        return [(operation, op) for operation, op in every if op]

    def may_be_gone(self, operation: Operation) -> bool:
        """The effect outlived its undo, and this undo or remedy has since been reported late."""
        op = self.op(operation)
        return self.outlived and operation is not Operation.DO and bool(op and op.dispute)

    @property
    def active(self) -> bool:
        if self.flow:
            return self.flow.phase not in AT_REST
        for op in (self.do, self.undo, self.remedy):
            if op and (op.phase not in AT_REST or op.trouble):
                return True
        return False

    @property
    def disputed(self) -> bool:
        do, undo, remedy = self.do, self.undo, self.remedy
        return bool((do and do.dispute) or (undo and undo.dispute) or (remedy and remedy.dispute))

    @property
    def done(self) -> bool:
        """Whether the steps after this one may start."""
        work = self.do or self.flow
        return work is not None and work.phase in _DONE

    @property
    def undone(self) -> bool:
        # An undo that was written off can land late, beside the remedy that took its place.
        remedied = self.remedy and self.remedy.landed
        return bool(self.undo and self.undo.landed) and not (self.outlived or remedied)

    @property
    def stands(self) -> bool:
        """It landed, and was neither undone nor remedied."""
        countered = any(op and op.landed for op in (self.undo, self.remedy))
        return bool(self.do and self.do.landed) and (self.outlived or not countered)


_OPERATIONS = tuple(Operation)


class Header(_Record, frozen=True, kw_only=True):
    run_id: str
    key: str | None = None
    saga: str
    plan: str
    input: Ref
    lease: int
    started_at: int
    updated_at: int
    deadline: int | None = None
    version: int = 0
    status: Status = Status.RUNNING
    cause: Cause | None = None
    active: tuple[str, ...] = ()
    """The steps that are under way or need a person. These are always loaded."""
    ready: tuple[str, ...] = ()
    """Steps not begun that come right after one that is done."""
    reach: int = -1
    """The position of the furthest step that has begun."""
    walls_passed: int = 0
    walls_in_doubt: int = 0
    traces: int = 0
    """How many steps have landed an effect that was not inverted, or are unconfirmed."""
    unwinding: Cause | None = None
    cursor: int = -1
    """While unwinding, the position of the step being dealt with."""
    floor: int = 0
    """The position where unwinding stops."""
    permit: int | None = None
    """An explicit undo lets the steps from this position on be taken back, wall or no wall."""
    abandoned: Cause | None = None
    reopened: bool = False
    """A late report came after the run was abandoned."""
    review: Ref | None = None
    open: bool = False
    """A session that may still take steps."""
    open_since: int = 0
    added: int = 0
    growth: str = ""
    leaving: Cause | None = None
    """Why a session is to unwind, as soon as no wall and no undo is in the way."""
    undo_cause: Cause | None = None
    """The newest explicit undo."""
    size: int = 0
    """How many steps and waits it may come to, with the items of the loops entered so far."""
    paused: bool = False
    locks: tuple[str, ...] = ()
    hold: Hold = Hold.NONE
    lock_timeout: int = 0
    lock_deadline: int = 0
    trace: str | None = None
    """The W3C `traceparent` that its calls' spans hang from."""
    redacted: int = 0
    """The version up to which its payloads are erased."""
    held: Cause | None = None
    """Why the store may have forgotten some of this run. It stands still until it is resumed."""
    held_at: int = 0
    skew: int = 0
    """How far the server's clock was ahead of the store's time when the run began. The run keeps
    that clock, so its times read as the server's did and no later jump changes a duration."""

    @property
    def wall(self) -> Wall:
        if self.walls_passed:
            return Wall.PASSED
        return Wall.MAYBE if self.walls_in_doubt else Wall.AHEAD


class NotLoaded(Exception):
    """The decision needs a step's record that was left in the store."""

    def __init__(self, *step_ids: str) -> None:
        super().__init__(*step_ids)
        self.step_ids = step_ids


_BLANK = StepRecord()


class State(Struct, frozen=True):
    """`steps` may be partial, so that a step costs the same in a run of any length."""

    plan: RunPlan
    header: Header
    steps: dict[str, StepRecord]
    complete: bool = True

    def step(self, step_id: str) -> StepRecord:
        record = self.steps.get(step_id)
        if record is not None:
            return record
        if self.complete or step_id in self.header.ready:
            return _BLANK
        if step_id[0] != "@" and self.plan.position(step_id) > self.header.reach:
            return _BLANK
        raise NotLoaded(step_id)

    def op(self, step_id: str, operation: Operation) -> Op:
        op = self.step(step_id).op(operation)
        if op is None:
            raise KeyError((step_id, operation))
        return op

    def policy(self, step_id: str, operation: Operation) -> Policy:
        declared = self.plan.declaration(step_id)
        return declared.do if operation is DO else declared.policy(operation)

    def wall_for(self, step_id: str) -> Wall:
        """The wall, as far as this step's undo or remedy is concerned."""
        permit = self.header.permit
        permitted = permit is not None and self.plan.position(step_id) >= permit
        return Wall.AHEAD if permitted else self.header.wall

    def active_ops(self) -> list[tuple[str, Operation, Op]]:
        found: list[tuple[str, Operation, Op]] = []
        for step_id in self.header.active:
            step = self.steps[step_id]
            if step.do:
                found.append((step_id, DO, step.do))
            if step.undo:
                found.append((step_id, Operation.UNDO, step.undo))
            if step.remedy:
                found.append((step_id, Operation.REMEDY, step.remedy))
        return found

    def active_flows(self) -> list[tuple[str, Flow]]:
        found = []
        for step_id in self.header.active:
            if flow := self.steps[step_id].flow:
                found.append((step_id, flow))
        return found

    def last_begun(self, position: int) -> str:
        """The node at a position or, skipping the items and branches never begun, before it."""
        return self.plan.layout.last(position, self._branches_begun)

    def _branches_begun(self, step_id: str) -> int:
        flow = self.step(step_id).flow
        return flow.begun if flow else 0
