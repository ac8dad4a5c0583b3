import pytest

from tests.toolkit.desk import Desk


@pytest.fixture
def desk():
    made = Desk()
    yield made
    assert made.problems() == []
