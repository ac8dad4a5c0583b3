"""Undos for @modelcontextprotocol/server-memory, made of that server's own tools.

To put an item back in its old place, an undo deletes what follows it, and adds that again. It first
saves all of that in a note, which is an entity of the graph itself. So whatever crashes, the
server's file holds every item, and the next attempt finishes from the note.
"""

import json
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any

from pydantic import TypeAdapter

from sagas.authoring.step import Step
from sagas.core.context import Before, Ctx, Landed, NotLanded, Rejected
from sagas.core.limits import MAX_VALUE_BYTES
from sagas.mcp.presets.graphs import Change, Edit, Entity, Graph, Relation, Rewrite

Result = dict[str, Any]
Tools = Mapping[str, Step[..., Any]]

BLOCKS = {
    name: {"reversibility": "readonly"} for name in ("read_graph", "search_nodes", "open_nodes")
}
# Each saves the graph last, with one rename.
FAILS_CLEANLY = [
    *("create_entities", "create_relations", "add_observations"),
    *("delete_entities", "delete_relations", "delete_observations"),
]

_NOTE_TYPE = "unfinished undo"
_changes, _rewrites = TypeAdapter(Change), TypeAdapter(Rewrite)


class Memory:
    def __init__(self, tools: Tools) -> None:
        self._tools = {name: tools[name] for name in ("read_graph", *FAILS_CLEANLY)}

    async def read(self, ctx: Ctx) -> Graph:
        result = await self._tools["read_graph"](ctx)
        found = result.get("structuredContent") or json.loads(result["content"][0]["text"])
        return Graph(
            [*map(Entity.read, found["entities"])], [*map(Relation.read, found["relations"])]
        )

    async def foresee(self, ctx: Ctx, call: Callable[[Graph], Graph]) -> Before[Change | None]:
        graph = await self.read(ctx)
        change = Change.between(graph, call(graph))
        if len(_changes.dump_json(change)) > MAX_VALUE_BYTES:
            return Before(None, change.diff(), no_undo="the change is too large to record")
        return Before(change, change.diff())

    async def undo(self, ctx: Ctx, before: Change | None) -> None:
        assert before
        graph, name = await self.read(ctx), f"undo of {ctx.step_id} in run {ctx.run_id}"
        if note := graph.by_name().get(name):
            await self._rewrite(ctx, _rewrites.validate_json(note.observations[0]).resumed(graph))
            await self._send(ctx, "delete_entities", entityNames=[name])
            graph = await self.read(ctx)
        while (rewrite := Rewrite.between(graph, before.reverted(graph))).needs_note:
            note = Entity(name, _NOTE_TYPE, (_rewrites.dump_json(rewrite).decode(),))
            await self._send(ctx, "create_entities", entities=[note.wire()])
            seen, graph = graph, (await self.read(ctx)).without_entities({name})
            if graph == seen:
                await self._rewrite(ctx, rewrite)
            await self._send(ctx, "delete_entities", entityNames=[name])
            if graph == seen:
                return
            # Someone wrote while the note was being saved, so it is out of date.
        await self._rewrite(ctx, rewrite)

    async def _rewrite(self, ctx: Ctx, rewrite: Rewrite) -> None:
        names = [each.name for each in rewrite.drop_entities]
        deletions = [{"entityName": at, "observations": x} for at, x in rewrite.drop_observations]
        relations = [each.wire() for each in rewrite.drop_relations]
        observations = [{"entityName": at, "contents": x} for at, x in rewrite.observations]
        await self._send(ctx, "delete_entities", entityNames=names)
        await self._send(ctx, "delete_observations", deletions=deletions)
        await self._send(ctx, "delete_relations", relations=relations)
        await self._send(ctx, "create_entities", entities=[x.wire() for x in rewrite.entities])
        await self._send(ctx, "add_observations", observations=observations)
        await self._send(ctx, "create_relations", relations=[x.wire() for x in rewrite.relations])

    async def _send(self, ctx: Ctx, tool: str, **arguments: list[Any]) -> None:
        if any(arguments.values()):
            await self._tools[tool](ctx, **arguments)


