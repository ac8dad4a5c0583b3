"""Sends the messages that nobody has sent yet, and sends again those that the broker has lost."""

import logging
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from sagas.core.messages import AlertMessage, Message, decode_message, encode_message
from sagas.engine.engine import Engine
from sagas.engine.ports import SendReceipt, Transport
from sagas.engine.telemetry import about_message

log = logging.getLogger("sagas")

BATCH = 200

Held = Callable[[], Iterable[tuple[Message, SendReceipt]]]
"""The messages that this worker has received, and is holding back for a rate limit."""


class _Mark(NamedTuple):
    """At `seen_at`, all that was sent before `sent_before` had left the queue."""

    seen_at: int
    sent_before: int


class Resender:
    def __init__(self, engine: Engine, transport: Transport, held: Held) -> None:
        self._engine, self._transport, self._held = engine, transport, held
        self._marks: dict[str, _Mark] = {}
        self._next_sweep = 0

    def tick(self, owed: Sequence[bytes], now: int) -> bool:
        """One bounded round. Returns whether more is waiting."""
        self._send_owed(owed, now)
        if now >= self._next_sweep:
            self._engine.store.listen(self._transport.topics)
            if held := {
                encode_message(message): receipt.queue for message, receipt in self._held()
            }:
                self._engine.store.mark_sent(held, now)
            if self._sweep(now):
                return True
            self._next_sweep = now + self._engine.lease // 4
        return False

    def _send_owed(self, owed: Sequence[bytes], now: int) -> None:
        routed = {}
        for text, message in self._wanted(owed).items():
            try:
                routed[text] = self._transport.route(message)
            except Exception:
                with about_message(message):
                    log.exception("The keeper has no route for %r.", text)
        if routed:
            self._engine.store.mark_sent(routed, now)
            self._send(routed, now)

    def _wanted(self, texts: Sequence[bytes]) -> dict[bytes, Message]:
        """Decode messages, and drop the alerts for which no worker at all has a handler."""
        store, decoded = self._engine.store, {}
        for text in texts:
            try:
                decoded[text] = decode_message(text)
            except ValueError:
                log.exception("The keeper can't read %r.", text)
        topics = {
            text: item.topic for text, item in decoded.items() if isinstance(item, AlertMessage)
        }
        heard = store.listen(self._transport.topics) if topics else ()
        unwanted = {text for text, topic in topics.items() if topic not in heard}
        if unwanted:
            store.drop_messages(unwanted)
        return {text: item for text, item in decoded.items() if text not in unwanted}

    def _send(self, routed: dict[bytes, str], now: int) -> None:
        for text, queue in routed.items():
            message = decode_message(text)
            with about_message(message):
                # Each failure can take seconds, and the rest will be found missing as well.
                if not self._engine.send(message, SendReceipt(queue, now)):
                    return

    def _sweep(self, now: int) -> bool:
        """Resend lost messages. Returns whether more are waiting.

        A message in a long queue is only waiting. It counts as lost once it is known to have left
        its queue, and about a lease later still nobody has claimed its call.
        """
        engine = self._engine
        waiting = engine.store.waiting_queues()
        self._marks = {queue: mark for queue, mark in self._marks.items() if queue in waiting}
        more = False
        for queue, newest_claimed in waiting.items():
            mark = self._marks.get(queue)
            if mark and now - mark.seen_at < engine.lease * 3 // 4:
                continue
            if mark:
                lost = engine.store.take_lost(queue, mark.sent_before, engine.lease, BATCH)
                if lost:
                    log.info("Sending %d lost messages to queue %s again.", len(lost), queue)
                    self._send(dict.fromkeys(self._wanted(lost), queue), now)
                if len(lost) == BATCH:
                    more = True
                    continue
            self._marks[queue] = _Mark(now, now + 1 if self._is_empty(queue) else newest_claimed)
        return more

    def _is_empty(self, queue: str) -> bool:
        try:
            return self._transport.is_empty(queue)
        except Exception as error:
            log.warning("The keeper could not look at queue %s: %r", queue, error)
            return False
