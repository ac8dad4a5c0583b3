"""What each step declares, and which would need a person after a crash."""

from fastapi import APIRouter
from fastapi.responses import HTMLResponse

from sagas.admin import tools
from sagas.admin.tools import RUNGS, after_crash
from sagas.api.app import Sagas
from sagas.console.visits import Viewer

router = APIRouter(include_in_schema=False)


@router.get("/catalogue")
def catalogue(visit: Viewer) -> HTMLResponse:
    shop = visit.site.directory
    if not isinstance(shop, Sagas):
        return visit.page("catalogue.html", found=None)
    found = tools.catalogue(shop)
    for step in found["steps"]:
        step["after_crash"] = after_crash(step)
    exposed = [step["name"] for step in found["steps"] if step["after_crash"] == ["person"]]
    return visit.page("catalogue.html", found=found, exposed=exposed, rungs=RUNGS)
