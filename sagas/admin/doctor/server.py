"""Whether Redis will keep what it acknowledges. `info` is empty if the server hides INFO."""

from collections.abc import Iterator
from typing import Any

from sagas.admin.doctor.findings import Finding
from sagas.engine.ports import Durability
from sagas.store.redis.durability import EVICTION, read_settings, unsafe
from sagas.store.redis.store import RedisStore
from sagas.store.redis.watch import RUN_BYTES, online_replicas, room

Info = dict[str, Any]

_OLDEST_MAJOR = 7


def durability(store: RedisStore, info: Info, modes: set[Durability]) -> Iterator[Finding]:
    """`modes` is each `durability` that is known to be in use."""
    if len(modes) > 1:
        text = f"durability is {' in one place and '.join(sorted(modes))} in another."
        yield Finding("durability", "warning", text, "Give every process the same.")
    settings = read_settings(store, info)
    refused = {setting for mode in modes for setting in unsafe(settings, mode)}
    for setting, found in settings.items():
        name, wanted, risk = setting
        if setting.is_safe(found):
            yield Finding(name, "ok", f"It is {found}.")
        elif setting in refused and found:
            text = f"It is {found}: {risk}. Until that is fixed, no run starts and no call is made."
            yield Finding(name, "problem", text, _set(name, wanted))
        elif setting in refused:
            text = "Redis would not tell, so no run starts and no call is made."
            fix = 'Allow INFO and CONFIG GET. If the service is durable, pass durability="trust".'
            yield Finding(name, "problem", text, fix)
        elif "trust" in modes:
            text = f'It is {found or "hidden"}, and durability="trust" vouches for the service.'
            yield Finding(name, "unchecked", text, "See that your provider keeps every write.")
        else:
            text = f"It is {found or 'hidden'}, so unfinished runs are held when Redis restarts."
            yield Finding(name, "warning", text, _set(name, wanted))
    if info.get("evicted_keys") and not str(settings[EVICTION]).startswith("volatile-"):
        text = f"Redis has evicted keys since it started: {info['evicted_keys']:,}."
        yield Finding("maxmemory-policy", "warning", text, "Run `sagas verify`.")


def memory(info: Info, unfinished: int) -> Finding:
    if "maxmemory" not in info:
        return _hidden("memory", "how much room it has")
    used, limit = info["used_memory"], info["maxmemory"]
    text = f"Redis uses {used / 2**20:,.1f} MiB"
    if not limit:
        return Finding("memory", "ok", f"{text}, with no limit.")
    text += f" of {limit / 2**20:,.1f}."
    if room(info, unfinished) >= RUN_BYTES:
        return Finding("memory", "ok", text)
    text += " The rest is kept for unfinished runs, so no new run starts."
    return Finding("memory", "problem", text, "Raise maxmemory, or archive ended runs.")


def runs_scripts(info: Info) -> bool:
    return int(str(info.get("redis_version", _OLDEST_MAJOR)).split(".")[0]) >= _OLDEST_MAJOR


def version(info: Info) -> Finding:
    if "redis_version" not in info:
        return _hidden("server", f"its version, which must be {_OLDEST_MAJOR} or newer")
    valkey = info.get("valkey_version")
    name = f"Valkey {valkey}" if valkey else f"Redis {info['redis_version']}"
    if not runs_scripts(info):
        text = f"{name} can't run the store's scripts."
        return Finding("server", "problem", text, f"Upgrade to Redis {_OLDEST_MAJOR} or Valkey.")
    return Finding("server", "ok", f"{name}.")


def replicas(info: Info, asked: list[int], trusted: bool) -> Iterator[Finding]:
    """`asked` is each `min_replicas` that is known to be in use."""
    if len(set(asked)) > 1:
        text = f"min_replicas is {min(asked)} in one place and {max(asked)} in another."
        yield Finding("replicas", "warning", text, "Give every process the same.")
    if "role" not in info:
        yield _hidden("replicas", "whether it has replicas")
    elif info["role"] != "master":
        text = "This server is a replica, and takes no writes."
        yield Finding("replicas", "problem", text, "Name the master, or use a sentinel:// URL.")
    else:
        yield _counted(online_replicas(info), asked, trusted)


def _counted(online: int, asked: list[int], trusted: bool) -> Finding:
    if not asked:
        text = f"{online} online. min_replicas is known only to the app and its workers."
        return Finding("replicas", "unchecked", text, "Give -A, or start a worker.")
    wanted = max(asked)
    text = f"{online} online, and min_replicas is {wanted}."
    if online < wanted:
        text += " No start is acknowledged and no call is made."
        return Finding("replicas", "problem", text, "Bring a replica back, or lower min_replicas.")
    if online and not wanted and not trusted:
        text += " A failover can lose a claim, so every unfinished run is held after one."
        fix = "Pass min_replicas=1 to Sagas and Client."
        return Finding("replicas", "warning", text, fix)
    if wanted and online == wanted:
        text += " If any one server is lost, work stops until it is back."
        return Finding("replicas", "warning", text, "Add a replica.")
    return Finding("replicas", "ok", text)


def _set(name: str, value: str) -> str:
    return f"Run `CONFIG SET {name} {value}`, and put it in the server's configuration."


def _hidden(check: str, what: str) -> Finding:
    return Finding(check, "unchecked", f"Redis would not tell {what}.", "Look at your provider.")
