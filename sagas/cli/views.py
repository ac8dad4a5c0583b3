"""Prints reports, approval requests, previews and reviews for people."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager
from typing import Any

import click

from sagas import Conflict, InvalidInput, Refused
from sagas.admin import previews, runs
from sagas.admin.formatting import call_label, moment, shell_command
from sagas.admin.outstanding import notes
from sagas.api.run import Run
from sagas.cli import screen
from sagas.cli.target import Target
from sagas.reports.explain.evidence import HELD_BY_CHILD, is_held_by_child, must_end
from sagas.reports.explain.suggestions import Verbatim
from sagas.reports.models import (
    Action,
    ApprovalRequest,
    ImpactStep,
    Report,
    Review,
    Summary,
    UndoPreview,
    Wait,
)

_STYLES = {
    **dict.fromkeys(("completed", "landed"), "green"),
    **dict.fromkeys(
        ("awaiting_approval", "partly_compensated", "remedied", "blocked", "paused"), "yellow"
    ),
    **dict.fromkeys(
        ("needs_human", "unknown", "unconfirmed", "failed", "compensation_failed"), "bold red"
    ),
}
_REVERSALS: dict[str, screen.Cell] = {
    "readonly": "no effect",
    "undo": "can be undone",
    "remedy": ("IRREVERSIBLE, has a remedy", "bold red"),
    "none": ("IRREVERSIBLE", "bold red"),
}
_TAKEN_BACK: dict[str, screen.Cell] = {
    "undo": "by its undo",
    "remedy": ("by its remedy, which does not reverse it", "bold red"),
    "none": ("STAYS: it has no undo or remedy", "bold red"),
}
_DIFF_STYLES = {"+": "green", "-": "red"}
_APPROVALS = {"no": "", "yes": "; needs approval", "maybe": "; may need approval"}
_WAITS = {
    "sleep": "for the sleep {name} to end, at {until}",
    "signal": 'for the signal "{name}"{about}, until {until}',
    "lock": 'for the lock "{name}"{behind}, until {until}',
    "limit": 'for its turn in the limit "{name}": {ahead}{timeout}',
    "answer": "for the answer to {name}, with key {key}, until {until}",
    "child": "for the child run {holder} of {name}, which is {status}{held}",
    "retry": "to try {name} again, at {until}",
    "probe": "to probe {name} again, at {until}",
    "quiet": "until {until}, since an earlier request of {name} may still reach the provider",
}


def state(word: str) -> screen.Cell:
    return word, _STYLES.get(word, "")


def status(summary: Summary) -> screen.Cell:
    return (f"{summary.status} (stalled)", "bold red") if summary.stalled else state(summary.status)


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def title(summary: Summary) -> str:
    return summary.run_id if summary.key is None else f"{summary.run_id} ({summary.key})"


def explanation(target: Target, run: Run[Any]) -> None:
    for line in runs.explanation(run):
        if isinstance(line, Verbatim):
            screen.say((line, "dim"))
        elif isinstance(line, str):
            screen.prose(line)
        else:
            screen.say("  ", (line.command(target.invocation), "bold"))


def standing_of(summary: Summary) -> list[tuple[str, screen.Cell]]:
    rows: list[tuple[str, screen.Cell]] = [("status", status(summary))]
    if summary.reason:
        rows.append(("reason", f"{summary.reason.code}: {summary.reason.text}"))
    return rows


def _wait(wait: Wait) -> str:
    until = wait.until and moment(wait.until)
    words = {
        "behind": f", behind run {wait.holder}" if wait.holder else "",
        "about": "" if wait.about is None else f' about "{wait.about}"',
        "until": until,
        "timeout": f". It gives up at {until}" if until else "",
        "ahead": wait.ahead and must_end(wait),
        "held": f". {HELD_BY_CHILD}" * is_held_by_child(wait),
    }
    return _WAITS[wait.kind].format_map(vars(wait) | words)


def outstanding(before: Report[Any], verb: str) -> None:
    for note in notes(before, verb):
        screen.prose(str(note), "yellow")


def outcome(report: Report[Any]) -> list[tuple[str, screen.Cell]]:
    rows = standing_of(report)
    for label in ("standing", "undone", "remedied", "unknown", "unconfirmed"):
        if step_ids := getattr(report, label):
            rows.append((label, ", ".join(step_ids)))
    if report.redacted:
        rows.append(("redacted", "its values were erased, and show as null"))
    rows += (("waits", _wait(wait)) for wait in report.waits)
    if report.progress is not None:
        rows.append(("progress", screen.value(report.progress)))
    rows += _standstill(report)
    if report.result is not None:
        rows.append(("result", screen.value(report.as_dict()["result"])))
    return rows


def _standstill(report: Report[Any]) -> list[tuple[str, screen.Cell]]:
    """Say that a paused or held run acts on no decision, and how to let it go on."""
    held = report.reason is not None and report.reason.code == "writes_lost"
    if not (report.paused or held):
        return []
    rows: list[tuple[str, screen.Cell]] = []
    if pause := report.pause:
        why = f": {pause.reason}" if pause.reason else ""
        rows.append(("paused", (f"by {pause.by} at {moment(pause.at)}{why}", "yellow")))
    # A held run must be checked first, and `why` says how.
    command = _command("why" if held else "resume", report.run_id)
    rows.append(("note", ("nothing will be called or undone until the run is resumed", "yellow")))
    return [*rows, ("to go on", (command, "bold"))]


def _command(*words: str) -> str:
    target = click.get_current_context().find_object(Target)
    assert target
    return f"{target.invocation} {shell_command(words)}"


def _warn_of_standstill(report: Report[Any]) -> None:
    if rows := _standstill(report):
        screen.fields(rows)


def report(report: Report[Any]) -> None:
    screen.fields(
        [
            ("run", report.run_id),
            *([] if report.key is None else [("key", report.key)]),
            ("saga", report.saga),
            *([] if report.parent is None else [("parent", report.parent)]),
            *(("meta", f"{name}={value}") for name, value in report.meta.items()),
            ("version", str(report.version)),
            ("started", moment(report.started_at)),
            ("updated", moment(report.updated_at)),
            *outcome(report),
        ]
    )
    if report.review:
        screen.say()
        review(report.review)
    screen.say()
    children = {step.id: step.child for step in report.steps if step.child}
    columns = 5 if children else 4
    screen.table(
        ("STEP", "KIND", "STATE", "ATTEMPTS", "CHILD")[:columns],
        (
            (step.id, step.kind, state(step.state), str(step.attempts), step.child or "")[:columns]
            for step in report.steps
        ),
    )
    for effect in report.effects:
        screen.say()
        screen.say((call_label(effect.step_id, effect.operation), "bold"), " landed")
        args, output = screen.value(effect.args), screen.value(effect.output)
        child = children.get(effect.step_id)
        where = ("child", child) if child else ("key", effect.key)
        rows: list[tuple[str, screen.Cell]] = [where, ("args", args), ("output", output)]
        if before := effect.before:
            rows += [("before", screen.value(before.state)), *no_undo(before.no_undo)]
        screen.fields(rows, "  ")
    for pending in report.approvals:
        screen.say()
        request(pending)


def request(pending: ApprovalRequest) -> None:
    screen.say((pending.step_id, "bold"), " needs approval")
    rows: list[tuple[str, screen.Cell]] = [("request", pending.id)]
    rows += [("role", pending.role)] if pending.role else []
    rows += [("expires", moment(pending.expires_at)), ("args", screen.value(pending.args))]
    screen.fields(rows + no_undo(pending.no_undo), "  ")
    diff(pending.diff)
    impact("Already in effect:", pending.impact.standing)
    if steps := pending.impact.takes_back:
        screen.say("Will be taken back if you approve, in this order:")
        for step in steps:
            screen.say(f"  {step.id}  ", _TAKEN_BACK[step.reversal])
        return
    impact("Will run if you approve:", pending.impact.follows)
    if pending.impact.open_ended:
        screen.prose("What follows is not known in advance, and may be irreversible.")


def no_undo(why: str | None) -> list[tuple[str, screen.Cell]]:
    return [] if why is None else [("no undo", (why, "bold red"))]


def diff(text: str | None, indent: str = "") -> None:
    if not text:
        return
    screen.say(indent, "What it would change:")
    for line in text.removesuffix("\n").split("\n"):
        # The bar keeps a provider's text from passing for a line of ours.
        screen.say(indent, ("  | ", "dim"), (line, _DIFF_STYLES.get(line[:1], "")))


def answering(run: Run[Any], pending: ApprovalRequest) -> None:
    """What else a person should know before they approve or deny."""
    shown = previews.RunSnapshot(run)
    if shown.rehearsal.offer("deny", request_id=pending.id):
        denial = previews.denial(shown, pending)
        screen.prose(f"If you deny: {denial.text}")
        _ways_back(shown, denial.steps)
        if denial.kept:
            screen.prose(f"Kept, and stay in effect: {', '.join(s.id for s in denial.kept)}")
    _warn_of_standstill(shown.report)


def undo_preview(run: Run[Any], preview: UndoPreview, only: Collection[str]) -> None:
    shown = previews.RunSnapshot(run)
    screen.say("The undo goes through these steps, in this order:")
    _ways_back(shown, preview.steps)
    if previews.ends_function(shown, preview, only):
        screen.say(("It ends the workflow for good: its function does not go on.", "yellow"))
    outstanding(shown.report, "undo")
    if preview.standing:
        screen.say(f"Still in effect afterwards: {', '.join(preview.standing)}")
    if preview.unconfirmed:
        screen.say(
            f"Unconfirmed, and may be in effect afterwards: {', '.join(preview.unconfirmed)}"
        )
    _warn_of_standstill(shown.report)


def _ways_back(shown: previews.RunSnapshot, steps: list[ImpactStep]) -> None:
    for step in steps:
        lasting = () if step.reversal == "undo" else ("  ", _REVERSALS[step.reversal])
        screen.say(f"  {step.id}", f" ({step.title})" if step.title else "", *lasting)
        screen.prose(f"      {previews.way_back(shown, step)}")
        if step.args:
            screen.say("      ", (screen.value(step.args), "dim"))


@contextmanager
def showing_the_form(action: Action | None, *, given: bool) -> Iterator[None]:
    """If the action's value is missing or wrong, add its example and its schema to the error."""
    try:
        yield
    except (InvalidInput, Refused, Conflict) as error:
        if action is None or action.schema is None:
            raise
        if not (isinstance(error, InvalidInput) or (action.needs == "output" and not given)):
            raise
        flag = "--output" if action.operation else "--value"
        whose = f"the output of {previews.called(action)}" if action.operation else "the value"
        raise type(error)(
            f"{error} {flag} FILE takes {whose}, as JSON such as "
            f"{screen.value(action.example)}. Its schema: {screen.value(action.schema)}"
        ) from None


