"""For the services that steps call: apply each key once. The four names below are public."""

from sagas.barrier.barrier import Barrier, migrate, probe, prune

__all__ = ["Barrier", "migrate", "probe", "prune"]
