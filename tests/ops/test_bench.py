"""`./ops/bench` works, and its checks can fail. How fast anything is, is not asserted."""

import json
import re
from pathlib import Path

import pytest

from benchmarks import scaling, tables, targets, workload
from benchmarks.__main__ import main
from benchmarks.peers import install
from benchmarks.rounds import compare


@pytest.fixture
def bench(invoke):
    small = ("--rounds=1", "--workers=1", "--clients=2", "--warmup=1", "--singles=1")
    return lambda *flags, status=0: invoke(main, *small, *flags, status=status)


def test_it_is_measured_beside_the_chain_and_its_undos_are_counted(bench):
    flags = ("--only=chain,bulk", "--workloads=noop,unwind", "--backlog=10", "--json")
    speed = json.loads(bench(*flags).stdout)["speed"]
    chain, bulk = (speed["noop"]["medians"][name] for name in ("chain", "bulk"))
    assert speed["noop"]["ratios"] == {"chain": 1, "bulk": bulk["per_second"] / chain["per_second"]}
    assert bulk["cpu_ms"] == pytest.approx(
        bulk["client_ms"] + bulk["workers_ms"] + bulk["store_ms"]
    )
    assert (bulk["backlog"], bulk["undos"], "p50_ms" in bulk) == (10, 0, True)
    # Two of the eleven sagas unwind their four steps. A chain can't.
    assert {name: each["undos"] for name, each in speed["unwind"]["medians"].items()} == {"bulk": 8}


@pytest.mark.soak
def test_every_other_target_gets_a_verdict(bench, monkeypatch):
    monkeypatch.setattr(scaling, "MANY_WORKERS", 2)
    flags = ("--only=handoff", "--backlog=1", "--steps=10", "--runs=12", "--run-steps=1", "--json")
    found = json.loads(bench("--parts=workers,length,stored,size,growth", *flags).stdout)
    assert found["stored"]["handoff"]["stored"] == 12
    assert found["growth"]["handoff"]["samples"][-1]["runs"] == 12
    assert found["workers"]["handoff"]["medians"]["workers-1"]["ms"] >= 5 * 50
    sizes = found["size"]["handoff"]["keyed"]
    assert 0 < sizes["tombstone"] < sizes["ended"]
    assert {each["target"] for each in found["targets"]} == {3.5, 1.3, 8000, 300, 1.05}
    assert "at 10 steps against 5" in "\n".join(tables.lines(found))


def test_the_async_pool_gets_its_verdicts(bench):
    flags = ("--only=handoff-async", "--backlog=5", "--runs=12", "--run-steps=2", "--json")
    found = json.loads(bench("--parts=speed,growth", *flags).stdout)
    assert found["growth"]["handoff-async"]["samples"][-1]["runs"] == 12
    medians = found["speed"]["noop"]["medians"]
    ours = medians["handoff-async"]
    medians["restate"] = {"per_second": ours["per_second"] * 2, "p50_ms": ours["p50_ms"] * 2}
    said = [(each.value, each.target, each.met) for each in targets.verdicts(found)]
    assert said[:2] == [(0.5, 1, True), (0.5, 0.9, False)]


def test_workflows_get_their_verdicts(bench):
    flags = ("--only=handoff,workflow-handoff", "--backlog=5", "--steps=20", "--runs=12", "--json")
    found = json.loads(bench("--parts=speed,replay,asleep", *flags).stdout)
    assert found["asleep"]["handoff"]["samples"][-1]["runs"] == 12
    assert {each["target"] for each in found["targets"]} == {0.7, 2, 1.05}
    assert "in a workflow of 20 steps against 10" in "\n".join(tables.lines(found))


@pytest.mark.soak
def test_long_running_work_gets_its_verdicts(bench):
    flags = ("--only=handoff", "--backlog=2", "--children=3", "--runs=12", "--json")
    found = json.loads(bench("--parts=children,accepted", *flags).stdout)
    assert found["accepted"]["handoff"]["accepted"] == 12
    assert {each["target"] for each in found["targets"]} == {1.5, 1.1}
    said = "\n".join(tables.lines(found))
    assert all(f"of a {parent}, among 3 against 3" in said for parent in ("saga", "workflow"))
    assert "crowded against empty in each round" in said


