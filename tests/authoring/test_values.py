from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta, timezone
from decimal import Decimal
from enum import Enum
from typing import Any, NewType
from uuid import UUID, uuid4

import msgspec
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import BaseModel, ConfigDict, Field, Secret, SecretBytes, SecretStr
from pydantic_core import to_json

from sagas import Catalogue, Ctx, InvalidInput, Operation
from sagas.authoring.values.codec import Codec, untyped_json
from sagas.core.secrets import same_start

MIB = 1024 * 1024
NOON = datetime(2030, 1, 1, 12, tzinfo=UTC)


class Size(Enum):
    BIG = 2


@dataclass(frozen=True)
class Box:
    size: Size
    note: str = ""


class Aliased(BaseModel):
    first: str = Field(alias="second")
    second: str = Field(validation_alias="in", serialization_alias="out")


class Strict(BaseModel):
    model_config = ConfigDict(strict=True, frozen=True)
    at: datetime
    total: Decimal
    pair: tuple[int, Size]


class Endless(BaseModel):
    model_config = ConfigDict(ser_json_inf_nan="constants")
    x: float


class Hidden(BaseModel):
    x: int = Field(default=0, exclude=True)


class Loose(BaseModel):
    x: Any


class Login(BaseModel):
    next: "Login | None" = None
    tokens: dict[str, list[SecretStr]]


@dataclass
class Vault:
    key: SecretBytes | None


STRICT = Strict(at=NOON, total=Decimal("1.10"), pair=(1, Size.BIG))


def through_a_step(annotation: Any, value: Any) -> Any:
    """As one step's output, and then as another's argument."""

    def step(ctx: Ctx, x: Any) -> Any:
        return x

    step.__annotations__ |= {"x": annotation, "return": annotation}
    definition = Catalogue().readonly("a")(step)._definition
    output = msgspec.json.decode(definition.record_output(Operation.DO, value))
    return definition.bind(Operation.DO, False, definition.record_args({"x": output}), None)(Ctx())


@pytest.mark.parametrize(
    ("annotation", "value"),
    [
        (Aliased, Aliased.model_validate({"second": "a", "in": "b"})),
        (Decimal, Decimal("0.10000000000000000000000000000010")),
        (datetime, NOON.replace(microsecond=1)),
        (datetime, NOON.replace(tzinfo=None)),
        (tuple[date, timedelta, UUID], (date(2030, 1, 2), timedelta(-1, 5), UUID(int=7))),
        (Box, Box(Size.BIG)),
        (set[int], {3, 1}),
        (frozenset[Strict], frozenset([STRICT])),
        (Strict, STRICT),
        (dict[int, bytes], {1: b"a"}),
        (int, -(2**200) - 1),
        (Any, Decimal(1)),
        (Any, {1: "a"}),
        (Any, {"n": [2**64 + 1, 0.1, [], {}, None, "\0é😀"]}),
    ],
)
def test_a_value_comes_back_equal_and_of_its_type(annotation: Any, value: Any) -> None:
    back = through_a_step(annotation, value)
    assert (back, type(back), to_json(back)) == (value, type(value), to_json(value))


@pytest.mark.parametrize(
    ("annotation", "value"),
    [
        (float, float("nan")),
        (float | None, float("nan")),
        (Any, [float("inf")]),
        (Endless, Endless(x=float("inf"))),
        (Decimal, Decimal("NaN")),
        pytest.param(int, 10**5000, id="5000-digits"),
        pytest.param(str, "\ud800", id="surrogate"),
        (Hidden, Hidden(x=1)),
        (Any, Size.BIG),
        (Any, Loose(x=1)),
        (Any, object()),
        (Strict, STRICT.model_copy(update={"total": "much"})),
    ],
)
def test_a_value_that_would_change_in_the_store_is_refused(annotation: Any, value: Any) -> None:
    with pytest.raises(InvalidInput, match='the output of step "a"'):
        through_a_step(annotation, value)


@pytest.mark.parametrize(
    ("annotation", "value"),
    [
        (SecretStr, SecretStr("hunter2")),
        (Secret[int], Secret[int](7)),
        (list[Login], [Login(tokens={"a": [SecretStr("x"), SecretStr("y")]})]),
        (Vault, Vault(SecretBytes(b"hunter2"))),
        (Vault, Vault(None)),
        (NewType("Token", SecretStr), SecretStr("")),
    ],
)
def test_a_declared_secret_comes_back_as_it_went_in(annotation: Any, value: Any) -> None:
    assert through_a_step(annotation, value) == value


