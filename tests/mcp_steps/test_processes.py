import asyncio
import json
import multiprocessing
import os
import sys
from pathlib import Path

import psutil
import pytest

from sagas import Ctx, InvalidPlan, RetryPolicy
from sagas.engine.timeouts import run_async
from tests.api.processes import eventually


def gone(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


class Bare:
    def __init__(self, site, folder):
        self.shop, self.folder = site.shop, folder
        script = Path(__file__).with_name("bare_server.py")
        self.command = [sys.executable, "-I", "-S", script, folder]

    def step(self, **options):
        return self.shop.mcp(self.command, approval="never", **options)["act"]

    def read(self, name):
        path = self.folder / name
        return [json.loads(line) for line in path.read_text().splitlines()] if path.exists() else []

    def callers(self):
        return [entry["pid"] for entry in self.read("ledger")]


@pytest.fixture
def bare(site, tmp_path):
    made = Bare(site, tmp_path)
    yield made
    for pid in made.read("pids"):
        if not gone(pid):
            psutil.Process(pid).kill()


def test_importing_leaves_no_server_and_calls_share_one(site, bare):
    step = bare.step()
    assert [gone(pid) for pid in bare.read("pids")] == [True]
    assert [site.run(step, then="chatter").status for _ in range(2)] == ["completed"] * 2
    first, second = bare.callers()
    assert first == second


def test_a_server_gets_the_given_folder_and_variables_and_not_the_workers(site, bare, monkeypatch):
    monkeypatch.setenv("WORKERS_OWN", "1")
    site.run(bare.step(env={"GIVEN": "1"}, cwd=bare.folder))
    [seen] = bare.read("ledger")
    assert seen["cwd"] == str(bare.folder)
    assert {"GIVEN", "WORKERS_OWN"} & set(seen["env"]) == {"GIVEN"}


def test_a_death_in_a_call_is_unknown_and_the_next_call_starts_another(site, bare):
    step = bare.step()
    assert site.run(step, then="die").unknown == ["act"]
    assert site.run(step).status == "completed"
    first, second = bare.callers()
    assert first != second


def test_a_death_between_calls_puts_nothing_in_doubt(site, bare):
    step = bare.step()
    site.run(step)
    server = psutil.Process(bare.callers()[0])
    watchdog = server.ppid()
    server.kill()
    eventually(lambda: not psutil.pid_exists(watchdog))
    report = site.run(step)
    assert (report.status, report.steps[0].attempts, len(bare.callers())) == ("completed", 1, 2)


def test_a_server_that_hangs_is_ended(site, bare):
    assert site.run(bare.step(timeout=0.3), then="hang").unknown == ["act"]
    [caller] = eventually(bare.callers)
    assert eventually(lambda: gone(caller))


def test_a_server_that_does_not_start_is_unavailable(site, bare):
    step = bare.step(retry=RetryPolicy(times=1))
    (bare.folder / "broken").touch()
    report = site.run(step)
    assert (report.status, report.unknown, report.steps[0].attempts) == ("compensated", [], 2)
    assert "could not be reached" in report.reason.text
    assert bare.callers() == []


def test_a_server_that_never_greets_is_given_up_on_and_ended(bare):
    (bare.folder / "mute").touch()
    with pytest.raises(InvalidPlan, match=r"within connect_timeout, 0.3 s"):
        bare.step(connect_timeout=0.3)
    assert eventually(lambda: all(map(gone, bare.read("pids"))))


def test_concurrent_calls_start_one_server_which_ends_with_their_loop(bare):
    step = bare.step()

    async def main():
        await asyncio.gather(*(step(Ctx()) for _ in range(3)))

    asyncio.run(main())
    assert bare.callers() == bare.callers()[:1] * 3
    assert eventually(lambda: gone(bare.callers()[0]))


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_fork_has_its_own_server_which_does_not_outlive_its_killing(site, bare):
    step = bare.step()
    site.run(step)
    (bare.folder / "stubborn").touch()

    def work():
        run_async(lambda: step(Ctx(), then="spawn"))
        os.kill(os.getpid(), 9)

    child = multiprocessing.get_context("fork").Process(target=work)
    child.start()
    child.join()
    site.run(step)
    ours, theirs, ours_again = bare.callers()
    assert ours == ours_again != theirs
    *_, grandchild = bare.read("pids")
    assert eventually(lambda: gone(theirs) and gone(grandchild))
