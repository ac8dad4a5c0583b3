"""An application for a real worker. A pool process kills itself just after each chosen effect."""

import os
import signal
from pathlib import Path

import django
import sqlalchemy as sa
from celery import Celery
from django.conf import settings
from django.db import connection, models, transaction
from sqlalchemy.orm import DeclarativeBase, Mapped, mapped_column

from sagas import Ctx, Plan, Rejected, Sagas
from sagas.barrier import migrate
from sagas.contrib.aws import S3Steps, SnsSteps, SqsSteps
from sagas.contrib.django import DjangoSteps
from sagas.contrib.sqlalchemy import SqlAlchemySteps
from tests.contrib.aws_server import client_at

FOLDER, URL = Path(os.environ["CLOUD_FOLDER"]), sa.make_url(os.environ["CLOUD_DATABASE"])


def die_if_told(effect):
    told = FOLDER / f"die-{effect}"
    if told.exists():
        told.rename(FOLDER / f"died-{effect}")
        os.kill(os.getpid(), signal.SIGKILL)


def aws(service):
    client = client_at(os.environ["CLOUD_AWS"], service)
    client.meta.events.register("after-call", lambda model, **_: die_if_told(model.name))
    return client


place = {"NAME": URL.database, "HOST": URL.host, "PORT": URL.port, "USER": URL.username}
database = {"ENGINE": "django.db.backends.postgresql", "CONN_MAX_AGE": None, **place}
settings.configure(DATABASES={"default": database})
django.setup()


class Guest(models.Model):
    class Meta:
        app_label, db_table = "cloud", "guests"


class Base(DeclarativeBase): ...


class Member(Base):
    __tablename__ = "members"
    id: Mapped[int] = mapped_column(primary_key=True)


def after_django(signal, **_):
    verb = "insert" if signal is models.signals.post_save else "delete"
    transaction.on_commit(lambda: die_if_told(f"django-{verb}"))


def after_sqlalchemy(verb):
    def listen(mapper, connection, row):
        # The outermost transaction, and not one of the barrier's savepoints.
        sa.event.listen(
            sa.orm.object_session(row),
            "after_transaction_end",
            lambda _, ended: ended.parent or die_if_told(f"sqlalchemy-{verb}"),
        )

    sa.event.listen(Member, f"after_{verb}", listen)


models.signals.post_save.connect(after_django)
models.signals.post_delete.connect(after_django)
after_sqlalchemy("insert")
after_sqlalchemy("delete")

# Both leave a connection open, for each pool process to inherit.
engine = sa.create_engine(URL.set(drivername="postgresql+psycopg"))
migrate(engine)
migrate(connection)
with engine.connect() as opened, connection.cursor() as cursor:
    ask = "SELECT pg_backend_pid()"
    sessions = [opened.scalar(sa.text(ask)), cursor.execute(ask).fetchone()[0]]
(FOLDER / "parents-sessions").write_text(" ".join(map(str, sessions)))

app = Celery("cloud", broker=os.environ["CLOUD_STORE"])
shop = Sagas(app)
s3, sqs, sns = (
    S3Steps(aws("s3")),
    SqsSteps(aws("sqs"), approval="never"),
    SnsSteps(aws("sns"), approval="never"),
)
alchemy, orm = SqlAlchemySteps(engine), DjangoSteps()
add_member, add_guest = alchemy.insert(Member), orm.insert(Guest)
for steps in (s3, sqs, sns, alchemy, orm):
    shop.include(steps)


@shop.readonly("check")
def check(ctx: Ctx, passes: bool) -> None:
    if not passes:
        raise Rejected("no")


@shop.saga("join")
def join(plan: Plan, given: dict) -> None:
    plan.do(s3.put, bucket=given["bucket"], key="new", body="new")
    plan.do(s3.delete, bucket=given["bucket"], key="old")
    plan.do(add_member)
    plan.do(add_guest)
    plan.do(check, passes=given["passes"])
    plan.do(sns.publish_fifo, topic=given["topic"], body="joined", group="g")
    plan.do(sqs.send, url=given["url"], body="joined")


@app.task(name="start")
def start(given):
    join.start(given, key=given["bucket"])
