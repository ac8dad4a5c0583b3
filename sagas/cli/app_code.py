"""The commands that need the app's code: `start`, `plan`, `catalogue` and `check-deploy`."""

import math
from typing import Any

import click

from sagas import (
    InvalidInput,
    Status,
)
from sagas.admin import catalogue as definitions
from sagas.admin import deploys
from sagas.admin.formatting import duration
from sagas.admin.recovery import WAYS
from sagas.api import waiting
from sagas.api.decisions import login_name
from sagas.cli import files, options, screen, views
from sagas.cli.target import Target


def _seconds(ctx: click.Context, option: click.Parameter, value: float | None) -> float | None:
    """Check --wait before the run starts, since afterwards it is too late to refuse."""
    if value is not None and value != math.inf:
        try:
            waiting.seconds(value)
        except InvalidInput:
            raise click.BadParameter(f"{value:g} is not a number of seconds to wait.") from None
    return value


@options.command
@click.argument("saga")
@click.option(
    "--input",
    "path",
    metavar="FILE",
    required=True,
    help="A JSON file with the run's input, or - for standard input.",
)
@click.option("--plan", metavar="FILE", help="An agent's proposal, if SAGA is a planner.")
@click.option(
    "--key",
    metavar="KEY",
    help="A start key: starting again with it, and the same input, gives the same run.",
)
@options.meta("A label for the run, which its steps can read and lists can filter by.")
@click.option(
    "--wait",
    type=float,
    is_flag=False,
    flag_value=math.inf,
    callback=_seconds,
    metavar="[SECONDS]",
    help="Wait until the run ends or needs a person. Exit 0 only if it completed.",
)
@options.by
@options.reason
@options.dry_run
def start(
    target: Target,
    saga: str,
    path: str,
    plan: str | None,
    key: str | None,
    meta: dict[str, str] | None,
    wait: float | None,
    by: str | None,
    reason: str | None,
    dry_run: bool,
    as_json: bool,
) -> None:
    """Start a run of a saga, a workflow or a planner. Needs -A.

    It prints the run's id.
    """
    if dry_run and wait is not None:
        raise click.UsageError("a dry run starts nothing, so there is nothing to --wait for.")
    if plan == path == "-":
        raise click.UsageError("only one of the two files can be standard input.")
    shop, value, by = target.shop, files.read_json(path), login_name() if by is None else by
    proposal = None if plan is None else files.read_bytes(plan)
    launch = definitions.prepare_start(
        shop, saga, proposal, value, key=key, by=by, reason=reason, meta=meta
    )
    if dry_run:
        earlier = launch.existing_run_id()
        if as_json:
            screen.emit({"run_id": earlier, "key": key, "saga": saga, "dry_run": True})
        else:
            would = f"give run {earlier} again" if earlier else f"start a run of {saga}"
            screen.say(f"Dry run: the input is valid, and would {would}.")
        return
    run = launch.start()
    if not as_json:
        screen.say(run.id)
    if wait is None:
        if as_json:
            screen.emit({**run.report().as_dict(), "dry_run": False})
        return
    report = run.wait(None if wait == math.inf else wait)
    if as_json:
        screen.emit({**report.as_dict(), "dry_run": False})
    elif report.status is Status.COMPLETED:
        screen.fields(views.outcome(report))
    else:
        views.explanation(target, run)
    if report.status is not Status.COMPLETED:
        raise click.exceptions.Exit(1)


@click.group()
def plan() -> None:
    """Check an agent's proposal for a planner. Needs -A."""


@options.command
@click.argument("planner")
@click.argument("proposal", metavar="FILE")
@click.option(
    "--input",
    "path",
    metavar="FILE",
    required=True,
    help="A JSON file with the planner's input, or - for standard input.",
)
def check(target: Target, planner: str, proposal: str, path: str, as_json: bool) -> None:
    """Review the proposal in FILE, without starting a run.

    It exits 1 unless PLANNER would accept the proposal.
    """
    if proposal == path == "-":
        raise click.UsageError("only one of the two files can be standard input.")
    shop, value = target.shop, files.read_json(path)
    review = definitions.review(shop, planner, files.read_bytes(proposal), value)
    if as_json:
        screen.emit(review.as_dict())
    else:
        views.review(review)
        views.impact(
            "It would run:" if review.accepted else "The steps that could be understood:",
            review.impact.follows,
        )
    if not review.accepted:
        raise click.exceptions.Exit(1)


