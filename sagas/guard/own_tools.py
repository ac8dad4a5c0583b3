"""The tools that `--tools` adds, with which an agent lists its changes and takes them back."""

import json
from collections.abc import Callable
from dataclasses import replace
from itertools import chain, groupby
from typing import NamedTuple

from sagas.core.commands import Undo
from sagas.core.context import Unavailable
from sagas.core.enums import Kind
from sagas.core.errors import InvalidInput, NotFound, Refused
from sagas.guard import changes, wording
from sagas.guard.calls import OwnCall, ToolCall
from sagas.guard.changes import Change, UndoPlan
from sagas.guard.sessions import ClientSessions
from sagas.guard.steps import Json, ToolInfo
from sagas.guard.waiting import Place
from sagas.mcp.declarations import Classification
from sagas.reports.build import ReportBuilder

CHANGES, CHECKPOINT, UNDO = "sagas_changes", "sagas_checkpoint", "sagas_undo"
KINDS = {CHANGES: Kind.READONLY, CHECKPOINT: Kind.READONLY, UNDO: Kind.COMPENSABLE}
"""What the modes take each for."""
INFO = ToolInfo(Classification(Kind.READONLY, "declared", "it is the guard's own"))

_START = "start"
_LONGEST_NAME = 200
_MOST_LISTED = 200


def _tool(name: str, description: str, hints: Json, /, **arguments: str) -> Json:
    properties = {each: {"type": "string", "description": text} for each, text in arguments.items()}
    schema = {"properties": properties, "required": [*arguments], "additionalProperties": False}
    return {
        "name": name,
        "description": description,
        "inputSchema": {"type": "object", **schema},
        "annotations": {"openWorldHint": False, **hints},
    }


TOOLS = {
    CHANGES: _tool(
        CHANGES,
        "List the changes that you have made through this server and that are still in effect, "
        "oldest first, with your checkpoints. It says which changes can't be undone.",
        {"readOnlyHint": True},
    ),
    CHECKPOINT: _tool(
        CHECKPOINT,
        f"Name the present state, so that {UNDO} can go back to it. Call it when a piece of work "
        "is finished: no later failure undoes what came before a checkpoint.",
        {"readOnlyHint": False, "destructiveHint": False},
        name="A short name. If you use it again, it means the newer state.",
    ),
    UNDO: _tool(
        UNDO,
        "Undo your changes through this server, newest first, and say what is still in effect.",
        {"readOnlyHint": False, "destructiveHint": True},
        to=f"A checkpoint's name; or a change's id from {CHANGES}, to undo that change and all "
        f'later ones; or "{_START}", to undo all that have an id.',
    ),
}


class _Checkpoint(NamedTuple):
    run_id: str
    node_id: str
    taken_over: int
    """How many calls this guard had by then taken over from others."""


