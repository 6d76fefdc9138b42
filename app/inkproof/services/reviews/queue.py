"""The review queue: listing, images, claims and expiry."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import timedelta
from typing import Any

from sqlalchemy import Connection

from inkproof.answers import Evidence, Key, Page, Review, ReviewCounts, ReviewInFull
from inkproof.db.ids import get_current_time
from inkproof.db.paging import PageRequest
from inkproof.db.repositories import audit, reviews, users, verifications
from inkproof.db.repositories.reviews import ImageKind, ReviewFilter
from inkproof.db.repositories.verifications import VerificationItem, VerificationRecord
from inkproof.imaging.errors import InvalidImageError
from inkproof.inference.verification import compare_stored_probe
from inkproof.services.audit import describe_event, record_image_view
from inkproof.services.container import ServiceContainer
from inkproof.services.enrollment import templates
from inkproof.services.errors import ConflictError, ForbiddenError, NotFoundError, retry_on_conflict
from inkproof.services.idempotency import IdempotencyGuard
from inkproof.services.installation import Storage
from inkproof.services.verification import checks, state

SERVICE_ACTOR = "(service)"  # the actor of automatic events; no key can have this name

_STEP_ACTIONS = ("escalate", "propose_verdict", "review", "correct_verdict", "overrule")


@dataclass(frozen=True)
class Reviewer:
    key: Key
    desk: str | None = None  # distinguishes people who share a key
    idempotency_key: str | None = None

    @property
    def name(self) -> str:
        return self.key.name

    @property
    def is_admin(self) -> bool:
        return "admin" in self.key.rights

    def create_guard(self, storage: Storage, *request: object) -> IdempotencyGuard:
        return IdempotencyGuard(storage, self.name, self.idempotency_key, self.desk, *request)

    def check_access(self, item: VerificationItem) -> None:
        """Raise if the open `item` is escalated past this reviewer, or claimed by another key or desk."""
        if item.escalated_by and not self.is_admin:
            raise ForbiddenError(f"The key {item.escalated_by!r} escalated this review, so it needs the right 'admin'.")
        if is_claimed(item) and (item.claimed_by, item.claimed_at_desk) != (self.name, self.desk):
            holder = "Another desk with this key" if item.claimed_by == self.name else f"The key {item.claimed_by!r}"
            raise ConflictError(
                "review_claimed",
                f"{holder} has claimed this review. Take another, or wait until the claim expires at "
                f"{item.claimed_until:%H:%M:%S} UTC.",
            )


def search_reviews(storage: Storage, page: PageRequest, filters: ReviewFilter) -> Page[Review]:
    with storage.database.begin_snapshot() as connection:
        item_ids, after, total = reviews.search_open_items(connection, storage.keyring, page, filters)
        records = verifications.load_verifications(connection, storage.keyring, item_ids)
    return Page(items=[_describe_review(records[item_id], item_id) for item_id in item_ids], next=after, total=total)


def count_reviews(storage: Storage) -> ReviewCounts:
    with storage.database.connect() as connection:
        return ReviewCounts(**reviews.count_by_state(connection))


def get_review(service: ServiceContainer, actor: str, review_id: str) -> ReviewInFull:
    """Return the review with its steps, and with evidence against the user's present samples."""
    with service.database.begin_snapshot() as connection:
        record = verifications.find_verification(connection, service.keyring, review_id)
        record, item = require_open_item(record, review_id)
        probe = reviews.read_image(connection, service.keyring, review_id, "probe")
        events = audit.get_verification_events(connection, service.keyring, [review_id])
    evidence = None
    if probe and item.current_user_id:
        with suppress(InvalidImageError, ConflictError):  # a reviewer can still compare the images
            evidence = _render_evidence(service, item.current_user_id, probe)
            record_image_view(service, actor, item.current_user_id, "evidence", verification=review_id)
    steps = [describe_event(event) for event in events if event.action in _STEP_ACTIONS]
    return ReviewInFull(**_describe_review(record, review_id).model_dump(), evidence=evidence, steps=steps)


def get_review_image(storage: Storage, actor: str, item_id: str, kind: ImageKind, require_open: bool = True) -> bytes:
    with storage.database.begin_snapshot() as connection:
        record = verifications.find_verification(connection, storage.keyring, item_id)
        if require_open:
            require_open_item(record, item_id)
        image = reviews.read_image(connection, storage.keyring, item_id, kind)
    if record is None or image is None:
        code = "no_page_picture" if kind == "page" else "no_picture"
        raise NotFoundError(code, f"No {kind} image of {item_id!r} is stored. There was none, or it has expired.")
    record_image_view(storage, actor, record.get_item(item_id).current_user_id, kind, verification=item_id)
    return image


@retry_on_conflict
def claim_next_review(
    storage: Storage, reviewer: Reviewer, review_state: str | None, after: str | None
) -> Review | None:
    guard = reviewer.create_guard(storage, "claim_next", review_state, after)
    with storage.database.begin_write(flush=False) as connection:
        if response := guard.find_response(connection, Review):
            return response
        item_id = reviews.lock_oldest_free_item(connection, reviewer.name, reviewer.is_admin, review_state, after or "")
        return _claim_item(storage, connection, reviewer, item_id, guard) if item_id else None


@retry_on_conflict
def claim_review(storage: Storage, reviewer: Reviewer, review_id: str) -> Review:
    """Claim the review, or renew the reviewer's claim."""
    guard = reviewer.create_guard(storage, "claim", review_id)
    with storage.database.begin_write(flush=False) as connection:
        return guard.find_response(connection, Review) or _claim_item(storage, connection, reviewer, review_id, guard)


