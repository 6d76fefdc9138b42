"""Fingerprints for replay detection. Writers lock the user first."""

from collections.abc import Sequence
from dataclasses import dataclass

from sqlalchemy import Connection, bindparam, select

from inkproof.db.encryption import RecordCipher
from inkproof.db.tables import fingerprints

_INSERT = fingerprints.insert()
_SELECT_NEWER = (
    select(*fingerprints.c["number", "verification", "accepted_in", "fingerprint"])
    .where(fingerprints.c.owner == bindparam("owner"), fingerprints.c.number > bindparam("after"))
    .order_by(fingerprints.c.number)
)
_DELETE = fingerprints.delete().where(
    fingerprints.c.owner == bindparam("user"), fingerprints.c.number == bindparam("old_number")
)


@dataclass(frozen=True)
class FingerprintRow:
    number: int
    verification: str | None  # the item in which the probe first appeared; None for a sample
    accepted_in: str | None  # the first item of an accepted document that bore the probe
    fingerprint: bytes


def read_fingerprints(connection: Connection, cipher: RecordCipher, after: int = 0) -> list[FingerprintRow]:
    """Return the fingerprints whose number is greater than `after`, oldest first."""
    rows = connection.execute(_SELECT_NEWER, {"owner": cipher.owner, "after": after})
    return [
        FingerprintRow(number, verification, accepted_in, cipher.decrypt(ciphertext, "fingerprint", str(number)))
        for number, verification, accepted_in, ciphertext in rows
    ]


def add_fingerprints(connection: Connection, cipher: RecordCipher, rows: Sequence[FingerprintRow]) -> None:
    for row in rows:
        ciphertext = cipher.encrypt(row.fingerprint, "fingerprint", str(row.number))
        values = {"number": row.number, "verification": row.verification, "accepted_in": row.accepted_in}
        connection.execute(_INSERT, values | {"owner": cipher.owner, "fingerprint": ciphertext})


def delete_fingerprints(connection: Connection, owner: str, rows: Sequence[FingerprintRow]) -> None:
    for row in rows:
        connection.execute(_DELETE, {"user": owner, "old_number": row.number})


def get_accepting_item(connection: Connection, owner: str, original_id: str) -> str | None:
    """Return the item that accepted the probe which first appeared in the item `original_id`, if there is one."""
    query = select(fingerprints.c.accepted_in).filter_by(owner=owner, verification=original_id).limit(1)
    item_id: str | None = connection.scalar(query)
    return item_id


def mark_accepted(connection: Connection, owner: str, original_id: str, item_id: str) -> None:
    """Record that `item_id` accepted the probe of `original_id`. An earlier acceptance is retained."""
    update = fingerprints.update().filter_by(owner=owner, verification=original_id, accepted_in=None)
    connection.execute(update.values(accepted_in=item_id))


def get_last_number(rows: Sequence[FingerprintRow]) -> int:
    return rows[-1].number if rows else 0
