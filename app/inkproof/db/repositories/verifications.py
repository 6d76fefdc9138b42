"""Verification records: one per document, with its items.

Writers lock the users of the items, in id order, and then the record. `services.verification.state` changes it.
"""

from collections import defaultdict
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import datetime
from typing import Any, Literal

from pydantic import BaseModel
from sqlalchemy import ColumnElement, Connection, RowMapping, Select, bindparam, exc, select

from inkproof.db import tables
from inkproof.db.encryption import Keyring, RecordCipher
from inkproof.db.errors import ConcurrentChangeError, DecryptionError
from inkproof.db.ids import fold_text, get_id_prefix, normalize_id
from inkproof.db.paging import PageRequest, PageResult, read_page
from inkproof.db.repositories import audit, installation, users
from inkproof.db.repositories.accounts import RuleRecord, SignerRow
from inkproof.db.tables import review_images, verification_items, verifications

Decision = Literal["accept", "reject"]
Verdict = Literal["genuine", "forged", "mismatch", "cured"]
Status = Literal["automatic", "waiting", "decided", "unreviewed", "superseded"]
ItemState = Literal["automatic", "waiting", "escalated", "needs_second_key", "decided", "unreviewed"]

OPEN_STATES: tuple[ItemState, ...] = ("waiting", "escalated", "needs_second_key")
MAX_SCANNED_REFERENCES = 100_000  # per page of a substring search, which must decrypt each reference


class FindingRecord(BaseModel):
    code: str
    message: str
    file: str | None = None
    position: int | None = None
    verification_id: str | None = None


class ChannelsRecord(BaseModel):
    reference: str
    probe: str


class ItemDetails(BaseModel):
    """The encrypted part of an item. A field with a default may be added; any other change needs a migration."""

    reasons: list[FindingRecord] = []
    warnings: list[FindingRecord] = []
    reliability: str | None = None
    channels: ChannelsRecord | None = None
    file: str | None = None
    page: int | None = None
    region: tuple[float, float, float, float] | None = None
    rotation: int | None = None
    needs_review: bool = False
    is_attributed: bool = True  # False for a signature that stands for no signer unless a reviewer says so


class Mandate(BaseModel):
    """An account's signers and the rule for the amount, at the time of the verification."""

    signers: list[SignerRow]
    rule: RuleRecord | None


@dataclass(kw_only=True)
class VerificationItem:
    """A signature, or the document as a whole, with the state of its review."""

    id: str
    kind: Literal["signature", "document"]
    created_at: datetime
    decision: Decision
    details: ItemDetails
    subject: str | None = None  # the internal id of the user with whom the item's images are erased
    user_id: str | None = None
    score: float | None = None
    threshold: float | None = None
    operating_point: str | None = None
    model: str | None = None
    channel: str | None = None
    original: str | None = None
    state: ItemState = "automatic"
    claimed_by: str | None = None
    claimed_at_desk: str | None = None
    claimed_until: datetime | None = None
    escalated_by: str | None = None
    called_forged_by: str | None = None
    verdict: Verdict | None = None
    decided_by: str | None = None
    decided_at: datetime | None = None
    first_decided_at: datetime | None = None
    added_sample: str | None = None
    # Read from other tables.
    current_user_id: str | None = None
    has_probe_image: bool = False
    has_page_image: bool = False

    @property
    def is_open(self) -> bool:
        return self.state in OPEN_STATES

    @property
    def reason_codes(self) -> list[str]:
        return [reason.code for reason in self.details.reasons]


@dataclass(kw_only=True)
class VerificationRecord:
    id: str
    created_at: datetime
    actor: str
    decision: Decision
    items: list[VerificationItem]
    document_digest: str | None = None
    repeat_key: str | None = None
    revisions: str | None = None
    queue: str | None = None
    account_id: str | None = None
    amount: str | None = None
    mandate: Mandate | None = None
    reference: str | None = None  # the external reference
    error: str | None = None
    overruled: bool = False
    confirmed_signers: list[str] = field(default_factory=list)  # internal ids
    superseded_by: str | None = None
    status: Status = "automatic"
    final_decision: Decision | None = None
    verdict: Verdict | None = None
    decided_by: str | None = None
    decided_at: datetime | None = None

    @property
    def primary_item(self) -> VerificationItem:
        """The only item of one user's verification, or the document item of an account's."""
        return self.get_item(self.id)

    @property
    def subjects(self) -> set[str]:
        return {item.subject for item in self.items if item.subject}

    def get_item(self, item_id: str) -> VerificationItem:
        return next(item for item in self.items if item.id == item_id)


@dataclass(frozen=True)
class VerificationFilter:
    reference: str | None = None
    search: str | None = None  # a substring of the external reference
    user_id: str | None = None
    account_id: str | None = None
    status: str | None = None
    final_decision: str | None = None
    verdict: str | None = None
    since: datetime | None = None
    until: datetime | None = None
    actor: str | None = None


