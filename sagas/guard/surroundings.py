"""What may tell a server where its data is, besides its command or URL.

Nobody can know which variables a server reads. So every one counts, except those that are known to
describe only the launch.
"""

import hashlib
import os
import pwd
import shutil
import socket
from fnmatch import fnmatchcase
from typing import TYPE_CHECKING

import msgspec

if TYPE_CHECKING:
    from sagas.guard.settings import ServerAddress

_OF_THE_LAUNCH = (
    *("_", "PATH", "PWD", "OLDPWD", "SHLVL", "SHELL", "PS1", "EDITOR", "VISUAL", "PAGER", "LESS"),
    *("LANG", "LANGUAGE", "LC_*", "COLUMNS", "LINES", "COLORTERM", "COLORFGBG", "LS_COLORS"),
    *("TERM", "TERM_*", "ITERM_*", "KITTY_*", "ALACRITTY_*", "WEZTERM_*", "KONSOLE_*", "VTE_*"),
    *("GNOME_TERMINAL_*", "WT_SESSION", "TMUX", "TMUX_PANE", "STY", "WINDOW", "WINDOWID"),
    *("SSH_AUTH_SOCK", "SSH_AGENT_PID", "SSH_CLIENT", "SSH_CONNECTION", "SSH_TTY", "GPG_TTY"),
    *("DISPLAY", "WAYLAND_DISPLAY", "XAUTHORITY", "DBUS_SESSION_BUS_ADDRESS", "SESSION_MANAGER"),
    *("XDG_SESSION_*", "XDG_ACTIVATION_TOKEN", "XDG_VTNR", "DESKTOP_STARTUP_ID", "GIO_LAUNCHED_*"),
    *("INVOCATION_ID", "JOURNAL_STREAM", "SYSTEMD_EXEC_PID", "MANAGERPID", "WSL_INTEROP"),
    *("XPC_*", "__CF*", "SECURITYSESSIONID", "LAUNCHINSTANCEID", "VSCODE_*", "ELECTRON_*"),
    *("CURSOR_TRACE_ID", "CLAUDE_CODE_SSE_PORT", "CLAUDE_CODE_SESSION_ID", "SAGAS_*"),
)
# A value may be a password, so guessing it from its digest is made slow.
_ROUNDS = 2_000


class Surroundings(msgspec.Struct, frozen=True):
    """A digest of each of a server's variables or headers, by name."""

    digests: tuple[tuple[str, str], ...] = ()
    may_differ: tuple[str, ...] = ()

    @classmethod
    def of(cls, address: "ServerAddress", may_differ: tuple[str, ...]) -> "Surroundings":
        found = {name.lower(): value for name, value in address.headers.items()}
        if not address.url:
            found = {k: v for k, v in os.environ.items() if not _matches(k, _OF_THE_LAUNCH)}
            found = _account() | found
            if not address.name:
                # Of PATH, only the program that it finds counts.
                program = os.path.realpath(shutil.which(address.command[0]) or "")
                found |= {"program": program, "host": socket.gethostname()}
        named = ((ascii(name)[1:-1], value) for name, value in sorted(found.items()))
        return cls(tuple((k, _digest(v, address.saga + k)) for k, v in named), may_differ)

    def differences(self, key: str | None, about: object) -> list[str]:
        """Name what keeps this guard from acting for the session that has this key and input.

        A session of an earlier release has no digests, so anything may differ. Its key stands for
        all of that, and a person vouches for the session by giving the key to `--may-differ`.
        """
        if not isinstance(about, dict):
            return []
        differing = {str(key)}
        if (recorded := about.get("surroundings")) is not None:
            differing = {name for name, _ in set(self.digests) ^ set(recorded.items())}
        return sorted(name for name in differing if not _matches(name, self.may_differ))


def wanted_of_guard(key: str | None, differing: list[str]) -> str:
    """End the words "a guard with", for these differences."""
    return f"--may-differ {key}" if differing == [key] else f"the same {', '.join(differing)}"


def _account() -> dict[str, str]:
    """What programs take these variables for when they are unset, as some launchers leave them."""
    try:
        user = pwd.getpwuid(os.getuid())
    except KeyError:
        return {}
    return {"HOME": user.pw_dir, "USER": user.pw_name, "LOGNAME": user.pw_name}


def _matches(name: str, patterns: tuple[str, ...]) -> bool:
    return any(fnmatchcase(name.upper(), pattern.upper()) for pattern in patterns)


def _digest(value: str, salt: str) -> str:
    return hashlib.pbkdf2_hmac("sha256", os.fsencode(value), salt.encode(), _ROUNDS, 6).hex()
