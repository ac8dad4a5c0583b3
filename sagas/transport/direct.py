"""The direct path: when the broker is the store, the commit itself pushes the message.

Celery makes each task's first message, with all of the app's routing, and that serves as the
pattern for the rest. Whatever a pattern can't reproduce goes by the publish path.
"""

from binascii import b2a_base64
from typing import Any, NamedTuple

import msgspec
from celery import Celery, signals
from celery.app.amqp import AMQP

from sagas.core.messages import CallMessage, Message
from sagas.engine.forks import PerProcess
from sagas.engine.ports import BrokerMessage, SendReceipt
from sagas.transport.compat import RecordingProducer
from sagas.transport.messages import describe, identify, new_task_id, write_body
from sagas.transport.publish import Publisher

_encode = msgspec.json.Encoder().encode
# Their receivers may change a message, or count it.
_SIGNALS: Any = (signals.before_task_publish, signals.after_task_publish, signals.task_sent)
_PROPERTIES = {"correlation_id", "reply_to", "delivery_mode", "argsrepr", "kwargsrepr"}


class _Pattern(NamedTuple):
    destination: str
    rest_of_body: tuple[Any, ...]
    headers: dict[str, Any]
    properties: dict[str, Any]


class DirectPacker:
    """Builds the bytes that kombu would push for a call. Returns `None` if it can't."""

    def __init__(self, app: Any, publisher: Publisher) -> None:
        self._app, self._publisher = app, publisher
        # For each process, since a message names its sender.
        self._patterns = PerProcess[dict[tuple[bool, str, str], _Pattern | None]](dict)

    def __call__(self, message: Message, receipt: SendReceipt) -> BrokerMessage | None:
        if not isinstance(message, CallMessage) or any(signal.receivers for signal in _SIGNALS):
            return None
        # A message has its task's options only once the app is finalized.
        patterns, key = self._patterns.get(), (self._app.finalized, message.task, receipt.queue)
        if key not in patterns:
            patterns[key] = self._pattern(message, receipt)
        if (pattern := patterns[key]) is None:
            return None
        task_id, parent = new_task_id(), self._app.current_worker_task
        body = _encode((write_body(message, receipt), *pattern.rest_of_body))
        shown = {"argsrepr": describe(message), "kwargsrepr": identify(message)}
        family = {"root_id": message.run_id, "parent_id": parent.request.id if parent else None}
        tags = {"correlation_id": task_id, "delivery_tag": task_id}
        envelope = {
            "body": b2a_base64(body, newline=False).decode(),
            "content-encoding": "utf-8",
            "content-type": "application/json",
            "headers": {**pattern.headers, "id": task_id, **family, **shown},
            "properties": {**pattern.properties, **tags, **shown},
        }
        return BrokerMessage(pattern.destination, _encode(envelope))

    def _pattern(self, message: CallMessage, receipt: SendReceipt) -> _Pattern | None:
        if not self._app_is_plain():
            return None
        try:
            self._publisher.send_with(recorder := RecordingProducer(), message, receipt)
            _encode(recorder.options["headers"])
        except Exception:
            # The publish path meets the same trouble, and reports it.
            return None
        given = dict(recorder.options)
        headers, queue = given.pop("headers"), given.pop("routing_key")
        unusual = (
            given.pop("serializer") != "json"
            or any(declared.expires for declared in given.pop("declare") or ())
            or any(given.pop(name, None) for name in ("exchange", "compression", "priority"))
        )
        for name in ("retry", "retry_policy", "timeout", "confirm_timeout"):
            given.pop(name, None)
        if unusual or given.keys() - _PROPERTIES:
            return None
        properties = given | {
            "delivery_mode": {"transient": 1, 1: 1}.get(given["delivery_mode"], 2),
            "delivery_info": {"exchange": "", "routing_key": queue},
            "priority": 0,
            "body_encoding": "base64",
        }
        prefix = self._app.conf.broker_transport_options.get("global_keyprefix", "")
        return _Pattern(prefix + queue, recorder.body[1:], headers, properties)

    def _app_is_plain(self) -> bool:
        """Whether the app has none of the settings or overrides that a pattern would miss."""
        app, conf = self._app, self._app.conf
        options = conf.broker_transport_options
        return (
            getattr(app.send_task, "__func__", None) is Celery.send_task
            and type(app.amqp) is AMQP
            and self._publisher.routes_are_fixed()
            and conf.task_protocol == 2
            and not (conf.task_send_sent_event or conf.task_inherit_parent_priority)
            and not conf.task_default_priority
            and not (conf.broker_transport or "body_encoding" in options)
            and 0 in options.get("priority_steps", [0])
        )
