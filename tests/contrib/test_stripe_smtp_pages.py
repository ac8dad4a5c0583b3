"""The examples of docs/stripe.md and docs/smtp.md, with their clients pointed at loopback."""

import re
import runpy
from pathlib import Path
from types import SimpleNamespace

from sagas.testing import Harness
from tests.contrib.smtp_server import PASSWORD, SmtpServer
from tests.contrib.stripe_server import API_KEY, CARD, StripeServer

DOCS = Path(__file__).parents[2] / "docs"


def example(page, folder, replacements):
    [code] = re.findall(r"```python\n(.*?)```", (DOCS / page).read_text(), re.DOTALL)
    for old, new in ({"broker=": "set_as_current=False, broker="} | replacements).items():
        assert old in code
        code = code.replace(old, new)
    (path := folder / "example.py").write_text(code)
    return SimpleNamespace(**runpy.run_path(str(path)))


def test_the_checkout_pays_and_asks_about_a_large_amount(tmp_path, monkeypatch):
    monkeypatch.setenv("STRIPE_KEY", API_KEY)
    with StripeServer() as server:
        address = f'KEY"], base_addresses={{"api": "{server.url}"}}'
        page = example("stripe.md", tmp_path, {'KEY"]': address})
        h, order = Harness(page.shop), {"email": "ada@example.com", "card": CARD}
        assert h.run(page.checkout, order | {"cents": 900}).status == "completed"
        assert server.ledger == ["customer", "hold 900", "capture 900"]
        assert h.run(page.checkout, order | {"cents": 50_001}).status == "awaiting_approval"


def test_the_welcome_is_sent(tmp_path, monkeypatch):
    monkeypatch.setenv("SMTP_PASSWORD", PASSWORD)
    with SmtpServer() as server:
        local = {
            '"smtp.example.com", 587': f'"127.0.0.1", {server.port}, "localhost"',
            "server.starttls(context=ssl.create_default_context())": "",
        }
        page = example("smtp.md", tmp_path, local)
        assert Harness(page.shop).run(page.welcome, "ada@example.com").status == "completed"
    [attachment] = server.inbox[0].message.iter_attachments()
    assert attachment.get_content() == "Be kind."