class Resolution:
    """Says what a `resolve` is about. Make it before the decision, which changes the answer."""

    def __init__(self, run: Run[Any], step_id: str, landed: bool) -> None:
        shown = previews.RunSnapshot(run)
        self.action = shown.rehearsal.offer("resolve", step_id=step_id, landed=landed)
        self._replaced = previews.replaced_output(shown.reading, self.action)
        self._skip = shown.rehearsal.offer("skip", step_id=step_id)
        self._plain = (
            f"{runs.call_to_resolve(run, step_id)} {'landed' if landed else 'did not land'}"
        )
        self._run_id = run.id

    def records(self, *, with_output: bool) -> str:
        what = previews.records(self.action) if self.action else self._plain
        if with_output and self._replaced:
            return f"{what}, in place of {screen.value(self._replaced.value)}"
        return what

    def warn(self) -> None:
        """Warn if the step's undo or remedy is what is parked, and the decision is not about it."""
        action, skip = self.action, self._skip
        if action and skip and skip.operation is not action.operation:
            screen.note(
                f"This can only replace the output of {previews.called(action)}. It does not "
                f"record {previews.called(skip)}. If you did the {skip.operation} by hand, run: "
                f"{_command('skip', self._run_id, skip.args['step_id'])}"
            )


def impact(heading: str, steps: list[ImpactStep]) -> None:
    if steps:
        screen.say(heading)
    width = max((len(step.id) for step in steps), default=0)
    for step in steps:
        scope = f"; touches {', '.join(step.scope)}" if step.scope else ""
        asks = _APPROVALS[step.approval]
        screen.say(f"  {step.id:{width}}  ", _REVERSALS[step.reversal], scope, (asks, "yellow"))
        titles = (
            ("", step.title),
            ("its undo: ", step.undo_title),
            ("its remedy: ", step.remedy_title),
        )
        if named := "; ".join(lead + text for lead, text in titles if text):
            screen.say("      ", named)
        for condition in step.conditions:
            screen.say("      ", condition)
        if step.args:
            screen.say("      ", (screen.value(step.args), "dim"))
        for name, source in step.later.items():
            screen.say("      ", (f"{name}: the {source}", "dim"))


def review(verdict: Review) -> None:
    word, style = ("accepted", "green") if verdict.accepted else ("refused", "bold red")
    screen.say("The proposal is ", (word, style), ".")
    for finding in verdict.findings:
        screen.prose(f"  {finding.code}: {finding.text}")


def missing_archive() -> None:
    screen.note("Some runs may be only in an archive. Give --archive URL to include them.")
