"""Keeps a worker alive when its Redis broker goes away, with no Celery setting.

kombu gives up closing a channel at the first error. The half-closed channel is used again once
its connection is gone, and the `AttributeError` that this raises ends the worker.

An older kombu also waits for ever on a link that has gone silent.
"""

import logging
from functools import cache
from typing import Any

from celery import bootsteps
from kombu.transport.redis import MultiChannelPoller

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


class _WatchfulTransport(compat.Mixin):  # type: ignore[misc]
    """Looks for a silent link, in the worker's event loop or, as under gevent, without one."""

    _timer: Any = None

    def register_with_event_loop(self, connection: Any, loop: Any) -> None:
        super().register_with_event_loop(connection, loop)
        self._timer = loop.call_repeatedly(1, self._require_answers)

    def drain_events(self, *args: Any, **options: Any) -> None:
        self._require_answers()
        super().drain_events(*args, **options)

    def _require_answers(self) -> None:
        if self.client is None and self._timer:
            # The worker has reconnected with another transport, and its loop keeps old timers.
            self._timer.cancel()
        for channel in self.channels:
            channel.require_brpop_answered()


class _ProtectedConnection(compat.Mixin):  # type: ignore[misc]
    def get_transport_cls(self) -> Any:
        return _with_our_channel(super().get_transport_cls())


@cache
def _with_our_channel(transport: Any) -> Any:
    if getattr(transport, "driver_type", None) != "redis":
        return transport
    if hasattr(MultiChannelPoller, "maybe_check_brpop_health"):
        channel = type("Channel", (_ProtectedChannel, transport.Channel), {})
        return type(transport.__name__, (transport,), {"Channel": channel})
    channel = type("Channel", (_ProtectedChannel, compat.WatchesBrpop, transport.Channel), {})
    return type(transport.__name__, (_WatchfulTransport, transport), {"Channel": channel})


def protect(app: Any) -> None:
    """For the connections that this process makes from now on. Other apps are left alone."""
    plain = app.amqp.Connection
    if not issubclass(plain, _ProtectedConnection):
        app.amqp.Connection = type(plain.__name__, (_ProtectedConnection, plain), {})


class ProtectStep(bootsteps.Step):
    name = "sagas.channels"

    def __init__(self, parent: Any, **options: Any) -> None:
        protect(parent.app)
