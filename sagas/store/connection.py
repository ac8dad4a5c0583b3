"""From a store URL to a Redis client."""

import re
from collections.abc import Mapping
from typing import Any
from urllib.parse import parse_qsl, unquote, urlsplit

import redis
from redis.backoff import NoBackoff
from redis.retry import Retry

from sagas.core.errors import InvalidInput

SCHEMES = ("redis://", "rediss://", "unix://", "redis+socket://", "sentinel://")
SOCKET_TIMEOUT = 3.0


def _nodes(url: str) -> list[str]:
    return re.split(r";(?=\w+://)", url)


def masked(url: str) -> str:
    """The URL with no password in it, for messages."""
    parts = (re.sub(r"^(\w[\w+]*://)?.*@", r"\1***@", part) for part in _nodes(url))
    return re.sub(r"(password=)[^&]*", r"\1***", ";".join(parts))


def connect(url: str, options: Mapping[str, Any] | None = None) -> redis.Redis:
    """`options` are Celery's broker options, for a store that is also the broker."""
    if not url.startswith(SCHEMES):
        raise InvalidInput(
            f"the store must be Redis, and {masked(url)!r} is not a Redis URL. "
            'Give one such as "redis://localhost:6379/0".'
        )
    if any(re.search(r"://[^/@]*:[^/@]*[/#?].*@", part) for part in _nodes(url)):
        # A parser would take the start of the password for a port, and quote it.
        raise InvalidInput(
            f"the store URL {masked(url)!r} is not valid: write /, #, ? and @ in a password as "
            "%2F, %23, %3F and %40."
        )
    # The engine does the repeating: only it knows which commands are safe to send twice.
    settings: dict[str, Any] = {
        "socket_timeout": SOCKET_TIMEOUT,
        "socket_connect_timeout": 2.0,
        "socket_keepalive": True,
        "retry": Retry(NoBackoff(), 0),
        "protocol": 2,
        "max_connections": 2**20,
    }
    try:
        if url.startswith("sentinel://"):
            return _through_sentinel(url, options or {}, settings)
        settings |= {k: v for k, v in (options or {}).items() if k.startswith("ssl_")}
        client = redis.Redis.from_url(_as_redis_spells_it(url, settings), **settings)
        # An option that doesn't exist would otherwise be found only by the first command.
        pool = client.connection_pool
        pool.connection_class(**pool.connection_kwargs)
        return client
    except (ValueError, TypeError) as error:
        raise InvalidInput(f"the store URL {masked(url)!r} is not valid: {error}") from None


def _as_redis_spells_it(url: str, settings: dict[str, Any]) -> str:
    """Celery has its own spellings for a socket, for TLS and for checking certificates."""
    if url.startswith(("redis+socket://", "unix://")):
        del settings["socket_keepalive"]
        return url.replace("redis+socket://", "unix://", 1).replace("virtual_host=", "db=")
    if any(name.startswith("ssl_") for name in settings):
        url = url.replace("redis://", "rediss://", 1)
    return re.sub(r"(?<=ssl_cert_reqs=)CERT_(\w+)", lambda match: match[1].lower(), url)


def _through_sentinel(
    url: str, options: Mapping[str, Any], settings: dict[str, Any]
) -> redis.Redis:
    nodes = [urlsplit(part) for part in url.split(";")]
    query = {name: value for node in nodes for name, value in parse_qsl(node.query)}
    master = query.get("master_name") or options.get("master_name")
    if not master:
        raise ValueError("it names no master; add ?master_name=NAME")
    first = nodes[0]
    sentinel = redis.Sentinel(
        [(node.hostname or "localhost", node.port or 26379) for node in nodes],
        sentinel_kwargs=settings | {"socket_timeout": 1.0, **options.get("sentinel_kwargs", {})},
    )
    client: redis.Redis = sentinel.master_for(
        master,
        db=int(first.path.strip("/") or 0),
        username=unquote(first.username) if first.username else None,
        password=unquote(first.password) if first.password else None,
        **settings,
    )
    return client
