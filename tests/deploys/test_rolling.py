import signal
import sys
from contextlib import closing
from pathlib import Path

from redis import Redis

from saga_workers.processes import Processes, clean_env
from sagas import Status
from sagas.admin import deploys
from tests.deploys.rolling import build

BACKLOG = 6


def test_a_rolling_deploy_under_load_loses_and_repeats_nothing(url, tmp_path):
    ledger, runs, waiting = Redis.from_url(url, decode_responses=True), [], []
    shops, sagas = zip(*(build(url, release) for release in (1, 2, 3)), strict=True)
    store = shops[0]._store
    ledger.delete("celery")

    def start(name, release):
        words = ["-A", "rolling", "worker", "-P", "solo", "-n", f"{name}@here", "--without-mingle"]
        env = {
            "ROLLING_URL": url,
            "RELEASE": str(release),
            "PYTHONPATH": str(Path(__file__).parent),
        }
        processes.spawn(
            name, [sys.executable, "-m", "celery", *words, "--without-gossip"], clean_env() | env
        )

    def order(release):
        runs.append((release, sagas[release - 1].start(len(runs))))
        return runs[-1][1]

    def under_load(release, condition):
        def look():
            waiting[:] = [run for run in waiting if not Status(store.status(run.id)).ended]
            waiting.extend(order(release) for _ in range(BACKLOG - len(waiting)))
            return condition()

        processes.until("the deploy to go on", look)

    def at_work(name):
        return ledger.sismember("workers", f"{name}@here")

    def retire(name, release):
        processes.signal(name, signal.SIGTERM)
        # It would pass for a crash to `until`.
        leaving = processes._running.pop(name).popen
        try:
            under_load(release, lambda: leaving.poll() is not None)
        finally:
            leaving.kill()
        assert leaving.returncode == 0

    # An order that outlives the whole deploy.
    held = order(1)
    held.pause()
    with closing(Processes(tmp_path)) as processes:
        start("old-a", 1)
        start("old-b", 1)
        under_load(1, lambda: at_work("old-a") and at_work("old-b"))
        assert not deploys.check(shops[1]).problems
        assert [gap.step for gap in deploys.check(shops[2]).problems] == ["post"]
        start("new-a", 2)
        under_load(1, lambda: at_work("new-a"))
        retire("old-a", 1)
        # From here new plans meet an old worker too.
        start("new-b", 2)
        under_load(2, lambda: at_work("new-b"))
        retire("old-b", 2)
        held.resume()
        statuses = [run.wait(60).status for _, run in runs]

    found = [ledger.lrange(f"ledger:{number}", 0, -1) for number in range(len(runs))]
    assert [[line.split()[0] for line in lines] for lines in found] == [
        ["reserve", "release"]
        if number % 4 == 3
        else ["reserve", "charge", ["post", "courier"][release - 1]]
        for number, (release, _) in enumerate(runs)
    ]
    assert statuses == ["compensated" if n % 4 == 3 else "completed" for n in range(len(runs))]
    assert {"post 1", "post 2", "courier 2"} <= {line for lines in found for line in lines}
    assert [problem for _, run in runs for problem in run.verify()] == []
    assert not deploys.check(shops[2]).problems
