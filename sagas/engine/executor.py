"""What a worker does with a call's message: claim the call, make it, and report the outcome."""

import logging
import math
from collections.abc import Callable
from functools import partial

from msgspec.structs import replace

from sagas.core.commands import (
    RefuseArguments,
    ReportCall,
    ReportDeath,
    ReportMissingStep,
    Slot,
)
from sagas.core.decide.draft import Draft
from sagas.core.decide.workers import is_queued
from sagas.core.enums import DO
from sagas.core.errors import InvalidInput, NotDurable, NotFound
from sagas.core.events import Claimed, ProbeClaimed
from sagas.core.journal import Payload
from sagas.core.messages import CallMessage
from sagas.core.nodes import Unresolved
from sagas.core.state import NotLoaded
from sagas.engine import children, lost_calls, misses, telemetry
from sagas.engine.before import read_before
from sagas.engine.call import (
    CallResult,
    ClaimedCall,
    Invoke,
    WantedCall,
    difference,
    make,
    not_made,
    prepare,
)
from sagas.engine.encryption import MissingKey
from sagas.engine.engine import Change, Engine, and_then
from sagas.engine.handoff import HandOff, Relay, as_if_committed, can_lose_report, descends
from sagas.engine.heartbeat import Heartbeat, Lease, Renewer
from sagas.engine.polls import Polls
from sagas.engine.ports import (
    ArchiveUnavailable,
    MustHold,
    NoArchive,
    NotReplicated,
    SendReceipt,
    StepCode,
)
from sagas.engine.progress import ProgressMask
from sagas.engine.snapshot import FRESH_SECONDS, Snapshot
from sagas.engine.telemetry import log_error
from sagas.engine.timeouts import call_within, has_alarm
from sagas.engine.turns import KEPT, Turns

log = logging.getLogger("sagas")

# Before its claim a worker holds nothing, so it may give up: the message is sent again.
_PATIENCE_BEFORE_CLAIM = 30.0
_CLAIMS = (Claimed, ProbeClaimed)
# After these the process lives on, long enough to give back a claim whose call it has not made.
_INTERRUPTS = (Exception, SystemExit, KeyboardInterrupt)


