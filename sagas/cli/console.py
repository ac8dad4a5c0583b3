"""`console` and `console-user`: the web console, and who may use it."""

import importlib.util
import os
import signal
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import click

from sagas import (
    InvalidInput,
)
from sagas.admin.parsing import parse_line
from sagas.cli import files, options, screen
from sagas.cli.target import Target

_EXTRA = ("fastapi", "jinja2", "uvicorn")
_STOPS = {signal.SIGINT, signal.SIGTERM}
_FILE = click.Path(dir_okay=False, path_type=Path)


@options.command
@click.option(
    "--host",
    default=options.LOOPBACK,
    show_default=True,
    help="The address to listen on. One that other machines can reach needs --users.",
)
@click.option(
    "--port",
    type=click.IntRange(0, 65535),
    default=8470,
    show_default=True,
    metavar="PORT",
    help="The port to listen on; 0 picks a free one.",
)
@click.option(
    "--users", type=_FILE, help="The file of users who may sign in. `sagas console-user` writes it."
)
@click.option(
    "--allow-host",
    multiple=True,
    metavar="NAME",
    help="A host name that browsers use to reach the console. Repeatable.",
)
@click.option("--flower", metavar="URL", help="Link each attempt to its task in this Flower.")
def console(
    target: Target,
    host: str,
    port: int,
    users: Path | None,
    allow_host: tuple[str, ...],
    flower: str | None,
    as_json: bool,
) -> None:
    """Serve the web console until Ctrl-C.

    Without --users it prints a link that signs in one browser, under your login name, with every
    role.
    """
    _require_extra()
    from sagas.console import Console
    from sagas.console.access.logins import OneTimeLink
    from sagas.console.access.passwords import Passwords, UserFile
    from sagas.console.serving import is_loopback, serving

    if users is None and not is_loopback(host):
        raise click.UsageError(
            f"others could reach a console on {host!r:.80}, so it needs --users FILE. "
            "Make that with `sagas console-user FILE NAME --role ROLE`."
        )
    if users and not UserFile(users).accounts():
        screen.note(f"{users} has no users yet. Add one with `sagas console-user`.")
    login = Passwords(UserFile(users)) if users else OneTimeLink()
    names = [*allow_host, *({host} - {"0.0.0.0", "::"})]
    app = Console(target.directory, authenticate=login, allowed_hosts=names, flower_url=flower)
    target.reach()
    with _until_stopped(), serving(app, host, port) as url:
        if as_json:
            facts = {"url": url, "one_time": users is None}
            screen.emit({**facts, "namespace": target.namespace, "pid": os.getpid()})
        else:
            screen.say(f"Serving the console of namespace {target.namespace}. Ctrl-C stops it.")
            screen.say("Sign in at:" if users else "Open this link, which works once:")
            # Not wrapped, so that a terminal can make a link of it.
            click.echo(url)
        while True:
            time.sleep(1)


@options.command
@click.argument("file", type=_FILE)
@click.argument("name")
@click.option(
    "--role",
    "roles",
    multiple=True,
    metavar="ROLE",
    help="viewer, operator, approver, or a role that an approval asks for. Repeatable.",
)
@click.option("--remove", is_flag=True, help="Remove the user instead.")
def console_user(
    target: Target, file: Path, name: str, roles: tuple[str, ...], remove: bool, as_json: bool
) -> None:
    """Add, replace or remove a user of the console.

    FILE is the one that you give to `console --users`. It asks for the password, or reads it
    from a pipe. A console that is running needs no restart.
    """
    _require_extra()
    from sagas.console.access.passwords import UserFile, make_user

    if remove == bool(roles):
        raise click.UsageError("give either --role, once for each role, or --remove.")
    if remove:
        UserFile(file).remove(name)
    else:
        UserFile(file).put(make_user(name, roles), _password())
    if as_json:
        screen.emit({"name": name, "roles": roles, "removed": remove})
    else:
        screen.say(f"Removed {name}." if remove else f"{name} can sign in as {', '.join(roles)}.")


@contextmanager
def _until_stopped() -> Iterator[None]:
    before = {signum: signal.signal(signum, signal.default_int_handler) for signum in _STOPS}
    try:
        with suppress(KeyboardInterrupt):
            yield
    finally:
        for signum, handler in before.items():
            signal.signal(signum, handler)


def _password() -> str:
    if sys.stdin is not None and sys.stdin.isatty():
        return str(click.prompt("Password", hide_input=True, confirmation_prompt=True, err=True))
    try:
        password = parse_line(files.read_bytes("-"))
    except ValueError:
        raise InvalidInput("the password on standard input is not a line of UTF-8.") from None
    if not password.isprintable():
        raise InvalidInput("a password is one line, of characters that can be typed.")
    return password


def _require_extra() -> None:
    if missing := [name for name in _EXTRA if importlib.util.find_spec(name) is None]:
        raise click.ClickException(
            f"the console needs {', '.join(missing)}. Install this package with its extra: "
            "pip install '.[console]'"
        )
