import multiprocessing
import re
import subprocess
import sys
from collections import Counter
from itertools import chain
from multiprocessing.pool import ThreadPool

import pytest

from sagas import EventType, Status
from tests.docs.phases import ROWS
from tests.simulation.__main__ import check, main
from tests.simulation.bugs import planted
from tests.simulation.clocks import FIRST_ROUGH
from tests.simulation.history import simulate
from tests.simulation.hunt import hunt
from tests.simulation.kinds import KINDS, RANGE, kind_of, seeds

LONG_RUNNING = ("accepted", "children", "limits", "before")
# The simulator's values are always valid, and the others take more histories than these.
RARE_ROWS = {
    ("queued", "arguments_refused", "pending"),
    ("queued", "parked", "parked"),
    ("probe_queued", "parked", "parked"),
}


@pytest.mark.timeout(600)
@pytest.mark.soak
def test_thousands_of_histories_keep_every_promise_and_reach_every_event():
    totals = Counter()
    for seed in chain(seeds(2500, KINDS.keys() - LONG_RUNNING), seeds(620, LONG_RUNNING)):
        _, story, tally = check(seed)
        assert story is None, story
        totals += tally
    # The first takes a store that forgets; the second, arguments that were never valid.
    assert set(EventType) - set(totals) == {"unclaimed", "arguments_refused"}
    assert all(totals[f"ended {status}"] for status in Status if status.ended)
    for code in ("rejected", "workflow_error", "diverged", "effect_stands", "late_effect"):
        assert totals[f"reason {code}"]
    for code in ("step_error", "effect_lost", "child_incomplete", "lock_timeout"):
        assert totals[f"reason {code}"]
    assert ROWS - totals.keys() == RARE_ROWS
    assert totals["late landings"] > 100


def test_histories_of_every_kind_keep_every_promise():
    for seed in seeds(600):
        _, story, _ = check(seed)
        assert story is None, story


def test_histories_whose_workers_carry_the_clock_keep_every_promise():
    for seed in seeds(400, first=FIRST_ROUGH):
        _, story, _ = check(seed)
        assert story is None, story


@pytest.mark.parametrize(
    "seed",
    [
        pytest.param(7740, id="a disputed step whose undo lacks its output"),
        pytest.param(31325, id="a retry of an approval that no keeper has expired"),
        pytest.param(49455, id="a retry of a wait that no keeper has timed out"),
        pytest.param(1002048, id="a reading that is behind the snapshot that it moves on"),
        pytest.param(4004505, id="a late report on a call whose landing is denied"),
        pytest.param(7003900, id="a session that is closed after a cancel has reached its step"),
        pytest.param(7007137, id="a probe that is frozen until its step has a newer reading"),
    ],
)
def test_a_rare_history_keeps_every_promise(seed):
    assert check(seed)[1] is None


@pytest.mark.parametrize("seed", [7, RANGE + 15, 5 * RANGE + 91])
def test_a_seed_gives_the_same_history_in_another_process(pytestconfig, seed):
    command = [sys.executable, "-m", "tests.simulation", "--replay", str(seed)]
    said = subprocess.check_output(command, cwd=pytestconfig.rootpath, text=True)
    assert said == simulate(seed).story(last=10**6) + "\n"


def test_a_long_run_gives_each_kind_its_share():
    counts = Counter(map(kind_of, seeds(1000)))
    assert counts == {kind: round(1000 * kind.share) for kind in KINDS.values()}


def test_a_long_run_of_one_kind_names_every_seed_that_fails(monkeypatch, capsys):
    options = ["--histories", "2", "--first", "5", "--kinds", "plain", "--jobs", "1"]
    monkeypatch.setattr(sys, "argv", ["simulate", *options])
    monkeypatch.setattr(multiprocessing, "Pool", ThreadPool)
    with planted("store every run in the new format"):
        assert main()
    named = re.findall(r"^Seed (\d+) failed: .*BROKEN", capsys.readouterr().out, re.M)
    assert named == ["5", "6"]


def test_a_failure_ends_its_short_trace_with_the_broken_promise():
    seed = hunt("retry blindly", 1000)
    with planted("retry blindly"):
        lines = check(seed)[1].splitlines()
    assert lines[0].startswith(f"seed {seed},")
    assert "BROKEN: promise 2" in lines[-1]
    assert len(lines) < 80
