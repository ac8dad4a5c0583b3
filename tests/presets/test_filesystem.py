import random
import shutil
from pathlib import Path
from uuid import uuid4

import pytest

from sagas import Pending, StepFailed
from sagas.mcp.presets import diffs
from sagas.testing import prove
from tests.presets.imported import Imported
from tests.presets.servers import FILESYSTEM, TEXTS, file_call, fill, tree, words


@pytest.fixture(scope="module")
def _shared(tmp_path_factory):
    folder = tmp_path_factory.mktemp("files")
    return folder, Imported([FILESYSTEM, folder], preset="filesystem")


@pytest.fixture
def folder(_shared):
    shutil.rmtree(folder := _shared[0])
    folder.mkdir()
    fill(folder)
    return folder


@pytest.fixture
def files(_shared, folder):
    yield from _shared[1].begin()


def swap(old, new):
    return [{"oldText": old, "newText": new}]


def test_a_write_is_proved(_shared, folder):
    def args():
        (path := folder / f"{uuid4().hex}.txt").write_text("old")
        return {"path": str(path), "content": "new"}

    step = _shared[1].tools["write_file"]
    proof = prove(step, args=args, observe=lambda path: Path(path).read_text())
    assert (proof.ok, proof.findings["probe"].verdict, proof.left) == (True, "held", [])


def test_random_edits_are_undone_to_the_same_bytes(files, folder):
    chance, start = random.Random(1), tree(folder)
    for _ in range(40):
        tool, arguments = file_call(chance, folder)
        files.do(tool, **arguments)
    assert tree(folder) != start
    assert len(files.undo().undone) == 40
    assert tree(folder) == start


@pytest.mark.parametrize("name", [*TEXTS, "link", "way in/caf\u00e9.py"])
def test_a_write_and_an_edit_are_each_undone_exactly(files, folder, name):
    start = tree(folder)
    for tool, change in (("write_file", {"content": "x"}), ("edit_file", {"edits": swap("", "x")})):
        files.do(tool, path=name, **change)
        assert tree(folder) != start
        assert files.undo().standing == []
        assert tree(folder) == start


@pytest.mark.parametrize("source", ["link", "way in", "way in/caf\u00e9.py", "unended.txt"])
def test_a_move_through_a_link_is_moved_back_to_its_real_place(files, folder, source):
    start = tree(folder)
    files.do("move_file", source=source, destination="elsewhere")
    assert (folder / "elsewhere").exists() and files.undo().standing == []
    assert tree(folder) == start


@pytest.mark.parametrize(
    ("data", "why"),
    [
        (None, "the file is new, and the server has no tool that deletes one"),
        (b"caf\xe9 one", "not UTF-8"),
        ("one".encode("utf-16"), "not UTF-8"),
        (b"one" + b"\x01" * 200_000, "too large to record"),
        (b"one" + b"x" * 5_000_000, "too large to record"),
    ],
    ids=["new", "latin-1", "utf-16", "large-as-json", "large"],
)
def test_a_write_with_no_undo_says_so_first_and_is_left_standing(files, folder, data, why):
    if data:
        (folder / "it").write_bytes(data)
    start = tree(folder)
    files.do("write_file", path="bom.txt", content="earlier")
    request = files.ask("write_file", path="it", content="new\n")
    assert why in request.no_undo and request.diff.endswith(("+new\n", "more characters"))
    assert tree(folder).get("it") == start.get("it")
    files.run.approve(request.id)
    files.run.wait()
    assert files.undo(force=True).standing == ["write_file#2"]
    assert (folder / "it").read_bytes() == b"new\n"
    assert tree(folder)["bom.txt"] == start["bom.txt"]


def test_an_edit_says_that_it_changes_line_endings(files, folder):
    # It is too large to record, so the edit asks.
    (folder / "it").write_bytes(b"cafe\r\none\r\n" + b"a\r\n" * 5 + b"\x01" * 200_000)
    request = files.ask("edit_file", path="it", edits=swap("one", "two"))
    assert "Every CRLF in the file becomes LF." in request.diff and "-one\n+two\n" in request.diff


def test_a_file_just_under_the_limit_is_recorded(files, folder):
    (folder / "it").write_bytes(data := b"123456789" * 114_000)
    files.do("write_file", path="it", content="")
    assert files.undo().standing == [] and (folder / "it").read_bytes() == data


def test_only_a_folder_that_is_new_has_no_undo(files, folder):
    start = tree(folder)
    files.do("create_directory", path="in here")
    assert files.undo().undone == ["create_directory"]
    assert "the folder is new" in files.ask("create_directory", path="a/b").no_undo
    assert tree(folder) == start


