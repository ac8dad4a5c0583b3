import asyncio
import pickle
from decimal import Decimal

import pytest

from sagas import Conflict, InvalidInput, StoreUnavailable
from sagas.api import starting
from sagas.store.redis.local import LocalRedis
from tests.api.bank import Bank, Payment
from tests.support.rig import Rig


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with LocalRedis(tmp_path_factory.mktemp("bulk")) as running:
        yield running


@pytest.fixture
def bank(server, monkeypatch):
    """No worker serves it, so each start leaves its one message in the queue."""
    monkeypatch.setattr(starting, "_BATCH_RUNS", 4)
    bank = Bank(server.url)
    bank.redis.flushall()
    return bank


def payments(count):
    return {f"k{number}": Payment(amount=Decimal(number)) for number in range(count)}


def batch_sizes(bank, monkeypatch):
    engine, sizes = bank.shop._wired.engine, []
    start_all = engine.start_all
    monkeypatch.setattr(
        engine, "start_all", lambda some: sizes.append(len(some)) or start_all(some)
    )
    return sizes


def test_each_key_gets_the_run_that_start_would_give_it(bank, monkeypatch):
    inputs, sizes = payments(10), batch_sizes(bank, monkeypatch)
    runs = bank.transfer.start_many(inputs, by="ada", reason="payday")
    assert (list(runs), sizes) == (list(inputs), [4, 4, 2])
    for key, run in runs.items():
        assert run == bank.transfer.start(inputs[key], key=key)
        assert (run.key, run.export()["input"]["amount"], run.verify()) == (key, key[1:], [])
        started = run.journal()[0].data
        assert (started["by"], started["reason"]) == ("ada", "payday")
    assert asyncio.run(bank.transfer.aio.start_many(inputs)) == runs
    assert bank.redis.llen("celery") == 10


def test_large_inputs_go_in_smaller_batches(bank, monkeypatch):
    monkeypatch.setattr(starting, "_BATCH_BYTES", 1_000)
    sizes = batch_sizes(bank, monkeypatch)
    bank.transfer.start_many(dict.fromkeys("abcde", Payment(amount=Decimal(1), fault="x" * 600)))
    assert sizes == [2, 2, 1]


def test_nothing_to_start_needs_no_store(bank, monkeypatch):
    sizes = batch_sizes(bank, monkeypatch)
    assert (bank.transfer.start_many({}), sizes) == ({}, [])


@pytest.mark.parametrize(
    ("inputs", "options", "cause"),
    [
        (payments(9) | {"last": {"amount": "lots"}}, {}, "for the key 'last', .*amount"),
        (payments(9) | {None: Payment(amount=Decimal(1))}, {}, "each key .* not None"),
        (payments(9) | {"a\nb": Payment(amount=Decimal(1))}, {}, r"each key .* not 'a\\nb'"),
        (list(payments(2).values()), {}, "a mapping of keys to inputs, not a list"),
        (payments(2), {"by": ""}, "^by takes"),
        ({}, {"reason": 7}, "^reason takes"),
    ],
)
def test_one_bad_value_stores_nothing(bank, inputs, options, cause):
    with pytest.raises(InvalidInput, match=cause):
        bank.transfer.start_many(inputs, **options)
    assert bank.redis.keys() == []


def test_a_conflict_names_its_keys_and_loses_no_other(bank, monkeypatch):
    monkeypatch.setattr(starting, "_MOST_NAMED", 2)
    taken = bank.transfer.start_many(dict.fromkeys(["k0", "k5", "k6"], Payment(amount=Decimal(99))))
    with pytest.raises(Conflict, match=r"3 of 10 keys .*: 'k0', 'k5' and 1 more\.") as caught:
        bank.transfer.start_many(payments(10))
    assert caught.value.keys == pickle.loads(pickle.dumps(caught.value)).keys == list(taken)
    amounts = {run.key: run.export()["input"]["amount"] for run in bank.shop.runs()}
    assert amounts == {key: "99" if key in taken else key[1:] for key in payments(10)}
    assert bank.redis.llen("celery") == 10


def test_a_call_cut_short_by_a_crash_is_finished_by_repeating_it(bank, server, monkeypatch):
    engine = bank.shop._wired.engine
    start_all, insist = engine.start_all, engine.insist

    def then_crash(starts):
        found = start_all(starts)
        server.kill()
        return found

    with monkeypatch.context() as patch:
        patch.setattr(engine, "start_all", then_crash)
        patch.setattr(engine, "insist", lambda call, patience=0: insist(call, 0))
        with pytest.raises(StoreUnavailable):
            bank.transfer.start_many(payments(10))
    server.start()
    before = set(bank.shop.runs())
    runs = set(bank.transfer.start_many(payments(10)).values())
    assert (len(before), len(runs), bank.redis.llen("celery")) == (4, 10, 10)
    assert before < runs == set(bank.shop.runs())


def test_runs_started_together_take_their_lock_in_turn():
    rig = Rig()
    step = rig.step("compensable", "hold")
    rig.script("hold", *["take:5 land"] * 3)
    saga = rig.shop.saga("locked")(lambda plan, _: plan.do(step))
    saga.locks(lambda _: ["account"])
    runs = saga.start_many({"a": 1, "b": 2, "c": 3})
    assert [run.wait(60).result for run in runs.values()] == ["hold output"] * 3
    first, second, third = rig.times("hold")
    assert min(second - first, third - second) >= 5
    assert (rig.effects, rig.problems()) == (["hold"] * 3, [])
