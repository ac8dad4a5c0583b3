"""Run by test_database_django.py in a process of its own, since Django's settings are global."""

import os
import tempfile
from contextlib import ExitStack, suppress

import django.test
import pytest
import sqlalchemy as sa
from django.conf import settings
from django.db import IntegrityError, connection, connections, models, transaction
from django.db.migrations.state import ProjectState

from sagas import (
    Conflict,
    Ctx,
    InvalidInput,
    InvalidPlan,
    Landed,
    NotLanded,
    Refused,
    Rejected,
    Unavailable,
)
from sagas.barrier import Barrier, migrate, probe, prune
from sagas.contrib.django import DjangoSteps
from sagas.testing import Proxy
from tests.contrib.database_cases import *  # noqa: F403
from tests.contrib.database_cases import Desk, onlooker_at
from tests.contrib.in_memory import Site, blocks, run

_folder = tempfile.TemporaryDirectory()
URLS = {"default": f"sqlite:///{_folder.name}/seats.db"}
DATABASES = {
    "default": {"ENGINE": "django.db.backends.sqlite3", "NAME": f"{_folder.name}/seats.db"}
}
DATABASES["default"]["OPTIONS"] = {"init_command": "PRAGMA synchronous = OFF"}
DATABASES["other"] = DATABASES["default"] | {"NAME": ":memory:"}
if "POSTGRES_URL" in os.environ:
    URLS["postgres"] = os.environ["POSTGRES_URL"]
    DATABASES["postgres"] = {
        "ENGINE": "django.db.backends.postgresql",
        "NAME": sa.make_url(URLS["postgres"]).database,
        "USER": "sagas",
        "HOST": "127.0.0.1",
        "CONN_MAX_AGE": None,
    }
settings.configure(DATABASES=DATABASES, DEBUG=True, USE_TZ=False, INSTALLED_APPS=["tests.contrib"])
django.setup()


class Seat(models.Model):
    name = models.CharField(max_length=20)
    price = models.DecimalField(max_digits=8, decimal_places=2, default=9)
    note = models.TextField(null=True, default="aisle")
    touched = models.DateTimeField(auto_now=True)
    beside = models.ForeignKey("self", models.SET_NULL, null=True)

    class Meta:
        db_table = "seats"


class Ticket(models.Model):
    seat = models.ForeignKey(Seat, models.CASCADE, related_name="+")

    class Meta:
        db_table = "tickets"


class Elsewhere(models.Model):
    """It has no table in these databases."""

    seat = models.ForeignKey(Seat, models.DO_NOTHING, db_constraint=False)


class Orm:
    Seat = Seat

    def __init__(self, alias):
        self.alias = alias

    def migrate(self):
        migrate(connections[self.alias])

    def add(self, using, **values):
        return Seat.objects.using(using).create(**values).id

    def remove(self, using, key):
        Seat.objects.using(using).get(id=key).delete()

    def execute(self, using, text):
        with connections[using].cursor() as cursor:
            cursor.execute(text)
            return cursor.fetchone()[0]


@pytest.fixture(params=URLS)
def desk(request):
    alias, proxy = request.param, None
    with ExitStack() as stack:
        if alias == "postgres":
            proxy = stack.enter_context(Proxy(URLS[alias]))
            settings.DATABASES[alias]["PORT"] = proxy.port
        onlooker = onlooker_at(URLS[alias])
        stack.callback(onlooker.dispose)
        stack.callback(connections.close_all)
        db = DjangoSteps(alias)
        made = Desk(db, db.using, Orm(alias), onlooker, proxy)
        made.connection, made.onlooker = connections[alias], onlooker
        yield made


def test_a_caught_database_error_does_not_pass_for_a_write(desk):
    def swallow(using):
        with suppress(IntegrityError):
            desk.orm.add(using, name="a")

    desk.inside = swallow
    report = desk.run(desk.book, name="a")
    assert (report.reason.code, desk.names()) == ("step_error", [])
    assert "transaction.atomic() of its own" in report.reason.text


def test_a_commit_hook_runs_once_and_its_error_is_no_rejection(desk):
    calls = []

    def hook():
        calls.append(desk.names())
        raise IntegrityError("in the hook")

    desk.inside = lambda using: transaction.on_commit(hook, using)
    assert (desk.run(desk.book, name="a").status, calls) == ("completed", [["a"]])


def test_a_write_to_another_database_is_refused(desk):
    desk.inside = lambda using: desk.orm.add("other", name="b")
    assert "but its transaction is on" in desk.run(desk.book, name="a").reason.text
    assert desk.names() == []


def test_a_step_is_refused_inside_a_transaction_that_it_could_not_commit(desk):
    with transaction.atomic(desk.orm.alias), pytest.raises(InvalidInput, match="already in a"):
        desk.book(Ctx(), "a")
    assert desk.names() == []


def test_a_step_runs_inside_djangos_test_case(desk):
    class Case(django.test.TestCase):
        databases = frozenset([desk.orm.alias])

    atomics = Case._enter_atomics()
    try:
        desk.book(Ctx(), "a")
        assert Seat.objects.using(desk.orm.alias).count() == 1
    finally:
        Case._rollback_atomics(atomics)
    assert desk.names() == []


