"""Plays the scenes, then shows the ledger beside the reports, as text or as JSON."""

import json
import math
import shlex
import sys
import textwrap
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import click
from pydantic_core import to_jsonable_python
from rich.console import Console
from rich.table import Table

from saga_catalogue.orders import Order
from saga_catalogue.providers.wire import Receipt, Records
from saga_workers.audit import Line, audit
from saga_workers.cluster import Cluster
from saga_workers.demo.scenes import SCENES, Scene
from saga_workers.demo.stage import stage
from saga_workers.settings import Settings
from sagas import Report

# A short lease, so that a death is noticed while the reader is still watching.
_SETTINGS = Settings(lease=3)


@dataclass(frozen=True)
class Played:
    title: str
    order: Order
    story: list[str]
    report: Report[Receipt]
    ledger: Records
    audit: list[Line]


def tour(*, as_json: bool, serve: bool) -> None:
    console = Console(quiet=as_json, markup=False, highlight=False, emoji=False)
    console.print("Starting Redis, the providers and two Celery workers.")
    with stage(_SETTINGS, flower=serve) as cluster:
        played = [_play(cluster, console, *scene) for scene in SCENES]
        agrees = all(line.agrees for each in played for line in each.audit)
        console.print("", _table(played))
        if as_json:
            data = {
                "orders": played,
                "agrees": agrees,
                "serving": _urls(cluster) if serve else None,
            }
            click.echo(json.dumps(to_jsonable_python(data)))
        if not agrees:
            raise click.ClickException("A report disagrees with the ledger.")
        console.print("Every report agrees with the ledger.")
        if serve:
            with suppress(KeyboardInterrupt):
                _invite(cluster, console, played[-1].order)
                cluster.until("Ctrl-C", lambda: None, timeout=math.inf)


def _play(cluster: Cluster, console: Console, title: str, order: Order, scene: Scene) -> Played:
    story: list[str] = []

    def say(line: str) -> None:
        story.append(line)
        console.print(
            textwrap.fill(line, console.width, initial_indent="  ", subsequent_indent="    ")
        )

    console.print(f"\n{title} (order {order.id}, worth {order.total})", style="bold")
    report = scene(cluster, order, say).report()
    ledger = cluster.shop.providers.ledger(order.id)
    return Played(title, order, story, report, ledger, audit(report, ledger.effects))


def _table(played: list[Played]) -> Table:
    table = Table("order", "status", "action", "the report says", "the ledger has")
    for each in played:
        heading = [each.order.id, str(each.report.status)]
        for line in each.audit:
            style = "red" if not line.agrees else "yellow" if line.reported == "unknown" else None
            table.add_row(*heading, line.action, line.reported, str(line.applied), style=style)
            heading = ["", ""]
        table.add_section()
    return table


def _urls(cluster: Cluster) -> dict[str, Any]:
    settings = cluster.settings
    return {"flower": cluster.flower_url, "store": settings.store, "providers": settings.providers}


def _invite(cluster: Cluster, console: Console, parked: Order) -> None:
    # By its path, since ./ops/demo keeps its environment off the reader's PATH.
    sagas = shlex.join([sys.argv[0], "--store", cluster.settings.store])
    console.print(
        "\nStill running, until Ctrl-C.",
        f"  Flower:  {cluster.flower_url}/tasks",
        f"  Ledger:  {cluster.settings.providers}/ledger",
        f"  Try:     {sagas} why {parked.id}",
        sep="\n",
        soft_wrap=True,
    )
