"""A Redis, a server and a browser for each test process; a namespace for each test."""

import socket
import threading
import time
from types import SimpleNamespace

import pytest
import uvicorn

from sagas.console import Console
from sagas.store.redis.local import LocalRedis
from tests.console.callers import FLOWER, Caller, by_cookie
from tests.console.market import Market


@pytest.fixture(scope="session")
def redis_url(tmp_path_factory):
    with LocalRedis(tmp_path_factory.mktemp("console")) as redis:
        yield redis.url


@pytest.fixture
def market(redis_url):
    """`market.make("unknown")` gives a run; `market.settle(run)` works it after a decision."""
    return Market(redis_url)


@pytest.fixture
def console(market):
    return Console(market.shop, authenticate=by_cookie, flower_url=FLOWER)


@pytest.fixture
def http(console):
    """`http("viewer")` calls as one of `USERS`; with `runs=market.client`, a console on that."""

    def caller(user="admin", *, runs=None, **options):
        app = Console(runs, authenticate=by_cookie, flower_url=FLOWER) if runs else console
        return Caller(app, user, **options)

    return caller


@pytest.fixture(scope="session")
def server():
    """Serves whatever `server.app` is, at `server.url`."""
    served = SimpleNamespace(app=None)

    async def app(scope, receive, send):
        await served.app(scope, receive, send)

    config = uvicorn.Config(app, lifespan="off", log_config=None, timeout_graceful_shutdown=1)
    running = uvicorn.Server(config)
    with socket.create_server(("127.0.0.1", 0)) as listener:
        served.url = f"http://127.0.0.1:{listener.getsockname()[1]}"
        thread = threading.Thread(target=running.run, args=([listener],), daemon=True)
        thread.start()
        while thread.is_alive() and not running.started:
            time.sleep(0.005)
        yield served
        running.should_exit = True
        thread.join()


@pytest.fixture(scope="module")
def browser(chromium):
    """Playwright keeps an event loop running in this thread, so it must not outlive the file."""
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        launched = playwright.chromium.launch(executable_path=chromium)
        yield launched
        launched.close()


@pytest.fixture
def page(browser, server, console):
    """`page.goto("/runs")`, as "admin" until `page.become("viewer")`.

    The test fails if a script throws, a dialog opens or the security policy blocks anything.
    """
    server.app, troubles = console, []
    context = browser.new_context(base_url=server.url)
    context.set_default_timeout(30_000)
    page = context.new_page()
    page.become = lambda user: context.add_cookies(
        [{"name": "who", "value": user, "url": server.url}]
    )
    page.become("admin")
    page.on("pageerror", lambda error: troubles.append(error))
    page.on("dialog", lambda dialog: (troubles.append(dialog.message), dialog.dismiss()))
    page.on("console", lambda said: "Security Policy" in said.text and troubles.append(said.text))
    yield page
    context.close()
    assert troubles == []
