"""The crash and failure points of a saga, and what came of each."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Generic, NamedTuple, TypeVar, get_args

from sagas.api.run import Run
from sagas.core.context import Rejected, Unavailable
from sagas.reports.models import Report
from sagas.testing.faults import CrashPoint, Fault, Target

R = TypeVar("R")


@dataclass(frozen=True)
class Case(Generic[R]):
    """One run of an exploration. `str(case)` is its point and its trace."""

    point: str
    """What went wrong, in words."""
    report: Report[R] = field(repr=False)
    run: Run[R] = field(repr=False)
    _trace: Callable[[], list[str]] = field(repr=False)

    @property
    def trace(self) -> list[str]:
        return self._trace()

    def __str__(self) -> str:
        return "\n".join([f"case: {self.point}", *self.trace])


class Mishaps(NamedTuple):
    """What one case is to suffer."""

    faults: tuple[Fault, ...] = ()
    denied: str | None = None
    withheld: str | None = None

    def __str__(self) -> str:
        denial = [f"approval of {self.denied} is denied"] if self.denied else []
        denial += [f'signal "{self.withheld}" never comes'] if self.withheld else []
        return ", then ".join([*denial, *map(str, self.faults)]) or "nothing goes wrong"


class UnexpectedError(Exception):
    """No step declares this, so it leaves the call in doubt."""


def faults_of(target: Target, *, probe: bool) -> Iterator[Fault]:
    for when in get_args(CrashPoint):
        yield Fault(target, when)
    yield Fault(target, "before_effect", UnexpectedError)
    if probe:
        # Whatever a probe raises, it has given no answer.
        yield Fault(target, "before_effect", UnexpectedError, times=None)
        return
    yield Fault(target, "after_effect", UnexpectedError)
    yield Fault(target, "before_effect", Rejected)
    yield Fault(target, "before_effect", Unavailable)
    yield Fault(target, "before_effect", Unavailable, times=None)
