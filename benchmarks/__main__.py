"""`./ops/bench`: this engine beside its peers, and against each of its targets."""

import json
import os
from collections.abc import Callable, Iterable
from dataclasses import asdict, replace
from functools import partial
from typing import Any, TypeVar

import click

from benchmarks import long_running, memory, scaling, tables, targets
from benchmarks.contenders import CHAINS, OURS, PATHS
from benchmarks.load import Load
from benchmarks.measure import measure, prepare
from benchmarks.peers.install import Missing, install
from benchmarks.peers.stands import PEERS
from benchmarks.rounds import interleave
from benchmarks.workload import STEPS, WORKLOADS
from saga_workers.processes import ProcessError
from sagas.core.limits import MAX_STEPS

CONTENDERS = (*CHAINS, *PEERS, *OURS)
PARTS = (
    *("speed", "workers", "length", "stored", "size", "growth"),
    *("replay", "asleep", "children", "accepted"),
)
_COUNT = click.IntRange(min=1)

F = TypeVar("F", bound=Callable[..., Any])


def _some(flag: str, names: Iterable[str], default: str, purpose: str) -> Callable[[F], F]:
    known = list(names)

    def parse(_: click.Context, __: click.Parameter, text: str) -> list[str]:
        chosen = known if text == "all" else [name.strip() for name in text.split(",")]
        if unknown := [name for name in chosen if name not in known]:
            raise click.BadParameter(f"{unknown[0]!r} is not one of {', '.join(known)}.")
        return list(dict.fromkeys(chosen))

    text = f"{purpose}: all, or with commas some of {', '.join(known)}."
    return click.option(flag, default=default, callback=parse, metavar="NAMES", help=text)


@click.command(context_settings={"show_default": True})
@_some("--parts", PARTS, "speed", "What to measure")
@_some("--only", CONTENDERS, "all", "Contenders")
@_some("--workloads", WORKLOADS, "noop", "The workloads of speed")
@click.option("--rounds", type=_COUNT, default=3, help="Rounds of each contender.")
@click.option("--backlog", type=_COUNT, help="Sagas submitted at once, in place of --seconds.")
@click.option(
    "--seconds",
    type=click.FloatRange(0, 300, min_open=True),
    default=2.5,
    help="Give each contender a backlog that takes it about this long.",
)
@click.option("--singles", type=click.IntRange(0), default=15, help="Sagas timed one at a time.")
@click.option("--warmup", type=_COUNT, default=200, help="Most sagas run before measuring.")
@click.option("--clients", type=_COUNT, default=16, help="Threads that submit and wait.")
@click.option("--workers", type=_COUNT, default=2, help="Workers of each contender on Celery.")
@click.option(
    "--pool",
    type=click.Choice(["solo", "prefork", "threads", "gevent"]),
    default="solo",
    help="Their pool.",
)
@click.option("--concurrency", type=_COUNT, default=1, help="Processes or threads in each pool.")
@click.option(
    "--steps",
    type=click.IntRange(STEPS, MAX_STEPS),
    default=1000,
    help="Steps in the long run of length, and of replay.",
)
@click.option(
    "--children",
    type=click.IntRange(1, MAX_STEPS),
    default=5000,
    help="Children of the large parent.",
)
@click.option(
    "--runs", type=_COUNT, default=100_000, help="Runs in stored, growth, asleep and accepted."
)
@click.option("--run-steps", type=_COUNT, default=STEPS, help="Steps in each run of growth.")
@click.option("--json", "as_json", is_flag=True, help="Print every round as JSON.")
def main(
    parts: list[str],
    only: list[str],
    workloads: list[str],
    rounds: int,
    steps: int,
    children: int,
    runs: int,
    run_steps: int,
    as_json: bool,
    **sizes: Any,
) -> None:
    """Measure this engine beside a bare Celery chain, DBOS and Restate, and against its targets.

    Every part but speed measures only message and handoff: on solo workers or, with -async, on
    `sagas worker`. docs/speed.md has the method.
    """
    load, paths = Load(**sizes), [name for name in only if name in PATHS]
    if parts != ["speed"] and not paths:
        raise click.UsageError("Every part but speed needs message or handoff in --only.")
    if load.pool == "solo" and load.concurrency > 1:
        raise click.UsageError("--concurrency needs a pool other than solo.")
    if "speed" in parts and "unwind" in workloads and set(only) <= CHAINS.keys():
        raise click.UsageError("A chain can't unwind. Add another contender to --only.")
    prepare()
    others: dict[str, Callable[[str], object]] = {
        "workers": lambda path: scaling.more_workers(path, rounds, load.backlog or 12),
        "length": lambda path: scaling.longer_runs(path, rounds, load.workers, steps),
        "stored": lambda path: scaling.fuller_store(
            path, rounds, load.workers, runs, load.backlog or 250
        ),
        "size": lambda path: memory.redis_bytes(path, load.backlog or 500),
        "growth": lambda path: memory.worker_bytes(path, runs, run_steps),
        "replay": lambda path: scaling.longer_runs(
            path, rounds, load.workers, steps, workflows=True
        ),
        "asleep": lambda path: memory.worker_bytes(path, runs, None),
        "children": lambda path: long_running.more_children(path, rounds, load.workers, children),
        "accepted": lambda path: long_running.beside_accepted(
            path, rounds, load.workers, runs, load.backlog or 250
        ),
    }
    skipped = _install(only) if "speed" in parts else {}
    if not (names := [name for name in only if name not in skipped]):
        raise click.ClickException("No contender is left to measure.")
    found = {"cores": os.cpu_count(), "rounds": rounds, "load": asdict(load), "skipped": skipped}
    try:
        for part in parts:
            if part == "speed":
                found[part] = {each: _speed(names, each, rounds, load) for each in workloads}
            else:
                found[part] = {path: others[part](path) for path in paths}
    except ProcessError as error:
        raise click.ClickException(str(error)) from None
    finally:
        # What was finished is worth having, even if a later part fails or is interrupted.
        _show(found, as_json)


def _install(names: list[str]) -> dict[str, str]:
    """Returns why each peer that can't run here is skipped."""
    skipped = {}
    for name in filter(PEERS.__contains__, names):
        try:
            install(name)
        except Missing as missing:
            skipped[name] = str(missing)
            click.echo(f"Skipping {name}. {missing}", err=True)
    return skipped


def _speed(names: list[str], workload: str, rounds: int, load: Load) -> dict[str, Any]:
    if workload != "noop":
        load = replace(load, singles=0)
    able = [name for name in names if workload != "unwind" or name not in CHAINS]
    found = interleave(rounds, {name: partial(measure, name, workload, load) for name in able})
    rates = {name: median["per_second"] for name, median in found["medians"].items()}
    ratios = {name: rate / rates["chain"] for name, rate in rates.items() if "chain" in rates}
    return {**found, "ratios": ratios}


def _show(found: dict[str, Any], as_json: bool) -> None:
    found["ceilings"] = targets.ceilings(found)
    found["targets"] = [{**asdict(each), "met": each.met} for each in targets.verdicts(found)]
    click.echo(json.dumps(found) if as_json else "\n".join(tables.lines(found)))


if __name__ == "__main__":
    main(prog_name="./ops/bench")
