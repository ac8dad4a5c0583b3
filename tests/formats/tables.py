"""The SQL of a fixture: one database with the archive, the outbox and a service's barrier."""

import sqlite3
import subprocess
from contextlib import closing, contextmanager

import psycopg
import sqlalchemy as sa

from sagas import Rejected
from tests.support.postgres import program

BODY = {"sku": "tea ☕", "amount": "19.90"}
SQLITE = "sqlite:///"


def dump(url):
    if url.startswith(SQLITE):
        with closing(sqlite3.connect(url.removeprefix(SQLITE))) as database:
            return "\n".join(database.iterdump()) + "\n"
    command = [program("pg_dump"), "--inserts", "--no-owner", "--no-privileges", url]
    lines = subprocess.check_output(command, encoding="utf-8").split("\n")
    # Its comments name the server's build, and a line with a backslash is meant for psql.
    return "".join(f"{line}\n" for line in lines if line and not line.startswith(("--", "\\")))


def load(url, text):
    if url.startswith(SQLITE):
        with closing(sqlite3.connect(url.removeprefix(SQLITE))) as database:
            database.executescript(f"PRAGMA synchronous = OFF; {text}")
    else:
        with psycopg.connect(url) as database:
            database.execute(text)


@contextmanager
def connect(url):
    url = url.replace("postgresql:", "postgresql+psycopg:")
    with sa.create_engine(url, poolclass=sa.NullPool).connect() as connection:
        yield connection


def migrate(url):
    from sagas.sql.database import Database

    for part in ("archive", "outbox", "barrier"):
        with closing(Database(url, part)) as database:
            database.migrate()


def commit_start(url, saga, value, key):
    """As by a process that dies right after its commit, and so relays nothing."""
    with connect(url) as connection:
        saga.start_on_commit(connection, value, key=key)
        connection.connection.commit()


def serve(url, key, answer, args=BODY, **options):
    """A service behind the barrier. Returns its output, and whether it made the effect now."""
    from sagas.barrier import Barrier

    with connect(url) as db, Barrier(db, key, args=args, commit=True, **options) as call:
        if due := call.due:
            if isinstance(answer, Rejected):
                raise answer
            call.output = answer
    return call.output, due
