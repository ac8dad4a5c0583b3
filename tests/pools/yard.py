"""A depot with a Redis of its own, and the `sagas worker`s that a test starts there."""

import json
import sys
from contextlib import contextmanager
from uuid import uuid4

import psutil
import redis

from saga_workers.processes import Processes, clean_env
from sagas.store.redis.local import LocalRedis
from tests.api.processes import PATIENCE, ROOT
from tests.pools.depot import Depot

COMMAND = [sys.executable, "-m", "sagas.cli", "-A", "tests.pools.depot:app"]
QUIET = ["--without-mingle", "--without-gossip", "--without-heartbeat"]


class Yard(Depot):
    def __init__(self, folder, server, **options):
        given = {"folder": str(folder), "broker": server.url, **options}
        super().__init__(**given)
        self.server, self.processes = server, Processes(folder)
        self.redis = redis.Redis.from_url(server.url)
        # Celery's command would take APP for its app.
        own = {"DEPOT": json.dumps(given), "PYTHONPATH": str(ROOT), "APP": "some-other-program"}
        self.env = clean_env() | own

    def employ(self, *flags):
        command = [*COMMAND, "worker", "-n", "w@depot", "-l", "INFO", *QUIET, *flags]
        self.processes.spawn("w", command, self.env)
        self.processes.until_logged("w", " ready.")
        # It subscribes to its commands a moment later.
        self.until(self.redis.pubsub_numpat)

    def until(self, ready):
        return self.processes.until("the condition", ready, PATIENCE)

    def until_exit(self):
        status = psutil.Process(self.processes.pid("w")).wait(PATIENCE)
        self.processes.kill("w")
        return status

    def start(self, saga, gate=""):
        return self.sagas[saga].start(gate)

    def send(self, task, *args, **options):
        return self.app.tasks[task].apply_async(args, **options)

    def until_at(self, gate, count=1):
        """Return the tasks that have reached the gate, once there are so many."""
        self.until(lambda: len(self.ledger().get(f"at:{gate}", ())) >= count)
        return self.ledger()[f"at:{gate}"]

    def ask(self, command, **arguments):
        asking = {"arguments": arguments, "reply": True, "limit": 1, "timeout": PATIENCE}
        [reply] = self.app.control.broadcast(command, **asking)
        return reply["w@depot"]

    def pool(self):
        return self.ask("stats")["pool"]


def new_gate():
    return uuid4().hex


def settled(run):
    return run.wait(PATIENCE, until="settled")


def doubts(run):
    events = run.journal()
    notes = [e.data["note"] for e in events if e.data.get("outcome") == "unknown"]
    return notes + [e.type for e in events if e.type == "lease_lost"]


@contextmanager
def open_yard(folder, **options):
    with LocalRedis(folder / "redis") as server:
        yard = Yard(folder, server, **options)
        try:
            with yard.app, yard.redis:
                yield yard
        finally:
            yard.processes.close()
            # pytest shows this only for a test that failed.
            for log in folder.glob("*.log"):
                lines = log.read_text().splitlines()
                print(*[line for line in lines if "INFO/" not in line][-60:], sep="\n")
