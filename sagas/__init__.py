"""A saga engine on Celery and Redis that knows which calls are in doubt.

The names below are the public interface. Every module under this package is private.
"""

from sagas.api.client import Client
from sagas.api.run import Run
from sagas.api.saga import Saga
from sagas.api.sagas import Sagas
from sagas.authoring.catalogue import Catalogue
from sagas.authoring.step import Step
from sagas.authoring.tracing import Plan
from sagas.core.calls import Ctx, Landed, NotLanded, Rejected, RetryPolicy, Unavailable
from sagas.core.errors import (
    Conflict,
    InvalidInput,
    InvalidPlan,
    NotFound,
    Refused,
    SagaError,
    StoreUnavailable,
    WaitTimeout,
)
from sagas.core.report import Alert, ApprovalRequest, Event, Report, Summary
from sagas.core.words import EventType, Kind, Operation, ReasonCode, Status, StepState

__all__ = [
    "Alert",
    "ApprovalRequest",
    "Catalogue",
    "Client",
    "Conflict",
    "Ctx",
    "Event",
    "EventType",
    "InvalidInput",
    "InvalidPlan",
    "Kind",
    "Landed",
    "NotFound",
    "NotLanded",
    "Operation",
    "Plan",
    "ReasonCode",
    "Refused",
    "Rejected",
    "Report",
    "RetryPolicy",
    "Run",
    "Saga",
    "SagaError",
    "Sagas",
    "Status",
    "Step",
    "StepState",
    "StoreUnavailable",
    "Summary",
    "Unavailable",
    "WaitTimeout",
]
