"""The four orders. Whatever is said of an outcome is read from the run or from the ledger."""

from collections.abc import Callable
from decimal import Decimal

from saga_catalogue.orders import Order
from saga_catalogue.policy import PAYMENTS
from saga_catalogue.providers.wire import Receipt
from saga_workers.cluster import Cluster
from sagas import Report, Run

Say = Callable[[str], None]
Scene = Callable[[Cluster, Order, Say], Run[Receipt]]

_CAPTURE = "payment.capture"
_PATIENCE = 60


def approved(cluster: Cluster, order: Order, say: Say) -> Run[Receipt]:
    run = cluster.shop.order.start(order, key=order.id)
    report = run.wait(timeout=_PATIENCE)
    say(f"{_status(report)} The threshold is {cluster.settings.threshold}.")
    say(_charges(cluster, order))
    for request in report.approvals:
        say(f"Someone in {request.role} approves {request.step_id}.")
        run.approve(request.id, by="demo")
    say(_status(run.wait(timeout=_PATIENCE, until="ended")))
    say(_charges(cluster, order))
    return run


def declined(cluster: Cluster, order: Order, say: Say) -> Run[Receipt]:
    cluster.shop.providers.fault(_CAPTURE, "reject", order=order.id)
    say("The payment provider is told to decline the capture.")
    run = cluster.shop.order.start(order, key=order.id)
    report = run.wait(timeout=_PATIENCE)
    undone = [effect.step_id for effect in report.effects if effect.operation == "undo"]
    say(f"Undone, newest first: {', '.join(undone) or 'nothing'}.")
    say(_status(report))
    return run


def probed(cluster: Cluster, order: Order, say: Say) -> Run[Receipt]:
    run = _kill_after_capture(
        cluster, order, say, lambda: cluster.shop.order.start(order, key=order.id)
    )
    report = run.wait(timeout=_PATIENCE)
    for call in cluster.shop.providers.ledger(order.id, f"{_CAPTURE}.lookup").calls:
        say(f"The step's probe asked the provider about key {call.key}: {call.outcome}.")
    say(_status(report))
    say(_charges(cluster, order))
    return run


def unsettled(cluster: Cluster, order: Order, say: Say) -> Run[Receipt]:
    run = _kill_after_capture(
        cluster, order, say, lambda: cluster.shop.order_unkeyed.start(order, key=order.id)
    )
    say(_status(run.wait(timeout=_PATIENCE)))
    say(_charges(cluster, order))
    return run


def _kill_after_capture(
    cluster: Cluster, order: Order, say: Say, start: Callable[[], Run[Receipt]]
) -> Run[Receipt]:
    providers = cluster.shop.providers
    providers.fault(_CAPTURE, "hold", order=order.id)
    run = start()
    cluster.until("the capture", lambda: providers.ledger(order.id, _CAPTURE).effects)
    pid = cluster.processes.pid(PAYMENTS)
    cluster.kill_worker(PAYMENTS)
    say(f"The money is taken. Before it hears so, the worker (pid {pid}) gets SIGKILL.")
    providers.clear_faults(order.id)
    cluster.start_workers(PAYMENTS)
    say(f"A new worker is up. The dead one's lease lasts {cluster.settings.lease:g} s.")
    return run


def _status(report: Report[Receipt]) -> str:
    lists = {"Standing": report.standing, "Unknown": report.unknown}
    because = f", because {report.reason.text.rstrip('.')}" if report.reason else ""
    words = [f"Status: {report.status}{because}."]
    words += [f"{name}: {', '.join(ids)}." for name, ids in lists.items() if ids]
    return " ".join(words)


def _charges(cluster: Cluster, order: Order) -> str:
    records = cluster.shop.providers.ledger(order.id, _CAPTURE)
    charged = sum(Decimal(str(effect.args["amount"])) for effect in records.effects)
    return f"Calls to capture: {len(records.calls)}. Charged: {charged}."


SCENES: list[tuple[str, Order, Scene]] = [
    ("A large order waits for approval", Order(id="4471", total=Decimal(180)), approved),
    ("A declined order unwinds", Order(id="4472", total=Decimal(90)), declined),
    ("A worker dies just after the capture", Order(id="4473", total=Decimal(120)), probed),
    ("The same death, with no key and no probe", Order(id="4474", total=Decimal(60)), unsettled),
]
