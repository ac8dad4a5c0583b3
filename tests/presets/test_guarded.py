"""The presets, with the real servers behind a real guard."""

import random

import pytest

from tests.guard.post import OLD, SAGAS, answering, text, until
from tests.presets.servers import FILESYSTEM, MEMORY, file_call, fill, graph_call, graph_file, tree

pytestmark = pytest.mark.anyio
YES = {"approve": True}


@pytest.fixture
def folder(post):
    (folder := post.folder / "files").mkdir()
    fill(folder)
    return folder


def guard(post, folder, *flags, **options):
    server = ["--", str(FILESYSTEM), str(folder)]
    return post.guard("--preset=filesystem", *flags, server=server, **options)


async def undo_200(post, client, make_call, read):
    chance, start, changes = random.Random(19), read(), 0
    while changes < 200:
        tool, arguments = make_call(chance)
        changes += not arguments.get("dryRun")
        result = await client.call_tool(tool, arguments)
        assert not result.is_error, text(result)
    assert read() != start
    [run] = post.runs()
    post.sagas("undo", run.key, "--all")
    await until(lambda: run.summary().status != "compensating")
    report = run.report()
    assert (len(report.undone), report.standing, read()) == (200, [], start)


async def test_200_random_edits_of_files_are_undone_to_the_same_bytes(post, folder):
    # This mode would refuse any call that had no undo.
    async with guard(post, folder, "--mode=block") as client:
        await undo_200(post, client, lambda chance: file_call(chance, folder), lambda: tree(folder))


async def test_200_random_edits_of_a_graph_are_undone_to_the_same_bytes(post):
    (file := post.folder / "memory.jsonl").write_bytes(graph_file())
    post.env["MEMORY_FILE_PATH"] = str(file)
    async with post.guard("--preset=memory", "--mode=block", server=[str(MEMORY)]) as client:
        await undo_200(post, client, lambda chance: graph_call(chance, file), file.read_bytes)


async def test_a_prompt_shows_the_diff_and_says_what_has_no_undo(post, folder):
    start, user = tree(folder), answering(YES, "decline")
    async with guard(post, folder, protocol=OLD, elicitation_callback=user) as client:
        edits = [{"oldText": "two", "newText": "2"}]
        await client.call_tool("edit_file", {"path": "unended.txt", "edits": edits})
        assert (await client.call_tool("write_file", {"path": "new", "content": "hi\n"})).is_error
        for wrong, why in (
            ({"path": "bom.txt", "edits": [{"oldText": "9", "newText": ""}]}, "Could not find"),
            ({"path": "bom.txt", "edits": [{"oldText": 9}]}, "edits"),
            ({"edits": []}, "is missing"),
        ):
            assert why in text(await client.call_tool("edit_file", wrong))
        edit, write = user.shown
        assert "| -two\n" in edit and "| +2\n" in edit and "Undo: it can be undone." in edit
        assert "| +hi\n" in write and "no tool that deletes one" in write
        post.sagas("undo", (run := post.runs()[0]).key, "--all")
        await until(lambda: run.report().undone)
    assert tree(folder) == start


@pytest.mark.parametrize("rule", ["--deny=move_file", "--deny=read_*", "--ask=read_text_file"])
async def test_a_model_that_may_not_read_freely_is_not_shown_a_diff(post, folder, rule):
    (folder / "keys").write_text("hunter2\n")
    async with guard(post, folder, rule) as client:
        asked = text(await client.call_tool("write_file", {"path": "keys", "content": ""}))
        assert ("hunter2" in asked) == (rule == "--deny=move_file")
        assert "sagas approve" in asked and "hunter2" in post.sagas("show", post.runs()[0].key)


async def test_a_later_guard_refuses_to_overwrite_what_someone_has_changed(post, folder):
    async with guard(post, folder, "--mode=log") as client:
        await client.call_tool("write_file", {"path": "bom.txt", "content": "ours"})
    (folder / "bom.txt").write_text("hers")
    post.sagas("undo", (run := post.runs()[0]).key, "--all")
    async with guard(post, folder):
        await until(lambda: run.summary().status == "needs_human")
    assert "bom.txt has been changed since the call" in run.report().reason.text
    assert (folder / "bom.txt").read_text() == "hers"


def test_half_an_emoji_is_said_to_have_no_undo(post, folder):
    start, server = tree(folder), ("--", FILESYSTEM, folder)
    with post.by_hand(SAGAS, "guard", "--preset=filesystem", "--mode=block", *server) as request:
        arguments = {"path": "bom.txt", "content": "\ud83d"}
        reply = request("tools/call", name="write_file", arguments=arguments)
    assert "half a surrogate pair" in reply["result"]["content"][0]["text"]
    assert tree(folder) == start


async def test_an_edit_of_a_file_that_is_not_utf8_is_refused(post, folder):
    large, edit = b"x" * 99 + b"\n", {"path": "it", "edits": [{"oldText": "Bob", "newText": "Al"}]}
    async with guard(post, folder, "--mode=log") as client:
        for data in (b"Jos\xe9\nBob", "Bob".encode("utf-16"), b"\xe9" + large * 43_000 + b"Bob"):
            (folder / "it").write_bytes(data)
            said = text(await client.call_tool("edit_file", edit))
            assert "not UTF-8" in said and (folder / "it").read_bytes() == data
        (folder / "it").write_bytes(large * 43_000 + b"Bob")
        assert not (await client.call_tool("edit_file", edit)).is_error
    assert (folder / "it").read_bytes().endswith(b"\nAl")


@pytest.mark.parametrize("rule", ["--deny=move_file", "--deny=read_*"])
async def test_a_dry_run_is_a_read_unless_reads_are_restricted(post, folder, rule):
    edit, start = (
        {"path": "unended.txt", "edits": [{"oldText": "two", "newText": "2"}]},
        tree(folder),
    )
    async with guard(post, folder, "--tools", rule) as client:
        said = text(await client.call_tool("edit_file", edit | {"dryRun": True}))
        assert ("-two" in said) == ("sagas approve" not in said) == (rule == "--deny=move_file")
        assert text(await client.call_tool("sagas_changes")) == "No change is in effect."
        assert (await client.call_tool("edit_file", edit | {"dryRun": "false"})).is_error
    assert tree(folder) == start
