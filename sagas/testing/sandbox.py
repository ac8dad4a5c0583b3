"""Runs an application in memory, and injects faults into its calls."""

import logging
import secrets
from collections import Counter, defaultdict
from collections.abc import Iterable
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple, cast, get_args

from sagas.api.app import Sagas
from sagas.api.backend import Backend
from sagas.api.run import Run
from sagas.core.context import Accepted, CallState, Ctx
from sagas.core.enums import DO
from sagas.core.errors import Conflict, Refused
from sagas.core.messages import CallMessage
from sagas.core.requests import Request, WorkflowCode
from sagas.core.state import State, Wall
from sagas.engine.heartbeat import Lease
from sagas.engine.ports import ChildCode, StepCode
from sagas.reports.history import describe_event
from sagas.testing.faults import (
    CallSelector,
    CrashPoint,
    Fault,
    InjectedCancel,
    InjectedFault,
    Path,
)
from sagas.testing.functions import Watched, Watcher
from sagas.testing.scheduler import EPOCH, Process
from sagas.testing.schedules import MemorySchedules
from sagas.testing.steps import Factories, WatchedCall, WatchedChild, WatchedStep
from sagas.testing.world import World

if TYPE_CHECKING:
    from sagas.sql.outbox.relay import Outbox
    from sagas.testing.outbox import MemoryOutbox

_POINTS = (*get_args(CrashPoint), "reading")
_COMMITTED = ("after_commit", "after_commit_all")


class Reached(NamedTuple):
    message: CallMessage
    delivered: int
    """How many outcomes a workflow's function had been given by then."""
    cancellable: bool
    """It is in a child or starts one, and the topmost parent could still be cancelled."""


class Lineage(NamedTuple):
    root: str
    """The id of the topmost parent, or the run's own."""
    path: Path


class Listener:
    """What is told of the calls of one run and its children, from inside their workers."""

    def accepted(self, key: str, message: CallMessage) -> None:
        """A function has returned `Accepted()`, and its worker has yet to report that."""

    def turned(self, run_id: str) -> None:
        """A workflow's function has had a turn."""

    def polled(self, message: CallMessage) -> None:
        """The result of a poll has been stored."""