def release_review(storage: Storage, reviewer: Reviewer, review_id: str) -> None:
    """Release the key's claim: that of the reviewer's desk, or without a desk that of any."""
    with storage.database.begin_write(flush=False) as connection:
        record = verifications.find_verification(connection, storage.keyring, review_id, for_update=True)
        record, item = require_open_item(record, review_id)
        if item.claimed_by == reviewer.name and reviewer.desk in (None, item.claimed_at_desk):
            item.claimed_by = item.claimed_at_desk = item.claimed_until = None
            verifications.update_verification(connection, storage.keyring, record)


def require_open_item(record: VerificationRecord | None, review_id: str) -> tuple[VerificationRecord, VerificationItem]:
    item = record.get_item(review_id) if record else None
    if record and item and item.is_open:
        return record, item
    if item and item.state == "decided":
        raise NotFoundError(
            "unknown_review",
            f"Review {review_id} is decided: the key {item.decided_by!r} judged it {item.verdict} "
            f"at {item.decided_at:%Y-%m-%d %H:%M} UTC.",
        )
    raise NotFoundError("unknown_review", f"No review {review_id!r} is waiting. It may have expired.")


def is_claimed(item: VerificationItem) -> bool:
    return item.claimed_until is not None and item.claimed_until > get_current_time()


def get_item_fields(item: VerificationItem) -> dict[str, Any]:
    """Return the fields of `answers.ReviewItem`."""
    return item.details.model_dump(include={"page", "region", "rotation", "reliability", "channels"}) | {
        "id": item.id,
        "kind": item.kind,
        "user_id": item.user_id,
        "score": item.score,
        "threshold": item.threshold,
        "operating_point": item.operating_point,
        "decision": item.decision,
        "reasons": checks.get_reasons(item),
        "warnings": checks.get_warnings(item),
        "model": item.model,
        "claimed_by": item.claimed_by if is_claimed(item) else None,
        "claimed_until": item.claimed_until if is_claimed(item) else None,
        "escalated_by": item.escalated_by,
        "called_forged_by": item.called_forged_by,
        "has_picture": item.has_probe_image,
        "has_page_picture": item.has_page_image,
    }


def expire_reviews(storage: Storage, connection: Connection) -> int:
    """Close a batch of the reviews that have waited for `REVIEW_DAYS`. Return their count."""
    if not storage.settings.review_days:
        return 0
    item_ids = reviews.list_expired_items(connection, get_current_time() - timedelta(days=storage.settings.review_days))
    expired_items = _close_items(storage, connection, item_ids)
    owners = users.get_users_by_internal_id(connection, {item.subject for _, item in expired_items if item.subject})
    for record, item in expired_items:
        user = owners.get(item.subject or "") if item.user_id else None
        fields = {"verification": item.id, "reference": record.reference}
        audit.record_event(connection, storage.keyring, SERVICE_ACTOR, "expire_review", user, **fields)
    return len(item_ids)


def close_orphaned_reviews(storage: Storage, connection: Connection, subject: str | None = None) -> None:
    """Close the open reviews of erased users, whose images are gone: all of them, or those of `subject`."""
    while item_ids := reviews.list_orphaned_items(connection, subject):
        _close_items(storage, connection, item_ids)


def delete_closed_images(storage: Storage, connection: Connection) -> int:
    """Delete a batch of images: pages after the correction period, and probes unless they are kept for calibration."""
    settings, time = storage.settings, get_current_time()
    decided_before = time - settings.correction_period
    created_before = time - timedelta(days=settings.review_days if settings.keep_decided else 0)
    deleted_count = reviews.delete_closed_images(connection, decided_before, created_before)
    return max(deleted_count, reviews.delete_page_images(connection, decided_before))


def _close_items(
    storage: Storage, connection: Connection, item_ids: Sequence[str]
) -> list[tuple[VerificationRecord, VerificationItem]]:
    records = verifications.load_verifications(connection, storage.keyring, item_ids, for_update=True)
    items = [(records[item_id], records[item_id].get_item(item_id)) for item_id in item_ids if item_id in records]
    open_items = [(record, item) for record, item in items if item.is_open]  # a verdict may have committed first
    for record, item in open_items:
        state.expire_item(record, item)
        verifications.update_verification(connection, storage.keyring, record)
    return open_items


def _claim_item(
    storage: Storage, connection: Connection, reviewer: Reviewer, item_id: str, guard: IdempotencyGuard
) -> Review:
    record = verifications.find_verification(connection, storage.keyring, item_id, for_update=True)
    record, item = require_open_item(record, item_id)
    reviewer.check_access(item)
    item.claimed_by, item.claimed_at_desk = reviewer.name, reviewer.desk
    item.claimed_until = get_current_time() + timedelta(minutes=storage.settings.claim_minutes)
    verifications.update_verification(connection, storage.keyring, record)
    return guard.save_response(connection, _describe_review(record, item_id))


def _describe_review(record: VerificationRecord, item_id: str) -> Review:
    item = record.get_item(item_id)
    fields = get_item_fields(item)
    fields |= {"user_id": item.current_user_id or item.user_id, "state": item.state}
    return Review(
        **fields,
        document_id=record.id,
        created_at=item.created_at,
        reference=record.reference,
        account_id=record.account_id,
        amount=record.amount,
    )


def _render_evidence(service: ServiceContainer, user_id: str, probe: bytes) -> Evidence:
    enrolled = templates.load_enrolled_user(service, user_id)
    comparison = service.run_in_pool(compare_stored_probe, service.engine, enrolled.template, probe)
    return service.run_in_pool(service.engine.explain_comparison, enrolled.template, comparison, enrolled.sample_ids)
