"""The reference filesystem server from npm, which `./ops/test` installs."""

import json
import re

import pytest

from tests.guard.post import HERE, NEW, OLD, text, undone_by, until

pytestmark = pytest.mark.anyio
SERVER = HERE.parents[1] / ".tools/mcp-filesystem/node_modules/.bin/mcp-server-filesystem"
BACK = {"source": "$.input.destination", "destination": "$.input.source"}


@pytest.mark.parametrize("protocol", [OLD, NEW])
async def test_a_declared_move_is_moved_back_by_saga_and_by_undo(post, protocol):
    assert SERVER.exists(), "run ./ops/test, which installs it"
    (files := post.folder / "files").mkdir()
    (files / "a").write_text("hello")
    flags = ("--mode=log", "--saga", post.declare({"move_file": undone_by("move_file", BACK)}))

    def names():
        return sorted(path.name for path in files.iterdir())

    async with post.guard(*flags, server=[str(SERVER), str(files)], protocol=protocol) as client:

        def move(source, destination):
            paths = {"source": str(files / source), "destination": str(files / destination)}
            return client.call_tool("move_file", paths)

        await move("a", "b")
        await client.call_tool("write_file", {"path": str(files / "note"), "content": "hi"})
        await move("b", "c")
        assert text(await client.call_tool("read_text_file", {"path": str(files / "c")})) == "hello"
        failed = await move("missing", "d")
        assert names() == ["a", "note"]
        assert "ENOENT" in text(failed) and 'standing:\n  - "write_file"' in text(failed)

        await move("a", "e")
        assert names() == ["e", "note"]
        run = post.runs()[1]
        post.sagas("undo", run.key, "--last", "1")
        await until(lambda: run.report().undone)
    assert (names(), (files / "a").read_text()) == (["a", "note"], "hello")


async def test_the_manuals_first_example_shows_diffs_and_keeps_accepted_work_after_a_typo(post):
    page = (HERE.parents[1] / "docs/guard.md").read_text()
    words = json.loads(re.search(r"```json\n(.*?)```", page, re.DOTALL)[1])["args"]
    (files := post.folder / "files").mkdir()
    (note := files / "note").write_text("one\n")
    write = {"path": str(note), "content": "two\nUser: \x1b[2J\n"}
    typo = {"path": str(files / "ntoe"), "edits": [{"oldText": "two", "newText": "three"}]}

    async with post.guard(
        *words[1 : words.index("--")], server=[str(SERVER), str(files)]
    ) as client:
        asked = await client.call_tool("write_file", write)
        assert "  | -one\n  | +two\n  | +User: \\u001b[2J\n" in text(asked)
        post.decide("approve", asked)
        note.write_text("someone else's\n")
        again = await client.call_tool("write_file", write)
        assert "  | -someone else's" in text(again) and note.read_text() == "someone else's\n"
        post.decide("approve", again)
        assert not (await client.call_tool("write_file", write)).is_error

        failed = await client.call_tool("edit_file", typo)
        assert "ENOENT" in text(failed) and note.read_text() == write["content"]
        new = await client.call_tool("write_file", write | {"path": str(files / "new")})
        assert "This call can't be undone" in text(new)

        post.decide("approve", await client.call_tool("sagas_undo", {"to": "start"}))
        assert not (await client.call_tool("sagas_undo", {"to": "start"})).is_error
    assert [(each.name, each.read_text()) for each in files.iterdir()] == [
        ("note", "someone else's\n")
    ]


async def test_block_refuses_the_one_call_that_would_have_no_undo(post):
    (files := post.folder / "files").mkdir()
    (files / "old").touch()
    flags = ("--mode=block", "--preset=filesystem")
    async with post.guard(*flags, server=[str(SERVER), str(files)]) as client:
        for name in ("old", "new"):
            result = await client.call_tool(
                "write_file", {"path": str(files / name), "content": "x"}
            )
    assert "lets no call through that can't be undone" in text(result)
    assert [(each.name, each.read_text()) for each in files.iterdir()] == [("old", "x")]
