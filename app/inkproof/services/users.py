"""Lists, renames, unlocks and erases users, and shows and deletes their samples."""

from datetime import datetime

from sqlalchemy import Connection

from inkproof.answers import Page, Sample, SetAsideSample, User, UserSummary
from inkproof.db.errors import ConcurrentChangeError
from inkproof.db.paging import PageRequest
from inkproof.db.repositories import audit, rejections, retention, samples, users
from inkproof.db.repositories.users import UserRow, UserSort
from inkproof.services.audit import record_image_view
from inkproof.services.container import ServiceContainer
from inkproof.services.enrollment import templates
from inkproof.services.errors import ConflictError, UnknownSampleError, UnknownUserError, retry_on_conflict
from inkproof.services.idempotency import IdempotencyGuard, NoContent
from inkproof.services.installation import Storage
from inkproof.services.reviews.queue import close_orphaned_reviews
from inkproof.services.verification import lockout


def search_users(
    storage: Storage, page: PageRequest, text: str = "", locked_only: bool = False, sort: UserSort = "user_id"
) -> Page[UserSummary]:
    limit = storage.settings.max_rejects_per_hour
    if locked_only and not limit:
        return Page(items=[], next=None, total=0 if page.count else None)
    with storage.database.connect() as connection:
        min_rejections = limit if locked_only else None
        rows, after, total = users.search_users(connection, page, text, min_rejections=min_rejections, sort=sort)
        lockout_ends = lockout.get_lockout_ends(storage, connection, rows)
    return Page(items=[_summarize_user(user, lockout_ends.get(user.id)) for user in rows], next=after, total=total)


def get_user(storage: Storage, user_id: str) -> User:
    with storage.database.begin_snapshot() as connection:
        return _describe_user(storage, connection, require_user(connection, user_id))


def get_sample_image(storage: Storage, actor: str, user_id: str, sample_id: str) -> bytes:
    with storage.database.begin_snapshot() as connection:
        _, cipher = storage.require_user(connection, user_id)
        image = samples.read_image(connection, cipher, sample_id)
    if image is None:
        raise UnknownSampleError(user_id, sample_id)
    record_image_view(storage, actor, user_id, "sample", sample=sample_id)
    return image


@retry_on_conflict
def rename_user(
    service: ServiceContainer, actor: str, user_id: str, new_id: str, idempotency_key: str | None = None
) -> User:
    """Change the user's id. Samples, reviews, accounts and history refer to the internal id, so they follow."""
    guard = IdempotencyGuard(service, actor, idempotency_key, "rename", user_id, new_id)
    with service.database.begin_write() as connection:
        user = users.find_user(connection, user_id)
        if response := guard.find_response(connection, User):
            return response
        if user is None:
            raise UnknownUserError(user_id)
        for other in users.find_equivalent_users(connection, new_id):
            if other.id != user.id:
                raise ConflictError("user_exists", f"User {other.user_id!r} is already enrolled. Choose another id.")
        renamed = users.rename_user(connection, user, new_id)
        audit.record_event(connection, service.keyring, actor, "rename", renamed, details={"former_id": user.user_id})
        response = guard.save_response(connection, _describe_user(service, connection, renamed), user.id)
    service.cache.invalidate_user(user.user_id)
    return response


@retry_on_conflict
def erase_user(service: ServiceContainer, actor: str, user_id: str, idempotency_key: str | None = None) -> None:
    guard = IdempotencyGuard(service, actor, idempotency_key, "erase", user_id)
    with service.database.begin_write() as connection:
        user = users.find_user(connection, user_id)
        if guard.find_response(connection, NoContent):
            return
        if user is None:
            raise UnknownUserError(user_id)
        if not users.delete_user(connection, user):
            raise ConcurrentChangeError
        close_orphaned_reviews(service, connection, user.id)
        audit.record_event(connection, service.keyring, actor, "erase", user)
        guard.save_response(connection, NoContent())
    service.cache.invalidate_user(user.user_id)
    service.database.purge_deleted_pages()


@retry_on_conflict
def delete_sample(
    service: ServiceContainer, actor: str, user_id: str, sample_id: str, idempotency_key: str | None = None
) -> None:
    """Erase a sample that is set aside, or an active one, and then refit the template."""
    guard = IdempotencyGuard(service, actor, idempotency_key, "delete_sample", user_id, sample_id)
    with service.database.begin_write() as connection:
        if guard.find_response(connection, NoContent):
            return
        user = require_user(connection, user_id)
        is_set_aside = samples.delete_inactive_samples(connection, user.id, samples.SET_ASIDE_STATUSES, sample_id)
        if is_set_aside:
            retention.add_tombstones(connection, [sample_id])
            audit.record_event(connection, service.keyring, actor, "delete_sample", user, details={"sample": sample_id})
            guard.save_response(connection, NoContent())
    if not is_set_aside:
        change = templates.prepare_removal(service, user_id, sample_id)
        if change is None:
            raise UnknownSampleError(user_id, sample_id)
        with service.database.begin_write() as connection:
            templates.apply_sample_change(service, connection, actor, change)
            guard.save_response(connection, NoContent())
    service.database.purge_deleted_pages()


def unlock_user(storage: Storage, actor: str, user_id: str) -> None:
    with storage.database.begin_write() as connection:
        user = require_user(connection, user_id)
        rejections.clear_rejections(connection, user.id)
        audit.record_event(connection, storage.keyring, actor, "unlock", user)


def require_user(connection: Connection, user_id: str) -> UserRow:
    """Find the user without unwrapping their key, so that one with a damaged key can be shown and erased."""
    user = users.find_user(connection, user_id)
    if user is None:
        raise UnknownUserError(user_id)
    return user


def _summarize_user(user: UserRow, locked_until: datetime | None) -> UserSummary:
    return UserSummary.model_validate(user, from_attributes=True).model_copy(update={"locked_until": locked_until})


def _describe_user(storage: Storage, connection: Connection, user: UserRow) -> User:
    summary = _summarize_user(user, lockout.get_lockout_end(storage, connection, user))
    rows = samples.list_samples(connection, user.id)
    return User(
        **summary.model_dump(),
        samples=[Sample(id=row.id, created_at=row.created_at) for row in rows if row.status == "active"],
        set_aside=[
            SetAsideSample(id=sample_id, created_at=created_at, reason=status)
            for sample_id, created_at, status in rows
            if status == "split" or status == "unreadable"
        ],
    )
