"""Moving a namespace's runs under the app's `global_keyprefix`.

The app's record says "moving" from before the first key is renamed until after the last, and no
process of the app acts meanwhile. Every part can be repeated, so an interrupted move is run again.
"""

import re
from collections.abc import Iterator, Sequence
from typing import Literal, NamedTuple

from msgspec.structs import replace

from sagas.api.backend import Backend
from sagas.core.enums import Status
from sagas.core.errors import Refused, StoreUnavailable
from sagas.store.redis import apps, scripts
from sagas.store.redis.client import StoreClient
from sagas.store.redis.keys import Keys
from sagas.store.redis.sharing import AppStore

_PAGE = 500
# A keeper writes its pulse every tenth of a lease.
_PULSE_LASTS_MS = 3_000
_BINDING = "_kombu.binding."


class PrefixMove(NamedTuple):
    runs: int
    """Not counting those that have left for the archive."""
    unfinished: int
    start_keys: int
    outbox_rows: int


def move(backend: Backend, *, all_ours: bool, dry_run: bool) -> PrefixMove | None:
    """Move the runs, and return how much was moved, or `None` if there is nothing to move."""
    store = _prefixed(backend)
    old, new, record = Keys(store.keys.namespace), store.keys, store.namespace_check.record()
    moved_to = apps.moved_to(store, old)
    if moved_to not in (None, new.global_keyprefix):
        if record.unprefixed == "moving" and not dry_run:
            _set_progress(store, "")
        raise Refused(f'the runs were already moved under the key prefix "{moved_to}".')
    resuming = record.unprefixed == "moving" and moved_to is not None
    rows = backend.outbox.unprefixed() if backend.outbox else []
    if not resuming and not store.namespace_check.may_own_unprefixed_runs(record):
        if not (backend.outbox and rows) or apps.has_runs(store, old):
            return None
        if not dry_run:
            backend.outbox.take_over(rows)
        return PrefixMove(0, 0, 0, len(rows))
    found = PrefixMove(*_count(store, (old, new) if resuming else (old,)), len(rows))
    if not resuming:
        if apps.has_runs(store, new):
            raise Refused(
                f'there are runs under the key prefix "{new.global_keyprefix}" already, and the '
                "two sets can't be merged. Let the others finish, and then give --leave."
            )
        _require_unmixed(store, 0 if all_ours else found.unfinished)
    _require_idle(store, (old, new))
    if not dry_run:
        _carry_out(backend, store, old)
    return found


def leave(backend: Backend) -> None:
    """Record that the runs with no key prefix are another deployment's."""
    store = _prefixed(backend)
    begun = apps.moved_to(store, Keys(store.keys.namespace)) == store.keys.global_keyprefix
    if begun and store.namespace_check.record().unprefixed == "moving":
        raise Refused("some of the runs have been moved already. Run this again without --leave.")
    _set_progress(store, "left")


def prefixes_with_runs(store: StoreClient, most_pages: int) -> list[str]:
    """Other key prefixes of this namespace. In a large Redis, it may not find them all."""
    tail, found = Keys(store.keys.namespace).plans, set[str]()
    for _, page in zip(range(most_pages), _scan(store, f"*{_glob_escape(tail)}"), strict=False):
        found.update(key.removesuffix(tail) for key in page)
    found.discard(store.keys.global_keyprefix)
    return sorted(each for each in found if apps.has_runs(store, Keys(store.keys.namespace, each)))


def _prefixed(backend: Backend) -> AppStore:
    store = backend.redis
    assert isinstance(store, AppStore)
    if not store.keys.global_keyprefix:
        raise Refused("the app has no global_keyprefix in its broker_transport_options.")
    return store


def _set_progress(store: AppStore, state: Literal["", "moving", "moved", "left"]) -> None:
    store.namespace_check.change(lambda record: replace(record, unprefixed=state))


