"""What follows from a step's declarations when a worker dies in its call."""

from typing import Any

from sagas.core.enums import Kind

RUNGS = {
    "retry": "run it again",
    "key": "call again with the same key",
    "probe": "ask its probe",
    "undo": "run its undo",
    "person": "a person decides",
}


def after_crash(step: dict[str, Any]) -> list[str]:
    """What settles a call in doubt, in the order it is tried."""
    if step["kind"] == Kind.READONLY:
        return ["retry"]
    rungs = ["key"] if step["do"]["idempotent"] and step["do"]["retries"] else []
    rungs += ["probe"] if step["do"]["probe"] else []
    return [*rungs, "undo" if step["undo"] and step["undo"]["when_unknown"] else "person"]
