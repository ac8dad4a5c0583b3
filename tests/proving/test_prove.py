"""True steps pass, and a proof that could not be made does not."""

import asyncio
import json
import logging
import sqlite3
import subprocess
import sys
import threading
from contextlib import closing
from dataclasses import dataclass
from datetime import timedelta
from decimal import Decimal
from itertools import count
from uuid import uuid4

import httpx
import pytest
import requests
from pydantic import BaseModel, SecretStr

from sagas import (
    Accepted,
    Before,
    Catalogue,
    Ctx,
    InvalidInput,
    InvalidPlan,
    Landed,
    NotLanded,
    Provide,
    Rejected,
)
from sagas.testing import Finding, Proof, Proxy
from sagas.testing.proving import trials
from tests.proving.depot import Client
from tests.proving.steps import (
    UNTESTED,
    by_item,
    declare,
    found_by_item,
    fresh,
    is_invalid,
    is_refused,
    prove,
    verdicts,
)
from tests.support.ports import free_port

EVERYTHING = {
    "idempotent": True,
    "probe": True,
    "unavailable": is_refused,
    "rejects": is_invalid,
    "undo_options": {"idempotent": True, "when_unknown": True},
}


def test_a_true_step_holds_every_claim_and_leaves_nothing(depot, proxy, client, caplog):
    def gone(ctx):
        return NotLanded() if client.find(ref=ctx.do_key) else Landed(None)

    step = declare(
        client, **EVERYTHING, before=lambda ctx: client.find(), undo_probe=gone, settle=5
    )
    proof = prove(
        step, args=fresh, observe=depot.held, proxy=proxy, rejected=lambda: {"item": "gas"}
    )
    assert isinstance(proof, Proof) and proof and proof.ok and proof.step == "parcel.store"
    own = {"effect", "same_args", "before", "idempotent", "probe", "retries", "errors", "undo"}
    undos = {
        f"undo.{each}" for each in ("idempotent", "probe", "when_unknown", "retries", "errors")
    }
    assert verdicts(proof, "held") == own | undos
    assert verdicts(proof, "not tested") == UNTESTED
    assert "arrived after its repeat" in proof.findings["idempotent"].detail
    assert "Nothing had changed when it raised HTTPError: 422" in proof.findings["errors"].detail
    assert (depot.parcels, proof.left, proof.problems) == ({}, [], [])
    assert caplog.record_tuples == [
        (
            "sagas",
            logging.WARNING,
            'Proving step "parcel.store", with real calls that have real effects.',
        )
    ]


def test_with_no_proxy_lost_replies_are_not_tested(depot, client):
    proof = prove(declare(client), args=fresh, observe=depot.held)
    assert proof.ok
    assert verdicts(proof, "held") == {"effect", "same_args", "undo"}
    why = "No reply can be lost without a proxy."
    assert proof.findings["retries"] == Finding("retries", "not tested", why)
    assert proof.findings["undo.idempotent"].verdict == "not tested"
    assert proof.calls == 12
    assert str(proof).splitlines()[:2] == [
        "parcel.store: ok. Real calls: 12.",
        f"  held    effect     {proof.findings['effect'].detail}",
    ]
    assert json.loads(json.dumps(proof.as_dict()))["findings"]["undo"]["verdict"] == "held"


def test_a_client_that_retries_with_the_key_is_noticed_and_passes(depot, proxy):
    step = declare(Client(proxy.url, retries=2), idempotent=True, rejects=is_invalid)
    proof = prove(step, args=fresh, observe=depot.held, proxy=proxy)
    assert proof.ok
    assert proof.findings["retries"].detail.startswith("After a lost reply, the client retried")
    assert proof.findings["errors"].verdict == "not tested"
    assert "a rate limit might" in proof.findings["errors"].detail


def test_a_listed_error_may_follow_an_effect_if_there_is_a_probe(depot, proxy, client):
    step = declare(client, probe=True, unavailable=requests.ConnectionError)
    proof = prove(step, args=fresh, observe=depot.held, proxy=proxy)
    assert proof.ok
    assert "safe only because of the probe" in proof.findings["errors"].detail


