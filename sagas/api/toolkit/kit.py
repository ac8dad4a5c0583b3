"""`Toolkit`: steps as an agent's tools."""

import re
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from functools import partial
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any, Literal, Unpack

from sagas.api.backend import BackendSource
from sagas.api.session import Session
from sagas.api.session_driver import SessionOptions
from sagas.api.toolkit.answers import Answer, apply_answer, place_of
from sagas.api.toolkit.conversation import Conversation, Place
from sagas.api.toolkit.results import ToolResult, refused, told
from sagas.api.toolkit.steps import AGAIN, StepTool
from sagas.api.toolkit.tools import Arguments, Edit, Tool, ToolCode, read_arguments
from sagas.api.toolkit.undoing import Changes, Checkpoint, UndoSteps
from sagas.api.waiting import Flow, run_async, run_blocking
from sagas.authoring.definition import Definition
from sagas.authoring.options import choice
from sagas.authoring.step import Step
from sagas.authoring.tracing import require_step
from sagas.core.context import Duration, to_milliseconds
from sagas.core.errors import InvalidInput, InvalidPlan, Refused, StoreUnavailable

if TYPE_CHECKING:
    from agents import FunctionTool, RunContextWrapper
    from langchain_core.tools import BaseTool
    from pydantic_ai.capabilities import AbstractCapability

_LONGEST_NAME = 64


