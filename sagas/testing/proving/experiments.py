"""The experiments that need no proxy: calling, repeating, probing and undoing."""

import time
from collections.abc import Callable
from typing import Any

from sagas.core.enums import DO, Kind, Operation, Outcome
from sagas.testing.proving.calls import Answer, same
from sagas.testing.proving.proof import Notes
from sagas.testing.proving.subject import CannotGoOn, Subject
from sagas.testing.proving.trials import TRIES, Trial

UNDO, REMEDY = Operation.UNDO, Operation.REMEDY
WHO = {DO: "step", UNDO: "undo", REMEDY: "remedy"}

_NOT_REACHED = "The experiments did not get this far."
_DOCUMENTED = "Only the provider's documentation can tell."


def claim(operation: Operation, name: str = "") -> str:
    """With no name, the claim that the operation has done its work whenever it returns."""
    if operation is DO:
        return name or "effect"
    return f"{operation}.{name}" if name else str(operation)


class Experiments:
    def __init__(self, subject: Subject, notes: Notes) -> None:
        self.subject, self.notes = subject, notes
        self.definition = subject.definition
        self.is_readonly = self.definition.declaration.kind is Kind.READONLY
        self.operations = [each for each in WHO if each in self.definition.actions]

    def list_claims(self, *, has_proxy: bool, unique_args: bool) -> None:
        """Give each claim its place in the proof, as untested until an experiment says more."""
        untested = self.notes.untested
        if self.is_readonly:
            untested("readonly", _NOT_REACHED)
            return
        no_proxy = _NOT_REACHED if has_proxy else "No reply can be lost without a proxy."
        for operation in self.operations:
            policy, settings = self.subject.policy(operation), self.definition.actions[operation]
            made = {
                "": True,
                "before": operation is DO and self.definition.before,
                "marks_call": settings.settings.marks_call,
                "idempotent": policy.idempotent,
                "probe": policy.probe,
                "when_unknown": policy.when_unknown,
            }
            for name in (name for name, is_made in made.items() if is_made):
                untested(claim(operation, name), _NOT_REACHED)
            if operation is DO and (policy.idempotent or policy.probe or UNDO in self.operations):
                why = "You say that no two calls have the same arguments."
                untested("same_args", why if unique_args else _NOT_REACHED)
            if operation is UNDO and not policy.idempotent:
                untested("undo.idempotent", "It is not declared, so the undo is not called twice.")
            untested(claim(operation, "retries"), no_proxy)
            untested(claim(operation, "errors"), no_proxy)
        if any(self.subject.policy(each).idempotent for each in self.operations):
            untested("key_ttl", _DOCUMENTED)
        untested("settle", _DOCUMENTED)

    def require_steady(self, trial: Trial) -> None:
        if (again := trial.look()) != trial.start:
            raise CannotGoOn(
                "observe gave two different answers, with no call in between: "
                f"{self.subject.difference(trial.start, again)}. Leave out what changes by itself."
            )

    def read_only(self, trial: Trial) -> None:
        for _ in range(2):
            answer = trial.call(DO)
            if (seen := trial.look()) != trial.start:
                change = self.subject.difference(trial.start, seen)
                self.notes.broken("readonly", f"The step changed something: {change}.")
                return
            if not answer.returned:
                raise CannotGoOn(f"The step raised {answer.error}.")
        self.notes.held("readonly", "Two calls changed nothing that observe reads.")

    def plain_call(self, trial: Trial, operation: Operation) -> bool:
        """Probe, call, probe and repeat. Returns whether the call could be seen to work."""
        notes, policy, who = self.notes, self.subject.policy(operation), WHO[operation]
        start = trial.look()
        if policy.probe:
            self.probe_too_early(trial, operation, start)
        answer = self.insist(trial, operation)
        if not answer.returned:
            self._failed(operation, answer)
            return False
        if operation is UNDO:
            seen = trial.look_until(operation, lambda seen: seen == trial.start)
        else:
            seen = trial.look_until(operation, lambda seen: seen != start)
        if not self._judge_effect(trial, operation, answer, start, seen):
            return False
        if self.definition.actions[operation].settings.marks_call:
            if answer.marked:
                notes.held(claim(operation, "marks_call"), f"The {who} entered ctx.calling().")
            else:
                said = f"The {who} took effect, and never entered ctx.calling()."
                notes.broken(claim(operation, "marks_call"), said)
        if policy.probe and answer.outcome is Outcome.LANDED:
            if self.probe_finds(trial, operation, answer, "after the call"):
                notes.held(claim(operation, "probe"), "It said no before the call, and yes after.")
            self.require_no_change(trial, claim(operation, "probe"), seen, "The probe")
        if policy.idempotent:
            seen = trial.look()
            again = self.insist(trial, operation)
            name, what = claim(operation, "idempotent"), "A repeat with the same key"
            if (now := trial.look_for_change(operation, seen)) != seen:
                trial.is_doubled = True
                change = self.subject.difference(seen, now)
                notes.broken(name, f"{what} changed something: {change}.")
            elif self.repeat_agrees(operation, answer, again, what):
                notes.held(name, "The same key twice made one effect.")
        return True

    def compensation(self, operation: Operation, beside: Trial) -> bool:
        with Trial(self.subject) as trial:
            other = beside.look()
            works = self.ready(trial, operation) and self.plain_call(trial, operation)
            # `observe` may read only what belongs to the arguments that it is given.
            if works and operation is UNDO and (seen := beside.look()) != other:
                change = self.subject.difference(other, seen)
                self.notes.broken("undo", f"It changed the effect of another call: {change}.")
            return works

    def undo_when_unknown(self) -> None:
        notes, name = self.notes, "undo.when_unknown"
        with Trial(self.subject) as trial:
            self.ready(trial, DO)
            if not self.undoes_when_unknown(trial):
                return
            answer = self.insist(trial, UNDO)
            if self.require_no_change(trial, name, trial.start, "With nothing to undo, the undo"):
                if answer.returned:
                    notes.held(name, "It changed nothing when the step had not run.")
                else:
                    notes.broken(name, f"With nothing to undo, the undo raised {answer.error}.")
        with Trial(self.subject) as trial:
            if not self.ready(trial, UNDO):
                return
            outputs, trial.outputs = trial.outputs, []
            try:
                answer = self.insist(trial, UNDO)
            finally:
                trial.outputs = outputs
            seen = trial.look_until(UNDO, lambda seen: seen == trial.start or not answer.returned)
            if answer.returned and seen == trial.start:
                notes.held(name, "It undid the step without its result.")
                return
            trial.forget(UNDO)
            change = self.subject.difference(trial.start, seen)
            what = f"left this: {change}" if answer.returned else f"raised {answer.error}"
            notes.broken(name, f"Without the result of a step that had landed, the undo {what}.")

    def rejection(self, args: Callable[[], Any], *, has_proxy: bool) -> None:
        notes = self.notes
        with Trial(self.subject, args) as trial:
            if not self.ready(trial, DO, may_be_refused=True):
                return
            answer = self.insist(trial, DO)
            if answer.returned:
                notes.problems.append("The step did not fail with the arguments of rejected.")
                return
            if answer.outcome is Outcome.UNKNOWN:
                notes.problems.append(
                    f"With the arguments of rejected, the step raised {answer.error}. That is not "
                    "listed in rejects, so the engine would leave the call in doubt."
                )
            if trial.look() != trial.start:
                return
            said = f"Nothing had changed when it raised {answer.error}."
            if has_proxy and answer.outcome is not Outcome.UNKNOWN:
                notes.held("errors", said)
            elif answer.outcome is not Outcome.UNKNOWN:
                notes.untested("errors", f"{said} The rest takes a lost reply, so give a proxy.")
            if self.subject.policy(DO).probe and trial.probe(DO).returned:
                notes.broken("probe", "Asked about a call that was refused, the probe said yes.")
            # The engine calls it if the reply that refused the step is lost.
            if self.undoes_when_unknown(trial):
                self.insist(trial, UNDO)
                who = "After a call that was refused, the undo"
                self.require_no_change(trial, "undo.when_unknown", trial.start, who)

    def undoes_when_unknown(self, trial: Trial) -> bool:
        undo = self.definition.declaration.undo
        return bool(undo and undo.when_unknown and trial.no_undo is None)

    def ready(self, trial: Trial, operation: Operation, *, may_be_refused: bool = False) -> bool:
        """Do what comes before the operation in a run. Returns whether it can now be called."""
        if self.definition.before:
            for _ in range(TRIES):
                if (read := trial.read_before()).returned:
                    break
                if may_be_refused and read.outcome is Outcome.REJECTED:
                    return False
            else:
                raise CannotGoOn(f"The before function raised {read.error}.")
            if self.require_no_change(trial, "before", trial.start, "The before function"):
                self.notes.held("before", "It changed nothing.")
        if operation is DO:
            return True
        if not self.takes_effect(trial):
            raise _unseen()
        if not trial.can_call(operation):
            why = "It takes the step's output, and there was none."
            if trial.no_undo is not None:
                why = f"The before function found no undo: {self.subject.shorten(trial.no_undo)}"
            self.notes.untested(claim(operation), why)
        return trial.can_call(operation)

    def insist(
        self, trial: Trial, operation: Operation, look: Callable[[], Any] | None = None
    ) -> Answer:
        """Call the operation, and again after an error if that is safe."""
        look = look or trial.look
        start = look()
        for number in range(TRIES):
            time.sleep(0.1 * number)
            if (answer := trial.call(operation)).returned:
                break
            if not self.subject.policy(operation).idempotent:
                trial.wait_out_doubt(operation, look)
            if (seen := look()) != start:
                trial.done.add(operation)
                self.error_followed_effect(operation, answer, start, seen, "")
                break
            if not trial.may_repeat(operation, answer):
                break
        return answer

    def error_followed_effect(
        self, operation: Operation, answer: Answer, start: Any, seen: Any, when: str
    ) -> None:
        said = f"{when}the {WHO[operation]} raised {answer.error}"
        said, change = said[0].upper() + said[1:], self.subject.difference(start, seen)
        if not answer.marked and self.definition.actions[operation].settings.marks_call:
            said += f" before ctx.calling(), but it had taken effect: {change}."
            self.notes.broken(claim(operation, "marks_call"), said)
        elif answer.believed:
            said += f'. That is declared to mean "did nothing", but it had taken effect: {change}.'
            self.notes.broken(claim(operation, "errors"), said)
        elif answer.outcome is not Outcome.UNKNOWN:
            said = "A listed error followed an effect, which is safe only because of the probe."
            self.notes.held(claim(operation, "errors"), said)

    def probe_finds(self, trial: Trial, operation: Operation, call: Answer, when: str) -> bool:
        found, show = trial.probe_until_landed(operation), self.subject.show
        if found.error:
            what = f"failed with {found.error}"
        elif found.outcome is not Outcome.LANDED:
            settle = self.subject.policy(operation).settle / 1000
            what = f"had still not found it after {settle:g} s, which is its settle time"
        elif operation is DO and call.output and not same(call.output, found.output):
            what = f"gave {show(found.output)}, though the step returned {show(call.output)}"
        else:
            return True
        self.notes.broken(claim(operation, "probe"), f"Asked {when}, the probe {what}.")
        return False

    def repeat_agrees(self, operation: Operation, first: Answer, again: Answer, what: str) -> bool:
        show = self.subject.show
        # Only a step's own output is ever used. With no key_ttl, no repeat is asked for it.
        compares = operation is DO and self.subject.policy(DO).key_ttl and first.output
        if not again.returned:
            said = f"{what} raised {again.error}."
        elif compares and again.outcome is Outcome.LANDED and not same(first.output, again.output):
            said = f"{what} returned {show(again.output)}, and the first call {show(first.output)}."
        else:
            return True
        self.notes.broken(claim(operation, "idempotent"), said)
        return False

    def takes_effect(self, trial: Trial) -> bool:
        if not (answer := self.insist(trial, DO)).returned:
            self._failed(DO, answer)
        return bool(trial.look_until(DO, lambda seen: seen != trial.start) != trial.start)

    def probe_too_early(self, trial: Trial, operation: Operation, start: Any) -> None:
        for _ in range(TRIES):
            if not (answer := trial.probe(operation)).error:
                break
        if answer.outcome is not None:
            what = f"failed with {answer.error}" if answer.error else "said that there was one"
            said = f"Asked before any call with its key, the probe {what}."
            self.notes.broken(claim(operation, "probe"), said)
        self.require_no_change(trial, claim(operation, "probe"), start, "The probe")

    def _judge_effect(
        self, trial: Trial, operation: Operation, answer: Answer, start: Any, seen: Any
    ) -> bool:
        notes, name, difference = self.notes, claim(operation), self.subject.difference
        if answer.error:
            notes.broken(name, f"Its output can't be stored: {answer.error}.")
        is_right = seen == trial.start if operation is UNDO else seen != start
        if is_right and operation is UNDO:
            notes.held(name, "It restored what observe had read.")
        elif is_right:
            notes.held(name, f"It took effect: {difference(start, seen)}.")
        elif answer.outcome is Outcome.ACCEPTED:
            said = f"The {WHO[operation]} returned Accepted(), and had not taken effect in time."
            raise CannotGoOn(f"{said} Make the sandbox finish its work at once.")
        elif operation is UNDO:
            change = difference(trial.start, seen)
            notes.broken(name, f"It did not restore what was there before the step: {change}.")
        elif operation is REMEDY:
            notes.problems.append(
                "The remedy returned, and observe saw no change. It must read that."
            )
        else:
            raise _unseen()
        return bool(seen != start)

    def _failed(self, operation: Operation, answer: Answer) -> None:
        if operation is DO:
            raise CannotGoOn(f"The step raised {answer.error}.")
        if operation is REMEDY and UNDO in self.operations:
            # It is for an effect that the provider refuses to undo, which this one is not.
            self.notes.untested("remedy", f"While the undo was possible, it raised {answer.error}.")
        else:
            self.notes.broken(claim(operation), f"It raised {answer.error}.")

    def require_no_change(self, trial: Trial, name: str, start: Any, who: str) -> bool:
        if (seen := trial.look()) != start:
            change = self.subject.difference(start, seen)
            self.notes.broken(name, f"{who} changed something: {change}.")
        return bool(seen == start)


def _unseen() -> CannotGoOn:
    return CannotGoOn(
        "The step returned, and observe saw no change. Either the step did nothing, or observe "
        "does not read what it changes, or it is given the same key or arguments each time."
    )
