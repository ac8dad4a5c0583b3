"""The reference filesystem server from npm, which `./ops/test` installs."""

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
