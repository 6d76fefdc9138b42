"""Verifies documents against single users, and records the exceptions that clients report."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace
from functools import cache

from inkproof.answers import Comparison, FinalOutcome, PictureWarning, Queue, Reason, Verification
from inkproof.db.errors import AmbiguousUserError
from inkproof.db.repositories import accounts, audit, users, verifications
from inkproof.db.repositories.verifications import VerificationRecord
from inkproof.exceptions import InkproofError
from inkproof.imaging.errors import NoSignatureError
from inkproof.inference.decision import BestMatch, Policy, is_signing_attempt, select_policy
from inkproof.inference.documents import extract_signatures
from inkproof.inference.extraction import ExtractedSignature
from inkproof.inference.verification import match_document
from inkproof.services.accounts.rules import build_mandate
from inkproof.services.audit import record_image_view
from inkproof.services.container import EnrolledUser, ServiceContainer
from inkproof.services.enrollment import templates
from inkproof.services.errors import UnknownUserError, UnreadableSampleError, retry_on_conflict
from inkproof.services.idempotency import IdempotencyGuard
from inkproof.services.verification import checks, recording, replay
from inkproof.services.verification.checks import Evaluation, SignatureCheck, Target, VerificationRequest
from inkproof.services.verification.outcomes import describe_outcome
from inkproof.services.verification.replay import ProbeHistory


def resolve_policy(service: ServiceContainer, operating_point: str | None = None, queue: Queue | None = None) -> Policy:
    """Return the installation's policy, tightened by the request's `operating_point` and `queue`."""
    policy = select_policy(service.engine.calibration, service.settings.operating_point, operating_point)
    return policy.widen_queue(service.settings.review_queue).widen_queue(queue)


def verify_document(service: ServiceContainer, request: VerificationRequest, explain: bool = False) -> Verification:
    user_id, document = str(request.user_id), request.document
    get_signatures = cache(lambda: extract_signatures(service.engine, document, include_low_confidence=True))
    last_check: SignatureCheck | None = None

    def load_target() -> Target:
        return Target(request.policy, [templates.get_enrolled_user(service, user_id)])

    def evaluate_document(target: Target, histories: Sequence[ProbeHistory]) -> Evaluation:
        nonlocal last_check
        match, veto = _select_match(service, request, get_signatures(), target.signers[0])
        result = replay.detect_replay(service, histories[0], match.comparison.probe.features)
        last_check = SignatureCheck(
            match, target.policy, result, veto=veto, is_sampled=checks.draw_review_sample(service)
        )
        item = checks.build_signature_item(service, document, last_check)
        record = checks.build_record(request, target, [item])
        return checks.complete_evaluation(service, document, record, {item.id: last_check})

    flow = recording.VerificationFlow(Verification, load_target, evaluate_document, _build_response)
    response = recording.run_verification(service, request, flow)
    if explain:  # added afterwards, so that no image is stored with an idempotent response
        if last_check:
            signer, match = last_check.signer, last_check.match
        else:
            signer = templates.load_enrolled_user(service, response.user_id)
            match, _ = service.run_in_pool(lambda: _select_match(service, request, get_signatures(), signer))
        render_evidence = service.engine.explain_comparison
        response.evidence = service.run_in_pool(render_evidence, signer.template, match.comparison, signer.sample_ids)
        record_image_view(service, request.actor, response.user_id, "evidence", verification=response.id)
    return response


def verify_documents(
    service: ServiceContainer, requests: Sequence[VerificationRequest], review_similar_ids: bool = False
) -> list[Verification | InkproofError]:
    """Verify a batch. A result warns if its id with leading zeros, which spreadsheets drop, is another user's."""
    with service.database.connect() as connection:
        padded_ids = users.find_zero_padded_ids(connection, (str(request.user_id) for request in requests))

    def verify_request(request: VerificationRequest) -> Verification | InkproofError:
        similar_ids = padded_ids.get(str(request.user_id))
        if similar_ids and review_similar_ids:
            request = replace(request, policy=request.policy.widen_queue("all"))
        try:
            response = verify_document(service, request)
        except InkproofError as error:
            # The traceback would keep the decoded image in memory until the batch ends.
            error.__context__ = None
            return error.with_traceback(None)
        if similar_ids:
            message = (
                f"This was checked against the user {response.user_id}, but {' and '.join(sorted(similar_ids))} is "
                "enrolled too. If a spreadsheet dropped the id's leading zeros, import that column as text."
            )
            response.warnings.append(PictureWarning(code="similar_id", message=message))
        return response

    # One thread more than the pool has, so that the pool stays busy while a result is being written.
    with ThreadPoolExecutor(service.threads + 1) as executor:
        return list(executor.map(verify_request, requests))


