"""Fetches a step's headers on the worker for each call, and masks credentials in error messages."""

import asyncio
import inspect
import json
import re
from collections.abc import Awaitable, Callable, Collection, Iterable, Mapping
from typing import Any
from urllib.parse import parse_qsl, quote, urlsplit

from sagas.core.context import Unavailable
from sagas.core.errors import InvalidPlan
from sagas.core.secrets import scrub
from sagas.engine.background_work import collecting

HeaderSource = str | Callable[[], Mapping[str, str] | Awaitable[Mapping[str, str]]]
Settings = Callable[[str], object]

_NAME = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.ASCII)
_VALUE = re.compile(r"[\t -~]*")
_RESERVED = frozenset(
    ("idempotency-key", "content-length", "content-encoding", "transfer-encoding", "connection")
)
_SHORTEST_WORD, _SHORTEST_TOKEN = 4, 12
_BETWEEN_WORDS = re.compile(r'[\s,;="]+')
_CREDENTIAL = re.compile(r"(?:KEY|TOKEN|SECRET|PASSWORD)$", re.IGNORECASE)
# Such as a media type, or a URL's path.
_PLAIN = re.compile(r"(?:[a-z]{0,12}+(?:[/.+_-]|$)(?:v[0-9]\b)?)++")


class Headers:
    def __init__(self, source: Any, settings: Settings) -> None:
        if isinstance(source, str) and source.isidentifier():
            self._label = f'the setting "{source}"'
        elif source is None or (callable(source) and _takes_nothing(source)):
            self._label = "the headers function"
        else:
            raise InvalidPlan(
                "it takes the name of a Celery setting, or a function of no arguments, so that "
                "the worker reads the values at each call."
            )
        self._source, self._settings = source, settings

    async def fetch(self, seconds: float) -> dict[str, str]:
        if self._source is None:
            return {}
        try:
            async with asyncio.timeout(seconds):
                found = await self._read()
        except Exception as error:
            # Its text may quote a secret.
            fault: str | None = f"raised {type(error).__name__}"
        else:
            if not (fault := _fault(found)):
                return {name.lower(): value.strip() for name, value in found.items()}
        raise Unavailable(f"nothing was sent: {self._label} {fault}")

    async def _read(self) -> Any:
        if isinstance(self._source, str):
            return self._settings(self._source)
        # It may wait for a vault, and all async steps share this loop.
        # Its thread sends no request, so the attempt may end without it.
        with collecting(None):
            found = await asyncio.to_thread(self._source)
        return await found if inspect.isawaitable(found) else found


def _takes_nothing(function: Callable[..., Any]) -> bool:
    try:
        inspect.signature(function).bind()
    except TypeError:
        return False
    except ValueError:
        pass  # Some built-in functions don't say.
    return True


def _fault(found: object) -> str | None:
    if found is None:
        return "gave nothing on this worker"
    if not isinstance(found, Mapping):
        return f"gave a {type(found).__name__}, not a dict of headers"
    for name, value in found.items():
        if not (isinstance(name, str) and _NAME.fullmatch(name)):
            return "gave a header whose name is not valid"
        if name.lower() in _RESERVED:
            return f"gave {name}, which only the engine sets"
        if not (isinstance(value, str) and _VALUE.fullmatch(value.strip())):
            return f"gave a value for {name} that is not one line of ASCII text"
    return None


def _tokens(values: Iterable[str]) -> list[str]:
    """The words that look like credentials. Even a part of one is masked."""
    words = (word for value in values for word in _BETWEEN_WORDS.split(value))
    return [word for word in words if len(word) >= _SHORTEST_TOKEN and not _PLAIN.fullmatch(word)]


def credentials(environment: Mapping[str, str], url: str | None) -> list[str]:
    """The credentials in a server's environment variables and URL."""
    named = [value for name, value in environment.items() if _CREDENTIAL.search(name)]
    parts = urlsplit(url or "")
    return _tokens([*named, parts.password or "", *(value for _, value in parse_qsl(parts.query))])


def conceal(text: str, secrets: Collection[str]) -> str:
    """Mask the secrets in a service's text: whole, without their scheme, escaped or cut short."""
    text, forms = scrub(text, _tokens(secrets)), set()
    for secret in secrets:
        words = _BETWEEN_WORDS.split(secret)
        for part in (secret, *(word for word in words if len(word) >= _SHORTEST_WORD)):
            quoted = json.dumps(part)[1:-1]
            forms |= {part, quoted, quoted.replace("/", r"\/"), quote(part, safe="")}
    longest_first = sorted(filter(None, forms), key=len, reverse=True)
    # A short value, such as the 1 of ?v=1, is part of many innocent words and numbers.
    patterns = (
        re.escape(form) if len(form) >= _SHORTEST_WORD else rf"(?<!\w){re.escape(form)}(?!\w)"
        for form in longest_first
    )
    return re.sub("|".join(patterns), "***", text) if longest_first else text
