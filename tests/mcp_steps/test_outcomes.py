import pytest

from sagas import InvalidPlan, Plan, Refused, RetryPolicy
from tests.mcp_steps.hosted import Hosted, compensable, tool
from tests.support.dying_mcp import WAYS, dying_server

ONCE = RetryPolicy(times=0)
READONLY, IRREVERSIBLE = {"reversibility": "readonly"}, {"reversibility": "irreversible"}


@pytest.mark.parametrize("legacy", [False, True])
def test_an_error_reply_unwinds_newest_first_past_an_email(site, hosted, directory, legacy):
    hosted.legacy = legacy
    steps = directory(fails_cleanly=["restore_user"])

    @site.shop.saga("onboard")
    def onboard(plan: Plan, name: str) -> None:
        user = plan.do(steps["create_user"], name=name)
        plan.do(steps["send_email"], to=name, body="Hello")
        plan.do(steps["delete_user"], id=user["structuredContent"]["id"])
        plan.do(steps["restore_user"], id="u-9")

    report = site.harness.run(onboard, "Ada")
    assert hosted.effects() == [
        *("create_user", "send_email", "delete_user", "restore_user", "delete_user")
    ]
    assert hosted.ledger.users() == []
    assert (report.status, report.standing) == ("partly_compensated", ["send_email"])
    assert "There is no user u-9." in report.reason.text
    assert (b"mcp-session-id" in hosted.headers[0]) == legacy


@pytest.mark.parametrize("code", [-32603, -32602, -32601, -32000])
@pytest.mark.parametrize(("clean", "status"), [([], "needs_human"), (["act"], "compensated")])
def test_a_protocol_error_is_proof_only_from_a_tool_that_fails_cleanly(
    site, hosted, own, code, clean, status
):
    step = own(tool("act", IRREVERSIBLE), approval="never", fails_cleanly=clean)["act"]
    hosted.error = (code, "the disk is full")
    report = site.run(step)
    assert (report.status, len(hosted.calls)) == (status, 1)
    assert "the disk is full" in report.reason.text


def test_a_reads_error_is_a_rejection(site, hosted, directory):
    report = site.run(directory()["list_users"], fail="error")
    assert (report.status, len(hosted.calls)) == ("compensated", 1)


def test_an_undo_that_is_answered_with_an_error_is_in_doubt(site, hosted, directory):
    block = compensable("send_email", {"to": "$.input.name"})
    step = directory(declare={"create_user": block})["create_user"]
    report = site.run(step, name="Ada", then_fail=True)
    assert (report.reason.code, report.unknown) == ("unknown_outcome", ["create_user"])
    assert [name for name, _ in hosted.calls] == ["create_user", "send_email"]


@pytest.mark.parametrize(("path", "calls"), [("$.output.structuredContent.id", 1), (None, 2)])
def test_no_undo_is_mapped_from_a_repeats_result(site, hosted, own, path, calls):
    act = tool("act", compensable("undo", {"id": path} if path else {}), idempotentHint=True)
    step = own(act, tool("undo"), tools=["act"])["act"]
    site.harness.crash(step)
    report = site.run(step, then_fail=True)
    assert [name for name, _ in hosted.calls].count("act") == calls
    assert report.status == ("needs_human" if path else "compensated")
    if path:
        with (
            site.harness,
            pytest.raises(Refused, match="the first call's result, which its undo needs"),
        ):
            site.harness.get(report.run_id).retry("act")


@pytest.mark.parametrize(
    ("given", "cause"), [("create_user", "list of tools' names"), (["create"], "the server lacks")]
)
def test_a_wrong_fails_cleanly_is_refused(directory, given, cause):
    with pytest.raises(InvalidPlan, match=cause):
        directory(fails_cleanly=given)


def test_a_timeout_is_unknown_and_the_call_is_not_repeated(site, hosted, directory):
    report = site.run(directory(timeout=0.3)["create_user"], name="Ada", fail="hang")
    assert (report.reason.code, report.unknown) == ("unknown_outcome", ["create_user"])
    assert report.steps[0].attempts == 1
    assert "passed its timeout" in site.told(report)


@pytest.mark.parametrize("reply", [(502, "Bad Gateway"), (404, ""), (202, ""), (200, "{cut")])
def test_a_reply_that_is_not_the_servers_word_is_unknown(site, hosted, directory, reply):
    hosted.replies["tools/call"] = [reply]
    report = site.run(directory()["create_user"], name="Ada")
    assert (report.unknown, len(hosted.calls)) == (["create_user"], 1)


@pytest.mark.parametrize("status", [401, 429])
def test_a_call_that_was_turned_away_is_made_again(site, hosted, directory, status):
    hosted.replies["tools/call"] = [(status, "")]
    report = site.run(directory()["create_user"], name="Ada")
    assert (report.status, report.steps[0].attempts) == ("completed", 2)
    assert hosted.effects() == ["create_user"]


@pytest.mark.parametrize("way", WAYS)
def test_a_call_that_was_taken_is_unknown_whatever_is_turned_away_after_it(site, way):
    with dying_server(way) as (url, ledger):
        report = site.run(site.shop.mcp(url, approval="never")["send"])
    assert (ledger, report.status, report.unknown) == (["send"], "needs_human", ["send"])


def test_a_call_whose_second_round_is_turned_away_is_unknown(site, hosted, directory):
    more = '{"resultType": "input_required", "requestState": "half done"}'
    hosted.replies["tools/call"] = [(200, f'{{"jsonrpc": "2.0", "id": 2, "result": {more}}}')]
    hosted.replies["tools/call"].append((429, ""))
    report = site.run(directory()["create_user"], name="Ada")
    assert (report.unknown, len(hosted.calls)) == (["create_user"], 2)
    assert "took the call" in site.told(report)


