"""From a SIGKILL to the run going on, in the reference shop.

The provider applies an idempotent step and holds its reply. The clock runs from the kill until the
run's next step reaches the provider, and so includes the backoff and the repeated call.
"""

import json
import os
import signal
import statistics
import tempfile
import time
from collections.abc import Callable
from decimal import Decimal
from pathlib import Path

import click
import psutil
from rich.console import Console
from rich.table import Table

from saga_catalogue.orders import Order
from saga_catalogue.policy import FULFILMENT, PAYMENTS
from saga_workers.cluster import Cluster, Pool
from saga_workers.settings import Settings

_KILLED, _NEXT = "stock.reserve", "payment.authorise"
_EFFECTS = [_KILLED, _NEXT, "payment.capture", "shipment.create", "email.confirm"]
# With one process in each pool, the worker's name tells which process holds the call.
_POOLS = dict.fromkeys(("one", "two"), Pool((FULFILMENT, PAYMENTS), concurrency=1))
_DEFAULT_LEASE = Settings().lease


def _kill_process(cluster: Cluster, name: str) -> None:
    (child,) = psutil.Process(cluster.processes.pid(name)).children()
    child.kill()


_KILLS: dict[str, Callable[[Cluster, str], None]] = {
    "worker": Cluster.kill_worker,
    "pool process": _kill_process,
}


def _trial(cluster: Cluster, victim: str, order: str) -> float:
    providers = cluster.shop.providers
    providers.set_stock(order, 1)
    providers.fault(_KILLED, "hold", order=order)
    run = cluster.shop.order.start(Order(id=order, total=Decimal(90), sku=order))
    # Just after the claim is the worst moment, since the whole lease is still to run.
    cluster.until("the effect", lambda: providers.ledger(order, _KILLED).effects)
    claim = next(event for event in run.journal() if event.type == "claimed")
    name = claim.data["worker"].partition("@")[0]
    killed_at = time.time()
    _KILLS[victim](cluster, name)
    status = run.wait(timeout=cluster.settings.lease + 120).status
    ledger = providers.ledger(order)
    applied = [effect.action for effect in ledger.effects]
    if (status, applied) != ("completed", _EFFECTS):
        raise click.ClickException(f"Order {order} is {status}, and its effects are {applied}.")
    providers.clear_faults(order)
    if victim == "worker":
        cluster.start_workers(name)
    return next(call.at for call in ledger.calls if call.action == _NEXT) - killed_at


@click.command(context_settings={"show_default": True})
@click.option("--trials", type=click.IntRange(min=1), default=5, help="Kills of each kind.")
@click.option(
    "--lease", type=click.FloatRange(0.5, 3600), default=_DEFAULT_LEASE, help="In seconds."
)
@click.option("--json", "as_json", is_flag=True, help="Print every trial as JSON.")
def main(trials: int, lease: float, as_json: bool) -> None:
    """Measure how soon a run goes on after its worker, or its prefork process, is killed."""
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    seconds: dict[str, list[float]] = {victim: [] for victim in _KILLS}
    with (
        tempfile.TemporaryDirectory(prefix="sagas-recovery-") as folder,
        Cluster(Path(folder), Settings(lease=lease), pools=_POOLS) as cluster,
    ):
        for number in range(1, trials + 1):
            for index, (victim, series) in enumerate(seconds.items()):
                series.append(_trial(cluster, victim, f"order-{number}-{index}"))
                note = f"load average {os.getloadavg()[0]:.1f}"
                click.echo(f"trial {number}, {victim}: {series[-1]:.2f} s ({note})", err=True)
    figures = {
        victim: {"median": statistics.median(series), "worst": max(series), "trials": series}
        for victim, series in seconds.items()
    }
    if as_json:
        click.echo(json.dumps({"lease": lease, "killed": figures}))
        return
    table = Table(f"killed, {trials} times", "median s", "worst s")
    for victim, each in figures.items():
        table.add_row(victim, f"{each['median']:.2f}", f"{each['worst']:.2f}")
    Console().print(table)


if __name__ == "__main__":
    main(prog_name="./ops/recovery")
