"""One suite for every store."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from sagas.core.limits import FORMAT
from sagas.engine.ports import WHOLE_RUN_BYTES, CommitResult, Renewal, SendReceipt, Store
from tests.store.commits import draft, eventually, load, put

# So long that nothing falls due, and no gap opens, while a test runs.
HOUR = 3_600_000


def test_what_was_never_stored_is_absent(store: Store) -> None:
    assert (store.load("r"), store.status("r"), store.plan("h"), store.find("k")) == (None,) * 4
    assert (store.journal("r", 5), store.page(None, None, None)) == ([], [])
    assert (store.payloads("r", ["p"]), store.waiting_queues()) == ({}, {})
    assert not store.renew([Renewal("r", "lease", 1)])[0]


def test_commits_append_and_their_bytes_come_back_unchanged(store: Store) -> None:
    odd = b'\xff\0[]{"n":123456789012345678901234567890}'
    first = put(store, steps={"a": b"1", "b": b"2"}, payloads={"p": odd})
    second = put(store, steps={"a": odd}, header=odd, status="completed")
    stored = load(store)
    assert (stored.format, stored.revision, stored.entries) == (FORMAT, 2, 2)
    assert (stored.head, stored.header, stored.complete) == (second.head, odd, True)
    assert (stored.steps, stored.payloads) == ({"a": odd, "b": b"2"}, {"p": odd})
    assert second.now <= stored.now <= store.now()
    assert (store.status("r"), store.plan("h")) == ("completed", b"plan")
    assert store.journal("r", 2) == [first.entry, second.entry]
    assert store.journal("r", 1) == [first.entry]
    assert store.journal("r", 2, skip=1) == [second.entry]


def test_asking_for_nothing_gives_nothing(store: Store) -> None:
    put(store, payloads={"p": b"1"}, messages={b"m": "q"})
    store.drop_messages([])
    store.mark_sent({}, 1)
    assert (store.payloads("r", []), store.journal("r", 0)) == ({}, [])
    assert store.waiting_queues() == {"q": 0}


def test_a_stale_commit_changes_nothing(store: Store) -> None:
    put(store)
    late = draft(
        store,
        steps={"a": b"1"},
        status="completed",
        wake_at=1,
        messages={b"m": "q"},
        leases={"l": 1},
    )
    won = put(store)
    assert store.commit(late) is CommitResult.STALE
    stored = load(store)
    assert (stored.head, stored.entries, stored.steps, stored.leases) == (won.head, 2, {}, {})
    assert (store.page("completed", None, None), store.waiting_queues()) == ([], {})
    assert store.take_due(HOUR, runs=9, messages=9).runs == []


def test_a_commit_on_a_history_that_was_lost_is_stale(store: Store) -> None:
    put(store)
    assert store.commit(draft(store, previous_head="other")) is CommitResult.STALE
    assert store.commit(draft(store, "gone", new_run=None, revision=1)) is CommitResult.STALE


def test_one_of_many_racing_commits_wins(store: Store) -> None:
    put(store)
    with ThreadPoolExecutor(8) as pool:
        results = list(pool.map(store.commit, [draft(store) for _ in range(16)]))
    assert (results.count(CommitResult.COMMITTED), load(store).entries) == (1, 2)


def test_a_repeated_commit_is_known_as_ones_own_even_after_later_ones(store: Store) -> None:
    commits = [
        put(store, key="k"),
        put(store, messages={b"m": "q"}),
        put(store, ended_messages=[b"m"]),
    ]
    assert [store.commit(commit) for commit in commits] == [CommitResult.COMMITTED] * 3
    assert (load(store).entries, load(store).head) == (3, commits[-1].head)
    assert store.waiting_queues() == {}


def test_a_start_key_names_one_run(store: Store) -> None:
    put(store, key="é k")
    assert store.commit(draft(store, "other", key="é k", wake_at=1)) is CommitResult.KEY_TAKEN
    assert (store.find("é k"), store.load("other")) == (("r", "f"), None)
    put(store, "x")
    put(store, "y")
    assert store.page(None, None, None) == ["y", "x", "r"]
    assert store.take_due(HOUR, runs=9, messages=9).runs == []


def test_a_large_run_loads_only_the_steps_in_play(store: Store) -> None:
    payload = b"x" * (WHOLE_RUN_BYTES - 3)
    put(store, steps={"a": b"1", "b": b"2", "c": b"3"}, payloads={"p": payload})
    assert load(store).complete
    put(store, steps={"d": b"4"}, active=["c", "d"])
    partial = load(store, ["a", "not-begun"])
    assert (partial.complete, set(partial.steps), partial.payloads) == (False, set("acd"), {})
    assert store.payloads("r", ["p", "erased"]) == {"p": payload}
    whole = load(store, None)
    assert (whole.complete, set(whole.steps), set(whole.payloads)) == (True, set("abcd"), {"p"})


def test_one_commit_may_write_every_step_of_the_longest_run(store: Store) -> None:
    steps = {f"s{n}": b"%d" % n for n in range(10_000)}
    put(store, steps=steps)
    assert load(store, None).steps == steps


def test_a_lease_is_renewed_until_it_is_ended(store: Store) -> None:
    born = put(store, leases={"a": 5, "b": 6})
    expiry = draft(store, ended_leases=["a"])
    assert store.renew([Renewal("r", "a", HOUR)])[0]
    assert born.now <= load(store).leases["a"] - HOUR <= store.now()
    assert store.commit(expiry) is CommitResult.STALE
    put(store, ended_leases=["a"])
    assert not store.renew([Renewal("r", "a", HOUR)])[0]
    assert (load(store).leases, load(store).entries) == ({"b": 6}, 2)


def test_due_runs_come_oldest_first_and_to_one_keeper(store: Store) -> None:
    for run_id, at in {"a": 3, "b": 1, "c": 2, "later": store.now() + HOUR, "none": None}.items():
        put(store, run_id, wake_at=at)
    assert [store.take_due(HOUR, runs=2, messages=2).runs for _ in range(3)] == [
        ["b", "c"],
        ["a"],
        [],
    ]


def test_a_run_that_a_keeper_took_and_left_is_due_again(store: Store) -> None:
    put(store, wake_at=1)
    taken = store.take_due(200, runs=9, messages=9)
    again = eventually(lambda: (due := store.take_due(200, runs=9, messages=9)).runs and due)
    assert again and (taken.runs, again.runs) == (["r"], ["r"])
    assert again.now >= taken.now + 50


def test_a_timer_moves_or_goes_with_no_journal_entry(store: Store) -> None:
    put(store, "r")
    put(store, "cleared", wake_at=1)
    put(store, "r", entry=b"", wake_at=1)
    put(store, "cleared", entry=b"")
    assert store.take_due(HOUR, runs=9, messages=9).runs == ["r"]
    assert (load(store).revision, load(store).entries) == (1, 1)


def test_only_a_gap_between_keepers_brings_a_lease_of_calm(store: Store) -> None:
    first = store.take_due(100, runs=1, messages=1)
    assert first.calm_until == first.now + 100
    eventually(lambda: store.now() > first.now + 50)
    assert store.take_due(HOUR, runs=1, messages=1).calm_until == first.calm_until
    after_gap = store.take_due(100, runs=1, messages=1)
    assert after_gap.calm_until == after_gap.now + 100


def test_unsent_mail_goes_to_one_keeper_that_can_send_it(store: Store) -> None:
    now = put(store, messages={b"unsent": None, b"sent": "q"}).now
    assert store.take_due(HOUR, runs=9, messages=0).messages == []
    assert [store.take_due(HOUR, runs=9, messages=9).messages for _ in range(2)] == [
        [b"unsent"],
        [],
    ]
    store.mark_sent({b"unsent": "other", b"claimed meanwhile": "third"}, now)
    assert store.waiting_queues() == {"q": 0, "other": 0}
    store.drop_messages([b"unsent"])
    put(store, ended_messages=[b"sent"])
    assert store.waiting_queues() == {}


def test_a_queue_remembers_its_newest_claimed_message(store: Store) -> None:
    now = put(store, messages={b"a": "q", b"b": "other"}).now
    put(store, claimed=SendReceipt("q", now))
    put(store, claimed=SendReceipt("q", now - 5))
    assert store.waiting_queues() == {"q": now, "other": 0}


def test_only_older_mail_on_that_queue_is_lost(store: Store) -> None:
    for at in (1, 2, 3):
        put(store, now=at, messages={b"%d" % at: "q", b"other %d" % at: "other", b"unsent": None})
    assert [store.take_lost("q", 3, HOUR, 1) for _ in range(3)] == [[b"1"], [b"2"], []]


@pytest.mark.parametrize("forget", ["ended", "dropped"])
def test_mail_that_is_lost_again_backs_off_up_to_a_limit(store: Store, forget: str) -> None:
    put(store, messages={b"m": "q"})

    def lost_within(leases: float) -> list[bytes]:
        return store.take_lost("q", store.now() + int(leases * HOUR), HOUR, 9)

    for leases in (0, 0, 1, 3, 7, 15, 15):
        assert (lost_within(leases - 0.5), lost_within(leases + 0.5)) == ([], [b"m"])
    if forget == "ended":
        put(store, ended_messages=[b"m"])
    else:
        store.drop_messages([b"m"])
    put(store, messages={b"m": "q"})
    assert lost_within(0.5) == lost_within(0.5) == [b"m"]


def test_pages_are_newest_first_and_filtered(store: Store) -> None:
    ids = [f"{n:03}" for n in range(230)]
    for run_id in ids:
        put(store, run_id, saga="rare" if run_id < "003" else "common")
    put(store, "001", status="completed")

    def listed(status: str | None, saga: str | None) -> list[str]:
        found: list[str] = []
        while page := store.page(status, saga, found[-1] if found else None):
            assert len(page) < len(ids)
            found += page
        return found

    assert listed(None, None) == ids[::-1]
    assert listed(None, "rare") == ["002", "001", "000"]
    assert listed("running", "rare") == ["002", "000"]
    assert (listed("completed", None), listed("completed", "common")) == (["001"], [])


def test_every_keepers_topics_are_remembered(store: Store) -> None:
    assert store.listen([]) == set()
    assert store.listen(["a", "b"]) == {"a", "b"}
    assert store.listen(["c"]) == store.listen([]) == {"a", "b", "c"}


def test_locks_queue_in_order_of_arrival_and_wake_whoever_is_first(store: Store) -> None:
    def due() -> list[str]:
        return sorted(store.take_due(HOUR, runs=9, messages=0).runs)

    for run_id, locks in [("z", ["a"]), ("y", ["a", "b"]), ("x", ["b"]), ("y", ["a", "b"])]:
        put(store, run_id, locks=locks, locking="wait")
    assert (store.holders(["a", "b", "c"]), due()) == (["z", "y", None], ["z"])
    put(store, "z", locks=["a"], locking="leave")
    assert (store.holders(["a", "b"]), due()) == (["y", "y"], ["y"])
    # A commit that only moves the timer must not put off a run that has become first.
    put(store, "y", locks=["a", "b"], locking="wait", entry=b"", wake_at=store.now() + HOUR)
    assert due() == ["y"]
    put(store, "x", locks=["b"], locking="leave")
    assert due() == []
    stale = draft(store, "y", locks=["a", "b"], locking="leave")
    put(store, "y")
    assert (store.commit(stale), store.holders(["a"])) == (CommitResult.STALE, ["y"])
    put(store, "y", locks=["a", "b"], locking="leave")
    assert store.holders(["a", "b"]) == [None, None]


def test_a_limit_wakes_each_run_whose_turn_has_come_by_its_own_size(store: Store) -> None:
    def due() -> list[str]:
        return sorted(store.take_due(HOUR, runs=9, messages=0).runs)

    for run_id, size in [("a", 2), ("b", 2), ("c", 2), ("d", 3), ("e", 2)]:
        put(store, run_id, limit=("q", size), locks=["own " + run_id], locking="wait")
    assert (due(), store.holders(["q"], 1)) == (["a", "b"], ["b"])
    assert store.ranks("d", ["q", "own d", "own a"]) == [3, 0, None]
    put(store, "e", limit=("q", 2), locking="leave")
    assert due() == []
    put(store, "a", limit=("q", 2), locking="leave")
    assert due() == ["c", "d"]


def test_a_poll_changes_a_run_and_owes_a_message_with_no_entry(store: Store) -> None:
    put(store, limit=("q", 2), locking="wait", calls={"key": "where"})
    before, stale = load(store), draft(store)
    put(store, entry=b"", polls={"a/do/poll": 7}, messages={b"poll": "queue"})
    after = load(store)
    assert (after.leases, after.entries, after.header) == ({"a/do/poll": 7}, 1, before.header)
    assert (store.commit(stale), store.waiting_queues()) == (CommitResult.STALE, {"queue": 0})
    put(store, entry=b"", polls={"a/do/poll": 9}, ended_messages=[b"poll"])
    assert (store.waiting_queues(), store.status("r")) == ({}, before.status)
    assert (store.find_call("key"), store.find_call("other")) == ("where", None)


def test_progress_is_set_under_a_lease_and_erased_with_the_payloads(store: Store) -> None:
    born = put(store, leases={"a": 5}, payloads={"big": b"x" * WHOLE_RUN_BYTES * 2})
    assert (
        store.renew([Renewal("r", "a", HOUR, b"1")])[0]
        == store.renew([Renewal("r", "a", HOUR)])[0]
        == born.head
    )
    assert store.renew([Renewal("r", "lost", HOUR, b"2")])[0] is None
    assert load(store).progress == load(store, None).progress == b"1"
    put(store, erase=True)
    assert load(store).progress is None


def test_erasing_keeps_only_a_sessions_additions_and_the_commits_own_payloads(store: Store) -> None:
    put(store, "other", payloads={"old": b"theirs"})
    put(store, steps={"a": b"1"}, payloads={f"old{n}": b"x" for n in range(1500)} | {"+0": b"step"})
    erasing = put(store, payloads={"why": b"asked"}, erase=True)
    assert (load(store).payloads, load(store).steps) == (
        {"+0": b"step", "why": b"asked"},
        {"a": b"1"},
    )
    put(store, payloads={"late": b"news"})
    assert store.commit(erasing) is CommitResult.COMMITTED
    assert set(load(store).payloads) == {"+0", "why", "late"}
    assert store.payloads("other", ["old"]) == {"old": b"theirs"}


def test_a_missed_message_is_owed_again_until_every_code_has_missed_it(store: Store) -> None:
    put(store, messages={b"m": "q"})
    workers = [("q", "a"), ("q", "b"), ("other", "c")]
    assert not store.put_back(b"claimed", "a", workers, 10)
    for _ in range(3):
        assert store.put_back(b"m", "a", workers, 10)
        assert eventually(lambda: store.take_due(HOUR, runs=0, messages=9).messages) == [b"m"]
        store.mark_sent({b"m": "q"}, store.now())
    assert not store.put_back(b"m", "b", workers, 10)
