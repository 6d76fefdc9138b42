"""The stored responses to requests that had an `Idempotency-Key`."""

from dataclasses import asdict, dataclass
from datetime import timedelta

from sqlalchemy import Connection, bindparam, exc, select

from inkproof.db.encryption import Keyring
from inkproof.db.errors import ConcurrentChangeError
from inkproof.db.ids import generate_id, get_current_time
from inkproof.db.repositories import installation
from inkproof.db.tables import idempotent_calls

RETENTION_PERIOD = timedelta(hours=24)

_SELECT_BY_KEY = select(idempotent_calls).where(idempotent_calls.c.key_digest == bindparam("key_digest"))
_INSERT = idempotent_calls.insert()


@dataclass(frozen=True)
class IdempotentRequest:
    key_digest: str
    request_digest: str


def find_response(connection: Connection, keyring: Keyring, request: IdempotentRequest) -> tuple[str, bytes] | None:
    """Return the digest of the request that first used the key, and its response."""
    row = connection.execute(_SELECT_BY_KEY, {"key_digest": request.key_digest}).first()
    if row is None:
        return None
    return row.request_digest, installation.load_cipher(connection, keyring).decrypt(row.answer, "answer", row.id)


def add_response(
    connection: Connection, keyring: Keyring, request: IdempotentRequest, response: bytes, owner: str | None
) -> None:
    """Raise `ConcurrentChangeError` if another request has just used the key."""
    row_id = generate_id(get_current_time())
    ciphertext = installation.load_cipher(connection, keyring).encrypt(response, "answer", row_id)
    try:
        connection.execute(_INSERT, {"id": row_id, "owner": owner, "answer": ciphertext, **asdict(request)})
    except exc.IntegrityError:
        raise ConcurrentChangeError from None