class Sandbox:
    """One application on an in-memory engine of its own, with the faults to inject into it."""

    def __init__(
        self, shop: Sagas, max_steps: int, factories: Factories, faults: Iterable[Fault] = ()
    ) -> None:
        self._shop, self._factories = shop, factories
        # Keys follow from the seed, and a provider that outlives one test must not know them.
        self.world = World(
            self._code,
            shop._handlers,
            namespace=shop._namespace,
            lease=shop._lease,
            seed=secrets.randbits(64),
        )
        self.world.engine.vault = shop._vault
        self.world.hook = self._hook
        self._outbox = None if shop._outbox_url is None else _open_outbox(self.world)
        outbox = cast("Outbox | None", self._outbox)
        self._backend = Backend(
            self.world.engine, shop._definitions, shop._blueprints, outbox=outbox
        )
        self.schedules = MemorySchedules()
        self.faults = list(faults)
        self.fired: Counter[Fault] = Counter()
        self.calls: dict[str, dict[CallSelector, Reached]] = defaultdict(dict)
        """Each call that was reached, in order, by its run's id."""
        self.marked: set[CallSelector] = set()
        """Those that came to a point up to which they had certainly done nothing."""
        self.checks: dict[str, Counter[CallSelector]] = defaultdict(Counter)
        """How often each step read `ctx.cancelled` while its run could be cancelled."""
        self.watchers: dict[str, Watcher] = defaultdict(lambda: Watcher(max_steps))
        self.listeners: dict[str, Listener] = defaultdict(Listener)
        """By the id of the topmost parent."""
        self._lineages: dict[str, Lineage] = {}
        self._struck_turns: set[tuple[InjectedFault, int]] = set()
        self._passed: Counter[InjectedCancel] = Counter()
        self._notes: list[tuple[str, int, int, str]] = []
        self._struck: set[Process] = set()
        self._at_child: set[Process] = set()

    def backend(self) -> Backend:
        """The backend, with a run for each start that has been committed by now."""
        if self._outbox:
            self._outbox.relay_committed()
        return self._backend

    def state(self, run_id: str) -> State:
        """The run, with at least its active steps."""
        return self.world.engine.load(run_id, ()).state

    def run(self, run_id: str) -> Run[Any]:
        return Run(self._backend, run_id, self.state(run_id).header.key)

    def lineage(self, run_id: str) -> Lineage:
        if run_id not in self._lineages:
            self._lineages[run_id] = Lineage(run_id, ())
            if parent := self.state(run_id).header.parent:
                root, path = self.lineage(parent.run_id)
                self._lineages[run_id] = Lineage(root, (*path, parent.step))
        return self._lineages[run_id]

    def run_ids(self) -> list[str]:
        """Oldest first."""
        return list(self.world.memory._runs)

    def descendants(self, root: str) -> list[str]:
        return [at for at in self.run_ids() if at != root and self.lineage(at).root == root]

    def can_cancel(self, run_id: str) -> bool:
        header = self.state(run_id).header
        return not (header.unwinding or header.status.ended or header.wall is Wall.PASSED)

    def cancel(self, run_id: str) -> None:
        """Cancel the run, or note in its trace that it refused."""
        try:
            self.run(run_id).cancel(by="harness")
        except (Refused, Conflict) as refusal:
            self.note(run_id, f"the cancel is refused: {refusal}")

    def note(self, run_id: str, text: str) -> None:
        self._notes.append((run_id, self.state(run_id).header.version, self.world.clock.now, text))

    def trace(self, run: Run[Any]) -> list[str]:
        """The run's journal, with each fault where it struck."""
        rows = [
            (event.version, event.at.timestamp() * 1000, describe_event(event))
            for event in run.journal()
        ]
        rows += [(version, at, text) for of, version, at, text in self._notes if of == run.id]
        rows.sort(key=lambda row: row[0])
        return [f"{(at - EPOCH) / 1000:8.1f} s  {text}" for _, at, text in rows]

    def family_trace(self, run: Run[Any]) -> list[str]:
        lines = self.trace(run)
        for run_id in self.descendants(run.id):
            lines += [f"in {'/'.join(self.lineage(run_id).path)}:", *self.trace(self.run(run_id))]
        return lines

    def is_news(self, record: logging.LogRecord) -> bool:
        """A log filter, which drops what the engine says of an injected fault."""
        if record.module == "lost_calls":
            return not self._struck
        return not (self.world.clock.current in self._struck and hasattr(record, "sagas_brief"))

    def _code(self, name: str) -> StepCode | None:
        code = self._shop._code(name)
        if isinstance(code, WorkflowCode):
            return cast(StepCode, Watched(code, self._on_request))
        if code and code.declaration.child:
            return cast(StepCode, WatchedChild(cast(ChildCode, code), self._before_child))
        return code and cast(StepCode, WatchedStep(code, self._on_call, self._factories))

    def _message(self) -> CallMessage | None:
        process = self.world.clock.current
        return process.message if process and isinstance(process.message, CallMessage) else None

    def _process(self) -> Process:
        assert self.world.clock.current
        return self.world.clock.current

    def _on_request(self, request: Request) -> None:
        if message := self._message():
            self.watchers[message.run_id].note(request)

    def _on_call(self, ctx: Ctx) -> CallState:
        process = self._process()
        process.key = ctx.key
        renew = partial(self._renew, process.lease) if process.lease else lambda: None
        return WatchedCall(ctx._call, self._factories, partial(self._in_call, process), renew)

    def _renew(self, lease: Lease) -> None:
        if lease.has_progress:
            lease.mask.find_secrets()
        lease.renew(self.world.memory)

    def _in_call(self, process: Process, point: str) -> None:
        # A step may leave a thread behind, or its `ctx`.
        if process is self.world.clock.current:
            self._at_point(point)

    def _before_child(self) -> None:
        self._at_child.add(self._process())
        self._at_point("before_effect")

    def _hook(self, point: str) -> None:
        if not (message := self._message()):
            return
        if point in _POINTS:
            self._at_point(point)
        elif point == "find" and (message.probe or message.operation is not DO):
            # The engine calls no function to undo a child or to hear from it. It begins here.
            code = self._shop._code(message.task.removesuffix(".probe").removesuffix(".undo"))
            if code and code.declaration.child:
                self._before_child()
        elif point in _COMMITTED and self._process() in self._at_child:
            self._at_child.remove(self._process())
            self._at_point("after_effect")
        elif point in _COMMITTED and message.number == 0:
            self.listeners[self.lineage(message.run_id).root].polled(message)

    def _at_point(self, point: str) -> None:
        message, process = self._message(), self._process()
        assert message
        run_id = message.run_id
        watcher = self.watchers[run_id]
        watcher.stop_timer()
        state, (root, path) = self.world.engine.load(run_id).state, self.lineage(run_id)
        delivered, is_turn = state.header.delivered, state.plan.is_function(message.step)
        target = CallSelector.of_message(message, path)
        if point == "before_effect" and target not in self.calls[run_id]:
            in_family = bool(path or state.plan.declaration(message.step).child)
            cancellable = in_family and self.can_cancel(root)
            self.calls[run_id][target] = Reached(message, delivered, cancellable)
        elif point == "before_calling":
            self.marked.add(target)
        elif point == "check" and message.operation is DO and not message.probe:
            self.checks[run_id][target] += state.header.wall is Wall.AHEAD and self.can_cancel(
                run_id
            )
        elif is_turn and point == "before_claim":
            watcher.require_an_end(state)
        elif point == "after_effect" and isinstance(process.returned, Accepted):
            self._on_accepted(process, message)
        for fault in self.faults:
            if fault.when != point:
                continue
            if isinstance(fault, InjectedCancel):
                self._try_cancel(fault, message)
            elif self._strikes(fault, message, delivered):
                self.fired[fault] += 1
                self._struck_turns.add((fault, delivered))
                self._struck.add(process)
                self._at_child.discard(process)
                self.note(run_id, f"FAULT: {fault}")
                if fault.error is None:
                    self.world.kill()
                raise fault.error
        if is_turn and point == "before_effect":
            watcher.start_timer(state)
        elif is_turn and point == "after_effect":
            self.listeners[root].turned(run_id)

    def _on_accepted(self, process: Process, message: CallMessage) -> None:
        if not message.probe:
            self.listeners[self.lineage(message.run_id).root].accepted(process.key, message)

    def _strikes(self, fault: InjectedFault, message: CallMessage, delivered: int) -> bool:
        path, target = self.lineage(message.run_id).path, fault.target
        if fault.times is not None and self.fired[fault] >= fault.times:
            return False
        if fault.each == "turn" and (fault, delivered) in self._struck_turns:
            return False
        if fault.each == "pass" and self.fired[fault] and message.task == target.task:
            sites = self.watchers[message.run_id].sites
            return path == target.path and sites.get(message.step) == sites.get(
                target.step_id or ""
            )
        return target.covers(message, path)

    def _try_cancel(self, fault: InjectedCancel, message: CallMessage) -> None:
        root, path = self.lineage(message.run_id)
        if self.fired[fault] or not fault.target.covers(message, path):
            return
        self._passed[fault] += 1
        if self._passed[fault] <= fault.skip:
            return
        self.fired[fault] += 1
        self.note(message.run_id, f"FAULT: {fault}")
        self.cancel(root if fault.of_parent else message.run_id)
        if fault.of_parent:
            # Other workers pass the cancel down to the child meanwhile.
            self.world.clock.sleep(1)


def _open_outbox(world: World) -> "MemoryOutbox":
    # Imported here, since it brings in SQLAlchemy.
    from sagas.testing.outbox import MemoryOutbox

    return MemoryOutbox(world)
