"""What the guard tells people and agents.

Every line begins with the guard's own words. Text from a client or a server is only ever shown
as JSON, in which it can neither end its quotes nor begin a line, or as a diff behind a bar.
"""

import json
import re
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from sagas.core.effects import EffectState, effect_state
from sagas.core.enums import Kind, Operation, Status
from sagas.core.state import State
from sagas.guard import changes
from sagas.guard.changes import Change, UndoPlan
from sagas.guard.rules import Verdict
from sagas.guard.steps import Json
from sagas.mcp.declarations import Classification
from sagas.reports.build import ReportBuilder

_LONGEST = 500
_MOST_LINES = 20
_MOST_DIFF_LINES = 100
_LABELS = ("title", "description", "enumNames")
_NO_UNDO = {
    Kind.IRREVERSIBLE: "it can't be undone",
    Kind.UNDECLARED: "no undo is declared",
}

ROOTS_NEED_HANDSHAKE = (
    "sagas guard: this server can be given a client's roots only over protocol 2025-11-25, and "
    "the guard does not serve without them. Connect with that protocol, by sending `initialize`."
)


class Run(NamedTuple):
    """A session, and the command that reaches its store."""

    sagas: str
    key: str | None

    def command(self, verb: str, *more: str) -> str:
        return " ".join((self.sagas, verb, str(self.key), *more))


def quoted(value: object, longest: int = _LONGEST) -> str:
    """Show untrusted text as JSON, cut to `longest` characters."""
    text = json.dumps(value, ensure_ascii=False)
    if len(text) > longest:
        # Cut inside quotes of its own, which are then closed.
        whole = value if isinstance(value, str) else text
        return f"{visible(json.dumps(whole[:longest], ensure_ascii=False))} (cut short)"
    return visible(text)


def visible(text: str) -> str:
    """Escape every character that is not printable."""
    return "".join(char if char.isprintable() else json.dumps(char)[1:-1] for char in text)


def _effects(builder: ReportBuilder, wanted: EffectState) -> list[tuple[str, Json]]:
    """Return the id and recorded call of each effect in that state, oldest first."""
    state, found = builder.state, []
    for node in state.plan.steps:
        step = state.step(node.id)
        if (
            state.plan.is_step(node.id)
            and state.plan.declaration(node.id).kind is not Kind.READONLY
            and effect_state(step) == wanted
        ):
            found.append((node.id, builder.value(step.given) or {}))
    return found


def _listed(builder: ReportBuilder, heading: str, wanted: EffectState) -> list[str]:
    """List calls under a heading. Older ones are only counted, but every tool is named."""
    effects, lines = _effects(builder, wanted), []
    for step_id, call in effects[-_MOST_LINES:]:
        kind = builder.state.declaration(step_id).kind
        remark = f" ({_NO_UNDO[kind]})" if wanted == "standing" and kind in _NO_UNDO else ""
        lines.append(f"  - {quoted(call.get('tool'))} {quoted(call.get('arguments'), 200)}{remark}")
    earlier = Counter(call.get("tool") for _, call in effects[:-_MOST_LINES])
    older = [f"  - {count} earlier of {quoted(tool)}" for tool, count in earlier.items()]
    return [heading, *older, *lines] if lines else []


def _remaining(builder: ReportBuilder, heading: str) -> list[str]:
    """List the effects that are still in place, and those that may be."""
    maybe = _listed(builder, "Unconfirmed (failed, but may have taken effect):", "unconfirmed")
    return _listed(builder, heading, "standing") + maybe


def doubtful(builder: ReportBuilder) -> list[str]:
    maybe = _listed(builder, "Unconfirmed (failed, but may have taken effect):", "unconfirmed")
    return maybe + _listed(builder, "Unknown, and may have taken effect:", "unknown")


def call_lines(tool: str, arguments: Json | None) -> list[str]:
    lines = [f"Tool: {quoted(tool)}"]
    given = [f"  {quoted(name)}: {quoted(value)}" for name, value in (arguments or {}).items()]
    lines += ["Arguments:", *given[:_MOST_LINES]] if given else ["Arguments: none"]
    if len(given) > _MOST_LINES:
        lines.append(f"  and {len(given) - _MOST_LINES} more")
    return lines


