"""The buttons that lead to a run's decisions. Each opens a form that the run would accept."""

from collections.abc import Iterator
from itertools import islice
from typing import Any, NamedTuple

from sagas.admin import decided, previews
from sagas.console.users import APPROVER, OPERATOR, User
from sagas.reports.actions import Rehearsal
from sagas.reports.models import Report

_MOST_REVIEWS = 3


class Button(NamedTuple):
    label: str
    page: str
    query: dict[str, str]
    primary: bool = False


class Buttons:
    """What one user may decide about one version of a run."""

    def __init__(self, user: User, rehearsal: Rehearsal, report: Report[Any]) -> None:
        self._user, self._rehearsal, self._report = user, rehearsal, report

    def __iter__(self) -> Iterator[Button]:
        yield from islice(self._reviews(), _MOST_REVIEWS)
        for page in ("repair", "undo", "signal", "resume", "pause", "cancel", "abandon"):
            if button := self.to(page):
                yield button

    def to(self, page: str) -> Button | None:
        """The button for one of an operator's pages."""
        rehearsal, label = self._rehearsal, f"{page.capitalize()}…"
        if not self._user.has(OPERATOR):
            return None
        if page == "repair":
            return self._repair()
        if page == "signal":
            names = (wait.name for wait in self._report.waits if wait.kind == "signal")
            taken = any(rehearsal.offer("signal", name=name) for name in names)
            return Button(label, page, {}) if taken else None
        action = rehearsal.offer(page)
        if not action or previews.why_not(rehearsal, page):
            return None
        forced = {"force": "true"} if action.args.get("force") else {}
        return Button(label, page, forced, primary=page == "resume")

    def behind_pause(self) -> list[decided.Decided]:
        """The decisions that wait for the run to be resumed."""
        return decided.since_pause(self._rehearsal.reading)

    def _reviews(self) -> Iterator[Button]:
        for asked in self._report.approvals:
            may = self._user.has(APPROVER) and self._user.has(asked.role or APPROVER)
            if may and self._rehearsal.offer("deny", request_id=asked.id):
                yield Button(f"Review {asked.step_id}", "approve", {"request": asked.id}, True)

    def _repair(self) -> Button | None:
        reading = self._rehearsal.reading
        # A held run's evidence may be out of date, so its hold comes first.
        steps = {} if reading.state.header.held else previews.steps_to_repair(reading, self._report)
        for place, step_id in enumerate(steps):
            if previews.repairs(self._rehearsal, step_id) or previews.correctable(
                self._rehearsal, step_id
            ):
                return Button("Repair", "repair", {"step": step_id} if place else {}, True)
        return None
