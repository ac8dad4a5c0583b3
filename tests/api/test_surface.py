import sagas

ERRORS = "Conflict InvalidInput InvalidPlan NotFound Refused SagaError StoreUnavailable WaitTimeout"
ERRORS += " Pending StepFailed"
AUTHORING = "Catalogue Ctx Landed NotLanded Plan Rejected RetryPolicy Saga Sagas Step Unavailable"
RUNS = (
    "Action "
    "Alert ApprovalRequest Client Event Report Run Summary Menu Planner Review Session UndoPreview"
)
WORDS = "EventType FindingCode Kind Operation ReasonCode Status StepState"


def test_the_public_names_are_these() -> None:
    assert sorted(sagas.__all__) == sorted(f"{ERRORS} {AUTHORING} {RUNS} {WORDS}".split())
    assert all(isinstance(getattr(sagas, name), type) for name in sagas.__all__)


def test_every_error_descends_from_saga_error() -> None:
    assert all(issubclass(getattr(sagas, name), sagas.SagaError) for name in ERRORS.split())
