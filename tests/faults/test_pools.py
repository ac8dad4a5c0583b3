"""What every pool must do while its worker lives."""

from tests.faults.premises import FULL, Worker


def test_plain_and_async_steps_each_land_once(site, pool):
    site.employ(one=Worker(pool))
    cases = [site.start(saga) for saga in ("keyed", "awaited") * (50 if FULL else 3)]
    for case in cases:
        case.assert_done_once()
        assert (case.outcomes(), case.doubts()) == (["applied"], [])


def test_the_loop_of_async_steps_is_not_seen_by_other_code(site, pool):
    site.employ(one=Worker(pool))
    site.start("awaited").assert_done_once()
    case = site.start("keyed", "own-loop")
    case.wait("settled")
    assert case.doubts() == []
    case.assert_done_once()


def test_an_async_step_is_interrupted_at_its_timeout(site, pool):
    site.employ(one=Worker(pool))
    case = site.start("brief-awaited", "stall")
    case.assert_done_once()
    assert "passed its timeout" in case.doubts()[0]


def test_a_plain_step_is_interrupted_at_its_timeout_or_its_run_parks(site, pool):
    site.employ(one=Worker(pool))
    case = site.start("brief", fault="hold", lease=3)
    if pool == "threads":
        assert case.wait("settled").reason.code == "hung"
        assert case.outcomes() == ["applied"]
        case.release()
    case.assert_done_once()
    if pool != "threads":
        assert any("passed its timeout" in doubt for doubt in case.doubts())
        assert case.outcomes()[:2] == ["applied", "replayed"]


def test_a_long_step_keeps_its_lease(site, pool):
    site.employ(one=Worker(pool))
    lease = 10 if FULL else 2.5
    case = site.start("unkeyed", fault="hold", lease=lease).until_called()
    site.let_pass(lease * (3 if FULL else 1.5))
    case.release()
    case.assert_done_once()
    assert case.doubts() == []
