"""Log records and spans, beside whatever the application has set up itself."""

import logging

import pytest
from celery.app.log import TaskFormatter
from msgspec.structs import replace
from opentelemetry import trace
from opentelemetry.sdk.trace import SpanProcessor, TracerProvider
from opentelemetry.sdk.trace.sampling import ALWAYS_OFF, ALWAYS_ON, ParentBased
from pydantic import SecretStr

from sagas import Ctx
from sagas.engine import verify
from sagas.transport.worker import label_lines
from tests.support.rig import WEEK, Rig

FACTS = ("sagas_run_id", "sagas_step_id", "sagas_operation", "sagas_attempt")
log = logging.getLogger("till")


class Recorder(SpanProcessor):
    def __init__(self):
        self.names, self.texts = [], []

    def on_end(self, span):
        self.names.append(span.name)
        self.texts.append(span.to_json())


@pytest.fixture
def provide(monkeypatch):
    """A process can set its provider only once, so the tests put theirs in its place."""

    def provide(processor, root=ALWAYS_ON):
        provider = TracerProvider(ParentBased(root), shutdown_on_exit=False)
        provider.add_span_processor(processor)
        monkeypatch.setattr(trace, "get_tracer_provider", lambda: provider)
        return processor

    return provide


def test_records_carry_the_call_and_keep_what_the_applications_factory_adds(caplog, request):
    rig, earlier = Rig(), logging.getLogRecordFactory()

    def with_tenant(*args, **kwargs):
        record = earlier(*args, **kwargs)
        record.tenant = "acme"
        return record

    @rig.shop.readonly("look")
    def look(ctx: Ctx) -> None:
        log.warning("inside", extra={"run_id": "the application's own"})

    request.addfinalizer(lambda: logging.setLogRecordFactory(earlier))
    logging.setLogRecordFactory(with_tenant)
    rig.steps["look"] = look
    run, _ = rig.run()
    log.warning("outside")
    assert [
        [getattr(record, name) for name in ("tenant", *FACTS)] for record in caplog.records
    ] == [
        ["acme", run.id, "look", "do", 1],
        ["acme", None, None, None, None],
    ]


@pytest.mark.parametrize("formatter", [logging.Formatter(), TaskFormatter("%(message)s")])
def test_the_applications_own_format_is_left_alone(monkeypatch, formatter):
    handler = logging.StreamHandler()
    handler.setFormatter(formatter)
    monkeypatch.setattr(logging.getLogger("celery.task"), "handlers", [handler])
    label_lines()
    assert handler.formatter is formatter


@pytest.mark.parametrize(("first", "names"), [(ALWAYS_ON, ["pay"]), (ALWAYS_OFF, [])])
def test_workers_follow_the_sampling_decision_of_the_start(provide, first, names):
    rig = Rig()
    rig.step("compensable", "pay")
    provide(Recorder(), first)
    run = rig.start()
    later = provide(Recorder(), ALWAYS_OFF if first is ALWAYS_ON else ALWAYS_ON)
    assert (run.wait(WEEK).status, later.names) == ("completed", names)


@pytest.mark.parametrize("hook", ["on_start", "on_end"])
def test_tracing_that_raises_costs_no_run_its_report(provide, hook, caplog):
    def fail(*args, **kwargs):
        raise RuntimeError("the exporter is broken")

    setattr(provide(Recorder()), hook, fail)
    rig = Rig()
    rig.step("compensable", "pay")
    assert (rig.run()[1].status, rig.effects) == ("completed", ["pay"])
    assert "the exporter is broken" in caplog.text


def test_a_run_stores_a_trace_only_while_the_application_has_a_provider(provide):
    rig = Rig()
    rig.step("compensable", "pay")
    untraced = rig.start()
    recorder = provide(Recorder())
    traced = rig.start()
    stored = [
        rig.backend.load(run.id, whole=False).state.header.trace for run in (untraced, traced)
    ]
    assert [bool(parent) for parent in stored] == [False, True]
    assert [run.wait(WEEK).status for run in (untraced, traced)] == ["completed", "completed"]
    assert recorder.names == ["start saga-1", "pay"]


@pytest.mark.parametrize(("parent", "problems"), [(None, 0), ("another trace", 1)])
def test_a_run_verifies_after_an_earlier_release_has_dropped_its_trace(provide, parent, problems):
    rig = Rig()
    rig.step("compensable", "pay")
    provide(Recorder())
    snapshot, entries = rig.run()[0]._history()
    state = replace(snapshot.state, header=replace(snapshot.state.header, trace=parent))
    assert len(list(verify.problems(replace(snapshot, state=state), entries))) == problems


def test_a_span_has_its_calls_error_with_the_secrets_masked(provide):
    rig, recorder, card = Rig(), provide(Recorder()), SecretStr("4929173650284617")

    @rig.shop.pivot("pay", approval="never")
    def pay(ctx: Ctx) -> None:
        raise OSError(f"no card {card.get_secret_value()[:-1]}")

    rig.steps["pay"] = pay
    assert rig.run()[1].unknown == ["pay"]
    text = "".join(recorder.texts)
    assert ("OSError: no card **********" in text, "492917" in text) == (True, False)
