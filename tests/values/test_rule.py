"""A step gets exactly what was given, or the value is refused."""

import base64
import itertools
import json
import sys
from collections import defaultdict
from dataclasses import dataclass, field
from datetime import UTC, date, datetime, timedelta, tzinfo
from decimal import Decimal
from enum import StrEnum
from pathlib import PurePosixPath
from typing import Annotated, Any, Literal
from zoneinfo import ZoneInfo

import pytest
from pydantic import (
    AliasChoices,
    Base64Bytes,
    BaseModel,
    ConfigDict,
    Field,
    PlainSerializer,
    PrivateAttr,
    SecretStr,
    computed_field,
    create_model,
    field_serializer,
    field_validator,
)
from pydantic.alias_generators import to_camel
from typing_extensions import TypedDict

from sagas import Conflict, InvalidInput, InvalidPlan, Run
from sagas.admin.runs import send_signal
from sagas.api.backend import Backend
from sagas.authoring.values.codec import Codec
from sagas.testing import Harness
from tests.values.judge import observed
from tests.values.rig import annotate, define, maker, new_shop, taker

PDF = b"%PDF-\xe2\xe3\x00\xff"
AUTUMN = datetime(2027, 10, 31, 2, 30, fold=1, tzinfo=ZoneInfo("Europe/Berlin"))
Money = Annotated[Decimal, PlainSerializer(lambda amount: f"{amount}")]
Status = StrEnum("Status", {"OK": "ok"})


class Patch(BaseModel):
    name: str | None = None
    email: str | None = None
    at: datetime | None = None


class Price(BaseModel):
    euros: int
    at: datetime | None = None

    @field_serializer("euros")
    def as_cents(self, euros):
        return f"{euros * 100}"

    @field_validator("euros", mode="before")
    @classmethod
    def from_cents(cls, given):
        return int(given) // 100 if isinstance(given, str) else given


class Label(BaseModel):
    model_config = ConfigDict(ser_json_bytes="base64", val_json_bytes="base64")
    data: bytes


class Wrapped(BaseModel):
    data: Base64Bytes
    fee: Money = Decimal("1.50")


class Parsed(BaseModel):
    on: date | str
    _parse = field_validator("on")(lambda text: date.fromisoformat(str(text)))


class Verdict(BaseModel, alias_generator=to_camel):
    refund_cents: int = 0


class Charge(BaseModel):
    amount: int
    note: str = ""


class Refund(BaseModel):
    amount: int
    note: str = ""


class Computed(BaseModel, extra="forbid", strict=True):
    at: datetime
    path: PurePosixPath

    @computed_field
    def year(self) -> int:
        return self.at.year


class Cached(BaseModel):
    _region: str = PrivateAttr("default")


class Hidden(BaseModel):
    password: str = Field(default="", exclude=True)


class Masked(BaseModel):
    card: Annotated[str, PlainSerializer(lambda card: card[-4:])]


@dataclass
class Total:
    net: int
    gross: int = field(init=False)

    def __post_init__(self):
        self.gross = self.net * 2


class Moving(tzinfo):
    def utcoffset(self, moment):
        return moment and timedelta(hours=moment.month)


class Text(str):
    pass


def changed(value, **attributes):
    for name, each in attributes.items():
        setattr(value, name, each)
    return value


def passed(given, value, wanted, pick=lambda made: made):
    """What a step sees of an input, and of an output."""
    shop, seen = new_shop(), {}
    make = maker(shop, "make", given, value)
    first, second = (taker(shop, name, wanted, seen) for name in ("input", "output"))

    def flow(plan, given):
        plan.do(first, pick(given))
        plan.do(second, pick(plan.do(make)))

    report = Harness(shop).run(define(shop, flow, given), value)
    assert report.status == "completed", report.reason
    assert "$sagas." not in json.dumps(report.as_dict())
    assert observed(seen["input"]) == observed(seen["output"])
    return observed(seen["input"])


WRAPPED = Wrapped(data=base64.b64encode(PDF))


