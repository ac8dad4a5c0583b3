"""A trial: one set of fresh arguments, the calls made with them, and the cleaning up after those.

Functions are called as a worker calls them, with stored arguments, real keys and their timeouts.
"""

import inspect
import secrets
import time
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from functools import partial
from typing import Any, NamedTuple, TypeVar

import msgspec

from sagas.authoring.definition import Definition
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
from sagas.core.enums import DO, Kind, Operation, Outcome
from sagas.core.errors import InvalidInput
from sagas.core.ids import idempotency_key, new_run_id
from sagas.core.notes import plain
from sagas.core.plan import Policy
from sagas.core.secrets import masked, scrub
from sagas.engine.background_work import BackgroundWork, collecting
from sagas.engine.call import describe_error, secrets_in
from sagas.engine.masking import Masking
from sagas.engine.timeouts import StepTimeout, call_within, run_async, wait_out
from sagas.engine.unawaited import call_fully
from sagas.testing.proving.observations import difference, snapshot
from sagas.testing.proxy import Proxy

T = TypeVar("T")

TRIES = 3
"""For a call that the experiment does not hinder. The one before may have cut its connection."""
_MOST_SHOWN = 300
_LONGEST_DOUBT = 10.0


class CannotGoOn(Exception):
    """The user's own set-up has failed, so no further experiment would mean anything."""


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


@dataclass
class Subject:
    """The step that is being proved, and all that the user gave with it."""

    definition: Definition
    args: Callable[[], Any]
    observe: Callable[..., Any]
    observed_args: list[str]
    factories: Mapping[Any, Callable[..., Any]]
    meta: Mapping[str, str]
    proxy: Proxy | None
    proxied: set[Operation] = field(default_factory=set)
    """The operations whose requests have been seen to pass the proxy."""
    lag: float = 0.0
    """How long to wait for `observe` to catch up with a call."""
    calls: int = 0
    left: list[str] = field(default_factory=list)
    secrets: list[Any] = field(default_factory=list)

    def policy(self, operation: Operation) -> Policy:
        return self.definition.declaration.policy(operation)

    def requests(self) -> int:
        return len(self.proxy._requests) if self.proxy else 0

    def shorten(self, text: str) -> str:
        text = scrub(text, self.secrets)
        return text if len(text) <= _MOST_SHOWN else f"{text[:_MOST_SHOWN]}…"

    def describe(self, error: BaseException) -> str:
        secret_output = bool(self.definition.declaration.secret_output)
        masking = Masking(error, self.secrets, secret_output=secret_output)
        return self.shorten(masking.mask(describe_error(error))).rstrip(".")

    def show(self, stored: bytes | None) -> str:
        value = plain(masked(msgspec.json.decode(stored or b"null")))
        return self.shorten(msgspec.json.encode(value).decode())

    def difference(self, old: Any, new: Any) -> str:
        if self.definition.declaration.secret_output:
            # After a lost reply, the provider holds a secret that no mask here has seen.
            return "(not shown, since the step handles a secret output or state)"
        return self.shorten(difference(old, new))

    def ask(self, name: str, function: Callable[[], Any], read: Callable[[Any], T]) -> T:
        """Call one of the user's own functions, which may be async."""
        try:
            value = function()
            return read(run_async(lambda: value) if inspect.iscoroutine(value) else value)
        except Exception as error:
            raise CannotGoOn(f"{name} failed: {self.describe(error)}.") from error


class Trial:
    """Use it in `with`, which takes back whatever it can of what was done."""

    def __init__(
        self,
        subject: Subject,
        args: Callable[[], Any] | None = None,
        *,
        args_of: "Trial | None" = None,
        run_of: "Trial | None" = None,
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
        """Each output that the step has given. More than one shows a second effect."""
        self.done: set[Operation] = set()
        """The operations that have returned, or are known to have changed something."""
        self._doubted: dict[Operation, tuple[float, Any]] = {}
        """The operations that may yet land: until when, and what was observed before them."""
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
        subject, values = (
            self._subject,
            msgspec.json.decode(self._args, type=dict[str, msgspec.Raw]),
        )
        codecs = self._definition.codecs
        named = {n: codecs[n].from_json(bytes(values[n])) for n in subject.observed_args}
        time.sleep(subject.lag)
        observe = partial(subject.ask, "observe", partial(subject.observe, **named), snapshot)
        for _ in range(TRIES - 1):
            with suppress(CannotGoOn):
                self._seen = observe()
                return self._seen
        self._seen = observe()
        return self._seen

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
            quiet_at = time.monotonic() + subject.policy(operation).settle / 1000
            self._doubted[operation] = quiet_at, self._doubted.get(operation, (0, before))[1]
        return answer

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
            return self._landed(operation, value.output, is_proof=False)
        return Answer(Outcome.ACCEPTED if isinstance(value, Accepted) else None)

    def probe_until_landed(self, operation: Operation, seconds: float | None = None) -> Answer:
        """The engine believes no other answer until `settle` has passed, so neither does this."""
        for _ in paced(
            self._subject.policy(operation).settle / 1000 if seconds is None else seconds
        ):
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

    def _landed(self, operation: Operation, value: object, *, is_proof: bool = True) -> Answer:
        try:
            if isinstance(value, Unreadable):
                raise InvalidInput(value.why)
            output = self._definition.record_output(operation, value)
        except InvalidInput as error:
            return Answer(Outcome.LANDED, error=self._subject.describe(error))
        self._subject.secrets += secrets_in(output)
        if is_proof and operation is DO and not any(same(output, o) for o in self.outputs):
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
        if self.done <= {DO}:
            self._compensate(way)
        # A step that was not idempotent after all has an effect for each of its outputs.
        while len(self.outputs) > 1 and self._subject.policy(way).takes_result:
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
