"""A run as one JSON document."""

from collections.abc import Sequence
from typing import Any

import msgspec

from sagas.core.journal import read_events
from sagas.core.limits import FORMAT
from sagas.engine.snapshot import Snapshot
from sagas.reports import history
from sagas.reports.build import Reading


def export(reading: Reading, snapshot: Snapshot, entries: Sequence[bytes]) -> dict[str, Any]:
    state = snapshot.state
    report, events = reading.report(), reading.journal(read_events(entries))
    plan = msgspec.json.decode(state.plan.text)
    if state.plan.session:
        plan |= {"steps": state.plan.steps, "catalogue": state.plan.catalogue}
    return {
        "format": FORMAT,
        "namespace": reading.namespace,
        "head": snapshot.stored.head,
        "plan_hash": state.header.plan,
        "plan": msgspec.json.decode(msgspec.json.encode(plan)),
        "input": reading.value(state.header.input),
        "report": report.as_dict(),
        "table": history.table(report, events),
        "metrics": history.metrics(report, events),
        "trace": history.trace(events),
        "journal": [event.as_dict() for event in events],
    }
