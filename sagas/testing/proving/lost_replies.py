"""The experiments that need a proxy: losing a reply, refusing a connection, delaying a request.

The proxy can't read the protocol, so `observe` is called as each reply passes. That shows which
reply brings news of an effect, and how many changes one untroubled call makes. A call that makes
more than that has taken effect twice.
"""

import socket
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import Any

from sagas.core.enums import DO, Operation, Outcome
from sagas.testing.proving.calls import Answer
from sagas.testing.proving.experiments import WHO, Experiments, claim
from sagas.testing.proving.subject import CannotGoOn
from sagas.testing.proving.trials import TRIES, Trial
from sagas.testing.proxy import Link, Proxy, hang_up, read_until_silent

_LONGEST_DELAY = 5.0
_MOST_DROPS = 4
_OWN_CONNECTION = "Have observe open a connection of its own."
_BETWEEN = "after an outage that began between two of its requests"
_WITH_THE_NEXT = getattr(socket, "MSG_MORE", 0)


class Watch:
    """The proxy's script for one trial."""

    def __init__(self, trial: Trial, proxy: Proxy) -> None:
        self.trial, self._proxy = trial, proxy
        self.states: list[Any] = [trial.look()]
        """Each different thing that has been observed, in order."""
        self.requests = 0
        self.effective: list[int] = []
        """The number of each request whose reply followed a change."""
        self.drop_after: int | None = None
        """The number of the change whose reply is to be lost."""
        self.outage: ExitStack | None = None
        """If it is set, connections are refused from the lost reply until this is closed."""
        self.silence: float | None = None
        """For how long at most the client is left waiting for that reply."""
        self.delivers = False
        """The outage begins just after that reply, which is not lost."""
        self.hold: tuple[int, float] | None = None
        """The number of the request to delay, and for how long at most."""
        self.struck_at: int | None = None
        """How many requests there had been when the fault happened."""
        self.failure: CannotGoOn | None = None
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
            data += read_until_silent(link.client)
            self.struck_at, link.held = self.requests, True
            self.held.append(link)
            hang_up(link.client)
            self.release.wait(self.hold[1])
            self.release.set()
        return data

    def on_reply(self, link: Link, data: bytes) -> bool:
        if not self._looking.acquire(blocking=False):
            return True
        try:
            if self._note():
                self.effective.append(self.requests)
            if self.changes != self.drop_after or self.struck_at is not None:
                return True
            self.struck_at = self.requests
        except CannotGoOn as failure:
            self.failure = failure
            return True
        finally:
            self._looking.release()
        if self.silence is not None:
            self.release.wait(self.silence)
            self.release.set()
        if self.outage:
            # This link is left out of the cut, since its reply may be yet to be sent.
            self._proxy._links.discard(link)
            self.outage.enter_context(self._proxy.refuse())
        if self.delivers:
            # The reply waits for the hang-up, so the client's next request must connect anew.
            with suppress(OSError):
                link.client.sendall(data + read_until_silent(link.server), _WITH_THE_NEXT)
        return False

    def _note(self) -> bool:
        if changed := (seen := self.trial.look()) != self.states[-1]:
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
        self._requests = 0
        """How many requests it sends."""
        self._retries = False

    def run(self, patience: float) -> None:
        if not (effective := self._untroubled()):
            return
        if self._policy.idempotent and self._policy.settle:
            # Straight after the untroubled call, so that the client's connections are as they were.
            self._late_request(effective[0])
        for number, request in enumerate(effective[:_MOST_DROPS], 1):
            self._lost_reply(number)
            if request < self._requests:
                self._outage_after(number, delivers=True)
        self._outage_after(len(effective), delivers=False)
        self._outage()
        self._silence(len(effective), patience)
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
            self._whole, self._requests = watch.changes, watch.requests
        if answer.returned and watch.effective:
            return watch.effective
        if watch.failure:
            raise CannotGoOn(f"Called from the proxy's thread, {watch.failure} {_OWN_CONNECTION}")
        why = "No reply that passed the proxy followed an effect, so there was none to lose."
        if not answer.returned:
            why = f"Through the proxy, the {self._who} raised {answer.error}."
            if lag := self._subject.lag:
                why += (
                    f" Each reply waits {lag:.1f} s for observe, which lags. Allow the client that."
                )
            elif watch.requests:
                why += f" It may have waited for observe. {_OWN_CONNECTION}"
        elif not watch.requests:
            why = f"The {self._who} sent nothing through the proxy. Point its client at the proxy."
        if self._operation is DO:
            self._notes.problems.append(why)
        for name in ("retries", "errors"):
            self._notes.untested(self._claim(name), why)
        return []

    def _lost_reply(self, number: int) -> None:
        with self._trial() as (trial, watch):
            watch.drop_after = number
            answer = self._attempt(trial, watch)
            self._after_loss(trial, watch, answer, "a lost reply")

    def _silence(self, number: int, patience: float) -> None:
        """Clients raise other errors, and retry by other rules, when they time out."""
        if not patience:
            self._notes.untested(self._claim("timeouts"), "With no patience, no reply is withheld.")
            return
        with self._trial() as (trial, watch):
            # Outside the main thread, nothing interrupts a client that has no timeout.
            watch.drop_after, watch.silence = number, min(patience, self._policy.timeout / 1000 + 1)
            try:
                answer = self._attempt(trial, watch)
                gave_up = not watch.release.is_set()
            finally:
                watch.release.set()
            self._after_loss(trial, watch, answer, "a timeout" if gave_up else "a lost reply")
            if not gave_up:
                why = f"The client was still waiting for its reply after {watch.silence:g} s."
                self._notes.untested(self._claim("timeouts"), why)

    def _after_loss(self, trial: Trial, watch: Watch, answer: Answer, loss: str) -> None:
        watch.look()
        if watch.struck_at is None:
            return
        name, retries = self._claim("retries"), watch.requests > watch.struck_at
        self._retries |= retries
        if second := self._second_effect(watch):
            said = f"After {loss}, the client retried by itself, and {second}."
            self._notes.broken(name, f"{said} Turn its retries off, or send ctx.key.")
            return
        did = "retried by itself, with no second effect" if retries else "did not retry by itself"
        self._notes.held(name, f"After {loss}, the client {did}.")
        self._settle(trial, watch, answer, f"after {loss}")

    def _outage_after(self, number: int, *, delivers: bool) -> None:
        with self._trial() as (trial, watch):
            with ExitStack() as outage:
                watch.drop_after, watch.outage, watch.delivers = number, outage, delivers
                answer = self._attempt(trial, watch)
                if watch.struck_at is None:
                    return
                blind = self._policy.probe and trial.probe(self._operation).outcome is None
            watch.look()
            if blind and watch.changes == self._whole:
                said = "When it could not reach the provider, the probe said no to a landed call."
                self._notes.broken(self._claim("probe"), f"{said} Let it raise.")
            when = "after a lost reply and a refused connection"
            self._settle(trial, watch, answer, _BETWEEN if delivers else when)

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
                    answer = trial.call(self._operation)
                    if watch.held and not answer.returned:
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
                if watch.changes or not trial.may_repeat(self._operation, answer):
                    break
        if watch.changes:
            trial.done.add(self._operation)
        return answer

    def _second_effect(self, watch: Watch) -> str | None:
        if watch.changes <= self._whole or watch.states[-1] == watch.states[self._whole]:
            return None
        watch.trial.is_doubled = True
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
