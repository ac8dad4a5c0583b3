"""One message, from claim to report."""

import logging
import math
from collections.abc import Callable
from functools import partial

from msgspec.structs import replace

from sagas.core.commands import (
    ClaimCall,
    RefuseArguments,
    ReportCall,
    ReportDeath,
    ReportMissingStep,
    Slot,
)
from sagas.core.decide.workers import is_queued
from sagas.core.errors import InvalidInput, NotDurable, NotFound
from sagas.core.events import Claimed, ProbeClaimed
from sagas.core.ids import lease_name
from sagas.core.messages import CallMessage
from sagas.core.nodes import Unresolved
from sagas.engine import lost_calls, misses, telemetry
from sagas.engine.call import CallResult, ClaimedCall, Invoke, difference, make, not_made, prepare
from sagas.engine.encryption import MissingKey
from sagas.engine.engine import Change, Engine
from sagas.engine.handoff import Offer, Relay, Stint, descends
from sagas.engine.heartbeat import Heartbeat
from sagas.engine.ports import (
    ArchiveUnavailable,
    NoArchive,
    NotReplicated,
    Renewer,
    SendReceipt,
    StepCode,
)
from sagas.engine.snapshot import Snapshot
from sagas.engine.telemetry import log_error
from sagas.engine.timeouts import call_within

log = logging.getLogger("sagas")

# Before its claim a worker holds nothing, so it may give up: the message is sent again.
_PATIENCE_BEFORE_CLAIM = 30.0
_CLAIMS = (Claimed, ProbeClaimed)


