"""The step that is being proved, what the user gave with it, and how its values are shown."""

import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, TypeVar

import msgspec

from sagas.authoring.definition import Definition
from sagas.core.enums import Operation
from sagas.core.notes import plain
from sagas.core.plan import Policy
from sagas.core.secrets import masked, scrub
from sagas.engine.call import describe_error
from sagas.engine.masking import Masking
from sagas.engine.timeouts import run_async
from sagas.testing.proving.observations import difference
from sagas.testing.proxy import Proxy

T = TypeVar("T")

_MOST_SHOWN = 300


class CannotGoOn(Exception):
    """The user's own set-up has failed, so no further experiment would mean anything."""


@dataclass
class Subject:
    """The step that is being proved, and all that the user gave with it."""

    definition: Definition
    args: Callable[[], Any]
    observe: Callable[..., Any]
    observed_args: list[str]
    factories: Mapping[Any, Callable[..., Any]]
    meta: Mapping[str, str]
    proxy: Proxy | None
    proxied: set[Operation] = field(default_factory=set)
    """The operations whose requests have been seen to pass the proxy."""
    lag: float = 0.0
    """How long to wait for `observe` to catch up with a call."""
    calls: int = 0
    outputs: set[bytes] = field(default_factory=set)
    left: list[str] = field(default_factory=list)
    secrets: list[Any] = field(default_factory=list)

    def policy(self, operation: Operation) -> Policy:
        return self.definition.declaration.policy(operation)

    def requests(self) -> int:
        return len(self.proxy._requests) if self.proxy else 0

    def shorten(self, text: str) -> str:
        text = scrub(text, self.secrets)
        return text if len(text) <= _MOST_SHOWN else f"{text[:_MOST_SHOWN]}…"

    def describe(self, error: BaseException) -> str:
        secret_output = bool(self.definition.declaration.secret_output)
        masking = Masking(error, self.secrets, secret_output=secret_output)
        return self.shorten(masking.mask(describe_error(error))).rstrip(".")

    def show(self, stored: bytes | None) -> str:
        value = plain(masked(msgspec.json.decode(stored or b"null")))
        return self.shorten(msgspec.json.encode(value).decode())

    def difference(self, old: Any, new: Any) -> str:
        if self.definition.declaration.secret_output:
            # After a lost reply, the provider holds a secret that no mask here has seen.
            return "(not shown, since the step handles a secret output or state)"
        return self.shorten(difference(old, new))

    def ask(self, name: str, function: Callable[[], Any], read: Callable[[Any], T]) -> T:
        """Call one of the user's own functions, which may be async."""
        try:
            value = function()
            return read(run_async(lambda: value) if inspect.iscoroutine(value) else value)
        except Exception as error:
            raise CannotGoOn(f"{name} failed: {self.describe(error)}.") from error
