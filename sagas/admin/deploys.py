"""Checks new code against the stored runs, for `sagas check-deploy`.

It works out which calls each run could still make, and whether the new code could make them with
the run's stored values. A workflow is also replayed. No step and no approval rule is called.
"""

import time
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property, lru_cache, partial
from itertools import islice
from typing import Any, NamedTuple

import msgspec
from pydantic import BaseModel

from sagas.admin import schedules
from sagas.admin.replays import NO_KEY, Replayer
from sagas.api.app import Sagas
from sagas.authoring.annotations import fields, is_a, only_type, shapes, show
from sagas.authoring.children import child_definition
from sagas.authoring.definition import Definition
from sagas.authoring.values.restoring import DataLoss, Restorer
from sagas.authoring.values.signal_schemas import needs_code, portable_schema
from sagas.core.commands import Slot
from sagas.core.enums import Operation, Status
from sagas.core.errors import InvalidInput, NotFound, Refused
from sagas.core.journal import SALT_LENGTH, payload_text, payload_value, seal
from sagas.core.limits import require_known_format
from sagas.core.messages import GUARDED
from sagas.core.nodes import DictOf, Expression, Reference, Unresolved, WaitFor, every
from sagas.core.notes import PARTS, TYPE, UNSET
from sagas.core.outline import outline
from sagas.core.plan import FUNCTION, PlanDocument, RunPlan, every_reference
from sagas.core.positions import split
from sagas.core.readings import decode_reading
from sagas.core.references import Sources
from sagas.core.state import AT_REST, Header, Op, Phase, Ref, State
from sagas.engine.call import difference, probe_is_blind
from sagas.engine.encryption import MissingKey
from sagas.engine.engine import Engine
from sagas.engine.snapshot import Snapshot
from sagas.store.redis.search import page_of

MOST_ENDED = 1_000
_UNFINISHED = [status.value for status in Status if not status.ended]
# A compensated run has nothing left to undo.
_UNDOABLE = [status.value for status in Status if status.ended and status is not Status.COMPENSATED]
_UNREADABLE = (NotFound, Refused, msgspec.DecodeError)
_PROBING = (Phase.PROBE_QUEUED, Phase.PROBING)
_MILD = ("queue_moved", "probe_distrusted", "signal_changed", "answer_changed", "limit_changed")


class Gap(NamedTuple):
    """Something that a run needs, and the new code lacks."""

    code: str
    step: str | None
    text: str


class AffectedRun(NamedTuple):
    """A run or, with no id, a start that waits in the outbox."""

    run_id: str | None
    key: str | None
    status: str


Findings = dict[Gap, list[AffectedRun]]


@dataclass
class DeployReport:
    """How many runs were checked, and each gap with the runs that it affects."""

    unfinished: int = 0
    outbox: int = 0
    ended: int = 0
    ended_unchecked: bool = False
    problems: Findings = field(default_factory=lambda: defaultdict(list))
    warnings: Findings = field(default_factory=lambda: defaultdict(list))


def check(shop: Sagas, queues: Collection[str] = ()) -> DeployReport:
    """Check the outbox, every unfinished run, and the newest ended runs that could be undone.

    It only reads, and has one run in memory at a time. With `queues`, a step that this code
    lacks is taken to be another service's, unless it goes to one of those queues.
    """
    shop._require_complete()
    checking = _DeployCheck(shop, queues)
    if refusal := shop._store.namespace_check.refusal():
        text = f"its workers would be refused: {' '.join(refusal.split())}"
        checking.verdict.problems[Gap("app_refused", None, text)] = []
    # In the order that a run passes through, so that one which moves on meanwhile is met later.
    checking.outbox()
    checking.unfinished()
    checking.ended()
    for code, text in schedules.changes(shop._wired, whole_app=not queues):
        checking.verdict.warnings[Gap(code, None, text)] = []
    return checking.verdict


