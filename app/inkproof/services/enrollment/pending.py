"""Lists, confirms and discards the samples that enrollment kept out of the template."""

from sqlalchemy import Connection

from inkproof.answers import Enrollment, Sample
from inkproof.db.repositories import audit, rejections, retention, samples, users
from inkproof.db.repositories.samples import InactiveSampleRow, SampleRow
from inkproof.db.repositories.users import UserRow
from inkproof.imaging.errors import InvalidImageError
from inkproof.inference.engine import Engine
from inkproof.inference.enrollment import check_sample_count
from inkproof.services.audit import record_image_view
from inkproof.services.container import ServiceContainer
from inkproof.services.enrollment import templates
from inkproof.services.enrollment.service import describe_enrollment
from inkproof.services.enrollment.templates import Reference
from inkproof.services.errors import ConflictError, NotFoundError, UnreadableSampleError, retry_on_conflict
from inkproof.services.installation import Storage


class UnknownPendingSampleError(NotFoundError):
    def __init__(self, user_id: str, sample_id: str) -> None:
        detail = f"User {user_id!r} has no doubtful sample {sample_id!r}. It may have been confirmed or deleted."
        super().__init__("unknown_sample", detail)


def list_pending_samples(storage: Storage, user_id: str) -> list[Sample]:
    with storage.database.begin_snapshot() as connection:
        user, _ = storage.require_user(connection, user_id)
        rows = samples.list_samples(connection, user.id)
    return [Sample(id=row.id, created_at=row.created_at) for row in rows if row.status == "pending"]


def get_pending_image(storage: Storage, actor: str, user_id: str, sample_id: str) -> bytes:
    row = _read_pending_sample(storage, user_id, sample_id)
    record_image_view(storage, actor, user_id, "doubtful_sample", sample=sample_id)
    return row.image


@retry_on_conflict
def confirm_sample(service: ServiceContainer, actor: str, user_id: str, sample_id: str) -> Enrollment:
    """Make the sample active, and refit the template."""
    enrolled, references = templates.load_references(service, user_id)
    user, row = enrolled.user, _read_pending_sample(service, user_id, sample_id)
    check_sample_count(len(references) + 1)
    sample = service.run_in_pool(_extract_reference, service.engine, row, references)
    template = templates.fit_template(service, user.user_id, [*references, sample])
    with service.database.begin_write() as connection:
        _delete_pending_sample(connection, user, sample_id)
        templates.save_template(service, connection, template, user)
        rejections.clear_rejections(connection, user.id)
        details = {"sample": sample_id}
        audit.record_event(
            connection, service.keyring, actor, "confirm_sample", user, model=template.model, details=details
        )
    return describe_enrollment(template, warnings=[])


@retry_on_conflict
def discard_sample(storage: Storage, actor: str, user_id: str, sample_id: str) -> None:
    with storage.database.begin_write() as connection:
        user, _ = storage.require_user(connection, user_id)
        _delete_pending_sample(connection, user, sample_id)
        retention.add_tombstones(connection, [sample_id])
        details = {"sample": sample_id, "doubtful": True}
        audit.record_event(connection, storage.keyring, actor, "delete_sample", user, details=details)
    storage.database.purge_deleted_pages()


def _read_pending_sample(storage: Storage, user_id: str, sample_id: str) -> InactiveSampleRow:
    with storage.database.begin_snapshot() as connection:
        _, cipher = storage.require_user(connection, user_id)
        for row in samples.read_inactive_samples(connection, cipher, ["pending"]):
            if row.id == sample_id:
                return row
    raise UnknownPendingSampleError(user_id, sample_id)


def _delete_pending_sample(connection: Connection, user: UserRow, sample_id: str) -> None:
    users.lock_user(connection, user)
    if not samples.delete_inactive_samples(connection, user.id, ["pending"], sample_id):
        raise UnknownPendingSampleError(user.user_id, sample_id)


def _extract_reference(engine: Engine, row: InactiveSampleRow, references: list[Reference]) -> Reference:
    """The image was stored in the orientation of the user's samples, so it needs no reorientation."""
    try:
        features = engine.extract_from_jpeg(row.image)[0].features
    except InvalidImageError as error:
        raise UnreadableSampleError(
            f"The present model cannot use sample {row.id} ({error.code}). Delete it."
        ) from None
    original_index = engine.find_copy(features, [reference.features for reference in references])
    if original_index is not None:
        original_id = references[original_index].row.id
        raise ConflictError(
            "duplicate_sample", f"Sample {row.id} is the same signature as sample {original_id}. Delete it."
        )
    return Reference(SampleRow(row.id, row.created_at, engine.model_id, features.to_bytes(), row.image), features)
