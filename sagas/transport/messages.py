"""A Celery message's name and body."""

import os
from collections.abc import Sequence
from typing import Any

from sagas.core.limits import FORMAT, require_known_format
from sagas.core.messages import CallMail, Mail, decode_mail, encode_mail
from sagas.engine.ports import Receipt


def task_name(namespace: str, call: str) -> str:
    """Format 1 has no mark in its names. A format that old workers can't read must add one."""
    return f"{namespace}.{call}"


def alert_task_name(namespace: str) -> str:
    # No step's name has a colon, so none can take this one.
    return f"{namespace}:alert"


def name_of(namespace: str, mail: Mail) -> str:
    if isinstance(mail, CallMail):
        return task_name(namespace, mail.task)
    return alert_task_name(namespace)


def new_task_id() -> str:
    """A revoked id is discarded for hours, so each sending has its own."""
    return os.urandom(10).hex()


def write_body(mail: Mail, receipt: Receipt) -> tuple[int, str, str, int]:
    """Only strings and numbers, which every serializer that an app may use can carry."""
    return FORMAT, encode_mail(mail).decode(), receipt.queue, receipt.sent_at


def read_body(args: Sequence[Any]) -> tuple[Mail, Receipt]:
    require_known_format(args[0], "The message")
    _, text, queue, sent_at = args
    return decode_mail(text), Receipt(queue, sent_at)


def describe(mail: Mail) -> str:
    """What Flower shows as the task's arguments, and searches."""
    run = f"run={mail.run_id}" + (f" key={mail.key}" if mail.key else "")
    if isinstance(mail, CallMail):
        return f"{run} step={mail.step} {'probe' if mail.probe else 'attempt'}={mail.number}"
    return f"{run} alert={mail.topic}"


def identify(mail: Mail) -> str:
    """What Flower shows as keyword arguments. It parses these, and can match one exactly."""
    return repr({"run": mail.run_id, "key": mail.key} if mail.key else {"run": mail.run_id})
