import pytest
from celery import Celery

from sagas import Pending, Sagas
from sagas.authoring.step import StepFunction
from sagas.core.enums import Operation
from sagas.mcp import importer
from sagas.testing import Harness


class Imported:
    """A real server's tools as steps. A file's tests share it, and each has its own session."""

    def __init__(self, command, **options):
        self.shop = Sagas(Celery(set_as_current=False))
        self.after_call = []
        """Each is given a tool's name once the server has answered. It may raise, as a crash."""
        hooks = self.after_call

        class Watched(importer.McpServer):
            async def call(self, tool, *given, **named):
                result = await super().call(tool, *given, **named)
                for hook in hooks:
                    hook(tool)
                return result

        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(importer, "McpServer", Watched)
            self.tools = self.shop.mcp(command, connect_timeout=120, **options)

    def begin(self):
        self.after_call.clear()
        with Harness(self.shop) as self.harness:
            self.session = self.shop.session("test")
            self.run = self.session.run
            yield self
            assert self.run.verify() == []

    def do(self, tool, **arguments):
        return self.session.do(self.tools[tool], **arguments)

    def ask(self, tool, **arguments):
        """Make a call that needs approval, and return the request."""
        with pytest.raises(Pending):
            self.do(tool, **arguments)
        [request] = self.run.report().approvals
        return request

    def undo(self, **options):
        self.run.undo(**options)
        return self.run.wait()

    def undo_of(self, tool):
        return StepFunction(self.tools[tool]._definition, Operation.UNDO)
