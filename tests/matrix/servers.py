"""Redis servers with a configuration of the test's own, and a group of them under Sentinel."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import redis

from saga_workers.processes import Processes, clean_env
from sagas.store.local import DURABLE, LOOPBACK, find_server, free_port

SAFE = tuple(f"{name} {value}" for name, value in DURABLE.items())


def client(port: int) -> Any:
    return redis.Redis(LOOPBACK, port, decode_responses=True, protocol=2)


def url(port: int) -> str:
    return f"redis://{LOOPBACK}:{port}/0"


class Servers:
    """Each is known by its port."""

    def __init__(self, folder: Path) -> None:
        self._folder, self.processes = folder, Processes(folder)

    def start(self, *lines: str, sentinel: bool = False) -> int:
        port = free_port()
        home = self._folder / str(port)
        home.mkdir()
        head = (f"port {port}", f"bind {LOOPBACK}", f'dir "{home}"', 'save ""')
        (home / "conf").write_text("\n".join((*head, *lines, "")))
        command = [str(find_server()), str(home / "conf"), *["--sentinel"] * sentinel]
        self.processes.spawn(str(port), command, clean_env())
        self.processes.until_logged(str(port), "+monitor" if sentinel else "to accept connections")
        return port

    def master(self) -> int:
        return self.start(*SAFE, "repl-diskless-sync-delay 0")

    def replica_of(self, master: int) -> int:
        port = self.start(*SAFE, "repl-diskless-sync-delay 0", f"replicaof {LOOPBACK} {master}")
        self.processes.until("a replica to be online", lambda: port in online_replicas(master))
        return port

    def kill(self, port: int) -> None:
        self.processes.kill(str(port))


def online_replicas(master: int) -> list[int]:
    entries = client(master).info("replication").values()
    return [
        each["port"] for each in entries if isinstance(each, dict) and each["state"] == "online"
    ]


class Group:
    """A master, its replicas and one Sentinel, which is a quorum."""

    def __init__(self, servers: Servers, replicas: int) -> None:
        first = servers.master()
        self.replicas = [servers.replica_of(first) for _ in range(replicas)]
        self.sentinel = servers.start(
            f"sentinel monitor main {LOOPBACK} {first} 1",
            "sentinel down-after-milliseconds main 2000",
            "sentinel failover-timeout main 10000",
            sentinel=True,
        )
        self.url = f"sentinel://{LOOPBACK}:{self.sentinel}/0"
        servers.processes.until("Sentinel to know the replicas", self._is_watchful)

    def master(self) -> int:
        return int(client(self.sentinel).sentinel_master("main")["port"])

    def fail_over(self) -> bool:
        """The old master stays up, and goes on taking writes until it is demoted."""
        with suppress(redis.ResponseError):
            return bool(client(self.sentinel).execute_command("SENTINEL", "FAILOVER", "main"))
        return False

    def _is_watchful(self) -> bool:
        known = client(self.sentinel).sentinel_slaves("main")
        return sum(each["master-link-status"] == "ok" for each in known) == len(self.replicas)


@contextmanager
def open_servers(folder: Path) -> Iterator[Servers]:
    folder.mkdir()
    servers = Servers(folder)
    try:
        yield servers
    finally:
        servers.processes.close()
