"""Questions about type annotations."""

import dataclasses
import typing
from types import NoneType, UnionType
from typing import Annotated, Any, Union, get_args, get_origin

from pydantic import BaseModel, Secret, SecretBytes, SecretStr
from typing_extensions import is_typeddict

SECRET_TYPES = (Secret, SecretStr, SecretBytes)


def bare(annotation: Any) -> Any:
    """The type itself, without `Annotated` or an alias around it."""
    while True:
        if get_origin(annotation) is Annotated:
            annotation = get_args(annotation)[0]
        elif type(annotation).__name__ == "TypeAliasType":
            annotation = annotation.__value__
        else:
            return NoneType if annotation is None else annotation


def members(annotation: Any) -> tuple[Any, ...]:
    annotation = bare(annotation)
    if get_origin(annotation) in (Union, UnionType):
        return tuple(found for member in get_args(annotation) for found in members(member))
    return (annotation,)


def fields(annotation: Any) -> dict[str, Any] | None:
    """The stored fields of a model, dataclass, typed dict or named tuple, with their types."""
    cls = get_origin(annotation) or annotation
    if not isinstance(cls, type):
        return None
    if issubclass(cls, BaseModel):
        return {name: field.annotation for name, field in cls.model_fields.items()}
    if dataclasses.is_dataclass(cls):
        names = [field.name for field in dataclasses.fields(cls)]
    elif is_typeddict(cls) or (issubclass(cls, tuple) and hasattr(cls, "_fields")):
        names = list(getattr(cls, "_fields", cls.__annotations__))
    else:
        return None
    try:
        hints = typing.get_type_hints(cls)
    except NameError:
        hints = {}
    return {name: hints.get(name, Any) for name in names}


def holds_secret(annotation: Any, seen: set[int] | None = None) -> bool:
    seen = set() if seen is None else seen
    annotation = bare(annotation)
    if id(annotation) in seen:
        return False
    seen.add(id(annotation))
    cls = get_origin(annotation) or annotation
    if isinstance(cls, type) and issubclass(cls, SECRET_TYPES):
        return True
    inner = (*get_args(annotation), *(fields(annotation) or {}).values())
    return any(holds_secret(part, seen) for part in inner)


def accepts(wanted: Any, given: Any) -> bool:
    """Whether a parameter annotated `wanted` can take a value of type `given`."""
    return all(any(_fits(w, g) for w in members(wanted)) for g in members(given))


def _fits(wanted: Any, given: Any) -> bool:
    if wanted in (Any, object) or given is Any or wanted == given:
        return True
    if get_origin(given) is typing.Literal:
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
        return True
    pairs = zip(get_args(wanted), get_args(given), strict=False)
    return related and all(Ellipsis in pair or accepts(*pair) for pair in pairs)


def show(annotation: Any) -> str:
    annotation = bare(annotation)
    if annotation is NoneType:
        return "None"
    return annotation.__name__ if isinstance(annotation, type) else str(annotation)
