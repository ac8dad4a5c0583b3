"""What the command line needs beyond the public classes. None of it is public."""

import re
import threading
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from typing import Any, TypeVar

import msgspec

from sagas.api import starting
from sagas.api.app import Sagas
from sagas.api.client import Directory
from sagas.api.decisions import Signed
from sagas.api.planner import Planner
from sagas.api.run import Run
from sagas.api.starting import Launch
from sagas.authoring.annotations import show
from sagas.authoring.plan import Blueprint
from sagas.authoring.planner.menu import Offers
from sagas.authoring.tracing import Traced
from sagas.core.enums import Kind
from sagas.core.errors import NotFound, StoreUnavailable
from sagas.core.plan import RunPlan, steps_of
from sagas.engine.keeper import Keeper
from sagas.reports.explain import Line, explain
from sagas.reports.models import Report, Review

T = TypeVar("T", bound=Traced)


def attached_to(app: object) -> dict[str, Sagas]:
    """Each `Sagas` on a Celery app, by namespace."""
    return dict(vars(app).get("_sagas", {}))


def rehearsal(run: Run[Any]) -> Run[Any]:
    """A handle whose decisions return the report they would lead to, and record nothing."""
    return Run(run._backend, run.id, run.key, rehearse=True)


def explanation(run: Run[Any]) -> list[Line]:
    """`run.why()`, with its commands told apart from its prose."""
    return explain(run._rehearsal())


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
    return starting.prepare(shop._backend(), blueprint, _from_json(blueprint, value), **signed)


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


# What follows from a step's declarations when a worker dies in its call.

RUNGS = {
    "retry": "run it again",
    "key": "call again with the same key",
    "probe": "ask its probe",
    "undo": "run its undo",
    "person": "a person decides",
}


def after_crash(step: dict[str, Any]) -> list[str]:
    """What settles a call in doubt, in the order it is tried."""
    if step["kind"] == Kind.READONLY:
        return ["retry"]
    rungs = ["key"] if step["do"]["idempotent"] and step["do"]["retries"] else []
    rungs += ["probe"] if step["do"]["probe"] else []
    return [*rungs, "undo" if step["undo"] and step["undo"]["when_unknown"] else "person"]


# A time as a person types it into a filter.

_UNITS = {"s": 1, "m": 60, "h": 3_600, "d": 86_400, "w": 604_800}
_SPAN = r"([0-9]{1,9}(?:\.[0-9]{1,9})?)([smhdw])"


def parse_moment(text: str) -> datetime | timedelta:
    with suppress(ValueError, OverflowError):
        if re.fullmatch(f"(?:{_SPAN})+", text):
            spans = re.findall(_SPAN, text)
            return timedelta(seconds=sum(float(count) * _UNITS[unit] for count, unit in spans))
        moment = datetime.fromisoformat(text)
        return moment if moment.tzinfo else moment.replace(tzinfo=UTC)
    raise ValueError(
        f"{text!r:.80} is not a time. Give one such as 2026-03-01 or 2026-03-01T09:30+01:00, "
        "or how long ago, such as 90s, 15m, 2h, 7d or 1w."
    )
