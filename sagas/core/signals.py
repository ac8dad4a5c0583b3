"""Where a run keeps its signals: the values that wait, and the keys that have been used.

Each name has a line, whose record holds the first few of both. The rest overflow into records of
their own, so that a signal costs the same however many came before it. All are kept beside the
steps' records, under ids that no step can have.
"""

from msgspec.structs import replace

from sagas.core.events import Signalled
from sagas.core.state import NotLoaded, Overflow, Ref, State, StepRecord

_ROOM = 16


def _line_id(name: str) -> str:
    return f"@{name}"


def _overflow_id(name: str) -> str:
    # Not in the line's record, which a worker of an earlier release would rewrite without it.
    return f"@{name} overflow"


def _key_id(name: str, key: str) -> str:
    return f"@{name} key {key}"


def _value_id(name: str, number: int) -> str:
    return f"@{name} value {number}"


def _read(state: State, name: str, *more: str) -> tuple[StepRecord, Overflow]:
    """Asks for all that is missing at once, since each asking is a round trip."""
    ids = (_line_id(name), _overflow_id(name), *more)
    if not state.complete and any(each not in state.steps for each in ids):
        raise NotLoaded(*ids)
    return state.step(ids[0]), state.step(ids[1]).overflow or Overflow()


def has_key(state: State, name: str, key: str | None) -> bool:
    if key is None:
        return False
    line, _ = _read(state, name, _key_id(name, key))
    return key in (*line.signal_keys, *state.step(_key_id(name, key)).signal_keys)


def counts(state: State, name: str) -> tuple[int, int]:
    """How many values wait, and how many keys have been used."""
    line, over = _read(state, name)
    return len(line.inbox) + over.values - over.taken, len(line.signal_keys) + over.keys


def is_full(state: State, name: str) -> bool:
    line, over = _read(state, name)
    return max(len(line.inbox), len(line.signal_keys)) >= _ROOM or over.taken < over.values


def first(state: State, name: str) -> Ref | None:
    line, over = _read(state, name)
    if line.inbox or over.taken == over.values:
        return line.inbox[0] if line.inbox else None
    if _value_id(name, over.taken) not in state.steps:
        # One decision may pass many waits, so the next few come along.
        end = min(over.taken + _ROOM, over.values)
        raise NotLoaded(*(_value_id(name, number) for number in range(over.taken, end)))
    return state.step(_value_id(name, over.taken)).inbox[0]


def add(state: State, event: Signalled) -> dict[str, StepRecord]:
    name, key, changed = event.name, event.key_digest, {}
    line, over = _read(state, name)
    if key and event.overflows:
        changed[_key_id(name, key)] = StepRecord(signal_keys=(key,))
        over = replace(over, keys=over.keys + 1)
    elif key:
        line = replace(line, signal_keys=(*line.signal_keys, key))
    if event.overflows and (len(line.inbox) >= _ROOM or over.taken < over.values):
        changed[_value_id(name, over.values)] = StepRecord(inbox=(event.value,))
        over = replace(over, values=over.values + 1)
    else:
        changed[_line_id(name)] = replace(line, inbox=(*line.inbox, event.value))
    if over != Overflow() and event.overflows:
        changed[_overflow_id(name)] = StepRecord(overflow=over)
    return changed


def take(state: State, name: str) -> dict[str, StepRecord]:
    line, over = _read(state, name)
    if line.inbox:
        return {_line_id(name): replace(line, inbox=line.inbox[1:])}
    return {_overflow_id(name): StepRecord(overflow=replace(over, taken=over.taken + 1))}