def test_an_async_step_is_refused(desk):
    async def book(ctx: Ctx) -> None: ...

    with pytest.raises(InvalidPlan, match="Django has no async transactions"):
        desk.db.retriable("x")(book)


def test_inserts_undo_takes_what_a_signal_made_with_the_row(desk):
    def give_ticket(instance, using, **_):
        Ticket.objects.using(using).create(seat=instance)

    models.signals.post_save.connect(give_ticket, Seat)
    try:
        assert desk.undone(desk.insert, name="a").status == "compensated"
    finally:
        models.signals.post_save.disconnect(give_ticket, Seat)
    assert desk.names() == desk.sql("SELECT * FROM tickets") == []


def test_inserts_undo_leaves_an_older_row_that_a_signal_linked_to_it(desk):
    old = Seat.objects.using(desk.connection.alias).create(name="old")
    ticket = Ticket.objects.using(desk.connection.alias).create(seat=old)

    def claim_tickets(instance, using, **_):
        Ticket.objects.using(using).update(seat=instance)

    models.signals.post_save.connect(claim_tickets, Seat)
    try:
        report = desk.undone(desk.insert, name="a")
    finally:
        models.signals.post_save.disconnect(claim_tickets, Seat)
    assert desk.sql("SELECT id FROM tickets") == [(ticket.id,)]
    assert report.reason.code == "compensation_failed"


class Throne(Seat):
    height = models.IntegerField()

    class Meta:
        db_table = "thrones"


def test_insert_takes_a_model_with_a_parent_and_never_overwrites_the_parents_row(desk):
    add = desk.db.insert(Throne)
    assert desk.undone(add, name="a", height=2).status == "compensated"
    taken = desk.run(desk.insert, name="b").result["id"]
    assert desk.run(add, id=taken, name="c", height=2).status == "compensated"
    assert (desk.names(), desk.sql("SELECT * FROM thrones")) == (["b"], [])


def test_none_is_a_value_where_a_field_takes_it(desk):
    desk.run(desk.insert, name="a", note=None)
    assert desk.sql("SELECT note FROM seats") == [(None,)]


def test_the_barrier_joins_djangos_transaction(desk):
    def book(key, **options):
        with Barrier(desk.connection, key, **options) as call:
            if call.due:
                call.output = desk.orm.add(desk.orm.alias, name=key)
                if key == "refused":
                    raise Rejected("no")
        return call.output

    with pytest.raises(InvalidInput, match="is in no transaction"):
        book("a")
    with suppress(ZeroDivisionError), transaction.atomic(desk.orm.alias):
        book("lost")
        raise ZeroDivisionError
    with transaction.atomic(desk.orm.alias):
        first = book("a")
        with pytest.raises(Rejected):
            book("refused")
        with pytest.raises(Conflict):
            book("a", args=1)
    assert (book("a", commit=True), desk.names()) == (first, ["a"])
    assert probe(desk.connection, "lost", attempt=1) == NotLanded()
    with pytest.raises(Unavailable):
        book("lost", attempt=1, commit=True)
    # SQLAlchemy reads and prunes the same rows.
    with desk.onlooker.connect() as other:
        assert probe(other, "a") == Landed(first)
        assert prune(other, 60, standing=True) == 0
    assert prune(desk.connection, 60) == 0
    desk.sql("UPDATE sagas_barrier SET changed_at = '2020-01-01 00:00:00.000000'")
    assert prune(desk.connection, 60) == 2
    assert desk.sql("SELECT key FROM sagas_barrier") == [("a",)]


def test_djangos_table_is_the_one_that_the_migrations_make(desk):
    def shape():
        look = sa.inspect(desk.onlooker)
        columns = [
            (c["name"], str(c["type"]), c["nullable"]) for c in look.get_columns("sagas_barrier")
        ]
        indexes = [each["name"] for each in look.get_indexes("sagas_barrier")]
        return columns, indexes, desk.sql("SELECT * FROM sagas_barrier_version")

    ours = shape()
    desk.sql("DROP TABLE sagas_barrier")
    desk.sql("DROP TABLE sagas_barrier_version")
    migrate(URLS[desk.orm.alias])
    assert shape() == ours
    desk.sql("UPDATE sagas_barrier_version SET version_num = '99'")
    with pytest.raises(Refused, match="schema version 99"):
        migrate(connection if desk.orm.alias == "default" else desk.connection)


@pytest.mark.parametrize("desk", ["default"], indirect=True)
def test_the_page_does_what_it_says(desk):
    _, steps, migration = blocks("database-steps.md")
    desk.sql("DROP TABLE sagas_barrier")
    desk.sql("DROP TABLE sagas_barrier_version")
    with connection.schema_editor() as editor:
        run(migration)["Migration"]("0002", "theatre").apply(ProjectState(), editor)
    page = run(steps.replace("theatre.models", __name__))
    site, prices = Site(page["db"]), []
    site.run(page["add_seat"], name="a")
    site.undone(page["raise_price"], lambda: prices.append(Seat.objects.get().price), name="a")
    assert [*prices, Seat.objects.get().price] == [10, 9]
