"""The tools with which a model lists what it has done, and takes some of it back."""

import math
import re
from collections.abc import Iterator
from typing import Any, NoReturn

import msgspec

from sagas.api.toolkit.conversation import BY_AGENT, Conversation, Outdated, Place, mark
from sagas.api.toolkit.results import ToolOutcome, ToolResult, as_json, result_of, told
from sagas.api.toolkit.tools import Edit, Tool, id_for, object_schema
from sagas.api.waiting import Flow
from sagas.core.commands import Add, Deny, Undo
from sagas.core.decide.unwind import is_being_undone, reversals, undo_obstacle, wall_since
from sagas.core.effects import effect_state, is_live
from sagas.core.enums import DO, Kind, Operation, Status
from sagas.core.errors import InvalidInput, Refused
from sagas.core.ids import digest
from sagas.core.outline import outline
from sagas.core.plan import Declaration, Policy
from sagas.core.state import Phase, State
from sagas.reports.build import ReportBuilder

_UNDO, _CHECKPOINT = "sagas_undo", "checkpoint:"
_WITHDRAWN = "the agent withdrew it"
_WAYS_BACK: dict[Operation | None, str] = {
    Operation.UNDO: "it can be undone",
    Operation.REMEDY: "it can't be undone, but sagas_undo would make up for it",
    None: "it can't be undone",
}


class _NeverAsks:
    def find(self, talk: Conversation, call_id: str, given: dict[str, Any]) -> Place | None:
        return None

    def edit(self, talk: Conversation, call_id: str, given: dict[str, Any]) -> Edit:
        return Edit(as_json(given), lambda _: None)


class Changes(_NeverAsks):
    tool = Tool(
        "sagas_changes",
        "List what this conversation has done that is still in effect or under way, oldest first, "
        "with the id of each call and the checkpoints.",
        object_schema({}, []),
        readonly=True,
    )

    def call(self, talk: Conversation, call_id: str, given: dict[str, Any]) -> Flow[ToolResult]:
        yield from ()
        talk.load()
        lines = []
        for session in talk.sessions:
            run = talk.backend.read(session)
            ways = dict(reversals(run.state, None, None))
            for node in run.state.plan.steps:
                if node.id.startswith(_CHECKPOINT) and run.state.header.open:
                    lines.append(f"- checkpoint {as_json(node.id.removeprefix(_CHECKPOINT))}")
                elif _is_effect(run.state, node.id) and is_live(run.state.step(node.id)):
                    lines.append(f"- {_named(run, node.id)}: {_fate(run, node.id, ways)}")
        return told("done", "\n".join(["the changes are", *lines]) if lines else "nothing stands.")


def _is_effect(state: State, step_id: str) -> bool:
    plan = state.plan
    return plan.is_step(step_id) and plan.declaration(step_id).kind is not Kind.READONLY


def _named(run: ReportBuilder, step_id: str) -> str:
    record = run.state.step(step_id)
    return f"{step_id} {as_json(run.value(record.args or record.given))}"


def _fate(run: ReportBuilder, step_id: str, ways: dict[str, Operation | None]) -> str:
    found = effect_state(run.state.step(step_id))
    if found == "standing" and is_being_undone(run.state, step_id):
        return "being taken back"
    if found == "standing":
        ended = not run.state.header.open
        return (
            f"in effect; {'only a person can undo it now' if ended else _WAYS_BACK[ways[step_id]]}"
        )
    if found:
        return "it may or may not be in effect"
    return "waiting for approval" if _asks(run.state, step_id) else "under way"


class Checkpoint(_NeverAsks):
    """It is no `keep`: a model must not be able to put its work beyond the app's own cancel."""

    tool = Tool(
        "sagas_checkpoint",
        "Name this point of the conversation, so that sagas_undo can go back to it.",
        object_schema({"name": {"type": "string", "description": "A few words."}}, ["name"]),
        readonly=False,
    )

    def call(self, talk: Conversation, call_id: str, given: dict[str, Any]) -> Flow[ToolResult]:
        node_id = _checkpoint_id(given["name"])

        def decide() -> Place | None:
            if node_id in talk.newest.state.plan.layout:
                return Place(talk.newest, node_id)
            talk.commit(mark(node_id))
            return None

        name, earlier = as_json(given["name"]), (yield from talk.change(decide))
        if earlier and _since(earlier.session.state, node_id):
            return told("refused", f"{name} already names an earlier point. Use another name.")
        return told("done", f"the checkpoint {name} is set.")


