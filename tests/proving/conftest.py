from contextlib import closing

import pytest

from sagas.testing import Proxy
from tests.proving.depot import Client, open_depot


@pytest.fixture
def depot():
    with open_depot() as depot:
        yield depot


@pytest.fixture
def proxy(depot):
    with Proxy(depot.url) as proxy:
        yield proxy


@pytest.fixture
def client(proxy):
    client = Client(proxy.url)
    with closing(client.session):
        yield client