class OwnTools:
    """They cover every call that this guard has passed."""

    def __init__(self, sessions: ClientSessions) -> None:
        self._sessions, self._worker = sessions, sessions.worker
        self._checkpoints: dict[str, _Checkpoint] = {}

    def prepare(self, call: ToolCall, reply: Callable[[Json | Exception], None]) -> ToolCall:
        """Return the call with a `send` that does its work. Raises `InvalidInput`."""
        tool, given = call.tool, _argument(call)
        arguments, details = call.arguments, wording.call_lines(tool, call.arguments)
        if tool == UNDO:
            # Earlier calls may still be on their way.
            self._sessions.turns.take(call.turn)
            plan = self._plan(given)
            # So an approval covers these very changes.
            arguments = {"to": given, "changes": [self._id(each) for each in plan.undo]}
            details += wording.undo_preview(plan)

        def work() -> tuple[str, bool]:
            if tool == UNDO:
                return self._undo(given, plan)
            return self._checkpoint(given) if tool == CHECKPOINT else self._list(), False

        def send(*_: object) -> Json:
            prepared.sent = True
            try:
                text, failed = work()
            except Exception as error:
                reply(error)
                raise
            reply(result := {"content": [{"type": "text", "text": text}], "isError": failed})
            return result

        kind = Kind.READONLY if tool == UNDO and not plan.undo else KINDS[tool]
        own = OwnCall(kind, in_turn=tool != CHANGES, details=details)
        prepared = replace(call, arguments=arguments, send=send, own=own)
        return prepared

    def _checkpoint(self, name: str) -> str:
        run_id, node_id = self._sessions.keep(name)
        self._checkpoints[name] = _Checkpoint(run_id, node_id, len(self._sessions.taken_over))
        return f"Checkpoint {wording.quoted(name)} is set. {UNDO} can go back to it."

    def _builders(self) -> list[ReportBuilder]:
        found, others = [], [place.run_id for place in self._sessions.taken_over]
        for run_id in dict.fromkeys([*others, *self._sessions.run_ids]):
            try:
                found.append(self._worker.read(run_id))
            except NotFound:
                continue
        return found

    def _number(self, run_id: str) -> int:
        own = self._sessions.run_ids
        return own.index(run_id) + 1 if run_id in own else 0

    def _id(self, change: Change) -> str:
        return f"{self._number(change.run_id)}:{change.step_id}"

    def _history(self, builders: list[ReportBuilder]) -> list[Change | str]:
        """This guard's changes that stand or may, and the names of its checkpoints. Oldest first.

        What it took over from another guard came before any effect in its own sessions.
        """
        taken, entries = [*self._sessions.taken_over], list[tuple[tuple[int, ...], Change | str]]()
        found = ((*changes.standing(each), *changes.in_doubt(each)) for each in builders)
        for change in chain.from_iterable(found):
            if number := self._number(change.run_id):
                entries.append(((len(taken), number, change.position), change))
            elif (place := Place(change.run_id, change.step_id)) in taken:
                entries.append(((taken.index(place) + 1,), change))
        plans = {each.state.header.run_id: each.state.plan for each in builders}
        for name, (run_id, node_id, taken_before) in list(self._checkpoints.items()):
            known = run_id in plans and node_id in plans[run_id].layout
            position = plans[run_id].position(node_id) if known else 0
            entries.append(((taken_before, self._number(run_id), position), name))
        return [entry for _, entry in sorted(entries, key=lambda each: each[0])]

    def _list(self) -> str:
        builders = self._builders()
        lines = [
            f"  - checkpoint {wording.quoted(each)}"
            if isinstance(each, str)
            else f"  - {self._id(each)} {wording.change(each)}"
            for each in self._history(builders)
            if isinstance(each, str) or not each.in_doubt
        ]
        besides = self._besides(builders)
        if (more := len(lines) - _MOST_LISTED) > 0:
            lines[:more] = [f"  - {more} earlier ones"]
        none = "These tools have no change to undo." if besides else "No change is in effect."
        listed = ["In effect, oldest first:", *lines] if lines else [none]
        return "\n".join(listed + besides)

    def _besides(self, builders: list[ReportBuilder]) -> list[str]:
        """What is or may be in effect, and is beyond these tools."""
        own = (each for each in builders if self._number(each.state.header.run_id))
        doubtful = [line for builder in own for line in wording.doubtful(builder)]
        return doubtful + self._sessions.left_by_others()

    def _since(self, to: str) -> list[Change]:
        history = self._history(self._builders())
        if to in history:
            return [each for each in history[history.index(to) :] if not isinstance(each, str)]
        standing = [each for each in history if not isinstance(each, str)]
        ids = [self._id(each) for each in standing]
        if to == _START or to in ids:
            return standing[ids.index(to) if to in ids else 0 :]
        names = json.dumps([*self._checkpoints, _START], ensure_ascii=False)
        raise InvalidInput(
            f"{wording.quoted(to)} is no checkpoint, and no change that is in effect. The "
            f"checkpoints are {wording.visible(names)}, and {CHANGES} lists the changes"
        )

    def _plan(self, to: str) -> UndoPlan:
        return changes.plan_undo(self._since(to))

    def _undo(self, to: str, approved: UndoPlan) -> tuple[str, bool]:
        """Returns the report, and whether the undo fell short of its plan."""
        wanted = self._since(to)
        plan, problem = changes.plan_undo(wanted), None
        if plan.undo != approved.undo:
            return "Nothing was undone, since other changes came first. Call it again.", True
        for run_id, group in groupby(plan.undo, lambda change: change.run_id):
            if problem := self._undo_in(run_id, tuple(change.step_id for change in group)):
                break
        builders = self._builders()
        left = {each[:2] for builder in builders for each in changes.standing(builder)}
        undone = [each for each in plan.undo if each[:2] not in left]
        stays = [each for each in wanted if each[:2] in left]
        report = wording.undo_report(undone, stays, plan, problem)
        return "\n".join([report, *self._besides(builders)]), bool(problem or plan.conflict)

    def _undo_in(self, run_id: str, only: tuple[str, ...]) -> str | None:
        """Returns why it could not be finished, if it could not."""
        worker, sagas = self._worker, self._sessions.settings.invocation
        try:
            # Forced, since `plan_undo` has checked the later effects.
            worker.engine.apply(run_id, Undo(only=only, force=True, by=worker.name))
            state = worker.finish_undos(run_id, only_sets=True)
        except Refused as error:
            return wording.quoted(str(error))
        except Unavailable as error:
            return f"{error}. The guard will finish it when it can"
        if not state.header.undoing:
            return None
        builder = worker.read(run_id)
        self._sessions.reported.add((run_id, builder.state.header.version))
        reason = builder.summary().reason
        why = wording.quoted(reason.text) if reason else f"its session is {state.header.status}"
        return f"{why}. A person can settle it: {sagas} why {state.header.key}"


def _argument(call: ToolCall) -> str:
    """Return the one argument that the tool takes, if it takes one."""
    wanted, given = TOOLS[call.tool]["inputSchema"]["required"], call.arguments or {}
    if [*given] != wanted:
        takes = f'only "{wanted[0]}"' if wanted else "no arguments"
        raise InvalidInput(f"it takes {takes}, and was given {wording.quoted([*given])}")
    for name, value in given.items():
        if not (isinstance(value, str) and 0 < len(value) <= _LONGEST_NAME):
            shown = wording.quoted(value)
            raise InvalidInput(f'"{name}" takes 1 to {_LONGEST_NAME} characters, not {shown}')
        return value
    return ""
