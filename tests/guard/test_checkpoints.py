"""`--tools`, and where an unwinding stops."""

import pytest

from sagas.guard.changes import Change, _things, plan_undo
from tests.guard.post import text

pytestmark = pytest.mark.anyio


def deleted(post):
    return [each["arguments"]["id"] for each in post.ledger() if each["tool"] == "delete"]


def left_by(run):
    return [
        "Another guard, such as one from before a restart, made changes that these tools can't "
        f"undo. The user can see them with: sagas show {run.key}",
        "In effect there, newest first:",
        '  - "create" null',
    ]


async def test_the_tools_tell_of_what_an_earlier_guard_left_in_effect(post):
    async with post.guard("--mode=log") as client:
        await client.call_tool("create")
    async with post.guard("--tools") as client:
        listed = text(await client.call_tool("sagas_changes")).split("\n")
        assert listed == ["These tools have no change to undo.", *left_by(post.runs()[0])]


async def test_an_agent_lists_its_changes_and_goes_back_with_approval(post):
    async with post.guard("--tools", "--allow=create,send") as client:
        call = client.call_tool
        assert text(await call("sagas_changes")) == "No change is in effect."
        await call("create", {"name": "Ada"})
        # It waits for approval from here on, and holds nothing up.
        await call("put")
        assert not (await call("sagas_checkpoint", {"name": "Ada is in"})).is_error
        for name in ("create", "send", "create"):
            await call(name)
        assert text(await call("sagas_changes")).split("\n")[1:] == [
            '  - 1:create "create" {"name": "Ada"}',
            '  - checkpoint "Ada is in"',
            '  - 1:create#2 "create" null',
            '  - 1:send "send" null (it can\'t be undone)',
            '  - 1:create#3 "create" null',
        ]
        for given, cause in [
            ({"to": "Ada"}, 'checkpoints are ["Ada is in", "start"]'),
            ({"to": 1}, "takes 1 to 200 characters"),
            ({}, 'takes only "to"'),
        ]:
            assert cause in text(await call("sagas_undo", given))

        asked = await call("sagas_undo", {"to": "Ada is in"})
        post.decide("approve", asked)
        assert "It would undo" in text(asked) and deleted(post) == []
        assert 'Arguments:\n  "to": "Ada is in"\nIt would undo' in text(asked)
        await call("create")
        # The approval did not cover that one.
        post.decide("approve", await call("sagas_undo", {"to": "Ada is in"}))
        undone = await call("sagas_undo", {"to": "Ada is in"})
        assert not undone.is_error and 'in effect:\n  - "send"' in text(undone)
        assert deleted(post) == ["r-5", "r-4", "r-2"]
    assert post.runs()[0].report().standing == ["create", "send"]


async def test_the_tools_cover_a_call_that_an_earlier_guard_left_for_approval(post):
    flags = ("--tools", "--allow=sagas_undo")
    async with post.guard(*flags) as client:
        post.decide("approve", await client.call_tool("create"))
        await client.call_tool("create")
        post.decide("approve", await client.call_tool("create", {"name": "Ada"}))
    async with post.guard(*flags) as client:
        call = client.call_tool
        await call("sagas_checkpoint", {"name": "before"})
        assert not (await call("create", {"name": "Ada"})).is_error
        await call("sagas_checkpoint", {"name": "after"})
        assert text(await call("sagas_changes")).split("\n")[1:] == [
            '  - checkpoint "before"',
            '  - 0:create#2 "create" {"name": "Ada"}',
            '  - checkpoint "after"',
            *(earlier := left_by(post.runs()[0])),
        ]
        said = text(await call("sagas_undo", {"to": "after"}))
        assert said.split("\n") == ["Nothing was undone.", *earlier]
        assert not (await call("sagas_undo", {"to": "before"})).is_error
        assert deleted(post) == ["r-2"]


async def test_an_undo_names_the_calls_that_may_still_be_in_effect(post):
    async with post.guard("--tools", "--mode=log") as client:
        for name, then in (
            ("create", {}),
            ("create", {"then": "error"}),
            ("send", {"then": "die"}),
        ):
            await client.call_tool(name, then)
        said = text(await client.call_tool("sagas_undo", {"to": "start"}))
    assert 'but may have taken effect):\n  - "create"' in said
    assert 'Unknown, and may have taken effect:\n  - "send"' in said


