"""Through PgBouncer in transaction mode, where no two transactions need share a session."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from sagas import InvalidInput, StoreUnavailable, barrier
from sagas.sql.database import Database
from tests.api.processes import PATIENCE

# More than the five uses after which psycopg prepares a statement.
ROUNDS = 8


@pytest.fixture
def pooled(pgbouncer, postgres_url):
    return pgbouncer.before(postgres_url)


@pytest.mark.parametrize("driver", ["psycopg", "psycopg2"])
def test_every_start_is_relayed_once(open_counter, pooled, connect, driver):
    counter = open_counter(pooled.replace("postgresql:", f"postgresql+{driver}:"))
    own = connect(pooled, connect_args={"prepare_threshold": None})
    for number in range(ROUNDS):
        with own.begin() as tx:
            counter.start(tx, f"n{number}")
        counter.relay()
        assert counter.outbox.backlog().waiting == 0
    assert counter.charges() == [f"n{number} 10" for number in range(ROUNDS)]


def test_the_pooler_and_its_server_count_as_one_database(
    open_counter, pooled, postgres_url, postgres, connect
):
    counter = open_counter(pooled)
    with connect(postgres_url).begin() as tx:
        run = counter.start(tx, "direct")
    assert run.wait(PATIENCE).result == 10
    another = connect(postgres.database())
    with another.begin() as tx, pytest.raises(InvalidInput, match="would never start"):
        counter.start(tx, "elsewhere")


def test_migrations_take_turns_at_any_default_isolation_and_leave_no_lock(
    postgres, pgbouncer, connect
):
    direct = postgres.database()
    with connect(direct).begin() as db:
        name = direct.rpartition("/")[2]
        db.exec_driver_sql(f"ALTER DATABASE {name} SET default_transaction_isolation=serializable")

    def migrate(part):
        with closing(Database(pgbouncer.before(direct), part)) as database:
            return [database.migrate().before for _ in range(ROUNDS)][:1]

    with ThreadPoolExecutor(6) as pool:
        assert list(pool.map(migrate, ["outbox", "archive", "barrier"] * 2)).count([None]) == 3
    with connect(direct).begin() as db:
        assert db.exec_driver_sql("SELECT * FROM pg_locks WHERE locktype = 'advisory'").all() == []


def test_a_startup_parameter_that_the_pooler_refuses_is_named(pooled):
    with pytest.raises(StoreUnavailable, match=r"startup parameter.*ALTER ROLE"):
        barrier.migrate(f"{pooled}?options=-csearch_path%3Dbilling")
