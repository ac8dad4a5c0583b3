"""SIGKILL before each command to Redis, each SQL statement and each SQL commit, in turn."""

import itertools
import os
import signal
import traceback

import pytest
import redis
import sqlalchemy as sa

from sagas.core.messages import CallMessage, decode_message
from sagas.engine.forks import PerProcess
from sagas.engine.ports import SendReceipt
from tests.api.processes import eventually

pytestmark = pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")


def killed_at(point, database, work):
    """Whether a process that does this work came as far as that point, and so was killed."""
    engine = database.engine
    if pid := os.fork():
        code = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
        assert code in (0, -signal.SIGKILL)
        return bool(code)
    try:
        points, execute = itertools.count(), redis.Connection.send_packed_command

        def reach(*_):
            if next(points) == point:
                os.kill(os.getpid(), signal.SIGKILL)

        redis.Connection.send_packed_command = lambda *args, **kw: reach() or execute(*args, **kw)
        # The parent's compiled statements, on connections of its own.
        database._engine = PerProcess(lambda: engine)
        engine.dispose(close=False)
        for event in ("before_cursor_execute", "commit"):
            sa.event.listen(engine, event, reach)
        work()
    except BaseException:
        traceback.print_exc()
        os._exit(1)
    os._exit(0)


def test_a_keeper_killed_at_any_point_loses_and_repeats_nothing(site):
    site.removed()
    keeper, stages = site.remover, set()
    for point in itertools.count():
        run = site.buy()
        before = run.export()
        killed = killed_at(point, keeper.archive.database, keeper.tick)
        copied = bool(site.sql("SELECT 1 FROM sagas_runs WHERE run_id = :id", id=run.id))
        stages.add((copied, site.is_removed(run)))
        eventually(lambda run=run: keeper.tick() or site.is_removed(run))
        site.assert_archived_once(run)
        assert run.export() == before
        if not killed:
            break
    assert stages == {(False, False), (True, False), (True, True)}


def test_an_undo_killed_at_any_point_of_restoring_happens_once(site):
    stages = set()
    for point in itertools.count():
        run = site.removed()
        site.ledger.clear()
        killed = killed_at(point, site.archive.database, lambda run=run: run.undo(key="once"))
        stages.add((site.is_removed(run), site.redis.status(run.id)))
        run.undo(key="once")
        # What the dead caller owed, as a keeper would send it.
        for message in map(
            decode_message, site.redis.client.zrange(site.redis.keys.messages, 0, -1)
        ):
            if isinstance(message, CallMessage):
                site.send(message, SendReceipt("celery", 0))
        site.work()
        assert site.ledger == ["refund receipt for tea", "release hold on tea"]
        assert run.verify() == []
        if not killed:
            break
    assert stages == {(True, "completed"), (False, "completed"), (False, "compensating")}


def test_a_redaction_killed_at_any_point_is_all_or_nothing_once_a_keeper_has_been(small_site):
    site, outcomes = small_site, set()
    for point in itertools.count():
        name = f"customer {point}."
        run = site.buy(name)
        site.copier.tick()
        killed = killed_at(point, site.archive.database, run.redact)
        site.copier.tick()
        in_sql = site.sql("SELECT 1 FROM sagas_payloads WHERE value LIKE :like", like=f"%{name}%")
        outcomes.add((run.report().redacted, bool(in_sql), name in str(site.held(run))))
        if not killed:
            break
    assert outcomes == {(False, True, True), (True, False, False)}
