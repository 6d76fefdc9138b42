"""Reads, lists and exports final outcomes, and corrects their external references."""

from collections.abc import Collection, Iterator
from dataclasses import asdict, replace

from sqlalchemy import Connection

from inkproof.answers import FinalOutcome, Key, Page
from inkproof.db.paging import PageRequest
from inkproof.db.repositories import audit, verifications
from inkproof.db.repositories.verifications import VerificationFilter, VerificationRecord
from inkproof.services.audit import stream_csv
from inkproof.services.errors import UnknownVerificationError
from inkproof.services.installation import Storage
from inkproof.services.verification import state

_CSV_COLUMNS = [
    *("id", "created_at", "reference", "user_id", "current_user_id", "account_id", "amount", "score", "decision"),
    *("error", "reasons", "status", "verdict", "overruled", "decided_by", "decided_at", "final_decision"),
]


def get_outcome(storage: Storage, principal: Key, item_id: str) -> FinalOutcome:
    with storage.database.begin_snapshot() as connection:
        return describe_outcome(storage, require_record(storage, connection, principal, item_id), item_id)


def look_up_outcomes(storage: Storage, principal: Key, item_ids: Collection[str]) -> list[FinalOutcome]:
    """Return the outcomes of the known and visible `item_ids`, oldest first."""
    with storage.database.begin_snapshot() as connection:
        records = verifications.load_verifications(connection, storage.keyring, item_ids)
    return [
        describe_outcome(storage, records[item_id], item_id)
        for item_id in sorted(records.keys() & item_ids)
        if _is_visible(records[item_id], principal)
    ]


def search_outcomes(
    storage: Storage, principal: Key, page: PageRequest, filters: VerificationFilter
) -> Page[FinalOutcome]:
    if "read" not in principal.rights:
        filters = replace(filters, actor=principal.name)
    with storage.database.begin_snapshot() as connection:
        records, after, total = verifications.search_verifications(connection, storage.keyring, page, filters)
    return Page(items=[describe_outcome(storage, record) for record in records], next=after, total=total)


def export_outcomes(storage: Storage, principal: Key, filters: VerificationFilter) -> Iterator[str]:
    """Return the matching outcomes as chunks of CSV, and record the export."""

    def build_row(outcome: FinalOutcome) -> list[object]:
        fields = outcome.model_dump(mode="json") | {"reasons": " ".join(outcome.reasons)}
        return [fields[name] for name in _CSV_COLUMNS]

    chunks = stream_csv(_CSV_COLUMNS, lambda page: search_outcomes(storage, principal, page, filters), build_row)
    # `details` is not encrypted, so it must not hold any part of an external reference.
    plain_filters = asdict(replace(filters, reference=None, search=None))
    details = {"list": "outcomes"} | {name: str(value) for name, value in plain_filters.items() if value}
    reference = filters.reference or filters.search
    with storage.database.begin_write() as connection:
        audit.record_event(
            connection, storage.keyring, principal.name, "export_audit", reference=reference, details=details
        )
    return chunks


def correct_reference(storage: Storage, principal: Key, item_id: str, reference: str | None) -> FinalOutcome:
    """Replace the document's external reference. Earlier audit events retain the old one."""
    with storage.database.begin_write() as connection:
        record = require_record(storage, connection, principal, item_id, for_update=True)
        if record.reference != reference:
            record.reference, record.repeat_key = reference, None
            verifications.update_verification(connection, storage.keyring, record)
            item = record.primary_item
            fields = {"verification": record.id, "reference": reference, "user_id": item.user_id}
            fields["subject"] = item.subject if item.user_id else None
            audit.record_event(connection, storage.keyring, principal.name, "correct_reference", None, **fields)
    return describe_outcome(storage, record, item_id)


def require_record(
    storage: Storage, connection: Connection, principal: Key, item_id: str, for_update: bool = False
) -> VerificationRecord:
    record = verifications.find_verification(connection, storage.keyring, item_id, for_update)
    if record is None or not _is_visible(record, principal):
        raise UnknownVerificationError(item_id)
    return record


def describe_outcome(storage: Storage, record: VerificationRecord, item_id: str | None = None) -> FinalOutcome:
    """Return the outcome of the document, or of its signature `item_id`."""
    item, period = record.get_item(item_id or record.id), storage.settings.correction_period
    deadlines = [state.get_correction_deadline(record, other, period) for other in record.items]
    outcome = FinalOutcome(
        id=item.id,
        document_id=record.id,
        created_at=item.created_at,
        user_id=item.user_id,
        current_user_id=item.current_user_id,
        account_id=record.account_id,
        amount=record.amount,
        reference=record.reference,
        # A score that counts toward no lockout must not be readable by the sender, who could hill-climb it.
        score=item.score if item.details.is_attributed else None,
        decision=item.decision,
        error=record.error,
        reasons=item.reason_codes,
        status=record.status,
        verdict=record.verdict,
        overruled=record.overruled,
        decided_by=record.decided_by,
        decided_at=record.decided_at,
        correctable_until=max(filter(None, deadlines), default=None) if record.status == "decided" else None,
        superseded_by=record.superseded_by,
        final_decision=record.final_decision,
    )
    if item.id != record.id and not (record.overruled or record.superseded_by):
        is_decided = item.state == "decided"
        outcome.status, outcome.final_decision = state.get_item_status(item), state.get_item_decision(item)
        outcome.verdict, outcome.correctable_until = item.verdict, state.get_correction_deadline(record, item, period)
        outcome.decided_by, outcome.decided_at = (item.decided_by, item.decided_at) if is_decided else (None, None)
    return outcome


def _is_visible(record: VerificationRecord, principal: Key) -> bool:
    """A key without the right `read` sees only its own requests."""
    return "read" in principal.rights or record.actor == principal.name
