"""A run's state: a small header, and one record for each step that has begun.

Times are in milliseconds: the store's, plus the header's `skew`.
A `Ref` is the digest of a payload that is stored apart.
"""

from collections.abc import Iterable
from enum import StrEnum
from typing import TypeAlias

from msgspec import Struct
from msgspec.structs import replace

from sagas.core.enums import DO, READONLY, Kind, Operation, ReasonCode, Status
from sagas.core.limits import FORMAT
from sagas.core.nodes import UndoSet
from sagas.core.plan import Declaration, Policy, RunPlan

Ref: TypeAlias = str


class Phase(StrEnum):
    """What an operation is doing. The package's docstring has the table of its transitions."""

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
INCOMPLETE = (Status.PARTLY_COMPENSATED, Status.ABANDONED)
"""The endings of a child that are neither a landed step nor a failed one."""
_DONE = frozenset({Phase.LANDED, Phase.SKIPPED})


class Wall(StrEnum):
    """Where the run is against its wall: the pivot, or else the first retriable step."""

    AHEAD = "ahead"
    """The wall has not landed, so the run may still be unwound automatically."""
    MAYBE = "maybe"
    """The wall is being called or is in doubt, so nothing may be undone yet."""
    PASSED = "passed"
    """The wall has landed, so nothing is undone unless a person asks."""


class Hold(StrEnum):
    """Where a run stands with its locks and its limit."""

    NONE = "none"
    WAITING = "waiting"
    OVERDUE = "overdue"
    HELD = "held"


class Recall(StrEnum):
    """What a child's parent has asked of it."""

    NONE = "none"
    CANCEL = "cancel"
    """To unwind, unless it completes first."""
    UNDO = "undo"
    """To unwind, even if it has completed."""


class _Record(Struct, frozen=True, omit_defaults=True):
    pass


class Claim(_Record, frozen=True):
    """A worker's hold on the attempt or probe under way."""

    number: int
    """The number of the attempt or the probe, from 1."""
    worker: str
    """The name of the Celery worker."""
    task: str
    """The id of the Celery task, which tells the claim's holder from a copy of its message."""
    at: int
    """When it was claimed."""
    hung: bool = False
    """The call is still running at twice its timeout."""


class Doubt(_Record, frozen=True):
    """An attempt that ended with no known outcome."""

    number: int
    """The number of the attempt."""
    generation: int
    """Which idempotency key the attempt had. See `Op.generation`."""
    worker: str
    """The Celery worker that made the attempt."""
    task: str
    """The Celery task that made the attempt."""
    claimed_at: int
    """When the attempt began."""
    ended_at: int
    """When it ended, or when its worker was last heard from."""
    quiet_at: int
    """From when its request can no longer reach the provider."""
    silent: bool = False
    """Its worker has not reported, and may still do so."""
    written_off: bool = False
    """It is taken not to have landed, because a probe or a person said so, or it needs no
    settling."""
    note: Ref | None = None
    """Its error, if that said that it did nothing. It is believed once the doubt is written off."""


class Dispute(_Record, frozen=True):
    """News that contradicts what the engine has acted on."""

    generation: int
    """Which idempotency key the news is about."""
    at: int
    """When the news came."""
    landed: bool
    """True if the news is that the call landed, and false if it only may have."""
    denies: bool = False
    """The news is that a call which was recorded as landed is not in effect."""
    doubled: bool = False
    """Besides that denial, there is news of a late call."""


class Approval(_Record, frozen=True):
    """The newest request to approve a call."""

    number: int
    """Counts the step's requests from 1, and is part of the request's id."""
    role: str | None
    """The role that the approver must have, if any."""
    expires_at: int
    """When the request lapses, if nobody has answered."""
    granted: bool = False
    """A person has approved it."""