def test_observe_may_use_the_steps_own_client_and_arguments(depot, proxy, client):
    step = declare(client, **EVERYTHING)
    proof = prove(step, args=fresh, observe=lambda item: client.find(item=item), proxy=proxy)
    assert proof.ok
    assert verdicts(proof, "not tested") == UNTESTED
    assert "did not retry" in proof.findings["retries"].detail
    assert depot.parcels == {}


def test_an_observe_that_reads_one_item_sees_an_undo_take_another(depot, client):
    def remove(ctx):
        for number in client.find():
            client.remove(number)

    proof = prove(
        declare(client, undo=remove), args=fresh, observe=lambda item: client.find(item=item)
    )
    assert proof.findings["undo"].detail == "It changed the effect of another call: lost 'p1'."


def test_going_by_the_arguments_is_right_if_they_are_unique(depot, client):
    step = declare(client, probe=found_by_item(client), undo=by_item(client))
    proof = prove(step, args=fresh, observe=depot.held, unique_args=True)
    assert (proof.ok, proof.findings["same_args"].verdict) == (True, "not tested")


def test_a_refused_call_must_not_be_found_or_undone(depot, client):
    def store(ctx, item):
        if client.find(item=item):
            raise Rejected("it is taken")
        return client.store(item)

    def taken():
        client.store("seat")
        return {"item": "seat"}

    options = {"undo": by_item(client), "undo_options": {"when_unknown": True}}
    step = declare(client, do=store, probe=found_by_item(client), **options)
    proof = prove(step, args=fresh, observe=depot.held, rejected=taken, unique_args=True)
    assert verdicts(proof, "broken") == {"probe", "undo.when_unknown"}
    assert "about a call that was refused" in proof.findings["probe"].detail
    assert "After a call that was refused" in proof.findings["undo.when_unknown"].detail
    # With no proxy, only half of that claim has been tested.
    assert proof.findings["errors"].verdict == "not tested"


def test_the_before_function_may_be_what_refuses_a_call(depot, client):
    def read(ctx, item):
        if item == "gas" or client.find(item=item):
            raise Rejected("not here")

    step = declare(client, before=read)
    proof = prove(step, args=fresh, observe=depot.held, rejected=lambda: {"item": "gas"})
    assert (proof.ok, proof.findings["same_args"].verdict, depot.parcels) == (True, "held", {})


def test_a_step_that_sets_a_state_is_not_called_broken():
    flags, steps = {}, Catalogue()

    class Binary:
        def __bytes__(self):
            return b"on"

    @steps.retriable("flag.set", idempotent=True)
    def set_flag(ctx: Ctx, item: str) -> str:
        flags[item] = Binary()
        return item

    proof = prove(set_flag, args=fresh, observe=lambda: flags)
    assert (proof.ok, proof.findings["same_args"].verdict) == (True, "not tested")


def test_a_step_with_two_keyed_writes_passes(depot, proxy, client):
    def store(ctx, item):
        return [client.store(each, ctx.key + each, ref=ctx.key) for each in (item, "lid")]

    step = declare(client, do=store, idempotent=True, undo_options={"idempotent": True})
    assert prove(step, args=fresh, observe=depot.held, proxy=proxy).ok
    assert depot.parcels == {}


def test_async_functions_share_one_client(depot, proxy):
    client, steps = httpx.AsyncClient(base_url=proxy.url, trust_env=False), Catalogue()

    @steps.compensable("parcel.store", idempotent=True, unavailable=httpx.ConnectError)
    async def store(ctx: Ctx, item: str) -> str:
        headers = {"Idempotency-Key": ctx.key}
        return (await client.post("/parcels", params={"item": item}, headers=headers)).json()

    @store.undo(idempotent=True)
    async def remove(ctx: Ctx, result: str) -> None:
        await client.delete(f"/parcels/{result}")

    async def args():
        return fresh()

    async def observe():
        return (await client.get("/parcels")).json()

    async def in_an_async_test():
        return prove(store, args=args, observe=observe, proxy=proxy)

    proof = asyncio.run(in_an_async_test())
    assert proof.ok
    assert verdicts(proof, "not tested") == UNTESTED
    assert depot.parcels == {}


