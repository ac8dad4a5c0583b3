"""A real PostgreSQL and PgBouncer on loopback, which live only as long as the test process."""

import glob
import os
import pwd
import secrets
import shutil
import signal
import socket
import subprocess
import tempfile
from contextlib import suppress
from pathlib import Path

import psycopg

from tests.api.processes import eventually
from tests.support.ports import free_port


def program(name):
    found = shutil.which(name) or max(glob.glob(f"/usr/lib/postgresql/*/bin/{name}"), default=None)
    assert found, "these tests need PostgreSQL: install Debian's postgresql"
    return found


class Postgres:
    def __init__(self):
        # It refuses to run as root, and another user can't enter pytest's folders.
        self._user = pwd.getpwnam("nobody").pw_uid if os.getuid() == 0 else None
        self.folder = Path(tempfile.mkdtemp(prefix="sagas-postgres-"))
        if self._user:
            os.chown(self.folder, self._user, -1)
        self.port, self._process = free_port(), None

    def __enter__(self):
        options = ("-U", "sagas", "-A", "trust", "-E", "UTF8", "--no-locale", "--no-sync")
        assert self._spawn(program("initdb"), "-D", "data", *options).wait() == 0
        self.start()
        return self

    def __exit__(self, *_):
        self.stop()
        shutil.rmtree(self.folder)

    def _spawn(self, *command):
        with (self.folder / "log").open("ab") as log:
            return subprocess.Popen(
                command, cwd=self.folder, user=self._user, stdout=log, stderr=log
            )

    def start(self):
        if self._process is None:
            options = ("-h", "127.0.0.1", "-p", str(self.port), "-k", "", "-c", "fsync=off")
            self._process = self._spawn(program("postgres"), "-D", "data", *options)
            eventually(self._answers)

    def stop(self):
        """At once, as in a crash."""
        if self._process:
            self._process.send_signal(signal.SIGQUIT)
            self._process.wait()
            self._process = None

    def _answers(self):
        assert self._process.poll() is None, (self.folder / "log").read_text()
        try:
            psycopg.connect(self._url("postgres")).close()
        except psycopg.OperationalError:
            return False
        return True

    def _url(self, name):
        return f"postgresql://sagas@127.0.0.1:{self.port}/{name}"

    def database(self, name=None):
        """The URL of a new, empty database."""
        name = name or f"test_{secrets.token_hex(6)}"
        with psycopg.connect(self._url("postgres"), autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name}")
        return self._url(name)

    def dump(self, url):
        return subprocess.run([program("pg_dump"), url], capture_output=True, check=True).stdout


class PgBouncer:
    """In transaction mode. It hands out its sessions in turn, and wipes each after every use."""

    def __init__(self, postgres, **settings):
        self._postgres, self.port = postgres, free_port()
        self._settings = {
            "listen_addr": "127.0.0.1",
            "listen_port": self.port,
            "unix_socket_dir": "",
            "auth_type": "any",
            "pool_mode": "transaction",
            "server_round_robin": 1,
            "server_reset_query_always": 1,
            "server_login_retry": 0,
            **settings,
        }

    def __enter__(self):
        found = shutil.which("pgbouncer") or shutil.which("/usr/sbin/pgbouncer")
        assert found, "these tests need PgBouncer: install Debian's pgbouncer"
        config = self._postgres.folder / f"pgbouncer-{self.port}.ini"
        lines = ["[databases]", f"* = host=127.0.0.1 port={self._postgres.port} user=sagas"]
        lines += ["[pgbouncer]", *(f"{name} = {value}" for name, value in self._settings.items())]
        config.write_text("\n".join(lines) + "\n")
        config.chmod(0o644)
        self._process = self._postgres._spawn(found, config)
        try:
            eventually(self._listens)
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        self._process.kill()
        self._process.wait()

    def _listens(self):
        assert self._process.poll() is None, (self._postgres.folder / "log").read_text()
        with suppress(ConnectionRefusedError), socket.create_connection(("127.0.0.1", self.port)):
            return True
        return False

    def before(self, url):
        """The URL of the same database, through the pooler."""
        return url.replace(f":{self._postgres.port}/", f":{self.port}/")
