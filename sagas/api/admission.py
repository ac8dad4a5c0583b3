"""Checking that an app belongs in its namespace, before it changes a run or sends a message."""

import math
import time
from collections.abc import Callable, Collection, Sequence

from msgspec.structs import replace

from sagas.api import sharing
from sagas.core.errors import NotFound, StoreUnavailable
from sagas.engine.ports import Commit, Due, Stored, Verdict
from sagas.store.redis import apps
from sagas.store.redis.apps import App, NamespaceConflict, Record
from sagas.store.redis.keys import Keys
from sagas.store.redis.store import RedisStore

FRESH_SECONDS = 5.0


class Admission:
    """`describe` gives the same object for as long as the app gains no step, saga or handler."""

    def __init__(self, store: RedisStore, describe: Callable[[], App]) -> None:
        self._store, self._keys, self.describe = store, store.keys, describe
        self._admitted: App | None = None
        self._version, self._checked_at, self._was_away = b"", -math.inf, False

    def require(self) -> None:
        """Raises `NamespaceConflict`, or sees to it that the app is in the record."""
        app = self.describe()
        if app is self._admitted and time.monotonic() - self._checked_at < FRESH_SECONDS:
            return
        # A person may have removed the app from the record, or Redis may have lost that.
        if app is not self._admitted or self._has_changed():
            self._admit(app)
        self._checked_at = time.monotonic()

    def require_once(self) -> None:
        """For work on runs that exist. The report of a call that was made is never refused."""
        if self._admitted is None:
            self.require()

    def require_if_reached(self) -> None:
        """For what must work while Redis is away: a worker's start, and a write to the outbox."""
        if self._was_away:
            # Each try could take seconds of the caller's transaction. Relaying checks anyway.
            return
        try:
            self.require_once()
        except NamespaceConflict:
            raise
        except StoreUnavailable:
            self._was_away = True

    def require_no_runs_elsewhere(self) -> None:
        """Before saying that there is no such run, which a caller may take as leave to start it."""
        if self._admitted is None and time.monotonic() - self._checked_at >= FRESH_SECONDS:
            if why := self._elsewhere(self.record()):
                raise NamespaceConflict(why)
            self._checked_at = time.monotonic()

    def refusal(self) -> str | None:
        """What `require` would say. It changes nothing."""
        record = self.record()
        return self._elsewhere(record) or self.objection(self.describe(), record)

    def record(self) -> Record:
        return self._read()[1]

    def change(self, edit: Callable[[Record], Record]) -> bytes:
        """Of two processes that edit at once, the later starts again. Returns the version."""
        while True:
            version, record = self._read()
            if (edited := edit(record)) is record:
                return version
            if written := apps.write(self._store, version, edited):
                return written

    def add(self) -> None:
        """Record the app, whatever others the namespace has."""
        app, keys = self.describe(), self._keys
        if not keys.global_keyprefix and apps.moved_to(self._store, keys):
            if apps.has_runs(self._store, keys):
                raise NamespaceConflict(self._elsewhere(self.record()))
            self._store.command("DEL", keys.plans)
        now = self._store.now()
        self.change(lambda r: replace(r, members=sharing.joined(app, r.members, now, by_hand=True)))

    def objection(self, app: App, record: Record) -> str | None:
        if (found := sharing.objection(app, record.members)) is None:
            return None
        return (
            f'namespace "{self._keys.namespace}" at {self._store.address} belongs to the app '
            f"{sharing.label(found.to.app)}, and this is {sharing.label(app)}. {found.why}.\n"
            '  If it is another app or deployment, give it its own Sagas(app, namespace="NAME"), '
            "and queues that the other's workers don't consume (task_default_queue).\n"
            "  If it is that app, renamed or on other queues, or is meant to share its runs, run "
            "`sagas -A MODULE apps --add` once."
        )

    def may_own_unprefixed_runs(self, record: Record) -> bool:
        """Whether there are runs without the key prefix that are not known to be another's."""
        bare = Keys(self._keys.namespace)
        if not apps.has_runs(self._store, bare):
            return False
        theirs = apps.read(self._store, bare).record
        if theirs is None or theirs.inherited:
            return True
        if record.since < theirs.since:
            # This deployment had its prefix before the other began.
            return False
        app = self.describe()
        known = [member.app for member in theirs.members]
        return not known or any(sharing.have_anything_in_common(app, each) for each in known)

    def _has_changed(self) -> bool:
        return bool(self._store.command("HGET", self._keys.apps, "version") != self._version)

    def _read(self) -> tuple[bytes, Record]:
        version, record = apps.read(self._store, self._keys)
        return version, record or Record(self._store.now(), apps.has_runs(self._store, self._keys))

    def _admit(self, app: App) -> None:
        def join(record: Record) -> Record:
            # Only a process that is starting writes, or old and new releases would take turns.
            if app is self._admitted and sharing.member_for(app, record.members):
                return record
            if why := self._elsewhere(record) or self.objection(app, record):
                raise NamespaceConflict(why)
            if not (app.steps or app.sagas):
                # It has nothing to be known by, so it would pass for any later app.
                return record
            return replace(record, members=sharing.joined(app, record.members, self._store.now()))

        self._version, self._admitted = self.change(join), app

    def _elsewhere(self, record: Record) -> str | None:
        """Why the app's runs and start keys may not be under its key prefix."""
        prefix, namespace = self._keys.global_keyprefix, self._keys.namespace
        where = f'namespace "{namespace}" at {self._store.address}'
        if record.unprefixed == "moving":
            return (
                f'the runs of {where} are being moved under the key prefix "{prefix}". '
                "If that was interrupted, run `sagas -A MODULE move-runs` again."
            )
        if record.unprefixed == "left":
            return None
        try:
            moved_to = apps.moved_to(self._store, Keys(namespace))
            stranded = bool(prefix) and self.may_own_unprefixed_runs(record)
        except StoreUnavailable as error:
            if not (prefix and apps.is_out_of_reach(error)):
                raise
            return None
        leave = "  If they are another deployment's, run `sagas -A MODULE move-runs --leave` once."
        if moved_to and not prefix:
            return (
                f'the runs of {where} were moved under the key prefix "{moved_to}".\n'
                "  If they are this app's, set global_keyprefix in its broker_transport_options.\n"
                "  If they are another deployment's, run `sagas -A MODULE apps --add` once."
            )
        if moved_to and moved_to != prefix and not record.members:
            return (
                f'the runs that {where} had without a key prefix were moved under "{moved_to}", '
                f'and this app has "{prefix}". Any start keys of its own went with them.\n{leave}'
            )
        if stranded:
            return (
                f'this app has the key prefix "{prefix}", but {where} has runs without it. They '
                "would never finish, and their start keys could be used again.\n"
                "  If they are this app's, stop its workers and run `sagas -A MODULE move-runs`.\n"
                f"{leave}"
            )
        return None


