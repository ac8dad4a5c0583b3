"""docs/control-flow.md stays true."""

import re
from contextlib import closing
from pathlib import Path
from textwrap import indent

import pytest

from saga_workers.settings import Settings
from saga_workers.shop import Shop
from sagas import Client, InvalidInput
from sagas.core import limits
from sagas.store.redis.local import LocalRedis

ROOT = Path(__file__).parents[2]
PAGE = (ROOT / "docs/control-flow.md").read_text()
BASKET, TENANT, WEBHOOK, LOCKS = re.findall(r"```python\n(.*?)```", PAGE, re.DOTALL)


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    with LocalRedis(tmp_path_factory.mktemp("redis")) as server:
        yield server.url


@pytest.fixture
def shop(store):
    with closing(Shop(Settings(store=store))) as shop:
        yield shop


def test_its_sagas_are_the_shops_own():
    for code, module, depth in [
        (BASKET, "baskets", 8),
        (LOCKS, "baskets", 8),
        (TENANT, "tenants", 4),
    ]:
        source = (ROOT / f"catalogue/saga_catalogue/{module}.py").read_text()
        assert indent(code, " " * depth) in source


def test_its_webhook_signals_once(shop, store):
    exec(WEBHOOK, names := {})
    on_webhook, runs, body = names["on_webhook"], Client(store), {"ok": True, "reference": "r"}
    run = shop.tenant.start({"id": "t", "domain": "a.example"}, key="t")
    assert [on_webhook(runs, tenant, "d1", body) for tenant in "ttu"] == [204, 204, 404]
    with pytest.raises(InvalidInput):
        on_webhook(runs, "t", "d2", {})
    assert [event.data["by"] for event in run.journal() if event.type == "signalled"] == [
        "verifier"
    ]


def test_its_ids_are_in_the_plans(shop):
    rows = re.findall(r"^\| (`.*?) \|", PAGE.partition("## Ids")[2], re.MULTILINE)
    ids = re.findall(r"`(.*?)`", " ".join(rows))
    layouts = [saga._blueprint.plan.layout for saga in (shop.basket, shop.tenant)]
    assert len(ids) == 8
    assert [each for each in ids if not any(each in layout for layout in layouts)] == []


def test_its_limits_are_the_engines():
    names = "STEPS CONCURRENCY NESTED_CONCURRENCY NESTING TEXT_LENGTH NAME_LENGTH"
    names += " LOCKS KEY_LENGTH WAITING_SIGNALS STEPS VALUE_BYTES DEPTH"
    stated = re.findall(r"^\| ([\d,]+) \|", PAGE, re.MULTILINE)
    assert stated == [f"{getattr(limits, f'MAX_{name}'):,}" for name in names.split()]
