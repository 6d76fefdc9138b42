"""Gives every document exactly one record: it recognizes repeats, stores evaluations, and records exceptions."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from decimal import Decimal
from typing import Any, get_args

from sqlalchemy import Connection

from inkproof.answers import AccountVerification, Queue, Reason, RepeatSource, Verification
from inkproof.db.errors import AmbiguousUserError, ConcurrentChangeError
from inkproof.db.ids import normalize_id
from inkproof.db.repositories import accounts, audit, installation, reviews, verifications
from inkproof.db.repositories.verifications import VerificationItem, VerificationRecord
from inkproof.exceptions import InkproofError
from inkproof.imaging.errors import InvalidImageError, NoSignatureError
from inkproof.services.container import ServiceContainer
from inkproof.services.enrollment import templates
from inkproof.services.errors import ConflictError, LockoutError, NotFoundError, RecordedError, retry_on_conflict
from inkproof.services.idempotency import IdempotencyGuard, hash_values
from inkproof.services.verification import checks, lockout, replay, state
from inkproof.services.verification.checks import Evaluation, SignatureCheck, Target, VerificationRequest
from inkproof.services.verification.replay import ProbeHistory

REJECTED_BY_REVIEWER = Reason(code="rejected_by_reviewer", message="A reviewer has rejected this document.")

_TARGET_ERRORS = (NotFoundError, ConflictError, AmbiguousUserError)


@dataclass(frozen=True)
class VerificationFlow[Response: (Verification, AccountVerification)]:
    """The steps that differ between the verification of a user and that of an account."""

    response_type: type[Response]
    load_target: Callable[[], Target]
    evaluate: Callable[[Target, Sequence[ProbeHistory]], Evaluation]  # runs in the pool
    build_response: Callable[[VerificationRecord], Response]


@retry_on_conflict
def run_verification[Response: (Verification, AccountVerification)](
    service: ServiceContainer, request: VerificationRequest, flow: VerificationFlow[Response]
) -> Response:
    """Return the result of a new or repeated request. Raise `RecordedError` for a document that gets no score."""
    target, target_error = Target(request.policy), None
    try:
        target = flow.load_target()
    except _TARGET_ERRORS as error:
        target_error = error
    guard = IdempotencyGuard(service, request.actor, request.idempotency_key, *request.idempotency_values)
    with service.database.connect() as connection:
        if response := guard.find_response(connection, flow.response_type):
            record = verifications.find_verification(connection, service.keyring, response.id)
            return _mark_repeat(response, record, "idempotency_key")
        previous = find_previous_record(service, connection, request, target)
        if previous and _is_repeat(previous, target, is_target_missing=target_error is not None):
            _check_threshold(previous, target)
            return _mark_repeat(flow.build_response(previous), previous, "document")
        histories = [
            replay.read_history(connection, signer, previous.id if previous else "") for signer in target.signers
        ]
    if target_error:
        raise _record_error(service, request, target, previous, target_error)
    try:
        evaluation = service.run_in_pool(flow.evaluate, target, histories)
    except InvalidImageError as error:
        raise _record_error(service, request, target, previous, error) from None
    if previous and not state.can_supersede(previous):
        detail = f"A reviewer has acted on this document as exception {previous.id}. Decide or overrule it there."
        raise RecordedError(ConflictError("already_decided", detail), previous.id, previous.status == "waiting", True)
    try:
        with service.database.begin_write(flush=service.settings.flush_verifications) as connection:
            store_evaluation(service, connection, target, evaluation, previous)
            owner = None if target.account else target.signers[0].user.id
            return guard.save_response(connection, flow.build_response(evaluation.record), owner)
    except LockoutError as error:
        raise _record_error(service, request, target, previous, error, list(evaluation.checks.values())) from None


def find_previous_record(
    service: ServiceContainer, connection: Connection, request: VerificationRequest, target: Target
) -> VerificationRecord | None:
    """Find the record of the same file, page, region, user, account, amount and external reference."""
    subject = target.signers[0].user.id if target.signers else None
    claim = request.normal_account_id, request.external_reference, request.user_id, subject
    records = verifications.find_by_document(connection, service.keyring, request.document_digest, *claim)
    if records:
        _lock_target(service, connection, target)  # a cached user may have been renamed or erased
    for record in records:
        amount = None if record.amount is None else Decimal(record.amount)
        if amount == request.amount and (
            request.account_id is not None or _has_same_user(record.primary_item, request, target)
        ):
            return record
    return None


def build_exception(
    service: ServiceContainer,
    request: VerificationRequest,
    target: Target,
    reason: Reason,
    needs_review: bool,
    signature_checks: Sequence[SignatureCheck] = (),
) -> Evaluation:
    """Return the record of a document with no score. Run this in the pool.

    `signature_checks` are those of a locked user. Their scores are withheld, and their probes are fingerprinted.
    """
    primary_item = checks.build_document_item(request, "reject", [reason], needs_review)
    primary_item.user_id = None if request.user_id is None else normalize_id(request.user_id)
    items, checks_by_id = [primary_item], {}
    if target.signers and target.account is None:
        primary_item.subject, primary_item.user_id = target.signers[0].user.id, target.signers[0].user.user_id
    for check in signature_checks:
        item = primary_item
        if target.account:
            item = checks.build_unchecked_item(check.probe, [reason])
            item.subject, item.user_id = check.signer.user.id, check.signer.user.user_id
            items.append(item)
        item.original, checks_by_id[item.id] = check.replay.original_id, check
        replay_reasons = [
            reason for reason in check.result.reasons if reason.code in ("seen_before", "copy_of_reference")
        ]
        primary_item.details.reasons += checks.convert_findings(replay_reasons)
        primary_item.details.page = check.probe.location.page
        primary_item.subject = primary_item.subject or item.subject
    record = replace(checks.build_record(request, target, items), error=reason.code)
    return checks.complete_evaluation(service, request.document, record, checks_by_id)


def store_evaluation(
    service: ServiceContainer,
    connection: Connection,
    target: Target,
    evaluation: Evaluation,
    previous: VerificationRecord | None = None,
) -> None:
    """Store the record with its fingerprints, images and audit events, and supersede `previous`."""
    record = evaluation.record
    _lock_target(service, connection, target)
    state.initialize_record(record, is_queue_enabled=service.settings.review_days > 0)
    if previous:
        _supersede_record(service, connection, previous.id, record.id)
    for item_id, check in evaluation.checks.items():
        # A client may act on `decision` while the review is open, so the probe counts as accepted from now on.
        is_accepted = record.decision == record.get_item(item_id).decision == "accept"
        if check.is_attributed and not record.error:
            # Without fingerprints, copies of one signature could offset any number of rejections.
            accepted_id = item_id if is_accepted and service.settings.remembered_probes else None
            lockout.count_attempts(
                service, connection, record.actor, check.signer.user, check.failed_probes, accepted_id
            )
        new_fingerprints = evaluation.fingerprints.get(item_id, [])
        replay.save_probe(service, connection, check.replay, item_id, new_fingerprints, is_accepted)
    record.repeat_key = _compute_repeat_key(service, connection, record)
    verifications.add_verification(connection, service.keyring, record)
    signers = {signer.user.id: signer.user for signer in target.signers}
    for item in record.items:
        user = signers.get(item.subject or "")
        if images := evaluation.images.get(item.id):
            reviews.add_images(connection, service.keyring, item.id, user, images)
            item.has_probe_image, item.has_page_image = images.probe is not None, images.page is not None
        if item.id == record.id or item.score is not None:
            action, details = _describe_creation(record, item, evaluation.checks)
            fields = {"id": item.id, "created_at": item.created_at, "user_id": item.user_id, "details": details}
            fields |= get_audit_fields(record, item)
            audit.record_event(
                connection, service.keyring, record.actor, action, user if item.user_id else None, **fields
            )


def get_audit_fields(record: VerificationRecord, item: VerificationItem) -> dict[str, Any]:
    """Return the fields that every audit event about `item` has."""
    return {
        "score": item.score,
        "threshold": item.threshold,
        "decision": item.decision,
        "model": item.model,
        "reference": record.reference,
    }


def _record_error(
    service: ServiceContainer,
    request: VerificationRequest,
    target: Target,
    previous: VerificationRecord | None,
    error: InkproofError,
    signature_checks: Sequence[SignatureCheck] = (),
) -> RecordedError:
    needs_review = request.queue_errors or target.policy.queue != "doubtful"
    if previous:
        is_unchanged = previous.error == error.code and previous.primary_item.details.needs_review >= needs_review
        if is_unchanged or not state.can_supersede(previous):
            return RecordedError(error, previous.id, previous.status == "waiting", is_repeat=True)
        needs_review |= previous.status == "waiting"  # a repeat never takes a document out of the queue
    reason = Reason(code=error.code, message=error.detail)
    if isinstance(error, InvalidImageError) and not isinstance(error, NoSignatureError):
        # Decoding it again for a page image would double the cost of a file past its limits.
        undecodable = replace(request, document=replace(request.document, content=b""))
        evaluation = build_exception(service, undecodable, target, reason, needs_review)
        evaluation.record.document_digest = request.document_digest
    else:
        evaluation = service.run_in_pool(
            build_exception, service, request, target, reason, needs_review, signature_checks
        )
    with service.database.begin_write(flush=service.settings.flush_verifications) as connection:
        store_evaluation(service, connection, target, evaluation, previous)
    return RecordedError(error, evaluation.record.id, evaluation.record.status == "waiting", is_repeat=False)


def _has_same_user(item: VerificationItem, request: VerificationRequest, target: Target) -> bool:
    if target.signers and item.subject:
        return item.subject == target.signers[0].user.id
    is_erased = item.subject is not None and item.current_user_id is None
    return not is_erased and normalize_id(item.user_id or "") == normalize_id(request.user_id or "")


def _is_repeat(previous: VerificationRecord, target: Target, is_target_missing: bool) -> bool:
    """An exception is evaluated again, and so is an automatic rejection once the samples, rule or policy differ."""
    if previous.error:
        return False
    if is_target_missing or not state.can_supersede(previous):
        return True
    queues = get_args(Queue)
    return previous.revisions == target.revisions and queues.index(target.policy.queue) <= queues.index(previous.queue)


def _check_threshold(previous: VerificationRecord, target: Target) -> None:
    """Refuse to repeat an acceptance to a request whose stricter threshold it does not meet."""
    scores = [item.score for item in previous.items if item.decision == "accept" and item.score is not None]
    if previous.decision == "accept" and previous.status != "decided" and min(scores) < target.policy.threshold:
        detail = (
            f"Verification {previous.id} accepted this document with the score {min(scores):.2f}, which is below the "
            f"threshold {target.policy.threshold:.2f} of this request. Overrule it if it should not stand."
        )
        raise RecordedError(ConflictError("already_decided", detail), previous.id, previous.status == "waiting", True)


def _mark_repeat[Response: (Verification, AccountVerification)](
    response: Response, record: VerificationRecord | None, source: RepeatSource
) -> Response:
    """Flag the first response as a repeat. It never accepts what a reviewer has since rejected or reopened."""
    response.repeat, response.repeat_by = True, source
    if record and record.status == "decided" and record.final_decision == "reject":
        response.decision, response.review = "reject", False
        response.reasons.append(REJECTED_BY_REVIEWER)
    elif record and any(item.called_forged_by for item in record.items):
        response.decision, response.review = "reject", True
        response.reasons.append(REJECTED_BY_REVIEWER)
    return response


def _lock_target(service: ServiceContainer, connection: Connection, target: Target) -> None:
    if target.account:
        accounts.lock_account(connection, target.account)
    for signer in sorted(target.signers, key=lambda signer: signer.user.id):  # one order, so no deadlock
        templates.lock_enrolled_user(service, connection, signer)


def _supersede_record(service: ServiceContainer, connection: Connection, record_id: str, successor_id: str) -> None:
    record = verifications.find_verification(connection, service.keyring, record_id, for_update=True)
    if record is None or not state.can_supersede(record):
        raise ConcurrentChangeError
    state.supersede_record(record, successor_id)
    verifications.update_verification(connection, service.keyring, record)


def _compute_repeat_key(service: ServiceContainer, connection: Connection, record: VerificationRecord) -> str:
    """Return a keyed digest of the values that `find_previous_record` compares."""
    item = record.primary_item
    claim = [record.account_id] if record.account_id is not None else [item.subject, item.subject or item.user_id]
    amount = record.amount and str(Decimal(record.amount).as_integer_ratio())
    reference = normalize_id(record.reference) if record.reference else None
    digest = hash_values(record.document_digest, claim, amount, reference)
    return installation.load_cipher(connection, service.keyring).compute_digest(digest)


def _describe_creation(
    record: VerificationRecord, item: VerificationItem, signature_checks: Mapping[str, SignatureCheck]
) -> tuple[str, dict[str, object]]:
    """Return the action and the details of the audit event that has the item's id."""
    details: dict[str, object] = {"review": item.details.needs_review, "reasons": item.reason_codes}
    optional = {"operating_point": item.operating_point, "account_id": record.account_id}
    if item.kind == "signature":
        optional["seen_in"] = signature_checks[item.id].replay.replayed_item_id
    else:
        optional["amount"] = record.amount
    details |= {name: value for name, value in optional.items() if value}
    if record.error or record.mandate is None or item.kind == "signature":
        return "record_exception" if record.error else "verify", details
    rule, signers = record.mandate.rule, record.mandate.signers
    item_ids = {check.signer.user.id: item_id for item_id, check in signature_checks.items()}
    return "verify_account", details | {
        "review": any(other.details.needs_review for other in record.items),
        "verifications": list(signature_checks),
        "needed": rule.signatures if rule else 0,
        "required": [item_ids.get(signers[index].owner or "", "missing") for index in rule.required] if rule else [],
    }
