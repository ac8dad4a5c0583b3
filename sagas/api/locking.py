"""Naming the locks of a saga's or a planner's runs."""

from collections.abc import Callable, Iterable
from itertools import islice
from typing import Any, Generic, TypeVar, overload

from sagas.api.backend import require_label
from sagas.authoring.signatures import read_signature
from sagas.authoring.tracing import Traced
from sagas.authoring.values.secrets import secrets_in
from sagas.core.context import Duration, to_milliseconds
from sagas.core.errors import InvalidInput, InvalidPlan
from sagas.core.limits import MAX_LOCKS, MAX_STEPS
from sagas.core.secrets import scrub

In = TypeVar("In")
Namer = Callable[[In], Iterable[str]]

_DEFAULT_TIMEOUT_SECONDS = 3600


class Lockable(Generic[In]):
    _traced: Traced

    @overload
    def locks(self, function: Namer[In], /) -> Namer[In]: ...

    @overload
    def locks(self, /, *, timeout: Duration = ...) -> Callable[[Namer[In]], Namer[In]]: ...

    def locks(
        self, function: Namer[In] | None = None, /, *, timeout: Duration = _DEFAULT_TIMEOUT_SECONDS
    ) -> Any:
        """Declare a function of the input that names the locks a run holds from start to end."""
        traced, label = self._traced, f'the locks of "{self._traced.name}"'
        limit = to_milliseconds(timeout, f"the timeout of {label}")

        def attach(function: Namer[In]) -> Namer[In]:
            signature = read_signature(function, f"the function for {label}", takes_ctx=False)
            if signature.is_async or len(signature.parameters) != 1:
                raise InvalidPlan(f"{label} are named by a plain function of the input alone.")
            if traced.locks:
                raise InvalidPlan(f"{label} are declared twice. Name them all in one function.")
            traced.locks = (function, limit)
            return function

        return attach if function is None else attach(function)


def locks_for(traced: Traced, value: object) -> tuple[tuple[str, ...], int]:
    """The names, and how long to wait for them."""
    if traced.locks is None:
        return (), 0
    (function, timeout), label = traced.locks, f'the locks of "{traced.name}"'
    try:
        named = function(value)
        given = [named] if isinstance(named, str) else list(islice(named, MAX_STEPS + 1))
    except Exception as error:
        secrets = secrets_in(value)
        said = f"{label} could not be named for this input: {scrub(repr(error), secrets):.200}."
        raise InvalidInput(said) from None if secrets else error
    names = tuple(sorted({require_label(name, f"each of {label}") for name in given}))
    if len(names) > MAX_LOCKS or len(given) > MAX_STEPS:
        raise InvalidInput(
            f"{label} are more than {MAX_LOCKS}, which is the limit. Lock less finely."
        )
    return names, timeout if names else 0
