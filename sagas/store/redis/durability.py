"""Whether Redis will keep what it acknowledges, and noticing when it may not have.

The namespace keeps a record of the server that it was last seen on. The commit script refuses
to write on any other, so a restart or a failover is always noticed here first. If that may have
lost writes, the record names a loss, and the script then takes no commit of an unfinished run
until the run has been held.

The record's fields are `id`, `version`, `risk` and `risk_at`, `replicated` once the server has
had a replica, `verified` while claims rest on its settings, `loss` and `why`, and `sweep` while
runs are still being made due.
"""

import logging
import math
import os
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from enum import IntEnum
from typing import Any, NamedTuple, get_args

from sagas.core.enums import Status
from sagas.core.errors import InvalidPlan, NotDurable, StoreFull, StoreUnavailable
from sagas.core.ids import started_at
from sagas.engine.ports import Durability
from sagas.engine.shared_call import SharedCall
from sagas.store.redis import scripts
from sagas.store.redis.client import StoreClient

log = logging.getLogger("sagas")


MODES: tuple[Durability, ...] = get_args(Durability)
VARIABLE = "SAGAS_DURABILITY"


class Setting(NamedTuple):
    name: str
    wanted: str
    risk: str

    def is_safe(self, value: str | None) -> bool:
        # A volatile policy evicts only keys with a TTL, and none of ours has one.
        return value == self.wanted or (self is EVICTION and str(value).startswith("volatile-"))


EVICTION = Setting("maxmemory-policy", "noeviction", "a full Redis drops the state of live runs")
_ON_REWRITE = Setting(
    "no-appendfsync-on-rewrite", "no", "nothing is synced while Redis rewrites its log"
)
SETTINGS = (
    Setting("appendonly", "yes", "a restart forgets claims, so calls are repeated blindly"),
    Setting("appendfsync", "always", "a power cut can lose a claim, so a call is repeated blindly"),
    _ON_REWRITE,
    EVICTION,
)
Settings = dict[Setting, str | None]
"""Each setting's value, or `None` where the server will not tell."""


def choose_durability(given: object) -> Durability:
    name = VARIABLE if given is None else "durability"
    value = (os.environ.get(VARIABLE) or "verify") if given is None else given
    for mode in MODES:
        if value == mode:
            return mode
    raise InvalidPlan(f'{name} takes "verify", "trust" or "lossy", not {value!r:.80}.')


def read_settings(store: StoreClient, info: dict[str, Any]) -> Settings:
    found = store.ask("CONFIG GET", *(setting.name for setting in SETTINGS))
    # Managed servers hide CONFIG, but most still answer INFO.
    if "aof_enabled" in info:
        found.setdefault("appendonly", "yes" if info["aof_enabled"] else "no")
    found.setdefault(EVICTION.name, info.get("maxmemory_policy"))
    # Some that let `appendfsync` be chosen have no such setting.
    if "appendfsync" in found:
        found.setdefault(_ON_REWRITE.name, _ON_REWRITE.wanted)
    return {setting: found.get(setting.name) or None for setting in SETTINGS}


def unsafe(settings: Settings, mode: Durability) -> list[Setting]:
    """The settings whose values this mode does not accept."""
    return [
        setting
        for setting, value in settings.items()
        if not setting.is_safe(value)
        if mode == "verify" or (setting is EVICTION and (value or mode == "lossy"))
    ]


def refusal(address: str, settings: Settings, mode: Durability, *, known: bool) -> str | None:
    """Why no run may start and no call be claimed. `known`: INFO told which server this is."""
    wrong = unsafe(settings, mode)
    if not wrong and (known or mode == "trust"):
        return None
    found = ", ".join(f"{setting.name} {value or 'hidden'}" for setting, value in settings.items())
    trouble = "is not seen to keep what it acknowledges" if wrong else "hides INFO from scripts"
    ways = "".join(f"\n- {way}" for way in _ways_out(settings, wrong, mode, known=known))
    return (
        f"the Redis at {address} {trouble}, so no run starts and no call is made. After a crash "
        f"or a failover, a call could be repeated. Its settings: {found}. Do one of these:{ways}"
    )


