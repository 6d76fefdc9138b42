"""Creates, authenticates and revokes API keys."""

import hashlib
import re
import secrets
from collections.abc import Collection
from datetime import timedelta
from typing import get_args

from inkproof.answers import Key, Right
from inkproof.db.ids import get_current_time
from inkproof.db.repositories import audit
from inkproof.db.repositories.api_keys import KeyRow, add_key, find_key, get_all_keys, mark_key_revoked
from inkproof.exceptions import InkproofError, InvalidInputError
from inkproof.services.errors import ConflictError, NotFoundError
from inkproof.services.installation import Storage

RIGHTS: tuple[Right, ...] = get_args(Right)
MAIN_KEY = Key(name="main", rights=list(RIGHTS))
OPERATOR = "command-line"  # the audit actor of commands that run on the host, without a key
_TOKEN_PREFIX = "ink_"


class AuthenticationError(InkproofError):
    """The request has no valid key or session."""


def hash_token(token: str) -> str:
    """Return the SHA-256 of `token`. Generated tokens have 192 or more random bits, so a slow hash adds nothing."""
    return hashlib.sha256(token.encode()).hexdigest()


def expand_rights(rights: Collection[str]) -> list[Right]:
    """Return `rights` in canonical order. `admin` includes all others."""
    return [right for right in RIGHTS if right in rights or "admin" in rights]


def create_key(storage: Storage, name: str, rights: Collection[str], lifetime: timedelta | None = None) -> str:
    """Return the new key's token, which cannot be shown again. Without `lifetime` it does not expire."""
    if not re.fullmatch(r"[\w.@-]{1,64}", name) or name in (MAIN_KEY.name, OPERATOR):
        raise InvalidInputError(
            "invalid_field",
            f"A key's name is 1 to 64 letters, digits and ._@-, and is neither {MAIN_KEY.name} nor {OPERATOR}.",
        )
    if not rights or not set(rights) <= set(RIGHTS):
        raise InvalidInputError("invalid_field", f"Choose the rights from {', '.join(RIGHTS)}.")
    key, token = Key(name=name, rights=expand_rights(rights)), _TOKEN_PREFIX + secrets.token_hex(24)
    expires_at = None if lifetime is None else get_current_time() + lifetime
    details = key.model_dump() | ({"expires_at": expires_at.isoformat(timespec="seconds")} if expires_at else {})
    with storage.database.begin_write() as connection:
        if not add_key(connection, key.name, key.rights, hash_token(token), expires_at):
            raise ConflictError("key_exists", f"There is, or was, a key named {name!r}. Choose another name.")
        audit.record_event(connection, storage.keyring, OPERATOR, "create_key", details=details)
    return token


def revoke_key(storage: Storage, name: str) -> None:
    with storage.database.begin_write() as connection:
        if not mark_key_revoked(connection, name):
            raise NotFoundError("unknown_key", f"No valid key is named {name!r}. `inkproof keys list` shows the names.")
        audit.record_event(connection, storage.keyring, OPERATOR, "revoke_key", details={"name": name})


def list_keys(storage: Storage) -> list[KeyRow]:
    with storage.database.connect() as connection:
        return get_all_keys(connection)


def authenticate_token(storage: Storage, token: str) -> Key:
    """Return the named key of `token`. It is not cached, so that a revocation applies at once on every replica."""
    row = None
    if token.startswith(_TOKEN_PREFIX):
        with storage.database.connect() as connection:
            row = find_key(connection, hash_token(token))
    if row is None:
        raise AuthenticationError("unauthorized", "This API key is unknown or revoked. `inkproof keys` manages keys.")
    if row.is_expired:
        raise AuthenticationError(
            "key_expired",
            f"This API key expired at {row.expires_at:%Y-%m-%d %H:%M} UTC. Ask the operator for a new one.",
        )
    return Key(name=row.name, rights=expand_rights(row.rights))
