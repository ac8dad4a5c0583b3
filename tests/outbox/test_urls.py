"""The URLs that applications have, written for whichever driver they use."""

import traceback
from contextlib import closing
from datetime import UTC, datetime, timedelta

import psycopg
import pytest
import sqlalchemy as sa
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from sagas import InvalidInput, NotLanded, StoreUnavailable, barrier
from sagas.sql.database import Database
from tests.support.postgres import PgBouncer

NOWHERE = "u:hunter2@127.0.0.1:1/shop"


def spelt(url, scheme, query=""):
    return f"{scheme}:{url.partition(':')[2]}?{query}"


def ask(url, question):
    with closing(Database(url, "outbox")) as database, database.engine.connect() as db:
        return question(db)


def libpq(url):
    """The options of a connection that was really made."""
    return ask(url, lambda db: db.connection.driver_connection.info.get_parameters())


def refusal(url, kind=InvalidInput):
    with pytest.raises(kind) as caught:
        barrier.migrate(url)
    assert "hunter2" not in "".join(traceback.format_exception(caught.value))
    return str(caught.value)


@pytest.mark.parametrize(
    ("scheme", "query"),
    [
        ("postgres", "sslmode=disable&pgbouncer=true"),
        ("postgis", "application_name=shop"),
        ("postgresql+psycopg", "prepare_threshold=0&autocommit=true"),
        ("postgresql+psycopg2", "sslmode=prefer&keepalives_idle=30"),
        ("postgresql+asyncpg", "ssl=disable&prepared_statement_cache_size=0&command_timeout=9"),
        ("postgresql+pg8000", "timeout=5&tcp_keepalive=true"),
    ],
)
def test_a_start_is_committed_or_rolled_back_by_any_drivers_url(
    open_counter, postgres_url, scheme, query
):
    counter = open_counter(spelt(postgres_url, scheme, query))
    with counter.outbox.database.engine.connect() as tx:
        counter.start(tx, "lost")
        tx.rollback()
        counter.start(tx, "kept")
        tx.commit()
    counter.relay()
    assert counter.charges() == ["kept 10"]


@pytest.mark.parametrize("driver", ["psycopg2", "pg8000"])
def test_an_engine_and_its_url_object_serve_the_outbox_and_the_barrier(
    open_counter, postgres_url, connect, driver
):
    engine = connect(spelt(postgres_url, f"postgresql+{driver}"))
    counter = open_counter(engine.url)
    with engine.begin() as tx:
        counter.start(tx, "100% kept")
    counter.relay()
    assert counter.charges() == ["100% kept 10"]
    with engine.connect() as db:
        with pytest.raises(StoreUnavailable, match="migrate --barrier"):
            barrier.probe(db, "k")
        barrier.migrate(engine.url)
        assert barrier.probe(db, "k") == NotLanded()


def test_other_drivers_options_reach_libpq_under_its_own_names(postgres_url):
    server, _, name = postgres_url.rpartition("/")
    query = f"database={name}&timeout=7.5&tcp_keepalive=False"
    found = libpq(spelt(server, "postgresql+pg8000", query))
    assert (found["dbname"], found["connect_timeout"], found["keepalives"]) == (name, "8", "0")


def test_every_option_of_libpq_is_kept():
    for option in psycopg.pq.Conninfo.get_defaults():
        name = option.keyword.decode()
        url = Database(f"postgresql:///shop?{name}=require", "outbox").url
        assert url.query == {name: "require"}


def test_hosts_are_tried_in_turn(postgres, postgres_url):
    name = postgres_url.rpartition("/")[2]
    hosts = f"host=127.0.0.1:1&host=127.0.0.1:{postgres.port}"
    assert libpq(f"postgresql+asyncpg://sagas@/{name}?{hosts}")["dbname"] == name


def test_a_unix_socket_is_found_however_it_is_written(postgres, postgres_url):
    folder, name = postgres.folder / "sockets", postgres_url.rpartition("/")[2]
    folder.mkdir()
    folder.chmod(0o777)
    with PgBouncer(postgres, unix_socket_dir=folder) as pooler:
        for url in (
            f"postgresql+pg8000://sagas@/{name}?unix_sock={folder}/.s.PGSQL.{pooler.port}",
            f"postgres://sagas@{str(folder).replace('/', '%2F')}:{pooler.port}/{name}",
        ):
            assert libpq(url)["host"] == str(folder)


def test_options_choose_the_schema(postgres_url, connect):
    with connect(postgres_url).begin() as db:
        db.exec_driver_sql("CREATE SCHEMA billing")
    barrier.migrate(f"{postgres_url}?options=-csearch_path%3Dbilling")
    tables = sa.inspect(connect(postgres_url)).get_table_names
    assert (tables("public"), "sagas_barrier" in tables("billing")) == ([], True)


