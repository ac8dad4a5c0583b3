"""One call to a step: checking its code and arguments, making it, and naming its outcome."""

import logging
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from functools import partial
from typing import Any, NamedTuple

import msgspec
from msgspec.structs import replace

from sagas.core.commands import (
    ClaimCall,
    NeedsApproval,
    Reading,
    ReportCall,
    ReportProbe,
    ReportTurn,
    Slot,
)
from sagas.core.context import (
    Accepted,
    CallState,
    Ctx,
    Landed,
    NotLanded,
    Rejected,
    Unavailable,
    Unknown,
    Unreadable,
    to_milliseconds,
)
from sagas.core.enums import DO, READONLY, Answer, Kind, Operation, Outcome
from sagas.core.errors import InvalidInput, InvalidPlan, SagaError
from sagas.core.ids import idempotency_key
from sagas.core.journal import Payload, payload_text
from sagas.core.messages import CallMessage, is_pulled
from sagas.core.nodes import PROPOSAL, references
from sagas.core.notes import Picked, plain
from sagas.core.plan import Declaration, Policy, RunPlan
from sagas.core.positions import split
from sagas.core.readings import decode_reading
from sagas.core.references import Sources
from sagas.core.secrets import OPEN, contents, masked, may_hold_secret
from sagas.core.state import NotLoaded, Ref, State
from sagas.engine.background_work import BackgroundWork, collecting
from sagas.engine.engine import Engine
from sagas.engine.masking import Masking, masking_for
from sagas.engine.ports import StepCode
from sagas.engine.snapshot import Snapshot
from sagas.engine.telemetry import log_error
from sagas.engine.timeouts import wait_out
from sagas.engine.unawaited import NeverAwaited, call_fully, find_unawaited

log = logging.getLogger("sagas")

_BLIND_PROBE = (
    "its probe found nothing, which is not believed: the step was made idempotent after this run "
    "began, so the probe may look for a key that the call never sent"
)
_STILL_ACCEPTED = "its probe says that the provider is still at work, later than accepts= allows"

Invoke = Callable[[Callable[[], Any], float, bool], Any]
"""Calls a function, given its timeout in seconds and whether it is async."""


class TakenReading(NamedTuple):
    """The provider's state as this worker has just read it."""

    reading: Reading
    payload: Payload
    at: float
    """When the read ended, by the monotonic clock."""


class PreparedCall(NamedTuple):
    """A step's function, bound to its arguments."""

    function: Callable[[Ctx], Any]
    new_args: Payload | None
    """The arguments to record with the claim, unless an earlier claim has recorded them."""
    ask: NeedsApproval | None
    secrets: list[Any]
    """The secrets that the function is given, to be masked in its errors."""
    shown: str | None
    """An undo's or remedy's arguments, if the debug log wants them."""
    unread: bytes | None = None
    """The arguments, if the state before the call is to be read before it is claimed."""
    read: TakenReading | None = None


NOTHING_TO_BIND = PreparedCall(lambda _: None, None, None, [], None)
"""For a workflow's function or a child's news. Those read their own values."""


class WantedCall(NamedTuple):
    """A call that this worker is ready to make, once its claim is committed."""

    message: CallMessage
    task: str
    code: StepCode
    prepared: PreparedCall

    def claim(self, worker: str) -> tuple[ClaimCall, list[Payload]]:
        args, ask, read = self.prepared.new_args, self.prepared.ask, self.prepared.read
        assert read or not self.prepared.unread
        claim = ClaimCall(self.message.slot, worker, self.task, args.ref if args else None, ask)
        payloads = [args] if args else []
        if read:
            return replace(claim, reading=read.reading), [*payloads, read.payload]
        return claim, payloads


class ClaimedCall(NamedTuple):
    """A claim that this worker holds."""

    snapshot: Snapshot
    """The run as the claim left it, and as of the claim's time."""
    message: CallMessage
    slot: Slot
    task: str
    code: StepCode
    prepared: PreparedCall


