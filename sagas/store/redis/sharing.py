"""Decides which apps may share a namespace, and checks this app before it writes to one.

Any keeper of a namespace sends any run's calls and alerts, by its own app's broker and routes, and
all of its runs share start keys and locks. That is right for the processes and releases of one app,
and for services that use each other's steps. Any other two apps would run each other's calls.

The rules come first, and do no I/O. `NamespaceCheck` applies them to the namespace's record.
Nothing that is stored for a run depends on them, so a wrong answer can't free a start key.
"""

import math
import secrets
import time
from collections.abc import Callable, Collection, Mapping, Sequence
from itertools import islice
from typing import NamedTuple, TypeVar

from msgspec.structs import replace

from sagas.core.errors import NotFound, StoreUnavailable
from sagas.core.messages import Message, encode_message
from sagas.engine.ports import Commit, CommitResult, DueWork, StoredRun
from sagas.store.redis import apps
from sagas.store.redis.apps import App, AppRecord, Member, NamespaceConflict
from sagas.store.redis.keys import Keys
from sagas.store.redis.store import RedisStore

T = TypeVar("T")

MOST_APPS, MOST_NAMES, MOST_STEPS = 50, 8, 300
FRESH_SECONDS = 5.0
"""How long a passed check is trusted before the record is read again."""


class Objection(NamedTuple):
    """Why an app may not join a namespace, and the member that it clashes with."""

    to: Member
    why: str


def member_for(app: App, members: Sequence[Member]) -> Member | None:
    """Return the member that `app` is a process or a release of."""
    return next((member for member in members if is_same(app, member.app)), None)


def objection(app: App, members: Sequence[Member]) -> Objection | None:
    """Return why `app` may not join these members, or `None` if it may."""
    own = member_for(app, members)
    others = [member for member in members if not is_same(app, member.app)]
    for other in others:
        if own and (other.id in own.added_beside or own.id in other.added_beside):
            continue
        if why := _reason_to_separate(app, other.app):
            return Objection(other, why)
    # A service with no saga starts no run, so it may come before the one that uses its steps.
    starters = [other for other in others if other.app.sagas]
    if own or not app.sagas or not starters or any(_are_linked(app, o.app) for o in others):
        return None
    return Objection(starters[0], "Neither uses the other's steps, yet they would share start keys")


def joined(app: App, members: Sequence[Member], now: int, *, by_hand: bool = False) -> list[Member]:
    """Return the members with `app` among them, the most recently seen first."""
    own = member_for(app, members)
    others = [member for member in members if member is not own][: MOST_APPS - 1]
    own = own or Member(secrets.token_hex(3), app, now)
    beside = [other.id for other in others if by_hand or other.id in own.added_beside]
    # A process may have imported only a part of its app, so what others have shown is kept.
    merged = replace(
        app,
        names=list(dict.fromkeys(app.names + own.app.names))[:MOST_NAMES],
        has_handlers=app.has_handlers or own.app.has_handlers,
        sagas=_newest(app.sagas, own.app.sagas),
        steps=_newest(app.steps, own.app.steps),
    )
    return [Member(own.id, merged, now, beside), *others]


def have_anything_in_common(a: App, b: App) -> bool:
    return bool(_share_a_name(a, b) or a.sagas.keys() & b.sagas or a.steps.keys() & b.steps)


def label(app: App) -> str:
    broker = f", {app.broker}" if app.broker else ""
    return f'"{app.names[0]}" (default queue {app.queue}{broker})'


def is_same(a: App, b: App) -> bool:
    """Whether two descriptions are of one app, perhaps in different releases."""
    if _brokers_differ(a, b) or a.queue != b.queue:
        return False
    common, moved = _common_steps(a, b)
    if moved and moved == common:
        return False
    named, sagas = _share_a_name(a, b), a.sagas.keys() & b.sagas
    own_steps = [name for name in common if not (a.steps[name].remote or b.steps[name].remote)]
    same_code = any(_have_same_code(a, b, name) for name in own_steps)
    if sagas:
        return named or same_code or any(a.sagas[name] == b.sagas[name] for name in sagas)
    if same_code and (named or not (a.sagas and b.sagas)):
        # A worker needs only the steps, and a session needs no saga.
        return True
    # Names such as "tasks" are common, so a name alone is believed only if the routes agree.
    is_bare = not (a.steps or a.sagas) or not (b.steps or b.sagas)
    return (named or is_bare) and not moved and a.routes == b.routes


