"""Verdicts, corrections, overrules and escalations, with their effects on samples, lockouts and fingerprints."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Literal

from sqlalchemy import Connection

from inkproof.answers import Action, AuditEvent, Verdict
from inkproof.db.errors import ConcurrentChangeError
from inkproof.db.repositories import audit, fingerprints, reviews, users, verifications
from inkproof.db.repositories.users import UserRow
from inkproof.db.repositories.verifications import VerificationItem, VerificationRecord
from inkproof.exceptions import InvalidInputError
from inkproof.imaging.errors import InvalidImageError
from inkproof.inference.decision import COPY_OF_REFERENCE, PARTIAL_SIGNATURE
from inkproof.inference.enrollment import check_sample_count
from inkproof.inference.extraction import ExtractedSignature
from inkproof.inference.verification import compare_stored_probe
from inkproof.services.audit import describe_event
from inkproof.services.container import EnrolledUser, ServiceContainer
from inkproof.services.enrollment import templates
from inkproof.services.enrollment.templates import SampleChange
from inkproof.services.errors import (
    ConflictError,
    ForbiddenError,
    NotFoundError,
    UnknownVerificationError,
    UnreadableSampleError,
    retry_on_conflict,
)
from inkproof.services.installation import Storage
from inkproof.services.reviews import queue
from inkproof.services.reviews.queue import Reviewer
from inkproof.services.verification import lockout, replay, state
from inkproof.services.verification.recording import get_audit_fields
from inkproof.services.verification.replay import ReplayResult

Operation = Literal["verdict", "correction", "overrule"]

_OMIT_ADD_SAMPLE = "Give the verdict without add_sample."


@dataclass(frozen=True)
class VerdictRequest:
    operation: Operation
    item_id: str
    verdict: Verdict
    note: str = ""
    add_sample: bool = False
    signers: Sequence[str] | None = None  # the user ids that a verdict on an account's document vouches for
    accept_copy: bool = False

    @property
    def is_accepting(self) -> bool:
        return self.verdict in state.ACCEPTING_VERDICTS


@retry_on_conflict
def submit_verdict(service: ServiceContainer, reviewer: Reviewer, request: VerdictRequest) -> AuditEvent:
    """Apply a verdict, a correction or an overrule, and return its audit event."""
    if request.add_sample and not request.is_accepting:
        raise InvalidInputError("invalid_field", "add_sample: It needs the verdict `genuine` or `cured`.")
    guard = reviewer.create_guard(service, request)
    with service.database.begin_snapshot() as connection:
        if response := guard.find_response(connection, AuditEvent):
            return response
        snapshot = verifications.find_verification(connection, service.keyring, request.item_id)
    snapshot, item = check_operation(service, reviewer, request.operation, snapshot, request.item_id, request.verdict)
    # Refitting is slow, so it precedes the transaction.
    sample_changes = _prepare_sample_changes(service, request, snapshot, item)
    legacy_probe = _fingerprint_legacy_probe(service, request, snapshot, item)

    with service.database.begin_write() as connection:
        record, owners = _lock_record(service, connection, snapshot)
        if response := guard.find_response(connection, AuditEvent):
            return response
        record, item = check_operation(service, reviewer, request.operation, record, request.item_id, request.verdict)
        if [other.added_sample for other in record.items] != [other.added_sample for other in snapshot.items]:
            raise ConcurrentChangeError
        was_accepted = record.final_decision == "accept"
        action = _apply_transition(service, connection, reviewer, request, record, item)
        if legacy_probe:
            result, new_fingerprint = legacy_probe
            replay.save_probe(service, connection, result, item.id, [new_fingerprint], is_accepted=False)
            item.original = result.original_id
        if record.final_decision == "accept":
            _mark_signatures_accepted(connection, record, allow_copies=request.accept_copy or was_accepted)
        details = _describe_verdict(request, item, sample_changes)
        event = _record_step(service, connection, reviewer, action, record, item, owners, request.note, details)
        for item_id, change in sample_changes.items():
            templates.apply_sample_change(service, connection, reviewer.name, change)
            record.get_item(item_id).added_sample = change.sample.row.id if change.is_addition else None
        for affected in _list_affected_items(request, record, item):
            if affected.user_id and (user := owners.get(affected.subject or "")):
                lockout.apply_verdict(service, connection, reviewer.name, user, affected.id, request.is_accepting)
        verifications.update_verification(connection, service.keyring, record)
        is_final = not service.settings.correction_period
        if is_final:
            queue.delete_closed_images(service, connection)
        guard.save_response(connection, event, item.subject if item.subject in owners else None)
    if is_final or sample_changes:
        service.database.purge_deleted_pages()
    return event


@retry_on_conflict
def escalate_review(storage: Storage, reviewer: Reviewer, review_id: str, note: str) -> AuditEvent:
    guard = reviewer.create_guard(storage, "escalate", review_id, note)
    with storage.database.begin_write() as connection:
        record, owners = verifications.find_verification(connection, storage.keyring, review_id), dict[str, UserRow]()
        if record:
            record, owners = _lock_record(storage, connection, record)
        if response := guard.find_response(connection, AuditEvent):
            return response
        record, item = queue.require_open_item(record, review_id)
        reviewer.check_access(item)
        state.escalate_item(record, item, reviewer.name)
        verifications.update_verification(connection, storage.keyring, record)
        event = _record_step(storage, connection, reviewer, "escalate", record, item, owners, note, {})
        return guard.save_response(connection, event, item.subject if item.subject in owners else None)


def check_operation(
    storage: Storage,
    reviewer: Reviewer,
    operation: Operation,
    record: VerificationRecord | None,
    item_id: str,
    verdict: Verdict | None = None,
) -> tuple[VerificationRecord, VerificationItem]:
    """Return the record and the item that `operation` changes. Raise if `reviewer` may not perform it now."""
    if operation == "overrule":
        if record is None:
            raise UnknownVerificationError(item_id)
        _check_overrule(reviewer, record, verdict)
        return record, record.primary_item
    item = record.get_item(item_id) if record else None
    is_proposer = item is not None and item.called_forged_by == reviewer.name
    if operation == "verdict" or is_proposer:
        record, item = queue.require_open_item(record, item_id)
        reviewer.check_access(item)
        return record, item
    if not (record and item and item.state == "decided"):
        raise NotFoundError("unknown_review", f"Review {item_id!r} has no verdict to correct.")
    if item.decided_by != reviewer.name and not reviewer.is_admin:
        raise ForbiddenError(f"The key {item.decided_by!r} decided this. Only that key, or an admin, may correct it.")
    if state.get_correction_deadline(record, item, storage.settings.correction_period) is None:
        raise ConflictError(
            "correction_too_late",
            f"A verdict can be corrected for {storage.settings.correction_minutes:g} minutes, unless the document was "
            "overruled. Overrule the outcome instead.",
        )
    return record, item


def _check_overrule(reviewer: Reviewer, record: VerificationRecord, verdict: Verdict | None) -> None:
    if record.superseded_by:
        detail = f"The document was evaluated again as verification {record.superseded_by}. Overrule that one."
        raise ConflictError("verification_superseded", detail)
    for item in record.items:
        reviewer.check_access(item)
        is_revoking_forgery = item.verdict == "forged" and verdict != "forged" and item.decided_by != reviewer.name
        if is_revoking_forgery and not reviewer.is_admin:
            raise ForbiddenError(
                f"The key {item.decided_by!r} judged this forged. Only it, or an admin, may overrule that."
            )


def _lock_record(
    storage: Storage, connection: Connection, snapshot: VerificationRecord
) -> tuple[VerificationRecord | None, dict[str, UserRow]]:
    """Lock the record's users and then the record, in the order that an erasure does. Return both as they are now."""
    owners = users.get_users_by_internal_id(connection, snapshot.subjects, for_update=True)
    return verifications.find_verification(connection, storage.keyring, snapshot.id, for_update=True), owners