@pytest.mark.parametrize("then", ["error", "die"])
async def test_an_undo_stops_for_a_later_call_that_may_have_changed_the_same_thing(post, then):
    async with post.guard("--tools", "--mode=log") as client:
        await client.call_tool("create")
        await client.call_tool("send", {"record": "r-1", "then": then})
        await client.call_tool("create")
        stopped = await client.call_tool("sagas_undo", {"to": "start"})
    assert stopped.is_error and 'would disturb the later "send"' in text(stopped)
    assert "(it may have taken effect)" in text(stopped) and deleted(post) == ["r-3"]


async def test_saga_stops_at_the_newest_checkpoint_and_the_tools_reach_further(post):
    async with post.guard("--tools", "--saga", "--mode=log") as client:
        call = client.call_tool
        for name in ("one", "two"):
            await call("create")
            await call("sagas_checkpoint", {"name": name})
        await call("create")
        assert text(await call("crate", {"then": "typo"})) == "Unknown tool: crate"
        assert deleted(post) == []
        failed = await call("send", {"then": "error"})
        assert "unwound to its newest checkpoint" in text(failed) and deleted(post) == ["r-3"]
        await call("create")
        await call("sagas_undo", {"to": "one"})
        assert deleted(post) == ["r-3", "r-7", "r-2"]
        await call("sagas_undo", {"to": "1:create"})
    assert deleted(post) == ["r-3", "r-7", "r-2", "r-1"]


async def test_no_undo_disturbs_a_later_change_to_the_same_thing(post):
    async with post.guard("--tools", "--saga", "--mode=log") as client:
        call = client.call_tool
        for _ in range(2):
            await call("create")
        await call("put", {"record": "r-2"})
        await call("create")
        failed = await call("send", {"then": "error"})
        assert 'stopped before "create" null, whose undo would disturb the later "put"' in text(
            failed
        )
        refused = await call("sagas_undo", {"to": "start"})
        assert refused.is_error and "would disturb" in text(refused)
    assert (deleted(post), post.statuses()[0]) == (["r-4"], "partly_compensated")
    assert post.runs()[0].report().standing == ["create", "create#2", "put"]


@pytest.mark.parametrize(
    ("earlier", "later", "same"),
    [
        ({"path": "/n/a"}, {"file": "/n/./b/../a"}, True),
        ({"source": "/n/a"}, {"path": "/n/a/x"}, True),
        ({"path": "/n/a/x"}, {"paths": ["/n/a/"]}, True),
        ({"path": "/n/a/x"}, {"path": "a/x"}, True),
        ({"path": "a"}, {"path": "/n/a/x"}, True),
        ({"id": 7}, {"where": {"user_id": "7"}}, True),
        ({"path": "/n/a"}, {"path": "/n/ab"}, False),
        ({"path": "a", "content": "hi"}, {"path": "b", "content": "hi"}, False),
        ({"id": 1}, {"count": 1, "id": True}, False),
    ],
)
@pytest.mark.parametrize("scope", ["crm", "mail"])
def test_what_counts_as_the_same_thing(earlier, later, same, scope):
    first, second = (
        Change(
            "", "", 0, "", given, given is earlier, frozenset(_things(given)), frozenset([where])
        )
        for given, where in ((earlier, "crm"), (later, scope))
    )
    assert plan_undo([first, second]).undo == ([] if same and scope == "crm" else [first])


LOSES_ITS_STORE = """
from pathlib import Path
from sagas import StoreUnavailable
from sagas.cli.main import main
from sagas.store.redis.store import RedisStore

commit = RedisStore.commit

def commit_unless_away(self, change):
    if Path("away").exists():
        raise StoreUnavailable("The store is away.")
    result = commit(self, change)
    if b"unconfirmed" in repr(change).encode() and not Path("was away").exists():
        Path("was away").touch(), Path("away").touch()
    return result

RedisStore.commit = commit_unless_away
main()
"""


@pytest.mark.parametrize("guard_waits", [True, False])
async def test_a_store_outage_just_after_a_failure_skips_no_unwinding(post, guard_waits):
    async with post.guard("--mode=log", "--saga", code=LOSES_ITS_STORE) as client:
        await client.call_tool("create")
        failed = await client.call_tool("send", {"then": "error"})
        assert "the session is unwound then" in text(failed)
        if guard_waits:
            assert "The server was not called" in text(await client.call_tool("put"))
            (post.folder / "away").unlink()
            await client.call_tool("put")
    if not guard_waits:
        async with post.guard("--mode=log") as client:
            await client.call_tool("put")
    assert post.called() == ["create", "send", "delete", "put"]
    assert post.statuses() == ["partly_compensated", "completed"]