_RECORD_COLUMNS = [name for name in VerificationRecord.__annotations__ if name in verifications.c]
_ITEM_COLUMNS = [name for name in VerificationItem.__annotations__ if name in verification_items.c]
_INSERT_RECORD, _INSERT_ITEMS = verifications.insert(), verification_items.insert()
_UPDATE_ITEMS = verification_items.update().where(verification_items.c.id == bindparam("item_id"))
_SELECT_BY_DOCUMENT = select(verifications.c.id).where(
    verifications.c.document_digest == bindparam("digest"), verifications.c.superseded_by.is_(None)
)
_SELECT_ANY_BY_DOCUMENT = _SELECT_BY_DOCUMENT.limit(1)
_SELECT_ITEMS = (
    select(
        verification_items,
        tables.users.c.user_id.label("current_user_id"),
        review_images.c.probe.is_not(None).label("has_probe_image"),
        review_images.c.page.is_not(None).label("has_page_image"),
    )
    .select_from(verification_items.outerjoin(review_images))
    .outerjoin(tables.users, tables.users.c.id == verification_items.c.subject)
    .order_by(verification_items.c.position)
)


def add_verification(connection: Connection, keyring: Keyring, record: VerificationRecord) -> None:
    """Insert `record`. Raise `ConcurrentChangeError` if another request has just used its `repeat_key`."""
    try:
        connection.execute(_INSERT_RECORD, _serialize_record(connection, keyring, record))
    except exc.IntegrityError:
        raise ConcurrentChangeError from None
    cipher = installation.load_cipher(connection, keyring)
    rows = [
        {name: getattr(item, name) for name in _ITEM_COLUMNS}
        | {"verification": record.id, "position": position, "reasons": item.reason_codes}
        | {"details": cipher.encrypt(item.details.model_dump_json(exclude_defaults=True).encode(), "details", item.id)}
        for position, item in enumerate(record.items)
    ]
    connection.execute(_INSERT_ITEMS, rows)


def update_verification(connection: Connection, keyring: Keyring, record: VerificationRecord) -> None:
    """Write back a record that was loaded with `for_update`. The images of unreviewed items are deleted."""
    connection.execute(verifications.update().filter_by(id=record.id), _serialize_record(connection, keyring, record))
    columns = [name for name in _ITEM_COLUMNS if name not in ("id", "details")]
    rows = [{"item_id": item.id} | {name: getattr(item, name) for name in columns} for item in record.items]
    connection.execute(_UPDATE_ITEMS, rows)
    if unreviewed_ids := [item.id for item in record.items if item.state == "unreviewed"]:
        connection.execute(review_images.delete().where(review_images.c.id.in_(unreviewed_ids)))


def find_verification(
    connection: Connection, keyring: Keyring, item_id: str, for_update: bool = False
) -> VerificationRecord | None:
    """Find the record by its own id or by the id of any of its items."""
    return load_verifications(connection, keyring, [item_id], for_update).get(item_id)


def load_verifications(
    connection: Connection, keyring: Keyring, item_ids: Collection[str], for_update: bool = False
) -> dict[str, VerificationRecord]:
    """Return the records that contain `item_ids`, by the id of each of their items."""
    if not item_ids:
        return {}
    record_ids = select(verification_items.c.verification).where(verification_items.c.id.in_(item_ids))
    query = select(verifications).where(verifications.c.id.in_(record_ids)).order_by(verifications.c.id)
    rows = connection.execute(query.with_for_update() if for_update else query).mappings().all()
    if not rows:
        return {}
    cipher, items_by_record = installation.load_cipher(connection, keyring), defaultdict(list)
    item_query = _SELECT_ITEMS.where(verification_items.c.verification.in_([row["id"] for row in rows]))
    for item_row in connection.execute(item_query).mappings():
        items_by_record[item_row["verification"]].append(_deserialize_item(cipher, item_row))
    records: dict[str, VerificationRecord] = {}
    for row in rows:
        fields = {name: row[name] for name in _RECORD_COLUMNS}
        fields["mandate"] = row["mandate"] and Mandate.model_validate_json(row["mandate"])
        fields["reference"] = audit.decrypt_reference(connection, keyring, row["reference"], row["id"])
        record = VerificationRecord(**fields, items=items_by_record[row["id"]])
        records |= {item.id: record for item in record.items}
    return records


def find_by_document(
    connection: Connection,
    keyring: Keyring,
    document_digest: str,
    account_id: str | None,
    reference: str | None,
    user_id: str | None,
    subject: str | None,
) -> list[VerificationRecord]:
    """Return the records of this file, account and external reference that are not superseded, newest first.

    Without an account, they are also those of `user_id` or of the internal id `subject`.
    """
    parameters = {"digest": document_digest}
    if connection.scalar(_SELECT_ANY_BY_DOCUMENT, parameters) is None:  # a new file costs one statement
        return []
    reference_digest = audit.compute_reference_digest(connection, keyring, reference) if reference else None
    query = _SELECT_BY_DOCUMENT.filter_by(account_id=account_id, reference_digest=reference_digest)
    if account_id is None and user_id is not None:
        items = verification_items.c
        has_user = items.user_id.in_([user_id, normalize_id(user_id)]) | (items.subject == (subject or ""))
        query = query.where(select(items.id).where(items.id == verifications.c.id, has_user).exists())
    record_ids = list(connection.scalars(query.order_by(verifications.c.id.desc()), parameters))
    return _load_in_order(connection, keyring, record_ids)


