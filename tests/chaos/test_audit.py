"""The audit passes an honest run, and finds each kind of violation in a doctored one."""

import copy
from contextlib import closing
from dataclasses import replace
from decimal import Decimal
from itertools import dropwhile

import pytest
import redis

from saga_catalogue.orders import Order
from saga_catalogue.providers.wire import Fault
from saga_catalogue.subscriptions import Subscription
from saga_workers.chaos.checks import Breach, violations
from saga_workers.chaos.evidence import RunRecord, gather
from saga_workers.chaos.runner import chaos_cluster, patient_providers, run_chaos
from saga_workers.chaos.script import SETTINGS, Blow, Harm, ScriptedOrder, Story
from saga_workers.chaos.summary import summarise
from sagas import EventType, Status
from sagas.store.redis.keys import Keys

CAPTURE = "payment.capture"
KEYS = Keys("sagas")


def case(name, total=90, **options):
    return ScriptedOrder(Order(id=name, total=Decimal(total)), **options)


def fault(action, kind, times=1):
    return (Fault(action=action, kind=kind, times=times),)


LATE = Blow(Harm.LATE_FREEZE, CAPTURE, seconds=SETTINGS.timeout + SETTINGS.settle)
CASES = [
    case("late", keyed=False, blow=LATE),
    case("plain"),
    case("approved", 180, story=Story.APPROVED),
    case("denied", 180, story=Story.DENIED),
    case("cancelled", 180, story=Story.CANCELLED, cancel_after=0),
    case("declined", faults=fault(CAPTURE, "reject", None)),
    case("dropped", keyed=False, faults=fault(CAPTURE, "drop")),
    case("errored", keyed=False, faults=fault(CAPTURE, "error")),
    case("void-refused", 180, story=Story.DENIED, faults=fault("payment.void", "reject")),
    # Month 1 is paid by the wallet after a reminder, and month 2 by a card whose reply is lost.
    ScriptedOrder(
        Subscription(id="member", price=9, months=2, trial=0, period=0, grace=0),
        faults=(
            *fault("card.charge", "reject", 2),
            *fault("wallet.debit", "reject"),
            *fault("card.charge", "drop"),
        ),
    ),
]


@pytest.fixture(scope="module")
def played(tmp_path_factory):
    with chaos_cluster(tmp_path_factory.mktemp("chaos"), 2) as cluster:
        notes = run_chaos(cluster, CASES, window=10, patience=100)
        yield cluster, notes, gather(cluster)


@pytest.fixture
def cluster(played):
    return played[0]


@pytest.fixture
def notes(played):
    return copy.deepcopy(played[1])


@pytest.fixture
def evidence(played):
    return copy.deepcopy(played[2])


@pytest.fixture
def late(notes):
    """The order whose capture landed late. A blow that misses takes a new one."""
    (strike,) = notes.strikes
    return strike.order


@pytest.fixture
def store(cluster):
    """Whatever a test does to it is put back."""
    with redis.Redis.from_url(cluster.settings.store) as store:
        before = {key: store.dump(key) for key in store.scan_iter("sagas:*")}
        yield store
        store.flushdb()
        for key, value in before.items():
            store.restore(key, 0, value)


def found(evidence, notes):
    return {(each.breach, each.order) for each in violations(evidence, notes, SETTINGS)}


def effect_of(ledger, action):
    return next(effect for effect in ledger.effects if effect.action == action)


def rewrite(evidence, notes, order, keep=lambda event: True, **report):
    history = evidence.histories[notes.started[order]]
    journal = [event for event in history.journal if keep(event)]
    evidence.histories[notes.started[order]] = RunRecord(replace(history.report, **report), journal)


def test_an_honest_run_passes_and_the_operator_went_by_the_ledger(evidence, notes):
    assert violations(evidence, notes, SETTINGS) == []
    histories = {history.report.key: history for history in evidence.histories.values()}
    for order, landed in (("dropped", True), ("errored", False)):
        # The freeze of another order may first have caught this one's call on the same worker.
        since = dropwhile(lambda e: e.data.get("outcome") != "unknown", histories[order].journal)
        assert next(e.data["landed"] for e in since if e.type == "resolved") is landed
        assert histories[order].report.status is Status.COMPLETED
    for order in ("denied", "cancelled", "declined", "void-refused"):
        assert histories[order].report.status is Status.COMPENSATED
    assert notes.decisions["void-refused"][EventType.RETRIED] == 1


