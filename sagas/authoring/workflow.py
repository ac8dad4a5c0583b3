"""One version of a workflow: its function, its types, and the plan that its runs start with."""

import inspect
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from functools import cached_property
from typing import Any

from sagas.authoring.branches import Branches
from sagas.authoring.checks.source import place
from sagas.authoring.definition import Definition, TaskSpec
from sagas.authoring.flow import Flow
from sagas.authoring.options import CallOptions, read_options
from sagas.authoring.queues import Queues
from sagas.authoring.signatures import body_of, read_signature
from sagas.authoring.step import STOP_WORKFLOW
from sagas.authoring.tracing import Startable
from sagas.authoring.values.codec import Codec
from sagas.authoring.values.signal_schemas import portable_schema, signal_codecs
from sagas.core.enums import Kind
from sagas.core.errors import InvalidPlan
from sagas.core.ids import digest
from sagas.core.limits import NEWEST_FORMAT
from sagas.core.nodes import PlanStep, Reference
from sagas.core.plan import FUNCTION, Declaration, PlanDocument, Policy, RunPlan, SessionTerms
from sagas.core.requests import Execution, WorkflowCode

_RETRIES = 3


class WorkflowVersion(Startable, WorkflowCode):
    def __init__(
        self,
        function: Callable[..., Any],
        catalogue: Mapping[str, Definition],
        *,
        name: str,
        version: int,
        deadline: int | None,
        signals: object,
        options: Mapping[str, Any],
    ) -> None:
        label = f'workflow "{name}"'
        if inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function):
            raise InvalidPlan(f"{label} is a generator. Use return.\n{_where(function)}")
        signature = read_signature(function, label, takes_ctx=False)
        if signature.is_async:
            raise InvalidPlan(
                f"{label} is async. Write it with def, and call flow.do with no await. It waits "
                f"without holding a worker, and its steps can be async.\n{_where(function)}"
            )
        if len(signature.parameters) != 2:
            raise InvalidPlan(
                f"{label} must take two parameters: the flow and one input. Put several inputs in "
                f"one model.\n{_where(function)}"
            )
        self._function, self.catalogue = function, catalogue
        self.name, self.version, self.queues = name, version, Queues(name)
        self.versions: dict[int, WorkflowVersion] = {version: self}
        """Every version that the app has of this workflow. They all share one dict."""
        annotation = list(signature.parameters.values())[1].annotation
        self.input = Codec(annotation, f"the input of {label}")
        self.result = Codec(signature.returns, f"the result of {label}")
        self.signals = signal_codecs(signals)
        policy = read_options(options, CallOptions, label, Policy(retries=_RETRIES)).policy
        self.declaration = Declaration(kind=Kind.READONLY, do=policy)
        # No step's name has a colon, so none can take this one.
        self.task = f"{name}:v{version}"
        self.document = PlanDocument(
            format=NEWEST_FORMAT,
            saga=name,
            version=version,
            deadline=deadline,
            steps=(PlanStep(id=FUNCTION, step=self.task),),
            catalogue={self.task: self.declaration},
            result=Reference(FUNCTION),
            session=SessionTerms(idle=None, on_idle="unwind"),
            signals={each: portable_schema(codec) for each, codec in self.signals.items()},
            workflow=True,
        )
        self._plan = RunPlan(self.document)

    @property
    def plan(self) -> RunPlan:
        return self._plan

    @property
    def newest(self) -> "WorkflowVersion":
        return self.versions[max(self.versions)]

    def version_of(self, document: PlanDocument) -> "WorkflowVersion | None":
        version = document.version if document.workflow else None
        return self.versions.get(version) if isinstance(version, int) else None

    @cached_property
    def source_digest(self) -> str:
        """Differs between two deploys if the function's module does."""
        source = ""
        with suppress(OSError, TypeError):
            source = inspect.getsource(inspect.getmodule(body_of(self._function)) or self._function)
        return digest(self.task, source)

    def tasks(self) -> Iterator[TaskSpec]:
        yield TaskSpec(self.task, self.declaration.do.timeout / 1000, None, on_loop=None)

    def execution(self) -> Execution:
        return Branches(self._bind)

    def _bind(self, branches: Branches, text: bytes) -> Callable[[], bytes]:
        flow, given = Flow(branches, self.catalogue, self.signals), self.input.from_json(text)

        def call() -> bytes:
            # The function has a context of its own, which its branches inherit.
            STOP_WORKFLOW.set(flow._stop)
            return self.result.to_json(self.result.from_python(self._function(flow, given)))

        return call


def _where(function: Callable[..., Any]) -> str:
    code = body_of(function).__code__
    return place(code.co_filename, code.co_firstlineno)
