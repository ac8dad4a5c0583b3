"""The faults that a test can inject, and the calls that each is aimed at."""

from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

from sagas.authoring.step import Step, StepFunction
from sagas.core.enums import Operation
from sagas.core.errors import InvalidInput
from sagas.core.ids import call_name
from sagas.core.messages import CallMessage
from sagas.core.positions import split

CrashPoint = Literal["before_claim", "before_effect", "after_effect"]
FailPoint = Literal["reading", "before_calling", "before_effect", "after_effect"]
Path = tuple[str, ...]
"""Which run of a family: the ids of the steps that lead down to it from the topmost parent."""


def within(path: Path, name: str) -> str:
    return "/".join([*path, name])


class CallSelector(NamedTuple):
    """The calls of one task: all of them, or those of one step in a plan."""

    task: str
    step_id: str | None
    label: str
    path: Path | None = None

    @classmethod
    def of_message(cls, message: CallMessage, path: Path) -> "CallSelector":
        name = call_name(message.step, message.operation, probe=message.probe)
        return cls(message.task, message.step, within(path, name), path)

    @classmethod
    def of_function(cls, function: StepFunction[..., Any]) -> "CallSelector":
        task = call_name(function._definition.name, function._operation)
        if isinstance(function, Step) and function._id != function.name:
            return cls(task, function._id, call_name(function._id, Operation.DO))
        return cls(task, None, task)

    def covers(self, message: CallMessage, path: Path) -> bool:
        ids = (None, message.step, split(message.step)[0])
        return message.task == self.task and self.step_id in ids and self.path in (None, path)


@dataclass(frozen=True, eq=False)
class InjectedFault:
    """A crash, or with `error` an exception, at one point of a call. `times=None` never stops."""

    target: CallSelector
    when: str
    error: Exception | type[Exception] | None = None
    times: int | None = 1
    each: Literal["turn", "pass"] | None = None
    """It strikes again at each turn of a workflow's function, or at each later pass of a loop."""

    def __post_init__(self) -> None:
        times = self.times
        if times is not None and (type(times) is not int or times < 1):
            raise InvalidInput(f"times takes a count, 1 or more, or None, not {times!r:.80}.")

    def __str__(self) -> str:
        when = self.when.replace("_", " its ").replace("its calling", "ctx.calling()")
        when = when.replace("reading", "in its before function")
        when += {"turn": " in every turn", "pass": " from then on", None: ""}[self.each]
        if self.error is None:
            return f"{self.target.label} crashes {when}"
        kind = self.error if isinstance(self.error, type) else type(self.error)
        verb = "keeps raising" if self.times is None else "raises"
        return f"{self.target.label} {verb} {kind.__name__} {when}"


@dataclass(frozen=True, eq=False)
class InjectedCancel:
    """A cancel at one point of a call. The point "check" is a read of `ctx.cancelled`."""

    target: CallSelector
    when: str
    skip: int = 0
    """How many times the point passes first."""
    of_parent: bool = False
    """The topmost parent is cancelled, and not the call's own run."""

    def __str__(self) -> str:
        label = self.target.label
        if self.when == "check":
            return f"the run is cancelled at read {self.skip + 1} of ctx.cancelled in {label}"
        if not self.of_parent:
            return f"the run is cancelled during {label}"
        return f"the parent is cancelled at {label}, {self.when.replace('_', ' its ')}"


Fault = InjectedFault | InjectedCancel
