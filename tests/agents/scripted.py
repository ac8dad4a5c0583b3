"""What the three frameworks' agents have in common, so that one test drives any of them.

Each agent keeps its history and its pauses in files, and builds itself afresh for every run.
As a program, this runs an agent in a process of its own: FRAMEWORK CONVERSATION METHOD ARGUMENTS.
"""

import json
import os
import sys
from importlib import import_module
from pathlib import Path
from typing import NamedTuple

from tests.agents.support import desk_from_environment

FRAMEWORKS = ("pydantic_ai", "langchain", "openai_agents")
NO_TELEMETRY = {
    "DO_NOT_TRACK": "1",
    "PYDANTIC_AI_NO_VERSION_CHECK": "1",
    "PYDANTIC_AI_NO_BANNER": "1",
    "OPENAI_AGENTS_DISABLE_TRACING": "1",
    **{f"{a}_{b}": "false" for a in ("LANGSMITH", "LANGCHAIN") for b in ("TRACING", "TRACING_V2")},
}


class Reply(NamedTuple):
    told: dict[str, str]
    """By call id, the newest result that the model has been shown."""
    paused: list[str]
    """The ids of the calls that the framework wants a decision on."""


class Script:
    """A turn is a list of (id, tool, arguments), or a function of `told` that gives one."""

    def __init__(self, turns):
        self.turns, self.told = list(turns), {}

    def next_turn(self, results):
        self.told |= results
        turn = self.turns.pop(0) if self.turns else []
        return turn(self.told) if callable(turn) else turn


def weather(city: str) -> str:
    """A tool of the agent's own."""
    return f"sunny in {city}"


def agent_of(framework, *arguments, **options):
    """It has `say(*turns)` and `resume(decisions, *turns)`.

    A decision is True, the reason for a denial, or the arguments to approve in place of the call's.
    """
    return import_module(f"tests.agents.on_{framework}").Scripted(*arguments, **options)


if __name__ == "__main__":
    framework, conversation, method, arguments = sys.argv[1:]
    desk = desk_from_environment()
    kit = desk.shop.toolkit(desk.steps, undo=True)
    agent = agent_of(framework, kit, Path(os.environ["DESK_FOLDER"]), conversation)
    print(json.dumps(getattr(agent, method)(*json.loads(arguments))))
