"""What callers are told about a run."""

import base64
from collections.abc import Callable
from dataclasses import dataclass, field, fields
from datetime import datetime
from typing import Any, Generic, Literal, TypeVar

from pydantic_core import to_jsonable_python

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
    code: ReasonCode
    text: str
    step_id: str | None


@dataclass(frozen=True, kw_only=True)
class StepReport:
    id: str
    step: str
    kind: Kind
    state: StepState
    attempts: int


@dataclass(frozen=True, kw_only=True)
class Effect:
    """A do, undo or remedy that landed."""

    step_id: str
    operation: Operation
    key: str
    args: Any
    output: Any


@dataclass(frozen=True, kw_only=True)
class ImpactStep:
    id: str
    step: str
    kind: Kind
    scope: list[str]
    args: Any
    """Those that are known so far."""
    later: dict[str, str]
    """Each other argument, and where it will come from."""
    reversal: Reversal
    approval: Asking
    conditions: list[str]
    """What has yet to decide whether it runs, or how often."""


@dataclass(frozen=True, kw_only=True)
class Impact:
    """What an approval lets happen."""

    standing: list[ImpactStep]
    follows: list[ImpactStep]
    """The step that is asking, then every other that has yet to land, or is not known to have."""
    irreversible: list[str]
    """The ids, from both lists, that have an effect and no undo."""


@dataclass(frozen=True, kw_only=True)
class ApprovalRequest:
    id: str
    step_id: str
    args: Any
    role: str | None
    expires_at: datetime
    impact: Impact


@dataclass(frozen=True, kw_only=True)
class Wait:
    """Something that the run is waiting for, other than a call or a person."""

    kind: Literal["sleep", "signal", "lock"]
    name: str
    """Of the signal or the lock; for a sleep, its id."""
    until: datetime
    holder: str | None = None
    """The id of the run that is ahead for the lock."""


@dataclass(frozen=True, kw_only=True)
class UndoPreview(_AsDict):
    """What an explicit undo would do to the run at `version`."""

    version: int
    steps: list[ImpactStep]
    """In the order they would be taken back. One whose `reversal` is "none" would be passed."""
    standing: list[str]
    """What would stand afterwards."""
    unconfirmed: list[str] = field(default_factory=list)
    """What may stand too. No undo touches it."""
    refusal: str | None


@dataclass(frozen=True, kw_only=True)
class Action(_AsDict):
    """A decision that a run would accept. To make it: `getattr(run, name)(**args)`."""

    name: str
    """The method of `Run` that makes it, such as `"retry"`."""
    args: dict[str, Any]
    """That method's keyword arguments."""
    needs: Literal["output", "value"] | None = None
    """One more keyword argument, which only the caller can supply."""


@dataclass(frozen=True, kw_only=True)
class Finding:
    code: FindingCode
    text: str
    position: int | None = None
    """Of the step in the proposal, from 1."""
    blocks: bool = True


@dataclass(frozen=True, kw_only=True)
class ProposedStep:
    name: str
    """As the agent wrote it."""
    step_id: str | None
    decision: Literal["accepted", "dropped", "refused"]


@dataclass(frozen=True, kw_only=True)
class Review(_AsDict):
    """The validator's verdict on an agent's proposal."""

    accepted: bool
    findings: list[Finding]
    impact: Impact
    feedback: str
    """The verdict and the findings, as text for the agent."""
    proposal: str
    steps: list[ProposedStep]
    args: dict[str, dict[str, Any]]
    """The values that the agent chose, by step id."""


@dataclass(frozen=True, kw_only=True)
class Summary(_AsDict):
    """A run in a listing. It costs the same however long the run is."""

    run_id: str
    key: str | None
    saga: str
    version: int
    status: Status
    reason: Reason | None
    stalled: bool
    """A call has been queued for over 30 leases, with no worker taking it."""
    started_at: datetime
    updated_at: datetime


@dataclass(frozen=True, kw_only=True)
class Report(Summary, Generic[R_co]):
    """All that is known of a run at one version."""

    result: R_co | None
    steps: list[StepReport]
    effects: list[Effect]
    standing: list[str]
    remedied: list[str]
    unknown: list[str]
    unconfirmed: list[str] = field(default_factory=list)
    """A guard's calls that were answered with an error, and may have taken effect first."""
    undone: list[str]
    statement: list[str]
    """What has become of each effect, in sentences that a customer could be told."""
    approvals: list[ApprovalRequest]
    waits: list[Wait]
    review: Review | None
    redacted: bool = False
    """Its values were erased, so they read as `None`."""


class _LazyReport(Report[Any]):
    """A report that is so far only its summary. It becomes a plain one when more is asked for."""

    def __getattribute__(self, name: str) -> Any:
        if name in _READ_LATER:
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


def report_on_demand(summary: Summary, read: Callable[[], Report[R_co]]) -> Report[R_co]:
    """`read` gives the whole report at the summary's version, and is called only if need be."""
    report = object.__new__(_LazyReport)
    object.__getattribute__(report, "__dict__").update(vars(summary), _read=read)
    return report


@dataclass(frozen=True, kw_only=True)
class Event(_AsDict):
    """One entry of the journal. `version` is the run's version once it was applied."""

    version: int
    at: datetime
    type: EventType
    step_id: str | None
    operation: Operation | None
    data: dict[str, Any]


@dataclass(frozen=True, kw_only=True)
class Alert:
    """`id` is the same each time that one alert is delivered."""

    id: str
    run_id: str
    key: str | None
    saga: str
    status: Status
    step_id: str | None
    reason: Reason | None