class Op(_Record, frozen=True):
    """One do, undo or remedy."""

    phase: Phase
    """What it is doing now."""
    queued_at: int = 0
    """Since when its attempt or probe has waited for a worker; 0 if none is waiting."""
    not_before: int = 0
    """When its backoff ends."""
    generation: int = 0
    """Part of its idempotency key. It rises when a person retries a call that certainly failed,
    and after an attempt that may yet be answered was written off."""
    attempts: int = 0
    """How many attempts have been claimed."""
    spent: int = 0
    """Attempts made before a person last granted fresh ones."""
    first_claim: int = 0
    """When its present key was first used. `key_ttl` counts from then."""
    claim: Claim | None = None
    """The attempt or probe that a worker is making now."""
    doubts: tuple[Doubt, ...] = ()
    """Its attempts that ended with no known outcome."""
    landed: int = 0
    """The run's version when this landed, which orders the effects; 0 if it has not."""
    output: Ref | None = None
    """What the call returned."""
    bad_output: bool = False
    """It landed, but its output could not be stored, so a person must give one."""
    note: Ref | None = None
    """The text of its last error, or the reason given for a denial."""
    refusal: ReasonCode | None = None
    """Why it gets no more attempts, such as a rejection or a denial."""
    parked: ReasonCode | None = None
    """Why it is parked, if it is."""
    dispute: Dispute | None = None
    """Late news about it, which a person must resolve."""
    approval: Approval | None = None
    """Its newest request for approval."""
    probes: int = 0
    """How many probes have been queued."""
    probe_failures: int = 0
    """How many probes have failed since the last attempt; -1 if no worker has the probe."""
    probe_not_before: int = 0
    """When the backoff after a failed probe ends."""
    probe_at_quiet: bool = False
    """A probe began too early to be believed, so the next waits until the call is quiet."""
    probe_wanted: bool = False
    """A person has asked for a probe, so it goes before a repeat."""
    misses: int = 0
    """How many times in a row its message reached a worker that lacks the step."""
    overruled: bool = False
    """A person has confirmed that a call which had been written off did land."""
    presumed: bool = False
    """It was counted as failed while in doubt, whatever has been learnt since."""
    unconfirmed: bool = False
    """It was answered with an error, and may have landed first. Nothing waits to find out."""
    stray: bool = False
    """It is in effect, though its workflow was told otherwise. A person must undo or accept it."""
    seen: int = -1
    """For a workflow's function: how many outcomes it had been given when it last stopped."""
    failed_replays: int = 0
    """For a workflow's function: how many times in a row a worker's code did not fit the run."""
    accepted: bool = False
    """It is in doubt only because its provider has yet to answer, as that said it would."""
    answer_by: int = 0
    """Until when an attempt that is in doubt may still be answered. A child has no such time."""
    declined: bool = False
    """Each attempt in doubt ended with an error that its step lists, so no answer is expected."""
    answers: tuple[tuple[int, bool], ...] = ()
    """The generation of each late answer that it has had, and whether that said it landed."""
    revoked: bool = False
    """It was recorded as landed, and a person has since confirmed that it is not in effect."""
    failed_reads: int = 0
    """How many times the state before its call could not be read."""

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
        return max(self.answer_by, self.arrived_by)

    @property
    def absent_from(self) -> int:
        """From when a probe that finds nothing is believed."""
        return self.arrived_by if self.declined else self.quiet_at

    @property
    def arrived_by(self) -> int:
        """From when none of its requests can still be on the way to the provider."""
        return max((doubt.quiet_at for doubt in self.doubts), default=0)

    @property
    def trouble(self) -> ReasonCode | None:
        """Why this needs a person, if it does."""
        if self.dispute:
            return ReasonCode.LATE_REPORT
        if self.claim and self.claim.hung:
            return ReasonCode.HUNG
        if self.stray:
            return ReasonCode.LATE_EFFECT
        return ReasonCode.INVALID_OUTPUT if self.bad_output else self.parked


class Cause(_Record, frozen=True):
    """Why a run unwinds, is parked or has ended. A report shows it as its `reason`."""

    code: ReasonCode
    """The kind of reason."""
    step: str | None = None
    """The step that it is about, if any."""
    operation: Operation = Operation.DO
    """Which of that step's operations it is about."""
    note: Ref | None = None
    """An error's text, or the reason that a person gave."""
    detail: str | None = None
    """In place of a note, words from the plan or the engine, which hold none of the run's data."""


class Flow(_Record, frozen=True):
    """A loop, a branch or a wait that has begun. It has landed once the run has passed it."""

    phase: Phase
    """`running` until it has passed, failed, parked, or been skipped or withdrawn."""
    count: int = 0
    """How many items or branches it runs, from the `first`."""
    first: int = 0
    """The first branch that it runs. That is 1 only for a `choose` whose flag was false."""
    begun: int = 0
    """How many of its items or branches have begun."""
    finished: int = 0
    """How many of its items or branches have finished."""
    ends_at: int = 0
    """When a sleep ends, or a wait for a signal times out."""
    output: Ref | None = None
    """The value of the signal that a wait took."""
    cause: Cause | None = None
    """Why it failed or parked."""


