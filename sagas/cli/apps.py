"""Imports the user's code that `module:name` names, and finds an app's `Sagas`."""

import importlib
import importlib.util
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from functools import reduce
from types import ModuleType

import click
from celery import Celery

from sagas import (
    SagaError,
)
from sagas.admin.namespace import attached_to
from sagas.api.app import Sagas


def find(spec: str) -> object:
    """Import what `MODULE` or `MODULE:NAME` names."""
    module, _, name = spec.partition(":")
    if not all(module.split(".")) or os.sep in module or module.endswith(".py"):
        raise click.UsageError(
            f"code is named as a module, such as shop.app or shop.app:shop, not {spec!r}."
        )
    with _importing(spec):
        found: object = importlib.import_module(module)
    try:
        return reduce(getattr, name.split("."), found) if name else found
    except AttributeError:
        raise click.UsageError(f"module {module!r} has nothing named {name!r}.") from None


def load(spec: str) -> list[Sagas]:
    """Each `Sagas` that `spec` could mean. There is always at least one."""
    found = find(spec)
    with _importing(spec):
        shops = _sagas_in(found)
    if not shops:
        raise click.UsageError(
            f"{spec!r} has no Sagas. Name a Sagas, or a Celery app or module that has one."
        )
    return shops


def _sagas_in(found: object) -> list[Sagas]:
    if isinstance(found, Sagas):
        _sagas_in(found._app)
        return [found]
    if isinstance(found, Celery):
        # As a worker does, since steps and sagas may be in the modules that the app includes.
        found.loader.import_default_modules()
        return list(attached_to(found).values())
    if not isinstance(found, ModuleType):
        return []
    # By type, because isinstance would wake lazy proxies such as Celery's current_app.
    holders = [item for item in vars(found).values() if issubclass(type(item), Sagas | Celery)]
    usual = f"{found.__name__}.celery"
    if not holders and hasattr(found, "__path__") and importlib.util.find_spec(usual):
        return _sagas_in(importlib.import_module(usual))
    return list(dict.fromkeys(shop for holder in holders for shop in _sagas_in(holder)))


@contextmanager
def _importing(spec: str) -> Iterator[None]:
    if os.getcwd() not in sys.path:
        sys.path.insert(0, os.getcwd())
    try:
        # What a module prints must not end up in the JSON.
        with redirect_stdout(sys.stderr):
            yield
    except SagaError:
        raise
    except (Exception, SystemExit) as error:
        raise click.UsageError(
            f"{spec!r} can't be imported from {os.getcwd()}: {type(error).__name__}: {error}"
        ) from None