class _DeployCheck:
    def __init__(self, shop: Sagas, queues: Collection[str]) -> None:
        self._shop, self._queues, self._store = shop, queues, shop._store
        # On Redis alone, so that looking brings no run back from the archive.
        self._engine = Engine(self._store, None, namespace=shop._namespace, lease=shop._lease)
        self._replayer = Replayer(shop._vault)
        self.verdict = DeployReport()

    def outbox(self) -> None:
        outbox = self._shop._wired.outbox
        if outbox is None:
            return
        # Imported here, since they bring in SQLAlchemy.
        from sagas.sql.outbox.relay import StoredStart
        from sagas.sql.outbox.table import waiting_rows

        read_plan = lru_cache(maxsize=64)(RunPlan.decode)
        for row in waiting_rows(outbox.database, outbox.namespace):
            self.verdict.outbox += 1
            subject = AffectedRun(None, row.key, "in_outbox")
            try:
                require_known_format(row.format, "The start")
                plan = read_plan(row.plan.encode())
                given = msgspec.json.decode(row.start, type=StoredStart)
            except _UNREADABLE as error:
                self._record(subject, [_unreadable(error)])
                continue
            state, payloads = _unstarted(plan, bytes(given.input), given.review)
            self._record(subject, RunCheck(self._shop, self._queues, state, payloads).gaps())
            self._record(subject, self._function_gaps(state, partial(_all_of, payloads)))

    def unfinished(self) -> None:
        for run_id in self._ids(_UNFINISHED):
            self.verdict.unfinished += self._examine(run_id, ended=False)

    def ended(self) -> None:
        ids = self._ids(_UNDOABLE)
        for run_id in islice(ids, MOST_ENDED):
            self.verdict.ended += self._examine(run_id, ended=True)
        self.verdict.ended_unchecked = any(ids)

    def _ids(self, statuses: list[str]) -> Iterator[str]:
        before = None
        while page := self._engine.insist(partial(page_of, self._store, statuses, before)):
            yield from page
            before = page[-1]

    def _examine(self, run_id: str, *, ended: bool) -> bool:
        """Check one run. Returns whether it counts as checked."""
        engine = self._engine
        try:
            snapshot = engine.insist(partial(engine.load, run_id, None))
            header = snapshot.state.header
            # A guard is its own worker, and a redacted run can't be undone.
            if header.saga.startswith(GUARDED) or (header.redacted and header.status.ended):
                return False
            if header.status.ended and not ended:
                return False
            gaps = list(
                RunCheck(self._shop, self._queues, snapshot.state, snapshot.stored.payloads).gaps()
            )
            gaps += self._function_gaps(snapshot.state, partial(self._payloads, snapshot))
        except _UNREADABLE as error:
            status = engine.insist(partial(self._store.status, run_id))
            if status:
                self._record(AffectedRun(run_id, None, status), [_unreadable(error)], ended=ended)
            return bool(status)
        subject = AffectedRun(run_id, header.key, header.status.value)
        self._record(subject, gaps, ended=header.status.ended)
        return True

    def _payloads(self, snapshot: Snapshot, refs: list[Ref]) -> Mapping[Ref, bytes]:
        loaded, run_id = snapshot.stored.payloads, snapshot.state.header.run_id
        if missing := [ref for ref in refs if ref not in loaded]:
            return loaded | self._engine.insist(partial(self._store.payloads, run_id, missing))
        return loaded

    def _function_gaps(
        self, state: State, load: Callable[[list[Ref]], Mapping[Ref, bytes]]
    ) -> Iterator[Gap]:
        """What keeps a workflow's function from going on. One that is over needs no code."""
        if not (state.plan.workflow and _function_goes_on(state)):
            return
        document, task = state.plan.document, state.plan.step(FUNCTION).step
        code, queue = self._shop._workflows.get(task), state.policy(FUNCTION, Operation.DO).queue
        if code is None:
            if not self._queues or queue in self._queues or document.saga in self._shop._blueprints:
                text = f'the new code lacks version {document.version} of "{document.saga}".'
                yield Gap("version_missing", task, text)
            return
        if misfit := self._replayer.misfit(code, state, load):
            yield Gap(misfit.code, task, misfit.text)
        if queue != code.declaration.do.queue:
            yield _moved(task, "function", queue)
        for name, schema in code.document.signals.items():
            if name not in document.signals:
                text = f'these runs began without signal "{name}", so only the app can send it.'
                yield Gap("signal_changed", task, text)
            elif schema != document.signals[name]:
                text = f'these runs still take the old type of signal "{name}", which may not fit.'
                yield Gap("signal_changed", task, text)

    def _record(self, subject: AffectedRun, gaps: Iterable[Gap], *, ended: bool = False) -> None:
        for gap in set(gaps):
            mild = ended or gap.code in _MILD
            (self.verdict.warnings if mild else self.verdict.problems)[gap].append(subject)


def _all_of(payloads: Mapping[Ref, bytes], _: list[Ref]) -> Mapping[Ref, bytes]:
    return payloads


