"""Where an app's store is: the Redis that it names, or else its broker."""

from typing import Any

from sagas.core.errors import InvalidPlan
from sagas.store.connection import SCHEMES, masked


def store_location(app: Any, store: str | None) -> tuple[str, dict[str, Any]]:
    """The store's URL, and the options to connect with."""
    url, options, conf = store, {}, app.conf
    if url is None:
        broker = conf.broker_write_url or ""
        url = broker if isinstance(broker, str) else ";".join(broker)
        if not url.startswith(SCHEMES) or (";" in url and not url.startswith("sentinel")):
            raise InvalidPlan(
                f"the app's broker ({masked(url) or 'not set'}) is not one Redis, so it "
                'can\'t be the store. Name one: Sagas(app, store="redis://localhost:6379/0").'
            )
        tls = conf.broker_use_ssl if isinstance(conf.broker_use_ssl, dict) else {}
        options = {**conf.broker_transport_options, **tls}
    if prefix := conf.broker_transport_options.get("global_keyprefix"):
        options["global_keyprefix"] = prefix
    return url, options


def store_is_broker(app: Any, store: str | None) -> bool:
    return store in (None, app.conf.broker_write_url)
