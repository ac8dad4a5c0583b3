import pytest

from tests.planners.store import Store


@pytest.fixture
def store(saga_harness):
    store = Store()
    store.h = saga_harness(store.shop)
    yield store
    assert [problem for run in store.shop.runs() for problem in run.verify()] == []
