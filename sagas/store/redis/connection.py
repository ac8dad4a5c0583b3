"""From a store URL to a Redis client."""

import re
import ssl
from collections.abc import Mapping
from dataclasses import dataclass, field
from pkgutil import resolve_name
from typing import Any
from urllib.parse import parse_qsl, urlencode, urlsplit

import redis
from redis.backoff import NoBackoff
from redis.credentials import CredentialProvider
from redis.retry import Retry

from sagas.core.errors import InvalidInput

Address = tuple[str, int]

SCHEMES = ("redis://", "rediss://", "unix://", "redis+socket://", "sentinel://")
SOCKET_TIMEOUT = 3.0

# Much of it has no annotations.
_redis: Any = redis
_CERT_REQS = {"none": ssl.CERT_NONE, "optional": ssl.CERT_OPTIONAL, "required": ssl.CERT_REQUIRED}
_SWITCH = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}
# The engine does the repeating: only it knows which commands are safe to send twice.
_DEFAULTS: dict[str, Any] = {
    "socket_timeout": SOCKET_TIMEOUT,
    "socket_connect_timeout": 2.0,
    "socket_keepalive": True,
    "retry": Retry(NoBackoff(), 0),
    "protocol": 2,
    "max_connections": 2**20,
}


@dataclass(frozen=True)
class StoreUrl:
    """All that a store URL says."""

    shown: str
    nodes: list[Address]
    """One server, the Sentinels, or some nodes of a cluster. A Unix socket has none."""
    global_keyprefix: str
    settings: dict[str, Any] = field(repr=False)
    """redis-py's arguments for a connection to the master."""
    master_name: str | None
    min_other_sentinels: int
    sentinel_settings: dict[str, Any] = field(repr=False)


def split_nodes(url: str) -> list[str]:
    return re.split(r";(?=\w+://)", url)


def masked(url: str) -> str:
    """The URL with no password in it, for messages."""
    parts = (re.sub(r"([?&]\w*password=)[^&]*", r"\1***", part) for part in split_nodes(url))
    return ";".join(re.sub(r"(?s)^(\w[\w+]*://)?.*@", r"\1***@", part) for part in parts)


def _invalid(shown: str, why: object) -> InvalidInput:
    return InvalidInput(f"the store URL {shown!r} is not valid: {str(why).rstrip('.')}.")


def locate(url: str, options: Mapping[str, Any] | None = None) -> StoreUrl:
    """`options` say what the URL does not. They are those of its query, and `sentinel_kwargs`."""
    if not url.startswith(SCHEMES):
        raise InvalidInput(
            f"the store must be Redis, and {masked(url)!r} is not a Redis URL. "
            'Give one such as "redis://localhost:6379/0".'
        )
    try:
        return _locate(url, options or {})
    except (ValueError, TypeError) as error:
        raise _invalid(masked(url), error) from None


def _locate(url: str, options: Mapping[str, Any]) -> StoreUrl:
    scheme, parts = url.partition("://")[0], split_nodes(url)
    on_socket, watched = scheme in ("unix", "redis+socket"), scheme == "sentinel"
    if not all(part.startswith(f"{scheme}://") for part in parts):
        raise ValueError(f"each of its nodes must begin with {scheme}://")
    if on_socket and len(parts) > 1:
        raise ValueError("it names more than one socket")
    said = [_read_node(part, on_socket=on_socket) for part in parts]
    settings = dict(options)
    port = settings.pop("port", None) or (26379 if watched else 6379)
    nodes = [(each.pop("host", "localhost"), int(each.pop("port", port))) for each in said]
    for each in reversed(said):
        settings |= each
    settings["db"] = _number(settings.pop("virtual_host", settings.get("db", 0)), "the database")
    if scheme == "rediss" and not settings.setdefault("ssl", True):
        raise ValueError("rediss:// means TLS, and ssl=false means none")
    prefix, master = settings.pop("global_keyprefix", ""), settings.pop("master_name", None)
    if watched and not master:
        raise ValueError("it names no master; add ?master_name=NAME")
    if master and not watched:
        raise ValueError("master_name is for a URL that begins with sentinel://")
    others = _number(settings.pop("min_other_sentinels", 0), "min_other_sentinels")
    theirs = _sentinel_settings(settings) if watched else {}
    nodes = [] if on_socket else nodes
    return StoreUrl(masked(url), nodes, prefix, _with_tls(settings), master, others, theirs)


def _read_node(url: str, *, on_socket: bool) -> dict[str, Any]:
    try:
        # A parser would take a piece of such a password for a host or a port, and quote it.
        if re.search(r"://[^/@]*:[^/@]*[/#?].*@", url):
            raise ValueError
        parts = urlsplit(url)
        parts.port  # noqa: B018
    except ValueError:
        raise ValueError(
            "its host or port can't be read. In a password, write / # ? @ [ ] as "
            "%2F %23 %3F %40 %5B %5D"
        ) from None
    query = dict(parse_qsl(parts.query, keep_blank_values=True))
    own = {name: query.pop(name) for name in ("global_keyprefix",) if name in query}
    theirs = {name: query.pop(name) for name in list(query) if name.startswith("sentinel_")}
    bare = {name.removeprefix("sentinel_"): text for name, text in theirs.items()}
    own |= {f"sentinel_{name}": value for name, value in _typed("redis://", bare).items()}
    return _typed(f"{'unix' if on_socket else 'redis'}://{parts.netloc}{parts.path}", query) | own