@options.command
@click.argument("planner")
@click.option(
    "--input",
    "path",
    metavar="FILE",
    help="A JSON file with the input that the proposal is for, or - for standard input.",
)
def schema(target: Target, planner: str, path: str | None, as_json: bool) -> None:
    """Print the JSON Schema that a proposal must fit."""
    value = ... if path is None else files.read_json(path)
    screen.emit(definitions.schema(target.shop, planner, value))


plan.add_command(check)
plan.add_command(schema)


@options.command
@click.option(
    "--graph", "drawn", metavar="SAGA", help="Print this saga's plan as a Mermaid flowchart."
)
def catalogue(target: Target, drawn: str | None, as_json: bool) -> None:
    """Show the app's steps, sagas, workflows and planners. Needs -A."""
    if drawn is not None:
        _print_graph(target, drawn, as_json)
        return
    found = definitions.describe(target.shop)
    if as_json:
        screen.emit(found)
        return
    for step in found["steps"]:
        _print_step(step)
        screen.say()
    for saga in found["sagas"]:
        screen.say("saga ", (saga["name"], "bold"), f", version {saga['version']}")
        remarks = {step: f" (a child run of {name})" for step, name in saga["children"].items()}
        remarks[saga["wall"]] = " (the wall)"
        screen.prose(f"  {', '.join(step + remarks.get(step, '') for step in saga['steps'])}")
        _print_limit(saga["limit"], "  ")
    for workflow in found["workflows"]:
        _print_workflow(workflow)
    for planner in found["planners"]:
        screen.say("planner ", (planner["name"], "bold"), f", version {planner['version']}")
        offers = (f"{s} (optional)" if s in planner["optional"] else s for s in planner["steps"])
        screen.prose(f"  {', '.join(offers)}")
        _print_limit(planner["limit"], "  ")
    if exposed := definitions.needing_a_person(found["steps"]):
        screen.say()
        screen.say(("warning", "yellow"), "  A crash during one of these calls can need a person:")
        for call in exposed:
            screen.prose(f"  {call['call']}: {_where(call)}{call['needs_person']}.")
    if not (found["steps"] or found["sagas"] or found["workflows"]):
        screen.note("The app has no steps and no sagas.")


def _print_graph(target: Target, name: str, as_json: bool) -> None:
    graph = definitions.graph(target.shop, name)
    if as_json:
        screen.emit(graph)
        return
    for line in graph["mermaid"].splitlines():
        screen.say(line)


def _print_workflow(workflow: dict[str, Any]) -> None:
    screen.say("workflow ", (workflow["name"], "bold"), f", version {workflow['version']}")
    for each in workflow["versions"]:
        signals = ", ".join(f"{name}: {kind}" for name, kind in each["signals"].items())
        queue = f"queue {each['queue']}" if each["queue"] else "default queue"
        takes = f"signals {signals}" if signals else "no signals"
        screen.prose(f"  version {each['version']}: {queue}; {takes}")
        _print_limit(each["limit"], "    ")
    screen.prose("  It may use any step, before a wall or past one.")


def _print_limit(limit: dict[str, Any] | None, indent: str) -> None:
    if limit:
        patience = f", and the rest wait up to {duration(t)}" if (t := limit["timeout"]) else ""
        screen.prose(f"{indent}At most {limit['size']:,} of a group go at once{patience}.")


def _print_step(step: dict[str, Any]) -> None:
    arguments = ", ".join(f"{name}: {kind}" for name, kind in step["args"].items())
    screen.say((step["name"], "bold"), f"({arguments})")
    approval = "by its rule" if step["approval"] == "rule" else step["approval"]
    rows: list[tuple[str, screen.Cell]] = [
        ("kind", step["kind"]),
        *((operation, _policy(step[operation])) for operation in ("do", "undo", "remedy")),
        ("approval", approval + (f", from {step['role']}" if step["role"] else "")),
    ]
    rows += [("before", "reads the state before each call")] if step.get("before") else []
    rows += [("scope", ", ".join(step["scope"]))] if step["scope"] else []
    rows += [("runs in", "another service")] if step.get("remote") else []
    for call in step["recovery"]:
        label = "after a crash" if call["operation"] == "do" else f"  in its {call['operation']}"
        rows.append((label, _where(call) + ", else ".join(WAYS[way] for way in call["ways"])))
    screen.fields(rows, "  ")


