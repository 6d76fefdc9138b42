"""Input files: their signatures, with the file's name in every error and warning."""

import hashlib
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field, replace

from inkproof.answers import DetectedSignature, Detection, Edges, InspectedSignature, Inspection, PictureWarning
from inkproof.imaging.errors import InvalidImageError
from inkproof.imaging.io.document import open_pages
from inkproof.imaging.io.jpeg import encode_jpeg
from inkproof.imaging.quality import create_no_signature_error
from inkproof.imaging.region import FULL_REGION, Region
from inkproof.inference.engine import ComparisonResult, Engine
from inkproof.inference.extraction import MAX_SIGNATURES, ExtractedSignature
from inkproof.inference.scoring import FittedTemplate
from inkproof.inference.visualization import to_data_url

MAX_MULTI_USER_SIGNATURES = 30  # per document, where each signature is compared with many templates
_MAX_PREVIEW_SIDE = 16_000  # pixels; browsers do not render longer sides


@dataclass(frozen=True)
class Document:
    """A file's content, and the page and region to search in it."""

    name: str
    content: bytes = field(repr=False)
    region: Region | None = None
    page: int | None = None
    position: int | None = None  # 1-based, in a request with several files
    has_duplicate_name: bool = False

    @property
    def label(self) -> str:
        """The name for messages, with the position if it is ambiguous: browsers name every pasted image `blob`."""
        return f"{self.name} (file {self.position})" if self.has_duplicate_name else self.name

    def compute_identity(self) -> tuple[str, Region | None, int | None]:
        """Return the content's SHA-256, the region and the page: what a repeated request has in common."""
        return hashlib.sha256(self.content).hexdigest(), self.region, self.page

    def create_warning(self, code: str, message: str) -> PictureWarning:
        return PictureWarning(code=code, message=message, file=self.name, position=self.position)


def number_documents(documents: Sequence[Document]) -> list[Document]:
    """Set `position` and `has_duplicate_name` on the documents of one request."""
    name_counts = Counter(document.name for document in documents)
    return [
        replace(document, position=position, has_duplicate_name=name_counts[document.name] > 1)
        for position, document in enumerate(documents, 1)
    ]


@contextmanager
def prefix_errors(file_label: str) -> Iterator[None]:
    """Start the detail of any `InvalidImageError` with `file_label`."""
    try:
        yield
    except InvalidImageError as error:
        raise type(error)(error.code, f"{file_label}: {error.detail}") from None


def extract_signatures(
    engine: Engine, document: Document, include_low_confidence: bool = False, max_count: int = MAX_SIGNATURES
) -> list[ExtractedSignature]:
    """Return at least one signature, or raise `InvalidImageError`.

    With `include_low_confidence`, pass the result through `compare_signatures` or `filter_signatures`.
    `max_count` limits the confident detections.
    """
    with prefix_errors(document.label):
        return engine.extract_signatures(
            document.content, document.region, document.page, include_low_confidence, max_count
        )


def filter_signatures(
    document: Document,
    signatures: Iterable[ExtractedSignature],
    get_comparisons: Callable[[ExtractedSignature], Iterable[ComparisonResult]],
) -> list[ExtractedSignature]:
    """Drop the low-confidence detections that resemble no expected signer. Raise `NoSignatureError` if none is left.

    `get_comparisons` is called for low-confidence detections only.
    """
    retained = [
        signature
        for signature in signatures
        if signature.location.is_confident or any(comparison.is_attempt for comparison in get_comparisons(signature))
    ]
    if not retained:
        with prefix_errors(document.label):
            raise create_no_signature_error()
    return retained


def compare_signatures(
    engine: Engine, document: Document, signatures: Sequence[ExtractedSignature], templates: Sequence[FittedTemplate]
) -> dict[ExtractedSignature, list[ComparisonResult]]:
    """Return, for each signature that `filter_signatures` retains, its comparison with each template."""
    comparisons = {
        signature: [engine.compare_signature(template, signature) for template in templates] for signature in signatures
    }
    retained = filter_signatures(document, signatures, comparisons.__getitem__)
    return {signature: comparisons[signature] for signature in retained}


def collect_warnings(document: Document, signature: ExtractedSignature) -> list[PictureWarning]:
    return [document.create_warning(issue.code, issue.message) for issue in signature.warnings]


def to_edges(region: Region) -> Edges:
    return region.left, region.top, region.right, region.bottom


def detect_document(engine: Engine, document: Document) -> Detection:
    """Locate the document's signatures. An unsigned document gives an empty list."""
    with prefix_errors(document.label):
        locations, page_count = engine.detect_signatures(document.content, document.region, document.page)
    signatures = [
        DetectedSignature(page=location.page, region=to_edges(location.region), confidence=location.confidence)
        for location in locations
    ]
    return Detection(signatures=signatures, pages=page_count, model=engine.model_id)


def inspect_document(engine: Engine, document: Document) -> Inspection:
    """Return the quality metrics and the segmented ink of each signature, headed by the most confident one."""
    signatures = [
        InspectedSignature(
            page=signature.location.page,
            region=to_edges(signature.location.region),
            confidence=signature.location.confidence,
            quality=asdict(signature.quality),
            warnings=collect_warnings(document, signature),
            ink=to_data_url(engine.render_ink(signature.features)),
        )
        for signature in extract_signatures(engine, document)
    ]
    best = max(signatures, key=lambda signature: signature.confidence)
    return Inspection(
        page=best.page,
        region=best.region,
        confidence=best.confidence,
        quality=best.quality,
        warnings=best.warnings,
        ink=best.ink,
        signatures=signatures,
        model=engine.model_id,
    )


def render_preview(document: Document) -> tuple[bytes, int]:
    """Return one page as a JPEG, since browsers cannot draw PDF or TIFF on a canvas, and the file's page count."""
    with prefix_errors(document.label):
        pages = open_pages(document.content, document.page or 1)
        (page,) = pages
        pixels = page.read_pixels(document.region or FULL_REGION)
    return encode_jpeg(pixels, max_side=_MAX_PREVIEW_SIDE), pages.page_count
