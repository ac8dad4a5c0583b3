"""Whether Redis will keep what it acknowledges. `info` is empty if the server hides INFO."""

from collections.abc import Iterator
from typing import Any

from sagas.api.doctor.findings import Finding
from sagas.store.durability import read_settings
from sagas.store.redis import RedisStore
from sagas.store.survey import ask

Info = dict[str, Any]

_OLDEST_MAJOR = 7
_NEARLY_FULL = 0.9
_REWRITE = "no-appendfsync-on-rewrite"


def durability(store: RedisStore, info: Info) -> Iterator[Finding]:
    for (name, wanted, risk), found in read_settings(store).items():
        if found is None:
            text = f"Redis would not tell. Unless it is {wanted}, {risk}."
            yield Finding(name, "unchecked", text, f"See that it is {wanted} at your provider.")
        elif found == wanted:
            yield Finding(name, "ok", f"It is {found}.")
        else:
            yield Finding(name, "problem", f"It is {found}, so {risk}.", _set(name, wanted))
    if ask(store, "CONFIG GET", _REWRITE).get(_REWRITE) == "yes":
        text = f"{_REWRITE} is yes, so nothing is synced while the log is being rewritten."
        yield Finding("appendfsync", "problem", text, _set(_REWRITE, "no"))
    if info.get("evicted_keys"):
        text = f"Redis has evicted keys since it started: {info['evicted_keys']:,}."
        yield Finding("maxmemory-policy", "warning", text, "Run `sagas verify`.")


def memory(info: Info) -> Finding:
    if "maxmemory" not in info:
        return _hidden("memory", "how much room it has")
    used, limit = info["used_memory"], info["maxmemory"]
    text = f"Redis uses {used / 2**20:,.1f} MiB"
    if not limit:
        return Finding("memory", "ok", f"{text}, with no limit.")
    text += f" of {limit / 2**20:,.1f}."
    if used < _NEARLY_FULL * limit:
        return Finding("memory", "ok", text)
    text += " While it is full, no run starts or moves."
    return Finding("memory", "problem", text, "Raise maxmemory. The runs then go on.")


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
    if info.get("cluster_enabled"):
        text = f"{name} is in cluster mode, and neither the store nor Celery follows its slots."
        return Finding("server", "problem", text, "Use one master, under Sentinel for failover.")
    return Finding("server", "ok", f"{name}.")


def replicas(store: RedisStore, info: Info, asked: list[int]) -> Iterator[Finding]:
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
        online = sum(isinstance(v, dict) and v.get("state") == "online" for v in info.values())
        yield _counted(online, asked, store.address.startswith("sentinel"))


def _counted(online: int, asked: list[int], fails_over: bool) -> Finding:
    if not asked:
        text = f"{online} online. min_replicas is known only to the app and its workers."
        return Finding("replicas", "unchecked", text, "Give -A, or start a worker.")
    wanted = max(asked)
    text = f"{online} online, and min_replicas is {wanted}."
    if online < wanted:
        text += " No start is acknowledged and no call is made."
        return Finding("replicas", "problem", text, "Bring a replica back, or lower min_replicas.")
    if online and not wanted:
        text += " A failover can lose a claim, so a call is repeated blindly."
        fix = "Pass min_replicas=1 to Sagas and Client."
        return Finding("replicas", "problem" if fails_over else "warning", text, fix)
    if wanted and online == wanted:
        text += " If any one server is lost, work stops until it is back."
        return Finding("replicas", "warning", text, "Add a replica.")
    return Finding("replicas", "ok", text)


def _set(name: str, value: str) -> str:
    return f"Run `CONFIG SET {name} {value}`, and put it in the server's configuration."


def _hidden(check: str, what: str) -> Finding:
    return Finding(check, "unchecked", f"Redis would not tell {what}.", "Look at your provider.")
