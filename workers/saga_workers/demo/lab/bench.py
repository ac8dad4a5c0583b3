"""Takes experiments from the page's threads, and runs them one at a time on the main thread."""

import math
import threading
from dataclasses import dataclass
from typing import Any, NoReturn

import httpx

from saga_catalogue.providers.client import Declined, Down
from saga_workers.cluster import Cluster
from saga_workers.demo.lab.controls import Experiment, Form
from saga_workers.experiments.results import ExperimentResult
from saga_workers.processes import ProcessError
from sagas import SagaError

KEPT = 50


class ExperimentRunning(Exception):
    """An experiment is running."""


@dataclass
class Trial:
    number: int
    experiment: Experiment
    form: Form
    inputs: Any
    by: str
    result: ExperimentResult | None = None
    error: str | None = None

    @property
    def running(self) -> bool:
        return self.result is None and self.error is None

    @property
    def command_line(self) -> str:
        return self.experiment.command_line(self.form)


class Bench:
    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self._lock = threading.Lock()
        self.trials: tuple[Trial, ...] = ()
        """Newest first."""

    def submit(self, experiment: Experiment, form: Form, by: str) -> Trial:
        inputs = experiment.read(form)
        with self._lock:
            if running := self._running():
                raise ExperimentRunning(
                    f"Experiment {running.number} is still running. They share the workers, and "
                    "a crash kills one, so only one runs at a time."
                )
            number = self.trials[0].number + 1 if self.trials else 1
            trial = Trial(number, experiment, form, inputs, by)
            self.trials = (trial, *self.trials[: KEPT - 1])
        return trial

    def find(self, number: int) -> Trial | None:
        return next((trial for trial in self.trials if trial.number == number), None)

    def before(self, trial: Trial) -> Trial | None:
        """The last result of the same experiment."""
        alike = (each for each in self.trials if each.experiment is trial.experiment)
        return next((each for each in alike if each.number < trial.number and each.result), None)

    def work(self) -> NoReturn:
        """Run experiments for ever.

        Call it on the main thread: Ctrl-C reaches that, and a kill is not taken for a failure.
        """
        while True:
            trial = self._cluster.until("an experiment", self._running, timeout=math.inf)
            try:
                trial.result = trial.experiment.run(self._cluster, trial.inputs)
            except (ProcessError, SagaError, Declined, Down, httpx.HTTPError) as error:
                trial.error = str(error)

    def _running(self) -> Trial | None:
        return next((trial for trial in self.trials[:1] if trial.running), None)
