"""Types that responses of every topic share."""

from typing import Annotated, Literal

from pydantic import BaseModel, Field

Decision = Literal["accept", "reject"]
Reliability = Literal["high", "medium", "low", "unknown"]  # unknown with a single sample
Channel = Literal["gray", "bitonal", "low_resolution", "pad"]
RepeatSource = Literal["idempotency_key", "document"]
Rotation = Annotated[
    int | None, Field(description="Clockwise degrees that make the signature upright: 0, 90, 180 or 270.")
]
Edges = Annotated[
    tuple[float, float, float, float],
    Field(description="Left, top, right and bottom, as fractions of the page as it was sent."),
]


class Page[Item](BaseModel):
    items: list[Item]
    next: str | None = Field(description="Pass as `after` for the next page; null on the last.")
    total: int | None = Field(
        default=None, description="With `count=true`: the items on all pages.", exclude_if=lambda total: total is None
    )


class Repeatable(BaseModel):
    """A response that can be the stored result of an earlier request."""

    repeat: bool = Field(default=False, description="True if an earlier request created this result.")
    repeat_by: RepeatSource | None = Field(default=None, description="What matched that earlier request.")


class Channels(BaseModel):
    """The estimated capture channels. The richer side is converted to the poorer one before the comparison."""

    reference: Channel
    probe: Channel


class Reason(BaseModel):
    code: str
    message: str
    verification_id: str | None = Field(
        default=None,
        description="With `seen_before`: the earlier verification of this signature.",
        exclude_if=lambda verification_id: verification_id is None,
    )


class PictureWarning(BaseModel):
    code: str
    message: str
    file: str | None = None
    position: int | None = Field(
        default=None,
        description="In a call with several files: which of them, counted from 1.",
        exclude_if=lambda position: position is None,
    )
    user_id: str | None = Field(
        default=None,
        description="With `possible_duplicate`, for a key that may read: the other user.",
        exclude_if=lambda user_id: user_id is None,
    )


class Place(BaseModel):
    """Where a signature is in its file."""

    page: int
    region: Edges


class UploadedSignature(Place):
    """One signature among those of a call's several files."""

    file: str
    position: int = Field(description="Which of the call's files, counted from 1.")
    different_writer: bool = Field(default=False, description="Whether it looks like another person's than the rest.")


class Problem(BaseModel):
    """An error (RFC 9457)."""

    title: str
    status: int
    code: str = Field(description="Stable, for programs.")
    detail: str = Field(description="The file, the cause and the remedy, for people.")
    signatures: list[UploadedSignature] = Field(
        default=[],
        description="With `different_writer`: all that were found, to choose from.",
        exclude_if=lambda signatures: not signatures,
    )
    verification_id: str | None = Field(
        default=None,
        description="The id of the outcome, if the document was recorded as an exception.",
        exclude_if=lambda verification_id: verification_id is None,
    )
    review: bool = Field(
        default=False, description="True if the exception is in the review queue.", exclude_if=lambda review: not review
    )
    repeat: bool = Field(
        default=False, description="True if an earlier request recorded it.", exclude_if=lambda repeat: not repeat
    )
    repeat_by: RepeatSource | None = Field(default=None, exclude_if=lambda repeat_by: repeat_by is None)
