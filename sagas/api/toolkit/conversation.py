"""A conversation: the sessions that hold its calls, and adding to the newest of them."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import partial
from itertools import count
from typing import NamedTuple
from uuid import UUID

from msgspec.structs import replace

from sagas.api import waiting
from sagas.api.backend import Backend
from sagas.api.session_driver import (
    SAGA_NAME,
    SessionDriver,
    SessionOptions,
    make_driver,
    waits_for_person,
)
from sagas.api.waiting import Flow
from sagas.core.commands import AddNode, Close, Command, Decision
from sagas.core.decide.session import Busy
from sagas.core.enums import Status
from sagas.core.errors import Conflict, InvalidInput, Refused
from sagas.core.ids import digest
from sagas.core.journal import Payload
from sagas.core.limits import MAX_STEPS
from sagas.core.nodes import Constant, Sleep
from sagas.core.outcomes import final_outcome
from sagas.core.state import State, StepRecord
from sagas.engine.snapshot import Snapshot
from sagas.reports.build import ReportBuilder

BY_AGENT = "agent"
_LONGEST_KEY = 160
# An undo and a checkpoint take room too, and must find some in a session that is nearly full.
_MOST_CALLS = MAX_STEPS - 1_000
_SAME_AS = "="


class Place(NamedTuple):
    """A step of one of the conversation's sessions."""

    session: Snapshot
    step_id: str

    @property
    def run_id(self) -> str:
        return self.session.state.header.run_id

    @property
    def record(self) -> StepRecord:
        return self.session.state.step(self.step_id)


class Outdated(Exception):
    """The session has changed since it was read."""


def session_key(conversation: object) -> str:
    """The key of a conversation's first session. Later ones add `~2` and so on."""
    if isinstance(conversation, bool) or not isinstance(conversation, str | int | UUID):
        raise InvalidInput(f"a conversation's id must be text, not {conversation!r:.80}.")
    if not (text := str(conversation)).strip():
        raise InvalidInput("a conversation's id can't be empty.")
    if text.isprintable() and "~" not in text and len(text) <= _LONGEST_KEY:
        return text
    return f"{re.sub(r'[^!-}]', '_', text[:80])}~{digest(ascii(text))[:32]}"


def mark(node_id: str, same_as: str = "") -> AddNode:
    """A sleep of no length, which records a call that makes no step of its own."""
    at = f"{node_id}{_SAME_AS}{same_as}" if same_as else node_id
    return AddNode(Sleep(id=at, duration=Constant(0)), by=BY_AGENT)


