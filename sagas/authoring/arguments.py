"""Turns the values in a saga function, a mix of constants and placeholders, into expressions."""

from collections.abc import Collection, Mapping
from types import NoneType
from typing import Annotated, Any, Literal, get_args, get_origin

import msgspec
from msgspec.structs import replace
from pydantic import BaseModel, RootModel

from sagas.authoring.annotations import (
    SECRET_TYPES,
    fields,
    holds_secret,
    is_a,
    is_open,
    is_rewritten,
    only_type,
    serialized_alike,
    shapes,
    show,
    show_a,
)
from sagas.authoring.placeholder import Placeholder, WrittenAs
from sagas.authoring.values.codec import Codec, unchecked_json, untyped_json
from sagas.authoring.values.compatibility import IncompatibleTypes, Kinds, item_types, required_tags
from sagas.authoring.values.contents import (
    as_collection,
    children,
    require_storable,
    undeclared_secret,
)
from sagas.authoring.values.equality import class_of, unset_fields
from sagas.authoring.values.notes import LEAVES, SEQUENCES, Writer, class_name
from sagas.core.errors import InvalidInput
from sagas.core.nodes import Constant, DictOf, Expression, ListOf, Reference
from sagas.core.notes import PARTS, TYPE, UNSET, plain
from sagas.core.secrets import OPEN, contents

_UNKNOWN_PART: Any = Annotated[Any, "unknown"]
"""The annotation of a part of a union or of a custom type. A value there keeps a type tag."""
_CHANGE_ONE = "Give a value of that type, or change the annotation."
Use = Literal["argument", "result", "branch"]
"""An argument keeps its type. A saga's result is JSON where its annotation is open. What a branch
returns carries its types, since whatever takes it can't tell which branch ran."""


def express(value: object, codec: Codec, owner: object, use: Use = "result") -> Expression:
    """Return the expression for `value`, checked against the codec's type.

    `owner` is the plan or menu that its placeholders must belong to.
    """
    require_storable(value, codec.label)
    if not _has_placeholder(value):
        node = msgspec.json.decode(codec.to_json(codec.from_python(value)))
        if contents(node, OPEN):
            raise undeclared_secret(codec.label)
        return Constant(node)
    return _express_part(value, codec.annotation, codec.label, owner, use)


def express_argument(value: object, codec: Codec, owner: object) -> Expression:
    """Like `express`, and refuse a secret in an argument that is not annotated as one.

    A worker would refuse it too, but perhaps only after the pivot.
    """
    require_storable(value, codec.label)
    if not codec.secret and _has_secret_placeholder(value):
        raise undeclared_secret(codec.label)
    return express(value, codec, owner, "argument")


def _has_secret_placeholder(value: object) -> bool:
    if isinstance(value, Placeholder):
        return holds_secret(value.__sagas_origin__()[2])
    return any(map(_has_secret_placeholder, children(value) or ()))


def express_untyped(value: object, label: str, owner: object) -> Expression:
    require_storable(value, label)
    return _express_part(value, Any, label, owner, "branch")


def _has_placeholder(value: object) -> bool:
    if isinstance(value, Placeholder):
        return True
    if isinstance(value, str) and "<placeholder for the " in value:
        raise InvalidInput(
            f"the text {value!r:.120} was made from a placeholder, which has no value yet.\n"
            "Pass the value to a readonly step, and format it there."
        )
    return any(map(_has_placeholder, children(value) or ()))


def _express_part(value: object, wanted: Any, label: str, owner: object, use: Use) -> Expression:
    if isinstance(value, Placeholder):
        origin, reference, given = value.__sagas_origin__()
        if origin.owner is not owner:
            raise InvalidInput(f"{label} is a placeholder from another saga. Use this one's own.")
        if origin.sealed_by:
            raise InvalidInput(
                f"{label} is the {reference}, which exists only inside a function of "
                f"{origin.sealed_by}.\nReturn it from that function, and use what "
                f"{origin.sealed_by} returns."
            )
        _require_shape(wanted, given, label, f"the {reference}, {show_a(given)}")
        if is_a(only_type(given), SECRET_TYPES) and shapes(wanted):
            raise undeclared_secret(label)
        return _checked_reference(reference, given, wanted, label, use)
    if not _has_placeholder(value):
        if holds_secret(wanted):
            express(value, Codec(wanted, label), owner)
        node = msgspec.json.decode(unchecked_json(value, label))
        _require_shape(wanted, type(plain(node)), label, show_a(type(value)))
        if class_of(value) in (str, int, float, bool, NoneType, *LEAVES):
            _kinds(wanted, class_of(value), label, show_a(type(value)), use)
        elif use == "argument" and wanted is Any:
            return express(value, Codec(Any, label), owner)
        return Constant(node)
    inside, target = as_collection(value), only_type(wanted)
    if inside is None:
        assert isinstance(value, RootModel)
        return _express_part(value.root, Any, label, owner, use)
    inner = get_args(target)
    if use == "argument" and wanted is Any:
        # Its class and its keys' classes must be ones that need no annotation.
        _kinds(Any, type(value), label, show_a(type(value)), use)
        express(list(value) if isinstance(value, dict) else None, Codec(Any, label), owner)
    if not isinstance(inside, Mapping):
        _require_shape(wanted, list, label, show_a(type(value)))
        types = item_types(target) if is_a(target, Collection) else [_item_annotation(wanted)]
        types = types if len(types) == len(inside) else types[:1] * len(inside)
        parts = zip(inside, types, strict=True)
        items = ListOf(
            tuple(_express_part(*part, f"an item of {label}", owner, use) for part in parts)
        )
        return _keeping_class(value, items, wanted, use)
    _require_shape(wanted, dict, label, show_a(type(value)))
    named = {_key(name, label): item for name, item in inside.items()}
    if isinstance(value, dict) and is_a(target, BaseModel) and shapes(wanted):
        named = _by_field_name(named, target, label)
    known = fields(target) or {}
    if not isinstance(value, dict):
        known = fields(type(value)) or {}
    each = inner[1] if is_a(target, Mapping) and len(inner) == 2 else _item_annotation(wanted)
    members = {
        name: _express_part(item, known.get(name, each), f'"{name}" in {label}', owner, use)
        for name, item in named.items()
    }
    if unset := unset_fields(value):
        members[UNSET] = Constant(unset)
    return _keeping_class(value, DictOf(members), wanted, use)


