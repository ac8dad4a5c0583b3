"""Tests your sagas on the real engine, in memory, and your steps against their providers."""

from sagas.testing.harness import Case, Harness
from sagas.testing.proving import prove
from sagas.testing.proving.proof import Finding, Proof
from sagas.testing.proxy import Proxy
from sagas.testing.signals import Signal

__all__ = ["Case", "Finding", "Harness", "Proof", "Proxy", "Signal", "prove"]
