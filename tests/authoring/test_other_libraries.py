"""Values that come from a provider, a database or a frozen clock."""

import datetime
import re
from collections.abc import Iterator
from typing import Any
from zoneinfo import ZoneInfo

import pytest
import sqlmodel
from pydantic import BaseModel

from sagas import Conflict, InvalidInput, Plan, Sagas
from sagas.core.plan import RunPlan
from sagas.testing import Harness
from tests.values.rig import define, maker, taker


class Reply(BaseModel):
    id: str
    cents: int = 0


class Table(sqlmodel.SQLModel, registry=sqlmodel.main.registry()):
    pass


class Invoice(Table, table=True):
    id: int | None = sqlmodel.Field(default=None, primary_key=True)
    cents: int


@pytest.fixture
def database() -> Iterator[sqlmodel.Session]:
    engine = sqlmodel.create_engine("sqlite://")
    Table.metadata.create_all(engine)
    with sqlmodel.Session(engine) as session:
        yield session
    engine.dispose()


def passing_on(shop: Sagas, wanted: Any, seen: dict[str, Any]) -> Any:
    take = taker(shop, "take", wanted, seen)
    return define(shop, lambda plan, given: plan.do(take, given), wanted)


def test_a_start_key_tells_loaded_rows_apart(shop: Sagas, database: sqlmodel.Session) -> None:
    database.add_all([Invoice(cents=5), Invoice(cents=700)])
    database.commit()
    database.expunge_all()
    saga = passing_on(shop, Invoice, {})
    with Harness(shop):
        first = saga.start(database.get(Invoice, 1), key="k")
        assert saga.start(Invoice(id=1, cents=5), key="k").id == first.id
        with pytest.raises(Conflict):
            saga.start(database.get(Invoice, 2), key="k")


def test_an_expired_row_is_refused_with_the_way_out(
    shop: Sagas, database: sqlmodel.Session
) -> None:
    database.add(row := Invoice(cents=5))
    database.commit()
    saga = passing_on(shop, Invoice, {})
    with Harness(shop), pytest.raises(InvalidInput, match="refresh it after the commit"):
        saga.start(row)


@pytest.mark.parametrize("wanted", [list[datetime.datetime], Any])
def test_a_time_of_freezeguns_class_counts_as_a_datetime(shop: Sagas, wanted: Any) -> None:
    frozen = type("FakeDatetime", (datetime.datetime,), {"__module__": "freezegun.api"})
    seen: dict[str, Any] = {}
    saga, paris = passing_on(shop, wanted, seen), ZoneInfo("Europe/Paris")
    Harness(shop).run(saga, [frozen(2027, 1, 1), frozen(2027, 1, 1, 1, tzinfo=paris)])
    assert [(each.hour, each.tzinfo) for each in seen["take"]] == [(0, None), (1, paris)]


@pytest.mark.parametrize("nested", [False, True])
def test_a_stored_plan_without_kinds_gives_a_reply_to_a_model(
    shop: Sagas, nested: bool, monkeypatch: pytest.MonkeyPatch
) -> None:
    seen: dict[str, Any] = {}
    fetch = maker(shop, "fetch", dict[str, Any], {"id": "r1", "livemode": False})
    take = taker(shop, "take", list[Reply] if nested else Reply, seen)

    def function(plan: Plan, given: Any) -> None:
        reply = plan.do(fetch)
        plan.do(take, [reply] if nested else reply)

    saga = define(shop, function)
    stored, changes = re.subn(rb'"kinds":\["json"\],?', b"", saga._blueprint.plan.text)
    assert changes == 1
    monkeypatch.setattr(type(saga._blueprint), "plan", RunPlan.decode(stored.replace(b",}", b"}")))
    Harness(shop).run(saga, None)
    assert seen["take"] == ([Reply(id="r1")] if nested else Reply(id="r1"))
