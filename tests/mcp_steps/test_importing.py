import json
import subprocess
import sys

import pytest

from sagas import InvalidPlan, Plan, RetryPolicy
from tests.mcp_steps.hosted import compensable, tool

NO_SERVER = ["no-such-mcp-server"]
LOCAL = "http://127.0.0.1/mcp"
READONLY, IRREVERSIBLE = {"reversibility": "readonly"}, {"reversibility": "irreversible"}


def declared(step):
    return step._definition.declaration


def test_every_page_is_read_and_named_under_the_prefix(directory):
    assert {s.name: declared(s).kind for s in directory(prefix="crm.").values()} == {
        "crm.create_user": "compensable",
        "crm.delete_user": "compensable",
        "crm.restore_user": "compensable",
        "crm.list_users": "readonly",
        "crm.send_email": "irreversible",
    }


def test_an_undo_need_not_be_among_the_chosen_tools(site, hosted):
    steps = site.shop.mcp(hosted.url, tools=["create_user"])
    assert list(steps) == ["create_user"]
    site.run(steps["create_user"], name="Ada", then_fail=True)
    assert hosted.effects() == ["create_user", "delete_user"]


def test_an_untrusted_server_has_only_what_a_file_declares(directory, tmp_path):
    (tmp_path / "tools.json").write_text(json.dumps({"list_users": READONLY}))
    steps = directory(untrusted=True, declare=tmp_path / "tools.json")
    assert declared(steps.pop("list_users")).kind == "readonly"
    assert {declared(step).kind for step in steps.values()} == {"undeclared"}


def test_the_usual_options_reach_the_steps_and_their_undos(directory):
    step = directory(
        queue="crm",
        timeout=7,
        settle=2,
        key_ttl=60,
        connect_timeout=100,
        retry=RetryPolicy(times=5),
        rate_limit="9/s",
        title="the CRM",
        scope=["crm"],
        undo={"on_failure": "continue", "retry": RetryPolicy(times=8)},
    )["create_user"]
    do, undo = declared(step).do, declared(step).undo
    assert (do.queue, do.timeout, do.settle, do.key_ttl) == ("crm", 107_000, 2000, 60_000)
    assert (do.retries, do.title, declared(step).scope) == (5, "the CRM", ("directory", "crm"))
    assert (undo.queue, undo.timeout, undo.retries) == ("crm", 105_000, 8)
    assert (undo.on_failure, next(step._definition.tasks()).rate_limit) == ("continue", "9/s")


@pytest.mark.parametrize(
    ("approval", "asking"),
    [
        ("always", {"send_email"}),
        ({"send_email": "never", "delete_user": "always"}, {"delete_user"}),
    ],
)
def test_one_approval_covers_irreversible_tools_and_a_dict_any(directory, approval, asking):
    steps = directory(approval=approval)
    assert {name for name, step in steps.items() if declared(step).approval == "always"} == asking


def test_an_approval_rule_can_be_promised_and_then_attached(site, hosted, directory):
    send = directory(approval="rule")["send_email"]
    with pytest.raises(InvalidPlan, match="must say when it needs approval"):
        site.run(send, to="ada", body="Hi")

    @send.approval()
    def is_to_all(to: str) -> bool:
        return to == "all"

    assert site.run(send, to="all", body="Hi").status == "awaiting_approval"
    assert site.run(send, to="ada", body="Hi").status == "completed"
    assert hosted.effects() == ["send_email"]


