"""The order in which the experiments' page steps through a trace and a ledger."""

import pytest

from saga_catalogue.providers.wire import Effect
from saga_workers.demo.lab.facts import verdict
from saga_workers.experiments.beliefs import Entry, ShopState, replay
from saga_workers.experiments.frames import Moment, frames_of

CHARGE = Entry("payment.charge", {"amount": "120"})
CALLED = Moment(at=1, text="called", log=[], state=ShopState(), unknown=["payment.charge"])
RECORDED = Moment(at=2, text="recorded", log=[CHARGE], state=replay([CHARGE]))


def charge(at):
    return Effect(at=at, action=CHARGE.action, order="1", key=None, id=f"c{at}", args=CHARGE.args)


def tones(frames):
    return [verdict(frame.beliefs)[0] for frame in frames]


@pytest.mark.parametrize("at", [1.5, 2.003])
def test_an_effect_comes_before_its_record_whatever_the_clocks_say(at):
    frames = frames_of([CALLED, RECORDED], [charge(at)])
    assert [frame.from_ledger for frame in frames] == [False, True, False]
    assert [frame.beliefs.payments.net for frame in frames] == [0, 120, 120]
    assert tones(frames) == ["warn", "warn", "good"]
    assert frames[1].seconds <= frames[2].seconds


def test_an_effect_that_nobody_recorded_is_shown_when_it_landed():
    frames = frames_of([CALLED, RECORDED], [charge(1.5), charge(3)])
    assert [frame.beliefs.payments.net for frame in frames] == [0, 120, 120, 240]
    assert tones(frames)[2:] == ["good", "bad"]


def test_an_entry_counts_as_erased_only_once_it_is_gone():
    deleted = Moment(at=3, text="deleted", log=[], state=ShopState())
    frames = frames_of([CALLED, RECORDED, deleted], [charge(1.5)])
    assert [frame.beliefs.log.erased for frame in frames] == [0, 0, 0, 1]
