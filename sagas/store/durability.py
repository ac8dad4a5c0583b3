"""Whether Redis is set up to keep what it acknowledges."""

from typing import NamedTuple

from sagas.store.redis import RedisStore
from sagas.store.survey import ask


class Setting(NamedTuple):
    name: str
    wanted: str
    risk: str


SETTINGS = (
    Setting("appendonly", "yes", "a restart forgets claims, so calls are repeated blindly"),
    Setting("appendfsync", "always", "a power cut can lose a claim, so a call is repeated blindly"),
    Setting("maxmemory-policy", "noeviction", "a full Redis drops the state of live runs"),
)


def read_settings(store: RedisStore) -> dict[Setting, str | None]:
    """Each setting's value, or `None` where the server will not tell."""
    return {setting: _read(store, setting.name) for setting in SETTINGS}


def _read(store: RedisStore, name: str) -> str | None:
    if value := ask(store, "CONFIG GET", name).get(name):
        return str(value)
    # Managed servers hide CONFIG, but most still answer INFO.
    info = ask(store, "INFO")
    if name == "appendonly" and "aof_enabled" in info:
        return "yes" if info["aof_enabled"] else "no"
    policy: str | None = info.get("maxmemory_policy")
    return policy if name == "maxmemory-policy" else None


def warnings(store: RedisStore) -> list[str]:
    return [
        f"Redis would not tell its {setting.name}. Unless it is {setting.wanted}, {setting.risk}."
        if found is None
        else f"Redis has {setting.name} {found}: {setting.risk}. Set it to {setting.wanted}."
        for setting, found in read_settings(store).items()
        if found != setting.wanted
    ]