def _moved(name: str, call: str, old: str | None) -> Gap:
    queue = f"queue {old}" if old else "the queue that Celery routes it to"
    text = f"these runs still send its {call} to {queue}. Keep a worker there."
    return Gap("queue_moved", name, text)


def _unreadable(error: Exception) -> Gap:
    return Gap("unreadable", None, f"it can't be read, so what it needs is unknown: {error}")


def _unstarted(plan: RunPlan, value: bytes, review: str | None) -> tuple[State, dict[str, bytes]]:
    given, reviewed = (seal(text, "-" * SALT_LENGTH) for text in (value, (review or "").encode()))
    header = Header(
        run_id="",
        saga=plan.document.saga,
        plan=plan.hash,
        input=given.ref,
        review=reviewed.ref if review else None,
        lease=0,
        started_at=round(time.time() * 1000),
        updated_at=0,
    )
    return State(plan, header, {}), {each.ref: each.stored for each in (given, reviewed)}


class RunCheck:
    """Finds what the new code lacks for one run."""

    def __init__(
        self, shop: Sagas, queues: Collection[str], state: State, payloads: Mapping[Ref, bytes]
    ) -> None:
        self._shop, self._queues, self._state, self._payloads = shop, queues, state, payloads
        self._sources = Sources(state, lambda ref: payload_value(self._stored(ref)))

    def gaps(self) -> Iterator[Gap]:
        state = self._state
        for step_id, slots in calls(state, self._sources):
            name = state.plan.step(step_id).step
            if name in self._shop._remote:
                continue
            code, planned = self._code(name), state.plan.declaration(step_id)
            if code is None:
                text = "the new code does not have it."
                if planned.child:
                    text = (
                        f'the new code lacks "{planned.child}", which these runs need as a child.'
                    )
                if any(map(self._is_ours, slots)):
                    yield Gap("step_missing", name, text)
                continue
            actual = code.declaration
            changes = {difference(planned, actual, slot) for slot in slots} - {None}
            yield from (Gap("redeclared", name, f"the new code {each}.") for each in changes)
            if not changes:
                yield from self._values(step_id, slots, code)
                yield from self._moves(slots, code)
                yield from self._blind_probes(slots, code)
                yield from self._answers(slots, code)
        yield from self._signals()
        yield from self._limit()

    def _code(self, name: str) -> Definition | None:
        return self._shop._definitions.get(name) or child_definition(self._shop._blueprints, name)

    def _is_ours(self, slot: Slot) -> bool:
        queue = self._state.policy(slot.step, slot.operation).queue
        return not self._queues or queue in self._queues

    def _values(self, step_id: str, slots: list[Slot], code: Definition) -> Iterator[Gap]:
        record, checks = self._state.step(step_id), list[Callable[[], object]]()
        if record.args:
            checks += (partial(self._bind, slot, code, record.args) for slot in slots)
        if any(slot.operation is Operation.DO for slot in slots):
            checks.append(partial(self._require_parts, step_id, code))
            if not record.args:
                checks.append(partial(self._require_arguments, step_id, code))
        rejoinable = self._state.header.open and not self._state.plan.workflow
        if rejoinable and record.do and record.do.output and record.do.landed:
            # A caller who rejoins the session is given its earlier outputs again.
            output, codec = record.do.output, code.actions[Operation.DO].output
            checks.append(lambda: codec.from_json(self._text(output)))
        for check in checks:
            try:
                check()
            except MissingKey:
                yield Gap("key_missing", code.name, NO_KEY)
            except (InvalidInput, Unresolved) as error:
                yield Gap("invalid_value", code.name, str(error))

    def _bind(self, slot: Slot, code: Definition, args: Ref) -> None:
        record, do = self._state.step(slot.step), self._state.op(slot.step, Operation.DO)
        function = code._function(slot.operation, slot.probe)
        if slot.operation is Operation.DO and not slot.probe:
            code.bind(slot.operation, False, self._text(args), None)
            return
        code._arguments(function, self._text(args))
        reads = slot.operation is not Operation.DO and "result" in function.signature.parameters
        expected = self._state.policy(slot.step, slot.operation).takes_result
        # Otherwise the output is yet to come, from the step or from a person.
        if reads and (do.output or (do.landed and not expected)):
            code._result(slot.operation, self._text(do.output) if do.output else None)
        # Otherwise the new code is yet to read the state.
        if record.was_called:
            read = decode_reading(self._text(record.before)) if record.before else None
            code._state(function, bytes(read.state) if read else None)

    def _require_arguments(self, step_id: str, code: Definition) -> None:
        """Validate the arguments that are known by now, and judge the rest by their types."""
        plan, given = self._state.plan, self._state.step(step_id).given
        planned = code.planned_args(plan.document.saga, plan.step(step_id))
        values = payload_value(self._stored(given)) if given else {}
        code._require_known(planned | values)
        for name, codec in code.codecs.items():
            if name in planned:
                require_keys(codec.annotation, planned[name], codec.label)
                with suppress(Unresolved):
                    values[name] = self._sources.exact(planned[name], split(step_id)[1])
            if name in values:
                codec.from_json(self._shop._vault.unlock(msgspec.json.encode(values[name])))
            elif name not in planned:
                if code.parameters[name].required:
                    raise InvalidInput(f"{codec.label} is missing.")
            elif not may_fit(codec.annotation, coming := self._type_of(planned[name])):
                raise InvalidInput(
                    f"{codec.label} is a {show(codec.annotation)}, but will be given a "
                    f"{show(coming)}."
                )
            elif codec.secret and not self._opens_everything:
                # Any of the run's secrets may turn out to be the one.
                raise MissingKey(NO_KEY)

    @cached_property
    def _opens_everything(self) -> bool:
        try:
            for ref in self._payloads:
                self._text(ref)
        except MissingKey:
            return False
        return True

    def _type_of(self, expression: Expression) -> Any:
        plan = self._state.plan
        if not isinstance(expression, Reference) or expression.item or expression.present:
            return Any
        if expression.step not in plan.layout.places or not plan.is_step(expression.step):
            return Any
        source = self._code(plan.step(expression.step).step)
        with suppress(LookupError):
            if source:
                return type_at(source.actions[Operation.DO].output.annotation, expression.path)
        return Any

    def _require_parts(self, step_id: str, code: Definition) -> None:
        output = code.actions[Operation.DO].output
        read = _parts_read(self._state.plan).get(split(step_id)[0], ())
        for reference in sorted(read, key=str) if goes_forward(self._state) else ():
            try:
                type_at(output.annotation, reference.path)
            except LookupError:
                raise InvalidInput(
                    f"the plan reads the {reference}, which a {show(output.annotation)} lacks."
                ) from None

    def _moves(self, slots: list[Slot], code: Definition) -> Iterator[Gap]:
        for operation in {slot.operation for slot in slots}:
            old = self._state.policy(slots[0].step, operation).queue
            if old != code.declaration.policy(operation).queue:
                yield _moved(code.name, operation, old)

    def _blind_probes(self, slots: list[Slot], code: Definition) -> Iterator[Gap]:
        for slot in slots:
            planned = self._state.policy(slot.step, slot.operation)
            if slot.probe and probe_is_blind(planned, code.declaration.policy(slot.operation)):
                text = (
                    f"its {slot.operation} is now idempotent, and these runs may have called it "
                    "with no key. If its probe finds nothing for one, a person must decide."
                )
                yield Gap("probe_distrusted", code.name, text)

    def _answers(self, slots: list[Slot], code: Definition) -> Iterator[Gap]:
        for slot in slots:
            planned = self._state.plan.declaration(slot.step).answers or {}
            output = code.actions[slot.operation].output
            if slot.operation in planned and planned[slot.operation] != portable_schema(output):
                text = (
                    f"the output of its {slot.operation} has another type. For these runs, the app "
                    "checks a late answer by the new type, and a Client by the old one."
                )
                yield Gap("answer_changed", code.name, text)

    def _limit(self) -> Iterator[Gap]:
        header = self._state.header
        declared = self._shop._blueprints.get(header.saga)
        if not (header.limit and declared) or header.status.ended:
            return
        rule = declared.queues.limit
        if rule is None or rule.size != header.limit.size:
            new = f"a limit of {rule.size:,}" if rule else "no limit"
            text = (
                f'"{header.saga}" now has {new}. These runs keep theirs of {header.limit.size:,}.'
            )
            yield Gap("limit_changed", None, text)

    def _signals(self) -> Iterator[Gap]:
        document = self._state.plan.document
        traced = self._shop._blueprints.get(document.saga)
        if not document.signals or (self._queues and not traced):
            return
        for name in signals(self._state):
            if needs_code(document.signals[name]) and not (traced and name in traced.signals):
                text = f'saga "{document.saga}" no longer has signal "{name}" to check it by.'
                yield Gap("signal_missing", None, text)

    def _text(self, ref: Ref) -> bytes:
        return self._shop._vault.unlock(payload_text(self._stored(ref)))

    def _stored(self, ref: Ref) -> bytes:
        if ref not in self._payloads:
            raise Unresolved("a recorded value is gone from the store.")
        return self._payloads[ref]


