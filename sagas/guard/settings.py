"""A guard's options: which server to guard, and how to treat its calls."""

import re
import shlex
from collections.abc import Mapping
from dataclasses import dataclass, field
from urllib.parse import urlsplit

from sagas.core.ids import digest
from sagas.core.messages import GUARDED
from sagas.guard.rules import Rules
from sagas.guard.surroundings import Surroundings
from sagas.mcp.declarations import CompensateBlock
from sagas.mcp.python_files import PythonDeclarations
from sagas.store.redis.connection import masked


def plain_name(text: str) -> str:
    """Turn any text into a valid step name. One that had to be changed gets a digest added."""
    name = re.sub(r"[^A-Za-z0-9_.-]|^[.-]", "_", text)[:60]
    return name if name == text and name else f"{name}-{digest(ascii(text))[:6]}"


@dataclass(frozen=True, kw_only=True)
class ServerAddress:
    """Where the server is: a command and the folder that it runs in, or a URL."""

    command: tuple[str, ...] = ()
    folder: str = ""
    url: str | None = None
    headers: Mapping[str, str] = field(default_factory=dict, repr=False)
    name: str | None = None

    @property
    def saga(self) -> str:
        """The saga name of its sessions. Guards that share it, and their surroundings, share undos.

        In another folder the same command may reach other data, unless a name says otherwise.
        """
        place = self.name or ("" if self.url else self.folder)
        unique = digest(ascii((self.url, self.command, place)))[:12]
        return f"{GUARDED}{self.name}-{unique}" if self.name else GUARDED + unique

    @property
    def shown(self) -> str:
        """The command or URL to store and print, without any URL's password."""
        if self.url:
            return masked(urlsplit(self.url)._replace(query="", fragment="").geturl())
        words = (word.encode(errors="replace").decode() for word in self.command)
        return shlex.join(masked(word) if "://" in word else word for word in words)

    @property
    def described(self) -> str:
        folder = self.folder.encode(errors="replace").decode()
        place = f" named {self.name}" if self.name else "" if self.url else f" in {folder}"
        return f"`{self.shown}`{place}"


@dataclass(frozen=True, kw_only=True)
class GuardSettings:
    """The options of `sagas guard`, which its `--help` describes. Timeouts are in seconds."""

    address: ServerAddress
    surroundings: Surroundings = field(default_factory=Surroundings)
    rules: Rules
    saga: bool
    tools: bool = False
    declared: Mapping[str, CompensateBlock]
    python: tuple[PythonDeclarations, ...] = ()
    trusted: bool
    fails_cleanly: frozenset[str] = frozenset()
    approval_timeout: float
    call_timeout: float
    max_call_time: float = 0
    start_timeout: float
    invocation: str
    """`sagas` and the options that reach this guard's store, to begin suggested commands."""

    @property
    def longest_call(self) -> float:
        return max(self.max_call_time, self.call_timeout)