def _reason_to_separate(a: App, b: App) -> str | None:
    """Why two different apps can't be services of one system."""
    if _brokers_differ(a, b):
        return "Each would send the other's calls to its own broker"
    common, moved = _common_steps(a, b)
    twins = _share_a_name(a, b) and bool(a.sagas.keys() & b.sagas)
    if moved == common and any(twins or _have_same_code(a, b, name) for name in moved):
        here, there = a.steps[moved[0]].queue, b.steps[moved[0]].queue
        return f'This one sends step "{moved[0]}" to queue {here}, and that one to {there}'
    if step := a.step_without_queue or b.step_without_queue:
        return f'Step "{step}" names no queue, so either app could be sent the other\'s calls'
    if twins:
        return "They look like two deployments of one app, and would share start keys"
    for name in common:
        ours, theirs = a.steps[name], b.steps[name]
        both_run_it = not (ours.remote or theirs.remote) and ours.queue == theirs.queue
        if both_run_it and ours.code != theirs.code:
            return f'Each has its own step "{name}" on queue {ours.queue}'
    if (a.has_handlers or b.has_handlers) and _differ(a.alert_queue, b.alert_queue):
        return (
            f"This one sends alerts to queue {a.alert_queue}, and that one to {b.alert_queue}, so "
            "some would miss their handlers. Services must route the alert task to one queue"
        )
    return None


def _are_linked(a: App, b: App) -> bool:
    """Whether two apps are services of one system.

    A remote step shows that. So does a shared route for alerts, since the app that will use both
    may join later.
    """
    if any(a.steps[name].remote or b.steps[name].remote for name in a.steps.keys() & b.steps):
        return True
    return a.alert_queue == b.alert_queue and a.alert_queue in (*a.routes, *b.routes)


def _common_steps(a: App, b: App) -> tuple[list[str], list[str]]:
    """The steps that both have, and those of them that they send to different queues."""
    common = sorted(a.steps.keys() & b.steps)
    return common, [name for name in common if _differ(a.steps[name].queue, b.steps[name].queue)]


def _have_same_code(a: App, b: App, step: str) -> bool:
    return a.steps[step].code == b.steps[step].code != ""


def _share_a_name(a: App, b: App) -> bool:
    return not set(a.names).isdisjoint(b.names)


def _brokers_differ(a: App, b: App) -> bool:
    return _differ(a.broker, b.broker)


def _differ(a: str, b: str) -> bool:
    """Whether two values are known to differ. An empty value is unknown."""
    return bool(a and b) and a != b


def _newest(new: Mapping[str, T], old: Mapping[str, T]) -> dict[str, T]:
    every = {**new, **{name: value for name, value in old.items() if name not in new}}
    return dict(islice(every.items(), MOST_STEPS))


