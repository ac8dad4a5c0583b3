"""What workers, keepers and people ask of a run."""

from typing import TypeAlias

from msgspec import Struct

from sagas.core.enums import Answer, Operation, Outcome
from sagas.core.plan import Declaration
from sagas.core.state import Ref


class Tick(Struct, frozen=True):
    """A keeper's visit. No lease is expired before `calm_until`, which is the store's time."""

    calm_until: int = 0


class Slot(Struct, frozen=True):
    """One attempt or one probe of an operation."""

    step: str
    operation: Operation
    number: int
    probe: bool = False


class NeedsApproval(Struct, frozen=True):
    role: str | None
    expires: int


class ClaimCall(Struct, frozen=True):
    """A worker wants to make the queued call; `ask` says that it needs approval."""

    slot: Slot
    worker: str
    task: str
    args: Ref | None = None
    ask: NeedsApproval | None = None


class ReportMissingStep(Struct, frozen=True):
    """A worker lacks the step, or declares it differently."""

    slot: Slot
    worker: str
    note: Ref


class RefuseArguments(Struct, frozen=True):
    """A worker can't make the call's arguments: from recorded data, or from new ones."""

    slot: Slot
    note: Ref
    recorded: bool


class ReportCall(Struct, frozen=True):
    """A worker's report of its attempt."""

    slot: Slot
    task: str
    outcome: Outcome
    output: Ref | None = None
    note: Ref | None = None
    retry_after: int = 0
    args: Ref | None = None
    """Those that its claim recorded, in case the store has lost that."""
    unproven: bool = False
    """The outcome is that of the client's last try, and an earlier one may have landed."""

    @property
    def leaves_doubt(self) -> bool:
        return self.unproven or self.outcome in (Outcome.UNKNOWN, Outcome.UNCONFIRMED)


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
    """Something that a person decides."""

    by: str
    reason: Ref | None = None
    if_version: int | None = None


class Approve(Decision, frozen=True):
    request: str


class Deny(Decision, frozen=True):
    request: str


class Cancel(Decision, frozen=True):
    pass


class Abandon(Decision, frozen=True):
    pass


class Retry(Decision, frozen=True):
    step: str


class Probe(Decision, frozen=True):
    step: str


class Skip(Decision, frozen=True):
    step: str


class Resolve(Decision, frozen=True):
    step: str
    landed: bool
    output: Ref | None = None


class Undo(Decision, frozen=True):
    last: int | None = None
    to: str | None = None
    key: str | None = None
    force: bool = False


class Add(Decision, frozen=True):
    """A session's caller asks for a step. If the id is taken, nothing happens."""

    step: str
    name: str
    args: Ref
    declaration: Declaration


class Redact(Decision, frozen=True):
    pass


class Close(Decision, frozen=True):
    pass


class Pause(Decision, frozen=True):
    pass


class Resume(Decision, frozen=True):
    pass


class Signal(Decision, frozen=True):
    name: str
    value: Ref
    key: str | None = None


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
    | ReportCall
    | ReportProbe
    | ReportDeath
    | Decision
)
