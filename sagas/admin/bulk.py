"""Makes one decision for many runs. Each is checked and recorded just as it would be alone.

A rehearsal gives a *ticket* for each decision that would be accepted: the run's id, and a digest
of what the person was shown. `redeem` acts only while that still holds, and acting changes it. So
nothing is kept between the two, and a ticket that is sent twice does nothing the second time.
"""

import re
import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any, Literal, NamedTuple, get_args

import msgspec

from sagas.admin.cases import Case, case, needs_of
from sagas.admin.outstanding import FATES
from sagas.api import decisions, listing
from sagas.api.backend import Backend
from sagas.api.decisions import DecisionOptions
from sagas.api.listing import FilterMatcher, listed, uses
from sagas.api.run import Run
from sagas.core.enums import ReasonCode, Status
from sagas.core.errors import Conflict, InvalidInput, NotFound, Refused
from sagas.core.filters import Filter
from sagas.core.ids import digest
from sagas.core.positions import split
from sagas.core.state import Phase, State, Wall
from sagas.core.validation import require_label
from sagas.reports.actions import Rehearsal, troubles
from sagas.reports.build import ReportBuilder
from sagas.reports.models import Summary

Verb = Literal[
    "probe", "retry", "resolve", "skip", "approve", "deny", "resume", "cancel", "abandon"
]
BulkOutcome = Literal["done", "refused", "changed", "skipped"]

VERBS: tuple[Verb, ...] = get_args(Verb)
STEP_VERBS = ("probe", "retry", "resolve", "skip")
ANSWERS = ("approve", "deny")
"""These two kinds are about one step. The other verbs are about a whole run."""
MOST_REHEARSED = 2_000
"""In one request to the console."""
SLOWEST_PACE = 0.1
UNTIL_RESUMED = "Nothing is called for them, not even an undo, until they are resumed."
_TICKET = re.compile(r"[0-9a-v]{24}-[0-9a-f]{16}")
_TRIES = 5
_MOVED_ON = (
    "it is not as a rehearsal of this action showed it: someone has decided since, or this was "
    "already sent."
)


@dataclass(frozen=True)
class BulkResult:
    run_id: str
    key: str | None
    step_id: str | None
    verdict: BulkOutcome
    message: str | None = None
    ticket: str | None = None
    """What to hand back, to make this decision."""
    then: Status | None = None
    """The status that the decision leads to."""
    waits_for_resume: bool = False
    """The run is paused or held, so the decision starts no call."""
    needs_statement: bool = False
    """It could repeat a call that landed, so a person must say that none did."""
    irreversible: tuple[str, ...] = ()
    """The steps with no undo that may follow an approval, or that unwinding would leave."""
    remedies: tuple[str, ...] = ()
    """The steps whose remedies would run, since the decision unwinds the run."""
    takes_back: tuple[str, ...] = ()
    """The steps that would be undone or remedied, since it approves an agent's undo."""
    kept: tuple[str, ...] = ()
    """The steps that unwinding would leave in effect, since they come before a `keep`."""
    open_ended: bool = False
    """It answers a request of a workflow or a session, so what follows is not known."""
    case: Case | None = None
    children: int = 0
    """How many unfinished children the run has, if it is cancelled or abandoned."""
    accepted: int = 0
    """The same for its accepted calls."""


class Rehearsed(NamedTuple):
    results: list[BulkResult]
    next: str | None
    """The `before` of the runs that were left out, if any were."""


