"""Writing out, as commands, the decisions that a run would accept."""

import json
import shlex
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias

from sagas.core.state import Header
from sagas.reports.actions import Rehearsal
from sagas.reports.explain.wording import brief
from sagas.reports.models import Action


@dataclass(frozen=True)
class Suggestion:
    """A command that `why` advises."""

    words: tuple[str, ...]
    comment: str | None

    def command(self, program: str) -> str:
        comment = f"    # {self.comment}" if self.comment else ""
        return f"{program} {shlex.join(self.words)}{comment}"

    def __str__(self) -> str:
        return f"  {self.command('sagas')}"


class Verbatim(str):
    """A line of code or data, which must not be wrapped."""


Line: TypeAlias = str | Suggestion


class Choice(NamedTuple):
    """A decision to suggest if the run would accept it, with a comment on when to make it."""

    verb: str
    args: dict[str, Any]
    comment: str | None
    essential: bool = False
    """If it is refused, say so. Leaving it out could make its opposite look like the only way."""


def choice(verb: str, comment: str | None = None, /, **args: Any) -> Choice:
    return Choice(verb, args, comment)


def essential(verb: str, comment: str | None = None, /, **args: Any) -> Choice:
    return Choice(verb, args, comment, essential=True)


def suggest(rehearsal: Rehearsal, heading: str, choices: list[Choice], at: int = 0) -> list[Line]:
    """List as commands the choices that the run accepts, now or at the time `at`.

    If it accepts none, say why the first is refused.
    """
    header, lines = rehearsal.reading.state.header, list[Line]()
    answers = [rehearsal.attempt(option.verb, option.args, at) for option in choices]
    if all(isinstance(answer, str) for answer in answers):
        return [f"`{choices[0].verb}` would be refused: {answers[0]}"]
    for option, answer in zip(choices, answers, strict=True):
        if isinstance(answer, Action):
            lines.append(Suggestion(_command_words(header, answer), option.comment))
        elif option.essential:
            verb, _, *rest = _command_words(header, Action(name=option.verb, args=option.args))
            when = f" ({option.comment})" if option.comment else ""
            lines.append(f"  `{' '.join((verb, *rest))}`{when} would be refused: {answer}")
    typed = [each for each in answers if isinstance(each, Action) and each.needs]
    for action in typed:
        of = f" for {action.args.get('step_id') or action.args['name']}" * (len(typed) > 1)
        lines.append(Verbatim(f"  FILE{of} holds JSON such as: {brief(action.example)}"))
        lines.append(Verbatim(f"  Its schema: {json.dumps(action.schema, ensure_ascii=False)}"))
    return [heading, *lines]


def _command_words(header: Header, action: Action) -> tuple[str, ...]:
    """The action as the command line takes it."""
    key, args = header.key or "", action.args
    # A key that would need quoting, or could pass for an option, gives way to the id.
    words = [action.name, key if key[:1].isalnum() and shlex.quote(key) == key else header.run_id]
    words += (args[name] for name in ("request_id", "step_id", "name") if name in args)
    if action.name == "undo":
        words += [word for each in args.get("only", ()) for word in ("--only", each)] or ["--all"]
        words += ["--force"] * bool(args.get("force"))
    elif "about" in args:
        words += ("--about", args["about"])
    elif action.name == "resolve":
        words.append("--landed" if args["landed"] else "--not-landed")
    if action.needs:
        words += (f"--{action.needs}", "FILE")
    return tuple(words)