class Toolkit:
    """Steps as the tools of an agent. Get one from `shop.toolkit([...])`.

    Args:
        backend: Gives the app's engine.
        definitions: The app's steps.
        steps: The steps to offer.
        undo: Whether to add the tools that take calls back.
        timeout: How long a call waits for its outcome.
        idle: How long a conversation's session waits for its next call.
        on_idle: What happens to the session then.
    """

    def __init__(
        self,
        backend: BackendSource,
        definitions: Mapping[str, Definition],
        steps: Iterable[Step[..., Any]] | Mapping[str, Step[..., Any]],
        *,
        undo: bool,
        timeout: Duration | None,
        idle: Duration | None,
        on_idle: Literal["close", "unwind"],
    ) -> None:
        choice({"undo": undo}, "undo", False, True)
        choice({"on_idle": on_idle}, "on_idle", "close", "unwind")
        for name, duration in (("timeout", timeout), ("idle", idle)):
            if duration is not None:
                to_milliseconds(duration, name, allow_zero=name == "timeout")
        self._backend = backend
        self._options = SessionOptions(timeout=timeout, idle=idle, on_idle=on_idle)
        if not isinstance(steps, Iterable) or isinstance(steps, str):
            raise InvalidPlan(f"toolkit takes a list of steps, not {steps!r:.80}.")
        offered = steps.values() if isinstance(steps, Mapping) else steps
        codes: list[ToolCode] = [_step_tool(each, definitions) for each in offered]
        codes += [Changes(), Checkpoint(), UndoSteps()] if undo else []
        self._codes: dict[str, ToolCode] = {}
        for code in codes:
            if self._codes.setdefault(code.tool.name, code) is not code:
                raise InvalidPlan(
                    f'two of the toolkit\'s tools would be called "{code.tool.name}". '
                    'Give one another name with step.named("...").'
                )

    def __repr__(self) -> str:
        return f"<Toolkit of {', '.join(self._codes)}>"

    @property
    def tools(self) -> list[Tool]:
        """Each tool's name, description and schema, for an agent loop of your own."""
        return [code.tool for code in self._codes.values()]

    @property
    def aio(self) -> "AsyncToolkit":
        """The same methods as coroutines, which don't block the event loop."""
        return AsyncToolkit(self)

    def pydantic_ai(self) -> "AbstractCapability[Any]":
        """Give the tools to a Pydantic AI agent. Each run must have a `conversation_id`.

        Returns:
            A capability, for `Agent(capabilities=[...])`.

        Raises:
            ImportError: The `pydantic-ai` extra is not installed.
        """
        _require_extra("pydantic-ai", "pydantic_ai")
        from sagas.api.toolkit.pydantic_ai import SagaTools

        return SagaTools(self)

    def langchain(self) -> "list[BaseTool]":
        """Give the tools to a LangChain agent. Each run must have a `thread_id`.

        Returns:
            Tools, for `create_agent` or a LangGraph `ToolNode`.

        Raises:
            ImportError: The `langchain` extra is not installed.
        """
        _require_extra("langchain", "langgraph")
        from sagas.api.toolkit.langchain import make_tool

        return [make_tool(self, each) for each in self.tools]

    def openai_agents(
        self, *, conversation: "Callable[[RunContextWrapper[Any]], object] | None" = None
    ) -> "list[FunctionTool]":
        """Give the tools to an agent of the OpenAI Agents SDK.

        Args:
            conversation: Gives a run's conversation id. By default, that is the key or attribute
                `conversation_id` of the run's `context`.

        Returns:
            Function tools, for `Agent(tools=[...])`.

        Raises:
            ImportError: The `openai-agents` extra is not installed.
        """
        _require_extra("openai-agents", "agents")
        from sagas.api.toolkit.openai_agents import make_tools

        return make_tools(self, conversation)

    def session(self, conversation: str, *, meta: Mapping[str, str] | None = None) -> Session:
        """Return the session that takes a conversation's next call, and open it if need be.

        Args:
            conversation: The conversation's id.
            meta: Labels for `ctx.meta`, such as the customer. Give them before the first call.

        Raises:
            Conflict: The session was opened with other meta, or a saga's run has this key.
            StoreUnavailable: The store can't be reached.
        """
        driver = self._conversation(conversation).open(meta)
        driver.join()
        return Session(driver)

    def call(self, conversation: str, call_id: str, tool: str, arguments: Arguments) -> ToolResult:
        """Make a model's tool call, and wait until it has an outcome or needs a person.

        Make one turn's calls one after another, in the model's order. It is safe to repeat.

        Args:
            conversation: The conversation's id. It must be the same after a crash.
            call_id: The model's id for the call, in any spelling.
            tool: The tool's name.
            arguments: The model's arguments, as a dict or as JSON text.

        Returns:
            The outcome, with the text for the model. A model's mistake is a `refused` one.

        Raises:
            InvalidInput: The conversation's id is missing.
            Conflict: A saga's run has that id as its key.
        """
        talk = self._conversation(conversation)
        return run_blocking(talk.backend.engine.host, self._call(talk, call_id, tool, arguments))

    def answer(
        self,
        conversation: str,
        call_id: str,
        tool: str,
        arguments: Arguments,
        *,
        approved: bool,
        **answer: Unpack[Answer],
    ) -> ToolResult:
        """Approve or deny a `waiting` call, and wait for its outcome. The first decision stands.

        Args:
            conversation: As it was given to `call`.
            call_id: The same.
            tool: The same.
            arguments: The same, or the approver's own if you give `request`.
            approved: Whether the call may be made.
            by: Who decided. The default is the login name.
            reason: Why, for the journal and the model.
            request: The id of the request that the approver saw. An approval covers no newer one.

        Returns:
            The call's outcome, whoever decided it.

        Raises:
            InvalidInput: An argument is not valid.
            StoreUnavailable: The store can't be reached, so answer again.
        """
        talk = self._conversation(conversation)
        flow = self._answer(talk, call_id, tool, arguments, approved, answer)
        return run_blocking(talk.backend.engine.host, flow)

    def _conversation(self, conversation: object) -> Conversation:
        return Conversation(self._backend(), conversation, self._options)

    def _read(self, tool: str, arguments: Arguments) -> tuple[ToolCode, dict[str, Any]]:
        if (code := self._codes.get(tool)) is None:
            raise InvalidInput(f"there is no tool {tool!a:.80}")
        return code, read_arguments(arguments, code.tool)

    def _call(
        self, talk: Conversation, call_id: str, tool: str, arguments: Arguments
    ) -> Flow[ToolResult]:
        try:
            code, given = self._read(tool, arguments)
            return (yield from code.call(talk, call_id, given))
        except (InvalidInput, Refused) as error:
            return refused(error)
        except StoreUnavailable:
            return told(
                "unknown",
                "the record of this conversation can't be reached, so the call may or may not take "
                "effect. The very same call is safe to send again.",
            )

    def _answer(
        self,
        talk: Conversation,
        call_id: str,
        tool: str,
        arguments: Arguments,
        approved: bool,
        answer: Answer,
    ) -> Flow[ToolResult]:
        talk.load()
        arguments = self._with_addition(talk, call_id, tool, arguments, answer.get("request"))
        call = partial(self._call, talk, call_id, tool, arguments)
        find = partial(self._find, talk, call_id, tool, arguments)

        def edit() -> Edit:
            code, given = self._read(tool, arguments)
            return code.edit(talk, call_id, given)

        return (yield from apply_answer(talk, call, find, edit, approved, answer))

    def _with_addition(
        self, talk: Conversation, call_id: str, tool: str, arguments: Arguments, request: str | None
    ) -> Arguments:
        """Keep the model's `in_addition_to`, which a request does not show its approver."""
        with suppress(InvalidInput):
            code, given = self._read(tool, arguments)
            if isinstance(code, StepTool) and request and (asked := place_of(talk, request)):
                return given if given.get(AGAIN) else given | code.added_to(talk, call_id, asked)
        return arguments

    def _find(
        self, talk: Conversation, call_id: str, tool: str, arguments: Arguments
    ) -> Place | None:
        with suppress(InvalidInput):
            code, given = self._read(tool, arguments)
            return code.find(talk, call_id, given)
        return None


