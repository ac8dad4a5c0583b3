"""`Run`: a handle for reading one run and making decisions on it."""

import math
from collections.abc import Callable, Collection
from functools import partial
from typing import Any, Generic, ParamSpec, TypeVar, Unpack

import msgspec

from sagas.api import decisions, waiting
from sagas.api.backend import Backend
from sagas.api.decisions import DecisionOptions
from sagas.api.waiting import Until
from sagas.core import commands
from sagas.core.context import Duration
from sagas.core.enums import Status
from sagas.core.errors import InvalidInput, NotFound, Refused
from sagas.core.journal import Payload, payload_value, read_events
from sagas.core.notes import plain
from sagas.core.secrets import masked
from sagas.core.validation import require_label
from sagas.engine import verify
from sagas.engine.encryption import MissingKey
from sagas.engine.snapshot import Snapshot
from sagas.engine.yielding import in_loops_thread, in_thread
from sagas.reports import history
from sagas.reports.actions import Rehearsal
from sagas.reports.build import ReportBuilder
from sagas.reports.explain import explain
from sagas.reports.models import Action, Event, Report, Summary, UndoPreview, report_on_demand

P = ParamSpec("P")
T = TypeVar("T")
R = TypeVar("R")

_NO_OUTPUT: Any = object()


class Run(Generic[R]):
    """A handle on one execution of a saga. Get one from `start`, `get`, `find` or `runs`.

    It caches nothing: every method asks the store. A decision, such as `cancel`, returns once it is
    recorded, and `wait` waits for what follows from it. For a large run, the report that a decision
    returns loads its details from the store when you first use them.

    Args:
        backend: The engine and stores that hold the run.
        run_id: The run's id.
        key: The run's start key, if it has one.
        rehearse: Makes decisions return the report that they would lead to, and record nothing.
    """

    _started_at = -math.inf
    """When this handle started the run, by the host's monotonic clock."""

    def __init__(
        self, backend: Backend, run_id: str, key: str | None, *, rehearse: bool = False
    ) -> None:
        self._backend, self._id, self._key, self._rehearse = backend, run_id, key, rehearse

    @property
    def id(self) -> str:
        """The id that the run was given when it started."""
        return self._id

    @property
    def key(self) -> str | None:
        """The key that the run was started with, if any."""
        return self._key

    @property
    def aio(self) -> "AsyncRun[R]":
        """The same methods as coroutines, which don't block the event loop."""
        return AsyncRun(self)

    def __repr__(self) -> str:
        return f"<Run {self._id}>" if self._key is None else f"<Run {self._id} {self._key!r}>"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Run) and other._id == self._id

    def __hash__(self) -> int:
        return hash(self._id)

    def wait(self, timeout: Duration | None = None, *, until: Until = "settled") -> Report[R]:
        """Wait until the run has ended or is waiting for a person.

        Args:
            timeout: How long to wait, in seconds or as a `timedelta`. By default there is no limit.
            until: With `"ended"`, keep waiting while the run waits for a person.

        Returns:
            The run's report. A run that failed raises nothing, so check the report's `status`.

        Raises:
            WaitTimeout: The timeout passed. The run is not stopped.
            InvalidInput: An argument is not valid.
            StoreUnavailable: The store was unreachable for 30 s, or when the timeout passed.
        """
        return waiting.run_blocking(self._backend.engine.host, self._waiting(timeout, until))

    def report(self) -> Report[R]:
        """Read the run as it is now, without waiting.

        Returns:
            Its status, its result, each step's state and what is still in effect.

        Raises:
            StoreUnavailable: The store can't be reached.
        """
        return self._report(self._backend.load(self._id, whole=True))

    def summary(self) -> Summary:
        """Read the run's status, at a cost that does not grow with the run.

        Returns:
            The first fields of the report, without the steps.

        Raises:
            StoreUnavailable: The store can't be reached.
        """
        return self._backend.read(self._backend.load(self._id, whole=False)).summary()

    def why(self) -> list[str]:
        """Explain the run's status, and give the commands that would move it on.

        Returns:
            The lines that `sagas why` prints.

        Raises:
            StoreUnavailable: The store can't be reached.
        """
        rehearsal = self._rehearsal()
        return in_loops_thread(lambda: [str(line) for line in explain(rehearsal).lines()])

    def actions(self) -> list[Action]:
        """List the decisions that the run would accept now. Nothing is recorded.

        Returns:
            The actions. Each has the name of a method of `Run`, and its arguments.

        Raises:
            StoreUnavailable: The store can't be reached.
        """
        return in_loops_thread(self._rehearsal().actions)

    def journal(self) -> list[Event]:
        """Read the run's history.

        Returns:
            Every event, oldest first.

        Raises:
            StoreUnavailable: The store can't be reached.
        """
        snapshot, entries = self._history()
        return in_loops_thread(lambda: self._backend.read(snapshot).journal(read_events(entries)))

    def verify(self) -> list[str]:
        """Check that the journal is undamaged, and that replaying it gives the stored state.

        Returns:
            A line for each problem, or an empty list.

        Raises:
            StoreUnavailable: The store can't be reached.
        """
        try:
            snapshot, entries = self._history()
            return in_loops_thread(lambda: list(verify.problems(snapshot, entries)))
        except (msgspec.DecodeError, UnicodeDecodeError) as error:
            return [f"the stored state can't be read: {error}"]

    def export(self) -> dict[str, Any]:
        """Read everything about the run, at one version.

        Returns:
            Its plan, input, report and journal, as JSON values.

        Raises:
            StoreUnavailable: The store can't be reached.
        """
        snapshot, entries = self._history()
        builder = self._backend.read(snapshot)
        return in_loops_thread(partial(history.export, builder, snapshot.stored.head, entries))

    def approve(self, request_id: str, **options: Unpack[DecisionOptions]) -> Report[R]:
        """Approve a step that is waiting for approval, so that it runs.

        Args:
            request_id: The `id` of a request in the report's `approvals`.
            by: Who decided. The default is the login name.
            reason: Why, for the journal.
            if_version: Decide only if the run is still at this version, taken from a report.

        Returns:
            The run's report, once the decision is recorded.

        Raises:
            NotFound: The run has no such request.
            Conflict: The request was already answered or is over, or the run is not at
                `if_version`.
            InvalidInput: An argument is not valid.
            StoreUnavailable: The store can't be reached. The decision may have been recorded.
        """
        return self._decide(partial(commands.Approve, request=str(request_id)), options)

    def deny(self, request_id: str, **options: Unpack[DecisionOptions]) -> Report[R]:
        """Deny a step that is waiting for approval, so that it fails.

        Args:
            request_id: The `id` of a request in the report's `approvals`.
            by: Who decided. The default is the login name.
            reason: Why, for the journal.
            if_version: Decide only if the run is still at this version, taken from a report.

        Returns:
            The run's report, once the decision is recorded.

        Raises:
            NotFound: The run has no such request.
            Conflict: The request was already answered or is over, or the run is not at
                `if_version`.
            InvalidInput: An argument is not valid.
            StoreUnavailable: The store can't be reached. The decision may have been recorded.
        """
        return self._decide(partial(commands.Deny, request=str(request_id)), options)

    def cancel(self, **options: Unpack[DecisionOptions]) -> Report[R]:
        """Stop the run, and undo its steps, newest first.

        Args:
            by: Who decided. The default is the login name.
            reason: Why, for the journal.
            if_version: Decide only if the run is still at this version, taken from a report.

        Returns:
            The run's report, once the decision is recorded.

        Raises:
            Refused: The run has ended or is already unwinding, or its pivot (or else its first
                retriable step) may have taken effect.
            Conflict: The session was already cancelled, or the run is not at `if_version`.
            InvalidInput: An argument is not valid.
            StoreUnavailable: The store can't be reached. The decision may have been recorded.
        """
        return self._decide(commands.Cancel, options)

    def pause(self, **options: Unpack[DecisionOptions]) -> Report[R]:
        """Begin no new call until `resume`. Calls under way finish, and timers keep running.

        Args:
            by: Who decided. The default is the login name.
            reason: Why, for the journal.
            if_version: Decide only if the run is still at this version, taken from a report.

        Returns:
            The run's report, once the decision is recorded.

        Raises:
            Refused: The run has ended.
            Conflict: It is already paused, or the run is not at `if_version`.
            InvalidInput: An argument is not valid.
            StoreUnavailable: The store can't be reached. The decision may have been recorded.
        """
        return self._decide(commands.Pause, options)

    def resume(self, **options: Unpack[DecisionOptions]) -> Report[R]:
        """Continue a run that was paused, or held because Redis may have lost writes.

        Args:
            by: Who decided. The default is the login name.
            reason: Why, for the journal.
            if_version: Decide only if the run is still at this version, taken from a report.

        Returns:
            The run's report, once the decision is recorded.

        Raises:
            Refused: The run has ended.
            Conflict: It is not paused, or the run is not at `if_version`.
            InvalidInput: An argument is not valid.
            StoreUnavailable: The store can't be reached. The decision may have been recorded.
        """
        return self._decide(commands.Resume, options)

    def signal(
        self,
        name: str,
        value: object = None,
        *,
        key: str | None = None,
        about: str | None = None,
        **options: Unpack[DecisionOptions],
    ) -> Report[R]:
        """Send the value that a `wait_for` waits for. An early signal is kept.

        Args:
            name: The signal's name in the plan.
            value: Its value, of the type that the plan declares.
            key: Your name for this signal. A repeat with the same key does nothing.
            about: Aims it at the wait of a workflow or a session that has the same `about`.
            by: Who decided. The default is the login name.
            reason: Why, for the journal.
            if_version: Decide only if the run is still at this version, taken from a report.

        Returns:
            The run's report, once the decision is recorded.

        Raises:
            Refused: The run has ended, is unwinding or has had too many signals, or only the app's
                code can validate the value.
            Conflict: The run is not at `if_version`.
            InvalidInput: The plan has no such signal, or an argument is not valid.
            StoreUnavailable: The store can't be reached. The decision may have been recorded.
        """
        return self._signal(name, value, key, options, from_json=False, about=about)

    def abandon(self, **options: Unpack[DecisionOptions]) -> Report[R]:
        """End the run as it is. Nothing is undone.

        Args:
            by: Who decided. The default is the login name.
            reason: Why, for the journal.
            if_version: Decide only if the run is still at this version, taken from a report.

        Returns:
            The run's report, once the decision is recorded.

        Raises:
            Refused: The run has ended, or it holds locks and a call may still take effect.
            Conflict: It was already abandoned, or the run is not at `if_version`.
            InvalidInput: An argument is not valid.
            StoreUnavailable: The store can't be reached. The decision may have been recorded.
        """
        return self._decide(commands.Abandon, options)

    def retry(self, step_id: str, **options: Unpack[DecisionOptions]) -> Report[R]:
        """Give fresh attempts to a step that is waiting for a person.

        Args:
            step_id: The step's id, as the report gives it.
            by: Who decided. The default is the login name.
            reason: Why, for the journal.
            if_version: Decide only if the run is still at this version, taken from a report.

        Returns:
            The run's report, once the decision is recorded.

        Raises:
            NotFound: The run has no such step.
            Refused: A retry could repeat an effect, or would change nothing.
            Conflict: The step is not waiting for a retry, or the run is not at `if_version`.
            InvalidInput: An argument is not valid.
            StoreUnavailable: The store can't be reached. The decision may have been recorded.
        """
        return self._decide(partial(commands.Retry, step=str(step_id)), options)

    def probe(self, step_id: str, **options: Unpack[DecisionOptions]) -> Report[R]:
        """Run the step's probe, to learn whether a call with an unknown outcome took effect.

        Args:
            step_id: The step's id, as the report gives it.
            by: Who decided. The default is the login name.
            reason: Why, for the journal.
            if_version: Decide only if the run is still at this version, taken from a report.

        Returns:
            The run's report, once the decision is recorded.

        Raises:
            NotFound: The run has no such step.
            Refused: The step has no probe, has not begun or is still running.
            Conflict: The outcome is known, a probe is under way, or the run is not at `if_version`.
            InvalidInput: An argument is not valid.
            StoreUnavailable: The store can't be reached. The decision may have been recorded.
        """
        decisions.require_probe(self._backend, self._id, str(step_id))
        return self._decide(partial(commands.Probe, step=str(step_id)), options)

    def skip(self, step_id: str, **options: Unpack[DecisionOptions]) -> Report[R]:
        """Go on without a call that failed.

        Args:
            step_id: The step's id, as the report gives it.
            by: Who decided. The default is the login name.
            reason: Why, for the journal.
            if_version: Decide only if the run is still at this version, taken from a report.

        Returns:
            The run's report, once the decision is recorded.

        Raises:
            NotFound: The run has no such step.
            Refused: The call may have taken effect or has not failed, or the plan uses its output.
            Conflict: The step is not waiting for a decision, or the run is not at `if_version`.
            InvalidInput: An argument is not valid.
            StoreUnavailable: The store can't be reached. The decision may have been recorded.
        """
        return self._decide(partial(commands.Skip, step=str(step_id)), options)

    def resolve(
        self,
        step_id: str,
        *,
        landed: bool,
        output: object = _NO_OUTPUT,
        **options: Unpack[DecisionOptions],
    ) -> Report[R]:
        """Record what a call with an unknown outcome did, after you have checked at the provider.

        Args:
            step_id: The step's id, as the report gives it.
            landed: Whether the call took effect.
            output: What the call would have returned. It is required if the call took effect and
                the plan uses its output.
            by: Who decided. The default is the login name.
            reason: Why, for the journal.
            if_version: Decide only if the run is still at this version, taken from a report.

        Returns:
            The run's report, once the decision is recorded.

        Raises:
            NotFound: The run has no such step.
            Refused: The call is still running or may yet arrive, or `output` is required.
            Conflict: The outcome is already known, or the run is not at `if_version`.
            InvalidInput: An argument is not valid.
            StoreUnavailable: The store can't be reached. The decision may have been recorded.
        """
        if not isinstance(landed, bool):
            raise InvalidInput(f"landed takes True or False, not {landed!r:.80}.")
        step_id, payload = str(step_id), None
        if not landed and output not in (_NO_OUTPUT, None):
            raise InvalidInput(
                "a call that did not land has no output. Leave out output, or pass landed=True."
            )
        if landed and output is not _NO_OUTPUT:
            payload = decisions.seal_output(self._backend, self._id, step_id, output)
        ref = payload.ref if payload else None
        resolve = partial(commands.Resolve, step=step_id, landed=landed, output=ref)
        return self._decide(resolve, options, payload)

    def undo(
        self,
        *,
        last: int | None = None,
        to: str | None = None,
        only: Collection[str] | None = None,
        key: str | None = None,
        force: bool = False,
        **options: Unpack[DecisionOptions],
    ) -> Report[R]:
        """Undo steps that are still in effect, newest first, even past the pivot.

        By default, it undoes all of them.

        Args:
            last: Undo only this many of the newest steps that are still in effect.
            to: Undo back to and including the step with this id. Give `last` or `to`, not both.
            only: Undo just the steps with these ids, in place of `last` or `to`.
            key: Your name for this undo. A repeat with the same key does nothing.
            force: Go past a step that has no undo or remedy, and leave it in effect. With `only`,
                also leave in effect the later steps that may depend on those.
            by: Who decided. The default is the login name.
            reason: Why, for the journal.
            if_version: Decide only if the run is still at this version, taken from a report.

        Returns:
            The run's report, once the decision is recorded.

        Raises:
            NotFound: The run has no step with an id in `to` or `only`.
            Refused: The undo is not possible now. `preview_undo` says why.
            Conflict: The key was used for a different undo, or the run is not at `if_version`.
            InvalidInput: An argument is not valid.
            StoreUnavailable: The store can't be reached. The decision may have been recorded.
        """
        return self._decide(decisions.undo_command(last, to, key, force, only), options)

    def preview_undo(
        self,
        *,
        last: int | None = None,
        to: str | None = None,
        only: Collection[str] | None = None,
        force: bool = False,
    ) -> UndoPreview:
        """Show what `undo` would do with these arguments. Nothing is recorded.

        Args:
            last: Undo only this many of the newest steps that are still in effect.
            to: Undo back to and including the step with this id. Give `last` or `to`, not both.
            only: Undo just the steps with these ids, in place of `last` or `to`.
            force: Go past a step that has no undo or remedy, and leave it in effect. With `only`,
                also leave in effect the later steps that may depend on those.

        Returns:
            What would happen to each step, or why the undo would be refused.

        Raises:
            NotFound: The run has no step with an id in `to` or `only`.
            InvalidInput: An argument is not valid.
            StoreUnavailable: The store can't be reached.
        """
        builder = self._read()
        undo = decisions.undo_command(last, to, None, force, only)(by="")
        return in_loops_thread(partial(builder.preview_undo, undo))

    def redact(self, **options: Unpack[DecisionOptions]) -> Report[R]:
        """Erase an ended run's values for good, in Redis and the archive. Its events stay.

        Its children are redacted too.

        Args:
            by: Who decided. The default is the login name.
            reason: Why, for the journal.
            if_version: Decide only if the run is still at this version, taken from a report.

        Returns:
            The run's report, once the decision is recorded.

        Raises:
            Refused: The run or one of its children has not ended.
            Conflict: The run is not at `if_version`.
            InvalidInput: An argument is not valid.
            StoreUnavailable: The store can't be reached. The decision may have been recorded.
        """
        if descendants := decisions.descendants(self._backend, self._id):
            decisions.record(self._backend, self._id, commands.Redact, options, None, rehearse=True)
        for header in (each for each in descendants if not each.status.ended):
            raise Refused(f"its child run {header.run_id} is {header.status}. End that first.")
        for header in () if self._rehearse else descendants:
            child: Run[Any] = Run(self._backend, header.run_id, header.key)
            child._redact(options | {"if_version": None})
        return self._redact(options)

    def _redact(self, options: DecisionOptions) -> Report[R]:
        report = self._decide(commands.Redact, options)
        if self._backend.archive and not self._rehearse:
            in_thread(partial(self._backend.archive.erase, self._backend.engine, self._id))
        return report

    def _rehearsal(self) -> Rehearsal:
        return decisions.rehearsal(self._backend, self._read())

    def _read(self) -> ReportBuilder:
        return self._backend.read(self._backend.load(self._id, whole=True))

    def _signal(
        self,
        name: str,
        value: object,
        key: str | None,
        options: DecisionOptions,
        *,
        from_json: bool,
        about: str | None = None,
    ) -> Report[R]:
        once = None if key is None else require_label(key, "key")
        about = None if about is None else require_label(about, "about")
        payload = decisions.seal_signal(
            self._backend, self._id, name, value, about, from_json=from_json
        )
        return self._decide(
            partial(commands.Signal, name=name, value=payload.ref, key=once, about=about),
            options,
            payload,
        )

    def _waiting(self, timeout: Duration | None, until: Until) -> waiting.Flow[Report[R]]:
        limit = waiting.seconds(timeout)
        snapshot = yield from waiting.until(self._backend, self._id, limit, until, self._started_at)
        builder = self._backend.read(snapshot)
        return builder.report_when_read(self._result(snapshot, builder))

    def _decide(
        self,
        make: Callable[..., commands.Decision],
        options: DecisionOptions,
        output: Payload | None = None,
    ) -> Report[R]:
        after = decisions.record(
            self._backend, self._id, make, options, output, rehearse=self._rehearse
        )
        if after.state.complete:
            return self._report(after)
        # A decision must cost the same in a run of any size, and few callers read its report.
        return report_on_demand(
            self._backend.read(after).summary(), partial(self._whole_report, after)
        )

    def _whole_report(self, snapshot: Snapshot) -> Report[R]:
        engine = self._backend.engine
        if whole := engine.insist(partial(engine.complete, snapshot)):
            return self._report(whole)
        raise NotFound(
            f"the store has lost version {snapshot.state.header.version} of run {self._id}, which "
            "this report is of. Ask the run for a new report."
        )

    def _history(self) -> tuple[Snapshot, list[bytes]]:
        engine, snapshot = self._backend.engine, self._backend.load(self._id, whole=True)
        entries = engine.insist(lambda: engine.store.journal(self._id, snapshot.stored.entries))
        return snapshot, entries

    def _report(self, snapshot: Snapshot) -> Report[R]:
        builder = self._backend.read(snapshot)
        return builder.report(self._result(snapshot, builder))

    def _result(self, snapshot: Snapshot, builder: ReportBuilder) -> Any:
        """A run's result, in the type that its saga's function returns if that is known."""
        state = snapshot.state
        blueprint = self._backend.code_of(state.plan.document)
        if not blueprint or state.header.status is not Status.COMPLETED:
            return builder.result()
        codec, vault = blueprint.result, self._backend.engine.vault
        try:
            node = self._backend.read(snapshot, payload_value).exact_result()
            node = vault.unlock_value(node) if codec.secret else masked(node)
            return codec.from_json(msgspec.json.encode(plain(node) if codec.open else node))
        except (InvalidInput, MissingKey):
            # A run of an older plan may not fit today's type. Its result then stays JSON.
            return builder.result()


