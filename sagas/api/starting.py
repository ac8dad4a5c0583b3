"""Checking a start, of a saga or of a planner, before anything is stored."""

from collections.abc import Collection
from typing import Any, NamedTuple

from sagas.api.backend import Backend, require_label
from sagas.api.decisions import require_reason
from sagas.api.locking import locks_for
from sagas.api.run import Run
from sagas.authoring.plan import Blueprint
from sagas.authoring.values.codec import Codec
from sagas.core.plan import RunPlan
from sagas.engine.encryption import Vault
from sagas.engine.starting import Starting


def check_signature(by: str | None, reason: str | None) -> None:
    if by is not None:
        require_label(by, "by")
    require_reason(reason)


def check_start(
    vault: Vault,
    codec: Codec,
    value: Any,
    picked: Collection[str],
    key: str | None,
    by: str | None,
    reason: str | None,
) -> bytes:
    """The validated input as JSON, with its secrets encrypted."""
    if key is not None:
        require_label(key, "key")
    check_signature(by, reason)
    return vault.lock(codec.to_json(value, picked))


class Launch(NamedTuple):
    """A start that has passed every check that needs no store."""

    backend: Backend
    plan: RunPlan
    input: bytes
    key: str | None
    fingerprint: str
    by: str | None
    reason: str | None
    locks: tuple[tuple[str, ...], int]
    review: bytes | None = None

    def start(self) -> Run[Any]:
        backend, plan, value, key, fingerprint, by, reason, (locks, wait), review = self
        run_id, new = backend.engine.start(
            plan,
            value,
            key=key,
            fingerprint=fingerprint,
            by=by,
            reason=reason,
            review=review,
            locks=locks,
            lock_timeout=wait,
        )
        run: Run[Any] = Run(backend, run_id, key)
        if new:
            run._born = backend.engine.host.monotonic()
        return run

    def starting(self) -> Starting:
        _, plan, value, key, fingerprint, by, reason, (locks, wait), review = self
        return Starting(plan, value, key, fingerprint, by, reason, review, locks, wait)

    def earlier(self) -> str | None:
        """The id of the run that the key already names."""
        return self.backend.engine.started_with(self.key, self.fingerprint)


def prepare(
    backend: Backend,
    blueprint: Blueprint,
    value: Any,
    *,
    key: str | None,
    by: str | None = None,
    reason: str | None = None,
) -> Launch:
    backend.before_start()
    vault, codec, plan = backend.engine.vault, blueprint.input, blueprint.plan
    text = check_start(vault, codec, value, plan.picked, key, by, reason)
    fingerprint = codec.fingerprint(value, blueprint.name, vault.digests) if key else ""
    return Launch(backend, plan, text, key, fingerprint, by, reason, locks_for(blueprint, value))
