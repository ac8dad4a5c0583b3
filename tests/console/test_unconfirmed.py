"""A guard's session with a call that was answered with an error."""

import asyncio

from tests.console.test_deciding import buttons, send, words
from tests.guard.post import Post


def test_it_is_shown_on_each_page_and_can_be_resolved(market, http, tmp_path_factory):
    post = Post(tmp_path_factory.mktemp("post"), market.url)

    async def converse():
        async with post.guard("--mode=log") as client:
            await client.call_tool("create")
            await client.call_tool("send", {"then": "error"})

    with post.log:
        asyncio.run(converse())
    (run,), caller = post.runs(), http(runs=post.store)
    page = f"/runs/{run.id}"
    assert '"send" reported an error, but may have taken effect' in words(caller.get(page))
    undo = words(caller.get(f"{page}/undo"))
    assert (
        "Unconfirmed, and may be in effect afterwards: send" in undo and "no step will" not in undo
    )
    repair = caller.get(f"{page}/repair")
    assert "Made between" in words(repair) and "landed" in buttons(repair)
    assert send(caller, repair, action="landed").status_code == 303
    assert (run.report().standing, run.report().unconfirmed) == (["create", "send"], [])
    post.redis.close()


def test_a_later_approval_does_not_say_that_nothing_stands(market, http, tmp_path_factory):
    post = Post(tmp_path_factory.mktemp("post"), market.url)
    caller = http(runs=post.store)

    async def converse():
        async with post.guard() as client:
            post.decide("approve", await client.call_tool("send", {"then": "error"}))
            await client.call_tool("send", {"then": "error"})
            await client.call_tool("send")
            run, request = await post.pending()
            page = words(caller.get(f"/runs/{run.id}/approve", params={"request": request.id}))
            run.deny(request.id)
            return page

    with post.log:
        assert "Already in effect Unconfirmed, and may be in effect: send" in asyncio.run(
            converse()
        )
    post.redis.close()
