"""Limits, progress, cancels and `ctx.calling`."""

from itertools import accumulate

import pytest
from click.testing import CliRunner

from sagas.cli.main import main
from tests.faults.premises import PATIENCE
from tests.long_running.on_workers.works import AUTHORISE, CONFIRM, LIMIT, VOID


def test_a_limit_of_five_is_never_passed_through_kills(site, order):
    site.employ()
    orders = [f"{order}/{number}" for number in range(3 * LIMIT)]
    # One worker dies as a run takes its place, and one as a run is about to give it up.
    held = {orders[LIMIT + 1]: AUTHORISE, orders[2 * LIMIT]: CONFIRM}
    for each, action in held.items():
        site.providers.fault(action, "hold", order=each)
    runs = [site.saga("job").start(each) for each in orders]
    site.until("five to begin", lambda: all(map(site.applied, orders[:LIMIT])))
    other = site.saga("job").start(f"another-{order}/0")
    other.signal("go", "on")
    assert other.wait(PATIENCE, until="ended").status == "completed"
    assert [run.report().waits[0].kind for run in runs[LIMIT:]] == ["limit"] * 2 * LIMIT

    for run in runs:
        run.signal("go", "on")
    for each, action in held.items():
        site.until("the held call", lambda each=each, action=action: site.calls(each, action))
        site.replace_worker()
    for run, each in zip(runs, orders, strict=True):
        assert (run.wait(PATIENCE, until="ended").status, run.verify()) == ("completed", [])
        assert site.applied(each) == [AUTHORISE, CONFIRM]
    effects = [each for each in site.providers.ledger().effects if each.order in orders]
    assert max(accumulate(1 if each.action == AUTHORISE else -1 for each in effects)) == LIMIT


@pytest.mark.soak
def test_one_bulk_retry_repairs_a_thousand_errors_before_the_call(site, order):
    site.employ()
    orders = [f"{order}-{number}" for number in range(1000)]
    site.saga("letter").start_many({each: each for each in orders})

    def until_all(status, **filters):
        found = {"saga": "letter", "key_prefix": order}
        site.until("no more calls", lambda: not any(site.shop.runs(status="running", **found)))
        assert len(list(site.shop.runs(status=status, **found, **filters))) == len(orders)

    def emails():
        calls = site.providers.ledger(action=CONFIRM).calls
        return sorted(call.order for call in calls if call.order.startswith(order))

    until_all("needs_human", reason_code="step_error")
    assert emails() == []
    (site.folder / "address.txt").write_text("a@example.com")
    where = ("--store", site.url, "--namespace", site.settings.namespace)
    done = CliRunner().invoke(main, [*where, "retry", "--reason-code", "step_error", "--yes"])
    assert done.exit_code == 0, done.output
    until_all("completed")
    assert emails() == sorted(orders)


@pytest.mark.parametrize("pool", ["prefork", "threads", "gevent"])
def test_a_30_minute_step_shows_progress_and_stops_within_a_lease_of_a_cancel(site, order, pool):
    site.employ(pool, lease=6)
    sagas = {f"{order}-{name}": site.saga(name) for name in ("plain", "awaited")}
    runs = {each: saga.start(each) for each, saga in sagas.items()}
    for run in runs.values():
        site.until("progress", lambda run=run: run.summary().progress == {"frame": 3})
    for run in runs.values():
        run.cancel()
    for each, run in runs.items():
        report = run.wait(PATIENCE)
        assert (report.status, report.unknown, run.verify()) == ("compensated", [], [])
        assert site.applied(each) == [AUTHORISE, VOID]
        [cancelled] = [event for event in run.journal() if event.type == "cancelled"]
        stopped = site.providers.ledger(each, VOID).effects[0]
        assert 0 < stopped.at - cancelled.at.timestamp() < site.settings.lease
