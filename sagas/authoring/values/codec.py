"""Between Python values and stored JSON. What would not come back the same is refused.

A value is written as pydantic writes it, read back, and compared. If anything differs, it is
written again with notes that say exactly what it is, and is refused if it still differs.

A simple value (see shapes.py) can't differ, so it skips the comparison. That quick path never
raises: it leaves whatever is in doubt to the full one, so both give the same bytes and errors.
"""

import hashlib
import json
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import suppress
from functools import cached_property, lru_cache, partial, wraps
from typing import Any, TypeVar, cast

import msgspec
from pydantic import BaseModel, TypeAdapter, ValidationError
from pydantic.json_schema import GenerateJsonSchema
from pydantic_core import to_jsonable_python
from typing_extensions import is_typeddict

from sagas.authoring.annotations import (
    classes_in,
    holds_secret,
    is_a,
    is_open,
    is_rewritten,
    members,
    show,
    union_members_in,
)
from sagas.authoring.values.contents import (
    TOO_BIG,
    consume_iterator,
    is_plain,
    possible_secrets,
    replace_secrets,
    require_storable,
    revealed,
    secrets_in,
    stays_secret,
    too_deep,
    undeclared_secret,
)
from sagas.authoring.values.equality import blaming_serializer, difference
from sagas.authoring.values.fingerprint import CanonicalForm, unambiguous_classes
from sagas.authoring.values.misspelling import TypoChecker
from sagas.authoring.values.notes import Builder, Writer
from sagas.authoring.values.restoring import DataLoss, Restorer, add_notes, require_digits
from sagas.authoring.values.shapes import shape_of
from sagas.core.errors import InvalidInput, InvalidPlan
from sagas.core.limits import MAX_DEPTH, MAX_VALUE_BYTES
from sagas.core.notes import NOTES, OUTSIDE, TYPE, may_hold_notes, plain
from sagas.core.secrets import (
    GIVEN,
    OPEN,
    SEALED,
    WHOLE,
    contents,
    may_hold_secret,
    quotes_input,
    rewrite,
    scrub,
)
from sagas.core.user_code import run_user_code

Method = TypeVar("Method", bound=Callable[..., Any])

_TYPED = f'"{TYPE}":'.encode()
_FROM_OUTSIDE = f'"{TYPE}":"{OUTSIDE}"'.encode()
_NOT_VALIDATION = ("serialization", "metadata", "default")
_HOOKS = ("function", "default_factory", "post_init", "custom_init", "missing")
_MOST_ERRORS = 5
_DOUBT = object()


def _may_call_hooks(method: Method) -> Method:
    @wraps(method)
    def call(codec: "Codec", /, *args: Any, **named: Any) -> Any:
        if codec._has_hooks:
            return run_user_code(partial(method, codec, *args, **named))
        return method(codec, *args, **named)

    return cast(Method, call)


