"""A TCP proxy on loopback that loses replies, delays requests and refuses connections to order.

It reads no protocol. A request is what a client sends before the server next speaks, and its reply
is what the server sends then. That serves HTTP, SMTP and databases alike, and TLS passes unopened.
"""

import re
import select
import socket
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Protocol, Self
from urllib.parse import urlsplit

from sagas.api.waiting import seconds as to_seconds
from sagas.core.context import Duration
from sagas.core.errors import InvalidInput

_LOOPBACK = "127.0.0.1"
_USUAL_PORTS = {"http": 80, "https": 443, "smtp": 25, "postgresql": 5432, "redis": 6379}
_CHUNK = _MOST_KEPT = 65_536
_PATIENCE = 10.0
_INTERIM = re.compile(rb"HTTP/1\.1 100[^\r]*\r\n([^\r]+\r\n)*\r\n")


class Link:
    """One client's connection, and the one to the server that goes with it."""

    def __init__(self, client: socket.socket, server: socket.socket) -> None:
        self.client, self.server = client, server
        self.request = bytearray()
        """The beginning of the newest request."""
        self.answered = threading.Event()
        """Set once the server has spoken since the client did, or has gone."""
        self.answered.set()
        self.is_over = True
        """The newest request has had its reply."""
        self.held = False
        """The newest request has been delayed."""

    def cut(self) -> None:
        hang_up(self.client)
        hang_up(self.server)


class Script(Protocol):
    """Decides what happens to the traffic. Each connection calls it from threads of its own."""

    def on_request(self, link: Link, data: bytes, is_first: bool) -> bytes:
        """Return what to send on to the server. It may block, to delay that."""

    def on_reply(self, link: Link, data: bytes) -> bool:
        """Return whether to send it on to the client. If not, the connection is cut."""


@dataclass
class _Order:
    name: str
    text: bytes
    times: int | None
    when: Callable[[], object] | None = None
    delay: float | None = None
    struck: bool = False


class _Orders:
    """The script that `drop_reply` and `delay_request` write."""

    def __init__(self, closed: threading.Event) -> None:
        self.given: list[_Order] = []
        self._closed, self._lock, self._asking = closed, threading.Lock(), threading.Lock()

    def on_request(self, link: Link, data: bytes, is_first: bool) -> bytes:
        if not link.held and (order := self._take(link, delays=True)):
            link.held = True
            self._closed.wait(order.delay)
        return data

    def on_reply(self, link: Link, data: bytes) -> bool:
        return not (link.request and self._take(link, delays=False))

    def _take(self, link: Link, *, delays: bool) -> _Order | None:
        for order in list(self.given):
            fits = (order.delay is not None) == delays and order.text in link.request
            if fits and order.times != 0 and self._is_time(order):
                with self._lock:
                    if order.times != 0:
                        order.times, order.struck = order.times and order.times - 1, True
                        return order
        return None

    def _is_time(self, order: _Order) -> bool:
        if not order.when:
            return True
        # The function may itself ask the provider through this proxy.
        if not self._asking.acquire(blocking=False):
            return False
        try:
            return bool(order.when())
        finally:
            self._asking.release()