def test_a_late_duplicate_that_a_person_was_told_of_is_counted_apart(evidence, notes, late):
    summary = summarise(evidence, notes, SETTINGS, seed=0, seconds=0)
    assert [effect.action for effect in evidence.ledgers[late].effects].count(CAPTURE) == 2
    assert (summary.late_duplicates, summary.violations) == (1, [])
    assert summary.blows[Harm.LATE_FREEZE].hit == 1
    assert summary.parked["late_report"] >= 1


def test_a_late_duplicate_that_nobody_was_told_of_is_a_violation(evidence, notes, late):
    rewrite(evidence, notes, late, lambda event: event.data.get("code") != "late_report")
    assert (Breach.DUPLICATE_EFFECT, late) in found(evidence, notes)


def test_a_late_report_does_not_excuse_writing_off_a_call_that_was_on_time(evidence, notes, late):
    ledger = evidence.ledgers[late]
    effect_of(ledger, CAPTURE).at = next(c.at for c in ledger.calls if c.action == CAPTURE)
    assert (Breach.DUPLICATE_EFFECT, late) in found(evidence, notes)


@pytest.mark.parametrize("action", [CAPTURE, "email.confirm"])
def test_a_late_report_excuses_only_its_own_call(evidence, notes, late, action):
    evidence.ledgers[late].effects.append(effect_of(evidence.ledgers[late], action))
    assert found(evidence, notes) == {(Breach.DUPLICATE_EFFECT, late)}


def test_a_blow_that_cut_no_call_is_not_counted_as_a_hit(evidence, notes):
    (strike,) = notes.strikes
    notes.strikes = [replace(strike, harm=harm, at=strike.at - 3600) for harm in Harm]
    blows = summarise(evidence, notes, SETTINGS, seed=0, seconds=0).blows
    assert {(each.struck, each.hit) for each in blows.values()} == {(1, 0)}


@pytest.mark.parametrize(("order", "action"), [("plain", CAPTURE), ("denied", "stock.release")])
def test_an_effect_applied_twice(evidence, notes, order, action):
    evidence.ledgers[order].effects.append(effect_of(evidence.ledgers[order], action))
    assert found(evidence, notes) == {(Breach.DUPLICATE_EFFECT, order)}


def test_a_replayed_capture_is_a_blind_repeat_unless_it_was_a_rejection(evidence, notes):
    for order in ("plain", "declined"):
        calls = evidence.ledgers[order].calls
        capture = next(call for call in calls if call.action == CAPTURE)
        calls.append(capture.model_copy(update={"outcome": "replayed"}))
    assert found(evidence, notes) == {(Breach.BLIND_REPEAT, "plain")}


@pytest.mark.parametrize(
    ("order", "action"), [("plain", "email.confirm"), ("declined", "stock.release")]
)
def test_a_reported_effect_that_the_ledger_lacks(evidence, notes, order, action):
    evidence.ledgers[order].effects.remove(effect_of(evidence.ledgers[order], action))
    assert found(evidence, notes) == {(Breach.FALSE_STATUS, order)}


def test_an_effect_that_the_report_lacks(evidence, notes):
    evidence.ledgers["declined"].effects.append(effect_of(evidence.ledgers["plain"], CAPTURE))
    assert found(evidence, notes) == {
        (Breach.FALSE_STATUS, "declined"),
        (Breach.WRONG_UNDO, "declined"),
    }


def test_an_output_that_is_not_the_providers(evidence, notes):
    effect_of(evidence.ledgers["plain"], CAPTURE).id = "charge-0"
    assert found(evidence, notes) == {(Breach.FALSE_STATUS, "plain")}


@pytest.mark.parametrize(
    ("order", "report"),
    [
        ("plain", {"status": Status.COMPENSATED}),
        ("declined", {"status": Status.COMPLETED}),
        ("declined", {"unknown": [CAPTURE]}),
        ("declined", {"standing": ["stock.reserve"]}),
        ("plain", {"standing": []}),
    ],
)
def test_a_report_that_says_what_is_not_so(evidence, notes, order, report):
    rewrite(evidence, notes, order, **report)
    assert found(evidence, notes) == {(Breach.FALSE_STATUS, order)}


def test_a_parked_report_that_hid_its_doubt(evidence, notes):
    seen = notes.sightings["dropped"]
    version = max(seen)
    seen[version] = replace(seen[version], report=replace(seen[version].report, unknown=[]))
    assert found(evidence, notes) == {(Breach.FALSE_STATUS, "dropped")}


def test_a_large_capture_with_no_approval(evidence, notes):
    rewrite(evidence, notes, "approved", lambda event: event.type is not EventType.APPROVED)
    assert found(evidence, notes) == {
        (Breach.UNPERMITTED_EFFECT, "approved"),
        (Breach.LOST_DECISION, "approved"),
    }


