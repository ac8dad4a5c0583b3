"""A TCP link on loopback that can go silent: it closes nothing, and delivers nothing."""

import select
import socket
import threading
from contextlib import suppress
from typing import Self

from sagas.store.redis.local import LOOPBACK


class Link:
    def __init__(self, target: int) -> None:
        self.target = target
        self.swallowed = 0
        self._listener = socket.create_server((LOOPBACK, 0))
        self.port: int = self._listener.getsockname()[1]
        self._peers: dict[socket.socket, socket.socket | None] = {}
        self._lock, self._closing = threading.Lock(), threading.Event()
        self._thread = threading.Thread(target=self._relay, daemon=True)
        self._silent = False
        self._doomed_request: bytes | None = None

    def __enter__(self) -> Self:
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._closing.set()
        self._thread.join()
        for end in (self._listener, *self._peers):
            end.close()

    def silence(self) -> None:
        with self._lock:
            self._silent = True
            self._peers = dict.fromkeys(self._peers)

    def mend(self) -> None:
        """New connections work. The old stay silent, as when a firewall has forgotten them."""
        self._silent = False

    def lose_reply_to(self, request: bytes) -> None:
        """The next request with these bytes arrives, and its connection is then cut."""
        self._doomed_request = request

    def _relay(self) -> None:
        while not self._closing.is_set():
            ready, _, _ = select.select([self._listener, *self._peers], [], [], 0.05)
            with self._lock:
                for end in ready:
                    if end is self._listener:
                        self._accept()
                    elif end in self._peers:
                        self._pass_on(end)

    def _accept(self) -> None:
        near = self._listener.accept()[0]
        self._peers[near] = None
        if not self._silent:
            far = socket.create_connection((LOOPBACK, self.target))
            self._peers |= {near: far, far: near}
            for end in (near, far):
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)

    def _pass_on(self, end: socket.socket) -> None:
        peer = self._peers[end]
        with suppress(OSError):
            data = end.recv(65536)
            if data and peer is None:
                self.swallowed += 1
                return
            if data and peer:
                peer.sendall(data)
                if not (self._doomed_request and self._doomed_request in data):
                    return
                self._doomed_request = None
                peer.recv(65536)
                self.swallowed += 1
        for each in filter(None, (end, peer)):
            del self._peers[each]
            each.close()
