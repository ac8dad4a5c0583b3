import re

import pytest

from sagas import InvalidInput, Kind
from sagas.mcp.declarations import (
    EXTENSION,
    CompensateBlock,
    Compensation,
    Unmapped,
    classify,
    map_arguments,
    read_declarations,
)
from tests.mcp_steps.hosted import compensable, tool

READONLY, IRREVERSIBLE = {"reversibility": "readonly"}, {"reversibility": "irreversible"}
BAD_PATHS = [
    *("$", "$.input", "$.output", "$.key.a", "input.a", "$.input.", "$.input..a", " $.input.a"),
    *("$.input.a[0]", "$.input.*", "$.input.a-b", "$.input.1a", "$.input.é", "$.input.a\n"),
    *("literal", 7, None, {"nested": "$.input.a"}, ["$.input.a"]),
]
INVALID = [
    *((value, "the block") for value in ("readonly", [], None, 1)),
    ({}, "reversibility is missing"),
    *(({"reversibility": v}, "reversibility") for v in ("pivot", "undeclared", "READONLY", [], 1)),
    (READONLY | {"extra": 1}, "'extra'"),
    ({"reversibility": "compensable"}, "compensation is missing"),
    ({"reversibility": "compensable", "compensation": None}, "compensation must"),
    (IRREVERSIBLE | {"compensation": {"toolName": "undo"}}, "parameterMapping is missing"),
    (READONLY | {"compensation": {"parameterMapping": {}}}, "toolName is missing"),
    (compensable("undo", {}, extra=1), "'extra'"),
    *((compensable(name, {}), "toolName") for name in ("", 1, None)),
    *((compensable("undo", mapping), "parameterMapping") for mapping in ([], None, "$.input.a")),
    *((compensable("undo", {"id": path}), "'id' in compensation.param") for path in BAD_PATHS),
    *((compensable("undo", {}, timeoutMs=v), "timeoutMs") for v in (0, 1.5, "5", True, None)),
    *((compensable("undo", {}, maxRetries=v), "maxRetries") for v in (-1, 0.5, "1", False)),
    *((READONLY | {"sideEffectScope": v}, "sideEffectScope") for v in ("mail", [1], None)),
    *((READONLY | {"notes": v}, "notes") for v in (1, None, ["a"])),
]


def verdict(listed, declared=None, trusted=True):
    blocks = read_declarations({} if declared is None else {listed.name: declared})
    return classify(listed, {listed.name, "undo"}, blocks, trusted=trusted)


@pytest.mark.parametrize(("block", "field"), INVALID)
def test_an_invalid_block_is_refused_from_an_operator_and_undeclared_from_a_server(block, field):
    with pytest.raises(InvalidInput, match=f"'act'.*{re.escape(field)}"):
        read_declarations({"act": block})
    listed = tool("act", readOnlyHint=True).model_copy(update={"meta": {EXTENSION: block}})
    found = verdict(listed)
    assert (found.kind, found.compensation) == (Kind.UNDECLARED, None)
    assert field in found.reason


@pytest.mark.parametrize("value", [[], "act", None, {"": READONLY}, {1: READONLY}])
def test_declarations_are_an_object_of_names(value):
    with pytest.raises(InvalidInput, match=r"JSON object|name of a tool"):
        read_declarations(value)


def test_a_block_is_read_with_its_defaults_and_its_least_values():
    mapping = {"any name": "$.output._a.B_2"}
    full = compensable("undo", mapping, timeoutMs=1.0, maxRetries=0)
    blocks = read_declarations(
        {"bare": compensable("undo", {}), "full": full | {"sideEffectScope": ["db"], "notes": "n"}}
    )
    assert blocks == {
        "bare": CompensateBlock(Kind.COMPENSABLE, Compensation("undo", {}, 5000, 3)),
        "full": CompensateBlock(
            Kind.COMPENSABLE, Compensation("undo", mapping, 1, 0), ("db",), "n"
        ),
    }


@pytest.mark.parametrize("kind", ["readonly", "irreversible"])
def test_a_compensation_on_another_kind_goes_unused(kind):
    found = verdict(tool("act", compensable("absent", {}) | {"reversibility": kind}))
    assert (found.kind, found.compensation) == (kind, None)


@pytest.mark.parametrize(
    ("listed", "declared", "trusted", "expected"),
    [
        (tool("act", READONLY, readOnlyHint=True), IRREVERSIBLE, True, "irreversible declared"),
        (tool("act", {"bad": 1}), READONLY, True, "readonly declared"),
        (tool("act", IRREVERSIBLE, readOnlyHint=True), None, True, "irreversible block"),
        (tool("act", compensable("undo", {})), None, True, "compensable block"),
        (tool("act", readOnlyHint=True), None, True, "readonly annotation"),
        (tool("act", readOnlyHint=False, destructiveHint=False), None, True, "undeclared none"),
        (tool("act", destructiveHint=True), None, True, "undeclared none"),
        (tool("get_user"), None, True, "undeclared none"),
        (tool("act", compensable("absent", {}), readOnlyHint=True), None, True, "undeclared block"),
        (tool("act", READONLY), compensable("absent", {}), True, "undeclared declared"),
        (tool("act", READONLY, readOnlyHint=True), None, False, "undeclared none"),
        (tool("act", IRREVERSIBLE), compensable("undo", {}), False, "compensable declared"),
    ],
)
def test_the_first_word_that_applies_gives_the_kind(listed, declared, trusted, expected):
    found = verdict(listed, declared, trusted)
    assert f"{found.kind} {found.source}" == expected
    assert (found.compensation is not None) == (found.kind == "compensable")


def test_a_missing_undo_is_named():
    assert "'absent'" in verdict(tool("act", compensable("absent", {}))).reason


def test_only_a_trusted_hint_makes_a_tool_idempotent():
    hinted = tool("act", IRREVERSIBLE, idempotentHint=True)
    assert verdict(hinted).idempotent
    assert not verdict(hinted, IRREVERSIBLE, trusted=False).idempotent
    assert not verdict(tool("act", IRREVERSIBLE)).idempotent


def test_a_path_may_end_on_any_value_and_nothing_else_is_passed():
    mapping = {"a": "$.input.none", "b": "$.output.content", "c": "$.output.structuredContent.x"}
    result = {"content": [1], "structuredContent": {"x": {"y": False}}}
    mapped = map_arguments(mapping, {"none": None, "unmapped": 1}, result)
    assert mapped == {"a": None, "b": [1], "c": {"y": False}}


@pytest.mark.parametrize(
    "path", ["$.input.b", "$.input.a.upper", "$.output.content.text", "$.output.id", "$.input"]
)
def test_a_path_that_finds_nothing_is_named(path):
    with pytest.raises(Unmapped, match=re.escape(path)):
        map_arguments({"id": path}, {"a": "text"}, {"content": [{"text": "t"}]})
