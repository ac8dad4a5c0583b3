"""A Redis, the providers and whichever workers a test asks for, all as real processes."""

import os
import signal
import sys
import uuid
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path

import psutil
import redis

from saga_workers.processes import Processes, clean_env
from sagas.store.redis.local import LocalRedis
from tests.faults.desk import AUTHORISE, CONFIRM, LONG, Desk, Job, Settings
from tests.support.spawned import pool_flags, worker_command

FULL = os.environ.get("SAGAS_TEST_FULL") == "1"
LEASE = 10 if FULL else 1
PATIENCE = 150 if FULL else 90
"""Seconds after which a test has hung. It is no measure of speed."""

POOLS = ("prefork", "spawn", "threads", "solo", "gevent", "sagas")
DONE = [AUTHORISE, CONFIRM]
ROOT = Path(__file__).parents[2]


@dataclass(frozen=True)
class Worker:
    pool: str = "prefork"
    concurrency: int = 2
    queue: str = "celery"
    lease: float = LEASE
    release: int = 1
    handoff: bool = False
    skew: float = 0
    event_loop: bool = True
    endless_polls: bool = False
    blind_pool: bool = False
    conf: dict = field(default_factory=dict)


KEEPER = Worker("solo", queue="nothing")


class Site:
    def __init__(self, folder):
        self.folder, self.processes = folder, Processes(folder)
        self._workers, self._desks, self._stack = {}, {}, ExitStack()
        self.cases = []

    def __enter__(self):
        with ExitStack() as stack:
            self._server = stack.enter_context(LocalRedis(self.folder / "redis"))
            stack.callback(self.processes.close)
            self._spawn("providers", "saga_catalogue.providers", "--port=0")
            self.processes.until_logged("providers", "Serving ")
            self._url = self.processes.log("providers").partition("Serving ")[2].split()[0]
            self.redis = stack.enter_context(redis.Redis.from_url(self._server.url))
            self.providers, self.control = self.desk().providers, self.desk().app.control
            stack.callback(self.providers.close)
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *_):
        self._stack.close()

    def desk(self, lease=LONG, release=1):
        """A run keeps the lease of the process that started it."""
        if (lease, release) not in self._desks:
            self._desks[lease, release] = Desk(self._settings(lease=lease, release=release))
        return self._desks[lease, release]

    def employ(self, wait=True, **workers):
        """Have these workers running and no others. One that already is, is left alone."""
        for name in [name for name in self._workers if self._workers[name] != workers.get(name)]:
            self.kill(name)
        new = {name: worker for name, worker in workers.items() if name not in self._workers}
        for name, worker in new.items():
            own = {
                key: value for key, value in vars(worker).items() if key in Settings.model_fields
            }
            program, *words = worker_command("tests.faults.served", *pool_flags(worker.pool))
            self._spawn(
                name,
                "tests.faults.skewed" if worker.skew else program,
                *(*words, f"--hostname={name}@desk"),
                *("-c", str(worker.concurrency), "-Q", worker.queue),
                *("--loglevel=INFO", "--without-mingle", "--without-gossip"),
                DESK=self._settings(**own).model_dump_json(),
            )
            self._workers[name] = worker
        for name in new if wait else ():
            self.processes.until_logged(name, " ready.")

    def kill(self, name):
        del self._workers[name]
        self.processes.kill(name)

    def signal_group(self, name, number):
        os.killpg(self.processes.pid(name), number)

    def begin_shutdown(self, name, number=signal.SIGTERM):
        """Signal the main process alone, as Docker and Kubernetes do."""
        os.kill(self.processes.pid(name), number)
        self.processes.until_logged(name, "Warm shutdown" if number == signal.SIGTERM else "Ctrl+C")

    def until_exit(self, name):
        status = psutil.Process(self.processes.pid(name)).wait(PATIENCE)
        self.kill(name)
        return status

    def until(self, what, ready, timeout=PATIENCE):
        return self.processes.until(what, ready, timeout)

    def now(self):
        seconds, micros = self.redis.time()
        return seconds + micros / 1e6

    def let_pass(self, seconds):
        """Only for showing that something does not happen in that time."""
        end = self.now() + seconds
        self.until(f"{seconds} s to pass", lambda: self.now() > end, seconds + PATIENCE)

    def start(self, saga, trick="", *, fault=None, lease=LONG, release=1, **options):
        """`fault` is what the provider does to the authorisation."""
        case = Case(self, uuid.uuid4().hex[:12])
        if fault:
            self.providers.fault(AUTHORISE, fault, order=case.order, **options)
        if trick == "gil":
            os.mkfifo(case.fifo)
        case.run = self.desk(lease, release).sagas[saga].start(Job(order=case.order, trick=trick))
        self.cases.append(case)
        return case

    def _settings(self, **own):
        return Settings(store=self._server.url, providers=self._url, folder=self.folder, **own)

    def _spawn(self, name, module, *args, **env):
        env = {**clean_env(), "PYTHONPATH": str(ROOT), "PYTHONUNBUFFERED": "1", **env}
        self.processes.spawn(name, [sys.executable, "-m", module, *args], env)


class Case:
    """One run, and what the providers' ledger says of it."""

    def __init__(self, site, order):
        self.site, self.order = site, order
        self.fifo = site.folder / f"{order}.fifo"

    def wait(self, until="ended"):
        return self.run.wait(PATIENCE, until=until)

    def applied(self):
        return [effect.action for effect in self.site.providers.ledger(self.order).effects]

    def calls(self, action=AUTHORISE):
        return self.site.providers.ledger(self.order, action).calls

    def outcomes(self, action=AUTHORISE):
        return [call.outcome for call in self.calls(action)]

    def events(self, kind):
        return [event for event in self.run.journal() if event.type == kind]

    def doubts(self):
        """Why each attempt that was left unknown was so."""
        reports = [event.data for event in self.events("reported")]
        notes = [data["note"] for data in reports if data["outcome"] == "unknown"]
        return notes + ["lease lost" for _ in self.events("lease_lost")]

    def pid(self):
        return int((self.site.folder / f"{self.order}.pid").read_text())

    def until_called(self):
        self.site.until("the call to arrive", self.calls)
        return self

    def until_event(self, kind):
        return self.site.until(f"the event {kind}", lambda: self.events(kind))

    def release(self):
        """Let a call go on that the provider is holding or delaying."""
        self.site.providers.clear_faults(self.order)

    def assert_done_once(self):
        assert (self.wait().status, self.applied()) == ("completed", DONE)