@pytest.mark.parametrize(
    ("value", "name", "wanted"),
    [
        (Price(euros=12), "euros", int),
        (Price(euros=12, at=AUTUMN), "euros", Any),
        (Price(euros=12, at=AUTUMN), "at", Any),
        (Label(data=PDF), "data", bytes),
        (WRAPPED, "data", bytes),
        (WRAPPED, "data", Base64Bytes),
        (WRAPPED, "fee", Money | None),
        (WRAPPED, "fee", Decimal),
        (Parsed(on="2030-01-02"), "on", date | str),
    ],
)
def test_a_field_arrives_as_it_was_and_not_as_it_was_written(value, name, wanted):
    seen = passed(type(value), value, wanted, lambda made: getattr(made, name))
    assert seen == observed(getattr(value, name))


def test_what_a_serializer_hides_is_stored_only_if_the_plan_picks_it():
    codec = Codec(Price, "it")
    for value in (Price(euros=12), Price(euros=12, at=AUTUMN)):
        assert b'"euros":"1200"' in codec.to_json(value)
        assert b'"euros":12' not in codec.to_json(value)


@pytest.mark.parametrize(
    ("given", "value", "wanted"),
    [
        (Decimal, Decimal("10.0"), Any),
        (Decimal, Decimal(10), int | str | Decimal),
        (list[Decimal], [Decimal(10)], list),
        (dict[str, tuple[date, ...]], {"a": (date(2030, 1, 2),)}, Any),
        (bytes, PDF, bytes),
        (Refund, Refund(amount=1), Charge | Refund),
        (Patch, Patch(name="Grace"), Patch | None),
        (Computed, Computed(at=AUTUMN, path=PurePosixPath("/a")), Computed),
        (Total, changed(Total(1), gross=5), Total),
    ],
)
def test_a_value_keeps_its_class_in_a_wider_annotation(given, value, wanted):
    assert passed(given, value, wanted) == observed(value)


def test_a_branch_tells_which_of_two_like_classes_it_returned():
    shop, seen = new_shop(), {}
    take = taker(shop, "take", Charge | Refund, seen)
    charge, refund = (maker(shop, c.__name__, c, c(amount=1)) for c in (Charge, Refund))

    def flow(plan, given):
        plan.do(take, plan.choose(given, lambda: plan.do(charge), lambda: plan.do(refund)))

    Harness(shop).run(define(shop, flow, bool), False)
    assert type(seen["take"]) is Refund


@pytest.mark.parametrize(
    ("given", "value", "wanted", "parsed"),
    [
        (dict, {"refundCents": 700, "more": 1}, Verdict, Verdict(refundCents=700)),
        (list[dict], [{"amount": 1, "more": 1}], list[Charge], [Charge(amount=1)]),
        (str, "1.50", Decimal, Decimal("1.50")),
        (int, 3, float, 3.0),
    ],
)
def test_plain_data_is_parsed_by_the_annotation_that_takes_it(given, value, wanted, parsed):
    assert passed(given, value, wanted) == observed(parsed)


@pytest.mark.parametrize(
    ("given", "wanted"),
    [
        (int, str),
        (int, bool),
        (Decimal, float),
        (Decimal | None, str | None),
        (datetime, date),
        (bytes, str),
        (list[int], list[str]),
        (dict[int, str], dict),
        (tuple[int, int], tuple[int, int, int]),
        (Literal["a"], Literal["b"]),
        (Charge, Refund),
        (Charge, dict),
        (list[Charge], Any),
        (Status, Any),
        (PurePosixPath, Any),
        (Base64Bytes, bytes),
        (TypedDict("Row", {"amount": Decimal, "count": int}), dict),
    ],
)
def test_a_type_that_would_change_or_never_fit_is_refused_at_its_line(given, wanted):
    shop = new_shop()
    take = taker(shop, "take", wanted, {})
    with pytest.raises(InvalidPlan, match=r'(?s)argument "x" of step "take".*plan\.do\(take, gi'):
        define(shop, lambda plan, given: plan.do(take, given), given)