class Codec:
    """Validates, writes and reads the values of one annotation. `label` names them in errors."""

    def __init__(self, annotation: Any, label: str) -> None:
        self.annotation, self.label = annotation, label
        self.secret = holds_secret(annotation)
        try:
            self._adapter: TypeAdapter[Any] = TypeAdapter(annotation)
        except Exception as error:
            raise InvalidPlan(
                f"{label} has the type {show(annotation)}, which can't be stored as JSON: "
                f"{str(error).split('. ')[0]}. Use a pydantic model, a dataclass or plain data."
            ) from None
        self.open, self._classes = is_open(annotation), classes_in(annotation)
        self._typed_dicts = any(map(is_typeddict, self._classes))
        kinds = set(_kinds(self._adapter.core_schema))
        self._converts = any(kind.startswith("function") for kind in kinds)
        self._has_hooks = _has_hooks(self._adapter.core_schema)
        self._collects = any(is_a(each, Collection) for each in members(annotation))
        self._rounds = "float" in kinds and not self._converts
        self._checks_reading = bool(self._classes) or self._rounds
        self._shape = None if self.secret else shape_of(self._adapter.core_schema)
        if self._shape:
            self._validate_json = self._adapter.validator.validate_json
            self._serialize = self._adapter.serializer.to_json

    @_may_call_hooks
    def from_given(self, value: object) -> Any:
        """Validate a value from a caller who may pass either JSON data or Python objects."""
        require_storable(value, self.label, secrets=self.secret)
        if not is_plain(value):
            return self.from_caller(value)
        text = untyped_json(value, self.label)
        with suppress(InvalidInput):
            # Read as JSON, text could become another member of a union that takes it as it is.
            if self._has_unions and not difference(value, self.from_python(value)):
                return value
        return self._check_typos(value, self.from_json(text, aliases=True))

    @_may_call_hooks
    def from_caller(self, value: object) -> Any:
        """Validate a Python value, and refuse misspelt keys, since the caller can try again."""
        if self._collects:
            value = consume_iterator(value, self.label)
        return self._check_typos(value, self.from_python(value))

    def _check_typos(self, given: object, valid: Any) -> Any:
        if self._classes:
            self._typo_checker.read(given, valid)
        return valid

    @cached_property
    def _typo_checker(self) -> TypoChecker:
        return TypoChecker(self.core_schema(), self.label)

    @_may_call_hooks
    def from_python(self, value: object) -> Any:
        """Validate a Python value, such as a step's output."""
        if not self._fits(value, []):
            if self._collects:
                value = consume_iterator(value, self.label)
            require_storable(value, self.label, secrets=self.secret)
        try:
            valid = self._adapter.validator.validate_python(value, by_alias=True, by_name=True)
            if self._rounds:
                require_digits(value, valid)
            return valid
        except DataLoss as error:
            raise InvalidInput(f"{self.label} {error}") from None
        except Exception as error:
            raise invalid(
                self.label, error, possible_secrets(value) if self.secret else ()
            ) from None

    @_may_call_hooks
    def from_json(self, text: bytes, *, aliases: bool = False) -> Any:
        """Validate JSON. Stored JSON uses field names, so that references can follow them.

        With `aliases` the text comes from outside: it may use aliases, and its notes are ignored.
        """
        if (
            self._checks_reading
            and not aliases
            and (value := self._read_simple(text)) is not _DOUBT
        ):
            return value
        if may_hold_secret(text):
            return self._from_marked(text, aliases)
        return self._validate(text, aliases)

    @_may_call_hooks
    def record(self, value: object, picked: Collection[str] = ()) -> bytes:
        """Validate a Python value, and write it."""
        return self._write_simple(value) or self.to_json(self.from_python(value), picked)

    @_may_call_hooks
    def rewrite(self, text: bytes) -> bytes:
        """Validate stored JSON, and write it as this type does."""
        return self.to_json(self.from_json(text)) if self._read_simple(text) is _DOUBT else text

    def _fits(self, value: object, unset: list[BaseModel]) -> bool:
        try:
            return self._shape is not None and self._shape(value, unset) <= MAX_VALUE_BYTES
        except Exception:
            return False

    def _read_simple(self, text: bytes) -> Any:
        """The value, if writing it gives this very text. Then reading it has lost nothing."""
        if not self._shape or len(text) > MAX_VALUE_BYTES or may_hold_notes(text):
            return _DOUBT
        try:
            value = self._validate_json(text)
            if self._serialize(value, warnings=False) != text:
                return _DOUBT
            msgspec.json.decode(text)
        except Exception:
            return _DOUBT
        return value

    def _write_simple(self, value: object) -> bytes | None:
        unset: list[BaseModel] = []
        if not self._fits(value, unset):
            return None
        try:
            text = self._serialize(value, warnings=False)
            if len(text) > MAX_VALUE_BYTES or may_hold_notes(text):
                return None
            # A model may have been changed since its constraints were checked.
            self._validate_json(text)
            node = msgspec.json.decode(text)
        except Exception:
            return None
        return msgspec.json.encode(node) if unset and add_notes(node, value, Writer()) else text

    def _from_marked(self, text: bytes, aliases: bool) -> Any:
        try:
            node = msgspec.json.decode(text)
        except (msgspec.DecodeError, RecursionError):
            return self._validate(text, aliases)
        known = contents(node, OPEN)
        if contents(node, SEALED) or (known and not self.secret):
            raise undeclared_secret(self.label)
        try:
            value = self._validate(msgspec.json.encode(rewrite(node, OPEN, lambda v: v)), aliases)
        except InvalidInput as error:
            raise InvalidInput(scrub(str(error), known)) from None
        if not stays_secret(plain(node), value):
            raise undeclared_secret(self.label)
        return value

    def _validate(self, text: bytes, aliases: bool) -> Any:
        try:
            if aliases:
                valid = self._adapter.validator.validate_json(text, by_alias=True, by_name=True)
                if self._rounds:
                    require_digits(json.loads(text), valid)
                return valid
            if self._checks_reading or may_hold_notes(text):
                return self._read(msgspec.json.decode(text), text)
            return self._adapter.validator.validate_json(text, by_alias=False, by_name=True)
        except DataLoss as error:
            raise InvalidInput(f"{self.label} {error}") from None
        except Exception as error:
            raise invalid(
                self.label, error, possible_secrets(text) if self.secret else ()
            ) from None

    def _read(self, node: Any, text: bytes) -> Any:
        """Try each way of validating the JSON until one loses nothing. The first usually works."""
        validator, noted = self._adapter.validator, may_hold_notes(text)
        typed = noted and _TYPED in text
        builder = Builder(self._classes, _read_class, _restore_record) if typed else None
        bare = msgspec.json.encode(plain(node)) if noted else text
        errors: list[Exception] = []
        for as_json in (True, False) if typed else (True,):
            for aliases in (True,) if typed and _FROM_OUTSIDE in text else (False, True):
                try:
                    if builder and not as_json:
                        built = builder.build(node)
                        value = validator.validate_python(built, by_alias=aliases, by_name=True)
                    else:
                        value = validator.validate_json(bare, by_alias=aliases, by_name=True)
                    exactly = builder if as_json else None
                    Restorer(aliases, exactly, self._converts, self._typed_dicts).restore(
                        node, value
                    )
                except (ValidationError, DataLoss) as error:
                    errors.append(error)
                else:
                    return value
        raise errors[-1 if isinstance(errors[-1], DataLoss) or typed else 0]

    @_may_call_hooks
    def to_json(self, value: object, picked: Collection[str] = ()) -> bytes:
        """Write a validated value as JSON. Its secrets are marked, but not yet encrypted.

        `picked` names the fields with a serializer that the run's plan reads.
        """
        return self._write_simple(value) or self._write(value, picked)

    def _write(self, value: object, picked: Collection[str]) -> bytes:
        text = self._written(value, picked)
        problem = self._problem(value, text) if text else None
        if text and not problem:
            return text
        # A serializer may mask or encrypt the value, so nothing else may write it.
        if not is_rewritten(self.annotation):
            try:
                text = exact_json(value, self.label, Writer(picked, everything=self._has_unions))
            except InvalidInput as error:
                raise InvalidInput(problem or _scrubbed(error, value)) from None
            if not (problem := self._problem(value, text)):
                return text
        raise InvalidInput(problem or f"{self.label} can't be stored as JSON: it is not UTF-8.")

    @cached_property
    def _has_unions(self) -> bool:
        return bool(union_members_in(self.annotation))

    def _written(self, value: object, picked: Collection[str]) -> bytes | None:
        """As pydantic writes it, or `None` if it holds bytes that are not text."""
        serializer = self._adapter.serializer
        try:
            text = serializer.to_json(value, by_alias=False, round_trip=True, warnings=False)
        except Exception as error:
            if "utf-8" in str(error).lower() and "surrogate" not in str(error):
                return None
            why = _scrubbed(error, value)
            raise InvalidInput(f"{self.label} can't be stored as JSON: {why}") from None
        require_within_limits(text, self.label)
        if self.secret:
            text = self._mark(value, text)
        if self._classes:
            node = msgspec.json.decode(text)
            try:
                if add_notes(node, value, Writer(picked)):
                    return msgspec.json.encode(node)
            except Exception as error:
                why = _scrubbed(error, value)
                raise InvalidInput(f"{self.label} can't be stored as JSON: {why}.") from None
        return text

    def _problem(self, value: object, text: bytes) -> str | None:
        try:
            change = difference(value, self.from_json(text))
        except InvalidInput as error:
            return f"{error} It does not survive being stored as JSON."
        except Exception as error:
            return f"{self.label} can't be compared: {scrub(repr(error), secrets_in(value))}."
        if change and is_rewritten(self.annotation):
            change = blaming_serializer(change)
        return change and self.label + change

    def _mark(self, value: object, text: bytes) -> bytes:
        try:
            node = replace_secrets(
                value, msgspec.json.decode(text), lambda secret: {OPEN: revealed(secret)}
            )
            unmarked = msgspec.json.encode(rewrite(node, OPEN, lambda v: v))
        except ValueError as error:
            why = "a secret in it is not UTF-8" if isinstance(error, UnicodeError) else error
            raise InvalidInput(f"{self.label} can't be stored as JSON: {why}.") from None
        require_within_limits(unmarked, self.label)
        return msgspec.json.encode(node)

    def core_schema(self) -> object:
        return self._adapter.core_schema

    def json_schema(self, writer: type[GenerateJsonSchema] = GenerateJsonSchema) -> dict[str, Any]:
        return self._adapter.json_schema(by_alias=False, schema_generator=writer)

    @_may_call_hooks
    def fingerprint(
        self,
        value: object,
        saga: str,
        digests: Callable[[bytes], str],
        plan: list[Any] | None = None,
    ) -> str:
        """Digest an input, so that `same_start` can tell a repeated start from a conflict.

        `plan` holds JSON values that must be the same too.
        """
        first, given, whole = (
            _digest([saga, self._canonical(value, form)], plan) for form in self._canonical_forms
        )
        found = f"{first}:{GIVEN}={given}:{WHOLE}={whole}"
        if not (self.secret and secrets_in(value)):
            return found
        for form, suffix in (
            (self._canonical_forms[0], ""),
            (self._canonical_forms[2], f".{WHOLE}"),
        ):
            try:
                text = json.dumps(form.of(value, reveal=True), sort_keys=True).encode()
            except ValueError:
                text = msgspec.json.encode(plain(msgspec.json.decode(self.to_json(value))))
            found += digests(text).replace("=", f"{suffix}=")
        return found

    @cached_property
    def _canonical_forms(self) -> tuple[CanonicalForm, CanonicalForm, CanonicalForm]:
        certain = unambiguous_classes(self.annotation)
        return CanonicalForm(), CanonicalForm(certain), CanonicalForm(certain, whole=True)

    def _canonical(self, value: object, form: CanonicalForm) -> Any:
        try:
            return form.of(value)
        except ValueError:
            # It holds a type that only its own serializer can write.
            written = self._adapter.dump_python(
                value, mode="json", by_alias=False, exclude_unset=not form.whole, warnings=False
            )
            return form.labelled(value, written)


