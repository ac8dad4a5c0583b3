"""Lays out a run's plan as boxes and arrows, for the console to draw.

A loop is drawn once, and a long stretch in which nothing has happened is folded into one box.
A workflow has no plan in advance, so its drawing shows what it has asked for so far.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from itertools import groupby
from typing import Any

from sagas.admin.branching import in_branches
from sagas.admin.formatting import duration
from sagas.admin.run_details import is_marked_wall
from sagas.core import nodes
from sagas.core.context import to_datetime
from sagas.core.nodes import Constant, Expression, references
from sagas.core.plan import FUNCTION
from sagas.core.state import Phase, State
from sagas.reports.explain.evidence import to_take_back
from sagas.reports.models import Report

BOX_WIDTH, _LINE_HEIGHT, _PADDING = 216, 17, 8
_ARROW, _GUTTER, _FORK, _FRAME = 20, 16, 36, 18
_HEAD = "m-4 -5l4 5l4 -5"


@dataclass(frozen=True)
class Box:
    shape: str
    name: str
    lines: list[str]
    state: str = ""
    """Its colour. Its last line says the same in words."""
    step_id: str | None = None
    current: bool = False


@dataclass
class Block:
    """A part of the drawing. Arrows enter at its top centre, and leave at its bottom centre."""

    width: int
    height: int
    box: Box | None = None
    parts: list[tuple[int, int, "Block"]] = field(default_factory=list)
    path: str = ""
    labels: list[tuple[int, int, str]] = field(default_factory=list)
    framed: bool = False
    wall: bool = False


def boxed(box: Box) -> Block:
    return Block(BOX_WIDTH, 2 * _PADDING + _LINE_HEIGHT * (1 + len(box.lines)), box)


def walled(block: Block) -> Block:
    """The block below the line that marks the wall."""
    width, above = block.width + 2 * _FRAME, 30
    way = f"M{width // 2} 0v{above}"
    return Block(width, block.height + above, parts=[(_FRAME, above, block)], path=way, wall=True)


def column(blocks: Sequence[Block]) -> Block:
    whole = Block(max((block.width for block in blocks), default=4 * _GUTTER), 0)
    for block in blocks:
        if whole.parts:
            whole.path += f"M{whole.width // 2} {whole.height}v{_ARROW}{_HEAD}"
            whole.height += _ARROW
        whole.parts.append(((whole.width - block.width) // 2, whole.height, block))
        whole.height += block.height
    return whole


def lanes(head: Block, branches: Sequence[tuple[str, Block]]) -> Block:
    """The branches side by side under `head`, each with the words on its arrow."""
    span = sum(block.width for _, block in branches) + _GUTTER * (len(branches) - 1)
    width, top = max(span, head.width), head.height + _FORK
    bottom = top + max((block.height for _, block in branches), default=0) + _GUTTER
    whole = Block(width, bottom, parts=[((width - head.width) // 2, 0, head)])
    left, centre = (width - span) // 2, width // 2
    for words, block in branches:
        middle = left + block.width // 2
        whole.path += f"M{centre} {head.height}v12H{middle}V{top}{_HEAD if block.height else ''}"
        whole.path += f"M{middle} {top + block.height}V{bottom}H{centre}"
        whole.parts.append((left, top, block))
        whole.labels += [(middle + 8, top - 9, words)] if words else []
        left += block.width + _GUTTER
    return whole


def loop(head: Block, body: Block) -> Block:
    """In a frame, with an arrow from the body's end back to `head`."""
    inner = column([head, body] if body.height else [head])
    width, height = inner.width + 2 * _FRAME, inner.height + 2 * _FRAME
    centre, end = width // 2, _FRAME + inner.height
    back = f"M{centre} {end + 9}H7V{_FRAME + head.height // 2}H{centre - head.width // 2}"
    path = f"M{centre} 0v{_FRAME}M{centre} {end}v{_FRAME}{back}m-5 -4l5 4l-5 4"
    return Block(width, height, parts=[(_FRAME, _FRAME, inner)], path=path, framed=True)


