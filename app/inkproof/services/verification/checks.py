"""From a request and the engine's comparisons to the items of a record. Users and accounts share this."""

import random
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from decimal import Decimal
from functools import cached_property

from inkproof.answers import PictureWarning, Reason
from inkproof.db.ids import generate_id, get_current_time, normalize_id
from inkproof.db.repositories.accounts import AccountRow
from inkproof.db.repositories.reviews import ReviewImages
from inkproof.db.repositories.verifications import (
    Decision,
    FindingRecord,
    ItemDetails,
    Mandate,
    VerificationItem,
    VerificationRecord,
)
from inkproof.imaging.errors import InvalidImageError
from inkproof.imaging.io.document import open_pages
from inkproof.imaging.io.jpeg import encode_jpeg
from inkproof.imaging.region import FULL_REGION, Region
from inkproof.inference.decision import BestMatch, DecisionResult, Policy, make_decision
from inkproof.inference.documents import Document, prefix_errors, to_edges
from inkproof.inference.extraction import ExtractedSignature
from inkproof.inference.features import Features
from inkproof.inference.verification import build_result_fields
from inkproof.services.container import EnrolledUser, ServiceContainer
from inkproof.services.idempotency import hash_values
from inkproof.services.verification.replay import ReplayResult

MAX_PAGE_BYTES = 250_000
MIN_CHEQUE_ASPECT_RATIO = 1.8  # long side over short side: cheques have 2.0 to 2.6, US legal paper 1.65
_MAX_PAGE_SIDE = 1600  # pixels; a letter's print stays legible
_MIN_CROP_AREA_FRACTION = 0.5  # a signature that covers more of the image has no document around it

POSSIBLE_ENDORSEMENT = Reason(
    code="possible_endorsement",
    message="The signature is on page 2 of 2, which may be the back of a cheque. If it is not, send `page`.",
)
RANDOM_SAMPLE = Reason(code="random_sample", message="This accepted document was drawn at random for a review.")


@dataclass(frozen=True)
class VerificationRequest:
    """A document and the claim to check: either `user_id`, or `account_id` with `amount`."""

    actor: str
    document: Document
    policy: Policy
    user_id: str | None = None
    account_id: str | None = None
    amount: Decimal | None = None
    external_reference: str | None = None
    idempotency_key: str | None = None
    queue_errors: bool = False
    discriminator: str | None = None  # distinguishes reported exceptions that have the same file, or none

    @cached_property
    def document_identity(self) -> tuple[str, Region | None, int | None]:
        return self.document.compute_identity()

    @property
    def document_digest(self) -> str:
        return hash_values(*self.document_identity, self.discriminator)

    @property
    def amount_text(self) -> str | None:
        return None if self.amount is None else f"{self.amount:f}"

    @property
    def normal_account_id(self) -> str | None:
        return None if self.account_id is None else normalize_id(self.account_id)

    @property
    def idempotency_values(self) -> list[object]:
        """What a request with the same `Idempotency-Key` must have in common with this one."""
        options = [self.policy.operating_point, self.policy.queue, self.external_reference]
        identity = [self.document_identity, *options, self.account_id, self.amount_text]
        return ["verify", self.user_id, identity] if self.account_id is None else ["account", identity]


@dataclass(frozen=True)
class Target:
    """The templates, the rule and the policy that a request is checked against."""

    policy: Policy
    signers: Sequence[EnrolledUser] = ()
    account: AccountRow | None = None
    mandate: Mandate | None = None

    @property
    def revisions(self) -> str:
        """A digest that changes when an evaluation of the same document could give another decision."""
        revisions = [signer.user.revision for signer in self.signers]
        return hash_values(self.account and self.account.revision, revisions, self.policy.threshold)[:32]


@dataclass(frozen=True)
class SignatureCheck:
    """One signature, checked as one signer's."""

    match: BestMatch
    policy: Policy
    replay: ReplayResult
    is_attributed: bool = True  # otherwise it is only shown to a reviewer beside this signer's samples
    veto: Reason | None = None  # rejects the signature and sends it to review, at any score
    is_sampled: bool = False

    @property
    def signer(self) -> EnrolledUser:
        return self.replay.history.signer

    @property
    def probe(self) -> ExtractedSignature:
        return self.match.comparison.probe

    @cached_property
    def result(self) -> DecisionResult:
        context = replace(
            self.match.context,
            is_former_sample=self.replay.is_former_sample,
            replayed_verification_id=self.replay.replayed_item_id,
        )
        result = make_decision(self.match.comparison, self.policy, context)
        if self.veto and result.decision == "accept":
            return replace(result, decision="reject", review=True, reasons=[*result.reasons, self.veto])
        if self.is_sampled and result.decision == "accept" and not result.review:
            return replace(result, review=True, reasons=[*result.reasons, RANDOM_SAMPLE])
        return result

    @property
    def failed_probes(self) -> list[Features]:
        """The attempts that count toward the lockout. Copies of genuine signatures tell a forger nothing."""
        failed = list(self.match.failed)
        is_vetoed = self.veto in self.result.reasons
        if self.result.decision == "reject" and not is_vetoed and not self.replay.is_known_genuine:
            failed.append(self.match.comparison)
        return [comparison.probe.features for comparison in failed if not comparison.is_copy]


@dataclass
class Evaluation:
    """A record that is ready to be stored. The other fields are by item id."""

    record: VerificationRecord
    checks: dict[str, SignatureCheck] = field(default_factory=dict)
    fingerprints: dict[str, list[bytes]] = field(default_factory=dict)
    images: dict[str, ReviewImages] = field(default_factory=dict)


