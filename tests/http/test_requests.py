import asyncio
from decimal import Decimal

import pytest
from pydantic import BaseModel, Field

from sagas import Ctx, Kind, Menu
from tests.http.service import answer


class Line(BaseModel):
    unit_price: Decimal = Field(alias="unitPrice")


def test_the_body_is_the_validated_arguments_with_their_defaults(site, service):
    step = site.step(args={"lines": list[Line], "qty": (int, 1), "ctx": (str, Field("web"))})
    site.run(step, args={"lines": [Line(unitPrice="9.90")]})
    assert service.requests[0].body == {"lines": [{"unitPrice": "9.90"}], "qty": 1, "ctx": "web"}


def test_a_body_mixes_paths_and_fixed_values(site, service):
    fixed = {"n": 1, "no": None, "cost": "$5", "$.key": True}
    body = {"user": {"names": ["$.input.name"]}, "ref": "$.key", "rate": Decimal("0.10"), **fixed}
    site.run(site.step(body=body | {"texts": ["$$.input.name", "$$$.x"]}))
    [seen] = service.requests
    mapped = {"user": {"names": ["Ada"]}, "ref": seen.key, "rate": "0.10"}
    assert seen.body == {**mapped, **fixed, "texts": ["$.input.name", "$$.x"]}


def test_paths_use_the_names_that_the_service_does(site, service):
    service.script("/do", answer(200, [{"unitPrice": "2.50"}]))
    step = site.step(output=list[Line], undo_body={"back": "$.output[0].unitPrice"})
    assert site.run(step, then_fail=True).status == "compensated"
    assert service.to("/undo")[0].body == {"back": "2.50"}


@pytest.mark.parametrize("text", ["$.key", "$$.key", "{$.key}"])
def test_data_that_looks_like_a_path_stays_text(site, service, text):
    service.script("/do", answer(200, {"id": text}))
    site.run(site.step(undo_body=["$.input.name", "$.output.id"]), text, then_fail=True)
    assert [request.body for request in service.requests] == [{"name": text}, [text, text]]


@pytest.mark.parametrize("tags", [None, [], [{}], ["text"]])
def test_a_step_whose_path_finds_nothing_is_not_sent(site, service, tags):
    step = site.step(args={"tags": list | None}, body={"tag": "$.input.tags[0].id"})
    report = site.run(step, args={"tags": tags})
    assert (report.status, service.connections) == ("compensated", 0)
    assert "$.input.tags[0].id finds nothing" in report.reason.text


def test_an_undo_whose_path_finds_nothing_parks_and_is_not_remedied(site, service):
    step = site.step(undo_body={"id": "$.output.uid"}, remedy_url="/remedy")
    report = site.run(step, then_fail=True)
    assert (report.reason.code, service.paths) == ("compensation_failed", ["/do"])
    assert "$.output.uid finds nothing" in report.reason.text


@pytest.mark.parametrize(
    ("name", "sent"),
    [
        ("../a?b=c&d#e", "..%2Fa%3Fb%3Dc%26d%23e"),
        ("%2e%2e", "%252e%252e"),
        ("é \r\n+", "%C3%A9%20%0D%0A%2B"),
        ("{$.key}", "%7B%24.key%7D"),
    ],
)
def test_a_value_in_a_url_stays_data(site, service, name, sent):
    step = site.step(url="/u/{$.input.name}/x?q={$.input.name}", undo_url="/u/{$.output.id}")
    site.run(step, name, then_fail=True)
    assert service.paths == [f"/u/{sent}/x?q={sent}", "/u/u1"]


def test_numbers_and_flags_in_a_url_are_written_as_in_json(site, service):
    step = site.step(url="/{$.input.n}?on={$.input.on}", args={"n": int, "on": bool})
    site.run(step, args={"n": 7, "on": True})
    assert service.paths == ["/7?on=true"]


@pytest.mark.parametrize("name", ["", ".", "..", None, pytest.param("x" * 70_000, id="long")])
def test_a_value_that_cannot_be_in_a_url_is_not_sent(site, service, name):
    step = site.step(url="/u/{$.input.name}/x", args={"name": str | None})
    report = site.run(step, args={"name": name})
    assert (report.status, service.connections) == ("compensated", 0)
    assert "nothing was sent" in report.reason.text


def test_an_approval_rule_sees_typed_arguments_before_anything_is_sent(site, service):
    step = site.step(kind=Kind.PIVOT, args={"amount": Decimal}, scope=["bank"])

    @step.approval(role="finance")
    def is_large(amount: Decimal) -> bool:
        return amount > 150

    [request] = site.run(step, args={"amount": "180"}).approvals
    assert (request.role, service.paths) == ("finance", [])
    assert site.run(step, args={"amount": "20"}).status == "completed"


def test_a_session_gets_the_typed_output_and_can_undo(site, service):
    service.script("/do", answer(200, {"unitPrice": "2.50"}))
    step = site.step(output=Line)
    with site.harness, site.shop.session("chat") as session:
        assert session.do(step.named("first"), name="Ada") == Line(unitPrice="2.50")
        session.undo(last=1)
    assert service.ledger == ["/undo"]


def test_a_planner_offers_it_with_its_description(site, service):
    step = site.step(description="Make an account.")

    @site.shop.planner("signup")
    def signup(menu: Menu, _: int) -> None:
        menu.offer(step, name=menu.ask(max_length=9))

    assert "Make an account." in str(signup.schema())
    proposal = {"steps": [{"step": "user", "args": {"name": "$.key"}}]}
    assert site.harness.run(signup, 0, proposal=proposal).status == "completed"
    assert service.requests[0].body == {"name": "$.key"}


def test_the_ledger_agrees_with_the_report_whatever_happens(site, service):
    saga = site.saga(site.step(probe_url="/probe"), then_fail=True)
    ends = {
        (case.report.status, *service.ledger)
        for case in site.harness.explore(saga, "Ada", reset=service.applied.clear)
        if case.report.status != "needs_human"
    }
    assert ends == {("compensated",), ("compensated", "/do", "/undo")}


def test_it_can_be_called_directly(site, service):
    step = site.step(args={"name": str, "qty": (int, 2)})
    assert asyncio.run(step(Ctx(key="k"), name="Ada")) == {"id": "u1"}
    with pytest.raises(TypeError, match="name"):
        asyncio.run(step(Ctx()))
    assert [(seen.key, seen.body) for seen in service.requests] == [
        ("k", {"name": "Ada", "qty": 2})
    ]
