"""`restored`: what to run on a store that was put back from a backup."""

from dataclasses import asdict

import click

from sagas.admin import restore
from sagas.api.backend import require_label
from sagas.api.decisions import login_name
from sagas.cli import files, options, screen, views
from sagas.cli.target import Target
from sagas.core.errors import InvalidInput
from sagas.core.ids import call_name


@options.command
@click.option("--keys", metavar="FILE", help="The start keys used since the backup: a JSON list.")
@click.option("--keys-only", is_flag=True, help="Retire those keys, and hold no run.")
@options.by
@options.dry_run
def restored(
    target: Target, keys: str | None, keys_only: bool, by: str | None, dry_run: bool, as_json: bool
) -> None:
    """Hold a store that was put back from a backup, before any worker starts.

    It holds every unfinished run, and lists the calls that each may have made since.
    """
    if keys_only and keys is None:
        raise click.UsageError("--keys-only needs --keys.")
    used = [] if keys is None else _read_keys(keys)
    by = login_name() if by is None else require_label(by, "by")
    backend = target.directory._backend()
    sheet = restore.prepare(backend, used, keys_only=keys_only)
    if not dry_run:
        restore.carry_out(backend, sheet, by)
    if as_json:
        screen.emit(asdict(sheet) | {"dry_run": dry_run})
        return
    for suspect in sheet.runs:
        _print_unfinished(suspect)
    held, taken = views.count(len(sheet.runs), "run"), len(sheet.from_archive)
    retired = views.count(len(sheet.retired), "key")
    if dry_run:
        screen.say(f"It would hold {held}, take {taken:,} from the archive and retire {retired}.")
    else:
        screen.say(f"Held {held}, took {taken:,} from the archive and retired {retired}.")


def _read_keys(path: str) -> list[str]:
    keys = files.read_json(path)
    if not isinstance(keys, list):
        raise InvalidInput('--keys takes a JSON list of start keys, such as ["order-1"].')
    return list(dict.fromkeys(require_label(key, "each of --keys") for key in keys))


def _print_unfinished(suspect: restore.UnfinishedRun) -> None:
    screen.say(f"{suspect.key or suspect.run_id} was {suspect.status}: {suspect.action}")
    for call in suspect.calls:
        screen.say(f"  {call.key}  {call_name(call.step_id, call.operation)}")
    if suspect.open_ended:
        screen.say("  It may have made other calls, whose keys can't be listed.")