def invalid(label: str, error: Exception, hidden: Sequence[Any] = ()) -> InvalidInput:
    """Make an `InvalidInput` of a validation error, masking any text that is in `hidden`."""
    if not isinstance(error, ValidationError):
        return InvalidInput(f"{label} is not valid: {scrub(repr(error), hidden)}.")
    found = error.errors(include_url=False, include_input=False)
    problems = [
        ".".join(map(str, item["loc"]))
        + ": " * bool(item["loc"])
        + scrub(item["msg"], hidden if quotes_input(item) else ())
        for item in found[:_MOST_ERRORS]
    ]
    more = f"; and {len(found) - _MOST_ERRORS} more" if len(found) > _MOST_ERRORS else ""
    return InvalidInput(f"{label} is not valid: {'; '.join(problems)}{more}.")


def _kinds(schema: object) -> Iterator[str]:
    """Every type in one of pydantic's core schemas."""
    if isinstance(schema, dict):
        if isinstance(kind := schema.get("type"), str):
            yield kind
        schema = [part for key, part in schema.items() if key not in _NOT_VALIDATION]
    for part in schema if isinstance(schema, list | tuple) else ():
        yield from _kinds(part)


def _has_hooks(schema: object) -> bool:
    """Whether pydantic calls a function for it, such as a validator or a serializer."""
    if isinstance(schema, dict):
        if callable(schema.get("discriminator")) or any(map(schema.get, _HOOKS)):
            return True
        # In a dict that is no schema, these words are the names of fields.
        skipped = ("metadata", "default") if isinstance(schema.get("type"), str) else ()
        schema = [part for key, part in schema.items() if key not in skipped]
    return isinstance(schema, list | tuple) and any(map(_has_hooks, schema))


