"""The benchmarks of loops and sleeping runs work. What they measure is not asserted."""

import json
import re
import subprocess
import sys

import pytest


@pytest.fixture
def scale(pytestconfig):
    def run(*flags, status=0):
        command = [sys.executable, "-m", "benchmarks.scale", "--workers=1", *flags]
        done = subprocess.run(command, cwd=pytestconfig.rootpath, capture_output=True, text=True)
        assert done.returncode == status, done.stderr
        return done

    return run


def test_loops_are_interleaved_and_compared_round_by_round(scale):
    done = scale("--only=loops", "--rounds=2", "--short=2", "--long=6", "--json")
    assert re.findall(r"round \d, (\w+)", done.stderr) == ["short", "long", "long", "short"]
    found = json.loads(done.stdout)
    loops = found["loops"]
    assert (found["workers"], "sleepers" in found) == (1, False)
    assert loops["items"] == {"short": 2, "long": 6}
    pairs = zip(loops["rounds"]["long"], loops["rounds"]["short"], strict=True)
    assert loops["ratio"] == pytest.approx(sum(a["ms"] / b["ms"] for a, b in pairs) / 2)


def test_sagas_are_timed_beside_runs_that_really_sleep(scale):
    done = scale("--only=sleepers", "--rounds=1", "--sleepers=21", "--backlog=3", "--json")
    found = json.loads(done.stdout)
    beside = found["sleepers"]
    assert (beside["asleep"], beside["backlog"], "loops" in found) == (21, 3, False)
    (empty,), (crowded,) = beside["rounds"]["empty"], beside["rounds"]["crowded"]
    assert beside["ratio"] == pytest.approx(crowded["ms"] / empty["ms"])


def test_by_default_it_prints_both_ratios(scale):
    said = scale("--rounds=1", "--short=1", "--long=2", "--sleepers=1", "--backlog=1").stdout
    assert re.findall(r"(\w+ / \w+): \d", said) == ["long / short", "crowded / empty"]


@pytest.mark.parametrize("flag", ["--short=2000", "--long=10001", "--rounds=0"])
def test_sizes_that_make_no_sense_are_refused(scale, flag):
    assert flag.partition("=")[0] in scale(flag, status=2).stderr
