"""JSON text, however an editor saved it. What could be misread raises `ValueError`."""

import codecs
import json
import re
from decimal import Decimal, InvalidOperation
from typing import Any

from sagas.core.limits import MAX_DEPTH, MAX_VALUE_BYTES

# UTF-32 spends four bytes on each character, and on its mark.
MOST_BYTES = 4 * MAX_VALUE_BYTES + 4
_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32-le"),
    (codecs.BOM_UTF32_BE, "utf-32-be"),
    (codecs.BOM_UTF16_LE, "utf-16-le"),
    (codecs.BOM_UTF16_BE, "utf-16-be"),
)
_TOKEN = re.compile(
    r'(?P<string>"(?:[^"\\]|\\.)*+"?)(?P<colon>\s*+:)?'
    r"|(?P<open>[\[{])|(?P<close>[\]}])"
    r"|(?P<constant>NaN|-?Infinity)"
    r"|(?P<number>-?[0-9]+(?P<fraction>(?:\.[0-9]+)?(?:[eE][-+]?[0-9]+)?))",
    re.DOTALL,
)
_LONGEST_NUMBER = 1000


def parse(text: str) -> Any:
    if not text.strip():
        raise ValueError("it is empty, and JSON was expected")
    try:
        _screen(text)
    except json.JSONDecodeError as fault:
        _raise_earlier_fault(text, fault.pos)
        raise
    return json.loads(text)


def describe(name: str, error: ValueError) -> str:
    if isinstance(error, json.JSONDecodeError):
        return f"{name}, line {error.lineno}, column {error.colno}: {_cause(error)}."
    return f"{name}: {error}."


def _cause(error: json.JSONDecodeError) -> str:
    """The parser says what it expected. A person needs to hear what it found."""
    before, rest = error.doc[: error.pos].rstrip(), error.doc[error.pos :]
    if error.msg.startswith(("Expecting", "Extra data")):
        if rest.startswith("```"):
            return "A Markdown code fence is not JSON. Remove it"
        if rest.startswith(("//", "/*", "#")):
            return "JSON has no comments. Remove this one"
        if rest.startswith(("]", "}")) and before.endswith(","):
            return "A trailing comma comes before this bracket. Remove it"
    return error.msg.replace("Extra data", "Text follows the JSON value").removesuffix(" at")


def decode(raw: bytes) -> str:
    too_big = ValueError("it is over the limit of 1 MiB. Store it elsewhere, and pass its id")
    if len(raw) > MOST_BYTES:
        raise too_big
    marked = (encoding for mark, encoding in _MARKS if raw.startswith(mark))
    encoding = next(marked, None) or json.detect_encoding(raw).removesuffix("-sig")
    try:
        text = raw.decode(encoding)
    except UnicodeDecodeError as error:
        line = _unify(raw[: error.start].decode(encoding)).count("\n") + 1
        raise ValueError(
            f"line {line} has the byte 0x{raw[error.start]:02x}, which is not {encoding.upper()}. "
            "In a legacy encoding it is ambiguous: each code page reads it as another letter. "
            "Save the file as UTF-8"
        ) from None
    # Old Windows tools end a file with Ctrl-Z.
    text = _unify(text.lstrip("\ufeff").removesuffix("\x1a"))
    if len(text.encode()) > MAX_VALUE_BYTES:
        raise too_big
    return text


def _unify(text: str) -> str:
    """No JSON string holds a raw line break, so this changes line numbers and no value."""
    return text.replace("\r\n", "\n").replace("\r", "\n")


def _screen(text: str) -> None:
    """Refuse what the parser would let through. Its hooks could not say on which line."""
    scopes: list[set[str]] = []
    for token in _TOKEN.finditer(text):
        fault = None
        if token["open"]:
            scopes.append(set())
            if len(scopes) > MAX_DEPTH:
                fault = f"It is nested more than {MAX_DEPTH} deep, which is the limit"
        elif token["close"]:
            del scopes[-1:]
        elif token["constant"]:
            fault = f"{token[0]} is not a JSON number"
        elif token["number"]:
            fault = _number_fault(token[0], whole=not token["fraction"])
        elif token["colon"] and scopes:
            try:
                key = json.loads(token["string"])
            except json.JSONDecodeError as error:
                raise json.JSONDecodeError(error.msg, text, token.start() + error.pos) from None
            if key in scopes[-1]:
                fault = f"The key {token['string']:.80} is given twice"
            scopes[-1].add(key)
        if fault:
            raise json.JSONDecodeError(fault, text, token.start())


def _number_fault(number: str, *, whole: bool) -> str | None:
    if len(number) > _LONGEST_NUMBER:
        return f"A number has over {_LONGEST_NUMBER:,} digits. Put it in quotes"
    try:
        exact = whole or Decimal(repr(float(number))) == Decimal(number)
    except InvalidOperation:
        exact = False
    if exact:
        return None
    return (
        f"The number {number:.80} would be read as {float(number)!r}. "
        f'To keep every digit, put it in quotes: "{number:.80}"'
    )


def _raise_earlier_fault(text: str, position: int) -> None:
    """After a syntax error the tokens mean nothing, so that error is the one to name."""
    try:
        json.loads(text[:position])
    except json.JSONDecodeError as error:
        if error.pos < position and not error.msg.startswith("Unterminated"):
            raise