def _scrubbed(error: Exception, value: object) -> str:
    return scrub(str(error), [secret.get_secret_value() for secret in secrets_in(value)])


def _digest(meaning: object, plan: list[Any] | None) -> str:
    digest = hashlib.sha256(json.dumps(meaning, sort_keys=True).encode()).hexdigest()[:24]
    return _digest([digest, *plan], None) if plan else digest


@lru_cache(maxsize=1024)
def _codec_of(cls: type) -> Codec:
    return Codec(cls, f"a {cls.__name__}")


def _read_class(cls: type, node: Any) -> Any:
    return _codec_of(cls)._read(node, msgspec.json.encode(node))


def _restore_record(node: Any, record: Any) -> None:
    Restorer(aliases=True).record(node, record)


def exact_json(value: object, label: str, writer: Writer) -> bytes:
    """Write JSON with notes that give its types, so that it can be read with no annotation."""
    try:
        node = writer.write(value)
        bare = msgspec.json.encode(rewrite(plain(node), OPEN, lambda held: held))
    except ValidationError as error:
        raise invalid(label, error, secrets_in(value)) from None
    except Exception as error:
        why = "it is not UTF-8" if isinstance(error, UnicodeError) else error
        raise InvalidInput(f"{label} can't be stored as JSON: {why}.") from None
    require_within_limits(bare, label)
    return msgspec.json.encode(node)


