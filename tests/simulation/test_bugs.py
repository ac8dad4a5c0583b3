import pytest

from tests.simulation.bugs import BUGS
from tests.simulation.history import simulate
from tests.simulation.hunt import hunt


@pytest.mark.parametrize("name", BUGS)
def test_a_planted_bug_is_caught(name):
    seed = hunt(name, histories=1000)
    assert seed is not None, "After a change to the simulator, run ./ops/simulate --bugs."
    assert simulate(seed).promises.broken == []
