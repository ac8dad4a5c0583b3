"""What `sagas doctor` checks. None of it is public, and it changes nothing in the store."""

from contextlib import suppress

import msgspec

from sagas.admin.doctor import fleet, progress, server
from sagas.admin.doctor.findings import Finding
from sagas.api.app import Sagas
from sagas.api.client import Directory
from sagas.store.redis.store import RedisStore
from sagas.store.redis.survey import survey
from sagas.transport.presence import Presence


def examine(directory: Directory) -> list[Finding]:
    engine = directory._backend().engine
    store, shop = engine.store, directory if isinstance(directory, Sagas) else None
    assert isinstance(store, RedisStore)
    seen, info = engine.insist(lambda: survey(store)), store.ask("INFO")
    workers = []
    for note in seen.workers:
        # A later release may write its note another way.
        with suppress(msgspec.DecodeError):
            workers.append(msgspec.json.decode(note, type=Presence))
    # Without the app, only its workers can tell how it is set up.
    asked = [each.min_replicas for each in workers] + ([store.min_replicas] if shop else [])
    modes = {each.durability for each in workers}
    if shop or not modes:
        modes.add(store.watch.mode)
    lease = max([each.lease for each in workers] or [engine.lease])
    return [
        *server.durability(store, info, modes),
        server.memory(info, seen.unfinished),
        server.version(info),
        *server.replicas(info, asked, modes == {"trust"}),
        *fleet.apps(shop, store),
        *fleet.packages(workers),
        *fleet.settings(shop, workers),
        fleet.broker(shop),
        *fleet.queues(shop, workers, seen.waiting),
        *progress.keeper(seen, lease),
        progress.stalled(directory, store) if server.runs_scripts(info) else progress.UNREADABLE,
    ]
