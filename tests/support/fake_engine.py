"""An engine that runs no network: each file declares its signatures and their scores.

The files are real PNG or TIFF images with a JSON declaration appended, so decoding, paging and previews are real, as
is all logic above `Engine`: sample selection, attempts, decisions.
"""

import io
import itertools
import json
import zlib
from collections import Counter
from dataclasses import asdict, astuple, dataclass, field, replace
from functools import cache

import numpy as np
from PIL import Image

from inkproof.answers import Evidence
from inkproof.imaging.crop import SignatureCrop
from inkproof.imaging.geometry import Orientation
from inkproof.imaging.io.document import open_pages
from inkproof.imaging.quality import QualityIssue, QualityMetrics, create_no_signature_error
from inkproof.imaging.region import FULL_REGION, Region
from inkproof.inference.calibration import Calibration
from inkproof.inference.engine import ComparisonResult, Engine
from inkproof.inference.extraction import MAX_SIGNATURES, ExtractedSignature, SignatureLocation, check_signature_count
from inkproof.inference.reliability import StabilityAssessment
from inkproof.inference.screening import ScreeningResult
from inkproof.inference.stability import SEGMENTATIONS, StabilityMetrics
from inkproof.inference.visualization import to_data_url
from inkproof.resources import get_resource_directory

THRESHOLDS = {"lenient": -2.0, "balanced": 0.0, "strict": 2.0, "very_strict": 4.0}
REVIEW_MARGIN = 0.7
ATTEMPT_COST = 1.0
GENUINE_SCORE = 8.0
FORGED_SCORE = -6.0
IMPOSTOR_SCORE = -15.0  # against any writer that a signature does not name

_MARKER = b"\0fake signatures:"
_PAGE_SIZE = (160, 80)
_QUALITY = QualityMetrics(400, 120, 3.0, 2.0, 1500.0, 0.8, 1.0)
_serial_numbers = itertools.count(1)


@dataclass(frozen=True)
class FakeSignature:
    """One act of signing. It also serves as its own features."""

    writer: str = "ann"  # whose signature it is, or imitates
    score: float = GENUINE_SCORE  # against a template with a sample of `writer`
    act: str = field(default_factory=lambda: f"act {next(_serial_numbers)}")  # equal in copies
    other_scores: dict = field(default_factory=dict)  # by writer, for others whom it resembles
    page: int = 1
    region: tuple | None = None  # by default a page's signatures lie side by side
    defects: tuple = ()  # codes; "cut_off" makes it partial
    quarter_turns: int = 0  # counterclockwise, to make it upright
    is_confident: bool = True  # of the detection
    is_uncertain: bool = False  # screening makes it a pending sample

    def to_bytes(self):
        return json.dumps(asdict(self)).encode()


@dataclass(frozen=True)
class FakeTemplate:
    samples: tuple

    def to_bytes(self):
        return b"fake template"


@dataclass(frozen=True)
class FakeCrop(SignatureCrop):
    signature: FakeSignature = None

    def to_jpeg(self):
        signature = replace(self.signature, page=1, region=astuple(FULL_REGION), quarter_turns=0, is_confident=True)
        return _encode_pages("JPEG") + _MARKER + json.dumps({"signatures": [asdict(signature)]}).encode()


def create_file(*signatures, page_count=None):
    """Return a document with `signatures`, or an unsigned one. Each call gives distinct bytes."""
    page_count = page_count or max((signature.page for signature in signatures), default=1)
    declarations = []
    for page in range(1, page_count + 1):
        row = [signature for signature in signatures if signature.page == page]
        for index, signature in enumerate(row):
            default_region = ((index + 0.1) / len(row), 0.6, (index + 0.9) / len(row), 0.9)
            declarations.append(asdict(replace(signature, region=signature.region or default_region)))
    declaration = json.dumps({"serial": next(_serial_numbers), "signatures": declarations})
    return _encode_pages("PNG" if page_count == 1 else "TIFF", page_count) + _MARKER + declaration.encode()


def create_genuine_file(writer="ann", score=GENUINE_SCORE, **fields):
    return create_file(FakeSignature(writer, score, **fields))


def create_forged_file(writer="ann", score=FORGED_SCORE, **fields):
    return create_file(FakeSignature(writer, score, **fields))


def create_sample_files(writer="ann", count=5):
    return [create_genuine_file(writer) for _ in range(count)]


def copy_file(content):
    """Return another file with the same acts of signing, as a rescan would be."""
    return create_file(*read_signatures(content))


def read_signatures(content):
    _, marker, declaration = content.partition(_MARKER)
    return [FakeSignature(**fields) for fields in json.loads(declaration)["signatures"]] if marker else []


