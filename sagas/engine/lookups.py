"""What a decision may read beside the state: payloads, and who holds a lock."""

from collections.abc import Callable, Sequence
from typing import Any

from sagas.core.journal import Payload, payload_value
from sagas.core.nodes import Unresolved
from sagas.core.state import Ref
from sagas.engine.ports import Store

_WORTH_KEEPING_BYTES = 2_048
_KEPT = 16


class Parsed:
    """A cache of the large values that were read last, since each step of a loop reads its list."""

    def __init__(self) -> None:
        self._values: dict[Ref, Any] = {}

    def get(self, ref: Ref, fetch: Callable[[Ref], bytes]) -> Any:
        if (value := self._values.pop(ref, None)) is None:
            value = payload_value(stored := fetch(ref))
            if len(stored) < _WORTH_KEEPING_BYTES:
                return value
        self._values[ref] = value
        for oldest in list(self._values)[:-_KEPT]:
            self._values.pop(oldest, None)
        return value


class StoreLookups:
    """Reads payloads and lock holders for `decide`.

    Neither answer can go stale: a payload never changes, and a run only moves up its queues.
    """

    def __init__(
        self,
        store: Store,
        run_id: str,
        loaded: dict[Ref, bytes],
        fresh: Sequence[Payload] = (),
        insist: Callable[[Callable[[], Any]], Any] = lambda call: call(),
        parsed: Parsed | None = None,
        decode: Callable[[bytes], Any] = payload_value,
        leap: int = 0,
    ) -> None:
        self.leap = leap
        self._store, self._run_id, self._loaded, self._insist = store, run_id, loaded, insist
        self._fresh = fresh
        self._parsed, self._decode = parsed, decode

    def value(self, ref: Ref) -> Any:
        return (
            self._parsed.get(ref, self._fetch) if self._parsed else self._decode(self._fetch(ref))
        )

    def _fetch(self, ref: Ref) -> bytes:
        for payload in self._fresh:
            if payload.ref == ref:
                return payload.stored
        if ref not in self._loaded:
            self._loaded.update(self._insist(lambda: self._store.payloads(self._run_id, [ref])))
        stored = self._loaded.get(ref)
        if stored is None:
            raise Unresolved("a recorded value is gone from the store")
        return stored

    def holders(self, locks: Sequence[str]) -> list[str | None]:
        found: list[str | None] = self._insist(lambda: self._store.holders(locks))
        return found

    def ranks(self, queues: Sequence[str]) -> list[int | None]:
        found: list[int | None] = self._insist(lambda: self._store.ranks(self._run_id, queues))
        return found
