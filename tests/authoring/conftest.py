import pytest
from celery import Celery

from sagas import Sagas


@pytest.fixture
def shop() -> Sagas:
    """Declaring and tracing touch neither the broker nor the store."""
    return Sagas(Celery("authoring", broker="memory://", set_as_current=False))