def forget(store: RedisStore, member_id: str) -> None:
    while True:
        version, record = apps.read(store, store.keys)
        members = record.members if record else []
        kept = [member for member in members if member.id != member_id]
        if record is None or len(kept) == len(members):
            raise NotFound(f"the namespace has no app with the id {member_id!r:.80}.")
        if apps.write(store, version, replace(record, members=kept)):
            return


class AppStore(RedisStore):
    """An app's store. Every message follows a commit or `take_due`, so those are checked."""

    admission: Admission

    def commit(self, commit: Commit) -> Verdict:
        if commit.birth:
            self.admission.require()
        else:
            self.admission.require_once()
        return super().commit(commit)

    def commit_all(self, commits: Sequence[Commit]) -> list[Verdict]:
        self.admission.require()
        return super().commit_all(commits)

    def take_due(self, lease: int, *, runs: int, mail: int) -> Due:
        self.admission.require()
        return super().take_due(lease, runs=runs, mail=mail)

    def announce(self, note: bytes, lasts: int) -> None:
        self.admission.require_once()
        super().announce(note, lasts)

    def find(self, key: str) -> tuple[str, str] | None:
        if (found := super().find(key)) is None:
            self.admission.require_no_runs_elsewhere()
        return found

    def load(
        self, run_id: str, steps: Collection[str] | None = (), *, payloads: bool = True
    ) -> Stored | None:
        if (found := super().load(run_id, steps, payloads=payloads)) is None:
            self.admission.require_no_runs_elsewhere()
        return found