def _ways_out(
    settings: Settings, wrong: list[Setting], mode: Durability, *, known: bool
) -> Iterator[str]:
    if changes := " ".join(f"{each.name} {each.wanted}" for each in wrong if settings[each]):
        yield f"Run `CONFIG SET {changes}`, and put the same in the server's configuration file."
    if not known or any(settings[each] is None for each in wrong):
        yield (
            "Let this user run INFO and CONFIG GET: don't rename them, and in an ACL add "
            "`+info +config|get`."
        )
    yield 'Use another Redis, with Sagas(app, store="redis://..."). `sagas server` runs one here.'
    if EVICTION in wrong and settings[EVICTION]:
        # No mode accepts it.
        return
    yield (
        'Pass durability="trust" if the service keeps every write but can\'t show it, such as '
        f"MemoryDB. Or set {VARIABLE}=trust."
    )
    if mode == "verify" and known:
        yield (
            'Pass durability="lossy" to accept that the newest writes can be lost. After Redis '
            "restarts, every unfinished run then waits for a person, and the newest runs may be "
            f"forgotten with their start keys. Or set {VARIABLE}=lossy."
        )


FRESH_SECONDS = 1.0
RESERVE = 0.1
"""The share of `maxmemory` that is left to runs in flight and to the app's own tasks."""
RUN_BYTES = 8_192
"""What an unfinished run is expected to grow by."""
# Others are starting runs too, so each process looks again after using this much of the room.
_OWN_SHARE, _MOST_UNSEEN_BYTES = 1 / 16, 2**20
# A risk that no process has confirmed for this long belongs to an earlier deploy.
_RISK_LASTS_MS = 60_000
_SWEEP_PAGE = 1_000


class Risk(IntEnum):
    """What could lose an acknowledged claim."""

    NONE = 0
    FAILOVER = 1
    RESTART = 2


class _Reading(NamedTuple):
    now: int
    server: str
    record: dict[str, str]
    unfinished: int
    oldest: str
    info: dict[str, Any]
    settings: Settings


