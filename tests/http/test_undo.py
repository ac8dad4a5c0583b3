import logging

import pytest

from sagas import Ctx, RetryPolicy
from tests.http.service import answer, hang_up


def dispatched(caplog):
    return [r for r in caplog.records if r.getMessage().startswith("compensation dispatched")]


def test_a_deleted_user_is_restored_by_its_stable_id(site, service, caplog):
    caplog.set_level(logging.DEBUG, "sagas")
    step = site.step(url="/delete_user", undo_url="/restore_user", args={"user_id": str})
    report = site.run(step, args={"user_id": "u-7"}, then_fail=True)
    assert (report.status, service.ledger) == ("compensated", ["/delete_user", "/restore_user"])
    do, undo = service.requests
    assert do.body == undo.body == {"user_id": "u-7"}
    assert [do.key, undo.key] == [effect.key for effect in report.effects]
    assert undo.key.startswith("undo-")
    [line] = dispatched(caplog)
    assert (line.name, line.levelname) == ("sagas", "DEBUG")
    assert 'user.undo args={"user_id":"u-7"} result={"id":"u1"}' in line.getMessage()


@pytest.mark.parametrize(("level", "lines"), [("DEBUG", 1), ("INFO", 0)])
def test_a_remedy_in_python_is_logged_too_but_only_for_debugging(site, caplog, level, lines):
    caplog.set_level(level, "sagas")
    step = site.step(kind="irreversible", approval="never")

    @step.remedy()
    def apologise(ctx: Ctx, name: str) -> None: ...

    assert site.run(step, then_fail=True).remedied == ["user"]
    assert ["user.remedy" in line.getMessage() for line in dispatched(caplog)] == [True] * lines


def test_a_step_that_fails_midway_is_undone_with_fixed_arguments(site, service):
    service.script("/do", answer(500, lands=True))
    step = site.step(undo_body={"user_id": "u-7", "of": "$.do_key"}, undo={"when_unknown": True})
    assert site.run(step).status == "compensated"
    do, undo = service.requests
    assert (undo.path, undo.body) == ("/undo", {"user_id": "u-7", "of": do.key})


def test_a_busy_undo_keeps_its_key_and_waits_as_it_is_told(site, service):
    busy = answer(503, headers={"Retry-After": 40}), answer(429, headers={"Retry-After": 70})
    service.script("/undo", *busy)
    assert site.run(site.step(), then_fail=True).status == "compensated"
    assert len({request.key for request in service.to("/undo")}) == 1
    assert service.waits("/undo") == pytest.approx([40, 70], abs=0.9)
    assert service.ledger == ["/do", "/undo"]


def test_an_undo_answered_400_is_not_retried(site, service):
    alerts = []
    site.shop.on("compensation_failed")(alerts.append)
    service.script("/undo", answer(400, {"error": "no such user"}))
    report = site.run(site.step(), then_fail=True)
    assert (report.status, report.reason.code) == ("needs_human", "compensation_failed")
    assert "no such user" in report.reason.text
    assert (service.paths, report.standing, len(alerts)) == (["/do", "/undo"], ["user"], 1)


@pytest.mark.parametrize(("refusals", "status"), [(1, "compensated"), (99, "needs_human")])
def test_a_401_never_turns_an_undo_into_its_remedy(site, service, refusals, status):
    service.script("/undo", *[answer(401)] * refusals)
    report = site.run(site.step(remedy_url=f"{service.url}/refund"), then_fail=True)
    assert report.status == status
    assert "/refund" not in service.paths


def test_an_endpoint_written_for_undolog_works_unchanged(site, service):
    def restore(handler):
        seen = handler.seen
        valid = seen.key.startswith("undo-") and seen.headers["Content-Type"] == "application/json"
        answer(200 if valid and seen.body == {"name": "Ada"} else 400, b"OK", lands=True)(handler)

    service.script("/undo", hang_up(lands=True), restore)
    assert site.run(site.step(), then_fail=True).status == "compensated"
    assert (service.paths, service.ledger) == (["/do", "/undo", "/undo"], ["/do", "/undo"])


def test_the_status_of_an_undo_is_enough_even_if_its_body_is_cut(site, service):
    service.script("/undo", answer(200, b"{", length=99))
    assert site.run(site.step(), then_fail=True).status == "compensated"
    assert service.paths == ["/do", "/undo"]


def test_an_undo_takes_its_own_retry_policy(site, service):
    service.script("/undo", *[answer(429)] * 5)
    report = site.run(site.step(undo={"retry": RetryPolicy(times=1, backoff=9)}), then_fail=True)
    assert report.reason.code == "compensation_failed"
    assert service.waits("/undo") == pytest.approx([9], abs=0.9)


@pytest.mark.parametrize(("on_failure", "undos"), [("halt", 1), ("continue", 2)])
def test_a_failed_undo_halts_or_lets_the_earlier_ones_run(site, service, on_failure, undos):
    step = site.step(undo={"on_failure": on_failure})
    service.script("/undo", answer(400))

    @site.shop.saga("two")
    def two(plan, _: int):
        plan.do(step, name="Ada")
        plan.do(step.named("second"), name="Bo")
        plan.do(site.check)

    assert site.harness.run(two, 0).reason.code == "compensation_failed"
    assert [request.body["name"] for request in service.to("/undo")] == ["Bo", "Ada"][:undos]


def test_a_rejected_undo_falls_to_the_remedy(site, service):
    service.script("/undo", answer(410))
    step = site.step(remedy_url="/remedy", remedy_body={"id": "$.output.id"})
    assert site.run(step, then_fail=True).remedied == ["user"]
    assert service.to("/remedy")[0].body == {"id": "u1"}


@pytest.mark.parametrize(("options", "calls"), [({}, 1), ({"idempotent": True}, 2)])
def test_a_remedy_is_repeated_only_if_declared_idempotent(site, service, options, calls):
    service.script("/remedy", answer(500, lands=True))
    step = site.step(kind="irreversible", approval="never", remedy_url="/remedy", remedy=options)
    report = site.run(step, then_fail=True)
    assert report.status == ("partly_compensated" if options else "needs_human")
    assert len(service.to("/remedy")) == calls


@pytest.mark.parametrize("compensation", ["undo", "remedy"])
def test_an_undo_or_remedy_in_doubt_is_probed(site, service, compensation):
    service.script("/back", hang_up(lands=True))
    options = {f"{compensation}_url": "/back", f"{compensation}_probe_url": "/probe"}
    kind = "compensable" if compensation == "undo" else "irreversible"
    step = site.step(
        kind=kind, approval="never", **options, **{compensation: {"idempotent": False}}
    )
    report = site.run(step, then_fail=True)
    assert (report.standing, report.unknown) == ([], [])
    _, back, probe = service.requests
    assert probe.body == {"key": back.key}