def _checkpoint_id(name: object) -> str:
    if not (isinstance(name, str) and name.strip()):
        raise InvalidInput("a checkpoint's name must be text")
    # Ids become fields in Redis and words in commands. What is listed must name it again too.
    words = re.sub(r"[^\w.-]+", "-", name.strip())
    return _CHECKPOINT + (words if len(words) <= 60 else f"{words[:50]}-{digest(words)[:8]}")


def _since(state: State, node_id: str) -> list[str]:
    """The effects begun after a mark or a step. One that waited for approval may be older."""
    position, flow = state.plan.position(node_id), state.step(node_id).flow
    time = flow.ends_at if flow else math.inf
    return [
        at
        for at, _ in outline(state)
        if _is_effect(state, at)
        and (state.plan.position(at) > position or state.op(at, DO).first_claim > time)
    ]


class UndoSteps:
    tool = Tool(
        _UNDO,
        "Take back calls of this conversation, newest first, or withdraw ones that wait for "
        "approval. Give either steps or to. Calls that "
        "you don't name stay in effect, so also name any that depend on these.",
        object_schema(
            {
                "steps": {
                    "type": "array",
                    "items": {"type": "string"},
                    "description": "The ids of the calls, as sagas_changes lists them.",
                },
                "to": {"type": "string", "description": "A checkpoint. All since is taken back."},
            },
            [],
        ),
        readonly=False,
    )

    def find(self, talk: Conversation, call_id: str, given: dict[str, Any]) -> Place | None:
        place = talk.find(id_for(_UNDO, call_id, *_extent(given)))
        return place if place and place.session.state.plan.is_step(place.step_id) else None

    def edit(self, talk: Conversation, call_id: str, given: dict[str, Any]) -> Edit:
        _extent(given)
        return Edit(as_json(given), lambda _: None)

    def call(self, talk: Conversation, call_id: str, given: dict[str, Any]) -> Flow[ToolResult]:
        named, to = _extent(given)
        own_id = id_for(_UNDO, call_id, named, to)
        place = yield from talk.change(lambda: talk.find(own_id) or _begin(talk, own_id, named, to))
        assert place
        at = place.step_id
        run = yield from talk.wait(place.run_id, _has_rested)
        state = run.state
        if state.plan.is_step(at) and not state.op(at, DO).landed:
            return result_of(run, at)
        if to:
            later = set(_since(state, at))
            named = [each for each in _since(state, to) if each not in later]
        return _undone(
            run, [at for at in named if effect_state(state.step(at)) or _was_withdrawn(run, at)]
        )


def _extent(given: dict[str, Any]) -> tuple[list[str], str | None]:
    named, to = given.get("steps") or [], given.get("to") or None
    if not (isinstance(named, list) and all(isinstance(each, str) for each in named)):
        raise InvalidInput("steps takes a list of ids")
    if bool(named) == bool(to):
        raise InvalidInput("give either steps or to")
    return sorted(set(named)), _checkpoint_id(to) if to else None


def _has_rested(state: State) -> bool:
    return state.header.status.settled or not state.header.undoing


def _begin(talk: Conversation, own_id: str, named: list[str], to: str | None) -> Place:
    state, here = talk.newest.state, Place(talk.newest, own_id)
    chosen = _chosen(talk, named, to)
    if not chosen:
        talk.commit(mark(own_id))
        return here
    undo = Undo(only=tuple(chosen), force=True, by=BY_AGENT)
    if problem := undo_obstacle(state, undo, reversals(state, None, None, chosen)):
        raise Refused(problem)
    oldest = min(map(state.plan.position, chosen))
    walls = [at for at in _walls(talk) if state.plan.position(at) >= oldest]
    if not walls and oldest >= state.header.kept:
        talk.commit(mark(own_id), then=undo)
        return here
    for step_id, _, _ in state.active_ops():
        if state.plan.declaration(step_id).undoes == undo.only and not wall_since(state, step_id):
            talk.note_same(own_id, other := Place(talk.newest, step_id))
            return other
    _ask(talk, own_id, chosen, walls)
    return here