@pytest.mark.parametrize(
    ("server", "options", "message"),
    [
        ("python server.py", {}, "Give a command as a list"),
        ("http://ada:secret@127.0.0.1/", {}, "holds credentials"),
        ([], {}, "a URL, or a command"),
        (["python", 3], {}, "a URL, or a command"),
        (LOCAL, {"env": {}}, "env applies only to a command"),
        (LOCAL, {"headers": {"A": "secret"}}, "headers: it takes the name of a Celery setting"),
        (NO_SERVER, {"headers": "h"}, "headers applies only to a URL"),
        (NO_SERVER, {"env": {"A": 1}}, "env takes"),
        (NO_SERVER, {"cwd": "no-such-folder"}, "cwd takes a folder"),
        (NO_SERVER, {"connect_timeout": 0}, "connect_timeout must be above zero"),
        (NO_SERVER, {"timeout": "5"}, "timeout takes seconds"),
        (NO_SERVER, {"idempotent": True}, "idempotentHint"),
        (NO_SERVER, {"accepts": 60}, "no key to answer with"),
        (NO_SERVER, {"undo": {"marks_call": True}}, "no code of yours"),
        (NO_SERVER, {"undo": {"when_unknown": True}}, "undo can't take when_unknown"),
        (NO_SERVER, {"undo": "delete"}, "undo takes a dict"),
        (NO_SERVER, {"prefx": "a"}, "Did you mean 'prefix'"),
        (NO_SERVER, {"prefix": "a b"}, "can't be a prefix"),
        (NO_SERVER, {"tools": "act"}, "tools takes a list"),
        (NO_SERVER, {"untrusted": "yes"}, "untrusted takes"),
        (NO_SERVER, {"approval": {"act": True}}, "approval takes"),
        (NO_SERVER, {"declare": "absent.json"}, "absent.json can't be read"),
        (NO_SERVER, {"declare": sys.executable}, "is not JSON"),
        (NO_SERVER, {"declare": {"act": {}}}, "'act' is invalid: reversibility is missing"),
        (NO_SERVER, {}, "there is no program 'no-such-mcp-server'"),
    ],
)
def test_a_bad_option_is_named_before_a_server_is_reached(site, server, options, message):
    with pytest.raises(InvalidPlan, match=message) as raised:
        site.shop.mcp(server, **options)
    assert "secret" not in str(raised.value)


@pytest.mark.parametrize(
    ("second", "options", "message"),
    [
        (tool("send", IRREVERSIBLE), {}, "'send': it can't be undone"),
        (tool("send"), {"tools": ["sned"]}, "server lacks. Did you mean 'send'"),
        (tool("send"), {"declare": {"sned": READONLY}}, "declare names 'sned'"),
        (tool("send"), {"approval": {"sned": "never"}}, "approval names 'sned'"),
        (tool("send"), {"approval": {"send": "never"}}, "always needs approval"),
        (tool("b", compensable("b", {})), {"approval": {"b": "rule"}}, "for irreversible tools"),
        (tool("check"), {}, 'already a step "check". Use prefix='),
        (tool("a/b"), {}, 'already a step "a_b"'),
        (tool("a_b", READONLY), {}, "two tools named 'a_b'"),
        (tool("odd", schema={"properties": {"a": {"type": 3}}}), {}, "'odd': its input schema"),
    ],
)
def test_a_mistake_in_one_tool_imports_none(site, own, second, options, message):
    with pytest.raises(InvalidPlan, match=message):
        own(tool("a_b"), second, **options)
    assert list(site.shop._definitions) == ["check"]


def test_a_listing_that_is_empty_endless_or_refused_is_an_error(hosted, own):
    with pytest.raises(InvalidPlan, match="it has no tools"):
        own()
    hosted.cursor = "again"
    with pytest.raises(InvalidPlan, match="gave the same page cursor twice"):
        own(tool("act"))
    hosted.replies = {"server/discover": [(401, "")], "initialize": [(401, "")]}
    with pytest.raises(InvalidPlan, match="HTTP 401"):
        own(tool("act"))


def test_an_undeclared_tool_takes_no_remedy(own):
    with pytest.raises(InvalidPlan, match="is undeclared"):
        own(tool("odd"))["odd"].remedy()


def test_a_wrong_argument_is_an_error_when_the_saga_is_defined(site, directory):
    create = directory()["create_user"]
    with pytest.raises(InvalidPlan, match='Did you mean "name"'):

        @site.shop.saga("typo")
        def typo(plan: Plan, name: str) -> None:
            plan.do(create, nmae=name)


def test_the_sdk_is_not_imported_until_needed_and_its_absence_is_explained():
    code = (
        "import sys, celery, sagas\n"
        "shop = sagas.Sagas(celery.Celery())\n"
        "assert not {'mcp', 'mcp_types'} & set(sys.modules)\n"
        "sys.modules['mcp'] = None\n"
        "shop.mcp(['server'])"
    )
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert done.stderr.endswith('need the MCP SDK: pip install "celery-sagas[mcp]".\n')
