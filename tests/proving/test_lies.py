"""Each step here makes one false claim. `prove` must break that claim, and no other."""

import time
from contextlib import suppress

import pytest
import requests

from sagas import Landed, NotLanded, Rejected, Unavailable
from tests.proving.depot import Client
from tests.proving.steps import (
    by_item,
    declare,
    found_by_item,
    fresh,
    is_refused,
    prove,
    verdicts,
)

LIES = {}
SAFE_EITHER_WAY = {"when_unknown": True}


def lie(claims, seen, *, needs_proxy=False, patience=0):
    def plant(make):
        LIES[make.__name__] = make, set(claims.split()), seen, needs_proxy, patience

    return plant


@lie("idempotent", "A repeat with the same key changed something: ['p2'] appeared")
def the_key_is_never_sent(c):
    return declare(c, idempotent=True, do=lambda ctx, item: c.store(item, ref=ctx.key))


@lie("idempotent", "A repeat with the same key changed something")
def the_key_has_the_attempt_in_it(c):
    def store(ctx, item):
        return c.store(item, f"{ctx.key}-{ctx.attempt}", ref=ctx.key)

    return declare(c, idempotent=True, do=store)


@lie("idempotent", "In another run, a call with a new key returned and changed nothing")
def the_key_is_the_steps_id(c):
    return declare(
        c, kind="retriable", idempotent=True, do=lambda ctx, item: c.store(item, ctx.step_id)
    )


@lie("idempotent", "Later in the same run, a call with a new key returned and changed nothing")
def the_key_is_the_runs_id(c):
    return declare(c, idempotent=True, do=lambda ctx, item: c.store(item, ctx.run_id, ref=ctx.key))


@lie("same_args", "a call changed nothing, and returned that one's")
def the_key_is_an_argument(c):
    return declare(
        c,
        kind="pivot",
        idempotent=True,
        do=lambda ctx, item: c.store(item, item),
        remedy=lambda ctx: c.store("apology", ctx.key),
    )


@lie("same_args", "a call and its undo left this change")
def the_undo_goes_by_the_arguments(c):
    return declare(c, undo=by_item(c))


@lie("same_args", "the undo of a call that was never made changed this")
def an_undo_of_nothing_goes_by_the_arguments(c):
    return declare(c, undo=by_item(c), undo_options=SAFE_EITHER_WAY)


@lie("same_args", "the probe said yes to a call that was never made")
def the_probe_goes_by_the_arguments(c):
    return declare(c, probe=found_by_item(c))


@lie("errors", "After an outage that began between two of its requests", needs_proxy=True)
def a_refusal_is_listed_though_the_step_makes_two_requests(c):
    def store(ctx, item):
        c.store(item, ref=ctx.key)
        return c.find(ref=ctx.key)

    return declare(c, do=store, unavailable=is_refused)


@lie("idempotent", "returned null, and the first call")
def a_repeat_gives_no_output(c):
    def store(ctx, item):
        return None if c.find(ref=ctx.key) else c.store(item, ctx.key, ref=ctx.key)

    return declare(c, idempotent=True, do=store)


@lie("idempotent", "raised Rejected: exists already")
def a_repeat_is_rejected(c):
    def store(ctx, item):
        if c.find(ref=ctx.key):
            raise Rejected("exists already")
        return c.store(item, ctx.key, ref=ctx.key)

    return declare(c, idempotent=True, do=store)


@lie(
    "idempotent",
    "was delayed on its way, and a repeat meanwhile made a second effect",
    needs_proxy=True,
)
def it_looks_and_then_creates(c):
    def store(ctx, item):
        return next(iter(c.find(ref=ctx.key)), None) or c.store(item, ref=ctx.key)

    return declare(c, idempotent=True, do=store, settle=5)


@lie("idempotent", "A repeat after a lost reply made a second effect", needs_proxy=True)
def it_remembers_only_the_replies_that_it_got(c):
    known = {}

    def store(ctx, item):
        if ctx.key not in known:
            known[ctx.key] = c.store(item, ref=ctx.key)
        return known[ctx.key]

    # With no settle time, no request is late, so only the lost reply can show it.
    return declare(c, idempotent=True, do=store, settle=0)


@lie("probe", "had still not found it after 0.3 s")
def the_probe_is_stale(c):
    asked = {}

    def search(ctx):
        if time.monotonic() - asked.setdefault(ctx.key, time.monotonic()) < 60:
            return NotLanded()
        return Landed(c.find(ref=ctx.key)[0])

    return declare(c, probe=search)


