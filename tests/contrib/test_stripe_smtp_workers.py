"""Real workers, killed after the provider has made an effect and before it answers."""

import sys
from contextlib import closing, suppress
from pathlib import Path
from types import SimpleNamespace

import psutil
import pytest

from saga_workers.processes import Processes, clean_env
from sagas.store.redis.local import LocalRedis
from tests.contrib.smtp_server import SmtpServer
from tests.contrib.stripe_server import StripeServer
from tests.contrib.stripe_smtp_app import make

ROOT = Path(__file__).parents[2]
FORWARD = ["customer", "hold 100", "hold 900", "capture 900", "charge 500", "refund 200"]


@pytest.fixture(scope="module")
def _till(tmp_path_factory):
    folder = tmp_path_factory.mktemp("till")
    with (
        LocalRedis(folder / "redis") as redis,
        StripeServer() as stripe,
        SmtpServer() as smtp,
        closing(Processes(folder)) as processes,
    ):
        where = (redis.url, stripe.url, smtp.port)
        source = f"from tests.contrib.stripe_smtp_app import make\napp = make{where}[0]"
        (folder / "till.py").write_text(source)
        command = [sys.executable, "-m", "celery", "-A", "till", "worker", "-c", "4"]
        processes.spawn("worker", command, clean_env() | {"PYTHONPATH": str(ROOT)})
        _, everything, welcome = make(*where)
        till = SimpleNamespace(stripe=stripe, smtp=smtp, everything=everything, welcome=welcome)
        till.worker = psutil.Process(processes.pid("worker"))
        yield till


@pytest.fixture
def till(_till):
    _till.stripe.reset()
    _till.smtp.reset()
    _till.killed = []
    return _till


def killer(till, port):
    """Kills each pool process that has a connection to that server."""

    def kill():
        for child in till.worker.children():
            with suppress(psutil.NoSuchProcess):
                if any(each.raddr and each.raddr.port == port for each in child.net_connections()):
                    child.kill()
                    till.killed.append(child.pid)

    return kill


def kill_at(till, *requests):
    kill = killer(till, int(till.stripe.url.rpartition(":")[2]))
    for request in requests:
        till.stripe.fault(request, kill)


def test_a_kill_in_each_step_makes_each_effect_once(till):
    confirms = ("POST .*/pi_2/confirm", "POST .*/pi_4/confirm")
    kill_at(till, "POST /v1/customers", *confirms, "POST .*/capture", "POST /v1/refunds")
    assert till.everything.start(True).wait(timeout=90).status == "completed"
    assert till.stripe.ledger == FORWARD
    assert len(till.killed) >= 5


def test_a_kill_in_each_undo_and_remedy_makes_each_effect_once(till):
    till.stripe.fault("POST /v1/refunds", None)
    kill_at(till, "POST /v1/refunds", "POST /v1/refunds", "POST .*/cancel", "DELETE .*")
    assert till.everything.start(False).wait(timeout=90).status == "partly_compensated"
    assert till.stripe.ledger == [*FORWARD, "refund 300", "refund 900", "release", "delete"]
    assert len(till.killed) >= 4


def test_an_email_is_not_sent_again_after_a_kill(till):
    till.smtp.fault("KEPT", killer(till, till.smtp.port))
    run = till.welcome.start("ada@example.com")
    assert run.wait(timeout=60).reason.code == "unknown_outcome"
    assert till.welcome.start("bob@example.com").wait(timeout=60).status == "completed"
    assert [each.recipients for each in till.smtp.inbox] == [
        ["ada@example.com"],
        ["bob@example.com"],
    ]
    assert len(till.killed) == 1
