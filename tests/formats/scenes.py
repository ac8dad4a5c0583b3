"""The runs of a fixture: how each was left, and how it must go on. Its name is its start key."""

from collections.abc import Callable
from typing import NamedTuple

from tests.api.processes import eventually
from tests.formats.depot import AGES, CARD, BoxedSet, CardOrder, Order, Receipt

SIGNED = {"by": "operator", "reason": "as agreed"}
RESERVE, RELEASE, CHARGE = "reserve kettle", "release kettle", "charge 19.90"
ORDERED = [RESERVE, CHARGE, "ship"]
PROPOSAL = [{"step": "stock.reserve", "args": {"sku": "pot"}}, "gift.wrap", "card.charge"]


def order(depot, ref, **fields):
    return depot.order.start(Order(ref=ref, **fields), key=ref)


def large_order(depot, ref):
    return order(depot, ref, total=180)


def basket(depot, ref):
    return depot.basket.start(Order(ref=ref), key=ref)


def preorder(depot, ref):
    return depot.preorder.start(Order(ref=ref), key=ref)


def reminder(depot, ref):
    return depot.reminder.start(Order(ref=ref), key=ref)


def errand(depot, ref):
    return depot.errand.start(PROPOSAL, Order(ref=ref, total=180), key=ref)


def card(depot, ref):
    return depot.card.start(CardOrder(ref=ref, card=CARD), key=ref)


def session(depot, ref):
    opened = depot.shop.session(ref, idle=AGES, timeout=60)
    opened.do(depot.reserve, ref=ref)
    return opened.run


def paid_session(depot, ref):
    opened = depot.shop.session(ref, idle=AGES, timeout=60)
    opened.do(depot.charge, ref=ref, amount="19.90")
    return opened.run


def close_session(depot, run):
    with depot.shop.session(run.key, timeout=60) as rejoined:
        rejoined.do(depot.reserve.named("second"), ref=run.key, sku="pot")


def club(depot, ref):
    """It returns once the workflow waits only for its signal."""
    run = depot.club.start(Order(ref=ref), key=ref)
    eventually(lambda: "parallel:1:map:0:stock.reserve" in run.report().standing)
    return run


def finished_club(depot, ref):
    aimed_signal(depot, run := club(depot, ref))
    return run


def general_session(depot, ref):
    opened = depot.shop.session(ref, idle=AGES, timeout=60)
    opened.submit(depot.reserve, ref=ref).result()
    opened.keep()
    opened.sleep(0)
    opened.do(depot.reserve.named("mug"), ref=ref, sku="mug")
    return opened.run


def edition(depot, ref):
    """It returns once the provider has accepted the call, or the run waits for its place."""
    run = depot.edition.start(Order(ref=ref), key=ref, meta={"tenant": "acme"})
    eventually(lambda: run.report().waits)
    return run


def answered_edition(depot, ref):
    answer(depot, run := edition(depot, ref))
    return run


def boxed_set(depot, ref):
    return depot.boxed_set.start(BoxedSet(ref=ref, part=f"{ref}/child.part"), key=ref)


def child(depot, key):
    run = eventually(lambda: depot.shop.find(key=key))
    eventually(lambda: run.report().standing)
    return run


def finished_set(depot, ref):
    run = boxed_set(depot, ref)
    signal(depot, child(depot, f"{ref}/child.part"))
    return run


def sale(depot, ref):
    return depot.sale.start(ref, key=ref)


def scheduled(depot, _):
    [run] = eventually(lambda: list(depot.shop.runs(saga="preorder", meta={"tenant": "acme"})))
    return run


def answer(depot, run):
    [call] = eventually(lambda: depot.calls(run.key))
    depot.shop.complete(call["key"], Receipt(id="book"))


def aimed_signal(depot, run):
    run.signal("printed", Receipt(id="book"), about="volume 1", **SIGNED)


def approve(depot, run):
    run.approve(run.report().approvals[0].id, **SIGNED)


def signal(depot, run):
    run.signal("printed", Receipt(id="book"), key="delivery-1", **SIGNED)


def undo(depot, run):
    run.undo(force=True, **SIGNED)


def does(verb, *args, **options):
    return lambda depot, run: getattr(run, verb)(*args, **options, **SIGNED)


class Scene(NamedTuple):
    begin: Callable
    left: str
    ends: str
    calls: list[str]
    """All that the provider has had of it in the end, before the fixture was made and after."""
    faults: dict[str, str] | None = None
    """The provider's, while the fixture is made."""
    before: Callable | None = None
    """What a person did once it had settled, before the fixture was made."""
    after: Callable | None = None
    """What a person does once the fixture is loaded."""


VERIFIED = ["verify the card: True"]
LOST = {CHARGE: "lose the reply"}
TAKEN_BACK = [*ORDERED, "refund 19.90", RELEASE]
NO_GIFT = {"reserve gift": "reject"}
JOINED = [CHARGE, RESERVE, RELEASE, "reserve tea ☕"]
CLUB = [*JOINED, "reserve book"]
PRINTED = ["print for acme", "reserve book"]

