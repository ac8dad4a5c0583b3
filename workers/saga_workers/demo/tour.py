"""Plays the scenes, then shows the ledger beside the reports, as text or as JSON."""

import json
import textwrap
from dataclasses import dataclass

import click
from pydantic_core import to_jsonable_python
from rich.console import Console
from rich.table import Table

from saga_catalogue.orders import Order
from saga_catalogue.providers.wire import Receipt, Records
from saga_workers.audit import AuditLine, audit
from saga_workers.cluster import Cluster
from saga_workers.demo.scenes import SCENES, Scene
from saga_workers.demo.stage import stage
from saga_workers.experiments.setting import SETTINGS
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
    audit: list[AuditLine]


def tour(*, as_json: bool, serve: bool, spawn: bool) -> None:
    console = Console(quiet=as_json, markup=False, highlight=False, emoji=False)
    console.print("Starting Redis, the providers and two Celery workers.")
    settings = (SETTINGS if serve else _SETTINGS).model_copy(update={"spawn": spawn})
    with stage(settings, flower=serve) as cluster:
        played = [_play(cluster, console, *scene) for scene in SCENES]
        agrees = all(line.agrees for each in played for line in each.audit)
        console.print("", _table(played))

        def announce(urls: dict[str, str] | None) -> None:
            if as_json:
                data = {"orders": played, "agrees": agrees, "serving": urls}
                click.echo(json.dumps(to_jsonable_python(data)))

        if not (serve and agrees):
            announce(None)
        if not agrees:
            raise click.ClickException("A report disagrees with the ledger.")
        console.print("Every report agrees with the ledger.")
        if serve:
            # Only this needs the console extra.
            from saga_workers.demo import serve as served

            served.serve(cluster, console, played[-1].order.id, announce)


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