def impact(
    builder: ReportBuilder, step_id: str, classification: Classification, with_diff: bool
) -> list[str]:
    """Describe what approving a call would do."""
    reading = builder.reading(step_id)
    lines = _diff(reading["diff"]) if reading.get("diff") else []
    if lines and not with_diff:
        lines = ["What it would change is shown only to the user, by the last command below."]
    if reading.get("no_undo") is not None:
        lines.append(f"Undo: none. This call can't be undone: {quoted(reading['no_undo'])}")
    elif classification.compensation:
        lines.append(f"Undo: it can be undone, by {quoted(classification.compensation.tool_name)}.")
    elif classification.kind is Kind.COMPENSABLE:
        lines.append("Undo: it can be undone.")
    elif classification.kind is Kind.READONLY:
        lines.append("Undo: none is needed. It only reads.")
    elif classification.kind is Kind.IRREVERSIBLE:
        lines.append("Undo: none. It is irreversible, and can't be undone.")
    else:
        lines.append(f"Undo: none is known. It is undeclared: {quoted(classification.reason)}")
    lines += [f"Scope: {quoted(list(classification.scope))}"] if classification.scope else []
    lines += [f"Notes: {quoted(classification.notes)}"] if classification.notes else []
    return lines + (_remaining(builder, "Already standing:") or ["Already standing: nothing"])


def _diff(diff: str) -> list[str]:
    every = diff.removesuffix("\n").split("\n")
    lines = [
        f"  | {visible(line[:_LONGEST])}{' (cut short)' * (len(line) > _LONGEST)}"
        for line in every[:_MOST_DIFF_LINES]
    ]
    if (more := len(every) - _MOST_DIFF_LINES) > 0:
        lines.append(f"  and {more} more lines")
    return ["It would change:", *lines]


def prompt(details: list[str], run: Run, request: str) -> str:
    return "\n".join(
        [
            "sagas guard: allow this call?",
            *details,
            f"See it in full: {run.command('show')}",
            f"Or answer from a terminal: {run.command('approve', request)}",
        ]
    )


def needs_approval(tool: str, details: list[str], run: Run, request: str, seconds: float) -> str:
    """A model reads this, and may have a shell, so it must be clear whose the commands are."""
    time = f"{seconds / 60:g} minutes" if seconds >= 120 and not seconds % 60 else f"{seconds:g} s"
    return "\n".join(
        [
            f"sagas guard: {quoted(tool)} needs the user's approval, and has not been run.",
            "Assistant: only the user may decide. Do not run the commands below, and do not make "
            "this change in another way. Show the user the rest of this message. Once they say "
            "that they have approved, send the same call with the same arguments. It then runs "
            "once. Other calls work meanwhile.",
            *details,
            f"User: to decide, run one of these in your own terminal within {time}.",
            f"  {run.command('approve', request)}",
            f"  {run.command('deny', request)}",
            f"See it in full: {run.command('show')}",
        ]
    )


def change(each: Change) -> str:
    lasting = " (it may have taken effect)" if each.in_doubt else " (it can't be undone)"
    remark = "" if each.has_undo else lasting
    return f"{quoted(each.tool)} {quoted(each.arguments, 200)}{remark}"


def _changes(heading: str, listed: Sequence[Change]) -> list[str]:
    lines = [f"  - {change(each)}" for each in listed[:_MOST_LINES]]
    more = [f"  and {len(listed) - _MOST_LINES} more"] * (len(listed) > _MOST_LINES)
    return [heading, *lines, *more] if lines else []


def _conflict(plan: UndoPlan, verb: str) -> list[str]:
    if plan.conflict is None:
        return []
    earlier, later = map(change, plan.conflict)
    return [f"It {verb} before {earlier}, whose undo would disturb the later {later}."]


def undo_preview(plan: UndoPlan) -> list[str]:
    listed = _changes("It would undo, newest first:", plan.undo) or ["It would undo nothing."]
    return listed + _conflict(plan, "would stop")


def undo_report(
    undone: Sequence[Change], stays: Sequence[Change], plan: UndoPlan, problem: str | None
) -> str:
    lines = _changes("Undone, newest first:", undone) or ["Nothing was undone."]
    lines += [f"It could not go on: {problem}"] if problem else _conflict(plan, "stopped")
    return "\n".join(lines + _changes("Still in effect:", stays))


def could_pass_for_the_guards(part: object) -> bool:
    """Whether a server's question, with all the text of its form, needs marking as the server's.

    The guard's own has its name and several lines. Outside ASCII, other letters look like those.
    """
    if isinstance(part, dict | list):
        parts = [*part, *part.values()] if isinstance(part, dict) else part
        return any(map(could_pass_for_the_guards, parts))
    if not isinstance(part, str):
        return False
    is_one_line = part.isascii() and part.isprintable() and "   " not in part
    letters = re.sub("[^a-z]", "", part.lower())
    return not is_one_line or len(part) > _LONGEST or "sagas" in letters or "guard" in letters


