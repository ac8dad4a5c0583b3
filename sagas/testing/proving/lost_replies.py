"""The experiments that need a proxy: losing a reply, refusing a connection, delaying a request.

The proxy can't read the protocol, so `observe` is called as each reply passes. That shows which
reply brings news of an effect, and how many changes one untroubled call makes. A call that makes
more than that has taken effect twice.
"""

import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import Any

from sagas.core.enums import DO, Operation, Outcome
from sagas.testing.proving.experiments import WHO, Experiments, claim
from sagas.testing.proving.trials import TRIES, Answer, CannotGoOn, Trial
from sagas.testing.proxy import Link, Proxy, hang_up

_LONGEST_DELAY = 5.0
_MOST_DROPS = 4


class Watch:
    """The proxy's script for one trial."""

    def __init__(self, trial: Trial, proxy: Proxy) -> None:
        self._trial, self._proxy = trial, proxy
        self.states: list[Any] = [trial.look()]
        """Each different thing that has been observed, in order."""
        self.requests = 0
        self.effective: list[int] = []
        """The number of each request whose reply followed a change."""
        self.drop_after: int | None = None
        """The number of the change whose reply is to be lost."""
        self.outage: ExitStack | None = None
        """If it is set, connections are refused from the lost reply until this is closed."""
        self.hold: tuple[int, float] | None = None
        """The number of the request to delay, and for how long at most."""
        self.struck_at: int | None = None
        """How many requests there had been when the fault happened."""
        self.release, self.held = threading.Event(), list[Link]()
        self._looking = threading.Lock()

    @property
    def changes(self) -> int:
        return len(self.states) - 1

    def look(self) -> Any:
        with self._looking:
            self._note()
            return self.states[-1]

    def on_request(self, link: Link, data: bytes, is_first: bool) -> bytes:
        # `observe` may use the same client, and its traffic is no part of the experiment.
        if not is_first or self._looking.locked():
            return data
        self.requests += 1
        if self.hold and self.requests == self.hold[0]:
            data += link.rest_of_request()
            self.struck_at, link.held = self.requests, True
            self.held.append(link)
            hang_up(link.client)
            self.release.wait(self.hold[1])
            self.release.set()
        return data

    def on_reply(self, link: Link) -> bool:
        if not self._looking.acquire(blocking=False):
            return True
        try:
            # If `observe` has failed for good, the next look says so.
            with suppress(CannotGoOn):
                if self._note():
                    self.effective.append(self.requests)
            if self.changes != self.drop_after or self.struck_at is not None:
                return True
            self.struck_at = self.requests
            if self.outage:
                self.outage.enter_context(self._proxy.refuse())
            return False
        finally:
            self._looking.release()

    def _note(self) -> bool:
        if changed := (seen := self._trial.look()) != self.states[-1]:
            self.states.append(seen)
        return bool(changed)

    @contextmanager
    def watching(self) -> Iterator[None]:
        earlier, self._proxy._script = self._proxy._script, self
        try:
            yield
        finally:
            with self._looking:
                self._proxy._script = earlier


