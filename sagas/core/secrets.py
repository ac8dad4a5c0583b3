"""How a secret is marked inside JSON.

A codec writes `{OPEN: value}`, which is never stored: the vault makes it `{SEALED: token}`. That
passes through references like any other value, so only the code that uses a secret needs a key.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import is_dataclass
from functools import partial
from typing import Any, get_args

from pydantic import BaseModel, Secret, SecretBytes, SecretStr
from pydantic_core.core_schema import ErrorType

from sagas.core.quotations import Quotations, decode_bytes

OPEN = "$sagas.secret"
SEALED = "$sagas.sealed"
MASK = "**********"
SECRET_CLASSES = (SecretStr, SecretBytes, Secret)
_MARK = b'"$sagas.se'
# How much of each end of a very long text is searched and kept.
_KEPT, _MARGIN = 32_000, 100
_QUOTING_ERRORS = ("value_error", "assertion_error", "union_tag_invalid")


def may_hold_secret(text: bytes) -> bool:
    # `in` takes three times as long on a short value.
    return text.find(_MARK) >= 0


def rewrite(value: Any, mark: str, change: Callable[[Any], Any]) -> Any:
    """A copy in which each secret with this mark is replaced by `change` of what it holds."""
    if isinstance(value, list):
        return [rewrite(item, mark, change) for item in value]
    if not isinstance(value, dict):
        return value
    if len(value) == 1 and mark in value:
        return change(value[mark])
    return {name: rewrite(item, mark, change) for name, item in value.items()}


def contents(value: Any, mark: str) -> list[Any]:
    found: list[Any] = []
    rewrite(value, mark, found.append)
    return found


def masked(value: Any) -> Any:
    return rewrite(rewrite(value, SEALED, lambda _: MASK), OPEN, lambda _: MASK)


def scrub(text: str, secrets: Sequence[Any]) -> str:
    """Mask what the text quotes of these secrets, whole or in part.

    Code that has a secret may quote it in an error, and so may the service that it calls.
    """
    return scrubber(secrets)(text)


def scrubber(secrets: Sequence[Any]) -> Callable[[str], str]:
    """`scrub`, for many texts."""
    try:
        parts = set(_parts(list(secrets)))
    except Exception:
        # Such as a value that holds itself. Nothing says which part of the text is safe.
        return lambda _: MASK
    return partial(_mask_quotations, Quotations(parts)) if parts else str


def _mask_quotations(quotations: Quotations, text: str) -> str:
    if len(text) <= 2 * _KEPT:
        return quotations.replace(text, MASK)
    # What is next to a cut may be a piece of a secret that is too short to be found.
    cut = _KEPT - _MARGIN, _KEPT + _MARGIN
    return quotations.replace(text[:_KEPT] + text[-_KEPT:], MASK, cut)


def scrub_value(value: Any, mask: Callable[[str], str]) -> Any:
    """Mask each text, key and number of a JSON value."""
    if isinstance(value, list):
        return [scrub_value(item, mask) for item in value]
    if isinstance(value, dict):
        return {mask(name): scrub_value(item, mask) for name, item in value.items()}
    if isinstance(value, str):
        return mask(value)
    # In brackets, or a count of 492 would pass for a card's number that was cut short.
    is_number = value is not None and not isinstance(value, bool)
    return MASK if is_number and MASK in mask(f"[{value}]") else value


def quotes_input(problem: Mapping[str, Any]) -> bool:
    """Whether this item of a `ValidationError` may have the refused value in its message."""
    kind = problem["type"]
    return kind in _QUOTING_ERRORS or kind not in get_args(ErrorType)


def _parts(secret: Any) -> Iterator[str]:
    if isinstance(secret, dict):
        # The name of a field is no secret, but a key such as an account's number may be.
        yield from _parts([key for key in secret if not str(key).replace("_", "").isalpha()])
        yield from _parts(list(secret.values()))
    elif isinstance(secret, list | tuple | set | frozenset):
        for part in secret:
            yield from _parts(part)
    elif isinstance(secret, bytes | bytearray):
        yield decode_bytes(bytes(secret))
    elif isinstance(secret, SECRET_CLASSES):
        yield from _parts(secret.get_secret_value())
    elif isinstance(secret, BaseModel) or is_dataclass(secret):
        yield from _parts(getattr(secret, "__dict__", None) or str(secret))
    elif secret is not None and not isinstance(secret, bool) and (text := str(secret)):
        yield text


GIVEN, WHOLE = "given", "whole"


def same_start(earlier: str, later: str) -> bool:
    """Whether two fingerprints are of the same input, so that a start is a repeat.

    A fingerprint is a digest of the fields that the caller set, followed by `:NAME=DIGEST` parts.
    The `GIVEN` part adds those fields' classes, and there is a part with the secrets for each
    encryption key. The `WHOLE` parts say the same of all the fields, defaults included.

    It is enough for either view to match. A new default changes only the whole, and passing a
    default explicitly changes only what is given. Parts that only one fingerprint has are ignored,
    so a repeat still matches after the keys are rotated.
    """
    (first, *old), (second, *new) = earlier.split(":"), later.split(":")
    known, found = (dict(part.split("=") for part in parts) for parts in (old, new))
    differing = [name for name in known.keys() & found.keys() if known[name] != found[name]]
    if first == second and all(name.endswith(WHOLE) for name in differing):
        return True
    return WHOLE in known and WHOLE in found and not any(n.endswith(WHOLE) for n in differing)