def test_sides_take_turns_and_are_compared_round_by_round():
    order, costs = [], {"a": iter([1, 10, 4]), "b": iter([2, 11, 12])}

    def side(name):
        order.append(name)
        ms = next(costs[name])
        return {"ms": ms, "per_second": 1, "other_cores": 0, "workers_ms": ms, "store_ms": 1}

    found = compare(3, {"a": lambda: side("a"), "b": lambda: side("b")})
    assert "".join(order) == "abbaab"
    assert (found["ratio"], found["cpu_ratio"], found["medians"]["b"]["ms"]) == (2, 1.5, 11)


def test_a_verdict_says_by_how_much():
    rates = {"chain": 100, "dbos": 120, "restate": 660, "message": 120, "handoff": 330}
    cpu = {"cpu_ms": 4, "client_ms": 1, "workers_ms": 2, "store_ms": 1}
    medians = {name: {"per_second": n, "p50_ms": n / 30, **cpu} for name, n in rates.items()}
    rounds = {name: [median] for name, median in medians.items()}
    noop = {"medians": medians, "rounds": rounds, "ratios": {"handoff": 3.3}}
    found = {"rounds": 1, "skipped": {}, "speed": {"noop": noop}}
    said = list(tables.lines({**found, "ceilings": targets.ceilings(found)}))
    assert said[-4:] == [
        "message, sagas/s against chain: 1.20x. Target: at least 1.50x, MISSED by 20.0%.",
        "message, sagas/s against dbos: 1.00x. Target: over 1.00x, MISSED by 0.0%.",
        "handoff, sagas/s against chain: 3.30x. Target: at least 3.00x, met by 10.0%.",
        "handoff, idle latency against restate: 0.50x. Target: under 1.00x, met by 50.0%.",
    ]
    assert "| handoff | 330 | 330 to 330 | 3.30 | 4.00 | 1.00 | 2.00 | 1.00 | 11.0 |" in said
    assert "handoff, sagas/s against restate: 0.50x.\n" in said
    assert said[-5].endswith("5,000 steps, or 1,000 sagas, a second.")


@pytest.mark.parametrize("undone", [[], [3, 2, 1], [0, 1, 2, 3], [3, 3, 2, 1, 0]])
def test_a_missing_repeated_or_misplaced_undo_fails_the_round(undone, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(workload, "_WORKLOAD", "unwind")
    for index in undone:
        workload.undo(4, index)
    with pytest.raises(RuntimeError, match="saga 4 had steps"):
        workload.check_undos(range(5))


def test_a_wrong_result_fails_the_round():
    with pytest.raises(RuntimeError, match="saga 1 gave"):
        workload.check(1, {"saga": 1, "done": [0, 1, 2, 3]})


def test_restate_is_not_even_installed_where_it_cant_be_cut_off(bench, bare_path, monkeypatch):
    (bare_path / "unshare").write_text("#!/bin/sh\necho 'Operation not permitted' >&2; exit 1\n")
    (bare_path / "unshare").chmod(0o755)
    monkeypatch.setenv("PATH", str(bare_path))
    monkeypatch.setattr(install, "TOOLS", bare_path / "tools")
    said = bench("--only=restate", status=1).stderr
    assert re.search("Skipping restate.*loopback-only.*Operation not permitted", said)
    assert "Installing" not in said


@pytest.mark.parametrize("peer", ["dbos", "restate"])
def test_a_peers_packages_are_all_pinned(peer):
    pins = Path(install.__file__).with_name(f"{peer}.txt").read_text()
    assert re.fullmatch(r"([\w-]+==[\d.]+\n)+", pins)


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("--only=chain,temporal", "'temporal' is not one of chain,"),
        ("--workloads=", "'' is not one of noop,"),
        ("--parts=size --only=chain", "needs message or handoff"),
        ("--workloads=unwind --only=chain", "A chain can't unwind"),
        ("--pool=solo --concurrency=2", "needs a pool other than solo"),
        ("--seconds=0", "--seconds"),
        ("--steps=10001", "--steps"),
        ("--children=0", "--children"),
    ],
)
def test_options_that_make_no_sense_are_refused(bench, flags, cause):
    assert cause in bench(*flags.split(), status=2).stderr
