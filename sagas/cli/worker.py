"""`sagas worker`."""

import click

from sagas.cli.target import Target


@click.command(context_settings={"ignore_unknown_options": True})
@click.option(
    "--threads",
    type=click.IntRange(min=1),
    default=32,
    show_default=True,
    help="How many plain steps and other tasks may run at once.",
)
@click.option("--json", is_flag=True, expose_value=False, help="Print a failure to start as JSON.")
@click.argument("flags", nargs=-1, type=click.UNPROCESSED)
@click.pass_obj
def worker(target: Target, threads: int, flags: tuple[str, ...]) -> int:
    """Run a Celery worker that keeps hundreds of calls in flight.

    Async steps run on one event loop. Plain steps and the app's other tasks run in threads.

    FLAGS are those of `celery worker`, such as --queues, --loglevel and --concurrency, whose
    default here is 500.
    """
    for flag in flags:
        if flag.partition("=")[0] == "--pool" or flag.startswith("-P"):
            raise click.UsageError("this worker has its own pool. For another, run celery worker.")
        if flag.partition("=")[0] == "--app" or flag.startswith("-A"):
            raise click.UsageError("give the app before the command: sagas -A APP worker.")
    # It brings in Celery's worker, which listing the commands never needs.
    from sagas.admin.workers import run_worker

    return run_worker(target.celery_app, flags, threads)
