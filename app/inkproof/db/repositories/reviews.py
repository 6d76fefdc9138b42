"""The review queue, which is the verification items in an open state, and the images of queued items."""

from dataclasses import dataclass
from datetime import datetime
from typing import Literal

from sqlalchemy import ColumnElement, Connection, func, select

from inkproof.db.encryption import Keyring
from inkproof.db.ids import get_current_time, get_id_prefix, normalize_id
from inkproof.db.paging import PageRequest, PageResult, read_page
from inkproof.db.repositories import audit, installation
from inkproof.db.repositories.retention import BATCH_SIZE
from inkproof.db.repositories.users import UserRow
from inkproof.db.repositories.verifications import build_user_condition
from inkproof.db.tables import HAS_PAGE_IMAGE, IS_OPEN_ITEM, review_images, users, verifications
from inkproof.db.tables import verification_items as items

ImageKind = Literal["probe", "page"]  # also the associated data of the ciphertext


@dataclass(frozen=True)
class ReviewImages:
    probe: bytes | None = None
    page: bytes | None = None


@dataclass(frozen=True)
class ReviewFilter:
    user_id: str | None = None
    reference: str | None = None
    state: str | None = None
    account_id: str | None = None


def search_open_items(
    connection: Connection, keyring: Keyring, page: PageRequest, filters: ReviewFilter
) -> PageResult[str]:
    """Return a page of the ids of open items, oldest first."""
    query = select(items.c.id).join(verifications).where(IS_OPEN_ITEM)
    if filters.state:
        query = query.where(items.c.state == filters.state)
    if filters.user_id:
        query = query.where(build_user_condition(connection, filters.user_id))
    if filters.reference:
        digest = audit.compute_reference_digest(connection, keyring, filters.reference)
        query = query.where(verifications.c.reference_digest == digest)
    if filters.account_id:
        query = query.where(verifications.c.account_id == normalize_id(filters.account_id))
    return read_page(connection, query, items.c.id, page, lambda row: row["id"])


def count_by_state(connection: Connection, subject: str | None = None) -> dict[str, int]:
    query = select(items.c.state, func.count()).where(IS_OPEN_ITEM).group_by(items.c.state)
    return dict(connection.execute(query.where(items.c.subject == subject) if subject else query).all())


def lock_oldest_free_item(
    connection: Connection, actor: str, include_escalated: bool, state: str | None, after: str
) -> str | None:
    """Lock an unclaimed item on which `actor` has proposed no verdict. Concurrent callers get different items."""
    query = select(items.c.id).join(verifications)
    query = query.where(
        IS_OPEN_ITEM,
        items.c.id > after,
        items.c.claimed_until.is_(None) | (items.c.claimed_until <= get_current_time()),
        items.c.called_forged_by.is_distinct_from(actor),
    )
    if state:
        query = query.where(items.c.state == state)
    if not include_escalated:
        query = query.where(items.c.escalated_by.is_(None))
    item_id: str | None = connection.scalar(query.order_by(items.c.id).limit(1).with_for_update(skip_locked=True))
    return item_id


def list_expired_items(connection: Connection, created_before: datetime) -> list[str]:
    """Return up to `BATCH_SIZE` open items that were created, and last decided if ever, before `created_before`."""
    query = select(items.c.id).where(
        IS_OPEN_ITEM,
        items.c.id < get_id_prefix(created_before),
        items.c.decided_at.is_(None) | (items.c.decided_at < created_before),
    )
    return list(connection.scalars(query.order_by(items.c.id).limit(BATCH_SIZE)))


def list_orphaned_items(connection: Connection, subject: str | None = None) -> list[str]:
    """Return up to `BATCH_SIZE` open items whose user has been erased, optionally only those of `subject`."""
    user = select(users.c.id).where(users.c.id == items.c.subject)
    has_subject = items.c.subject == subject if subject else items.c.subject.is_not(None)
    return list(
        connection.scalars(select(items.c.id).where(IS_OPEN_ITEM, has_subject, ~user.exists()).limit(BATCH_SIZE))
    )


def list_decided_probes(connection: Connection, owner: str) -> list[str]:
    """Return the user's decided items whose probe image is still stored, oldest first."""
    query = select(items.c.id).join(review_images).where(items.c.state == "decided", review_images.c.owner == owner)
    return list(connection.scalars(query.where(review_images.c.probe.is_not(None)).order_by(items.c.id)))


def add_images(
    connection: Connection, keyring: Keyring, item_id: str, owner: UserRow | None, images: ReviewImages
) -> None:
    cipher = owner.create_cipher(keyring) if owner else installation.load_cipher(connection, keyring)
    row = {
        "id": item_id,
        "owner": owner and owner.id,
        "probe": images.probe and cipher.encrypt(images.probe, "probe", item_id),
        "page": images.page and cipher.encrypt(images.page, "page", item_id),
    }
    connection.execute(review_images.insert(), row)


def read_image(connection: Connection, keyring: Keyring, item_id: str, kind: ImageKind) -> bytes | None:
    query = select(review_images.c[kind], users.c.id, users.c.user_id, users.c.wrapped_key)
    query = query.select_from(review_images.outerjoin(users)).where(review_images.c.id == item_id)
    row = connection.execute(query).first()
    if row is None or row[0] is None:
        return None
    ciphertext, owner, user_id, wrapped_key = row
    if owner:
        return keyring.create_cipher(wrapped_key, owner, f"user {user_id!r}").decrypt(ciphertext, kind, item_id)
    return installation.load_cipher(connection, keyring).decrypt(ciphertext, kind, item_id)


def _build_final_condition(decided_before: datetime) -> ColumnElement[bool]:
    """Match the images of items whose correction period is over. The subquery runs once per candidate image."""
    query = select(items.c.first_decided_at).where(items.c.id == review_images.c.id, items.c.state == "decided")
    return query.scalar_subquery() <= decided_before


def delete_page_images(connection: Connection, decided_before: datetime) -> int:
    """Delete up to `BATCH_SIZE` page images of items first decided before `decided_before`. Return their count."""
    batch = select(review_images.c.id).where(HAS_PAGE_IMAGE, _build_final_condition(decided_before))
    batch = batch.limit(BATCH_SIZE).with_for_update(skip_locked=True)
    return connection.execute(review_images.update().where(review_images.c.id.in_(batch)).values(page=None)).rowcount


def delete_closed_images(connection: Connection, decided_before: datetime, created_before: datetime) -> int:
    """Delete the images of up to `BATCH_SIZE` old, decided items. Return their count."""
    is_old = review_images.c.id < get_id_prefix(created_before)
    batch = select(review_images.c.id).where(is_old, _build_final_condition(decided_before))
    batch = batch.limit(BATCH_SIZE).with_for_update(skip_locked=True)
    return connection.execute(review_images.delete().where(review_images.c.id.in_(batch))).rowcount
