"""The publish path: commit first, then send through the app's own broker."""

import secrets
from collections.abc import Callable
from typing import Any

from sagas.core.mail import CallMail, Mail
from sagas.engine.ports import Receipt
from sagas.transport.messages import describe, name_of, write_body

# One more try replaces a pooled connection that has gone stale. Anything longer is the keeper's.
_RETRY_POLICY = {"max_retries": 1, "interval_start": 0, "interval_step": 0, "interval_max": 0}


class Publisher:
    def __init__(self, app: Any, namespace: str, handles: Callable[[str], bool]) -> None:
        self._app, self._namespace, self._handles = app, namespace, handles

    def route(self, mail: Mail) -> str | None:
        if not isinstance(mail, CallMail) and not self._handles(mail.topic):
            return None
        options = self._app.amqp.router.route(_options(mail), name_of(self._namespace, mail))
        queue = options.get("queue")
        return str(queue.name if queue else self._app.conf.task_default_queue)

    def send(self, mail: Mail, receipt: Receipt) -> None:
        self._app.send_task(
            name_of(self._namespace, mail),
            write_body(mail, receipt),
            # A revoked id is discarded for hours, so each sending has its own.
            task_id=secrets.token_hex(10),
            root_id=mail.run_id,
            argsrepr=describe(mail),
            ignore_result=True,
            add_to_parent=False,
            expires=None,
            retry=True,
            retry_policy=_RETRY_POLICY,
            **_options(mail),
        )

    def is_empty(self, queue: str) -> bool:
        # Its own connection: AMQP closes the channel of anyone who asks after a missing queue.
        with self._app.connection_for_write() as connection:
            connection.ensure_connection(max_retries=0)
            try:
                found = connection.channel().queue_declare(queue=queue, passive=True)
            except connection.channel_errors as error:
                # To the Redis transport, a queue with no messages does not exist.
                if str(getattr(error, "reply_code", "")) == "404":
                    return True
                raise
            return not found.message_count


def _options(mail: Mail) -> dict[str, Any]:
    return {"queue": mail.queue} if isinstance(mail, CallMail) and mail.queue else {}
