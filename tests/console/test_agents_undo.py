"""An agent's request to undo through a wall is a step with no code. People see what it does."""

from concurrent.futures import ThreadPoolExecutor

import pytest
from click.testing import CliRunner

from sagas import Ctx
from sagas.cli import apps
from sagas.cli.main import main
from tests.console.market import ONCE
from tests.console.test_before import terminal
from tests.console.test_deciding import buttons, send, words
from tests.console.test_incidents import first


class Chat:
    def __init__(self, market):
        @market.shop.irreversible("note.send", approval="never", settle=0, retry=ONCE)
        def note(ctx: Ctx) -> None:
            raise ConnectionResetError

        self.market = market
        self.kit = market.shop.toolkit([market.reserve, market.capture, note], undo=True)
        self.hold = self.call("stock_reserve", ref="r", note="mug").step_id
        self.charge = self.call("payment_capture", ref="r", amount=5, note="").step_id
        self.request = self.call("sagas_undo", steps=[self.hold, self.charge]).request
        self.run = self.kit.session("chat").run

    def call(self, tool, **arguments):
        with ThreadPoolExecutor(1) as pool:
            called = pool.submit(self.kit.call, "chat", tool, tool, arguments)
            while not called.done():
                self.market.work()
        return called.result()


@pytest.fixture
def chat(market):
    return Chat(market)


def test_the_request_lists_what_it_takes_back(market, http, chat):
    ways = [(step.id, step.reversal) for step in chat.request.impact.takes_back]
    assert ways == [(chat.charge, "remedy"), (chat.hold, "undo")]
    shown = terminal(market, "show", chat.run.id)
    assert f"in this order:\n  {chat.charge}  by its remedy" in shown
    assert "no effect" not in shown
    why = terminal(market, "why", chat.run.id)
    assert f"Approving it takes back {chat.charge} (by its remedy), {chat.hold}." in why
    rehearsal = words(http().get(f"{first(http())}/approve"))
    assert "undo takes back these steps: payment.capture (1), stock.reserve (1)." in rehearsal
    assert "get their remedy, such as a refund: payment.capture (1)." in rehearsal
    assert "readonly" not in words(http().get(f"/runs/{chat.run.id}"))


def test_it_is_approved_on_a_page_that_says_so(market, http, chat):
    caller = http(runs=market.client)
    page = caller.get(f"/runs/{chat.run.id}/approve")
    assert f"Will be taken back if you approve {chat.charge} to remedy, not reverse" in words(page)
    assert "no effect" not in words(page)
    send(caller, page, action="approve")
    market.work()
    assert market.ledger["r"] == ["reserve", "capture", "refund", "release"]


def test_while_a_call_is_in_doubt_it_can_only_be_denied(market, http, chat):
    assert chat.call("note_send").outcome == "unknown"
    caller = http()
    why = terminal(market, "why", chat.run.id)
    assert f"`approve {chat.request.id}` would be refused: the outcome of note.send" in why
    assert f"request={chat.request.id}" in caller.get(f"/runs/{chat.run.id}").text
    page = caller.get(f"/runs/{chat.run.id}/approve")
    assert "It can't be approved now: the outcome of note.send" in words(page)
    assert buttons(page) == ["deny"]
    send(caller, page, action="deny")
    assert (chat.run.report().approvals, market.ledger["r"]) == ([], ["reserve", "capture"])


def test_no_code_is_asked_for_it(market, chat, monkeypatch):
    monkeypatch.setattr(apps, "load", lambda _: [market.shop])
    said = [
        CliRunner().invoke(main, ["-A", "x", each]).output for each in ("check-deploy", "doctor")
    ]
    assert "1 unfinished run and 0 ended runs: no problems, 0 warnings" in said[0]
    assert "No run is stalled" in said[1]
    assert "sagas_undo" not in said[1]
