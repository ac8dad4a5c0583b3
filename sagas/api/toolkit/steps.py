"""A step as a tool: its schema, and making a call of it unless that would repeat an effect."""

import inspect
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import count
from typing import Any

import msgspec
from pydantic import PydanticInvalidForJsonSchema
from pydantic_core import to_jsonable_python

from sagas.api.toolkit.conversation import BY_AGENT, Conversation, Outdated, Place, mark
from sagas.api.toolkit.repeats import CallArgs, is_same
from sagas.api.toolkit.results import ToolResult, as_json, result_of, told
from sagas.api.toolkit.tools import Edit, Schema, Tool, id_for, object_schema
from sagas.api.waiting import Flow
from sagas.authoring.definition import Definition
from sagas.authoring.signatures import body_of
from sagas.authoring.values.codec import Codec
from sagas.core.commands import Add
from sagas.core.decide.session import Busy
from sagas.core.decide.unwind import is_being_undone
from sagas.core.effects import effect_state, is_live
from sagas.core.enums import DO, Kind, ReasonCode
from sagas.core.errors import InvalidInput, InvalidPlan, Refused
from sagas.core.notes import plain
from sagas.core.secrets import masked

AGAIN = "in_addition_to"
_AGAIN_SCHEMA = {
    "type": "string",
    "description": (
        "Leave this out. Only if you were told that the call would repeat an earlier one, and the "
        "user really wants both, give the id of that earlier call."
    ),
}
_DEFINITIONS = "#/$defs/"
_EDITED = "edited:"