class Overflow(_Record, frozen=True):
    """How many of one signal's keys and values have records of their own."""

    keys: int = 0
    """How many keys have overflowed."""
    values: int = 0
    """How many values have overflowed."""
    taken: int = 0
    """How many of those values a `wait_for` has taken."""


class Delivery(_Record, frozen=True):
    """An outcome as a workflow's function was given it. Later news never changes it."""

    number: int
    """Its place among the run's deliveries, from 1."""
    at: int
    """When it was delivered, which is what `flow.now()` then gives."""
    output: Ref | None = None
    """The step's output, or the signal's value."""
    cause: Cause | None = None
    """Why the step failed. The code is `cancelled` if it was withdrawn."""


class Child(_Record, frozen=True):
    """The newest that a run has heard of a run that it started."""

    run_id: str
    """The child's id."""
    generation: int
    """Which of the step's keys it was started for. A person's retry starts another child."""
    version: int
    """The child's version, by which older news is told from newer."""
    status: Status
    """Its status at that version."""
    recall: Recall = Recall.NONE
    """What it had been asked by then."""


class Parent(_Record, frozen=True):
    """The step that started a run, and all that the run needs to send it news."""

    run_id: str
    """The id of the step's run."""
    key: str | None
    """That run's start key."""
    step: str
    """The step's id."""
    generation: int
    """Which of the step's keys this child is for."""
    task: str
    """The task that takes the news."""
    queue: str | None
    """That task's queue."""
    depth: int
    """How many ancestors the child has."""
    holds: tuple[str, ...] = ()
    """The queues of all their locks and limits."""


class Limit(_Record, frozen=True):
    """A group of runs, of which only so many go at once."""

    name: str
    """The group's name."""
    size: int
    """How many may go at once."""
    timeout: int = 0
    """For how long a run may wait for its turn; 0 for ever."""

    @property
    def queue(self) -> str:
        return f"limit:{self.name}"


class StepRecord(_Record, frozen=True):
    """All that is known of one step, loop, branching or wait. Signals are kept in records like
    it."""

    given: Ref | None = None
    """In a session, the arguments as its caller gave them."""
    args: Ref | None = None
    """The validated arguments, fixed at the first claim or request for approval."""
    do: Op | None = None
    """The step's own call, once it has begun."""
    undo: Op | None = None
    """Its undo, once that has begun."""
    remedy: Op | None = None
    """Its remedy, once that has begun."""
    outlived: bool = False
    """A person confirmed that a late call put the effect back after its undo."""
    undo_keys: tuple[tuple[str, str], ...] = ()
    """Each keyed explicit undo that went back as far as this step, with what it asked for."""
    flow: Flow | None = None
    """For a loop, a branching or a wait, which has no operations: its progress."""
    inbox: tuple[Ref, ...] = ()
    """In a signal's record, the values that no `wait_for` has taken yet."""
    signal_keys: tuple[str, ...] = ()
    """In a signal's record, the digests of the keys that have been used."""
    overflow: Overflow | None = None
    """In a signal's record, what did not fit in the two fields above. See `signals.py`."""
    awaited: bool = False
    """A workflow's function has asked for it, and has not been given its outcome yet."""
    unwanted: bool = False
    """Another branch of the workflow has failed, so this is to come to rest."""
    delivery: Delivery | None = None
    """What the workflow's function was given."""
    children: tuple[Child, ...] = ()
    """The runs that it has started."""
    cleared: tuple[int, ...] = ()
    """The generation of each half-done child of which, by a person's word, nothing remains."""
    before: Ref | None = None
    """The newest reading of the provider's state. It is fixed once a call may have landed."""
    no_undo: bool = False
    """That reading says that this call can't be undone."""

    @property
    def was_called(self) -> bool:
        """Whether its call may have landed, so that `before` will not be read again."""
        return bool(self.do and (self.do.landed or self.do.doubts or self.do.claim))

    def child(self, generation: int | None = None) -> Child | None:
        """The child of one generation. By default, the one that the step stands or falls with."""
        wanted = self.do.generation if generation is None and self.do else generation
        return next((each for each in self.children if each.generation == wanted), None)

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
    def has_remains(self) -> bool:
        """A child that does not count as landed has ended half way, so some of it may stand."""
        counted = self.child() if self.do and self.do.landed else None
        left = (each for each in self.children if each.generation not in self.cleared)
        return any(each.status in INCOMPLETE and each is not counted for each in left)

    @property
    def active(self) -> bool:
        return self.awaited or self.busy

    @property
    def busy(self) -> bool:
        """It is under way, or needs a person."""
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
        return work is not None and (work.phase in _DONE or bool(self.do and self.do.revoked))

    @property
    def undone(self) -> bool:
        # An undo that was written off can land late, beside the remedy that took its place.
        remedied = self.remedy and self.remedy.landed
        return bool(self.undo and self.undo.landed) and not (self.outlived or remedied)

    @property
    def stands(self) -> bool:
        """It is still in effect: it landed, and was neither undone nor remedied."""
        compensated = any(op and op.landed for op in (self.undo, self.remedy))
        return bool(self.do and self.do.landed) and (self.outlived or not compensated)


