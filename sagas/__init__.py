"""A saga engine on Celery and Redis that knows which calls are in doubt.

The names below are the public interface. Every module under this package is private.
"""

from importlib import import_module
from typing import TYPE_CHECKING

from sagas.core.context import (
    Accepted,
    Before,
    Ctx,
    Landed,
    NotLanded,
    Rejected,
    RetryPolicy,
    Unavailable,
)
from sagas.core.enums import EventType, FindingCode, Kind, Operation, ReasonCode, Status, StepState
from sagas.core.errors import (
    Conflict,
    InvalidInput,
    InvalidPlan,
    NotFound,
    Pending,
    Refused,
    SagaError,
    StepFailed,
    StoreUnavailable,
    WaitTimeout,
)
from sagas.reports.models import (
    Action,
    Alert,
    ApprovalRequest,
    Event,
    Report,
    Review,
    Summary,
    UndoPreview,
)

if TYPE_CHECKING:
    from sagas.api.app import Sagas
    from sagas.api.client import Client
    from sagas.api.planner import Planner
    from sagas.api.run import Run
    from sagas.api.saga import Saga
    from sagas.api.session import Session
    from sagas.api.session_driver import Submitted
    from sagas.api.toolkit.kit import Toolkit
    from sagas.api.toolkit.results import ToolResult
    from sagas.authoring.catalogue import Catalogue
    from sagas.authoring.flow import Flow
    from sagas.authoring.plan import Plan
    from sagas.authoring.planner.menu import Menu
    from sagas.authoring.provide import Provide
    from sagas.authoring.step import Step
else:
    # Loaded at first use: a service that only wants the barrier need not wait for Celery.
    _LAZY = {
        "Client": "sagas.api.client",
        "Planner": "sagas.api.planner",
        "Run": "sagas.api.run",
        "Saga": "sagas.api.saga",
        "Sagas": "sagas.api.app",
        "Session": "sagas.api.session",
        "Submitted": "sagas.api.session_driver",
        "Toolkit": "sagas.api.toolkit.kit",
        "ToolResult": "sagas.api.toolkit.results",
        "Catalogue": "sagas.authoring.catalogue",
        "Flow": "sagas.authoring.flow",
        "Menu": "sagas.authoring.planner.menu",
        "Plan": "sagas.authoring.plan",
        "Provide": "sagas.authoring.provide",
        "Step": "sagas.authoring.step",
    }

    def __getattr__(name: str) -> object:
        if name not in _LAZY:
            raise AttributeError(f"module 'sagas' has no attribute {name!r}")
        globals()[name] = found = getattr(import_module(_LAZY[name]), name)
        return found

    def __dir__() -> list[str]:
        return sorted({*globals(), *_LAZY})


__all__ = [
    "Accepted",
    "Action",
    "Alert",
    "ApprovalRequest",
    "Before",
    "Catalogue",
    "Client",
    "Conflict",
    "Ctx",
    "Event",
    "EventType",
    "FindingCode",
    "Flow",
    "InvalidInput",
    "InvalidPlan",
    "Kind",
    "Landed",
    "Menu",
    "NotFound",
    "NotLanded",
    "Operation",
    "Pending",
    "Plan",
    "Planner",
    "Provide",
    "ReasonCode",
    "Refused",
    "Rejected",
    "Report",
    "RetryPolicy",
    "Review",
    "Run",
    "Saga",
    "SagaError",
    "Sagas",
    "Session",
    "Status",
    "Step",
    "StepFailed",
    "StepState",
    "StoreUnavailable",
    "Submitted",
    "Summary",
    "ToolResult",
    "Toolkit",
    "Unavailable",
    "UndoPreview",
    "WaitTimeout",
]
