"""All that a step could observe of a value. It shares no code with the library."""

import dataclasses
from collections import deque
from datetime import datetime, time, timedelta
from enum import Enum

from pydantic import BaseModel, SecretStr


def observed(value):
    """Two values are the same to a step if these are equal."""
    kind = type(value)
    if isinstance(value, BaseModel):
        parts = [(name, observed(item)) for name, item in BaseModel.__iter__(value)]
        return kind, parts, sorted(value.model_fields_set), observed(value.__pydantic_private__)
    if dataclasses.is_dataclass(value):
        return kind, observed(vars(value))
    if isinstance(value, dict):
        return kind, sorted(((observed(k), observed(v)) for k, v in value.items()), key=repr)
    if isinstance(value, set | frozenset):
        return kind, sorted(map(observed, value), key=repr)
    if isinstance(value, list | tuple | deque):
        return kind, [observed(item) for item in value]
    if isinstance(value, datetime):
        # Only the zone itself knows the offset of another season.
        later = (value + timedelta(days=183)).isoformat()
        return kind, value.isoformat(), later, getattr(value.tzinfo, "key", None)
    if isinstance(value, time):
        return kind, value.isoformat()
    if isinstance(value, SecretStr):
        return kind, value.get_secret_value()
    return kind, value.name if isinstance(value, Enum) else repr(value)
