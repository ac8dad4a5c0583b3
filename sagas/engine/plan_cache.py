"""A cache of plans. A session's plan grows, so only its new steps are fetched."""

from functools import lru_cache

import msgspec

from sagas.core.errors import NotFound
from sagas.core.plan import Addition, RunPlan
from sagas.core.state import Header
from sagas.engine.ports import ADDITION, Store, StoredRun

_KEPT = 256
_decode_addition = msgspec.json.Decoder(Addition).decode


def addition_name(number: int) -> str:
    return f"{ADDITION}{number}"


class PlanCache:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._base = lru_cache(maxsize=_KEPT)(self._fetch)
        self._newest = lru_cache(maxsize=_KEPT)(lambda run_id, plan: [self._base(plan)])

    def of(self, header: Header, stored: StoredRun) -> RunPlan:
        if not header.added:
            return self._base(header.plan)
        newest = self._newest(header.run_id, header.plan)
        plan = self._catch_up(newest[0], header, stored)
        if plan.growth != header.growth:
            # Another thread has seen further, or a failover has lost a step that this one saw.
            plan = self._catch_up(self._base(header.plan), header, stored)
        newest[0] = plan
        return plan

    def _catch_up(self, plan: RunPlan, header: Header, stored: StoredRun) -> RunPlan:
        names = [addition_name(number) for number in range(len(plan.additions), header.added)]
        if not names:
            return plan
        found = stored.payloads
        if any(name not in found for name in names):
            found = self._store.payloads(header.run_id, names)
        if any(name not in found for name in names):
            raise NotFound(f"a step of session {header.run_id} is gone from the store.")
        return plan.extended(_decode_addition(found[name]) for name in names)

    def _fetch(self, plan_hash: str) -> RunPlan:
        text = self._store.plan(plan_hash)
        if text is None:
            raise NotFound(f"plan {plan_hash} is gone from the store. Were its keys evicted?")
        return RunPlan.decode(text)
