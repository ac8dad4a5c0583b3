"""A ready step that sends an email through an SMTP server."""

import re
import smtplib
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from datetime import UTC, datetime
from functools import partial
from typing import Any, Unpack

from pydantic import BaseModel

from sagas.authoring.options import StepOptions
from sagas.authoring.provide import Provider
from sagas.contrib.options import ProviderOptions, ProviderSteps
from sagas.contrib.smtp_message import Attachment, Mail, compose, make_body, read_mailbox
from sagas.core.context import Ctx, Rejected, RetryPolicy, Unavailable
from sagas.core.errors import InvalidPlan

__all__ = ["Attachment", "Sent", "SmtpSteps"]

Addresses = str | list[str]

# RFC 5321 gives a server ten minutes to answer the final dot.
_LONGEST_WAIT = 600.0
_QUIT_WAIT = 1.0
_LOGIN_REQUIRED = 530


class Sent(BaseModel, frozen=True):
    """An email that the server has accepted."""

    message_id: str


class _Deferred(Provider):
    """Leaves the connecting to the step, which knows the failures that are worth a retry."""

    def supply(self, ctx: Ctx) -> Callable[[], object]:
        return partial(super().supply, ctx)


class SmtpSteps(ProviderSteps):
    """A step that sends an email: `send`.

    Args:
        connect: A function of `ctx` or of nothing that returns a new `smtplib.SMTP`, connected and
            logged in. Each attempt calls it, and closes the connection.
        sender: The address to send from, unless a call gives its own.
        **options: `prefix` ("smtp"), `queue`, `timeout` (120 s) and `approval`.
    """

    def __init__(
        self,
        connect: Callable[[], smtplib.SMTP] | Callable[[Ctx], smtplib.SMTP],
        *,
        sender: str,
        **options: Unpack[ProviderOptions],
    ) -> None:
        super().__init__(options, prefix="smtp", timeout=120)
        connection = self._connection(connect)
        if not isinstance(sender, str):
            raise InvalidPlan(f"the sender of SmtpSteps takes an address, not {sender!r:.80}.")
        try:
            read_mailbox(sender, "the sender of SmtpSteps")
        except Rejected as error:
            raise InvalidPlan(str(error)) from None

        # SMTP has no idempotency key, and no way to ask what was sent. So there is no probe, and
        # an attempt that may have sent the email is never repeated.
        declared = StepOptions(
            marks_call=True,
            settle=_LONGEST_WAIT,
            retry=RetryPolicy(times=10, jitter=True),
            title="the email",
            scope=["email"],
        )

        @self.irreversible(self._name("send"), **(declared | self._options()))
        def send(
            ctx: Ctx,
            to: Addresses,
            subject: str,
            text: str,
            html: str | None = None,
            cc: Addresses | None = None,
            bcc: Addresses | None = None,
            reply_to: Addresses | None = None,
            attachments: list[Attachment] | None = None,
            sender: str = sender,
            connect: Callable[[], object] = connection,
        ) -> Sent:
            addresses = {"to": to, "cc": cc, "bcc": bcc, "reply_to": reply_to}
            body = make_body(text, html, attachments or [])
            mail = compose(ctx.key, sender, addresses, subject, body)
            with _nothing_sent():
                server = connect()
            if not isinstance(server, smtplib.SMTP):
                raise TypeError(
                    f"connect must return an smtplib.SMTP, not a {type(server).__name__}"
                )
            with closing(server):
                _deliver(ctx, server, mail)
            return Sent(message_id=mail.message_id)

        self.send = send
        """Send one email to all of its recipients, or else to none."""

    def _connection(self, connect: object) -> Any:
        if not callable(connect):
            raise InvalidPlan(
                "SmtpSteps takes a function that returns a new smtplib.SMTP, since attempts can't "
                f"share a connection. It was given this {type(connect).__name__}."
            )
        provider: Provider = self._provide(connect, lambda _: False, "a function")
        if provider.is_async:
            raise InvalidPlan(
                "smtplib blocks, so give SmtpSteps a plain function, not an async one."
            )
        return _Deferred(provider.factory)


def _deliver(ctx: Ctx, server: smtplib.SMTP, mail: Mail) -> None:
    """A server takes an email only at the final dot. `sendmail` hides which side of it failed."""
    if server.sock is None:
        raise ValueError("connect must return a new smtplib.SMTP that is connected")
    patience = server.sock.gettimeout() or _LONGEST_WAIT

    def ask(line: str, *expected: int) -> None:
        _wait_at_most(ctx, server, patience)
        _require(server.docmd(line), line, *expected)

    with _nothing_sent():
        _wait_at_most(ctx, server, patience)
        server.ehlo_or_helo_if_needed()
        options = f" SIZE={len(mail.data)}" if server.has_extn("size") else ""
        if mail.needs_utf8:
            if not server.has_extn("smtputf8"):
                raise Rejected("an address is not ASCII, and the server does not offer SMTPUTF8")
            options, server.command_encoding = f"{options} SMTPUTF8 BODY=8BITMIME", "utf-8"
        ask(f"MAIL FROM:<{mail.sender}>{options}", 250)
        for recipient in mail.recipients:
            ask(f"RCPT TO:<{recipient}>", 250, 251)
        ask("DATA", 354)
        server.send(re.sub(rb"(?m)^\.", b"..", mail.data.removesuffix(b"\r\n")) + b"\r\n")
    # To give up now leaves a doubt, so the connection's own timeout no longer applies.
    _wait_at_most(ctx, server, _LONGEST_WAIT)
    with ctx.calling():
        server.send(b".\r\n")
        _require(server.getreply(), "the email", 250)
    # The email is accepted, whatever happens now.
    with suppress(OSError):
        _wait_at_most(ctx, server, _QUIT_WAIT)
        server.quit()


def _wait_at_most(ctx: Ctx, server: smtplib.SMTP, seconds: float) -> None:
    """Time out before the attempt does, since an interrupted attempt is always in doubt."""
    left = (ctx.deadline - datetime.now(UTC)).total_seconds()
    if server.sock is not None:
        server.sock.settimeout(max(min(seconds, left * 0.8), 0.001))


def _require(reply: tuple[int, bytes], about: str, *expected: int) -> None:
    code, text = reply
    if code in expected:
        return
    said = f"the server answered {about} with {code} {text.decode(errors='replace')!r}"
    if code // 100 == 4:
        raise Unavailable(said)
    if code // 100 == 5 and code != _LOGIN_REQUIRED:
        raise Rejected(said)
    raise smtplib.SMTPResponseException(code, said)


@contextmanager
def _nothing_sent() -> Iterator[None]:
    """Around what comes before the final dot. An error that passes through parks the run."""
    try:
        yield
    except OSError as error:
        # A wrong password is no fault of this email's, and no reason to undo its run.
        misconfigured = isinstance(error, smtplib.SMTPNotSupportedError) or (
            isinstance(error, smtplib.SMTPResponseException) and error.smtp_code // 100 == 5
        )
        if misconfigured:
            raise
        raise Unavailable(f"{type(error).__name__}: {error}") from error