# What a run may still ask of the app's code.


def goes_forward(state: State) -> bool:
    header = state.header
    return not (header.unwinding or header.abandoned or header.status.ended)


def _function_goes_on(state: State) -> bool:
    function = state.step(FUNCTION).do
    return goes_forward(state) and not (function and function.phase in AT_REST)


def calls(state: State, sources: Sources) -> Iterator[tuple[str, list[Slot]]]:
    """Each step with the calls that may yet be made for it, by the run or by a person's undo."""
    forward = goes_forward(state)
    for step_id, _ in outline(state, sources if forward else None):
        # A request to undo is only approved or denied, and has no code.
        if not state.plan.declaration(step_id).undoes:
            yield step_id, list(_slots(state, step_id, forward))


def signals(state: State) -> set[str]:
    """The signals that the run may yet wait for. A wait inside a loop counts until the run ends."""
    waits = (node for node in every(state.plan.document.steps) if isinstance(node, WaitFor))
    passed = {step_id for step_id, record in state.steps.items() if record.done}
    return {wait.signal for wait in waits if wait.id not in passed and goes_forward(state)}


def _slots(state: State, step_id: str, forward: bool) -> Iterator[Slot]:
    record, declared = state.step(step_id), state.plan.declaration(step_id)
    if record.was_called:
        declared = state.declaration(step_id)
    to_do = _unsettled(record.do) if record.do else forward
    for operation in Operation:
        policy, op = getattr(declared, operation), record.op(operation)
        if operation is Operation.DO:
            needed = to_do and not state.header.status.ended
        else:
            spent = op and (op.phase is Phase.FAILED or op.landed)
            needed = (op and _unsettled(op)) or ((to_do or record.stands) and not spent)
        if policy and needed:
            yield Slot(step_id, operation, 0)
            if policy.probe or (op and op.phase in _PROBING):
                yield Slot(step_id, operation, 0, probe=True)


