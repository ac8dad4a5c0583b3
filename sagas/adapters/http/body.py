"""A request's body: JSON in which some strings are paths."""

import re
from collections.abc import Mapping
from typing import Any

import msgspec

from sagas.adapters.http.paths import Path, Record
from sagas.authoring.values.codec import untyped_json
from sagas.core.errors import InvalidInput, InvalidPlan
from sagas.core.limits import MAX_DEPTH

_ESCAPED = re.compile(r"\$\$+\.")


class Body:
    """Paths are found once, in the declaration, so no value in the data is ever read as one."""

    def __init__(self, template: object, roots: Record) -> None:
        if template is None:
            raise InvalidPlan("None is no body. Write {} for an empty one.")
        self.paths: list[Path] = []
        self._template = self._read(template, roots, 0)

    def fill(self, data: Mapping[str, Any]) -> bytes:
        return msgspec.json.encode(self._template, enc_hook=lambda path: path.follow(data))

    def _read(self, value: object, roots: Record, depth: int) -> Any:
        if depth > MAX_DEPTH:
            raise InvalidPlan(f"it is nested more than {MAX_DEPTH} deep, which is the limit.")
        if isinstance(value, str) and value.startswith("$."):
            self.paths.append(Path(value, roots))
            return self.paths[-1]
        if isinstance(value, Mapping):
            for key in value:
                if not isinstance(key, str):
                    raise InvalidPlan(f"the keys of a JSON object are text, not {key!r:.80}.")
            return {key: self._read(item, roots, depth + 1) for key, item in value.items()}
        if isinstance(value, list | tuple):
            return [self._read(item, roots, depth + 1) for item in value]
        if isinstance(value, str) and _ESCAPED.match(value):
            value = value[1:]
        try:
            return msgspec.Raw(untyped_json(value, "a fixed value"))
        except InvalidInput as error:
            raise InvalidPlan(str(error)) from None
