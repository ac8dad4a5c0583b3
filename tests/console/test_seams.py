"""Every page on the runs that are least like the others."""

import re

import pytest
from starlette.applications import Starlette
from starlette.routing import Mount

from sagas import Client, Ctx, Plan, RetryPolicy
from sagas.core.commands import ReportCall, Slot
from sagas.core.enums import Operation, Outcome
from tests.console import shaped
from tests.console.callers import Caller
from tests.console.test_deciding import buttons, send, words

ACTIONS = ("approve", "repair", "undo", "cancel", "pause", "resume", "abandon", "signal")


def open_every_page(caller, run):
    report = run.report()
    pages = [*ACTIONS, "replay", "export"]
    pages += [f"repair?step={step.id}" for step in report.steps]
    pages += [f"undo?to={step_id}" for step_id in report.standing]
    for path in (f"/runs/{run.id}", "/", *(f"/runs/{run.id}/{page}" for page in pages)):
        assert caller.get(path).status_code == 200, path


def test_the_header_names_a_namespace_only_if_it_is_not_the_default(market, http):
    assert f"sagas {market.namespace} Needs attention" in words(http().get("/runs"))
    assert "content sagas Needs attention" in words(http(runs=Client(market.url)).get("/runs"))


def test_a_page_names_an_icon_that_anyone_may_load(http):
    for caller in (http(), http(None)):
        [icon] = re.findall(r'rel="icon" href="([^"]*)"', caller.get("/runs").text)
        assert caller.get(icon).headers["content-type"].startswith("image/svg+xml")


def test_an_item_of_a_loop_is_repaired(market, http):
    market.faults["b"] = {"reserve": "reject"}
    market.faults["a"] = {"release": "reject"}
    run, caller = shaped.basket(market), http(runs=market.client)
    open_every_page(caller, run)
    shown = caller.get(f"/runs/{run.id}/repair")
    assert "Repair line[0]" in words(shown)
    assert buttons(shown) == ["retry", "skip"]
    market.faults["a"] = {}
    assert send(caller, shown, action="retry").status_code == 303
    assert market.settle(run).report().status == "compensated"
    assert market.ledger["a"] == ["reserve", "release"]


def test_every_page_opens_on_a_session(market, http):
    with shaped.session(market) as chat:
        chat.do(market.reserve, ref="s", note="")
    open_every_page(http(runs=market.client), chat.run)


def start_booking(market, act):
    """One step that is not idempotent, with attempts to spare."""

    @market.shop.compensable("book", settle=0, retry=RetryPolicy(times=3))
    def book(ctx: Ctx) -> None:
        act()

    @book.undo(settle=0)
    def unbook(ctx: Ctx) -> None:
        market.call("b", "unbook")

    @market.shop.saga("booking")
    def booking(plan: Plan, _: int) -> None:
        plan.do(book)

    return booking.start(0)


def test_abandoning_names_a_call_that_may_still_land(market, http):
    seen = []
    run = start_booking(market, lambda: seen.append(http().get(f"/runs/{run.id}/abandon")))
    market.settle(run)
    assert "Under way, and may still take effect: book" in words(seen[0])


def test_a_cancel_and_a_repair_say_what_becomes_of_an_unknown(market, http):
    market.faults["b"] = {"book": "drop"}
    run, caller = market.settle(start_booking(market, lambda: market.call("b", "book"))), http()
    assert "It is called again" in words(caller.get(f"/runs/{run.id}/repair"))
    shown = caller.get(f"/runs/{run.id}/cancel")
    assert "Unknown, and may be in effect: book" in words(shown)
    assert send(caller, shown).status_code == 303

    market.faults["b"] = {}
    shown = caller.get(f"/runs/{run.id}/repair")
    assert "it is not called again" in words(shown)
    assert send(caller, shown, action="not_landed").status_code == 303
    assert market.settle(run).report().status == "compensated"
    assert market.ledger["b"] == []


def test_the_buttons_for_an_unknown_undo_speak_of_the_undo(market, http):
    market.faults["b"] = {"unbook": "lose"}
    run, caller = market.settle(start_booking(market, lambda: None)), http()
    assert send(caller, caller.get(f"/runs/{run.id}/undo")).status_code == 303
    shown = caller.get(f"/runs/{market.settle(run).id}/repair")
    assert "It landed The provider carried out the undo." in words(shown)
    assert send(caller, shown, action="landed").status_code == 303
    assert market.settle(run).report().standing == []


@pytest.mark.parametrize(
    ("button", "standing"), [("landed", ["stock.reserve"]), ("not_landed", [])]
)
def test_a_late_report_is_settled(market, http, button, standing):
    run, caller = market.make("compensated"), http(runs=market.client)
    step_id = run.report().steps[0].id
    late = ReportCall(Slot(step_id, Operation.DO, 2), "a frozen task", Outcome.LANDED)
    market.shop._backend().engine.apply(run.id, late, [])
    assert run.report().reason.code == "late_report"
    open_every_page(caller, run)
    shown = caller.get(f"/runs/{run.id}/repair")
    assert buttons(shown) == ["landed", "not_landed"]
    assert "It landed The effect is still there." in words(shown)
    assert "called again" not in words(shown)
    assert send(caller, shown, action=button).status_code == 303
    assert send(caller, shown, action=button).status_code == 409
    assert market.settle(run).report().standing == standing
    assert market.ledger[run.key] == ["reserve", "release"]
    open_every_page(caller, run)


def test_a_late_undo_of_an_effect_that_stood_asks_whether_it_is_gone(market, http):
    run, caller = market.make("compensated"), http(runs=market.client)
    step_id, engine = run.report().steps[0].id, market.shop._backend().engine
    engine.apply(run.id, ReportCall(Slot(step_id, Operation.DO, 2), "frozen", Outcome.LANDED), [])
    assert run.resolve(step_id, landed=True).standing == [step_id]
    engine.apply(run.id, ReportCall(Slot(step_id, Operation.UNDO, 2), "frozen", Outcome.LANDED), [])
    shown = caller.get(f"/runs/{run.id}/repair")
    assert "It landed The late undo took the step" in words(shown)
    assert send(caller, shown, action="landed").status_code == 303
    assert (run.report().status, run.report().standing) == ("compensated", [])


def test_every_link_stays_under_a_prefix_and_the_guards_hold_there(market, console):
    caller = Caller(Starlette(routes=[Mount("/ops", console)]), "admin")
    run = market.make("unknown")
    home = f"/ops/runs/{run.id}"
    pages = ("/ops/", "/ops/runs", "/ops/catalogue", home, f"{home}/replay")
    for path in (*pages, *(f"{home}/{page}" for page in ACTIONS)):
        links = re.findall(r'(?:href|src|action|data-poll)="(/[^"]*)"', caller.get(path).text)
        assert links
        assert [link for link in links if not link.startswith("/ops/")] == [], path
    shown = caller.get(f"{home}/repair")
    assert send(caller, shown, action="landed", form_token="").status_code == 403
    assert caller.get(home, headers={"host": "other.example"}).status_code == 400
    assert send(caller, shown, action="landed").headers["location"] == home