def draw_review_sample(service: ServiceContainer) -> bool:
    return random.SystemRandom().random() < service.settings.review_sample_rate


def build_record(request: VerificationRequest, target: Target, items: list[VerificationItem]) -> VerificationRecord:
    """Return the record whose primary item is the first of `items`."""
    return VerificationRecord(
        id=items[0].id,
        created_at=items[0].created_at,
        actor=request.actor,
        decision=items[0].decision,
        items=items,
        document_digest=request.document_digest,
        revisions=target.revisions,
        queue=target.policy.queue,
        account_id=request.normal_account_id,
        amount=request.amount_text,
        mandate=target.mandate,
        reference=request.external_reference,
    )


def build_document_item(
    request: VerificationRequest, decision: Decision, reasons: Sequence[Reason], needs_review: bool
) -> VerificationItem:
    time = get_current_time()
    details = ItemDetails(reasons=convert_findings(reasons), file=request.document.name, needs_review=needs_review)
    return VerificationItem(id=generate_id(time), kind="document", created_at=time, decision=decision, details=details)


def build_unchecked_item(signature: ExtractedSignature, reasons: Sequence[Reason]) -> VerificationItem:
    """Return the item of a signature that stands for no signer."""
    time, location = get_current_time(), signature.location
    details = ItemDetails(
        reasons=convert_findings(reasons), page=location.page, region=to_edges(location.region), is_attributed=False
    )
    return VerificationItem(id=generate_id(time), kind="signature", created_at=time, decision="reject", details=details)


def build_signature_item(
    service: ServiceContainer, document: Document, check: SignatureCheck, reasons: Sequence[Reason] = ()
) -> VerificationItem:
    """Return the item of `check`. `reasons` precede those of its decision."""
    result, user = check.result, check.signer.user
    fields = build_result_fields(
        result, check.policy, document, check.match.comparison, user.reliability, service.engine.model_id
    )
    extra_fields = {
        "reasons": [*reasons, *result.reasons],
        "file": document.name,
        "needs_review": result.review,
        "is_attributed": check.is_attributed,
    }
    details, time = ItemDetails.model_validate({**fields, **extra_fields}, from_attributes=True), get_current_time()
    return VerificationItem(
        id=generate_id(time),
        kind="signature",
        created_at=time,
        details=details,
        channel=details.channels.probe if details.channels else None,
        decision=result.decision if check.is_attributed else "reject",
        subject=user.id,
        user_id=user.user_id,
        score=result.score,
        threshold=check.policy.threshold,
        operating_point=check.policy.operating_point,
        model=service.engine.model_id,
        original=check.replay.original_id,
    )


def complete_evaluation(
    service: ServiceContainer, document: Document, record: VerificationRecord, checks: dict[str, SignatureCheck]
) -> Evaluation:
    """Add the new fingerprints, and the images of the items that need a review. Run this in the pool."""
    evaluation, page_images = Evaluation(record, checks), dict[int, bytes | None]()
    for item_id, check in checks.items():
        is_copy = check.replay.original or check.replay.is_former_sample or check.match.comparison.is_copy
        if service.settings.remembered_probes and not is_copy:
            probes = [comparison.probe.features for comparison in (*check.match.passed, check.match.comparison)]
            evaluation.fingerprints[item_id] = [service.engine.create_fingerprint(probe) for probe in probes]
    for item in record.items:
        if not (item.details.needs_review and service.settings.review_days):
            continue
        probe = checks[item.id].probe if item.kind == "signature" else None
        page_number = item.details.page or document.page or 1
        region = probe.location.region if probe else FULL_REGION
        is_crop = probe and (region.right - region.left) * (region.bottom - region.top) > _MIN_CROP_AREA_FRACTION
        if not is_crop and page_number not in page_images:
            page_images[page_number] = _render_page(document, page_number)
        evaluation.images[item.id] = ReviewImages(
            probe.to_jpeg() if probe else None, None if is_crop else page_images[page_number]
        )
    return evaluation


def inspect_pages(document: Document) -> tuple[int, bool]:
    """Return the file's page count, and whether its first page has the shape of a cheque."""
    with prefix_errors(document.label):
        pages = open_pages(document.content, 1)
        (first_page,) = pages
        size = first_page.size
    return pages.page_count, max(size) >= MIN_CHEQUE_ASPECT_RATIO * min(size)


def convert_findings(findings: Sequence[Reason | PictureWarning]) -> list[FindingRecord]:
    return [FindingRecord.model_validate(finding, from_attributes=True) for finding in findings]


def get_reasons(item: VerificationItem) -> list[Reason]:
    return [Reason.model_validate(reason, from_attributes=True) for reason in item.details.reasons]


def get_warnings(item: VerificationItem) -> list[PictureWarning]:
    return [PictureWarning.model_validate(warning, from_attributes=True) for warning in item.details.warnings]


def _render_page(document: Document, page_number: int) -> bytes | None:
    """Return the page as a JPEG, or None if the file cannot be decoded."""
    with suppress(InvalidImageError):
        (page,) = open_pages(document.content, page_number)
        pixels = page.read_pixels(FULL_REGION, 2 * _MAX_PAGE_SIDE**2)
        return encode_jpeg(pixels, qualities=(70,), max_bytes=MAX_PAGE_BYTES, max_side=_MAX_PAGE_SIDE)
    return None
