"""Verifies a document against an account's signing rule."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from decimal import Decimal
from functools import cache

from inkproof.answers import AccountSignature, AccountVerification, Reason
from inkproof.db.errors import ConcurrentChangeError
from inkproof.db.repositories.accounts import RuleRecord, SignerRow
from inkproof.db.repositories.verifications import Mandate, VerificationItem, VerificationRecord
from inkproof.imaging.errors import NoSignatureError
from inkproof.inference.decision import Policy, is_accepted_alone, select_policy
from inkproof.inference.documents import (
    MAX_MULTI_USER_SIGNATURES,
    Document,
    collect_warnings,
    compare_signatures,
    extract_signatures,
)
from inkproof.inference.engine import ComparisonResult
from inkproof.inference.extraction import ExtractedSignature
from inkproof.services.accounts.rules import (
    Role,
    attribute_signatures,
    build_mandate,
    describe_rule,
    get_rule_violations,
)
from inkproof.services.accounts.service import require_account
from inkproof.services.container import EnrolledUser, ServiceContainer
from inkproof.services.enrollment import templates
from inkproof.services.errors import ConflictError, UnknownUserError
from inkproof.services.search.duplicates import find_duplicate_pairs
from inkproof.services.verification import checks, recording, replay
from inkproof.services.verification.checks import Evaluation, SignatureCheck, Target, VerificationRequest
from inkproof.services.verification.replay import ProbeHistory

NOT_A_SIGNER = Reason(code="not_a_signer", message="This signature is not like that of any of the account's signers.")
REPEATED_SIGNER = Reason(code="repeated_signer", message="This signer has signed more than once, and counts once.")
OTHER_PAGE = Reason(code="other_page", message="The signatures for one rule must be on one page. This is on another.")
BACK_OF_CHEQUE = Reason(code="back_of_cheque", message="A signature on the back of a cheque never counts.")
SIGNATURE_NEEDS_REVIEW = Reason(code="signature_needs_review", message="One or more of the signatures need a review.")
RULE_REQUIRES_REVIEW = Reason(
    code="rule_requires_review", message="The account's rule for this amount requires a review."
)
UNVERIFIED_SIGNATURE = Reason(
    code="unverified_signature",
    message="The rule is met, but the page also has a signature that is not accepted and may be a co-signer's forged.",
)
_ROLE_REASONS: dict[Role, list[Reason]] = {
    "attributed": [],
    "repeated": [REPEATED_SIGNER],
    "nearest": [NOT_A_SIGNER],
    "unattributed": [NOT_A_SIGNER],
    "other_page": [OTHER_PAGE],
}

type Comparisons = Mapping[ExtractedSignature, Mapping[str, ComparisonResult]]  # by the signer's internal id


def verify_for_account(service: ServiceContainer, request: VerificationRequest) -> AccountVerification:
    get_signatures = cache(
        lambda: extract_signatures(service.engine, request.document, True, MAX_MULTI_USER_SIGNATURES)
    )

    def load_target() -> Target:
        with service.database.begin_snapshot() as connection:
            account = require_account(connection, str(request.account_id))
        mandate = build_mandate(account, request.amount or Decimal())
        signers = [_load_signer(service, signer) for signer in account.signers if signer.owner]
        return Target(_tighten_policy(service, request.policy, mandate.rule), signers, account, mandate)

    def evaluate_document(target: Target, histories: Sequence[ProbeHistory]) -> Evaluation:
        return _evaluate_document(service, request, target, histories, get_signatures())

    flow = recording.VerificationFlow(AccountVerification, load_target, evaluate_document, _build_response)
    return recording.run_verification(service, request, flow)


def _load_signer(service: ServiceContainer, signer: SignerRow) -> EnrolledUser:
    try:
        enrolled = templates.get_enrolled_user(service, signer.user_id)
    except UnknownUserError:
        raise ConcurrentChangeError from None
    if enrolled.user.id != signer.owner:  # another user has or had that id
        service.cache.invalidate_user(signer.user_id)
        raise ConcurrentChangeError
    return enrolled


def _tighten_policy(service: ServiceContainer, policy: Policy, rule: RuleRecord | None) -> Policy:
    if rule is None:
        return policy
    policy = policy.widen_queue("all" if rule.review else None)
    if rule.operating_point is None:
        return policy
    calibration = service.engine.calibration
    if rule.operating_point not in calibration.operating_points:
        raise ConflictError(
            "invalid_rules", f"The present model has no operating point {rule.operating_point!r}. Change the rule."
        )
    rule_policy = select_policy(calibration, rule.operating_point).widen_queue(policy.queue)
    return max(policy, rule_policy, key=lambda candidate: candidate.threshold)


def _evaluate_document(
    service: ServiceContainer,
    request: VerificationRequest,
    target: Target,
    histories: Sequence[ProbeHistory],
    signatures: Sequence[ExtractedSignature],
) -> Evaluation:
    document, policy = request.document, target.policy
    mandate = target.mandate or Mandate(signers=[], rule=None)
    back_signatures, is_page_two_suspect = _find_back_signatures(document, signatures)
    comparisons = _compare_with_signers(service, document, target, signatures, back_signatures)
    roles: dict[ExtractedSignature, Role] = dict.fromkeys(comparisons, "unattributed")
    signature_checks: dict[ExtractedSignature, SignatureCheck] = {}
    if target.signers:
        pages = [signature.location.page for signature in comparisons]
        penalty = service.engine.compute_attempt_penalty
        attributions = attribute_signatures(list(comparisons.values()), pages, mandate, policy, penalty)
        histories_by_id = {history.signer.user.id: history for history in histories}
        for signature, attribution in zip(comparisons, attributions, strict=True):
            roles[signature] = attribution.role
            if match := attribution.match:
                result = replay.detect_replay(
                    service, histories_by_id[attribution.signer], match.comparison.probe.features
                )
                signature_checks[signature] = SignatureCheck(match, policy, result, attribution.role == "attributed")

    accepted = [
        check for check in signature_checks.values() if check.is_attributed and check.result.decision == "accept"
    ]
    violations = get_rule_violations(mandate, {check.signer.user.id for check in accepted})
    signature_checks = _finalize_checks(service, signature_checks, is_rule_met=not violations)
    vetoes = _find_same_person(
        service, target, [comparisons[signature] for signature in roles if roles[signature] != "other_page"]
    )
    if is_page_two_suspect and any(check.probe.location.page == 2 for check in signature_checks.values()):
        vetoes.append(checks.POSSIBLE_ENDORSEMENT)

    items, checks_by_id = [], {}
    for signature in signatures:
        if check := signature_checks.get(signature):
            items.append(checks.build_signature_item(service, document, check, _ROLE_REASONS[roles[signature]]))
            checks_by_id[items[-1].id] = check
        elif signature in roles or signature in back_signatures:
            reasons = _ROLE_REASONS[roles[signature]] if signature in roles else [BACK_OF_CHEQUE]
            items.append(checks.build_unchecked_item(signature, reasons))
    # A forgery of an absent co-signer need not resemble anyone, so any other signature on the page is suspect.
    unaccepted_count = sum(role in ("attributed", "nearest", "unattributed") for role in roles.values()) - len(accepted)
    has_suspect = not violations and unaccepted_count > 0 and len(accepted) < len(mandate.signers)
    primary_item = _build_primary_item(service, request, target, items, violations, vetoes, has_suspect)
    warnings = [warning for signature in comparisons for warning in collect_warnings(document, signature)]
    primary_item.details.warnings = checks.convert_findings(warnings)
    record = checks.build_record(request, target, [primary_item, *items])
    return checks.complete_evaluation(service, document, record, checks_by_id)


def _find_back_signatures(
    document: Document, signatures: Sequence[ExtractedSignature]
) -> tuple[list[ExtractedSignature], bool]:
    """Return the signatures on the back of a cheque, and whether page 2 may be a back on a larger scan."""
    later_signatures = [signature for signature in signatures if signature.location.page > 1]
    if not later_signatures:
        return [], False
    page_count, is_cheque = checks.inspect_pages(document)
    if is_cheque and (page_count == 2 or document.page is None):
        return later_signatures, False
    return [], page_count == 2 and document.page is None


def _compare_with_signers(
    service: ServiceContainer,
    document: Document,
    target: Target,
    signatures: Sequence[ExtractedSignature],
    back_signatures: list[ExtractedSignature],
) -> Comparisons:
    front_signatures = [signature for signature in signatures if signature not in back_signatures]
    signer_ids = [signer.user.id for signer in target.signers]
    try:
        rows = compare_signatures(
            service.engine, document, front_signatures, [signer.template for signer in target.signers]
        )
    except NoSignatureError:
        if not any(signature.location.is_confident for signature in back_signatures):
            raise
        return {}
    return {signature: dict(zip(signer_ids, row, strict=True)) for signature, row in rows.items()}


def _finalize_checks(
    service: ServiceContainer, signature_checks: Mapping[ExtractedSignature, SignatureCheck], is_rule_met: bool
) -> dict[ExtractedSignature, SignatureCheck]:
    """Return the checks to record. Those of unattributed signatures matter only where a review could meet the rule."""
    if is_rule_met:
        is_sampled = checks.draw_review_sample(service)
        return {
            signature: replace(check, is_sampled=is_sampled)
            for signature, check in signature_checks.items()
            if check.is_attributed
        }
    final_checks = {}
    for signature, check in signature_checks.items():
        # One signer's failed attempt sends the others' signatures to review only if the document would be accepted.
        context = replace(check.match.context, has_failed_attempts=bool(check.match.failed))
        check = replace(check, match=replace(check.match, context=context))
        if check.is_attributed or check.result.review:
            final_checks[signature] = check
    return final_checks


def _find_same_person(
    service: ServiceContainer, target: Target, comparisons: Sequence[Mapping[str, ComparisonResult]]
) -> list[Reason]:
    """Return a reason for each pair of signers who may be one person and whose signatures the rule would add up."""
    rule = target.mandate.rule if target.mandate else None
    if rule is None or rule.signatures < 2 or len(comparisons) < 2:
        return []
    signers = [
        signer
        for signer in target.signers
        if any(is_accepted_alone(row[signer.user.id], target.policy) for row in comparisons)
    ]
    return [
        Reason(code="same_person", message=f"The signers {first.user_id!r} and {second.user_id!r} may be one person.")
        for first, second in find_duplicate_pairs(service, signers)
    ]


def _build_primary_item(
    service: ServiceContainer,
    request: VerificationRequest,
    target: Target,
    items: Sequence[VerificationItem],
    violations: Sequence[Reason],
    vetoes: Sequence[Reason],
    has_suspect: bool,
) -> VerificationItem:
    """Return the document's item. It needs its own review for a veto, or if no signature brings it to a reviewer."""
    reasons, needs_review = [*violations, *vetoes], bool(vetoes)
    if any(item.details.needs_review for item in items):
        rule = target.mandate.rule if target.mandate else None
        reasons.append(RULE_REQUIRES_REVIEW if rule and rule.review else SIGNATURE_NEEDS_REVIEW)
    elif has_suspect:
        reasons.append(UNVERIFIED_SIGNATURE)
        needs_review = True
    elif violations and target.policy.queue != "doubtful":
        needs_review = True
    item = checks.build_document_item(request, "reject" if violations or vetoes else "accept", reasons, needs_review)
    item.threshold, item.operating_point = target.policy.threshold, target.policy.operating_point
    item.model = service.engine.model_id
    if signed_item := next((other for other in items if other.subject), None):
        item.subject, item.details.page = signed_item.subject, signed_item.details.page
    return item


