import pytest

from tests.faults.premises import POOLS, Site


@pytest.fixture(scope="module")
def servers(tmp_path_factory):
    with Site(tmp_path_factory.mktemp("faults")) as site:
        yield site


@pytest.fixture
def site(servers):
    """Afterwards every run must verify. None is left to trouble the next test."""
    yield servers
    cases, servers.cases = servers.cases, []
    for case in cases:
        if not case.run.summary().status.ended:
            case.run.abandon()
    servers.providers.clear_faults()
    assert [problem for case in cases for problem in case.run.verify()] == []


@pytest.fixture(scope="module", params=POOLS)
def pool(request):
    return request.param
