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

import httpx
import pytest
from redis import Redis

from saga_workers.processes import Processes, clean_env
from sagas.store.redis.local import DURABLE, find_server
from tests.support.ports import free_port
from tests.support.postgres import program


@pytest.fixture(scope="module")
def services(pytestconfig):
    command = ["docker-compose", "--file=docker-compose.yml", "config", "--format=json"]
    result = subprocess.run(command, cwd=pytestconfig.rootpath, capture_output=True, text=True)
    assert (result.returncode, result.stderr) == (0, "")
    return json.loads(result.stdout)["services"]


def test_every_service_is_checked_and_published_on_loopback_only(services):
    servers = {"redis", "postgres", "providers", "keeper", "flower", "console"}
    assert set(services) == {*servers, "migrate", "payments", "fulfilment"}
    ports = [port for service in services.values() for port in service.get("ports", [])]
    assert [port["host_ip"] for port in ports] == ["127.0.0.1"] * len(servers)
    for name, service in services.items():
        if name == "migrate":
            assert service["restart"] == "no"
        else:
            assert service["healthcheck"]["test"][0] == "CMD-SHELL"
        if build := service.get("build"):
            assert Path(build["context"], build["dockerfile"]).is_file()


def test_whatever_uses_the_archive_waits_for_its_tables_and_has_its_driver(services, pytestconfig):
    users = {name for name, s in services.items() if "SHOP_ARCHIVE" in s.get("environment", {})}
    assert users == {"migrate", "payments", "fulfilment", "keeper", "flower", "console"}
    assert services["migrate"]["depends_on"]["postgres"]["condition"] == "service_healthy"
    for name in users - {"migrate"}:
        waits = services[name]["depends_on"]["migrate"]
        assert waits["condition"] == "service_completed_successfully"
    assert '".[console,postgres]"' in (pytestconfig.rootpath / "ops/Dockerfile").read_text()


def test_its_commands_turn_healthy_and_run_the_documented_order(
    services, postgres, tmp_path, pytestconfig
):
    ports = {str(p["target"]): free_port() for s in services.values() for p in s.get("ports", [])}
    # It has no command of its own, so the tests' server stands in for its image.
    ports["5432"] = postgres.port
    postgres.database(services["postgres"]["environment"]["POSTGRES_DB"])

    def local(text):
        """The container's addresses, ports and volume, moved to this machine's loopback."""
        text = re.sub(r"0\.0\.0\.0|(?<=[/@])(redis|postgres|providers)(?=:)", "127.0.0.1", text)
        text = re.sub("|".join(ports), lambda port: str(ports[port[0]]), text)
        return text.replace("/data", str(tmp_path)).replace("$$", "$")

    (tmp_path / "redis-server").symlink_to(find_server())
    (tmp_path / "redis-cli").symlink_to(shutil.which("valkey-cli") or shutil.which("redis-cli"))
    (tmp_path / "pg_isready").symlink_to(program("pg_isready"))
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
            for name in set(ready) - {"postgres"}:
                if "ports" in services[name]:
                    assert not healthy(name)
                processes.spawn(
                    name, [local(word) for word in services[name]["command"]], env(name)
                )
            for name in ready:
                if name == "migrate":
                    processes.wait(name)
                else:
                    processes.until(f"{name} to be healthy", lambda name=name: healthy(name))
            graph.done(*ready)

        with Redis.from_url(env("payments")["SHOP_STORE"]) as redis:
            assert redis.config_get(*DURABLE) == DURABLE
        page = (pytestconfig.rootpath / "docs/deploying.md").read_text()
        order, query = re.findall(r"docker compose exec (\w+) (.*?)```", page, re.DOTALL)
        result = shell(*order)
        assert result.stdout == "completed\n", result.stderr

        (tmp_path / "psql").symlink_to(program("psql"))
        name, script = query[0], f"PGHOST=127.0.0.1 PGPORT=5432 {query[1]}"
        processes.until("the archive", lambda: "order-4471|completed" in shell(name, script).stdout)
        metrics = f"http://127.0.0.1:{ports['9464']}/metrics"
        counted = re.compile(r'^sagas_runs\{.*status="completed".*\} 1\.0$', re.MULTILINE)
        processes.until("the metrics", lambda: counted.search(httpx.get(metrics).text))

        page = (pytestconfig.rootpath / "docs/console.md").read_text()
        [(name, script)] = re.findall(r"docker compose exec (\w+) (.*)", page)
        runs, login = f"http://127.0.0.1:{ports['8470']}/api/runs", ("ada", "a long password")
        assert httpx.get(runs, auth=login).status_code == 401
        assert shell(name, f"echo {login[1]} | {script}").returncode == 0
        assert "order-4471" in httpx.get(runs, auth=login).text
