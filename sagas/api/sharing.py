"""Which apps may share a namespace.

Any keeper of a namespace sends any run's calls and alerts, by its own app's broker and routes, and
all of its runs share start keys and locks. That is right for the processes and releases of one app,
and for services that use each other's steps. Any other pair would run each other's calls.

Nothing that is stored for a run depends on these rules, so a wrong answer frees no start key.
"""

import secrets
from collections.abc import Mapping, Sequence
from itertools import islice
from typing import NamedTuple, TypeVar

from msgspec.structs import replace

from sagas.store.redis.apps import App, Member

T = TypeVar("T")

MOST_APPS, MOST_NAMES, MOST_STEPS = 50, 8, 300


class Objection(NamedTuple):
    to: Member
    why: str


def member_for(app: App, members: Sequence[Member]) -> Member | None:
    """The member that `app` is a process or a release of."""
    return next((member for member in members if is_same(app, member.app)), None)


def objection(app: App, members: Sequence[Member]) -> Objection | None:
    own = member_for(app, members)
    others = [member for member in members if not is_same(app, member.app)]
    for other in others:
        if own and (other.id in own.added_beside or own.id in other.added_beside):
            continue
        if why := _hazard(app, other.app):
            return Objection(other, why)
    # A service with no saga starts no run, so it may come before the one that uses its steps.
    starters = [other for other in others if other.app.sagas]
    if own or not app.sagas or not starters or any(_are_linked(app, o.app) for o in others):
        return None
    return Objection(starters[0], "Neither uses the other's steps, yet they would share start keys")


def joined(app: App, members: Sequence[Member], now: int, *, by_hand: bool = False) -> list[Member]:
    """The members with `app` among them, the most recently seen first."""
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


def _hazard(a: App, b: App) -> str | None:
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
    """By a remote step or, as the app that will use both may come later, by a route for alerts."""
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
    """What is not known is empty, and differs from nothing."""
    return bool(a and b) and a != b


def _newest(new: Mapping[str, T], old: Mapping[str, T]) -> dict[str, T]:
    every = {**new, **{name: value for name, value in old.items() if name not in new}}
    return dict(islice(every.items(), MOST_STEPS))
