"""`Harness`: an application's sagas under test, with no server."""

import logging
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from typing import Any, ClassVar, Generic, Self, TypeVar, get_args

from sagas.api.app import Sagas
from sagas.api.backend import Backend
from sagas.api.client import RunFinder
from sagas.api.planner import Planner
from sagas.api.run import Run
from sagas.api.saga import Saga
from sagas.api.starting import Meta
from sagas.authoring.step import Step, StepFunction
from sagas.core.context import Duration, Rejected, to_milliseconds
from sagas.core.errors import InvalidInput
from sagas.reports.models import Report
from sagas.testing.driver import Driver, Scenario, Script
from sagas.testing.exploring import Explorer, describe
from sagas.testing.faults import (
    CallSelector,
    CrashPoint,
    FailPoint,
    Fault,
    InjectedCancel,
    InjectedFault,
)
from sagas.testing.sandbox import Sandbox
from sagas.testing.schedules import fire
from sagas.testing.signals import scripted
from sagas.testing.steps import require_override

In = TypeVar("In")
R = TypeVar("R")
Target = StepFunction[..., Any] | Saga[Any, Any]
# A mapping's keys are invariant, so a narrower type would refuse most dicts of steps.
Answers = Mapping[Any, object]

_TRACED_RUNS = 5


@dataclass(frozen=True)
class Case(Generic[R]):
    """One run of `Harness.explore`. `str(case)` gives its point and its trace.

    Attributes:
        point: What went wrong, in words, such as "stock.reserve crashes after its effect".
        report: The run's report, once it had ended or was waiting for a person.
        run: The run itself, to inspect or repair.
        children: The runs that it started, and those that they did, oldest first.
    """

    point: str
    report: Report[R] = field(repr=False)
    run: Run[R] = field(repr=False)
    children: list[Run[Any]] = field(repr=False)
    _trace: Callable[[], list[str]] = field(repr=False)

    @property
    def trace(self) -> list[str]:
        """The run's journal and its children's as lines of text, with each fault in its place."""
        return self._trace()

    def __str__(self) -> str:
        return "\n".join([f"case: {self.point}", *self.trace])


