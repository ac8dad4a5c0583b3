"""An undo never overtakes its own step's request."""

import os
import signal
from datetime import datetime

import pytest

from tests.faults.desk import AUTHORISE, VOID
from tests.faults.premises import LEASE, Worker

LOOKUP = f"{AUTHORISE}.lookup"


def test_an_undo_waits_for_a_call_that_is_still_running(site):
    site.employ(one=Worker())
    case = site.start("presumed-patient", fault="delay").until_called()
    case.run.cancel()
    site.let_pass(LEASE)
    assert (case.run.summary().status, case.calls(LOOKUP)) == ("compensating", [])
    case.release()
    assert (case.wait().status, case.applied()) == ("compensated", [AUTHORISE, VOID])


@pytest.mark.parametrize("end", ["timeout", "kill"])
def test_an_undo_waits_for_a_request_that_has_outlived_its_attempt(site, end):
    site.employ(one=Worker())
    case = site.start("presumed", fault="delay").until_called()
    if end == "kill":
        os.kill(case.pid(), signal.SIGKILL)
    # The undo finds nothing to void if it comes first, and the authorisation then stands.
    case.until_event("presumed_failed")
    site.let_pass(0.5)
    case.release()
    assert (case.wait().status, case.applied()) == ("compensated", [AUTHORISE, VOID])
    unknown = next(event for event in case.events("reported") if "quiet_at" in event.data)
    quiet = datetime.fromisoformat(unknown.data["quiet_at"]).timestamp()
    assert case.calls(LOOKUP)[0].at >= quiet >= unknown.at.timestamp() + 4