class LostReplies:
    """Tests one operation, which is known to work when nothing goes wrong."""

    def __init__(self, experiments: Experiments, proxy: Proxy, operation: Operation) -> None:
        self._experiments, self._proxy, self._operation = experiments, proxy, operation
        self._subject, self._notes = experiments.subject, experiments.notes
        self._policy, self._who = self._subject.policy(operation), WHO[operation]
        self._whole = 0
        """How many changes one call makes."""
        self._retries = False

    def run(self) -> None:
        if not (effective := self._untroubled()):
            return
        if self._policy.idempotent and self._policy.settle:
            # Straight after the untroubled call, so that the client's connections are as they were.
            self._late_request(effective[0])
        for number in range(1, min(len(effective), _MOST_DROPS) + 1):
            self._lost_reply(number)
        self._lost_reply_in_an_outage(len(effective))
        self._outage()
        settings = self._experiments.definition.actions[self._operation].settings
        if self._retries and not self._policy.probe and (settings.rejects or settings.unavailable):
            why = (
                "The client retries by itself, so its last try may raise a listed error after its "
                "first has landed. A refused connection did not show that, but a rate limit might."
            )
            self._notes.untested(self._claim("errors"), why, though_held=True)

    def _untroubled(self) -> list[int]:
        with self._trial() as (trial, watch):
            with watch.watching():
                answer = self._experiments.insist(trial, self._operation, watch.look)
            watch.look()
            self._whole = watch.changes
        if answer.returned and watch.effective:
            return watch.effective
        why = "No reply that passed the proxy followed an effect, so there was none to lose."
        if not answer.returned:
            why = f"Through the proxy, the {self._who} raised {answer.error}."
        elif not watch.requests:
            why = f"The {self._who} sent nothing through the proxy."
        if self._operation is DO:
            self._notes.problems.append(f"{why} Point the step's client at the proxy.")
        for name in ("retries", "errors"):
            self._notes.untested(self._claim(name), why)
        return []

    def _lost_reply(self, number: int) -> None:
        with self._trial() as (trial, watch):
            watch.drop_after = number
            answer = self._attempt(trial, watch)
            watch.look()
            if watch.struck_at is None:
                return
            name, retries = self._claim("retries"), watch.requests > watch.struck_at
            self._retries |= retries
            if second := self._second_effect(watch):
                said = f"After a lost reply, the client retried by itself, and {second}."
                self._notes.broken(name, f"{said} Turn its retries off, or send ctx.key.")
                return
            if retries:
                self._notes.held(name, "The client retries by itself, and made no second effect.")
            else:
                self._notes.held(name, "The client does not retry by itself.")
            self._settle(trial, watch, answer, "after a lost reply")

    def _lost_reply_in_an_outage(self, number: int) -> None:
        with self._trial() as (trial, watch):
            with ExitStack() as outage:
                watch.drop_after, watch.outage = number, outage
                answer = self._attempt(trial, watch)
                if watch.struck_at is None:
                    return
                blind = self._policy.probe and trial.probe(self._operation).outcome is None
            watch.look()
            if blind and watch.changes == self._whole:
                said = "When it could not reach the provider, the probe said no to a landed call."
                self._notes.broken(self._claim("probe"), f"{said} Let it raise.")
            self._settle(trial, watch, answer, "after a lost reply and a refused connection")

    def _outage(self) -> None:
        with self._trial() as (trial, watch):
            reads = self._operation is DO and self._experiments.definition.before
            with self._proxy.refuse():
                read = trial.read_before(keep=False) if reads else None
                answer = trial.call(self._operation)
            watch.look()
            if read and read.returned and not trial.is_what_was_read(read.output):
                said = f"With no way to the provider, it read {self._subject.show(read.output)}."
                self._notes.broken("before", f"{said} Let it raise.")
            if answer.returned and not watch.changes:
                trial.forget(self._operation)
                said = f"When its connection was refused, the {self._who} returned all the same."
                self._notes.broken(self._claim(), f"{said} Let it raise.")
            elif not answer.returned and watch.changes:
                trial.done.add(self._operation)
                self._error_followed_effect(watch, answer, "when its connection was refused")

    def _late_request(self, number: int) -> None:
        """The engine repeats an idempotent call while the first request may still be on its way."""
        with self._trial() as (trial, watch):
            # The repeat may wait for this request, as it would for an uncommitted transaction.
            longest = min(self._policy.timeout / 2000, _LONGEST_DELAY)
            watch.hold = number, min(self._policy.settle / 1000, longest)
            with watch.watching():
                try:
                    first = answer = trial.call(self._operation)
                    if watch.held and not first.returned:
                        answer = self._experiments.insist(trial, self._operation, watch.look)
                    overtaken = answer.returned and not watch.release.is_set()
                    watch.look()
                finally:
                    watch.release.set()
                for link in watch.held:
                    link.answered.wait(self._policy.timeout / 1000)
            watch.look()
            if watch.changes:
                trial.done.add(self._operation)
            if watch.held and (second := self._second_effect(watch)):
                said = f"A request was delayed on its way, and a repeat meanwhile {second}."
                self._notes.broken(self._claim("idempotent"), said)
            elif watch.held and overtaken:
                said = "So did a request that arrived after its repeat."
                self._notes.held(self._claim("idempotent"), said)

    def _settle(self, trial: Trial, watch: Watch, answer: Answer, when: str) -> None:
        """Do what the engine would do next, and check each answer that it would rely on."""
        experiments, operation, notes = self._experiments, self._operation, self._notes
        trial.done.add(operation)
        is_whole = watch.changes >= self._whole
        if not answer.returned:
            self._error_followed_effect(watch, answer, when)
        elif not is_whole:
            said = f"It returned {when}, though it had made only part of its effect."
            notes.broken(self._claim(), said)
        notes.held(self._claim("errors"), "No lost reply was taken to mean that nothing happened.")
        repeats_on = self._claim("idempotent") if self._policy.idempotent else None
        if self._policy.probe and is_whole:
            if experiments.probe_finds(trial, operation, answer, when):
                notes.held(self._claim("probe"), "It found a call whose reply was lost.")
        elif self._policy.probe and not answer.returned:
            if (found := trial.probe(operation)).outcome is Outcome.LANDED:
                said = f"Asked {when}, the probe said yes to a call that was only partly made."
                notes.broken(self._claim("probe"), said)
            elif found.outcome is None:
                repeats_on = repeats_on or self._claim("probe")
        if not repeats_on or answer.returned:
            return
        with watch.watching():
            again = experiments.insist(trial, operation, watch.look)
        watch.look()
        what = f"A repeat {when}" if self._policy.idempotent else "The probe said no, so a repeat"
        if second := self._second_effect(watch):
            notes.broken(repeats_on, f"{what} {second}.")
        elif self._policy.idempotent and experiments.repeat_agrees(operation, answer, again, what):
            notes.held(repeats_on, "So did a repeat after a lost reply.")

    def _attempt(self, trial: Trial, watch: Watch) -> Answer:
        with watch.watching():
            for _ in range(TRIES):
                answer = trial.call(self._operation)
                if answer.returned or watch.changes:
                    break
        if watch.changes:
            trial.done.add(self._operation)
        return answer

    def _second_effect(self, watch: Watch) -> str | None:
        if watch.changes <= self._whole or watch.states[-1] == watch.states[self._whole]:
            return None
        change = self._subject.difference(watch.states[0], watch.states[-1])
        return f"made a second effect. In all: {change}"

    def _error_followed_effect(self, watch: Watch, answer: Answer, when: str) -> None:
        start, seen = watch.states[0], watch.states[-1]
        self._experiments.error_followed_effect(self._operation, answer, start, seen, f"{when}, ")

    @contextmanager
    def _trial(self) -> Iterator[tuple[Trial, Watch]]:
        with Trial(self._subject) as trial:
            if not self._experiments.ready(trial, self._operation):
                raise CannotGoOn(
                    f"The {self._who} could be called for some arguments, not for all."
                )
            yield trial, Watch(trial, self._proxy)

    def _claim(self, name: str = "") -> str:
        return claim(self._operation, name)
