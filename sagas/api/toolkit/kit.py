"""`Toolkit`: steps as an agent's tools."""

import asyncio
import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any, Literal, TypedDict, Unpack

from sagas.api.backend import BackendSource
from sagas.api.run import Run
from sagas.api.session import Session
from sagas.api.session_driver import SessionOptions
from sagas.api.toolkit.conversation import Conversation, Place
from sagas.api.toolkit.results import ToolResult, refused, told
from sagas.api.toolkit.steps import StepTool
from sagas.api.toolkit.tools import Arguments, Tool, ToolCode, read_arguments
from sagas.api.toolkit.undoing import Changes, Checkpoint, UndoSteps
from sagas.api.waiting import Flow, run_async, run_blocking
from sagas.authoring.definition import Definition
from sagas.authoring.options import choice
from sagas.authoring.step import Step
from sagas.authoring.tracing import require_step
from sagas.core.context import Duration, to_milliseconds
from sagas.core.errors import Conflict, InvalidInput, InvalidPlan, Refused, StoreUnavailable
from sagas.core.ids import request_id as make_id
from sagas.core.ids import step_of_request
from sagas.reports.models import ApprovalRequest

_LONGEST_NAME = 64
_EDITED = "the approver changed its arguments"


class Answer(TypedDict, total=False):
    """The keyword arguments of `Toolkit.answer`, which describes them."""

    by: str | None
    reason: str | None
    request: str | None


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
            request: The id of the request that the approver saw. A newer one is left waiting.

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
        for name in answer.keys() - Answer.__optional_keys__:
            raise TypeError(f"unexpected keyword argument {name!r}")
        if not isinstance(approved, bool):
            raise InvalidInput(f"approved takes True or False, not {approved!r:.80}.")
        talk.load()
        place = self._find(talk, call_id, tool, arguments)
        seen = answer.get("request")
        if place is None and seen and (asked := _place_of(talk, seen)):
            # The approver has edited the call. What was asked for is denied, and theirs is made.
            denial = Answer(
                by=answer.get("by"), reason=_EDITED if approved else answer.get("reason")
            )
            if not _decide(talk, asked, seen, False, denial):
                return refused("the call was already decided with its first arguments")
            if approved:
                made = yield from self._call(talk, call_id, tool, arguments)
                talk.load()
                # Nobody has seen what these arguments would change, or that they can't be undone.
                if not made.request or made.request.diff or made.request.no_undo:
                    return made
                place, seen = self._find(talk, call_id, tool, arguments), made.request.id
        if place is None and not approved:
            return refused("approval was denied")
        if place and (request := _request_at(talk, place)) and seen in (None, request.id):
            try:
                _decide(talk, place, request.id, approved, answer)
            except Refused as error:
                why = Answer(by=answer.get("by"), reason=f"it could not be approved: {error}")
                _decide(talk, place, request.id, False, why)
        result = yield from self._call(talk, call_id, tool, arguments)
        if not approved and result.outcome in ("done", "unknown"):
            late = "The denial came too late, since the call had already been approved."
            return replace(result, text=f"{late}\n{result.text}")
        return result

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
        return await asyncio.to_thread(self._kit.session, conversation, meta=meta)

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


def _place_of(talk: Conversation, request_id: str) -> Place | None:
    for session in talk.sessions:
        state = session.state
        at = step_of_request(state.plan, request_id)
        do = state.step(at).do if at else None
        numbers = range(1, do.approval.number + 1) if do and do.approval else ()
        if at and request_id in (make_id(state.plan, state.header.run_id, at, n) for n in numbers):
            return Place(session, at)
    return None


def _request_at(talk: Conversation, place: Place) -> ApprovalRequest | None:
    return talk.backend.read(place.session).request_of(place.step_id)


def _decide(
    talk: Conversation, place: Place, request_id: str, approved: bool, answer: Answer
) -> bool:
    """Returns whether this was the first decision."""
    run: Run[None] = Run(talk.backend, place.run_id, place.session.state.header.key)
    try:
        verb = run.approve if approved else run.deny
        verb(request_id, by=answer.get("by"), reason=answer.get("reason"))
    except Conflict:
        return False
    return True