@pytest.mark.parametrize(
    ("driver", "query"),
    [
        ("asyncpg", "ssl=require"),
        ("asyncpg", "ssl=verify_full"),
        ("asyncpg", "ssl=require&sslmode=disable"),
        ("asyncpg", "ssl=disable&sslmode=require"),
        ("psycopg", "ssl=true"),
        ("psycopg", "sslmode=require&sslmode=disable"),
        ("psycopg2", "sslmode=require"),
        ("pg8000", "ssl_context=True"),
    ],
)
def test_a_url_that_asks_for_tls_never_connects_without_it(postgres_url, driver, query):
    url = spelt(postgres_url, f"postgresql+{driver}", query).replace("sagas@", "sagas:hunter2@")
    assert "server does not support SSL" in refusal(url, StoreUnavailable)


def test_direct_tls_is_never_plain():
    url = Database(f"postgresql+asyncpg://{NOWHERE}?direct_tls=true&ssl=prefer", "outbox").url
    assert url.query == {"sslmode": "require", "sslnegotiation": "direct"}


def certificate(path):
    """Signed by itself, for a host that is not ours, in one file with its key."""
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.now(UTC)
    name, day = x509.Name.from_rfc4514_string("CN=db.example"), timedelta(days=1)
    builder = x509.CertificateBuilder(name, name, key.public_key(), 1, now - day, now + day)
    pem = serialization.Encoding.PEM
    secret = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    path.write_bytes(builder.sign(key, hashes.SHA256()).public_bytes(pem) + secret)
    path.chmod(0o644)
    return path


def test_the_server_is_verified_as_far_as_the_url_asks(postgres, postgres_url):
    own, other = (certificate(postgres.folder / name) for name in ("own.pem", "other.pem"))
    files = {"client_tls_cert_file": own, "client_tls_key_file": own}
    with PgBouncer(postgres, client_tls_sslmode="allow", **files) as pooler:
        url = spelt(pooler.before(postgres_url), "postgresql+asyncpg", "ssl=")

        def encrypted(mode):
            return ask(url + mode, lambda db: db.connection.driver_connection.pgconn.ssl_in_use)

        assert not encrypted("disable")
        assert encrypted("require")
        assert encrypted(f"verify-ca&sslrootcert={own}")
        assert "verify failed" in refusal(f"{url}verify-ca&sslrootcert={other}", StoreUnavailable)
        assert "does not match" in refusal(f"{url}verify-full&sslrootcert={own}", StoreUnavailable)


@pytest.mark.parametrize(
    ("url", "cause"),
    [
        (f"postgresql+asyncpg://{NOWHERE}?ssl=true", "ssl as one of disable, allow"),
        (f"postgresql://{NOWHERE}?sslmode=hunter2", "sslmode as one of"),
        (f"postgresql://{NOWHERE}?SSLMODE=require", "the option 'SSLMODE'"),
        (f"postgresql://{NOWHERE}?schema=shop", "options=-csearch_path"),
        (f"postgresql+asyncpg:///?dsn=postgresql://{NOWHERE}", "can't be carried over"),
        (f"postgresql+asyncpg://{NOWHERE}?direct_tls=maybe", "direct_tls as true or false"),
        (f"postgresql+pg8000://{NOWHERE}?source_address=hunter2", "'source_address'"),
        (f"postgresql+pg8000://{NOWHERE}?unix_sock=hunter2", ".s.PGSQL.5432"),
        (f"postgresql://{NOWHERE}?timeout=soon", "number of seconds"),
        (f"postgresql://{NOWHERE}?timeout=1&connect_timeout=2", "connect_timeout twice"),
        ("postgresql://127.0.0.1:1/shop?password=a&hunter2=b", "& in a password as %26"),
        ("postgresql://u:a@hunter2@127.0.0.1:1/shop", "@ in a password as %40"),
        (str(sa.make_url(f"postgresql://{NOWHERE}")), "Pass engine.url itself"),
        ("sqlite+pysqlcipher://:hunter2@/shop.db", "plain SQLite file"),
        ("sqlite+aiosqlite://", "needs a file"),
        ("sqlite+aiosqlite:///file::memory:?uri=true", "needs a file"),
        ("sqlite:///file:shop?mode=memory&cache=shared&uri=true", "needs a file"),
    ],
)
def test_what_cannot_be_carried_over_is_refused_with_no_password(url, cause):
    assert cause in refusal(url)


@pytest.mark.parametrize("name", ["password", "sslpassword", "oauth_client_secret"])
def test_no_secret_option_is_shown(name):
    said = refusal(f"postgresql://{NOWHERE}?{name}=hunter2", StoreUnavailable)
    assert "u:***@127.0.0.1:1/shop is unavailable" in said


@pytest.mark.parametrize(
    "form", ["{}?timeout=20&check_same_thread=true&detect_types=1", "file:{}?uri=true&timeout=20"]
)
def test_aiosqlites_options_leave_the_outbox_working(open_counter, connect, tmp_path, form):
    counter = open_counter("sqlite+aiosqlite:///" + form.format(tmp_path / "a.db"), hints=True)
    assert counter.sql("PRAGMA busy_timeout") == [(20_000,)]
    with connect(f"sqlite:///{tmp_path}/a.db").begin() as tx:
        run = counter.start(tx, "kept")
    assert run.wait(30).result == 10
