"""Spares the programs that tests start most often their imports, which are most of their cost.

`subprocess` is given a fork of a process that has already made those imports. The fork is the
test's own child, with the streams, folder, environment and session that were asked for, so it is
signalled, killed and awaited like any other. Only its entry in `ps` differs. Whatever it starts in
turn, and anything unusual, starts in the ordinary way.
"""

import ctypes
import os
import pickle
import socket
import subprocess
import sys
import threading
from contextlib import contextmanager
from pathlib import Path

import psutil

ROOT = Path(__file__).parents[2]
SAGAS = str(Path(sys.executable).with_name("sagas"))
PR_SET_CHILD_SUBREAPER = 36

# No more than each would import anyway, so that an import it lacks is still missed.
WORKER = (
    *("celery.bin.celery", "celery.apps.worker", "celery.worker.consumer", "celery.app.amqp"),
    *("celery.worker.components", "celery.app.control", "kombu.transport.redis", "sagas.api.app"),
)
COMMAND = ("sagas.cli.main",)
GUARD = (*COMMAND, "sagas.cli.guard", "sagas.guard.serve")
MODULES = {
    "saga_catalogue.providers": ("saga_catalogue.providers.routes", "tornado.httpserver"),
    "saga_catalogue.mcp_server": ("mcp.server.lowlevel", "mcp.server.stdio", "jsonschema"),
}
# Read as Python starts or as Celery is imported, so each set of values has a forker of its own.
READ_EARLY = ("PYTHON", "LANG", "LC_", "TZ", "C_", "OTEL_")


def imports_of(command):
    match command:
        case [sys.executable, "-m", "celery", *words] if "worker" in words:
            # gevent must patch the standard library before anything else imports it.
            # A pool that spawns runs the main script again, which here would be the forker's.
            return None if any("gevent" in word or "spawn" in word for word in words) else WORKER
        case [sys.executable, "-m", module, *_]:
            return MODULES.get(module)
        case [program, *words] if program == SAGAS and "demo" not in words:
            return GUARD if "guard" in words else COMMAND
    return None


class Forker:
    def __init__(self, imports, env):
        self._line, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
        script = Path(__file__).with_name("forker.py")
        command = [sys.executable, "-P", script, str(theirs.fileno()), *imports]
        # Pipes, so that Python takes none of the streams for a file that it may seek in.
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        with theirs:
            self.process = subprocess.Popen(
                command, cwd="/", env=env, pass_fds=[theirs.fileno()], **pipes
            )
        if not self._line.recv(32):
            raise RuntimeError(self.process.communicate()[1].decode())

    def fork(self, streams, **request):
        prctl = ctypes.CDLL(None).prctl
        # Only for this moment: other orphans must go to init, which reaps them.
        prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
        try:
            socket.send_fds(self._line, [pickle.dumps(request)], streams)
            pid = int(self._line.recv(32))
        finally:
            prctl(PR_SET_CHILD_SUBREAPER, 0, 0, 0, 0)
        assert pid, f"the fork failed: {request['words']}"
        return pid

    def close(self):
        self._line.close()
        with self.process:
            self.process.kill()


forkers = {}


def descendants():
    """Of this process, but for the forkers, which outlive a test."""
    kept = {forker.process.pid for forker in forkers.values()}
    return {each for each in psutil.Process().children(recursive=True) if each.pid not in kept}


@contextmanager
def warm_starts():
    cold, owner, lock = subprocess._fork_exec, os.getpid(), threading.RLock()

    def fork_exec(*given):
        words, _, _, kept, cwd, pairs, stdin, _, _, stdout, _, stderr = given[:12]
        new_session, *unusual = given[15:22]
        command = [os.fsdecode(word) for word in words]
        imports = imports_of(command)
        env = dict(os.environ if pairs is None else (os.fsdecode(p).split("=", 1) for p in pairs))
        path = [entry for entry in env.get("PYTHONPATH", "").split(os.pathsep) if entry]
        cwd = os.path.abspath(cwd or ".")
        if (
            imports is None
            or os.getpid() != owner
            or len(kept) > 1
            or any(option not in (None, -1) for option in unusual)
            or not all(Path(entry).is_relative_to(ROOT) for entry in path)
            or not os.path.isdir(cwd)
        ):
            return cold(*given)
        early = {k: v for k, v in env.items() if k.startswith(READ_EARLY) and k != "PYTHONPATH"}
        key = (imports, frozenset(early.items()))
        streams = [own if fd == -1 else fd for own, fd in enumerate((stdin, stdout, stderr))]
        words = command[1:] if command[0] == sys.executable else command
        with lock:
            if key not in forkers:
                forkers[key] = Forker(imports, early)
            # A reply that an interrupt left unread would be taken for the next process's.
            forker = forkers.pop(key)
            pid = forker.fork(
                streams, words=words, cwd=cwd, env=env, path=path, new_session=new_session
            )
            forkers[key] = forker
        return pid

    subprocess._fork_exec = fork_exec
    try:
        yield
    finally:
        subprocess._fork_exec = cold
        while forkers:
            forkers.popitem()[1].close()
