"""Calling one endpoint, and saying what its reply proves."""

import codecs
import json
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from functools import partial
from typing import Any

import msgspec

from sagas.adapters.http import wire
from sagas.adapters.http.address import Address
from sagas.adapters.http.headers import Headers, conceal
from sagas.adapters.http.paths import Body, Unsendable
from sagas.authoring.values.codec import Codec
from sagas.core.context import Ctx, Landed, NotLanded, Rejected, Unavailable, Unknown, Unreadable
from sagas.core.enums import Operation
from sagas.core.errors import InvalidInput
from sagas.core.secrets import scrub

# The `Retry-After` header, in both of its forms.

# One wrong header must not put a run to sleep for years.
_LONGEST_SECONDS = 86_400.0
_SECONDS = re.compile(r"[0-9]+(\.[0-9]+)?")


def retry_after(headers: Mapping[str, str]) -> float | None:
    text = headers.get("retry-after", "").strip()
    if _SECONDS.fullmatch(text):
        return min(float(text), _LONGEST_SECONDS)
    if (until := _date(text)) is None:
        return None
    # The date is on the server's clock, which need not agree with ours.
    now = _date(headers.get("date", "")) or datetime.now(UTC)
    return min(max((until - now).total_seconds(), 0), _LONGEST_SECONDS)


def _date(text: str) -> datetime | None:
    try:
        moment = parsedate_to_datetime(text)
    except (ValueError, OverflowError):
        return None
    return moment if moment.tzinfo else moment.replace(tzinfo=UTC)


Quote = Callable[[str], str]

# Only these say that the request was not acted on. Of the other 4xx, a gateway sends 408 and 499
# when it stops waiting, 409 can mean that an earlier attempt is under way, 424 that a part failed,
# and frameworks send 406 once the handler has run.
_NOT_NOW = frozenset({401, 407, 421, 423, 425, 429})
_REFUSED = frozenset({400, 402, 403, 404, 405, *range(410, 418), 422, 426, 428, 431, 451})

_LONGEST_QUOTE = 300
_LONGEST_PHASE_SECONDS = 10.0
_DEFAULT_HEADERS = {
    "content-type": "application/json",
    "accept": "application/json",
    "accept-encoding": "identity",
    "user-agent": "celery-sagas",
    "connection": "close",
}


class _Answer(msgspec.Struct):
    landed: bool
    output: msgspec.Raw = msgspec.Raw(b"null")


@dataclass(frozen=True, repr=False)
class Endpoint:
    operation: Operation
    address: Address
    body: Body
    headers: Headers
    output: Codec | None
    """With none, the body of a 2xx is ignored."""

    @property
    def takes_output(self) -> bool:
        return any(path.parts[0] == "output" for path in (*self.address.paths, *self.body.paths))

    async def call(self, ctx: Ctx, data: Mapping[str, Any]) -> Any:
        own = {"idempotency-key": ctx.key, "saga-attempt": str(ctx.attempt)}
        if ctx.do_key:
            own["saga-do-key"] = ctx.do_key
        reply, quote = await self._exchange(ctx, data, own, wants_body=self.output is not None)
        if 200 <= reply.status < 300:
            return self._output(reply, quote)
        text = self._describe(reply, quote)
        wait = retry_after(reply.headers)
        if reply.status in _NOT_NOW or (reply.status in _REFUSED and wait is not None):
            raise Unavailable(text, wait)
        if reply.status in _REFUSED:
            raise Rejected(text)
        raise Unknown(text, wait)

    async def ask(self, ctx: Ctx, data: Mapping[str, Any]) -> Landed[Any] | NotLanded:
        # With the key as a header, a service's middleware would replay or record this as the call.
        own = {"saga-attempt": str(ctx.attempt)}
        reply, quote = await self._exchange(ctx, data, own, wants_body=True)
        if reply.status != 200:
            raise Unknown(f"{self._describe(reply, quote)}; only a 200 answers a probe")
        try:
            text = reply.body.removeprefix(codecs.BOM_UTF8)
            answer = msgspec.json.decode(text, type=_Answer)
            if [key for key, _ in json.loads(text, object_pairs_hook=list)].count("landed") > 1:
                raise ValueError
        except (ValueError, msgspec.DecodeError, RecursionError):
            flaw = reply.flaw or 'is not {"landed": true} or {"landed": false}'
            raise Unknown(f"{self.address.origin} answered 200, but the body {flaw}") from None
        if not answer.landed:
            return NotLanded()
        return Landed(self._output(reply._replace(body=bytes(answer.output)), quote))

    async def _exchange(
        self, ctx: Ctx, data: Mapping[str, Any], own: Mapping[str, str], *, wants_body: bool
    ) -> tuple[wire.Reply, Quote]:
        try:
            url, body = self.address.fill(data), self.body.fill(data)
            private = self.address.headers | await self.headers.fetch(_patience(ctx))
            headers = {**_DEFAULT_HEADERS, **private, **own}
            reply = await wire.post(
                url, headers, body, patience=_patience(ctx), wants_body=wants_body
            )
        except Unsendable as error:
            # A rejected undo falls to its remedy, and only the service may bring that about.
            verdict = Unavailable if self.operation is Operation.UNDO else Rejected
            raise verdict(f"nothing was sent: {error}") from None
        hidden = [*private.values(), *self.address.secrets]
        quote = partial(_quote, hidden=hidden, secrets=data["secrets"])
        if isinstance(reply, wire.Reply):
            return reply, quote
        if reply.connected:
            raise Unknown(f"no whole reply came from {self.address.origin}: {quote(reply.cause)}")
        raise Unavailable(f"could not connect to {self.address.origin}: {quote(reply.cause)}")

    def _output(self, reply: wire.Reply, quote: Quote) -> Any:
        if self.output is None:
            return None
        answered = f"{self.address.origin} answered {reply.status}, but"
        if reply.flaw:
            return Unreadable(f"{answered} the body {reply.flaw}.")
        text = reply.body.removeprefix(codecs.BOM_UTF8).strip() or b"null"
        try:
            return self.output.from_json(text, aliases=True)
        except InvalidInput as error:
            return Unreadable(f"{answered} {quote(str(error))}")

    def _describe(self, reply: wire.Reply, quote: Quote) -> str:
        text = f"{self.address.origin} answered {reply.status}"
        if 300 <= reply.status < 400:
            return f"{text}, and redirects are not followed"
        said = quote(reply.body.decode(errors="replace"))
        return f"{text}: {said}" if said else text


def _patience(ctx: Ctx) -> float:
    """What precedes the request gives up early: at the deadline it would count as unknown."""
    return min((ctx.deadline - datetime.now(UTC)).total_seconds() / 3, _LONGEST_PHASE_SECONDS)


def _quote(text: str, hidden: list[str], secrets: list[Any]) -> str:
    """Another system's words, made fit for the journal and a terminal."""
    safe = conceal(scrub(text, secrets), hidden)
    visible = "".join(c if c.isprintable() else " " for c in safe)
    line = " ".join(visible.split())
    return line if len(line) <= _LONGEST_QUOTE else f"{line[:_LONGEST_QUOTE]}…"