class CallResult(NamedTuple):
    """What a call came to, ready to be reported."""

    command: ReportCall | ReportProbe | ReportTurn
    payloads: list[Payload]
    error: BaseException | None = None
    """Its text may hold a secret, so only `note` and `traceback` are fit to be shown."""
    note: str | None = None
    traceback: str | None = None

    @property
    def word(self) -> str:
        command = self.command
        if isinstance(command, ReportTurn):
            ending = "rejected" if command.gave_up else "returned" if command.result else "waiting"
            return "error" if command.stuck else ending
        if isinstance(command, ReportCall) and command.broken:
            return "error"
        return str(command.outcome if isinstance(command, ReportCall) else command.answer)


def difference(planned: Declaration, actual: Declaration, slot: Slot) -> str | None:
    """How a worker's step falls short of what the plan relies on.

    It may promise more. The run goes by its plan, so its calls keep the terms that they began with.
    """
    if planned == actual and not slot.probe and getattr(actual, slot.operation):
        return None
    if planned.kind not in (actual.kind, Kind.UNDECLARED) and (
        (planned.kind, actual.kind) != (Kind.IRREVERSIBLE, Kind.COMPENSABLE)
    ):
        return f"declares it {actual.kind}, and the plan {planned.kind}"
    if planned.undo and actual.undo and planned.undo.when_unknown > actual.undo.when_unknown:
        return "declares its undo's when_unknown differently from the plan"
    for operation in (Operation.DO, Operation.UNDO, slot.operation):
        wanted, found = getattr(planned, operation), getattr(actual, operation)
        if wanted and not found:
            return f"has no {operation} for it"
        if wanted and wanted.idempotent > found.idempotent:
            return f"declares its {operation} idempotent=False, unlike the plan"
    if actual.policy(slot.operation).accepts and not planned.policy(slot.operation).accepts:
        return f"declares its {slot.operation} with accepts=, unlike the plan"
    if planned.before and not (actual.before or slot.probe) and slot.operation is Operation.DO:
        return "has no before function for it"
    if slot.probe and not actual.policy(slot.operation).probe:
        return "has no probe for it"
    return None


def probe_is_blind(planned: Policy, actual: Policy) -> bool:
    """Whether today's probe may look for a key that an older run's call never sent."""
    return actual.idempotent and not planned.idempotent


def prepare(engine: Engine, snapshot: Snapshot, slot: Slot, code: StepCode) -> PreparedCall:
    """Raises `InvalidInput` or `Unresolved` if the arguments can't be made, or `MissingKey`."""
    state = snapshot.state
    if state.plan.is_function(slot.step):
        return NOTHING_TO_BIND
    record, op = state.step(slot.step), state.op(slot.step, slot.operation)
    wants_result = slot.operation is not Operation.DO and not slot.probe
    result_ref = record.do.output if wants_result and record.do and record.do.landed else None
    new_args = result = None
    if record.args is None:
        values = _planned_values(engine, snapshot, slot.step, code)
        args = code.record_args(
            engine.vault.unlock_value(values) if engine.vault.has_keys else values
        )
        new_args = engine.seal(args)
    elif result_ref:
        args, result = engine.text(snapshot, [record.args, result_ref])
    else:
        [args] = engine.text(snapshot, [record.args])
    is_step, before = slot.operation is Operation.DO and not slot.probe, None
    if record.before and not is_step:
        before = bytes(decode_reading(engine.text(snapshot, [record.before])[0]).state)
    function = code.bind(slot.operation, slot.probe, args, result, before)
    secrets = secrets_in(args, result, before)
    # Once a call may have landed, a reading could show its own effect.
    if is_step and code.declaration.before and not op.doubts:
        return PreparedCall(function, new_args, None, secrets, None, unread=args)
    ask = None
    if is_step and not op.attempts:
        ask = approval_for(state.plan.declaration(slot.step), code, args, slot, secrets)
    shown = _shown(args, result) if wants_result else None
    return PreparedCall(function, new_args, ask, secrets, shown)


def secrets_in(*texts: bytes | None) -> list[Any]:
    secrets: list[Any] = []
    for text in texts:
        if text and may_hold_secret(text):
            secrets += contents(msgspec.json.decode(text), OPEN)
    return secrets


