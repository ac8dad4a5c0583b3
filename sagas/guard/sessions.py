"""The client's sessions: opening one, adding to it, and ending it."""

import threading
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import partial

import msgspec

from sagas.core.commands import Add, AddNode, Command
from sagas.core.context import Unavailable
from sagas.core.decide.session import Busy
from sagas.core.enums import Status
from sagas.core.errors import NotFound, Refused
from sagas.core.journal import Payload
from sagas.core.nodes import Keep
from sagas.core.plan import Declaration, PlanDocument, RunPlan, SessionTerms
from sagas.core.state import State
from sagas.guard import changes, wording
from sagas.guard.settings import GuardSettings, plain_name
from sagas.guard.turns import Turns
from sagas.guard.waiting import Place, can_be_sent_again, identity
from sagas.guard.worker import SessionWorker
from sagas.reports.build import ReportBuilder
from sagas.store.redis.guard_index import GuardIndex

Then = Sequence[Callable[[State], Command]]

_MOST_EARLIER = 3
_MOST_SEARCHED = 20


class Paused(Exception):
    """A new session would be a way round the person who paused this one."""

    def __init__(self, sagas: str, key: str | None) -> None:
        super().__init__(f"its session is paused, until `{sagas} resume {key}`")


class ClientSessions:
    """A new session is opened whenever the last can take no step."""

    def __init__(self, worker: SessionWorker, index: GuardIndex, settings: GuardSettings) -> None:
        self.worker, self.settings, self.turns = worker, settings, Turns()
        self._engine, self._index = worker.engine, index
        self.key: str | None = None
        """The current session's key. It is set before the session is stored."""
        self.run_ids: list[str] = []
        """Every session that this guard has opened, oldest first."""
        self.reported: set[tuple[str, int]] = set()
        """Each run id and version that the client was told of, so that it is not logged again."""
        self.may_owe_unwinding: str | None = None
        """The session in which a call may have failed. No effect is sent until that is settled."""
        self.has_acted = False
        """An effect has been sent."""
        self.taken_over: list[Place] = []
        """The effects that it has sent for the sessions of guards that have left."""
        self.unwound: list[str] = []
        """The sessions that were unwound with a call unconfirmed."""
        self._lock = threading.RLock()
        self._run_id: str | None = None
        self._uses: Counter[str] = Counter()

    def add(
        self,
        tool: str,
        declaration: Declaration,
        payloads: Sequence[Payload],
        then: Callable[[str], Then],
        wait: Callable[[str], object],
    ) -> tuple[State, Place]:
        """Record a call, whose arguments are the first payload. It is attended from then on.

        Args:
            then: Given the step's id, makes further commands for the same commit.
            wait: Waits a little for an undo that is under way in that run.
        """
        name, me, waiting = plain_name(tool), self.worker.name, self.worker.waiting

        def commit(run_id: str, step_id: str) -> State:
            add = Add(step_id, name, payloads[0].ref, declaration, at_once=True, by=me)
            waiting.attend(place := Place(run_id, step_id))
            try:
                return self._engine.apply(run_id, add, payloads, then=then(step_id))[1].state
            except BaseException:
                waiting.leave(place)
                raise

        return self._grow(name, commit, wait)

    def keep(self, name: str) -> Place:
        """Record a checkpoint, at which unwinding stops. The caller has the turn."""

        def commit(run_id: str, node_id: str) -> State:
            add = AddNode(Keep(id=node_id), at_once=True, by=self.worker.name)
            return self._engine.apply(run_id, add)[1].state

        def give_up(run_id: str) -> None:
            raise Unavailable("an undo is under way. Set the checkpoint once that is over")

        return self._grow(plain_name(f"checkpoint.{name}"), commit, give_up)[1]

    def _grow(
        self, name: str, commit: Callable[[str, str], State], wait: Callable[[str], object]
    ) -> tuple[State, Place]:
        while not self.worker.halted.is_set():
            with self._lock:
                run_id = self._open()
                # Counted first: a commit whose reply was lost may have taken the id.
                self._uses[name] += 1
                node_id = name if self._uses[name] == 1 else f"{name}#{self._uses[name]}"
                try:
                    return commit(run_id, node_id), Place(run_id, node_id)
                except (Refused, NotFound) as error:
                    self._uses[name] -= 1
                    status = self._engine.insist(partial(self._engine.store.status, run_id))
                    if status == Status.PAUSED:
                        raise Paused(self.settings.invocation, self.key) from None
                    if not isinstance(error, Busy):
                        self.close()
                        continue
            wait(run_id)
        raise Unavailable("the guard is stopping")

    def _open(self) -> str:
        if self._run_id is None:
            self._uses.clear()
            settings, address = self.settings, self.settings.address
            self.key = f"{self.worker.name}-{len(self.run_ids) + 1}"
            terms = SessionTerms(idle=None, on_idle="close")
            plan = RunPlan(PlanDocument(saga=address.saga, steps=(), catalogue={}, session=terms))
            about = {
                "server": address.described,
                "mode": settings.rules.mode,
                "saga": settings.saga,
                "surroundings": dict(settings.surroundings.digests),
            }
            self._run_id = self._engine.start(
                plan,
                msgspec.json.encode(about),
                key=self.key,
                fingerprint="guard",
                by=self.worker.name,
            ).run_id
            self.run_ids.append(self._run_id)
        return self._run_id

    def close(self, *, leaving: bool = False) -> None:
        """Close the current session. One that owes an unwinding begins that first."""
        with self._lock:
            if run_id := self._run_id:
                with suppress(NotFound):
                    if run_id == self.may_owe_unwinding:
                        self.worker.unwind_if_failed(run_id)
                    self.worker.close(
                        run_id, self.worker.waiting.held_in(run_id) if leaving else ()
                    )
            self._run_id = self.key = None

    def unwind_if_owed(self) -> None:
        """Unwind the session in which a call failed, if there is one. The caller has the turn.

        If the store or the server is away, this raises, and the unwinding stays owed.
        """
        if run_id := self.may_owe_unwinding:
            with suppress(NotFound):
                self.worker.unwind_if_failed(run_id)
                self.worker.finish_undos(run_id)
            self.may_owe_unwinding = None

    def held(self, call: str) -> list[Place]:
        """Return the places where this call waits to be sent again."""
        found = self.worker.waiting.held(call)
        # An effect in another guard's session must not come between this guard's own.
        if self.has_acted:
            return [place for place in found if place.run_id in self.run_ids]
        return found or list(self._left_held(call))

    def note_effect(self, place: Place) -> None:
        """It is about to be sent. The caller has the turn."""
        self.has_acted = True
        if place.run_id not in self.run_ids and place not in self.taken_over:
            self.taken_over.append(place)

    def _left_held(self, call: str) -> Iterator[Place]:
        """Search the sessions of guards that have left, since some clients start one per call."""
        for status in (Status.RUNNING, Status.AWAITING_APPROVAL):
            for run_id in self._engine.insist(partial(self._index.sessions, status)):
                if not (held := self.worker.left_held(self.worker.refresh(run_id))):
                    continue
                if not self._has_same_data(builder := self.worker.read(run_id)):
                    continue
                state, now = builder.state, self.worker.now(builder.state)
                for step_id in held:
                    same = identity(builder.value(state.step(step_id).given)) == call
                    if same and can_be_sent_again(state, step_id, now):
                        yield Place(run_id, step_id)

    def _has_same_data(self, builder: ReportBuilder) -> bool:
        header = builder.state.header
        return not self.settings.surroundings.differences(header.key, builder.value(header.input))

    def left_by_others(self) -> list[str]:
        """Describe what other guards have done to this server's data, newest session first."""
        saga, sagas = self.settings.address.saga, self.settings.invocation
        newest = self._engine.insist(partial(self._engine.store.page, None, saga, None))
        others, found = [each for each in newest if each not in self.run_ids], list[list[str]]()
        for number, run_id in enumerate(others):
            if number == _MOST_SEARCHED or len(found) == _MOST_EARLIER:
                found.append([f"Older sessions may have changes in effect too: {sagas} ls"])
                break
            with suppress(NotFound):
                builder = self.worker.read(run_id)
                if builder.state.header.redacted or not self._has_same_data(builder):
                    continue
                left = [c for c in changes.standing(builder) if c[:2] not in self.taken_over]
                if lines := wording.left_by_another(builder, left, sagas):
                    found.append(lines)
        return [line for lines in found for line in lines]

    def left_unconfirmed(self) -> Iterator[str]:
        """Describe the unconfirmed calls that ended earlier sessions, since clients retry them."""
        for run_id in self.unwound[-_MOST_EARLIER:]:
            with suppress(NotFound):
                builder = self.worker.read(run_id)
                if builder.state.header.status is not Status.NEEDS_HUMAN:
                    yield from wording.left_unconfirmed(builder)

    def left_parked(self, current: str) -> list[str]:
        """Describe earlier sessions that wait for a person, since clients retry their calls."""
        saga, sagas = self.settings.address.saga, self.settings.invocation
        parked = self._engine.insist(
            partial(self._engine.store.page, Status.NEEDS_HUMAN, saga, None)
        )
        builders = (self.worker.read(each) for each in parked[:_MOST_EARLIER] if each != current)
        return [line for builder in builders for line in wording.left_parked(builder, sagas)]
