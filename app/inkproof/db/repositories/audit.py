"""The audit log. It outlives the users it names, holds nothing biometric, and no outcome is derived from it."""

from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime
from functools import partial
from typing import Any

from sqlalchemy import ColumnElement, Connection, RowMapping, select

from inkproof.db import tables
from inkproof.db.encryption import Keyring
from inkproof.db.errors import DecryptionError
from inkproof.db.ids import generate_id, get_current_time, get_id_prefix, normalize_id
from inkproof.db.paging import PageRequest, PageResult, read_page
from inkproof.db.repositories import installation, users
from inkproof.db.repositories.users import UserRow
from inkproof.db.tables import audit, notes

DAMAGED_TEXT = "(damaged)"

_INSERT = audit.insert()
_SELECT_EVENTS = select(
    audit, notes.c.note, notes.c.owner, tables.users.c.wrapped_key, tables.users.c.user_id.label("current_user_id")
).select_from(audit.outerjoin(notes).outerjoin(tables.users, tables.users.c.id == audit.c.subject))


@dataclass(frozen=True)
class Event:
    id: str
    created_at: datetime
    actor: str
    action: str
    user_id: str | None = None
    subject: str | None = None  # the user's internal id
    current_user_id: str | None = None
    score: float | None = None
    threshold: float | None = None
    decision: str | None = None
    model: str | None = None
    verification: str | None = None  # the item that a review step is about
    reference: str | None = None  # the external reference
    note: str | None = None
    details: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class EventFilter:
    user_id: str | None = None
    any_holder: bool = False  # also matches erased users who had `user_id`
    actions: Collection[str] = ()
    actor: str | None = None
    decision: str | None = None
    reference: str | None = None
    verification: str | None = None
    since: datetime | None = None  # inclusive
    until: datetime | None = None  # exclusive
    account_id: str | None = None


def record_event(
    connection: Connection, keyring: Keyring, actor: str, action: str, user: UserRow | None = None, **fields: Any
) -> Event:
    """Append an event. `fields` are the other fields of `Event`. A `note` is erased with `user`."""
    time = get_current_time()
    if user:
        fields |= {"user_id": user.user_id, "subject": user.id, "current_user_id": user.user_id}
    fields = {"id": generate_id(time), "created_at": time, **fields}
    event = Event(actor=actor, action=action, **fields)
    row = {column.name: getattr(event, column.name, None) for column in audit.columns}
    connection.execute(_INSERT, row | encrypt_reference(connection, keyring, event.reference, event.id))
    if event.note:
        cipher = user.create_cipher(keyring) if user else installation.load_cipher(connection, keyring)
        ciphertext = cipher.encrypt(event.note.encode(), "note", event.id)
        connection.execute(notes.insert(), {"id": event.id, "owner": user and user.id, "note": ciphertext})
    return event


def encrypt_reference(connection: Connection, keyring: Keyring, reference: str | None, row_id: str) -> dict[str, Any]:
    """Return the columns `reference` and `reference_digest` for an external reference."""
    if not reference:
        return {"reference": None, "reference_digest": None}
    return {
        "reference": installation.load_cipher(connection, keyring).encrypt(reference.encode(), "reference", row_id),
        "reference_digest": compute_reference_digest(connection, keyring, reference),
    }


def decrypt_reference(connection: Connection, keyring: Keyring, ciphertext: bytes | None, row_id: str) -> str | None:
    """Return the external reference, or `DAMAGED_TEXT`: one damaged value must not make a whole list unreadable."""
    if not ciphertext:
        return None
    try:
        return installation.load_cipher(connection, keyring).decrypt(ciphertext, "reference", row_id).decode()
    except DecryptionError:
        return DAMAGED_TEXT


def compute_reference_digest(connection: Connection, keyring: Keyring, reference: str) -> str:
    return installation.load_cipher(connection, keyring).compute_digest(normalize_id(reference))


def search_events(
    connection: Connection, keyring: Keyring, page: PageRequest, filters: EventFilter
) -> PageResult[Event]:
    """Return a page of the events that match `filters`, newest first."""
    query = _SELECT_EVENTS.where(*_build_conditions(connection, keyring, filters))
    return read_page(connection, query, audit.c.id, page, partial(_decrypt_event, connection, keyring), descending=True)


def get_verification_events(connection: Connection, keyring: Keyring, item_ids: Collection[str]) -> list[Event]:
    """Return the events that created or concern the items, oldest first."""
    query = _SELECT_EVENTS.where(audit.c.id.in_(item_ids) | audit.c.verification.in_(item_ids)).order_by(audit.c.id)
    return [_decrypt_event(connection, keyring, row) for row in connection.execute(query).mappings().all()]


def _decrypt_event(connection: Connection, keyring: Keyring, row: RowMapping) -> Event:
    fields = {name: row[name] for name in Event.__annotations__}
    fields["reference"] = decrypt_reference(connection, keyring, row["reference"], row["id"])
    if row["note"]:
        fields["note"] = DAMAGED_TEXT
        with suppress(DecryptionError):
            if row["owner"]:
                cipher = keyring.create_cipher(row["wrapped_key"], row["owner"])
            else:
                cipher = installation.load_cipher(connection, keyring)
            fields["note"] = cipher.decrypt(row["note"], "note", row["id"]).decode()
    return Event(**fields)


def _build_conditions(connection: Connection, keyring: Keyring, filters: EventFilter) -> list[ColumnElement[bool]]:
    exact_values = {"actor": filters.actor, "decision": filters.decision}
    conditions = [audit.c[name] == value for name, value in exact_values.items() if value]
    if filters.actions:
        # Appending an empty string keeps SQLite off this column's index where another is more selective.
        has_selective_filter = filters.user_id or filters.reference or filters.verification
        conditions.append((audit.c.action + "" if has_selective_filter else audit.c.action).in_(filters.actions))
    if filters.user_id:
        # An id that is in use means its present holder, under all ids that they have had.
        user = None if filters.any_holder else users.find_user(connection, filters.user_id)
        conditions.append(audit.c.subject == user.id if user else audit.c.user_id == filters.user_id)
    if filters.verification:
        conditions.append((audit.c.id == filters.verification) | (audit.c.verification == filters.verification))
    if filters.reference:
        conditions.append(audit.c.reference_digest == compute_reference_digest(connection, keyring, filters.reference))
    if filters.account_id:
        conditions.append(audit.c.details["account_id"].as_string() == normalize_id(filters.account_id))
    if filters.since:
        conditions.append(audit.c.id >= get_id_prefix(filters.since))
    if filters.until:
        conditions.append(audit.c.id < get_id_prefix(filters.until))
    return conditions
