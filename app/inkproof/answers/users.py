"""Users, their samples and their stability."""

from datetime import datetime
from typing import Literal

from pydantic import BaseModel, Field

from inkproof.answers.common import Reliability


class Advice(BaseModel):
    code: str
    message: str
    sample_id: str | None = None


class Stability(BaseModel):
    user_id: str
    segmentation: str
    entropy: float | None = Field(description="Null with fewer than three samples; `advice` says why.")
    energy: float | None
    predicted_eer: float = Field(description="The equal error rate to expect for this user, from 0 to 1.")
    predicted_eer_interval: tuple[float, float]
    reliability: Reliability
    advice: list[Advice]
    model: str


class Sample(BaseModel):
    id: str
    created_at: datetime


class SetAsideSample(Sample):
    reason: Literal["split", "unreadable"] = Field(description="A new model split it into samples, or cannot use it.")


class UserSummary(BaseModel):
    user_id: str
    sample_count: int
    reliability: Reliability
    predicted_eer: float
    model: str
    created_at: datetime
    updated_at: datetime
    locked_until: datetime | None = Field(default=None, description="Until then, verifications get 429.")


class User(UserSummary):
    samples: list[Sample]
    set_aside: list[SetAsideSample] = Field(default=[], description="Stored pictures that are not in the template.")
