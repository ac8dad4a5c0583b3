"""The file of users: each one's roles, and a salted hash of their password."""

import fcntl
import hashlib
import hmac
import json
import os
import re
import secrets
import shutil
import tempfile
import unicodedata
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from sagas.console.users import VIEWER, User
from sagas.core import json_text
from sagas.core.errors import InvalidInput, NotFound

COST = (2**14, 8, 5)
"""scrypt's N, r and p. Each hash records its own, so they can be raised."""
SHORTEST_PASSWORD, LONGEST_PASSWORD = 8, 1000
_HASH = re.compile(r"scrypt:([0-9]{1,6}):([1-8]):([1-9]):([0-9a-f]{32}):([0-9a-f]{64})")
_COSTS = {2**power for power in range(1, 18)}


@dataclass(frozen=True)
class Account:
    user: User
    password_hash: str = field(repr=False)


def normalize(text: str) -> str:
    """Keyboards differ in how they spell an accent."""
    return unicodedata.normalize("NFC", text)


def hash_password(password: str) -> str:
    return _hash(password, secrets.token_hex(16), *COST)


def password_matches(password: str, password_hash: str) -> bool:
    _, n, r, p, salt, _ = password_hash.split(":")
    return hmac.compare_digest(_hash(password, salt, int(n), int(r), int(p)), password_hash)


def _hash(password: str, salt: str, n: int, r: int, p: int) -> str:
    text = normalize(password).encode(errors="surrogateescape")
    key = hashlib.scrypt(text, salt=bytes.fromhex(salt), n=n, r=r, p=p, maxmem=2**28, dklen=32)
    return f"scrypt:{n}:{r}:{p}:{salt}:{key.hex()}"


class UserFile:
    def __init__(self, path: Path) -> None:
        self.path = path
        self._parsed: tuple[bytes | None, dict[str, Account]] = (None, {})

    def accounts(self) -> dict[str, Account]:
        """As the file is now, so that a change needs no restart."""
        try:
            with self.path.open("rb") as file:
                raw = file.read(json_text.MOST_BYTES + 1)
        except OSError as error:
            raise InvalidInput(f"{self.path} can't be read: {error.strerror}.") from None
        if raw != self._parsed[0]:
            try:
                self._parsed = raw, _accounts(json_text.parse(json_text.decode(raw)))
            except ValueError as error:
                raise InvalidInput(json_text.describe(str(self.path), error)) from None
        return self._parsed[1]

    def put(self, user: User, password: str) -> None:
        if not SHORTEST_PASSWORD <= len(password) <= LONGEST_PASSWORD:
            raise InvalidInput(
                f"a password takes {SHORTEST_PASSWORD} to {LONGEST_PASSWORD:,} characters."
            )
        account = Account(user, hash_password(password))
        with self._changing() as accounts:
            accounts[user.name] = account

    def remove(self, name: str) -> None:
        with self._changing() as accounts:
            if accounts.pop(normalize(name), None) is None:
                raise NotFound(f"{self.path} has no user {name!r:.80}.")

    @contextmanager
    def _changing(self) -> Iterator[dict[str, Account]]:
        """One change at a time, and a console never reads half a file."""
        path = self.path.resolve()
        folder = os.open(path.parent, os.O_RDONLY)
        try:
            fcntl.flock(folder, fcntl.LOCK_EX)
            accounts = dict(self.accounts()) if path.exists() and path.stat().st_size else {}
            yield accounts
            document = {
                name: {"roles": list(account.user.roles), "password_hash": account.password_hash}
                for name, account in accounts.items()
            }
            _replace(path, json.dumps(document, indent=2, ensure_ascii=False) + "\n")
        finally:
            os.close(folder)


def _replace(path: Path, text: str) -> None:
    descriptor, draft = tempfile.mkstemp(dir=path.parent, prefix=f".{path.name}.")
    try:
        with open(descriptor, "w", encoding="utf-8") as file:
            file.write(text)
            file.flush()
            os.fsync(descriptor)
        if path.exists():
            shutil.copymode(path, draft)
            # After a change made with sudo, the console's own user must still be able to read it.
            if os.geteuid() == 0:
                os.chown(draft, path.stat().st_uid, path.stat().st_gid)
        os.replace(draft, path)
    finally:
        Path(draft).unlink(missing_ok=True)


def make_user(name: str, roles: Sequence[str]) -> User:
    user = User(normalize(name), tuple(dict.fromkeys(roles)))
    if ":" in name or name != name.strip():
        raise InvalidInput(f"the name {name!r:.80} has a colon, or a space at its edge.")
    if odd := [role for role in roles if "," in role or role != role.strip()]:
        raise InvalidInput(
            f"the role {odd[0]!r:.80} has a comma or a stray space. Give each alone."
        )
    if not user.has(VIEWER):
        raise InvalidInput(
            f"{name!r:.80} could see no page. Add the role viewer, operator or approver."
        )
    return user


def _accounts(document: object) -> dict[str, Account]:
    if not isinstance(document, dict):
        raise ValueError("it must be an object with an entry for each user's name")
    accounts = {normalize(name): _account(name, entry) for name, entry in document.items()}
    if len(accounts) < len(document):
        raise ValueError("two names differ only in how an accent is encoded")
    return accounts


def _account(name: str, entry: object) -> Account:
    label = f"user {name!r:.80}"
    if not isinstance(entry, dict) or entry.keys() != {"roles", "password_hash"}:
        raise ValueError(f'{label} must have "roles" and "password_hash", and nothing else')
    roles, password_hash = entry["roles"], entry["password_hash"]
    if not isinstance(roles, list) or not all(isinstance(role, str) for role in roles):
        raise ValueError(f'the roles of {label} must be a list, such as ["viewer"]')
    found = _HASH.fullmatch(password_hash) if isinstance(password_hash, str) else None
    if not found or int(found[1]) not in _COSTS:
        raise ValueError(f"the password_hash of {label} was not made by `sagas console-user`")
    try:
        return Account(make_user(name, roles), password_hash)
    except InvalidInput as error:
        raise ValueError(str(error).removesuffix(".")) from None
