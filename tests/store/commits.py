"""Commits for the port's tests. To a store their bytes are opaque, so any will do."""

import secrets
import time
from collections.abc import Callable
from typing import Any, TypeVar

from sagas.engine.ports import Commit, CommitResult, NewRun, Store, StoredRun

T = TypeVar("T")
DURABLE = ("appendonly yes", "appendfsync always")
Start = Callable[..., int]


def draft(
    store: Store, run_id: str = "r", *, key: str | None = None, saga: str = "s", **changes: Any
) -> Commit:
    """The run's next commit, or its first."""
    token, stored = secrets.token_hex(4), store.load(run_id)
    fields: dict[str, Any] = {"now": store.now(), "entry": token.encode(), "head": token}
    fields |= {"header": b"header", "status": "running"}
    if stored is None:
        fields["new_run"] = NewRun(saga=saga, plan_hash="h", plan=b"plan", key=key, fingerprint="f")
    else:
        fields |= {"revision": stored.revision, "previous_head": stored.head}
        fields |= {"entries": stored.entries, "previous_status": store.status(run_id)}
    return Commit(run_id=run_id, **fields | changes)


def put(store: Store, run_id: str = "r", **changes: Any) -> Commit:
    commit = draft(store, run_id, **changes)
    assert store.commit(commit) is CommitResult.COMMITTED
    return commit


def load(store: Store, steps: list[str] | tuple[()] | None = ()) -> StoredRun:
    stored = store.load("r", steps)
    assert stored
    return stored


def eventually(look: Callable[[], T]) -> T:
    deadline = time.monotonic() + 30
    while not (found := look()):
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(0.005)
    return found
