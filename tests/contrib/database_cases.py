"""What database steps do with any ORM. A module that imports these gives them a `desk`."""

import itertools
from decimal import Decimal
from uuid import UUID, uuid4

import pytest
import sqlalchemy as sa
from celery import Celery
from pydantic import Base64Bytes, BaseModel, SecretStr

from sagas import Ctx, InvalidPlan, Plan, Provide, Rejected, Sagas
from sagas.testing import prove
from tests.contrib.in_memory import Site

_numbers = itertools.count()


class Booked(BaseModel):
    id: int
    price: Decimal
    token: UUID
    raw: bytes = b"\xff"


def make_tables(engine):
    serial = "SERIAL" if engine.name == "postgresql" else "INTEGER"
    with engine.begin() as tx:
        for table in ("thrones", "tickets", "seats", "sagas_barrier", "sagas_barrier_version"):
            tx.exec_driver_sql(f"DROP TABLE IF EXISTS {table}")
        tx.exec_driver_sql(
            f"CREATE TABLE seats (id {serial} PRIMARY KEY, name VARCHAR(20) NOT NULL UNIQUE, "
            "price NUMERIC(8, 2) NOT NULL, note TEXT, touched TIMESTAMP, "
            "beside_id INTEGER REFERENCES seats DEFERRABLE INITIALLY DEFERRED)"
        )
        tx.exec_driver_sql(
            f"CREATE TABLE tickets (id {serial} PRIMARY KEY, "
            "seat_id INTEGER NOT NULL REFERENCES seats ON DELETE CASCADE)"
        )
        tx.exec_driver_sql("CREATE TABLE thrones (seat_ptr_id INTEGER PRIMARY KEY, height INTEGER)")


class Desk(Site):
    """`orm` has the model `Seat`, and `add`, `remove`, `execute` and `migrate` in its own words."""

    def __init__(self, db, handle, orm, onlooker, proxy=None):
        super().__init__(db)
        self.db, self.handle, self.orm, self.proxy = db, handle, orm, proxy
        self._onlooker, self.ran, self.undid = onlooker, [], []
        self.is_postgres = onlooker.name == "postgresql"
        self.inside = lambda tx: None
        make_tables(onlooker)
        orm.migrate()

        @db.compensable("book")
        def book(ctx: Ctx, name: str, beside: int | None = None, tx=handle) -> Booked:
            made = orm.add(tx, name=name, beside_id=beside)
            self.inside(tx)
            self.ran.append(Booked(id=made, price=Decimal("1.50"), token=uuid4()))
            return self.ran[-1]

        @book.undo()
        def cancel(ctx: Ctx, result: Booked, tx=handle) -> None:
            self.undid.append(result)
            orm.remove(tx, result.id)

        self.book, self.cancel, self.insert = book, cancel, db.insert(orm.Seat)

    def sql(self, text):
        with self._onlooker.begin() as tx:
            result = tx.exec_driver_sql(text)
            return [tuple(row) for row in result] if result.returns_rows else None

    def names(self):
        return [name for (name,) in self.sql("SELECT name FROM seats ORDER BY id")]

    def need_postgres(self):
        if not self.is_postgres:
            pytest.skip("SQLite has no server")


def onlooker_at(url):
    engine = sa.create_engine(url.replace("postgresql:", "postgresql+psycopg:"))
    if engine.name == "sqlite":
        sa.event.listen(engine, "connect", lambda db, _: db.execute("PRAGMA synchronous = OFF"))
    return engine


def test_whatever_happens_there_is_one_row_or_none(desk):
    def reset():
        desk.sql("DELETE FROM seats")
        desk.ran.clear()

    saga, endings = desk.saga(desk.book, name="a", then_fail=True), set()
    for case in desk.harness.explore(saga, 0, reset=reset):
        endings.add(str(case.report.status))
        assert len(desk.ran) <= 1, case
        assert desk.names() == [] or case.report.status == "needs_human", case
    assert endings == {"compensated", "needs_human"}


def test_a_repeat_and_the_undo_get_the_first_output_with_its_types(desk):
    desk.harness.crash(desk.book)
    desk.harness.crash(desk.cancel)
    during = []
    assert (
        desk.undone(desk.book, lambda: during.extend(desk.names()), name="a").status
        == "compensated"
    )
    assert (during, desk.names(), len(desk.ran), desk.undid) == (["a"], [], 1, desk.ran)


