"""`catalogue`: what each step declares, and what follows from that."""

from typing import Any

import click

from sagas.admin import tools
from sagas.admin.tools import RUNGS, after_crash
from sagas.cli import graph, options, screen
from sagas.cli.target import Target


@options.command
@click.option("--graph", "drawn", metavar="SAGA", help="Print this saga's plan as Mermaid.")
def catalogue(target: Target, drawn: str | None, as_json: bool) -> None:
    """Show the app's steps and sagas. Needs the app."""
    if drawn is not None:
        _print_graph(target, drawn, as_json)
        return
    found = tools.catalogue(target.shop)
    for step in found["steps"]:
        step["after_crash"] = after_crash(step)
    if as_json:
        screen.emit(found)
        return
    for step in found["steps"]:
        _print_step(step)
        screen.say()
    for saga in found["sagas"]:
        screen.say("saga ", (saga["name"], "bold"), f", version {saga['version']}")
        steps = (f"{step} (the wall)" if step == saga["wall"] else step for step in saga["steps"])
        screen.prose(f"  {', '.join(steps)}")
    for planner in found["planners"]:
        screen.say("planner ", (planner["name"], "bold"), f", version {planner['version']}")
        offers = (f"{s} (optional)" if s in planner["optional"] else s for s in planner["steps"])
        screen.prose(f"  {', '.join(offers)}")
    if not found["steps"] and not found["sagas"]:
        screen.note("The app has no steps and no sagas.")


def _print_graph(target: Target, name: str, as_json: bool) -> None:
    plan, locks = tools.plan_of(target.shop, name)
    text = graph.mermaid(plan, locks=locks)
    if as_json:
        head = {"saga": name, "version": plan.document.version, "plan_hash": plan.hash}
        screen.emit({**head, "wall": plan.wall, "mermaid": text + "\n"})
        return
    for line in text.splitlines():
        screen.say(line)


def _print_step(step: dict[str, Any]) -> None:
    arguments = ", ".join(f"{name}: {kind}" for name, kind in step["args"].items())
    screen.say((step["name"], "bold"), f"({arguments})")
    approval = "by its rule" if step["approval"] == "rule" else step["approval"]
    rows: list[tuple[str, screen.Cell]] = [
        ("kind", step["kind"]),
        *((operation, _policy(step[operation])) for operation in ("do", "undo", "remedy")),
        ("approval", approval + (f", from {step['role']}" if step["role"] else "")),
    ]
    rows += [("scope", ", ".join(step["scope"]))] if step["scope"] else []
    rows += [("runs in", "another service")] if step.get("remote") else []
    rows.append(("after a crash", ", else ".join(RUNGS[rung] for rung in step["after_crash"])))
    screen.fields(rows, "  ")


def _policy(policy: dict[str, Any] | None) -> str:
    if policy is None:
        return "none"
    facts = [
        "idempotent" if policy["idempotent"] else "not idempotent",
        "has a probe" if policy["probe"] else "no probe",
        f"queue {policy['queue']}" if policy["queue"] else "default queue",
    ]
    return ", ".join(facts + ["safe when unknown"] * policy["when_unknown"])
