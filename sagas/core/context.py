"""What a step's code receives, returns and raises."""

import math
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from typing import Any, Generic, Never, TypeVar

import pydantic_core
import typing_extensions

from sagas.core.errors import InvalidInput, InvalidPlan, Refused
from sagas.core.limits import MAX_PROGRESS_BYTES

R_co = TypeVar("R_co", covariant=True)
Later_co = typing_extensions.TypeVar("Later_co", covariant=True, default=Never)
Duration = float | timedelta

CENTURY_SECONDS = 100 * 365 * 86_400
_NEVER = datetime.max.replace(tzinfo=UTC)


def to_milliseconds(duration: object, name: str, *, allow_zero: bool = False) -> int:
    """Convert seconds or a `timedelta`. Anything else raises `InvalidPlan`, which quotes `name`."""
    seconds = duration.total_seconds() if isinstance(duration, timedelta) else duration
    if isinstance(seconds, bool) or not isinstance(seconds, int | float):
        raise InvalidPlan(f"{name} takes seconds or a timedelta, not {duration!r}.")
    if not 0 <= seconds <= CENTURY_SECONDS or (seconds == 0 and not allow_zero):
        least = "zero or more" if allow_zero else "above zero"
        raise InvalidPlan(f"{name} must be {least} and at most 100 years, not {duration!r}.")
    return math.ceil(round(seconds * 1000, 6))


def to_datetime(milliseconds: int) -> datetime:
    return datetime.fromtimestamp(milliseconds / 1000, UTC)


class CallState:
    """What passes between a running step and its worker."""

    def __init__(self, *, cancelled: bool = False) -> None:
        self.cancelled = cancelled
        self.progress: bytes | None = None
        self.began = True
        """False while the step certainly has not made its call."""
        self.factories: Mapping[Any, Callable[..., Any]] = {}
        """What a test has put in place of the factories of `Provide`."""
        self._first: dict[None, bool] = {}
        """Whether `begin` came before `close`. They may race, and `setdefault` is atomic."""

    def begin(self) -> None:
        if not self._first.setdefault(None, True):
            raise Refused("this attempt was recorded as having made no call, so it must not.")
        self.began = True

    def close(self) -> bool:
        """Return whether the call may have been made. If not, no stray thread can now make it."""
        return self.began or self._first.setdefault(None, False)


@dataclass(frozen=True, slots=True)
class Ctx:
    """The first argument of every step, undo, remedy and probe."""

    key: str = "key"
    """The idempotency key, the same on every attempt. In a probe, the key being asked about."""
    run_id: str = "run"
    """The id of the run."""
    step_id: str = "step"
    """The id of the step in its plan, such as `stock.reserve` or, in a loop, `stock.reserve[2]`."""
    attempt: int = 1
    """The number of this attempt, from 1."""
    deadline: datetime = _NEVER
    """When this attempt's timeout passes, on the worker's own clock."""
    do_key: str | None = None
    """In an undo or remedy, and in their probes: the key that the step ran with."""
    start_key: str | None = None
    """The key that the run was started with, if any."""
    meta: Mapping[str, str] = field(default_factory=dict, hash=False)
    """The labels that the run was started with."""
    _call: CallState = field(default_factory=CallState, repr=False, compare=False)

    @property
    def cancelled(self) -> bool:
        """True within a lease of the run's giving this step up. Never in an undo, remedy or probe.

        A step that then stops, and cleans up after itself, raises `Rejected`.
        """
        return self._call.cancelled

    def progress(self, value: object) -> None:
        """Show how far the step has got. It does not wait for the store, so call it freely.

        Args:
            value: Anything that can be JSON, in up to 4,096 bytes. Only the newest is kept.

        Raises:
            InvalidInput: The value is too large, or can't be JSON.
        """
        try:
            text = pydantic_core.to_json(value, inf_nan_mode="null")
        except ValueError as error:
            raise InvalidInput(f"ctx.progress takes a value that can be JSON: {error}") from None
        if len(text) > MAX_PROGRESS_BYTES:
            raise InvalidInput(
                f"ctx.progress is given {len(text):,} bytes of JSON; the limit is "
                f"{MAX_PROGRESS_BYTES:,}."
            )
        self._call.progress = text

    def calling(self) -> AbstractContextManager[None]:
        """Use it in `with`, around the call to the provider.

        If the step has `marks_call=True`, an exception before the block certainly did nothing.
        """
        # Now, and not on entering, so that a forgotten `with` marks the call all the same.
        self._call.begin()
        return nullcontext()


@dataclass(frozen=True)
class Accepted(Generic[Later_co]):
    """Return this when the provider has begun, and will answer later. It needs `accepts=`.

    A probe returns it while the work is still going on. As an annotation, `Accepted[Payment]` gives
    the type of the output that is to come.
    """


@dataclass(frozen=True)
class Before(Generic[R_co]):
    """What a `@step.before()` function returns if it has more to say than the state itself."""

    state: R_co
    """What the step's undo, remedy, probes and approval rule are given as `before`."""
    diff: str | None = None
    """What the call would change, for whoever approves it."""
    no_undo: str | None = None
    """Why this one call can't be undone, if it can't. It then counts as irreversible."""


@dataclass(frozen=True)
class Landed(Generic[R_co]):
    """A probe's answer: the call landed, with this output."""

    output: R_co
    """What the call would have returned."""


@dataclass(frozen=True)
class NotLanded:
    """A probe's answer: the provider has no trace of the key."""


class Rejected(Exception):
    """Raise this when the call did not happen and never will. It is not retried.

    Args:
        message: Why. It is stored with the run, and shown in its report.
    """

    def __init__(self, message: str = "") -> None:
        super().__init__(message)


class Unavailable(Exception):
    """Raise this when this try certainly did nothing, and another may work.

    Args:
        message: Why. It is stored with the run, and shown in its report.
        retry_after: The least time to wait before the next attempt, in seconds or as a `timedelta`.
        The step's own backoff applies if that is longer.
    """

    def __init__(self, message: str = "", retry_after: Duration | None = None) -> None:
        super().__init__(message)
        self.retry_after = retry_after


class Unknown(Exception):
    """Raised by an adapter when a call may have landed.

    Any other error means the same, but this one can carry a `retry_after`, as `Unavailable` does.
    """

    def __init__(self, message: str = "", retry_after: Duration | None = None) -> None:
        super().__init__(message)
        self.retry_after = retry_after


@dataclass(frozen=True)
class Unreadable:
    """Returned by an adapter when the call landed, but its output can't be read."""

    why: str


@dataclass(frozen=True, slots=True)
class RetryPolicy:
    """How often a call is tried again, and how long it waits in between."""

    times: int = 3
    """How many attempts may follow the first."""
    backoff: Duration = 1
    """The first wait, in seconds or as a `timedelta`. Each later wait is twice as long."""
    cap: Duration = 300
    """The longest wait."""
    jitter: bool = False
    """Shorten each wait by up to half, so that runs which failed together don't retry together."""

    def __post_init__(self) -> None:
        if isinstance(self.times, bool) or not isinstance(self.times, int) or self.times < 0:
            raise InvalidPlan(f"RetryPolicy's times takes a count, 0 or more, not {self.times!r}.")
        to_milliseconds(self.backoff, "RetryPolicy's backoff", allow_zero=True)
        to_milliseconds(self.cap, "RetryPolicy's cap", allow_zero=True)