def test_a_read_that_changes_nothing_passes(depot, client):
    step = declare(client, kind="readonly", do=lambda ctx, item: client.find(item=item))
    proof = prove(step, args=fresh, observe=depot.held)
    assert (proof.ok, verdicts(proof, "held"), proof.left) == (True, {"readonly"}, [])


def test_what_cannot_be_undone_is_listed_with_its_key(depot, client):
    proof = prove(declare(client, kind="retriable"), args=fresh, observe=depot.held)
    [(number, parcel)] = depot.parcels.items()
    assert proof.ok
    assert proof.left == [
        f"the call with the key {parcel['ref']} and the arguments "
        f'{{"item":"{parcel["item"]}"}}, which returned "{number}".'
    ]


def test_a_remedy_runs_once_for_each_call(depot, client):
    step = declare(client, kind="pivot", remedy=lambda ctx: client.store("apology", ctx.key))
    proof = prove(step, args=fresh, observe=depot.held)
    assert verdicts(proof, "held") == {"effect", "remedy", "remedy.idempotent"}
    assert [each.endswith("Its remedy ran.") for each in proof.left] == [True, True]
    assert list(depot.held().values()).count("apology") == 2


def test_both_effects_of_a_false_key_are_undone(depot, client):
    def remove(ctx, result):
        client.remove(result, ctx.key)

    step = declare(client, idempotent=True, do=lambda ctx, item: client.store(item), undo=remove)
    proof = prove(step, args=fresh, observe=depot.held)
    assert (verdicts(proof, "broken"), proof.left, depot.parcels) == ({"idempotent"}, [], {})


def test_what_args_makes_is_not_taken_for_a_leftover(depot, client):
    proof = prove(declare(client), args=lambda: {"item": client.store("shelf")}, observe=depot.held)
    assert (proof.ok, proof.left) == (True, [])


def test_an_interrupted_proof_cleans_up(depot, client):
    def find(ctx):
        if client.find(ref=ctx.key):
            raise KeyboardInterrupt
        return NotLanded()

    with pytest.raises(KeyboardInterrupt):
        prove(declare(client, probe=find), args=fresh, observe=depot.held)
    assert (depot.parcels, next(depot.ids)) == ({}, 2)


def test_a_call_that_its_before_function_cannot_undo_is_not_undone(depot, client):
    step = declare(client, before=lambda ctx: Before(None, no_undo="it is too large"))
    proof = prove(step, args=fresh, observe=depot.held)
    assert proof.findings["undo"].verdict == "not tested"
    assert "it is too large" in proof.findings["undo"].detail
    assert len(proof.left) == len(depot.parcels) == 4


@pytest.mark.parametrize(("is_keyed", "verdict"), [(True, "held"), (False, "broken")])
def test_an_effect_that_shows_late_is_waited_for(is_keyed, verdict):
    sent, copies, steps = {}, [{}], Catalogue()

    @steps.retriable("mail.send", idempotent=True, settle=0.1)
    def send(ctx: Ctx, item: str) -> None:
        sent[ctx.key if is_keyed else len(sent)] = item

    def one_look_behind():
        copies.append(dict(sent))
        return copies.pop(0)

    assert (
        prove(send, args=fresh, observe=one_look_behind).findings["idempotent"].verdict == verdict
    )


def test_one_effect_is_undone_once_though_its_repeat_gave_another_output():
    stock, keys, steps = [100], set(), Catalogue()

    @steps.compensable("reserve", idempotent=True)
    def reserve(ctx: Ctx) -> bool:
        is_new = ctx.key not in keys
        keys.add(ctx.key)
        stock[0] -= is_new
        return is_new

    @reserve.undo()
    def release(ctx: Ctx, result: bool) -> None:
        stock[0] += 1

    assert verdicts(prove(reserve, args=dict, observe=lambda: stock), "broken") == {"idempotent"}
    assert stock == [100]


