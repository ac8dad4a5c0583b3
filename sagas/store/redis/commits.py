"""A commit as `commit.lua` takes it."""

from typing import Any

from sagas.core.limits import FORMAT
from sagas.engine.ports import Commit
from sagas.store.redis.keys import Keys

_NO_BIRTH = ("",) * 4


def commit_keys(k: Keys, commit: Commit) -> list[str]:
    run_id = commit.run_id
    keys = [k.run(run_id), k.journal(run_id), k.leases(run_id), k.timers, k.mail, k.resends]
    keys += (k.claimed, k.status(commit.previous_status), k.status(commit.status), k.queues)
    keys += (k.counts, k.uncopied, k.copied, k.server)
    if commit.birth:
        keys += (k.plans, k.starts, k.all, k.saga(commit.birth.saga))
    for parcel in commit.parcels:
        keys.append(parcel.destination)
    keys += map(k.lock, commit.locks)
    return keys


def commit_args(commit: Commit, server: str, plan: bytes) -> list[Any]:
    birth, fields = commit.birth, _fields(commit)
    args: list[Any] = [commit.run_id, commit.revision, commit.previous_head, commit.entries]
    args += ("" if commit.wake_at is None else commit.wake_at, commit.entry, commit.size)
    args += commit.claimed or ("", 0)
    args += (birth.plan_hash, plan, birth.key or "", birth.fingerprint) if birth else _NO_BIRTH
    args += (commit.now, commit.locking or "", len(commit.locks))
    args += (erasing(commit), int(commit.to_archive), commit.status if commit.settles else "")
    args += (server, int(commit.allows_for_loss))
    args += (len(fields), *fields, 2 * len(commit.leases))
    for lease in commit.leases.items():
        args += lease
    args += (len(commit.ended_leases), *commit.ended_leases, 2 * len(commit.mail))
    for text, queue in commit.mail.items():
        args += (queue or "", text)
    args += (len(commit.ended_mail), *commit.ended_mail, len(commit.counts), *commit.counts)
    args.append(len(commit.parcels))
    for parcel in commit.parcels:
        args.append(parcel.content)
    return args


def erasing(commit: Commit) -> str:
    """Names an erasure, and the payloads that it spares."""
    if not commit.erase:
        return ""
    return " ".join((commit.head, *(f"p:{ref}" for ref in commit.payloads)))


def _fields(commit: Commit) -> list[Any]:
    fields: list[Any] = ["format", FORMAT, "revision", commit.revision + 1, "head", commit.head]
    fields += ("status", commit.status, "header", commit.header)
    fields += ("active", "\n".join(commit.active))
    for name, text in commit.steps.items():
        fields += ("s:" + name, text)
    for name, text in commit.payloads.items():
        fields += ("p:" + name, text)
    if commit.recent and not commit.to_archive:
        steps, refs = commit.recent
        names = [f"s:{step_id}" for step_id in steps] + [f"p:{ref}" for ref in refs]
        fields += ("recent", "\n".join(names))
    return fields
