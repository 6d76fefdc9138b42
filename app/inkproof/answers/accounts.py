"""Accounts: who may sign, and how many must."""

from datetime import datetime
from decimal import Decimal
from typing import Annotated

from pydantic import BaseModel, ConfigDict, Field, PlainSerializer

from inkproof.answers.common import Channels, Decision, PictureWarning, Place, Reason, Repeatable, Rotation

Amount = Annotated[
    Decimal,
    Field(ge=0, max_digits=28, decimal_places=8),
    PlainSerializer(lambda amount: f"{amount:f}", return_type=str, when_used="json"),
]


class SigningRule(BaseModel):
    model_config = ConfigDict(extra="forbid")

    up_to: Amount | None = Field(default=None, description="The largest amount that it covers; null for any.")
    signatures: int = Field(ge=1, description="How many different signers must sign.")
    required: list[str] = Field(default=[], description="Signers who must be among them.")
    operating_point: str | None = Field(default=None, description="Applies where it is stricter than the call's.")
    review: bool = Field(default=False, description="Whether a person must look, whatever the scores.")


class Account(BaseModel):
    account_id: str
    signers: list[str]
    rules: list[SigningRule]
    erased_signers: list[str] = Field(description="Signers who were erased since. They can no longer sign.")
    created_at: datetime
    updated_at: datetime
    etag: str = Field(default="", description="The `ETag` header. Send it as `If-Match` to change this version only.")
    warnings: list[PictureWarning] = Field(default=[], description="From `PUT`: signers who may be one person.")


class AffectedAccount(BaseModel):
    account_id: str
    unmeetable_rules: list[SigningRule] = Field(description="The rules that the other signers cannot meet.")


class ErasureImpact(BaseModel):
    """What the erasure of a user would affect."""

    accounts: list[AffectedAccount]
    waiting_reviews: int = Field(description="The number of open reviews that would end as `unreviewed`.")


class AccountSignature(Place):
    user_id: str | None = Field(description="The signer it was given to; null for a stranger's or a spare one.")
    rotation: Rotation = None
    channels: Channels | None = None
    score: float | None
    decision: Decision
    review: bool
    reasons: list[Reason]
    verification_id: str | None = Field(description="The id of that signer's audit event and review.")


class AccountVerification(Repeatable):
    id: str = Field(description="Also the id of the audit event.")
    account_id: str
    created_at: datetime
    reference: str | None
    amount: Amount
    decision: Decision
    review: bool = Field(description="Whether a person should look.")
    reasons: list[Reason]
    rule: SigningRule | None = Field(description="The one that applied; null if none covers the amount.")
    signatures: list[AccountSignature] = Field(description="In reading order.")
    threshold: float
    operating_point: str
    warnings: list[PictureWarning]
    model: str