def test_a_remedy_that_may_have_landed_unseen_is_not_called_again():
    charges, refunds, steps = [], [], Catalogue()
    charge = steps.pivot("charge", approval="never", settle=0)(lambda ctx: charges.append(ctx.key))

    @charge.remedy()
    def refund(ctx: Ctx) -> None:
        refunds.append(ctx.do_key)
        raise TimeoutError

    prove(charge, args=dict, observe=lambda: charges)
    assert sorted(refunds) == sorted(charges)


def test_an_undo_of_a_version_that_a_newer_one_hides_is_true():
    versions, steps = {}, Catalogue()
    write = steps.compensable("write")(lambda ctx, item: versions.update({ctx.key: item}))
    write.undo()(lambda ctx: versions.pop(ctx.do_key))
    proof = prove(write, args=fresh, observe=lambda: list(versions.values())[-1:])
    assert (proof.ok, proof.left, versions) == (True, [], {})


def test_an_accepted_call_is_followed_by_its_probe(depot, client):
    asked = count()

    def begin(ctx: Ctx, item: str) -> Accepted[str]:
        client.store(item, ref=ctx.key)
        return Accepted()

    def find(ctx: Ctx):
        if not (found := client.find(ref=ctx.key)):
            return NotLanded()
        return Landed(found[0]) if next(asked) else Accepted()

    def remove(ctx, result):
        client.remove(result)

    options = {"do": begin, "undo": remove, "accepts": timedelta(days=1)}
    proof = prove(declare(client, probe=find, **options), args=fresh, observe=depot.held)
    assert (verdicts(proof, "held"), depot.parcels) == (
        {"effect", "probe", "same_args", "undo"},
        {},
    )
    proof = prove(declare(client, **options), args=fresh, observe=depot.held)
    assert proof.findings["undo"].detail == "It takes the step's output, and there was none."
    assert len(proof.left) == len(depot.parcels) == 4


def test_factories_are_overridden_and_labels_given(depot, client):
    def live_client():
        raise AssertionError("the real client was made")

    def store(ctx: Ctx, item: str, via: Client = Provide(live_client)):
        return via.store(ctx.meta["tenant"] + item)

    step = declare(client, kind="retriable", do=store)
    given = {"args": fresh, "observe": depot.held, "meta": {"tenant": "acme/"}}
    assert prove(step, override={live_client: lambda: client}, **given).ok
    assert depot.held()["p1"].startswith("acme/kettle")
    with pytest.raises(InvalidInput, match="no step under test has Provide"):
        prove(step, override={Client: lambda: client}, **given)


def test_a_step_gets_its_arguments_as_a_worker_would_give_them():
    class Money(BaseModel):
        amount: Decimal

    @dataclass
    class Account:
        entries: set

    account, steps = Account(set()), Catalogue()

    @steps.retriable("pay", idempotent=True)
    def pay(ctx: Ctx, money: Money, note: str = "rent") -> None:
        account.entries.add((ctx.key, money.amount, note))

    def observe(**given):
        assert given == {"money": Money(amount=Decimal("1.50")), "note": "rent"}
        return account

    assert prove(pay, args=lambda: {"money": {"amount": "1.50"}}, observe=observe).ok
    assert [entry[1:] for entry in account.entries] == [(Decimal("1.50"), "rent")] * 5


def test_a_proof_shows_no_secret_and_no_control_character():
    held, steps = [], Catalogue()

    @steps.retriable("card.save", idempotent=True, settle=0)
    def save(ctx: Ctx, card: SecretStr) -> SecretStr:
        if held:
            raise ValueError(f"{card.get_secret_value()} is known \x1b[2J")
        held.append(card.get_secret_value())
        return SecretStr("tok_hunter2hunter2")

    proof = prove(save, args=lambda: {"card": "4242424242424242"}, observe=lambda: held)
    assert verdicts(proof, "broken") == {"idempotent"}
    said = str(proof) + json.dumps(proof.as_dict())
    assert "4242" not in said and "hunter2" not in said and "\x1b" not in said


