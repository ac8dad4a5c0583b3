"""The signup of docs/signup.md, with its clients pointed at loopback."""

import re
import runpy
import sqlite3
import sys
from contextlib import closing
from pathlib import Path
from types import SimpleNamespace

import psutil
import pytest

from saga_workers.processes import Processes, clean_env
from sagas.store.redis.local import LocalRedis
from sagas.testing import Harness
from tests.cli.desk import sagas
from tests.contrib.aws_server import AwsServer
from tests.contrib.smtp_server import SmtpServer
from tests.contrib.stripe_server import API_KEY, CARD, DECLINED, StripeServer

ROOT = Path(__file__).parents[2]
[CODE] = re.findall(r"```python\n(.*?)```", (ROOT / "docs/signup.md").read_text(), re.DOTALL)
FORM = {"email": "ada@example.com", "card": CARD}
MODELS = """
from sqlalchemy import create_engine
from sqlalchemy.orm import DeclarativeBase, Mapped, mapped_column

class Base(DeclarativeBase): ...

class Account(Base):
    __tablename__ = "accounts"
    id: Mapped[int] = mapped_column(primary_key=True)
    email: Mapped[str] = mapped_column(unique=True)

engine = create_engine("URL")
Base.metadata.create_all(engine)
"""


class Site:
    def __init__(self, folder, redis, stripe, aws, smtp):
        self.folder, self.stripe, self.aws, self.smtp = folder, stripe, aws, smtp
        url = f"sqlite:///{folder / 'shop.db'}"
        sagas("migrate", "--barrier", url)
        aws.s3.create_bucket(Bucket="profiles")
        code = CODE
        for old, new in {
            "from models import Account, engine": MODELS.replace("URL", url),
            "import boto3": "from tests.contrib import aws_server, smtp_server, stripe_server",
            '"redis://localhost:6379/0"': f'"{redis.url}", set_as_current=False',
            'boto3.client("s3")': f'aws_server.client_at("{aws.url}", "s3")',
            'StripeClient(os.environ["STRIPE_KEY"])': (
                f'stripe_server.client_at("{stripe.url}", "{API_KEY}")'
            ),
            'SMTP("localhost", timeout=10)': f'smtp_server.connect_to("127.0.0.1", {smtp.port})',
        }.items():
            assert old in code
            code = code.replace(old, new)
        (folder / "signup.py").write_text(code)
        self.page = SimpleNamespace(**runpy.run_path(str(folder / "signup.py")))

    def _sql(self, statement):
        with closing(sqlite3.connect(self.folder / "shop.db", timeout=30)) as db, db:
            return db.execute(statement).fetchall()

    def reset(self):
        self._sql("DELETE FROM accounts")
        self._sql("DELETE FROM sagas_barrier")
        self.aws.reset()
        self.aws.s3.delete_object(Bucket="profiles", Key=FORM["email"])
        for server in (self.stripe, self.aws, self.smtp):
            server.reset()

    def held(self):
        """The rows, files, charges and emails."""
        files = self.aws.s3.list_objects_v2(Bucket="profiles")["KeyCount"]
        rows = len(self._sql("SELECT * FROM accounts"))
        return rows, files, self.stripe.ledger.count("charge 900"), len(self.smtp.inbox)


@pytest.fixture(scope="module")
def _site(tmp_path_factory):
    folder = tmp_path_factory.mktemp("signup")
    with (
        LocalRedis(folder / "redis") as redis,
        StripeServer() as stripe,
        AwsServer() as aws,
        SmtpServer() as smtp,
    ):
        yield Site(folder, redis, stripe, aws, smtp)


@pytest.fixture
def site(_site):
    _site.reset()
    return _site


def test_it_takes_under_30_lines():
    assert len([line for line in CODE.splitlines() if line.strip()]) < 30


def test_no_fault_makes_an_effect_twice_or_a_false_status(site):
    statuses = set()
    for case in Harness(site.page.shop).explore(site.page.signup, FORM, reset=site.reset):
        statuses.add(status := case.report.status)
        wanted = {"completed": (1, 1, 1, 1), "compensated": (0, 0, 0, 0)}
        assert site.held() == wanted.get(status, site.held()), case
        assert max(site.held()) <= 1, case
    assert statuses >= {"completed", "compensated", "needs_human"}


def test_each_refusal_ends_as_the_page_says(site):
    h, signup = Harness(site.page.shop), site.page.signup
    assert h.run(signup, FORM | {"card": DECLINED}).status == "compensated"
    assert site.held() == (0, 0, 0, 0)
    site.smtp.fault("RCPT", "550 No such user")
    assert h.run(signup, FORM).status == "needs_human"
    assert site.held() == (1, 1, 1, 0)
    assert h.run(signup, FORM).status == "compensated"
    assert site.stripe.ledger == ["charge 900"]
    assert site.held() == (1, 1, 1, 0)


def test_on_a_worker_that_is_killed_during_the_upload_and_the_charge(site):
    with closing(Processes(site.folder)) as processes:
        command = [sys.executable, "-m", "celery", "-A", "signup", "worker", "-c", "1"]
        processes.spawn("worker", command, clean_env() | {"PYTHONPATH": str(ROOT)})
        killed = []

        def kill():
            for child in psutil.Process(processes.pid("worker")).children():
                child.kill()
                killed.append(child.pid)

        site.aws.after = lambda request: kill() if request.method == "PUT" else None
        site.stripe.fault("POST .*/confirm", kill)
        assert site.page.signup.start(FORM).wait(timeout=150).status == "completed"
    assert site.held() == (1, 1, 1, 1)
    assert ([each.action for each in site.aws.writes], len(killed)) == (["PUT"], 2)