def unchecked_json(value: object, label: str, picked: Collection[str] = ()) -> bytes:
    """Write a value whose annotation is not available here. Whoever reads it validates it."""
    require_storable(value, label)
    if is_plain(value):
        return untyped_json(value, label)
    return exact_json(value, label, Writer(picked))


def untyped_json(value: object, label: str) -> bytes:
    """Write plain JSON, with no notes."""
    require_storable(value, label)
    try:
        node = to_jsonable_python(value, by_alias=False, round_trip=True)
        text = json.dumps(node, allow_nan=False, ensure_ascii=False, separators=(",", ":")).encode()
    except ValueError as error:
        raise InvalidInput(f"{label} can't be stored as JSON: {error}") from None
    require_within_limits(text, label)
    return text


def require_within_limits(text: bytes, label: str) -> None:
    if len(text) > MAX_VALUE_BYTES:
        raise InvalidInput(f"{label} is {len(text):,} bytes as JSON, {TOO_BIG}")
    # The engine reads with msgspec, which is stricter than pydantic: it has no Infinity.
    try:
        node = msgspec.json.decode(text)
    except RecursionError:
        raise too_deep(label) from None
    except msgspec.DecodeError as error:
        raise InvalidInput(f"{label} can't be stored as JSON: {error}.") from None
    if may_hold_secret(text) and (contents(node, OPEN) or contents(node, SEALED)):
        raise InvalidInput(f'{label} has a key "{OPEN}" or "{SEALED}". Those are reserved.')
    if may_hold_notes(text) and plain(node) != node:
        raise InvalidInput(f"{label} has one of the keys {', '.join(NOTES)}. Those are reserved.")
    if len(text) > MAX_DEPTH and text.count(b"[") + text.count(b"{") > MAX_DEPTH:
        require_storable(node, label)