def _apply_transition(
    storage: Storage,
    connection: Connection,
    reviewer: Reviewer,
    request: VerdictRequest,
    record: VerificationRecord,
    item: VerificationItem,
) -> Action:
    """Move the record to its next state, and return the audit action of that step."""
    signers = _resolve_signers(connection, request, record, item)
    if request.verdict == "forged" and storage.settings.forged_needs_second_key:
        if item.called_forged_by == reviewer.name:
            raise ConflictError(
                "second_key_required",
                f"The key {reviewer.name!r} has already judged this forged. Someone with another key must agree.",
            )
        if item.called_forged_by is None:
            state.propose_forgery(record, item, reviewer.name)
            return "propose_verdict"
    if request.operation != "overrule":
        action: Action = "correct_verdict" if item.state == "decided" else "review"
        state.decide_item(record, item, reviewer.name, request.verdict, signers)
        return action
    state.overrule_record(record, reviewer.name, request.verdict, signers)
    if request.is_accepting and record.final_decision != "accept":
        raise ConflictError(
            "rule_not_met",
            "The signers on this document do not meet a rule of a known account. Name in `signers` all who have "
            "signed or confirmed it, or send the document again with the right account and amount.",
        )
    return "overrule"


def _resolve_signers(
    connection: Connection, request: VerdictRequest, record: VerificationRecord, item: VerificationItem
) -> list[str] | None:
    """Return the internal ids of `request.signers`, who must have been signers of the account at the time."""
    if not request.signers:
        return None
    if not (request.is_accepting and record.mandate and item is record.primary_item):
        raise InvalidInputError("invalid_field", "signers: It needs `genuine` or `cured` on an account's document.")
    internal_ids = set()
    for user_id in request.signers:
        user = users.find_user(connection, user_id)
        if user is None or user.id not in [signer.owner for signer in record.mandate.signers]:
            raise InvalidInputError("unknown_signer", f"signers: {user_id!r} was no signer of the account at the time.")
        internal_ids.add(user.id)
    return sorted(internal_ids)


