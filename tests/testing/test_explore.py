import subprocess
import sys
from pathlib import Path

from sagas import Rejected
from sagas.testing import Harness
from tests.testing.cafe import Cafe

ROOT = Path(__file__).parents[2]


def disagreements(cafe, h=None):
    cases = (h or Harness(cafe.shop)).explore(cafe.order, 180, reset=cafe.provider.reset)
    return {case.point: not cafe.agrees_with(case.report) for case in cases}


def test_every_call_is_crashed_at_every_point_and_a_sound_saga_survives():
    found = disagreements(Cafe())
    assert not any(found.values())
    for call in ("hold", "pay", "mail", "hold.undo", "pay.probe"):
        for when in ("before its claim", "before its effect", "after its effect"):
            assert sum(point.endswith(f"{call} crashes {when}") for point in found) == 1
    assert next(iter(found)) == "nothing goes wrong"
    assert "approval of pay is denied" in found
    assert "mail keeps raising Unavailable before its effect" in found


def test_an_undo_that_is_falsely_declared_idempotent_is_found():
    assert [point for point, wrong in disagreements(Cafe(careless=True)).items() if wrong] == [
        "pay raises Rejected before its effect, then hold.undo crashes after its effect",
        "pay raises Rejected before its effect, "
        "then hold.undo raises UnexpectedError after its effect",
    ]


def test_the_harnesss_own_faults_apply_to_every_case():
    cafe = Cafe()
    with Harness(cafe.shop) as h:
        h.fail(cafe.pay, Rejected, times=None)
        found = disagreements(cafe, h)
    assert "hold.undo crashes after its effect" in found
    assert not [point for point in found if "mail" in point]


def test_a_case_tells_its_story_and_can_be_repaired():
    cafe = Cafe()
    cases = Harness(cafe.shop).explore(cafe.order, 90, reset=cafe.provider.reset)
    case = next(case for case in cases if case.point == "mail crashes after its effect")
    assert str(case).splitlines() == [f"case: {case.point}", *case.trace]
    assert [line.split(" s  ")[1] for line in case.trace[-5:]] == [
        "mail: claimed attempt=1 args={}",
        "FAULT: mail crashes after its effect",
        "mail: lease_lost attempt=1",
        "mail: parked",
        'run: status status="needs_human" text="the outcome of mail is unknown"',
    ]
    case.run.resolve("mail", landed=True)
    assert (case.run.wait().status, cafe.provider.calls) == ("completed", ["hold", "pay", "mail"])


USERS_TESTS = """
from sagas.testing import Harness
from tests.testing.cafe import Cafe

cafe = Cafe(careless=True)

def test_explore():
    for case in Harness(cafe.shop).explore(cafe.order, 90, reset=cafe.provider.reset):
        assert cafe.provider.effects.count("release") <= 1

def test_fixture(saga_harness):
    saga_harness(cafe.shop).crash(cafe.mail)
    assert cafe.order.start(90).wait().status == "needs_human"

def test_wrong(saga_harness):
    h = saga_harness(cafe.shop)
    h.crash(cafe.mail, when="before_effect")
    h.crash(cafe.release)
    assert cafe.order.start(90).wait().status == "completed"

def test_vacuous(saga_harness):
    saga_harness(cafe.shop).crash(cafe.release)

def test_the_application_is_itself_again():
    assert not cafe.shop._stand_ins
"""


def test_the_plugin_shows_the_point_and_the_trace_of_a_failure(tmp_path):
    (tmp_path / "test_user.py").write_text(USERS_TESTS)
    command = [sys.executable, "-m", "pytest", "-o", f"pythonpath={ROOT}"]
    said = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True).stdout
    assert "2 failed, 3 passed, 1 error" in said, said
    _, explored, wrong = said.split("saga trace")
    assert "case: pay raises Rejected before its effect, then hold.undo crashes after" in explored
    assert "hold.undo: claimed attempt=2" in explored
    assert "FAULT: mail crashes before its effect" in wrong
    assert "ERROR test_user.py::test_vacuous" in said
