import json
import subprocess
import sys

from tests.faults.premises import ROOT


def test_the_benchmark_measures_both_kinds_of_kill():
    command = [sys.executable, "-m", "benchmarks.recovery", "--trials=1", "--lease=2", "--json"]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
    killed = json.loads(done.stdout)["killed"]
    assert list(killed) == ["worker", "pool process"]
    for figures in killed.values():
        assert figures["trials"] == [figures["median"]] == [figures["worst"]]
        assert figures["worst"] > 0
