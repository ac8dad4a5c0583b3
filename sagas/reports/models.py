"""What callers are told about a run."""

import base64
from collections.abc import Callable
from dataclasses import dataclass, field, fields
from datetime import datetime
from typing import Any, Generic, Literal, TypeVar

from pydantic_core import to_jsonable_python

from sagas.core.context import Before
from sagas.core.enums import EventType, FindingCode, Kind, Operation, ReasonCode, Status, StepState

R_co = TypeVar("R_co", covariant=True)
Reversal = Literal["undo", "remedy", "none", "readonly"]
Asking = Literal["yes", "no", "maybe"]


def json_values(value: Any, *, by_alias: bool = False) -> Any:
    """A saga's result may hold bytes that are not text. Those are given in base64."""
    try:
        return to_jsonable_python(value, by_alias=by_alias)
    except ValueError as error:
        if "utf-8" not in str(error):
            raise
    if isinstance(value, bytes):
        return base64.b64encode(value).decode()
    if isinstance(value, list | tuple | set | frozenset):
        return [json_values(item) for item in value]
    parts = value if isinstance(value, dict) else vars(value)
    return {str(json_values(name)): json_values(item) for name, item in parts.items()}


class _AsDict:
    def as_dict(self) -> dict[str, Any]:
        """The same facts as JSON values."""
        plain: dict[str, Any] = json_values(self)
        return plain


@dataclass(frozen=True, kw_only=True)
class Reason:
    """Why a run is unwinding, has unwound, or waits for a person."""

    code: ReasonCode
    """The kind of reason, for programs."""
    text: str
    """The reason in a sentence, for people. Its wording may change."""
    step_id: str | None
    """The step that it is about, if any."""


@dataclass(frozen=True, kw_only=True)
class StepReport:
    """Where one step of a run is."""

    id: str
    """Its id in the run, such as `stock.reserve[2]`."""
    step: str
    """Its name in the catalogue."""
    kind: Kind
    """What can be done about it once it has landed."""
    state: StepState
    """Where it is now."""
    attempts: int
    """How many times it was attempted, not counting its undo or remedy."""
    child: str | None = None
    """The id of the run that it started, if it is a child's step."""


@dataclass(frozen=True, kw_only=True)
class Effect:
    """A do, undo or remedy that landed."""

    step_id: str
    """The step that it belongs to."""
    operation: Operation
    """Whether it was the step itself, its undo or its remedy."""
    key: str
    """The idempotency key that it landed with."""
    args: Any
    """The step's arguments, as JSON values."""
    output: Any
    """What the call returned, as JSON values."""
    before: Before[Any] | None = None
    """For the step's own call, what its `before` function read. The state is in JSON values."""


@dataclass(frozen=True, kw_only=True)
class ImpactStep:
    """A step that has run or may run, described for someone who has to decide."""

    id: str
    """Its id in the run."""
    step: str
    """Its name in the catalogue."""
    kind: Kind
    """What can be done about it once it has landed."""
    scope: list[str]
    """The scopes that the step declares."""
    args: Any
    """The arguments that are known so far."""
    later: dict[str, str]
    """Each other argument, and where it will come from."""
    reversal: Reversal
    """How it would be taken back."""
    approval: Asking
    """Whether it needs approval. It is "maybe" if a rule has yet to decide."""
    conditions: list[str]
    """What has yet to decide whether it runs, or how often."""
    title: str | None = None
    """The step's title, with the arguments that are known."""
    undo_title: str | None = None
    """The same for its undo, if it has one with a title."""
    remedy_title: str | None = None
    """The same for its remedy."""


@dataclass(frozen=True, kw_only=True)
class Impact:
    """What an approval lets happen."""

    standing: list[ImpactStep]
    """The steps that are already in effect."""
    follows: list[ImpactStep]
    """The step that is asking, then every other that has yet to land, or is not known to have."""
    irreversible: list[str]
    """The ids, from both lists, that have an effect and no undo."""
    open_ended: bool = False
    """It is a workflow or a session, so what else follows is not known in advance."""
    takes_back: list[ImpactStep] = field(default_factory=list)
    """If an agent asks to undo some steps: those that approving would undo, in that order."""


@dataclass(frozen=True, kw_only=True)
class ApprovalRequest:
    """A call that waits for someone to approve or deny it."""

    id: str
    """The id to give to `approve` or `deny`."""
    step_id: str
    """The step that is asking."""
    args: Any
    """The arguments that it would be called with."""
    role: str | None
    """The role that the approver must have, if any."""
    expires_at: datetime
    """When the request expires, which fails the step."""
    impact: Impact
    """What approving it lets happen."""
    diff: str | None = None
    """What the call would change, if the step's `before` function says."""
    no_undo: str | None = None
    """Why this call can't be undone, if that function says so."""


