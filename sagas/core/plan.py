"""A plan: a graph of steps with their declarations. Durations are milliseconds."""

import copy
import hashlib
from collections.abc import Iterable, Iterator
from typing import Literal

import msgspec
from msgspec import Struct

from sagas.core.expressions import Constant, Expression, references
from sagas.core.limits import FORMAT, require_known_format
from sagas.core.words import Kind, Operation


class Policy(Struct, frozen=True, kw_only=True):
    """How one do, undo or remedy is called."""

    idempotent: bool = False
    key_ttl: int = 86_400_000
    queue: str | None = None
    timeout: int = 30_000
    settle: int = 5_000
    retries: int = 3
    backoff: int = 1_000
    cap: int = 300_000
    jitter: bool = False
    probe: bool = False
    takes_result: bool = False
    when_unknown: bool = False
    on_failure: Literal["halt", "continue"] = "halt"
    title: str | None = None


class Declaration(Struct, frozen=True, kw_only=True):
    """All that the engine knows of a catalogue step, so it can decide without the code."""

    kind: Kind
    do: Policy = Policy()
    undo: Policy | None = None
    remedy: Policy | None = None
    scope: tuple[str, ...] = ()
    returns: bool = False
    """Its output is never `None`."""
    approval: Literal["never", "always", "rule"] = "never"
    role: str | None = None
    approval_expires: int = 86_400_000

    def policy(self, operation: Operation) -> Policy:
        policy: Policy | None = getattr(self, operation)
        if policy is None:
            raise KeyError(operation)
        return policy


class PlanStep(Struct, frozen=True, kw_only=True, omit_defaults=True):
    id: str
    step: str
    after: tuple[str, ...] = ()
    args: dict[str, Expression] = {}


class SessionTerms(Struct, frozen=True, kw_only=True):
    idle: int | None
    on_idle: Literal["unwind", "close"]


class Addition(Struct, frozen=True, array_like=True):
    """A step that a session gained. Its declaration is left out if its name's last one holds."""

    id: str
    step: str
    declaration: Declaration | None = None


class PlanDocument(Struct, frozen=True, kw_only=True):
    """The stored form. A step is listed after every step that it comes after."""

    format: int = FORMAT
    saga: str
    version: int | str = 1
    deadline: int | None = None
    steps: tuple[PlanStep, ...]
    catalogue: dict[str, Declaration]
    result: Expression = Constant(None)
    session: SessionTerms | None = None


class _Versioned(Struct):
    format: int


class RunPlan:
    """A document with its look-up tables, built once and shared by its runs.

    A session's plan also has what was added since. `growth` is a digest of all of that.
    """

    def __init__(self, document: PlanDocument, text: bytes | None = None) -> None:
        self.document = document
        self.text = text or msgspec.json.encode(document, order="deterministic")
        self.hash = hashlib.sha256(self.text).hexdigest()[:32]
        self.steps = document.steps
        self.index = {step.id: position for position, step in enumerate(self.steps)}
        self.successors: dict[str, list[str]] = {step.id: [] for step in self.steps}
        for step in self.steps:
            for earlier in step.after:
                self.successors[earlier].append(step.id)
        self.roots = tuple(step.id for step in self.steps if not step.after)
        self.wall = find_wall(document)
        self.referenced = frozenset(self._referenced())
        self.session = document.session
        self.catalogue = document.catalogue
        self.additions: tuple[Addition, ...] = ()
        self.growth = ""
        self._declarations = {step.id: document.catalogue[step.step] for step in self.steps}

    def extended(self, additions: Iterable[Addition]) -> "RunPlan":
        grown, new = copy.copy(self), tuple(additions)
        steps, grown.index = list(self.steps), self.index.copy()
        grown.catalogue, grown._declarations = self.catalogue.copy(), self._declarations.copy()
        for addition in new:
            grown.index[addition.id] = len(steps)
            after = (steps[-1].id,) if steps else ()
            steps.append(PlanStep(id=addition.id, step=addition.step, after=after))
            if addition.declaration:
                grown.catalogue[addition.step] = addition.declaration
            grown._declarations[addition.id] = grown.catalogue[addition.step]
            chained = grown.growth.encode() + msgspec.json.encode(addition)
            grown.growth = hashlib.sha256(chained).hexdigest()[:16]
        grown.steps, grown.additions = tuple(steps), self.additions + new
        return grown

    @classmethod
    def decode(cls, text: bytes) -> "RunPlan":
        require_known_format(msgspec.json.decode(text, type=_Versioned).format, "The plan")
        return cls(msgspec.json.decode(text, type=PlanDocument), text)

    def step(self, step_id: str) -> PlanStep:
        return self.steps[self.index[step_id]]

    def declaration(self, step_id: str) -> Declaration:
        return self._declarations[step_id]

    def is_wall(self, step_id: str) -> bool:
        """A session does not know what will follow, so any step that could be its wall is one."""
        if self.session:
            return self.declaration(step_id).kind in (Kind.PIVOT, Kind.RETRIABLE)
        return step_id == self.wall

    def needs_output(self, step_id: str) -> bool:
        """Whether a later step, the result, a caller, an undo or a remedy reads its output."""
        declared = self.declaration(step_id)
        if self.session and declared.returns:
            return True
        return step_id in self.referenced or any(
            policy and policy.takes_result for policy in (declared.undo, declared.remedy)
        )

    def _referenced(self) -> Iterator[str]:
        arguments = (argument for step in self.steps for argument in step.args.values())
        for expression in (*arguments, self.document.result):
            yield from (ref.step for ref in references(expression) if ref.step is not None)


def find_wall(document: PlanDocument) -> str | None:
    """The pivot or, in a plan with none, the first retriable step."""
    for kind in (Kind.PIVOT, Kind.RETRIABLE):
        for step in document.steps:
            if document.catalogue[step.step].kind is kind:
                return step.id
    return None
