"""The review queue, final outcomes and cases."""

from datetime import datetime
from typing import Literal

from pydantic import BaseModel, Field

from inkproof.answers.accounts import SigningRule
from inkproof.answers.audit import AuditEvent
from inkproof.answers.common import Channels, Decision, Edges, PictureWarning, Reason, Reliability, Repeatable, Rotation
from inkproof.answers.verification import Evidence

Verdict = Literal["genuine", "forged", "mismatch", "cured"]
ReviewState = Literal["waiting", "escalated", "needs_second_key"]
OutcomeStatus = Literal["automatic", "waiting", "decided", "unreviewed", "superseded"]
ItemKind = Literal["signature", "document"]
ItemAction = Literal["verdict", "escalate", "correction"]
CaseAction = Literal["overrule", "correct_reference"]


class ReviewItem(BaseModel):
    """A signature, or a whole document, that can take a verdict. A document has no score."""

    id: str
    kind: ItemKind = "signature"
    user_id: str | None
    score: float | None
    threshold: float | None
    operating_point: str | None
    decision: Decision = Field(description="The model's.")
    reasons: list[Reason]
    warnings: list[PictureWarning]
    page: int | None = None
    region: Edges | None = None
    rotation: Rotation = None
    channels: Channels | None = None
    reliability: Reliability | None
    model: str | None
    claimed_by: str | None = Field(description="The key that is working on it; null if it is free.")
    claimed_until: datetime | None
    escalated_by: str | None
    called_forged_by: str | None = Field(description="The key whose verdict waits for a second one.")
    has_picture: bool = True
    has_page_picture: bool


class Review(ReviewItem):
    """An item in the review queue."""

    document_id: str = Field(default="", description="The id of the document's outcome.")
    created_at: datetime
    state: ReviewState
    review: bool = True
    reference: str | None = Field(default=None, description="The caller's own text, such as a cheque number.")
    account_id: str | None = None
    amount: str | None = Field(description="With `account_id`: the amount that was signed for.")


class ReviewInFull(Review):
    evidence: Evidence | None = Field(description="Null if the model in use cannot read the probe or the samples.")
    steps: list[AuditEvent] = Field(description="Escalations and verdicts so far, with their notes, oldest first.")


class ReviewCounts(BaseModel):
    waiting: int = 0
    escalated: int = 0
    needs_second_key: int = 0


class FinalOutcome(Repeatable):
    """The present state of one document, after all verdicts."""

    id: str
    document_id: str = Field(default="", description="Equals `id`, except for a signature on an account's document.")
    created_at: datetime
    user_id: str | None = Field(description="The id at the time of the verification.")
    current_user_id: str | None = Field(default=None, description="The present id of that user; null once erased.")
    account_id: str | None
    amount: str | None = None
    reference: str | None
    score: float | None
    decision: Decision = Field(description="The model's.")
    error: str | None = Field(default=None, description="The error code of a document that got no score.")
    reasons: list[str] = Field(default=[], description="The reason codes of `decision`.")
    status: OutcomeStatus = Field(description="`unreviewed`: it needed a person, and left the queue without a verdict.")
    verdict: Verdict | None = None
    overruled: bool = False
    decided_by: str | None = None
    decided_at: datetime | None = None
    correctable_until: datetime | None = Field(default=None, description="Until then the verdict may be corrected.")
    superseded_by: str | None = Field(default=None, description="The later verification of the same document.")
    final_decision: Decision | None = Field(default=None, description="Null while `waiting`, and when `unreviewed`.")


class CaseItem(ReviewItem):
    """One signature of a case, or the document itself."""

    current_user_id: str | None
    status: OutcomeStatus
    state: ReviewState | None = Field(description="Null unless `status` is `waiting`.")
    verdict: Verdict | None
    decided_by: str | None
    decided_at: datetime | None
    correctable_until: datetime | None
    actions: list[ItemAction] = Field(description="The calls under `/reviews/{id}` that this key may make now.")


class Case(FinalOutcome):
    """The whole record of one document."""

    actor: str = Field(description="The key that sent the document.")
    file: str | None
    rule: SigningRule | None = Field(description="The rule that applied, with the signers' present ids.")
    account_signers: list[str] = Field(description="The account's signers at that time who are still enrolled.")
    confirmed_signers: list[str] = Field(description="The signers whom a reviewer vouched for.")
    items: list[CaseItem]
    steps: list[AuditEvent] = Field(description="Oldest first.")
    actions: list[CaseAction]