@pytest.mark.parametrize("step", ["book", "insert"])
def test_the_declaration_is_proved(desk, patience, step):
    desk.sql("INSERT INTO seats (name, price) VALUES ('taken', 1)")
    proof = prove(
        getattr(desk, step),
        args=lambda: {"name": f"s{next(_numbers)}"},
        observe=desk.names,
        rejected=lambda: {"name": "taken"},
        proxy=desk.proxy,
        patience=patience,
    )
    assert proof.ok, proof
    assert proof.findings["idempotent"].verdict == proof.findings["probe"].verdict == "held"
    assert desk.names() == ["taken"]


def test_a_rows_key_has_its_type_when_a_saga_is_defined(desk):
    shop = Sagas(Celery(set_as_current=False), store="redis://127.0.0.1:1/0")
    shop.include(desk.db)

    @shop.readonly("show")
    def show(ctx: Ctx, text: str) -> None: ...

    with pytest.raises(InvalidPlan, match="int"):

        @shop.saga("wrong")
        def wrong(plan: Plan, name: str) -> None:
            plan.do(show, text=plan.do(desk.insert, name=name).id)


def test_a_lost_reply_to_the_commit_writes_once(desk):
    desk.need_postgres()
    desk.inside = lambda tx: desk.proxy.drop_reply(when=desk.names)
    report = desk.run(desk.book, name="a")
    assert (report.status, report.steps[0].attempts) == ("completed", 2)
    assert (desk.names(), len(desk.ran)) == (["a"], 1)


def test_a_connection_that_is_cut_before_the_commit_is_retried(desk):
    desk.need_postgres()

    def cut(tx):
        desk.inside = lambda tx: None
        with desk.proxy.refuse():
            desk.orm.execute(tx, "SELECT 1")

    desk.inside = cut
    report = desk.run(desk.book, name="a")
    assert (report.status, desk.names()) == ("completed", ["a"])
    assert "Unavailable" in desk.told(report)


@pytest.mark.parametrize("args", [{"name": "private"}, {"name": "b", "beside": 999}], ids=str)
def test_a_constraint_rejects_the_step_even_if_it_is_deferred(desk, args):
    desk.sql("INSERT INTO seats (name, price) VALUES ('private', 1)")
    report = desk.run(desk.book, **args)
    assert (report.status, report.steps[0].attempts) == ("compensated", 1)
    assert "constraint" in report.reason.text and "private" not in report.reason.text
    assert desk.names() == ["private"]


def test_a_value_that_does_not_fit_rejects_the_step(desk):
    desk.need_postgres()
    report = desk.run(desk.book, name="x" * 21)
    assert report.status == "compensated" and "too long" in report.reason.text


def test_the_functions_own_rejection_drops_its_writes(desk):
    def refuse(tx):
        raise Rejected("sold out")

    desk.inside = refuse
    assert (desk.run(desk.book, name="a").status, desk.names()) == ("compensated", [])


@pytest.mark.parametrize("fault", ["bug", "column", "table"])
def test_a_bug_or_a_missing_table_parks_with_no_doubt_until_it_is_mended(desk, fault):
    if fault == "table":
        desk.sql("DROP TABLE sagas_barrier")
        desk.sql("DROP TABLE sagas_barrier_version")
    desk.inside = lambda tx: (
        1 / 0 if fault == "bug" else desk.orm.execute(tx, "SELECT x FROM seats")
    )
    report = desk.run(desk.book, name="a")
    assert (report.reason.code, report.unknown, desk.names()) == ("step_error", [], [])
    assert ("sagas migrate" in report.reason.text) == (fault == "table")
    desk.orm.migrate()
    desk.inside = lambda tx: None
    run = desk.harness.get(report.run_id)
    run.retry(report.reason.step_id)
    assert (run.wait().status, desk.names()) == ("completed", ["a"])


def test_a_retry_is_not_shut_out_by_the_probe_that_wrote_the_step_off(desk):
    @desk.db.retriable("note")
    def note(ctx: Ctx, tx=desk.handle) -> None:
        desk.orm.add(tx, name="a")

    desk.harness.fail(note, ConnectionResetError(), times=11)
    pay = desk.shop.pivot("pay", approval="never")(lambda ctx: None)

    @desk.shop.saga("paid")
    def paid(plan: Plan, _: int) -> None:
        plan.do(pay)
        plan.do(note)

    report = desk.harness.run(paid, 0)
    assert (report.status, report.unknown) == ("needs_human", [])
    run = desk.harness.get(report.run_id)
    run.retry(report.reason.step_id)
    assert (run.wait().status, desk.names()) == ("completed", ["a"])


