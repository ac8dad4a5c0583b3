"""A run at one version, so that all of a page, and the version in its form, agree."""

from functools import cached_property
from typing import Any

from sagas.api.decisions import rehearsal
from sagas.console.visits import Visit
from sagas.reports.models import ApprovalRequest, Report


class RunSnapshot:
    def __init__(self, visit: Visit, run_id: str) -> None:
        self.backend = visit.backend
        self.snapshot = self.backend.load(visit.run(run_id).id, whole=True)
        self.state, self.reading = self.snapshot.state, self.backend.read(self.snapshot)
        self.rehearsal = rehearsal(self.backend, self.reading)

    @cached_property
    def report(self) -> Report[Any]:
        return self.reading.report()

    def request(self, request_id: str) -> ApprovalRequest | None:
        return next((each for each in self.report.approvals if each.id == request_id), None)
