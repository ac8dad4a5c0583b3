"""What one decision costs, by Redis's own count of bytes and commands."""

import pickle

import pytest

from sagas import Ctx, Plan, Report, RetryPolicy
from sagas.core.commands import Tick


def cost(site, action, times=1):
    """Bytes out of Redis, bytes into it, and commands, with those inside scripts."""
    site.redis.client.config_resetstat()
    action()
    stats = site.redis.client.info("stats")
    names = ("total_net_output_bytes", "total_net_input_bytes", "total_commands_processed")
    return [stats[name] / times for name in names]


def assert_flat(short, long):
    assert all(more < 1.3 * less for less, more in zip(short, long, strict=True)), (short, long)


@pytest.mark.parametrize("early", [False, True], ids=["awaited", "early"])
def test_the_thousandth_signal_costs_what_the_hundredth_does(site, early):
    @site.shop.saga("scans")
    def scans(plan: Plan, items: list[int]) -> list[int]:
        plan.wait_for("go", int, timeout=600)
        return plan.map(items, lambda _: plan.wait_for("scan", int, timeout=600))

    def send(first, last):
        for number in range(first, last):
            run.signal("scan", number, key=str(number))

    run = scans.start(list(range(1000)))
    if not early:
        run.signal("go", 0)
    send(0, 80)
    short = cost(site, lambda: send(80, 100), 20)
    send(100, 970)
    send(0, 40)
    assert_flat(short, cost(site, lambda: send(970, 990), 20))
    send(990, 1000)
    if early:
        run.signal("go", 0)
    while run.summary().status != "completed":
        assert site.engine.apply(run.id, Tick())[1].events
    assert (run.report().result, run.verify()) == (list(range(1000)), [])


def test_the_400th_retry_in_doubt_costs_what_the_50th_does(site):
    retry = RetryPolicy(times=500, backoff=0.001, cap=0.001)

    @site.shop.retriable("send", idempotent=True, retry=retry)
    def send(ctx: Ctx) -> None:
        site.ledger.append(ctx.key)
        if len(site.ledger) <= 400:
            raise ConnectionResetError

    def attempts(last):
        while len(site.ledger) < last:
            if site.sent:
                site.executor.handle(*site.sent.popleft(), "worker", f"t{len(site.ledger):03}")
            else:
                # Past the backoff, so that each retry takes one visit.
                site.engine.host.sleep(0.003)
                site.engine.apply(run.id, Tick())

    run = site.shop.saga("mail")(lambda plan, _: plan.do(send)).start(None)
    attempts(40)
    short = cost(site, lambda: attempts(50), 10)
    attempts(390)
    assert_flat(short, cost(site, lambda: attempts(400), 10))
    attempts(401)
    assert (run.report().status, len(set(site.ledger)), run.verify()) == ("completed", 1, [])


@pytest.fixture
def asking(site):
    """Starts a run that has so many outputs of 20 KB, and then waits for an approval."""

    @site.shop.readonly("fetch")
    def fetch(ctx: Ctx, number: int) -> str:
        return "x" * 20_000

    @site.shop.pivot("pay", approval="always")
    def pay(ctx: Ctx) -> None:
        site.ledger.append("pay")

    @site.shop.saga("big")
    def big(plan: Plan, numbers: list[int]) -> None:
        plan.map(numbers, lambda number: plan.do(fetch, number))
        plan.do(pay)

    def start(outputs):
        run = big.start(list(range(outputs)))
        site.work()
        return run, run.report().approvals[0].id

    return start


@pytest.mark.parametrize("verb", ["approve", "pause"])
def test_a_decision_reads_no_output(site, asking, verb):
    def decide(outputs):
        run, request = asking(outputs)
        spent = cost(site, run.pause if verb == "pause" else lambda: run.approve(request))
        site.work()
        return spent

    decide(5)
    short, long = decide(5), decide(50)
    assert_flat(short, long)
    assert long[0] < 20_000


@pytest.mark.parametrize("verb", ["cancel", "deny"])
def test_nor_does_one_that_unwinds(site, asking, verb):
    run, request = asking(50)
    read, _, _ = cost(site, run.cancel if verb == "cancel" else lambda: run.deny(request))
    assert read < 50 * 20_000 / 10
    assert (run.report().status, site.ledger) == ("compensated", [])


@pytest.mark.parametrize("use", [lambda r: r, lambda r: pickle.loads(pickle.dumps(r))])
def test_a_decisions_report_is_of_its_own_version_whenever_it_is_read(site, asking, use):
    run, request = asking(3)
    late = run.approve(request)
    at_the_time = run.report()
    site.work()
    assert (run.report().status, site.ledger) == ("completed", ["pay"])
    assert isinstance(late, Report)
    assert (late.status, use(late).steps[-1].state) == ("running", at_the_time.steps[-1].state)
    assert late == at_the_time