def _shown(args: bytes, result: bytes | None) -> str | None:
    if not logging.getLogger("sagas").isEnabledFor(logging.DEBUG):
        return None
    named = {"args": args, "result": result}
    values = plain({name: masked(msgspec.json.decode(raw)) for name, raw in named.items() if raw})
    return " ".join(f"{name}={msgspec.json.encode(each).decode()}" for name, each in values.items())


def _planned_values(
    engine: Engine, snapshot: Snapshot, step_id: str, code: StepCode
) -> dict[str, Any]:
    state = snapshot.state
    if given := state.step(step_id).given:
        return dict(engine.lookups(snapshot).value(given))
    node, saga = state.plan.step(step_id), state.plan.document.saga
    args = code.planned_args(saga, node)
    indices, wanted = split(step_id)[1], set[str]()
    while True:
        sources = Sources(snapshot.state, engine.lookups(snapshot).value)
        try:
            return {name: sources.exact(value, indices) for name, value in args.items()}
        except NotLoaded as missing:
            wanted.update(missing.step_ids, _direct_sources(state.plan, step_id))
            # In a hand-off the store is yet to hear of the newest outcome, so ours come first.
            more = engine.load(state.header.run_id, wanted)
            steps = more.state.steps | snapshot.state.steps
            snapshot.stored.payloads.update(more.stored.payloads)
            known = replace(state, steps=steps, complete=more.state.complete)
            snapshot = replace(snapshot, state=known)


def _direct_sources(plan: RunPlan, step_id: str) -> set[str]:
    found = (ref.step for value in plan.step(step_id).args.values() for ref in references(value))
    indices = split(step_id)[1]
    return {plan.layout.within(name, indices) for name in found if name and name != PROPOSAL}


def approval_for(
    planned: Declaration,
    code: StepCode,
    args: bytes,
    slot: Slot,
    secrets: list[Any],
    before: bytes | None = None,
) -> NeedsApproval | None:
    """The approval that the call needs, by the plan or the code, whichever is stricter."""
    actual = code.declaration
    if actual.approval == "never":
        return (
            None
            if planned.approval == "never"
            else NeedsApproval(planned.role, planned.approval_expires)
        )
    try:
        needed = actual.approval == "always" or code.needs_approval(args, before)
    except Exception as error:
        said = f"The approval rule of {slot.step} raised, so approval is asked for."
        masking = Masking(error, secrets)
        log_error(logging.ERROR, said, masking.mask(repr(error)), masking.traceback())
        needed = True
    terms = actual if planned.approval == "never" else planned
    return NeedsApproval(terms.role, terms.approval_expires) if needed else None


