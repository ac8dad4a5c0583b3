import asyncio
from types import SimpleNamespace

from sagas.guard.handler import ToolCallHandler
from sagas.guard.turns import Turns


def test_a_call_that_comes_as_the_guard_catches_up_overtakes_none_that_waited(monkeypatch):
    served = []
    monkeypatch.setattr("sagas.guard.own_tools.OwnTools", lambda _: None)

    class Noting(ToolCallHandler):
        async def _serve(self, request, params, turn):
            served.append(params)
            return {}

    async def main():
        handler = Noting(None, None, SimpleNamespace(turns=Turns()))
        waiting = [asyncio.create_task(handler.serve(None, name)) for name in ("create", "send")]
        await asyncio.sleep(0)
        handler.caught_up.set()
        await handler.serve(None, "delete")
        await asyncio.gather(*waiting)

    asyncio.run(main())
    assert served == ["create", "send", "delete"]
