"""The page's controls are the commands' options, so the two can't drift apart."""

import shlex
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import click

from saga_workers.cluster import Cluster
from saga_workers.demo import command
from saga_workers.experiments.inputs import InvalidOptions, OrderInputs, UndoInputs
from saga_workers.experiments.order import run_order
from saga_workers.experiments.results import ExperimentResult
from saga_workers.experiments.undo import run_undo

Form = Mapping[str, str]

# Where an option's own help speaks of files, or lists what the page offers in a menu.
_HELP = {
    "plan": "The agent's first proposal, as JSON. Leave it empty for the agent's own.",
    "fail": "Have its provider reject this step.",
}


@dataclass(frozen=True)
class Control:
    name: str
    flag: str
    help: str
    is_switch: bool
    default: str
    choices: list[str]

    @property
    def is_baseline(self) -> bool:
        return self.help.startswith("Baseline")


@dataclass(frozen=True)
class Experiment:
    name: str
    cli: click.Command
    inputs: Callable[..., Any]
    run: Callable[[Cluster, Any], ExperimentResult]

    @property
    def controls(self) -> list[Control]:
        options = (each for each in self.cli.params if isinstance(each, click.Option))
        return [_control(option) for option in options if option.name != "as_json"]

    def read(self, form: Form) -> Any:
        """Read the experiment's inputs from a form, or raise `InvalidOptions`."""
        try:
            options = self.cli.make_context(self.name, self._words(form)).params
        except click.UsageError as error:
            raise InvalidOptions(error.format_message()) from None
        del options["as_json"]
        if options.get("plan"):
            options["plan"] = form["plan"].encode()
        return self.inputs(**options)

    def command_line(self, form: Form) -> str:
        return shlex.join(["sagas", "demo", self.name, *self._words(form)])

    def _words(self, form: Form) -> list[str]:
        words = []
        for control in self.controls:
            given = form.get(control.name, "").strip()
            if given not in ("", control.default):
                value = "plan.json" if control.name == "plan" else given
                words += [control.flag] if control.is_switch else [control.flag, value]
        return words


def _control(option: click.Option) -> Control:
    name = option.name or ""
    default = str(option.default) if option.show_default else ""
    choices = list(option.type.choices) if isinstance(option.type, click.Choice) else []
    help = _HELP.get(name, option.help or "")
    return Control(name, option.opts[0], help, option.is_flag, default, choices)


EXPERIMENTS = {
    "order": Experiment("order", command.order, OrderInputs, run_order),
    "undo": Experiment("undo", command.undo, UndoInputs, run_undo),
}
