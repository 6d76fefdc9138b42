"""Who signs like this."""

from pydantic import BaseModel, Field

from inkproof.answers.common import Decision, PictureWarning, Place, Reason


class SearchMatch(Place):
    """A user, and the document's signature that is most like theirs."""

    user_id: str
    score: float
    decision: Decision = Field(description="Whether that signature passes as this user's.")
    reasons: list[Reason]


class Search(BaseModel):
    id: str = Field(description="The id of the audit event.")
    reference: str | None = None
    matches: list[SearchMatch] = Field(description="Best first. The best may still be nobody's: see its `decision`.")
    threshold: float
    warnings: list[PictureWarning]
    model: str


class DuplicatePair(BaseModel):
    """Two users who may be one person."""

    user_id: str
    other_user_id: str
    score: float