_LONGEST_COLUMN, _MOST_LANES, _MOST_STATES = 12, 4, 3
_URGENT = (
    *("unknown", "compensation_failed", "blocked", "parked", "failed", "awaiting_approval"),
    *("unconfirmed", "compensating", "retrying", "running", "accepted", "waiting", "queued"),
)
_CALM = (
    *("remedied", "landed", "passed", "finished", "undone", "skipped", "withdrawn", "pending"),
    "not_run",
)
_GIVEN_UP = {"failed", "skipped", "withdrawn"}
_RANK = {word: rank for rank, word in enumerate((*_URGENT, *_CALM))}
_ASKS = {"always": ", needs approval", "rule": ", may need approval", "never": ""}
_FLOW_WORDS = {Phase.LANDED: "passed"}
_SET_WORDS = {Phase.RUNNING: "compensating", Phase.LANDED: "finished"}
_WHY_UNDONE = {
    "attempt": "failed, so it undoes",
    "presumed": "in doubt, so it undoes",
    "asked": "a person undoes",
}


def draw(state: State, report: Report[Any], current: str | None = None) -> Block:
    """Lay out the run's plan. `current` is the id of a step to highlight."""
    drawing = _Drawing(state, report, current)
    plan, over = state.plan, report.status.ended or state.header.unwinding
    kind = "a workflow" if plan.workflow else "a session" if plan.session else "start"
    end = Box("end", report.status.replace("_", " ") if report.status.ended else "end", [])
    if plan.workflow and not over:
        end = Box("end", "more may follow", ["not known in advance"])
    steps = in_branches(plan.steps[1:]) if plan.workflow else plan.steps
    body = drawing.sequence(steps, "not run" if over else "pending")
    function = state.step(FUNCTION).do if plan.workflow else None
    if function and function.trouble:
        lines = [function.trouble.replace("_", " ")]
        body.append(boxed(Box("flow", "the function", lines, "parked")))
    return column([boxed(Box("end", report.saga, [kind])), *body, boxed(end)])


