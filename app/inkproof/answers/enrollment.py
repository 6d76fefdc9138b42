"""The response to an enrollment."""

from typing import Literal

from pydantic import BaseModel, Field

from inkproof.answers.common import Edges, PictureWarning
from inkproof.answers.users import Sample, Stability

Mode = Literal["create", "add", "replace"]


class EnrolledSample(Sample):
    """All but `id` and `created_at` are null if an earlier call enrolled it."""

    file: str | None = Field(default=None, description="The name it was uploaded under.")
    position: int | None = Field(default=None, description="Which of the call's files, counted from 1.")
    page: int | None = None
    region: Edges | None = None


class Enrollment(BaseModel):
    user_id: str
    samples: list[EnrolledSample] = Field(description="All that the user is now judged by, oldest first.")
    doubtful_samples: list[EnrolledSample] = Field(
        default=[], description="Those of this call that may be another person's, and wait for a person to confirm."
    )
    stability: Stability
    warnings: list[PictureWarning]
    model: str
