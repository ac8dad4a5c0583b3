"""`retry`, `probe`, `cancel` and `resume` for all the runs that match some filters."""

from collections import Counter
from collections.abc import Callable
from itertools import islice
from typing import get_args

import click

from sagas import (
    ReasonCode,
    Refused,
    Status,
    StoreUnavailable,
)
from sagas.admin.bulk import STEP_VERBS, BulkDecision, BulkOutcome, BulkResult, Verb
from sagas.admin.runs import RunFilters
from sagas.api.decisions import DecisionOptions
from sagas.cli import options, screen, views
from sagas.cli.target import Target
from sagas.reports.models import Summary

_SHOWN = 20
_HEADINGS = {"refused": "Refused", "changed": "Changed meanwhile", "skipped": "Skipped"}
_limit = click.option(
    "--limit",
    type=click.IntRange(1, 10**9),
    metavar="N",
    help="With filters, act only on the newest N runs that match.",
)
_yes = click.option("--yes", is_flag=True, help="With filters, don't ask for confirmation.")


def many_runs(function: Callable[..., None]) -> Callable[..., None]:
    """Add the options of a decision that can be made for many runs."""
    return options.run_filters(_limit(_yes(function)))


def require_single(picked: RunFilters, limit: int | None) -> None:
    if picked.given or picked.stalled or limit:
        raise click.UsageError("give a RUN or filters, not both.")


def decide_many(
    target: Target,
    verb: Verb,
    picked: RunFilters,
    signed: DecisionOptions,
    *,
    limit: int | None,
    yes: bool,
    dry_run: bool,
    as_json: bool,
) -> None:
    """List the matching runs, ask on a terminal, decide for each, and print the results."""
    _require_intent(verb, picked, signed)
    backend = target.directory._backend()
    work = BulkDecision(backend, verb, picked.filter(backend), signed, rehearse=dry_run)
    # The list is whole before the first decision, so a run that parks again is not met twice.
    matches = list(islice(work.matches(), limit))
    asks = screen.can_ask() and not (yes or dry_run or as_json)
    question = f"{verb.capitalize()} {views.count(len(matches), 'run')}?"
    if asks and matches and not click.confirm(question):
        raise Refused("nothing was recorded.")
    results, reached, stopped = _work_through(work, verb, matches)
    counts = Counter(result.verdict for result in results)
    if as_json:
        screen.emit(
            {
                "dry_run": dry_run,
                "matched": len(matches),
                **{verdict: counts[verdict] for verdict in get_args(BulkOutcome)},
                "left": len(matches) - reached,
                "stopped": stopped,
                "results": [result._asdict() for result in results],
            }
        )
    elif matches:
        _print_results(verb, len(matches), results, dry_run)
        if stopped:
            screen.note(
                f"Stopped with {views.count(len(matches) - reached, 'run')} left: {stopped}"
            )
    else:
        screen.note(f"No runs to {verb} match in namespace {target.namespace}.")
    if stopped or counts["refused"] or counts["changed"]:
        raise click.exceptions.Exit(1)


def _require_intent(verb: Verb, picked: RunFilters, signed: DecisionOptions) -> None:
    """Refuse arguments that would act on more runs than the person meant, or on none."""
    if not picked.narrows:
        example = Status.PAUSED if verb == "resume" else Status.NEEDS_HUMAN
        raise click.UsageError(
            f"name a RUN, or give a filter such as --status {example} to {verb} many."
        )
    if signed.get("if_version") is not None:
        raise click.UsageError("--if-version is for one RUN, not for filters.")
    reason = signed.get("reason")
    if reason in tuple(ReasonCode) and "reason_code" not in picked.given:
        raise click.UsageError(
            f"--reason is a note for the journal, not a filter. Give --reason-code {reason}."
        )
    status = picked.given.get("status")
    if status and Status(status).ended:
        raise click.UsageError(f"a run that is {status} has ended, so there is nothing to {verb}.")


def _work_through(
    work: BulkDecision, verb: Verb, matches: list[Summary]
) -> tuple[list[BulkResult], int, str | None]:
    """Decide for each run. Returns the results, how many runs it reached, and why it stopped."""
    results: list[BulkResult] = []
    reached = 0
    try:
        with screen.progress(verb, len(matches)) as advance:
            for match in matches:
                for result in work.decide(match):
                    results.append(result)
                reached += 1
                advance()
    except (StoreUnavailable, KeyboardInterrupt) as error:
        cause = str(error) or "interrupted."
        if reached < len(matches):
            cause += f" The decision for run {matches[reached].run_id} may have been recorded."
        return results, reached, cause
    return results, reached, None


def _print_results(verb: Verb, matched: int, results: list[BulkResult], dry_run: bool) -> None:
    groups = {
        verdict: [result for result in results if result.verdict == verdict]
        for verdict in get_args(BulkOutcome)
    }
    for verdict, group in groups.items():
        if group and (dry_run or verdict != "done"):
            screen.say((_HEADINGS.get(verdict, f"Would {verb}") + ":", "bold"))
            for result in group[:_SHOWN]:
                key = None if result.key is None else f"({result.key})"
                names = " ".join(filter(None, (result.run_id, key, result.step_id)))
                screen.say(f"  {names}: {result.message}" if result.message else f"  {names}")
            if len(group) > _SHOWN:
                screen.say(f"  and {len(group) - _SHOWN:,} more; --json lists all.")
    done = views.count(len(groups["done"]), "call" if verb in STEP_VERBS else "run")
    screen.say(
        f"{'Dry run, not recorded' if dry_run else 'Recorded'}: {verb} {done}. "
        f"{views.count(matched, 'run')} matched; {len(groups['refused']):,} refused, "
        f"{len(groups['changed']):,} changed meanwhile, {len(groups['skipped']):,} skipped."
    )
