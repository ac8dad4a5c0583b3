"""`guard`: a proxy between an MCP client and its server. Standard output belongs to the client."""

import importlib.util
import logging
import os
import re
from contextlib import suppress
from urllib.parse import urlsplit

import click

from sagas import (
    Unavailable,
)
from sagas.admin import guards
from sagas.admin.formatting import log_line
from sagas.cli import files, options, screen
from sagas.cli.target import Target
from sagas.guard.rules import Mode, Rules
from sagas.guard.settings import GuardSettings, ServerAddress
from sagas.guard.surroundings import Surroundings
from sagas.store.redis.local import ServerError, SharedStore

_HEADER = re.compile(r"([\w!#$%&'*+.^`|~-]+):[ \t]*([ -~]*)", re.ASCII)
_LONGEST_SECONDS = 30 * 86_400


class _JsonNotes(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        screen.emit_note({"note": log_line(record, with_error=False)})


def _duration(ctx: click.Context, option: click.Parameter, seconds: float) -> float:
    if not 0 < seconds <= _LONGEST_SECONDS:
        raise click.BadParameter(f"expected seconds above 0 and up to 30 days, got {seconds:g}.")
    return seconds


def _seconds(flag: str, default: float, help: str) -> click.Option:
    return click.Option(
        [flag],
        type=float,
        metavar="S",
        default=default,
        show_default=True,
        callback=_duration,
        help=help,
    )


def _patterns(ctx: click.Context, option: click.Parameter, given: list[str]) -> tuple[str, ...]:
    patterns = tuple(each.strip() for words in given for each in words.split(","))
    if not all(patterns):
        raise click.BadParameter("expected tool names or patterns, such as read_*,list_*.")
    return patterns


def _rule(flag: str, help: str) -> click.Option:
    help += " A pattern may use * and ?. Repeat the option, or separate patterns with commas."
    return click.Option([flag], multiple=True, metavar="PATTERN", callback=_patterns, help=help)


@click.command(context_settings={"allow_interspersed_args": False})
@click.argument("command", nargs=-1)
@click.option("--http", "url", metavar="URL", help="A Streamable HTTP server, in place of COMMAND.")
@click.option(
    "--header",
    "headers",
    multiple=True,
    metavar='"NAME: VALUE"',
    help="A header to send to the --http server. Repeatable.",
)
@click.option(
    "--mode",
    type=click.Choice(["log", "gate", "block"]),
    default="gate",
    show_default=True,
    help="log passes every call. gate asks for approval of each call that is not read-only. "
    "block refuses calls that have no undo.",
)
@click.option("--saga", is_flag=True, help="When a call fails, undo back to the last checkpoint.")
@click.option(
    "--tools", is_flag=True, help="Add the tools sagas_changes, sagas_checkpoint and sagas_undo."
)
@click.option(
    "--declare",
    metavar="FILE",
    help="A file that says how to undo tools: JSON with an mcp-compensate block for each tool's "
    "name, or Python with a function declare(tools).",
)
@click.option(
    "--preset", type=click.Choice(guards.PRESETS), help="Use the undos for this reference server."
)
@click.option(
    "--untrusted-server",
    is_flag=True,
    help="Ignore what the server declares about its tools, and use only --declare and --preset.",
)
@click.option(
    "--fails-cleanly",
    multiple=True,
    metavar="TOOL",
    help="A tool that has had no effect whenever it returns an error. Repeatable.",
)
@click.option(
    "--name",
    metavar="NAME",
    help="A name for the server, to tell apart servers that have the same command.",
)
@click.option(
    "--may-differ",
    multiple=True,
    metavar="PATTERN",
    callback=_patterns,
    help="Variables or headers that don't choose the server's data. The guard carries out the "
    "undos of a guard that differed only in these. For a session of an earlier release, give "
    "the session's key. Repeatable.",
)
@click.option(
    "--stop-store", is_flag=True, help="Stop the local Redis that guards share, and exit."
)
@click.option(
    "--json", "as_json", is_flag=True, help="Print notes and errors as JSON, on standard error."
)
@click.pass_obj
def guard(
    target: Target,
    /,
    command: tuple[str, ...],
    url: str | None,
    headers: tuple[str, ...],
    mode: Mode,
    allow: tuple[str, ...],
    ask: tuple[str, ...],
    deny: tuple[str, ...],
    saga: bool,
    tools: bool,
    declare: str | None,
    preset: str | None,
    untrusted_server: bool,
    fails_cleanly: tuple[str, ...],
    name: str | None,
    may_differ: tuple[str, ...],
    stop_store: bool,
    as_json: bool,
    **timeouts: float,
) -> None:
    """Record, approve and undo an MCP server's tool calls.

    Give your MCP client this command in place of the server's own. The guard starts the server
    with COMMAND, and passes calls on to it.
    """
    if stop_store:
        if command or url:
            raise click.UsageError("--stop-store takes no server.")
        _stop_store(as_json)
        return
    address = _address(command, url, headers, name)
    if declare == "-":
        raise click.BadParameter("standard input is the client's.", param_hint="--declare")
    declared = guards.read_declared(declare, files.read_bytes, preset, fails_cleanly)
    settings = GuardSettings(
        address=address,
        surroundings=Surroundings.of(address, may_differ),
        rules=Rules(mode, allow, ask, deny),
        saga=saga,
        tools=tools,
        declared=declared.blocks,
        python=declared.python,
        trusted=not untrusted_server,
        fails_cleanly=declared.fails_cleanly,
        invocation=target.invocation,
        **timeouts,
    )
    if importlib.util.find_spec("mcp") is None:
        raise click.ClickException("the guard needs an extra: pip install 'celery-sagas[mcp]'")
    store = target.guard_store
    engine = guards.durable_engine(target.client(store))

    # The SDK takes a second to import, which no other command should pay.
    from sagas.guard.serve import serve

    logging.getLogger("sagas").addHandler(_JsonNotes() if as_json else options.Notes())
    logging.getLogger("sagas.guard").setLevel(logging.INFO)
    try:
        serve(engine, settings, _revive if store is None else tuple)
    except Unavailable as error:
        raise click.ClickException(f"{error}.") from None


guard.params += (
    _rule("--allow", "Pass these tools' calls without asking, whatever the mode."),
    _rule("--ask", "Ask for approval of these tools' calls, even if --allow matches."),
    _rule("--deny", "Refuse these tools' calls, and don't list the tools."),
    _seconds("--approval-timeout", 600, "Refuse a call that nobody has approved within S seconds."),
    _seconds("--call-timeout", 60, "After S seconds of silence, a call's outcome is unknown."),
    _seconds("--max-call-time", 600, "Let progress and forms extend a call to S seconds at most."),
    _seconds("--start-timeout", 30, "Give the server S seconds to start and list its tools."),
)


def _address(
    command: tuple[str, ...], url: str | None, headers: tuple[str, ...], name: str | None
) -> ServerAddress:
    if bool(command) == (url is not None):
        raise click.UsageError("give the server's command after --, or --http URL, and not both.")
    if url is not None and not _is_http(url):
        raise click.BadParameter("expected an http:// or https:// URL.", param_hint="--http")
    if headers and url is None:
        raise click.UsageError("--header is for --http.")
    pairs = [found for header in headers if (found := _HEADER.fullmatch(header))]
    if len(pairs) < len(headers):
        # Not quoted, since it may hold a token.
        raise click.BadParameter('expected "Name: value", in ASCII.', param_hint="--header")
    if name is not None and (problem := guards.name_problem(name)):
        raise click.BadParameter(problem, param_hint="--name")
    sent = {pair[1]: pair[2].strip() for pair in pairs}
    return ServerAddress(command=command, folder=os.getcwd(), url=url, headers=sent, name=name)


def _is_http(url: str) -> bool:
    with suppress(ValueError):
        parts = urlsplit(url)
        return parts.scheme in ("http", "https") and bool(parts.hostname) and parts.port != 0
    return False


def _revive() -> None:
    """Start the local store again, if it has stopped."""
    try:
        SharedStore().start()
    except ServerError as error:
        logging.getLogger("sagas.guard").warning("sagas guard: %s", error)


def _stop_store(as_json: bool) -> None:
    store = SharedStore()
    try:
        stopped = store.stop()
    except ServerError as error:
        raise click.ClickException(str(error)) from None
    if as_json:
        screen.emit({"dir": str(store.folder), "stopped": stopped})
    else:
        screen.say(f"The store in {store.folder} {'has stopped' if stopped else 'is not running'}.")