def _unsettled(op: Op) -> bool:
    return op.phase not in AT_REST or op.unknown


# Whether an output that is yet to come will have the parts that a stored plan reads.


@lru_cache(maxsize=256)
def _parts_read(plan: RunPlan) -> dict[str | None, set[Reference]]:
    return parts_read(plan.document)


def parts_read(document: PlanDocument) -> dict[str | None, set[Reference]]:
    """The parts of outputs that a plan reads, by the node whose output it is."""
    found = defaultdict(set)
    for reference in every_reference(document):
        if reference.path and not reference.item:
            found[reference.step].add(reference)
    return dict(found)


def type_at(annotation: Any, path: Sequence[str | int]) -> Any:
    """The type of a part, or `Any` if it can't be told. Raises `LookupError` if there is none."""
    for part in (each for each in path if each != PARTS):
        shape, known = shapes(annotation), fields(only_type(annotation))
        if shape is None:
            return Any
        shape -= {"null"}
        if shape <= ({"scalar"} if isinstance(part, int) else {"scalar", "array"}):
            raise LookupError
        if (
            known is None
            or getattr(only_type(annotation), "model_config", {}).get("extra") == "allow"
        ):
            return Any
        annotation = known[str(part)]
    return annotation


def require_keys(wanted: Any, expression: Expression, label: str) -> None:
    """Check the keys of an object that a plan builds, even if its values are not there yet."""
    model = only_type(wanted)
    if not (isinstance(expression, DictOf) and is_a(model, BaseModel)) or TYPE in expression.items:
        return
    if shapes(model) is None:
        return
    keys, blank = dict.fromkeys(expression.items.keys() - {UNSET}), model.model_construct()
    try:
        Restorer(aliases=True).require_read(keys, blank, named=False)
    except DataLoss as error:
        raise InvalidInput(f"{label} {error}") from None
    for name, member in (fields(model) or {}).items():
        if name in expression.items:
            require_keys(member, expression.items[name], label)


def may_fit(wanted: Any, given: Any) -> bool:
    takes, comes = shapes(wanted), shapes(given)
    return not (takes and comes) or bool(takes & comes)
