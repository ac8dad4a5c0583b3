import enum
import multiprocessing
from contextlib import ExitStack
from datetime import datetime
from decimal import Decimal
from uuid import UUID, uuid4

import pytest
import sqlalchemy as sa
import sqlmodel
from cryptography.fernet import Fernet
from pydantic import SecretStr
from sqlalchemy.ext.asyncio import AsyncSession, async_sessionmaker, create_async_engine
from sqlalchemy.orm import (
    DeclarativeBase,
    Mapped,
    Session,
    mapped_column,
    relationship,
    sessionmaker,
)

from sagas import Ctx, InvalidPlan, Plan
from sagas.barrier import migrate
from sagas.contrib.sqlalchemy import Inserted, SqlAlchemySteps
from sagas.testing import Proxy
from tests.contrib.database_cases import *  # noqa: F403
from tests.contrib.database_cases import Desk, make_tables, onlooker_at
from tests.contrib.in_memory import Site


class Base(DeclarativeBase): ...


class Seat(Base):
    __tablename__ = "seats"
    id: Mapped[int] = mapped_column(primary_key=True)
    name: Mapped[str]
    price: Mapped[Decimal] = mapped_column(default=9)
    note: Mapped[str | None] = mapped_column(default="aisle")
    touched: Mapped[datetime | None] = mapped_column(onupdate=datetime.now)
    beside_id: Mapped[int | None] = mapped_column(sa.ForeignKey("seats.id"))
    tickets: Mapped[list["Ticket"]] = relationship(lazy="joined", cascade="all, delete")


class Ticket(Base):
    __tablename__ = "tickets"
    id: Mapped[int] = mapped_column(primary_key=True)
    seat_id: Mapped[int] = mapped_column(sa.ForeignKey("seats.id"))


class Orm:
    Seat = Seat

    def __init__(self, engine):
        self.migrate = lambda: migrate(engine)

    def add(self, session, **values):
        session.add(seat := Seat(**values))
        session.flush()
        return seat.id

    def remove(self, session, key):
        session.delete(session.get(Seat, key))

    def execute(self, session, text):
        return session.scalar(sa.text(text))


def set_up_sqlite(db, _):
    for pragma in ("foreign_keys = ON", "synchronous = OFF"):
        db.cursor().execute(f"PRAGMA {pragma}")


@pytest.fixture(scope="module")
def postgres_url(_postgres):
    _postgres.start()
    return _postgres.database()


@pytest.fixture
def open_desk(request, tmp_path):
    def open_one(driver):
        url, proxy = f"sqlite:///{tmp_path}/seats.db", None
        through = url.replace("sqlite:", f"{driver}:")
        if driver.startswith("postgresql"):
            request.getfixturevalue("postgres")
            url = request.getfixturevalue("postgres_url")
            proxy = stack.enter_context(Proxy(url))
            through = proxy.url.replace("postgresql:", f"{driver}:")
        onlooker = onlooker_at(url)
        stack.callback(onlooker.dispose)
        if driver.endswith(("asyncpg", "aiosqlite")):
            engine = create_async_engine(through, poolclass=sa.NullPool)
        else:
            engine = sa.create_engine(through)
            stack.callback(engine.dispose)
        if not proxy:
            plain = getattr(engine, "sync_engine", engine)
            sa.event.listen(plain, "connect", set_up_sqlite)
        db = SqlAlchemySteps(engine)
        made = Desk(db, db.session, Orm(onlooker), onlooker, proxy)
        made.engine = engine
        return made

    with ExitStack() as stack:
        yield open_one


@pytest.fixture(params=["sqlite", "postgresql+psycopg"])
def desk(request, open_desk):
    return open_desk(request.param)


@pytest.mark.parametrize(
    "driver", ["postgresql+psycopg2", "postgresql+pg8000", "postgresql+asyncpg", "sqlite+aiosqlite"]
)
def test_other_drivers_errors_are_understood(open_desk, driver):
    desk = open_desk(driver)
    assert desk.run(desk.insert, name="a").status == "completed"
    for args in ({"name": "a"}, {"name": "b", "beside": 999}):
        assert desk.run(desk.book, **args).status == "compensated"
    if desk.proxy:
        assert desk.run(desk.book, name="x" * 21).status == "compensated"
        with desk.proxy.refuse():
            report = desk.run(desk.book, name="b")
        assert (report.status, report.steps[0].attempts) == ("compensated", 4)
    assert desk.names() == ["a"]


