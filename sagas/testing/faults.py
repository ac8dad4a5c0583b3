"""What a harness can do to a call."""

from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

from sagas.authoring.step import Step, StepFunction
from sagas.core.enums import Operation
from sagas.core.errors import InvalidInput
from sagas.core.ids import call_name
from sagas.core.messages import CallMessage
from sagas.core.positions import split

CrashPoint = Literal["before_claim", "before_effect", "after_effect"]
FailPoint = Literal["before_effect", "after_effect"]


class Target(NamedTuple):
    """The calls of one task: all of them, or those of one step in a plan."""

    task: str
    step_id: str | None
    label: str

    @classmethod
    def of_message(cls, message: CallMessage) -> "Target":
        return cls(
            message.task,
            message.step,
            call_name(message.step, message.operation, probe=message.probe),
        )

    @classmethod
    def of_function(cls, function: StepFunction[..., Any]) -> "Target":
        task = call_name(function._definition.name, function._operation)
        if isinstance(function, Step) and function._id != function.name:
            return cls(task, function._id, call_name(function._id, Operation.DO))
        return cls(task, None, task)

    def covers(self, message: CallMessage) -> bool:
        return message.task == self.task and self.step_id in (
            None,
            message.step,
            split(message.step)[0],
        )


@dataclass(frozen=True, eq=False)
class Fault:
    """With no `error` it is a crash; with no `times` it never stops."""

    target: Target
    when: str
    error: Exception | type[Exception] | None = None
    times: int | None = 1

    def __post_init__(self) -> None:
        times = self.times
        if times is not None and (type(times) is not int or times < 1):
            raise InvalidInput(f"times takes a count, 1 or more, or None, not {times!r:.80}.")

    def __str__(self) -> str:
        when = self.when.replace("_", " its ")
        if self.error is None:
            return f"{self.target.label} crashes {when}"
        kind = self.error if isinstance(self.error, type) else type(self.error)
        verb = "keeps raising" if self.times is None else "raises"
        return f"{self.target.label} {verb} {kind.__name__} {when}"
