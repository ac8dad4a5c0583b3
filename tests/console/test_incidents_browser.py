"""Clearing incidents in Chromium, against the provider's ledger."""

import os
import subprocess
import sys

import pytest
from redis import Redis

from sagas.admin.stats import stats
from sagas.console import Console, incident_api
from sagas.store.redis.local import LocalRedis
from tests.cli import desk
from tests.console import mailer
from tests.console.callers import by_cookie

RUNS = 1_000


@pytest.mark.soak
def test_a_thousand_runs_of_one_outage_go_again_in_four_clicks(page, server, tmp_path, monkeypatch):
    monkeypatch.setattr(desk, "PATIENCE", 300)
    page.set_default_timeout(300_000)
    with LocalRedis(tmp_path) as redis, Redis.from_url(redis.url) as provider:
        provider.config_set("appendfsync", "no")
        provider.set("down", 1)
        _, shop, order = mailer.build(redis.url)
        server.app = Console(shop, authenticate=by_cookie)

        def all_are(status):
            return provider.zcard(shop._backend().redis.keys.status(status)) == RUNS

        env = os.environ | {"MAILER_URL": redis.url}
        with desk.process(
            sys.executable, "-m", mailer.__name__, env=env, stdout=subprocess.DEVNULL
        ):
            for number in range(RUNS):
                order.start(number, key=f"order-{number}")
            desk.until(lambda: all_are("needs_human"))
            provider.delete("down")

            page.goto("/")
            page.get_by_role("link", name="Open Steps that failed").click()
            page.get_by_role("link", name="Retry").click()
            page.get_by_label("Pace").fill("500")
            page.get_by_role("button", name="Retry: 1,000 calls").dblclick()
            page.get_by_text("Finished. 1,000 recorded, 0 left alone").wait_for()
            desk.until(lambda: all_are("completed"))

        once = {str(number).encode(): b"1" for number in range(RUNS)}
        assert provider.hgetall("mailed") == provider.hgetall("charged") == once
        assert stats(shop._backend()).runs["needs_human"] == 0


def test_a_batch_that_fails_keeps_its_place_and_stop_stops(market, page):
    runs = [market.make("past_the_wall") for _ in range(3)]
    market.faults.clear()
    page.goto("/")
    page.locator(".incident .button").click()
    page.get_by_role("link", name="Retry").click()
    page.get_by_label("Pace").fill("1")
    page.get_by_label("Reason").fill("mail is back")
    held = []
    page.route("**/retry", lambda route: held.append(route))
    page.get_by_role("button", name="Retry: 3 calls").click()
    desk.until(lambda: page.title() and held)
    held.pop().abort()
    assert "safe to send it again" in page.get_by_role("alert").inner_text()

    page.get_by_role("button", name="Retry: 3 calls").click()
    page.get_by_role("button", name="Stop").click()
    desk.until(lambda: page.title() and held)
    held.pop().continue_()
    page.get_by_text("1 recorded, 0 left alone, 2 to go").wait_for()
    page.unroute("**/retry")
    page.get_by_label("Pace").fill("")
    page.get_by_role("button", name="Continue").click()
    page.get_by_text("Finished. 3 recorded").wait_for()
    for run in runs:
        assert market.ledger[market.settle(run).key].count("confirm") == 1
        assert [e.data["reason"] for e in run.journal() if e.type == "retried"] == ["mail is back"]


def test_it_works_without_javascript_and_across_a_restart(
    market, browser, server, console, monkeypatch
):
    monkeypatch.setattr(incident_api, "BATCH_SECONDS", 0)
    runs = [market.make("unknown", confirm="drop") for _ in range(2)]
    market.faults.clear()
    server.app = console
    with browser.new_context(base_url=server.url, java_script_enabled=False) as context:
        context.add_cookies([{"name": "who", "value": "operator", "url": server.url}])
        page = context.new_page()
        page.goto("/")
        page.locator(".incident .button").click()
        page.get_by_role("link", name="Resolve as not landed").click()
        page.get_by_label("none landed").fill("2")
        page.get_by_role("button", name="Resolve").click()
        page.get_by_text("1 to go").wait_for()
        server.app = Console(market.client, authenticate=by_cookie)
        page.get_by_role("button", name="Continue").click()
        page.get_by_text("Finished. 2 recorded").wait_for()
        page.reload()
        assert "or this was already sent" in page.inner_text("#refused")
    for run in runs:
        run.retry("email.confirm")
    market.work()
    assert [market.ledger[run.key].count("confirm") for run in runs] == [1, 1]
