"""Calls a step's functions as a worker does: with stored arguments, real keys and timeouts."""

import secrets
import time
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from datetime import UTC, datetime, timedelta
from functools import partial
from typing import Any, NamedTuple

import msgspec

from sagas.core.context import (
    Accepted,
    Before,
    CallState,
    Ctx,
    Landed,
    NotLanded,
    Rejected,
    Unavailable,
    Unreadable,
)
from sagas.core.enums import DO, Operation, Outcome
from sagas.core.errors import InvalidInput
from sagas.core.ids import idempotency_key, new_run_id
from sagas.core.notes import plain
from sagas.engine.background_work import BackgroundWork, collecting
from sagas.engine.call import secrets_in
from sagas.engine.timeouts import StepTimeout, call_within, wait_out
from sagas.engine.unawaited import call_fully
from sagas.testing.proving.subject import Subject


class Answer(NamedTuple):
    """What a call, a probe or a read came to."""

    outcome: Outcome | None
    """`None` is a probe's `NotLanded`."""
    output: bytes | None = None
    error: str = ""
    """What was raised, or why the output can't be stored."""
    believed: bool = False
    """The engine would take the error to mean that nothing happened, and ask no probe."""
    marked: bool = True
    unsent: bool = False
    """The proxy shows that no request of this attempt went out."""

    @property
    def returned(self) -> bool:
        return self.outcome in (Outcome.LANDED, Outcome.ACCEPTED)


