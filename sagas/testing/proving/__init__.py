"""`prove`: tests what a step declares, by calling it against a sandbox."""

import inspect
import logging
from collections.abc import Awaitable, Callable, Mapping
from typing import Any

from sagas.api.waiting import seconds
from sagas.authoring.definition import Definition
from sagas.authoring.step import Step, StepFunction
from sagas.core.context import Duration
from sagas.core.enums import DO
from sagas.core.errors import InvalidInput
from sagas.testing.proving import other_calls
from sagas.testing.proving.experiments import UNDO, Experiments
from sagas.testing.proving.lost_replies import LostReplies
from sagas.testing.proving.proof import Notes, Proof
from sagas.testing.proving.subject import CannotGoOn, Subject
from sagas.testing.proving.trials import Trial
from sagas.testing.proxy import Proxy
from sagas.testing.steps import require_override

log = logging.getLogger("sagas")

Arguments = Callable[[], Mapping[str, Any] | Awaitable[Mapping[str, Any]]]


def prove(
    step: Step[..., Any],
    *,
    args: Arguments,
    observe: Callable[..., object],
    proxy: Proxy | None = None,
    rejected: Arguments | None = None,
    unique_args: bool = False,
    patience: Duration | None = None,
    override: Mapping[Any, Callable[..., Any]] | None = None,
    meta: Mapping[str, str] | None = None,
) -> Proof:
    """Test each claim that a step makes, by experiment. **This makes real effects.**

    It calls the step and its undo, remedy, probes and `before` function many times, and asks for no
    approval. So point their client at a sandbox or a mock that nobody else is changing. Afterwards
    it undoes or remedies what it can, and lists the rest.

    Args:
        step: The step. It needs no app, store or worker.
        args: A function that returns the step's arguments as a dict, new ones each time. It may
            first make what they refer to, such as a customer.
        observe: A function that returns what the provider holds, as plain data. It takes any of the
            step's arguments by name. It must show a second effect as well as a first, and leave out
            what an undo is not meant to restore, such as a log.
        proxy: A `Proxy` that the step's client is pointed at. With it, replies are also lost,
            requests delayed and connections refused.
        rejected: Like `args`, but for a call that the provider refuses, such as a declined card.
        unique_args: No two calls of the step can ever have the same arguments, as when one is an id
            that is made for each run. Two such calls are then not tried.
        patience: For how long the proxy may withhold a reply, to see what the client does when it
            times out. By default, until the step's own timeout. With 0, that is not tried.
        override: For each factory of a `Provide`, a function to call in its place.
        meta: The labels that the functions see as `ctx.meta`.

    Returns:
        A finding for each claim. A broken claim raises nothing, so check `ok`.

    Raises:
        InvalidInput: An argument is not valid. Nothing was called.
        InvalidPlan: The step's declaration is not complete.
    """
    definition = _definition_of(step)
    for name, given in (("args", args), ("rejected", rejected or args)):
        if not callable(given):
            raise InvalidInput(
                f"{name} takes a function, so that each experiment gets new arguments. "
                f"Write {name}=lambda: {{...}}."
            )
    if not isinstance(proxy, Proxy | None):
        raise InvalidInput(f"proxy takes a sagas.testing.Proxy, not a {type(proxy).__name__}.")
    observed, factories = _observed_args(definition, observe), dict(override or {})
    for factory, replacement in factories.items():
        require_override([definition], factory, replacement)
    longest = seconds(patience, "patience")
    subject = Subject(definition, args, observe, observed, factories, meta or {}, proxy)
    notes = Notes()
    experiments = Experiments(subject, notes)
    experiments.list_claims(has_proxy=proxy is not None, unique_args=unique_args)
    log.warning('Proving step "%s", with real calls that have real effects.', definition.name)
    try:
        _experiment(experiments, rejected, unique_args, longest)
    except CannotGoOn as problem:
        cause = proxy._unreachable if proxy else None
        notes.problems.append(f"{problem} {cause}" if cause else str(problem))
    except BaseException:
        for each in subject.left:
            log.warning("Left at the provider: %s", each)
        raise
    return Proof(definition.name, notes.findings, notes.problems, subject.left, subject.calls)


def _experiment(
    experiments: Experiments, rejected: Arguments | None, unique_args: bool, patience: float
) -> None:
    findings, proxy = experiments.notes.findings, experiments.subject.proxy
    # The first effect stands throughout, which shows up an undo that takes back more than its own.
    with Trial(experiments.subject) as first:
        experiments.require_steady(first)
        if experiments.is_readonly:
            experiments.read_only(first)
            return
        experiments.ready(first, DO)
        experiments.plain_call(first, DO)
        # The undo is tested before any clean-up relies on it.
        others = experiments.operations[1:]
        working = [DO, *(each for each in others if experiments.compensation(each, first))]
        if experiments.undoes_when_unknown(first):
            experiments.undo_when_unknown()
        other_calls.other_arguments(experiments, first)
        # What is broken for one call would only be found broken again.
        if UNDO in working and not experiments.notes.any_broken:
            other_calls.undo_out_of_turn(experiments)
        if "same_args" in findings and not unique_args and not experiments.notes.any_broken:
            other_calls.same_arguments(experiments)
        if rejected:
            experiments.rejection(rejected, has_proxy=proxy is not None)
        if proxy:
            for operation in working:
                LostReplies(experiments, proxy, operation).run(patience)
        first.trusts_undo = not experiments.notes.any_broken


def _definition_of(step: object) -> Definition:
    if isinstance(step, StepFunction) and not isinstance(step, Step):
        raise InvalidInput(f"prove takes a step, and proves {step._label} with it.")
    if not isinstance(step, Step):
        raise InvalidInput(f"prove takes a step, not a {type(step).__name__}.")
    step._definition.require_complete()
    return step._definition


def _observed_args(definition: Definition, observe: object) -> list[str]:
    """The names of the step's arguments that `observe` takes."""
    if not callable(observe):
        raise InvalidInput("observe takes a function that reads the provider, not what it read.")
    try:
        parameters = list(inspect.signature(observe).parameters.values())
    except ValueError:
        # Some built-in functions have no signature.
        return []
    if any(each.kind is each.VAR_KEYWORD for each in parameters):
        return list(definition.parameters)
    named = [each for each in parameters if each.kind is not each.VAR_POSITIONAL]
    for each in named:
        if each.name not in definition.parameters and each.default is each.empty:
            raise InvalidInput(
                f'observe takes "{each.name}", which step "{definition.name}" does not have. '
                f"It may take: {', '.join(definition.parameters) or 'nothing'}."
            )
    return [each.name for each in named if each.name in definition.parameters]