def test_a_capture_in_a_run_that_was_cancelled(evidence, notes):
    cancelled = evidence.histories[notes.started["cancelled"]].journal
    journal = evidence.histories[notes.started["plain"]].journal
    journal += [event for event in cancelled if event.type is EventType.CANCELLED]
    assert found(evidence, notes) == {(Breach.UNPERMITTED_EFFECT, "plain")}


def test_undos_in_the_wrong_order(evidence, notes):
    effects = evidence.ledgers["denied"].effects
    effects[-2:] = reversed(effects[-2:])
    assert found(evidence, notes) == {(Breach.WRONG_UNDO, "denied")}


def details(evidence, notes):
    return {(each.breach, each.detail) for each in violations(evidence, notes, SETTINGS)}


@pytest.mark.parametrize(
    ("like", "changes", "breach", "says"),
    [
        ("seat.add", {}, Breach.DUPLICATE_EFFECT, "map:0:seat.add was applied 2 times"),
        ("seat.add", {"key": "stray"}, Breach.FALSE_STATUS, "seat.add stray is reported absent"),
        ("wallet.debit", {"args": {"month": 2, "hold": ""}}, Breach.DUPLICATE_EFFECT, "paid 2"),
        ("wallet.hold", {"args": {"month": 2}}, Breach.DUPLICATE_EFFECT, "the card had paid"),
        ("wallet.hold", {"id": "hold-0"}, Breach.FALSE_STATUS, "neither debited nor released"),
        ("card.charge", {"args": {"month": 3}}, Breach.FALSE_STATUS, "counts 2 months as paid"),
    ],
)
def test_an_effect_too_many_in_a_subscription(evidence, notes, like, changes, breach, says):
    ledger = evidence.ledgers["member"]
    ledger.effects.append(effect_of(ledger, like).model_copy(update=changes))
    assert any(says in text for kind, text in details(evidence, notes) if kind is breach)


def test_a_refund_of_a_kept_month(evidence, notes):
    charge = effect_of(evidence.ledgers["member"], "card.charge")
    refund = {"action": "payment.refund", "id": "refund-0", "args": {"charge": charge.id}}
    evidence.ledgers["member"].effects.append(charge.model_copy(update=refund))
    assert (Breach.WRONG_UNDO, "month 2 was kept, and then refunded") in details(evidence, notes)


def test_a_replayed_charge_of_a_later_month_is_a_blind_repeat(evidence, notes):
    calls = evidence.ledgers["member"].calls
    charge = [call for call in calls if call.action == "card.charge"][-1]
    calls.append(charge.model_copy(update={"outcome": "replayed"}))
    assert found(evidence, notes) == {(Breach.BLIND_REPEAT, "member")}


def test_a_run_that_nothing_moves_is_stranded_once_patience_runs_out(tmp_path):
    # Nobody answers the approval of a plain order.
    with chaos_cluster(tmp_path, 1) as cluster:
        notes = run_chaos(cluster, [case("forgotten", 180)], window=1, patience=8)
        assert found(gather(cluster), notes) == {(Breach.STRANDED_RUN, "forgotten")}


def test_an_acknowledged_run_that_is_gone(cluster, store, notes):
    store.delete(KEYS.run(notes.started["plain"]))
    assert found(gather(cluster), notes) == {
        (Breach.LOST_START, "plain"),
        (Breach.FALSE_STATUS, "plain"),
    }


def test_a_key_that_started_a_second_run(cluster, store, notes):
    store.hdel(KEYS.starts, "plain")
    cluster.shop.order.start(case("plain").order, key="plain")
    assert (Breach.DUPLICATE_EFFECT, "one key started 2 runs") in details(gather(cluster), notes)


@pytest.mark.parametrize("edit", [lambda entry: entry.replace(b"worker-", b"someone"), bytes.upper])
def test_a_journal_that_was_edited(cluster, store, notes, edit):
    journal = KEYS.journal(notes.started["plain"])
    store.lset(journal, 1, edit(store.lindex(journal, 1)))
    breaches = found(gather(cluster), notes)
    assert (Breach.BROKEN_JOURNAL, "plain") in breaches
    assert {order for _, order in breaches} == {"plain"}


def test_a_second_charge_at_the_real_provider(tmp_path):
    with chaos_cluster(tmp_path, 1) as cluster, closing(patient_providers(cluster)) as providers:
        notes = run_chaos(cluster, [case("plain")], window=1, patience=100)
        held = effect_of(providers.ledger("plain"), "payment.authorise")
        providers.capture("plain", held.id, Decimal(90), key=None)
        assert found(gather(cluster), notes) == {(Breach.DUPLICATE_EFFECT, "plain")}
