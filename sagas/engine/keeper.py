"""The loop that acts on timers and replaces lost messages. Any number may run at once."""

import logging
import threading
from typing import NamedTuple

from sagas.core.commands import Tick
from sagas.core.errors import StoreUnavailable
from sagas.core.mail import decode_mail
from sagas.engine.engine import Engine
from sagas.engine.ports import Receipt

log = logging.getLogger("sagas")

BATCH = 200


class _Mark(NamedTuple):
    """At `seen_at`, all that was sent before `sent_before` had left the queue."""

    seen_at: int
    sent_before: int


class Keeper:
    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._marks: dict[str, _Mark] = {}
        self._next_sweep = 0

    def run(self, stop: threading.Event) -> None:
        failing = False
        while not stop.is_set():
            busy = False
            try:
                busy = self.tick()
            except Exception as error:
                if not failing:
                    trace = not isinstance(error, StoreUnavailable)
                    log.warning("The keeper is waiting: %s", error, exc_info=trace)
                failing = True
            else:
                if failing:
                    log.warning("The keeper is at work again.")
                failing = False
            if not busy:
                stop.wait(min(0.1, self._engine.lease / 10_000))

    def tick(self) -> bool:
        """One bounded round. Returns whether more is waiting."""
        engine = self._engine
        due = engine.store.take_due(engine.lease, BATCH, mail=engine.transport is not None)
        for run_id in due.runs:
            try:
                engine.apply(run_id, Tick(due.calm_until), patience=0)
            except StoreUnavailable:
                raise
            except Exception:
                log.exception("The keeper could not act on run %s.", run_id)
        self._send_owed(due.mail, due.now)
        more = BATCH in (len(due.runs), len(due.mail))
        if engine.transport and due.now >= self._next_sweep:
            if self._sweep(due.now):
                return True
            self._next_sweep = due.now + engine.lease // 4
        return more

    def _send_owed(self, owed: list[bytes], now: int) -> None:
        engine = self._engine
        routed, unwanted = {}, []
        for text in owed:
            assert engine.transport
            try:
                queue = engine.transport.route(decode_mail(text))
            except Exception:
                log.exception("The keeper has no route for %r.", text)
                continue
            if queue is None:
                unwanted.append(text)
            else:
                routed[text] = queue
        if unwanted:
            engine.store.drop_mail(unwanted)
        if routed:
            engine.store.mark_sent(routed, now)
            self._send(routed, now)

    def _send(self, routed: dict[bytes, str], now: int) -> None:
        for text, queue in routed.items():
            # Each failure can take seconds, and the rest will be found missing as well.
            if not self._engine.send(decode_mail(text), Receipt(queue, now)):
                return

    def _sweep(self, now: int) -> bool:
        """Waiting is not being lost: only what left its queue a lease ago is sent again."""
        engine = self._engine
        assert engine.transport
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
                    self._send(dict.fromkeys(lost, queue), now)
                if len(lost) == BATCH:
                    more = True
                    continue
            self._marks[queue] = _Mark(now, now + 1 if self._is_empty(queue) else newest_claimed)
        return more

    def _is_empty(self, queue: str) -> bool:
        assert self._engine.transport
        try:
            return self._engine.transport.is_empty(queue)
        except Exception as error:
            log.warning("The keeper could not look at queue %s: %r", queue, error)
            return False
