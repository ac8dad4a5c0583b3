"""The app and its workers: their packages, their Celery settings and their queues."""

from collections.abc import Iterator
from contextlib import suppress

from sagas.admin import move_runs
from sagas.admin.doctor.findings import Finding, listed
from sagas.api import sharing
from sagas.api.app import Sagas
from sagas.core.errors import Refused, StoreUnavailable
from sagas.core.ids import call_name
from sagas.store.redis import apps as records
from sagas.store.redis.store import RedisStore
from sagas.transport import presence, tuning
from sagas.transport.messages import alert_task_name, task_name
from sagas.transport.presence import Presence
from sagas.transport.publish import Publisher

# Workers rely on details of these, so a release that the tests have not met is worth a word.
_TESTED = {"celery": "5.7", "kombu": "5.7", "redis": "8.2"}
_SCANNED_PAGES = 200


def apps(shop: Sagas | None, store: RedisStore) -> Iterator[Finding]:
    record = records.read(store, store.keys).record
    names = [sharing.label(member.app) for member in record.members] if record else []
    used = f"The namespace is used by {listed(names, 10)}." if names else "No app is recorded yet."
    if refusal := shop and shop._store.admission.refusal():
        text, _, fix = refusal.partition("\n")
        yield Finding("apps", "problem", f"This app is refused: {text}", " ".join(fix.split()))
        return
    yield Finding("apps", "ok", used)
    if not names and not records.has_runs(store, store.keys):
        # An access list may forbid the search, and it is only a hint.
        with suppress(Refused, StoreUnavailable):
            for prefix in move_runs.prefixes_with_runs(store, _SCANNED_PAGES):
                where = f'under the key prefix "{prefix}"' if prefix else "without a key prefix"
                text = f"The namespace is empty here, but has runs {where}."
                fix = "If you meant those, use the same global_keyprefix as their app."
                yield Finding("apps", "warning", text, fix)


def packages(workers: list[Presence]) -> Iterator[Finding]:
    here, found = presence.versions(), []
    for name in here:
        used = sorted({each.get(name, "?") for each in (here, *(w.versions for w in workers))})
        if len(used) > 1:
            text = f"This command and the workers use {name} {' and '.join(used)}."
            found.append(Finding("packages", "warning", text, "Finish the deploy."))
        tested = _TESTED.get(name)
        if tested and (others := [each for each in used if not each.startswith(f"{tested}.")]):
            text = f"{name} {others[-1]} is in use, and this release was tested with {tested}."
            found.append(Finding("packages", "warning", text, f"Pin {name}=={tested}.*."))
    text = ", ".join(f"{name} {number}" for name, number in here.items())
    yield from found or [Finding("packages", "ok", f"{text}.")]


def settings(shop: Sagas | None, workers: list[Presence]) -> Iterator[Finding]:
    if not shop and not workers:
        text = "Celery's settings are known only to the app and its workers."
        yield Finding("celery", "unchecked", text, "Give -A, or start a worker.")
        return
    if shop and tuning.TuneStep in shop._app.steps["worker"]:
        tuning.tune(shop._app)
    own = tuning.lacks(shop._app) if shop else []
    for risk, fix in own:
        yield Finding("celery", "problem", risk, fix)
    theirs = dict.fromkeys(lack for each in workers for lack in each.lacks if lack not in own)
    for lack in theirs:
        names = sorted({each.name for each in workers if lack in each.lacks})
        yield Finding("celery", "problem", f"{lack.risk} Seen on {listed(names)}.", lack.fix)
    if not own and not theirs:
        yield Finding("celery", "ok", "Workers are set to outlive their broker's faults.")


def broker(shop: Sagas | None) -> Finding:
    if shop is None:
        return Finding("broker", "unchecked", "Its address is known only to the app.", "Give -A.")
    with shop._app.connection_for_write() as named:
        address = named.as_uri()
    try:
        _publisher(shop).connect().collect()
    except Exception as error:
        text = f"{address} does not answer: {str(error).rstrip('.')}."
        return Finding("broker", "problem", text, "Bring it back. Keepers then send what is owed.")
    return Finding("broker", "ok", f"{address} answers.")


def queues(
    shop: Sagas | None, workers: list[Presence], waiting: dict[str, int]
) -> Iterator[Finding]:
    served = {queue for each in workers for queue in each.queues}
    needed = _routes(shop) if shop else {}
    unserved = sorted({*needed, *waiting} - served)
    for queue in unserved:
        text = f"No worker consumes {queue}."
        if queue in needed:
            text += f" It is the queue of {listed(needed[queue])}."
        if queue in waiting:
            text += f" Messages waiting: {waiting[queue]:,}."
        yield Finding("queues", "problem", text, f"Run `celery -A MODULE worker -Q {queue}`.")
    if not unserved and served:
        yield Finding("queues", "ok", f"Workers consume {', '.join(sorted(served))}.")
    if shop is None:
        text = "A queue with no worker is noticed only once a message waits in it."
        yield Finding("queues", "unchecked", text, "Give -A.")


def _routes(shop: Sagas) -> dict[str, list[str]]:
    """Each queue that the app sends to, with its tasks."""
    tasks: dict[str, str | None] = {}
    for definition in shop._definitions.values():
        for operation, action in definition.actions.items():
            for probe in {False, bool(action.probe)}:
                name = call_name(definition.name, operation, probe=probe)
                tasks[task_name(shop._namespace, name)] = action.settings.policy.queue
    if shop._handlers:
        tasks[alert_task_name(shop._namespace)] = None
    routes: dict[str, list[str]] = {}
    for name, queue in sorted(tasks.items()):
        routes.setdefault(_publisher(shop).queue_of(name, queue), []).append(name)
    return routes


def _publisher(shop: Sagas) -> Publisher:
    return Publisher(shop._app, shop._namespace, ())
