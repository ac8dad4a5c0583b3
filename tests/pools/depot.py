"""An application for `sagas worker`. Its provider's ledger is a file, and so is each gate."""

import asyncio
import json
import os
import sys
import threading
import time
from contextvars import Context
from pathlib import Path

from celery import Celery, current_task, signals
from celery.exceptions import SoftTimeLimitExceeded

from sagas import Ctx, Flow, Landed, NotLanded, Plan, RetryPolicy, Sagas

LONG = 600


class Depot:
    """A run's input names the gate at which its call waits, once it has taken effect."""

    def __init__(self, folder, broker, conf=None, **options):
        self.folder, self.sagas, self._gates = Path(folder), {}, {}
        (results := self.folder / "results").mkdir(exist_ok=True)
        # A result in Redis would look for its server when it is collected, long after the test.
        self.app = Celery("depot", broker=broker, backend=f"file://{results}", set_as_current=False)
        self.app.conf.update(conf or {})
        self.shop = Sagas(self.app, **{"lease": LONG} | options)
        (self.folder / "ledger").touch()
        self._steps()
        self._own_tasks()

    def write(self, subject, what):
        with (self.folder / "ledger").open("ab", buffering=0) as file:
            file.write(f"{subject} {what}\n".encode())

    def ledger(self):
        found = {}
        for line in (self.folder / "ledger").read_text().split("\n")[:-1]:
            subject, _, what = line.partition(" ")
            found.setdefault(subject, []).append(what)
        return found

    def open(self, gate):
        (self.folder / gate).touch()

    def _wait(self, gate):
        while gate and not (self.folder / gate).exists():
            time.sleep(0.02)

    async def _await(self, gate):
        async def look():
            while gate and not (self.folder / gate).exists():
                await asyncio.sleep(0.02)

        if gate not in self._gates:
            # With no context, or the first call would be held to have left it running.
            self._gates[gate] = Context().run(asyncio.create_task, look())
        await asyncio.shield(self._gates[gate])

    def _steps(self):
        shop = self.shop

        def called(ctx, gate):
            self.write(ctx.run_id, ctx.key)
            self.write(f"at:{gate}", current_task.request.id)

        async def awaiting(ctx: Ctx, gate: str) -> str:
            called(ctx, gate)
            await self._await(gate)
            return threading.current_thread().name

        def plain(ctx: Ctx, gate: str) -> str:
            called(ctx, gate)
            self._wait(gate)
            return threading.current_thread().name

        async def blocking(ctx: Ctx, gate: str) -> str:
            return plain(ctx, gate)

        async def threaded(ctx: Ctx, gate: str) -> str:
            return await asyncio.to_thread(plain, ctx, gate)

        def saga(name, *steps):
            def plan(plan: Plan, gate: str):
                return [plan.do(step, gate) for step in steps][-1]

            self.sagas[name] = shop.saga(name)(plan)

        def define(name, function, **options):
            usual = {"timeout": LONG, "settle": 0.1, "retry": RetryPolicy(times=3, backoff=0.1)}
            saga(name, step := shop.retriable(name, **usual | options)(function))
            return step

        keyed = define("keyed", awaiting, idempotent=True)
        blind, in_thread = define("blind", awaiting), define("plain", plain)
        define("blocking", blocking)
        define("threaded", threaded)
        define("limited", awaiting, rate_limit="1/h")
        define("far", awaiting, queue="far")
        saga("pair", keyed, blind)
        saga("mixed", keyed, in_thread)

        @define("probed", awaiting).probe()
        async def find(ctx: Ctx) -> Landed[str] | NotLanded:
            return Landed("found") if ctx.run_id in self.ledger() else NotLanded()

        @define("read-on-loop", awaiting).before()
        async def read_on_loop(ctx: Ctx) -> None:
            self.write(ctx.run_id, threading.current_thread().name)

        @define("read-in-thread", awaiting).before()
        def read_in_thread(ctx: Ctx) -> None:
            self.write(ctx.run_id, threading.current_thread().name)

        @shop.workflow("family")
        def family(flow: Flow, gate: str) -> list[str]:
            names = ["pair", "mixed", "plain"]
            return flow.map(names, lambda name: flow.child(self.sagas[name], gate), concurrency=3)

        @shop.workflow("careless", timeout=LONG)
        def careless(flow: Flow, gate: str) -> str:
            try:
                self.write(f"at:{gate}", "workflow")
                self._wait(gate)
            except Exception:
                return "a way that no replay would go"
            return "done"

        self.sagas |= {"family": family, "careless": careless}

    def _own_tasks(self):
        def task(**options):
            return lambda run: self.app.task(name=run.__name__, shared=False, **options)(run)

        @task()
        def mark(subject, what):
            self.write(subject, what)

        def on_retry(task, *_):
            self.open(f"{task.request.id}-{task.request.retries + 1}")

        @task(bind=True, acks_late=True, on_retry=on_retry)
        def flaky(task):
            # Celery sends a retry before it stores RETRY, which could overwrite the next result.
            self._wait(task.request.retries and f"{task.request.id}-{task.request.retries}")
            if task.request.retries < 2:
                raise task.retry(countdown=0)
            return task.request.retries

        @task()
        def leave():
            sys.exit(3)

        @task(acks_late=True)
        def errand(gate):
            try:
                self.write(f"at:{gate}", current_task.request.id)
                self._wait(gate)
            except SoftTimeLimitExceeded:
                return "hurried"
            finally:
                self.write(f"left:{gate}", current_task.request.id)
            return "done"

        @task()
        def stuck():
            time.sleep(LONG)


if "DEPOT" in os.environ:
    depot = Depot(**json.loads(os.environ["DEPOT"]))
    app = depot.app

    def note(signal, task_id, **_):
        depot.write(task_id, signal.name)

    def start_unless_refused(thread, start=threading.Thread.start):
        """A real limit on threads would not bind root."""
        if thread.name.startswith("sagas-task-") and (depot.folder / "no-threads").exists():
            raise RuntimeError("can't start new thread")
        start(thread)

    threading.Thread.start = start_unless_refused
    signals.worker_process_init.connect(lambda **_: depot.write("worker", "set up"), weak=False)
    signals.task_prerun.connect(note)
    signals.task_postrun.connect(note)