def _build_response(record: VerificationRecord) -> AccountVerification:
    primary_item, mandate = record.primary_item, record.mandate
    fields = {
        "id": record.id,
        "account_id": record.account_id,
        "created_at": record.created_at,
        "reference": record.reference,
        "amount": record.amount,
        "decision": record.decision,
        "review": any(item.details.needs_review for item in record.items),
        "reasons": checks.get_reasons(primary_item),
        "rule": describe_rule(mandate.rule, mandate.signers) if mandate and mandate.rule else None,
        "signatures": [_describe_signature(item) for item in record.items if item.kind == "signature"],
        "threshold": primary_item.threshold,
        "operating_point": primary_item.operating_point,
        "warnings": checks.get_warnings(primary_item),
        "model": primary_item.model,
    }
    return AccountVerification.model_validate(fields)


def _describe_signature(item: VerificationItem) -> AccountSignature:
    """A score is shown only where it counts toward a signer's lockout, so that none can be hill-climbed for free."""
    is_attributed = item.details.is_attributed
    return AccountSignature(
        **item.details.model_dump(include={"page", "region", "rotation", "channels"}),
        user_id=(item.current_user_id or item.user_id) if is_attributed else None,
        score=item.score if is_attributed else None,
        decision=item.decision,
        review=item.details.needs_review,
        reasons=checks.get_reasons(item),
        verification_id=item.id if item.subject else None,
    )
