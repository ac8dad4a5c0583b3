"""A plan: its nodes, and its steps' declarations. Durations are milliseconds."""

import copy
import hashlib
from collections.abc import Iterable, Iterator
from itertools import pairwise
from typing import Any, Literal

import msgspec
from msgspec import UNSET, Struct, UnsetType

from sagas.core.enums import Kind, Operation
from sagas.core.limits import FORMAT, NEWEST_FORMAT, require_known_format
from sagas.core.nodes import (
    Constant,
    Expression,
    Node,
    PlanStep,
    Reference,
    bodies,
    every,
    inputs,
    references,
    weight,
)
from sagas.core.notes import PARTS
from sagas.core.positions import Layout
from sagas.core.wall import WALL_KINDS, WallPlacement, place_wall

FUNCTION = "workflow"
"""The id of a workflow's function. To the engine it is a readonly step, which is called again
whenever an outcome is delivered to it. So it has messages, claims, leases and tries like any."""


class Policy(Struct, frozen=True, kw_only=True):
    """How one do, undo or remedy is called."""

    idempotent: bool = False
    key_ttl: int = 86_400_000
    """For how long a repeat is answered with the first call's result; 0 if it never is."""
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
    accepts: int | UnsetType = UNSET
    """For how long the provider may take to answer. Unset otherwise, so plans keep their hash."""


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
    secret_output: bool | UnsetType = UNSET
    """One of its outputs has a secret type. Unset otherwise, so that older plans keep their hash.
    """
    answers: dict[Operation, dict[str, Any]] | UnsetType = UNSET
    """The JSON Schema of each output that may come as a late answer."""
    child: str | UnsetType = UNSET
    """The step starts a run of the saga with this name, and its undo unwinds that run."""
    before: bool | UnsetType = UNSET
    """The worker reads the provider's state before it claims the call."""
    undoes: tuple[str, ...] | UnsetType = UNSET
    """The step has no code. It asks for approval to undo these steps of its session."""

    @property
    def needs_newest_format(self) -> bool:
        return bool(self.accepts or self.before or self.undoes)

    @property
    def accepts(self) -> bool:
        return any(each and each.accepts for each in (self.do, self.undo, self.remedy))

    @property
    def always_asks(self) -> bool:
        """What is undeclared counts as dangerous, whatever its `approval` says."""
        return self.approval == "always" or self.kind is Kind.UNDECLARED

    def policy(self, operation: Operation) -> Policy:
        policy: Policy | None = getattr(self, operation)
        if policy is None:
            raise KeyError(operation)
        return policy


class SessionTerms(Struct, frozen=True, kw_only=True):
    """For how long a session may be idle, and what happens to it then."""

    idle: int | None
    on_idle: Literal["unwind", "close"]


class Addition(Struct, frozen=True, array_like=True):
    """What a plan has grown by: a step, another node or, with neither, the move of a step."""

    id: str
    step: str = ""
    declaration: Declaration | None = None
    """It is left out if that step's is already known."""
    node: Node | None = None

    def encoded(self) -> bytes:
        # A step has no fourth field, since `growth` is a stored digest of this text.
        fields = (self.id, self.step, self.declaration, self.node)
        return msgspec.json.encode(fields if self.node else fields[:3])


class PlanDocument(Struct, frozen=True, kw_only=True):
    """A plan as it is stored."""

    format: int = FORMAT
    saga: str
    version: int | str = 1
    deadline: int | None = None
    steps: tuple[Node, ...]
    catalogue: dict[str, Declaration]
    result: Expression = Constant(None)
    session: SessionTerms | None = None
    signals: dict[str, dict[str, Any] | None] = {}
    """Each signal's JSON Schema, or `None` if only the application's code can check it."""
    workflow: bool | UnsetType = UNSET
    """It is a session that `FUNCTION` drives. Unset otherwise, so that plans keep their hash."""


class _Versioned(Struct):
    format: int


