"""Redis servers with a configuration of the test's own, and a group of them under Sentinel."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import chain, combinations, repeat
from pathlib import Path
from typing import Any

import redis
from redis.crc import key_slot

from saga_workers.processes import Processes, clean_env
from sagas.store.redis.local import DURABLE, LOOPBACK, find_server
from tests.support.ports import free_port

SAFE = tuple(f"{name} {value}" for name, value in DURABLE.items())
SLOTS = 16_384
CLUSTERED = (
    "cluster-enabled yes",
    "cluster-node-timeout 3000",
    "cluster-allow-replica-migration no",
    "repl-diskless-sync-delay 0",
)


def client(port: int) -> Any:
    return redis.Redis(LOOPBACK, port, decode_responses=True, protocol=2)


def url(port: int) -> str:
    return f"redis://{LOOPBACK}:{port}/0"


class Servers:
    """Each is known by its port."""

    def __init__(self, folder: Path) -> None:
        self._folder, self.processes = folder, Processes(folder)

    def start(self, *lines: str, sentinel: bool = False, tls: bool = False) -> int:
        port = free_port()
        home = self._folder / str(port)
        home.mkdir()
        listen = f"port 0\ntls-port {port}" if tls else f"port {port}"
        head = (listen, f"bind {LOOPBACK}", f'dir "{home}"', 'save ""')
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
        # For up to a second an online replica gets no writes, and Sentinel may promote it even so.
        client(master).set("streaming", port)
        self.processes.until("it to get writes", lambda: client(port).get("streaming") == str(port))
        client(master).delete("streaming")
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


class Cluster:
    """Shards with equal shares of the slots. `replicas` says how many each one has."""

    def __init__(self, servers: Servers, replicas: Sequence[int]) -> None:
        self._until = servers.processes.until
        buses = {}
        for _ in range(len(replicas) + sum(replicas)):
            bus = free_port()
            buses[servers.start(*SAFE, *CLUSTERED, f"cluster-port {bus}")] = bus
        self.nodes = list(buses)
        self.masters, spare = self.nodes[: len(replicas)], self.nodes[len(replicas) :]
        for number, master in enumerate(self.masters):
            first, last = (SLOTS * edge // len(replicas) for edge in (number, number + 1))
            order(master, "ADDSLOTSRANGE", first, last - 1)
            order(master, "SET-CONFIG-EPOCH", number + 1)
        for one, other in combinations(self.nodes, 2):
            order(one, "MEET", LOOPBACK, other, buses[other])
        self._until("the nodes to meet", lambda: all(map(self._knows_all, self.nodes)))
        self.replicas = {
            master: [spare.pop() for _ in range(count)]
            for master, count in zip(self.masters, replicas, strict=True)
        }
        for master, followers in self.replicas.items():
            for port in followers:
                order(port, "REPLICATE", order(master, "MYID"))
        self._until("the replicas", self._is_whole)

    def move(self, namespace: str, source: int, target: int) -> Iterator[None]:
        """As `redis-cli --cluster reshard` does. It pauses before the first key, and after it."""
        slot, ids = slot_of(namespace), {port: order(port, "MYID") for port in (source, target)}
        order(target, "SETSLOT", slot, "IMPORTING", ids[source])
        order(source, "SETSLOT", slot, "MIGRATING", ids[target])
        yield
        for count in chain([1], repeat(100)):
            if not (keys := order(source, "GETKEYSINSLOT", slot, count)):
                break
            client(source).migrate(LOOPBACK, target, keys, 0, 30_000)
            if count == 1:
                yield
        for port in dict.fromkeys((target, source, *self.masters)):
            order(port, "SETSLOT", slot, "NODE", ids[target])

    def _knows_all(self, port: int) -> bool:
        known = order(port, "NODES")
        is_up = "cluster_state:ok" in order(port, "INFO")
        return is_up and known.count(" connected") == len(self.nodes) and "handshake" not in known

    def _is_whole(self) -> bool:
        count = len(self.nodes) - len(self.masters)
        return all(order(port, "NODES").count("slave") == count for port in self.nodes) and all(
            set(online_replicas(master)) == set(ports) for master, ports in self.replicas.items()
        )


def order(port: int, *words: object) -> Any:
    return client(port).execute_command("CLUSTER", *words)


def slot_of(namespace: str) -> int:
    return key_slot(namespace.encode())


@contextmanager
def open_servers(folder: Path) -> Iterator[Servers]:
    folder.mkdir()
    servers = Servers(folder)
    try:
        yield servers
    finally:
        servers.processes.close()
