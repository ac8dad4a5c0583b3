import pytest

WAITING = pytest.param(None, id="timeouts", marks=pytest.mark.soak)


@pytest.fixture(params=[pytest.param(0, id="quick"), WAITING])
def patience(request):
    """For `prove`. To let each call time out takes as long as its client waits."""
    return request.param
