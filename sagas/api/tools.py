"""What the command line needs beyond the public classes. None of it is public."""

import threading
from typing import Any

import msgspec

from sagas.api import saga
from sagas.api.client import Directory
from sagas.api.run import Run
from sagas.api.sagas import Sagas
from sagas.authoring.annotations import show
from sagas.authoring.tracing import Blueprint
from sagas.authoring.values import untyped_json
from sagas.core.errors import NotFound
from sagas.engine.keeper import Keeper


def attached_to(app: object) -> dict[str, Sagas]:
    """Each `Sagas` on a Celery app, by namespace."""
    return dict(vars(app).get("_sagas", {}))


def rehearsal(run: Run[Any]) -> Run[Any]:
    """A handle whose decisions return the report they would lead to, and record nothing."""
    return Run(run._backend, run.id, run.key, rehearse=True)


def _blueprint(shop: Sagas, name: str) -> Blueprint:
    if name not in shop._blueprints:
        known = ", ".join(sorted(shop._blueprints)) or "none"
        raise NotFound(f"there is no saga {name!r:.120}. This app has: {known}.")
    return shop._blueprints[name]


def _from_json(blueprint: Blueprint, value: Any) -> Any:
    return blueprint.input.from_json(untyped_json(value, blueprint.input.label), aliases=True)


def start(
    shop: Sagas, name: str, value: Any, *, key: str | None, by: str | None, reason: str | None
) -> Run[Any]:
    """Start a saga by its name, with a JSON value as its input."""
    blueprint = _blueprint(shop, name)
    value = _from_json(blueprint, value)
    return saga.start(shop._backend(), blueprint, value, key=key, by=by, reason=reason)


def rehearse_start(
    shop: Sagas, name: str, value: Any, *, key: str | None, by: str | None, reason: str | None
) -> Run[Any] | None:
    """Make every check that `start` makes. Returns the run that the key already names, if any."""
    blueprint, backend = _blueprint(shop, name), shop._backend()
    _, fingerprint = saga.check_start(blueprint, _from_json(blueprint, value), key, by, reason)
    run_id = backend.engine.started_with(key, fingerprint)
    return Run(backend, run_id, key) if run_id else None


def catalogue(shop: Sagas) -> dict[str, Any]:
    """The steps and sagas, as JSON values. Durations are milliseconds, as in a plan."""
    steps = []
    for name, definition in sorted(shop._definitions.items()):
        definition.require_complete()
        arguments = {arg: show(spec.annotation) for arg, spec in definition.parameters.items()}
        declared = msgspec.to_builtins(definition.declaration)
        steps.append({"name": name, "args": arguments, **declared})
    sagas = [
        {
            "name": name,
            "version": blueprint.plan.document.version,
            "plan_hash": blueprint.plan.hash,
            "steps": [step.id for step in blueprint.plan.steps],
            "wall": blueprint.plan.wall,
        }
        for name, blueprint in sorted(shop._blueprints.items())
    ]
    return {"steps": steps, "sagas": sagas}


def keep(directory: Directory, stop: threading.Event) -> None:
    """Run a keeper until `stop` is set. Without an app it acts on timers, and sends nothing."""
    engine = directory._backend().engine
    engine.insist(engine.store.now)
    if isinstance(directory, Sagas):
        directory._warn_of_store()
    Keeper(engine).run(stop)
