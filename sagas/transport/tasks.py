"""One Celery task for each do, undo, remedy and probe, and one for alerts."""

import logging
import os
import socket
from collections.abc import Callable, Iterable
from contextlib import ExitStack, suppress
from functools import partial
from typing import Any

from celery.exceptions import SoftTimeLimitExceeded

from sagas.authoring.definition import TaskSpec
from sagas.core.enums import Outcome
from sagas.core.errors import InvalidPlan
from sagas.core.messages import AlertMessage, CallMessage, Message
from sagas.engine.call import CallResult, describe_error
from sagas.engine.django_connections import close_django_connections
from sagas.engine.executor import Executor
from sagas.engine.masking import Masking
from sagas.engine.ports import SendReceipt
from sagas.engine.telemetry import about_message, log_error
from sagas.engine.timeouts import noting_interruption
from sagas.transport import compat, prefork, task_context
from sagas.transport.handoff import HANDED_OFF_CALL, STATE_HEADER, StopFlag, TaskRelay
from sagas.transport.messages import alert_task_name, read_body, task_name
from sagas.transport.publish import Publisher
from sagas.transport.receiving import AttemptFailed, CallRequest, Reporter, receive

log = logging.getLogger("sagas")

# Past twice its timeout a call parks its run as hung. This much later, prefork frees its slot.
_KILL_GRACE_SECONDS = 300


class Tasks:
    """Registers the tasks of one `Sagas` on its app, and runs them."""

    def __init__(
        self,
        app: Any,
        namespace: str,
        executor: Callable[[], Executor],
        publisher: Publisher,
        *,
        handoff: bool,
    ) -> None:
        self._app, self._namespace, self._executor = app, namespace, executor
        self._publisher, self._handoff = publisher, handoff
        self.stopping = StopFlag()
        self._registered: dict[str, Callable[..., object]] = {}
        """For each task's name, what puts it on an app."""
        self._on_loop: dict[str, bool | None] = {}
        self._reporter = Reporter()
        self._sagas_id = prefork.register(self, app, namespace)
        self._in_prefork = False

    def prepare(self, prefork_pool: Any, *, after_death: Callable[[], None]) -> None:
        """Called in a worker, before its pool starts. Any other kind of pool is given as `None`."""
        self._in_prefork = prefork_pool is not None
        # On Windows signal 0, which tests for a process, is Ctrl-C.
        self._reporter.has_pool_processes = self._in_prefork and os.name == "posix"
        self._reporter.after_death = after_death
        # Its own, since other workers may be forked from the process that loaded the app.
        self.stopping = StopFlag(shared=self._in_prefork)
        if self._in_prefork:
            prefork.prepare_spawned_processes(prefork_pool, self._sagas_id, self.stopping)
        # Made now, so that no pool process has to, or is forked while a thread is making it.
        self._executor()

    def serve(self, copy: Any, stopping: StopFlag) -> None:
        """Called in a spawned pool process, where Celery runs tasks on a copy of the app."""
        self._in_prefork, self.stopping = True, stopping
        # The copy has what the worker's command line and start-up changed.
        self._app.conf.update(copy.conf.changes)
        # This runs the app's `on_after_finalize` handlers, which may declare steps.
        self._app.finalize()
        for name, register in self._registered.items():
            # Here Celery shares every lazy task between apps, so this one may be another app's.
            copy.tasks.pop(name, None)
            register(copy, base=self._app.Task, lazy=False)

    def require_workers(self) -> None:
        """Refuse to start a run if tasks are eager, since its steps would never run."""
        if self._app.conf.task_always_eager:
            raise InvalidPlan(
                "task_always_eager is on, but a saga's steps only run on workers, so this run "
                "would never move. In a test, start it inside `with Harness(shop):`, from "
                "sagas.testing. Anywhere else, turn task_always_eager off."
            )

    def register_calls(self, specs: Iterable[TaskSpec]) -> None:
        for spec in specs:
            limit = 2 * spec.timeout + _KILL_GRACE_SECONDS
            name = task_name(self._namespace, spec.name)
            # A step may gain a plain `before` function after its task was registered.
            self._on_loop[name] = spec.on_loop
            self._register(
                name,
                self._run_call,
                rate_limit=spec.rate_limit or 0,
                # The app's own limits are meant for its own tasks.
                time_limit=limit,
                soft_time_limit=limit + 1,
                Request=CallRequest,
                Strategy=staticmethod(receive),
                reporter=self._reporter,
                hands_off=self._handoff,
                runs_on_loop=staticmethod(partial(self._on_loop.get, name)),
                report_death=staticmethod(self._report_death),
                report_missing=staticmethod(self._report_missing),
            )

    def register_alerts(self, deliver: Callable[[AlertMessage], None]) -> None:
        def run_alert(_: Any, body: tuple[Any, ...]) -> None:
            message, _ = read_body(body)
            assert isinstance(message, AlertMessage)
            with about_message(message):
                deliver(message)

        self._register(alert_task_name(self._namespace), run_alert)

    def on_unknown(self, name: str, delivery: Any, hostname: str) -> None:
        """Report a call whose task this worker lacks, before Celery discards its message."""
        if not name.startswith(task_name(self._namespace, "")):
            return
        try:
            message, _ = read_body(delivery.decode()[0])
        except Exception:
            # One of the app's own tasks, whose name merely begins like ours.
            return
        if isinstance(message, CallMessage):
            self._reporter.submit(partial(self._report_unknown_task, message, hostname))

    def held_back(self, consumer: Any) -> list[tuple[Message, SendReceipt]]:
        """Return the messages that wait here for their turn, so they aren't resent as lost."""
        buckets = dict(getattr(consumer, "task_buckets", {}))
        held = [each for bucket in buckets.values() if bucket for each, _ in bucket.contents.copy()]
        held += getattr(getattr(consumer, "pool", None), "waiting_requests", list)()
        return [read_body(request.args) for request in held if request.type in self._registered]

    def _register(self, name: str, run: Callable[[Any, Any], Any], **options: Any) -> None:
        prefork.note_importer()
        if name in self._registered:
            return

        def task(self: Any, *body: Any) -> Any:
            try:
                with task_context.share_with_async_code(self):
                    return run(self, body)
            except AttemptFailed:
                raise
            except BaseException as error:
                stand_in = _without_text(error, name, body)
            # Raised out here, so that the traceback which Flower is sent has no earlier error.
            raise stand_in

        # The store tracks every call, so late acks, Celery's retries and stored results are off.
        options.update(
            name=name,
            bind=True,
            shared=False,
            acks_late=False,
            ignore_result=True,
            store_errors_even_if_ignored=False,
            track_started=False,
            autoretry_for=(),
            retry_on_worker_lost=False,
            throws=(AttemptFailed,),
        )
        self._registered[name] = lambda app, **more: app.task(**options, **more)(task)
        self._registered[name](self._app)

    def _run_call(self, task: Any, body: tuple[Any, ...]) -> str:
        request = task.request
        if not body and callable(handed := getattr(request, HANDED_OFF_CALL, None)):
            return _task_result(*handed())
        message, receipt = read_body(body)
        assert isinstance(message, CallMessage)
        relay, worker = None, request.hostname or socket.gethostname()
        noting = noting_interruption(SoftTimeLimitExceeded, own_process=self._in_prefork)
        with noting as interruption:
            if self._handoff and hasattr(request, STATE_HEADER):
                relay = TaskRelay(
                    task,
                    receipt.queue,
                    self._namespace,
                    self._publisher,
                    self.stopping,
                    interruption,
                )
            try:
                result = self._executor().handle(message, receipt, worker, request.id, relay)
            finally:
                if interruption.happened:
                    self._clean_up(message)
        return _task_result(message, result)

    def _clean_up(self, message: CallMessage) -> None:
        """An interrupted call may have left a connection in mid-query, or a thread running."""
        if self._in_prefork:
            with about_message(message):
                log.info("A call was interrupted, so its pool process will be replaced.")
            compat.exit_after_result()
        else:
            close_django_connections()

    def _report_death(self, body: tuple[Any, ...], task: str, how: str) -> None:
        message, _ = read_body(body)
        assert isinstance(message, CallMessage)
        with about_message(message):
            for loss in self._executor().died(message, task, how):
                self._publisher.show_failed(loss)

    def _report_missing(self, body: tuple[Any, ...], worker: str) -> None:
        message, _ = read_body(body)
        assert isinstance(message, CallMessage)
        with about_message(message):
            problem = f"does not have it in its pool. {prefork.SPAWN_ADVICE.removesuffix('.')}"
            self._executor().lacks(message, worker, problem)

    def _report_unknown_task(self, message: CallMessage, worker: str) -> None:
        with about_message(message):
            self._executor().lacks(message, worker)


