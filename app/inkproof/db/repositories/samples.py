"""A user's samples, encrypted at rest. Only `active` ones are in the template. Writers lock the user first."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Literal, NamedTuple

from sqlalchemy import Connection, bindparam, select

from inkproof.db.encryption import RecordCipher
from inkproof.db.tables import samples

# pending: awaits confirmation. split, unreadable: a later model divided the image, or found no signature in it.
InactiveStatus = Literal["pending", "split", "unreadable"]
SampleStatus = Literal["active"] | InactiveStatus
SET_ASIDE_STATUSES: tuple[InactiveStatus, ...] = ("split", "unreadable")

_IMAGE_CONTEXT = "picture"  # associated data of stored ciphertexts
_SELECT_ACTIVE = (
    select(samples)
    .where(samples.c.owner == bindparam("owner"), samples.c.status == "active")
    .order_by(samples.c.position)
)
_SELECT_FEATURES = _SELECT_ACTIVE.with_only_columns(samples.c.id, samples.c.features)


@dataclass(frozen=True)
class SampleRow:
    id: str
    created_at: datetime
    model: str
    features: bytes
    image: bytes


@dataclass(frozen=True)
class InactiveSampleRow:
    id: str
    created_at: datetime
    status: InactiveStatus
    image: bytes


class SampleSummary(NamedTuple):
    id: str
    created_at: datetime
    status: SampleStatus


def replace_active_samples(connection: Connection, cipher: RecordCipher, rows: Sequence[SampleRow]) -> None:
    """Make `rows` the active samples. One that has the id of an inactive sample replaces it."""
    is_replaced = (samples.c.status == "active") | samples.c.id.in_([row.id for row in rows])
    connection.execute(samples.delete().where(samples.c.owner == cipher.owner, is_replaced))
    values = [
        _encrypt_sample(cipher, row, "active")
        | {"position": position, "model": row.model, "features": cipher.encrypt(row.features, "features", row.id)}
        for position, row in enumerate(rows)
    ]
    connection.execute(samples.insert(), values)


def add_inactive_samples(connection: Connection, cipher: RecordCipher, rows: Sequence[InactiveSampleRow]) -> None:
    if rows:
        connection.execute(samples.insert(), [_encrypt_sample(cipher, row, row.status) for row in rows])


def delete_inactive_samples(
    connection: Connection, owner: str, statuses: Collection[InactiveStatus], sample_id: str | None = None
) -> list[str]:
    """Delete the samples with one of `statuses`, or only `sample_id` among them. Return the deleted ids."""
    deletion = samples.delete().where(samples.c.owner == owner, samples.c.status.in_(statuses))
    if sample_id is not None:
        deletion = deletion.where(samples.c.id == sample_id)
    return list(connection.scalars(deletion.returning(samples.c.id)))


def read_features(connection: Connection, cipher: RecordCipher) -> dict[str, bytes]:
    """Return the features of the active samples by sample id, in the template's order."""
    rows = connection.execute(_SELECT_FEATURES, {"owner": cipher.owner})
    return {row.id: cipher.decrypt(row.features, "features", row.id) for row in rows}


def read_samples(connection: Connection, cipher: RecordCipher) -> list[SampleRow]:
    """Return the active samples in the template's order."""
    return [
        SampleRow(
            row.id,
            row.created_at,
            row.model,
            cipher.decrypt(row.features, "features", row.id),
            cipher.decrypt(row.image, _IMAGE_CONTEXT, row.id),
        )
        for row in connection.execute(_SELECT_ACTIVE, {"owner": cipher.owner})
    ]


def read_inactive_samples(
    connection: Connection, cipher: RecordCipher, statuses: Collection[InactiveStatus]
) -> list[InactiveSampleRow]:
    query = select(samples).where(samples.c.owner == cipher.owner, samples.c.status.in_(statuses))
    return [
        InactiveSampleRow(row.id, row.created_at, row.status, cipher.decrypt(row.image, _IMAGE_CONTEXT, row.id))
        for row in connection.execute(query.order_by(samples.c.id))
    ]


def read_image(connection: Connection, cipher: RecordCipher, sample_id: str) -> bytes | None:
    """Return the JPEG of a sample that is active or set aside."""
    query = select(samples.c.image).filter_by(owner=cipher.owner, id=sample_id).where(samples.c.status != "pending")
    ciphertext = connection.scalar(query)
    return cipher.decrypt(ciphertext, _IMAGE_CONTEXT, sample_id) if ciphertext else None


def list_samples(connection: Connection, owner: str) -> list[SampleSummary]:
    """List the samples of every status: active ones in the template's order, the others oldest first."""
    query = select(*samples.c["id", "created_at", "status"]).filter_by(owner=owner)
    return [SampleSummary(*row) for row in connection.execute(query.order_by(samples.c.position, samples.c.id))]


def _encrypt_sample(cipher: RecordCipher, row: SampleRow | InactiveSampleRow, status: str) -> dict[str, object]:
    image = cipher.encrypt(row.image, _IMAGE_CONTEXT, row.id)
    return {"owner": cipher.owner, "id": row.id, "status": status, "created_at": row.created_at, "image": image}
