"""An app that is only ever drawn: every shape of plan, and text that looks like syntax."""

import os
from typing import Any

from celery import Celery

from sagas import Ctx, Plan, Sagas

ODD = (
    '"] --> x["<b>a</b> &lt; #35; `c` *d* _e_ $$f$$ fa:fa-car %%{init: {}}%% | \\n '
    "direction TB www.a.example style a:#b; end é 😀"
)

shop = Sagas(Celery("atelier", broker=os.environ["BOOKSHOP_URL"], set_as_current=False))


@shop.compensable("cut", title="the cloth")
def cut(ctx: Ctx) -> None: ...


@cut.undo(title="a patch")
def patch(ctx: Ctx) -> None: ...


@cut.remedy()
def apologise(ctx: Ctx) -> None: ...


@shop.pivot("pay", approval="always")
def pay(ctx: Ctx) -> None: ...


@shop.compensable("end", title=ODD)
def odd(ctx: Ctx) -> None: ...


@odd.undo(title=ODD)
def even(ctx: Ctx) -> None: ...


@shop.saga("suit", version=2, deadline=7200)
def suit(plan: Plan, given: dict[str, Any]) -> None:
    def piece(item: Any) -> None:
        plan.choose(plan.present(item["cloth"]), lambda: plan.do(cut.named("cut-piece")))

    plan.parallel(
        lambda: plan.map(given["pieces"], piece, concurrency=3),
        lambda: plan.wait_for("measured", timeout=86400),
    )
    plan.wait_for("fitted", timeout=90, on_timeout="park")
    plan.do(pay)
    plan.require(given["happy"], "it does not fit")
    plan.sleep(1.5)


suit.locks(lambda given: ["table"])


@shop.saga("oddities")
def oddities(plan: Plan, given: dict[str, Any]) -> None:
    plan.do(odd)
    plan.require(given[ODD], ODD + "\n\x1b[2J\u202e")
    plan.map(range(3), lambda _: plan.map([given["a"], 1], lambda _: None))
    plan.parallel()
    plan.sleep(given["rest"])
