"""What needs its own process: being killed, and Django's settings. Each scene is one fork."""

import gc
import json
import os
import signal
import sys
import traceback
from contextlib import suppress
from itertools import count

import pytest
import redis.connection
import sqlalchemy as sa
import sqlalchemy.dialects.postgresql.psycopg
from django.conf import settings
from django.db import connection, connections, transaction
from sqlmodel import Session

import sagas.api.on_commit  # noqa: F401
from sagas import Conflict, InvalidInput, NotFound, Refused
from tests.api.processes import PATIENCE, eventually
from tests.outbox.counter import Counter

READS = b"HELLO CLIENT PING SELECT TIME HGET SMEMBERS".split()


def die():
    os.kill(os.getpid(), signal.SIGKILL)


def use_django(counter, other=None):
    def database(text):
        url = sa.make_url(text)
        place = {"NAME": url.database, "HOST": url.host, "PORT": url.port, "USER": url.username}
        kind = "sqlite3" if url.drivername == "sqlite" else "postgresql"
        return {"ENGINE": f"django.db.backends.{kind}", **place}

    urls = {"default": counter.url, "other": other or counter.url}
    settings.configure(DATABASES={alias: database(url) for alias, url in urls.items()}, DEBUG=True)


def order_and_die(counter, library, when):
    """An order's row and its start, in one transaction."""
    insert = f"INSERT INTO orders VALUES ('{when}')"
    if library == "django":
        use_django(counter)
        block, tx, execute = transaction.atomic(), connection, connection.cursor().execute
    else:
        tx = Session(counter.outbox.database.engine)
        block, execute = tx.begin(), lambda text: tx.connection().exec_driver_sql(text)
    with suppress(ZeroDivisionError), block:
        execute(insert)
        counter.start(tx, when)
        if when == "before_commit":
            die()
        if when == "after_rollback":
            raise ZeroDivisionError
    die()


def relay_and_die(counter, server, point):
    """Just before one of its writes or commits, in "sql" or in "redis", which is the broker too.

    A kill anywhere else leaves the same behind as one of these. Each server's are counted apart:
    how many go to Redis varies with timing, which could otherwise skip a point in SQL.
    """
    points, send = count(), redis.connection.AbstractConnection.send_packed_command

    def passing(*_):
        if next(points) == point:
            die()

    def executing(connection, statement, *_):
        if getattr(statement, "is_dml", False):
            passing()
            sa.event.listen(connection, "commit", passing)

    def sending(self, packed, *args, **options):
        if b"".join(packed).split(b"\r\n")[2] not in READS:
            passing()
        send(self, packed, *args, **options)

    if server == "sql":
        sa.event.listen(counter.outbox.database.engine, "before_execute", executing)
    else:
        redis.connection.AbstractConnection.send_packed_command = sending
    counter.outbox.tick(counter.engine)


def django_savepoints(counter):
    use_django(counter)
    with transaction.atomic():
        kept = counter.start(connection, "kept")
        with suppress(ZeroDivisionError), transaction.atomic():
            dropped = counter.start(connection, "dropped")
            raise ZeroDivisionError
        with transaction.atomic():
            counter.start(connections["default"], "100% :inner '")
        again = counter.start(connection, "kept")
        with pytest.raises(Conflict):
            counter.start(connection, "kept", total=99)
        with pytest.raises(Refused, match="still open"):
            kept.wait()
        counter.start(connection, "last")
    assert kept.wait(PATIENCE).result == 10
    assert again == kept
    with pytest.raises(NotFound, match="rolled back"):
        dropped.wait()


def django_hint(counter):
    use_django(counter)
    del counter.outbox._after_commit.schedule
    with transaction.atomic():
        counter.start(connection, "a")
    eventually(lambda: not counter.rows())


def django_mistakes(counter, other):
    use_django(counter, other)
    with pytest.raises(InvalidInput, match="in no transaction"):
        counter.start(connection, "a")
    with transaction.atomic() as nothing, pytest.raises(InvalidInput, match=r"db\.connection"):
        counter.start(nothing, "a")
    with transaction.atomic("other"):
        with pytest.raises(InvalidInput, match="'default' is in no transaction"):
            counter.start(connection, "a")
        with pytest.raises(InvalidInput, match="would never start"):
            counter.start(connections["other"], "a")
        connections["other"].cursor().execute("SELECT 1")


def main():
    counters = {}
    for line in sys.stdin:
        scene, store, url, prefix, *args = json.loads(line)
        if url not in counters:
            counters[url] = Counter(store, url)
            counters[url].outbox.writer.prepare()
            # What each fork would otherwise import for itself.
            counters[url].engine.transport.depth("celery")
            counters[url].engine.transport.queue_of("charge", None)
            counters[url].outbox.database.close()
            gc.freeze()
        counters[url].prefix = prefix
        if (pid := os.fork()) == 0:
            try:
                globals()[scene](counters[url], *args)
            except BaseException:
                traceback.print_exc()
                os._exit(1)
            os._exit(0)
        print(os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]), flush=True)


if __name__ == "__main__":
    main()