def test_an_undo_whose_key_was_pruned_does_not_pretend(desk):
    report = desk.undone(desk.book, lambda: desk.sql("DELETE FROM sagas_barrier"), name="a")
    assert (report.status, desk.names()) == ("needs_human", ["a"])
    assert "has been pruned" in desk.told(report)


def test_a_remedy_a_reading_and_a_readonly_step_get_the_database_too(desk):
    seen = []

    @desk.db.irreversible("sell", approval="never")
    def sell(ctx: Ctx, name: str = Provide(lambda: "sold"), tx=desk.handle) -> int:
        return desk.orm.add(tx, name=name)

    @sell.before()
    def count(ctx: Ctx, tx=desk.handle) -> int:
        return desk.orm.execute(tx, "SELECT COUNT(*) FROM seats")

    @sell.remedy()
    def credit(ctx: Ctx, before: int, tx=desk.handle) -> None:
        seen.append(before)
        desk.orm.add(tx, name="credit")

    @desk.db.readonly("count")
    def read(ctx: Ctx, tx=desk.handle) -> int:
        return desk.orm.execute(tx, "SELECT COUNT(*) FROM seats")

    desk.harness.crash(credit)
    assert desk.undone(sell).remedied == ["db.sell"]
    assert (desk.names(), seen, desk.run(read).result) == (["sold", "credit"], [0], 2)


def test_an_output_that_a_repeat_would_change_is_never_committed(desk):
    @desk.db.retriable("odd")
    def odd(ctx: Ctx, tx=desk.handle) -> Base64Bytes:
        desk.orm.add(tx, name="a")
        return b"YWJj"

    assert "changes when it is validated again" in desk.run(odd).reason.text
    assert desk.names() == []


def test_a_wrong_declaration_is_named(desk):
    def token(ctx: Ctx) -> SecretStr: ...

    def mistyped(ctx: Ctx, result: str) -> None: ...

    with pytest.raises(InvalidPlan, match="table is not encrypted"):
        desk.db.retriable("token")(token)
    with pytest.raises(InvalidPlan, match="which decides idempotent="):
        desk.db.retriable("x", idempotent=False)
    with pytest.raises(InvalidPlan, match='takes "result" as str'):
        desk.book.remedy()(mistyped)
    with pytest.raises(InvalidPlan, match="insert takes a"):
        desk.db.insert(Booked)
    with pytest.raises(InvalidPlan, match="nmae"):
        desk.saga(desk.insert, nmae="a")
    with pytest.raises(InvalidPlan, match="name"):
        desk.saga(desk.insert, name=1)
    stray = desk.shop.readonly("stray")(lambda ctx, tx=desk.handle: None)
    assert "only a step of this" in desk.told(desk.run(stray))


def test_insert_takes_the_columns_and_leaves_the_rest_to_their_defaults(desk):
    desk.harness.crash(desk.insert)
    first = desk.run(desk.insert, name="a").result["id"]
    report = desk.run(desk.insert, name="b", price=Decimal("2.25"), note="n", beside_id=first)
    rows = desk.sql("SELECT name, price, note, beside_id FROM seats ORDER BY id")
    assert rows == [("a", 9, "aisle", None), ("b", 2.25, "n", first)]
    [step] = desk.harness.get(report.run_id).preview_undo().steps
    assert (step.id, step.title) == ("db.insert_seat", "the new seat")


@pytest.mark.parametrize(
    ("since", "status", "left"),
    [
        ("SELECT 1", "compensated", []),
        ("DELETE FROM seats", "compensated", []),
        ("UPDATE seats SET touched = '2030-01-01 00:00:00'", "compensated", []),
        ("UPDATE seats SET note = 'theirs'", "needs_human", ["a"]),
        ("INSERT INTO tickets (seat_id) SELECT id FROM seats", "needs_human", ["a"]),
        (
            "INSERT INTO seats (name, price, beside_id) SELECT 'b', 1, id FROM seats",
            "needs_human",
            ["a", "b"],
        ),
    ],
)
def test_inserts_undo_deletes_the_row_unless_someone_has_built_on_it(desk, since, status, left):
    report = desk.undone(desk.insert, lambda: desk.sql(since), name="a", price=Decimal("1.005"))
    assert (report.status, desk.names()) == (status, left)
    assert ("is not deleted" in desk.told(report)) == bool(left)


__all__ = [name for name in dir() if name.startswith("test_")]
