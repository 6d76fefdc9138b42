"""The review queue."""

from typing import Annotated

from fastapi import Query
from pydantic import BaseModel, ConfigDict, Field

from inkproof.answers import AuditEvent, Key, Page, Review, ReviewCounts, ReviewInFull, ReviewState, Verdict
from inkproof.api.forms import IdempotencyKey, PageParameters, Text, UserId
from inkproof.api.responses import Jpeg
from inkproof.api.security import ContainerDep, PrincipalDep, check_rights, create_secured_router, require_rights
from inkproof.db.repositories.reviews import ReviewFilter
from inkproof.services.reviews import queue, verdicts
from inkproof.services.reviews.queue import Reviewer

router = create_secured_router("reviews")

_DESK_DESCRIPTION = "Any text that distinguishes people who share one key."
Note = Annotated[str, Field(max_length=1000, description="Stored encrypted, and erased with the user.")]


class DeskBody(BaseModel):
    model_config = ConfigDict(extra="forbid")

    desk: Text | None = Field(None, description=_DESK_DESCRIPTION)


class NextBody(DeskBody):
    state: ReviewState | None = None
    after: Text | None = Field(None, description="The id of a review, to skip it and all older ones.")


class EscalationBody(DeskBody):
    note: Note = ""


class BaseVerdictBody(DeskBody):
    verdict: Verdict
    signers: list[UserId] | None = Field(
        None, max_length=20, description="For an account's document: the signers whom the reviewer vouches for."
    )
    accept_copy: bool = Field(False, description="Accepts a signature that was already accepted on another document.")


class VerdictBody(BaseVerdictBody):
    note: Note = ""
    add_sample: bool = Field(False, description="Makes a genuine signature a sample. Needs the right `enroll` too.")

    def build_request(self, principal: Key, operation: verdicts.Operation, review_id: str) -> verdicts.VerdictRequest:
        if self.add_sample:
            check_rights(principal, "enroll")
        return verdicts.VerdictRequest(
            operation, review_id, self.verdict, self.note, self.add_sample, self.signers, self.accept_copy
        )


@router.get("/reviews", openapi_extra=require_rights("read"))
def list_reviews(
    service: ContainerDep,
    page: PageParameters,
    user_id: Text | None = None,
    reference: Text | None = None,
    state: ReviewState | None = None,
    account_id: Text | None = None,
) -> Page[Review]:
    """Lists the signatures and documents that wait for a reviewer, oldest first."""
    return queue.search_reviews(service, page, ReviewFilter(user_id, reference, state, account_id))


@router.get("/reviews/counts", openapi_extra=require_rights("read"))
def count_reviews(service: ContainerDep) -> ReviewCounts:
    return queue.count_reviews(service)


@router.post("/reviews/claim", openapi_extra=require_rights("read", "verify"))
def claim_next_review(
    service: ContainerDep, principal: PrincipalDep, body: NextBody | None = None, idempotency_key: IdempotencyKey = None
) -> Review | None:
    """Claims the oldest free review that this key may decide. Returns null if there is none."""
    body = body or NextBody.model_validate({})
    return queue.claim_next_review(service, Reviewer(principal, body.desk, idempotency_key), body.state, body.after)


@router.get("/reviews/{review_id}", openapi_extra=require_rights("read"))
def get_review(review_id: Text, service: ContainerDep, principal: PrincipalDep) -> ReviewInFull:
    """Returns the review with its steps, and with evidence against the user's present samples."""
    return queue.get_review(service, principal.name, review_id)


@router.get("/reviews/{review_id}/picture", response_class=Jpeg, openapi_extra=require_rights("read"))
def get_review_picture(review_id: Text, service: ContainerDep, principal: PrincipalDep) -> Jpeg:
    return Jpeg(queue.get_review_image(service, principal.name, review_id, "probe"))


@router.get("/reviews/{review_id}/page", response_class=Jpeg, openapi_extra=require_rights("read"))
def get_review_page(review_id: Text, service: ContainerDep, principal: PrincipalDep) -> Jpeg:
    """Returns the page that has the signature at the review's `region`."""
    return Jpeg(queue.get_review_image(service, principal.name, review_id, "page"))


@router.post("/reviews/{review_id}/claim", openapi_extra=require_rights("read", "verify"))
def claim_review(
    review_id: Text,
    service: ContainerDep,
    principal: PrincipalDep,
    body: DeskBody | None = None,
    idempotency_key: IdempotencyKey = None,
) -> Review:
    """Reserves the review for `INKPROOF_CLAIM_MINUTES`. Call again to renew the claim."""
    return queue.claim_review(service, Reviewer(principal, body.desk if body else None, idempotency_key), review_id)


@router.delete("/reviews/{review_id}/claim", status_code=204, openapi_extra=require_rights("read", "verify"))
def release_review(
    review_id: Text,
    service: ContainerDep,
    principal: PrincipalDep,
    desk: Annotated[Text | None, Query(description=_DESK_DESCRIPTION)] = None,
) -> None:
    queue.release_review(service, Reviewer(principal, desk), review_id)


@router.post("/reviews/{review_id}/escalate", openapi_extra=require_rights("read", "verify"))
def escalate_review(
    review_id: Text,
    service: ContainerDep,
    principal: PrincipalDep,
    body: EscalationBody | None = None,
    idempotency_key: IdempotencyKey = None,
) -> AuditEvent:
    """Restricts the review to keys with the right `admin`."""
    body = body or EscalationBody.model_validate({})
    return verdicts.escalate_review(service, Reviewer(principal, body.desk, idempotency_key), review_id, body.note)


@router.post("/reviews/{review_id}/verdict", openapi_extra=require_rights("read", "verify"))
def decide_review(
    review_id: Text,
    body: VerdictBody,
    service: ContainerDep,
    principal: PrincipalDep,
    idempotency_key: IdempotencyKey = None,
) -> AuditEvent:
    """Records a verdict. The event's action is `review`, or `propose_verdict` if a second key must agree."""
    request = body.build_request(principal, "verdict", review_id)
    return verdicts.submit_verdict(service, Reviewer(principal, body.desk, idempotency_key), request)


@router.post("/reviews/{review_id}/correction", openapi_extra=require_rights("read", "verify"))
def correct_review(
    review_id: Text,
    body: VerdictBody,
    service: ContainerDep,
    principal: PrincipalDep,
    idempotency_key: IdempotencyKey = None,
) -> AuditEvent:
    """Replaces a recent verdict. Both stay in the audit log."""
    request = body.build_request(principal, "correction", review_id)
    return verdicts.submit_verdict(service, Reviewer(principal, body.desk, idempotency_key), request)
