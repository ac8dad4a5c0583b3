"""Making an email's envelope and bytes, so that no value can add a header or a recipient."""

import mimetypes
import re
from collections.abc import Mapping, Sequence
from email import policy
from email.errors import NonASCIILocalPartDefect
from email.header import Header
from email.headerregistry import Address
from email.message import MIMEPart
from email.utils import formatdate
from typing import NamedTuple

from pydantic import BaseModel

from sagas.core.context import Rejected

# Control characters but the tab, and whatever else can end a line or has no UTF-8.
_UNSAFE = re.compile(r"[\x00-\x08\x0a-\x1f\x7f-\x9f\u2028\u2029\ud800-\udfff]")
_CONTENT_TYPE = re.compile(r"(?!multipart/|message/)[\w.+-]+/[\w.+-]+", re.ASCII | re.IGNORECASE)
# What stands in quotes may be anything. The rest must be a plain address, alone or after a name.
_MAILBOX = re.compile(r'(?P<name>"(?:[^"\\]|\\.)*"|[^<>@"]*?)\s*<(?P<address>[^<>]*)>')
_LONGEST_ADDRESS, _LONGEST_PLAIN_TEXT = 254, 300


class Attachment(BaseModel, frozen=True):
    """A file to attach. It is stored with the run, as any argument is."""

    filename: str
    content: bytes
    content_type: str | None = None
    """Such as "application/pdf". Default: a guess from the file's name."""


class Mailbox(NamedTuple):
    name: str
    address: str

    def __str__(self) -> str:
        if not self.name:
            return self.address
        if _is_plain(self.name):
            return '"{}" <{}>'.format(re.sub(r'["\\]', r"\\\g<0>", self.name), self.address)
        return f"{_encoded(self.name)} <{self.address}>"


class Mail(NamedTuple):
    message_id: str
    sender: str
    recipients: list[str]
    data: bytes
    """With CRLF line ends. It is ASCII unless an address in it is not."""

    @property
    def needs_utf8(self) -> bool:
        return not (self.data.isascii() and "".join(self.recipients).isascii())


def read_mailbox(text: str, label: str) -> Mailbox:
    """Read `ada@example.com` or `Ada <ada@example.com>`, and never more than one address."""
    _require_one_line(text, label)
    named = _MAILBOX.fullmatch(text.strip())
    name, address = (named["name"], named["address"]) if named else ("", text.strip())
    if name.startswith('"'):
        name = re.sub(r"\\(.)", r"\1", name[1:-1])
    if not _is_address(address):
        raise Rejected(
            f"{label} takes an address such as ada@example.com or Ada <ada@example.com>, "
            f"not {text!r:.80}."
        )
    local, _, domain = address.rpartition("@")
    return Mailbox(name, f"{local}@{_ascii_domain(domain)}")


def _is_address(text: str) -> bool:
    # Parsers decode an encoded word even here, and so would see another address.
    if "=?" in text or len(text) > _LONGEST_ADDRESS:
        return False
    try:
        header = policy.SMTP.header_factory("To", text)
        [found] = header.addresses
    except Exception:
        # The parser raises all sorts on malformed text.
        return False
    assert isinstance(found, Address)
    sound = all(isinstance(each, NonASCIILocalPartDefect) for each in header.defects)
    return sound and bool(found.username and found.domain) and found.addr_spec == text


def _ascii_domain(domain: str) -> str:
    """The form that any server takes. Python's codec turns ß into ss, which is another domain."""
    try:
        encoded = domain.encode("idna")
        return encoded.decode() if encoded.decode("idna") == domain.lower() else domain
    except UnicodeError:
        return domain


def _require_one_line(text: str, label: str) -> None:
    if _UNSAFE.search(text):
        raise Rejected(f"{label} has a line break or a control character: {text!r:.80}.")


def _is_plain(text: str) -> bool:
    return text.isascii() and "=?" not in text and len(text) <= _LONGEST_PLAIN_TEXT


def _encoded(text: str) -> str:
    return Header(text, "utf-8", header_name="Reply-To").encode(linesep="\r\n")


def compose(
    key: str,
    sender: str,
    addresses: Mapping[str, str | Sequence[str] | None],
    subject: str,
    body: MIMEPart,
) -> Mail:
    """`addresses` has the step's `to`, `cc`, `bcc` and `reply_to`.

    The headers are written here, since `EmailMessage` decodes any encoded word that it is given,
    and some versions then write out the line breaks that were in it.
    """
    author = read_mailbox(sender, "sender")
    boxes = {
        label: [read_mailbox(each, label) for each in _listed(given)]
        for label, given in addresses.items()
    }
    recipients = [each.address for label in ("to", "cc", "bcc") for each in boxes[label]]
    if not recipients:
        raise Rejected("the email has no recipient. Give it to, cc or bcc.")
    _require_one_line(subject, "subject")
    message_id = f"<{key}@{author.address.rpartition('@')[2]}>"
    headers = {
        "Message-ID": message_id,
        "Date": formatdate(localtime=True),
        "From": str(author),
        **{
            label.replace("_", "-").title(): ",\r\n ".join(map(str, boxes[label]))
            for label in ("to", "cc", "reply_to")
        },
        "Subject": subject if _is_plain(subject) else _encoded(subject),
        "MIME-Version": "1.0",
    }
    head = "".join(f"{name}: {value}\r\n" for name, value in headers.items() if value)
    data = head.encode() + body.as_bytes()
    return Mail(message_id, author.address, list(dict.fromkeys(recipients)), data)


def _listed(given: str | Sequence[str] | None) -> Sequence[str]:
    return [given] if isinstance(given, str) else given or []


def make_body(text: str, html: str | None, attachments: Sequence[Attachment]) -> MIMEPart:
    # Quoted-printable passes any server, whatever the text's characters and line lengths.
    body = MIMEPart(policy.SMTP)
    body.set_content(text, cte="quoted-printable")
    if html is not None:
        body.add_alternative(html, subtype="html", cte="quoted-printable")
    for each in attachments:
        _require_one_line(each.filename, "the name of an attachment")
        if "=?" in each.filename:
            raise Rejected(f'the name of an attachment can\'t have "=?": {each.filename!r:.80}.')
        maintype, subtype = _content_type(each).split("/")
        body.add_attachment(each.content, maintype, subtype, filename=each.filename)
    return body


def _content_type(attachment: Attachment) -> str:
    if attachment.content_type is None:
        guess, compression = mimetypes.guess_type(attachment.filename)
        usable = not compression and _CONTENT_TYPE.fullmatch(guess or "")
        return guess if guess and usable else "application/octet-stream"
    if not _CONTENT_TYPE.fullmatch(attachment.content_type):
        raise Rejected(
            'content_type takes the type of one file, such as "application/pdf", '
            f"not {attachment.content_type!r:.80}."
        )
    return attachment.content_type
