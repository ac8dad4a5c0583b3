"""The console's HTML pages."""

from sagas.console.pages import deciding, lists, run

ROUTERS = (lists.router, run.router, deciding.router)