class AsyncRun(Generic[R]):
    """`run.aio`: the same methods, for async code."""

    def __init__(self, run: Run[R]) -> None:
        self._run = run

    async def _call(self, method: Callable[P, T], *args: P.args, **named: P.kwargs) -> T:
        return await self._run._backend.engine.host.call_async(partial(method, *args, **named))

    async def wait(self, timeout: Duration | None = None, *, until: Until = "settled") -> Report[R]:
        """`Run.wait`, for async code."""
        flow = self._run._waiting(timeout, until)
        return await waiting.run_async(self._run._backend.engine.host, flow)

    async def report(self) -> Report[R]:
        """`Run.report`, for async code."""
        return await self._call(self._run.report)

    async def summary(self) -> Summary:
        """`Run.summary`, for async code."""
        return await self._call(self._run.summary)

    async def why(self) -> list[str]:
        """`Run.why`, for async code."""
        return await self._call(self._run.why)

    async def actions(self) -> list[Action]:
        """`Run.actions`, for async code."""
        return await self._call(self._run.actions)

    async def journal(self) -> list[Event]:
        """`Run.journal`, for async code."""
        return await self._call(self._run.journal)

    async def verify(self) -> list[str]:
        """`Run.verify`, for async code."""
        return await self._call(self._run.verify)

    async def export(self) -> dict[str, Any]:
        """`Run.export`, for async code."""
        return await self._call(self._run.export)

    async def approve(self, request_id: str, **options: Unpack[DecisionOptions]) -> Report[R]:
        """`Run.approve`, for async code."""
        return await self._call(self._run.approve, request_id, **options)

    async def deny(self, request_id: str, **options: Unpack[DecisionOptions]) -> Report[R]:
        """`Run.deny`, for async code."""
        return await self._call(self._run.deny, request_id, **options)

    async def cancel(self, **options: Unpack[DecisionOptions]) -> Report[R]:
        """`Run.cancel`, for async code."""
        return await self._call(self._run.cancel, **options)

    async def pause(self, **options: Unpack[DecisionOptions]) -> Report[R]:
        """`Run.pause`, for async code."""
        return await self._call(self._run.pause, **options)

    async def resume(self, **options: Unpack[DecisionOptions]) -> Report[R]:
        """`Run.resume`, for async code."""
        return await self._call(self._run.resume, **options)

    async def signal(
        self,
        name: str,
        value: object = None,
        *,
        key: str | None = None,
        about: str | None = None,
        **options: Unpack[DecisionOptions],
    ) -> Report[R]:
        """`Run.signal`, for async code."""
        return await self._call(self._run.signal, name, value, key=key, about=about, **options)

    async def abandon(self, **options: Unpack[DecisionOptions]) -> Report[R]:
        """`Run.abandon`, for async code."""
        return await self._call(self._run.abandon, **options)

    async def redact(self, **options: Unpack[DecisionOptions]) -> Report[R]:
        """`Run.redact`, for async code."""
        return await self._call(self._run.redact, **options)

    async def retry(self, step_id: str, **options: Unpack[DecisionOptions]) -> Report[R]:
        """`Run.retry`, for async code."""
        return await self._call(self._run.retry, step_id, **options)

    async def probe(self, step_id: str, **options: Unpack[DecisionOptions]) -> Report[R]:
        """`Run.probe`, for async code."""
        return await self._call(self._run.probe, step_id, **options)

    async def skip(self, step_id: str, **options: Unpack[DecisionOptions]) -> Report[R]:
        """`Run.skip`, for async code."""
        return await self._call(self._run.skip, step_id, **options)

    async def resolve(
        self,
        step_id: str,
        *,
        landed: bool,
        output: object = _NO_OUTPUT,
        **options: Unpack[DecisionOptions],
    ) -> Report[R]:
        """`Run.resolve`, for async code."""
        resolve = self._run.resolve
        return await self._call(resolve, step_id, landed=landed, output=output, **options)

    async def undo(
        self,
        *,
        last: int | None = None,
        to: str | None = None,
        only: Collection[str] | None = None,
        key: str | None = None,
        force: bool = False,
        **options: Unpack[DecisionOptions],
    ) -> Report[R]:
        """`Run.undo`, for async code."""
        undo = self._run.undo
        return await self._call(undo, last=last, to=to, only=only, key=key, force=force, **options)

    async def preview_undo(
        self,
        *,
        last: int | None = None,
        to: str | None = None,
        only: Collection[str] | None = None,
        force: bool = False,
    ) -> UndoPreview:
        """`Run.preview_undo`, for async code."""
        return await self._call(self._run.preview_undo, last=last, to=to, only=only, force=force)
