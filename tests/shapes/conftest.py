import pytest

from tests.shapes.yard import Yard


@pytest.fixture(params=["loaded whole", "loaded in parts"])
def yard(request):
    yard = Yard()
    if request.param == "loaded in parts":
        yard.world.memory._whole_run_bytes = 0
    yield yard
    assert yard.problems() == []
    holding = {run_id for queue in yard.world.memory.queues.values() for run_id in queue}
    assert not [run for run in yard.shop.runs() if run.id in holding and run.summary().status.ended]
