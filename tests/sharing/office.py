"""An app whose every trait is an argument. Its provider is a list in the store."""

import json
import os
import sys
from types import ModuleType

import pytest
from celery import Celery
from redis import Redis

from sagas import Ctx, Plan, Sagas
from tests.cli import desk


class Office:
    def __init__(
        self,
        url,
        name="billing",
        *,
        queue="celery",
        routes=None,
        broker=None,
        prefix="",
        steps=None,
        sagas=None,
        remote=None,
        handles=False,
        **options,
    ):
        """`steps` gives each step's own queue. Each saga sleeps for its input, then runs all."""
        self.app = Celery(name, broker=broker or url, set_as_current=False)
        self.app.conf.update(task_default_queue=queue, task_routes=routes)
        if prefix:
            self.app.conf.broker_transport_options = {"global_keyprefix": prefix}
        self.shop = shop = Sagas(self.app, store=url if broker else None, lease=1, **options)
        if remote:
            shop.include(remote, remote=True)

        def send(ctx: Ctx) -> None:
            Redis.from_url(url).rpush("ledger", f"{prefix}{name}")

        for step, own in ({"email.send": None} if steps is None else steps).items():
            self.step = shop.retriable(step, **({"queue": own} if own else {}))(send)

        def flow(plan: Plan, seconds: float) -> None:
            plan.sleep(seconds)
            plan.do(self.step)

        for saga in [f"{name}-flow"] if sagas is None else sagas:
            self.flow = shop.saga(saga)(flow)
        if handles:
            shop.on("needs_human")(print)

    def join(self):
        """As a worker does when it starts."""
        self.shop._prepare_keeper(tuple)
        return self


def output(shop, *words, status=0):
    module = ModuleType("the_app")
    module.shop = shop
    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(sys.modules, "the_app", module)
        patch.setattr(sys, "path", list(sys.path))
        return desk.sagas("-A", "the_app:shop", *words, status=status)


def command(shop, *words, status=0):
    return json.loads(output(shop, *words, "--json", status=status).stdout)


def refusal(shop, *words):
    return command(shop, *words, status=1)["error"]["message"]


if settings := os.environ.get("OFFICE"):
    app = Office(**json.loads(settings)).app