def _count(store: StoreClient, places: Sequence[Keys]) -> tuple[int, int, int]:
    unfinished = [keys.status(s) for keys in places for s in Status if not s.ended]
    return (
        sum(store.command("ZCARD", keys.all) for keys in places),
        sum(store.command("ZCARD", index) for index in unfinished),
        sum(store.command("HLEN", keys.starts) for keys in places),
    )


def _require_idle(store: AppStore, places: Sequence[Keys]) -> None:
    now = store.now()
    for keys in places:
        workers = store.command("ZCOUNT", keys.workers, f"({now}", "+inf")
        if workers or now - int(store.command("HGET", keys.pulse, "at") or 0) < _PULSE_LASTS_MS:
            raise Refused(
                "a worker, keeper or guard is still at work on these runs. Stop them all first. "
                "One that was killed counts for three leases, which is 30 s by default."
            )


def _require_unmixed(store: AppStore, unfinished: int) -> None:
    """Refuse if unfinished runs may be another deployment's, judging by its queues' bindings."""
    pages = _scan(store, f"?*{_BINDING}*")
    others = {key.partition(_BINDING)[0] for page in pages for key in page}
    others.discard(store.keys.global_keyprefix)
    if others and unfinished:
        raise Refused(
            f'Celery also uses this Redis with the key prefix "{min(others)}", so some of the '
            f"{unfinished:,} unfinished runs may be that deployment's, and this one's workers "
            "would make their calls. Finish or cancel those first. `sagas --store URL ls` lists "
            "the runs. If all that are unfinished are this deployment's, give --all-ours."
        )


def _carry_out(backend: Backend, store: AppStore, old: Keys) -> None:
    new = store.keys
    if backend.archive:
        # A database that is away should stop the move before it begins.
        backend.archive.take_over(old.sql_namespace, [])
    _set_progress(store, "moving")
    chosen = store.script(scripts.BEGIN_MOVE, [old.plans, new.plans], new.global_keyprefix)
    if chosen.decode() != new.global_keyprefix:
        _set_progress(store, "")
        raise Refused(f'the runs are being moved under the key prefix "{chosen.decode()}".')
    if store.command("EXISTS", old.server) and store.command("EXISTS", old.all):
        # The runs' own record of their server says whether they must be held.
        store.command("UNLINK", new.server)
    # Once a run's hash has gone nothing can be committed to it, so its other keys stand still.
    for page in _scan(store, _glob_escape(old.run("")) + "*"):
        if backend.archive:
            run_ids = [key.removeprefix(old.run("")) for key in page]
            backend.archive.take_over(old.sql_namespace, run_ids)
        _rename(store, page)
    for page in _scan(store, _glob_escape(old.prefix) + "*"):
        _rename(store, [key for key in page if key != old.plans])
    if backend.outbox:
        backend.outbox.take_over(backend.outbox.unprefixed())
    _set_progress(store, "moved")


def _rename(store: StoreClient, keys: Sequence[str]) -> None:
    new, prefix = store.keys, store.keys.global_keyprefix
    pairs = [name for key in keys for name in (key, prefix + key)]
    for key in map(bytes.decode, store.script(scripts.MOVE_KEYS, pairs)):
        # These are about processes, and say nothing of any run.
        if prefix + key not in (new.apps, new.server, new.pulse, new.workers, new.topics):
            raise Refused(
                f"{key} and {prefix}{key} both exist, so a process has written during the move. "
                "Stop it, merge the first key into the second and delete it, and run this again."
            )
        store.command("UNLINK", key)


def _scan(store: StoreClient, pattern: str) -> Iterator[list[str]]:
    cursor = None
    while cursor != 0:
        try:
            cursor, keys = store.command("SCAN", cursor or 0, "MATCH", pattern, "COUNT", _PAGE)
        except StoreUnavailable as error:
            if apps.is_out_of_reach(error):
                raise Refused("this needs a Redis user that may run SCAN.") from error
            raise
        yield [key.decode(errors="replace") for key in keys]


def _glob_escape(text: str) -> str:
    return re.sub(r"[][*?\\]", r"\\\g<0>", text)
