import os

import redis
from celery import Celery, signals
from django.db import connection
from django.utils import timezone

from sagas import Ctx, Sagas

provider = redis.Redis.from_url(os.environ["INN_BROKER"])


def note(run_id, what):
    provider.rpush(f"ledger:{run_id}", what)


@Sagas(Celery("stranger", set_as_current=False, fixups=[])).readonly("greet")
def greet_as_another_app(ctx: Ctx) -> None:
    note(ctx.run_id, "stranger")


app = Celery("inn", set_as_current=False)
shop = Sagas(app, handoff=True)
app.config_from_object("django.conf:settings", namespace="CELERY")


@shop.readonly("greet")
def greet(ctx: Ctx) -> None:
    note(ctx.run_id, "greet")


@signals.task_prerun.connect
def choose_tenant(task_id, **_):
    timezone.activate("Asia/Tokyo")
    connection.tenant, connection.chosen_for = "acme", task_id


@signals.task_failure.connect
def note_failure(sender, **_):
    provider.rpush("failures", sender.name)


@signals.worker_init.connect
def declare_in_the_main_process_only(**_):
    late = shop.readonly("late")(greet_as_another_app.__wrapped__)
    shop.saga("late")(lambda plan, _: plan.do(late)).start(None, key="late")