def declare(tools: Tools) -> None:
    memory = Memory(tools)

    @tools["create_entities"].before()
    async def create_entities(ctx: Ctx, entities: list[Any]) -> Before[Change | None]:
        def call(graph: Graph) -> Graph:
            named = graph.by_name()
            new = [each for each in map(Entity.read, entities) if each.name not in named]
            return replace(graph, entities=graph.entities + new)

        return await memory.foresee(ctx, call)

    @tools["create_relations"].before()
    async def create_relations(ctx: Ctx, relations: list[Any]) -> Before[Change | None]:
        def call(graph: Graph) -> Graph:
            known = set(graph.relations)
            new = [each for each in map(Relation.read, relations) if each not in known]
            return replace(graph, relations=graph.relations + new)

        return await memory.foresee(ctx, call)

    @tools["add_observations"].before()
    async def add_observations(ctx: Ctx, observations: list[Any]) -> Before[Change | None]:
        def call(graph: Graph) -> Graph:
            for each in observations:
                if not (entity := graph.by_name().get(each["entityName"])):
                    raise Rejected(f"Entity with name {each['entityName']} not found")
                new = [text for text in each["contents"] if text not in entity.observations]
                graph = graph.with_observations(entity.name, [*entity.observations, *new])
            return graph

        return await memory.foresee(ctx, call)

    @tools["delete_entities"].before()
    async def delete_entities(ctx: Ctx, entityNames: list[Any]) -> Before[Change | None]:
        return await memory.foresee(ctx, lambda graph: graph.without_entities({*entityNames}))

    @tools["delete_relations"].before()
    async def delete_relations(ctx: Ctx, relations: list[Any]) -> Before[Change | None]:
        def call(graph: Graph) -> Graph:
            gone = set(map(Relation.read, relations))
            return replace(graph, relations=[each for each in graph.relations if each not in gone])

        return await memory.foresee(ctx, call)

    @tools["delete_observations"].before()
    async def delete_observations(ctx: Ctx, deletions: list[Any]) -> Before[Change | None]:
        def call(graph: Graph) -> Graph:
            for each in deletions:
                with suppress(KeyError):
                    entity = graph.by_name()[each["entityName"]]
                    kept = [x for x in entity.observations if x not in each["observations"]]
                    graph = graph.with_observations(entity.name, kept)
            return graph

        return await memory.foresee(ctx, call)

    for name in FAILS_CLEANLY:
        tools[name].undo(idempotent=True)(memory.undo)
        tools[name].probe()(_probe(memory, name))


def _probe(memory: Memory, tool: str) -> Callable[..., Any]:
    async def probe(ctx: Ctx, before: Change | None) -> Landed[Result] | NotLanded:
        if before is None:
            raise LookupError("the change was too large to record")
        found = before.in_effect(await memory.read(ctx))
        if found == {True, False}:
            raise LookupError("someone else has changed what the call would have changed")
        return NotLanded() if found == {False} else Landed(_result(tool, before))

    return probe


def _result(tool: str, change: Change) -> Result:
    """What the server answers to a call that made this change."""
    verb, noun = tool.split("_")
    structured: Result
    if verb == "delete":
        text = f"{noun.capitalize()} deleted successfully"
        structured = {"success": True, "message": text}
    else:
        edit: Edit[Any] = change.entities if noun == "entities" else change.relations
        added = [each.wire() for each in edit.added]
        added += ({"entityName": at, "addedObservations": x.added} for at, x in change.observations)
        text = json.dumps(added, indent=2, ensure_ascii=False)
        structured = {"results" if verb == "add" else noun: added}
    content = [{"type": "text", "text": text}]
    return {
        "content": content,
        "structuredContent": structured,
        "isError": False,
        "resultType": "complete",
    }
