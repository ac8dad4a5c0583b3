"""An app that is run as a script, which billiard runs again in each process that it spawns."""

import sys
from contextlib import closing

from saga_workers.processes import Processes, clean_env
from sagas import Client
from sagas.store.redis.local import LocalRedis
from tests.api.processes import PATIENCE, ROOT
from tests.support.spawned import pool_flags

SCRIPT = """
import billiard
from celery import Celery
from sagas import Ctx, Sagas

def create():
    app = Celery(__name__, broker={url!r})
    shop = Sagas(app)

    @shop.readonly("where")
    def where(ctx: Ctx) -> str:
        return billiard.current_process().name + " " + app.conf.task_default_queue

    return app, shop.saga("s")(lambda plan, _: plan.do(where))

app, saga = create()
if __name__ == "__main__":
    app.conf.task_default_queue = "set-late"
    saga.start(None, key="k")
    print("started", flush=True)
    app.worker_main(["worker", "-c", "1", "--without-mingle", *{flags!r}])
"""


def test_a_spawned_process_has_the_steps_of_the_main_script_and_the_workers_settings(tmp_path):
    with LocalRedis(tmp_path / "redis") as server, closing(Processes(tmp_path)) as processes:
        script = tmp_path / "trip.py"
        script.write_text(SCRIPT.format(url=server.url, flags=pool_flags("spawn")))
        env = clean_env() | {"PYTHONPATH": str(ROOT)}
        processes.spawn("worker", [sys.executable, str(script)], env)
        processes.until_logged("worker", "started")
        report = Client(server.url).find(key="k").wait(PATIENCE)
    assert report.result == "SpawnPoolWorker-1 set-late"
