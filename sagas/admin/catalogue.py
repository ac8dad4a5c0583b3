"""An app's steps, sagas, workflows and planners: describes them, and starts or reviews one."""

from collections import defaultdict
from typing import Any, TypeVar

import msgspec

from sagas.admin import recovery
from sagas.admin.mermaid import mermaid
from sagas.api import starting
from sagas.api.app import Sagas
from sagas.api.planner import Planner
from sagas.api.starting import PreparedStart
from sagas.authoring.annotations import show
from sagas.authoring.plan import Blueprint
from sagas.authoring.planner.menu import Offers
from sagas.authoring.tracing import Declared
from sagas.authoring.workflow import WorkflowVersion
from sagas.core.errors import NotFound
from sagas.core.plan import steps_of
from sagas.reports.models import Review

T = TypeVar("T", bound=Declared)


def describe(shop: Sagas) -> dict[str, Any]:
    """All that the app declares, as JSON values. Durations are milliseconds, as in a plan."""
    users = defaultdict[tuple[str, bool], set[str]](set)
    kinds = {name: each.declaration.kind for name, each in shop._definitions.items()}
    for name, blueprint in shop._blueprints.items():
        for side in recovery.sides(blueprint, kinds):
            users[side].add(name)
    steps = []
    for name, definition in sorted(shop._definitions.items()):
        definition.require_complete()
        arguments = {arg: show(spec.annotation) for arg, spec in definition.parameters.items()}
        declared = msgspec.to_builtins(definition.declaration)
        for operation, action in definition.actions.items():
            declared[operation]["marks_call"] = action.settings.marks_call
        remote = {"remote": True} if name in shop._remote else {}
        step = {"name": name, "args": arguments, **declared, **remote}
        calls = recovery.recoveries(
            name,
            definition.declaration,
            shop._lease,
            before_wall=bool(users[name, False]),
            past_wall_in=sorted(users[name, True]),
        )
        steps.append(step | {"after_crash": calls[0].ways, "recovery": msgspec.to_builtins(calls)})
    sagas = [
        {
            "name": name,
            "version": blueprint.plan.document.version,
            "plan_hash": blueprint.plan.hash,
            "steps": [step.id for step in steps_of(blueprint.plan.document)],
            "wall": blueprint.plan.wall,
            "children": _children(blueprint),
            "limit": _limit(blueprint),
        }
        for name, blueprint in sorted(shop._blueprints.items())
        if isinstance(blueprint, Blueprint)
    ]
    planners = [
        {
            "name": name,
            "version": offers.document.version,
            "steps": list(offers.steps),
            "optional": [step_id for step_id in offers.steps if step_id in offers.optional],
            "limit": _limit(offers),
        }
        for name, offers in sorted(shop._blueprints.items())
        if isinstance(offers, Offers)
    ]
    workflows = [
        {
            "name": name,
            "version": newest.version,
            "versions": [_version(code) for _, code in sorted(newest.versions.items())],
        }
        for name, newest in sorted(shop._blueprints.items())
        if isinstance(newest, WorkflowVersion)
    ]
    return {"steps": steps, "sagas": sagas, "planners": planners, "workflows": workflows}


def _version(code: WorkflowVersion) -> dict[str, Any]:
    return {
        "version": code.version,
        "signals": {name: show(codec.annotation) for name, codec in code.signals.items()},
        "queue": code.declaration.do.queue,
        "limit": _limit(code),
    }


def _children(blueprint: Blueprint) -> dict[str, str]:
    """The saga that each step starts, if it starts one."""
    declared = {
        step.id: blueprint.plan.declaration(step.id) for step in steps_of(blueprint.document)
    }
    return {step_id: each.child for step_id, each in declared.items() if each.child}


def _limit(declared: Declared) -> dict[str, int | None] | None:
    rule = declared.queues.limit
    return {"size": rule.size, "timeout": rule.timeout or None} if rule else None


def needing_a_person(steps: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """The calls of these described steps for which one crash can park a run, each listed once."""
    found: dict[tuple[str, str], dict[str, Any]] = {}
    for step in steps:
        for call in step["recovery"]:
            if call["needs_person"]:
                found.setdefault((step["name"], call["operation"]), call | {"step": step["name"]})
    return list(found.values())


def graph(shop: Sagas, name: str) -> dict[str, Any]:
    """A saga's plan as a Mermaid flowchart, with what identifies the plan."""
    blueprint = _named(shop, name, Blueprint)
    plan, locks, limit = blueprint.plan, blueprint.queues.locks, blueprint.queues.limit
    return {
        "saga": name,
        "version": plan.document.version,
        "plan_hash": plan.hash,
        "wall": plan.wall,
        "mermaid": mermaid(plan, locks=locks is not None, limit=limit.size if limit else None)
        + "\n",
    }


def local_queues(shop: Sagas) -> list[str]:
    """The queues that are named by the steps and workflows whose code is in this app."""
    local = (each for name, each in shop._definitions.items() if name not in shop._remote)
    named = {action.settings.policy.queue for each in local for action in each.actions.values()}
    named |= {code.declaration.do.queue for code in shop._workflows.values()}
    return sorted(filter(None, named))


def planner(shop: Sagas, name: str) -> Planner[Any, Any]:
    """The app's planner of this name. Raises `NotFound` if there is none."""
    return Planner(_named(shop, name, Offers), shop._backend)


def schema(shop: Sagas, name: str, value: Any = ...) -> dict[str, Any]:
    """The schema of a planner's proposals. `value` is an input, as JSON values."""
    named = planner(shop, name)
    return named._schema(value if value is ... else named._offers.input.from_given(value))


def review(shop: Sagas, name: str, proposal: bytes, value: Any) -> Review:
    """Review an agent's proposal. `value` is the planner's input, as JSON values."""
    named = planner(shop, name)
    return named._review(proposal, named._offers.input.from_given(value))


def prepare_start(
    shop: Sagas, name: str, proposal: bytes | None, value: Any, **signed: Any
) -> PreparedStart:
    """Check a start without making it. With a `proposal`, `name` is a planner's."""
    if proposal is not None:
        named = planner(shop, name)
        return named._prepare(proposal, named._offers.input.from_given(value), **signed)
    declared = _named(shop, name, Blueprint, WorkflowVersion)
    return starting.prepare(shop._backend(), declared, declared.input.from_given(value), **signed)


def _named(shop: Sagas, name: str, *kinds: type[T]) -> T:
    found = shop._blueprints.get(name)
    if isinstance(found, kinds):
        return found
    noun, hint = "planner" if Offers in kinds else "saga", ""
    known = sorted(name for name, each in shop._blueprints.items() if isinstance(each, kinds))
    if isinstance(found, Offers):
        hint = " That is a planner, which needs a proposal."
    elif isinstance(found, WorkflowVersion):
        hint = (
            " That is a workflow, which has no plan before it runs. `sagas show RUN` lists a "
            "run's steps so far, and `sagas console` draws them."
        )
    raise NotFound(
        f"there is no {noun} {name!r:.120}.{hint} This app has: {', '.join(known) or 'none'}."
    )