def _task_result(message: CallMessage, result: CallResult | None) -> str:
    """Return the task's result for Flower, or raise if the attempt did not land."""
    if result is None:
        return "no call made"
    if result.note is None:
        return result.word
    # The executor has logged the others, with their tracebacks.
    if result.word in (Outcome.REJECTED, Outcome.UNAVAILABLE):
        with about_message(message):
            log.info("The call to %s was %s: %s", message.task, result.word, result.note)
    raise AttemptFailed(f"{result.word}: {type(result.error).__name__}")


def _without_text(error: BaseException, task: str, body: tuple[Any, ...]) -> BaseException:
    """Replace an error that got past the engine with one whose text can't hold a secret."""
    if isinstance(error, SystemExit) and not isinstance(error.code, int | None):
        return SystemExit(1)
    if not isinstance(error, Exception):
        # Celery ends a task or a worker with these, and knows them by their class. It logs them
        # too, with the errors behind them, and a step's own may quote a secret.
        error.__cause__ = error.__context__ = None
        vars(error).pop("__notes__", None)
        error.args = tuple(each for each in error.args if isinstance(each, int))
        return error
    with ExitStack() as naming:
        # The fault may be that the message can't be read.
        with suppress(Exception):
            naming.enter_context(about_message(read_body(body)[0]))
        masking = Masking(error)
        said = masking.mask(describe_error(error))
        log_error(logging.ERROR, f"Task {task} raised.", said, masking.traceback())
    return AttemptFailed(f"error: {type(error).__name__}")
