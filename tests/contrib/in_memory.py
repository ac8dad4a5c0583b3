"""An app on the harness, and the pages' examples, for the tests of the AWS and database steps."""

import re
from pathlib import Path

from celery import Celery

from sagas import Ctx, Plan, Rejected, Sagas
from sagas.testing import Harness

ROOT = Path(__file__).parents[2]


def blocks(page):
    text = (ROOT / "docs" / page).read_text()
    text = text.replace('broker="redis://localhost:6379/0"', "set_as_current=False")
    return re.findall(r"```python\n(.*?)```", text, re.DOTALL)


def run(code):
    names = {"__name__": __name__}
    exec(code, names)
    return names


class Site:
    def __init__(self, *catalogues, **options):
        self.shop = Sagas(Celery(set_as_current=False), **options)
        for catalogue in catalogues:
            self.shop.include(catalogue)
        self.harness = Harness(self.shop)
        self.meanwhile = lambda: None

        @self.shop.readonly("fail")
        def fail(ctx: Ctx) -> None:
            self.meanwhile()
            raise Rejected("no")

        self.fail = fail

    def saga(self, step, *, then_fail=False, **args):
        @self.shop.saga(f"saga-{len(self.shop._blueprints)}")
        def saga(plan: Plan, _: int):
            output = plan.do(step, **args)
            if then_fail:
                plan.do(self.fail)
            return output

        return saga

    def run(self, step, **args):
        return self.harness.run(self.saga(step, **args), 0)

    def undone(self, step, meanwhile=lambda: None, **args):
        """Run the step, then `meanwhile`, and then fail."""
        self.meanwhile = meanwhile
        return self.run(step, then_fail=True, **args)

    def told(self, report):
        """All that the run recorded."""
        run = self.harness.get(report.run_id)
        return repr([run.report(), *run.journal()])
