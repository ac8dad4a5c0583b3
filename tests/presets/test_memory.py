import itertools
import random

import pytest

from sagas import StepFailed
from tests.presets.imported import Imported
from tests.presets.servers import (
    ENTITIES,
    MEMORY,
    RELATIONS,
    entity,
    graph_call,
    graph_file,
    lines_of,
    relation,
)

ADA, BOB, CY, DI = ENTITIES
CALLS = {
    "create_entities": {"entities": [entity("Ada", "not made"), entity("Zed", "z")]},
    "create_relations": {"relations": [RELATIONS[0], relation("Di", "Ada")]},
    "add_observations": {"observations": [{"entityName": "Ada", "contents": ["b", "new"]}]},
    "delete_entities": {"entityNames": ["Bob", "nobody"]},
    "delete_relations": {"relations": [RELATIONS[0], RELATIONS[2], relation("Di", "Di")]},
    "delete_observations": {"deletions": [{"entityName": "Bob", "observations": ["x", "none"]}]},
}


@pytest.fixture(scope="module")
def _shared(tmp_path_factory):
    file = tmp_path_factory.mktemp("memory") / "memory.jsonl"
    # Untrusted, since the preset must not lean on the server's annotations.
    env = {"MEMORY_FILE_PATH": str(file)}
    return file, Imported([MEMORY], preset="memory", untrusted=True, env=env)


@pytest.fixture
def file(_shared):
    _shared[0].write_bytes(graph_file())
    return _shared[0]


@pytest.fixture
def memory(_shared, file):
    yield from _shared[1].begin()


def test_random_edits_are_undone_to_the_same_bytes(memory, file):
    chance = random.Random(1)
    for _ in range(40):
        tool, arguments = graph_call(chance, file)
        memory.do(tool, **arguments)
    assert file.read_bytes() != graph_file()
    assert len(memory.undo().undone) == 40
    assert file.read_bytes() == graph_file()


@pytest.mark.parametrize("tool", CALLS)
def test_an_undo_that_stops_after_any_of_its_calls_loses_nothing_and_is_finished(
    memory, file, tool
):
    def stop(_):
        if next(left) == 0:
            stopped.append(file.read_text().replace("\\", ""))
            raise ConnectionError

    stopped = []
    for at in itertools.count():
        memory.do(tool, **CALLS[tool])
        assert file.read_bytes() != graph_file()
        left = itertools.count(at, -1)
        memory.after_call.append(stop)
        assert memory.undo().standing == []
        memory.after_call.clear()
        assert file.read_bytes() == graph_file()
        if at == len(stopped):
            break
    assert len(stopped) >= 2
    for word in ("a", "b", "c", "d", "Ada", "Cy", "Di", "Zed"):
        assert all(f'"{word}"' in text for text in stopped)


def rewrite(file, change):
    """Write as another agent's copy of the server would."""
    lines = lines_of(file)
    lists = [[x for x in lines if x["type"] == kind] for kind in ("entity", "relation")]
    change(*lists)
    file.write_bytes(graph_file(*lists))


def hers(entities, relations):
    """Add to Di, making her again if she is not there, and add an entity and a relation."""
    if not any(each["name"] == "Di" for each in entities):
        entities.append(entity("Di"))
    next(each for each in entities if each["name"] == "Di")["observations"].append("hers")
    entities.append(entity("Eve"))
    relations.append(relation("Eve", "Cy"))


def contents(data):
    return sorted(str(x | {"observations": sorted(x.get("observations", []))}) for x in data)


@pytest.mark.parametrize("at", range(7))
def test_what_someone_writes_while_an_undo_is_stopped_is_kept(memory, file, at):
    rewrite(file, hers)
    both, left = contents(lines_of(file)), itertools.count(at, -1)
    file.write_bytes(graph_file())

    def stop(_):
        if next(left) == 0:
            rewrite(file, hers)
            raise ConnectionError

    memory.do("delete_entities", entityNames=["Ada"])
    memory.after_call.append(stop)
    assert memory.undo().standing == []
    assert contents(lines_of(file)) == both


