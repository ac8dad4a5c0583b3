import pytest
from celery import Celery

from sagas import Ctx, Plan, Rejected, Sagas
from sagas.testing import Harness
from tests.mcp_steps.hosted import Hosted


class Site:
    def __init__(self):
        self.app = Celery(set_as_current=False)
        self.shop = Sagas(self.app)
        self.harness = Harness(self.shop)

        @self.shop.readonly("check")
        def check(ctx: Ctx) -> None:
            raise Rejected("no")

        self.check = check

    def saga(self, step, *, then_fail=False, **args):
        @self.shop.saga(f"saga-{len(self.shop._blueprints)}")
        def saga(plan: Plan, _: int):
            output = plan.do(step, **args)
            if then_fail:
                plan.do(self.check)
            return output

        return saga

    def run(self, step, **args):
        return self.harness.run(self.saga(step, **args), 0)

    def told(self, report):
        """All that the run recorded."""
        return repr([report, *self.harness.get(report.run_id).journal()])


@pytest.fixture(scope="session")
def _hosted(tmp_path_factory):
    with Hosted(tmp_path_factory.mktemp("hosted")) as running:
        yield running


@pytest.fixture
def hosted(_hosted):
    _hosted.reset()
    return _hosted


@pytest.fixture
def site():
    made = Site()
    yield made
    assert [problem for run in made.harness.runs() for problem in run.verify()] == []


@pytest.fixture
def directory(site, hosted):
    return lambda **options: site.shop.mcp(hosted.url, **{"approval": "never", **options})


@pytest.fixture
def own(site, hosted):
    def load(*listed, **options):
        hosted.tools = list(listed)
        return site.shop.mcp(hosted.own_url, **options)

    return load
