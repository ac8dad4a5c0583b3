"""A run's plan as a drawing. A loop is drawn once, and what is long and uneventful is folded."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from itertools import groupby
from typing import Any

from sagas.console.run_views import shapes
from sagas.console.run_views.shapes import Block, Box
from sagas.console.run_views.text import duration
from sagas.core import nodes
from sagas.core.nodes import Constant, Expression, references
from sagas.core.state import Phase, State
from sagas.reports.models import Report

_LONGEST_COLUMN, _MOST_LANES, _MOST_STATES = 12, 4, 3
_URGENT = (
    *("unknown", "compensation_failed", "blocked", "parked", "failed", "awaiting_approval"),
    *("unconfirmed", "compensating", "retrying", "running", "waiting", "queued"),
)
_CALM = ("remedied", "landed", "passed", "undone", "skipped", "withdrawn", "pending")
_RANK = {word: rank for rank, word in enumerate((*_URGENT, *_CALM))}
_ASKS = {"always": ", needs approval", "rule": ", may need approval", "never": ""}
_FLOW_WORDS = {Phase.LANDED: "passed"}


def draw(state: State, report: Report[Any], current: str | None = None) -> Block:
    """`current` is the id of a step to point out."""
    drawing = _Drawing(state, report, current)
    start = Box("end", report.saga, ["a session" if state.plan.session else "start"])
    end = Box("end", report.status.replace("_", " ") if report.status.ended else "end", [])
    body = drawing.sequence(state.plan.steps, "pending")
    return shapes.column([shapes.boxed(start), *body, shapes.boxed(end)])


class _Drawing:
    """`absent` is what to say of a node that has no instance in this run."""

    def __init__(self, state: State, report: Report[Any], current: str | None) -> None:
        self._plan, self._current = state.plan, current and current.partition("[")[0]
        self._states: defaultdict[str, list[str]] = defaultdict(list)
        self._taken: defaultdict[str, set[int]] = defaultdict(set)
        """Of each loop and choice, the branches that its instances began with."""
        for step in report.steps:
            self._states[step.id.partition("[")[0]].append(step.state)
        for step_id, record in state.steps.items():
            if flow := record.flow:
                node = self._plan.layout.node(step_id)
                waits = flow.phase is Phase.RUNNING and not nodes.bodies(node)
                word = "waiting" if waits else _FLOW_WORDS.get(flow.phase, flow.phase)
                self._states[node.id].append(word)
                if flow.count:
                    self._taken[node.id].add(flow.first)

    def sequence(self, steps: Sequence[nodes.Node], absent: str) -> list[Block]:
        kept, blocks = self._kept(steps), []
        for shown, numbers in groupby(range(len(steps)), kept.__contains__):
            stretch = [steps[number] for number in numbers]
            if shown or len(stretch) == 1:
                blocks += [self._node(node, absent) for node in stretch]
            else:
                count = sum(isinstance(node, nodes.PlanStep) for node in nodes.every(stretch))
                name = f"{count:,} more steps" if count else f"{len(stretch):,} more waits or tests"
                blocks.append(self._folded(name, stretch, absent))
        return blocks

    def _kept(self, steps: Sequence[nodes.Node]) -> set[int]:
        """The ends, the first wall, the most urgent, and the places where the state changes."""
        if len(steps) <= _LONGEST_COLUMN:
            return set(range(len(steps)))
        ranks = [self._rank([node]) for node in steps]
        urgent = sorted((rank, n) for n, rank in enumerate(ranks) if rank < len(_URGENT))
        turns = [n for n in range(1, len(steps)) if ranks[n] != ranks[n - 1]]
        wall = next((n for n, node in enumerate(steps) if self._is_wall(node)), 0)
        telling = [*(n for _, n in urgent), *(near for n in turns for near in (n - 1, n))]
        return {0, len(steps) - 1, wall, *telling[: _LONGEST_COLUMN // 2]}

    def _rank(self, steps: Iterable[nodes.Node]) -> int:
        best = len(_RANK)
        for node in nodes.every(steps):
            if node.id == self._current:
                return -1
            best = min((best, *(_RANK[word] for word in self._states.get(node.id, ()))))
        return best

    def _is_wall(self, node: nodes.Node) -> bool:
        return isinstance(node, nodes.PlanStep) and self._plan.is_wall(node.id)

    def _node(self, node: nodes.Node, absent: str) -> Block:
        if isinstance(node, nodes.PlanStep):
            declared = self._plan.declaration(node.id)
            asks = _ASKS["always" if declared.always_asks else declared.approval]
            box = self._box("step", node, [f"{declared.kind}{asks}"], absent)
            return shapes.walled(box) if self._is_wall(node) else box
        head = self._box("flow", node, _described(node), absent)
        match node:
            case nodes.Map():
                empty = "passed" in self._states.get(node.id, ()) and node.id not in self._taken
                body = self.sequence(node.body.steps, "no items" if empty else absent)
                return shapes.loop(head, shapes.column(body))
            case nodes.Choose():
                taken = self._taken.get(node.id)
                ways = [
                    self._lane(body, "not taken" if taken and number not in taken else absent)
                    for number, body in enumerate(node.branches)
                ]
                return shapes.lanes(head, list(zip(("yes", "no"), ways, strict=True)))
            case nodes.Parallel():
                return shapes.lanes(head, [("", lane) for lane in self._parallel(node, absent)])
        return head

    def _lane(self, body: nodes.Body, absent: str) -> Block:
        return shapes.column(self.sequence(body.steps, absent))

    def _parallel(self, node: nodes.Parallel, absent: str) -> list[Block]:
        branches = node.branches
        if len(branches) <= _MOST_LANES:
            return [self._lane(body, absent) for body in branches]
        ranked = sorted(range(len(branches)), key=lambda n: self._rank(branches[n].steps))
        kept, others = sorted(ranked[: _MOST_LANES - 1]), ranked[_MOST_LANES - 1 :]
        hidden = [step for number in others for step in branches[number].steps]
        folded = self._folded(f"{len(others)} more branches", hidden, absent)
        return [*(self._lane(branches[number], absent) for number in kept), folded]

    def _box(self, shape: str, node: nodes.Node, lines: list[str], absent: str) -> Block:
        state, words = _count_states(self._states.get(node.id, ()), absent)
        step_id = node.id if shape == "step" else None
        box = Box(shape, node.id, [*lines, *words], state, step_id, node.id == self._current)
        return shapes.boxed(box)

    def _folded(self, name: str, steps: Sequence[nodes.Node], absent: str) -> Block:
        inside = (node.id for node in nodes.every(steps) if not nodes.bodies(node))
        state, words = _count_states(
            [w for each in inside for w in self._states.get(each, ())], absent
        )
        return shapes.boxed(Box("folded", name, words, state))


def _count_states(states: Sequence[str], absent: str) -> tuple[str, list[str]]:
    """The most urgent state, and lines that count them."""
    if len(states) <= 1:
        word = states[0] if states else absent
        return word.replace(" ", "_"), [word.replace("_", " ")]
    counts = sorted(Counter(states).items(), key=lambda each: _RANK[each[0]])
    lines = [f"{count:,} {word.replace('_', ' ')}" for word, count in counts]
    if len(lines) > _MOST_STATES:
        rest = sum(count for _, count in counts[_MOST_STATES - 1 :])
        lines[_MOST_STATES - 1 :] = [f"{rest:,} in other states"]
    return counts[0][0], lines


def _described(node: nodes.Node) -> list[str]:
    match node:
        case nodes.Map():
            return [f"each of {_source(node.items)}", f"{node.concurrency} at a time"]
        case nodes.Parallel():
            return [f"{len(node.branches)} branches at once"]
        case nodes.Choose():
            return [f"if {_source(node.flag)}"]
        case nodes.Require():
            return [f"needs {_source(node.flag)}"]
        case nodes.Sleep(duration=Constant(value=int(seconds) | float(seconds))):
            return [f"sleeps {duration(seconds * 1000)}"]
        case nodes.Sleep():
            return [f"sleeps for {_source(node.duration)}"]
        case nodes.WaitFor():
            return [f"a signal, within {duration(node.timeout)}"]
    return []


def _source(expression: Expression) -> str:
    names = (
        ".".join(map(str, ("item" if each.item else each.step or "input", *each.path)))
        for each in references(expression)
    )
    return ", ".join(names) or "a fixed value"