@pytest.mark.parametrize(
    ("given", "value", "says"),
    [
        (Cached, changed(Cached(), _region="eu"), 'private attribute "_region"'),
        (Total, changed(Total(1), region="eu"), 'private attribute "region"'),
        (Hidden, Hidden(password="hunter2"), "excluded"),
        (Masked, Masked(card="4242424242424242"), "serializer"),
        (datetime, datetime(2030, 1, 2, tzinfo=Moving()), "ZoneInfo"),
        (Any, [Text("a")], "this Text comes back as a different str"),
        (Any, {"a": Status.OK}, "Status"),
        (Any, defaultdict(list), "defaultdict"),
        (list[int], (1 // 0 for _ in "a"), "raised ZeroDivisionError"),
        (Any, {"$sagas.type": "decimal", "value": "1"}, "reserved"),
    ],
)
def test_an_output_that_would_change_has_landed_and_calls_a_person(given, value, says):
    shop, seen = new_shop(), {}
    make = shop.irreversible("make", approval="never")(annotate(lambda ctx: value, return_=given))
    take = taker(shop, "take", given, seen)
    saga = define(shop, lambda plan, given: plan.do(take, plan.do(make)))
    report = Harness(shop).run(saga, None)
    assert (report.status, report.standing, seen) == ("needs_human", ["make"], {})
    assert says in report.reason.text
    assert "hunter2" not in report.reason.text


@pytest.mark.parametrize(("value", "wanted"), [(Decimal("0.1"), float), (2**53 + 1, float)])
def test_a_loss_that_no_type_showed_stops_the_step_before_it_runs(value, wanted):
    shop, seen = new_shop(), {}
    take = taker(shop, "take", wanted, seen)
    report = Harness(shop).run(define(shop, lambda plan, given: plan.do(take, given)), value)
    assert (report.reason.code, seen) == ("invalid_arguments", {})


@pytest.mark.parametrize("door", ["from_python", "from_given"])
def test_no_door_rounds_a_number_to_a_float(door):
    take = getattr(Codec(dict[str, list[float]], "it"), door)
    assert take({"a": [3, Decimal("0.1")]}) == {"a": [3.0, 0.1]}
    for number in (2**53 + 1, Decimal("12345678901234567.89")):
        with pytest.raises(InvalidInput, match="no float equals"):
            take({"a": [number]})


def test_text_stays_text_at_a_door_whose_union_could_parse_it():
    assert Codec(bytes | str, "it").from_given("a") == "a"


class Once:
    def __init__(self):
        self.items = iter([1, 2])

    def __iter__(self):
        return self.items


class Endless:
    def __iter__(self):
        return itertools.count()


@pytest.mark.parametrize(
    "make",
    [
        itertools.count,
        lambda: itertools.repeat("x" * 10**6),
        lambda: range(10**9),
        lambda: range(10**30),
        lambda: ["x" * 10**6] * 5_000,
        lambda: [dict.fromkeys(["x" * 10**6])] * 5_000,
        lambda: [range(10**6)] * 1_000,
        lambda: [itertools.count()],
        Endless,
    ],
)
def test_an_endless_or_huge_input_is_refused_before_it_is_expanded(make):
    shop = new_shop()
    take = taker(shop, "take", list, {})
    saga = define(shop, lambda plan, given: plan.do(take, given), list)
    with pytest.raises(InvalidInput, match=r"limit is 1 MiB|may be endless"):
        Harness(shop).run(saga, make())


def test_an_iterable_that_measuring_would_use_up_is_refused():
    with pytest.raises(InvalidInput, match="only once"):
        Codec(list[int], "it").from_python(Once())


def test_a_short_iterator_is_taken_as_a_list():
    assert Codec(list[int], "it").from_python(n for n in range(3)) == [0, 1, 2]


@pytest.mark.parametrize("door", ["app", "client", "command line"])
@pytest.mark.parametrize("way", ["signal", "resolve"])
def test_every_door_keeps_unset_fields_zones_and_aliases(door, way):
    shop, seen = new_shop(), {}
    given = {"name": "Grace"} if door == "command line" else Patch(name="Grace", at=AUTUMN)
    lost, verdict = (
        shop.irreversible(name, approval="never")(annotate(lambda ctx: 1 / 0, return_=kind))
        for name, kind in (("lost", Patch), ("verdict", Verdict))
    )
    take, pay = taker(shop, "take", Patch, seen), taker(shop, "pay", Verdict, seen)

    def flow(plan, given):
        plan.do(take, plan.wait_for("news", Patch, timeout=9) if way == "signal" else plan.do(lost))
        plan.do(pay, plan.do(verdict))

    saga = define(shop, flow)
    with Harness(shop) as harness:
        run = saga.start(None)
        if door == "client":
            run = Run(Backend(run._backend.engine), run.id, None)
        harness.advance(1)
        if way == "resolve":
            run.resolve("lost", landed=True, output=given)
        elif door == "command line":
            send_signal(run, "news", given, None, {})
        else:
            run.signal("news", given)
        harness.advance(1)
        run.resolve("verdict", landed=True, output={"refundCents": 700})
        harness.advance(1)
    assert observed(seen["take"]) == observed(Patch.model_validate(given))
    assert seen["pay"].refund_cents == 700


def test_a_stored_name_imports_nothing_and_no_door_takes_a_note():
    note = {"$sagas.type": "antigravity:Hold", "value": {"amount": 1}}
    assert Codec(Charge, "it").from_json(json.dumps(note).encode()) == Charge(amount=1)
    with pytest.raises(InvalidInput, match="Annotate it as a Hold"):
        Codec(Any, "it").from_json(json.dumps(note).encode())
    assert "antigravity" not in sys.modules
    with pytest.raises(InvalidInput, match="reserved"):
        Codec(Charge, "it").from_given(note)


def test_a_subclass_that_the_worker_lacks_is_refused_and_not_cut_down():
    note = {"$sagas.type": "elsewhere:Regional", "value": {"amount": 1, "note": "", "region": "eu"}}
    with pytest.raises(InvalidInput, match='"region", which a Charge would drop'):
        Codec(Charge, "it").from_json(json.dumps(note).encode())


@pytest.mark.parametrize("at", [None, AUTUMN])
def test_a_renamed_field_is_read_by_its_alias_and_never_as_its_default(at):
    def read(**fields):
        cls = create_model("Credit", at=(datetime | None, ...), **fields)
        return Codec(list[cls], "it").from_json(stored)[0].model_dump(exclude={"at"})

    old = create_model("Credit", at=(datetime | None, ...), cents=(int, 0))
    stored = Codec(list[old], "it").to_json([old(at=at, cents=700)])
    with pytest.raises(InvalidInput, match=r'AliasChoices\("amount", "cents"\)'):
        read(amount=(int, 0))
    aliased = Field(0, validation_alias=AliasChoices("amount", "cents"))
    assert read(amount=(int, aliased)) == {"amount": 700}
    assert read(cents=(int, 0), added=(int, 1)) == {"cents": 700, "added": 1}
    assert read() == {}


@pytest.mark.parametrize(
    "value", [{"a": [1, 2.5, None, "é"]}, Charge(amount=1, note="n"), AUTUMN.astimezone(UTC)]
)
def test_an_ordinary_value_is_stored_as_pydantic_writes_it(value):
    codec = Codec(type(value), "it")
    assert codec.to_json(value) == codec._adapter.dump_json(value)


class Paid(BaseModel):
    card: SecretStr
    note: str = ""


@pytest.mark.parametrize(
    ("first", "same", "other"),
    [
        (Charge(amount=5), Charge(amount=5, note=""), Refund(amount=5)),
        (Paid(card="1"), Paid(card="1", note=""), Paid(card="2", note="")),
        ([Decimal(1)], [Decimal("1.0")], ["1e0"]),
        ([PDF], [PDF], [PDF[:-1] + b"\xfe"]),
    ],
)
def test_a_start_key_tells_classes_apart_and_takes_an_equal_input(first, same, other):
    shop = new_shop()
    step = maker(shop, "make", None, None)
    saga = define(shop, lambda plan, given: plan.do(step), Charge | Refund | Paid | list)
    with Harness(shop):
        assert saga.start(first, key="k") == saga.start(same, key="k")
        with pytest.raises(Conflict):
            saga.start(other, key="k")


@pytest.mark.parametrize("value", [PDF, Patch(at=AUTUMN)])
def test_a_result_is_exact_and_its_report_is_still_json(value):
    shop = new_shop()
    step = maker(shop, "make", type(value), value)
    saga = define(shop, lambda plan, given: plan.do(step), return_=type(value))
    report = Harness(shop).run(saga, None)
    assert observed(report.result) == observed(value)
    assert "$sagas." not in json.dumps(report.as_dict())
