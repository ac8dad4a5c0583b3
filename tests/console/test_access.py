"""What every request must pass, whoever authenticates it."""

import asyncio
import re

import pytest
from fastapi import APIRouter, FastAPI, HTTPException, Request
from fastapi.routing import iter_route_contexts
from starlette.websockets import WebSocketDisconnect

from sagas import Client, Conflict, InvalidInput, NotFound, Refused, StoreUnavailable
from sagas.admin.parsing import MOST_BODY_BYTES
from sagas.console import Console, User
from sagas.console.visits import Needs, Operator, Viewer
from tests.console.callers import USERS, Caller, by_cookie

FORM = {"content-type": "application/x-www-form-urlencoded"}
MARKUP = "<img src=x onerror=alert(1)>"
ERRORS = {e.__name__: e for e in (NotFound, Conflict, Refused, InvalidInput, StoreUnavailable)}
probes, done = APIRouter(), []


@probes.get("/probe")
def probe(visit: Viewer, number: int = 0):
    return visit.page("access/sign_out.html")


@probes.post("/probe")
@probes.post("/api/probe")
async def act(visit: Operator, request: Request):
    done.append((visit.user.name, len(await request.body())))


@probes.get("/runs/{run_id}/fail")
@probes.get("/api/fail")
def fail(visit: Viewer, kind: str):
    raise ERRORS.get(kind, RuntimeError)(MARKUP + "\ud800")


def probed(runs, hook=by_cookie, **options):
    made = Console(runs, authenticate=hook, **options)
    made._add_page(probes, "sagas.console", "/probe", "Probe")
    return made


@pytest.fixture(scope="module")
def runs(redis_url):
    return Client(redis_url, namespace="access")


@pytest.fixture(scope="module")
def console(runs):
    return probed(runs, allowed_hosts=["Sagas.Example.com", "fd00::1"])


@pytest.fixture(autouse=True)
def _nothing_done_yet():
    done.clear()


def token_of(caller, page="/probe"):
    return re.search(r'name="form_token" value="(\w+)"', caller.get(page).text)[1]


def route_table(console):
    """Each route's method, path and role."""

    def needs(dependant):
        own = {dependant.call.role} if isinstance(dependant.call, Needs) else set()
        return own.union(*map(needs, dependant.dependencies))

    for route in iter_route_contexts(console._app.routes):
        if route.path != "/static":
            roles = needs(route.dependant) if getattr(route, "dependant", None) else set()
            assert len(roles) == 1, f"{route.path} must need exactly one role"
            yield from ((method, route.path, *roles) for method in route.methods)


def test_every_route_refuses_a_caller_without_its_role(console, http):
    table = list(route_table(console))
    assert {"/", "/runs/{run_id}", "/metrics", "/api/openapi.json"} <= {row[1] for row in table}
    for who in (None, "nobody", "viewer", "operator", "approver"):
        with http(who) as caller:
            # So that it is the role which is refused, and not the form.
            token = token_of(caller) if who not in (None, "nobody") else ""
            for method, template, role in table:
                assert method == "GET" or role != "viewer", f"a viewer can post to {template}"
                if who and USERS[who].has(role):
                    continue
                path = re.sub(r"\{.*?\}", "x", template)
                body = {"json": {}} if path.startswith("/api/") else {"data": {"form_token": token}}
                reply = caller.request(method, path, **({} if method == "GET" else body))
                assert reply.status_code == (403 if who else 401), (who, method, path)
                assert not token or "does not have the role" in reply.text, (who, method, path)


def test_the_walk_finds_a_route_that_needs_no_role(runs):
    careless, router = Console(runs, authenticate=by_cookie), APIRouter()
    router.get("/open")(lambda: "anything")
    careless._add_page(router, "sagas.console", "/open", "Open")
    with pytest.raises(AssertionError, match="/open must need"):
        list(route_table(careless))
    assert Caller(careless).get("/open").status_code == 401


