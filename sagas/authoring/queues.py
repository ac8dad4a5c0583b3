"""The locks and the limit that a saga declares, and those that they give one run."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import islice
from typing import Any, NamedTuple

from sagas.authoring.signatures import read_signature
from sagas.authoring.values.contents import secrets_in
from sagas.core.errors import InvalidInput, InvalidPlan
from sagas.core.limits import MAX_LIMIT, MAX_LOCKS, MAX_STEPS
from sagas.core.secrets import scrub
from sagas.core.state import Limit
from sagas.core.user_code import run_user_code
from sagas.core.validation import require_label


class Rule(NamedTuple):
    function: Callable[[Any], Any]
    """Gives the names for an input."""
    timeout: int
    size: int = 1


@dataclass
class Queues:
    saga: str
    locks: Rule | None = None
    limit: Rule | None = None

    def declare_locks(self, rule: Rule) -> None:
        label = f'the locks of "{self.saga}"'
        _require_plain(rule.function, label, "are")
        if self.locks:
            raise InvalidPlan(f"{label} are declared twice. Name them all in one function.")
        self.locks = rule

    def declare_limit(self, rule: Rule) -> None:
        label = f'the limit of "{self.saga}"'
        _require_plain(rule.function, label, "is")
        if self.limit:
            # A run would keep its place under one limit while it waited for the other.
            raise InvalidPlan(f"{label} is declared twice, and a saga can have only one.")
        self.limit = rule

    def terms(self, value: object) -> dict[str, Any]:
        """The fields of a `StartRequest` that say what a run with this input waits its turn for."""
        terms: dict[str, Any] = {}
        if self.locks and (names := self._lock_names(self.locks, value)):
            terms = {"locks": names, "lock_timeout": self.locks.timeout}
        if rule := self.limit:
            label = f'the limit of "{self.saga}"'
            if (group := _named(lambda: rule.function(value), value, label)) is not None:
                name = str.__str__(require_label(group, f"the group of {label}"))
                terms["limit"] = Limit(name, rule.size, rule.timeout)
        return terms

    def _lock_names(self, rule: Rule, value: object) -> tuple[str, ...]:
        def listed() -> list[Any]:
            named = rule.function(value)
            return [named] if isinstance(named, str) else list(islice(named, MAX_STEPS + 1))

        label = f'the locks of "{self.saga}"'
        given = _named(listed, value, label)
        names = tuple(sorted({require_label(name, f"each of {label}") for name in given}))
        if len(names) > MAX_LOCKS or len(given) > MAX_STEPS:
            raise InvalidInput(
                f"{label} are more than {MAX_LOCKS}, which is the limit. "
                "Use fewer locks that each cover more."
            )
        return names


def require_size(size: object, saga: str) -> int:
    if type(size) is not int or not 1 <= size <= MAX_LIMIT:
        given = "nothing" if callable(size) else f"{size!r:.80}"
        raise InvalidPlan(
            f'the limit of "{saga}" takes how many runs may go at once, from 1 to {MAX_LIMIT:,}, '
            f"and is given {given}. Write it as in @job.limit(5)."
        )
    return size


def _require_plain(function: Callable[..., Any], label: str, verb: str) -> None:
    signature = read_signature(function, f"the function for {label}", takes_ctx=False)
    if signature.is_async or len(signature.parameters) != 1:
        raise InvalidPlan(f"{label} {verb} named by a plain function of the input alone.")


def _named(ask: Callable[[], Any], value: object, label: str) -> Any:
    try:
        return run_user_code(ask)
    except Exception as error:
        secrets = secrets_in(value)
        said = f"{label} could not be named for this input: {scrub(repr(error), secrets):.200}."
        raise InvalidInput(said) from None if secrets else error
