"""The task name, body and displayed arguments of a Celery message."""

import base64
from collections.abc import Sequence
from typing import Any

from sagas.core.limits import FORMAT, require_known_format
from sagas.core.messages import CallMessage, Message, decode_message, encode_message
from sagas.engine import chance
from sagas.engine.ports import SendReceipt


def task_name(namespace: str, call: str) -> str:
    """Name a call's task. A future format that old workers can't read must change these names."""
    return f"{namespace}.{call}"


def alert_task_name(namespace: str) -> str:
    # No step's name has a colon, so none can take this one.
    return f"{namespace}:alert"


def name_of(namespace: str, message: Message) -> str:
    if isinstance(message, CallMessage):
        return task_name(namespace, message.task)
    return alert_task_name(namespace)


def new_task_id() -> str:
    """Make an id for one sending of a message. Workers discard a revoked id for hours."""
    return base64.urlsafe_b64decode(chance.letters())[:10].hex()


def write_body(message: Message, receipt: SendReceipt) -> tuple[int, str, str, int]:
    """Make a task's arguments: only strings and numbers, which every serializer can carry."""
    return FORMAT, encode_message(message).decode(), receipt.queue, receipt.sent_at


def read_body(args: Sequence[Any]) -> tuple[Message, SendReceipt]:
    require_known_format(args[0], "The message")
    _, text, queue, sent_at = args
    return decode_message(text), SendReceipt(queue, sent_at)


def describe(message: Message) -> str:
    """What Flower shows as the task's arguments, and searches."""
    run = f"run={message.run_id}" + (f" key={message.key}" if message.key else "")
    if isinstance(message, CallMessage):
        which = f"{'probe' if message.probe else 'attempt'}={message.number}"
        return f"{run} step={message.step} {which if message.number > 0 else 'poll'}"
    return f"{run} alert={message.topic}"


def identify(message: Message) -> str:
    """What Flower shows as keyword arguments. It parses these, and can match one exactly."""
    return repr(
        {"run": message.run_id, "key": message.key} if message.key else {"run": message.run_id}
    )
