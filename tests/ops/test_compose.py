"""docker-compose.yml with no Docker engine: compose reads it; its commands run as processes."""

import json
import os
import re
import shutil
import subprocess
import sys
from contextlib import closing
from graphlib import TopologicalSorter
from pathlib import Path

import pytest
from redis import Redis

from saga_workers.processes import Processes, clean_env
from sagas.store.local import DURABLE, find_server, free_port


@pytest.fixture(scope="module")
def services(pytestconfig):
    command = ["docker-compose", "--file=docker-compose.yml", "config", "--format=json"]
    result = subprocess.run(command, cwd=pytestconfig.rootpath, capture_output=True, text=True)
    assert (result.returncode, result.stderr) == (0, "")
    return json.loads(result.stdout)["services"]


def test_every_service_is_checked_and_published_on_loopback_only(services):
    assert set(services) == {"redis", "providers", "payments", "fulfilment", "flower"}
    ports = [port for service in services.values() for port in service.get("ports", [])]
    assert [port["host_ip"] for port in ports] == ["127.0.0.1"] * 3
    for service in services.values():
        assert service["healthcheck"]["test"][0] == "CMD-SHELL"
        if build := service.get("build"):
            assert Path(build["context"], build["dockerfile"]).is_file()


def test_its_commands_turn_healthy_and_run_the_documented_order(services, tmp_path, pytestconfig):
    ports = {str(p["target"]): free_port() for s in services.values() for p in s.get("ports", [])}

    def local(text):
        """The container's addresses, ports and volume, moved to this machine's loopback."""
        text = re.sub(r"0\.0\.0\.0|(?<=//)(redis|providers)(?=:)", "127.0.0.1", text)
        text = re.sub("|".join(ports), lambda port: str(ports[port[0]]), text)
        return text.replace("/data", str(tmp_path)).replace("$$", "$")

    (tmp_path / "redis-server").symlink_to(find_server())
    (tmp_path / "redis-cli").symlink_to(shutil.which("valkey-cli") or shutil.which("redis-cli"))
    path = os.pathsep.join([str(tmp_path), str(Path(sys.executable).parent), os.environ["PATH"]])

    def env(name):
        given = services[name].get("environment", {})
        return clean_env() | {"PATH": path} | {key: local(value) for key, value in given.items()}

    def shell(name, script):
        options = {"cwd": tmp_path, "env": env(name), "capture_output": True, "text": True}
        return subprocess.run(["sh", "-ec", local(script)], **options)

    def healthy(name):
        return shell(name, services[name]["healthcheck"]["test"][1]).returncode == 0

    graph = TopologicalSorter({name: s.get("depends_on", {}) for name, s in services.items()})
    graph.prepare()
    with closing(Processes(tmp_path)) as processes:
        while ready := graph.get_ready():
            for name in ready:
                if "ports" in services[name]:
                    assert not healthy(name)
                processes.spawn(
                    name, [local(word) for word in services[name]["command"]], env(name)
                )
            for name in ready:
                processes.until(f"{name} to be healthy", lambda name=name: healthy(name))
            graph.done(*ready)

        with Redis.from_url(env("payments")["SHOP_STORE"]) as redis:
            assert redis.config_get(*DURABLE) == DURABLE
        page = (pytestconfig.rootpath / "docs/deploying.md").read_text()
        name, script = re.search(r"docker compose exec (\w+) (.*?)```", page, re.DOTALL).groups()
        result = shell(name, script)
        assert result.stdout == "completed\n", result.stderr