@pytest.mark.parametrize(
    ("options", "says"),
    [
        ({"authenticate": None}, "needs authentication"),
        ({"allowed_hosts": "example.com"}, "takes a list"),
        ({"allowed_hosts": ["*"]}, "not a host's name"),
        ({"allowed_hosts": ["example.com:80"]}, "not a host's name"),
        ({"allowed_hosts": ["https://example.com"]}, "not a host's name"),
        ({"flower_url": "javascript:alert(1)"}, "must begin with http"),
        ({"flower_url": "http://ada:hunter2@localhost"}, "no password"),
    ],
)
def test_a_console_that_would_be_unsafe_cannot_be_made(runs, options, says):
    with pytest.raises(InvalidInput, match=says) as raised:
        Console(runs, **{"authenticate": by_cookie, **options})
    assert "hunter2" not in str(raised.value)


@pytest.mark.parametrize("given", [("", []), ("a\nb", []), ("ada", "admin*"), ("ada", [None])])
def test_a_user_needs_a_name_and_a_list_of_roles(given):
    with pytest.raises(InvalidInput):
        User(*given)


def test_only_its_own_names_are_answered(http):
    caller = http()
    for host in ("localhost:1", "[::1]:8470", "SAGAS.example.com.", "[fd00::1]"):
        assert caller.get("/probe", headers={"host": host}).status_code == 200, host
    for host in ("other.test", "localhost.other.test", "localhost:1@other.test", "localhost/x", ""):
        for path in ("/probe", "/static/console.css", "/metrics"):
            reply = caller.get(path, headers={"host": host})
            assert (reply.status_code, "--allow-host" in reply.text) == (400, True), host


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({}, 200),
        ({"origin": "http://127.0.0.1"}, 200),
        ({"origin": "https://proxy.test", "sec-fetch-site": "same-origin"}, 200),
        ({"origin": "http://other.test"}, 403),
        ({"origin": "http://127.0.0.1:5555"}, 403),
        ({"origin": "null"}, 403),
        ({"sec-fetch-site": "same-site"}, 403),
        ({"sec-fetch-site": "cross-site", "sec-fetch-dest": "document"}, 403),
    ],
)
def test_another_site_cannot_post(http, headers, status):
    caller = http()
    form = caller.post("/probe", data={"form_token": token_of(caller)}, headers=headers)
    api = caller.post("/api/probe", json={}, headers=headers)
    assert (form.status_code, api.status_code, len(done)) == (status, status, 2 * (status == 200))


def test_another_site_can_link_to_a_page_but_not_load_it(http):
    for use, status in {"document": 200, "iframe": 403, "script": 403, "empty": 403}.items():
        headers = {"sec-fetch-site": "cross-site", "sec-fetch-dest": use}
        assert http().get("/probe", headers=headers).status_code == status


def test_a_form_needs_the_token_of_its_browser_and_user(http):
    caller = http()
    own = token_of(caller)
    for token in ("", "é", token_of(http())):
        assert caller.post("/probe", data={"form_token": token}).status_code == 403
    caller.cookies["who"] = "operator"
    assert caller.post("/probe", data={"form_token": own}).status_code == 403
    assert done == []


def test_a_form_from_one_process_of_the_host_is_good_in_another(runs, http):
    first, second = http(), Caller(probed(runs))
    token = token_of(first)
    second.cookies = first.cookies
    assert second.post("/probe", data={"form_token": token}).status_code == 200


def test_a_post_needs_its_content_type(http):
    for path, kind in [("/api/probe", "text/plain"), ("/probe", "application/json")]:
        assert http().post(path, content="{}", headers={"content-type": kind}).status_code == 415
    assert http().post("/api/probe").status_code == 415
    assert http().post("/api/probe", content="{}", headers=FORM).status_code == 415
    assert done == []


def test_a_body_is_bounded_whether_or_not_it_says_its_length(http):
    caller, headers = http(), {"content-type": "application/json; charset=utf-8"}
    most = b" " * MOST_BODY_BYTES
    for body, status in [(most, 200), (most + b" ", 413), (iter([most, b" "]), 413)]:
        assert caller.post("/api/probe", content=body, headers=headers).status_code == status
    assert caller.post("/probe", content="a=1&" * 2000, headers=FORM).status_code == 413
    assert done == [("Ada Admin", MOST_BODY_BYTES)]