class StepTool:
    def __init__(self, name: str, definition: Definition) -> None:
        self._definition, declared = definition, definition.declaration
        self._reads = declared.kind is Kind.READONLY
        if AGAIN in definition.parameters and not self._reads:
            raise InvalidPlan(
                f'step "{definition.name}" has an argument "{AGAIN}", by which a model asks for a '
                "second effect. Rename the argument."
            )
        said = inspect.getdoc(body_of(definition.actions[DO].function.call))
        lasting = not (self._reads or declared.undo)
        notes = (said or definition.name, "Its effect can't be undone." if lasting else "")
        self.tool = Tool(name, "\n\n".join(filter(None, notes)), self._schema(), self._reads)

    def _schema(self) -> Schema:
        properties, shared = dict[str, Schema](), dict[str, Schema]()
        parameters = self._definition.parameters
        for name, codec in self._definition.codecs.items():
            properties[name] = _schema_of(codec, shared)
            if (default := _shown_default(self._definition, name)) is not None:
                properties[name].setdefault("default", default)
        if not self._reads:
            properties[AGAIN] = dict(_AGAIN_SCHEMA)
        schema = object_schema(properties, [name for name, p in parameters.items() if p.required])
        return schema | ({"$defs": shared} if shared else {})

    def _read(self, given: dict[str, Any]) -> tuple[CallArgs, str]:
        """The step's arguments, and the earlier call that this one adds to."""
        values = dict(given)
        after = "" if self._reads else values.pop(AGAIN, None) or ""
        if not isinstance(after, str):
            raise InvalidInput(f"{AGAIN} takes the id of an earlier call")
        codecs = self._definition.codecs
        valid = {name: codecs[name].from_given(value) for name, value in values.items()}
        return CallArgs(self._definition.given_args(valid), values), after

    def find(self, talk: Conversation, call_id: str, given: dict[str, Any]) -> Place | None:
        if self._reads:
            return None
        args, after = self._read(given)
        if place := self._own(talk, call_id, args, after)[1]:
            return place
        # A session that was paused or parked has no record of a repeat.
        twin = self._repeated(talk, args, after)
        return twin if twin and self._has_args(talk, twin, args) else None

    def _own(
        self, talk: Conversation, call_id: str, args: CallArgs, after: str
    ) -> tuple[str, Place | None]:
        """The call's id in the conversation. Some models use one call id for several calls."""
        stem = id_for(self._definition.name, call_id, after)
        for number in count(1):
            place = talk.find(own_id := stem if number == 1 else f"{stem}#{number}")
            if place is None or self._has_args(talk, place, args):
                return own_id, place
        raise AssertionError

    def _has_args(
        self, talk: Conversation, place: Place, args: CallArgs, paths: tuple[str, ...] = ()
    ) -> bool:
        engine, state = talk.backend.engine, place.session.state
        if state.header.redacted or not (ref := state.step(place.step_id).given):
            return False
        [recorded] = engine.insist(partial(engine.text, place.session, [ref]))
        return is_same(self._definition, recorded, args, paths)

    def _twins(self, talk: Conversation, args: CallArgs) -> Iterator[Place]:
        """The calls that this one would repeat, oldest first. Any that was redacted may be one.

        A call that an approver edited is stood for by the one that was made in its place.
        """
        engine, steps = talk.backend.engine, talk.steps_named(self._definition.name)
        made = ((each, (_was_denied(each) and _edit_of(talk, each)) or each) for each in steps)
        counted = [
            (asked, place) for asked, place in made if is_live(place.record) or _was_remedied(place)
        ]
        for session in talk.sessions:
            refs = (asked.record.given for asked, _ in counted if asked.session is session)
            engine.insist(partial(engine.payloads, session, [*filter(None, refs)]))
        once_per, seen = self._definition.once_per, set()
        for asked, place in counted:
            erased = asked.session.state.header.redacted
            if place.step_id not in seen and (
                erased or self._has_args(talk, asked, args, once_per)
            ):
                seen.add(place.step_id)
                yield place

    def _repeated(self, talk: Conversation, args: CallArgs, after: str) -> Place | None:
        """The call that stands in this one's way. One with the very same arguments comes first.

        It is the next after the one that the model names. So a model that is run again, and asks
        for two again, is told of the first and then of the second, and makes no third.
        """
        twins = [*self._twins(talk, args)]
        ids = [each.step_id for each in twins]
        later = twins[ids.index(after) + 1 :] if after in ids else twins
        same = (each for each in later if self._has_args(talk, each, args))
        return next(same, later[0]) if later else None

    def added_to(self, talk: Conversation, call_id: str, asked: Place) -> dict[str, Any]:
        """The `in_addition_to` that a step was asked for with. Only the step's id records it."""
        name, stem = self._definition.name, asked.step_id.partition("#")[0]
        earlier = (each.step_id for each in talk.steps_named(name))
        after = next((each for each in earlier if id_for(name, call_id, each) == stem), None)
        return {AGAIN: after} if after else {}

    def edit(self, talk: Conversation, call_id: str, given: dict[str, Any]) -> Edit:
        args, after = self._read(given)

        def record(asked: Place) -> None:
            own_id, earlier = self._own(talk, call_id, args, after)
            # An edit back to an earlier call would make a circle.
            if not earlier:
                with suppress(Refused, Outdated):
                    talk.commit(mark(_EDITED + asked.step_id, own_id), exact=False)

        return Edit(as_json(plain(masked(msgspec.json.decode(args.stored)))), record)

    def call(self, talk: Conversation, call_id: str, given: dict[str, Any]) -> Flow[ToolResult]:
        args, after = self._read(given)
        engine, definition = talk.backend.engine, self._definition
        own_id = id_for(definition.name, engine.host.token(8))

        def decide() -> Place:
            nonlocal own_id
            if self._reads:
                # Each read is made afresh, so its id must be one that no other has.
                while talk.find(own_id):
                    own_id = id_for(definition.name, engine.host.token(8))
            else:
                own_id, place = self._own(talk, call_id, args, after)
                if not place and (twin := self._repeated(talk, args, after)):
                    state = twin.session.state
                    if is_being_undone(state, twin.step_id) and not state.header.status.settled:
                        raise Busy("once the undo is over, this call may be no repeat")
                    if self._has_args(talk, twin, args):
                        talk.note_same(own_id, twin)
                    place = twin
                if place:
                    return place
            payload = engine.seal(args.stored)
            terms = (definition.name, payload.ref, definition.declaration, True)
            talk.commit(Add(own_id, *terms, by=BY_AGENT), [payload], exact=not self._reads)
            return Place(talk.newest, own_id)

        place = yield from talk.change(decide)
        assert place
        place = _edit_of(talk, place) or place
        if place.step_id != own_id and not self._has_args(talk, place, args):
            return self._has_same_key(talk, place, args)
        run = yield from talk.wait_for_step(place)
        result = result_of(run, place.step_id)
        if place.step_id == own_id:
            return result
        repeat = f"This call was not made, since it repeats {place.step_id}."
        if effect_state(run.state.step(place.step_id)) == "remedied":
            since = "That call could not be undone, and its remedy has since made up for it."
            return told("refused", f"{repeat} {since} {_for_another(place)}", place.step_id)
        if result.outcome == "refused":
            return result
        more = f" {_for_another(place)}" if result.outcome == "done" else ""
        if more and (later := self._overwriting(talk, place)):
            since = f"{', '.join(later[-3:])} came after that, and may have overwritten it."
            return told("refused", f"{repeat} But {since}{more}", place.step_id)
        return replace(result, text=f"{repeat}{more}\nThat earlier call: {result.text}")

    def _overwriting(self, talk: Conversation, twin: Place) -> list[str]:
        """A step that reads the state before its call is one that replaces what was there."""
        steps = talk.steps_named(self._definition.name) if self._definition.before else ()
        ids = [each.step_id for each in steps if is_live(each.record)]
        return ids[ids.index(twin.step_id) + 1 :] if twin.step_id in ids else []

    def _has_same_key(self, talk: Conversation, twin: Place, args: CallArgs) -> ToolResult:
        if twin.session.state.header.redacted:
            why = f"it may repeat {twin.step_id}, whose arguments have been erased"
            return told("refused", f"this call was not made, since {why}. {_for_another(twin)}")
        run = talk.backend.read(twin.session)
        earlier = run.value(run.state.step(twin.step_id).given)
        why, once_per = f"an approver has changed it to {twin.step_id}", self._definition.once_per
        if once_per and self._has_args(talk, twin, args, once_per):
            why = f"{twin.step_id} has the same {' and '.join(once_per)}"
        return told(
            "refused",
            f"this call was not made, since {why}: {as_json(earlier)}. {_for_another(twin)}"
            f"\nThat earlier call: {result_of(run, twin.step_id).text}",
        )


