"""Finds runs, explains them, and prepares them for a person's decision."""

from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from typing import Any, NamedTuple

from sagas.api import listing
from sagas.api.backend import Backend
from sagas.api.client import RunFinder
from sagas.api.decisions import DecisionOptions, signal_names
from sagas.api.run import Run
from sagas.core.decide.operator import target_of_resolve
from sagas.core.errors import NotFound
from sagas.core.filters import Filter
from sagas.core.ids import call_name
from sagas.engine.snapshot import Snapshot
from sagas.reports.explain import explain
from sagas.reports.explain.suggestions import Line
from sagas.reports.models import Action, Report, Summary


class RunFilters(NamedTuple):
    """The filters that a person gave."""

    given: listing.Filters
    stalled: bool

    @property
    def narrows(self) -> bool:
        """Whether any is more than `before`, which only turns the page."""
        return self.stalled or bool(self.given.keys() - {"before"})

    def filter(self, backend: Backend) -> Filter:
        return listing.make_filter(backend, self.given, stalled=self.stalled)


class RunList(NamedTuple):
    runs: list[Summary]
    next: str | None
    """Give this as `before` to list the older runs that match."""
    lacks_archive: bool
    """More matches may be in an archive that was not given."""


def list_runs(directory: RunFinder, filters: RunFilters, limit: int | None) -> RunList:
    """The newest `limit` runs that match, or all of them."""
    backend = directory._backend()
    wanted = filters.filter(backend)
    lacks = listing.lacks_archive(backend, wanted)
    matches = listing.summaries(backend, wanted, limit + 1 if limit else listing.PAGE)
    found = list(islice(matches, limit + 1 if limit else None))
    shown = found[:limit]
    return RunList(shown, shown[-1].run_id if len(found) > len(shown) else None, lacks)


def every_run(directory: RunFinder) -> Iterator[Run[Any]]:
    """A handle on each run. It reads none of them, so a damaged one can't hide the rest."""
    backend = directory._backend()
    return (Run(backend, run_id, None) for run_id in listing.run_ids(backend))


def lacks_archive(directory: RunFinder) -> bool:
    """Whether some runs may be in an archive that `directory` was not given."""
    return listing.lacks_archive(directory._backend(), Filter())


def find_run(directory: RunFinder, name: str) -> Run[Any] | None:
    """The run with this id or start key. The id comes first, so that no key can hide a run."""
    with suppress(NotFound):
        return directory.get(name)
    return directory.find(key=name)


def explanation(run: Run[Any]) -> list[Line]:
    """`run.why()`, with its commands told apart from its prose."""
    return explain(run._rehearsal()).lines()


def for_decision(run: Run[Any], *, dry_run: bool, typed: bool = True) -> Run[Any]:
    """A handle to decide through.

    In a dry run, a decision returns the report that it would lead to, and records nothing.
    Unless `typed`, a report's result stays JSON, so no secret in it is decrypted.
    """
    return (Run if typed else _UntypedRun)(run._backend, run.id, run.key, rehearse=dry_run)


class _UntypedRun(Run[Any]):
    def _report(self, snapshot: Snapshot) -> Report[Any]:
        return self._backend.read(snapshot).report()


def send_signal(
    run: Run[Any],
    name: str,
    value: Any,
    key: str | None,
    signed: DecisionOptions,
    about: str | None = None,
) -> Report[Any]:
    """As `run.signal`, but `value` is JSON, and is converted to the signal's type."""
    return run._signal(name, value, key, signed, from_json=True, about=about)


def signal_action(run: Run[Any], name: str) -> Action | None:
    """The action that sends this signal, if the run has the signal and would accept it."""
    rehearsal = run._rehearsal()
    known = name in signal_names(run._backend, rehearsal.reading.state.plan)
    return rehearsal.offer("signal", name=name) if known else None


def call_to_resolve(run: Run[Any], step_id: str) -> str:
    """The name of the call that a `resolve` of this step speaks of. It may be the step's undo."""
    engine = run._backend.engine
    state = engine.insist(lambda: engine.load(run.id, [step_id])).state
    return call_name(step_id, target_of_resolve(state, step_id)[0])