class RunPlan:
    """A document with its look-up tables, built once and shared by its runs.

    A session's plan also has what was added since. `growth` is a digest of all of that.
    """

    def __init__(self, document: PlanDocument, text: bytes | None = None) -> None:
        if text is None and any(each.needs_newest_format for each in document.catalogue.values()):
            document = msgspec.structs.replace(document, format=NEWEST_FORMAT)
        self.document = document
        self.text = text or msgspec.json.encode(document, order="deterministic")
        self.hash = hashlib.sha256(self.text).hexdigest()[:32]
        self.layout = Layout(document.steps)
        self.position = self.layout.position
        self.wall = find_wall(document).wall
        self.weight = weight(document.steps)
        self.containers = tuple(node for node in document.steps if bodies(node))
        """The loops and branches that are inside no other."""
        self._referenced = frozenset(self._references())
        self.picked = picked_fields(document)
        self.session, self.workflow = document.session, bool(document.workflow)
        self.catalogue = document.catalogue
        self.additions: tuple[Addition, ...] = ()
        self.growth = ""
        self._declarations = {step.id: document.catalogue[step.step] for step in steps_of(document)}

    def extended(self, additions: Iterable[Addition]) -> "RunPlan":
        grown, new = copy.copy(self), tuple(additions)
        grown.catalogue, grown._declarations = self.catalogue.copy(), self._declarations.copy()
        for addition in new:
            if addition.declaration:
                grown.catalogue[addition.step] = addition.declaration
            if addition.step:
                grown._declarations[addition.id] = grown.catalogue[addition.step]
        grown.growth = self.growth_of(new, self.growth)
        grown.layout = self.layout.extended(
            [PlanStep(id=a.id, step=a.step) if a.step else a.node or a.id for a in new]
        )
        grown.position, grown.additions = grown.layout.position, self.additions + new
        return grown

    @staticmethod
    def growth_of(additions: Iterable[Addition], growth: str) -> str:
        """What the digest `growth` becomes after these additions."""
        for addition in additions:
            growth = hashlib.sha256(growth.encode() + addition.encoded()).hexdigest()[:16]
        return growth

    @property
    def steps(self) -> tuple[Node, ...]:
        return self.layout.nodes

    @classmethod
    def decode(cls, text: bytes) -> "RunPlan":
        require_known_format(msgspec.json.decode(text, type=_Versioned).format, "The plan")
        return cls(msgspec.json.decode(text, type=PlanDocument), text)

    def step(self, step_id: str) -> PlanStep:
        node = self.layout.node(step_id)
        assert isinstance(node, PlanStep)
        return node

    def is_step(self, step_id: str) -> bool:
        """Whether the id is a step's, and not that of a loop, a branch or a wait."""
        return isinstance(self.layout.node(step_id), PlanStep)

    def is_function(self, step_id: str) -> bool:
        return self.workflow and step_id == FUNCTION

    def is_referenced(self, step_id: str) -> bool:
        return self.layout.node(step_id).id in self._referenced

    def declaration(self, step_id: str) -> Declaration:
        return self._declarations.get(step_id) or self._declarations[step_id.partition("[")[0]]

    def is_wall(self, step_id: str) -> bool:
        """Whether the step is a wall. In a session, every pivot and retriable step is one."""
        if self.session:
            return self.declaration(step_id).kind in WALL_KINDS
        return step_id == self.wall

    def needs_output(self, step_id: str) -> bool:
        """Whether a later step, the result, a caller, an undo or a remedy reads its output."""
        declared = self.declaration(step_id)
        if self.session and declared.returns:
            return True
        return self.is_referenced(step_id) or any(
            policy and policy.takes_result for policy in (declared.undo, declared.remedy)
        )

    def _references(self) -> set[str]:
        """The nodes whose output is used. A body's result counts if its container's is used."""
        used = [
            self.document.result,
            *(each for node in every(self.steps) for each in inputs(node)),
        ]
        found: set[str] = set()
        while used:
            for reference in references(used.pop()):
                if (
                    reference.step in self.layout.places
                    and not reference.item
                    and reference.step not in found
                ):
                    found.add(reference.step)
                    used += (body.result for body in bodies(self.layout.node(reference.step)))
        return found


def steps_of(document: PlanDocument) -> Iterator[PlanStep]:
    return (node for node in every(document.steps) if isinstance(node, PlanStep))


def every_reference(document: PlanDocument) -> Iterator[Reference]:
    yield from references(document.result)
    for node in every(document.steps):
        for expression in (*inputs(node), *(body.result for body in bodies(node))):
            yield from references(expression)


def picked_fields(document: PlanDocument) -> frozenset[str]:
    """The fields that the plan reads as they were before a serializer rewrote them."""
    pairs = (pair for reference in every_reference(document) for pair in pairwise(reference.path))
    return frozenset(str(name) for before, name in pairs if before == PARTS)


def find_wall(document: PlanDocument) -> WallPlacement:
    return place_wall((step.id, document.catalogue[step.step].kind) for step in steps_of(document))
