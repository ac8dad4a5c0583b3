"""The promises about answers, children, `marks_call` and `ctx.cancelled`."""

from sagas.core import events as e
from sagas.core.enums import DO, Outcome, ReasonCode, Status
from sagas.core.state import Recall
from sagas.testing.scheduler import EPOCH
from tests.simulation.growing import GrowingScript
from tests.simulation.growth_checks import GrowthChecks
from tests.simulation.long_scripts import LONGEST_POLL
from tests.simulation.promises import Promises
from tests.simulation.subject import STORM
from tests.simulation.workflow_checks import WorkflowChecks

# Time for a frozen worker to wake, and for a lost message to be sent again.
_POLL_SLACK = 300_000


class LongChecks(Promises):
    def __init__(self, history):
        super().__init__(history)
        self.early = set()
        """The attempts that raised before they made their call."""
        self._answers, self._given_up_at, self._may_give_up = set(), {}, False
        self._claimed_before_close, self._claimed = set(), set()
        """A call that a cancel has reached stays cancelled, even if its session is then closed."""
        self._polled_from, self._bad_outputs = EPOCH + STORM, set()

    def children(self, step=None):
        mine = (each for each in self.history.children.values() if each.parent is self.history)
        return [each for each in mine if step in (None, each.step)]

    def _follow(self, event):
        if isinstance(event, e.Resolved) and self.children(event.step):
            generation = self.history.state().op(event.step, DO).generation
            for child in self.children(event.step):
                if child.generation == generation:
                    child.on_resolved(event)
        super()._follow(event)
        now = self.history.clock.now
        if self.history.parent:
            self.history.on_event(event)
        if getattr(event, "note", None) and not getattr(event, "output", True):
            self._bad_outputs.add(event.step)
        match event:
            case e.Reported() | e.LateReport():
                self._polled_from = max(self._polled_from, now)
                early = (event.step, event.operation, event.attempt) in self.early
                sure = event.outcome is Outcome.UNAVAILABLE and not event.quiet_at
                died = self.history.clock.current.name == "parent"
                self.require(sure or died or not early, 3, "an early exception leaves a doubt")
            case e.Answered() if event.by == "provider":
                answer = (event.step, event.operation, event.generation, event.landed)
                new = answer not in self._answers or event.step in self._bad_outputs
                self.require(new, 7, f"a repeated answer for {event.step} is recorded")
                self._answers.add(answer)
            case e.Overdue():
                self._check_polled(event)
            case e.Resumed() | e.Released() | e.Resolved():
                self._polled_from = max(self._polled_from, now)
            case e.Unwinding(only=None) | e.Left():
                self._given_up_at.setdefault(None, now)
            case e.Closed() if not any(
                type(each) is e.Unwinding and not each.only for each in self.events
            ):
                # A session that was left behind its wall wants its steps again.
                if self._given_up_at.pop(None, None):
                    self._claimed_before_close = set(self._claimed)
            case e.Claimed():
                self._claimed.add(event.step)
                self._claimed_before_close.discard(event.step)
            case e.Unwanted():
                self._given_up_at[event.step] = now
            case e.Unwinding() | e.UndoRequested():
                self._may_give_up = True

    def _check_polled(self, event):
        policy = self.plan.declaration(event.step).policy(event.operation)
        if policy.probe and not (self.flows.is_stopped):
            last = max(self._polled_from, self.history.provider.probed_at.get(event.step, 0))
            gap = self.history.clock.now - last
            self.require(gap < LONGEST_POLL + _POLL_SLACK, 8, f"{event.step} went unpolled")

    def _given_up(self, step):
        """Since when the run has certainly not wanted this step."""
        times = [at for which, at in self._given_up_at.items() if which in (None, step)]
        return min(times, default=None)

    def on_cancel_read(self, step, cancelled, cancellable):
        history, since = self.history, self._given_up(step)
        if cancelled:
            self.require(cancellable, 4, f"an undo, remedy or probe of {step} is cancelled")
            unwanted = since or self._may_give_up or step in self._claimed_before_close
            self.require(unwanted, 4, f"{step} is cancelled, though wanted")
        elif cancellable and since and history.holds_lease(history.clock.current.message):
            late = history.clock.now > max(since, history.calm_from) + history.world.engine.lease
            self.require(not late, 8, f"{step} was not told of the cancel within a lease")

    # Children.

    def on_child(self, child):
        step, history = child.step, self.history
        self.require(self._happened(e.Claimed, step), 1, f"{step} began with no durable claim")
        if not history.tainted:
            self.flows.on_call(child.request)
            alone = not self._may_land(step) and self.ledger.fate(step) != "standing"
            self.require(alone, 2, f"{step} has two children at once")

    def on_recall(self, child, undo):
        history = self.history
        if undo is None:
            unwanted = self._given_up(child.step) or self._may_give_up
            self.require(unwanted, 4, f"the child of {child.step} is cancelled, though wanted")
        elif not history.tainted and history.holds_lease(history.clock.current.message):
            self._check_compensation(undo, first=undo.attempt == 1)

    def is_held_up(self, reason):
        records = self.history.state().steps.values()
        if reason.step_id is None and any(each.do and each.do.revoked for each in records):
            # Only its caller can close a session that was left behind a wall that is lost.
            return True
        children = self.children(reason.step_id) if reason.code is ReasonCode.LATE_REPORT else ()
        return super().is_held_up(reason) or any(not each.status.ended for each in children)

    def _may_rest(self, status):
        history = self.history
        if super()._may_rest(status) or history.rivals.keeps_waiting(history.run_id()):
            return True
        ops = history.state().active_ops()
        # A child that has ended owes its parent a message.
        return any(
            op.accepted and not child.state().header.status.ended
            for step, _, op in ops
            for child in self.children(step)
        )

    def at_rest(self, report):
        history, state = self.history, self.history.state()
        super().at_rest(report)
        left = history.rivals.left_waiting()
        self.require(not left, 8, f"the turn of {left} has come, and nothing wakes them")
        owed = [text for text in history.world.memory.messages if text.startswith(b'["call"')]
        self.require(not owed, 8, f"{owed} is owed for ever")
        for child in self.children():
            heard = state.step(child.step).child(child.generation)
            if child.status.settled:
                true = heard and heard.status is child.status
                self.require(true, 8, f"{child.step} never heard that its child is {child.status}")
            stopped = self.flows.is_stopped or state.header.abandoned
            awaited = state.op(child.step, DO).accepted and not (child.status.ended or stopped)
            if awaited and self._given_up(child.step):
                told = child.recall is not Recall.NONE
                self.require(told, 8, f"the cancel never reached the child of {child.step}")
            if report.status is Status.COMPENSATED:
                self._require_nothing_left(child)
        if history.parent and history.recall is not Recall.NONE and not report.status.settled:
            unwinds = state.header.unwinding or self._walls
            self.require(unwinds, 8, "the run goes on, though its parent has cancelled it")

    def _require_nothing_left(self, child):
        if child.by_hand:
            return
        for step in child.plan.index:
            if child.promises._has_effect(step) and not child.plan.declaration(step).child:
                fate = child.ledger.fate(step)
                gone = fate in ("absent", "undone")
                self.require(gone, 3, f"compensated, though {step} of {child.key} is {fate}")
        for each in child.promises.children():
            self._require_nothing_left(each)

    def uses_new_format(self):
        plan, events = self.plan, self.events
        used = plan.catalogue
        if plan.session:
            used = [each.name for each in events if isinstance(each, e.Added)]
        broke = any(getattr(each, "code", None) is ReasonCode.STEP_ERROR for each in events)
        accepts = any(plan.catalogue[name].accepts for name in used)
        new = broke or accepts or events[0].limit or events[0].parent
        return bool(new) or super().uses_new_format()


class _SessionChecks(LongChecks, GrowthChecks):
    pass


class _FunctionChecks(LongChecks, WorkflowChecks):
    pass


def checks_for(history):
    if history.plan.program:
        return _FunctionChecks(history)
    return (_SessionChecks if isinstance(history.plan, GrowingScript) else LongChecks)(history)
