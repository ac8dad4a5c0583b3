"""A step's `before` function as the engine calls it, and the stored form of what it read."""

from collections.abc import Callable
from typing import Any, NamedTuple

import msgspec
from msgspec import Struct

from sagas.core.context import Ctx


class Reader(NamedTuple):
    """A step's `before` function, bound to its arguments."""

    function: Callable[[Ctx], Any]
    """Returns the state, or a `Before`."""
    is_async: bool
    record: Callable[[object], bytes]
    """Turns the state into JSON."""
    asks: bool
    """A call with no undo needs approval, since the step does not say when it does."""


class StoredReading(Struct, frozen=True, omit_defaults=True):
    state: msgspec.Raw
    diff: str | None = None
    no_undo: str | None = None


decode_reading = msgspec.json.Decoder(StoredReading).decode
