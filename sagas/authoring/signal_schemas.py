"""Checking a signal's value where the application's code is not at hand."""

import json
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from typing import Any
from uuid import UUID

from pydantic import PydanticInvalidForJsonSchema, TypeAdapter, ValidationError
from pydantic.json_schema import GenerateJsonSchema

from sagas.authoring.values import Codec, untyped_json
from sagas.core.errors import InvalidInput

Schema = dict[str, Any]

_FORMATS = {
    "date": date,
    "date-time": datetime,
    "time": time,
    "duration": timedelta,
    "uuid": UUID,
    "decimal": Decimal,
}
_BOUNDS = (
    "gt",
    "ge",
    "lt",
    "le",
    "multiple_of",
    "max_digits",
    "decimal_places",
    "tz_constraint",
    "now_op",
)
_SAID_BY_SCHEMA = {
    *("any", "none", "bool", "int", "float", "str", "literal", "enum", "list", "dict"),
    *("nullable", "union", "default", "definitions", "definition-ref", "model", "model-fields"),
    *("model-field", "typed-dict", "typed-dict-field"),
}
_SAID_UNLESS_BOUNDED = {"decimal", "date", "datetime", "time", "timedelta", "uuid"}


class _Exact(GenerateJsonSchema):
    def decimal_schema(self, schema: Any) -> Schema:
        return {"anyOf": [{"type": "number"}, {"type": "string", "format": "decimal"}]}


def portable_schema(codec: Codec) -> Schema | None:
    """`None` if a value could pass the schema, and yet not be what the type would make of it."""
    try:
        return codec.json_schema(_Exact) if _is_portable(codec.core_schema()) else None
    except PydanticInvalidForJsonSchema:
        return None


def _is_portable(part: object) -> bool:
    if isinstance(part, list | tuple):
        return all(map(_is_portable, part))
    if not isinstance(part, dict):
        return True
    kind = part.get("type")
    if isinstance(kind, str):
        bounded = any(bound in part for bound in _BOUNDS)
        said = kind in _SAID_BY_SCHEMA or (kind in _SAID_UNLESS_BOUNDED and not bounded)
        tuned = part.get("config", {}).keys() - {"title", "extra_fields_behavior"}
        keyed = part.get("keys_schema", {"type": "str"}) != {"type": "str"}
        if (
            not said
            or tuned
            or keyed
            or any(
                part.get(key)
                for key in ("default_factory", "validation_alias", "custom_init", "post_init")
            )
        ):
            return False
        part = {
            key: value
            for key, value in part.items()
            if key not in ("metadata", "default", "config")
        }
    return all(map(_is_portable, part.values()))


def check(schema: Schema, value: object, label: str) -> bytes:
    """The value as JSON, with its defaults filled in so that the plan can refer to them."""
    # Imported here, since it is slow to load and only a handle with no app needs it.
    import jsonschema

    formats = jsonschema.FormatChecker(())
    for name, kind in _FORMATS.items():
        adapter = TypeAdapter[Any](kind)
        formats.checks(name, ValidationError)(
            lambda text, adapter=adapter: (
                not isinstance(text, str) or adapter.validate_python(text) is not None
            )
        )
    validator = jsonschema.Draft202012Validator(schema, format_checker=formats)
    plain = json.loads(untyped_json(value, label))
    if error := jsonschema.exceptions.best_match(validator.iter_errors(plain)):
        where = ".".join(map(str, error.absolute_path))
        raise InvalidInput(
            f"{label} is not valid: {where}{': ' * bool(where)}{error.message:.200}."
        )

    def filled(part: Schema, given: Any) -> Any:
        if "$ref" in part:
            return filled(schema["$defs"][part["$ref"].rpartition("/")[2]], given)
        for form in part.get("anyOf", ()):
            if validator.evolve(schema=form).is_valid(given):
                return filled(form, given)
        if isinstance(given, list) and isinstance(part.get("items"), dict):
            return [filled(part["items"], item) for item in given]
        if isinstance(given, dict) and isinstance(part.get("additionalProperties"), dict):
            return {name: filled(part["additionalProperties"], v) for name, v in given.items()}
        if isinstance(given, dict) and "properties" in part:
            return {
                name: filled(field, given[name]) if name in given else field["default"]
                for name, field in part["properties"].items()
                if name in given or "default" in field
            }
        return given

    return untyped_json(filled(schema, plain), label)