class Proxy:
    """Stands between a client and its provider in a test, and fails to order.

    It listens on loopback at once, and connects to nothing but `target`. Point your client at
    `url`, or at `host` and `port`. For an HTTPS provider, leave the client's address alone and give
    it `http_proxy` as its proxy.

    Use it in `with`. That closes it, and raises `AssertionError` if an order was never carried out.

    Args:
        target: The provider's URL, or its "host:port".

    Attributes:
        host: The address that it listens on, which is 127.0.0.1.
        port: The port that it listens on.
        url: `target`, with this host and port in place of its own.
        http_proxy: The URL to give a client as its HTTP proxy.
        requests: The first 64 KB of each request that a client has sent, in order.
    """

    def __init__(self, target: str) -> None:
        self._target = _address_in(target)
        self._closed, self._links = threading.Event(), set[Link]()
        self._orders = _Orders(self._closed)
        self._script: Script = self._orders
        self._requests: list[bytearray] = []
        self._errors: list[Exception] = []
        self._unreachable: str | None = None
        self._listener: socket.socket | None = None
        self._reservation = _bound(0)
        self.host, self.port = _LOOPBACK, int(self._reservation.getsockname()[1])
        if sys.platform != "linux":
            # Elsewhere, a port that is bound and not listening ignores clients, and refuses none.
            self._reservation.close()
        address = f"{self.host}:{self.port}"
        self.url, self.http_proxy = address, f"http://{address}"
        if "://" in target:
            parts = urlsplit(target)
            login = "".join(parts.netloc.rpartition("@")[:2])
            self.url = parts._replace(netloc=login + address).geturl()
        self._listen()

    @property
    def requests(self) -> list[bytes]:
        return [bytes(each) for each in self._requests]

    def drop_reply(
        self,
        to: str | bytes = "",
        *,
        when: Callable[[], object] | None = None,
        times: int | None = 1,
    ) -> None:
        """Let a request reach the provider, and then hang up in place of its reply.

        Args:
            to: Text that the request must contain, such as "POST /v1/charges". By default, any.
            when: A function that is asked as each reply arrives, and must return true. Use it
                under TLS, where `to` can't see the request.
            times: How many replies to drop. `None` drops them all.
        """
        if when is not None and not callable(when):
            raise InvalidInput(f"when takes a function, not {when!r:.80}.")
        self._order("drop_reply", to, times, when, None)

    def delay_request(
        self, seconds: Duration, to: str | bytes = "", *, times: int | None = 1
    ) -> None:
        """Hold a request back, and then deliver it, even if its client has given up.

        Args:
            seconds: For how long, in seconds or as a `timedelta`.
            to: Text that the request must contain. By default, any.
            times: How many requests to delay. `None` delays them all.
        """
        if seconds is None:
            raise InvalidInput("delay_request takes seconds or a timedelta, not None.")
        self._order("delay_request", to, times, None, to_seconds(seconds, "delay_request"))

    @contextmanager
    def refuse(self) -> Iterator[None]:
        """Cut every connection, and refuse new ones until the end of the `with` block."""
        was_listening = self._listener is not None
        self._stop_listening()
        try:
            yield
        finally:
            if was_listening:
                self._listen()

    def close(self) -> None:
        """Cut every connection, and stop listening. A request that is being delayed is lost."""
        self._stop_listening()
        self._closed.set()
        self._reservation.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, *_: object) -> None:
        self.close()
        if kind is None and self._errors:
            raise self._errors[0]
        if kind is None and (idle := [each.name for each in self._orders.given if not each.struck]):
            why = self._unreachable or f"Requests that passed the proxy: {len(self._requests)}."
            raise AssertionError(f"{', '.join(idle)} never happened. {why}")

    def _order(
        self,
        verb: str,
        to: object,
        times: object,
        when: Callable[[], object] | None,
        delay: float | None,
    ) -> None:
        if not isinstance(to, str | bytes):
            raise InvalidInput(f"to takes text that the request contains, not {to!r:.80}.")
        if not (times is None or (type(times) is int and times > 0)):
            raise InvalidInput(f"times takes a count above zero, or None, not {times!r:.80}.")
        text = to.encode() if isinstance(to, str) else to
        name = f"{verb}(to={to!r})" if to else f"{verb}()"
        self._orders.given.append(_Order(name, text, times, when, delay))

    def _listen(self) -> None:
        if self._listener is None and not self._closed.is_set():
            self._listener = listener = _bound(self.port)
            listener.listen(socket.SOMAXCONN)
            # Only Linux wakes `accept` when its socket is shut down.
            listener.settimeout(0.1)
            self._acceptor = _start(self._accept, listener)

    def _stop_listening(self) -> None:
        listener, self._listener = self._listener, None
        if listener:
            hang_up(listener)
            self._acceptor.join()
            listener.close()
        for link in list(self._links):
            link.cut()

    def _accept(self, listener: socket.socket) -> None:
        while self._listener is listener:
            with suppress(OSError):
                _start(self._serve, listener.accept()[0])

    def _serve(self, client: socket.socket) -> None:
        with client:
            try:
                server = socket.create_connection(self._target, _PATIENCE)
            except OSError as error:
                self._unreachable = "The proxy can't reach {}:{}: {}.".format(*self._target, error)
                return
            with server:
                for end in (client, server):
                    end.settimeout(None)
                    end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                self._links.add(link := Link(client, server))
                if self._listener is None:
                    link.cut()
                replies = _start(self._pass_replies, link)
                self._pass_requests(link)
                replies.join()
                self._links.discard(link)

    def _pass_requests(self, link: Link) -> None:
        data = _receive(link.client)
        if data.startswith(b"CONNECT "):
            data = self._open_tunnel(link, data)
        while data:
            if is_first := link.answered.is_set():
                link.answered.clear()
                # After "100 Continue", the client goes on with the same request.
                if link.is_over:
                    link.request, link.held, link.is_over = bytearray(), False, False
                    self._requests.append(link.request)
            link.request += data[: _MOST_KEPT - len(link.request)]
            _send(link.server, self._script.on_request(link, data, is_first))
            data = _receive(link.client)
        if link.held:
            # Some servers give up on a request as soon as they see that its client has gone.
            link.answered.wait(_PATIENCE)
        with suppress(OSError):
            link.server.shutdown(socket.SHUT_WR)

    def _pass_replies(self, link: Link) -> None:
        try:
            while data := _receive(link.server):
                if not _INTERIM.fullmatch(data):
                    if not self._script.on_reply(link, data):
                        break
                    link.is_over = True
                link.answered.set()
                if not _send(link.client, data):
                    break
        except Exception as error:
            # From the user's `when`. It is noted before the cut, which lets their test go on.
            self._errors.append(error)
        finally:
            link.answered.set()
            link.cut()

    def _open_tunnel(self, link: Link, head: bytes) -> bytes:
        """Answer an HTTP proxy's CONNECT, and return the first data that is for the server."""
        while b"\r\n\r\n" not in head and len(head) < _CHUNK and (more := _receive(link.client)):
            head += more
        host, port = self._target
        wanted = head.split(b" ")[1].decode("latin-1").lower()
        if wanted not in (f"{host}:{port}", f"[{host}]:{port}"):
            self._unreachable = (
                f"A client asked for {wanted!r}, and the proxy is for {host}:{port}."
            )
            _send(link.client, b"HTTP/1.1 403 Not this proxy's target\r\n\r\n")
            link.cut()
            return b""
        _send(link.client, b"HTTP/1.1 200 Connected\r\n\r\n")
        return _receive(link.client)