class BulkDecision:
    """One decision, for the unfinished runs that match `wanted`.

    `has_role` says whether the person may answer a request that names a role.
    """

    def __init__(
        self,
        backend: Backend,
        verb: Verb,
        wanted: Filter,
        signed: DecisionOptions,
        has_role: Callable[[str], bool] = lambda _: True,
    ) -> None:
        decisions.require_reason(signed.get("reason"))
        if (by := signed.get("by")) is not None:
            require_label(by, "by")
        self._backend, self._signed, self._has_role = backend, signed, has_role
        self.verb: Verb = verb
        self._wanted = _narrowed(verb, replace(wanted, unended=True))
        self._judge = FilterMatcher(backend, self._wanted)
        self._is_stated = False

    def matches(self) -> Iterator[Summary]:
        return listing.summaries(self._backend, self._wanted)

    def rehearse_some(self, limit: int) -> Rehearsed:
        """Rehearse the newest `limit` runs that match."""
        found = list(islice(self.matches(), limit + 1))
        results = [result for match in found[:limit] for result in self.rehearse(match)]
        return Rehearsed(results, found[limit - 1].run_id if len(found) > limit else None)

    def rehearse(self, match: Summary) -> list[BulkResult]:
        """What would become of each of the run's calls that fit, or else of the run."""
        try:
            snapshot = self._backend.load(match.run_id, whole=True)
            # It was listed, so the filter's step has begun, and that can't change.
            if self._judge.summary(listed(snapshot)._replace(has_step=True)):
                return self.judge(decisions.rehearsal(self._backend, self._backend.read(snapshot)))
        except (NotFound, Refused) as error:
            return [BulkResult(match.run_id, match.key, None, "refused", str(error))]
        return [BulkResult(match.run_id, match.key, None, "changed", "it no longer matches.")]

    def judge(self, rehearsal: Rehearsal, most: int | None = None) -> list[BulkResult]:
        """As `rehearse`, for a run that is known to match, and for `most` of its calls."""
        state, header = rehearsal.reading.state, rehearsal.reading.state.header
        troubled = {None, *(cause.step for cause in troubles(state))}
        tried = [
            self._try(rehearsal, step_id) for step_id in self._picked(rehearsal.reading)[:most]
        ]
        if self.verb == "approve":
            lasting = _irreversible(rehearsal.reading)
            tried = [replace(each, irreversible=lasting) for each in tried]
        # A step that is only under way is of no interest, unless it accepts the decision.
        found = [r for r in tried if r.ticket or r.step_id in troubled or self.verb in ANSWERS]
        none = BulkResult(header.run_id, header.key, None, "skipped", "it has no such call.")
        return [each for each in found if each.verdict != "skipped"] or found[:1] or [none]

    def decide(self, match: Summary) -> Iterator[BulkResult]:
        """Rehearse one run and act at once. A run that changes in between is judged again."""
        for left in reversed(range(_TRIES)):
            for foreseen in self.rehearse(match):
                result = self.carry_out(foreseen)
                if left and foreseen.ticket and result.verdict == "changed" and not result.step_id:
                    break
                yield result
            else:
                return

    def carry_out(self, foreseen: BulkResult) -> BulkResult:
        if foreseen.ticket is None:
            return foreseen
        result = self.redeem(foreseen.ticket)
        return foreseen if result.verdict == "done" else replace(result, step_id=foreseen.step_id)

    def accept(self, tickets: Sequence[str], none_landed: int | None) -> None:
        """Check a list of tickets, and the person's statement that none of its calls landed."""
        for ticket in tickets:
            if not _TICKET.fullmatch(ticket):
                raise InvalidInput(f"{ticket!r:.80} is not a ticket from a rehearsal.")
        if len(set(tickets)) < len(tickets):
            raise InvalidInput("the list has a ticket twice.")
        if none_landed is None and self.verb == "resolve":
            raise InvalidInput(
                "these calls may have landed. Look each one up at the provider, and then give "
                "their number, to say that none did."
            )
        if none_landed not in (None, len(tickets)):
            raise InvalidInput(
                f"you said that none of {none_landed:,} landed, but the list has {len(tickets):,}."
            )
        self._is_stated = none_landed is not None

    def redeem(self, ticket: str) -> BulkResult:
        """Make the decision that a ticket stands for, unless what was rehearsed has changed."""
        result = BulkResult(ticket.partition("-")[0], None, None, "changed", _MOVED_ON)
        try:
            for _ in range(_TRIES):
                reading = self._backend.read(self._backend.load(result.run_id, whole=False))
                state, header = reading.state, reading.state.header
                result = replace(result, key=header.key)
                about = [at for at in self._subjects(state) if self._ticket(state, at) == ticket]
                if not about:
                    return result
                result = replace(result, step_id=about[0])
                if after := self._record(reading, about[0]):
                    waits = not after.status.ended and (after.paused or _is_held(after))
                    done = replace(result, verdict="done", message=None, then=after.status)
                    return replace(done, waits_for_resume=waits)
        except (Conflict, NotFound, Refused) as error:
            return replace(result, verdict="refused", message=str(error))
        return replace(result, message="it kept changing.")

    def _record(self, reading: ReportBuilder, step_id: str | None) -> Summary | None:
        """Decide at the version that was read. Returns `None` if the run has left that version."""
        header = reading.state.header
        if self._needs_statement(reading.state) and not self._is_stated:
            raise Refused(
                "it may have made a call that is not on record. Check a rehearsal's runs at the "
                "providers, and give their number, to say that no such call landed."
            )
        args = self._arguments(case(reading, step_id) if self.verb in ANSWERS else None, step_id)
        run: Run[Any] = Run(self._backend, header.run_id, header.key)
        signed: DecisionOptions = {**self._signed, "if_version": header.version}
        try:
            after: Summary = getattr(run, self.verb)(**args, **signed)
        except (Conflict, NotFound, Refused):
            if run.summary().version == header.version:
                raise
            return None
        return after

    def _try(self, rehearsal: Rehearsal, step_id: str | None) -> BulkResult:
        state, header = rehearsal.reading.state, rehearsal.reading.state.header
        result = BulkResult(header.run_id, header.key, step_id, "skipped")
        if self.verb == "resume" and header.held and not self._asks_for_held(rehearsal.reading):
            how = f"--reason-code {ReasonCode.WRITES_LOST}, or their own incident"
            return replace(result, message=f"it is held. To release held runs, give {how}.")
        if self.verb == "resolve" and step_id and state.step(step_id).disputed:
            why = "a late report says that it may have landed. Resolve it by itself."
            return replace(result, verdict="refused", message=why)
        if self.verb == "resolve" and step_id and state.plan.declaration(step_id).child:
            why = "its child run may have steps in effect. Resolve it by itself."
            return replace(result, verdict="refused", message=why)
        evidence = case(rehearsal.reading, step_id)
        try:
            outcome = rehearsal.outcome(self.verb, **self._arguments(evidence, step_id))
        except Conflict as error:
            return replace(result, message=str(error))
        except (NotFound, Refused) as error:
            return replace(result, verdict="refused", message=str(error))
        after = outcome.header
        unwinds = not header.unwinding and bool(after.unwinding)
        if self.verb == "deny" and state.plan.workflow:
            # It unwinds unless its function catches the failure.
            unwinds = after.wall is Wall.AHEAD
        steps, kept = rehearsal.reading.preview_unwinding() if unwinds else ([], [])
        waits = rehearsal.reading.waits() if self.verb in ("cancel", "abandon") else []
        approved = step_id if self.verb == "approve" else None
        undone = rehearsal.reading.takes_back(approved) if approved else []
        return replace(
            result,
            children=sum(wait.kind == "child" for wait in waits),
            accepted=sum(wait.kind == "answer" for wait in waits),
            kept=tuple(step.step for step in kept),
            takes_back=tuple(step.step for step in undone),
            open_ended=self.verb in ANSWERS and bool(state.plan.session),
            remedies=tuple(step.step for step in (*steps, *undone) if step.reversal == "remedy"),
            irreversible=tuple(step.step for step in steps if step.reversal == "none"),
            verdict="done",
            ticket=self._ticket(state, step_id),
            then=after.status,
            waits_for_resume=bool(after.paused or after.held) and not after.status.ended,
            needs_statement=self._needs_statement(state),
            case=evidence,
        )

    def _arguments(self, evidence: Case | None, step_id: str | None) -> dict[str, Any]:
        """The arguments of `Run`'s method. Raises if the person lacks the request's role."""
        if evidence and self.verb in ANSWERS:
            if evidence.request is None:
                raise Conflict(f"{step_id} is not waiting for approval.")
            if evidence.role and not self._has_role(evidence.role):
                raise Refused(f'this request needs the role "{evidence.role}".')
            return {"request_id": evidence.request}
        if step_id is None:
            return {}
        return {"step_id": step_id} | ({"landed": False} if self.verb == "resolve" else {})

    def _needs_statement(self, state: State) -> bool:
        return self.verb == "resolve" or (self.verb == "resume" and bool(state.header.held))

    def _asks_for_held(self, reading: ReportBuilder) -> bool:
        held = {need.topic.id for need in needs_of(reading) if need.cause}
        return self._wanted.reason_code is ReasonCode.WRITES_LOST or self._wanted.incident in held

    def _subjects(self, state: State) -> Sequence[str | None]:
        """The steps that the verb could be about. `None` is the whole run."""
        if self.verb not in STEP_VERBS + ANSWERS:
            return [None]
        takes_waits = self.verb in ("retry", "skip")
        return [at for at in state.header.active if takes_waits or state.plan.is_step(at)]

    def _picked(self, reading: ReportBuilder) -> list[str | None]:
        """Those of the subjects that fit the filter."""
        state, wanted = reading.state, self._wanted
        fit = set(state.header.active)
        if wanted.incident:
            fit &= {need.step_id for need in needs_of(reading) if need.topic.id == wanted.incident}
        if wanted.reason_code and self.verb not in ANSWERS:
            fit &= {cause.step for cause in troubles(state) if cause.code is wanted.reason_code}
        if wanted.step:
            named = uses(state.plan, wanted.step)
            fit = {step_id for step_id in fit if split(step_id)[0] in named}
        return [at for at in self._subjects(state) if at is None or at in fit]

    def _ticket(self, state: State, step_id: str | None) -> str:
        header = state.header
        shown: object
        if step_id:
            # Every attempt, probe and decision changes the step's record.
            shown = state.step(step_id)
        elif self.verb == "resume":
            # A run that was resumed and paused again differs in nothing else.
            shown = header.version
        else:
            # A running run may go on, but not past its wall or a request that the person saw.
            ops = state.active_ops()
            asking = [each for each, _, op in ops if op.phase is Phase.AWAITING_APPROVAL]
            stopped = asking if header.status is Status.RUNNING else header.active
            records = [state.step(each) for each in stopped]
            shown = (header.status, header.cause, header.paused, header.wall, records)
        seal = digest(self.verb, header.run_id, step_id, msgspec.json.encode(shown).decode())
        return f"{header.run_id}-{seal[:16]}"


