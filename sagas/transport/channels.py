"""Keeps a worker alive when its Redis broker goes away, with no Celery setting.

kombu gives up closing a channel at the first error. The half-closed channel is used again once
its connection is gone, and the `AttributeError` that this raises ends the worker.
"""

import logging
from functools import cache
from typing import Any

from celery import bootsteps

from sagas.transport import compat

log = logging.getLogger("sagas")


class _ProtectedChannel(compat.RefusesWhenClosed):
    def close(self) -> None:
        # The first error may be a stale BRPOP's. Redis may well be back, to take the messages.
        for _ in range(2):
            try:
                super().close()
            except Exception as error:
                log.debug("A broker channel did not close: %r", error)
            else:
                break
        compat.release_channel(self)


class _ProtectedConnection(compat.Mixin):  # type: ignore[misc]
    def get_transport_cls(self) -> Any:
        return _with_our_channel(super().get_transport_cls())


@cache
def _with_our_channel(transport: Any) -> Any:
    if getattr(transport, "driver_type", None) != "redis":
        return transport
    channel = type("Channel", (_ProtectedChannel, transport.Channel), {})
    return type(transport.__name__, (transport,), {"Channel": channel})


def protect(app: Any) -> None:
    """For the connections that this process makes from now on. Other apps are left alone."""
    plain = app.amqp.Connection
    if not issubclass(plain, _ProtectedConnection):
        app.amqp.Connection = type(plain.__name__, (_ProtectedConnection, plain), {})


class ProtectStep(bootsteps.Step):
    name = "sagas.channels"

    def __init__(self, parent: Any, **options: Any) -> None:
        protect(parent.app)
