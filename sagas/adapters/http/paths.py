"""Paths such as `$.input.items[0].sku`, and the URLs and bodies that are made with them."""

import difflib
import re
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import msgspec

from sagas.authoring.values.codec import untyped_json
from sagas.core.errors import InvalidInput, InvalidPlan
from sagas.core.limits import MAX_DEPTH

# Paths such as `$.input.items[0].sku`: checked against types, then followed through JSON.

Schema = Mapping[str, Any]

_PART = re.compile(r"\.([\w-]+)|\[([0-9]{1,9})\]")
_PATH = re.compile(rf"\$(?=\.)(?:{_PART.pattern})+")


class Unsendable(Exception):
    """The request can't be made from this data. The text holds none of it."""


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


class Record(NamedTuple):
    """An object whose fields each have a schema of their own."""

    fields: Mapping[str, "Shape | Record"]

    def child(self, part: str | int) -> "Shape | Record | None":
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


class Path:
    def __init__(self, text: str, roots: Record) -> None:
        if not _PATH.fullmatch(text):
            raise InvalidPlan(
                f"{text!r:.80} is not a path such as $.input.items[0].sku. "
                'Fixed text that begins with "$." is written "$$.".'
            )
        self.text = text
        self.parts: list[str | int] = [name or int(index) for name, index in _PART.findall(text)]
        shape: Shape | Record = roots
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


# A request's body: JSON in which some strings are paths.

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