def _where(call: dict[str, Any]) -> str:
    return f"past the wall of {', '.join(call['past_wall_in'])}: " if call["past_wall_in"] else ""


def _policy(policy: dict[str, Any] | None) -> str:
    if policy is None:
        return "none"
    facts = [
        "idempotent" if policy["idempotent"] else "not idempotent",
        "has a probe" if policy["probe"] else "no probe",
        f"queue {policy['queue']}" if policy["queue"] else "default queue",
    ]
    if accepts := policy.get("accepts"):
        facts.append(f"may be answered within {duration(accepts)}")
    facts += ["marks its call"] * policy["marks_call"]
    return ", ".join(facts + ["safe when unknown"] * policy["when_unknown"])


_RUNS_SHOWN = 5


@options.command
@click.option(
    "--queue",
    "queues",
    metavar="NAME",
    multiple=True,
    help="A queue that this service consumes. Steps on other queues may then be missing from "
    "this code. Repeatable.",
)
def check_deploy(target: Target, queues: tuple[str, ...], as_json: bool) -> None:
    """Check that new code can finish the stored runs.

    Run it before a deploy, with -A naming the new code. It changes nothing, and exits 1 if an
    unfinished run would get stuck. If only the undo of an ended run would, that is a warning.
    """
    _require_known(target, queues)
    verdict = deploys.check(target.shop, queues)
    if as_json:
        counts = ("unfinished", "outbox", "ended", "ended_unchecked")
        screen.emit(
            {
                "namespace": target.namespace,
                "ok": not verdict.problems,
                "checked": {name: getattr(verdict, name) for name in counts},
                "problems": _listed(verdict.problems),
                "warnings": _listed(verdict.warnings),
            }
        )
    else:
        _print_findings(verdict.problems, ("problem", "bold red"))
        _print_findings(verdict.warnings, ("warning", "yellow"))
        screen.say(_summary(verdict))
    if verdict.problems:
        raise click.exceptions.Exit(1)


def _require_known(target: Target, queues: tuple[str, ...]) -> None:
    """Refuse a misspelt queue, which would match no call, and so let any code pass."""
    named = definitions.local_queues(target.shop)
    for queue in queues:
        if queue not in named:
            known = ", ".join(named) or "none"
            raise click.UsageError(f"no step of this app uses queue {queue!r}. They use: {known}.")


def _listed(findings: deploys.Findings) -> list[dict[str, Any]]:
    return [
        {**gap._asdict(), "runs": [subject._asdict() for subject in findings[gap]]}
        for gap in sorted(findings, key=lambda gap: (gap.step or "", gap.code, gap.text))
    ]


def _print_findings(findings: deploys.Findings, heading: screen.Cell) -> None:
    for found in _listed(findings):
        runs, step = found["runs"], f"{found['step']}: " if found["step"] else ""
        screen.say(heading, "  ", (step, "bold"), found["text"])
        for run in runs[:_RUNS_SHOWN]:
            screen.say("    ", "  ".join(filter(None, run.values())))
        if len(runs) > _RUNS_SHOWN:
            screen.say(f"    and {len(runs) - _RUNS_SHOWN:,} more, which --json lists")


def _summary(verdict: deploys.DeployReport) -> str:
    checked = views.count(verdict.unfinished, "unfinished run")
    if verdict.outbox:
        checked += f", {views.count(verdict.outbox, 'start')} in the outbox"
    newest = "the newest " if verdict.ended_unchecked else ""
    problems = views.count(len(verdict.problems), "problem") if verdict.problems else "no problems"
    return (
        f"Checked {checked} and {newest}{views.count(verdict.ended, 'ended run')}: "
        f"{problems}, {views.count(len(verdict.warnings), 'warning')}."
    )
