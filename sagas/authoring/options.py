"""The options of steps, undos and remedies: what they mean, and how they are checked."""

import difflib
import inspect
import re
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from typing import Any, Literal, NamedTuple, TypedDict, get_origin

from msgspec import UNSET

from sagas.authoring.signatures import name_of
from sagas.core.context import Duration, RetryPolicy, to_milliseconds
from sagas.core.errors import InvalidPlan
from sagas.core.messages import is_pulled
from sagas.core.plan import Policy

Match = type[Exception] | Callable[[Any], bool]
"""An exception class, or a predicate that is given the exception."""
Errors = Match | Sequence[Match]

_RATE = re.compile(r"\d+(\.\d+)?(/[smh])?")
# Options of Celery's `@app.task` that a step has under another name.
_INSTEAD_OF_CELERYS = {
    "max_retries": "retry=RetryPolicy(times=...)",
    "default_retry_delay": "retry=RetryPolicy(backoff=...)",
    "retry_backoff": "retry=RetryPolicy(backoff=...)",
    "retry_backoff_max": "retry=RetryPolicy(cap=...)",
    "retry_jitter": "retry=RetryPolicy(jitter=...)",
    "time_limit": "timeout=",
    "soft_time_limit": "timeout=",
}


class CallOptions(TypedDict, total=False):
    """The options that steps, undos and remedies all take. Durations are seconds or timedeltas."""

    idempotent: bool
    """The provider applies a repeated `ctx.key` only once, so a call whose outcome is unknown may
    be repeated. Set it only if you send the key and the provider honours it. Default: False."""
    key_ttl: Duration
    """How long the provider remembers an idempotency key. Default: 24 hours."""
    queue: str
    """The Celery queue. Default: the app's routing, or for an undo or remedy its step's queue."""
    timeout: Duration
    """How long one attempt may run before it is interrupted. Give your client a shorter timeout.
    Default: 30 seconds, or for an undo or remedy its step's timeout."""
    settle: Duration
    """How long after an attempt has ended its request could still take effect. An undo waits that
    long after an unknown outcome. Default: 5 seconds, or for an undo or remedy its step's."""
    rejects: Errors
    """Exception classes, or predicates on an exception, that prove that the call did nothing and
    never will. They count as `Rejected`, so the call is not retried."""
    unavailable: Errors
    """Exception classes, or predicates on an exception, that prove that this attempt did nothing.
    They count as `Unavailable`, so the call is retried. Any exception that is listed in neither
    option leaves the outcome unknown."""
    rate_limit: str | float
    """Celery's rate limit, for each worker, such as "10/s". Default: none."""
    retry: RetryPolicy
    """How many times to retry, and how long to wait. Default: 3 times (10 for a retriable step),
    after a wait that starts at 1 second and doubles up to 300."""
    title: str
    """A few words that name the effect to a customer, such as "the charge of {amount}".
    Braces name the step's arguments."""
    accepts: Duration
    """The function may return `Accepted()`, and the provider then has this long to answer.
    Default: it may not."""
    marks_call: bool
    """The function makes its call only inside `with ctx.calling():`, so an exception before that
    block certainly did nothing. Default: False."""


class StepOptions(CallOptions, total=False):
    """The options of a step."""

    scope: Sequence[str]
    """The systems that the step touches, such as ["billing"]. Approvers are shown them."""
    approval: Literal["always", "never"]
    """Whether a person must approve each call. A pivot or an irreversible step must set this, or
    have an `@step.approval()` rule. For other steps the default is "never"."""
    once_per: Sequence[str]
    """The arguments, or fields such as "order.id", by which a toolkit knows a repeated effect.
    Default: all of them."""


class UndoOptions(CallOptions, total=False):
    """The options of an undo."""

    on_failure: Literal["halt", "continue"]
    """What happens if the undo fails for good. "halt", the default, parks the run for a person at
    once. "continue" undoes the earlier steps first."""
    when_unknown: bool
    """The undo is safe even if the step never took effect, so it may run when the step's outcome
    is unknown. It must then take `result` as optional, or not at all. Default: False."""


class CallSettings(NamedTuple):
    """Checked options: the policy that a plan stores, and the rest, which only workers need."""

    policy: Policy
    rejects: tuple[Match, ...]
    unavailable: tuple[Match, ...]
    rate_limit: str | float | None
    marks_call: bool = False


def read_options(options: Mapping[str, Any], known: Any, label: str, base: Policy) -> CallSettings:
    """Check `options` against the TypedDict `known`. `base` gives the defaults."""
    require_known_options(options, known.__optional_keys__, label)
    try:
        settings = CallSettings(
            _policy(options, base),
            _errors(options, "rejects"),
            _errors(options, "unavailable"),
            _rate_limit(options.get("rate_limit")),
            choice(options, "marks_call", False, True),
        )
    except InvalidPlan as error:
        raise InvalidPlan(f"{label}: {error}") from None
    for both in (each for each in settings.rejects if each in settings.unavailable):
        raise InvalidPlan(f"{label} has {name_of(both)} in rejects and unavailable. Choose one.")
    return settings


def require_known_options(given: Iterable[str], known: Collection[str], label: str) -> None:
    for name in given:
        if name in known:
            continue
        if name in _INSTEAD_OF_CELERYS:
            hint = f"Write {_INSTEAD_OF_CELERYS[name]} instead."
        elif nearest := difflib.get_close_matches(name, known, n=1):
            hint = f"Did you mean {nearest[0]}?"
        else:
            hint = f"It takes {', '.join(sorted(known))}."
        raise InvalidPlan(f"{label} has no option {name!r}. {hint}")


def choice(options: Mapping[str, Any], name: str, *allowed: Any) -> Any:
    """Return an option's value, which must be one of `allowed`. The first is the default."""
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
        raise InvalidPlan(
            f'queue names that begin with "@" are reserved for the MCP guard. Rename {queue!r}.'
        )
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
        accepts=duration("accepts") if "accepts" in options else UNSET,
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
    # `list[int]` and other generic aliases are callable too.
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
