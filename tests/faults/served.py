"""What a worker loads."""

import os

from celery.concurrency.asynpool import AsynPool
from celery.worker import WorkController
from kombu import Connection

from tests.faults.desk import LONG, Desk, Settings

settings = Settings.model_validate_json(os.environ["DESK"])
app = Desk(settings).app

if not settings.event_loop:
    WorkController.should_use_eventloop = lambda _: False
if settings.endless_polls:
    drain_events = Connection.drain_events
    Connection.drain_events = lambda self, **_: drain_events(self, timeout=LONG)
if settings.blind_pool:
    AsynPool.timers = {}
    AsynPool._event_process_exit = lambda self, hub, child: self._untrack_child_process(child, hub)
