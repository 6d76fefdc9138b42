"""Decisions about one signature."""

from datetime import datetime
from typing import Literal

from pydantic import BaseModel, Field

from inkproof.answers.common import (
    Channels,
    Decision,
    Edges,
    PictureWarning,
    Problem,
    Reason,
    Reliability,
    Repeatable,
    Rotation,
    UploadedSignature,
)

Queue = Literal["doubtful", "rejections", "all"]  # each includes the preceding one


class Evidence(BaseModel):
    """Images, each a PNG as a `data:` URL."""

    nearest_sample_id: str = Field(description="In a comparison, the index in `references`.")
    probe: str = Field(description="The probe's ink as the model sees it.")
    aligned: str = Field(description="The probe aligned to its nearest reference.")
    heat_map: str = Field(description="Where the probe departs from the references.")
    stable_regions: str
    displacement: str = Field(description="The displacement features, in HSV colours.")


class ScoredSignature(BaseModel):
    """What a verification and a comparison have in common."""

    id: str = Field(description="Also the id of the audit event, and of the review if there is one.")
    created_at: datetime
    reference: str | None = Field(default=None, description="The caller's own text, such as a cheque number.")
    score: float = Field(description="A log-likelihood ratio: higher means more likely genuine.")
    threshold: float
    operating_point: str
    decision: Decision
    review: bool = Field(description="Whether a person should look.")
    reasons: list[Reason]
    warnings: list[PictureWarning]
    page: int | None = Field(default=None, description="Where the judged signature is; null in an older review.")
    region: Edges | None = None
    rotation: Rotation = None
    channels: Channels | None = Field(default=None, description="Null in a review of an earlier release.")
    reliability: Reliability
    model: str


class Outcome(ScoredSignature):
    user_id: str
    account_id: str | None = Field(default=None, description="The account that the signature was checked for.")


class Verification(Repeatable, Outcome):
    evidence: Evidence | None = None


class Comparison(ScoredSignature):
    user_id: None = None
    references: list[UploadedSignature] = Field(description="The signatures that the probe was compared with.")
    evidence: Evidence | None = None


class BatchItem(BaseModel):
    """Has either `result` or `error`."""

    user_id: str
    file: str
    result: Verification | None = None
    error: Problem | None = None


class Batch(BaseModel):
    results: list[BatchItem]
