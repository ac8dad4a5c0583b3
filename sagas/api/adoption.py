"""Steps made of what exists already: Celery tasks, HTTP endpoints and MCP tools."""

from collections.abc import Coroutine, Sequence
from importlib.util import find_spec
from os import PathLike
from typing import Any, TypeVar, Unpack, overload

from sagas.adapters import celery_task
from sagas.adapters.http.options import HttpOptions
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
        """Make a step of an existing Celery task, or a step's undo or remedy.

        The engine does the retrying, so the task's own retries never run. Give one of `kind`,
        `undoes` and `remedies`.

        Args:
            task: The Celery task.
            name: The step's name. The default is the task's.
            kind: The step's kind, such as `"compensable"`.
            undoes: The step that this task is the undo of.
            remedies: The step that this task is the remedy of.
            key: The name of the task's parameter that gets the idempotency key.
            result: For an undo or remedy, the name of the parameter that gets the step's output.
            **options: The options of any step, undo or remedy, such as `timeout` and `retry`.

        Returns:
            The step, or the undo or remedy.

        Raises:
            InvalidPlan: An option is not valid, or does not fit the task's parameters.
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
        """Make a step of a service's endpoints, which are sent JSON and an `Idempotency-Key`.

        Args:
            name: The step's name.
            kind: The step's kind, such as `"compensable"`.
            url: Where the step's call is sent.
            output: The type of the reply's body. With `None` the body is ignored.
            **options: The options of any step, and those in docs/http-steps.md, such as `args`,
                `body`, `headers`, `undo_url` and `probe_url`.

        Returns:
            The step.

        Raises:
            InvalidPlan: An option is not valid.
        """
        # Imported here, since it brings in httpx.
        from sagas.adapters.http.declare import declare

        given = {**options, "url": url, "output": output}
        return declare(self, name, kind, given, lambda key: self._app.conf.get(key))

    def mcp(
        self, server: str | Sequence[str | PathLike[str]], **options: Unpack[McpOptions]
    ) -> dict[str, Step[..., Coroutine[Any, Any, dict[str, Any]]]]:
        """Make a step of each tool of an MCP server.

        Args:
            server: The server's URL, or the command that starts it.
            **options: The options in docs/mcp-steps.md, such as `tools`, `prefix`, `approval`,
                `declare` and `preset`.

        Returns:
            The steps, by the names of their tools. One that you give an undo, with
            `@tools[name].undo()`, becomes compensable.

        Raises:
            InvalidPlan: The MCP SDK is not installed, or an option or a tool's declaration is not
                valid.
        """
        if find_spec("mcp") is None:
            raise InvalidPlan('MCP steps need the MCP SDK: pip install "celery-sagas[mcp]".')
        from sagas.mcp.importer import declare

        return declare(self, server, options, lambda key: self._app.conf.get(key))
