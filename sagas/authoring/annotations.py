"""Questions about type annotations."""

import dataclasses
import typing
from datetime import date
from decimal import Decimal
from types import NoneType, UnionType
from typing import Annotated, Any, Union, cast, get_args, get_origin

from pydantic import BaseModel, RootModel, Secret, SecretBytes, SecretStr, SkipValidation
from typing_extensions import is_typeddict

SECRET_TYPES = (Secret, SecretStr, SecretBytes)


def bare(annotation: Any) -> Any:
    """The type itself, without `Annotated` or an alias around it."""
    while True:
        if get_origin(annotation) is Annotated:
            annotation = get_args(annotation)[0]
        elif type(annotation).__name__ == "TypeAliasType":
            annotation = annotation.__value__
        elif isinstance(annotation, typing.TypeVar):
            return Any
        else:
            return NoneType if annotation is None else annotation


def members(annotation: Any) -> tuple[Any, ...]:
    annotation = bare(annotation)
    if get_origin(annotation) in (Union, UnionType):
        return tuple(found for member in get_args(annotation) for found in members(member))
    if get_origin(annotation) is typing.Literal:
        return tuple(cast(Any, typing.Literal)[value] for value in get_args(annotation))
    return (annotation,)


def only_type(annotation: Any) -> Any:
    """The one type that a value has unless it is `None`; `Any` if there are several."""
    options = [member for member in members(annotation) if member is not NoneType]
    found: Any = options[0] if len(options) == 1 else Any if options else NoneType
    return only_type(found.__supertype__) if hasattr(found, "__supertype__") else found


def is_a(annotation: Any, base: Any) -> bool:
    cls = get_origin(annotation) or annotation
    return isinstance(cls, type) and issubclass(cls, base)


def shapes(annotation: Any) -> set[str] | None:
    """What its JSON can be, or `None` where custom code or an unknown type may make it anything."""
    origin, inner = get_origin(annotation), get_args(annotation)
    if origin is Annotated:
        custom = any(hasattr(mark, "__get_pydantic_core_schema__") for mark in inner[1:])
        return None if custom else shapes(inner[0])
    if origin in (Union, UnionType):
        found = [shapes(member) for member in inner]
        return None if None in found else {shape for one in found for shape in one or ()}
    cls = origin or annotation
    if cls in (None, NoneType):
        return {"null"}
    if cls in (str, int, float, bool, Decimal) or is_a(cls, date):
        return {"scalar"}
    if cls in (list, tuple, set, frozenset):
        return {"array"}
    if is_a(cls, BaseModel):
        hooks = cls.__pydantic_decorators__
        reshapes = any(hook.info.mode != "after" for hook in hooks.model_validators.values())
        return None if reshapes or hooks.model_serializers or is_a(cls, RootModel) else {"object"}
    return {"object"} if cls is dict or dataclasses.is_dataclass(cls) else None


def fields(annotation: Any) -> dict[str, Any] | None:
    """The stored fields of a model, dataclass, typed dict or named tuple, with their types."""
    cls = get_origin(annotation) or annotation
    if not isinstance(cls, type):
        return None
    if issubclass(cls, BaseModel):
        return {name: _field_type(cls, name) for name in cls.model_fields}
    if dataclasses.is_dataclass(cls):
        names = [field.name for field in dataclasses.fields(cls)]
    elif is_typeddict(cls) or (issubclass(cls, tuple) and hasattr(cls, "_fields")):
        names = list(getattr(cls, "_fields", cls.__annotations__))
    else:
        return None
    try:
        hints = typing.get_type_hints(cls, include_extras=not is_typeddict(cls))
    except NameError:
        hints = {}
    return {name: hints.get(name, Any) for name in names}


def _field_type(model: type[BaseModel], name: str) -> Any:
    """Marked as custom if the model's own code validates or writes the field."""
    hooks = model.__pydantic_decorators__
    coded: list[Any] = [*hooks.field_validators.values(), *hooks.field_serializers.values()]
    custom = any({name, "*"} & set(hook.info.fields) for hook in coded)
    annotation = model.model_fields[name].rebuild_annotation()
    return Annotated[annotation, SkipValidation] if custom else annotation


def holds_secret(annotation: Any, seen: dict[int, Any] | None = None) -> bool:
    seen = {} if seen is None else seen
    annotation = bare(annotation)
    if id(annotation) in seen:
        return False
    # Kept alive, or a later annotation could be given the same id and pass as seen.
    seen[id(annotation)] = annotation
    if is_a(annotation, SECRET_TYPES):
        return True
    inner = [*get_args(annotation), *(fields(annotation) or {}).values()]
    inner += [getattr(annotation, "__supertype__", None), get_origin(annotation)]
    return any(holds_secret(part, seen) for part in inner)


def accepts(wanted: Any, given: Any) -> bool:
    """Whether a parameter annotated `wanted` can take a value of type `given`."""
    return all(any(_fits(w, g) for w in members(wanted)) for g in members(given))


def _fits(wanted: Any, given: Any) -> bool:
    if wanted in (Any, object) or given is Any or wanted == given:
        return True
    if get_origin(given) is typing.Literal:
        if get_origin(wanted) is typing.Literal:
            return all(value in get_args(wanted) for value in get_args(given))
        return all(_fits(wanted, type(value)) for value in get_args(given))
    if hasattr(given, "__supertype__"):
        return _fits(wanted, given.__supertype__)
    outer, inner = get_origin(wanted) or wanted, get_origin(given) or given
    if not (isinstance(outer, type) and isinstance(inner, type)):
        return False
    try:
        related = issubclass(inner, outer) or (outer, inner) == (float, int)
    except TypeError:
        # Protocols and typed dicts can't be asked, so they get the benefit of the doubt.
        return not is_typeddict(outer) or issubclass(inner, dict)
    pairs = zip(get_args(wanted), get_args(given), strict=False)
    return related and all(Ellipsis in pair or accepts(*pair) for pair in pairs)


def show(annotation: Any) -> str:
    annotation = bare(annotation)
    if annotation is NoneType:
        return "None"
    return annotation.__name__ if isinstance(annotation, type) else str(annotation)
