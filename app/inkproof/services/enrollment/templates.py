"""Fits, saves and loads users' templates, and refits them when a sample or the model changes."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace

from sqlalchemy import Connection

from inkproof.db.errors import ConcurrentChangeError
from inkproof.db.ids import generate_id, get_current_time
from inkproof.db.repositories import audit, retention, samples, users
from inkproof.db.repositories.samples import InactiveSampleRow, SampleRow
from inkproof.db.repositories.users import UserRow, UserTemplate
from inkproof.imaging.errors import InvalidImageError
from inkproof.inference.engine import Engine
from inkproof.inference.enrollment import MAX_SAMPLES
from inkproof.inference.extraction import ExtractedSignature
from inkproof.inference.features import Features
from inkproof.inference.matching import Matcher
from inkproof.services.container import EnrolledUser, ServiceContainer
from inkproof.services.errors import LastSampleError, UnreadableSampleError, retry_on_conflict
from inkproof.services.search.index import quantize_vector
from inkproof.services.verification.replay import save_former_samples


@dataclass(frozen=True)
class Reference:
    """A sample with its features under the model in use."""

    row: SampleRow
    features: Features


@dataclass(frozen=True)
class SampleChange:
    """The addition or deletion of one sample, with the refitted template."""

    user: UserRow
    template: UserTemplate
    sample: Reference
    is_addition: bool


def get_enrolled_user(service: ServiceContainer, user_id: str) -> EnrolledUser:
    """Return the user from the cache if possible. Call `lock_enrolled_user` in the transaction that acts on it."""
    enrolled = service.cache.get_user(user_id)
    if enrolled is None:
        enrolled = load_enrolled_user(service, user_id)
        service.cache.put_user(enrolled)
    return enrolled


def lock_enrolled_user(service: ServiceContainer, connection: Connection, enrolled: EnrolledUser) -> None:
    """Lock the user. If `enrolled` is stale, evict it and raise `ConcurrentChangeError`."""
    try:
        users.lock_user(connection, enrolled.user)
    except ConcurrentChangeError:
        service.cache.invalidate_user(enrolled.user.user_id)
        raise


@retry_on_conflict
def load_enrolled_user(service: ServiceContainer, user_id: str) -> EnrolledUser:
    """Read the user from the database, and refit them first if another model fitted them."""
    with service.database.begin_snapshot() as connection:
        user, cipher = service.require_user(connection, user_id)
        if user.model == service.engine.model_id:
            template, stability = users.read_template(connection, cipher, user.revision)
            return _build_enrolled_user(service, user, samples.read_features(connection, cipher), template, stability)
        rows = samples.read_samples(connection, cipher)
        set_aside = samples.read_inactive_samples(connection, cipher, samples.SET_ASIDE_STATUSES)
    references, set_aside = service.run_in_pool(reextract_features, service.engine, rows, set_aside)
    if not references:
        raise UnreadableSampleError(
            f"The model in use finds no usable signature in the stored samples of user {user.user_id!r}. "
            "Enroll the user again with mode=replace."
        )
    refit = replace(fit_template(service, user.user_id, references), set_aside=set_aside)
    with service.database.begin_write() as connection:
        user = save_template(service, connection, refit, user)
    features = {row.id: row.features for row in refit.samples}
    return _build_enrolled_user(service, user, features, refit.template, refit.stability)


def load_references(service: ServiceContainer, user_id: str) -> tuple[EnrolledUser, list[Reference]]:
    """Return the user and their samples with images, for a refit. Call this under `retry_on_conflict`."""
    enrolled = load_enrolled_user(service, user_id)
    with service.database.connect() as connection:
        rows = samples.read_samples(connection, enrolled.cipher)
    if [row.id for row in rows] != enrolled.sample_ids:
        raise ConcurrentChangeError
    return enrolled, list(map(Reference, rows, enrolled.template.samples, strict=True))


def create_reference(engine: Engine, signature: ExtractedSignature) -> Reference:
    time = get_current_time()
    row = SampleRow(generate_id(time), time, engine.model_id, signature.features.to_bytes(), signature.to_jpeg())
    return Reference(row, signature.features)


def fit_template(
    service: ServiceContainer, user_id: str, references: Sequence[Reference], matcher: Matcher | None = None
) -> UserTemplate:
    engine, features = service.engine, [reference.features for reference in references]
    template = service.run_in_pool(engine.fit_template, features, matcher)
    stability = service.run_in_pool(engine.assess_stability, template)
    return UserTemplate(
        user_id=user_id,
        model=engine.model_id,
        samples=[reference.row for reference in references],
        template=template.to_bytes(),
        stability=stability.model_dump_json().encode(),
        reliability=stability.reliability,
        predicted_eer=stability.predicted_eer,
        search_vector=quantize_vector(engine.compute_search_vector(features)),
    )


def save_template(
    service: ServiceContainer, connection: Connection, template: UserTemplate, previous: UserRow | None
) -> UserRow:
    user = users.save_user(connection, service.keyring, template, previous)
    service.cache.invalidate_user(user.user_id)
    return user


def prepare_removal(service: ServiceContainer, user_id: str, sample_id: str) -> SampleChange | None:
    """Refit the user without the active sample `sample_id`. Return None if they have no such sample."""
    enrolled, references = load_references(service, user_id)
    if sample_id not in enrolled.sample_ids:
        return None
    sample = references.pop(enrolled.sample_ids.index(sample_id))
    if not references:
        raise LastSampleError(user_id)
    return SampleChange(enrolled.user, fit_template(service, user_id, references), sample, is_addition=False)


def apply_sample_change(service: ServiceContainer, connection: Connection, actor: str, change: SampleChange) -> None:
    user, sample_id = save_template(service, connection, change.template, change.user), change.sample.row.id
    action = "enroll"
    details: dict[str, object] = {"mode": "add", "samples": [sample_id]}
    if not change.is_addition:
        retention.add_tombstones(connection, [sample_id])
        save_former_samples(service, connection, user, [change.sample.features])
        action, details = "delete_sample", {"sample": sample_id}
    audit.record_event(connection, service.keyring, actor, action, user, model=user.model, details=details)


def reextract_features(
    engine: Engine, rows: Sequence[SampleRow], set_aside: Sequence[InactiveSampleRow]
) -> tuple[list[Reference], list[InactiveSampleRow]]:
    """Read stored images with another model. Return the usable samples, and the images to set aside.

    An image with several signatures is split into samples. One that the last model could not read is tried again.
    """
    sources: list[SampleRow | InactiveSampleRow] = [*rows, *(row for row in set_aside if row.status == "unreadable")]
    extracted = [(row, signature) for row in sources for signature in _try_extract(engine, row.image)]
    signature_counts = Counter(row.id for row, _ in extracted)
    extracted.sort(key=lambda pair: signature_counts[pair[0].id] > 1)
    trusted_count = sum(count == 1 for count in signature_counts.values())
    signatures = engine.orient_samples([signature for _, signature in extracted]) if extracted else []

    references, used_ids = [], set()
    for index in _select_sample_indices(engine, signatures, trusted_count):
        source, signature = extracted[index][0], signatures[index]
        is_split = index >= trusted_count
        sample_id, image = (
            (generate_id(source.created_at), signature.to_jpeg()) if is_split else (source.id, source.image)
        )
        row = SampleRow(sample_id, source.created_at, engine.model_id, signature.features.to_bytes(), image)
        references.append(Reference(row, engine.load_features(row.features)))
        used_ids.add(source.id)
    inactive_rows = [row for row in set_aside if row.status == "split"] + [
        InactiveSampleRow(
            source.id, source.created_at, "split" if source.id in used_ids else "unreadable", source.image
        )
        for source in sources
        if source.id not in used_ids or signature_counts[source.id] > 1
    ]
    return sorted(references, key=lambda reference: reference.row.created_at), inactive_rows


def _try_extract(engine: Engine, image: bytes) -> list[ExtractedSignature]:
    try:
        return engine.extract_from_jpeg(image)
    except InvalidImageError:
        return []


def _select_sample_indices(engine: Engine, signatures: Sequence[ExtractedSignature], trusted_count: int) -> list[int]:
    """Signatures after the first `trusted_count` come from cards, which a witness or a clerk may have signed too."""
    features = [signature.features for signature in signatures]
    indices = list(range(trusted_count))
    if trusted_count < len(features):
        screening = engine.screen_samples(features, trusted_count)
        suspect_indices = {*screening.impostor_indices, *screening.pending_indices}
        if not trusted_count and 2 * len(suspect_indices) >= len(features):  # no writer has a majority
            return []
        for index in range(trusted_count, len(features)):
            selected = [features[other] for other in indices]
            if index not in suspect_indices and engine.find_copy(features[index], selected) is None:
                indices.append(index)
    return indices[:MAX_SAMPLES]


def _build_enrolled_user(
    service: ServiceContainer, user: UserRow, stored_features: dict[str, bytes], template: bytes, stability: bytes
) -> EnrolledUser:
    features = [service.engine.load_features(content) for content in stored_features.values()]
    fitted_template = service.engine.load_template(template, features)
    return EnrolledUser(user, user.create_cipher(service.keyring), list(stored_features), fitted_template, stability)
