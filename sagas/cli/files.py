"""Reading the files that commands are given. `-` is standard input."""

import sys
from typing import Any

from sagas import (
    InvalidInput,
)
from sagas.admin.parsing import parse_json, read_bounded


def read_json(path: str) -> Any:
    return parse_json(read_bytes(path), _name(path))


def read_bytes(path: str) -> bytes:
    try:
        if path != "-":
            with open(path, "rb") as file:
                return read_bounded(file)
        return read_bounded(sys.stdin.buffer) if sys.stdin else b""
    except OSError as error:
        raise InvalidInput(f"{_name(path)} can't be read: {error.strerror}.") from None


def _name(path: str) -> str:
    return "standard input" if path == "-" else path
