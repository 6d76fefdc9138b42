"""What is on a document, whoever signed it."""

from pydantic import BaseModel, Field

from inkproof.answers.common import PictureWarning, Place


class DetectedSignature(Place):
    confidence: float = Field(description="From 0 to 1.")


class Detection(BaseModel):
    signatures: list[DetectedSignature] = Field(description="In reading order; empty if the document is unsigned.")
    pages: int = Field(description="How many the file has.")
    model: str


class InspectedSignature(DetectedSignature):
    quality: dict[str, float]
    warnings: list[PictureWarning]
    ink: str = Field(description="The cleaned ink as the model sees it: a PNG as a `data:` URL.")


class Inspection(InspectedSignature):
    """The signature that the model is surest of."""

    signatures: list[InspectedSignature] = Field(description="All of the document's, in reading order.")
    model: str
