import uuid

import pytest
import sqlalchemy as sa
from sqlmodel import Session

from sagas import barrier
from tests.barrier.bank import Bank, Entry


@pytest.fixture(scope="module", params=["sqlite", "postgresql", "pgbouncer"])
def engine(request, tmp_path_factory):
    if request.param == "sqlite":
        url = f"sqlite:///{tmp_path_factory.mktemp('barrier')}/bank.db"
    else:
        server = request.getfixturevalue("_postgres")
        server.start()
        url = server.database().replace("postgresql:", "postgresql+psycopg:")
    options = {}
    if request.param == "pgbouncer":
        url, options = (
            request.getfixturevalue("_pgbouncer").before(url),
            {"prepare_threshold": None},
        )
    made = sa.create_engine(url, pool_size=8, pool_pre_ping=True, connect_args=options)
    if request.param == "sqlite":
        sa.event.listen(made, "connect", lambda db, _: db.execute("PRAGMA synchronous = OFF"))
    barrier.migrate(made)
    Entry.metadata.create_all(made)
    yield made
    made.dispose()


@pytest.fixture
def bank(engine, request):
    if engine.name == "postgresql":
        request.getfixturevalue("postgres")  # Another test may have stopped it.
    return Bank(engine, uuid.uuid4().hex)


@pytest.fixture(params=["session", "connection"])
def db(request, bank):
    with Session(bank.engine) if request.param == "session" else bank.engine.connect() as opened:
        yield opened
