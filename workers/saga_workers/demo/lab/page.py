"""The routes under /experiments."""

from pathlib import Path
from typing import Annotated
from urllib.parse import parse_qsl

from fastapi import APIRouter, Depends, HTTPException, Request, Response
from fastapi.responses import FileResponse, JSONResponse

from saga_workers.demo.lab import facts
from saga_workers.demo.lab.bench import KEPT, Bench, ExperimentRunning, Trial
from saga_workers.demo.lab.controls import EXPERIMENTS, Form
from saga_workers.experiments.inputs import InvalidOptions
from sagas.console import Console
from sagas.console.visits import Operator, Viewer, Visit

_PATH = "/experiments"
_STATIC = Path(__file__).with_name("static")


async def _form(request: Request) -> Form:
    return dict(parse_qsl((await request.body()).decode(errors="replace")))


def add_to(console: Console, bench: Bench) -> None:
    router = APIRouter(prefix=_PATH, include_in_schema=False)

    def find(number: int) -> Trial:
        if trial := bench.find(number):
            return trial
        raise HTTPException(404, f"There is no experiment {number}. The last {KEPT} are kept.")

    def show(visit: Visit, template: str, status: int = 200, **context: object) -> Response:
        return visit.page(f"lab/{template}.html", status_code=status, bench=bench, **context)

    @router.get("")
    def choose(visit: Viewer) -> Response:
        return show(visit, "controls", experiments=EXPERIMENTS.values(), form={}, problem=None)

    @router.get("/lab.css")
    def styles(visit: Viewer) -> Response:
        return FileResponse(_STATIC / "lab.css", media_type="text/css")

    @router.get("/lab.js")
    def script(visit: Viewer) -> Response:
        return FileResponse(_STATIC / "lab.js", media_type="text/javascript")

    @router.post("/run/{name}")
    def start(visit: Operator, name: str, form: Annotated[Form, Depends(_form)]) -> Response:
        if name not in EXPERIMENTS:
            raise HTTPException(404, f"The experiments are {' and '.join(EXPERIMENTS)}.")
        experiment = EXPERIMENTS[name]
        try:
            trial = bench.submit(experiment, form, visit.user.name)
        except (InvalidOptions, ExperimentRunning) as error:
            status = 409 if isinstance(error, ExperimentRunning) else 422
            return show(
                visit, "controls", status, experiments=[experiment], form=form, problem=error
            )
        return visit.redirect(f"{_PATH}/{trial.number}")

    @router.get("/{number}")
    def read(visit: Viewer, number: int, at: int | None = None) -> Response:
        trial = find(number)
        running, result = trial.running, trial.result
        if result is None:
            page = show(visit, "unfinished", trial=trial)
            if running:
                page.headers["Refresh"] = "1"
            return page
        last = len(result.frames)
        at = last if at is None else max(1, min(at, last))
        before = bench.before(trial)
        return show(visit, "result", trial=trial, result=result, before=before, at=at, facts=facts)

    @router.get("/{number}/export")
    def export(visit: Viewer, number: int) -> Response:
        result = find(number).result
        if result is None:
            raise HTTPException(409, f"Experiment {number} has no result.")
        return JSONResponse(result.as_dict())

    console._add_page(router, __package__, _PATH, "Experiments")