def test_every_response_has_the_security_headers(http):
    caller = http(raise_server_exceptions=False, follow_redirects=False)
    paths = ("/probe", "/static/console.css", "/probe/", "/nothing", "/probe?number=x")
    replies = [
        *map(caller.get, (*paths, "/api/fail?kind=bug")),
        caller.get("/", headers={"host": "other.test"}),
        http(None).get("/"),
    ]
    assert [reply.status_code for reply in replies] == [200, 200, 307, 404, 422, 500, 400, 401]
    for reply in replies:
        policy = reply.headers["content-security-policy"]
        assert "default-src 'none'" in policy and "frame-ancestors 'none'" in policy
        assert "unsafe" not in policy
        assert reply.headers["x-content-type-options"] == "nosniff"
        assert reply.headers["cache-control"] == ("no-cache" if reply is replies[1] else "no-store")
    assert not any("access</span>" in reply.text for reply in replies[-2:])
    assert "access</span>" in replies[0].text


@pytest.mark.parametrize(("kind", "status"), [*zip(ERRORS, (404, 409, 409, 422, 503), strict=True)])
def test_an_error_is_a_page_or_json(http, kind, status):
    page, api = (http().get(f"{path}?kind={kind}") for path in ("/runs/r1/fail", "/api/fail"))
    assert page.status_code == api.status_code == status
    assert "&lt;img src=x" in page.text and MARKUP not in page.text
    assert ('href="/runs/r1">Back to the run' in page.text) == (status != 404)
    assert api.json() == {"error": {"class": kind, "message": MARKUP + "\ud800"}}


def test_a_bug_shows_nothing_of_itself(http):
    reply = http(raise_server_exceptions=False).get("/runs/r1/fail?kind=bug")
    assert (reply.status_code, "img" in reply.text) == (500, False)


def test_it_has_no_websockets(http):
    with pytest.raises(WebSocketDisconnect), http().websocket_connect("/probe"):
        pass


def blocking_hook(request):
    with pytest.raises(RuntimeError, match="no running event loop"):
        asyncio.get_running_loop()
    return User(request.state.user, ["operator"])


async def async_hook(request):
    return User(request.state.user, {"operator"})


@pytest.mark.parametrize("hook", [blocking_hook, async_hook])
def test_mounted_under_a_prefix_it_takes_the_hosts_user(runs, hook):
    host = FastAPI()
    host.mount("/ops/sagas", probed(runs, hook))

    @host.middleware("http")
    async def sign_in(request, call_next):
        request.state.user = "Grace"
        return await call_next(request)

    caller = Caller(host)
    page = caller.get("/ops/sagas/probe")
    assert "Path=/ops/sagas;" in page.headers["set-cookie"]
    links = re.findall(r'(?:href|action|src)="(/[^"]*)"', page.text)
    assert all(link.startswith("/ops/sagas/") for link in links)
    assert "color-scheme" in caller.get(links[0]).text
    assert caller.submit("/ops/sagas/probe").status_code == 200
    assert caller.post("/ops/sagas/api/probe", json={}).status_code == 200
    assert [name for name, _ in done] == ["Grace"] * 2


def test_a_hook_may_send_a_stranger_to_the_hosts_sign_in(runs):
    def hook(request):
        raise HTTPException(303, headers={"Location": "/login"})

    reply = Caller(probed(runs, hook), follow_redirects=False).get("/probe")
    assert (reply.status_code, reply.headers["location"]) == (303, "/login")


def test_a_hook_that_returns_anything_else_lets_nobody_in(runs):
    app = probed(runs, lambda request: True)
    with pytest.raises(TypeError, match="must return a sagas"):
        Caller(app).get("/probe")
    reply = Caller(app, raise_server_exceptions=False).post("/api/probe", json={})
    assert (reply.status_code, done) == (500, [])
    assert "content-security-policy" in reply.headers