def test_a_secret_output_whose_reply_was_lost_is_not_shown(depot, proxy, client):
    def issue(ctx: Ctx, item: str) -> SecretStr:
        client.store(token := f"hunter2-{uuid4().hex}")
        return SecretStr(token)

    step = declare(client, kind="retriable", do=issue, unavailable=requests.ConnectionError)
    proof = prove(step, args=fresh, observe=depot.held, proxy=proxy)
    assert verdicts(proof, "broken") == {"errors"}
    assert "hunter2" not in str(proof)


def lands_late(effects, name):
    def call(ctx: Ctx) -> None:
        threading.Timer(0.3, effects.append, [name]).start()
        raise TimeoutError

    return call


def test_a_remedy_in_doubt_is_not_called_again():
    effects, steps = [], Catalogue()
    charge = steps.pivot("charge", approval="never", settle=60)(
        lambda ctx: effects.append("charge")
    )
    charge.remedy()(lands_late(effects, "refund"))
    proof = prove(charge, args=dict, observe=lambda: effects)
    assert verdicts(proof, "broken") == {"remedy"}
    assert effects == ["charge", "charge", "refund", "refund"]


def test_a_step_in_doubt_is_not_called_again_and_is_listed():
    effects = []
    charge = Catalogue().retriable("charge", settle=60)(lands_late(effects, "charge"))
    proof = prove(charge, args=dict, observe=lambda: effects)
    assert (effects, len(proof.left), proof.calls) == (["charge"], 1, 1)


def test_a_call_that_may_yet_land_is_listed(monkeypatch):
    monkeypatch.setattr(trials, "_LONGEST_DOUBT", 0)
    charge = Catalogue().retriable("charge", settle=600)(lands_late([], "charge"))
    [left] = prove(charge, args=dict, observe=list).left
    assert left.endswith("An attempt failed, and may still land.")


def test_what_an_undo_has_left_is_named(depot, proxy, client):
    step = declare(client, undo=lambda ctx: None)
    proof = prove(step, args=fresh, observe=depot.held)
    assert all(any(repr(number) in each for each in proof.left) for number in depot.parcels)


def test_a_client_that_outlasts_the_patience_is_not_tested_for_timeouts(depot, proxy, client):
    step = declare(client, kind="retriable")
    proof = prove(step, args=fresh, observe=depot.held, proxy=proxy, patience=0.05)
    why = "The client was still waiting for its reply after 0.05 s."
    assert (proof.ok, proof.findings["timeouts"]) == (True, Finding("timeouts", "not tested", why))


def test_a_client_with_no_timeout_is_stopped_by_the_steps(depot, proxy, client):
    step = declare(client, kind="retriable", idempotent=True, timeout=3)
    proof = prove(step, args=fresh, observe=depot.held, proxy=proxy, patience=None)
    assert proof.ok
    assert "After a timeout, the client did not retry" in proof.findings["retries"].detail


def test_an_observe_that_is_bound_to_its_thread_is_named(depot, proxy, client):
    with closing(sqlite3.connect(":memory:")) as db:

        def observe():
            return db.execute("SELECT ?", [len(depot.parcels)]).fetchone()

        proof = prove(declare(client), args=fresh, observe=observe, proxy=proxy)
    assert proof.problems[0].startswith("Called from the proxy's thread, observe failed: Program")
    assert depot.parcels == {}


def test_a_step_is_interrupted_at_its_timeout(depot, client):
    step = declare(client, do=lambda ctx, item: threading.Event().wait(), timeout=0.05)
    proof = prove(step, args=fresh, observe=depot.held)
    assert proof.problems == ["The step raised StepTimeout: the call passed its timeout."]