def test_what_someone_writes_while_the_note_is_saved_is_kept(memory, file):
    def write_once(tool):
        if tool == "create_entities":
            memory.after_call.clear()
            rewrite(file, lambda entities, _: entities[2]["observations"].append("hers"))

    memory.do("delete_entities", entityNames=["Ada"])
    memory.after_call.append(write_once)
    assert memory.undo().standing == []
    relations = [RELATIONS[at] for at in (1, 2, 4, 0, 3)]
    assert file.read_bytes() == graph_file([BOB, CY, entity("Di", "d", "hers"), ADA], relations)


def test_after_anothers_write_an_undo_deletes_nothing_for_the_sake_of_order(memory, file):
    memory.do("delete_entities", entityNames=["Ada"])
    rewrite(file, hers)
    memory.after_call.append((called := []).append)
    assert memory.undo().standing == []
    assert called == ["read_graph", "create_entities", "create_relations"]
    assert lines_of(file)[4] == {"type": "entity", **ADA}


def test_observations_go_back_in_order_around_someone_elses(memory, file):
    memory.do("delete_observations", deletions=[{"entityName": "Ada", "observations": ["a"]}])
    memory.do("add_observations", observations=[{"entityName": "Ada", "contents": ["b", "ours"]}])
    rewrite(file, lambda entities, _: entities[0]["observations"].append("hers"))
    assert memory.undo().standing == []
    assert file.read_bytes() == graph_file([entity("Ada", "a", "b", "c", "hers"), BOB, CY, DI])


@pytest.mark.parametrize(
    ("tool", "change", "why"),
    [
        ("create_entities", lambda e, r: e[4]["observations"].append("!"), "has been changed"),
        ("create_entities", lambda e, r: r.append(relation("Zed", "Di")), "given a relation"),
        ("delete_entities", lambda e, r: e.append(entity("Bob", "!")), "has been created again"),
        ("delete_entities", lambda e, r: e.pop(0), '"Ada" has been deleted'),
        ("delete_relations", lambda e, r: e.pop(1), '"Bob" has been deleted'),
        ("delete_observations", lambda e, r: e.pop(1), '"Bob" has been deleted'),
    ],
)
def test_an_undo_leaves_what_someone_has_changed_since(memory, file, tool, change, why):
    memory.do(tool, **CALLS[tool])
    rewrite(file, change)
    changed, report = file.read_bytes(), memory.undo()
    assert (report.reason.code, report.unknown) == ("compensation_failed", [])
    assert why in report.reason.text and file.read_bytes() == changed


@pytest.mark.parametrize("when", ["before_effect", "after_effect"])
@pytest.mark.parametrize("tool", CALLS)
def test_a_probe_settles_a_crash_with_the_servers_own_answer(memory, file, tool, when):
    answer, after = memory.do(tool, **CALLS[tool]), file.read_bytes()
    memory.undo()
    memory.harness.crash(memory.tools[tool], when=when)
    again = memory.do(tool, **CALLS[tool])
    assert (again["content"], file.read_bytes()) == (answer["content"], after)
    assert again["structuredContent"] == answer["structuredContent"]
    assert memory.undo().standing == [] and file.read_bytes() == graph_file()


def test_an_observation_for_nobody_fails_with_nothing_in_doubt(memory, file):
    with pytest.raises(StepFailed, match="Entity with name Zed not found"):
        memory.do("add_observations", observations=[{"entityName": "Zed", "contents": ["z"]}])
    assert (file.read_bytes(), memory.run.report().unknown) == (graph_file(), [])


def test_a_deletion_too_large_to_record_says_so_first(memory, file):
    file.write_bytes(data := graph_file([entity("Ada", "x" * 1_100_000)]))
    request = memory.ask("delete_entities", entityNames=["Ada"])
    assert request.no_undo == "the change is too large to record"
    assert request.diff.startswith('-entity {"name": "Ada"') and file.read_bytes() == data
