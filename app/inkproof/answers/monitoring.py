"""The monitoring report."""

from datetime import date, datetime

from pydantic import BaseModel, Field


class Proportion(BaseModel):
    count: int
    total: int
    rate: float | None = Field(description="`count / total`; null if `total` is 0.")
    interval: tuple[float, float] | None = Field(description="The 95% Wilson interval of `rate`.")


class MonitoringGroup(BaseModel):
    """Statistics of the documents received in one week, through one capture channel, or both."""

    week: date | None = Field(description="The week's Monday, in UTC; null for all weeks.")
    channel: str | None = Field(description="Null for all channels.")
    document_count: int
    exception_count: int = Field(description="Documents that got no score.")
    signature_count: int = Field(description="Signatures that got a score.")
    score_histogram: list[int] = Field(description="Counts below, between and from the report's `score_bin_edges`.")
    mean_score: float | None
    waiting_count: int = Field(description="Review items that are still open.")
    oldest_waiting_seconds: float | None
    mean_review_seconds: float | None = Field(description="The mean time from receipt to verdict.")
    auto_accepted: Proportion = Field(description="Documents accepted without a person, of all documents.")
    overturned_accepts: Proportion = Field(description="Of the reviewed signatures that the model accepted.")
    overturned_rejects: Proportion = Field(description="Of the reviewed signatures that the model rejected.")
    sampled_false_accepts: Proportion = Field(
        description="Documents that reviewers rejected, of the decided ones in the random sample of accepted documents."
    )


class QueueStatus(BaseModel):
    depth: int
    oldest_age_seconds: float | None


class MonitoringReport(BaseModel):
    created_at: datetime
    since: date
    score_bin_edges: list[float]
    queue: QueueStatus = Field(description="All open review items, also those from before `since`.")
    total: MonitoringGroup
    by_channel: list[MonitoringGroup]
    by_week: list[MonitoringGroup]
    by_week_and_channel: list[MonitoringGroup]
