"""What was read before a step, wherever a person looks or decides: the console and the terminal."""

import json

import pytest
from click.testing import CliRunner

from sagas import Before, Ctx, Plan, Rejected
from sagas.cli.main import main
from tests.api.processes import eventually
from tests.console.market import ONCE, Market
from tests.console.test_deciding import send, words
from tests.console.test_incidents import first

HOSTILE = "<script>alert(1)</script>\x1b[2J\u202e\r"
OLD = f"Lovelace {HOSTILE}"
NO_UNDO = f"files can't be deleted {HOSTILE}"


class Editor:
    def __init__(self, market):
        self.market, self.files, self.trouble = market, {"a": OLD}, None

        @market.shop.compensable("file.write", approval="always", settle=0, retry=ONCE)
        def write(ctx: Ctx, path: str) -> None:
            self.files[path] = "new"
            if self.trouble == "lose":
                raise ConnectionResetError

        @write.before()
        def read(ctx: Ctx, path: str) -> Before[str | None]:
            old = self.files.get(path)
            return Before(old, f"-{old}\n+new\n", None if old else NO_UNDO)

        @write.undo()
        def restore(ctx: Ctx, path: str, before: str | None) -> None:
            if self.files[path] != "new":
                raise Rejected("someone has changed it")
            self.files[path] = before

        @market.shop.saga("edit")
        def edit(plan: Plan, path: str) -> None:
            plan.do(write, path)

        self.edit = edit

    def ask(self, path):
        return self.market.settle(self.edit.start(path))

    def make(self, path):
        run = self.ask(path)
        run.approve(run.report().approvals[0].id)
        return self.market.settle(run)


@pytest.fixture
def editor(market):
    return Editor(market)


def terminal(market, *said):
    place = ("--store", market.url, "--namespace", market.namespace)
    done = CliRunner().invoke(main, [*place, *said], catch_exceptions=False)
    assert done.exit_code == 0, done.output
    assert not {"\x1b", "\u202e", "\r"} & {*done.output}
    return done.output


@pytest.mark.parametrize("command", ["show", "why", "incidents", "approve"])
def test_the_terminal_shows_the_diff_and_that_there_is_no_undo(market, http, editor, command):
    runs, incident = [editor.ask("a"), editor.ask("b")], first(http()).rpartition("/")[2]
    if command in ("show", "why"):
        shown = "".join(terminal(market, command, run.id) for run in runs)
    else:
        options = ("--incident", incident, "--dry-run") if command == "approve" else (incident,)
        shown = terminal(market, command, *options)
    lines = [line.strip() for line in shown.splitlines()]
    assert r"| -Lovelace <script>alert(1)</script>\u001b[2J\u202e\r" in lines
    assert lines.count("| +new") == 2
    assert shown.count("files can't be deleted") == 1


@pytest.mark.parametrize("where", ["", "/approve", "incident", "incident/approve"])
def test_each_page_shows_them_as_text(market, http, editor, where):
    runs, caller = [editor.ask("a"), editor.ask("b")], http(runs=market.client)
    paths = [f"/runs/{run.id}{where}" for run in runs]
    if where.startswith("incident"):
        paths = [where.replace("incident", first(caller))]
    pages = [caller.get(path) for path in paths]
    said = " ".join(map(words, pages))
    assert r"-Lovelace <script>alert(1)</script>\u001b[2J\u202e\r +new" in said
    assert said.count("This call can't be undone: files can't be deleted") == 1
    assert not any("<script>alert" in page.text for page in pages)


def test_the_api_gives_them_as_they_are(market, http, editor):
    run, caller = editor.ask("b"), http(runs=market.client)
    [request] = caller.get(f"/api/runs/{run.id}").json()["approvals"]
    [case] = caller.get(f"/api{first(caller)}").json()["samples"]
    for each in (request, case):
        assert (each["diff"], each["no_undo"]) == ("-None\n+new\n", NO_UNDO)
    assert {"diff", "no_undo", "before"} <= {
        name
        for schema in caller.get("/api/openapi.json").json()["components"]["schemas"].values()
        for name in schema.get("properties", ())
    }


def test_a_page_approves_only_the_diff_that_it_showed(market, http, editor):
    run, caller = editor.ask("a"), http()
    page = caller.get(f"/runs/{run.id}/approve")
    editor.files["a"] = "theirs"
    send(caller, page, action="approve")
    market.settle(run)
    send(caller, page, action="approve")
    assert "-theirs +new" in words(caller.get(f"/runs/{market.settle(run).id}/approve"))
    assert editor.files == {"a": "theirs"}


def test_the_recorded_state_is_shown_until_it_is_erased(market, http, editor):
    run, caller = editor.make("a"), http(runs=market.client)

    def views():
        pages = (caller.get(f"/runs/{run.id}"), caller.get(f"/api/runs/{run.id}"))
        printed = (terminal(market, command, run.id) for command in ("show", "history", "export"))
        return [*(page.text for page in pages), *printed]

    assert run.report().effects[0].before == Before(OLD, f"-{OLD}\n+new\n")
    assert json.loads(terminal(market, "show", run.id, "--json"))["effects"][0]["before"] == {
        "state": OLD,
        "diff": f"-{OLD}\n+new\n",
        "no_undo": None,
    }
    assert all("Lovelace" in each for each in views())
    assert run.redact().effects[0].before is None
    assert not any("Lovelace" in each for each in views())
    assert "Lovelace" not in repr(market.shop._store.load(run.id, None))
    assert run.verify() == []


@pytest.mark.parametrize("trouble", ["lose", "changed"])
def test_why_gives_the_state_to_whoever_must_check_or_restore_it(market, editor, trouble):
    editor.trouble = trouble
    run = editor.make("a")
    if trouble == "changed":
        editor.files["a"] = "theirs"
        run.undo()
    assert market.settle(run).summary().status == "needs_human"
    assert 'The state before file.write was "Lovelace' in terminal(market, "why", run.id)


def test_a_call_with_no_undo_still_says_why_once_it_stands(market, http, editor):
    run = editor.make("b")
    for shown in (terminal(market, "why", run.id), terminal(market, "show", run.id)):
        assert "files can't be deleted" in shown
    assert "before null" in " ".join(terminal(market, "show", run.id).split())
    assert "before: null no undo: files can't be deleted" in words(http().get(f"/runs/{run.id}"))


def test_the_catalogue_says_which_steps_read(http, editor):
    assert words(http().get("/catalogue")).count("reads the state before each call") == 1


def test_an_archived_run_is_undone_from_its_reading_and_then_erased(redis_url, tmp_path):
    market = Market(redis_url, archive=f"sqlite:///{tmp_path}/a.db", retention=0)
    backend, editor = market.shop._backend(), Editor(market)
    backend.archive.database.migrate()
    run = editor.make("a")

    def has_left_redis():
        backend.archive.tick(backend.engine)
        return backend.redis.tombstones.at(run.id)

    eventually(has_left_redis)
    assert run.report().effects[0].before.state == OLD
    run.undo()
    assert (market.settle(run).summary().status, editor.files) == ("compensated", {"a": OLD})
    assert b"Lovelace" in b"".join(path.read_bytes() for path in tmp_path.glob("a.db*"))
    run.redact()
    assert b"Lovelace" not in (tmp_path / "a.db").read_bytes()
    assert run.verify() == []
