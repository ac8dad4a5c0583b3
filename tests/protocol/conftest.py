import logging

import pytest

from tests.support.rig import Rig


@pytest.fixture
def rig(caplog):
    rig = Rig()
    yield rig
    assert rig.problems() == []
    keeper_errors = [r for r in caplog.get_records("call") if "keeper could not" in r.message]
    assert [r for r in keeper_errors if r.levelno >= logging.ERROR] == []


@pytest.fixture
def add(rig):
    return rig.step("compensable", "add")


@pytest.fixture
def pay(rig):
    return rig.step("pivot", "pay", remedy={})
