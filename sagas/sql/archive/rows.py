"""A run as rows: the bytes that it is rebuilt from, and beside them what people query."""

from collections.abc import Iterator
from typing import Any

import msgspec

from sagas.core.context import to_datetime
from sagas.core.journal import SALT_LENGTH, read_events
from sagas.core.state import State
from sagas.engine.copies import Copy
from sagas.engine.ports import ADDITION
from sagas.reports.build import step_state

Row = dict[str, Any]


def run_row(copy: Copy, state: State) -> Row:
    header = state.header
    return {
        "key": header.key,
        "saga": copy.saga,
        "status": copy.status,
        "reason_code": header.cause.code.value if header.cause else None,
        "version": header.version,
        "started_at": to_datetime(header.started_at),
        "ended_at": to_datetime(header.updated_at),
        "plan_hash": copy.plan_hash,
        "format": copy.format,
        "commits": len(copy.journal),
        "head": copy.head,
        "redacted": header.redacted,
        "header": copy.header.decode(),
    }


def step_rows(copy: Copy, state: State) -> Iterator[Row]:
    for step_id, record in state.steps.items():
        is_step = bool(record.do or record.given)
        yield {
            "step_id": step_id,
            "step": state.plan.step(step_id).step if is_step else None,
            "kind": state.plan.declaration(step_id).kind.value if is_step else None,
            "state": step_state(record).value if is_step else None,
            "attempts": record.do.attempts if record.do else 0,
            "args_ref": record.args,
            "output_ref": record.do.output if record.do else None,
            "record": copy.steps[step_id].decode(),
        }


def commit_rows(copy: Copy, after: int) -> Iterator[Row]:
    for number, entry in enumerate(copy.journal[after:], after + 1):
        yield {"number": number, "entry": entry.decode()}


def event_rows(copy: Copy, after: int) -> Iterator[Row]:
    for version, event in enumerate(read_events(copy.journal)[after:], after + 1):
        data = {name: v for name, v in msgspec.structs.asdict(event).items() if v is not None}
        del data["at"]
        step_id, operation = data.pop("step", None), data.pop("operation", None)
        yield {
            "version": version,
            "at": to_datetime(event.at),
            "type": event.__struct_config__.tag,
            "step_id": step_id,
            "operation": operation and str(operation),
            "data": msgspec.json.encode(data).decode(),
        }


def payload_row(ref: str, stored: bytes) -> Row:
    salt = 0 if ref.startswith(ADDITION) else SALT_LENGTH
    return {"ref": ref, "salt": stored[:salt].decode(), "value": stored[salt:].decode()}
