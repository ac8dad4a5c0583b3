"""From an application's database URL, whatever its driver, to one for the library's own engine.

That engine is synchronous, and reaches PostgreSQL through libpq. So each option of another driver
is translated, or dropped if it only tunes that driver. Any other is refused, since it may ask for
TLS or choose the schema. No error quotes a value, which may be a password.
"""

import math
import re
from collections.abc import Iterator
from urllib.parse import unquote

import sqlalchemy as sa

from sagas.core.errors import InvalidInput

_HINT = 'Give one such as "postgresql://localhost/shop" or "sqlite:///shop.db".'
_POSTGRESQL = {"postgresql", "postgres", "postgis", "pgsql", "psql"}

_SECRETS = {"password", "sslpassword", "oauth_client_secret"}
_SECRETS |= {"scram_client_key", "scram_server_key"}
_LIBPQ = _SECRETS | {
    *("host", "hostaddr", "port", "dbname", "user", "passfile", "service", "options"),
    *("application_name", "fallback_application_name", "client_encoding", "replication"),
    *("connect_timeout", "tcp_user_timeout", "target_session_attrs", "load_balance_hosts"),
    *("keepalives", "keepalives_idle", "keepalives_interval", "keepalives_count"),
    *("sslmode", "sslnegotiation", "sslcompression", "sslcert", "sslkey", "sslcertmode"),
    *("sslrootcert", "sslcrl", "sslcrldir", "sslsni", "sslkeylogfile"),
    *("ssl_min_protocol_version", "ssl_max_protocol_version"),
    *("min_protocol_version", "max_protocol_version"),
    *("channel_binding", "require_auth", "requirepeer"),
    *("gssencmode", "krbsrvname", "gsslib", "gssdelegation"),
    *("oauth_issuer", "oauth_client_id", "oauth_scope"),
}
_DRIVER_TUNING = {
    *("prepared_statement_cache_size", "statement_cache_size", "max_cached_statement_lifetime"),
    *("max_cacheable_statement_size", "command_timeout", "async_fallback"),
    *("prepare_threshold", "autocommit", "pgbouncer"),
}
# The library begins its own transactions, shares its pool between threads, and reads plain text.
_SQLITE_TUNING = {"isolation_level", "check_same_thread", "detect_types", "cached_statements"}

_WEAKEST_FIRST = ("disable", "allow", "prefer", "require", "verify-ca", "verify-full")
_FLAGS = dict.fromkeys(("true", "1", "yes", "on"), True)
_FLAGS |= dict.fromkeys(("false", "0", "no", "off"), False)


class _Unusable(Exception):
    """A problem with a URL. Its text completes a sentence that begins "the outbox's URL"."""


def parse_url(url: object, part: str) -> sa.URL:
    """Return the URL that the library connects with. `part` names the database in errors."""
    try:
        parsed = sa.make_url(url if isinstance(url, str | sa.URL) else "")
    except (sa.exc.ArgumentError, ValueError):
        raise InvalidInput(f"the {part}'s URL is not a database URL. {_HINT}") from None
    backend = parsed.get_backend_name()
    if backend != "sqlite" and backend not in _POSTGRESQL:
        raise InvalidInput(f"the {part} takes PostgreSQL or SQLite, not {backend!r}. {_HINT}")
    try:
        return _sqlite(parsed) if backend == "sqlite" else _postgresql(parsed)
    except _Unusable as problem:
        raise InvalidInput(f"the {part}'s URL {problem}") from None


def without_secrets(url: sa.URL) -> str:
    return url.difference_update_query(_SECRETS).render_as_string(hide_password=True)


def _sqlite(url: sa.URL) -> sa.URL:
    if url.host or url.username or url.password or url.port or "cipher" in url.drivername:
        raise _Unusable(f"must name a plain SQLite file, with no host, user or encryption. {_HINT}")
    options = {k: v[-1] for k, v in url.normalized_query.items() if k not in _SQLITE_TUNING}
    if "timeout" in options:
        _seconds(options["timeout"])
    if not _flag("uri", options.get("uri", "false")):
        # The application's driver ignores the rest too.
        options = {name: value for name, value in options.items() if name == "timeout"}
    in_memory = options.get("mode") == "memory" or options.get("vfs") == "memdb"
    if in_memory or (url.database or "").removeprefix("file:") in ("", ":memory:"):
        raise _Unusable(f"names a database in memory, but SQLite needs a file here. {_HINT}")
    return url.set(drivername="sqlite", query=options)


