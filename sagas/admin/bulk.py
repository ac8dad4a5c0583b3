"""Makes one decision for many runs. Each is checked and recorded just as it would be alone."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any, Literal, NamedTuple

from sagas.api import decisions, listing
from sagas.api.backend import Backend, require_label
from sagas.api.decisions import DecisionOptions
from sagas.api.listing import FilterMatcher, listed, uses
from sagas.api.run import Run
from sagas.core.enums import ReasonCode, Status
from sagas.core.errors import Conflict, NotFound, Refused
from sagas.core.filters import Filter
from sagas.core.positions import split
from sagas.core.state import State
from sagas.reports.actions import troubles
from sagas.reports.models import Summary

Verb = Literal["retry", "probe", "cancel", "resume"]
BulkOutcome = Literal["done", "refused", "changed", "skipped"]

STEP_VERBS = ("retry", "probe")
"""These are about one call. The others are about a whole run."""
_TRIES = 5


class BulkResult(NamedTuple):
    run_id: str
    key: str | None
    step_id: str | None
    verdict: BulkOutcome
    message: str | None = None


class BulkDecision:
    """One decision, for the unfinished runs that match `wanted`. With `rehearse`, a dry run."""

    def __init__(
        self,
        backend: Backend,
        verb: Verb,
        wanted: Filter,
        signed: DecisionOptions,
        *,
        rehearse: bool,
    ) -> None:
        decisions.require_reason(signed.get("reason"))
        if (by := signed.get("by")) is not None:
            require_label(by, "by")
        if verb != "cancel" and wanted.status is None:
            paused = verb == "resume" and wanted.reason_code is not ReasonCode.WRITES_LOST
            wanted = replace(wanted, status=Status.PAUSED if paused else Status.NEEDS_HUMAN)
        self._backend, self._verb, self._signed, self._rehearse = backend, verb, signed, rehearse
        self._wanted = replace(wanted, unended=True)
        self._judge = FilterMatcher(backend, self._wanted)

    def matches(self) -> Iterator[Summary]:
        return listing.summaries(self._backend, self._wanted)

    def decide(self, match: Summary) -> Iterator[BulkResult]:
        """A result for each call that is retried or probed, or else one for the run."""
        try:
            state = self._still_matching(match)
        except (NotFound, Refused) as error:
            yield BulkResult(match.run_id, match.key, None, "refused", str(error))
            return
        if state is None:
            yield BulkResult(match.run_id, match.key, None, "changed", "it no longer matches.")
        elif self._verb == "resume" and (why := self._why_not_resume(state)):
            yield BulkResult(match.run_id, match.key, None, "skipped", why)
        elif self._verb not in STEP_VERBS:
            yield self._decide(match, state, None)
        elif step_ids := self._calls(state):
            for step_id in step_ids:
                yield self._decide(match, state if step_id == step_ids[0] else None, step_id)
        else:
            need = "waits for a retry" if self._verb == "retry" else "is in doubt"
            yield BulkResult(match.run_id, match.key, None, "skipped", f"no such call {need}.")

    def _still_matching(self, match: Summary) -> State | None:
        snapshot = self._backend.load(match.run_id, whole=False)
        # It was listed, so the filter's step has begun, and that can't change.
        run = listed(snapshot)._replace(has_step=True)
        return snapshot.state if self._judge.summary(run) else None

    def _why_not_resume(self, state: State) -> str | None:
        """Why not to resume this run, if so. Held runs are resumed only when asked for by
        reason.
        """
        if not state.header.held:
            return None if state.header.paused else "it is not paused."
        if self._wanted.reason_code is ReasonCode.WRITES_LOST:
            return None
        return f"it is held. To release held runs, give --reason-code {ReasonCode.WRITES_LOST}."

    def _calls(self, state: State) -> list[str]:
        step, code = self._wanted.step, self._wanted.reason_code
        calls: list[tuple[str, ReasonCode | None]]
        if self._verb == "retry":
            calls = [(cause.step, cause.code) for cause in troubles(state) if cause.step]
        else:
            calls = [(at, op.trouble) for at, _, op in state.active_ops() if op.in_doubt]
        found = [
            step_id
            for step_id, reason in calls
            if code in (None, reason)
            and (step is None or split(step_id)[0] in uses(state.plan, step))
        ]
        return list(dict.fromkeys(found))

    def _decide(self, match: Summary, state: State | None, step_id: str | None) -> BulkResult:
        """Decide at the version that matched the filter, and look again if the run has changed."""
        run: Run[Any] = Run(self._backend, match.run_id, match.key, rehearse=self._rehearse)
        result = BulkResult(match.run_id, match.key, step_id, "changed", "it no longer matches.")
        for _ in range(_TRIES):
            if state is None and step_id is None:
                state = self._still_matching(match)
            elif state is None:
                # The run's other calls may have been retried just now, and changed its reason.
                state = self._backend.load(run.id, whole=False).state
                state = state if step_id in self._calls(state) else None
            if state is None or (self._verb == "resume" and self._why_not_resume(state)):
                return result
            signed: DecisionOptions = {**self._signed, "if_version": state.header.version}
            try:
                getattr(run, self._verb)(*([] if step_id is None else [step_id]), **signed)
            except (Conflict, NotFound, Refused) as error:
                if run.summary().version == state.header.version:
                    return result._replace(verdict="refused", message=str(error))
                state = None
            else:
                return result._replace(verdict="done", message=None)
        return result._replace(message="it kept changing.")
