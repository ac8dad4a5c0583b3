"""The experiments in which another call's effect stands, which a call must not take for its own.

A probe, an undo or a key that goes by anything but `ctx.key` passes every test of one call alone.
"""

from sagas.core.enums import DO
from sagas.testing.proving.calls import same
from sagas.testing.proving.experiments import REMEDY, UNDO, Experiments
from sagas.testing.proving.observations import parts
from sagas.testing.proving.subject import CannotGoOn
from sagas.testing.proving.trials import Trial

_CLAIM = "same_args"
_AFTER = "After another call with the same arguments,"
_WAY_OUT = "Go by ctx.key. If no two calls can have the same arguments, set unique_args."


def other_arguments(experiments: Experiments, first: Trial) -> None:
    """With new arguments: in another run, and as another step of the first call's run."""
    subject, policy = experiments.subject, experiments.subject.policy(DO)
    for run_of, where in ((None, "In another run"), (first, "Later in the same run")):
        with Trial(subject, run_of=run_of) as trial:
            experiments.ready(trial, DO)
            if policy.probe:
                experiments.probe_too_early(trial, DO, trial.start)
            if policy.idempotent and not experiments.takes_effect(trial):
                said = (
                    f"{where}, a call with a new key returned and changed nothing. Either the "
                    "step does not send ctx.key, or args gives arguments that have been used."
                )
                experiments.notes.broken("idempotent", said)
                raise CannotGoOn("A later call took no effect.")


def undo_out_of_turn(experiments: Experiments) -> None:
    """Runs overlap, so a step is often undone while a newer call's effect stands."""
    with Trial(experiments.subject) as older:
        if not experiments.ready(older, UNDO):
            return
        alone = older.look()
        with Trial(experiments.subject) as newer:
            experiments.ready(newer, UNDO)
            both, newer.trusts_undo = older.look(), True
            if not experiments.insist(older, UNDO).returned:
                return
            now = older.look_until(UNDO, lambda seen: seen != both)
            own, other = parts(alone) - parts(older.start), parts(both) - parts(alone)
            # A count, or a value that the newer call has overwritten, shows neither call's part.
            spared_its_own = own != other and own <= parts(both) and now in (alone, both)
            if spared_its_own or (other and now == older.start):
                change = experiments.subject.difference(both, now) or "nothing"
                said = f"Asked to undo the older of two calls, it changed this: {change}."
                experiments.notes.broken("undo", said)
            else:
                older.trusts_undo = True


def same_arguments(experiments: Experiments) -> None:
    subject, notes = experiments.subject, experiments.notes
    with Trial(subject) as first:
        experiments.ready(first, DO)
        if not experiments.takes_effect(first):
            raise CannotGoOn("A later call took no effect.")
        if fault := _unmade_call(experiments, first) or _second_call(experiments, first):
            notes.broken(_CLAIM, f"{_AFTER} {fault}. {_WAY_OUT}")
        else:
            # A second call that can't be undone has changed what the first started from.
            first.trusts_undo = True


def _unmade_call(experiments: Experiments, first: Trial) -> str | None:
    """As when the second call's worker dies before it has begun."""
    subject = experiments.subject
    with Trial(subject, args_of=first) as second:
        if not experiments.ready(second, DO, may_be_refused=True):
            return None
        if subject.policy(DO).probe and second.probe(DO).returned:
            return "the probe said yes to a call that was never made"
        if experiments.undoes_when_unknown(second):
            experiments.insist(second, UNDO)
            if (seen := second.look()) != second.start:
                change = subject.difference(second.start, seen)
                return f"the undo of a call that was never made changed this: {change}"
    return None


def _second_call(experiments: Experiments, first: Trial) -> str | None:
    subject, notes = experiments.subject, experiments.notes
    with Trial(subject, args_of=first) as second:
        if not experiments.ready(second, DO, may_be_refused=True):
            notes.held(_CLAIM, "The before function refused a second call with the same arguments.")
            return None
        answer = experiments.insist(second, DO)
        if not answer.returned:
            notes.held(_CLAIM, f"A second call with the same arguments raised {answer.error}.")
            return None
        changed = second.look_for_change(DO, second.start) != second.start
        if UNDO in experiments.operations and second.can_call(UNDO):
            undone = experiments.insist(second, UNDO)
            seen = second.look_until(UNDO, lambda seen: seen == second.start or not undone.returned)
            if undone.returned and seen != second.start:
                change = subject.difference(second.start, seen)
                return f"a call and its undo left this change: {change}"
        elif not changed:
            # It made nothing, so there is nothing to remedy.
            second.forget(DO)
            is_theirs = len(subject.outputs) > 1 and any(
                same(answer.output, o) for o in first.outputs
            )
            if is_theirs and REMEDY in experiments.operations:
                theirs = subject.show(answer.output)
                return f"a call changed nothing, and returned that one's {theirs} for its remedy"
            why = (
                "A second call with the same arguments changed nothing. That is right if the step "
                "sets a state, and wrong if each call should add something."
            )
            notes.untested(_CLAIM, why)
            return None
    notes.held(_CLAIM, "A second call with the same arguments left the first one's effect alone.")
    return None