@pytest.mark.parametrize(
    "wrap", [lambda s: s, lambda s: {"a": [s]}, lambda s: {s}, lambda s: [Loose(x=s)]]
)
def test_a_secret_is_refused_at_run_time_and_never_shown(wrap: Any) -> None:
    for store in (through_a_step, lambda _, value: untyped_json(value, "it")):
        with pytest.raises(InvalidInput, match="holds a secret") as caught:
            store(Any, wrap(SecretStr("hunter2")))
        assert "hunter2" not in str(caught.value)


def test_a_value_is_at_most_one_mebibyte_of_json() -> None:
    assert len(through_a_step(str, "x" * (MIB - 2))) == MIB - 2
    for text in ("x" * (MIB - 1), "é" * (MIB // 2)):
        with pytest.raises(InvalidInput, match="the limit is 1 MiB"):
            through_a_step(str, text)


def nest(depth: int, width: int = 1) -> Any:
    value: Any = 0
    for _ in range(depth):
        value = [value] * width
    return value


def test_a_value_is_at_most_64_deep() -> None:
    assert through_a_step(Any, nest(64)) == nest(64)
    assert through_a_step(Loose, Loose(x=nest(63))) == Loose(x=nest(63))
    cycle: list[Any] = []
    cycle.append(cycle)
    for value in (nest(65), nest(5000), Loose(x=nest(64)), cycle):
        with pytest.raises(InvalidInput, match="more than 64 deep"):
            through_a_step(Any, value)


def test_shared_parts_that_multiply_are_refused_without_being_expanded() -> None:
    with pytest.raises(InvalidInput, match="the limit is 1 MiB"):
        through_a_step(Any, nest(60, width=2))


class Cart(BaseModel):
    id: UUID = Field(default_factory=uuid4)
    total: Decimal = Decimal(0)
    at: datetime | None = None
    tags: set[int] = set()
    lines: list[str] = Field(default_factory=list)
    strict: frozenset[Strict] = frozenset()


class Start(str):
    """A fingerprint, compared as a start key compares it."""

    __hash__ = None

    def __eq__(self, other: Any) -> bool:
        return same_start(self, other)

    def __ne__(self, other: Any) -> bool:
        return not same_start(self, other)


def fingerprint(value: Any, saga: str = "s") -> Start:
    return Start(Codec(type(value), "it").fingerprint(value, saga, None))


@pytest.mark.parametrize(
    ("field", "one", "same", "other"),
    [
        ("total", "180", "180.00", "18"),
        ("at", NOON, NOON.astimezone(timezone(timedelta(hours=2))), NOON.replace(tzinfo=None)),
        ("tags", [0, 8], [8, 0], [0]),
        ("lines", ["a", "b"], ("a", "b"), ["b", "a"]),
        ("strict", [STRICT], [STRICT, STRICT], []),
    ],
)
def test_equal_inputs_share_a_fingerprint(field: str, one: Any, same: Any, other: Any) -> None:
    a, b, c = (fingerprint(Cart.model_validate({field: v})) for v in (one, same, other))
    assert a == b != c


def test_a_fingerprint_covers_the_saga_and_ignores_defaults() -> None:
    class Grown(Cart):
        gift: bool = False

    @dataclass
    class OldBox:
        size: Size

    assert fingerprint(Cart()) == fingerprint(Grown()) != fingerprint(Cart(), "other")
    assert fingerprint(Box(Size.BIG)) == fingerprint(OldBox(Size.BIG))


def test_a_default_changed_in_place_changes_the_fingerprint() -> None:
    listed, tagged = Cart(), Cart()
    listed.lines.append("a")
    tagged.tags.add(1)
    assert fingerprint(listed) == fingerprint(Cart(lines=["a"]))
    assert fingerprint(tagged) == fingerprint(Cart(tags={1}))


JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False),
    lambda inner: st.lists(inner | st.text()) | st.dictionaries(st.text(), inner),
    max_leaves=8,
)
CARTS = st.builds(
    Cart,
    total=st.decimals(allow_nan=False, allow_infinity=False),
    at=st.datetimes(timezones=st.sampled_from([None, UTC, timezone(timedelta(hours=-3))])),
    tags=st.sets(st.integers()),
    lines=st.lists(st.text()),
)


@settings(derandomize=True, database=None, deadline=None, max_examples=100)
@given(CARTS, JSON)
def test_any_model_and_any_json_survive_the_round_trip(cart: Cart, plain: Any) -> None:
    assert through_a_step(tuple[Cart, Any], (cart, plain)) == (cart, plain)
