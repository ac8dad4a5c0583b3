"""A tool as a model is shown it, and what each of a toolkit's tools can do."""

import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

from sagas.api.toolkit.conversation import Conversation, Place
from sagas.api.toolkit.results import ToolResult
from sagas.api.waiting import Flow
from sagas.core.errors import InvalidInput
from sagas.core.ids import digest

Schema = dict[str, Any]
Arguments = Mapping[str, Any] | str | None


@dataclass(frozen=True)
class Tool:
    """One tool of a toolkit, as a model is shown it."""

    name: str
    """A name that every model's API takes."""
    description: str
    """The step's docstring, and what can be done about its effect."""
    schema: Schema
    """The JSON Schema of its arguments."""
    readonly: bool
    """It changes nothing."""


class Edit(NamedTuple):
    """An approver's own arguments for a call."""

    arguments: str
    """As the model is to be shown them."""
    record: Callable[[Place], None]
    """Notes that they take the place of this step's."""


class ToolCode(Protocol):
    """`InvalidInput` and `Refused` mean that the call did nothing, and are for the model."""

    @property
    def tool(self) -> Tool: ...

    def call(self, talk: Conversation, call_id: str, given: dict[str, Any]) -> Flow[ToolResult]: ...

    def find(self, talk: Conversation, call_id: str, given: dict[str, Any]) -> Place | None:
        """The step that this call has made, if it is of a kind that may need approval."""

    def edit(self, talk: Conversation, call_id: str, given: dict[str, Any]) -> Edit:
        """Check an approver's arguments."""


def object_schema(properties: dict[str, Schema], required: list[str]) -> Schema:
    closed = {"required": required, "additionalProperties": False}
    return {"type": "object", "properties": properties, **closed}


def read_arguments(arguments: Arguments, tool: Tool) -> dict[str, Any]:
    """Frameworks pass on a model's arguments as a dict, or as the text that it wrote."""
    given: object = arguments or {}
    if isinstance(given, str):
        try:
            given = json.loads(given)
        except (ValueError, RecursionError) as error:
            raise InvalidInput(f"the arguments are not JSON: {error}") from None
    if not isinstance(given, Mapping):
        raise InvalidInput("the arguments must be a JSON object")
    known = tool.schema["properties"]
    for name in given:
        if name not in known:
            takes = ", ".join(known) or "none"
            raise InvalidInput(f"{tool.name} has no argument {name!a:.80}. It takes: {takes}")
    for name in tool.schema["required"]:
        if name not in given:
            raise InvalidInput(f'{tool.name} needs the argument "{name}"')
    return dict(given)


def id_for(stem: str, *call: object) -> str:
    """A step's id, from a call id in any spelling."""
    return f"{stem[:80]}-{digest(ascii(call))[:8]}"
