"""The journal's stored form: commits chained by hash, and payloads named by salted digest.

Events hold only a payload's digest, so a payload can be erased and the chain stays whole.
"""

import binascii
import hashlib
from collections.abc import Sequence
from typing import Any, get_args

import msgspec
from msgspec import Struct

from sagas.core.events import PAYLOAD_FIELDS, Event
from sagas.core.secrets import masked, may_hold_secret
from sagas.core.state import Ref

SALT_LENGTH = 16


class Payload(Struct, frozen=True):
    ref: Ref
    stored: bytes


class _Entry(Struct, frozen=True, array_like=True):
    commit: str
    events: list[Event]


_entry_decoder = msgspec.json.Decoder(_Entry)
_URL_SAFE = bytes.maketrans(b"+/", b"-_")
_PAYLOAD_FIELDS_OF = {
    kind: [field for field in PAYLOAD_FIELDS if field in kind.__struct_fields__]
    for kind in get_args(Event)
}


def _hash(data: bytes, size: int) -> str:
    """A SHA-256 cut to `size` bytes, in URL-safe base64 with no padding."""
    text = binascii.b2a_base64(hashlib.sha256(data).digest()[:size])
    return text.translate(_URL_SAFE, b"=\n").decode()


def seal(text: bytes, salt: str) -> Payload:
    """Salt a value's JSON, and name it by its digest."""
    stored = salt.encode() + text
    return Payload(payload_ref(stored), stored)


def payload_ref(stored: bytes) -> Ref:
    return _hash(stored, 16)


def payload_text(stored: bytes) -> bytes:
    return stored[SALT_LENGTH:]


def payload_value(stored: bytes) -> Any:
    return msgspec.json.decode(payload_text(stored))


def shown_value(stored: bytes) -> Any:
    return masked(payload_value(stored)) if may_hold_secret(stored) else payload_value(stored)


def payload_refs(event: Event) -> list[Ref]:
    refs = []
    for field in _PAYLOAD_FIELDS_OF[type(event)]:
        if ref := getattr(event, field):
            refs.append(ref)
    return refs


def link(previous: str, body: bytes) -> str:
    return _hash(previous.encode() + body, 32)


def write_entry(previous: str, commit_id: str, events: list[Event]) -> tuple[str, bytes]:
    """Encode one commit's events. Returns the chain's new head, and the entry to append."""
    body = msgspec.json.encode(_Entry(commit_id, events))
    head = link(previous, body)
    return head, head.encode() + b" " + body


def split_entry(entry: bytes) -> tuple[str, bytes]:
    head, _, body = entry.partition(b" ")
    return head.decode(errors="replace"), body


def read_events(entries: Sequence[bytes]) -> list[Event]:
    bodies = (split_entry(entry)[1] for entry in entries)
    return [event for body in bodies for event in _entry_decoder.decode(body).events]
