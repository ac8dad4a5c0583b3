"""Builds a run's reports from its state and its payloads."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any, get_args

import msgspec

from sagas.core import events as e
from sagas.core.commands import Undo
from sagas.core.context import Before, to_datetime
from sagas.core.decide.draft import Draft, Lookups
from sagas.core.decide.locks import gives_up_at
from sagas.core.decide.unwind import StepToUndo, reversals, undo_obstacle
from sagas.core.effects import EffectState, effect_state, in_doubt, sentence, titles_use_args
from sagas.core.enums import EventType, Kind, Operation, ReasonCode, Status, StepState
from sagas.core.ids import call_name, idempotency_key, request_id
from sagas.core.nodes import Sleep, Unresolved, WaitFor
from sagas.core.notes import plain, traceback_of
from sagas.core.outline import outline
from sagas.core.positions import split
from sagas.core.references import Sources
from sagas.core.state import (
    AT_REST,
    Cause,
    Child,
    Header,
    Hold,
    Limit,
    Parent,
    Phase,
    Ref,
    State,
    StepRecord,
)
from sagas.reports.delays import delays
from sagas.reports.impact import impact, impact_step, known_args
from sagas.reports.models import (
    ApprovalRequest,
    Asking,
    Effect,
    Event,
    ImpactStep,
    PauseRecord,
    Report,
    Reversal,
    Review,
    StepReport,
    Summary,
    UndoPreview,
    Wait,
    report_on_demand,
)
from sagas.reports.reasons import describe

STALLED_LEASES = 30
_AS_JSON = object()
_STATE_OF_PHASE = {
    Phase.PENDING: StepState.RETRYING,
    Phase.QUEUED: StepState.QUEUED,
    Phase.AWAITING_APPROVAL: StepState.AWAITING_APPROVAL,
    Phase.RUNNING: StepState.RUNNING,
    Phase.PARKED: StepState.FAILED,
    Phase.LANDED: StepState.LANDED,
    Phase.FAILED: StepState.FAILED,
    Phase.PRESUMED_FAILED: StepState.UNDONE,
    Phase.WITHDRAWN: StepState.WITHDRAWN,
    Phase.SKIPPED: StepState.SKIPPED,
}
_REVERSALS: dict[Operation | None, Reversal] = {
    Operation.UNDO: "undo",
    Operation.REMEDY: "remedy",
    None: "none",
}
_UNSHOWN = ("at", "step", "operation", "skew", "merges", "overflows")
_SHOWN_IF_SET = ("at_once", "only", "goes_on", "no_undo")
_BLOCKS = (
    ReasonCode.STEP_MISSING,
    ReasonCode.INVALID_RECORD,
    ReasonCode.DEADLINE_PASSED,
    ReasonCode.STEP_ERROR,
)


class ReportBuilder:
    """Builds the summary, report, history and undo preview of one version of a run."""

    def __init__(
        self,
        namespace: str,
        state: State,
        lookups: Lookups,
        now: int,
        leases: Mapping[str, int] | None = None,
        history: Callable[[], Iterable[e.Event]] = tuple,
        progress: bytes | None = None,
        in_queue: Callable[[str, int], State | None] = lambda queue, rank: None,
    ) -> None:
        """`history` gives the run's events up to this version, newest first. `in_queue` gives the
        run that has a given rank in a queue.
        """
        self._history, self._progress, self._in_queue = history, progress, in_queue
        self.namespace, self.state, self.now = namespace, state, now
        self.leap, self.leases = lookups.leap, leases or {}
        self.lookups, self._sources = lookups, Sources(state, lookups.value)

    def value(self, ref: Ref | None) -> Any:
        try:
            return None if ref is None else plain(self.lookups.value(ref))
        except Unresolved:
            return None

    def reading(self, step_id: str) -> Mapping[str, Any]:
        """The `state`, `diff` and `no_undo` that were read before the step, if any were."""
        return self.value(self.state.step(step_id).before) or {}

    def before(self, step_id: str) -> Before[Any] | None:
        """The reading that the step's undo is given. There is none until a call may have landed."""
        found = self.reading(step_id) if self.state.step(step_id).was_called else None
        return Before(**found) if found else None

    def traceback(self, note: Ref | None) -> str | None:
        """Where the error in this note was raised, if that was kept."""
        with suppress(Unresolved):
            return traceback_of(self.lookups.value(note)) if note else None
        return None

    def sentence(self, step_id: str, found: EffectState) -> str:
        """What has become of a step's effect, as a customer could be told."""
        declared, record = self.state.plan.declaration(step_id), self.state.step(step_id)
        args = self.value(record.args) if titles_use_args(declared) else None
        return sentence(step_id, declared, found, args)

    def pause(self) -> PauseRecord | None:
        events = self._history() if self.state.header.paused else ()
        event = next((each for each in events if type(each) is e.Paused), None)
        if event is None:
            return None
        return PauseRecord(by=event.by, reason=self.value(event.reason), at=to_datetime(event.at))

    def answers(self, step_id: str, operation: Operation, generation: int) -> Iterator[e.Answered]:
        """The late answers that have come with one key, newest first."""
        call = (step_id, operation, generation)
        for event in self._history():
            if (
                type(event) is e.Answered
                and (event.step, event.operation, event.generation) == call
            ):
                yield event

    def limit_holders(self, most: int) -> list[State]:
        """The oldest of the other runs that have a place in this run's limit."""
        header = self.state.header
        assert header.limit
        ranks = range(min(most, header.limit.size))
        found = filter(None, (self._in_queue(header.limit.queue, rank) for rank in ranks))
        # The queue may move between two reads.
        others = {each.header.run_id: each for each in found}
        return [each for run_id, each in others.items() if run_id != header.run_id]

    def key(self, step_id: str, operation: Operation, generation: int | None = None) -> str:
        if generation is None:
            generation = self.state.op(step_id, operation).generation
        run_id = self.state.header.run_id
        return idempotency_key(self.namespace, run_id, step_id, operation, generation)

    def stalled(self) -> list[tuple[str, Operation]]:
        limit = self.now - STALLED_LEASES * self.state.header.lease
        ops = self.state.active_ops()
        return [(step_id, kind) for step_id, kind, op in ops if 0 < op.queued_at < limit]

    def summary(self) -> Summary:
        return Summary(**self._head())

    def _head(self) -> dict[str, Any]:
        header, cause = self.state.header, self.state.header.cause
        return {
            "run_id": header.run_id,
            "key": header.key,
            "saga": header.saga,
            "version": header.version,
            "status": header.status,
            "reason": describe(cause, self._note(cause)) if cause else None,
            "stalled": bool(header.active and self.stalled()),
            "paused": header.paused,
            "started_at": to_datetime(header.started_at),
            "updated_at": to_datetime(header.updated_at),
            **context_of(header, self._progress),
        }

    def _note(self, cause: Cause) -> Any:
        if self.state.header.redacted and cause.code is ReasonCode.INVALID_RECORD:
            return "the run was redacted"
        return self.value(cause.note)

    def report_when_read(self, result: Any) -> Report[Any]:
        """`report` of a run that was loaded with its payloads. Most callers read little of it."""
        header = self.state.header
        # The other reports ask the store for more, and its answers would change.
        if not header.status.ended or header.paused or header.redacted or header.hold != Hold.NONE:
            return self.report(result)
        return report_on_demand(self.summary(), partial(self.report, result), result=result)

    def report(self, result: Any = _AS_JSON) -> Report[Any]:
        """The whole report. `result` is the run's result, if it is at hand in its own type."""
        state, plan = self.state, self.state.plan
        steps, statement = [], []
        ids: dict[EffectState, list[str]] = {each: [] for each in get_args(EffectState)}
        for step_id, _ in outline(state):
            record, declared = state.step(step_id), state.declaration(step_id)
            steps.append(
                StepReport(
                    id=step_id,
                    step=plan.step(step_id).step,
                    kind=declared.kind,
                    state=step_state(record, state.header),
                    attempts=record.do.attempts if record.do else 0,
                    child=child.run_id if record.children and (child := record.child()) else None,
                )
            )
            if declared.kind is not Kind.READONLY and (found := effect_state(record)):
                ids[found].append(step_id)
                statement.append(self.sentence(step_id, found))
        review = self.value(state.header.review)
        return Report(
            **self._head(),
            result=self.result() if result is _AS_JSON else result,
            steps=steps,
            effects=self._effects(),
            standing=ids["standing"],
            remedied=ids["remedied"],
            unknown=ids["unknown"],
            unconfirmed=ids["unconfirmed"],
            undone=ids["undone"],
            statement=statement,
            approvals=self._approvals(ids["standing"]) if state.header.active else [],
            waits=self.waits(),
            pause=self.pause(),
            review=None if review is None else msgspec.convert(review, Review),
            redacted=bool(state.header.redacted),
        )

    def result(self) -> Any:
        return plain(self.exact_result())

    def exact_result(self) -> Any:
        if self.state.header.status is Status.COMPLETED:
            with suppress(Unresolved):
                return self._sources.exact(self.state.plan.document.result)
        return None

    def waits(self) -> list[Wait]:
        header, found = self.state.header, []
        for step_id, flow in self.state.active_flows():
            node, until = self.state.plan.layout.node(step_id), to_datetime(flow.ends_at)
            if isinstance(node, WaitFor):
                found.append(Wait(kind="signal", name=node.signal, until=until, about=node.about))
            elif isinstance(node, Sleep):
                found.append(Wait(kind="sleep", name=step_id, until=until))
        if header.hold in (Hold.WAITING, Hold.OVERDUE):
            until = to_datetime(header.lock_deadline)
            for name, holder in zip(header.locks, self.lookups.holders(header.locks), strict=True):
                if holder not in (None, header.run_id):
                    found.append(Wait(kind="lock", name=name, until=until, holder=holder))
        found += self.waits_for_limit()
        found += self._waits_for_answers()
        if not (header.status.ended or header.held):
            draft = Draft(self.state, self.now, self.leases, self.lookups)
            found += (
                Wait(kind=kind, name=name, until=to_datetime(at))
                for kind, name, at in delays(draft)
            )
        return found

    def waits_for_limit(self) -> Iterator[Wait]:
        header = self.state.header
        if (limit := header.limit) and header.hold in (Hold.WAITING, Hold.OVERDUE):
            [rank], ends_at = self.lookups.ranks([limit.queue]), gives_up_at(header, limit.queue)
            if rank is not None and rank >= limit.size:
                until = to_datetime(ends_at) if ends_at else None
                yield Wait(kind="limit", name=limit.name, until=until, ahead=rank - limit.size + 1)

    def _waits_for_answers(self) -> Iterator[Wait]:
        for step_id, operation, op in self.state.active_ops():
            name = call_name(step_id, operation)
            if op.accepted and (child := self.state.step(step_id).child()):
                facts = (child.run_id, child.status)
                yield Wait(kind="child", name=name, until=None, holder=facts[0], status=facts[1])
            elif op.accepted and op.answer_by:
                key = self.key(step_id, operation)
                yield Wait(kind="answer", name=name, until=to_datetime(op.answer_by), key=key)

    def _effects(self) -> list[Effect]:
        declaration = self.state.plan.declaration
        landed = [
            (op.landed, step_id, operation, op, record)
            for step_id, record in self.state.steps.items()
            for operation, op in record.ops()
            if op.landed and not op.revoked and declaration(step_id).kind is not Kind.READONLY
        ]
        # No two have the same step and operation, so the records are never compared.
        landed.sort()
        return [
            Effect(
                step_id=step_id,
                operation=operation,
                key=self.key(step_id, operation, op.generation),
                args=self.value(record.args),
                output=self.value(op.output),
                before=self.before(step_id) if operation is Operation.DO else None,
            )
            for _, step_id, operation, op, record in landed
        ]

    def request_of(self, step_id: str) -> ApprovalRequest | None:
        """The step's request for approval, if it is waiting for an answer."""
        if self.state.op(step_id, Operation.DO).phase is not Phase.AWAITING_APPROVAL:
            return None
        return next(each for each in self.report().approvals if each.step_id == step_id)

    def _approvals(self, standing: list[str]) -> list[ApprovalRequest]:
        plan, run_id = self.state.plan, self.state.header.run_id
        asking = {
            step_id: op.approval
            for step_id, _, op in self.state.active_ops()
            if op.approval and op.phase is Phase.AWAITING_APPROVAL
        }
        stands = [self._impact_step(step_id, "no") for step_id in standing] if asking else []
        to_come = self._to_come(asking) if asking else {}
        return [
            ApprovalRequest(
                id=request_id(plan, run_id, step_id, approval.number),
                step_id=step_id,
                args=to_come[step_id].args,
                role=approval.role,
                expires_at=to_datetime(approval.expires_at),
                impact=impact(
                    stands,
                    [*({step_id: to_come[step_id]} | to_come).values()],
                    open_ended=bool(plan.session),
                    takes_back=self.takes_back(step_id),
                ),
                diff=self.reading(step_id).get("diff"),
                no_undo=self.reading(step_id).get("no_undo"),
            )
            for step_id, approval in asking.items()
        ]

    def takes_back(self, step_id: str) -> list[ImpactStep]:
        """The steps that approving this one would undo, if it is a request to undo some."""
        asked = self.state.plan.declaration(step_id).undoes or ()
        left = [each for each in asked if not self.state.undo_set(each)]
        return self._ways_back(reversals(self.state, None, None, left)) if left else []

    def _ways_back(self, chosen: list[StepToUndo]) -> list[ImpactStep]:
        return [
            replace(self._impact_step(step_id, "no"), reversal=_REVERSALS[compensation])
            for step_id, compensation in chosen
        ]

    def _to_come(self, asking: Collection[str]) -> dict[str, ImpactStep]:
        """Every step that may yet land, or may have, in whichever branch."""
        found = {}
        for step_id, conditions in outline(self.state, self._sources):
            do = None if "*" in step_id else self.state.step(step_id).do
            unsure = do and (do.unknown or do.unconfirmed)
            if do is None or (not do.landed and (do.phase not in AT_REST or unsure)):
                asks: Asking | None = (
                    "yes" if step_id in asking else "no" if do and do.attempts else None
                )
                found[step_id] = replace(self._impact_step(step_id, asks), conditions=[*conditions])
        return found

    def title(self, step_id: str) -> str | None:
        return self._impact_step(step_id, "no").title

    def _impact_step(self, step_id: str, approval: Asking | None) -> ImpactStep:
        planned, declared = self.state.plan.step(step_id), self.state.plan.declaration(step_id)
        record = StepRecord() if "*" in step_id else self.state.step(step_id)
        declared = self.state.declaration(step_id) if record.no_undo else declared
        args, later = self.value(record.args or record.given), dict[str, str]()
        if args is None:
            value_of = partial(self._sources.evaluate, indices=split(step_id)[1])
            args, later = known_args(planned, value_of)
        return replace(impact_step(planned, declared, args, later, approval), id=step_id)

    def preview_undo(self, command: Undo) -> UndoPreview:
        chosen = reversals(self.state, command.last, command.to, command.only)
        taken = {step_id for step_id, compensation in chosen if compensation}
        report = self.report()
        return UndoPreview(
            version=self.state.header.version,
            steps=self._ways_back(chosen),
            standing=[step_id for step_id in report.standing if step_id not in taken],
            unconfirmed=report.unconfirmed,
            refusal=undo_obstacle(self.state, command, chosen),
        )

    def preview_unwinding(self) -> tuple[list[ImpactStep], list[ImpactStep]]:
        """The steps that a cancel or a failure would take back, and those that a `keep` keeps."""
        steps, position = self.preview_undo(Undo(by="")).steps, self.state.plan.position
        floor = self.state.header.kept
        return (
            [step for step in steps if position(step.id) >= floor],
            [step for step in steps if position(step.id) < floor],
        )

    def journal(self, events: Sequence[e.Event]) -> list[Event]:
        return [self._event(version, event) for version, event in enumerate(events, 1)]

    def _event(self, version: int, event: e.Event) -> Event:
        data: dict[str, Any] = {}
        for name, value in msgspec.structs.asdict(event).items():
            unlocked = (name.startswith("lock") or name in _SHOWN_IF_SET) and not value
            if value is None or unlocked or name in _UNSHOWN:
                continue
            if isinstance(event, e.LocksRequested) and not self.state.header.locks:
                # Its time is that of the locks, and this run has only a limit.
                continue
            if name in e.PAYLOAD_FIELDS:
                data[name] = self.value(value)
                if name == "note" and (traceback := self.traceback(value)):
                    data["traceback"] = traceback
            elif name == "cause":
                reason = describe(value, self.value(value.note))
                data |= {"code": reason.code.value, "text": reason.text}
            elif isinstance(value, Child | Parent | Limit):
                data |= _flattened(value)
            elif name.endswith("_at"):
                data |= {name: to_datetime(value).isoformat()} if value else {}
            else:
                data[name] = (
                    value / 1000
                    if name in ("lease", "lock_timeout")
                    else msgspec.to_builtins(value)
                )
        return Event(
            version=version,
            at=to_datetime(event.at),
            type=EventType(str(event.__struct_config__.tag)),
            step_id=getattr(event, "step", None),
            operation=getattr(event, "operation", None),
            data=data,
        )


