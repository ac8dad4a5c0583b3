"""The options of `Sagas.http`, and their checks. Every app imports this, so it avoids httpx."""

import difflib
import keyword
from collections.abc import Mapping
from typing import Any

from sagas.adapters.http.headers import HeaderSource
from sagas.authoring.options import CallOptions, StepOptions, UndoOptions
from sagas.authoring.signatures import REQUIRED, Parameter
from sagas.core.errors import InvalidPlan


class HttpOptions(StepOptions, total=False):
    args: Mapping[str, Any]
    description: str
    headers: HeaderSource
    body: Any
    probe_url: str | None
    undo_url: str | None
    undo_body: Any
    undo_probe_url: str | None
    undo: UndoOptions
    remedy_url: str | None
    remedy_body: Any
    remedy_probe_url: str | None
    remedy: CallOptions


def require_valid_options(options: Mapping[str, Any], label: str) -> None:
    names = sorted({"url", "output", *HttpOptions.__optional_keys__})
    for name in options:
        if name in UndoOptions.__optional_keys__ - CallOptions.__optional_keys__:
            raise InvalidPlan(f'{label}: {name} belongs to its undo: undo={{"{name}": ...}}.')
        if name not in names:
            nearest = difflib.get_close_matches(name, names, n=1)
            hint = f"Did you mean {nearest[0]}?" if nearest else f"It takes {', '.join(names)}."
            raise InvalidPlan(f"{label} has no option {name!r}. {hint}")
    for compensation in ("undo", "remedy"):
        for name in (compensation, f"{compensation}_body", f"{compensation}_probe_url"):
            if options.get(name) is not None and options.get(f"{compensation}_url") is None:
                raise InvalidPlan(f"{label} has {name}= but no {compensation}_url=.")
        given = options.get(compensation, {})
        if not (isinstance(given, Mapping) and all(isinstance(name, str) for name in given)):
            raise InvalidPlan(
                f'{label}: {compensation} takes a dict of options, such as {{"timeout": 5}}. '
                f"Its address is {compensation}_url."
            )
    for given in (options, options.get("undo", {}), options.get("remedy", {})):
        for name in sorted({"rejects", "unavailable"} & set(given)):
            raise InvalidPlan(f"{label} can't take {name}=: the reply's status gives the outcome.")
    if not isinstance(options.get("description", ""), str):
        raise InvalidPlan(f"{label}: description takes text, not {options['description']!r:.80}.")


def read_args(args: object) -> dict[str, Parameter]:
    if not isinstance(args, Mapping):
        raise InvalidPlan(f'it takes names and types, such as {{"sku": str}}, not {args!r:.80}.')
    parameters = {}
    for name, spec in args.items():
        usable = isinstance(name, str) and name.isidentifier() and not name.startswith("__")
        if not usable or keyword.iskeyword(name):
            raise InvalidPlan(
                f"{name!r:.80} can't be the name of a Python argument. Choose another, and give "
                "the service's name in body=."
            )
        annotation, default = spec if type(spec) is tuple and len(spec) == 2 else (spec, REQUIRED)
        parameters[name] = Parameter(require_type(annotation, f'"{name}"'), default)
    return parameters


def require_type(annotation: Any, what: str) -> Any:
    if isinstance(annotation, str | int | float | tuple | list | dict):
        raise InvalidPlan(f"{what} needs a type, such as str or a model, not {annotation!r:.80}.")
    return annotation