def _was_remedied(place: Place) -> bool:
    """A remedy only makes up for an effect, so another call would make that effect twice."""
    return effect_state(place.record) == "remedied"


def _was_denied(place: Place) -> bool:
    return bool(place.record.do and place.record.do.refusal is ReasonCode.APPROVAL_DENIED)


def _edit_of(talk: Conversation, place: Place) -> Place | None:
    """The call that was made in this one's place, however many times that was edited in turn."""
    edited = talk.find(_EDITED + place.step_id)
    return edited and (_edit_of(talk, edited) or edited)


def _for_another(twin: Place) -> str:
    return f'If the user really wants another, call again with {AGAIN}="{twin.step_id}".'


def _schema_of(codec: Codec, shared: dict[str, Schema]) -> Schema:
    """An argument's schema. Its definitions go to `shared`, since references start at the root."""
    try:
        schema = codec.json_schema()
    except PydanticInvalidForJsonSchema as error:
        raise InvalidPlan(f"{codec.label} can't be described to a model: {error.message}") from None
    own = schema.pop("$defs", {})
    clashes = any(shared.get(name, each) != each for name, each in own.items())
    suffix = f"_{len(shared)}" if clashes else ""
    shared.update({name + suffix: _renamed(each, suffix) for name, each in own.items()})
    return dict(_renamed(schema, suffix))


def _renamed(part: Any, suffix: str) -> Any:
    if isinstance(part, Mapping):
        return {name: _renamed(each, suffix) for name, each in part.items()}
    if isinstance(part, list):
        return [_renamed(each, suffix) for each in part]
    return part + suffix if isinstance(part, str) and part.startswith(_DEFINITIONS) else part


def _shown_default(definition: Definition, name: str) -> Any:
    parameter = definition.parameters[name]
    varies = getattr(parameter.default, "default_factory", None)
    if parameter.required or varies or definition.codecs[name].secret:
        return None
    value = definition.default(name)
    return to_jsonable_python(value) if isinstance(value, str | int | float) else None
