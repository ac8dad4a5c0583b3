"""Approving, denying or editing a call that waits. The first decision stands."""

from collections.abc import Callable
from dataclasses import replace
from typing import TypedDict

from sagas.api.run import Run
from sagas.api.toolkit.conversation import Conversation, Place
from sagas.api.toolkit.results import ToolResult, refused, result_of
from sagas.api.toolkit.tools import Edit
from sagas.api.waiting import Flow
from sagas.core.errors import Conflict, InvalidInput, Refused
from sagas.core.ids import request_id as make_id
from sagas.core.ids import step_of_request
from sagas.reports.models import ApprovalRequest

_EDITED = "the approver changed its arguments"


class Answer(TypedDict, total=False):
    """The keyword arguments of `Toolkit.answer`, which describes them."""

    by: str | None
    reason: str | None
    request: str | None


def apply_answer(
    talk: Conversation,
    call: Callable[[], Flow[ToolResult]],
    find: Callable[[], Place | None],
    edit: Callable[[], Edit],
    approved: bool,
    answer: Answer,
) -> Flow[ToolResult]:
    """`call` makes the call with the approver's arguments, and `find` looks for its step.

    `talk` is loaded. `edit` raises `InvalidInput` if those arguments are not valid.
    """
    for name in answer.keys() - Answer.__optional_keys__:
        raise TypeError(f"unexpected keyword argument {name!r}")
    if not isinstance(approved, bool):
        raise InvalidInput(f"approved takes True or False, not {approved!r:.80}.")
    place = find()
    seen = answer.get("request")
    asked = place_of(talk, seen) if seen else None
    if asked and not approved and (newer := _request_at(talk, asked)):
        seen = newer.id
    edited = None
    if seen and asked and (place is None or (asked != place and _request_at(talk, asked))):
        # The approver has edited the call. What was asked for is denied, and theirs is made.
        edited = edit() if approved else None
        denial = Answer(by=answer.get("by"), reason=_EDITED if approved else answer.get("reason"))
        if not (_decide(talk, asked, seen, False, denial) and edited):
            first = result_of((yield from talk.wait_for_step(asked)), asked.step_id)
            return _too_late("change" if approved else "denial", first)
        edited.record(asked)
        made = yield from call()
        talk.load()
        # Nobody has seen what these arguments would change, or that they can't be undone.
        if not made.request or made.request.diff or made.request.no_undo:
            return _changed(edited, made)
        place, seen = find(), made.request.id
    if place is None and not approved:
        return refused("approval was denied")
    if place and (request := _request_at(talk, place)) and seen in (None, request.id):
        try:
            _decide(talk, place, request.id, approved, answer)
        except Refused as error:
            why = Answer(by=answer.get("by"), reason=f"it could not be approved: {error}")
            _decide(talk, place, request.id, False, why)
    if place and not approved:
        # If nothing ties the call to this step, making it again would ask afresh.
        result = result_of((yield from talk.wait_for_step(place)), place.step_id)
        if result.outcome == "refused":
            return result
    result = yield from call()
    if approved and asked and asked.step_id != result.step_id and _was_edited(talk, asked):
        return _changed(edited or edit(), result)
    return result if approved else _too_late("denial", result)


def _was_edited(talk: Conversation, asked: Place) -> bool:
    talk.load()
    now = talk.find(asked.step_id)
    note = now and now.record.do and now.record.do.note
    return bool(now and note and talk.backend.read(now.session).value(note) == _EDITED)


def _changed(edit: Edit, result: ToolResult) -> ToolResult:
    """The model's history has only the arguments that it asked for."""
    said = f"The approver changed this call's arguments to {edit.arguments}."
    return replace(result, text=f"{result.text}\n{said}")


def _too_late(what: str, result: ToolResult) -> ToolResult:
    if result.outcome not in ("done", "unknown"):
        return result
    late = f"The {what} came too late, since the call had already been approved as it was."
    return replace(result, text=f"{late}\n{result.text}")


def place_of(talk: Conversation, request_id: str) -> Place | None:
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
