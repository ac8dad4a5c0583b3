"""`Run`: a handle for reading one run and making decisions on it."""

import asyncio
import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, Generic, TypeVar, Unpack

import msgspec

from sagas.api import decisions, waiting
from sagas.api.backend import Backend, require_label
from sagas.api.decisions import Signed
from sagas.api.waiting import Until
from sagas.authoring.values.codec import Codec
from sagas.core import commands
from sagas.core.context import Duration
from sagas.core.enums import Status
from sagas.core.errors import InvalidInput, NotFound
from sagas.core.journal import Payload, payload_value, read_events
from sagas.core.limits import FORMAT
from sagas.core.notes import plain
from sagas.core.secrets import masked
from sagas.engine import verify
from sagas.engine.encryption import MissingKey
from sagas.engine.snapshot import Snapshot
from sagas.reports import history
from sagas.reports.actions import Rehearsal
from sagas.reports.build import ReportBuilder
from sagas.reports.explain import explain
from sagas.reports.models import Action, Event, Report, Summary, UndoPreview, report_on_demand

R = TypeVar("R")

_NO_OUTPUT: Any = object()


class Run(Generic[R]):
    """One execution of a saga. It holds no state of its own: every call asks the store.

    A decision returns the run's report once it is recorded; `wait` follows the rest. Of a large
    run, what is not in the summary is read when it is first used, at that same version.
    """

    _started_at = -math.inf
    """When this handle started the run, by the host's monotonic clock."""

    def __init__(
        self, backend: Backend, run_id: str, key: str | None, *, rehearse: bool = False
    ) -> None:
        self._backend, self._id, self._key, self._rehearse = backend, run_id, key, rehearse

    @property
    def id(self) -> str:
        return self._id

    @property
    def key(self) -> str | None:
        return self._key

    @property
    def aio(self) -> "AsyncRun[R]":
        return AsyncRun(self)

    def __repr__(self) -> str:
        return f"<Run {self._id}>" if self._key is None else f"<Run {self._id} {self._key!r}>"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Run) and other._id == self._id

    def __hash__(self) -> int:
        return hash(self._id)

    def wait(self, timeout: Duration | None = None, *, until: Until = "settled") -> Report[R]:
        """Block until the run has ended or, unless `until="ended"`, waits for a person."""
        return waiting.run_blocking(self._backend.engine.host, self._waiting(timeout, until))

    def report(self) -> Report[R]:
        return self._report(self._backend.load(self._id, whole=True))

    def summary(self) -> Summary:
        """The head of the report, at a cost that does not grow with the run."""
        return self._backend.read(self._backend.load(self._id, whole=False)).summary()

    def why(self) -> list[str]:
        """Why the run is where it is, and the commands that move it on, as lines of text."""
        return [str(line) for line in explain(self._rehearsal())]

    def actions(self) -> list[Action]:
        """The decisions that the run would accept now. Nothing is recorded."""
        return self._rehearsal().actions()

    def journal(self) -> list[Event]:
        snapshot, entries = self._history()
        return self._backend.read(snapshot).journal(read_events(entries))

    def verify(self) -> list[str]:
        """What is wrong with the stored run: nothing, if its journal is whole and replays to it."""
        try:
            return list(verify.problems(*self._history()))
        except (msgspec.DecodeError, UnicodeDecodeError) as error:
            return [f"the stored state can't be read: {error}"]

    def export(self) -> dict[str, Any]:
        """The plan, input, report and journal at one version, as JSON values."""
        snapshot, entries = self._history()
        return _export(self._backend.read(snapshot), snapshot, entries)

    def approve(self, request_id: str, **options: Unpack[Signed]) -> Report[R]:
        return self._decide(partial(commands.Approve, request=str(request_id)), options)

    def deny(self, request_id: str, **options: Unpack[Signed]) -> Report[R]:
        return self._decide(partial(commands.Deny, request=str(request_id)), options)

    def cancel(self, **options: Unpack[Signed]) -> Report[R]:
        """Unwind the run. Refused once its wall may have landed."""
        return self._decide(commands.Cancel, options)

    def pause(self, **options: Unpack[Signed]) -> Report[R]:
        """Begin no new call until `resume`. Calls under way finish, and timers run on."""
        return self._decide(commands.Pause, options)

    def resume(self, **options: Unpack[Signed]) -> Report[R]:
        return self._decide(commands.Resume, options)

    def signal(
        self, name: str, value: object = None, *, key: str | None = None, **options: Unpack[Signed]
    ) -> Report[R]:
        """Give a `plan.wait_for` its value, now or early. A repeat of `key` does nothing."""
        return self._signal(name, value, key, options, from_json=False)

    def abandon(self, **options: Unpack[Signed]) -> Report[R]:
        """End the run as it is. Nothing is undone."""
        return self._decide(commands.Abandon, options)

    def retry(self, step_id: str, **options: Unpack[Signed]) -> Report[R]:
        """Grant fresh attempts. Refused if one could repeat an effect."""
        return self._decide(partial(commands.Retry, step=str(step_id)), options)

    def probe(self, step_id: str, **options: Unpack[Signed]) -> Report[R]:
        """Ask the step's probe about a call in doubt."""
        decisions.require_probe(self._backend, self._id, str(step_id))
        return self._decide(partial(commands.Probe, step=str(step_id)), options)

    def skip(self, step_id: str, **options: Unpack[Signed]) -> Report[R]:
        """Go on without a call that failed."""
        return self._decide(partial(commands.Skip, step=str(step_id)), options)

    def resolve(
        self, step_id: str, *, landed: bool, output: object = _NO_OUTPUT, **options: Unpack[Signed]
    ) -> Report[R]:
        """Say what a call in doubt did, having looked at the provider."""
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
        key: str | None = None,
        force: bool = False,
        **options: Unpack[Signed],
    ) -> Report[R]:
        """Take back the `last` effects that stand, those back `to` a step, or else all."""
        return self._decide(decisions.undoing(last, to, key, force), options)

    def preview_undo(
        self, *, last: int | None = None, to: str | None = None, force: bool = False
    ) -> UndoPreview:
        """What `undo` would do, or why it would be refused."""
        return self._read().preview_undo(decisions.undoing(last, to, None, force)(by=""))

    def redact(self, **options: Unpack[Signed]) -> Report[R]:
        """Erase an ended run's values for good, here and in the archive. Its history stays."""
        report = self._decide(commands.Redact, options)
        if self._backend.archive and not self._rehearse:
            self._backend.archive.erase(self._backend.engine, self._id)
        return report

    def _rehearsal(self) -> Rehearsal:
        return decisions.rehearsal(self._backend, self._read())

    def _read(self) -> ReportBuilder:
        return self._backend.read(self._backend.load(self._id, whole=True))

    def _signal(
        self, name: str, value: object, key: str | None, options: Signed, *, from_json: bool
    ) -> Report[R]:
        once = None if key is None else require_label(key, "key")
        payload = decisions.seal_signal(self._backend, self._id, name, value, from_json=from_json)
        return self._decide(
            partial(commands.Signal, name=name, value=payload.ref, key=once), options, payload
        )

    def _waiting(self, timeout: Duration | None, until: Until) -> waiting.Flow[Report[R]]:
        limit = waiting.seconds(timeout)
        snapshot = yield from waiting.until(self._backend, self._id, limit, until, self._started_at)
        return self._report(snapshot)

    def _decide(
        self, make: Callable[..., commands.Decision], options: Signed, output: Payload | None = None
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
        state, builder = snapshot.state, self._backend.read(snapshot)
        blueprint = self._backend.blueprints.get(state.header.saga)
        if blueprint and state.header.status is Status.COMPLETED and not state.plan.session:
            return builder.report(partial(self._typed_result, snapshot, blueprint.result))
        return builder.report()

    def _typed_result(self, snapshot: Snapshot, codec: Codec, shown: Any) -> Any:
        """Convert a run's result to the type that its saga's function returns."""
        try:
            node = self._backend.read(snapshot, payload_value).exact_result()
            node = self._backend.engine.vault.unlock_value(node) if codec.secret else masked(node)
            return codec.from_json(msgspec.json.encode(plain(node) if codec.open else node))
        except (InvalidInput, MissingKey):
            # A run of an older plan may not fit today's type. Its result then stays JSON.
            return shown


class AsyncRun(Generic[R]):
    """`run.aio`: the same calls, which do not block the event loop."""

    def __init__(self, run: Run[R]) -> None:
        self._run = run

    async def wait(self, timeout: Duration | None = None, *, until: Until = "settled") -> Report[R]:
        flow = self._run._waiting(timeout, until)
        return await waiting.run_async(self._run._backend.engine.host, flow)

    async def report(self) -> Report[R]:
        return await asyncio.to_thread(self._run.report)

    async def summary(self) -> Summary:
        return await asyncio.to_thread(self._run.summary)

    async def why(self) -> list[str]:
        return await asyncio.to_thread(self._run.why)

    async def actions(self) -> list[Action]:
        return await asyncio.to_thread(self._run.actions)

    async def journal(self) -> list[Event]:
        return await asyncio.to_thread(self._run.journal)

    async def verify(self) -> list[str]:
        return await asyncio.to_thread(self._run.verify)

    async def export(self) -> dict[str, Any]:
        return await asyncio.to_thread(self._run.export)

    async def approve(self, request_id: str, **options: Unpack[Signed]) -> Report[R]:
        return await asyncio.to_thread(self._run.approve, request_id, **options)

    async def deny(self, request_id: str, **options: Unpack[Signed]) -> Report[R]:
        return await asyncio.to_thread(self._run.deny, request_id, **options)

    async def cancel(self, **options: Unpack[Signed]) -> Report[R]:
        return await asyncio.to_thread(self._run.cancel, **options)

    async def pause(self, **options: Unpack[Signed]) -> Report[R]:
        return await asyncio.to_thread(self._run.pause, **options)

    async def resume(self, **options: Unpack[Signed]) -> Report[R]:
        return await asyncio.to_thread(self._run.resume, **options)

    async def signal(
        self, name: str, value: object = None, *, key: str | None = None, **options: Unpack[Signed]
    ) -> Report[R]:
        return await asyncio.to_thread(self._run.signal, name, value, key=key, **options)

    async def abandon(self, **options: Unpack[Signed]) -> Report[R]:
        return await asyncio.to_thread(self._run.abandon, **options)

    async def redact(self, **options: Unpack[Signed]) -> Report[R]:
        return await asyncio.to_thread(self._run.redact, **options)

    async def retry(self, step_id: str, **options: Unpack[Signed]) -> Report[R]:
        return await asyncio.to_thread(self._run.retry, step_id, **options)

    async def probe(self, step_id: str, **options: Unpack[Signed]) -> Report[R]:
        return await asyncio.to_thread(self._run.probe, step_id, **options)

    async def skip(self, step_id: str, **options: Unpack[Signed]) -> Report[R]:
        return await asyncio.to_thread(self._run.skip, step_id, **options)

    async def resolve(
        self, step_id: str, *, landed: bool, output: object = _NO_OUTPUT, **options: Unpack[Signed]
    ) -> Report[R]:
        resolve = self._run.resolve
        return await asyncio.to_thread(resolve, step_id, landed=landed, output=output, **options)

    async def undo(
        self,
        *,
        last: int | None = None,
        to: str | None = None,
        key: str | None = None,
        force: bool = False,
        **options: Unpack[Signed],
    ) -> Report[R]:
        undo = self._run.undo
        return await asyncio.to_thread(undo, last=last, to=to, key=key, force=force, **options)

    async def preview_undo(
        self, *, last: int | None = None, to: str | None = None, force: bool = False
    ) -> UndoPreview:
        return await asyncio.to_thread(self._run.preview_undo, last=last, to=to, force=force)


def _export(builder: ReportBuilder, snapshot: Snapshot, entries: Sequence[bytes]) -> dict[str, Any]:
    """Build the JSON document of `Run.export`."""
    state = snapshot.state
    report, events = builder.report(), builder.journal(read_events(entries))
    plan = msgspec.json.decode(state.plan.text)
    if state.plan.session:
        plan |= {"steps": state.plan.steps, "catalogue": state.plan.catalogue}
    return {
        "format": FORMAT,
        "namespace": builder.namespace,
        "head": snapshot.stored.head,
        "plan_hash": state.header.plan,
        "plan": msgspec.json.decode(msgspec.json.encode(plan)),
        "input": builder.value(state.header.input),
        "report": report.as_dict(),
        "table": history.table(report, events),
        "metrics": history.metrics(report, events),
        "trace": history.trace(events),
        "journal": [event.as_dict() for event in events],
    }
