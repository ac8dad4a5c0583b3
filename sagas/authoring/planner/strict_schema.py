"""JSON Schema in the subset that the model APIs' strict modes have in common.

That is `type`, `properties`, `required` with every property, `additionalProperties: false`,
`items`, `enum`, `anyOf` below the root, and `description`.
"""

import json
from typing import Any

from pydantic import PydanticInvalidForJsonSchema

from sagas.authoring.annotations import show_a
from sagas.authoring.values.codec import Codec
from sagas.core.errors import InvalidPlan

Schema = dict[str, Any]

_SAID_IN_WORDS = (
    *("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf"),
    *("minLength", "maxLength", "minItems", "maxItems", "format"),
)


class _TooOpen(Exception):
    pass


def closed_object(properties: dict[str, Schema]) -> Schema:
    return {
        "type": "object",
        "properties": properties,
        "required": list(properties),
        "additionalProperties": False,
    }


def strict_schema(codec: Codec) -> Schema:
    try:
        schema = codec.json_schema()
        return _narrow(schema, schema.get("$defs", {}), ())
    except (_TooOpen, PydanticInvalidForJsonSchema):
        raise InvalidPlan(
            f"{codec.label} is {show_a(codec.annotation)}, which can't be described "
            "in the JSON Schema that model APIs accept.\n"
            "Ask only for text, numbers, enums, and lists or models of them; no dict, tuple, Any "
            "or model that contains itself."
        ) from None


def _narrow(schema: Schema, definitions: dict[str, Schema], within: tuple[str, ...]) -> Schema:
    if "$ref" in schema:
        name = schema["$ref"].rpartition("/")[2]
        if name in within:
            raise _TooOpen
        beside = {key: value for key, value in schema.items() if key != "$ref"}
        return _narrow(definitions[name] | beside, definitions, (*within, name))

    def narrow(part: Any) -> Schema:
        if not isinstance(part, dict):
            raise _TooOpen
        return _narrow(part, definitions, within)

    narrowed: Schema
    if forms := schema.get("anyOf") or schema.get("oneOf"):
        narrowed = {"anyOf": [narrow(form) for form in forms]}
    elif schema.get("type") == "object" and schema.get("properties"):
        narrowed = closed_object({name: narrow(p) for name, p in schema["properties"].items()})
    elif schema.get("type") == "array":
        narrowed = {"type": "array", "items": narrow(schema.get("items"))}
    elif schema.get("type") in ("string", "integer", "number", "boolean", "null"):
        narrowed = {"type": schema["type"]}
        if "const" in schema or "enum" in schema:
            narrowed["enum"] = schema.get("enum", [schema.get("const")])
    else:
        raise _TooOpen
    notes = [schema["description"]] if "description" in schema else []
    notes += (f"{key}: {json.dumps(schema[key])}." for key in _SAID_IN_WORDS if key in schema)
    return narrowed | ({"description": " ".join(notes)} if notes else {})