def _postgresql(url: sa.URL) -> sa.URL:
    if "@" in (url.host or ""):
        raise _Unusable("is not valid: write @ in a password as %40.")
    if url.password == "***":
        raise _Unusable("has *** for a password, as str(engine.url) gives. Pass engine.url itself.")
    found: dict[str, list[str]] = {}
    for name, values in url.normalized_query.items():
        for value in values:
            for ours, setting in _translated(name, value, url):
                found.setdefault(ours, []).append(setting)
    if "sslmode" in found:
        found["sslmode"] = [max(found["sslmode"], key=_WEAKEST_FIRST.index)]
    for name, settings in found.items():
        if len(settings) > 1 and name not in ("host", "plugin"):
            raise _Unusable(f"gives {name} twice. Keep one.")
    query = {name: tuple(v) if len(v) > 1 else v[0] for name, v in found.items()}
    # An application that has psycopg2 needs no second driver.
    driver = "psycopg2" if url.drivername.endswith("+psycopg2") else "psycopg"
    host = unquote(url.host) if url.host and url.host.upper().startswith("%2F") else url.host
    return url.set(drivername=f"postgresql+{driver}", host=host, query=query)


def _translated(name: str, value: str, url: sa.URL) -> Iterator[tuple[str, str]]:
    """The options of libpq that mean the same."""
    if name in ("sslmode", "ssl", "ssl_context"):
        yield "sslmode", _ssl_mode(name, value, url)
    elif name == "direct_tls":
        if _flag(name, value):
            yield from (("sslnegotiation", "direct"), ("sslmode", "require"))
    elif name == "timeout":
        yield "connect_timeout", str(math.ceil(_seconds(value)))
    elif name == "tcp_keepalive":
        yield "keepalives", str(int(_flag(name, value)))
    elif name == "database":
        yield "dbname", value
    elif name == "unix_sock":
        if not (path := re.fullmatch(r"(/.*)/\.s\.PGSQL\.(\d+)", value)):
            raise _Unusable("has a unix_sock that is not like /run/postgresql/.s.PGSQL.5432.")
        yield from (("host", path[1]), ("port", path[2]))
    elif name in _LIBPQ or name == "plugin":  # SQLAlchemy takes that one for itself.
        yield name, value
    elif name not in _DRIVER_TUNING:
        # What looks like an option may be the rest of a password.
        hidden = _SECRETS & url.query.keys() or any("@" in v for v in url.normalized_query[name])
        which = "an option (write & in a password as %26)" if hidden else f"the option {name!r:.40}"
        raise _Unusable(
            f"has {which} that can't be carried over to libpq, which celery-sagas connects with. "
            "Give a URL without it, or with libpq's own, such as sslmode=verify-full or "
            "options=-csearch_path%3Dshop."
        )


def _ssl_mode(name: str, value: str, url: sa.URL) -> str:
    mode = value.lower().replace("_", "-")
    if mode in _WEAKEST_FIRST:
        return mode
    flag = _FLAGS.get(mode) if name != "sslmode" else None
    # To libpq and pg8000, true means to encrypt. To asyncpg it may also mean to verify the server.
    if flag is None or (flag and url.drivername.endswith("+asyncpg")):
        raise _Unusable(f"must give {name} as one of {', '.join(_WEAKEST_FIRST)}.")
    return "require" if flag else "disable"


def _flag(name: str, value: str) -> bool:
    if value.lower() not in _FLAGS:
        raise _Unusable(f"must give {name} as true or false.")
    return _FLAGS[value.lower()]


def _seconds(value: str) -> float:
    if not re.fullmatch(r"[0-9]{1,6}(\.[0-9]*)?", value):
        raise _Unusable("must give timeout as a number of seconds.")
    return float(value)
