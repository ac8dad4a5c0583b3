"""What is stored of a step's `ctx.progress`: the newest value, with its secrets masked."""

import json
from collections.abc import Callable, Sequence
from typing import Any

from sagas.core.secrets import scrub_value, scrubber
from sagas.engine import run_secrets
from sagas.engine.engine import Engine
from sagas.engine.snapshot import Snapshot


class ProgressMask:
    """For one call. `given` are the secrets in its arguments."""

    def __init__(self, engine: Engine, claimed: Snapshot, given: Sequence[Any]) -> None:
        self._engine, self._claimed, self._given = engine, claimed, given
        self._mask: Callable[[str], str] | None = None
        self._found = False

    @property
    def is_ready(self) -> bool:
        """Whether it can mask without asking the store."""
        return self._found or (
            not self._given and run_secrets.has_none(self._engine, self._claimed)
        )

    def find_secrets(self) -> None:
        if not self.is_ready:
            secrets = [*self._given, *run_secrets.openable(self._engine, self._claimed)]
            self._mask = scrubber(secrets) if secrets else None
            self._found = True

    def apply(self, progress: bytes) -> bytes:
        if self._mask is None:
            return progress
        value = scrub_value(json.loads(progress), self._mask)
        return json.dumps(value, ensure_ascii=False, separators=(",", ":")).encode()