def _flattened(part: Child | Parent | Limit) -> dict[str, Any]:
    """What a reader of the journal needs of it. The rest is for routing messages."""
    if isinstance(part, Child):
        return {"child": part.run_id, "status": part.status.value}
    if isinstance(part, Parent):
        return {"parent": part.run_id, "parent_step": part.step}
    timeout = {"limit_timeout": part.timeout / 1000} if part.timeout else {}
    return {"limit": part.name, "limit_size": part.size, **timeout}


def context_of(header: Header, progress: bytes | None) -> dict[str, Any]:
    """The last fields of a `Summary`."""
    return {
        "meta": dict(header.meta),
        "parent": header.parent and header.parent.run_id,
        "progress": msgspec.json.decode(progress) if progress else None,
    }


def step_state(step: StepRecord, header: Header) -> StepState:
    if step.do is None:
        over = header.unwinding or header.abandoned
        return StepState.NOT_RUN if over else StepState.PENDING
    if in_doubt(step):
        return StepState.UNKNOWN
    if step.do.unconfirmed:
        return StepState.UNCONFIRMED
    compensation = step.remedy or step.undo
    if compensation and compensation.landed and not step.outlived:
        return StepState.REMEDIED if step.remedy else StepState.UNDONE
    if compensation and compensation.phase is Phase.PARKED:
        return StepState.COMPENSATION_FAILED
    if compensation and compensation.phase not in AT_REST:
        return StepState.COMPENSATING
    if step.do.landed:
        return StepState.LANDED
    if step.do.accepted:
        return StepState.ACCEPTED
    if step.do.parked in _BLOCKS:
        return StepState.BLOCKED
    if step.do.phase is Phase.PENDING and not (step.do.attempts or step.do.failed_reads):
        return StepState.PENDING
    return _STATE_OF_PHASE[step.do.phase]