@lie("probe", "Asked before any call with its key, the probe said that there was one")
def the_probe_always_says_yes(c):
    return declare(c, probe=lambda ctx: Landed(next(iter(c.find(ref=ctx.key)), "none")))


@lie("probe", "Asked before any call with its key, the probe said that there was one")
def the_probe_finds_any_call(c):
    return declare(c, probe=lambda ctx: Landed(c.find()[-1]) if c.find() else NotLanded())


@lie("probe", 'gave ["p1"], though the step returned "p1"')
def the_probe_gives_another_output(c):
    def find(ctx):
        return Landed(found) if (found := c.find(ref=ctx.key)) else NotLanded()

    return declare(c, probe=find)


@lie("probe", "The probe changed something")
def the_probe_makes_the_call(c):
    return declare(
        c, probe=lambda ctx, item: c.store("query", ref=ctx.key, asked=1) and NotLanded()
    )


@lie("probe", "could not reach the provider, the probe said no", needs_proxy=True)
def the_probe_takes_an_error_for_no(c):
    def find(ctx):
        with suppress(requests.ConnectionError, IndexError):
            return Landed(c.find(ref=ctx.key)[0])
        return NotLanded()

    return declare(c, probe=find)


@lie("probe", "Asked after a lost reply, the probe had still not found it", needs_proxy=True)
def the_probe_reads_a_note_that_the_step_writes_last(c):
    notes = {}

    def store(ctx, item):
        notes[ctx.key] = c.store(item, ref=ctx.key)
        return notes[ctx.key]

    def find(ctx):
        return Landed(notes[ctx.key]) if ctx.key in notes else NotLanded()

    return declare(c, do=store, probe=find)


@lie("probe", "said yes to a call that was only partly made", needs_proxy=True)
def the_probe_sees_only_the_first_of_two_writes(c):
    def store(ctx, item):
        return [c.store(each, ref=ctx.key) for each in (item, "its lid")][:1].pop()

    return declare(c, do=store, probe=True)


@lie("undo", "It did not restore what was there before the step: ['p2'] appeared")
def the_undo_does_nothing(c):
    return declare(c, undo=lambda ctx: None)


@lie("undo", "['p1'] is gone")
def the_undo_takes_back_too_much(c):
    def remove(ctx):
        for number in c.find():
            c.remove(number)

    return declare(c, undo=remove, idempotent=True)


@lie("undo", "Asked to undo the older of two calls, it changed this")
def the_undo_takes_the_newest(c):
    return declare(c, undo=lambda ctx: c.remove(c.find()[-1]))


@lie("errors", "After a timeout, the step raised ReadTimeout", needs_proxy=True, patience=None)
def a_timeout_is_listed(c):
    return declare(Client(c.url, timeout=3), kind="retriable", unavailable=requests.Timeout)


@lie("retries", "After a timeout, the client retried by itself", needs_proxy=True, patience=None)
def the_step_retries_a_timeout_with_no_key(c):
    def store(ctx, item):
        with suppress(requests.Timeout):
            return Client(c.url, timeout=3).store(item)
        return c.store(item)

    return declare(c, kind="retriable", do=store)


@lie("undo", "It raised HTTPError: 404")
def the_undo_fails(c):
    return declare(c, undo=lambda ctx, item: c.remove(item))


@lie("undo", "When its connection was refused, the undo returned", needs_proxy=True)
def the_undo_swallows_errors(c):
    def remove(ctx):
        with suppress(requests.ConnectionError):
            for number in c.find(ref=ctx.do_key):
                c.remove(number)

    return declare(c, undo=remove)


@lie("undo.idempotent", "A repeat with the same key raised HTTPError: 404")
def the_undo_is_not_safe_twice(c):
    return declare(c, undo=lambda ctx, result: c.remove(result), undo_options={"idempotent": True})


@lie("undo.probe", "said that there was one")
def the_probe_of_the_undo_says_yes_too_soon(c):
    return declare(c, undo_probe=lambda ctx: Landed(None))


@lie("undo.when_unknown", "With nothing to undo, the undo changed something: ['p1'] is gone")
def an_undo_of_nothing_takes_the_newest(c):
    def remove(ctx):
        for number in c.find()[-1:]:
            c.remove(number)

    return declare(c, undo=remove, undo_options=SAFE_EITHER_WAY)