_OPERATIONS = tuple(Operation)


class Header(_Record, frozen=True, kw_only=True):
    """The part of a run's state that every load reads."""

    run_id: str
    """The run's id."""
    key: str | None = None
    """The start key that the caller gave, if any."""
    saga: str
    """The saga's name."""
    plan: str
    """The hash under which its plan is stored."""
    input: Ref
    """The value that it was started with."""
    lease: int
    """For how long a claim outlives its worker's silence."""
    started_at: int
    """When it was started."""
    updated_at: int
    """When its newest event happened."""
    deadline: int | None = None
    """When it unwinds if it is still unfinished, or parks if it is past the wall by then."""
    version: int = 0
    """How many events its journal has."""
    status: Status = Status.RUNNING
    """Its status, as of the newest `StatusChanged`."""
    cause: Cause | None = None
    """The reason for that status."""
    active: tuple[str, ...] = ()
    """The steps that are under way or need a person. These are always loaded."""
    ready: tuple[str, ...] = ()
    """Steps not begun that come right after one that is done."""
    reach: int = -1
    """The position of the furthest step that has begun."""
    walls_passed: int = 0
    """How many of its walls have landed. Only a session can have more than one."""
    walls_in_doubt: int = 0
    """How many of its walls are being called, or are in doubt."""
    traces: int = 0
    """How many steps have landed an effect that was not inverted, or are unconfirmed."""
    unwinding: Cause | None = None
    """Why it is unwinding or has unwound; `None` while it goes forward."""
    cursor: int = -1
    """While unwinding, the position of the step being dealt with."""
    floor: int = 0
    """The position where unwinding stops."""
    permit: int | None = None
    """An explicit undo lets the steps from this position on be taken back, wall or no wall."""
    abandoned: Cause | None = None
    """Set once a person has abandoned it."""
    reopened: bool = False
    """A late report came after the run was abandoned."""
    review: Ref | None = None
    """For a planner's run, the agent's proposal and the verdict on it."""
    open: bool = False
    """A session that may still take steps."""
    open_since: int = 0
    """When a session last began to wait for its caller. Idleness counts from then."""
    added: int = 0
    """How many steps a session's caller has added."""
    growth: str = ""
    """A digest of those steps, which tells a process whether its copy of the plan has them all."""
    leaving: Cause | None = None
    """Why a session is to unwind, as soon as no wall and no undo is in the way."""
    undo_cause: Cause | None = None
    """The newest explicit undo."""
    size: int = 0
    """How many steps and waits it may come to, with the items of the loops entered so far."""
    paused: bool = False
    """A person has paused it, so it begins no new call."""
    locks: tuple[str, ...] = ()
    """The names of the locks that it needs."""
    hold: Hold = Hold.NONE
    """Whether it waits for those locks, or has them."""
    lock_timeout: int = 0
    """For how long it may wait for them."""
    lock_deadline: int = 0
    """When that wait times out. It began `lock_timeout` earlier."""
    trace: str | None = None
    """The W3C `traceparent` that its calls' spans hang from."""
    redacted: int = 0
    """The version up to which its payloads are erased."""
    held: Cause | None = None
    """Why the store may have forgotten some of this run. It stands still until it is resumed."""
    held_at: int = 0
    """Since when it has been `held`."""
    skew: int = 0
    """How far the server's clock was ahead of the store's time when the run began. The run keeps
    that clock, so its times read as the server's did and no later jump changes a duration."""
    format: int = FORMAT
    """The oldest format that can hold all that the run has done."""
    frontier: int = -1
    """The position of a session's newest effect to be claimed, or of a later `keep`. Format 1 has
    none."""
    kept: int = 0
    """The position of the newest `keep`. Only the walls from there on are counted."""
    undoing: tuple[str, ...] = ()
    """The ids of the sets of steps that are being undone."""
    delivered: int = 0
    """How many outcomes a workflow's function has been given."""
    told: str = ""
    """A digest of those, which tells a process whether its suspended function had the same."""
    aimed: int = 0
    """How many signals with an `about` it has had."""
    limit: Limit | None = None
    """The group that it takes its turn in."""
    meta: dict[str, str] = {}
    """The labels that it was started with."""
    parent: Parent | None = None
    """The step that started it, if it is a child."""
    recall: Recall = Recall.NONE
    """What its parent has asked of it."""

    @property
    def queues(self) -> dict[str, int]:
        """Each queue that it waits in, and how many may go at once. A lock is a limit of one."""
        limited = {self.limit.queue: self.limit.size} if self.limit else {}
        return limited | dict.fromkeys(self.locks, 1)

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
    """A run's plan, its header and its steps' records.

    Only some records may be loaded, so that a step costs the same in a run of any length.
    """

    plan: RunPlan
    """The plan that the run was started with, and any steps that a session has added."""
    header: Header
    """What is known of the run as a whole."""
    steps: dict[str, StepRecord]
    """The records that are loaded, by step id."""
    complete: bool = True
    """Every record is loaded. Otherwise, reading one that is not raises `NotLoaded`."""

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
        step = self.steps.get(step_id) or self.step(step_id)
        op = step.do if operation is DO else step.op(operation)
        if op is None:
            raise KeyError((step_id, operation))
        return op

    def declaration(self, step_id: str) -> Declaration:
        """The plan's, unless the reading before this call found that its undo would not work."""
        declared = self.plan.declaration(step_id)
        if declared.undo and self.step(step_id).no_undo:
            return replace(declared, kind=Kind.IRREVERSIBLE, undo=None)
        return declared

    def policy(self, step_id: str, operation: Operation) -> Policy:
        declared = self.plan.declaration(step_id)
        return declared.do if operation is DO else declared.policy(operation)

    def is_given_up(self, step_id: str) -> bool:
        """Whether the run no longer wants this step's effect."""
        header = self.header
        if header.unwinding and header.open and not header.leaving:
            # The session is only undoing some steps, and a read never waits its turn.
            return self.plan.declaration(step_id).kind is not READONLY
        return bool(header.unwinding or header.leaving or self.step(step_id).unwanted)

    def require_loaded(self, step_ids: Iterable[str]) -> None:
        """Ask for all these records at once, since each would otherwise cost a load of its own."""
        if not self.complete and (missing := [at for at in step_ids if at not in self.steps]):
            raise NotLoaded(*missing)

    def wall_for(self, step_id: str) -> Wall:
        """The wall that bears on undoing this step. An explicit undo passes every wall."""
        if undoing := self.undo_set(step_id):
            if undoing.why == "asked":
                return Wall.AHEAD
            if undoing.why == "attempt":
                own = [self.step(each) for each in undoing.walls]
                if any(step.stands for step in own):
                    return Wall.PASSED
                return Wall.MAYBE if any(step.disputed for step in own) else Wall.AHEAD
        permit = self.header.permit
        permitted = permit is not None and self.plan.position(step_id) >= permit
        return Wall.AHEAD if permitted else self.header.wall

    def undo_sets(self) -> list[UndoSet]:
        """The sets of steps that are being undone."""
        nodes = map(self.plan.layout.node, self.header.undoing)
        return [node for node in nodes if isinstance(node, UndoSet)]

    def undo_set(self, step_id: str) -> UndoSet | None:
        return next((each for each in self.undo_sets() if step_id in each.steps), None)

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
            if (flow := self.steps[step_id].flow) and flow.phase not in AT_REST:
                found.append((step_id, flow))
        return found

    def last_begun(self, position: int) -> str:
        """The node at `position`, or the nearest before it in an item or branch that began."""
        return self.plan.layout.last(position, self._branches_begun)

    def _branches_begun(self, step_id: str) -> int:
        flow = self.step(step_id).flow
        return flow.begun if flow else 0
