"""Holds what was measured against the targets. One that was not measured has no verdict."""

import operator
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from benchmarks.contenders import OURS
from benchmarks.scaling import MANY_WORKERS
from benchmarks.workload import STEPS

_HOLDS = {
    "at least": operator.ge,
    "over": operator.gt,
    "at most": operator.le,
    "under": operator.lt,
}
_FLAT = 1.05


@dataclass(frozen=True)
class Verdict:
    what: str
    value: float
    relation: str
    target: float
    unit: str = "x"

    @property
    def met(self) -> bool:
        return bool(_HOLDS[self.relation](self.value, self.target))

    def __str__(self) -> str:
        value, target = (
            f"{number:,.{2 if self.unit == 'x' else 0}f}{self.unit}"
            for number in (self.value, self.target)
        )
        margin = f"{'met' if self.met else 'MISSED'} by {abs(self.value / self.target - 1):.1%}"
        return f"{self.what}: {value}. Target: {self.relation} {target}, {margin}."


def verdicts(found: dict[str, Any]) -> Iterator[Verdict]:
    if noop := found.get("speed", {}).get("noop"):
        yield from _against_peers(noop["medians"])
    for workload in ("noop", "wait"):
        if speed := found.get("speed", {}).get(workload):
            yield from _of_own_pool(workload, speed["medians"])
    for path, each in found.get("workers", {}).items():
        what = f"{path}, sagas/s of {MANY_WORKERS} workers against 1"
        yield Verdict(what, each["ratio"], "at least", 3.5)
    for path, each in found.get("length", {}).items():
        yield from _costs(path, f"at {each['steps']:,} steps against {STEPS}", each)
    for path, each in found.get("replay", {}).items():
        where = f"in a workflow of {each['steps']:,} steps against {each['short']}"
        yield from _costs(path, where, each, most=2)
    for path, each in found.get("stored", {}).items():
        yield from _costs(path, f"with {each['stored']:,} runs stored against none", each)
    yield from _long_running(found)
    for path, each in found.get("size", {}).items():
        for kind in ("unkeyed", "keyed"):
            what, sizes = f"{path}, Redis memory for each {kind}", each[kind]
            yield Verdict(f"{what} ended run", sizes["ended"], "under", 8000, " bytes")
            yield Verdict(f"{what} tombstone", sizes["tombstone"], "under", 300, " bytes")
    for part, runs in (("growth", "runs"), ("asleep", "sleeping workflows")):
        yield from _flatness(found.get(part, {}), runs)


def _long_running(found: dict[str, Any]) -> Iterator[Verdict]:
    for path, parents in found.get("children", {}).items():
        for parent, each in parents.items():
            where = f"of a {parent}, among {each['children']:,} against {each['few']}"
            yield from _costs(path, where, each, most=1.5, unit="child")
    for path, each in found.get("accepted", {}).items():
        where = f"beside {each['accepted']:,} accepted calls against none"
        yield from _costs(path, where, each, most=1.1, unit="saga", relation="under")


def _flatness(found: dict[str, Any], runs: str) -> Iterator[Verdict]:
    for path, each in found.items():
        # By the second sample its bounded caches have had time to fill.
        _, early, *later = each["samples"]
        what = f"{path}, a worker's most memory up to {later[-1]['runs']:,} {runs}"
        what += f" against its {early['bytes'] / 1e6:.1f} MB at {early['runs']:,}"
        most = max(sample["bytes"] for sample in later)
        yield Verdict(what, most / early["bytes"], "at most", _FLAT)


def _against_peers(medians: dict[str, dict[str, float]]) -> Iterator[Verdict]:
    for ours, peer, figure, label, relation, target in (
        ("message", "chain", "per_second", "sagas/s", "at least", 1.5),
        ("message", "dbos", "per_second", "sagas/s", "over", 1),
        ("handoff", "chain", "per_second", "sagas/s", "at least", 3),
        ("handoff", "restate", "p50_ms", "idle latency", "under", 1),
        ("handoff-async", "restate", "p50_ms", "idle latency", "under", 1),
        ("workflow-handoff", "handoff", "per_second", "sagas/s", "at least", 0.7),
    ):
        if figure in medians.get(ours, {}) and peer in medians:
            ratio = medians[ours][figure] / medians[peer][figure]
            yield Verdict(f"{ours}, {label} against {peer}", ratio, relation, target)


def _of_own_pool(workload: str, medians: dict[str, dict[str, float]]) -> Iterator[Verdict]:
    for ours, peer, relation, target in (
        ("handoff-async", "restate", "at least", 0.9),
        ("message-async", "restate", "at least", 0.6),
        ("handoff-threads", "dbos", "over", 1),
        ("message-threads", "dbos", "over", 1),
    ):
        if ours in medians and peer in medians:
            ratio = medians[ours]["per_second"] / medians[peer]["per_second"]
            yield Verdict(f"{ours}, {workload}, sagas/s against {peer}", ratio, relation, target)


def _costs(
    path: str,
    where: str,
    found: dict[str, Any],
    most: float = 1.3,
    unit: str = "step",
    relation: str = "at most",
) -> Iterator[Verdict]:
    for label, key in (("time", "ratio"), ("CPU of workers and Redis", "cpu_ratio")):
        if found[key] is not None:
            yield Verdict(f"{path}, {label} for a {unit} {where}", found[key], relation, most)


def ceilings(found: dict[str, Any]) -> dict[str, dict[str, float]]:
    """Redis runs commands on one core, so its CPU time for a step bounds the steps a second."""
    medians = found.get("speed", {}).get("noop", {}).get("medians", {})
    costs = {name: each["store_ms"] / STEPS for name, each in medians.items() if name in OURS}
    return {
        name: {"redis_ms_per_step": cost, "steps_per_second": 1000 / cost}
        for name, cost in costs.items()
        if cost
    }