def _typed(url: str, query: dict[str, str]) -> dict[str, Any]:
    found: dict[str, Any] = _redis.connection.parse_url(f"{url}?{urlencode(query)}")
    found.pop("connection_class", None)
    for name in query.keys() & {"ssl", "ssl_check_hostname"}:
        if query[name].lower() not in _SWITCH:
            raise ValueError(f"{name} takes true or false")
        found[name] = _SWITCH[query[name].lower()]
    return found


def _number(value: object, name: str) -> int:
    if not (text := str(value).strip("/") or "0").isdecimal():
        raise ValueError(f"{name} must be a number")
    return int(text)


def _sentinel_settings(settings: dict[str, Any]) -> dict[str, Any]:
    """Takes them out of `settings`. Unless Celery's are given, TLS is the same as the master's."""
    theirs = settings.pop("sentinel_kwargs", None)
    if theirs is None:
        theirs = {name: value for name, value in settings.items() if name.startswith("ssl")}
    else:
        theirs = {"ssl": False, **theirs}
    for name in [name for name in settings if name.startswith("sentinel_")]:
        theirs[name.removeprefix("sentinel_")] = settings.pop(name)
    return _with_tls(theirs)


def _with_tls(settings: dict[str, Any]) -> dict[str, Any]:
    """The certificate and the host's name are checked unless the user has said otherwise."""
    tls = {name: value for name, value in settings.items() if name.startswith("ssl_")}
    rest = {name: value for name, value in settings.items() if name not in tls}
    if not rest.pop("ssl", bool(tls)):
        return rest
    wanted = tls.get("ssl_cert_reqs", ssl.CERT_REQUIRED)
    if isinstance(wanted, str):
        wanted = _CERT_REQS.get(wanted.lower().removeprefix("cert_"))
        if wanted is None:
            raise ValueError("ssl_cert_reqs takes required, optional or none")
    # Older versions of redis-py check no name by default.
    by_name = bool(wanted) and tls.get("ssl_check_hostname", True)
    return rest | tls | {"ssl": True, "ssl_cert_reqs": wanted, "ssl_check_hostname": by_name}


def connect(url: str, options: Mapping[str, Any] | None = None) -> redis.Redis:
    return open_client(locate(url, options))


def open_client(location: StoreUrl) -> redis.Redis:
    """It connects only when it is first used."""
    try:
        settings = _DEFAULTS | _with_credentials(location.settings)
        if location.master_name:
            pool = _through_sentinel(location, settings)
        elif location.nodes:
            kind = redis.SSLConnection if settings.pop("ssl", False) else redis.Connection
            host, port = location.nodes[0]
            pool = redis.ConnectionPool(connection_class=kind, host=host, port=port, **settings)
        else:
            settings = {k: v for k, v in settings.items() if not k.startswith("socket_keepalive")}
            pool = redis.ConnectionPool(redis.UnixDomainSocketConnection, **settings)
        # An option that doesn't exist would otherwise be found only by the first command.
        pool.connection_class(**pool.connection_kwargs)
    except (ValueError, TypeError, redis.RedisError) as error:
        raise _invalid(location.shown, error) from None
    return redis.Redis.from_pool(pool)


def take_connection(pool: Any) -> Any:
    # Before 5.3, redis-py demands a command's name. Since then, it warns of one.
    return pool.get_connection(*["PING"] * (redis.VERSION < (5, 3)))


class _Credentials(CredentialProvider):
    """A provider that can't get a token just now is an outage, which the engine rides out."""

    def __init__(self, provider: CredentialProvider) -> None:
        self._provider = provider

    def get_credentials(self) -> tuple[str] | tuple[str, str]:
        try:
            return self._provider.get_credentials()
        except Exception as error:
            why = f"its credential_provider raised {type(error).__name__}"
            raise redis.ConnectionError(why) from error


def _with_credentials(settings: dict[str, Any]) -> dict[str, Any]:
    if not (provider := settings.get("credential_provider")):
        return settings
    if isinstance(provider, str):
        try:
            provider = resolve_name(provider)
        except (ImportError, AttributeError) as error:
            raise ValueError(f"its credential_provider can't be imported: {error}") from None
        if isinstance(provider, type) and issubclass(provider, CredentialProvider):
            provider = provider()
    if not isinstance(provider, CredentialProvider):
        raise ValueError("credential_provider must name a subclass of redis.CredentialProvider")
    # As in kombu, it takes the place of a user and a password.
    return settings | {
        "credential_provider": _Credentials(provider),
        "username": None,
        "password": None,
    }


class _SentinelClient(redis.Redis):
    def __repr__(self) -> str:
        """It is quoted when no master is found, and some versions would show its password."""
        return "Sentinel {host}:{port}".format_map(self.connection_pool.connection_kwargs)


def _through_sentinel(location: StoreUrl, settings: dict[str, Any]) -> Any:
    theirs = _DEFAULTS | _with_credentials({"socket_timeout": 1.0, **location.sentinel_settings})
    manager = _redis.Sentinel([], min_other_sentinels=location.min_other_sentinels)
    manager.sentinels = [_SentinelClient(host, port, **theirs) for host, port in location.nodes]
    return _redis.SentinelConnectionPool(location.master_name, manager, **settings)