@pytest.mark.parametrize("given", ["engine", "sessionmaker", "function"])
def test_an_async_step_gets_an_async_session(open_desk, given):
    desk = open_desk("postgresql+asyncpg")
    sources = {"sessionmaker": async_sessionmaker(desk.engine), "function": lambda: desk.engine}
    db = SqlAlchemySteps(sources.get(given, desk.engine), prefix="async")
    desk.shop.include(db)

    @db.compensable("book")
    async def book(ctx: Ctx, name: str, session: AsyncSession = db.session) -> int:
        session.add(seat := Seat(name=name))
        await session.flush()
        return seat.id

    @book.undo()
    async def cancel(ctx: Ctx, result: int, session: AsyncSession = db.session) -> None:
        await session.execute(sa.delete(Seat).where(Seat.id == result))

    desk.harness.crash(book)
    during = []
    assert desk.undone(book, lambda: during.extend(desk.names()), name="a").status == "compensated"
    assert (during, desk.names()) == (["a"], [])


def test_a_commit_inside_the_step_writes_nothing(open_desk):
    desk = open_desk("sqlite")
    desk.inside = lambda session: session.commit()
    assert (desk.run(desk.book, name="a").reason.code, desk.names()) == ("step_error", [])


def test_a_write_to_a_second_engine_is_refused(open_desk, tmp_path):
    desk, other = open_desk("sqlite"), sa.create_engine(f"sqlite:///{tmp_path}/other.db")
    make_tables(other)
    db = SqlAlchemySteps(sessionmaker(desk.engine, binds={Seat: other}))
    assert "second engine" in Site(db).run(db.insert(Seat), name="a").reason.text
    with other.connect() as connection:
        assert connection.scalar(sa.text("SELECT COUNT(*) FROM seats")) == 0


def test_a_wrong_database_is_named(open_desk):
    async def book(ctx: Ctx) -> None: ...

    with pytest.raises(InvalidPlan, match=r"takes an engine or a sessionmaker.*not this str"):
        SqlAlchemySteps("postgresql://me:secret@localhost/db")
    with pytest.raises(InvalidPlan, match="needs an async engine"):
        open_desk("sqlite").db.retriable("x")(book)
    db = SqlAlchemySteps(lambda: create_async_engine("sqlite+aiosqlite://"))
    assert "Make the function async" in Site(db).run(db.insert(Seat), name="a").reason.text


class Tier(enum.Enum):
    GOLD = "gold"


class Model(sqlmodel.SQLModel, registry=sa.orm.registry()): ...


class GuestCard(Model, table=True):
    id: UUID = sqlmodel.Field(default_factory=uuid4, primary_key=True)
    email: str
    tier: Tier
    visits: int = 3
    result: str | None = None


class Pair(Base):
    __tablename__ = "pairs"
    left: Mapped[UUID] = mapped_column(primary_key=True)
    right: Mapped[int] = mapped_column(primary_key=True)
    kind: Mapped[str]
    extra: Mapped[dict | None] = mapped_column(sa.JSON)
    __mapper_args__ = {"polymorphic_on": "kind", "polymorphic_identity": "pair"}  # noqa: RUF012


class Twin(Pair):
    __tablename__ = "twins"
    left: Mapped[UUID] = mapped_column(primary_key=True)
    right: Mapped[int] = mapped_column(primary_key=True)
    age: Mapped[int]
    __table_args__ = (sa.ForeignKeyConstraint(["left", "right"], ["pairs.left", "pairs.right"]),)
    __mapper_args__ = {"polymorphic_identity": "twin"}  # noqa: RUF012


def test_insert_takes_sqlmodel_inheritance_and_keys_of_any_shape(open_desk):
    desk, seen = open_desk("postgresql+psycopg"), []
    for metadata in (Model.metadata, Base.metadata):
        metadata.create_all(desk.engine)
    card, twin = desk.db.insert(GuestCard), desk.db.insert(Twin, "twin", title="the twin")

    @desk.shop.readonly("look")
    def look(ctx: Ctx, made: Inserted) -> None:
        seen.extend(
            [made.id, desk.sql("SELECT id, visits FROM guestcard"), desk.sql("TABLE twins")]
        )

    @desk.shop.saga("pair")
    def pair(plan: Plan, email: str) -> None:
        guest = plan.do(card, email=email, tier=Tier.GOLD)
        plan.do(look, made=plan.do(twin, left=guest.id, right=1, age=7, extra={"a": [1]}))
        plan.do(desk.fail)

    desk.harness.crash(card)
    desk.harness.crash(twin)
    assert desk.harness.run(pair, "ada@example.com").status == "compensated"
    key = seen[0][0]
    assert seen == [(key, 1), [(key, 3)], [(key, 1, 7)]]
    assert desk.sql("TABLE guestcard") == desk.sql("TABLE pairs") == []
    assert (card.name, twin.name) == ("db.insert_guest_card", "db.twin")


