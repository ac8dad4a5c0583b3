import json
import os
import secrets
import sys
from contextlib import closing

import pytest

from saga_workers.processes import Processes, clean_env
from sagas.store.redis.local import LocalRedis
from tests.agents.scripted import NO_TELEMETRY, Reply, agent_of
from tests.agents.support import ledger, make_desk

os.environ.update(NO_TELEMETRY)


@pytest.fixture(scope="module")
def desk(tmp_path_factory, pytestconfig):
    folder = tmp_path_factory.mktemp("desk")
    with LocalRedis(folder / "redis") as server, closing(Processes(folder)) as processes:
        env = clean_env() | {"DESK_URL": server.url, "DESK_FOLDER": str(folder)}
        env["PYTHONPATH"] = str(pytestconfig.rootpath)
        worker = ["-m", "celery", "-A", "tests.agents.worker", "worker", "-c", "3"]
        processes.spawn("worker", [sys.executable, *worker, "--without-mingle"], env)
        made = make_desk(server.url, folder, mcp=True)
        made.url, made.folder, made.processes, made.env = server.url, folder, processes, env
        made.kit = made.shop.toolkit(made.steps, undo=True)
        yield made


class Chat:
    """One conversation with an agent, and what the provider and the engine know of it."""

    def __init__(self, desk, framework, **options):
        self.desk, self.framework, self.id = desk, framework, f"chat-{secrets.token_hex(4)}"
        self.agent = agent_of(framework, desk.kit, desk.folder, self.id, **options)
        self.say, self.resume = self.agent.say, self.agent.resume

    @property
    def ledger(self):
        return ledger(self.desk.folder, self.id)

    @property
    def run(self):
        return self.desk.kit.session(self.id).run

    @property
    def requests(self):
        return list(self.run.report().approvals)

    @property
    def decisions(self):
        events = (each for each in self.run.journal() if each.type in ("approved", "denied"))
        return [(each.type, each.data["by"]) for each in events]

    def file(self, ending):
        return self.desk.folder / f"{self.id}.{ending}"

    def until(self, what, ready):
        return self.desk.processes.until(what, ready)

    def spawn(self, method, *arguments):
        program = [sys.executable, "-m", "tests.agents.scripted", self.framework, self.id]
        self.desk.processes.spawn(self.id, [*program, method, json.dumps(arguments)], self.desk.env)

    def elsewhere(self, method, *arguments):
        self.spawn(method, *arguments)
        self.desk.processes.wait(self.id)
        return Reply(*json.loads(self.desk.processes.log(self.id).splitlines()[-1]))


@pytest.fixture
def chat_on(desk):
    return lambda framework, **options: Chat(desk, framework, **options)