@dataclass(frozen=True, kw_only=True)
class Wait:
    """Something that the run is waiting for, other than a call or a person."""

    kind: Literal["sleep", "signal", "lock", "limit", "answer", "child", "retry", "probe", "quiet"]
    """What it waits for. "answer" is that of an accepted call, "retry" and "probe" are backoffs,
    and "quiet" is the time in which an earlier request may still reach the provider."""
    name: str
    """The name of the signal, the lock, the limit's group or the call, or the id of the sleep."""
    until: datetime | None
    """When the wait ends or times out. A child has no such time, and a limit need not."""
    holder: str | None = None
    """The id of the run that it waits for: the child, or the first in a lock's queue."""
    status: Status | None = None
    """For a child, the newest status that it has reported."""
    ahead: int | None = None
    """For a limit, how many runs of the group must end before this one goes."""
    key: str | None = None
    """For an answer, the key to give to `complete` or `reject`."""
    about: str | None = None
    """For a signal, the `about` that it must be sent with."""


@dataclass(frozen=True, kw_only=True)
class PauseRecord:
    """The decision that paused a run."""

    by: str
    """Who made it."""
    reason: str | None
    """Why, if they said."""
    at: datetime
    """When."""


@dataclass(frozen=True, kw_only=True)
class UndoPreview(_AsDict):
    """What an explicit undo would do to the run at `version`."""

    version: int
    """The run's version. Pass it as `if_version` to undo exactly this."""
    steps: list[ImpactStep]
    """The steps in the order they would be undone. One whose `reversal` is "none" stays."""
    standing: list[str]
    """The ids of the steps that would still be in effect afterwards."""
    unconfirmed: list[str] = field(default_factory=list)
    """The ids of the steps that may be in effect too. No undo touches them."""
    refusal: str | None
    """Why the undo would be refused, if it would."""


@dataclass(frozen=True, kw_only=True)
class Action(_AsDict):
    """A decision that a run would accept. To make it: `getattr(run, name)(**args)`."""

    name: str
    """The method of `Run` that makes it, such as `"retry"`."""
    args: dict[str, Any]
    """That method's keyword arguments."""
    needs: Literal["output", "value"] | None = None
    """One more keyword argument, which only the caller can supply."""
    schema: dict[str, Any] | None = field(default=None, compare=False, repr=False)
    """The JSON Schema of that argument, or of an optional output. Without the app's code, it may
    be only a part."""
    example: Any = field(default=None, compare=False, repr=False)
    """A value of that shape, with stand-ins for its texts and numbers."""
    operation: Operation | None = field(default=None, compare=False)
    """For a repair of a step, which of its calls is meant: its own, its undo or its remedy."""
    corrects: bool = field(default=False, compare=False)
    """A `resolve` that settles no doubt. It only gives or replaces a call's output."""


@dataclass(frozen=True, kw_only=True)
class Finding:
    """One thing that is wrong with an agent's proposal."""

    code: FindingCode
    """The kind of problem, for programs."""
    text: str
    """The problem in words, for the agent."""
    position: int | None = None
    """The position of the step in the proposal, from 1."""
    blocks: bool = True
    """Whether the proposal is refused because of it."""


@dataclass(frozen=True, kw_only=True)
class ProposedStep:
    """One step of an agent's proposal, and what became of it."""

    name: str
    """Its name, as the agent wrote it."""
    step_id: str | None
    """The offered step that the name matched, if any."""
    decision: Literal["accepted", "dropped", "refused"]


@dataclass(frozen=True, kw_only=True)
class Review(_AsDict):
    """The validator's verdict on an agent's proposal."""

    accepted: bool
    """Whether the proposal may run."""
    findings: list[Finding]
    """All that was found wrong with it."""
    impact: Impact
    """What running it would do."""
    feedback: str
    """The verdict and the findings, as text for the agent."""
    proposal: str
    """The proposal's text."""
    steps: list[ProposedStep]
    """Each proposed step, in order."""
    args: dict[str, dict[str, Any]]
    """The values that the agent chose, by step id."""


