"""Steps made of what exists already: Celery tasks, HTTP endpoints and MCP tools."""

from collections.abc import Coroutine, Sequence
from importlib.util import find_spec
from os import PathLike
from typing import Any, TypeVar, Unpack, overload

from sagas.adapters import celery_task
from sagas.adapters.http.declare import HttpOptions
from sagas.authoring.catalogue import Catalogue
from sagas.authoring.options import CallOptions, StepOptions, UndoOptions
from sagas.authoring.step import Step, StepFunction
from sagas.core.errors import InvalidPlan
from sagas.mcp.options import McpOptions

R = TypeVar("R")


class AdapterMethods(Catalogue):
    """The methods of `Sagas` that make steps through an adapter."""

    _app: Any
    _namespace: str

    @overload
    def from_task(
        self,
        task: object,
        name: str | None = None,
        *,
        kind: str,
        key: str = ...,
        **options: Unpack[StepOptions],
    ) -> Step[..., Any]: ...

    @overload
    def from_task(
        self,
        task: object,
        *,
        undoes: Step[..., Any],
        key: str = ...,
        result: str = ...,
        **options: Unpack[UndoOptions],
    ) -> StepFunction[..., Any]: ...

    @overload
    def from_task(
        self,
        task: object,
        *,
        remedies: Step[..., Any],
        key: str = ...,
        result: str = ...,
        **options: Unpack[CallOptions],
    ) -> StepFunction[..., Any]: ...

    def from_task(
        self, task: object, name: str | None = None, **options: Any
    ) -> StepFunction[..., Any]:
        """Make a step of a Celery task, or a step's undo or remedy. Its own retries never run.

        `key` and `result` name the task's parameters that get `ctx.key` and the step's output.
        """
        return celery_task.declare(self, self._namespace, task, name, options)

    @overload
    def http(
        self, name: str, *, kind: str, url: str, output: type[R], **options: Unpack[HttpOptions]
    ) -> Step[..., Coroutine[Any, Any, R]]: ...

    @overload
    def http(
        self,
        name: str,
        *,
        kind: str,
        url: str,
        output: object = Any,
        **options: Unpack[HttpOptions],
    ) -> Step[..., Coroutine[Any, Any, Any]]: ...

    def http(
        self,
        name: str,
        *,
        kind: str,
        url: str,
        output: object = Any,
        **options: Unpack[HttpOptions],
    ) -> Step[..., Any]:
        """Make a step of a service's endpoints, which are sent JSON and an `Idempotency-Key`."""
        # Imported here, since it brings in httpx.
        from sagas.adapters.http.declare import declare

        given = {**options, "url": url, "output": output}
        return declare(self, name, kind, given, lambda key: self._app.conf.get(key))

    def mcp(
        self, server: str | Sequence[str | PathLike[str]], **options: Unpack[McpOptions]
    ) -> dict[str, Step[..., Coroutine[Any, Any, dict[str, Any]]]]:
        """Make steps of the tools of an MCP server, a command or a URL. Returns them by tool."""
        if find_spec("mcp") is None:
            raise InvalidPlan('MCP steps need the MCP SDK: pip install "celery-sagas[mcp]".')
        from sagas.mcp.declare import declare

        return declare(self, server, options, lambda key: self._app.conf.get(key))
