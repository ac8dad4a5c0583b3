"""One real cluster for every experiment, and `sagas demo` pointed at it."""

import json
import shlex
from contextlib import nullcontext
from functools import cache

import pytest
from click.testing import CliRunner

from saga_workers.cluster import Cluster
from saga_workers.experiments.setting import SETTINGS
from sagas.cli.main import main


class Demo:
    """The real command line. Only the starting of a cluster for each command is left out."""

    def __init__(self, cluster):
        self.cluster = cluster
        # The page's commands are the scenarios', so each needs to run only once.
        self.json = cache(self._json)

    def invoke(self, words, input=None):
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(
                "saga_workers.demo.show.stage", lambda *_, **__: nullcontext(self.cluster)
            )
            arguments = ["demo", *shlex.split(words)]
            return CliRunner().invoke(main, arguments, input=input, catch_exceptions=False)

    def _json(self, words, input=None, status=0):
        providers = self.cluster.shop.providers
        before = providers.stock()["kettle"]
        done = self.invoke(f"{words} --json", input)
        assert done.exit_code == status, done.output
        result = Result(json.loads(done.stdout))
        result.stock_change = providers.stock()["kettle"] - before
        result.records = providers.ledger(result["order"])
        assert result["ledger"] == result.records.model_dump()
        if result["run_id"]:
            result.run = self.cluster.shop.engine.get(result["run_id"])
            assert result.run.verify() == []
        return result


class Result(dict):
    """The export, beside what the providers say when they are asked directly."""

    @property
    def applied(self):
        return [effect.action for effect in self.records.effects]

    @property
    def net(self):
        signs = {"payment.capture": 1, "payment.charge": 1, "payment.refund": -1}
        return sum(
            signs.get(e.action, 0) * float(e.args.get("amount", 0)) for e in self.records.effects
        )

    @property
    def violated(self):
        assert len(self["violations"]) == 4
        return {name: count for name, count in self["violations"].items() if count}

    def calls(self, action):
        return [call for call in self.records.calls if call.action == action]

    def rows(self, *columns):
        return [tuple(row[column] for column in columns) for row in self["table"]]


@pytest.fixture(scope="package")
def cluster(tmp_path_factory):
    with Cluster(tmp_path_factory.mktemp("experiments"), SETTINGS) as cluster:
        yield cluster


@pytest.fixture(scope="package")
def demo(cluster):
    return Demo(cluster)