class AsyncToolkit:
    """`Toolkit`'s methods, for async code.

    Args:
        kit: The toolkit.
    """

    def __init__(self, kit: Toolkit) -> None:
        self._kit = kit

    async def session(self, conversation: str, *, meta: Mapping[str, str] | None = None) -> Session:
        """`Toolkit.session`, for async code."""
        session = partial(self._kit.session, conversation, meta=meta)
        return await self._kit._backend().engine.host.call_async(session)

    async def call(
        self, conversation: str, call_id: str, tool: str, arguments: Arguments
    ) -> ToolResult:
        """`Toolkit.call`, for async code."""
        talk = self._kit._conversation(conversation)
        flow = self._kit._call(talk, call_id, tool, arguments)
        return await run_async(talk.backend.engine.host, flow)

    async def answer(
        self,
        conversation: str,
        call_id: str,
        tool: str,
        arguments: Arguments,
        *,
        approved: bool,
        **answer: Unpack[Answer],
    ) -> ToolResult:
        """`Toolkit.answer`, for async code."""
        talk = self._kit._conversation(conversation)
        flow = self._kit._answer(talk, call_id, tool, arguments, approved, answer)
        return await run_async(talk.backend.engine.host, flow)


def _step_tool(step: object, definitions: Mapping[str, Definition]) -> StepTool:
    step = require_step(step, definitions, "toolkit")
    step._definition.require_complete()
    name = re.sub(r"[^A-Za-z0-9_-]", "_", step._id)
    if len(name) > _LONGEST_NAME:
        raise InvalidPlan(
            f'"{name}" is too long for a tool\'s name, which has at most {_LONGEST_NAME} '
            'characters. Give it a shorter one with step.named("...").'
        )
    return StepTool(name, step._definition)


def _require_extra(extra: str, package: str) -> None:
    if not find_spec(package):
        raise ImportError(f"this needs an extra: pip install 'celery-sagas[{extra}]'", name=package)
