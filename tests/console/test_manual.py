"""The examples in docs/console.md."""

import json
import re
import shlex
import subprocess
import sys
from pathlib import Path

from click.testing import CliRunner

from sagas.cli.main import main
from sagas.console import Console
from sagas.console.access import passwords
from sagas.console.access.passwords import Passwords
from tests.console.callers import Caller

PAGE = (Path(__file__).parents[2] / "docs/console.md").read_text(encoding="utf-8")
DJANGO = """
import django
from django.conf import settings
from django.core.management import call_command

settings.configure(
    SECRET_KEY="test",
    INSTALLED_APPS=[f"django.contrib.{app}" for app in ("auth", "contenttypes", "sessions")],
    DATABASES={"default": {"ENGINE": "django.db.backends.sqlite3", "NAME": "db"}},
)
django.setup()
call_command("migrate", verbosity=0)

from django.contrib.auth.models import User
from django.test import Client
from starlette.testclient import TestClient
from asgi import application

ada, django_client = User.objects.create(username="ada"), Client()
django_client.force_login(ada)
browser = TestClient(application, base_url="https://shop.example.com")
assert browser.get("/sagas/").status_code == 401
browser.cookies["sessionid"] = django_client.cookies["sessionid"].value
assert browser.get("/sagas/").status_code == 403
ada.groups.create(name="viewer")
assert ">ada<" in browser.get("/sagas/").text
"""


def test_users_are_added_and_approve_by_the_api(market, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(passwords, "COST", (16, 1, 1))
    for line in re.findall(r"^\$ sagas (.*)", PAGE, re.MULTILINE):
        assert CliRunner().invoke(main, line, "a long password").exit_code == 0
    login = Passwords(passwords.UserFile(Path("users.json")))
    caller, run = Caller(Console(market.shop, authenticate=login)), market.make("approval")
    request = run.report().approvals[0].id
    for line in re.findall(r"^\$ curl (.*)", PAGE, re.MULTILINE):
        *words, url = shlex.split(line.replace("RUN", run.id).replace("REQUEST", request))
        flags = dict(zip(words[::2], words[1::2], strict=True))
        reply = caller.request(
            "POST" if "-d" in flags else "GET",
            url,
            auth=(flags["-u"], "a long password"),
            content=flags.get("-d"),
            headers=[flags["-H"].split(": ")] if "-H" in flags else None,
        )
        assert reply.status_code == 200, reply.text
    market.settle(run)
    assert market.ledger[run.key] == ["reserve", "capture", "confirm"]
    assert '"ada"' in json.dumps(run.export())


def test_it_mounts_beside_django_and_takes_its_users(redis_url, tmp_path):
    [example] = re.findall(r"```python\n(.*?)```", PAGE, re.DOTALL)
    (tmp_path / "asgi.py").write_text(example.replace("redis://localhost:6379/0", redis_url))
    subprocess.run([sys.executable, "-c", DJANGO], cwd=tmp_path, check=True)
