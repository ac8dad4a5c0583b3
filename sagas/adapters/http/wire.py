"""One request on a connection of its own, and a bounded reply.

A kept connection could be shared by a fork, or be closed by the server just as it is used, which
would put in doubt a call that was never made. httpx's transport is used without its client, which
is the part that logs URLs, follows redirects, keeps cookies and reads proxies and `.netrc`.
"""

import asyncio
import os
import ssl
import zlib
from collections.abc import Mapping
from contextlib import suppress
from functools import lru_cache
from typing import NamedTuple

import httpx

from sagas.adapters.http.paths import Unsendable
from sagas.core.limits import MAX_VALUE_BYTES

_TOO_BIG = "is over the limit of 1 MiB"
_LONGEST_COMPLAINT = 16 * 1024
_COMPLAINT_SECONDS = 2.0
_GZIP_OR_ZLIB = zlib.MAX_WBITS | 32


class Reply(NamedTuple):
    status: int
    headers: Mapping[str, str]
    body: bytes = b""
    flaw: str | None = None
    """Why there is no body, as the end of a sentence."""


class Failure(NamedTuple):
    connected: bool
    cause: str


def is_valid(url: str) -> bool:
    try:
        return bool(httpx.URL(url).host)
    except (httpx.InvalidURL, UnicodeError):
        return False


async def post(
    url: str, headers: Mapping[str, str], body: bytes, *, patience: float, wants_body: bool
) -> Reply | Failure:
    """`patience` bounds each phase of connecting. The caller's deadline cancels all the rest."""
    try:
        limits = {"timeout": {"connect": patience}}
        request = httpx.Request("POST", url, headers=headers, content=body, extensions=limits)
    except (httpx.InvalidURL, UnicodeError):
        raise Unsendable("the URL is too long, or not valid") from None
    try:
        trust = _trust(request.url.scheme, *map(os.environ.get, ("SSL_CERT_FILE", "SSL_CERT_DIR")))
    except OSError as error:
        return Failure(False, f"the trusted certificates can't be loaded: {_cause(error)}")
    try:
        async with httpx.AsyncHTTPTransport(verify=trust) as transport:
            response = await transport.handle_async_request(request)
            if response.is_success and wants_body:
                return await _read(response, MAX_VALUE_BYTES)
            if not response.is_success:
                # The status has settled the outcome, so a body that stalls or is cut can't.
                with suppress(Exception):
                    async with asyncio.timeout(min(patience, _COMPLAINT_SECONDS)):
                        return await _read(response, _LONGEST_COMPLAINT)
            return Reply(response.status_code, response.headers)
    except Exception as error:
        connected = not isinstance(error, httpx.ConnectError | httpx.ConnectTimeout)
        return Failure(connected, _cause(error))


@lru_cache(maxsize=4)
def _trust(scheme: str, file: str | None, folder: str | None) -> ssl.SSLContext:
    """Loading certificates takes far longer than a call."""
    if scheme == "http":
        return ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    if file or folder:
        return ssl.create_default_context(cafile=file or None, capath=folder or None)
    return httpx.create_ssl_context()


async def _read(response: httpx.Response, limit: int) -> Reply:
    reply, raw = Reply(response.status_code, response.headers), bytearray()
    async for chunk in response.aiter_raw():
        raw += chunk
        if len(raw) > limit:
            quotable = not (response.is_success or "content-encoding" in response.headers)
            return reply._replace(body=bytes(raw[:limit]) if quotable else b"", flaw=_TOO_BIG)
    encoding = response.headers.get("content-encoding", "").lower()
    if not raw or encoding in ("", "identity"):
        return reply._replace(body=bytes(raw))
    if encoding not in ("gzip", "x-gzip", "deflate"):
        return reply._replace(flaw="has a Content-Encoding other than gzip or deflate")
    # httpx would inflate a whole chunk, to any size, before it could be measured.
    inflater = zlib.decompressobj(_GZIP_OR_ZLIB)
    with suppress(zlib.error):
        body = inflater.decompress(raw, limit + 1)
        if len(body) > limit:
            return reply._replace(flaw=_TOO_BIG)
        if inflater.eof and not inflater.unused_data:
            return reply._replace(body=body)
    return reply._replace(flaw="can't be decompressed")


def _cause(error: Exception) -> str:
    return f"{type(error).__name__}: {error}".removesuffix(": ")
