"""A run as one JSON document."""

from collections.abc import Sequence
from typing import Any

import msgspec

from sagas.core.journal import read_events
from sagas.core.limits import FORMAT
from sagas.core.reading import Reading
from sagas.engine.snapshot import Snapshot


def export(reading: Reading, snapshot: Snapshot, entries: Sequence[bytes]) -> dict[str, Any]:
    state = snapshot.state
    return {
        "format": FORMAT,
        "namespace": reading.namespace,
        "head": snapshot.stored.head,
        "plan_hash": state.header.plan,
        "plan": msgspec.json.decode(state.plan.text),
        "input": reading.value(state.header.input),
        "report": reading.report().as_dict(),
        "journal": [event.as_dict() for event in reading.journal(read_events(entries))],
    }