class Conversation:
    """It outlives a session that has gone idle, was ended or is full, by opening another."""

    def __init__(self, backend: Backend, conversation: object, options: SessionOptions) -> None:
        self.backend, self._engine, self._options = backend, backend.engine, options
        self._key = session_key(conversation)
        self._ends_at = self._engine.host.monotonic() + waiting.seconds(options.get("timeout"))
        self.sessions: list[Snapshot] = []
        """Oldest first, with all their steps, as of the last `load`."""

    @property
    def newest(self) -> Snapshot:
        return self.sessions[-1]

    @property
    def _seconds_left(self) -> float:
        return max(self._ends_at - self._engine.host.monotonic(), 0)

    def load(self) -> None:
        self.sessions = []
        for number in count(1):
            run_id = self._engine.started_with(self._key_of(number), SAGA_NAME)
            if run_id is None:
                return
            self.sessions.append(self._whole(run_id))

    def open(self, meta: Mapping[str, str] | None = None) -> SessionDriver:
        """Load the conversation, and see that its newest session is one that has not ended."""
        self.load()
        number = len(self.sessions)
        if not self.sessions or self._is_over(self.newest.state):
            number += 1
            meta = meta or (self.newest.state.header.meta if self.sessions else None)
        driver = make_driver(self.backend, self._key_of(number), {**self._options, "meta": meta})
        if number > len(self.sessions):
            self.sessions.append(self._whole(driver.join().id))
        return driver

    def _is_over(self, state: State) -> bool:
        header = state.header
        if header.status is Status.OPEN and len(state.plan.steps) >= _MOST_CALLS:
            self._engine.apply(header.run_id, Close(by=BY_AGENT))
            return True
        # One that was closed may still have a call under way, or waiting for approval.
        going_on = header.status in (Status.RUNNING, Status.AWAITING_APPROVAL)
        return header.status.ended or (going_on and not header.open)

    def _key_of(self, number: int) -> str:
        return self._key if number == 1 else f"{self._key}~{number}"

    def _whole(self, run_id: str) -> Snapshot:
        return self._engine.insist(partial(self._engine.load, run_id, None, payloads=False))

    def find(self, own_id: str) -> Place | None:
        """The step or mark that has this id, or the step that such a mark stands for."""
        for session in self.sessions:
            for addition in session.state.plan.additions:
                at, _, other = addition.id.partition(_SAME_AS)
                if at == own_id:
                    return self.find(other) if other else Place(session, at)
        return None

    def marks(self) -> Iterator[tuple[str, str]]:
        """Each mark that stands for something, and what it stands for. Oldest first."""
        for session in self.sessions:
            for addition in session.state.plan.additions:
                at, _, other = addition.id.partition(_SAME_AS)
                if other and not addition.step:
                    yield at, other

    def steps_named(self, name: str) -> Iterator[Place]:
        """Oldest first."""
        for session in self.sessions:
            added = session.state.plan.additions
            yield from (Place(session, each.id) for each in added if each.step == name)

    def change(self, decide: Callable[[], Place | None]) -> Flow[Place | None]:
        """Call `decide` on the conversation as it is now, until what it commits is not outdated."""

        def attempt(_: str | None) -> list[Place | None] | None:
            while True:
                self.open()
                try:
                    return [decide()]
                except Outdated:
                    continue
                except Busy:
                    return None

        if (found := attempt(None)) is None:
            run_id = self.newest.state.header.run_id
            found = yield from waiting.on_settling(
                self.backend, run_id, attempt, self._seconds_left
            )
        if found is None:
            raise Refused("the conversation's earlier steps are being undone")
        return found[0]

    def commit(
        self,
        first: Decision,
        payloads: Sequence[Payload] = (),
        then: Command | None = None,
        *,
        exact: bool = True,
    ) -> None:
        """Add to the newest session. If `exact`, it must still be as it was loaded."""
        header = self.newest.state.header
        command = replace(first, if_version=header.version if exact else None)
        later = [lambda _: then] if then else []
        try:
            self._engine.apply(header.run_id, command, payloads, then=later)
        except Busy:
            raise
        except (Conflict, Refused) as error:
            now = self.backend.load(header.run_id, whole=False)
            if now.state.header.version != header.version or isinstance(error, Conflict):
                raise Outdated from None
            if header.status is Status.COMPENSATING:
                raise Busy("once this session has ended, another takes the call") from None
            if now.state.header.status in (Status.NEEDS_HUMAN, Status.PAUSED):
                reason = self.backend.read(now).summary().reason
                why = reason.text if reason else "it is paused"
                raise Refused(f"this conversation waits for a person, since {why}") from None
            raise

    def note_same(self, own_id: str, other: Place) -> None:
        """Record that a call stands for an earlier one, so that it does so whenever it is sent."""
        # A parked session takes no mark, and no step either.
        with suppress(Refused):
            self.commit(mark(own_id, other.step_id))

    def wait(self, run_id: str, is_over: Callable[[State], object]) -> Flow[ReportBuilder]:
        """The whole session, once `is_over` holds of it or the time is up."""

        def look(_: str | None) -> Snapshot | None:
            session = self._whole(run_id)
            return session if is_over(session.state) else None

        found = yield from waiting.on_settling(self.backend, run_id, look, self._seconds_left)
        return self.backend.read(found or self._whole(run_id))

    def wait_for_step(self, place: Place) -> Flow[ReportBuilder]:
        step_id = place.step_id
        return self.wait(
            place.run_id,
            lambda state: final_outcome(state, step_id) or waits_for_person(state, step_id),
        )
