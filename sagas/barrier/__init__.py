"""For the services that steps call: apply each idempotency key once, in their own database."""

from sagas.barrier.barrier import Barrier, migrate, probe, prune

__all__ = ["Barrier", "migrate", "probe", "prune"]