def _item_annotation(wanted: Any) -> Any:
    """The type of a part that the annotation does not name."""
    return Any if is_open(wanted) and wanted is not _UNKNOWN_PART else _UNKNOWN_PART


def _keeping_class(value: Any, parts: Expression, wanted: Any, use: Use) -> Expression:
    """Tag a collection or a record with its class, unless the annotation already gives that."""
    cls, target = type(value), only_type(wanted)
    if use == "result" or cls is list or (target is not Any and cls in SEQUENCES):
        return parts
    if not isinstance(value, dict):
        if cls is (get_origin(target) or target):
            return parts
        kind = SEQUENCES.get(cls) or class_name(cls)
        return DictOf({TYPE: Constant(kind), "value": parts})
    if target is not Any or all(type(key) is str for key in value):
        return parts
    keys = [[_key(key, "a key"), Writer().write(key)] for key in value]
    return DictOf({TYPE: Constant("dict"), "value": parts, "keys": Constant(keys)})


def _checked_reference(
    reference: Reference, given: Any, wanted: Any, label: str, use: Use
) -> Reference:
    if PARTS in reference.path and is_rewritten(wanted):
        marks = [mark for mark in get_args(given) if isinstance(mark, WrittenAs)]
        if marks and serialized_alike(wanted, marks[0].annotation):
            return replace(reference, path=(*reference.path[:-2], reference.path[-1]))
        raise InvalidInput(
            f"{label} has a serializer, but the {reference} is passed on unserialized.\n"
            f"Annotate it as a plain {show(given)}."
        )
    kinds = _kinds(wanted, given, label, f"the {reference}, {show_a(given)}", use)
    return replace(reference, kinds=kinds)


def _kinds(wanted: Any, given: Any, label: str, what: str, use: Use) -> Kinds:
    if use == "result" and is_open(wanted):
        return ()
    unknown = use == "branch" or wanted is _UNKNOWN_PART
    try:
        return required_tags(Any if unknown else wanted, given, named=unknown)
    except IncompatibleTypes:
        if unknown:
            return ()
    if is_rewritten(given):
        how = "A serializer rewrites it, so give both the same annotation."
    elif is_open(wanted):
        how = f"It would arrive as plain JSON. Annotate it as {show(given)}."
    else:
        how = f"Annotate it as {show(given)}, or convert the value in a readonly step."
    said = "has no type" if wanted is Any else f"is {show_a(wanted)}"
    raise InvalidInput(f"{label} {said}, but is given {what}.\n{how}")


def _key(name: object, label: str) -> str:
    key: str = next(iter(msgspec.json.decode(untyped_json({name: None}, label))))
    return key


def _by_field_name(given: dict[str, Any], model: type[BaseModel], label: str) -> dict[str, Any]:
    """Replace aliases with field names. Stored JSON uses those, and would drop an alias."""
    known = model.model_fields
    aliases = {
        alias: name
        for name, field in known.items()
        for alias in getattr(field.validation_alias, "choices", [field.validation_alias])
        if isinstance(alias, str)
    }
    named = {aliases.get(key, key): item for key, item in given.items()}
    for name in named:
        if name not in known and model.model_config.get("extra") != "allow":
            raise InvalidInput(f'{label} has no field "{name}". It has: {", ".join(known)}.')
    for name, field in known.items():
        if field.is_required() and name not in named:
            raise InvalidInput(f'{label} needs the field "{name}". Add it.')
    return named


def _require_shape(wanted: Any, given: Any, label: str, what: str) -> None:
    """Refuse JSON of a kind that could never fit. A run might find out only after the pivot."""
    takes, comes = shapes(wanted), shapes(given)
    if takes and comes and not takes & comes:
        known = fields(only_type(given))
        hint = f"Pass one of its fields: {', '.join(known)}." if known else _CHANGE_ONE
        raise InvalidInput(f"{label} is {show_a(wanted)}, but is given {what}.\n{hint}")
