"""What the command line needs beyond the public classes. None of it is public."""

import threading
from contextlib import suppress
from typing import Any, TypeVar

import msgspec

from sagas.api import launch
from sagas.api.client import Directory
from sagas.api.decisions import Signed
from sagas.api.launch import Launch
from sagas.api.planner import Planner
from sagas.api.run import Run
from sagas.api.sagas import Sagas
from sagas.authoring.annotations import show
from sagas.authoring.menu import Offers
from sagas.authoring.plan import Blueprint
from sagas.authoring.tracing import Traced
from sagas.core.errors import NotFound, StoreUnavailable
from sagas.core.plan import RunPlan, steps_of
from sagas.core.report import Report, Review
from sagas.engine.keeper import Keeper

T = TypeVar("T", bound=Traced)


def attached_to(app: object) -> dict[str, Sagas]:
    """Each `Sagas` on a Celery app, by namespace."""
    return dict(vars(app).get("_sagas", {}))


def rehearsal(run: Run[Any]) -> Run[Any]:
    """A handle whose decisions return the report they would lead to, and record nothing."""
    return Run(run._backend, run.id, run.key, rehearse=True)


def _named(shop: Sagas, name: str, kind: type[T]) -> T:
    found = shop._blueprints.get(name)
    if not isinstance(found, kind):
        noun = "planner" if kind is Offers else "saga"
        known = sorted(name for name, each in shop._blueprints.items() if isinstance(each, kind))
        hint = " That is a planner, which needs a proposal." if isinstance(found, Offers) else ""
        raise NotFound(
            f"there is no {noun} {name!r:.120}.{hint} This app has: {', '.join(known) or 'none'}."
        )
    return found


def _from_json(traced: Traced, value: Any) -> Any:
    return traced.input.from_given(value)


def planner(shop: Sagas, name: str) -> Planner[Any, Any]:
    return Planner(_named(shop, name, Offers), shop._backend)


def review(shop: Sagas, name: str, proposal: bytes, value: Any) -> Review:
    named = planner(shop, name)
    return named._review(proposal, _from_json(named._offers, value))


def prepare_start(
    shop: Sagas, name: str, proposal: bytes | None, value: Any, **signed: Any
) -> Launch:
    """Make every check of a start by name, with a JSON value as its input."""
    if proposal is not None:
        named = planner(shop, name)
        return named._prepare(proposal, _from_json(named._offers, value), **signed)
    blueprint = _named(shop, name, Blueprint)
    return launch.prepare(shop._backend(), blueprint, _from_json(blueprint, value), **signed)


def signal(run: Run[Any], name: str, value: Any, key: str | None, signed: Signed) -> Report[Any]:
    """With a JSON value."""
    return run._signal(name, value, key, signed, from_json=True)


def plan_of(shop: Sagas, name: str) -> tuple[RunPlan, bool]:
    """A saga's plan, and whether its runs take locks."""
    blueprint = _named(shop, name, Blueprint)
    return blueprint.plan, blueprint.locks is not None


def catalogue(shop: Sagas) -> dict[str, Any]:
    """The steps and sagas, as JSON values. Durations are milliseconds, as in a plan."""
    steps = []
    for name, definition in sorted(shop._definitions.items()):
        definition.require_complete()
        arguments = {arg: show(spec.annotation) for arg, spec in definition.parameters.items()}
        declared = msgspec.to_builtins(definition.declaration)
        remote = {"remote": True} if name in shop._remote else {}
        steps.append({"name": name, "args": arguments, **declared, **remote})
    sagas = [
        {
            "name": name,
            "version": blueprint.plan.document.version,
            "plan_hash": blueprint.plan.hash,
            "steps": [step.id for step in steps_of(blueprint.plan.document)],
            "wall": blueprint.plan.wall,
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
        }
        for name, offers in sorted(shop._blueprints.items())
        if isinstance(offers, Offers)
    ]
    return {"steps": steps, "sagas": sagas, "planners": planners}


def keep(directory: Directory, stop: threading.Event) -> None:
    """Run a keeper until `stop` is set. Without an app it acts on timers, and sends nothing."""
    engine = directory._backend().engine
    if isinstance(directory, Sagas):
        # It makes no call, so it only says what is wrong, and goes on serving metrics.
        with suppress(StoreUnavailable):
            directory._store.watch.require_durable()
    Keeper(engine, chores=directory._backend().chores()).run(stop)
