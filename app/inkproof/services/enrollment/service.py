"""Enrolls the signatures of several documents in one transaction."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache

from sqlalchemy import Connection

from inkproof.answers import EnrolledSample, Enrollment, Key, Mode, PictureWarning
from inkproof.db.errors import DecryptionError
from inkproof.db.ids import normalize_id
from inkproof.db.repositories import audit, rejections, retention, samples, users
from inkproof.db.repositories.samples import InactiveSampleRow
from inkproof.db.repositories.users import UserRow, UserTemplate
from inkproof.exceptions import InvalidInputError
from inkproof.inference.documents import Document
from inkproof.inference.engine import Engine
from inkproof.inference.enrollment import (
    SampleCandidate,
    SampleSelection,
    check_sample_count,
    collect_candidates,
    select_samples,
)
from inkproof.services.container import EnrolledUser, ServiceContainer
from inkproof.services.enrollment import templates
from inkproof.services.enrollment.stability import describe_stability
from inkproof.services.enrollment.templates import Reference
from inkproof.services.errors import ConflictError, UnreadableSampleError, retry_on_conflict
from inkproof.services.idempotency import IdempotencyGuard
from inkproof.services.search import duplicates
from inkproof.services.verification.replay import save_former_samples

DIFFERENT_WRITER = PictureWarning(
    code="different_hand",
    message="The new samples do not resemble those they replace. Make sure that this is the same person.",
)


@dataclass(frozen=True)
class EnrollRequest:
    user_id: str
    documents: Sequence[Document]
    mode: Mode = "create"
    new_style: bool = False  # the client vouches that the user also signs like this
    dry_run: bool = False

    @property
    def idempotency_values(self) -> list[object]:
        """What a request with the same `Idempotency-Key` must have in common with this one."""
        mode = "add a style" if self.new_style else self.mode
        return [self.user_id, mode, [document.compute_identity() for document in self.documents]]


@dataclass(frozen=True)
class NewSample(Reference):
    description: EnrolledSample


@dataclass(frozen=True)
class EnrollmentPlan:
    """The changes of an enrollment, computed before its transaction."""

    previous: UserRow | None
    template: UserTemplate
    added: list[NewSample]
    pending: list[NewSample]
    replaced: list[Reference]
    duplicate_ids: list[str]  # of other users whose samples these resemble
    warnings: list[PictureWarning]


def enroll_user(
    service: ServiceContainer, principal: Key, request: EnrollRequest, idempotency_key: str | None = None
) -> Enrollment:
    if request.new_style and request.mode != "add":
        raise InvalidInputError("invalid_field", "new_style: Send it with mode=add, once the first style is enrolled.")
    key = None if request.dry_run else idempotency_key
    guard = IdempotencyGuard(service, principal.name, key, *(request.idempotency_values if key else []))

    @cache
    def get_candidates() -> tuple[list[SampleCandidate], list[PictureWarning]]:
        return collect_candidates(service.engine, request.documents, service.pool.map)

    @retry_on_conflict
    def try_enrollment() -> Enrollment:
        with service.database.begin_snapshot() as connection:
            if response := guard.find_response(connection, Enrollment):
                return response
            previous = users.find_user(connection, request.user_id)
        if previous is None:
            validate_new_user_id(request.user_id)
        elif request.mode == "create":
            raise ConflictError(
                "user_exists", f"User {previous.user_id!r} is already enrolled. Send mode=add or mode=replace."
            )
        candidates, file_warnings = get_candidates()
        plan = _plan_enrollment(service, request, previous, candidates)
        warnings = file_warnings + plan.warnings
        warnings += duplicates.build_duplicate_warnings(plan.duplicate_ids, "read" in principal.rights)
        response = describe_enrollment(plan.template, warnings, plan.added, plan.pending)
        if request.dry_run:
            return response
        with service.database.begin_write() as connection:
            user = _store_enrollment(service, connection, principal.name, request, plan)
            guard.save_response(connection, response, user.id)
        if previous and request.mode == "replace":
            service.database.purge_deleted_pages()
        return response

    return try_enrollment()


def validate_new_user_id(user_id: str) -> None:
    """Refuse a blank id for a new or renamed user. One that an earlier release stored stays addressable."""
    if normalize_id(user_id) in ("", ".", ".."):
        raise InvalidInputError("invalid_field", "user_id: Must hold more than spaces, or one or two dots.")


def describe_enrollment(
    template: UserTemplate,
    warnings: list[PictureWarning],
    added: Sequence[NewSample] = (),
    pending: Sequence[NewSample] = (),
) -> Enrollment:
    descriptions = {sample.row.id: sample.description for sample in added}
    sample_ids = [row.id for row in template.samples]
    return Enrollment(
        user_id=template.user_id,
        samples=[
            descriptions.get(row.id) or EnrolledSample(id=row.id, created_at=row.created_at) for row in template.samples
        ],
        doubtful_samples=[sample.description for sample in pending],
        stability=describe_stability(template.user_id, template.model, template.stability, sample_ids),
        warnings=warnings,
        model=template.model,
    )


def _plan_enrollment(
    service: ServiceContainer, request: EnrollRequest, previous: UserRow | None, candidates: list[SampleCandidate]
) -> EnrollmentPlan:
    engine, enrolled = service.engine, None
    existing: list[Reference] = []
    replaced: list[Reference] = []
    if request.mode == "add":
        enrolled, existing = templates.load_references(service, request.user_id)
    elif previous:
        with suppress(UnreadableSampleError, DecryptionError):  # replacing is the remedy for such samples
            enrolled, replaced = templates.load_references(service, previous.user_id)
    previous = enrolled.user if enrolled else previous

    existing_features = {reference.row.id: reference.features for reference in existing}
    selection = service.run_in_pool(select_samples, engine, candidates, existing_features, request.new_style)
    if enrolled and request.mode == "add" and not request.new_style:
        selection = service.run_in_pool(_defer_rejected_samples, service, enrolled, selection)
    added = service.run_in_pool(_create_samples, engine, selection.accepted)
    pending = service.run_in_pool(_create_samples, engine, selection.pending) if selection.pending else []
    user_id = previous.user_id if previous else request.user_id
    template = templates.fit_template(service, user_id, [*existing, *added], selection.matcher)
    if request.mode == "replace":
        template = replace(template, set_aside=[])
    warnings = list(selection.warnings)
    is_different_writer = bool(replaced) and service.run_in_pool(
        lambda: _is_different_writer(engine, replaced, selection.accepted)
    )
    if is_different_writer:
        warnings.append(DIFFERENT_WRITER)
    features = [reference.features for reference in (added if request.new_style else (*added, *existing))]
    duplicate_ids = list(duplicates.find_duplicate_users(service, features, previous)) if added else []
    return EnrollmentPlan(previous, template, added, pending, replaced, duplicate_ids, warnings)


def _defer_rejected_samples(
    service: ServiceContainer, enrolled: EnrolledUser, selection: SampleSelection
) -> SampleSelection:
    """Make a candidate pending if the user's present template would reject it: it may be a skilled forgery."""
    engine = service.engine
    threshold = engine.calibration.operating_points[service.settings.operating_point].threshold
    accepted, pending, warnings = [], list(selection.pending), list(selection.warnings)
    for candidate in selection.accepted:
        if engine.score_features(enrolled.template, candidate.signature.features, selection.matcher) >= threshold:
            accepted.append(candidate)
            continue
        pending.append(candidate)
        message = f"{candidate.label} scores below the threshold against the user's samples, so it awaits confirmation."
        warnings.append(candidate.document.create_warning("doubtful_sample", message))
    return replace(selection, accepted=accepted, pending=pending, warnings=warnings)


