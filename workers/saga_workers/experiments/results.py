"""What an experiment gives back: its executor's own account, judged against the ledger."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from pydantic_core import to_jsonable_python

from saga_catalogue.providers.wire import Records
from saga_workers.audit import action_of
from saga_workers.experiments import violations
from saga_workers.experiments.beliefs import Beliefs, Entry, ShopState, believe, replay
from saga_workers.experiments.frames import Frame, Moment, frames_of
from sagas import Event, Operation, Report, Review, Run

REFUSED = "refused"
"""The status when no plan was accepted, so that there is no run."""

_ANSWERS = ("landed", "not_landed", "rejected", "unavailable")


@dataclass(frozen=True, kw_only=True)
class ExecutorAccount:
    """What the engine, or a baseline, says that it did."""

    status: str
    table: list[dict[str, Any]]
    trace: list[str]
    metrics: dict[str, int]
    log: list[Entry]
    state: ShopState
    moments: list[Moment]
    reason: str | None = None
    run_id: str | None = None
    unknown: list[str] = field(default_factory=list)
    statement: list[str] = field(default_factory=list)


@dataclass(frozen=True, kw_only=True)
class ExperimentResult:
    experiment: str
    inputs: dict[str, Any]
    order: str
    executor: str
    run_id: str | None
    story: list[str]
    reviews: list[Review]
    status: str
    reason: str | None
    statement: list[str]
    table: list[dict[str, Any]]
    trace: list[str]
    metrics: dict[str, int]
    violations: dict[str, int]
    beliefs: Beliefs
    ledger: Records
    frames: list[Frame]
    """For the page. They repeat the trace and the ledger, so the document leaves them out."""

    def as_dict(self) -> dict[str, Any]:
        plain: dict[str, Any] = to_jsonable_python(self, exclude={"frames"})
        return plain


def account_of(run: Run[Any]) -> ExecutorAccount:
    journal, export, report = run.journal(), run.export(), run.report()
    log = log_of(report)
    in_force = {*report.standing, *report.unknown}
    return ExecutorAccount(
        status=report.status.value,
        reason=report.reason.text if report.reason else None,
        run_id=run.id,
        table=export["table"],
        trace=export["trace"],
        metrics=export["metrics"],
        log=log,
        state=replay(
            entry
            for entry, effect in zip(log, report.effects, strict=True)
            if effect.operation is Operation.DO and effect.step_id in in_force
        ),
        moments=_moments(journal, export["trace"], report),
        unknown=report.unknown,
        statement=report.statement,
    )


def _moments(journal: Sequence[Event], trace: Sequence[str], report: Report[Any]) -> list[Moment]:
    calls = [(effect.step_id, effect.operation) for effect in report.effects]
    unrecorded = dict(zip(calls, log_of(report), strict=True))
    moments: list[Moment] = []
    log: list[Entry] = []
    unanswered: list[str] = []
    # The trace has a line for each event: its time, two spaces, and its text.
    for event, line in zip(journal, trace, strict=False):
        answer = event.data.get("outcome", event.data.get("answer"))
        if event.step_id and event.operation:
            if event.type == "claimed" or answer in _ANSWERS:
                unanswered = [step for step in unanswered if step != event.step_id]
            if event.type == "claimed":
                unanswered = [*unanswered, event.step_id]
            if answer == "landed" and (call := (event.step_id, event.operation)) in unrecorded:
                log = [*log, unrecorded.pop(call)]
        at, text = event.at.timestamp(), line.partition("  ")[2]
        moments.append(Moment(at=at, text=text, log=log, state=replay(log), unknown=unanswered))
    return moments


def log_of(report: Report[Any]) -> list[Entry]:
    # A session numbers the second use of a step: cart.add#2.
    return [
        Entry(action_of(e.step_id.partition("#")[0], e.operation), e.args, e.key)
        for e in report.effects
    ]


def judge(
    account: ExecutorAccount,
    ledger: Records,
    rules: violations.Rules,
    *,
    earlier: Sequence[Entry] = (),
    **facts: Any,
) -> ExperimentResult:
    """Check an account against the ledger. `facts` are the result's descriptive fields."""
    return ExperimentResult(
        **facts,
        run_id=account.run_id,
        status=account.status,
        reason=account.reason,
        statement=account.statement,
        table=account.table,
        trace=account.trace,
        metrics=account.metrics,
        violations=violations.count(ledger.effects, rules),
        beliefs=believe(
            ledger.effects,
            account.log,
            earlier=earlier,
            state=account.state,
            unknown=account.unknown,
        ),
        ledger=ledger,
        frames=frames_of(account.moments, ledger.effects),
    )
