"""A RabbitMQ node of the test's own: on loopback, in a temporary folder, with its own epmd."""

import os
import shutil
from pathlib import Path

from saga_workers.processes import Processes, clean_env
from sagas.store.redis.local import LOOPBACK
from tests.support.ports import free_port

# Debian's command on PATH is a wrapper, which changes user and uses the system's folders.
_DEBIAN = "/usr/lib/rabbitmq/bin"


class Rabbit:
    def __init__(self, folder: Path) -> None:
        self._folder, self._port, self._peer_port = folder, free_port(), free_port()
        self.processes = Processes(folder)
        self.url = f"amqp://guest:guest@{LOOPBACK}:{self._port}//"
        (folder / "plugins").write_text("[].\n")
        (folder / "env.conf").touch()
        (folder / "rabbitmq.conf").write_text(
            f"listeners.tcp.1 = {LOOPBACK}:{self._port}\nlog.console = true\nlog.file = false\n"
        )

    def start(self) -> None:
        server = shutil.which("rabbitmq-server", path=f"{_DEBIAN}:{os.environ['PATH']}")
        assert server, "these tests need rabbitmq-server"
        folder = self._folder
        settings = {
            "NODENAME": "test@localhost",
            "DIST_PORT": self._peer_port,
            "CONF_ENV_FILE": folder / "env.conf",
            "CONFIG_FILE": folder / "rabbitmq.conf",
            "ADVANCED_CONFIG_FILE": folder / "advanced.config",
            "ENABLED_PLUGINS_FILE": folder / "plugins",
            "MNESIA_BASE": folder / "data",
            "LOG_BASE": folder / "logs",
            "SERVER_ADDITIONAL_ERL_ARGS": "+S 1:1 +sbwt none -start_epmd false "
            "-kernel inet_dist_use_interface {127,0,0,1}",
        }
        env = {name: value for name, value in clean_env().items() if "RABBITMQ" not in name}
        env |= {f"RABBITMQ_{name}": str(value) for name, value in settings.items()}
        # RabbitMQ starts an epmd whatever it is told, and that would outlive it as a daemon.
        # A second one exits at once, so the first is started here, in the foreground.
        epmd_port = str(free_port())
        env |= {"HOME": str(folder), "ERL_EPMD_PORT": epmd_port, "ERL_EPMD_ADDRESS": LOOPBACK}
        self.processes.spawn("epmd", ["epmd", "-d", "-port", epmd_port], env)
        self.processes.until_logged("epmd", "epmd running")
        self.processes.spawn("rabbit", [server], env)
        self.processes.until(
            "RabbitMQ", lambda: "startup complete" in self.processes.log("rabbit"), timeout=150
        )

    def kill(self) -> None:
        self.processes.close()
