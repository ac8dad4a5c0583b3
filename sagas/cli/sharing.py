"""`apps` and `move-runs`: who uses a namespace, and under which key prefix."""

from datetime import UTC, datetime

import click

from sagas.admin import move_runs as moving
from sagas.api import sharing
from sagas.cli import options, screen, views
from sagas.cli.target import Target
from sagas.store.redis import apps as records


@options.command
@click.option("--add", is_flag=True, help="Let the app of -A use the namespace beside the others.")
@click.option("--forget", metavar="ID", help="Remove an app that no longer runs.")
def apps(target: Target, add: bool, forget: str | None, as_json: bool) -> None:
    """List the apps that use the namespace, or change which may.

    After you rename an app or change its queues, run this once with --add.
    """
    shop = target.shop if add else None
    store = target.directory._backend().redis
    assert store
    if forget is not None:
        sharing.forget(store, forget)
    if shop:
        shop._store.admission.add()
    record = records.read(store, store.keys).record
    members = [
        (member.id, member.app, datetime.fromtimestamp(member.seen_at / 1000, UTC))
        for member in (record.members if record else ())
    ]
    if as_json:
        listed = [
            {"id": id, "names": app.names, "default_queue": app.queue, "broker": app.broker}
            | {"sagas": sorted(app.sagas), "last_started": at.isoformat()}
            for id, app, at in members
        ]
        screen.emit({"namespace": target.namespace, "apps": listed})
    elif members:
        rows = (
            (id, ", ".join(app.names), app.queue, app.broker, views.moment(at))
            for id, app, at in members
        )
        screen.table(("ID", "NAMES", "DEFAULT QUEUE", "BROKER", "LAST STARTED"), rows, wrap=True)
    else:
        screen.say(f"No app has used namespace {target.namespace}.")


@options.command
@click.option("--leave", is_flag=True, help="They are another deployment's: go on without them.")
@click.option("--all-ours", is_flag=True, help="No unfinished run is another key prefix's.")
@options.dry_run
def move_runs(target: Target, leave: bool, all_ours: bool, dry_run: bool, as_json: bool) -> None:
    """Move the runs that have no key prefix under the app's global_keyprefix.

    Stop the workers first. It is safe to interrupt, and to run again.
    """
    if leave and (all_ours or dry_run):
        raise click.UsageError("--leave moves nothing, so it takes no --all-ours or --dry-run.")
    backend = target.shop._backend()
    if leave:
        moving.leave(backend)
        moved, said = None, "The runs without a key prefix are left to their own deployment."
    elif moved := moving.move(backend, all_ours=all_ours, dry_run=dry_run):
        said = (
            f"{'It would move' if dry_run else 'Moved'} {views.count(moved.runs, 'run')} "
            f"({moved.unfinished:,} unfinished), {views.count(moved.start_keys, 'start key')} "
            f"and {views.count(moved.outbox_rows, 'outbox row')}."
        )
    else:
        said = "This app has no runs without its key prefix."
    if as_json:
        screen.emit(
            (moved or moving.PrefixMove(0, 0, 0, 0))._asdict() | {"left": leave, "dry_run": dry_run}
        )
    else:
        screen.say(said)
