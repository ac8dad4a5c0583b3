"""The memory server's graph as values: what a call changes, and how to take that back.

The graph is three kinds of list: the entities, each one's observations, and the relations. The
server appends to a list, and deletes from it by name or by value. So an item goes back in the
middle only if all that follow it are deleted and added again.
"""

import hashlib
import json
from collections.abc import Callable, Hashable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any, Generic, NamedTuple, TypeVar

from sagas.core.context import Rejected

T = TypeVar("T")


class Entity(NamedTuple):
    name: str
    type: str
    observations: tuple[str, ...]

    @classmethod
    def read(cls, wire: dict[str, Any]) -> "Entity":
        return cls(wire["name"], wire["entityType"], tuple(wire["observations"]))

    def wire(self) -> dict[str, Any]:
        return {"name": self.name, "entityType": self.type, "observations": [*self.observations]}


class Relation(NamedTuple):
    source: str
    target: str
    type: str

    @classmethod
    def read(cls, wire: dict[str, Any]) -> "Relation":
        return cls(wire["from"], wire["to"], wire["relationType"])

    def wire(self) -> dict[str, Any]:
        return {"from": self.source, "to": self.target, "relationType": self.type}

    def touches(self, names: set[str]) -> bool:
        return self.source in names or self.target in names


@dataclass(frozen=True)
class Graph:
    entities: list[Entity]
    relations: list[Relation]

    def digest(self) -> str:
        return hashlib.sha256(json.dumps([self.entities, self.relations]).encode()).hexdigest()

    def by_name(self) -> dict[str, Entity]:
        """One call can create two entities of one name. The server then edits only the first."""
        return {entity.name: entity for entity in reversed(self.entities)}

    def with_observations(self, name: str, observations: Iterable[str]) -> "Graph":
        entities = self.entities.copy()
        at = next(at for at, entity in enumerate(entities) if entity.name == name)
        entities[at] = entities[at]._replace(observations=tuple(observations))
        return replace(self, entities=entities)

    def without_entities(self, names: set[str]) -> "Graph":
        return Graph(
            [each for each in self.entities if each.name not in names],
            [each for each in self.relations if not each.touches(names)],
        )


@dataclass
class Edit(Generic[T]):
    """What a call does to one list. No tool both adds and removes."""

    added: list[T] = field(default_factory=list)
    removed: list[tuple[int, T]] = field(default_factory=list)
    """Each with the place that it had."""

    @classmethod
    def between(cls, old: list[T], new: list[T]) -> "Edit[T]":
        if len(new) >= len(old):
            return cls(added=new[len(old) :])
        kept = set(new)
        return cls(removed=[(at, item) for at, item in enumerate(old) if item not in kept])

    def reverted(self, items: Iterable[T], *, in_place: bool) -> list[T]:
        added = set(self.added)
        result = [item for item in items if item not in added]
        present = set(result)
        for at, item in self.removed:
            if item not in present:
                result.insert(at if in_place else len(result), item)
        return result

    def in_effect(self, items: Iterable[T]) -> Iterator[bool]:
        present = set(items)
        yield from (item in present for item in self.added)
        yield from (item not in present for _, item in self.removed)

    def lines(self, shown: Callable[[T], str]) -> Iterator[str]:
        yield from (f"-{shown(item)}\n" for _, item in self.removed)
        yield from (f"+{shown(item)}\n" for item in self.added)


@dataclass
class Change:
    """What a call does to the graph. It holds nothing of the rest of the graph but a digest."""

    entities: Edit[Entity]
    relations: Edit[Relation]
    observations: list[tuple[str, Edit[str]]]
    needs: list[str]
    """The entities that it leaves, to which something that it removes belongs."""
    loose: list[Relation]
    """The relations that named a new entity before that was created."""
    left: str
    """The digest of the graph as the call leaves it."""

    @classmethod
    def between(cls, old: Graph, new: Graph) -> "Change":
        entities = Edit.between(old.entities, new.entities)
        relations = Edit.between(old.relations, new.relations)
        was, now = old.by_name(), new.by_name()
        observations = [
            (name, Edit.between([*was[name].observations], [*entity.observations]))
            for name, entity in reversed(now.items())
            if was.get(name, entity) != entity
        ]
        needs = {name for name, edit in observations if edit.removed}
        needs |= {name for _, each in relations.removed for name in (each.source, each.target)}
        created = {entity.name for entity in entities.added}
        loose = [each for each in old.relations if each.touches(created)]
        return cls(
            entities, relations, observations, sorted(needs & now.keys()), loose, new.digest()
        )

    def diff(self) -> str:
        lines = [
            *self.entities.lines(lambda each: f"entity {_json(each.wire())}"),
            *self.relations.lines(lambda each: f"relation {_json(each.wire())}"),
        ]
        for name, edit in self.observations:
            lines += (f" observations of {_json(name)}\n", *edit.lines(_json))
        return "".join(lines) or "Nothing changes."

    def in_effect(self, graph: Graph) -> set[bool]:
        """For each part of the change, whether the graph shows it."""
        named = graph.by_name()
        found = {each.name in named for each in self.entities.added}
        found |= {
            *self.entities.in_effect(graph.entities),
            *self.relations.in_effect(graph.relations),
        }
        for name, edit in self.observations:
            found |= {*edit.in_effect(named[name].observations)} if name in named else {True, False}
        return found

    def reverted(self, graph: Graph) -> Graph:
        """Return the graph without this change, or refuse if that would lose someone's work."""
        self._require_untouched(graph)
        # If someone else is at work, the file won't have its old bytes anyway. So nothing of theirs
        # is moved for the sake of order.
        in_place = graph.digest() == self.left
        graph = Graph(
            self.entities.reverted(graph.entities, in_place=in_place),
            self.relations.reverted(graph.relations, in_place=in_place),
        )
        named = graph.by_name()
        for name, edit in self.observations:
            if name in named:
                observations = edit.reverted(named[name].observations, in_place=True)
                graph = graph.with_observations(name, observations)
        return graph

    def _require_untouched(self, graph: Graph) -> None:
        names = {entity.name for entity in graph.entities}
        for name in (name for name in self.needs if name not in names):
            raise _changed(name, "has been deleted")
        ours = {*self.entities.added, *(entity for _, entity in self.entities.removed)}
        our_names = {entity.name for entity in ours}
        for entity in (each for each in graph.entities if each.name in our_names):
            if entity not in ours:
                how = "has been changed" if self.entities.added else "has been created again"
                raise _changed(entity.name, how)
        doomed = {entity.name for entity in self.entities.added} & names
        for each in (each for each in graph.relations if each.touches(doomed)):
            if each not in self.loose:
                name = each.source if each.source in doomed else each.target
                raise _changed(name, "has been given a relation")