def make(engine: Engine, call: ClaimedCall, invoke: Invoke, live: CallState) -> CallResult:
    """Call the step's function, and turn what it returns or raises into a report."""
    state, slot = call.snapshot.state, call.slot
    op = state.op(slot.step, slot.operation)
    policy = state.policy(slot.step, slot.operation)
    timeout = policy.timeout / 1000
    elapsed = engine.host.monotonic() - call.snapshot.asked_at
    if elapsed >= min(timeout, state.header.lease / 1000):
        return not_made(engine, slot, call.task, op.generation, "its claim had run out")
    read = call.prepared.read
    if read and engine.host.monotonic() - read.at >= state.header.lease / 1000:
        return not_made(engine, slot, call.task, op.generation, "its reading had grown old")
    ctx = context(engine, state, slot, op.attempts, timeout - elapsed, live)
    if (shown := call.prepared.shown) is not None:
        where = f"run {ctx.run_id}, step {ctx.step_id}, attempt {ctx.attempt}, key {ctx.key}"
        log.debug("compensation dispatched: %s %s (%s)", call.message.task, shown, where)
    is_async, function = call.code.is_async(slot.operation, slot.probe), call.prepared.function
    has_effect = not slot.probe and state.plan.declaration(slot.step).kind is not READONLY
    background, ends_at = BackgroundWork(), time.monotonic() + timeout - elapsed
    try:
        with collecting(background if has_effect else None):
            value = invoke(partial(call_fully, function, ctx), timeout - elapsed, is_async)
        if isinstance(value, Accepted) and not policy.accepts:
            raise TypeError("it returned Accepted(), so it must be declared with accepts=")
        if slot.probe and not isinstance(value, Landed | NotLanded | Accepted):
            # Not the value itself, which may be a secret output that is still plain text.
            kind = type(value).__name__
            raise TypeError(f"a probe returns Landed(...) or NotLanded(), not a {kind}")
    except BaseException as error:
        outlived = has_effect and wait_out(background, error, ends_at)
        early = (has_effect or slot.probe) and not outlived and isinstance(error, Exception)
        partly = has_effect and bool(live.effects)
        early = early and not live.close() and not partly
        return raised(
            engine, call, op.generation, error, outlived=outlived, early=early, partly=partly
        )
    finally:
        background.close()
    if isinstance(value, Accepted):
        if not slot.probe:
            return CallResult(ReportCall(slot, call.task, Outcome.ACCEPTED), [])
        late = engine.note(_STILL_ACCEPTED)
        return CallResult(ReportProbe(slot, op.generation, Answer.ACCEPTED, note=late.ref), [late])
    if not slot.probe:
        output, note, payloads = keep_output(engine, call, value)
        if note and (unawaited := find_unawaited(value)):
            return raised(engine, call, op.generation, unawaited)
        return CallResult(ReportCall(slot, call.task, Outcome.LANDED, output, note), payloads)
    if isinstance(value, NotLanded):
        actual = call.code.declaration.policy(slot.operation)
        if probe_is_blind(policy, actual):
            note, payloads = _once(engine, call, engine.note(_BLIND_PROBE))
            return CallResult(ReportProbe(slot, op.generation, Answer.ERROR, note=note), payloads)
        return CallResult(ReportProbe(slot, op.generation, Answer.NOT_LANDED), [])
    output, note, payloads = keep_output(engine, call, value.output)
    if note and (unawaited := find_unawaited(value.output)):
        return raised(engine, call, op.generation, unawaited)
    return CallResult(ReportProbe(slot, op.generation, Answer.LANDED, output, note), payloads)


def not_made(engine: Engine, slot: Slot, task: str, generation: int, why: str) -> CallResult:
    """The report of a claimed call that never began, and so leaves no doubt."""
    error = Unavailable(f"the call was not made: {why}")
    note, text = engine.note(str(error)), describe_error(error)
    if slot.probe:
        reply = ReportProbe(slot, generation, Answer.ERROR, note=note.ref)
        return CallResult(reply, [note], error, text, text)
    return CallResult(
        ReportCall(slot, task, Outcome.UNAVAILABLE, note=note.ref), [note], error, text
    )


def context(
    engine: Engine, state: State, slot: Slot, attempt: int, seconds: float, live: CallState
) -> Ctx:
    return Ctx(
        key=_key(engine, state, slot.step, slot.operation),
        run_id=state.header.run_id,
        step_id=slot.step,
        attempt=attempt,
        deadline=datetime.now(UTC) + timedelta(seconds=seconds),
        do_key=None if slot.operation is DO else _key(engine, state, slot.step, DO),
        start_key=state.header.key,
        meta=dict(state.header.meta),
        _call=live,
    )


def _key(engine: Engine, state: State, step_id: str, operation: Operation) -> str:
    generation = state.op(step_id, operation).generation
    return idempotency_key(engine.namespace, state.header.run_id, step_id, operation, generation)


def keep_output(
    engine: Engine, call: ClaimedCall, value: object
) -> tuple[str | None, str | None, list[Payload]]:
    """The output's payload, or a note on why it can't be stored. The call landed either way."""
    try:
        if isinstance(value, Unreadable):
            raise InvalidInput(value.why)
        if picked := call.snapshot.state.plan.picked:
            value = Picked(value, picked)
        output = engine.seal(call.code.record_output(call.slot.operation, value))
    except InvalidInput as error:
        masking = masking_for(engine, call.snapshot, call.slot, error, call.prepared.secrets)
        note = engine.note(masking.mask(str(error)))
        return None, note.ref, [note]
    return output.ref, None, [output]