@retry_on_conflict
def report_exception(service: ServiceContainer, request: VerificationRequest, reason: Reason) -> FinalOutcome:
    """Queue a document that the client cannot submit for verification. `request.document` may be empty."""
    guard = IdempotencyGuard(
        service,
        request.actor,
        request.idempotency_key,
        "exception",
        reason.model_dump(),
        request.user_id,
        *request.idempotency_values,
    )
    # Two items without an image differ only in the client's description, so that is part of their identity.
    identified = replace(request, discriminator=f"{reason.code}: {reason.message}")
    target = _load_reported_target(service, request)
    with service.database.connect() as connection:
        stored = guard.find_response(connection, FinalOutcome)
        if stored and (record := verifications.find_verification(connection, service.keyring, stored.id)):
            return describe_outcome(service, record).model_copy(update={"repeat": True, "repeat_by": "idempotency_key"})
        if record := recording.find_previous_record(service, connection, identified, target):
            return describe_outcome(service, record).model_copy(update={"repeat": True, "repeat_by": "document"})
    evaluation = service.run_in_pool(recording.build_exception, service, identified, target, reason, True)
    with service.database.begin_write() as connection:
        recording.store_evaluation(service, connection, target, evaluation)
        record = verifications.load_verifications(connection, service.keyring, [evaluation.record.id])[
            evaluation.record.id
        ]
        response = describe_outcome(service, record)
        return response if stored else guard.save_response(connection, response)


def record_comparison(service: ServiceContainer, actor: str, comparison: Comparison) -> None:
    fields = comparison.model_dump(include={"id", "created_at", "score", "threshold", "decision", "model", "reference"})
    details = comparison.model_dump(include={"operating_point", "review"})
    details["reasons"] = [reason.code for reason in comparison.reasons]
    with service.database.begin_write(flush=service.settings.flush_verifications) as connection:
        audit.record_event(connection, service.keyring, actor, "compare", None, details=details, **fields)


def _load_reported_target(service: ServiceContainer, request: VerificationRequest) -> Target:
    """Return the account and its rule, or else the user, as far as they exist."""
    if request.account_id:
        with service.database.begin_snapshot() as connection:
            account = accounts.find_account(connection, request.account_id)
        if account and request.amount is not None:
            return Target(request.policy, account=account, mandate=build_mandate(account, request.amount))
    elif request.user_id:
        with suppress(UnknownUserError, UnreadableSampleError, AmbiguousUserError):
            return Target(request.policy, [templates.get_enrolled_user(service, request.user_id)])
    return Target(request.policy)


def _select_match(
    service: ServiceContainer,
    request: VerificationRequest,
    signatures: Sequence[ExtractedSignature],
    signer: EnrolledUser,
) -> tuple[BestMatch, Reason | None]:
    """Return the signature to decide, and a veto if it may be an endorsement on the back of a cheque."""

    def match_signatures(candidates: Sequence[ExtractedSignature]) -> BestMatch:
        return match_document(service.engine, request.document, candidates, signer.template, request.policy)

    front_signatures = [signature for signature in signatures if signature.location.page == 1]
    if (
        request.document.page
        or len(front_signatures) == len(signatures)
        or checks.inspect_pages(request.document) != (2, True)
    ):
        return match_signatures(signatures), None
    with suppress(NoSignatureError):
        front_match = match_signatures(front_signatures)
        if is_signing_attempt(front_match.comparison, request.policy):
            return front_match, None
    return match_signatures(signatures), checks.POSSIBLE_ENDORSEMENT


def _build_response(record: VerificationRecord) -> Verification:
    item = record.primary_item
    fields = {
        "user_id": item.current_user_id or item.user_id,
        "score": item.score,
        "threshold": item.threshold,
        "operating_point": item.operating_point,
        "model": item.model,
        "review": item.details.needs_review,
        "reasons": checks.get_reasons(item),
        "warnings": checks.get_warnings(item),
    }
    fields |= item.details.model_dump(include={"page", "region", "rotation", "reliability", "channels"})
    return Verification.model_validate(
        fields
        | {"id": record.id, "created_at": record.created_at, "reference": record.reference, "decision": record.decision}
    )
