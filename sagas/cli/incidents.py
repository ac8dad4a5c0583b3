"""`sagas incidents`: whatever can't move without a person, grouped by its cause."""

import click

from sagas.admin import incidents as found
from sagas.admin.advice import MEANINGS
from sagas.admin.cases import Case
from sagas.admin.formatting import moment
from sagas.admin.incidents import Incident
from sagas.cli import options, screen, views
from sagas.cli.target import Target
from sagas.reports.models import json_values


@options.command
@click.argument("incident_id", metavar="[ID]", required=False)
def incidents(target: Target, incident_id: str | None, as_json: bool) -> None:
    """List what needs a person, grouped by cause.

    That is parked runs by step, reason and error; requests for approval by step and role; and
    paused runs. With an ID, it shows that incident's evidence, and the commands that its runs
    would accept.
    """
    backend = target.directory._backend()
    if incident_id is None:
        every = found.incidents(backend)
        if as_json:
            screen.emit(json_values(every))
        else:
            _print_list(target, every)
    else:
        one = found.open_incident(backend, incident_id)
        if as_json:
            screen.emit(json_values(one))
        else:
            _print_one(target, one)


def _print_list(target: Target, every: found.Incidents) -> None:
    for incident in every.incidents:
        _print_summary(incident)
        for sample in incident.samples if incident.kind == "paused" else ():
            print_case(sample)
        screen.say()
    if every.unlisted:
        screen.note(f"Smaller incidents that are not listed: {every.unlisted:,}.")
    if every.unreadable:
        screen.note(f"These runs can't be read; see `sagas verify`: {', '.join(every.unreadable)}")
    for status, count in every.unread.items():
        screen.note(f"The newest {count:,} runs that are {status} were left out.")
    if every.incidents:
        screen.note(f"For evidence and actions: {target.invocation} incidents ID")
    elif not (every.unreadable or every.unread):
        screen.note(f"No run in namespace {target.namespace} is waiting for a person.")


def _print_summary(incident: Incident) -> None:
    size = views.count(incident.size, "run")
    if incident.paused and incident.kind != "paused":
        size += f", {incident.paused:,} paused"
    screen.say((incident.id, "bold"), f"  {incident.title}: {size}")
    rows = {
        "call": incident.call,
        "reason": incident.reason_code,
        "error": incident.error,
        "role": incident.role,
        "first expiry": incident.expires_at and moment(incident.expires_at),
        "first, last": f"{moment(incident.first_at)}, {moment(incident.last_at)}",
    }
    screen.fields([(label, text) for label, text in rows.items() if text], "  ")


def _print_one(target: Target, incident: found.OpenedIncident) -> None:
    _print_summary(incident)
    for line in (incident.traceback or "").splitlines():
        screen.say("  ", (line, "dim"))
    screen.say((f"{len(incident.samples)} of {views.count(incident.size, 'run')}:", "bold"))
    for sample in incident.samples:
        print_case(sample)
    screen.prose(incident.advice)
    for verb in incident.actions:
        words = f"{verb} --not-landed" if verb == "resolve" else verb
        command = f"{target.invocation} {words} --incident {incident.id} --dry-run"
        screen.say("  ", (command, "bold"), f"    # {MEANINGS[verb][1]}")


def print_case(case: Case) -> None:
    key = None if case.key is None else f"({case.key})"
    screen.say("  " + " ".join(filter(None, (case.run_id, key, case.call or case.step_id))))
    pause = case.pause
    rows = {
        "why": case.why,
        "child": case.child,
        "key": ", ".join(case.idempotency_keys),
        "args": None if case.args is None else screen.value(case.args),
        "may have landed": " to ".join(map(moment, case.window)),
        "role": case.role,
        "expires": case.expires_at and moment(case.expires_at),
        "paused": pause and f"by {pause.by} at {moment(pause.at)}: {pause.reason or 'no reason'}",
    }
    if given := [(label, text) for label, text in rows.items() if text]:
        screen.fields([*given, *views.no_undo(case.no_undo)], "    ")
    views.diff(case.diff, "    ")
