import json
import signal
import subprocess
from pathlib import Path

import pytest

from sagas.store.redis.local import LocalRedis
from tests.cli.desk import PATIENCE, SAGAS, Desk, process, until


def test_keeper_sends_a_lost_message_again_and_stops_on_sigterm(
    desk: Desk, tmp_path: Path, monkeypatch: pytest.MonkeyPatch
) -> None:
    # A store with no worker, whose own keeper would do the job.
    with LocalRedis(tmp_path) as redis:
        monkeypatch.setenv("BOOKSHOP_URL", redis.url)
        alone = Desk(redis.url)
        with process(SAGAS, "keeper", "--json", stdout=subprocess.PIPE) as keeper:
            start = [SAGAS, "start", "order", "--input", "-", "--key", "lost"]
            subprocess.run(start, input=b'{"ref": "lost", "total": 1}', check=True)
            assert alone.redis.delete("stock") == 1
            until(lambda: alone.redis.llen("stock"))
            keeper.send_signal(signal.SIGTERM)
            said, _ = keeper.communicate(timeout=PATIENCE)
        assert keeper.returncode == 0
        assert json.loads(said) == {"namespace": "sagas", "sends_messages": True, "pid": keeper.pid}
        assert alone.run("lost").verify() == []


def test_keeper_outlives_its_store_and_stops_on_sigint(tmp_path: Path) -> None:
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with (
        LocalRedis(tmp_path) as redis,
        process(SAGAS, "--store", redis.url, "keeper", **pipes) as keeper,
    ):
        assert keeper.stdout and keeper.stderr
        assert b"sends no messages" in keeper.stdout.readline()
        store = Desk(redis.url).redis
        until(lambda: any(name.startswith("cmdstat_eval") for name in store.info("commandstats")))
        redis.kill()
        assert b"must wait: the store at" in keeper.stderr.readline()
        redis.start()
        assert b"at work again" in keeper.stderr.readline()
        keeper.send_signal(signal.SIGINT)
        assert keeper.communicate(timeout=PATIENCE) == (b"", b"")
    assert keeper.returncode == 0
