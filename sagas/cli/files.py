"""Reading the files that commands are given. `-` is standard input."""

import sys
from typing import Any

from sagas.core import json_text
from sagas.core.errors import InvalidInput


def read_json(path: str) -> Any:
    try:
        return json_text.parse(json_text.decode(read_bytes(path)))
    except ValueError as error:
        raise InvalidInput(json_text.describe(_name(path), error)) from None


def read_bytes(path: str) -> bytes:
    """No more than it takes to tell that the file is too large."""
    try:
        if path != "-":
            with open(path, "rb") as file:
                return file.read(json_text.MOST_BYTES + 1)
        return sys.stdin.buffer.read(json_text.MOST_BYTES + 1) if sys.stdin else b""
    except OSError as error:
        raise InvalidInput(f"{_name(path)} can't be read: {error.strerror}.") from None


def _name(path: str) -> str:
    return "standard input" if path == "-" else path