def _mark_signatures_accepted(connection: Connection, record: VerificationRecord, allow_copies: bool) -> None:
    """Record that the counted signatures are accepted. Raise if one was already accepted on another document."""
    signers = state.get_accepted_signers(record)
    for item in record.items:
        if item.subject is None or item.subject not in signers:
            continue
        original_id = item.original or item.id
        accepting_id = fingerprints.get_accepting_item(connection, item.subject, original_id)
        if accepting_id not in (None, item.id) and not allow_copies:
            raise ConflictError(
                "already_accepted",
                f"The signature of {item.user_id!r} was already accepted in verification {accepting_id}. To accept "
                "this document too, for example because the signature is a stamp, send `accept_copy`.",
            )
        fingerprints.mark_accepted(connection, item.subject, original_id, item.id)


def _list_affected_items(
    request: VerdictRequest, record: VerificationRecord, item: VerificationItem
) -> list[VerificationItem]:
    """A refusal of the whole document also withdraws what accepting verdicts on its signatures caused."""
    return record.items if item is record.primary_item and not request.is_accepting else [item]


def _prepare_sample_changes(
    service: ServiceContainer, request: VerdictRequest, record: VerificationRecord, item: VerificationItem
) -> dict[str, SampleChange]:
    """Return, by item id, the sample that `add_sample` adds, or those that a refusing verdict deletes again."""
    if request.add_sample:
        change = _prepare_addition(service, item)
        return {item.id: change} if change else {}
    changes = {
        affected.id: templates.prepare_removal(service, affected.current_user_id, affected.added_sample)
        for affected in _list_affected_items(request, record, item)
        if affected.added_sample and affected.current_user_id and not request.is_accepting
    }
    return {item_id: change for item_id, change in changes.items() if change}


def _prepare_addition(service: ServiceContainer, item: VerificationItem) -> SampleChange | None:
    if not (item.current_user_id and item.has_probe_image):
        raise InvalidInputError("no_picture", f"No signature image of this item is stored. {_OMIT_ADD_SAMPLE}")
    enrolled, references = templates.load_references(service, item.current_user_id)
    if enrolled.user.id != item.subject:
        raise ConcurrentChangeError
    if item.added_sample in enrolled.sample_ids:
        return None
    check_sample_count(len(references) + 1)
    if PARTIAL_SIGNATURE.code in item.reason_codes:
        raise InvalidInputError(PARTIAL_SIGNATURE.code, f"A partial signature cannot be a sample. {_OMIT_ADD_SAMPLE}")
    probe = _extract_probe(service, enrolled, item)
    if service.run_in_pool(service.engine.find_copy, probe.features, enrolled.template.samples) is not None:
        detail = f"This signature is already one of the user's samples. {_OMIT_ADD_SAMPLE}"
        raise InvalidInputError(COPY_OF_REFERENCE.code, detail)
    sample = templates.create_reference(service.engine, probe)
    template = templates.fit_template(service, enrolled.user.user_id, [*references, sample])
    return SampleChange(enrolled.user, template, sample, is_addition=True)


def _fingerprint_legacy_probe(
    service: ServiceContainer, request: VerdictRequest, record: VerificationRecord, item: VerificationItem
) -> tuple[ReplayResult, bytes] | None:
    """Releases before 0.3 fingerprinted no probe of a rejected document, so use its stored image."""
    is_candidate = record.document_digest is None and request.is_accepting and item.has_probe_image
    if is_candidate and item.current_user_id and COPY_OF_REFERENCE.code not in item.reason_codes:
        with suppress(InvalidImageError, UnreadableSampleError):
            enrolled = templates.load_enrolled_user(service, item.current_user_id)
            with service.database.connect() as connection:
                history = replay.read_history(connection, enrolled)
            features = _extract_probe(service, enrolled, item).features
            result = service.run_in_pool(replay.detect_replay, service, history, features)
            return result, service.engine.create_fingerprint(features)
    return None


def _extract_probe(service: ServiceContainer, enrolled: EnrolledUser, item: VerificationItem) -> ExtractedSignature:
    with service.database.connect() as connection:
        image = reviews.read_image(connection, service.keyring, item.id, "probe") or b""
    return service.run_in_pool(compare_stored_probe, service.engine, enrolled.template, image).probe


def _describe_verdict(
    request: VerdictRequest, item: VerificationItem, sample_changes: Mapping[str, SampleChange]
) -> dict[str, object]:
    details: dict[str, object] = {"verdict": request.verdict}
    if change := sample_changes.get(item.id):
        details["added_sample" if change.is_addition else "removed_sample"] = change.sample.row.id
    optional = {"signers": list(request.signers or []), "accept_copy": request.accept_copy}
    return details | {name: value for name, value in optional.items() if value}


def _record_step(
    storage: Storage,
    connection: Connection,
    reviewer: Reviewer,
    action: Action,
    record: VerificationRecord,
    item: VerificationItem,
    owners: Mapping[str, UserRow],
    note: str,
    details: dict[str, object],
) -> AuditEvent:
    user = owners.get(item.subject or "") if item.user_id else None
    fields = get_audit_fields(record, item) | {"verification": item.id, "note": note, "details": details}
    fields |= {"user_id": item.user_id, "subject": item.subject if item.user_id else None}
    return describe_event(audit.record_event(connection, storage.keyring, reviewer.name, action, user, **fields))