class ServerWatch:
    """Checks the server behind the store: its settings, its free memory, and whether it is new."""

    def __init__(self, store: StoreClient, mode: Durability) -> None:
        self._store, self.mode = store, mode
        self._indexes = [store.keys.status(status) for status in Status if not status.ended]
        self.server = ""
        """The server that was last checked."""
        self.refusal: str | None = None
        self._room = self._allowance = math.inf
        self._checked_at, self._connects = -math.inf, 0
        self._began_at, self._checks = -math.inf, SharedCall(self._check)
        self._claims = self._sweeping = self._complained = self._has_no_log = False

    def require_durable(self) -> None:
        if not self._claims:
            self._claims, self._checked_at = True, -math.inf
        # A refusal is never taken from memory, so that a fix counts at once.
        if self._is_in_question():
            self._checks.make_if(self._is_in_question)
        if self.refusal:
            raise NotDurable(self.refusal)
        if self._has_no_log:
            raise StoreUnavailable(
                f"the Redis at {self._store.address} is still writing its first append-only file."
            )

    def require_durable_if_reached(self) -> None:
        """For a worker as it starts, which must be able to do so while Redis is away."""
        try:
            self.require_durable()
        except NotDurable:
            raise
        except StoreUnavailable:
            pass

    def require_room(self, sizes: Sequence[int]) -> None:
        """Raise `StoreFull` unless there is room for new runs of these sizes."""
        with suppress(NotDurable):
            self.require_durable()
        # A run is soon twice the size of its input, which its steps' arguments repeat.
        needed = sum(2 * size + RUN_BYTES for size in sizes)
        if needed > self._allowance:
            self._checks.make_if(lambda: needed > self._allowance)
            if needed > self._room:
                raise StoreFull(
                    f"the Redis at {self._store.address} is nearly full, so no new run starts. "
                    "What is left is kept for unfinished runs and the app's own tasks. Raise "
                    "maxmemory, or give Sagas an archive= that ended runs can move to."
                )
        self._allowance -= needed
        # Many starts may share one check.
        self._room -= needed

    def keep(self) -> None:
        """For each round of a keeper: check again if it is time, and go on holding runs."""
        self._checks.make_if(self._is_stale)
        if self._claims and self._complained != bool(self.refusal):
            self._complained = bool(self.refusal)
            if self.refusal:
                log.error("NotDurable: %s", self.refusal)
            else:
                log.warning("The store is durable again, and calls go on.")
        if self._sweeping:
            keys = [self._store.keys.server, self._store.keys.timers, *self._indexes]
            self._sweeping = bool(self._store.script(scripts.MAKE_DUE, keys, _SWEEP_PAGE))

    def check(self) -> None:
        self._checks.make_if(lambda: True)

    def _check(self) -> None:
        store = self._store
        while True:
            began, connects, claims = time.monotonic(), store.connects, self._claims
            self._began_at = began
            seen = self._read()
            refused = refusal(store.address, seen.settings, self.mode, known=bool(seen.server))
            lapsed = claims and bool(unsafe(seen.settings, self.mode))
            if self.mode == "lossy" or lapsed:
                risk = Risk.RESTART
            elif claims and self.mode == "verify" and not store.min_replicas:
                risk = Risk.FAILOVER
            else:
                risk = Risk.NONE
            changes = _changes(seen, risk, claims=claims, lapsed=lapsed) if seen.server else {}
            verified = "1" if self.mode == "verify" else ""
            if claims and not refused and seen.server and verified != _verified(seen):
                changes["verified"] = verified
            if not changes or self._write(seen, changes):
                break
        if "loss" in changes and seen.unfinished:
            said = "%s, so its %d unfinished runs are held. `sagas why RUN` says what to check."
            log.critical(said, changes["why"], seen.unfinished)
        elif self.server and seen.server and "id" not in seen.record:
            said = "The Redis at %s has lost its data. Its runs and their start keys are forgotten."
            log.critical(said, store.address)
        self._sweeping = "sweep" in seen.record or "sweep" in changes
        self._room = room(seen.info, seen.unfinished)
        self._allowance = min(self._room * _OWN_SHARE, _MOST_UNSEEN_BYTES)
        # In this order, so that no other thread takes the new server for one that has passed.
        self.refusal = refused
        self._has_no_log = self.mode == "verify" and _is_writing_first_log(seen.info)
        self.server = seen.server
        if claims == self._claims:
            self._checked_at, self._connects = began, connects

    def _is_in_question(self) -> bool:
        return bool(self.refusal) or self._has_no_log or self._is_stale()

    def _is_stale(self) -> bool:
        reconnected = self._connects != self._store.connects
        now = time.monotonic()
        # Hundreds of calls need not all make a routine check that one of them has just begun.
        routine = now - self._checked_at < 2 * FRESH_SECONDS
        newest = max(self._checked_at, self._began_at) if routine else self._checked_at
        return reconnected or now - newest >= FRESH_SECONDS

    def _read(self) -> _Reading:
        """The id comes first. If the server changes after that, the commit script says so."""
        keys = [self._store.keys.server, *self._indexes]
        now, server, flat, unfinished, oldest = self._store.script(scripts.READ_SERVER, keys)
        words = [word.decode() for word in flat]
        record = dict(zip(words[::2], words[1::2], strict=True))
        info = self._store.ask("INFO")
        settings = read_settings(self._store, info)
        return _Reading(now, server.decode(), record, unfinished, oldest.decode(), info, settings)

    def _write(self, seen: _Reading, changes: dict[str, object]) -> bool:
        fields = (word for pair in changes.items() for word in pair)
        known = (seen.server, seen.record.get("version", 0))
        keys = [self._store.keys.server]
        return bool(self._store.script(scripts.NOTE_SERVER, keys, *known, *fields))