@pytest.mark.parametrize(
    ("given", "problem"),
    [
        ({"observe": lambda: 1}, "The step returned, and observe saw no change"),
        ({"observe": count().__next__}, "observe gave two different answers"),
        ({"observe": lambda: [object()]}, "observe failed: InvalidInput: it returned a object"),
        ({"observe": lambda: 1 / 0}, "observe failed: ZeroDivisionError"),
        ({"args": lambda: {"itme": "x"}}, 'the step takes no argument "itme". It takes: item'),
        ({"args": lambda: {"item": 3}}, 'argument "item" of step "parcel.store"'),
        ({"args": dict}, "is missing"),
        ({"args": lambda: ("x",)}, "it must return a dict, not a tuple"),
        ({"args": lambda: {"item": "gas"}}, "The step raised HTTPError: 422"),
        ({"rejected": fresh}, "The step did not fail with the arguments of rejected"),
        ({"rejected": lambda: {"item": "gas"}}, "That is not listed in rejects"),
    ],
)
def test_a_faulty_set_up_proves_nothing_and_leaves_nothing(depot, client, given, problem):
    proof = prove(declare(client), **{"args": fresh, "observe": depot.held, **given})
    assert not proof and not proof.ok and verdicts(proof, "broken") == set()
    assert [problem in each for each in proof.problems] == [True], proof.problems
    assert f"problem: {proof.problems[0]}" in str(proof)
    assert depot.parcels == {}


def test_a_client_that_bypasses_the_proxy_proves_nothing(depot, proxy):
    proof = prove(declare(Client(depot.url)), args=fresh, observe=depot.held, proxy=proxy)
    assert not proof.ok
    assert proof.problems == [
        "The step sent nothing through the proxy. Point its client at the proxy."
    ]


def test_a_sandbox_that_is_down_is_named(depot):
    with Proxy(f"http://127.0.0.1:{free_port()}") as proxy:
        proof = prove(declare(Client(proxy.url)), args=fresh, observe=depot.held, proxy=proxy)
    assert "The proxy can't reach 127.0.0.1" in proof.problems[0]


def test_wrong_arguments_are_refused_before_any_call(depot, client):
    step, steps = declare(client), Catalogue()
    unfinished = steps.compensable("half")(lambda ctx: None)
    whole = steps.compensable("whole")(lambda ctx: None)
    given = {"step": step, "args": fresh, "observe": depot.held}
    for wrong, said in [
        ({"step": print}, "prove takes a step, not a"),
        ({"step": whole.undo()(lambda ctx: None)}, 'proves the undo of step "whole" with it'),
        ({"args": fresh()}, "Write args=lambda"),
        ({"rejected": fresh()}, "Write rejected=lambda"),
        ({"observe": depot.held()}, "observe takes a function"),
        ({"observe": lambda sku: 0}, 'observe takes "sku", .* It may take: item'),
        ({"proxy": depot.url}, "proxy takes a sagas.testing.Proxy"),
    ]:
        with pytest.raises(InvalidInput, match=said):
            prove(**given | wrong)
    with pytest.raises(InvalidPlan, match="has no undo"):
        prove(**given | {"step": unfinished})
    assert next(depot.ids) == 1


def test_pytest_shows_the_whole_proof_of_a_test_that_fails(tmp_path):
    (tmp_path / "test_it.py").write_text(
        "from sagas import Catalogue\n"
        "from sagas.testing import prove\n"
        "sent = []\n"
        "send = Catalogue().retriable('send', idempotent=True)(lambda ctx: sent.append(1))\n"
        "def test_it():\n"
        "    assert prove(send, args=dict, observe=lambda: sent).ok\n"
    )
    done = subprocess.run([sys.executable, "-m", "pytest"], cwd=tmp_path, capture_output=True)
    _, section = done.stdout.decode().split(" saga proof ")
    assert "broken  idempotent  A repeat with the same key changed something: gained 1" in section
