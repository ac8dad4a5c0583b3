"""A trial: one use of the step, what is observed of it, and the cleaning up after it."""

import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

import msgspec

from sagas.core.enums import DO, Kind, Operation, Outcome
from sagas.testing.proving.calls import Answer, Calls, paced
from sagas.testing.proving.observations import snapshot
from sagas.testing.proving.subject import CannotGoOn, Subject

TRIES = 3
"""For a call that the experiment does not hinder. The one before may have cut its connection."""
_LONGEST_DOUBT = 10.0


class Trial(Calls):
    """Use it in `with`, which takes back whatever it can of what was done."""

    def __init__(
        self,
        subject: Subject,
        args: Callable[[], Any] | None = None,
        *,
        args_of: "Trial | None" = None,
        run_of: "Trial | None" = None,
    ) -> None:
        super().__init__(subject, args, args_of=args_of, run_of=run_of)
        self.is_doubled = False
        """A second effect has been observed, so each output may stand for one."""
        self._doubted: dict[Operation, tuple[float, Any]] = {}
        """The operations that may yet land: until when, and what was observed before them."""
        self._spent: set[Operation] = set()
        """Those that are not idempotent, and may have landed where `observe` does not read."""
        self._seen: Any = None
        self.trusts_undo = False
        """An undo that changes anything counts as whole, since other trials have changed things."""
        self.start = self.look()

    def __enter__(self) -> "Trial":
        return self

    def __exit__(self, *_: object) -> None:
        clean = False
        try:
            with suppress(CannotGoOn):
                clean = self._clean_up()
        finally:
            if not clean:
                self._subject.left.append(self._describe())

    def look(self) -> Any:
        subject, codecs = self._subject, self._definition.codecs
        values = msgspec.json.decode(self._args, type=dict[str, msgspec.Raw])
        named = {n: codecs[n].from_json(bytes(values[n])) for n in subject.observed_args}
        time.sleep(subject.lag)
        observe = partial(subject.ask, "observe", partial(subject.observe, **named), snapshot)
        for _ in range(TRIES - 1):
            with suppress(CannotGoOn):
                self._seen = observe()
                return self._seen
        self._seen = observe()
        return self._seen

    def look_until(self, operation: Operation, wanted: Callable[[Any], bool]) -> Any:
        """A call may land until `settle` after it has returned, and that is how long this waits."""
        subject, began = self._subject, time.monotonic()
        settle = subject.policy(operation).settle / 1000
        for is_late, _ in enumerate(paced(settle)):
            if wanted(seen := self.look()):
                if is_late:
                    subject.lag = max(subject.lag, min(2 * (time.monotonic() - began), settle))
                break
        return seen

    def look_for_change(self, operation: Operation, seen: Any) -> Any:
        """If `observe` is known to lag, it gets the whole `settle` to show that nothing changed."""
        settle = min(self._subject.policy(operation).settle / 1000, _LONGEST_DOUBT)
        for _ in paced(settle if self._subject.lag else 0):
            if (now := self.look()) != seen:
                break
        return now

    def call(self, operation: Operation) -> Answer:
        """Make one attempt. An undo or a remedy is given the step's first output, if any."""
        subject, before, requests = self._subject, self._seen, self._subject.requests()
        answer = self._attempt(operation)
        has_sent = subject.requests() > requests
        if answer.returned and has_sent:
            subject.proxied.add(operation)
        elif not answer.returned and not has_sent and operation in subject.proxied:
            return answer._replace(unsent=True)
        elif not answer.returned and answer.marked and answer.outcome is not Outcome.REJECTED:
            if not (answer.believed or subject.policy(operation).idempotent):
                self._spent.add(operation)
            quiet_at = time.monotonic() + subject.policy(operation).settle / 1000
            self._doubted[operation] = quiet_at, self._doubted.get(operation, (0, before))[1]
        return answer

    def wait_out_doubt(self, operation: Operation, look: Callable[[], Any]) -> None:
        """Watch for a failed call to land after all, until its `settle` is over or for a while."""
        if operation not in self._doubted:
            return
        quiet_at, before = self._doubted[operation]
        for _ in paced(min(quiet_at - time.monotonic(), _LONGEST_DOUBT)):
            is_quiet = time.monotonic() >= quiet_at
            if operation in self.done or look() != before:
                self.done.add(operation)
                break
        if is_quiet or operation in self.done:
            del self._doubted[operation]

    def may_repeat(self, operation: Operation, answer: Answer) -> bool:
        """Whether another attempt is safe and could help, after one that changed nothing."""
        if answer.returned or answer.outcome is Outcome.REJECTED:
            return False
        did_nothing = answer.unsent or (answer.believed and operation not in self._doubted)
        return did_nothing or self._subject.policy(operation).idempotent

    def _clean_up(self) -> bool:
        """Undo the step, or else remedy it. Returns whether nothing is left."""
        declaration = self._definition.declaration
        for operation in list(self._doubted):
            self.wait_out_doubt(operation, self.look)
        if self._doubted:
            return False
        if not self._attempts or (not self.done and self._is_as_it_was()):
            return True
        if declaration.kind is Kind.READONLY or DO not in self.done | self._attempts.keys():
            return self._is_as_it_was()
        ways = [each for each in self._definition.actions if each is not DO and self.can_call(each)]
        if not ways:
            return False
        way = min(ways, key=lambda each: each is not Operation.UNDO)
        if self.trusts_undo and Operation.UNDO in self.done:
            return True
        # An `observe` that has failed is no reason to leave the effect.
        with suppress(CannotGoOn):
            self.look()
        stood = self._seen
        if (self.done | self._spent) <= {DO}:
            self._compensate(way)
        # A step that was not idempotent after all has an effect for each of its outputs.
        while self.is_doubled and len(self.outputs) > 1 and self._subject.policy(way).takes_result:
            del self.outputs[0]
            self.done.discard(way)
            self._generations[way] += 1
            self._compensate(way)
        if Operation.UNDO not in self.done:
            return False
        return bool(self.look() != stood) if self.trusts_undo else self._is_as_it_was()

    def _compensate(self, operation: Operation) -> None:
        for _ in range(TRIES):
            answer = self.call(operation)
            if not self._subject.policy(operation).idempotent:
                self.wait_out_doubt(operation, self.look)
            if operation in self.done or not self.may_repeat(operation, answer):
                return

    def _is_as_it_was(self) -> bool:
        return bool(self.look() == self.start)

    def _describe(self) -> str:
        show = self._subject.show
        said = f"the call with the key {self._key(DO)} and the arguments {show(self._args)}"
        if Operation.UNDO in self.done and self._seen != self.start:
            change = self._subject.difference(self.start, self._seen)
            return f"{said}. Its undo ran, and this has changed since before it: {change}."
        said += f", which returned {show(self.outputs[0])}" if self.outputs else ""
        if self._doubted:
            return f"{said}. An attempt failed, and may still land."
        return said + (". Its remedy ran." if Operation.REMEDY in self.done else ".")