class Executor:
    def __init__(
        self,
        engine: Engine,
        find_code: Callable[[str], StepCode | None],
        *,
        heartbeat: Renewer | None = None,
        invoke: Invoke = call_within,
        code_digest: str = "",
    ) -> None:
        self.code_digest = code_digest
        self.engine, self._find_code, self._invoke = engine, find_code, invoke
        self._heartbeat = heartbeat or Heartbeat(engine)

    def handle(
        self,
        message: CallMessage,
        receipt: SendReceipt,
        worker: str,
        task: str,
        relay: Relay | None = None,
    ) -> CallResult | None:
        """Returns `None` if no call was made. With a relay, it may go on to later calls."""
        with telemetry.handling(message.run_id, message.slot):
            call = self._claim(message, receipt, worker, task)
        if call is None:
            return None
        stint = Stint(self.engine, self._find_code, relay, worker, task) if relay else None
        held = [call]
        finding = self._perform(held, stint)
        while stint and held:
            self._hand_off(held, stint)
        return finding

    def lacks(self, message: CallMessage, worker: str, problem: str = "does not have it") -> None:
        note = self.engine.note(f"{worker} {problem}")
        log.warning("Run %s waits for %s: %s %s.", message.run_id, message.task, worker, problem)
        leave = partial(misses.leave_to_another, self.engine, message, self.code_digest)
        if self.engine.insist(leave, _PATIENCE_BEFORE_CLAIM):
            return
        miss = ReportMissingStep(message.slot, worker, note.ref)
        self.engine.apply(message.run_id, miss, [note], patience=_PATIENCE_BEFORE_CLAIM)

    def died(self, message: CallMessage, task: str, how: str) -> list[lost_calls.LostCall]:
        """Returns the calls that were handed off from this task, and lost with it."""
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
            balk = RefuseArguments(
                slot, note.ref, recorded=snapshot.state.step(slot.step).args is not None
            )
            engine.apply(message.run_id, balk, [note], patience=_PATIENCE_BEFORE_CLAIM)
            return None
        args = prepared.new_args
        try:
            change = engine.change(
                message.run_id,
                ClaimCall(slot, worker, task, args.ref if args else None, prepared.ask),
                [args] if args else [],
                # Giving up on a commit that may have been made would leave a needless doubt.
                patience=math.inf,
                # A claim dates from its snapshot, and slow validation must not eat the call's time.
                snapshot=snapshot.at(engine.host.monotonic()),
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
        return self._claimed(change, Offer(message, task, code, prepared), slot)

    def _claimed(self, change: Change, offer: Offer, slot: Slot) -> ClaimedCall | None:
        engine, (before, draft, commit) = self.engine, change
        if not any(isinstance(event, _CLAIMS) for event in draft.events):
            return None
        message, task, code, prepared = offer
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

    def _hand_off(self, held: list[ClaimedCall], stint: Stint) -> None:
        call = held[0]
        try:
            stint.relay.run(call.message, call.task, partial(self._perform, held, stint))
        except (Exception, SystemExit, KeyboardInterrupt):
            # Reported as a death, a call that was never made would be left in doubt.
            if held:
                self._give_back(held.pop(), "its worker was interrupted")
            raise
        if held and held[0] is call:
            self._give_back(held.pop(), "its task did not start")

    def _perform(self, held: list[ClaimedCall], stint: Stint | None) -> CallResult:
        """Takes its call from `held`, and leaves there any that is claimed with the report."""
        call = held.pop()
        message, slot, header = call.message, call.slot, call.snapshot.state.header
        with (
            telemetry.handling(message.run_id, slot),
            self._heartbeat.holding(message.run_id, lease_name(slot), header.lease),
        ):
            with telemetry.calling(header, slot, message.task) as span:
                finding = _with_arguments(make(self.engine, call, self._invoke), call)
                span.finish(word := finding.word, finding.note)
            op = call.snapshot.state.op(slot.step, slot.operation)
            # Where there is doubt, much hangs on when the call ended, so the store is asked.
            sure = isinstance(finding.command, ReportCall) and not finding.command.leaves_doubt
            plain = sure and word in ("landed", "rejected") and not op.doubts
            known = call.snapshot.at(self.engine.host.monotonic()) if plain else None
            if following := self._report(message, finding, known, stint if plain else None):
                held.append(following)
            if word in ("unknown", "error"):
                said = f"The {'probe of' if slot.probe else 'call to'} {message.step} raised."
                log_error(logging.WARNING, said, finding.note, finding.traceback)
        if isinstance(finding.error, (SystemExit, KeyboardInterrupt)):
            raise finding.error
        return finding

    def _report(
        self,
        message: CallMessage,
        finding: CallResult,
        known: Snapshot | None = None,
        stint: Stint | None = None,
    ) -> ClaimedCall | None:
        """Returns the call that was claimed in the same commit."""
        try:
            change = self.engine.change(
                message.run_id,
                finding.command,
                finding.payloads,
                patience=math.inf,
                snapshot=known,
                follow=partial(stint.follow, finding.payloads) if stint else None,
            )
        except NotReplicated as error:
            # Only a claim waits for replicas, and a probe is never handed off.
            offer = stint and stint.offer
            assert offer
            withheld = not_made(self.engine, offer.message.slot, offer.task, 0, str(error))
            self._report(offer.message, withheld)
            return None
        except NotDurable:
            # Only the next call's claim was refused.
            return self._report(message, finding)
        except NoArchive:
            log.critical(
                "%s of run %s came to %s, and that is not recorded: the run has left for the "
                "archive. Check the provider, and give this worker archive=.",
                *(message.task, message.run_id, finding.word),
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
        except BaseException:
            # The next step's validators are the user's code, and must not cost this its report.
            if stint and stint.cut_short:
                self._report(message, finding)
            raise
        if stint and stint.offer:
            return self._claimed(change, stint.offer, stint.offer.message.slot)
        return None

    def _give_back(self, call: ClaimedCall, why: str) -> None:
        generation = call.snapshot.state.op(call.slot.step, call.slot.operation).generation
        self._report(call.message, not_made(self.engine, call.slot, call.task, generation, why))


def _with_arguments(finding: CallResult, call: ClaimedCall) -> CallResult:
    """They are stored only if the claim was lost. The step's undo would then have none."""
    args = call.prepared.new_args
    if args is None or not isinstance(finding.command, ReportCall):
        return finding
    tell = replace(finding.command, args=args.ref)
    return finding._replace(command=tell, payloads=[*finding.payloads, args])