class Shelf(DeclarativeBase): ...


class Author(Shelf):
    __tablename__ = "authors"
    id: Mapped[int] = mapped_column(primary_key=True)


class Review(Shelf):
    __tablename__ = "reviews"
    id: Mapped[int] = mapped_column(primary_key=True)
    book_id: Mapped[int | None]


class Book(Shelf):
    __tablename__ = "books"
    id: Mapped[int] = mapped_column(primary_key=True)
    author_id: Mapped[int] = mapped_column(sa.ForeignKey("authors.id"))
    editor_id: Mapped[int] = mapped_column(sa.ForeignKey("authors.id"))
    author: Mapped[Author] = relationship(foreign_keys=author_id, cascade="all")
    editor: Mapped[Author] = relationship(
        foreign_keys=editor_id, cascade="all, delete-orphan", single_parent=True
    )
    reviews: Mapped[list[Review]] = relationship(
        primaryjoin="Book.id == foreign(Review.book_id)", cascade="all"
    )


@pytest.fixture
def shelf(open_desk):
    desk = open_desk("sqlite")
    Shelf.metadata.create_all(desk.engine)
    desk.sql("INSERT INTO authors VALUES (1), (2)")
    return desk


def test_inserts_undo_does_not_cascade_to_the_rows_that_it_refers_to(shelf):
    report = shelf.undone(shelf.db.insert(Book), author_id=1, editor_id=2)
    assert (report.status, shelf.sql("SELECT * FROM books")) == ("compensated", [])
    assert shelf.sql("SELECT * FROM authors") == [(1,), (2,)]


def test_inserts_undo_sees_a_row_that_refers_to_it_with_no_foreign_key(shelf):
    def review():
        shelf.sql("INSERT INTO reviews VALUES (7, 1)")

    report = shelf.undone(shelf.db.insert(Book), review, author_id=1, editor_id=2)
    assert shelf.sql("SELECT * FROM reviews") == [(7, 1)]
    assert (report.reason.code, len(shelf.sql("SELECT * FROM books"))) == ("compensation_failed", 1)


def test_a_secret_argument_reaches_only_the_users_own_table(open_desk):
    desk = open_desk("postgresql+psycopg")
    db = SqlAlchemySteps(desk.engine, approval="always")
    site = Site(db, secret_keys=[Fernet.generate_key().decode()])

    @db.irreversible("keep")
    def keep(ctx: Ctx, pin: SecretStr, session: Session = db.session) -> None:
        session.add(Seat(name=pin.get_secret_value()))

    keep.approval()(lambda: False)

    @site.shop.saga("kept")
    def kept(plan: Plan, pin: SecretStr) -> None:
        plan.do(keep, pin=pin)

    reports = [site.harness.run(kept, SecretStr("hunter22")) for _ in range(2)]
    assert [report.status for report in reports] == ["completed", "compensated"]
    assert desk.names() == ["hunter22"]
    assert "hunter22" not in repr([*map(site.told, reports), desk.sql("TABLE sagas_barrier")])


def test_a_forked_test_keeps_its_database_in_memory():
    engine = sa.create_engine("sqlite://")
    make_tables(engine)
    migrate(engine)
    add = SqlAlchemySteps(engine).insert(Seat)
    fork = multiprocessing.get_context("fork")
    child = fork.Process(target=add, args=[Ctx()], kwargs={"name": "a"})
    child.start()
    child.join()
    assert child.exitcode == 0


def test_a_direct_call_goes_through_the_barrier(open_desk):
    desk = open_desk("sqlite")
    assert desk.book(Ctx(), "a") == desk.book(Ctx(), name="a")
    desk.cancel(Ctx(key="undo-key", do_key="key"), result=desk.ran[0])
    assert (len(desk.ran), desk.names()) == (1, [])
