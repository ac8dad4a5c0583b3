"""Whether a Redis is set up to keep what it acknowledges, and what each mode asks of it."""

import os
from collections.abc import Iterator
from typing import Any, NamedTuple, get_args

from sagas.core.errors import InvalidPlan
from sagas.engine.ports import Durability
from sagas.store.redis.client import StoreClient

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
    """Those that this mode does not accept."""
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
