import inspect
import re
from typing import Any, get_args

import pytest

import sagas
from sagas.api.session import AsyncSession
from sagas.api.session_driver import AsyncSubmitted

ERRORS = "Conflict InvalidInput InvalidPlan NotFound Refused SagaError StoreUnavailable WaitTimeout"
ERRORS += " Pending StepFailed"
AUTHORING = "Catalogue Ctx Landed NotLanded Plan Rejected RetryPolicy Saga Sagas Step Unavailable"
RUNS = (
    "Alert ApprovalRequest Client Event Report Run Summary Menu Planner Review Session UndoPreview"
)
RUNS += " Action Before Flow Submitted ToolResult Toolkit"
AUTHORING += " Accepted Provide"
WORDS = "EventType FindingCode Kind Operation ReasonCode Status StepState"


def test_the_public_names_are_these() -> None:
    assert sorted(sagas.__all__) == sorted(f"{ERRORS} {AUTHORING} {RUNS} {WORDS}".split())
    others = [name for name in sagas.__all__ if not isinstance(getattr(sagas, name), type)]
    assert others == ["Provide"]


def test_every_error_descends_from_saga_error() -> None:
    assert all(issubclass(getattr(sagas, name), sagas.SagaError) for name in ERRORS.split())


HANDLES = [sagas.Sagas, sagas.Client, sagas.Saga, sagas.Run, sagas.Session, sagas.Planner]


def twin_of(handle: type) -> type:
    return type(object.__new__(handle).aio) if handle is not sagas.Session else AsyncSession


def undocumented(function: Any, doc: str | None) -> list[str]:
    """The parameters that have no entry. Each key of a `**options` needs its own."""
    entries = set(re.findall(r"^    \**(\w+): ", doc or "", re.MULTILINE))
    names = []
    for name, parameter in list(inspect.signature(function).parameters.items())[1:]:
        packed = parameter.kind is parameter.VAR_KEYWORD and name not in entries
        names += get_args(parameter.annotation)[0].__annotations__ if packed else [name]
    return [name for name in names if name not in entries]


@pytest.mark.parametrize("handle", HANDLES)
def test_a_handle_documents_every_parameter(handle: type) -> None:
    assert undocumented(handle.__init__, inspect.getdoc(handle)) == []
    for name, method in inspect.getmembers(handle, inspect.isfunction):
        if not name.startswith("_") and not hasattr(sagas.Catalogue, name):
            returns = inspect.signature(method).return_annotation is not None
            assert ("Returns:" in (method.__doc__ or "")) or not returns, method
            assert undocumented(method, inspect.getdoc(method)) == [], method


@pytest.mark.parametrize("handle", HANDLES)
def test_a_twin_names_its_blocking_method_or_documents_its_own_parameters(handle: type) -> None:
    for name, method in inspect.getmembers(twin_of(handle), inspect.isfunction):
        if name in ("start_on_commit", "session"):
            # These two take or give something else in async code.
            assert undocumented(method, inspect.getdoc(method)) == [], method
        elif not name.startswith("_"):
            assert method.__doc__.endswith(f".{name}`, for async code."), method


def methods(handle: type) -> dict[str, Any]:
    return {n: m for n, m in inspect.getmembers(handle, inspect.isfunction) if n[0] != "_"}


def test_a_flow_has_these_methods_and_documents_every_parameter() -> None:
    names = "attempt child do keep map now parallel sleep sleep_until wait_for"
    assert list(methods(sagas.Flow)) == names.split()
    for method in methods(sagas.Flow).values():
        assert method.__doc__ and undocumented(method, inspect.getdoc(method)) == [], method


@pytest.mark.parametrize(
    ("handle", "twin"),
    [
        (sagas.Session, AsyncSession),
        (sagas.Submitted, AsyncSubmitted),
        (sagas.Run, twin_of(sagas.Run)),
    ],
)
def test_a_twin_has_each_method_with_the_same_parameters(handle: type, twin: type) -> None:
    def parameters(owner: type) -> dict[str, object]:
        return {name: inspect.signature(each).parameters for name, each in methods(owner).items()}

    assert parameters(twin) == parameters(handle)
