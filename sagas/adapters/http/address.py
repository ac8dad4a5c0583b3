"""An endpoint's URL. Any part but the host may be a credential, so no message shows more."""

import base64
import json
import re
from collections.abc import Mapping
from typing import Any
from urllib.parse import quote, unquote, urlsplit

from sagas.adapters.http import wire
from sagas.adapters.http.paths import Path, Record, Unsendable
from sagas.core.errors import InvalidPlan

_SLOT = re.compile(r"\{([^{}]*)\}")
_HOST = re.compile(r"[\w.-]+|[0-9a-f:.]+")
_EXAMPLE = '"https://users.internal/users/{$.input.id}/restore"'


class Address:
    def __init__(self, url: object, roots: Record) -> None:
        if not isinstance(url, str):
            raise InvalidPlan(f"it takes text such as {_EXAMPLE}, not a {type(url).__name__}.")
        if not url.isprintable() or " " in url:
            raise InvalidPlan("it holds a space or a control character. Remove or escape that.")
        try:
            parts = urlsplit(url)
            port = parts.port
        except ValueError:
            raise InvalidPlan(
                "its host or port is not valid. Escape any / ? # [ ] in a password."
            ) from None
        if parts.scheme not in ("http", "https"):
            raise InvalidPlan(f"it must begin with http:// or https://, as in {_EXAMPLE}.")
        if "{" in parts.netloc:
            raise InvalidPlan("a value may stand in its path or query, but never choose the host.")
        self.origin = f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}"
        if not (_HOST.fullmatch(parts.hostname or "") and port != 0 and wire.is_valid(self.origin)):
            raise InvalidPlan("its host or port is missing or not valid.")
        if "#" in url:
            raise InvalidPlan("what follows a # is never sent. Remove it, or write %23.")
        self._segments, self._query = parts.path.split("/"), parts.query
        self._slots = _read_slots([*self._segments, parts.query], roots)
        self.paths = list(self._slots.values())
        self.headers: dict[str, str] = {}
        self.secrets = [piece for piece in _SLOT.split(parts.path)[::2] if piece.strip("/")]
        self.secrets += [pair.split("=", 1)[-1] for pair in parts.query.split("&")]
        if parts.username or parts.password:
            login = [parts.username or "", parts.password or ""]
            token = base64.b64encode(":".join(map(unquote, login)).encode()).decode()
            self.headers["authorization"] = f"Basic {token}"
            self.secrets += login
        self.secrets += [unquote(secret) for secret in self.secrets]

    def fill(self, data: Mapping[str, Any]) -> str:
        def escaped(slot: re.Match[str]) -> str:
            value = self._slots[slot[1]].follow(data)
            if value is None or isinstance(value, dict | list):
                raise Unsendable(f"{slot[1]} is not text or a number, so it can't be in a URL")
            return quote(value if isinstance(value, str) else json.dumps(value), safe="")

        segments = []
        for segment in self._segments:
            segments.append(_SLOT.sub(escaped, segment))
            # Servers resolve these even when they are escaped, and so reach another resource.
            if (slot := _SLOT.search(segment)) and segments[-1] in ("", ".", ".."):
                raise Unsendable(f'{slot[1]} is empty, "." or "..", which would change the path')
        query = f"?{_SLOT.sub(escaped, self._query)}" if self._query else ""
        return self.origin + "/".join(segments) + query


def _read_slots(pieces: list[str], roots: Record) -> dict[str, Path]:
    slots = {}
    for piece in pieces:
        texts = _SLOT.findall(piece)
        if set("{}") & set(_SLOT.sub("", piece)) or not all(t.startswith("$.") for t in texts):
            raise InvalidPlan(f"braces hold a path, as in {_EXAMPLE}. A fixed one is %7B or %7D.")
        for text in texts:
            slots[text] = Path(text, roots)
            if not slots[text].shape.may_be_scalar():
                raise InvalidPlan(f"{text} is not text or a number, so it can't be in a URL.")
    return slots