class Executor:
    def __init__(
        self,
        engine: Engine,
        find_code: Callable[[str], StepCode | None],
        *,
        heartbeat: Renewer | None = None,
        invoke: Invoke = call_within,
        code_digest: str = "",
        kept_workflows: int = KEPT,
    ) -> None:
        self.code_digest = code_digest
        self.engine, self._find_code, self._invoke = engine, find_code, invoke
        self._own_heartbeat = Heartbeat(engine)
        self._heartbeat = heartbeat or self._own_heartbeat
        self._turns = Turns(engine, invoke, code_digest, kept_workflows)
        self._polls = Polls(engine, find_code, invoke)

    def handle(
        self,
        message: CallMessage,
        receipt: SendReceipt,
        worker: str,
        task: str,
        relay: Relay | None = None,
    ) -> CallResult | None:
        """The result of the message's own call, or `None` if it was not made.

        With a relay, the worker goes on to make the run's next calls, for which no message is sent.
        """
        try:
            return self._handle(message, receipt, worker, task, relay)
        finally:
            self._own_heartbeat.expect_none()

    def _handle(
        self,
        message: CallMessage,
        receipt: SendReceipt,
        worker: str,
        task: str,
        relay: Relay | None,
    ) -> CallResult | None:
        with telemetry.About(message.run_id, message.slot):
            if message.number <= 0:
                return self._polls.handle(
                    message, receipt, task, partial(self.lacks, message, worker)
                )
            call = self._claim(message, receipt, worker, task)
        if call is None:
            return None
        now = self.engine.host.monotonic()
        chain = HandOff(self.engine, self._find_code, relay, worker, task, now) if relay else None
        result, call = self._perform(call, chain)
        while chain and call:
            chain = chain._replace(calls=chain.calls + 1)
            call = self._perform_as_task(call, chain)
        return result

    def lacks(self, message: CallMessage, worker: str, problem: str = "does not have it") -> None:
        """Leave the call to another worker. If none can make it, record that in the run."""
        note = self.engine.note(f"{worker} {problem}")
        log.warning("Run %s waits for %s: %s %s.", message.run_id, message.task, worker, problem)
        leave = partial(misses.leave_to_another, self.engine, message, self.code_digest)
        if self.engine.insist(leave, _PATIENCE_BEFORE_CLAIM):
            return
        miss = ReportMissingStep(message.slot, worker, note.ref)
        self.engine.apply(message.run_id, miss, [note], patience=_PATIENCE_BEFORE_CLAIM)

    def died(self, message: CallMessage, task: str, how: str) -> list[lost_calls.LostCall]:
        """Report that a task's process died. Returns the handed-off calls that died with it."""
        engine, note = self.engine, self.engine.note(how)
        report = partial(engine.apply, message.run_id, payloads=[note], patience=math.inf)
        state = report(ReportDeath(message.slot, task, note.ref))[1].state
        lost = [
            loss for loss in lost_calls.unreported(state, how) if descends(loss.claim.task, task)
        ]
        for loss in lost:
            report(ReportDeath(loss.message.slot, loss.claim.task, note.ref))
        return lost

    def _claim(
        self, message: CallMessage, receipt: SendReceipt, worker: str, task: str
    ) -> ClaimedCall | None:
        engine, slot = self.engine, message.slot
        snapshot = engine.insist(partial(self._load, message), _PATIENCE_BEFORE_CLAIM)
        if snapshot is None or not is_queued(snapshot.state, slot):
            return None
        plan = snapshot.state.plan
        code = self._find_code(plan.step(slot.step).step)
        if code is None:
            self.lacks(message, worker)
            return None
        if problem := difference(plan.declaration(slot.step), code.declaration, slot):
            self.lacks(message, worker, problem)
            return None
        try:
            preparing = partial(prepare, engine, snapshot, slot, code)
            prepared = engine.insist(preparing, _PATIENCE_BEFORE_CLAIM)
        except MissingKey:
            self.lacks(message, worker, "has no key in secret_keys that opens this run's secrets")
            return None
        except (InvalidInput, Unresolved) as error:
            note = engine.note(str(error))
            refusal = RefuseArguments(
                slot, note.ref, recorded=snapshot.state.step(slot.step).args is not None
            )
            engine.apply(message.run_id, refusal, [note], patience=_PATIENCE_BEFORE_CLAIM)
            return None
        wanted: WantedCall | None = WantedCall(message, task, code, prepared)
        if wanted and prepared.unread:
            wanted = read_before(engine, snapshot, wanted, self._invoke, _PATIENCE_BEFORE_CLAIM)
        if wanted is None:
            return None
        self._own_heartbeat.expect(snapshot.state.header, slot)
        try:
            change = engine.change(
                message.run_id,
                *wanted.claim(worker),
                # Giving up on a commit that may have been made would leave a needless doubt.
                patience=math.inf,
                # A claim dates from its snapshot, and slow validation must not eat the call's time.
                snapshot=engine.moved_on(snapshot),
                claimed=receipt,
            )
        except NotReplicated as error:
            generation = snapshot.state.op(slot.step, slot.operation).generation
            self._report(message, not_made(engine, slot, task, generation, str(error)))
            return None
        except NotDurable:
            # The keeper has said why, and sends the message again once that is put right.
            log.warning(
                "Run %s waits for %s: the store is not durable.", message.run_id, message.task
            )
            return None
        return self._claimed(change, wanted)

    def _claimed(self, change: Change, wanted: WantedCall) -> ClaimedCall | None:
        """The call to make, if the change won its claim."""
        engine, (before, draft, commit) = self.engine, change
        (message, task, code, prepared), slot = wanted, wanted.message.slot
        if not _wins(draft, slot):
            return None
        if prepared.new_args and draft.state.step(slot.step).args != prepared.new_args.ref:
            # Another worker recorded the arguments first, and a default may differ between us.
            loaded = engine.insist(lambda: engine.load(message.run_id, [slot.step]), math.inf)
            prepared = engine.insist(lambda: prepare(engine, loaded, slot, code), math.inf)
        assert commit
        return ClaimedCall(before.after(commit, draft.state), message, slot, task, code, prepared)

    def _load(self, message: CallMessage) -> Snapshot | None:
        try:
            return self.engine.load(message.run_id, [message.step])
        except NotFound as error:
            log.warning("Dropping a message for %s: %s", message.task, error)
        except (NoArchive, ArchiveUnavailable):
            log.debug("Dropping a message for %s: its run has ended, and left Redis.", message.task)
        return None

    def _perform_as_task(self, call: ClaimedCall, chain: HandOff) -> ClaimedCall | None:
        """`_perform` a handed-off call, inside a task of its own. Returns the next call."""
        unmade: ClaimedCall | None = call

        def work() -> CallResult:
            nonlocal unmade
            unmade = None
            result, unmade = self._perform(call, chain)
            return result

        try:
            chain.relay.run(call.message, call.task, work)
        except _INTERRUPTS:
            # Reported as a death, a call that was never made would be left in doubt.
            if unmade:
                self._give_back(unmade, "its worker was interrupted")
            raise
        if unmade is call:
            self._give_back(call, "its task did not start")
            return None
        return unmade

    def _perform(
        self, call: ClaimedCall, chain: HandOff | None
    ) -> tuple[CallResult, ClaimedCall | None]:
        """Make the call and report it. Returns the result, and any call claimed with the report."""
        message, slot, header = call.message, call.slot, call.snapshot.state.header
        mask = ProgressMask(self.engine, call.snapshot, call.prepared.secrets)
        following, lease = None, Lease(call.snapshot, slot, mask)
        try:
            with (
                telemetry.About(message.run_id, slot),
                self._heartbeat.holding(lease),
            ):
                with telemetry.calling(header, slot, message.task) as span:
                    result = self._make(call, lease)
                    span.finish(word := result.word, result.note)
                lease.show_progress(self.engine.store)
                op = call.snapshot.state.op(slot.step, slot.operation)
                # Where there is doubt, much hangs on when the call ended, so the store is asked.
                sure = isinstance(result.command, ReportCall) and not result.command.leaves_doubt
                plain = sure and word in ("landed", "rejected") and not op.doubts
                plain = plain or word in ("waiting", "returned")
                known = self.engine.moved_on(call.snapshot) if plain else None
                following = self._report(message, result, known, chain if plain else None)
                if word in ("unknown", "error"):
                    said = f"The {'probe of' if slot.probe else 'call to'} {message.step} raised."
                    log_error(logging.WARNING, said, result.note, result.traceback)
            if isinstance(result.error, (SystemExit, KeyboardInterrupt)):
                raise result.error
            return result, following
        except _INTERRUPTS:
            if following:
                self._give_back(following, "its worker was interrupted")
            raise

    def _make(self, call: ClaimedCall, lease: Lease) -> CallResult:
        plan = call.snapshot.state.plan
        if plan.is_function(call.slot.step):
            return self._turns.take(call)
        if plan.declaration(call.slot.step).child:
            return _with_arguments(children.make(self.engine, call), call)
        return _with_arguments(make(self.engine, call, self._invoke, lease.call), call)

    def _report(
        self,
        message: CallMessage,
        result: CallResult,
        known: Snapshot | None = None,
        chain: HandOff | None = None,
    ) -> ClaimedCall | None:
        """Record the result. Returns the call that was claimed in the same commit, if any."""
        try:
            if chain:
                return self._report_and_claim(message, result, known, chain)
            self.engine.change(
                message.run_id, result.command, result.payloads, patience=math.inf, snapshot=known
            )
        except NoArchive:
            log.critical(
                "%s of run %s came to %s, and that is not recorded: the run has left for the "
                "archive. Check the provider, and give this worker archive=.",
                *(message.task, message.run_id, result.word),
            )
            raise
        except (NotFound, KeyError):
            log.critical(
                "The store has lost what it acknowledged: %s of run %s was called, and there is "
                "no record to report to. Check the provider, and the store's durability.",
                message.task,
                message.run_id,
            )
        return None

    def _report_and_claim(
        self, message: CallMessage, result: CallResult, known: Snapshot | None, chain: HandOff
    ) -> ClaimedCall | None:
        """If anything stands in the way of the claim, the result is reported alone."""
        engine, decide = self.engine, partial(self.engine.change, patience=math.inf, rehearse=True)
        while True:
            payloads = result.payloads
            before, draft, _ = decide(message.run_id, result.command, payloads, snapshot=known)
            if not draft.events:
                return None
            try:
                wanted = chain.next_call(before, draft, payloads)
                if wanted and self._may_turn_ahead(before, message, wanted):
                    if not (turned := self._turn_ahead(before, draft, payloads, wanted, chain)):
                        break
                    draft, payloads = turned
                    wanted = chain.next_call(before, draft, payloads)
                if wanted:
                    claim, args = wanted.claim(chain.worker)
                    self._own_heartbeat.expect(draft.header, claim.slot)
                    draft, payloads = and_then(draft, claim), payloads + args
            except NotLoaded:
                break
            except BaseException:
                # The next step's validators are the user's code, and must not cost this its report.
                self._report(message, result)
                raise
            try:
                commit = engine.commit(
                    before, draft, payloads, math.inf, replicate=bool(wanted), send=True
                )
            except (NotDurable, MustHold):
                break
            except NotReplicated as error:
                # Only a claim waits for replicas, and a probe is never handed off.
                assert wanted
                withheld = not_made(engine, wanted.message.slot, wanted.task, 0, str(error))
                return self._report(wanted.message, withheld)
            if commit:
                return self._claimed(Change(before, draft, commit), wanted) if wanted else None
            # Another commit came first.
            known = None
        return self._report(message, result)

    def _may_turn_ahead(self, before: Snapshot, reported: CallMessage, wanted: WantedCall) -> bool:
        return (
            before.state.plan.is_function(wanted.message.step)
            and self._turns.is_ready(reported.run_id)
            and can_lose_report(before, reported.slot)
            and has_alarm()
        )

    def _turn_ahead(
        self,
        before: Snapshot,
        report: Draft,
        payloads: list[Payload],
        wanted: WantedCall,
        chain: HandOff,
    ) -> tuple[Draft, list[Payload]] | None:
        """Give a workflow's function its turn within the commit of a step's report.

        If the turn is slow or goes wrong, it is dropped. The function then gets a task of its own.
        """
        wanted = wanted._replace(task=f"{wanted.task}w")
        draft, (message, task, code, prepared) = (
            and_then(report, wanted.claim(chain.worker)[0]),
            wanted,
        )
        coming = as_if_committed(before, draft, payloads)
        call = ClaimedCall(coming, message, message.slot, task, code, prepared)
        # The reported call must not come to count as hung meanwhile.
        shortest = min(before.state.policy(at, DO).timeout for at in before.state.header.active)
        turn = self._turns.take(call, shortest / 2000)
        if isinstance(turn.error, (SystemExit, KeyboardInterrupt)):
            raise turn.error
        if turn.error or self.engine.host.monotonic() - before.asked_at >= FRESH_SECONDS:
            return None
        return and_then(draft, turn.command), payloads + turn.payloads

    def _give_back(self, call: ClaimedCall, why: str) -> None:
        """Report that a claimed call was not made, so that it can be tried again at once."""
        generation = call.snapshot.state.op(call.slot.step, call.slot.operation).generation
        self._report(call.message, not_made(self.engine, call.slot, call.task, generation, why))


def _wins(draft: Draft, slot: Slot) -> bool:
    """Whether this very call is claimed. The same commit may claim a workflow's turn."""
    for event in reversed(draft.events):
        if isinstance(event, _CLAIMS) and (event.step, event.operation) == (
            slot.step,
            slot.operation,
        ):
            return True
    return False


def _with_arguments(result: CallResult, call: ClaimedCall) -> CallResult:
    """Add what the claim recorded to its report. If the store lost the claim, the undo needs it."""
    args, read, report = call.prepared.new_args, call.prepared.read, result.command
    if not ((args or read) and isinstance(report, ReportCall)):
        return result
    payloads = [*result.payloads]
    if args:
        report = replace(report, args=args.ref)
        payloads.append(args)
    if read:
        report = replace(report, reading=read.reading)
        payloads.append(read.payload)
    return result._replace(command=report, payloads=payloads)
