"""What a decision may read beside the state: payloads, and who holds a lock."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

from sagas.core.expressions import Unresolved
from sagas.core.journal import Payload, payload_value
from sagas.core.state import Ref
from sagas.engine.ports import Store


class StoreLookups:
    """Neither can go stale: a payload never changes, and only a lock's holder can give it up."""

    def __init__(
        self,
        store: Store,
        run_id: str,
        loaded: dict[Ref, bytes],
        fresh: Iterable[Payload] = (),
        insist: Callable[[Callable[[], Any]], Any] = lambda call: call(),
    ) -> None:
        self._store, self._run_id, self._loaded, self._insist = store, run_id, loaded, insist
        self._fresh = {payload.ref: payload.stored for payload in fresh}

    def value(self, ref: Ref) -> Any:
        if ref not in self._fresh and ref not in self._loaded:
            self._loaded.update(self._insist(lambda: self._store.payloads(self._run_id, [ref])))
        stored = self._fresh.get(ref) or self._loaded.get(ref)
        if stored is None:
            raise Unresolved("a recorded value is gone from the store")
        return payload_value(stored)

    def holders(self, locks: Sequence[str]) -> list[str | None]:
        found: list[str | None] = self._insist(lambda: self._store.holders(locks))
        return found
