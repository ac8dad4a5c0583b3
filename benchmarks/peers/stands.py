"""Starts a peer's servers, workers and client, with the settings that it is fastest with."""

import os
import pwd
import signal
import subprocess
from collections.abc import Callable
from contextlib import closing, suppress
from functools import partial
from http.client import HTTPConnection

import psutil

from benchmarks.lab import Lab
from benchmarks.peers import install
from benchmarks.peers.calls import call
from saga_workers.processes import ProcessError
from sagas.store.redis.local import LOOPBACK, free_port

_DBOS_WORKERS = 2
# One partition, since the default of 24 is several times slower on two cores.
_RESTATE = """
bind-ip = "{host}"
bind-port = {node}
advertised-host = "{host}"
listen-mode = "tcp"
default-num-partitions = 1
disable-telemetry = true
disable-prometheus = true
log-filter = "warn"
admin = {{ bind-address = "{host}:{admin}", disable-web-ui = true }}
ingress = {{ bind-address = "{host}:{ingress}" }}
log-server = {{ rocksdb-disable-wal-fsync = false }}
"""


def _dbos(lab: Lab, *, queued: bool) -> None:
    port = free_port()
    url = f"postgresql://postgres@{LOOPBACK}:{port}/postgres"
    program = (install.python("dbos"), "-m", "benchmarks.peers.dbos_saga", url)
    lab.spawn("client", *program, "queued" if queued else "direct")
    _postgres(lab, port)
    if queued:
        lab.start_workers([(*program, f"worker{number}") for number in range(_DBOS_WORKERS)])


def _postgres(lab: Lab, port: int) -> None:
    programs, data, account = install.postgres(), lab.folder / "postgres", []
    data.mkdir()
    if os.geteuid() == 0:
        # PostgreSQL refuses to run as root.
        user = pwd.getpwnam("nobody")
        account = ["setpriv", f"--reuid={user.pw_uid}", f"--regid={user.pw_gid}", "--clear-groups"]
        lab.folder.chmod(0o711)
        os.chown(data, user.pw_uid, user.pw_gid)
    initdb = [*account, str(programs / "initdb"), "--username=postgres", "--auth=trust"]
    initdb += ["--encoding=UTF8", "--locale=C", str(data)]
    subprocess.run(initdb, check=True, stdout=subprocess.DEVNULL, cwd=data)
    lab.spawn(
        "postgres",
        *(*account, programs / "postgres", "-D", data, "-h", LOOPBACK, "-p", port),
        *("--unix_socket_directories=", "--fsync=on", "--synchronous_commit=on"),
        *("--shared_buffers=512MB", "--jit=off"),
        role="store",
    )

    @lab.stack.callback
    def stop() -> None:
        # Killed, it would leave its shared memory behind.
        lab.processes.signal("postgres", signal.SIGQUIT)
        with suppress(ProcessError):
            lab.processes.wait("postgres")

    lab.processes.until_logged("postgres", "ready to accept connections")


def _restate(lab: Lab) -> None:
    if [name for name, link in psutil.net_if_stats().items() if link.isup] != ["lo"]:
        raise ProcessError("Restate is run only in a network that has nothing but loopback.")
    # The network is this round's own, so no port is taken.
    node, admin, ingress, service = 5122, 9070, 8080, 9080
    config, python = lab.folder / "restate.toml", install.python("restate")
    config.write_text(_RESTATE.format(host=LOOPBACK, node=node, admin=admin, ingress=ingress))
    lab.spawn("restate", install.restate_server(), "--config-file", config, role="store")
    lab.spawn(
        "service",
        *(python, "-m", "granian", "--host", LOOPBACK, "--port", service, "--workers", 1),
        *("--interface", "asginl", "--http", "2", "--no-ws", "--loop", "uvloop"),
        "benchmarks.peers.restate_saga:app",
        role="workers",
    )
    lab.spawn("client", python, "-m", "benchmarks.peers.restate_client", LOOPBACK, ingress)

    def answer(port: int, path: str, body: object = None) -> str:
        with suppress(OSError), closing(HTTPConnection(LOOPBACK, port, timeout=10)) as connection:
            return str(call(connection, path, body))
        return ""

    deployment = {"uri": f"http://{LOOPBACK}:{service}"}
    lab.processes.until("Restate", lambda: answer(admin, "/deployments", deployment))
    lab.processes.until("its ingress", lambda: "Saga" in answer(ingress, "/restate/health"))


PEERS: dict[str, Callable[[Lab], None]] = {
    "dbos": partial(_dbos, queued=True),
    "dbos-direct": partial(_dbos, queued=False),
    "restate": _restate,
}
