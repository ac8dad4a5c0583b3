"""Parses an agent's proposal. Loose formatting is accepted, and anything ambiguous is refused."""

import json
import re
from collections.abc import Collection, Iterator
from contextlib import suppress
from typing import Any, NamedTuple

from pydantic_core import to_jsonable_python

from sagas.authoring.values.contents import require_storable
from sagas.core import json_text
from sagas.core.enums import FindingCode
from sagas.core.errors import InvalidInput
from sagas.core.limits import MAX_PROPOSED_STEPS, MAX_VALUE_BYTES
from sagas.reports.models import Finding

SHAPE = '{"steps": [{"step": "NAME", "args": {...}}, ...]}'

_PLAN_KEYS = ("steps", "plan")
_STEP_KEYS = {"step": "step", "name": "step", "args": "args", "arguments": "args"}
_BRACKET = re.compile(r"[\[{]")
_INSIDE = re.compile(r'"(?:[^"\\]|\\.)*+"?|[\[\]{}]', re.DOTALL)
_PLAN_LIKE = re.compile(
    r"""["'](steps?|plan|name)["']\s*:|\bsteps?\s*:|^\[\s*["'{\]]|^\{\s*"[^}]*\Z""", re.I
)
_WORD = re.compile(r"[\w#-]+(?:\.[\w#-]+)*")
_MOST_BRACKETS = 1_000


class Item(NamedTuple):
    name: str
    args: dict[str, Any]


class Proposal(NamedTuple):
    text: str
    items: list[Item | None] | None
    """`None` for the whole, or for one step, if it could not be read."""
    findings: list[Finding]


class _Refusal(Exception):
    def __init__(self, text: str, code: FindingCode = FindingCode.UNREADABLE) -> None:
        self.finding = Finding(code=code, text=text)


def quote(text: str) -> str:
    """Quote an agent's text in a message: shortened, and with control characters escaped."""
    short = text if len(text) <= 80 else text[:79] + "…"
    return json.dumps(short, ensure_ascii=not short.isprintable())


def read_proposal(proposal: object, offered: Collection[str] = ()) -> Proposal:
    """Parse a proposal. `offered` has the casefolded step ids, which help find a plan in prose."""
    text = ""
    findings: list[Finding] = []
    try:
        text = _as_text(proposal)
        steps = _steps(_only_plan(text, offered), findings)
    except _Refusal as refusal:
        return Proposal(text, None, [refusal.finding])
    items: list[Item | None] = []
    for position, step in enumerate(steps, 1):
        try:
            items.append(_item(step))
        except _Refusal as refusal:
            problem = f"Step {position}: {refusal.finding.text}"
            findings.append(Finding(code=FindingCode.UNREADABLE, text=problem, position=position))
            items.append(None)
    return Proposal(text, items, findings)


def _as_text(proposal: object) -> str:
    too_large = _Refusal("The proposal is over the limit of 1 MiB.", FindingCode.TOO_LARGE)
    try:
        if isinstance(proposal, bytes | bytearray):
            text = json_text.decode(bytes(proposal))
        elif isinstance(proposal, str):
            text = proposal
        else:
            require_storable(proposal, "it")
            text = json.dumps(to_jsonable_python(proposal), ensure_ascii=False)
        if len(text) > MAX_VALUE_BYTES or len(text.encode()) > MAX_VALUE_BYTES:
            raise too_large
    except (InvalidInput, ValueError) as error:
        if "1 MiB" in str(error):
            raise too_large from None
        raise _Refusal(f"The proposal can't be read: {str(error).rstrip('.')}.") from None
    return text


def _parse(text: str) -> Any:
    value = json_text.parse(text)
    # An escape can spell half of a character, which nothing can store.
    json.dumps(value, ensure_ascii=False).encode()
    return value


def _unwrapped(value: Any) -> Any:
    """Models sometimes write JSON inside a JSON string."""
    if isinstance(value, str) and value.lstrip().startswith(("{", "[")):
        try:
            return _parse(value)
        except ValueError as error:
            raise _Refusal(_describe("the JSON inside a string", error)) from None
    return value


def _describe(name: str, error: ValueError) -> str:
    said = json_text.describe(f"In {name}", error)
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in said)


def _only_plan(text: str, offered: Collection[str]) -> Any:
    with suppress(ValueError):
        return _unwrapped(_parse(text))
    plans: dict[str, Any] = {}
    for number, span in enumerate(_spans(text)):
        if number == _MOST_BRACKETS:
            raise _Refusal(f"The text has too many brackets to find a plan in. Send only {SHAPE}")
        # Prose has brackets too. But a broken plan must not be passed over for another.
        if _PLAN_LIKE.search(span) or any(w in offered for w in _WORD.findall(span.casefold())):
            try:
                plan = _parse(span)
            except ValueError as error:
                raise _Refusal(_describe("the proposal's JSON", error)) from None
            plans[json.dumps(plan, sort_keys=True)] = plan
            if len(plans) > 1:
                raise _Refusal("The text holds more than one plan. Send only the one to run.")
    if not plans:
        raise _Refusal(f"The text holds no JSON plan. Send {SHAPE}")
    return next(iter(plans.values()))


def _spans(text: str) -> Iterator[str]:
    """Each outermost pair of brackets, in one pass. One that is never closed runs to the end."""
    position = 0
    while opening := _BRACKET.search(text, position):
        depth, position = 0, len(text)
        for token in _INSIDE.finditer(text, opening.start()):
            depth += (token[0] in "[{") - (token[0] in "]}")
            if not depth:
                position = token.end()
                break
        yield text[opening.start() : position]


def _steps(plan: Any, findings: list[Finding]) -> list[Any]:
    while isinstance(plan, dict):
        keys = [key for key in plan if key.casefold() in _PLAN_KEYS]
        others = [key for key in plan if key not in keys]
        if len(keys) != 1 or any(isinstance(plan[key], dict | list) for key in others):
            raise _Refusal(f"A proposal has one list of steps, and no other. Send {SHAPE}")
        if others:
            text = f"Only the steps are read, so {listed(others)} had no effect."
            findings.append(Finding(code=FindingCode.IGNORED, text=text, blocks=False))
        plan = _unwrapped(plan[keys[0]])
    if not isinstance(plan, list):
        raise _Refusal(f"The steps must be a list. Send {SHAPE}")
    if len(plan) > MAX_PROPOSED_STEPS:
        text = f"The proposal has {len(plan):,} steps, and the limit is {MAX_PROPOSED_STEPS:,}."
        raise _Refusal(text, FindingCode.TOO_LARGE)
    return plan


def _item(step: Any) -> Item:
    if isinstance(step, str):
        return Item(step, {})
    if not isinstance(step, dict):
        raise _Refusal('write it as {"step": "NAME"}.')
    if strange := [key for key in step if key.casefold() not in _STEP_KEYS]:
        raise _Refusal(f'it takes only "step" and "args", not {listed(strange)}.')
    fields = {_STEP_KEYS[key.casefold()]: value for key, value in step.items()}
    if len(fields) < len(step):
        raise _Refusal(f"it says one thing twice, in {listed(list(step))}.")
    name, args = fields.get("step"), _unwrapped(fields.get("args"))
    if not isinstance(name, str) or not isinstance(args, dict | None):
        raise _Refusal('"step" must be a name, and "args", if it is there, an object.')
    return Item(name, args or {})


def listed(names: list[str], most: int = 10) -> str:
    more = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(map(quote, names[:most])) + more