def _address_in(target: object) -> tuple[str, int]:
    with suppress(ValueError):
        if isinstance(target, str):
            parts = urlsplit(target if "://" in target else f"//{target}")
            port = parts.port or _USUAL_PORTS.get(parts.scheme.partition("+")[0])
            if parts.hostname and port:
                return parts.hostname, port
    # The target is not quoted, since it may hold a password.
    raise InvalidInput('Proxy takes a URL or a "host:port", such as "http://localhost:9000".')


def _bound(port: int) -> socket.socket:
    made = socket.socket()
    made.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    made.bind((_LOOPBACK, port))
    return made


def _start(work: Callable[..., None], *args: object) -> threading.Thread:
    thread = threading.Thread(target=work, args=args, name="sagas-proxy", daemon=True)
    thread.start()
    return thread


def _receive(end: socket.socket) -> bytes:
    with suppress(OSError):
        return end.recv(_CHUNK)
    return b""


def _send(end: socket.socket, data: bytes) -> bool:
    with suppress(OSError):
        end.sendall(data)
        return True
    return False


def read_until_silent(end: socket.socket) -> bytes:
    """The rest of a request or a reply. Many send a head and its body apart."""
    rest = b""
    with suppress(OSError, ValueError):
        while select.select([end], [], [], 0.1)[0] and (more := end.recv(_CHUNK)):
            rest += more
    return rest


def hang_up(end: socket.socket) -> None:
    with suppress(OSError):
        end.shutdown(socket.SHUT_RDWR)
