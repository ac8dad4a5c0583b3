"""Where an app's store is: the Redis that it names, or else its broker."""

import re
from collections.abc import Callable
from typing import Any, NamedTuple
from urllib.parse import parse_qsl

from kombu.transport.redis import SentinelTransport

from sagas.core.errors import InvalidInput, InvalidPlan
from sagas.store.redis.client import StoreClient
from sagas.store.redis.connection import SCHEMES, locate, masked, split_nodes
from sagas.transport.publish import cluster_refusal

# The broker's timeouts, retries and connection limit are not copied: leases rely on the store's.
_TRANSPORT_OPTIONS = ("client_name", "socket_keepalive_options")
_SENTINEL_OPTIONS = ("master_name", "min_other_sentinels")
# kombu takes these in any URL, and its Redis transport has no use for them.
_AMQP_OPTIONS = ("connect_timeout", "heartbeat", "insist", "login_method")


class _Broker(NamedTuple):
    url: str
    options: dict[str, Any]
    """What Celery's settings add to the URL. `db` is the one that holds its queues."""


def store_location(app: Any, store: str | None) -> tuple[str, dict[str, Any]]:
    """Return the store's URL, and the options to connect with."""
    url, options = _broker(app) if store is None else (store, {})
    if store == _broker_url(app):
        # The URL alone might lack the TLS that protects its password.
        url, options = _find_broker(app) or (url, options)
    if prefix := _prefix(app):
        options["global_keyprefix"] = prefix
    if store_is_broker(app, store):
        options["cluster_refusal"] = cluster_refusal(app)
    return url, options


def store_is_broker(app: Any, store: str | None) -> bool:
    """Whether the store's connections reach the broker's database, as the broker's user."""
    if not (broker := _find_broker(app)):
        return False
    theirs = locate(*broker)
    ours = theirs if store in (None, _broker_url(app)) else locate(store or "")
    return (
        (set(ours.nodes), ours.master_name) == (set(theirs.nodes), theirs.master_name)
        and ours.settings["db"] == broker.options["db"]
        and all(
            ours.settings.get(name) == theirs.settings.get(name)
            for name in ("path", "username", "credential_provider")
        )
    )


def queue_check(app: Any, store: StoreClient) -> Callable[[str], bool]:
    """Return a test of whether the store's user may push to a queue, which an ACL can forbid."""
    prefix = _prefix(app)
    return lambda queue: store.may_push(prefix + queue)


def _prefix(app: Any) -> str:
    return app.conf.broker_transport_options.get("global_keyprefix") or ""


def _broker_url(app: Any) -> str:
    given = app.conf.broker_write_url or ""
    return given if isinstance(given, str) else ";".join(given)


def _find_broker(app: Any) -> _Broker | None:
    try:
        return _broker(app)
    except (InvalidPlan, InvalidInput):
        return None


def _broker(app: Any) -> _Broker:
    """Read the broker's address from kombu's connection, without opening it."""
    given, conf = _broker_url(app), app.conf
    not_redis = InvalidPlan(
        f"the app's broker ({masked(given) or 'not set'}) is not one Redis, so it "
        'can\'t be the store. Name one: Sagas(app, store="redis://localhost:6379/0").'
    )
    if not (given.startswith(SCHEMES) or conf.broker_transport):
        raise not_redis
    try:
        connection = app.connection_for_write()
        transport = connection.get_transport_cls()
    except Exception as error:
        # Its text may quote a piece of the password.
        raise InvalidInput(
            f"Celery can't read the broker's URL {masked(given)!r} ({type(error).__name__}). "
            "Check its options, and in a password write / # ? ; @ as %2F %23 %3F %3B %40."
        ) from None
    watched = issubclass(transport, SentinelTransport)
    if transport.driver_type != "redis" or (len(connection.alt) > 1 and not watched):
        raise not_redis
    parts = [_without_amqp_options(part) for part in split_nodes(given)]
    extras = connection.transport_options
    options = {name: extras[name] for name in _TRANSPORT_OPTIONS if extras.get(name)}
    database = connection.virtual_host
    if (connection.hostname or "").startswith("socket://"):
        # For a socket, kombu takes the user and the password only from the URL.
        url = parts[0]
        database = dict(parse_qsl(url.partition("?")[2])).get("virtual_host", database)
    else:
        scheme = "sentinel" if watched else "rediss" if given.startswith("rediss:") else "redis"
        url = ";".join(re.sub(r"^(\w+://)?", f"{scheme}://", part) for part in parts)
        options |= {"username": connection.userid, "password": connection.password}
        options |= {"port": None if connection.alt else connection.port}
        options |= _tls(app, connection, always=scheme == "rediss")
    if watched:
        options |= {name: extras[name] for name in _SENTINEL_OPTIONS if name in extras}
        options["sentinel_kwargs"] = extras.get("sentinel_kwargs") or {}
    options["db"] = locate(url, options | {"virtual_host": database or 0}).settings["db"]
    return _Broker(url, options)


def _without_amqp_options(url: str) -> str:
    address, mark, query = url.partition("?")
    kept = [pair for pair in query.split("&") if pair.partition("=")[0] not in _AMQP_OPTIONS]
    return address + mark + "&".join(kept) if kept else address


def _tls(app: Any, connection: Any, *, always: bool) -> dict[str, Any]:
    """Return the TLS options. kombu's own would check no certificate for a bare rediss:// URL."""
    if not (always or (connection.ssl and isinstance(connection.ssl, dict))):
        return {}
    extras, given = connection.transport_options, app.conf.broker_use_ssl
    tls = {name: value for name, value in extras.items() if name.startswith("ssl_")}
    return tls | (given if isinstance(given, dict) else {}) | {"ssl": True}
