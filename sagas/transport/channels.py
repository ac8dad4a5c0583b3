"""Keeps a worker alive when its Redis broker goes away, with no Celery setting.

kombu gives up closing a channel at the first error. The half-closed channel is used again once
its connection is gone, and the `AttributeError` that this raises ends the worker.
"""

import logging
from contextlib import suppress
from functools import cache
from typing import Any

import redis
from celery import bootsteps

log = logging.getLogger("sagas")

# The base classes are kombu's, and are chosen by the broker's URL.
_Mixin: Any = object


class _Channel(_Mixin):  # type: ignore[misc]
    def close(self) -> None:
        # The first error may be a stale BRPOP's. Redis may well be back, to take the messages.
        for _ in range(2):
            try:
                super().close()
            except Exception as error:
                log.debug("A broker channel did not close: %r", error)
            else:
                break
        self._let_go()

    def _let_go(self) -> None:
        """The part of closing that needs no server."""
        self.closed = True
        if self._qos is not None:
            self._qos._on_collect.cancel()
        transport = self.connection
        for release in (self._disconnect_pools, self._close_clients):
            with suppress(Exception):
                release()
        if transport is not None:
            transport.cycle.discard(self)
            transport.close_channel(self)

    def _connparams(self, asynchronous: bool = False) -> Any:
        # A message can be acknowledged long after its channel closed. Celery expects this error.
        if self.connection is None or self.connection.client is None:
            raise redis.ConnectionError("the channel is closed")
        return super()._connparams(asynchronous)


class _Connection(_Mixin):  # type: ignore[misc]
    def get_transport_cls(self) -> Any:
        return _with_our_channel(super().get_transport_cls())


@cache
def _with_our_channel(transport: Any) -> Any:
    if getattr(transport, "driver_type", None) != "redis":
        return transport
    channel = type("Channel", (_Channel, transport.Channel), {})
    return type(transport.__name__, (transport,), {"Channel": channel})


def protect(app: Any) -> None:
    """For the connections that this process makes from now on. Other apps are left alone."""
    plain = app.amqp.Connection
    if not issubclass(plain, _Connection):
        app.amqp.Connection = type(plain.__name__, (_Connection, plain), {})


class ProtectStep(bootsteps.Step):
    name = "sagas.channels"

    def __init__(self, parent: Any, **options: Any) -> None:
        protect(parent.app)
