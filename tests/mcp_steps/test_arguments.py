import asyncio

import pytest

from sagas import Ctx, InvalidPlan, Menu, Plan, SagaError
from tests.mcp_steps.hosted import compensable, tool

SCHEMA = {
    "properties": {
        "title": {"type": "string", "minLength": 2, "description": "What it is called."},
        "seats": {"type": "integer", "maximum": 9},
        "price": {"type": ["number", "null"], "default": 5},
        "plan": {"enum": ["free", "paid"]},
        "guests": {"type": "array", "items": {"$ref": "#/$defs/guest"}},
        "tree": {"$ref": "#/$defs/tree"},
        "loose": {"$ref": "urn:example:absent"},
    },
    "required": ["title"],
    "$defs": {
        "guest": {"type": "object", "properties": {"age": {"type": "integer"}}},
        "tree": {"type": "object", "properties": {"next": {"$ref": "#/$defs/tree"}}},
    },
}


@pytest.fixture
def book(own):
    listed = tool("book", schema=SCHEMA, readOnlyHint=True)
    return own(listed.model_copy(update={"description": "Book a room."}))["book"]


def test_what_is_left_out_is_not_sent_unless_null_means_something_else(site, hosted, book):
    site.run(book, title="Tea", seats=None)
    site.run(book, title="Tea", price=None, tree={"next": {}}, loose=[1])
    assert [arguments for _, arguments in hosted.calls] == [
        {"title": "Tea", "price": 5},
        {"title": "Tea", "price": None, "tree": {"next": {}}, "loose": [1]},
    ]


def test_a_number_is_sent_as_it_was_given(site, hosted, book):
    site.run(book, title="Tea", price=2**60 + 1)
    assert hosted.calls[0][1]["price"] == 2**60 + 1


@pytest.mark.parametrize(
    ("args", "message"),
    [
        ({"title": None}, "not of type 'string'"),
        ({"seats": "3"}, "not of type 'integer'"),
        ({"seats": 10}, "maximum of 9"),
        ({"guests": [{"age": "old"}]}, "0: age: 'old'"),
    ],
)
def test_a_literal_is_held_against_the_schema(site, book, args, message):
    with pytest.raises(SagaError, match=message):
        site.saga(book, **{"title": "Tea", **args})


def test_a_value_that_breaks_the_schema_at_run_time_is_never_sent(site, hosted, book):
    @site.shop.saga("booking")
    def booking(plan: Plan, title: str) -> None:
        plan.do(book, title=title)

    assert site.harness.run(booking, "T").reason.code == "invalid_arguments"
    assert hosted.calls == []


def test_names_that_python_can_not_use_keep_their_own_on_the_wire(site, hosted, own):
    schema = {"properties": {"from": {}, "dry-run": {}, "dry_run": {}}, "required": ["result"]}
    mapping = {"a": "$.input.from", "b": "$.input.result", "c": "$.output.structuredContent.id"}
    step = own(tool("mail/send", compensable("undo", mapping), schema), tool("undo"))["mail/send"]
    site.run(step, from_=1, dry_run_=2, dry_run=3, result_=4, then_fail=True)
    assert step.name == "mail_send"
    assert hosted.calls == [
        ("mail/send", {"from": 1, "dry-run": 2, "dry_run": 3, "result": 4}),
        ("undo", {"a": 1, "b": 4, "c": 7}),
    ]


def test_a_menu_asks_by_the_input_schema(site, hosted, book):
    @site.shop.planner("booking")
    def booking(menu: Menu, _: int) -> None:
        asked = {"seats": menu.ask(ge=2), "plan": menu.ask(), "guests": menu.ask()}
        menu.offer(book, title=menu.ask(max_length=5), price=1, **asked)

    def proposal(**args):
        return {"steps": [{"step": "book", "args": {"title": "Tea", "seats": 2, **args}}]}

    shown = repr(booking.schema())
    for part in ("Book a room.", "What it is called.", "maximum: 9", "['free', 'paid']", "'age'"):
        assert part in shown
    for bad in ({"title": "T"}, {"title": "Too long"}, {"seats": 1}, {"seats": 10}, {"plan": "x"}):
        assert [f.code for f in booking.review(proposal(**bad), 0).findings] == ["invalid_argument"]
    site.harness.run(booking, 0, proposal=proposal(plan=None, guests=[{"age": 3}]))
    sent = {"title": "Tea", "seats": 2, "price": 1, "guests": [{"age": 3}]}
    assert hosted.calls == [("book", sent)]


def test_a_menu_can_not_ask_for_what_contains_itself(site, book):
    with pytest.raises(InvalidPlan, match="can't be described in the JSON Schema"):

        @site.shop.planner("booking")
        def booking(menu: Menu, _: int) -> None:
            menu.offer(book, title="Tea", tree=menu.ask())


def test_a_step_can_be_imported_and_awaited_inside_a_loop(hosted, directory):
    async def main():
        return await directory()["create_user"](Ctx(), name="Ada")

    assert asyncio.run(main())["structuredContent"] == hosted.ledger.users()[0]