def noun(verb: Verb) -> str:
    """What one decision with this verb is about."""
    return "call" if verb in STEP_VERBS else "request" if verb in ANSWERS else "run"


def _irreversible(reading: ReportBuilder) -> tuple[str, ...]:
    # All of a run's requests are followed by the same steps.
    impacts = [request.impact for request in reading.report().approvals[:1]]
    names = (step.step for each in impacts for step in each.follows if step.id in each.irreversible)
    return tuple(dict.fromkeys(names))


def _is_held(run: Summary) -> bool:
    return run.reason is not None and run.reason.code is ReasonCode.WRITES_LOST


def _narrowed(verb: Verb, wanted: Filter) -> Filter:
    """Unless the person said which runs they mean, take those that the verb is usually for."""
    if verb in ANSWERS:
        return replace(wanted, need="approval")
    if verb == "cancel" or wanted.status or wanted.incident:
        return wanted
    if verb == "resume" and wanted.reason_code is not ReasonCode.WRITES_LOST:
        return replace(wanted, need="paused")
    return replace(wanted, status=Status.NEEDS_HUMAN)


class Pacer:
    """Keeps decisions to `pace` a second. It never hurries to make up for a slow one."""

    def __init__(self, pace: float | None) -> None:
        self._gap, self._last = 1 / pace if pace else 0, time.monotonic()

    def wait(self) -> None:
        """Call it after each decision."""
        if (left := self._last + self._gap - time.monotonic()) > 0:
            time.sleep(left)
        self._last = time.monotonic()