def raised(
    engine: Engine,
    call: ClaimedCall,
    generation: int,
    error: BaseException,
    *,
    outlived: bool = False,
    early: bool = False,
    partly: bool = False,
) -> CallResult:
    """If the call's threads or tasks `outlived` the error, it says nothing of what they did. An
    `early` one came before the step made its call. If the call was `partly` made, no error shows
    that it did nothing."""
    masking = masking_for(engine, call.snapshot, call.slot, error, call.prepared.secrets)
    text, trace = masking.mask(describe_error(error)), masking.traceback()
    if outlived:
        text += " (a thread or task of the call was still at work)"
    elif partly and isinstance(error, Rejected | Unavailable):
        text += " (an earlier call of this attempt may have taken effect)"
    # A probe's error must not pass for the call's own.
    accepts = call.snapshot.state.policy(call.slot.step, call.slot.operation).accepts
    # What a probe's factory raises says nothing of the call, since the provider was never asked.
    refuses = bool(accepts) and isinstance(error, Rejected) and not early
    said = f"its probe raised {text}" if call.slot.probe and not refuses else text
    # A guard's call runs none of the user's code, so its traceback would show only ours.
    guarded = is_pulled(call.message.queue)
    note, payloads = _once(engine, call, engine.note(said, None if guarded else trace))
    if call.slot.probe:
        answer = Answer.REJECTED if refuses else Answer.ERROR
        reply = ReportProbe(call.slot, generation, answer, note=note)
        return CallResult(reply, payloads, error, text, trace)
    outcome, wait = Outcome.UNKNOWN, retry_after(error)
    if not (outlived or partly or isinstance(error, NeverAwaited)):
        outcome = call.code.classify(call.slot.operation, error)
    unproven = outcome is not Outcome.UNKNOWN and not early and _needs_proof(call, error)
    if broken := early and outcome is Outcome.UNKNOWN:
        outcome = Outcome.UNAVAILABLE
    report = ReportCall(
        call.slot, call.task, outcome, note=note, retry_after=wait, unproven=unproven, broken=broken
    )
    return CallResult(report, payloads, error, text, trace)


def _once(engine: Engine, call: ClaimedCall, note: Payload) -> tuple[Ref, list[Payload]]:
    """The ref of an error's note, and what to store. An error that repeats is stored only once."""
    if last := call.snapshot.state.op(call.slot.step, call.slot.operation).note:
        with suppress(SagaError):
            stored = engine.payloads(call.snapshot, [last]).get(last, b"")
            if payload_text(stored) == payload_text(note.stored):
                return last, []
    return note.ref, [note]


def _needs_proof(call: ClaimedCall, error: BaseException) -> bool:
    """Many clients retry inside one call, and raise only the last try's error.

    The step's own `Rejected` or `Unavailable` speaks for the whole call. So must a client's error
    where there is no probe to ask.
    """
    policy = call.snapshot.state.policy(call.slot.step, call.slot.operation)
    return policy.probe and not isinstance(error, Rejected | Unavailable)


def describe_error(error: BaseException) -> str:
    """An error's class and text, uncut, since a secret must be whole to be masked."""
    if isinstance(error, BaseExceptionGroup):
        members = dict.fromkeys(map(describe_error, _members(error)))
        return f"{type(error).__name__}: {error.message} [{'; '.join(members)}]"
    try:
        text = str(error)
    except Exception:
        text = ""
    return f"{type(error).__name__}: {text}" if text else type(error).__name__


def _members(group: BaseExceptionGroup[BaseException]) -> Iterator[BaseException]:
    left = list(reversed(group.exceptions))
    while left:
        if isinstance(member := left.pop(), BaseExceptionGroup):
            left += reversed(member.exceptions)
        else:
            yield member


def retry_after(error: BaseException) -> int:
    wait = error.retry_after if isinstance(error, Unavailable | Unknown) else None
    try:
        return 0 if wait is None else to_milliseconds(wait, "retry_after", allow_zero=True)
    except InvalidPlan as problem:
        log.warning("Using the step's own backoff: %s", problem)
        return 0