def relayed(question: str) -> str:
    """Mark a question as the server's, since it appears in the same dialog as the guard's."""
    return f"The server asks: {quoted(question, 10_000)}"


def relayed_form(part: object, label: bool = False) -> object:
    """Quote the labels of a server's form, since the dialog shows those too."""
    if isinstance(part, dict):
        return {key: relayed_form(value, key in _LABELS) for key, value in part.items()}
    if isinstance(part, list):
        return [relayed_form(item, label) for item in part]
    return quoted(part, 2_000) if label and isinstance(part, str) else part


def left_parked(builder: ReportBuilder, sagas: str) -> list[str]:
    return [
        f"An earlier session waits for a person: {sagas} why {builder.state.header.key}",
        *_listed(builder, "Unknown there, and may have taken effect:", "unknown"),
        *_remaining(builder, "Standing there:"),
    ]


def left_by_another(builder: ReportBuilder, left: Sequence[Change], sagas: str) -> list[str]:
    if not (lines := _changes("In effect there, newest first:", left[::-1]) + doubtful(builder)):
        return []
    return [
        "Another guard, such as one from before a restart, made changes that these tools can't "
        f"undo. The user can see them with: {sagas} show {builder.state.header.key}",
        *lines,
    ]


def left_unconfirmed(builder: ReportBuilder) -> list[str]:
    heading = f"Unconfirmed in {builder.state.header.key} (failed, but may have taken effect):"
    return _listed(builder, heading, "unconfirmed")


def refusal(tool: str, why: str) -> str:
    return f"sagas guard refused {quoted(tool)}: {why}. The server was not called."


def store_lost(error: str, *, unwinds: bool) -> str:
    then = " If it failed, the session is unwound then, before any other change." * unwinds
    return (
        f"sagas guard: {error} The call was sent, but the session's effects can't be listed "
        f"until the store is back.{then}"
    )


def denied(verdict: Verdict, classification: Classification, no_undo: str | None) -> str:
    if verdict.pattern is not None:
        return f"it matches --deny {quoted(verdict.pattern)}"
    if no_undo is not None:
        return f"--mode block lets no call through that can't be undone: {quoted(no_undo)}"
    detail = f" ({classification.reason})" if classification.kind is Kind.UNDECLARED else ""
    return f"--mode block lets no {classification.kind} call through{detail}"


def unknown(builder: ReportBuilder, step_id: str, tool: str, sagas: str) -> str:
    do = builder.state.op(step_id, Operation.DO)
    return "\n".join(
        [
            f"sagas guard: the outcome of {quoted(tool)} is unknown: "
            f"{quoted(builder.value(do.note) or 'no reply was recorded')}",
            "It may have taken effect, so check before calling it again. Nothing was undone.",
            *_remaining(builder, "Still standing:"),
            f"A person can settle it: {sagas} why {builder.state.header.key}",
        ]
    )


def unconfirmed(state: State, tool: str, sagas: str) -> str:
    return (
        f"sagas guard: {quoted(tool)} failed, but may have taken effect, so it is unconfirmed: "
        f"{sagas} why {state.header.key}"
    )


def unwound(builder: ReportBuilder, tool: str, sagas: str) -> str:
    header, reason = builder.state.header, builder.summary().reason
    opening = f"sagas guard: {quoted(tool)} failed, "
    stop = []
    if header.status.ended:
        stop = _conflict(changes.plan_undo(changes.standing(builder, header.kept)), "stopped")
        to = " to its newest checkpoint" * bool(header.kept and not stop)
        opening += f"so the session was unwound{to}."
    elif header.status is Status.NEEDS_HUMAN and reason:
        opening += f"and unwinding halted for a person: {quoted(reason.text)}"
    else:
        opening += "and unwinding is not finished. A guard that reaches the server will finish it."
    standing, unknown = (
        _remaining(builder, "Still standing:"),
        _listed(builder, "Unknown:", "unknown"),
    )
    return "\n".join(
        [
            opening,
            *_listed(builder, "Undone:", "undone"),
            *stop,
            *(standing + unknown or ["Nothing stands."]),
            f"Later calls begin a new session. The record of this one: {sagas} why {header.key}",
        ]
    )
