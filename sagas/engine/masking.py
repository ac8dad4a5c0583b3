"""Making an error fit to be stored and logged: which secrets it might quote, and masking those."""

import re
import traceback
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import chain, islice
from types import FrameType
from typing import Any

from pydantic import BaseModel, ValidationError

from sagas.core.commands import Slot
from sagas.core.secrets import MASK, SECRET_CLASSES, quotes_input, scrub
from sagas.engine import run_secrets
from sagas.engine.background_work import errors_behind
from sagas.engine.encryption import MissingKey
from sagas.engine.engine import Engine
from sagas.engine.snapshot import Snapshot

# These keep the cost of an error from growing with the step's data.
_MOST_ERRORS = _MOST_FRAMES = 100
_MOST_VALUES = 500
_CALLERS = (
    "sagas.engine.",
    "sagas.authoring.",
    "sagas.testing.",
    "contextlib",
    "asyncio.",
    "concurrent.",
)
_INPUT_VALUE = re.compile(r"(?<=, input_value=).{0,400}?(?=, input_type=)", re.DOTALL)


class Masking:
    """Masks the texts of one error. `secrets` are those known, and more are found in its frames.

    A secret that a step is about to return is still plain text when pydantic refuses it. So with
    `secret_output`, all that pydantic was given is taken for a secret.
    """

    def __init__(
        self, error: BaseException, secrets: Sequence[Any] = (), *, secret_output: bool = False
    ) -> None:
        self._error, self._secret_output = error, secret_output
        errors = list(islice(errors_behind(error), _MOST_ERRORS))
        frames = (frame for each in errors for frame, _ in traceback.walk_tb(each.__traceback__))
        self._secrets = list(secrets)
        for frame in islice(dict.fromkeys(frames), _MOST_FRAMES):
            # The user's objects are looked into, and no fault of theirs may cost the report.
            with suppress(Exception):
                self._secrets += _held_by(frame)
        for each in errors:
            if secret_output and isinstance(each, ValidationError):
                self._secrets += (item["input"] for item in each.errors() if quotes_input(item))

    def mask(self, text: str) -> str:
        if self._secret_output:
            text = _INPUT_VALUE.sub(MASK, text)
        return scrub(text, self._secrets)

    def traceback(self) -> str:
        """The error's traceback, from the first frame that is not the engine calling the step."""
        error, start = self._error, self._error.__traceback__
        while start and str(start.tb_frame.f_globals.get("__name__")).startswith(_CALLERS):
            start = start.tb_next
        lines = traceback.format_exception(type(error), error, start or error.__traceback__)
        return self.mask("".join(lines).rstrip())


def masking_for(
    engine: Engine, snapshot: Snapshot, slot: Slot, error: BaseException, given: Sequence[Any]
) -> Masking:
    """For an error of a call. `given` are the secrets in its arguments."""
    secret_output = bool(snapshot.state.plan.declaration(slot.step).secret_output)
    secrets = [*given, *run_secrets.openable(engine, snapshot)]
    return Masking(error, secrets, secret_output=secret_output)


def mask_outside_text(engine: Engine, snapshot: Snapshot, text: str) -> str | None:
    """Mask the run's secrets in a provider's words. `None` if this process can't open them all."""
    try:
        return scrub(text, run_secrets.every(engine, snapshot))
    except MissingKey:
        return None


def _held_by(frame: FrameType) -> Iterator[Any]:
    """The secrets in a function's variables, such as a key from its settings or a new token."""
    named = map(frame.f_globals.get, frame.f_code.co_names)
    distinct = {id(each): each for each in chain(frame.f_locals.values(), named)}
    values: list[Any] = list(distinct.values())
    for value in values:
        # Not isinstance, which would make a lazy proxy load what it stands for.
        kind, room = type(value), max(_MOST_VALUES - len(values), 0)
        if issubclass(kind, SECRET_CLASSES):
            yield value.get_secret_value()
        elif kind in (dict, list, tuple):
            values += islice(value.values() if kind is dict else value, min(room, 50))
        elif issubclass(kind, BaseModel) or hasattr(kind, "__dataclass_fields__"):
            values += islice(getattr(value, "__dict__", {}).values(), room)
