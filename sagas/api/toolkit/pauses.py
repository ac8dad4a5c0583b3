"""A framework's pause for approval, tied to the request that it showed.

A framework resumes with little more than a call id and a yes or no. So each pause is marked in the
session, and a decision answers only the request in its mark, never a newer one that nobody saw.
"""

from collections.abc import Callable, Collection, Iterator
from contextlib import suppress
from dataclasses import replace
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

from sagas.api.toolkit.conversation import Conversation, mark
from sagas.api.toolkit.results import ToolResult
from sagas.api.toolkit.tools import Arguments
from sagas.api.waiting import Flow, run_async, run_blocking
from sagas.core.errors import Refused, StoreUnavailable
from sagas.core.ids import digest
from sagas.reports.models import ApprovalRequest

if TYPE_CHECKING:
    from sagas.api.toolkit.kit import Toolkit

T = TypeVar("T")


class Pause(NamedTuple):
    turn: str
    request: str


class Decision(NamedTuple):
    approved: bool
    by: str | None = None
    reason: str | None = None
    edited: tuple[str, Arguments] | None = None
    """The tool and the arguments that the approver wants in place of the model's."""


class ToolCall:
    """One call of a model's, as a framework hands it over.

    Args:
        turn: Anything that tells the model's turns apart, since some use the same ids in each.
    """

    def __init__(
        self,
        kit: "Toolkit",
        conversation: object,
        turn: object,
        call_id: object,
        tool: str,
        arguments: Arguments = None,
    ) -> None:
        self._kit, self._conversation = kit, conversation
        self.id, self.tool, self.arguments = call_id, tool, arguments
        self.turn = digest(ascii(turn))[:8]
        self._stem = f"paused-{digest(ascii((call_id, tool)))[:8]}-"

    def run(self, flow: Flow[T]) -> T:
        return run_blocking(self._kit._backend().engine.host, flow)

    async def run_async(self, flow: Flow[T]) -> T:
        return await run_async(self._kit._backend().engine.host, flow)

    async def read_async(self, read: Callable[[], T]) -> T:
        return await self._kit._backend().engine.host.call_async(read)

    def make(self) -> Flow[ToolResult]:
        """The framework is to pause if the result has a request."""
        talk = self._talk()
        result = yield from self._kit._call(talk, self._id(self.turn), self.tool, self.arguments)
        return (yield from self._marked(talk, self.turn, result))

    def decide(self, pause: Pause, decision: Decision, *, last: bool = False) -> Flow[ToolResult]:
        """If `last`, the framework won't pause this call again, so nobody sees a newer request."""
        talk, (tool, arguments) = self._talk(), decision.edited or (self.tool, self.arguments)
        result = yield from self._kit._answer(
            talk,
            self._id(pause.turn),
            tool,
            arguments,
            decision.approved,
            {"by": decision.by, "reason": decision.reason, "request": pause.request},
        )
        return result if last else (yield from self._marked(talk, pause.turn, result))

    def deny_by_id(self, decision: Decision) -> Flow[ToolResult | None]:
        """For a framework that keeps only the id of a call that it has denied."""
        if not (pauses := self.pauses()):
            return None
        result = yield from self.decide(pauses[-1], decision, last=True)
        # The id may be another turn's, whose outcome says nothing of this call.
        return result if pauses[-1].turn == self.turn else None

    def pauses(self) -> list[Pause]:
        """Of every call that has had this id and tool, oldest first."""
        return [*self._pauses(self._loaded())]

    def last_pause(self) -> Pause | None:
        """Of a call with these arguments too, in any turn: saved history may not keep the turn."""
        talk = self._loaded()
        for pause in reversed([*self._pauses(talk)]):
            if self._kit._find(talk, self._id(pause.turn), self.tool, self.arguments):
                return pause
        return None

    def pause_for(self, requests: Collection[object]) -> Pause | None:
        """The last of the call's pauses that showed one of these requests, or else its first."""
        if not (last := self.last_pause()):
            return None
        own = [pause for pause in self.pauses() if pause.turn == last.turn]
        return next((pause for pause in reversed(own) if pause.request in requests), own[0])

    def shown(self, request: ApprovalRequest) -> dict[str, Any]:
        """What an approver needs to see. It is plain JSON, since frameworks store it."""
        talk = self._loaded()
        place = talk.find(request.step_id)
        return {
            "run_id": place and place.run_id,
            "request_id": request.id,
            "step_id": request.step_id,
            "args": request.args,
            "role": request.role,
            "expires_at": request.expires_at.isoformat(),
            "diff": request.diff,
            "no_undo": request.no_undo,
        }

    def _talk(self) -> Conversation:
        return self._kit._conversation(self._conversation)

    def _loaded(self) -> Conversation:
        (talk := self._talk()).load()
        return talk

    def _id(self, turn: str) -> str:
        return f"{turn}/{self.id}"

    def _pauses(self, talk: Conversation) -> Iterator[Pause]:
        for at, request in talk.marks():
            if at.startswith(self._stem):
                yield Pause(at.removeprefix(self._stem), request)

    def _marked(self, talk: Conversation, turn: str, result: ToolResult) -> Flow[ToolResult]:
        if not result.request:
            return result
        note = mark(self._stem + turn, result.request.id)
        with suppress(Refused, StoreUnavailable):
            yield from talk.change(lambda: talk.commit(note, exact=False))
            return result
        # A decision could not be tied to this request, so the model is only told that it waits.
        return replace(result, request=None)
