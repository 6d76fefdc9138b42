"""Deletion of expired rows, and the tombstones of erased users and samples."""

from collections.abc import Collection
from datetime import timedelta

from sqlalchemy import ColumnElement, Connection, Table, func, select, tuple_

from inkproof.db.ids import get_current_time, get_id_prefix
from inkproof.db.tables import audit, erasures, verification_items, verifications

BATCH_SIZE = 500  # rows per transaction, so that other writers never wait long


def delete_expired_rows(
    connection: Connection, table: Table, max_age: timedelta, *conditions: ColumnElement[bool]
) -> int:
    """Delete up to `BATCH_SIZE` rows that are older than `max_age` and meet `conditions`. Return their count."""
    is_expired = table.c.id < get_id_prefix(get_current_time() - max_age)
    batch = select(*table.primary_key).where(is_expired, *conditions).limit(BATCH_SIZE)
    batch = batch.with_for_update(skip_locked=True)
    return connection.execute(table.delete().where(tuple_(*table.primary_key).in_(batch))).rowcount


def delete_closed_verifications(connection: Connection, max_age: timedelta) -> int:
    """Delete a batch of verifications whose last verdict is older than `max_age`, except open cases."""
    return delete_expired_rows(
        connection,
        verifications,
        max_age,
        verifications.c.status != "waiting",
        verifications.c.verdict.is_distinct_from("mismatch"),
        verifications.c.decided_at.is_(None) | (verifications.c.decided_at < get_current_time() - max_age),
    )


def delete_expired_events(connection: Connection, max_age: timedelta) -> int:
    """Delete a batch of audit events older than `max_age`, except those of a verification that still exists."""
    item = select(verification_items.c.id).where(
        verification_items.c.id == func.coalesce(audit.c.verification, audit.c.id)
    )
    return delete_expired_rows(connection, audit, max_age, ~item.exists())


def add_tombstones(connection: Connection, ids: Collection[str]) -> None:
    """Record the ids of erased users or deleted samples, so that a restore does not bring them back."""
    if ids:
        connection.execute(erasures.delete().where(erasures.c.id.in_(ids)))
        connection.execute(erasures.insert(), [{"id": erased_id} for erased_id in ids])