class Calls:
    """One use of the step, in a run that exists nowhere else."""

    def __init__(
        self,
        subject: Subject,
        args: Callable[[], Any] | None = None,
        *,
        args_of: "Calls | None" = None,
        run_of: "Calls | None" = None,
    ) -> None:
        self._subject, self._definition = subject, subject.definition
        name, make = ("rejected", args) if args else ("args", subject.args)
        self._args: bytes = args_of._args if args_of else subject.ask(name, make, self._store)
        subject.secrets += secrets_in(self._args)
        run_id = new_run_id(int(time.time() * 1000), secrets.token_bytes(9))
        self._run_id: str = run_of._run_id if run_of else run_id
        self._step_id = f"{subject.definition.name}[1]" if run_of else subject.definition.name
        self._attempts, self._generations = Counter[Operation](), Counter[Operation]()
        self._before: bytes | None = None
        self.no_undo: str | None = None
        self.outputs: list[bytes] = []
        """Each different output that the step has given."""
        self.done: set[Operation] = set()
        """The operations that have returned, or are known to have changed something."""

    def read_before(self, *, keep: bool = True) -> Answer:
        reader = self._definition.reader(self._args)
        try:
            value = self._invoke(reader.function, DO, CallState(), reader.is_async)
            found = value if isinstance(value, Before) else Before(value)
            state = reader.record(found.state)
        except (Exception, StepTimeout) as error:
            return Answer(self._definition.classify(DO, error), error=self._subject.describe(error))
        self._subject.secrets += secrets_in(state)
        if keep:
            self._before, self.no_undo = state, found.no_undo
        return Answer(Outcome.LANDED, state)

    def is_what_was_read(self, state: bytes | None) -> bool:
        return same(state, self._before)

    def can_call(self, operation: Operation) -> bool:
        policy = self._subject.policy(operation)
        if operation is Operation.UNDO and self.no_undo is not None:
            return False
        return bool(self.outputs) or policy.when_unknown or not policy.takes_result

    def _attempt(self, operation: Operation) -> Answer:
        definition, policy = self._definition, self._subject.policy(operation)
        self._attempts[operation] += 1
        self._subject.calls += 1
        result = self.outputs[0] if self.outputs else None
        function = definition.bind(operation, False, self._args, result, self._before)
        live, background = CallState(), BackgroundWork()
        ends_at = time.monotonic() + policy.timeout / 1000
        try:
            with collecting(background):
                value = self._invoke(
                    function, operation, live, definition.is_async(operation, False)
                )
            if isinstance(value, Accepted) and not policy.accepts:
                raise TypeError("it returned Accepted(), so it must be declared with accepts=")
        except (Exception, StepTimeout) as error:
            text = self._subject.describe(error)
            if wait_out(background, error, ends_at) or live.effects:
                return Answer(Outcome.UNKNOWN, error=text)
            outcome = definition.classify(operation, error)
            if isinstance(error, Exception) and not live.close():
                outcome = Outcome.UNAVAILABLE if outcome is Outcome.UNKNOWN else outcome
                return Answer(outcome, error=text, believed=True, marked=False)
            is_final = not policy.probe or isinstance(error, Rejected | Unavailable)
            return Answer(outcome, error=text, believed=is_final and outcome is not Outcome.UNKNOWN)
        finally:
            background.close()
        self.done.add(operation)
        if isinstance(value, Accepted):
            return self._await_answer(operation)._replace(marked=live.began)
        return self._landed(operation, value)._replace(marked=live.began)

    def probe(self, operation: Operation) -> Answer:
        # A probe always follows an attempt, if only one whose worker died before it began.
        self._attempts[operation] = self._attempts[operation] or 1
        result = self.outputs[0] if self.outputs else None
        function = self._definition.bind(operation, True, self._args, result, self._before)
        try:
            is_async = self._definition.is_async(operation, True)
            value = self._invoke(function, operation, CallState(), is_async)
            if not isinstance(value, Landed | NotLanded | Accepted):
                kind = type(value).__name__
                raise TypeError(f"a probe returns Landed(...) or NotLanded(), not a {kind}")
        except (Exception, StepTimeout) as error:
            return Answer(Outcome.UNKNOWN, error=self._subject.describe(error))
        if isinstance(value, Landed):
            return self._landed(operation, value.output, is_own=False)
        return Answer(Outcome.ACCEPTED if isinstance(value, Accepted) else None)

    def probe_until_landed(self, operation: Operation, seconds: float | None = None) -> Answer:
        """The engine believes no other answer until `settle` has passed, so neither does this."""
        settle = self._subject.policy(operation).settle / 1000
        for _ in paced(settle if seconds is None else seconds):
            if (answer := self.probe(operation)).outcome is Outcome.LANDED:
                break
        if operation is DO and answer.output and not self.outputs:
            self.outputs.append(answer.output)
        return answer

    def forget(self, operation: Operation) -> None:
        """It returned and did not do its work. If the clean-up needs it, that uses a new key."""
        self.done.discard(operation)
        self._generations[operation] += operation is not DO

    def _await_answer(self, operation: Operation) -> Answer:
        policy = self._subject.policy(operation)
        if policy.probe:
            answer = self.probe_until_landed(operation, policy.timeout / 1000)
            if answer.outcome is Outcome.LANDED:
                return answer
        return Answer(Outcome.ACCEPTED)

    def _landed(self, operation: Operation, value: object, *, is_own: bool = True) -> Answer:
        try:
            if isinstance(value, Unreadable):
                raise InvalidInput(value.why)
            output = self._definition.record_output(operation, value)
        except InvalidInput as error:
            return Answer(Outcome.LANDED, error=self._subject.describe(error))
        self._subject.secrets += secrets_in(output)
        if is_own and operation is DO:
            self._subject.outputs.add(output)
            if not any(same(output, each) for each in self.outputs):
                self.outputs.append(output)
        return Answer(Outcome.LANDED, output)

    def _invoke(
        self, function: Callable[[Ctx], Any], operation: Operation, live: CallState, is_async: bool
    ) -> Any:
        seconds = self._subject.policy(operation).timeout / 1000
        live.factories = self._subject.factories
        ctx = Ctx(
            key=self._key(operation),
            run_id=self._run_id,
            step_id=self._step_id,
            attempt=self._attempts[operation] or 1,
            deadline=datetime.now(UTC) + timedelta(seconds=seconds),
            do_key=None if operation is DO else self._key(DO),
            meta=dict(self._subject.meta),
            _call=live,
        )
        return call_within(partial(call_fully, function, ctx), seconds, is_async)

    def _key(self, operation: Operation) -> str:
        generation = self._generations[operation]
        return idempotency_key("prove", self._run_id, self._step_id, operation, generation)

    def _store(self, values: object) -> bytes:
        definition = self._definition
        if not isinstance(values, Mapping):
            raise InvalidInput(f"it must return a dict, not a {type(values).__name__}")
        for name in values.keys() - definition.parameters.keys():
            known = ", ".join(definition.parameters) or "none"
            raise InvalidInput(f'the step takes no argument "{name}". It takes: {known}')
        return definition.record_args(msgspec.json.decode(definition.given_args(values)))


def same(one: bytes | None, other: bytes | None) -> bool:
    """Whether two stored values hold the same data."""
    first, second = (plain(msgspec.json.decode(each or b"null")) for each in (one, other))
    return bool(first == second)


def paced(seconds: float) -> Iterator[None]:
    """Yield at once, then ever less often, and for the last time after `seconds`."""
    ends_at, pause = time.monotonic() + seconds, 0.02
    while True:
        is_last = time.monotonic() >= ends_at
        yield
        if is_last:
            return
        time.sleep(max(min(pause, ends_at - time.monotonic()), 0))
        pause = min(2 * pause, 1.0)
