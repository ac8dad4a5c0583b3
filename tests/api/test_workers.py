"""Steps as tasks of the application's own Celery app."""

import copy
from decimal import Decimal
from pathlib import Path

import pytest
from celery import Celery

from sagas import InvalidPlan, NotFound, Sagas
from sagas.core.messages import AlertMessage, decode_message
from sagas.store.redis.keys import Keys
from sagas.store.redis.local import LocalRedis
from tests.api.bank import Bank, Payment
from tests.api.processes import PATIENCE, eventually, worker

SMALL = Payment(amount=Decimal(1))


def test_a_step_goes_to_its_own_queue_or_where_the_app_routes_it(bank: Bank) -> None:
    run = bank.transfer.start(SMALL)
    run.wait(PATIENCE)
    assert [line["queue"] for line in bank.ledger(run.id)] == ["celery", "pay", "routed"]


def test_the_worker_is_given_a_steps_rate_limit(bank: Bank) -> None:
    inspector = bank.app.control.inspect(timeout=1, limit=1)
    (tasks,) = eventually(lambda: inspector.registered("rate_limit")).values()
    assert {"bank.limited [rate_limit=2/s]", "bank.hold [rate_limit=0]"} <= set(tasks)


def test_a_message_that_waits_for_a_rate_limit_is_not_sent_again(bank: Bank) -> None:
    # The worker prefetches all eight, so for two leases they are in no queue and unclaimed.
    runs = [bank.limited.start(None) for _ in range(8)]
    resent = set()

    def all_done() -> bool:
        resent.update(bank.redis.hkeys(Keys("bank").resends))
        return all(run.summary().status.ended for run in runs)

    eventually(all_done)
    assert [bank.ledger(run.id) for run in runs] == [[{"what": "limited"}]] * 8
    assert [text for text in resent if b"limited" in text] == []


def test_async_steps_share_one_loop_in_each_process(bank: Bank) -> None:
    result = bank.loops.start(None).wait(PATIENCE).result
    assert result and len({pid for pid, _ in result}) < len(result)
    assert {loops for _, loops in result} == {1}


def test_a_timeout_interrupts_a_plain_step_and_an_async_one(bank: Bank) -> None:
    for run in [bank.stuck.start(None), bank.stuck_async.start(None)]:
        report = run.wait(PATIENCE)
        assert report.reason and "passed its timeout" in report.reason.text
        assert (report.status, bank.ledger(run.id)) == ("compensated", [{"what": "interrupted"}])


def owed_alerts(bank: Bank, run_id: str) -> list[AlertMessage]:
    owed = map(decode_message, bank.redis.zrange(Keys("bank").messages, 0, -1))
    return [
        message
        for message in owed
        if isinstance(message, AlertMessage) and message.run_id == run_id
    ]


def test_an_alert_is_delivered_until_its_handler_returns(bank: Bank) -> None:
    run = bank.transfer.start(Payment(amount=Decimal(1), fault="cut"))
    page = eventually(lambda: bank.ledger(run.id, "page"))[0]
    assert (page["step"], page["code"]) == ("pay", "unknown_outcome")
    run.abandon()
    eventually(lambda: not owed_alerts(bank, run.id))
    ids = [line["id"] for line in bank.ledger(run.id, "flaky")]
    assert len(ids) >= 2
    assert len(set(ids)) == 1
    assert page["id"] not in ids


def test_namespaces_share_a_worker_and_nothing_else(bank: Bank) -> None:
    branch = Bank(bank.url, "branch")
    ours, theirs = (each.transfer.start(SMALL, key="twice") for each in (bank, branch))
    assert ours != theirs
    assert [run.wait(PATIENCE).status for run in (ours, theirs)] == ["completed"] * 2
    assert list(branch.shop.runs()) == [theirs]
    with pytest.raises(NotFound):
        bank.shop.get(theirs.id)
    with pytest.raises(InvalidPlan, match="another namespace"):
        Sagas(bank.app, namespace="bank")


def test_the_apps_own_tasks_still_run(bank: Bank) -> None:
    bank.own.delay("errand")
    assert eventually(lambda: bank.ledger("errand")) == [{"what": "own"}]


def test_the_app_keeps_its_settings_and_other_apps_get_no_tasks(server: LocalRedis) -> None:
    app = Celery("own", broker=server.url, set_as_current=False)
    app.conf.update(task_acks_late=True, broker_transport_options={"visibility_timeout": 7})
    before = copy.deepcopy(dict(app.conf))
    Bank(server.url, app=app).transfer.start(SMALL)
    assert dict(app.conf) == before
    other = Celery("other", broker="memory://", set_as_current=False)
    assert "bank.hold" in app.tasks
    assert not [name for name in other.tasks if name.startswith("bank")]
    assert not other.steps["worker"]


def test_a_worker_refuses_an_incomplete_catalogue(server: LocalRedis, tmp_path: Path) -> None:
    log = tmp_path / "worker.log"
    with worker(log, "tests.api.served", BANK_URL=server.url, BANK_INCOMPLETE="1") as process:
        assert process.wait(PATIENCE) != 0
    assert 'step "half" is compensable but has no undo' in log.read_text()