def test_a_server_that_is_down_is_unavailable(site, tmp_path):
    with Hosted(tmp_path) as brief:
        steps = site.shop.mcp(brief.url, tools=["create_user"], retry=RetryPolicy(times=1))
    report = site.run(steps["create_user"], name="Ada")
    assert (report.status, report.unknown, report.steps[0].attempts) == ("compensated", [], 2)
    assert "could not be reached" in report.reason.text


@pytest.mark.parametrize(("untrusted", "calls"), [(False, 2), (True, 1)])
def test_only_a_believed_hint_repeats_a_call_in_doubt(site, hosted, own, untrusted, calls):
    options = {"declare": {"act": IRREVERSIBLE}, "approval": "never", "untrusted": untrusted}
    step = own(tool("act", idempotentHint=True), **options)["act"]
    site.harness.crash(step)
    assert site.run(step).status == ("needs_human" if untrusted else "completed")
    assert len(hosted.calls) == calls


@pytest.mark.parametrize(("hint", "tries"), [(True, 2), (False, 1)])
def test_an_undo_in_doubt_goes_by_its_own_tools_hint_and_max_retries(
    site, hosted, own, hint, tries
):
    act = tool("act", compensable("undo", {}, maxRetries=1), idempotentHint=True)
    steps = own(act, tool("undo", idempotentHint=hint), tools=["act"])
    hosted.replies["tools/call"] = [None, *[(502, "")] * 5]
    assert site.run(steps["act"], then_fail=True).status == "needs_human"
    assert hosted.calls == [("act", {}), *[("undo", {})] * tries]


def test_an_undo_is_cut_off_at_its_blocks_timeout(site, hosted, directory):
    block = compensable("list_users", {"fail": "$.input.name"}, timeoutMs=200, maxRetries=0)
    steps = directory(declare={"create_user": block}, connect_timeout=600)
    report = site.run(steps["create_user"], name="hang", then_fail=True)
    assert report.status == "needs_human"
    assert "passed its timeout" in site.told(report)


@pytest.mark.parametrize("path", ["$.output.structuredContent.key", "$.input.fail"])
def test_an_undo_that_does_not_resolve_is_never_sent(site, hosted, directory, path):
    steps = directory(declare={"create_user": compensable("delete_user", {"id": path})})
    report = site.run(steps["create_user"], name="Ada", then_fail=True)
    assert (report.status, report.reason.code) == ("needs_human", "compensation_failed")
    assert path in report.reason.text
    assert hosted.calls == [("create_user", {"name": "Ada"})]


def test_a_result_that_breaks_the_output_schema_has_still_landed(site, own):
    schema = {"type": "object", "required": ["other"]}
    step = own(tool("act", READONLY).model_copy(update={"output_schema": schema}))["act"]
    assert site.run(step).result["structuredContent"] == {"id": 7}


def test_an_undeclared_tool_asks_first_and_is_passed_by_unwinding(site, hosted, own):
    steps = own(tool("act", compensable("odd", {})), tool("odd"), approval="never")

    @site.shop.saga("both")
    def both(plan: Plan, _: int) -> None:
        plan.do(steps["act"])
        plan.do(steps["odd"])
        plan.do(site.check)

    asked = site.harness.run(both, 0)
    assert (asked.status, hosted.calls) == ("awaiting_approval", [("act", {})])
    assert asked.approvals[0].impact.irreversible == ["odd"]
    hosted.calls.clear()
    report = site.harness.run(both, 0, approve=True)
    assert (report.status, report.standing) == ("partly_compensated", ["odd"])
    assert [name for name, _ in hosted.calls] == ["act", "odd", "odd"]


def test_the_core_asks_about_an_undeclared_tool_whatever_is_declared(site, hosted, own):
    step = own(tool("odd"))["odd"]
    step._definition.redeclare(approval="never")
    assert (site.run(step).status, hosted.calls) == ("awaiting_approval", [])


def test_a_header_that_an_error_cuts_short_is_not_recorded(site, hosted, directory):
    site.app.conf.crm_headers = {"Authorization": "Bearer mk_Zq81xLw0Rt55vNc2Hs7"}
    step = directory(headers="crm_headers", retry=ONCE)["delete_user"]
    quoting = '{"jsonrpc": "2.0", "id": 1, "error": {"code": 1, "message": "no mk_Zq81xLw0Rt"}}'
    hosted.replies["tools/call"] = [(400, quoting)]
    report = site.run(step, id="u-1")
    assert ("no ***" in report.reason.text, "Zq81xL" in site.told(report)) == (True, False)


def test_headers_are_read_for_each_call_and_never_recorded(site, hosted, directory):
    site.app.conf.crm_headers = {"Authorization": "Bearer first-token"}
    step = directory(headers="crm_headers", retry=ONCE)["delete_user"]
    site.app.conf.crm_headers = {"Authorization": "Bearer second-token"}
    quoting = '{"jsonrpc": "2.0", "id": 1, "error": {"code": 1, "message": "no second-token"}}'
    hosted.replies["tools/call"] = [(400, quoting)]
    report = site.run(step, id="u-1")
    assert hosted.headers[0][b"authorization"] == b"Bearer second-token"
    assert "no ***" in report.reason.text
    assert "second-token" not in site.told(report)


def test_a_session_does_and_undoes_a_tool(site, hosted, directory):
    create = directory()["create_user"]
    with site.harness, site.shop.session("chat") as session:
        assert session.do(create, name="Ada")["structuredContent"]["id"] == "u-1"
        session.do(create, name="Bob")
        session.undo(last=1)
    assert hosted.ledger.users() == [{"id": "u-1", "name": "Ada"}]