@dataclass(frozen=True, kw_only=True)
class Summary(_AsDict):
    """A run in a listing. It costs the same however long the run is."""

    run_id: str
    """The run's id."""
    key: str | None
    """The start key that the caller gave, if any."""
    saga: str
    """The saga's name."""
    version: int
    """How many events the run has. Decisions take it as `if_version`."""
    status: Status
    """Where the run is."""
    reason: Reason | None
    """Why it is unwinding, has unwound, or waits for a person."""
    stalled: bool
    """A call has been queued for over 30 leases, with no worker taking it."""
    started_at: datetime
    """When it was started."""
    updated_at: datetime
    """When its newest event happened."""
    paused: bool = False
    """It starts no call until it is resumed. Its status is "paused", unless it is parked too."""
    meta: dict[str, str] = field(default_factory=dict, hash=False)
    """The labels that it was started with."""
    parent: str | None = None
    """The id of the run that started it, if it is a child."""
    progress: Any = field(default=None, hash=False)
    """The newest value that one of its steps gave to `ctx.progress`, as JSON values."""


@dataclass(frozen=True, kw_only=True)
class Report(Summary, Generic[R_co]):
    """All that is known of a run at one version."""

    result: R_co | None
    """What the saga returned, once the run has completed."""
    steps: list[StepReport]
    """Each step, in the plan's order."""
    effects: list[Effect]
    """Each call that took effect, in the order that they landed."""
    standing: list[str]
    """The ids of the steps that are still in effect."""
    remedied: list[str]
    """The ids of the steps that were put right by a remedy, and not reversed."""
    unknown: list[str]
    """The ids of the steps that have a call whose outcome is unknown."""
    unconfirmed: list[str] = field(default_factory=list)
    """A guard's calls that were answered with an error, and may have taken effect first."""
    undone: list[str]
    """The ids of the steps that were reversed by their undo."""
    statement: list[str]
    """What has become of each effect, in sentences that a customer could be told."""
    approvals: list[ApprovalRequest]
    """The approval requests that wait for an answer."""
    waits: list[Wait]
    """What it waits for, other than a call or a person."""
    pause: PauseRecord | None = None
    """Who paused it and why, while it is paused."""
    review: Review | None
    """For a planner's run, the verdict on the agent's proposal."""
    redacted: bool = False
    """Its values were erased, so they read as `None`."""


class _LazyReport(Report[Any]):
    """A report that is so far only its summary. It becomes a plain one when more is asked for."""

    # orjson looks for this in the class itself.
    __dataclass_fields__ = Report.__dataclass_fields__

    def __getattribute__(self, name: str) -> Any:
        if name in _READ_LATER and name not in object.__getattribute__(self, "__dict__"):
            _read_rest(self)
        return object.__getattribute__(self, name)

    def __eq__(self, other: object) -> bool:
        return _read_rest(self) == other

    def __repr__(self) -> str:
        return repr(_read_rest(self))


_READ_LATER = {each.name for each in fields(Report)} - {each.name for each in fields(Summary)}
_READ_LATER |= {"__dict__", "__reduce_ex__", "as_dict"}


def _read_rest(report: Report[Any]) -> Report[Any]:
    known = object.__getattribute__(report, "__dict__")
    if read := known.get("_read"):
        known.update(vars(read()))
        object.__setattr__(report, "__class__", Report)
        known.pop("_read", None)
    return report


def report_on_demand(
    summary: Summary, read: Callable[[], Report[R_co]], **known: Any
) -> Report[R_co]:
    """`read` gives the whole report at the summary's version, and is called only if need be.

    `known` has the other fields that are at hand already.
    """
    report = object.__new__(_LazyReport)
    object.__getattribute__(report, "__dict__").update(vars(summary), _read=read, **known)
    return report


@dataclass(frozen=True, kw_only=True)
class Event(_AsDict):
    """One entry of a run's journal."""

    version: int
    """The run's version once this event was applied."""
    at: datetime
    """When it happened."""
    type: EventType
    """What happened."""
    step_id: str | None
    """The step that it is about, if any."""
    operation: Operation | None
    """Which of that step's calls it is about, if any."""
    data: dict[str, Any]
    """Its other fields, as JSON values. They depend on the type."""


@dataclass(frozen=True, kw_only=True)
class Alert:
    """What an alert handler is given."""

    id: str
    """The same each time that this alert is delivered, so that repeats can be dropped."""
    run_id: str
    """The run's id."""
    key: str | None
    """The run's start key, if it has one."""
    saga: str
    """The saga's name."""
    status: Status
    """The run's status when the alert was raised."""
    step_id: str | None
    """The step that it is about, if any."""
    reason: Reason | None
    """Why the run has that status, or why the compensation failed."""