@dataclass
class Rewrite:
    """The deletions, and then the additions, that turn one graph into another."""

    drop_entities: list[Entity]
    drop_observations: list[tuple[str, list[str]]]
    drop_relations: list[Relation]
    entities: list[Entity]
    observations: list[tuple[str, list[str]]]
    relations: list[Relation]

    @classmethod
    def between(cls, old: Graph, new: Graph) -> "Rewrite":
        was, now = old.by_name(), new.by_name()
        drop_observations, observations = [], []
        for name, entity in reversed(now.items()):
            if was.get(name, entity) != entity:
                drop, add = _tails([*was[name].observations], [*entity.observations], lambda x: x)
                drop_observations += [(name, drop)] if drop else []
                observations += [(name, add)] if add else []
                old = old.with_observations(name, entity.observations)
        drop_entities, entities = _tails(old.entities, new.entities, lambda each: each.name)
        left = old.without_entities({each.name for each in drop_entities}).relations
        _, relations = _tails(left, new.relations, lambda each: each)
        kept = set(new.relations[: len(new.relations) - len(relations)])
        dropped = [each for each in old.relations if each not in kept]
        return cls(drop_entities, drop_observations, dropped, entities, observations, relations)

    @property
    def needs_note(self) -> bool:
        """Whether a crash half way would leave out something that is meant to stay."""
        drops = self.drop_entities or self.drop_observations or self.drop_relations
        return bool(drops and (self.entities or self.observations or self.relations))

    def resumed(self, graph: Graph) -> "Rewrite":
        """Return what finishes this rewrite, wherever it stopped and whoever has written since."""
        entities = {*self.drop_entities, *self.entities}
        relations = {*self.drop_relations, *self.relations}
        named = graph.by_name()
        names = {each.name for each in entities} & named.keys()
        present = [each for each in graph.entities if each.name in names]
        observations = [(name, added) for name, added in self.observations if name in named]
        cascaded = (each for each in graph.relations if each.touches(names))
        if entities.issuperset(present) and relations.issuperset(cascaded):
            again = [each for each in graph.relations if each in relations]
            drops = (present, self.drop_observations + observations, again)
            return Rewrite(*drops, self.entities, observations, self.relations)
        # Deleting would lose what someone has added. The server passes over an entity that exists,
        # so its observations are added to it.
        merged = [(each.name, [*each.observations]) for each in self.entities if each.name in named]
        return Rewrite([], [], [], self.entities, merged + observations, self.relations)


def _tails(old: list[T], new: list[T], key: Callable[[T], Hashable]) -> tuple[list[T], list[T]]:
    """Return what to delete from one list, and then to append, so as to make the other."""
    remaining = iter(old)
    # The longest start of `new` that is already in `old`, in that order.
    cut = next((at for at, item in enumerate(new) if item not in remaining), len(new))
    # Items with one key are deleted together, so the cut can't come between them.
    first = {key(item): at for at, item in reversed([*enumerate(new)])}
    for at in reversed(range(len(new))):
        if at >= cut:
            cut = min(cut, first[key(new[at])])
    kept = {key(item) for item in new[:cut]}
    return [item for item in old if key(item) not in kept], new[cut:]


def _changed(name: str, how: str) -> Rejected:
    return Rejected(f"the entity {_json(name)} {how} since the call, so nothing was undone")


def _json(value: object) -> str:
    return json.dumps(value, ensure_ascii=False)
