"""`sagas server`, as a real process."""

import json
import os
import signal
import socket
import subprocess
import sys
from contextlib import contextmanager

import psutil
import pytest
from redis import Redis

from tests.support.ports import free_port

COMMAND = [sys.executable, "-c", "from sagas.cli.server import server; server()"]


@contextmanager
def serving(cwd, *flags):
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen([*COMMAND, *map(str, flags)], cwd=cwd, **pipes) as process:
        try:
            yield process
        finally:
            process.terminate()


@pytest.mark.parametrize("signum", [signal.SIGINT, signal.SIGTERM])
def test_it_serves_until_a_signal_and_leaves_no_process(tmp_path, signum):
    with serving(tmp_path, "--port", 0, "--dir", "data", "--json") as process:
        facts = json.loads(process.stdout.readline())
        assert facts["dir"] == str(tmp_path / "data")
        with Redis.from_url(facts["url"]) as redis:
            assert redis.config_get("dir", "bind") == {"dir": facts["dir"], "bind": "127.0.0.1"}
        process.send_signal(signum)
        assert process.communicate() == ("", "")
        assert process.returncode == 0
        assert not psutil.pid_exists(facts["pid"])


def test_it_listens_where_it_is_told_and_warns_of_it(tmp_path):
    port = free_port()
    with serving(tmp_path, "--port", port, "--host", "localhost") as process:
        url = f"redis://localhost:{port}/0"
        assert f"{url} from {tmp_path / '.sagas'}" in process.stdout.readline()
        assert "no password" in process.stderr.readline()
        with Redis.from_url(url) as redis:
            assert redis.config_get("bind") == {"bind": "localhost"}


def test_a_busy_port_is_an_error_that_names_it(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        with serving(tmp_path, "--port", port) as process:
            _, said = process.communicate()
    assert process.returncode == 1
    assert said == f"Error: Can't listen on 127.0.0.1 port {port}: Address already in use.\n"


def test_it_fails_when_its_server_dies(tmp_path):
    with serving(tmp_path, "--port", 0, "--json") as process:
        os.kill(json.loads(process.stdout.readline())["pid"], signal.SIGKILL)
        assert "The server exited" in process.communicate()[1]
        assert process.returncode == 1


@pytest.mark.parametrize("flag", [("--port", 65536), ("--host", " "), ("--dir", __file__)])
def test_a_wrong_value_names_its_option(tmp_path, flag):
    with serving(tmp_path, *flag) as process:
        assert flag[0] in process.communicate()[1]
        assert process.returncode == 2