def _chosen(talk: Conversation, named: list[str], to: str | None) -> list[str]:
    """The steps to take back, newest first."""
    state = talk.newest.state
    if to and to not in state.plan.layout:
        raise Refused("there is no such checkpoint. sagas_changes lists them")
    for step_id in named:
        if step_id not in state.plan.layout or not _is_effect(state, step_id):
            if talk.find(step_id) and step_id not in state.plan.layout:
                raise Refused(f"{step_id} is from so long ago that only a person can undo it")
            raise Refused(f"no change has the id {step_id!a:.120}. sagas_changes lists them")
        never = effect_state(state.step(step_id)) is None and not is_live(state.step(step_id))
        if never and not _was_withdrawn(talk.backend.read(talk.newest), step_id):
            raise Refused(f"{step_id} never took effect")
    wanted = _since(state, to) if to else named
    for step_id in wanted:
        if _asks(state, step_id):
            continue
        if is_live(state.step(step_id)) and effect_state(state.step(step_id)) != "standing":
            fate = _fate(talk.backend.read(talk.newest), step_id, {})
            raise Refused(f"{step_id} can't be taken back until it has an outcome ({fate})")
    ways = dict(reversals(state, None, None, wanted))
    for step_id in named:
        if step_id in ways and ways[step_id] is None:
            raise Refused(f"{step_id} can't be undone")
    if asking := next((at for at in wanted if _asks(state, at)), None):
        _withdraw(talk, asking)
    return [at for at, way in ways.items() if way and not state.undo_set(at)]


def _asks(state: State, step_id: str) -> bool:
    return state.op(step_id, DO).phase is Phase.AWAITING_APPROVAL


def _was_withdrawn(run: ReportBuilder, step_id: str) -> bool:
    return bool(run.value(run.state.op(step_id, DO).note) == _WITHDRAWN)


def _withdraw(talk: Conversation, step_id: str) -> NoReturn:
    """Deny a call that waits for approval. Whatever else is to be undone is then chosen afresh."""
    request, why = (
        talk.backend.read(talk.newest).request_of(step_id),
        talk.backend.engine.note(_WITHDRAWN),
    )
    assert request
    talk.commit(Deny(request.id, by=BY_AGENT, reason=why.ref), [why])
    raise Outdated


def _walls(talk: Conversation) -> Iterator[str]:
    """One that is still to come counts too, since it may rest on what is to be undone."""
    state = talk.newest.state
    return (at for at, _ in outline(state) if state.plan.is_wall(at) and is_live(state.step(at)))


def _ask(talk: Conversation, own_id: str, chosen: list[str], walls: list[str]) -> None:
    """Add a step that only asks for approval. The engine begins the undo when that is given."""
    run = talk.backend.read(talk.newest)
    plan, step = run.state.plan, run.state.step
    roles = (plan.declaration(at).role for at in (*walls, *chosen))
    declaration = Declaration(
        kind=Kind.READONLY,
        do=Policy(title="an undo past the point of no return"),
        approval="always",
        role=next(filter(None, roles), None),
        undoes=tuple(chosen),
    )
    shown = {"undo": {at: run.value(step(at).args) for at in chosen}, "past": walls}
    payload = talk.backend.engine.seal(msgspec.json.encode(shown))
    talk.commit(Add(own_id, _UNDO, payload.ref, declaration, True, by=BY_AGENT), [payload])


def _undone(run: ReportBuilder, step_ids: list[str]) -> ToolResult:
    state, lines = run.state, []
    outcome: ToolOutcome = "done"
    for step_id in sorted(step_ids, key=state.plan.position, reverse=True):
        record = state.step(step_id)
        found = effect_state(record)
        if found is None:
            said = "withdrawn before it was approved"
        elif found == "undone":
            said = "undone"
        elif found == "remedied":
            said = "it could not be undone, so its remedy has made up for it"
        elif found != "standing":
            outcome, said = "unknown", "it may or may not be in effect"
        elif state.undo_set(step_id) and not state.header.status.settled:
            outcome, said = "unknown", "still being taken back"
        else:
            said = "STILL IN EFFECT"
            if state.undo_set(step_id) and outcome == "done":
                outcome = "waiting"
        lines.append(f"- {_named(run, step_id)}: {said}")
    if outcome != "done" and state.header.status is Status.NEEDS_HUMAN:
        reason = run.summary().reason
        lines.append(f"A person has to look, since {reason.text if reason else 'it has stopped'}.")
    return told(
        outcome, "\n".join(["the undo came to this", *lines]) if lines else "nothing to undo."
    )
