"""What a new run is made of."""

from typing import NamedTuple

from sagas.core.plan import RunPlan


class StartRequest(NamedTuple):
    """A start that has been checked. `value` is the input as JSON, with its secrets encrypted."""

    plan: RunPlan
    value: bytes
    key: str | None
    fingerprint: str
    by: str | None = None
    reason: str | None = None
    review: bytes | None = None
    locks: tuple[str, ...] = ()
    lock_timeout: int = 0
    trace: str | None = None


class StartResult(NamedTuple):
    run_id: str
    new: bool