def find_contested_items(
    connection: Connection, original_ids: Collection[str], excluded_record_id: str = ""
) -> dict[str, str]:
    """Map each act of signing in `original_ids` to an item that bears it and is waiting, forged or a mismatch."""
    items = verification_items.c
    query = select(items.id, items.original).join(verifications).where(verifications.c.id != excluded_record_id)
    query = query.where(
        items.id.in_(original_ids) | items.original.in_(original_ids),
        # Appending an empty string keeps SQLite off the less selective indexes of these columns.
        (verifications.c.status + "" == "waiting") | (verifications.c.verdict + "").in_(["forged", "mismatch"]),
    )
    return {original or item_id: item_id for item_id, original in connection.execute(query.order_by(items.id.desc()))}


def search_verifications(
    connection: Connection, keyring: Keyring, page: PageRequest, filters: VerificationFilter
) -> PageResult[VerificationRecord]:
    """Return a page of the records that match `filters`, newest first."""
    query = select(verifications.c.id).where(*_build_conditions(connection, keyring, filters))
    if filters.search:
        result = _scan_references(connection, keyring, query, page, filters.search)
    else:
        result = read_page(connection, query, verifications.c.id, page, lambda row: row["id"], descending=True)
    return PageResult(_load_in_order(connection, keyring, result.items), result.next, result.total)


def _scan_references(
    connection: Connection, keyring: Keyring, query: Select[Any], page: PageRequest, text: str
) -> PageResult[str]:
    """Return the ids whose external reference contains `text`, among the next `MAX_SCANNED_REFERENCES`."""
    query = query.add_columns(verifications.c.reference).where(verifications.c.reference.is_not(None))
    batch_page = replace(page, limit=min(2_000, MAX_SCANNED_REFERENCES), count=False)
    folded_text, record_ids = fold_text(text), list[str]()
    for _ in range(MAX_SCANNED_REFERENCES // batch_page.limit):
        batch = read_page(connection, query, verifications.c.id, batch_page, lambda row: row, descending=True)
        for row in batch.items:
            reference = audit.decrypt_reference(connection, keyring, row["reference"], row["id"])
            if folded_text in fold_text(reference or ""):
                if len(record_ids) == page.limit:
                    return PageResult(record_ids, record_ids[-1])
                record_ids.append(row["id"])
        batch_page = replace(batch_page, after=batch.next)
        if batch.next is None:
            break
    return PageResult(record_ids, batch_page.after)


def _build_conditions(
    connection: Connection, keyring: Keyring, filters: VerificationFilter
) -> list[ColumnElement[bool]]:
    exact_values = {
        "actor": filters.actor,
        "status": filters.status,
        "final_decision": filters.final_decision,
        "verdict": filters.verdict,
        "account_id": filters.account_id and normalize_id(filters.account_id),
        "reference_digest": filters.reference
        and audit.compute_reference_digest(connection, keyring, filters.reference),
    }
    conditions = [verifications.c[name] == value for name, value in exact_values.items() if value is not None]
    if not filters.status:
        conditions.append(verifications.c.superseded_by.is_(None))
    if filters.user_id:
        record_ids = select(verification_items.c.verification).where(build_user_condition(connection, filters.user_id))
        conditions.append(verifications.c.id.in_(record_ids))
    if filters.since:
        conditions.append(verifications.c.id >= get_id_prefix(filters.since))
    if filters.until:
        conditions.append(verifications.c.id < get_id_prefix(filters.until))
    return conditions


def build_user_condition(connection: Connection, user_id: str) -> ColumnElement[bool]:
    """Match the items of the present holder of `user_id`, or, if there is none, the items that name the id."""
    user = users.find_user(connection, user_id)
    return verification_items.c.subject == user.id if user else verification_items.c.user_id == user_id


def _load_in_order(connection: Connection, keyring: Keyring, record_ids: list[str]) -> list[VerificationRecord]:
    records = load_verifications(connection, keyring, record_ids)
    return [records[record_id] for record_id in record_ids if record_id in records]


def _serialize_record(connection: Connection, keyring: Keyring, record: VerificationRecord) -> dict[str, Any]:
    row = {name: getattr(record, name) for name in _RECORD_COLUMNS}
    row["mandate"] = record.mandate and record.mandate.model_dump_json()
    return row | audit.encrypt_reference(connection, keyring, record.reference, record.id)


def _deserialize_item(cipher: RecordCipher, row: RowMapping) -> VerificationItem:
    details = ItemDetails(reasons=[FindingRecord(code=code, message=audit.DAMAGED_TEXT) for code in row["reasons"]])
    with suppress(DecryptionError):  # one damaged item must not block the queue
        details = ItemDetails.model_validate_json(cipher.decrypt(row["details"], "details", row["id"]))
    fields = {name: row[name] for name in VerificationItem.__annotations__}
    fields["details"] = details
    if row["user_id"] is None:
        fields["current_user_id"] = None
    return VerificationItem(**fields)
