"""Reads and exports the audit log, and records the events that change nothing else."""

import csv
import io
import json
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import asdict

from inkproof.answers import AuditEvent, Page
from inkproof.db.errors import AmbiguousUserError, StoreError
from inkproof.db.paging import PageRequest
from inkproof.db.repositories import audit, users
from inkproof.services.installation import Storage
from inkproof.spreadsheets import escape_csv_formula

EXPORT_BATCH_SIZE = 500
_EVENT_COLUMNS = [name for name in AuditEvent.model_fields if name not in ("details", "current_user_id")]
_DETAIL_COLUMNS = ["verification", "verdict", "note"]
_MAX_TEXT_LENGTH = 256


def search_audit_log(storage: Storage, page: PageRequest, filters: audit.EventFilter) -> Page[AuditEvent]:
    with storage.database.connect() as connection:
        events, after, total = audit.search_events(connection, storage.keyring, page, filters)
    return Page(items=[describe_event(event) for event in events], next=after, total=total)


def describe_event(event: audit.Event) -> AuditEvent:
    response = AuditEvent.model_validate(event, from_attributes=True)
    if event.verification:
        response.details["verification"] = event.verification
    if event.note or "verdict" in event.details:
        response.details["note"] = event.note or ""
    return response


def export_audit_log(storage: Storage, actor: str, filters: audit.EventFilter) -> Iterator[str]:
    """Return the matching events as chunks of CSV, and record the export."""
    header = [*_EVENT_COLUMNS, *_DETAIL_COLUMNS, "details"]
    chunks = stream_csv(header, lambda page: search_audit_log(storage, page, filters), _build_csv_row)
    details = {name: str(value) for name, value in asdict(filters).items() if value and name != "reference"}
    with storage.database.begin_write() as connection:
        audit.record_event(
            connection, storage.keyring, actor, "export_audit", reference=filters.reference, details=details
        )
    return chunks


def stream_csv[Item](
    header: Sequence[str], read_page: Callable[[PageRequest], Page[Item]], build_row: Callable[[Item], Iterable[object]]
) -> Iterator[str]:
    """Return all pages as chunks of CSV. The first page is read now, so that an error precedes the response."""

    def iter_chunks(page: Page[Item]) -> Iterator[str]:
        yield "\ufeff" + _format_csv([header])  # the byte order mark tells Excel the encoding
        yield _format_csv(map(build_row, page.items))
        while page.next:
            page = read_page(PageRequest(page.next, EXPORT_BATCH_SIZE))
            yield _format_csv(map(build_row, page.items))

    return iter_chunks(read_page(PageRequest(limit=EXPORT_BATCH_SIZE)))


def record_image_view(
    storage: Storage, actor: str, user_id: str | None, kind: str, verification: str | None = None, **details: str
) -> None:
    """Call this before returning an image, so that none is shown without its event."""
    with storage.database.begin_write(flush=False) as connection:
        user = users.find_user(connection, user_id) if user_id else None
        details = {"picture": kind} | details
        audit.record_event(
            connection, storage.keyring, actor, "view_picture", user, verification=verification, details=details
        )


def record_refusal(storage: Storage, actor: str, route: str, code: str, user_id: object, reference: object) -> None:
    """Record a refused request. `user_id` and `reference` are unvalidated form values."""
    claimed_id, user = _sanitize_text(user_id), None
    fields = {"user_id": claimed_id, "reference": _sanitize_text(reference), "details": {"call": route, "code": code}}
    # A failure here is logged, and must not replace the error that refused the request.
    with suppress(StoreError), storage.database.begin_write(flush=False) as connection:
        with suppress(AmbiguousUserError):
            user = users.find_user(connection, claimed_id) if claimed_id else None
        audit.record_event(connection, storage.keyring, actor, "refuse", user, **fields)


def _sanitize_text(value: object) -> str | None:
    return value if isinstance(value, str) and 0 < len(value) <= _MAX_TEXT_LENGTH and "\0" not in value else None


def _build_csv_row(event: AuditEvent) -> list[object]:
    fields = event.model_dump(mode="json")
    details = fields["details"]
    cells = [fields[name] for name in _EVENT_COLUMNS] + [details.pop(name, None) for name in _DETAIL_COLUMNS]
    return [*cells, json.dumps(details, ensure_ascii=False)]


def _format_csv(rows: Iterable[Iterable[object]]) -> str:
    buffer = io.StringIO()
    csv.writer(buffer).writerows(
        [escape_csv_formula(cell) if isinstance(cell, str) else cell for cell in row] for row in rows
    )
    return buffer.getvalue()
