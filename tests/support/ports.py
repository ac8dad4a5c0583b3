"""Ports for the servers that tests start, and for addresses at which nobody must listen."""

import socket
from contextlib import suppress

# Below those that the system hands out, any of which another process could be given before our
# server has bound it.
_PORTS = iter(range(20_000, 32_768))
_claims = []


def free_port():
    """A loopback port that no other test gets while this process lives."""
    for port in _PORTS:
        # Holding its UDP twin tells other test processes that it is taken.
        claim = socket.socket(type=socket.SOCK_DGRAM)
        with suppress(OSError), socket.socket() as probe:
            claim.bind(("127.0.0.1", port))
            probe.bind(("127.0.0.1", port))
            _claims.append(claim)
            return port
        claim.close()
    raise AssertionError("the tests have used up their ports")
