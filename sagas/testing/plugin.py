"""The pytest plugin: a fixture, and traces and proofs in the report of a test that fails."""

from collections.abc import Callable, Generator, Iterator
from contextlib import ExitStack

import pytest

from sagas.api.app import Sagas
from sagas.testing.harness import Harness
from sagas.testing.proving.proof import Proof

_USED = pytest.StashKey[dict[Harness, None]]()


@pytest.fixture
def saga_harness(request: pytest.FixtureRequest) -> Iterator[Callable[[Sagas], Harness]]:
    """Call it with a `Sagas`: that runs in memory until the test ends. Returns its `Harness`."""
    with ExitStack() as stack:
        yield lambda shop: stack.enter_context(Harness(shop))
        if _USED not in request.node.stash:
            # The test has failed, perhaps before its faults could strike. One failure is enough.
            stack.pop_all().__exit__(AssertionError, AssertionError(), None)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_protocol(item: pytest.Item) -> Generator[None, object, object]:
    used: dict[Harness, None] = item.stash.setdefault(_USED, {})
    Harness._on_use.append(used.setdefault)
    try:
        return (yield)
    finally:
        Harness._on_use.pop()
        used.clear()


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(
    item: pytest.Item, call: pytest.CallInfo[None]
) -> Generator[None, pytest.TestReport, pytest.TestReport]:
    report = yield
    if report.failed and call.excinfo:
        # pytest cuts a long value short in an assertion's message.
        values = call.excinfo.traceback[-1].locals.values()
        proofs = {id(each): each for each in values if type(each) is Proof}
        report.sections += (("saga proof", str(proof)) for proof in proofs.values())
    if not report.passed and _USED in item.stash:
        traces = (harness._trace_text() for harness in item.stash[_USED])
        report.sections += (("saga trace", trace) for trace in traces if trace)
        del item.stash[_USED]
    return report
