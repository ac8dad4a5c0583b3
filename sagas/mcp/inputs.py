"""Turns a tool's input schema into a step's parameters."""

import keyword
import re
from collections.abc import Mapping
from typing import Annotated, Any, NamedTuple

import jsonschema
from pydantic import PlainSerializer, PlainValidator, WithJsonSchema
from pydantic_core import PydanticCustomError, to_jsonable_python
from referencing import Registry
from referencing.exceptions import Unresolvable

from sagas.authoring.signatures import REQUIRED, Parameter
from sagas.core.errors import InvalidPlan

Schema = dict[str, Any]

_TYPES: dict[str, Any] = {
    "string": str,
    "integer": int,
    "number": float,
    "boolean": bool,
    "array": list,
    "object": dict,
}
_NAMES = {cls: name for name, cls in _TYPES.items()} | {type(None): "null"}
_KEPT = (
    *("type", "enum", "const", "description", "format", "multipleOf"),
    *("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum"),
    *("minLength", "maxLength", "minItems", "maxItems"),
)
_MOST_REFERENCES = 200


class _Input(NamedTuple):
    wire_name: str
    none_is_absent: bool


class ToolInputs:
    def __init__(self, schema: Schema) -> None:
        checker = jsonschema.validators.validator_for(schema, jsonschema.Draft202012Validator)
        try:
            checker.check_schema(schema)
        except jsonschema.SchemaError as error:
            raise InvalidPlan(f"its input schema is invalid: {error.message:.200}.") from None
        # An empty registry, or a reference to a URL would be fetched.
        self._root, self._validator = schema, checker(schema, registry=Registry())
        self.parameters: dict[str, Parameter] = {}
        self._inputs: dict[str, _Input] = {}
        required = schema.get("required", [])
        properties = schema.get("properties", {})
        for wire_name in dict.fromkeys([*properties, *required]):
            name = _python_name(wire_name)
            while name in self._inputs or (name != wire_name and name in properties):
                name += "_"
            self._add(name, wire_name, properties.get(wire_name, {}), wire_name in required)

    def on_the_wire(self, given: Mapping[str, Any]) -> dict[str, Any]:
        """Return a step's arguments under the tool's own names, with their defaults."""
        arguments = {}
        for name, (wire_name, none_is_absent) in self._inputs.items():
            value = given.get(name, self.parameters[name].default)
            if value is not None or not none_is_absent:
                arguments[wire_name] = value
        return arguments

    def off_the_wire(self, sent: Mapping[str, Any]) -> dict[str, Any]:
        """Return a client's arguments under their Python names, without any that the tool lacks."""
        return {name: sent[wire] for name, (wire, _) in self._inputs.items() if wire in sent}

    def _add(self, name: str, wire_name: str, schema: Schema | bool, required: bool) -> None:
        validator = self._validator.evolve(schema=schema)

        def fault(value: Any) -> str | None:
            try:
                error = jsonschema.exceptions.best_match(validator.iter_errors(value))
            except Unresolvable:
                return None  # The server is left to judge.
            if error is None:
                return None
            return ": ".join([*map(str, error.absolute_path), error.message[:200]])

        default = schema.get("default") if isinstance(schema, dict) else None
        # Null is sent only where it means something other than leaving the argument out.
        if default is not None and (fault(None) or fault(default)):
            default = None
        none_is_absent = not required and default is None

        def check(value: object) -> object:
            plain = to_jsonable_python(value)
            if (plain is not None or not none_is_absent) and (found := fault(plain)):
                raise PydanticCustomError("input_schema", "{found}", {"found": found})
            return plain

        shown = _SchemaFlattener(self._root).of(schema)
        forms = shown.get("anyOf", [shown])
        if none_is_absent and not any(form.get("type") == "null" for form in forms):
            said = {"description": shown.pop("description")} if "description" in shown else {}
            shown = {"anyOf": [*forms, {"type": "null"}], **said}
        annotation: Any = Annotated[
            _python_type(shown),
            PlainValidator(check),
            PlainSerializer(lambda value: value, return_type=Any),
            WithJsonSchema(shown),
        ]
        self.parameters[name] = Parameter(annotation, REQUIRED if required else default)
        self._inputs[name] = _Input(wire_name, none_is_absent)


class _SchemaFlattener:
    """Simplifies a schema for a planner's model: no references, and one type per alternative."""

    def __init__(self, root: Schema) -> None:
        self._root, self._followed = root, 0

    def of(self, schema: object, within: tuple[str, ...] = ()) -> Schema:
        if not isinstance(schema, dict):
            return {}
        if "$ref" in schema:
            reference, self._followed = schema["$ref"], self._followed + 1
            if reference in within or self._followed > _MOST_REFERENCES:
                return {}
            beside = {key: value for key, value in schema.items() if key != "$ref"}
            return self.of(self._target(reference) | beside, (*within, reference))
        outline = {key: schema[key] for key in _KEPT if key in schema}
        kinds = schema.get("type")
        if not kinds and (
            values := schema.get("enum", [schema["const"]] if "const" in schema else [])
        ):
            kinds = sorted({_NAMES[type(value)] for value in values})
        forms = schema.get("anyOf") or schema.get("oneOf")
        if isinstance(kinds, list):
            bare = {key: value for key, value in schema.items() if key != "description"}
            forms = [bare | {"type": kind} if kind != "null" else {"type": kind} for kind in kinds]
        elif kinds:
            forms = None
        if forms:
            said = {key: outline[key] for key in outline.keys() & {"description"}}
            found = [self.of(form, within) for form in forms]
            return (found[0] if len(found) == 1 else {"anyOf": found}) | said
        if "items" in schema:
            outline["items"] = self.of(schema["items"], within)
        if isinstance(properties := schema.get("properties"), dict):
            outline["properties"] = {key: self.of(each, within) for key, each in properties.items()}
        return outline

    def _target(self, reference: str) -> Schema:
        found: Any = self._root if reference.startswith("#/") else None
        for part in reference.split("/")[1:]:
            key = part.replace("~1", "/").replace("~0", "~")
            found = found.get(key) if isinstance(found, dict) else None
        return found if isinstance(found, dict) else {}


def _python_type(outline: Schema) -> Any:
    """Return the nearest Python type, which tells a planner's menu which bounds apply."""
    kinds = {form.get("type") for form in outline.get("anyOf", [outline])}
    others = kinds - {"null"}
    found = _TYPES.get(others.pop(), Any) if len(others) == 1 else Any
    return found | None if "null" in kinds and found is not Any else found


def _python_name(wire_name: str) -> str:
    name = re.sub(r"\W", "_", wire_name, flags=re.ASCII)
    if not name or name[0].isdigit() or name.startswith("__"):
        name = f"arg_{name}"
    # An undo would take "result" for the step's output.
    return f"{name}_" if keyword.iskeyword(name) or name == "result" else name
