"""Templates for an HTTP step's URL and body, which hold paths such as `$.input.items[0].sku`.

A path is checked against the step's types when it is declared, and filled in at each call.
"""

import base64
import difflib
import json
import re
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple
from urllib.parse import quote, unquote, urlsplit

import httpx
import msgspec

from sagas.authoring.values.codec import untyped_json
from sagas.core.errors import InvalidInput, InvalidPlan
from sagas.core.limits import MAX_DEPTH

Schema = Mapping[str, Any]

_PART = re.compile(r"\.([\w-]+)|\[([0-9]{1,9})\]")
_PATH = re.compile(rf"\$(?=\.)(?:{_PART.pattern})+")
_ESCAPED = re.compile(r"\$\$+\.")
_SLOT = re.compile(r"\{([^{}]*)\}")
_HOST = re.compile(r"[\w.-]+|[0-9a-f:.]+")
_EXAMPLE = '"https://users.internal/users/{$.input.id}/restore"'


class Unsendable(Exception):
    """The request can't be built from the run's data. The message quotes none of that data."""


class Shape(NamedTuple):
    """What a value may be: a JSON Schema, with the definitions that it refers to."""

    schema: Schema
    definitions: Schema

    def forms(self) -> Iterator[Schema]:
        schema = self.schema
        if "$ref" in schema:
            inner = [self.definitions.get(schema["$ref"].rpartition("/")[2], {})]
        else:
            inner = schema.get("anyOf") or schema.get("oneOf") or []
        for one in inner:
            yield from self._replace(schema=one).forms()
        if not inner:
            yield schema

    def child(self, part: str | int) -> "Shape | None":
        found = [inner for form in self.forms() if (inner := _child(form, part)) is not None]
        return self._replace(schema={"anyOf": found}) if found else None

    def names(self) -> list[str]:
        return [name for form in self.forms() for name in form.get("properties", ())]

    def may_be_scalar(self) -> bool:
        return any(form.get("type") not in ("object", "array", "null") for form in self.forms())


class ObjectShape(NamedTuple):
    """An object whose fields each have a schema of their own."""

    fields: Mapping[str, "Shape | ObjectShape"]

    def child(self, part: str | int) -> "Shape | ObjectShape | None":
        return self.fields.get(part) if isinstance(part, str) else None

    def names(self) -> list[str]:
        return list(self.fields)

    def may_be_scalar(self) -> bool:
        return False


def _child(form: Schema, part: str | int) -> Schema | None:
    if "type" not in form:
        return {}
    if form["type"] != ("array" if isinstance(part, int) else "object"):
        return None
    if isinstance(part, int):
        listed = dict(enumerate(form.get("prefixItems", ())))
        found = listed.get(part, form.get("items", not listed))
    else:
        others = form.get("additionalProperties", "properties" not in form)
        found = form.get("properties", {}).get(part, others)
    return None if found is False else {} if found is True else found


class JsonPath:
    def __init__(self, text: str, roots: ObjectShape) -> None:
        if not _PATH.fullmatch(text):
            raise InvalidPlan(
                f"{text!r:.80} is not a path such as $.input.items[0].sku. "
                'Fixed text that begins with "$." is written "$$.".'
            )
        self.text = text
        self.parts: list[str | int] = [name or int(index) for name, index in _PART.findall(text)]
        shape: Shape | ObjectShape = roots
        for match, part in zip(_PART.finditer(text), self.parts, strict=True):
            if (inner := shape.child(part)) is None:
                raise InvalidPlan(
                    f"{text} finds nothing: {text[: match.start()]} has no "
                    f"{match[0].lstrip('.')} here.{_hint(part, shape.names())}"
                )
            shape = inner
        self.shape = shape

    def follow(self, data: Any) -> Any:
        for part in self.parts:
            if isinstance(part, int):
                found = isinstance(data, list) and part < len(data)
            else:
                found = isinstance(data, dict) and part in data
            if not found:
                raise Unsendable(f"{self.text} finds nothing")
            data = data[part]
        return data


def _hint(part: str | int, names: list[str]) -> str:
    if nearest := difflib.get_close_matches(str(part), names, n=1, cutoff=0.7):
        return f" Did you mean {nearest[0]}?"
    return f" It has: {', '.join(dict.fromkeys(names))}." if names else ""


class BodyTemplate:
    """JSON in which some strings are paths. A run's own data is never read as a path."""

    def __init__(self, template: object, roots: ObjectShape) -> None:
        if template is None:
            raise InvalidPlan("None is no body. Write {} for an empty one.")
        self.paths: list[JsonPath] = []
        self._template = self._read(template, roots, 0)

    def fill(self, data: Mapping[str, Any]) -> bytes:
        return msgspec.json.encode(self._template, enc_hook=lambda path: path.follow(data))

    def _read(self, value: object, roots: ObjectShape, depth: int) -> Any:
        if depth > MAX_DEPTH:
            raise InvalidPlan(f"it is nested more than {MAX_DEPTH} deep, which is the limit.")
        if isinstance(value, str) and value.startswith("$."):
            self.paths.append(JsonPath(value, roots))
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


class UrlTemplate:
    """A URL with paths in braces. Errors show only its host, since the rest may be a credential."""

    def __init__(self, url: object, roots: ObjectShape) -> None:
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
        if not (_HOST.fullmatch(parts.hostname or "") and port != 0 and _is_valid_url(self.origin)):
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


def _read_slots(pieces: list[str], roots: ObjectShape) -> dict[str, JsonPath]:
    slots = {}
    for piece in pieces:
        texts = _SLOT.findall(piece)
        if set("{}") & set(_SLOT.sub("", piece)) or not all(t.startswith("$.") for t in texts):
            raise InvalidPlan(
                f"braces hold a path, as in {_EXAMPLE}. For a literal brace, write %7B or %7D."
            )
        for text in texts:
            slots[text] = JsonPath(text, roots)
            if not slots[text].shape.may_be_scalar():
                raise InvalidPlan(f"{text} is not text or a number, so it can't be in a URL.")
    return slots


def _is_valid_url(url: str) -> bool:
    try:
        return bool(httpx.URL(url).host)
    except (httpx.InvalidURL, UnicodeError):
        return False