class NamespaceCheck:
    """Checks that an app belongs in its namespace, before it changes a run or sends a message.

    `describe` must return the same object until the app gains a step, a saga or a handler.
    """

    def __init__(self, store: RedisStore, describe: Callable[[], App]) -> None:
        self._store, self._keys, self.describe = store, store.keys, describe
        self._admitted: App | None = None
        self._version, self._checked_at, self._was_away = b"", -math.inf, False

    def require(self) -> None:
        """Add the app to the namespace's record, or raise `NamespaceConflict`."""
        app = self.describe()
        if app is self._admitted and time.monotonic() - self._checked_at < FRESH_SECONDS:
            return
        # A person may have removed the app from the record, or Redis may have lost that.
        if app is not self._admitted or self._has_changed():
            self._admit(app)
        self._checked_at = time.monotonic()

    def require_once(self) -> None:
        """Check only if this process never has, so that a call's report is never refused."""
        if self._admitted is None:
            self.require()

    def require_if_reached(self) -> None:
        """Check unless Redis is unreachable, for a worker's start and a write to the outbox."""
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
        """Raise if the app's runs may be under another key prefix.

        Called before answering that a run does not exist, since the caller may then start it again.
        """
        if self._admitted is None and time.monotonic() - self._checked_at >= FRESH_SECONDS:
            if why := self._elsewhere(self.record()):
                raise NamespaceConflict(why)
            self._checked_at = time.monotonic()

    def refusal(self) -> str | None:
        """Return the error that `require` would raise, without changing anything."""
        record = self.record()
        return self._elsewhere(record) or self.objection(self.describe(), record)

    def record(self) -> AppRecord:
        return self._read()[1]

    def change(self, edit: Callable[[AppRecord], AppRecord]) -> bytes:
        """Edit the record, again if another process wrote first. Returns the new version."""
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
        self.change(lambda r: replace(r, members=joined(app, r.members, now, by_hand=True)))

    def objection(self, app: App, record: AppRecord) -> str | None:
        if (found := objection(app, record.members)) is None:
            return None
        return (
            f'namespace "{self._keys.namespace}" at {self._store.address} belongs to the app '
            f"{label(found.to.app)}, and this is {label(app)}. {found.why}.\n"
            '  If it is another app or deployment, give it its own Sagas(app, namespace="NAME"), '
            "and queues that the other's workers don't consume (task_default_queue).\n"
            "  If it is that app, renamed or on other queues, or is meant to share its runs, run "
            "`sagas -A MODULE apps --add` once."
        )

    def may_own_unprefixed_runs(self, record: AppRecord) -> bool:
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
        return not known or any(have_anything_in_common(app, each) for each in known)

    def _has_changed(self) -> bool:
        return bool(self._store.read("HGET", self._keys.apps, "version") != self._version)

    def _read(self) -> tuple[bytes, AppRecord]:
        version, record = apps.read(self._store, self._keys)
        return version, record or AppRecord(
            self._store.now(), apps.has_runs(self._store, self._keys)
        )

    def _admit(self, app: App) -> None:
        def join(record: AppRecord) -> AppRecord:
            # Only a process that is starting writes, or old and new releases would take turns.
            if app is self._admitted and member_for(app, record.members):
                return record
            if why := self._elsewhere(record) or self.objection(app, record):
                raise NamespaceConflict(why)
            if not (app.steps or app.sagas):
                # With no steps or sagas to recognise it by, it would match any later app.
                return record
            return replace(record, members=joined(app, record.members, self._store.now()))

        self._version, self._admitted = self.change(join), app

    def _elsewhere(self, record: AppRecord) -> str | None:
        """Return why the app's runs and start keys may not be under its key prefix."""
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
    """Remove an app from the namespace's record."""
    while True:
        version, record = apps.read(store, store.keys)
        members = record.members if record else []
        kept = [member for member in members if member.id != member_id]
        if record is None or len(kept) == len(members):
            raise NotFound(f"the namespace has no app with the id {member_id!r:.80}.")
        if apps.write(store, version, replace(record, members=kept)):
            return


class AppStore(RedisStore):
    """The store of a `Sagas`, which checks that the app belongs in the namespace.

    Every message follows a commit or `take_due`, so checking those covers all sending.
    """

    namespace_check: NamespaceCheck

    @property
    def sql_namespace(self) -> str:
        """The value of the `namespace` column in this app's rows."""
        return self.keys.sql_namespace

    @property
    def unprefixed_namespace(self) -> str:
        """What `sql_namespace` would be if the app had no key prefix."""
        return self.keys.namespace

    @property
    def has_key_prefix(self) -> bool:
        return bool(self.keys.global_keyprefix)

    def add_unsent(self, message: Message) -> None:
        """Record a message that belongs to no commit, for a keeper to send."""
        # The lowest score marks a message that nobody has sent yet.
        self.command("ZADD", self.keys.messages, "NX", 0, encode_message(message))

    def commit(self, commit: Commit) -> CommitResult:
        if commit.new_run:
            self.namespace_check.require()
        else:
            self.namespace_check.require_once()
        return super().commit(commit)

    def commit_all(self, commits: Sequence[Commit]) -> list[CommitResult]:
        self.namespace_check.require()
        return super().commit_all(commits)

    def take_due(self, lease: int, *, runs: int, messages: int) -> DueWork:
        self.namespace_check.require()
        return super().take_due(lease, runs=runs, messages=messages)

    def announce(self, note: bytes, lasts: int) -> None:
        self.namespace_check.require_once()
        super().announce(note, lasts)

    def find(self, key: str) -> tuple[str, str] | None:
        if (found := super().find(key)) is None:
            self.namespace_check.require_no_runs_elsewhere()
        return found

    def load(
        self, run_id: str, steps: Collection[str] | None = (), *, payloads: bool = True
    ) -> StoredRun | None:
        if (found := super().load(run_id, steps, payloads=payloads)) is None:
            self.namespace_check.require_no_runs_elsewhere()
        return found