@pytest.mark.parametrize(
    ("tool", "arguments", "why"),
    [
        ("move_file", {"source": "bom.txt", "destination": "link"}, "Destination already exists"),
        ("move_file", {"source": "absent", "destination": "b"}, "no such file"),
        ("move_file", {"source": "bom.txt", "destination": "absent/b"}, "no such file"),
        ("edit_file", {"path": "bom.txt", "edits": swap("nine", "")}, "Could not find exact match"),
        ("edit_file", {"path": "absent", "edits": []}, "no such file"),
        ("write_file", {"path": "in here", "content": ""}, "is a folder"),
        ("write_file", {"path": "../outside", "content": ""}, "Access denied"),
        ("create_directory", {"path": "bom.txt"}, "already exists"),
    ],
)
def test_a_call_that_can_not_work_fails_with_nothing_in_doubt(files, folder, tool, arguments, why):
    start = tree(folder)
    with pytest.raises(StepFailed, match=why):
        files.do(tool, **arguments)
    assert (tree(folder), files.run.report().unknown) == (start, [])


WRITE = ("write_file", {"path": "bom.txt", "content": "ours"})
EDIT = ("edit_file", {"path": "bom.txt", "edits": swap("two", "ours")})
MOVE = ("move_file", {"source": "bom.txt", "destination": "moved"})


@pytest.mark.parametrize(
    ("call", "name", "theirs", "why"),
    [
        (WRITE, "bom.txt", b"hers", "has been changed since"),
        (WRITE, "bom.txt", None, "has been removed since"),
        (EDIT, "bom.txt", b"\xff", "has been changed since"),
        (MOVE, "bom.txt", b"hers", "something else is now at"),
        (MOVE, "moved", b"hers", "has been changed since"),
        (MOVE, "moved", None, "has been removed since"),
    ],
)
def test_an_undo_leaves_what_someone_has_changed_since(files, folder, call, name, theirs, why):
    start = tree(folder)
    files.do(call[0], **call[1])
    if (path := folder / name).exists():
        path.rename(folder / "aside")
    if theirs:
        path.write_bytes(theirs)
    changed, report = tree(folder), files.undo()
    assert (report.reason.code, report.unknown) == ("compensation_failed", [])
    assert why in report.reason.text and tree(folder) == changed

    path.unlink(missing_ok=True)
    if (folder / "aside").exists():
        (folder / "aside").rename(path)
    files.run.retry(call[0])
    assert files.run.wait().standing == [] and tree(folder) == start


@pytest.mark.parametrize("when", ["before_effect", "after_effect"])
@pytest.mark.parametrize("call", [WRITE, EDIT, MOVE], ids=lambda call: call[0])
def test_a_crash_in_a_call_or_its_undo_needs_no_person(files, folder, call, when):
    start, step = tree(folder), files.tools[call[0]]
    files.harness.crash(step, when=when)
    files.do(call[0], **call[1])
    assert tree(folder) != start
    files.harness.crash(files.undo_of(call[0]), when=when)
    assert files.undo().undone == [call[0]] and tree(folder) == start


def test_a_write_in_doubt_is_not_repeated_over_what_someone_else_wrote(files, folder):
    def lose_the_reply(tool):
        if tool == "write_file":
            (folder / "bom.txt").write_bytes(b"hers")
            files.after_call.clear()
            raise ConnectionError

    files.after_call.append(lose_the_reply)
    with pytest.raises(Pending):
        files.do("write_file", **WRITE[1])
    assert files.run.wait().unknown == ["write_file"]
    assert (folder / "bom.txt").read_bytes() == b"hers"


def test_a_diff_applied_gives_the_new_text():
    chance = random.Random(2)
    for size in [*range(200), 9000]:
        old = [words(chance) for _ in range(size)]
        new = "".join(words(chance) if chance.random() < 0.1 else part for part in old)
        hunks = diffs.unified("it", "".join(old), new).removeprefix("--- it\n+++ it\n")
        assert diffs.applied(hunks, "".join(old)) == new
    with pytest.raises(diffs.Mismatch):
        diffs.applied("@@ -1,1 +1,1 @@\n-a\n+b\n", "c\n")


def test_a_users_own_declaration_comes_before_the_presets(folder):
    def declare(tools):
        @tools["write_file"].undo()
        async def blank(ctx, path):
            await tools["write_file"](ctx, path=path, content="undone")

    for files in Imported([FILESYSTEM, folder], preset="filesystem", declare=declare).begin():
        files.do("write_file", path="empty.txt", content="ours")
        files.do(EDIT[0], **EDIT[1])
        assert files.undo().standing == []
    assert (folder / "empty.txt").read_text() == "undone"
    assert (folder / "bom.txt").read_bytes() == TEXTS["bom.txt"]

    blocks = {"move_file": {"reversibility": "readonly"}}
    tools = Imported([FILESYSTEM, folder], preset="filesystem", declare=blocks).tools
    assert repr(tools["move_file"]) == "<readonly step move_file>"
