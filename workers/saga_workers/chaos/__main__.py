"""`python -m saga_workers.chaos`, which `./ops/chaos` runs."""

import logging
import shutil
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import click
from pydantic_core import to_json

from saga_workers.chaos.evidence import gather
from saga_workers.chaos.observations import Observations
from saga_workers.chaos.runner import chaos_cluster, run_chaos
from saga_workers.chaos.script import Harm, write_script
from saga_workers.chaos.summary import lines, summarise
from saga_workers.interrupts import hold_signals, interruptible
from saga_workers.processes import ProcessError
from sagas import SagaError
from sagas.store.redis.local import ServerError

_FULL_RUNS = 10_000
_FULL_BLOWS = {
    Harm.WORKER_KILL: (200, "SIGKILLs of a worker with its pool."),
    Harm.CHILD_KILL: (100, "SIGKILLs of one pool process."),
    Harm.FREEZE: (40, "SIGSTOPs of a worker, past its lease."),
    Harm.LATE_FREEZE: (10, "Freezes whose request lands after its timeout + settle."),
    Harm.REDIS_KILL: (10, "SIGKILLs of Redis."),
    Harm.PURGE: (20, "Times that the queues are emptied."),
}
_PROGRESS_SECONDS = 15

_Command = Callable[..., None]


def _blow_options(command: _Command) -> _Command:
    for harm, (count, text) in reversed(_FULL_BLOWS.items()):
        text += f"  [default: {count} for every {_FULL_RUNS:,} runs]"
        flag = f"--{harm.replace('_', '-')}"
        command = click.option(flag, type=click.IntRange(0), metavar="N", help=text)(command)
    return command


def _number(flag: str, default: int, least: int, text: str) -> Callable[[_Command], _Command]:
    kind = click.IntRange(least)
    return click.option(flag, type=kind, default=default, show_default=True, metavar="N", help=text)


@click.command()
@_number("--runs", _FULL_RUNS, 1, "Orders to start. A blow that misses its order adds one.")
@_blow_options
@_number("--seed", 1, 0, "Fixes the orders and the blows, though not their timing.")
@_number("--workers", 3, 2, "Every third is `sagas worker`, and the others prefork.")
@_number("--window", 100, 1, "Runs under way at once.")
@_number("--patience", 180, 1, "Seconds with no run ending before the rest count as stranded.")
@click.option(
    "--lossy",
    is_flag=True,
    help='Run with durability="lossy", and have each killed Redis forget its last second.',
)
@click.option("--keep", is_flag=True, help="Keep the logs and data even if all is well.")
@click.option("--json", "as_json", is_flag=True, help="Print the summary as JSON.")
def main(
    runs: int,
    seed: int,
    workers: int,
    window: int,
    patience: int,
    lossy: bool,
    keep: bool,
    as_json: bool,
    **given: int | None,
) -> None:
    """Run the shop while workers and Redis are killed, then audit the providers' ledger.

    Each kill, freeze or purge of the queues is called a blow.
    Exits with 1 on any violation, and then keeps the logs, the ledger and Redis's data.
    """
    blows = {
        harm: -(-full * runs // _FULL_RUNS) if (count := given[harm]) is None else count
        for harm, (full, _) in _FULL_BLOWS.items()
    }
    if (total := sum(blows.values())) > runs:
        raise click.UsageError(f"Each blow needs an order: {total} blows, but --runs is {runs}.")
    cases, began = write_script(seed, runs, blows), time.monotonic()
    with interruptible(), _folder(keep) as folder:
        with chaos_cluster(folder, workers, lossy=lossy) as cluster:
            try:
                progress = _Progress(runs, total)
                observed = run_chaos(
                    cluster, cases, window=window, patience=patience, progress=progress
                )
                click.echo("Auditing.", err=True)
                evidence = gather(cluster)
            finally:
                hold_signals()
        seconds = time.monotonic() - began
        summary = summarise(evidence, observed, cluster.settings, seed=seed, seconds=seconds)
        (folder / "summary.json").write_bytes(to_json(summary, indent=1))
        (folder / "strikes.json").write_bytes(to_json(observed.strikes, indent=1))
        click.echo(to_json(summary) if as_json else "\n".join(lines(summary)))
        if summary.violations:
            raise SystemExit(1)
        if len(observed.started) < runs or len(observed.strikes) < total:
            raise click.ClickException(
                f"No run ended for {patience} s, with {len(observed.started):,} of {runs:,} orders "
                f"started and {len(observed.strikes):,} of {total:,} blows struck."
            )


@contextmanager
def _folder(keep: bool) -> Iterator[Path]:
    """Kept after any failure but Ctrl-C."""
    folder = Path(tempfile.mkdtemp(prefix="sagas-chaos-"))
    # Every outage makes the library warn, which would bury the progress.
    logging.basicConfig(filename=folder / "chaos.log", format="%(asctime)s %(name)s %(message)s")
    try:
        yield folder
    except BaseException as error:
        keep = keep or not isinstance(error, KeyboardInterrupt)
        if isinstance(error, ServerError | ProcessError | SagaError):
            raise click.ClickException(str(error)) from None
        raise
    finally:
        if keep:
            click.echo(f"The logs, the ledger and Redis's data are in {folder}", err=True)
        else:
            shutil.rmtree(folder)


class _Progress:
    def __init__(self, runs: int, blows: int) -> None:
        self._runs, self._blows, self._due = runs, blows, 0.0

    def __call__(self, ended: int, observed: Observations) -> None:
        if time.monotonic() >= self._due:
            self._due = time.monotonic() + _PROGRESS_SECONDS
            struck = f"{len(observed.strikes):,} of {self._blows:,} blows struck"
            click.echo(f"{ended:,} of {self._runs:,} runs ended, {struck}.", err=True)


if __name__ == "__main__":
    main(prog_name="./ops/chaos")
