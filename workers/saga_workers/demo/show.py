"""Runs one experiment on a cluster of its own, and prints its result."""

from collections.abc import Callable, Mapping
from dataclasses import asdict
from typing import Any, TypeVar

import click

from saga_workers.cluster import Cluster
from saga_workers.demo.stage import stage
from saga_workers.experiments.beliefs import Beliefs, ShopState
from saga_workers.experiments.results import REFUSED, ExperimentResult
from saga_workers.experiments.setting import SETTINGS
from sagas.cli import screen

In = TypeVar("In")

_COLUMNS = ("step", "operation", "kind", "decision", "attempts", "state")
_EXECUTORS = {"engine": "on the engine", "baseline": "by a baseline, without the engine"}


def show(
    experiment: Callable[[Cluster, In], ExperimentResult], inputs: In, *, as_json: bool
) -> None:
    if not as_json:
        screen.say("Starting Redis, the providers and two Celery workers.")
    with stage(SETTINGS, flower=False) as cluster:
        result = experiment(cluster, inputs)
    if as_json:
        screen.emit(result.as_dict())
    else:
        render(result)
    if result.status == REFUSED:
        raise click.exceptions.Exit(1)


def render(result: ExperimentResult) -> None:
    """Print a result through `screen`, which escapes it: a plan's text can't be trusted."""
    _heading(f"The {result.experiment} experiment, run {_EXECUTORS[result.executor]}")
    for line in result.story:
        screen.prose(f"  {line}")
    for review in result.reviews:
        _heading("The agent is told")
        for line in review.feedback.split("\n"):
            screen.prose(f"  {line}")
    if result.trace:
        _heading("Trace")
        for line in result.trace:
            screen.say("  ", line)
    if result.table:
        _heading("Steps")
        cells = ([_cell(row[column]) for column in _COLUMNS] for row in result.table)
        screen.table([column.upper() for column in _COLUMNS], cells)
    _heading(f"Status: {result.status}")
    for line in filter(None, [result.reason, *result.statement]):
        screen.prose(f"  {line}")
    _heading("Metrics")
    screen.fields([(name, str(value)) for name, value in result.metrics.items()], "  ")
    _heading("Violations, counted in the providers' ledger")
    counts = result.violations.items()
    screen.fields([(name, (str(n), "bold red" if n else "")) for name, n in counts], "  ")
    _heading("What each believes")
    _beliefs(result.beliefs)


def _beliefs(beliefs: Beliefs) -> None:
    log = beliefs.log
    rows: list[tuple[str, screen.Cell]] = [
        ("the log", f"entries {len(log.entries)}, erased {log.erased}"),
        ("  replays to", _state(log.replays_to)),
    ]
    if not log.replays_to_state:
        rows.append(("  but the state is", (_state(log.state), "bold red")))
    if log.unknown:
        rows.append(("  does not know of", (", ".join(log.unknown), "yellow")))
    elif not log.matches_providers:
        rows.append(("  and is wrong", ("the providers say otherwise", "bold red")))
    rows += [
        ("the inventory", _facts(asdict(beliefs.inventory))),
        ("the payment provider", _facts(asdict(beliefs.payments))),
        ("the inbox", _facts(asdict(beliefs.inbox))),
    ]
    screen.fields(rows, "  ")


def _state(state: ShopState) -> str:
    return _facts(asdict(state))


def _facts(facts: Mapping[str, Any]) -> str:
    return ", ".join(f"{name} {_cell(value)}" for name, value in facts.items())


def _cell(value: object) -> str:
    if isinstance(value, dict):
        return " + ".join(f"{qty} {sku}" for sku, qty in value.items()) or "empty"
    return "-" if value is None else str(value)


def _heading(text: str) -> None:
    screen.say()
    screen.say((text, "bold"))
