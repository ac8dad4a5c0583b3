"""Backoff, quiet, and the life of a key."""

from sagas.core.ids import digest
from sagas.core.plan import Policy
from sagas.core.state import Header, Op


def backoff(header: Header, step_id: str, policy: Policy, failures: int) -> int:
    """The wait after so many failures in a row."""
    wait = min(policy.backoff << min(max(failures - 1, 0), 40), policy.cap)
    if policy.jitter:
        # Drawn from the run's id: spread across runs, yet the same in every process.
        wait -= int(digest(header.run_id, step_id, failures)[:8], 16) % (wait // 2 + 1)
    return wait


def quiet_after(ended_at: int, policy: Policy) -> int:
    # The clock is cut to whole milliseconds, so one more makes sure that `settle` has passed.
    return ended_at + policy.settle + 1


def key_outlasts(header: Header, op: Op, policy: Policy, at: int) -> bool:
    """Whether the provider will still know the key when an attempt claimed `at` goes quiet."""
    quiet = quiet_after(at + max(policy.timeout, header.lease), policy)
    return quiet <= op.first_claim + policy.key_ttl
