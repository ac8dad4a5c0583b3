"""All that the store and the ledger hold once a chaos run is over."""

from collections import defaultdict
from contextlib import closing
from dataclasses import dataclass, field
from typing import Any

from saga_catalogue.providers.wire import Records
from saga_workers.chaos.runner import patient_providers
from saga_workers.cluster import Cluster
from sagas import Client, Event, Report, StoreUnavailable
from sagas.api.backend import DEFAULT_NAMESPACE
from sagas.store.redis.connection import connect
from sagas.store.redis.keys import Keys


@dataclass(frozen=True)
class RunRecord:
    report: Report[Any]
    journal: list[Event]


@dataclass
class Evidence:
    histories: dict[str, RunRecord] = field(default_factory=dict)
    """By the run's id."""
    damage: dict[str, list[str]] = field(default_factory=dict)
    """Why a run did not verify, by its id."""
    ledgers: defaultdict[str, Records] = field(
        default_factory=lambda: defaultdict(lambda: Records(calls=[], effects=[]))
    )
    """By order."""


def gather(cluster: Cluster) -> Evidence:
    evidence = Evidence()
    with closing(patient_providers(cluster)) as providers:
        ledger = providers.ledger()
    for call in ledger.calls:
        evidence.ledgers[call.order].calls.append(call)
    for effect in ledger.effects:
        evidence.ledgers[effect.order].effects.append(effect)
    client = Client(cluster.settings.store)
    for run_id in _stored_runs(cluster.settings.store):
        try:
            run = client.get(run_id)
            if problems := run.verify():
                evidence.damage[run_id] = problems
            evidence.histories[run_id] = RunRecord(run.report(), run.journal())
        except StoreUnavailable:
            raise
        except Exception as error:
            # Damage can make a reader raise anything, and must not hide the other runs.
            evidence.damage.setdefault(run_id, []).append(f"it can't be read: {error!r}")
    return evidence


def _stored_runs(url: str) -> list[str]:
    """From the keys themselves, so that a run which fell out of the indexes is audited too."""
    prefix = Keys(DEFAULT_NAMESPACE).run("")
    with connect(url) as store:
        keys = set(store.scan_iter(f"{prefix}*", count=5000))
    return sorted(key.decode().removeprefix(prefix) for key in keys)
