"""Encrypting the secrets inside a value, with keys that can be rotated."""

import hmac
from collections.abc import Sequence
from typing import Any

import msgspec

from sagas.core.errors import InvalidInput, InvalidPlan, Refused
from sagas.core.secrets import OPEN, SEALED, may_hold_secret, rewrite

NO_KEYS = "Give Sagas secret_keys=[...], so that it can be encrypted."


class MissingKey(Refused):
    """None of this process's keys opens a secret. Another's may."""


class Vault:
    """The first key encrypts, and any of them decrypts."""

    def __init__(self, keys: Sequence[str | bytes] = ()) -> None:
        if not isinstance(keys, list | tuple):
            raise InvalidPlan("secret_keys takes a list of Fernet keys, newest first.")
        self._keys = [_checked(key, number) for number, key in enumerate(keys, 1)]
        if self._keys:
            from cryptography.fernet import Fernet, MultiFernet

            self._cipher = MultiFernet([Fernet(key) for key in self._keys])

    @property
    def has_keys(self) -> bool:
        return bool(self._keys)

    def lock(self, text: bytes) -> bytes:
        """Encrypt the secrets in a JSON text. What is already encrypted is left as it is."""
        if not may_hold_secret(text):
            return text
        return msgspec.json.encode(rewrite(msgspec.json.decode(text), OPEN, self._encrypt))

    def unlock(self, text: bytes) -> bytes:
        """Decrypt the secrets in a JSON text. Raises `MissingKey`."""
        if not may_hold_secret(text):
            return text
        return msgspec.json.encode(self.unlock_value(msgspec.json.decode(text)))

    def unlock_value(self, value: Any) -> Any:
        return rewrite(value, SEALED, self._decrypt)

    def digests(self, secrets: bytes) -> str:
        """The secrets' part of a start's fingerprint, once for each key.

        A plain hash would not do, since a card's number could be guessed from it.
        """
        if not self._keys:
            raise InvalidInput(f"the input holds a secret. {NO_KEYS}")
        return "".join(
            f":{_digest(key, b'id', 3)}={_digest(key, b'start ' + secrets, 8)}"
            for key in self._keys
        )

    def _encrypt(self, value: Any) -> dict[str, str]:
        if not self._keys:
            raise InvalidInput(f"a value holds a secret. {NO_KEYS}")
        return {SEALED: self._cipher.encrypt(msgspec.json.encode(value)).decode()}

    def _decrypt(self, token: Any) -> dict[str, Any]:
        from cryptography.fernet import InvalidToken

        try:
            if self._keys:
                return {OPEN: msgspec.json.decode(self._cipher.decrypt(token))}
        except (InvalidToken, TypeError, ValueError):
            pass
        raise MissingKey(
            "none of secret_keys opens a secret of this run. Add the key it was given."
        )


def _digest(key: bytes, message: bytes, size: int) -> str:
    return hmac.digest(key, message, "sha256")[:size].hex()


def _checked(key: object, number: int) -> bytes:
    """The key, without the newline or byte order mark that one read from a file often has."""
    from cryptography.fernet import Fernet

    try:
        text = key.decode() if isinstance(key, bytes) else key
        if isinstance(text, str):
            cleaned = text.lstrip("\ufeff").strip().encode()
            Fernet(cleaned)
            return cleaned
    except ValueError:
        pass
    raise InvalidPlan(
        f"key {number} of secret_keys is not a Fernet key. "
        "Make one with cryptography.fernet.Fernet.generate_key()."
    )