WORKED_ON = {
    "completed": Scene(order, "completed", "partly_compensated", TAKEN_BACK, after=undo),
    "compensated": Scene(
        order, "compensated", "compensated", [RESERVE, RELEASE], {CHARGE: "reject"}
    ),
    "undone": Scene(order, "partly_compensated", "partly_compensated", TAKEN_BACK, before=undo),
    "abandoned": Scene(order, "abandoned", "abandoned", [RESERVE, CHARGE], LOST, does("abandon")),
    "in-doubt": Scene(
        order,
        "needs_human",
        "completed",
        ORDERED,
        LOST,
        after=does("resolve", "card.charge", landed=True, output=Receipt(id="found")),
    ),
    "undo-failed": Scene(
        order,
        "needs_human",
        "compensated",
        [RESERVE, RELEASE],
        {CHARGE: "reject", RELEASE: "reject"},
        after=does("retry", "stock.reserve"),
    ),
    "approval": Scene(
        large_order,
        "awaiting_approval",
        "completed",
        [RESERVE, "charge 180", "ship"],
        after=approve,
    ),
    "planner": Scene(
        errand, "awaiting_approval", "completed", ["reserve pot", "charge 180"], after=approve
    ),
    "session": Scene(session, "open", "completed", [RESERVE, "reserve pot"], after=close_session),
    "holds-locks": Scene(preorder, "running", "completed", ["reserve book"], after=signal),
    "awaits-locks": Scene(preorder, "running", "completed", ["reserve book"], after=signal),
    "asleep": Scene(reminder, "running", "completed", ["ship"]),
    # The worker is killed in these three calls. The key settles the first two, a probe the third.
    "killed-keyed": Scene(order, "running", "completed", [RESERVE, *ORDERED], {RESERVE: "hang"}),
    "killed-in-loop": Scene(
        basket,
        "running",
        "completed",
        ["reserve tea ☕", "reserve mug", "reserve mug", CHARGE],
        {"reserve mug": "hang"},
    ),
    "killed-probed": Scene(order, "running", "completed", ORDERED, {"ship": "hang"}),
    "secret-used": Scene(card, "completed", "completed", VERIFIED),
    "redacted": Scene(order, "completed", "completed", ORDERED, before=does("redact")),
    "workflow-waiting": Scene(club, "running", "completed", CLUB, NO_GIFT, after=aimed_signal),
    "workflow-kept": Scene(
        club,
        "running",
        "partly_compensated",
        [*JOINED, "release tea ☕"],
        NO_GIFT,
        after=does("cancel"),
    ),
    "workflow-ended": Scene(
        finished_club,
        "completed",
        "partly_compensated",
        [*CLUB, "release book"],
        NO_GIFT,
        after=does("undo", only=["stock.reserve#3"]),
    ),
    "general-session": Scene(
        general_session,
        "open",
        "partly_compensated",
        [RESERVE, "reserve mug", "release mug"],
        before=does("undo", only=["mug"]),
        after=does("cancel"),
    ),
    "long-holds-place": Scene(edition, "running", "completed", PRINTED, after=answer),
    "long-awaits-place": Scene(edition, "running", "completed", PRINTED, after=answer),
    "long-answered": Scene(answered_edition, "completed", "completed", PRINTED),
    "long-parent": Scene(boxed_set, "running", "completed", ["reserve box"]),
    "long-parent/child.part": Scene(child, "running", "completed", [RESERVE], after=signal),
    "long-ended": Scene(
        finished_set, "completed", "compensated", ["reserve box", "release box"], after=undo
    ),
    "long-ended/child.part": Scene(child, "completed", "compensated", [RESERVE, RELEASE]),
    "reading": Scene(
        sale,
        "completed",
        "compensated",
        ["set the price", "restore 19.90"],
        before=approve,
        after=undo,
    ),
    "schedule": Scene(scheduled, "running", "completed", ["reserve book"], after=signal),
}

# For these, `before` comes when the worker is gone, so their messages stay in the broker.
INTERRUPTED = {
    "unwinding": Scene(
        large_order, "compensating", "compensated", [RESERVE, RELEASE], before=does("cancel")
    ),
    "alerting": Scene(
        paid_session,
        "needs_human",
        "abandoned",
        [CHARGE],
        before=does("cancel"),
        after=does("abandon"),
    ),
    "approved": Scene(
        large_order, "running", "completed", [RESERVE, "charge 180", "ship"], before=approve
    ),
}

NOT_BEGUN = {
    "queued": Scene(order, "running", "completed", ORDERED),
    "paused": Scene(
        order, "paused", "completed", ORDERED, before=does("pause"), after=does("resume")
    ),
    "secret-queued": Scene(card, "running", "completed", VERIFIED),
}

SCENES = WORKED_ON | INTERRUPTED | NOT_BEGUN


def scene_of(key):
    """A schedule's run has the time of its tick in its key."""
    return SCENES[key.partition(":")[0]]
