"""`stats`: a namespace in figures."""

from collections.abc import Iterator, Mapping

import msgspec

from sagas.admin import stats as figures
from sagas.cli import options, screen, views
from sagas.cli.target import Target


@options.command
def stats(target: Target, as_json: bool) -> None:
    """Count the runs, and show what waits and for how long."""
    seen = figures.stats(target.directory._backend())
    if as_json:
        screen.emit(msgspec.to_builtins(seen))
        return
    runs = [(views.state(status), f"{count:,}") for status, count in seen.runs.items() if count]
    if runs:
        screen.table(("STATUS", "RUNS IN REDIS"), runs)
    else:
        screen.say(f"Redis has no runs in namespace {seen.namespace}.")
    screen.say()
    screen.fields(list(_present(seen)))
    screen.say()
    screen.say(("In all:", "bold"))
    screen.fields(list(_past(seen.totals)), "  ")


def _present(seen: figures.Stats) -> Iterator[tuple[str, screen.Cell]]:
    parked, silence = seen.oldest_parked, seen.keeper_silence_seconds
    yield "pending approvals", f"{seen.pending_approvals:,}"
    yield "oldest parked run", f"{parked.run_id}, for {_span(parked.seconds)}" if parked else "none"
    for name, queue in seen.queues.items():
        yield "queue", f"{name}: {_waiting(queue.messages, queue.wait_seconds)}"
    yield "unsent messages", _waiting(seen.unsent.messages, seen.unsent.wait_seconds)
    yield "workers", f"{seen.workers:,}"
    yield "keeper lag", _span(seen.keeper_lag_seconds)
    yield "keeper last seen", "never" if silence is None else f"{_span(silence)} ago"
    if seen.archive_backlog is not None:
        yield "archive", f"{views.count(seen.archive_backlog, 'run')} to copy"
    if (outbox := seen.outbox) and outbox.error:
        yield "outbox", (outbox.error, "bold red")
    elif outbox:
        waiting = _waiting(outbox.waiting or 0, outbox.wait_seconds or 0)
        yield "outbox", f"{waiting}; {views.count(outbox.conflicts or 0, 'conflict')}"


def _past(totals: figures.Totals) -> Iterator[tuple[str, screen.Cell]]:
    yield "ended", _split(totals.ended)
    yield "parked", _split(totals.parked)
    yield "unknown outcomes", f"{totals.unknown_outcomes:,}"
    yield "compensations", _split(totals.compensations)
    yield "failed compensations", _split(totals.failed_compensations)


def _split(counts: Mapping[str, int]) -> str:
    parts = ", ".join(f"{name} {count:,}" for name, count in counts.items() if count)
    return f"{sum(counts.values()):,} ({parts})" if parts else "0"


def _waiting(count: int, seconds: float) -> str:
    return f"{count:,} waiting, the oldest for {_span(seconds)}" if count else "none waiting"


def _span(seconds: float) -> str:
    for unit, size in (("days", 86_400), ("h", 3_600), ("min", 60)):
        if seconds >= 2 * size:
            return f"{seconds // size:,.0f} {unit}"
    return f"{seconds:.1f} s"
