"""The publish path: commit first, then send through the app's own broker."""

import logging
import re
from collections.abc import Callable, Collection
from contextlib import suppress
from typing import Any, TypeVar

import redis
from celery.app.routes import MapRoute

from sagas.core.errors import InvalidPlan
from sagas.core.messages import CallMessage, Message
from sagas.engine.forks import PerProcess
from sagas.engine.lost_calls import LostCall
from sagas.engine.ports import SendReceipt
from sagas.engine.yielding import off_loop
from sagas.transport.messages import describe, identify, name_of, new_task_id, write_body

T = TypeVar("T")
log = logging.getLogger("sagas")

# By default Celery waits for ever on a broker that has gone silent. We give up, since a keeper
# sends the message again. The first two options are the Redis transport's, the rest AMQP's.
_TIMEOUTS = dict.fromkeys(
    ("socket_timeout", "socket_connect_timeout", "read_timeout", "write_timeout"), 2.0
)


class Publisher:
    """Sends messages and task events, on connections of its own.

    The app's connection pool can't be given timeouts.
    """

    def __init__(self, app: Any, namespace: str, topics: Collection[str]) -> None:
        self._app, self._namespace, self.topics = app, namespace, topics
        # A forked process must not share its parent's sockets.
        self._idle = PerProcess[list[Any]](list)
        self._queues: dict[tuple[object, str, str | None], str] = {}

    def route(self, message: Message) -> str:
        name, declared = name_of(self._namespace, message), _options(message).get("queue")
        key = (self._app.amqp.router, name, declared)
        if key in self._queues:
            return self._queues[key]
        queue = self.queue_of(name, declared)
        if self.routes_are_fixed():
            self._queues[key] = queue
        return queue

    def routes_are_fixed(self) -> bool:
        """Whether routes can be cached. A router function may choose differently each time."""
        return all(type(route) is MapRoute for route in self._app.amqp.router.routes)

    def queue_of(self, task: str, declared: str | None) -> str:
        options = self._app.amqp.router.route({"queue": declared} if declared else {}, task)
        queue = options.get("queue")
        return str(queue.name if queue else self._app.conf.task_default_queue)

    def send(self, message: Message, receipt: SendReceipt) -> None:
        self._with_producer(lambda producer: self.send_with(producer, message, receipt))

    def send_with(self, producer: Any, message: Message, receipt: SendReceipt) -> None:
        self._app.send_task(
            name_of(self._namespace, message),
            write_body(message, receipt),
            task_id=new_task_id(),
            root_id=message.run_id,
            argsrepr=describe(message),
            kwargsrepr=identify(message),
            ignore_result=True,
            add_to_parent=False,
            expires=None,
            producer=producer,
            retry=False,
            **_options(message),
        )

    def show_failed(self, loss: LostCall) -> None:
        """Send the `task-failed` event for a call whose worker died.

        It is sent whatever the settings say, since Flower turns workers' events on by remote
        control.
        """
        message = loss.message
        fields = {
            "uuid": loss.claim.task,
            "exception": f"AttemptFailed({f'{loss.word}: {loss.note}'!r})",
            # The worker may have died with its earlier events unsent.
            "name": name_of(self._namespace, message),
            "args": describe(message),
            "kwargs": identify(message),
            "root_id": message.run_id,
        }
        self.send_event("task-failed", loss.claim.worker, fields)

    def send_event(self, kind: str, worker: str, fields: dict[str, Any]) -> None:
        """Send a task event in a worker's name."""

        def publish(producer: Any) -> None:
            events = self._app.events.Dispatcher(
                producer.connection, worker, enabled=False, buffer_while_offline=False
            )
            events.publish(kind, fields, producer)

        self._with_producer(publish)

    def is_empty(self, queue: str) -> bool:
        return not self.depth(queue)

    def depth(self, queue: str) -> int:
        def ask(producer: Any) -> int:
            # AMQP closes the channel of anyone who asks about a missing queue.
            own = producer.connection.transport.driver_type == "amqp"
            channel = producer.connection.channel() if own else producer.channel
            try:
                return int(channel.queue_declare(queue=queue, passive=True).message_count)
            except producer.connection.channel_errors as error:
                # To the Redis transport, a queue with no messages does not exist.
                if str(getattr(error, "reply_code", "")) == "404":
                    return 0
                raise
            finally:
                if own:
                    with suppress(Exception):
                        channel.close()

        return self._with_producer(ask)

    def connect(self) -> Any:
        options = _TIMEOUTS | dict(self._app.conf.broker_transport_options)
        connection = self._app.connection_for_write(transport_options=options)
        try:
            connection.ensure_connection(max_retries=0)
            if (refusal := cluster_refusal(self._app)) and _is_cluster(connection):
                raise InvalidPlan(refusal)
        except BaseException:
            connection.collect()
            raise
        return connection

    def refuse_cluster(self) -> None:
        """Stop a starting worker if its broker is a Redis Cluster. An unreachable one passes."""
        try:
            if self._app.connection_for_write().get_transport_cls().driver_type == "redis":
                self.connect().collect()
        except InvalidPlan:
            raise
        except Exception as error:
            log.debug("The broker could not be looked at: %s", type(error).__name__)

    @off_loop
    def _with_producer(self, use: Callable[[Any], T]) -> T:
        idle = self._idle.get()
        # One more try replaces a connection that has gone stale. After that, a keeper resends.
        with suppress(Exception):
            return self._use(idle.pop(), use, idle)
        return self._use(self._app.amqp.Producer(self.connect(), auto_declare=False), use, idle)

    def _use(self, producer: Any, use: Callable[[Any], T], idle: list[Any]) -> T:
        try:
            result = use(producer)
        except BaseException:
            # The idle connections are probably dead too, and each could cost a timeout.
            with suppress(IndexError):
                while True:
                    with suppress(Exception):
                        producer.connection.collect()
                    producer = idle.pop()
            raise
        idle.append(producer)
        return result


def cluster_refusal(app: Any) -> str | None:
    """Return the error for a broker that turns out to be a Redis Cluster.

    It is `None` if the key prefix has a hash tag, which puts all of Celery's keys in one slot.
    """
    if re.match(r"[^{]*\{[^}]+\}", app.conf.broker_transport_options.get("global_keyprefix") or ""):
        return None
    return (
        "the broker is a Redis Cluster, and Celery has no transport for one. Give Celery "
        'another broker, and name the cluster as the store: Sagas(app, store="redis://...").'
    )


def _is_cluster(connection: Any) -> bool:
    if connection.transport.driver_type != "redis":
        return False
    try:
        return bool(connection.default_channel.client.info("cluster").get("cluster_enabled"))
    except redis.ResponseError:
        return False


def _options(message: Message) -> dict[str, Any]:
    return {"queue": message.queue} if isinstance(message, CallMessage) and message.queue else {}
