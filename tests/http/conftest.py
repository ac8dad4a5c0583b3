import pytest
from celery import Celery

from sagas import Ctx, Plan, Rejected, Sagas
from sagas.testing import Harness
from tests.http.service import Service


class Site:
    """An application whose step "user" is served by `service`, on the harness's clock."""

    def __init__(self, service):
        self.url, self.app = service.url, Celery(set_as_current=False)
        self.shop = Sagas(self.app)
        self.harness = Harness(self.shop)
        service.clock = lambda: self.harness._sandbox.world.clock.now / 1000

        @self.shop.readonly("check")
        def check(ctx: Ctx) -> None:
            raise Rejected("no")

        self.check = check

    def step(self, **options):
        """A URL that begins with / is the service's."""
        usual = {"kind": "compensable", "url": "/do", "args": {"name": str}}
        if "kind" not in options:
            usual["undo_url"] = "/undo"
        options = {
            name: self.url + value if name.endswith("url") and str(value)[:1] == "/" else value
            for name, value in (usual | options).items()
        }
        return self.shop.http("user", **options)

    def saga(self, step, *, then_fail=False, args=None):
        @self.shop.saga(f"saga-{len(self.shop._blueprints)}")
        def saga(plan: Plan, name: str):
            plan.do(step, **({"name": name} if args is None else args))
            if then_fail:
                plan.do(self.check)

        return saga

    def run(self, step, name="Ada", **options):
        return self.harness.run(self.saga(step, **options), name)

    def told(self, report):
        """All that the run recorded."""
        return repr([report, *self.harness.get(report.run_id).journal()])


@pytest.fixture
def service():
    with Service() as running:
        yield running


@pytest.fixture
def site(service):
    made = Site(service)
    yield made
    assert [problem for run in made.harness.runs() for problem in run.verify()] == []