def redeem_for(
    work: BulkDecision, tickets: Sequence[str], pace: float | None, seconds: float
) -> list[BulkResult]:
    """Redeem the first tickets, for about `seconds`. The caller comes back with the rest."""
    results, pacer, stop_at = [], Pacer(pace), time.monotonic() + seconds
    for ticket in tickets:
        results.append(work.redeem(ticket))
        if results[-1].verdict == "done":
            pacer.wait()
        if time.monotonic() >= stop_at:
            break
    return results


def warnings(verb: Verb, results: Sequence[BulkResult]) -> list[str]:
    """What a person must know of these decisions, beyond each one's own evidence."""
    done = [result for result in results if result.verdict == "done"]
    found = []
    if count := len({result.run_id for result in done if result.open_ended}):
        unknown = "What follows the step is not known in advance."
        if verb == "deny":
            unknown = "Each may go on without the step, and then undoes nothing."
        found.append(f"Workflows or sessions: {count:,}. {unknown}")
    lasting = Counter(name for result in done for name in result.irreversible)
    if lasting and verb == "approve":
        found.append(f"Approving lets steps run that can't be undone: {', '.join(lasting)}.")
    elif lasting:
        found.append(f"These steps have no undo or remedy, and stay in effect: {_tally(lasting)}.")
    if undone := Counter(name for result in done for name in result.takes_back):
        found.append(f"Approving an agent's undo takes back these steps: {_tally(undone)}.")
    if remedies := Counter(name for result in done for name in result.remedies):
        found.append(f"These steps get their remedy, such as a refund: {_tally(remedies)}.")
    if kept := Counter(name for result in done for name in result.kept):
        found.append(f"These steps were kept, and stay in effect: {_tally(kept)}.")
    if count := sum(result.children for result in done):
        found.append(f"Unfinished child runs: {count:,}. Each {FATES[verb]['child']}")
    if count := sum(result.accepted for result in done):
        found.append(f"Accepted calls: {count:,}. Each {FATES[verb]['answer']}")
    if count := len({result.run_id for result in done if result.waits_for_resume}):
        found.append(f"Paused or held runs: {count:,}. {UNTIL_RESUMED}")
    if verb == "resolve" and any(result.then is Status.NEEDS_HUMAN for result in done):
        found.append("A call with no attempts left parks again, as failed. Retry it afterwards.")
    return found


def _tally(steps: Counter[str]) -> str:
    return ", ".join(f"{name} ({count:,})" for name, count in steps.items())
