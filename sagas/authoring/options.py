"""The decorators' options, checked and turned into policies."""

import difflib
import inspect
import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Literal, NamedTuple, TypedDict, get_origin

from sagas.authoring.signatures import name_of
from sagas.core.context import Duration, RetryPolicy, to_milliseconds
from sagas.core.errors import InvalidPlan
from sagas.core.messages import is_pulled
from sagas.core.plan import Policy

Match = type[Exception] | Callable[[Any], bool]
"""An exception class, or a predicate that is given the exception."""
Errors = Match | Sequence[Match]

_RATE = re.compile(r"\d+(\.\d+)?(/[smh])?")


class CallOptions(TypedDict, total=False):
    idempotent: bool
    key_ttl: Duration
    queue: str
    timeout: Duration
    settle: Duration
    rejects: Errors
    unavailable: Errors
    rate_limit: str | float
    retry: RetryPolicy
    title: str


class StepOptions(CallOptions, total=False):
    scope: Sequence[str]
    approval: Literal["always", "never"]


class UndoOptions(CallOptions, total=False):
    on_failure: Literal["halt", "continue"]
    when_unknown: bool


class CallSettings(NamedTuple):
    policy: Policy
    rejects: tuple[Match, ...]
    unavailable: tuple[Match, ...]
    rate_limit: str | float | None


def read_options(options: Mapping[str, Any], known: Any, label: str, base: Policy) -> CallSettings:
    """`base` gives the queue, timeout, settle and retries that the options leave out."""
    names = sorted(known.__optional_keys__)
    for name in options:
        if name not in names:
            nearest = difflib.get_close_matches(name, names, n=1)
            hint = f"Did you mean {nearest[0]}?" if nearest else f"It takes {', '.join(names)}."
            raise InvalidPlan(f"{label} has no option {name!r}. {hint}")
    try:
        settings = CallSettings(
            _policy(options, base),
            _errors(options, "rejects"),
            _errors(options, "unavailable"),
            _rate_limit(options.get("rate_limit")),
        )
    except InvalidPlan as error:
        raise InvalidPlan(f"{label}: {error}") from None
    for both in (each for each in settings.rejects if each in settings.unavailable):
        raise InvalidPlan(f"{label} has {name_of(both)} in rejects and unavailable. Choose one.")
    return settings


def choice(options: Mapping[str, Any], name: str, *allowed: Any) -> Any:
    """The option's value; the first of `allowed` is its default."""
    value = options.get(name, allowed[0])
    if not any(value == one and type(value) is type(one) for one in allowed):
        choices = " or ".join(repr(one) for one in allowed if one is not None)
        raise InvalidPlan(f"{name} takes {choices}, not {value!r}.")
    return value


def _policy(options: Mapping[str, Any], base: Policy) -> Policy:
    retry = options.get("retry", RetryPolicy(times=base.retries))
    if not isinstance(retry, RetryPolicy):
        raise InvalidPlan(f"retry takes a RetryPolicy(times=...), not {retry!r}.")
    queue = options.get("queue", base.queue)
    if queue is not None and not (isinstance(queue, str) and queue and queue.isprintable()):
        raise InvalidPlan(f"queue takes the name of a Celery queue, not {queue!r}.")
    if is_pulled(queue):
        raise InvalidPlan(f'a queue that begins with "@" is a guard\'s. Rename {queue!r}.')
    title = options.get("title")
    if title is not None and not (isinstance(title, str) and title.strip() and title.isprintable()):
        raise InvalidPlan(f'title takes a few words, such as "the refund", not {title!r}.')

    def duration(name: str) -> int:
        if name not in options:
            return int(getattr(base, name))
        return to_milliseconds(options[name], name, allow_zero=name == "settle")

    return Policy(
        idempotent=choice(options, "idempotent", False, True),
        key_ttl=duration("key_ttl"),
        queue=queue,
        timeout=duration("timeout"),
        settle=duration("settle"),
        retries=retry.times,
        backoff=to_milliseconds(retry.backoff, "backoff", allow_zero=True),
        cap=to_milliseconds(retry.cap, "cap", allow_zero=True),
        jitter=bool(retry.jitter),
        when_unknown=choice(options, "when_unknown", False, True),
        on_failure=choice(options, "on_failure", "halt", "continue"),
        title=title,
    )


def _errors(options: Mapping[str, Any], name: str) -> tuple[Match, ...]:
    given = options.get(name, ())
    matches = tuple(given) if isinstance(given, list | tuple | set | frozenset) else (given,)
    for match in matches:
        if not (issubclass(match, Exception) if isinstance(match, type) else _is_predicate(match)):
            raise InvalidPlan(
                f"{name} takes exception classes, or plain functions of one exception, "
                f"not {match!r}."
            )
    return matches


def _is_predicate(function: Any) -> bool:
    # `list[int]` and its kin can be called too.
    if not callable(function) or get_origin(function) or inspect.iscoroutinefunction(function):
        return False
    try:
        inspect.signature(function).bind(Exception())
    except TypeError:
        return False
    except ValueError:
        # Some built-in functions have no signature.
        pass
    return True


def _rate_limit(rate: Any) -> str | float | None:
    if rate is not None and not _RATE.fullmatch(str(rate)):
        raise InvalidPlan(f'rate_limit takes a rate such as "10/s" or "100/m", not {rate!r}.')
    checked: str | float | None = rate
    return checked


def read_scope(options: Mapping[str, Any]) -> tuple[str, ...]:
    scope = options.get("scope", ())
    if not isinstance(scope, list | tuple) or not all(isinstance(name, str) for name in scope):
        raise InvalidPlan(f'scope takes a list of names, such as ["billing"], not {scope!r}.')
    return tuple(scope)