@lie("undo.when_unknown", "With nothing to undo, the undo raised IndexError")
def an_undo_of_nothing_fails(c):
    return declare(
        c, undo=lambda ctx: c.remove(c.find(ref=ctx.do_key)[0]), undo_options=SAFE_EITHER_WAY
    )


@lie("undo.when_unknown", "Without the result of a step that had landed, the undo left this")
def the_undo_needs_the_result_after_all(c):
    return declare(
        c, undo=lambda ctx, result: result and c.remove(result), undo_options=SAFE_EITHER_WAY
    )


@lie("remedy.idempotent", "A repeat with the same key changed something")
def the_remedy_sends_no_key(c):
    return declare(c, kind="irreversible", remedy=lambda ctx: c.store("apology"))


@lie("readonly", "The step changed something")
def a_read_writes(c):
    return declare(c, kind="readonly")


@lie("before", "The before function changed something")
def the_read_before_writes(c):
    return declare(c, before=lambda ctx: c.store("copy", ref=ctx.key))


@lie("before", "With no way to the provider, it read null", needs_proxy=True)
def the_read_before_takes_an_error_for_nothing_there(c):
    def read(ctx):
        with suppress(requests.ConnectionError):
            return len(c.find())

    return declare(c, before=read)


@lie("marks_call", "took effect, and never entered ctx.calling()")
def the_call_is_outside_its_mark(c):
    def store(ctx, item):
        if not item:
            ctx.calling()
        return c.store(item, ref=ctx.key)

    return declare(c, do=store, marks_call=True)


@lie("marks_call", "before ctx.calling(), but it had taken effect", needs_proxy=True)
def the_mark_comes_after_the_call(c):
    def store(ctx, item):
        number = c.store(item, ref=ctx.key)
        with ctx.calling():
            return number

    return declare(c, do=store, marks_call=True)


@lie("retries", "the client retried by itself, and made a second effect", needs_proxy=True)
def the_client_retries_with_no_key(c):
    eager = Client(c.url, retries=2)
    return declare(c, do=lambda ctx, item: eager.store(item, ref=ctx.key))


@lie("errors", "After a lost reply, the step raised ConnectionError", needs_proxy=True)
def any_connection_error_is_listed(c):
    return declare(c, unavailable=requests.ConnectionError)


@lie("errors", "After a lost reply and a refused connection, the step raised", needs_proxy=True)
def a_refusal_is_listed_though_the_client_retries(c):
    return declare(Client(c.url, retries=2), idempotent=True, unavailable=is_refused)


@lie("errors", "raised Unavailable: try later", needs_proxy=True)
def the_step_vouches_for_an_error_that_its_probe_would_have_checked(c):
    def store(ctx, item):
        try:
            return c.store(item, ref=ctx.key)
        except requests.ConnectionError:
            raise Unavailable("try later") from None

    return declare(c, do=store, probe=True)


@lie("undo.errors", "After a lost reply, the undo raised ConnectionError", needs_proxy=True)
def the_undo_lists_any_connection_error(c):
    return declare(c, undo_options={"rejects": requests.ConnectionError})


@lie("errors", 'raised Rejected: too heavy. That is declared to mean "did nothing"')
def it_rejects_after_its_effect(c):
    def store(ctx, item):
        c.store(item, ref=ctx.key)
        raise Rejected("too heavy")

    return declare(c, do=store)


@lie("effect", "When its connection was refused, the step returned", needs_proxy=True)
def the_step_swallows_errors(c):
    def store(ctx, item):
        with suppress(requests.ConnectionError):
            c.store(item, ref=ctx.key)

    return declare(c, do=store)


@lie("effect", "Its output can't be stored")
def the_output_is_the_clients_own_object(c):
    return declare(c, do=lambda ctx, item: c.store(item, ref=ctx.key) and c.session)


@pytest.mark.parametrize("name", LIES)
def test_a_lie_is_caught(name, depot, proxy, client):
    make, claims, seen, needs_proxy, patience = LIES[name]
    through = proxy if needs_proxy else None
    proof = prove(make(client), args=fresh, observe=depot.held, proxy=through, patience=patience)
    assert not proof.ok
    assert verdicts(proof, "broken") == claims, proof
    assert seen in proof.findings[min(claims)].detail, proof
    if depot.parcels:
        assert proof.left, proof
