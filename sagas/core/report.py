"""What callers are told about a run."""

from dataclasses import dataclass
from datetime import datetime
from typing import Any, Generic, Literal, TypeVar

from pydantic_core import to_jsonable_python

from sagas.core.words import EventType, Kind, Operation, ReasonCode, Status, StepState

R_co = TypeVar("R_co", covariant=True)


class _Plain:
    def as_dict(self) -> dict[str, Any]:
        """The same facts as JSON values."""
        plain: dict[str, Any] = to_jsonable_python(self, by_alias=False)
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
    reversal: Literal["undo", "remedy", "none", "readonly"]


@dataclass(frozen=True, kw_only=True)
class Impact:
    """What an approval lets happen."""

    standing: list[ImpactStep]
    follows: list[ImpactStep]
    """The step that is asking, and every step after it."""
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
class Summary(_Plain):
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
    approvals: list[ApprovalRequest]


@dataclass(frozen=True, kw_only=True)
class Event(_Plain):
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
