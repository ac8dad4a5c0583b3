"""A run of several megabytes is read, erased and brought back a page at a time."""

import pytest

from sagas import Ctx, Plan
from sagas.engine.keeper import Keeper
from sagas.engine.ports import PAGE_BYTES
from sagas.store.redis import scripts

NAME, OUTPUTS = "Ada Lovelace", 40
OUTPUT = NAME * 5_000


@pytest.fixture
def run(site):
    @site.shop.readonly("fetch")
    def fetch(ctx: Ctx, number: int) -> str:
        return OUTPUT

    @site.shop.saga("big")
    def big(plan: Plan, numbers: list[int]) -> list[str]:
        plan.do(site.reserve, "tea")
        return plan.map(numbers, lambda number: plan.do(fetch, number))

    run = big.start(list(range(OUTPUTS)))
    site.work()
    return run


def size(value):
    if isinstance(value, list | tuple):
        return sum(map(size, value))
    return len(value) if isinstance(value, bytes | str) else 0


@pytest.fixture(autouse=True)
def no_script_moves_more_than_about_a_page(site, run, monkeypatch):
    sizes, send = [], site.redis._send

    def measured(words):
        reply = send(words)
        sizes.append(size(words) + size(reply))
        return reply

    monkeypatch.setattr(site.redis, "_send", measured)
    yield
    assert 0 < max(sizes) < 3 * PAGE_BYTES < OUTPUTS * len(OUTPUT) / 3


def before_page(site, monkeypatch, script, number, action):
    calls, original = [], site.redis._run

    def run(which, *args, **options):
        if which is script:
            calls.append(which)
            if len(calls) == number:
                action()
        return original(which, *args, **options)

    monkeypatch.setattr(site.redis, "_run", run)


def cut_off():
    raise KeyboardInterrupt


def test_it_is_read_whole(run):
    assert (run.report().result, run.verify()) == ([OUTPUT] * OUTPUTS, [])


def test_a_change_between_two_pages_leaves_the_report_at_one_version(site, run, monkeypatch):
    before = run.report()
    before_page(site, monkeypatch, scripts.LOAD_PAGE, 2, site.client().get(run.id).undo)
    assert run.report() == before
    assert run.report().status == "compensating"


def test_a_redaction_between_two_pages_shows_no_value(site, run, monkeypatch):
    before_page(site, monkeypatch, scripts.LOAD_PAGE, 2, site.client().get(run.id).redact)
    report = run.report()
    assert report.redacted
    assert NAME not in repr(report)


def test_it_is_erased_and_the_reason_is_spared(site, run):
    run.redact(reason="she asked")
    assert (site.mentions(NAME), run.verify()) == (set(), [])
    assert run.journal()[-1].data["reason"] == "she asked"


def test_a_keeper_finishes_an_erasure_that_was_cut_off(site, run, monkeypatch):
    before_page(site, monkeypatch, scripts.ERASE_PAGE, 2, cut_off)
    with pytest.raises(KeyboardInterrupt):
        run.redact()
    assert site.mentions(NAME) == {f"run:{run.id}"}
    Keeper(site.engine).keep_timers()
    assert (site.mentions(NAME), run.verify()) == (set(), [])
    assert site.redis.client.zcard(site.redis.keys.timers) == 0


@pytest.mark.parametrize("page", [2, 5])
def test_it_comes_back_from_the_archive_though_a_first_try_was_cut_off(
    site, run, monkeypatch, page
):
    before = run.report()
    site.remover.tick()
    before_page(site, monkeypatch, scripts.RESTORE_PAGE, page, cut_off)
    with pytest.raises(KeyboardInterrupt):
        run.undo()
    assert site.is_removed(run)
    assert (run.report(), run.verify()) == (before, [])
    run.undo()
    site.work()
    assert site.ledger == ["reserve tea", "release hold on tea"]
    assert (run.report().status, run.verify()) == ("compensated", [])
