"""Random text in bulk. Each call for the system's would let another thread take the interpreter."""

import base64
import os

from sagas.engine.forks import PerProcess

_LENGTH, _AT_ONCE = 16, 256
_unused = PerProcess(list[str])


def letters() -> str:
    """16 characters of URL-safe base64, which no other caller or process is given."""
    unused = _unused.get()
    while True:
        try:
            return unused.pop()
        except IndexError:
            text = base64.urlsafe_b64encode(os.urandom(_LENGTH * _AT_ONCE * 3 // 4)).decode()
            unused += [text[at : at + _LENGTH] for at in range(0, len(text), _LENGTH)]
