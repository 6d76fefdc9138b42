"""Each user's search vector, and a change log that every reader sees in the same order."""

import secrets
from collections.abc import Collection, Iterator
from contextlib import suppress
from typing import NamedTuple

from sqlalchemy import Connection, bindparam, func, select

from inkproof.db.encryption import Keyring, RecordCipher
from inkproof.db.errors import DecryptionError
from inkproof.db.tables import search_changes, search_vectors, users

MAX_LOGGED_CHANGES = 2_000  # a worker that is further behind reads all vectors again
_BATCH_SIZE = 1_000
_LOG_LOCK = int.from_bytes(b"searches")

_SELECT_LATEST = select(search_changes).order_by(search_changes.c.number.desc()).limit(1)
_SELECT_FROM_NUMBER = (
    select(search_changes).where(search_changes.c.number >= bindparam("first")).order_by(search_changes.c.number)
)
_SELECT_VECTORS = select(users.c.id, users.c.wrapped_key, search_vectors.c.model, search_vectors.c.vector).select_from(
    users.outerjoin(search_vectors)
)


class VectorChange(NamedTuple):
    number: int
    token: str
    subject: str  # the user's internal id


def save_vector(connection: Connection, cipher: RecordCipher, model: str, vector: bytes) -> None:
    connection.execute(search_vectors.delete().where(search_vectors.c.owner == cipher.owner))
    row = {"owner": cipher.owner, "model": model, "vector": cipher.encrypt(vector, "vector", model)}
    connection.execute(search_vectors.insert(), row)
    log_change(connection, cipher.owner)


def log_change(connection: Connection, subject: str) -> None:
    """Append a change. Writers are serialized from here to their commit, so numbers become visible in order."""
    if connection.dialect.name == "postgresql":
        connection.execute(select(func.pg_advisory_xact_lock(_LOG_LOCK)))
    latest = get_latest_change(connection)
    change = VectorChange(latest.number + 1 if latest else 1, secrets.token_hex(8), subject)
    connection.execute(search_changes.insert(), change._asdict())
    connection.execute(search_changes.delete().where(search_changes.c.number <= change.number - MAX_LOGGED_CHANGES))


def reset_change_log(connection: Connection) -> None:
    """Make every worker reload all vectors."""
    connection.execute(search_changes.delete())
    log_change(connection, "")


def get_latest_change(connection: Connection) -> VectorChange | None:
    row = connection.execute(_SELECT_LATEST).first()
    return VectorChange(*row) if row else None


def get_changes_after(connection: Connection, last_change: VectorChange) -> list[VectorChange] | None:
    """Return the later changes, or None if `last_change` was pruned or a restore has replaced the log."""
    changes = [VectorChange(*row) for row in connection.execute(_SELECT_FROM_NUMBER, {"first": last_change.number})]
    return changes[1:] if changes[:1] == [last_change] else None


def read_vectors(
    connection: Connection, keyring: Keyring, model: str, internal_ids: Collection[str] | None = None
) -> Iterator[tuple[str, bytes | None]]:
    """Yield each user's internal id and vector. The vector is None if it is damaged or from another model."""
    query = _SELECT_VECTORS if internal_ids is None else _SELECT_VECTORS.where(users.c.id.in_(internal_ids))
    query = query.order_by(users.c.id).limit(_BATCH_SIZE)
    after = ""
    while rows := connection.execute(query.where(users.c.id > after)).all():
        for owner, wrapped_key, vector_model, ciphertext in rows:
            vector = None
            if vector_model == model:
                with suppress(DecryptionError):
                    vector = keyring.create_cipher(wrapped_key, owner).decrypt(ciphertext, "vector", model)
            yield owner, vector
        after = rows[-1].id
