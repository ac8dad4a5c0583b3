"""A release that adds, drops or changes a step's `before` function."""

import pytest
from celery import Celery

from sagas import Before, Ctx, Landed, NotLanded, Plan, Sagas
from tests.deploys.test_check import Site


def release(site, state=None, taker=None):
    """`state` is the type that the step reads, and `taker` the function that takes it."""
    app = Celery("shop", set_as_current=False, broker=site.url)
    shop = Sagas(app, namespace=site.namespace)

    @shop.compensable("set", approval="never", settle=600)
    def set_price(ctx: Ctx, how: str) -> None:
        if how == "in doubt":
            raise ConnectionResetError

    def read(ctx: Ctx, how: str) -> Before[state]:
        return Before("ninety", no_undo="it can't be" if how == "no undo" else None)

    def undo(ctx: Ctx, before: state) -> None: ...

    def probe(ctx: Ctx, before: state) -> Landed[None] | NotLanded: ...

    if state:
        set_price.before()(read)
    set_price.undo()(undo if taker == "undo" else lambda ctx: None)
    set_price.probe()(probe if taker == "probe" else lambda ctx: NotLanded())

    @shop.saga("sale")
    def sale(plan: Plan, how: str) -> None:
        plan.do(set_price, how)
        plan.sleep(3600)

    return shop, sale


@pytest.mark.parametrize(
    ("old", "how", "new", "taker", "said"),
    [
        (None, "landed", str, "undo", "was never recorded"),
        (None, "in doubt", str, "probe", "was never recorded"),
        (None, "landed", str, None, None),
        (None, "landed", str, "probe", None),
        (None, "queued", str, "undo", None),
        (str, "landed", str, "undo", None),
        (str, "in doubt", str, "probe", None),
        (str, "landed", int, "undo", "valid integer"),
        (str, "in doubt", int, "probe", "valid integer"),
        (str, "queued", int, "undo", None),
        (str, "no undo", int, "undo", None),
        (str, "queued", None, None, "has no before function"),
        (str, "landed", None, None, None),
    ],
)
def test_it_fails_only_if_a_run_would_stop(url, monkeypatch, old, how, new, taker, said):
    site = Site(url, monkeypatch)
    site.namespace += "b"
    site.shop, sale = release(site, old)
    run = sale.start(how)
    if how != "queued":
        site.work(run)
    found = site.check(shop=release(site, new, taker)[0])
    assert [said in each["text"] for each in found["problems"]] == [True] * bool(said)
    assert found["warnings"] == []