class FakeEngine(Engine):
    def __init__(self, model_id="fake-model"):
        self.model_id = model_id
        shipped = Calibration.read(get_resource_directory("models"))
        points = {
            name: shipped.operating_points[name].model_copy(update={"threshold": threshold})
            for name, threshold in THRESHOLDS.items()
        }
        self.calibration = shipped.model_copy(
            update={"operating_points": points, "review_margin": REVIEW_MARGIN, "attempt_cost": ATTEMPT_COST}
        )

    def detect_signatures(self, content, region=None, page=None):
        signatures, page_count = _select_signatures(content, region, page, include_low_confidence=False)
        return [signature.location for signature in signatures], page_count

    def extract_signatures(
        self, content, region=None, page=None, include_low_confidence=False, max_count=MAX_SIGNATURES
    ):
        signatures, _ = _select_signatures(content, region, page, include_low_confidence)
        check_signature_count(sum(signature.location.is_confident for signature in signatures), max_count)
        if not signatures:
            raise create_no_signature_error()
        return signatures

    def extract_from_jpeg(self, jpeg):
        return self.extract_signatures(jpeg)

    def apply_orientation(self, signature, orientation):
        return signature

    def orient_samples(self, signatures, existing_samples=(), matcher=None):
        return list(signatures)

    def screen_samples(self, samples, trusted_count=0, matcher=None):
        writers = {sample.writer for sample in samples[:trusted_count]}
        writers = writers or {Counter(sample.writer for sample in samples).most_common(1)[0][0]}
        new_samples = list(enumerate(samples))[trusted_count:]
        return ScreeningResult(
            [index for index, sample in new_samples if sample.writer not in writers and not sample.is_uncertain],
            [index for index, sample in new_samples if sample.is_uncertain],
        )

    def fit_template(self, samples, matcher=None):
        return FakeTemplate(tuple(samples))

    def assess_stability(self, template):
        count = len(template.samples)
        metrics = (
            StabilityMetrics(entropy=100, energy=0.01) if count >= 3 else StabilityMetrics(entropy=None, energy=None)
        )
        return StabilityAssessment(
            scalars=dict.fromkeys(SEGMENTATIONS, metrics),
            predicted_eer=0.1 / count,
            predicted_eer_interval=(0.05 / count, 0.2 / count),
            reliability="high" if count >= 5 else "medium" if count >= 3 else "low" if count > 1 else "unknown",
            advice=[],
        )

    def load_features(self, content):
        return FakeSignature(**json.loads(content))

    def load_template(self, content, samples):
        return FakeTemplate(tuple(samples))

    def score_features(self, template, probe, matcher=None):
        scores = probe.other_scores | {probe.writer: probe.score}
        return max(scores.get(sample.writer, IMPOSTOR_SCORE) for sample in template.samples)

    def compare_signature(self, template, signature, matcher=None):
        probe = signature.features
        return ComparisonResult(
            score=self.score_features(template, probe),
            probe=signature,
            is_copy=self.find_copy(probe, template.samples) is not None,
            is_attempt=any(sample.writer in {probe.writer, *probe.other_scores} for sample in template.samples),
            defects=[QualityIssue(code, f"The image has the defect {code}.") for code in probe.defects],
            is_partial="cut_off" in probe.defects,
            orientation=Orientation(probe.quarter_turns),
        )

    def compute_search_vector(self, samples):
        writers = {writer for sample in samples for writer in (sample.writer, *sample.other_scores)}
        vector = sum(np.random.default_rng(zlib.crc32(writer.encode())).normal(size=480) for writer in writers)
        return (vector / np.linalg.norm(vector)).astype(np.float32)

    def find_copy(self, probe, samples, matcher=None):
        return self.find_fingerprint(probe, [self.create_fingerprint(sample) for sample in samples])

    def create_fingerprint(self, features):
        return features.act.encode()

    def find_fingerprint(self, probe, fingerprints):
        fingerprint = self.create_fingerprint(probe)
        return list(fingerprints).index(fingerprint) if fingerprint in fingerprints else None

    def explain_comparison(self, template, comparison, sample_ids):
        images = dict.fromkeys(
            ("probe", "aligned", "heat_map", "stable_regions", "displacement"), to_data_url(_encode_pages("PNG"))
        )
        return Evidence(nearest_sample_id=sample_ids[0], **images)

    def render_ink(self, features):
        return _encode_pages("PNG")

    def render_stability_map(self, samples, segmentation, sample_index=None):
        return _encode_pages("PNG")


@cache
def _encode_pages(image_format, page_count=1):
    page, buffer = Image.linear_gradient("L").resize(_PAGE_SIZE), io.BytesIO()
    options = {"save_all": True, "append_images": [page] * (page_count - 1)} if page_count > 1 else {}
    page.save(buffer, image_format, **options)
    return buffer.getvalue()


def _select_signatures(content, region, page, include_low_confidence):
    """Return the declared signatures whose center is in `region` of `page`, and the page count."""
    pages, region, signatures = open_pages(content, page), region or FULL_REGION, []
    for signature in read_signatures(content):
        box = Region(*signature.region)
        x, y = (box.left + box.right) / 2, (box.top + box.bottom) / 2
        is_selected = (
            signature.page in pages.page_numbers
            and region.left <= x <= region.right
            and region.top <= y <= region.bottom
        )
        if is_selected and (signature.is_confident or include_low_confidence):
            location = SignatureLocation(
                signature.page, box, 0.95 if signature.is_confident else 0.4, signature.is_confident
            )
            pixels = np.zeros((8, 8), np.uint8)
            crop = FakeCrop(pixels, FULL_REGION, signature)
            signatures.append(ExtractedSignature(location, crop, pixels, False, _QUALITY, signature))
    return signatures, pages.page_count