def _create_samples(engine: Engine, candidates: Sequence[SampleCandidate]) -> list[NewSample]:
    new_samples = []
    for candidate in candidates:
        reference = templates.create_reference(engine, candidate.signature)
        origin = candidate.to_uploaded_signature().model_dump(include={"file", "position", "page", "region"})
        description = EnrolledSample(id=reference.row.id, created_at=reference.row.created_at, **origin)
        new_samples.append(NewSample(reference.row, reference.features, description))
    return new_samples


def _is_different_writer(engine: Engine, replaced: Sequence[Reference], candidates: Sequence[SampleCandidate]) -> bool:
    """Whether at least half of the candidates fail screening against the samples that they replace."""
    old_features = [reference.features for reference in replaced]
    signatures = engine.orient_samples([candidate.signature for candidate in candidates], old_features)
    screening = engine.screen_samples([*old_features, *(signature.features for signature in signatures)], len(replaced))
    return len(screening.impostor_indices) + len(screening.pending_indices) >= len(candidates) / 2


def _store_enrollment(
    service: ServiceContainer, connection: Connection, actor: str, request: EnrollRequest, plan: EnrollmentPlan
) -> UserRow:
    user = templates.save_template(service, connection, plan.template, plan.previous)
    if plan.previous and request.mode == "replace":
        retention.add_tombstones(connection, samples.delete_inactive_samples(connection, user.id, ["pending"]))
        users.clear_duplicate_dismissals(connection, user.id)
    if plan.pending:
        rows = [
            InactiveSampleRow(sample.row.id, sample.row.created_at, "pending", sample.row.image)
            for sample in plan.pending
        ]
        samples.add_inactive_samples(connection, user.create_cipher(service.keyring), rows)
        check_sample_count(
            sum(row.status in ("active", "pending") for row in samples.list_samples(connection, user.id))
        )
    save_former_samples(service, connection, user, [sample.features for sample in (*plan.replaced, *plan.pending)])
    if plan.previous and plan.added:
        rejections.clear_rejections(connection, user.id)
    optional = {
        "doubtful_samples": [sample.row.id for sample in plan.pending],
        "possible_duplicates": plan.duplicate_ids,
        "different_hand": DIFFERENT_WRITER in plan.warnings,
        "new_style": request.new_style,
    }
    details: dict[str, object] = {"mode": request.mode, "samples": [sample.row.id for sample in plan.added]}
    details |= {name: value for name, value in optional.items() if value}
    audit.record_event(connection, service.keyring, actor, "enroll", user, model=user.model, details=details)
    return user