def _changes(seen: _Reading, own: Risk, *, claims: bool, lapsed: bool) -> dict[str, object]:
    """What to write in the record. `own` is the risk that this process takes."""
    record, changes = seen.record, dict[str, object]()
    recorded, age = Risk(int(record.get("risk", 0))), seen.now - int(record.get("risk_at", 0))
    if record.get("id") != seen.server:
        changes["id"] = seen.server
    # Only the first to see a new server judges it, and that may be a process that claims nothing.
    wrong = any(seen.settings[each] for each in unsafe(seen.settings, "verify"))
    weakened = wrong and _verified(seen) and not claims
    if why := _loss(seen, Risk.RESTART if weakened else max(own, recorded)):
        changes |= {"loss": f"{seen.now}-{seen.server[:8]}", "why": why, "sweep": "0 -"}
    is_new = _process(record.get("id", "")) != _process(seen.server)
    renews = own == recorded > Risk.NONE and not lapsed and not 0 <= age < _RISK_LASTS_MS / 4
    lowers = claims and own < recorded and (is_new or age > _RISK_LASTS_MS)
    if own > recorded or renews or lowers:
        # The risk of a wrong setting ends as soon as it is put right.
        changes |= {"risk": int(own), "risk_at": 0 if lapsed else seen.now}
    if is_new or not record.get("replicated"):
        replicated = "1" if online_replicas(seen.info) else ""
        if replicated != record.get("replicated", ""):
            changes["replicated"] = replicated
    return changes


def _loss(seen: _Reading, risk: Risk) -> str | None:
    """What has happened since the record was written, if it may have lost writes."""
    process, _, took_over_from = seen.server.partition(" ")
    if "id" not in seen.record:
        # An earlier release kept no record, or the first one was itself lost.
        up_since = seen.now - 1000 * seen.info.get("uptime_in_seconds", 0)
        older = seen.oldest and started_at(seen.oldest) < up_since
        restarted = older and risk is Risk.RESTART
        return "Redis has restarted since these runs began" if restarted else None
    earlier, _, earlier_took_over_from = seen.record["id"].partition(" ")
    promoted = took_over_from not in ("", earlier_took_over_from)
    if risk is Risk.NONE or (process == earlier and not promoted):
        return None
    if risk is Risk.RESTART:
        return "Redis restarted or failed over, and it did not sync every write"
    # A replica that was restarted as the master looks just like the master restarted.
    if took_over_from or seen.record.get("replicated"):
        return "Redis may have failed over, and no min_replicas covered that"
    return None


def _verified(seen: _Reading) -> str:
    return seen.record.get("verified", "")


def _process(server: str) -> str:
    return server.partition(" ")[0]


def _is_writing_first_log(info: dict[str, Any]) -> bool:
    """After `CONFIG SET appendonly yes`, a crash loses everything until that is done."""
    writing = info.get("aof_rewrite_in_progress") or info.get("aof_rewrite_scheduled")
    # A log that was on from the start has no base either, but is rewritten only past 64 MB.
    return bool(writing) and info.get("aof_base_size") == 0 and info["aof_current_size"] < 2**26


def online_replicas(info: dict[str, Any]) -> int:
    return sum(isinstance(each, dict) and each.get("state") == "online" for each in info.values())


def room(info: dict[str, Any], unfinished: int) -> float:
    """How many bytes new runs may take."""
    if not (limit := info.get("maxmemory")):
        return math.inf
    used = info["used_memory"] - info.get("mem_not_counted_for_evict", 0)
    if str(info.get("maxmemory_policy")).startswith("volatile-"):
        # A cache keeps such a Redis full, and gives way. Its size is estimated from its keys.
        counts = [each for each in info.values() if isinstance(each, dict) and "expires" in each]
        keys, expiring = (sum(each[name] for each in counts) for name in ("keys", "expires"))
        used -= info.get("used_memory_dataset", 0) * expiring / max(keys, 1)
    return float(limit * (1 - RESERVE) - used - unfinished * RUN_BYTES)