class _Drawing:
    """Lays out a plan's nodes. `absent` is the word for a node that this run has not reached."""

    def __init__(self, state: State, report: Report[Any], current: str | None) -> None:
        self._plan, self._current = state.plan, current and current.partition("[")[0]
        self._state = state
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
                if isinstance(node, nodes.UndoSet):
                    word = _SET_WORDS.get(flow.phase, word)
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
        if self._plan.workflow:
            return self._newest(steps, urgent)
        turns = [n for n in range(1, len(steps)) if ranks[n] != ranks[n - 1]]
        wall = next((n for n, node in enumerate(steps) if self._is_wall(node)), 0)
        telling = [*(n for _, n in urgent), *(near for n in turns for near in (n - 1, n))]
        return {0, len(steps) - 1, wall, *telling[: _LONGEST_COLUMN // 2]}

    def _newest(self, steps: Sequence[nodes.Node], urgent: list[tuple[int, int]]) -> set[int]:
        """What tells most of a workflow: its start, its last `keep`, and what came last."""
        half, numbered = _LONGEST_COLUMN // 2, list(enumerate(steps))
        keeps = [n for n, node in numbered if isinstance(node, nodes.Keep)]
        walls = [n for n, node in numbered if self._is_wall(node)]
        # A failure that the function has dealt with must not crowd out what is under way.
        ranked = sorted(urgent, key=lambda each: (each[0] == _RANK["failed"], each[0], -each[1]))
        telling = (n for _, n in ranked[: half // 2])
        return {0, *keeps[-1:], *walls[:1], *telling, *range(len(steps) - half, len(steps))}

    def _rank(self, steps: Iterable[nodes.Node]) -> int:
        best = len(_RANK)
        for node in nodes.every(steps):
            if node.id == self._current:
                return -1
            best = min((best, *(_RANK[word] for word in self._states.get(node.id, ()))))
        return best

    def _is_wall(self, node: nodes.Node) -> bool:
        return isinstance(node, nodes.PlanStep) and is_marked_wall(self._state, node.id)

    def _node(self, node: nodes.Node, absent: str) -> Block:
        if isinstance(node, nodes.PlanStep):
            declared = self._plan.declaration(node.id)
            asks = _ASKS["always" if declared.always_asks else declared.approval]
            kind = f"a child run of {declared.child}" if declared.child else declared.kind
            kind = "an agent's undo" if declared.undoes else kind
            box = self._box("step", node, [f"{kind}{asks}"], absent)
            return walled(box) if self._is_wall(node) else box
        if self._plan.workflow and isinstance(node, nodes.Parallel):
            count = len(node.branches)
            head = boxed(Box("flow", node.id, [f"{count:,} branch{'es' * (count != 1)} began"]))
            return lanes(head, [("", lane) for lane in self._parallel(node, absent)])
        head = self._box("flow", node, [*_described(node), *self._particulars(node)], absent)
        if (states := self._states.get(node.id)) and _GIVEN_UP.issuperset(states):
            absent = "not run"
        match node:
            case nodes.Map():
                empty = "passed" in self._states.get(node.id, ()) and node.id not in self._taken
                body = self.sequence(node.body.steps, "no items" if empty else absent)
                return loop(head, column(body))
            case nodes.Choose():
                taken = self._taken.get(node.id)
                ways = [
                    self._lane(body, "not taken" if taken and number not in taken else absent)
                    for number, body in enumerate(node.branches)
                ]
                return lanes(head, list(zip(("yes", "no"), ways, strict=True)))
            case nodes.Parallel():
                return lanes(head, [("", lane) for lane in self._parallel(node, absent)])
        return head

    def _particulars(self, node: nodes.Node) -> list[str]:
        """What a set undoes, or how a wait ended that passes either way."""
        if isinstance(node, nodes.UndoSet):
            steps = to_take_back(self._state, node)
            more = len(steps) - _MOST_STATES
            rest = [f"and {more:,} more"] if more > 0 else []
            return [_WHY_UNDONE[node.why], *steps[:_MOST_STATES], *rest]
        if not (isinstance(node, nodes.WaitFor) and node.on_timeout == "pass"):
            return []
        flow = self._state.step(node.id).flow
        passed = flow is not None and flow.phase is Phase.LANDED
        return ["the signal came" if flow and flow.output else "none came"] if passed else []

    def _lane(self, body: nodes.Body, absent: str) -> Block:
        return column(self.sequence(body.steps, absent))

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
        return boxed(box)

    def _folded(self, name: str, steps: Sequence[nodes.Node], absent: str) -> Block:
        inside = (node.id for node in nodes.every(steps) if not nodes.bodies(node))
        state, words = _count_states(
            [w for each in inside for w in self._states.get(each, ())], absent
        )
        return boxed(Box("folded", name, words, state))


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
        case nodes.Sleep(until=int(until)):
            return [f"until {to_datetime(until):%Y-%m-%d %H:%M} UTC"]
        case nodes.Sleep(duration=Constant(value=int(seconds) | float(seconds))):
            return [f"sleeps {duration(seconds * 1000)}"]
        case nodes.Sleep():
            return [f"sleeps for {_source(node.duration)}"]
        case nodes.WaitFor():
            aimed = [] if node.about is None else [f"about {node.about}"]
            return [f"a signal, within {duration(node.timeout)}", *aimed]
        case nodes.Keep():
            return ["unwinding stops here"]
    return []


def _source(expression: Expression) -> str:
    names = (
        ".".join(map(str, ("item" if each.item else each.step or "input", *each.path)))
        for each in references(expression)
    )
    return ", ".join(names) or "a fixed value"
