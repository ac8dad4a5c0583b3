"""What a command acts on: the app or store that the options name, and the runs in it."""

import os
from functools import cached_property
from typing import TYPE_CHECKING, Any

import click

from sagas import (
    NotFound,
)
from sagas.admin.formatting import shell_command
from sagas.admin.namespace import connect, require_reachable
from sagas.admin.runs import find_run
from sagas.api.client import Client, RunFinder
from sagas.api.run import Run
from sagas.store.redis.local import ServerError, SharedStore

if TYPE_CHECKING:
    from sagas.api.app import Sagas


class Target:
    """Holds the options given before the command. Nothing is imported or reached until needed."""

    def __init__(
        self,
        app: str | None,
        store: str | None,
        namespace: str | None,
        archive: str | None = None,
        durability: str | None = None,
    ) -> None:
        self._flags = {"-A": app, "--store": store, "--archive": archive, "--namespace": namespace}
        self._flags["--durability"] = self._durability = durability
        self.archive_url = _setting("SAGAS_ARCHIVE") if archive is None else archive
        if app is None and store is None:
            app, store = _setting("SAGAS_APP"), _setting("SAGAS_STORE")
        self._app, self._store = app, store
        self._namespace = _setting("SAGAS_NAMESPACE") if namespace is None else namespace

    @property
    def has_app(self) -> bool:
        return self._app is not None

    @cached_property
    def _shops(self) -> list["Sagas"]:
        if self._app is None:
            raise click.UsageError(
                "this command needs the app's code. Give -A module:name before the command, "
                "in place of --store, or set SAGAS_APP."
            )
        # It brings in Celery, which a command on a bare store never needs.
        from sagas.cli import apps

        return apps.load(self._app)

    @property
    def celery_app(self) -> Any:
        """A worker serves all the namespaces of its app."""
        return (
            self._shops[0]._app if len({shop._app for shop in self._shops}) == 1 else self.shop._app
        )

    @cached_property
    def shop(self) -> "Sagas":
        shops = self._shops
        flag_decides = self._flags["-A"] and self._flags["--namespace"] is None and len(shops) == 1
        if self._namespace is None or flag_decides:
            matching = shops
        else:
            matching = [shop for shop in shops if shop._namespace == self._namespace]
        if len(matching) == 1:
            return matching[0]
        known = ", ".join(sorted(shop._namespace for shop in shops))
        if matching:
            raise click.UsageError(
                f"{self._app!r} has {len(shops)} Sagas, in namespaces {known}. "
                "Choose one with -A module:name or --namespace."
            )
        raise click.UsageError(
            f"{self._app!r} has no Sagas in namespace {self._namespace!r}. It has: {known}."
        )

    @cached_property
    def directory(self) -> RunFinder:
        if self._app is not None:
            return self.shop
        if self._store is None and not SharedStore().exists:
            raise click.UsageError(
                "say where the runs are. Give -A module:name or --store URL before the command, "
                "or set SAGAS_APP or SAGAS_STORE. No guard has made its local store yet."
            )
        return self.client(self._store, self.archive_url)

    @property
    def guard_store(self) -> str | None:
        """The guard's store. A guard imports no app, so it ignores SAGAS_APP."""
        if self._flags["-A"] is not None:
            raise click.UsageError("a guard runs no app's code. Give --store URL in place of -A.")
        return _setting("SAGAS_STORE") if self._store is None else self._store

    def client(self, url: str | None, archive: str | None = None) -> Client:
        """A client of this store. With no URL it uses the guards' local store, and starts that."""
        try:
            url = SharedStore().start() if url is None else url
        except ServerError as error:
            raise click.ClickException(str(error)) from None
        return connect(url, self._namespace, self._durability, archive)

    @property
    def namespace(self) -> str:
        return self.directory._backend().engine.namespace

    @property
    def invocation(self) -> str:
        """How this command began, for suggesting the next. A password is never repeated."""
        given = [(flag, word) for flag, word in self._flags.items() if word is not None]
        return shell_command(["sagas", *(word for pair in given for word in pair)])

    def reach(self) -> None:
        require_reachable(self.directory)

    def run(self, name: str) -> Run[Any]:
        """The run with this id or start key."""
        if run := find_run(self.directory, name):
            return run
        raise NotFound(f"no run in namespace {self.namespace!r} has the id or key {name!r}.")


def _setting(name: str) -> str | None:
    return os.environ.get(name) or None
