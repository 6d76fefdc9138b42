"""Envelope encryption with AES-GCM: the secret wraps one data key per user and one for the installation."""

import hmac
import json
import os
from collections.abc import Callable, Sequence

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.kdf.hkdf import HKDF

from inkproof.db.errors import DecryptionError

_NONCE_BYTES = 12
_SECRET_ID_BYTES = 8
_DIGEST_BYTES = 16


class RecordCipher:
    """Encrypts for one owner. A ciphertext moved to another owner or `context` (column and row) does not decrypt."""

    def __init__(self, key: bytes, owner: str, label: str = "") -> None:
        """`owner` is a user's internal id. `label` names the owner in error messages."""
        self.owner = owner
        self._label = label or owner
        self._key = key
        self._cipher = AESGCM(key)

    def compute_digest(self, text: str) -> str:
        """Return a keyed hash of `text`, by which its ciphertext can be looked up."""
        digest_key = hmac.digest(self._key, b"digest", "sha256")
        return hmac.digest(digest_key, text.encode(), "sha256")[:_DIGEST_BYTES].hex()

    def encrypt(self, plaintext: bytes, *context: str) -> bytes:
        nonce = os.urandom(_NONCE_BYTES)
        return nonce + self._cipher.encrypt(nonce, plaintext, self._build_associated_data(context))

    def decrypt(self, ciphertext: bytes, *context: str) -> bytes:
        view = memoryview(ciphertext)
        try:
            return self._cipher.decrypt(view[:_NONCE_BYTES], view[_NONCE_BYTES:], self._build_associated_data(context))
        except InvalidTag, ValueError:
            raise DecryptionError(
                f"The stored {context[0]} of {self._label} is damaged or was altered. "
                "Restore a backup, or erase the user and enroll again."
            ) from None

    def _build_associated_data(self, context: Sequence[str]) -> bytes:
        return json.dumps([self.owner, *context]).encode()


class Keyring:
    """The secrets. An unknown secret id reloads them, so a running service follows a rotation."""

    def __init__(self, read_secrets: Callable[[], list[str]]) -> None:
        self._read_secrets = read_secrets
        self._keys: dict[bytes, bytes] = {}

    def has_secret(self, secret_id: bytes) -> bool:
        if secret_id not in self._keys:
            self._keys = {
                derive_secret_id(secret): _derive_key(secret, b"wrapping", 32) for secret in self._read_secrets()
            }
        return secret_id in self._keys

    def require_secret(self, secret_id: bytes) -> None:
        if not self.has_secret(secret_id):
            raise DecryptionError(
                "The data is encrypted with a secret that this process lacks. Restart it with that one."
            )

    def wrap_key(self, key: bytes, owner: str, secret_id: bytes) -> bytes:
        return secret_id + self._create_wrapping_cipher(secret_id, owner).encrypt(key, "key")

    def unwrap_key(self, wrapped_key: bytes, owner: str, label: str = "") -> bytes:
        return self._create_wrapping_cipher(wrapped_key[:_SECRET_ID_BYTES], owner, label).decrypt(
            wrapped_key[_SECRET_ID_BYTES:], "key"
        )

    def create_cipher(self, wrapped_key: bytes, owner: str, label: str = "") -> RecordCipher:
        return RecordCipher(self.unwrap_key(wrapped_key, owner, label), owner, label)

    def _create_wrapping_cipher(self, secret_id: bytes, owner: str, label: str = "") -> RecordCipher:
        self.require_secret(secret_id)
        return RecordCipher(self._keys[secret_id], owner, label)


def generate_key() -> bytes:
    return AESGCM.generate_key(256)


def derive_secret_id(secret: str) -> bytes:
    """Return an identifier from which the secret cannot be recovered."""
    return _derive_key(secret, b"id", _SECRET_ID_BYTES)


def _derive_key(secret: str, purpose: bytes, length: int) -> bytes:
    return HKDF(SHA256(), length, salt=b"inkproof", info=purpose).derive(secret.encode())
