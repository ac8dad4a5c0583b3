"""A real SMTP server on loopback, aiosmtpd, which keeps what it accepts and misbehaves to order.

    with SmtpServer() as server:
        mail = SmtpSteps(server.connect, sender="shop@example.com", approval="never")
        ...
        assert [each.recipients for each in server.inbox] == [["ada@example.com"]]

It refuses any recipient whose address begins with "nobody".
"""

import asyncio
import email
import email.policy
import logging
import smtplib
import threading
import warnings
from typing import NamedTuple

from aiosmtpd.smtp import SMTP, AuthResult

USER, PASSWORD = "shop", "dummy"

logging.getLogger("mail.log").setLevel(logging.ERROR)


def connect_to(host, port, password=PASSWORD, timeout=10):
    # Without a name of its own, smtplib would look this machine's up.
    server = smtplib.SMTP(host, port, local_hostname="localhost", timeout=timeout)
    try:
        server.login(USER, password)
    except OSError:
        server.close()
        raise
    return server


class Received(NamedTuple):
    sender: str
    recipients: list[str]
    data: bytes

    @property
    def message(self):
        return email.message_from_string(self.data.decode(), policy=email.policy.default)


class SmtpServer:
    host = "127.0.0.1"

    def __init__(self):
        self.reset()

    def reset(self):
        self.inbox, self.utf8, self._faults = [], True, []

    def __enter__(self):
        self._loop = asyncio.new_event_loop()
        listening = self._loop.create_server(self._session, self.host, 0)
        self._server = self._loop.run_until_complete(listening)
        self.port = self._server.sockets[0].getsockname()[1]
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._thread.start()
        return self

    def __exit__(self, *_):
        async def stop():
            self._server.close()
            sessions = asyncio.all_tasks() - {asyncio.current_task()}
            for each in sessions:
                each.cancel()
            await asyncio.gather(*sessions, return_exceptions=True)

        asyncio.run_coroutine_threadsafe(stop(), self._loop).result()
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    def connect(self):
        return connect_to(self.host, self.port)

    def fault(self, stage, fault, times=1):
        """Do this at MAIL, RCPT, DATA, DOT (before the email is kept), KEPT or QUIT.

        A fault is a reply, "drop", "hang", or a function to call before going on.
        """
        self._faults += [(stage, fault)] * times

    def _session(self):
        def check(server, session, envelope, mechanism, given):
            return AuthResult(success=given.password == PASSWORD.encode(), handled=False)

        options = {"authenticator": check, "auth_required": True, "auth_require_tls": False}
        with warnings.catch_warnings(action="ignore"):
            return _Session(
                self, hostname="localhost", enable_SMTPUTF8=self.utf8, loop=self._loop, **options
            )

    async def misbehave(self, stage, session):
        due = next((each for each in self._faults if each[0] == stage), None)
        fault = due and self._faults.pop(self._faults.index(due))[1]
        if callable(fault):
            fault()
            return None
        if fault == "drop":
            session.transport.abort()
        if fault in ("drop", "hang"):
            await asyncio.Event().wait()
        return fault

    async def handle_MAIL(self, session, _, envelope, address, options):
        envelope.mail_from = address
        return await self.misbehave("MAIL", session) or "250 OK"

    async def handle_RCPT(self, session, _, envelope, address, options):
        if address.startswith("nobody"):
            return "550 No such user"
        if reply := await self.misbehave("RCPT", session):
            return reply
        envelope.rcpt_tos.append(address)
        return "250 OK"

    async def handle_DATA(self, session, _, envelope):
        if reply := await self.misbehave("DOT", session):
            return reply
        self.inbox.append(Received(envelope.mail_from, envelope.rcpt_tos, envelope.content))
        return await self.misbehave("KEPT", session) or "250 OK"

    async def handle_QUIT(self, session, *_):
        return await self.misbehave("QUIT", session) or "221 Bye"


class _Session(SMTP):
    async def smtp_DATA(self, arg):
        if reply := await self.event_handler.misbehave("DATA", self):
            await self.push(reply)
        else:
            await super().smtp_DATA(arg)
