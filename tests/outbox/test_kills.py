import signal
from itertools import count

import pytest

from tests.api.processes import PATIENCE
from tests.outbox.counter import Order

KILLED = -signal.SIGKILL


@pytest.mark.parametrize("library", ["sqlalchemy", "django"])
def test_an_order_has_a_run_if_and_only_if_it_was_committed(counter, apart, library):
    counter.sql("CREATE TABLE orders (ref text)")
    for when in ("before_commit", "after_rollback", "after_commit"):
        assert apart("order_and_die", counter, library, when) == KILLED
    assert counter.started() == []
    counter.relay()
    assert counter.sql("SELECT ref FROM orders") == [("after_commit",)]
    assert counter.charges() == ["after_commit 10"]
    assert counter.rows() == []


def test_a_kill_at_any_point_of_relaying_loses_and_repeats_nothing(counter, apart, connect):
    database, left, rivals, rounds = connect(counter.url), set(), {}, []
    for server in ("sql", "redis"):
        for point in count():
            rounds.append(name := f"{server}{point}")
            good, taken = f"{name}-good", f"{name}-taken"
            key = counter.prefix + taken
            rivals[taken] = counter.order.start(Order(ref=key, total=1), key=key)
            with database.begin() as tx:
                counter.start(tx, good)
                counter.start(tx, taken)
            status = apart("relay_and_die", counter, server, point)
            left.add(
                (
                    good in counter.started(),
                    counter.outbox.backlog().conflicts,
                    good in counter.rows(),
                )
            )
            counter.relay()
            assert counter.rows() == [taken]
            counter.outbox.dismiss(key)
            if status != KILLED:
                break
        assert status == 0
    # Whether the run had begun, the conflict was marked, and the row was still there.
    assert left == {(False, 0, True), (True, 0, True), (True, 1, True), (True, 1, False)}
    expected = [f"{n}-{end}" for n in rounds for end in ("good 10", "taken 1")]
    assert counter.charges() == sorted(expected)
    for name, rival in rivals.items():
        assert rival.wait(PATIENCE).result == 1
        assert len({alert[0] for alert in counter.alerts(name)}) == 1
