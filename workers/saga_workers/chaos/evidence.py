"""All that the store and the ledger hold once a chaos run is over."""

from collections import defaultdict
from contextlib import closing
from dataclasses import dataclass, field
from typing import Any

from saga_catalogue.providers.wire import Records
from saga_workers.chaos.raw_redis import RawRedis
from saga_workers.chaos.runner import patient_providers
from saga_workers.cluster import Cluster
from sagas import Client, Event, Report, StoreUnavailable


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
    with closing(RawRedis(cluster.settings.store)) as raw_redis:
        run_ids = raw_redis.run_ids()
    for run_id in run_ids:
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