class Harness(RunFinder):
    """Runs your own step functions on the real engine, in memory, with no Redis and no worker.

    Inside `with Harness(shop):` the application itself uses the harness, so code that calls
    `saga.start` or `saga.start_on_commit` can be tested too. Leaving the block fails if a fault
    that you set never happened.

    Args:
        shop: The `Sagas` whose sagas are to be tested.
        max_steps: After how many steps and waits a workflow fails the test as endless.
    """

    _on_use: ClassVar[list[Callable[["Harness"], object]]] = []
    """How the pytest plugin learns which harnesses a test used."""

    def __init__(self, shop: Sagas, *, max_steps: int = 300) -> None:
        if not isinstance(shop, Sagas):
            raise InvalidInput(f"Harness takes a Sagas, not {shop!r:.80}.")
        if type(max_steps) is not int or max_steps < 1:
            raise InvalidInput(f"max_steps takes a count, 1 or more, not {max_steps!r:.80}.")
        self._shop, self._max_steps = shop, max_steps
        self._factories: dict[Any, Callable[..., Any]] = {}
        self._sandbox = Sandbox(shop, max_steps, self._factories)
        self._case: Case[Any] | None = None
        self._explored: set[Fault] = set()

    def crash(
        self,
        step: Target,
        *,
        when: CrashPoint = "after_effect",
        times: int | None = 1,
    ) -> None:
        """Kill the worker during the next calls of a step, an undo or a remedy.

        Args:
            step: A step, an undo or a remedy. `step.named(id)` selects one use of a step.
                A saga or a workflow selects the call that starts it as a child.
            when: "before_claim" is before the worker has recorded that it took the call,
                "before_effect" is just before the function runs, and "after_effect" is after it has
                run but before its outcome is stored.
            times: How many calls crash. `None` means all of them, and can't go with "before_claim".
        """
        _require_point(when, CrashPoint)
        if when == "before_claim" and times is None:
            raise InvalidInput(
                'a crash at "before_claim" uses up no attempt, so with times=None the run would '
                "never end. Give a count of times."
            )
        self._sandbox.faults.append(InjectedFault(self._target(step), when, None, times))

    def fail(
        self,
        step: Target,
        exception: Exception | type[Exception],
        *,
        times: int | None = 1,
        when: FailPoint = "before_effect",
    ) -> None:
        """Make the next calls of a step, an undo or a remedy raise an exception.

        Args:
            step: A step, an undo or a remedy. `step.named(id)` selects one use of a step.
                A saga or a workflow selects the call that starts it as a child.
            exception: An exception, or an exception class that needs no arguments.
            times: How many calls fail. `None` means all of them.
            when: "before_effect" raises instead of running the function, and "after_effect" raises
                after it has run. "before_calling" raises where it enters `ctx.calling()`.
                "reading" raises instead of running the step's `before` function.
        """
        kind = exception if isinstance(exception, type) else type(exception)
        if not issubclass(kind, Exception):
            raise InvalidInput(f"fail takes an exception, not {exception!r:.80}.")
        try:
            exception = exception() if isinstance(exception, type) else exception
        except TypeError:
            raise InvalidInput(
                f"{kind.__name__} needs arguments, so give fail an instance."
            ) from None
        _require_point(when, FailPoint)
        target = self._target(step)
        if isinstance(step, Saga):
            if when != "before_effect":
                raise InvalidInput(
                    "a child can fail as a whole only before it starts. Fail one of its steps."
                )
        elif when == "reading" and not (isinstance(step, Step) and step._definition.before):
            raise InvalidInput(f'"reading" needs a before function, which {step!r} lacks.')
        elif when == "before_calling" and not (
            step._action.settings.marks_call or step._action.function.signature.provided
        ):
            raise InvalidInput(f'"before_calling" needs marks_call=True, which {step!r} lacks.')
        self._sandbox.faults.append(InjectedFault(target, when, exception, times))

    def cancel_during(self, step: Step[..., Any], *, after: int = 0) -> None:
        """Cancel a run during its next call of a step. A child's step cancels the child.

        Args:
            step: A step. `step.named(id)` selects one use of it.
            after: How many times the step finds `ctx.cancelled` false first.
        """
        if not isinstance(step, Step):
            raise InvalidInput(f"cancel_during takes a step, not {step!r:.80}.")
        if type(after) is not int or after < 0:
            raise InvalidInput(f"after takes a count, 0 or more, not {after!r:.80}.")
        when = "check" if after else "before_effect"
        self._sandbox.faults.append(InjectedCancel(self._target(step), when, after))

    def override(self, factory: Callable[..., Any], replacement: Callable[..., Any]) -> None:
        """Have every `Provide(factory)` call another function, in all of this harness's runs.

        Args:
            factory: The function that was given to `Provide`.
            replacement: A function of `ctx`, or of nothing, such as `lambda: fake`.
        """
        require_override(self._shop._definitions.values(), factory, replacement)
        self._factories[factory] = replacement

    def run(
        self,
        saga: Saga[In, R] | Planner[In, R],
        input: In,
        *,
        proposal: object = None,
        signals: Mapping[str, object] | None = None,
        answers: Answers | None = None,
        meta: Meta | None = None,
        key: str | None = None,
        approve: bool = False,
    ) -> Report[R]:
        """Start a run, and return its report once it has ended or is waiting for a person.

        It also returns if the run waits for an answer that is not in `answers`. A probe is first
        polled for up to an hour. The run's children get the same signals, answers and approvals.

        Args:
            saga: A saga, a workflow or a planner of this harness's application.
            input: The run's input.
            proposal: The agent's proposal. A planner needs one, and a saga takes none.
            signals: A value for each signal's name. It is sent whenever the run waits for it.
                To answer only some waits, give a `Signal` or a list of them.
            answers: The late answer of each step, undo or remedy that returns `Accepted()`: its
                output, or a `Rejected`, or a function that takes the call's key and gives either.
            meta: The run's labels, as in `saga.start`.
            key: The start key, as in `saga.start`.
            approve: If true, every request for approval is granted.

        Raises:
            AssertionError: A workflow's function diverged, had a bug or never ended, or the run
                ended before the wait that a `Signal` is for.
        """
        script = self._script(saga, proposal, signals, answers, approve)
        driver = Driver(self._sandbox, self._start(saga, input, proposal, key, meta), script, None)
        with self._as_backend():
            driver.settle()
        report: Report[R] = driver.run.report()
        if report.status.ended:
            driver.sender.require_all_sent()
        return report

    def advance(self, duration: Duration) -> None:
        """Move the clock forward, and run everything that falls due meanwhile.

        Args:
            duration: Seconds or a timedelta.
        """
        with self._as_backend():
            self._sandbox.world.clock.sleep(to_milliseconds(duration, "advance", allow_zero=True))

    def tick(self, schedule: str) -> Run[Any] | None:
        """Move the clock to a schedule's next tick, and fire it. No tick fires otherwise.

        Args:
            schedule: The schedule's name.

        Returns:
            The run, which has gone as far as it can with no more time passing, or `None` if the
            tick was skipped.

        Raises:
            AssertionError: The schedule's `input` raised, or gave what the saga does not take.
        """
        declared = self._shop._schedules
        if not isinstance(schedule, str) or schedule not in declared:
            known = ", ".join(declared) or "none"
            raise InvalidInput(f"there is no schedule {schedule!r:.120}. The app has: {known}.")
        self._announce()
        with self._as_backend():
            outcome = fire(self._sandbox.world, self._sandbox.schedules, declared[schedule])
        if outcome.result == "failed":
            raise AssertionError(f'schedule "{schedule}" started no run: {outcome.why}')
        self.advance(0)
        return self.get(outcome.run_id) if outcome.result == "started" and outcome.run_id else None

    def explore(
        self,
        saga: Saga[In, R] | Planner[In, R],
        input: In,
        *,
        proposal: object = None,
        signals: Mapping[str, object] | None = None,
        answers: Answers | None = None,
        meta: Meta | None = None,
        reset: Callable[[], object] | None = None,
    ) -> Iterator[Case[R]]:
        """Run the saga once for each way that a call can crash or fail, and yield each `Case`.

        In the first case nothing goes wrong. Each approval is also denied once, and each signal
        withheld once. An undo, remedy or probe is explored on top of the first fault that leads to
        it. In a workflow, so is each `except`. The later passes of its loops are only rejected.
        Each answer comes early, twice, late, never and as a rejection. The calls of a child are
        explored too, and its parent is cancelled at each of them. A step that reads
        `ctx.cancelled` is cancelled at its first read, and at its last.

        Args:
            saga: A saga, a workflow or a planner of this harness's application.
            input: The run's input.
            proposal: The agent's proposal. A planner needs one, and a saga takes none.
            signals: A value for each signal's name. It is sent whenever the run waits for it.
                To answer only some waits, give a `Signal` or a list of them.
            answers: The late answer of each step, undo or remedy that returns `Accepted()`: its
                output, or a `Rejected`, or a function that takes the call's key and gives either.
            meta: The run's labels, as in `saga.start`.
            reset: Called before each case, to reset your fake providers.

        Raises:
            AssertionError: In some case, a workflow's function diverged, had a bug or never ended,
                or a call was accepted that neither `answers` nor its probe can end.
        """
        script = self._script(saga, proposal, signals, answers, True)
        home, explorer = self._sandbox, Explorer(script.signals)
        try:
            while explorer.agenda:
                scenario = explorer.agenda.popleft()
                faults = [each for each in scenario if isinstance(each, Fault)] + home.faults
                sandbox = Sandbox(self._shop, self._max_steps, self._factories, faults)
                self._sandbox = sandbox
                if reset:
                    reset()
                run = self._start(saga, input, proposal, None, meta)
                driver = Driver(sandbox, run, script, scenario)
                self._case = case = self._play(driver, scenario)
                self._explored.update(fault for fault in home.faults if sandbox.fired[fault])
                yield case
                explorer.learn(scenario, driver)
            self._case = None
        finally:
            self._sandbox = home

    def __enter__(self) -> Self:
        self._announce()
        self._shop._stand_ins.append(self._backend)
        return self

    def __exit__(self, kind: object, *_: object) -> None:
        self._shop._stand_ins.remove(self._backend)
        if kind is None:
            self._require_faults_fired()

    def _require_faults_fired(self) -> None:
        for fault in self._sandbox.faults:
            if not self._sandbox.fired[fault] and fault not in self._explored:
                raise AssertionError(f'"{fault}" never happened: no run reached that call.')

    def _backend(self) -> Backend:
        return self._sandbox.backend()

    def _announce(self) -> None:
        for listener in self._on_use:
            listener(self)

    def _script(
        self,
        owner: Saga[In, R] | Planner[In, R],
        proposal: object,
        signals: Mapping[str, object] | None,
        answers: Answers | None,
        approve: bool,
    ) -> Script:
        """Refuse what can't be run."""
        self._require_own(owner)
        if isinstance(owner, Planner) == (proposal is None):
            raise InvalidInput("a planner needs a proposal, and a saga takes none.")
        if not isinstance(signals, Mapping | None):
            raise InvalidInput(f"signals takes a value for each name, not {signals!r:.80}.")
        document = owner._blueprint.document if isinstance(owner, Saga) else None
        # Any saga of the app may turn out to be a workflow's child.
        known = {name: None for each in self._shop._blueprints.values() for name in each.signals}
        for name, given in (signals or {}).items():
            scripted(given)
            if document and document.workflow and name not in known:
                own = ", ".join(document.signals) or "none"
                raise InvalidInput(f"{owner!r} takes no signal {name!r:.120}. It takes: {own}.")
        if not isinstance(answers, Mapping | None):
            raise InvalidInput(f"answers takes an answer for each step, not {answers!r:.80}.")
        for step, answer in (answers or {}).items():
            if not (isinstance(step, StepFunction) and step._action.settings.policy.accepts):
                raise InvalidInput(
                    "each key of answers is a step, an undo or a remedy that has accepts=, and "
                    f"{step!r:.80} is not."
                )
            if isinstance(answer, BaseException) and not isinstance(answer, Rejected):
                raise InvalidInput(f"an answer is an output or a Rejected, not {answer!r:.80}.")
        targets = {self._target(step): answer for step, answer in (answers or {}).items()}
        return Script(signals or {}, targets, approve)

    def _require_own(self, owner: object) -> None:
        if getattr(getattr(owner, "_backend", None), "__self__", None) is not self._shop:
            raise InvalidInput(f"{owner!r:.80} is not a saga of this harness's application.")

    def _start(
        self,
        owner: Saga[In, R] | Planner[In, R],
        input: In,
        proposal: object,
        key: str | None,
        meta: Meta | None,
    ) -> Run[R]:
        self._announce()
        self._case = None
        with self._as_backend():
            if isinstance(owner, Planner):
                return owner.start(proposal, input, key=key, meta=meta)
            return owner.start(input, key=key, meta=meta)

    def _play(self, driver: Driver, scenario: Scenario) -> Case[Any]:
        sandbox, run, log = driver.sandbox, driver.run, logging.getLogger("sagas")

        def case() -> Case[Any]:
            children = [sandbox.run(each) for each in sandbox.descendants(run.id)]
            trace = partial(sandbox.family_trace, run)
            return Case(describe(scenario, driver.sender), run.report(), run, children, trace)

        log.addFilter(sandbox.is_news)
        try:
            with self._as_backend():
                driver.settle()
            if not (scenario or sandbox.faults) and run.summary().status.ended:
                driver.sender.require_all_sent()
        except AssertionError as error:
            self._case = case()
            raise AssertionError(f"when {self._case.point}: {error}") from None
        finally:
            log.removeFilter(sandbox.is_news)
        return case()

    @contextmanager
    def _as_backend(self) -> Iterator[None]:
        """Point the application at the harness, so that no step can reach the real store."""
        self._shop._stand_ins.append(self._backend)
        try:
            yield
        finally:
            self._shop._stand_ins.remove(self._backend)

    def _target(self, step: object) -> CallSelector:
        if isinstance(step, Saga):
            self._require_own(step)
            child = step._own.newest
            return CallSelector(child.as_child.name, None, f"the start of child {child.name}")
        if not isinstance(step, StepFunction):
            raise InvalidInput(
                f"crash and fail take a step, an undo, a remedy or a saga, not {step!r:.80}."
            )
        if self._shop._definitions.get(step._definition.name) is not step._definition:
            raise InvalidInput(f'step "{step._definition.name}" is not in this catalogue.')
        return CallSelector.of_function(step)

    def _trace_text(self) -> str:
        """The trace of the current case, or else those of the newest runs."""
        if self._case:
            return str(self._case)
        runs = reversed(list(self.runs())[:_TRACED_RUNS])
        return "\n\n".join("\n".join([repr(run), *self._sandbox.trace(run)]) for run in runs)


def _require_point(when: object, points: Any) -> None:
    if when not in get_args(points):
        raise InvalidInput(f"when takes one of {', '.join(get_args(points))}; not {when!r:.80}.")
