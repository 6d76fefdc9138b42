"""The loaded model bundle.

Every operation that runs a network or reads features is a method of `Engine`. The document, enrollment and decision
logic is written against these methods, so a test can replace the model by overriding them.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from safetensors.numpy import load_file

from inkproof.answers import Channels, Evidence
from inkproof.arrays import Floats
from inkproof.imaging.geometry import IDENTITY, Orientation
from inkproof.imaging.quality import QualityIssue
from inkproof.imaging.region import Region
from inkproof.inference import defects, reliability, replay, screening, visualization
from inkproof.inference.bundle import COHORT_FILE, validate_bundle
from inkproof.inference.calibration import Calibration
from inkproof.inference.extraction import MAX_SIGNATURES, ExtractedSignature, SignatureExtractor, SignatureLocation
from inkproof.inference.features import Features
from inkproof.inference.matching import Matcher, create_cached_matcher, match_features
from inkproof.inference.orientation import SignatureOrienter
from inkproof.inference.reliability import StabilityAssessment
from inkproof.inference.scoring import Cohort, ComparisonPair, FittedTemplate, compute_search_vector
from inkproof.inference.screening import ScreeningResult
from inkproof.inference.session import CPU_ONLY
from inkproof.inference.stability import Segmentation
from inkproof.resources import get_resource_directory


@dataclass(frozen=True)
class ComparisonResult:
    """The score of one probe against one template, and the findings that bear on the decision."""

    score: float
    probe: ExtractedSignature  # in the orientation of the references
    is_copy: bool  # the probe is a replay of an enrolled sample
    is_attempt: bool  # the probe resembles the references, so it is genuine or a skilled forgery
    defects: list[QualityIssue]  # image defects, which send the result to review at any score
    is_partial: bool  # the probe is truncated, and must not be accepted
    orientation: Orientation = IDENTITY  # applied to the signature as it was sent, to give `probe`
    channels: Channels | None = None
    rejection_margin: float = 0  # under these capture conditions, genuine scores fall this far below the threshold
    matcher: Matcher = field(default=match_features, repr=False, compare=False)  # caches the matches behind `score`


class Engine:
    """The networks, calibration and cohort of one bundle. Thread-safe."""

    def __init__(self, directory: Path | None = None, threads: int = 1, providers: Sequence[str] = CPU_ONLY) -> None:
        directory = directory or get_resource_directory("models")
        self.model_id = validate_bundle(directory).id
        self.extractor = SignatureExtractor.load(directory, threads, providers)
        self.calibration = Calibration.read(directory)
        self.cohort = Cohort(load_file(directory / COHORT_FILE)["vectors"])
        self._orienter = SignatureOrienter(self.extractor, self.calibration.resembling_distance)

    # Extraction

    def detect_signatures(
        self, content: bytes, region: Region | None = None, page: int | None = None
    ) -> tuple[list[SignatureLocation], int]:
        """Return the locations of the file's signatures in reading order, and its page count."""
        return self.extractor.detect_signatures(content, region, page)

    def extract_signatures(
        self,
        content: bytes,
        region: Region | None = None,
        page: int | None = None,
        include_low_confidence: bool = False,
        max_count: int = MAX_SIGNATURES,
    ) -> list[ExtractedSignature]:
        """Return the file's signatures in reading order. Raise `InvalidImageError` if there is none."""
        return self.extractor.extract_signatures(content, region, page, include_low_confidence, max_count)

    def extract_from_jpeg(self, jpeg: bytes) -> list[ExtractedSignature]:
        """Return the signatures of a stored image, such as `ExtractedSignature.to_jpeg` writes."""
        return self.extractor.extract_from_jpeg(jpeg)

    def apply_orientation(self, signature: ExtractedSignature, orientation: Orientation) -> ExtractedSignature:
        return self.extractor.apply_orientation(signature, orientation)

    # Enrollment

    def orient_samples(
        self,
        signatures: Sequence[ExtractedSignature],
        existing_samples: Sequence[Features] = (),
        matcher: Matcher | None = None,
    ) -> list[ExtractedSignature]:
        """Return `signatures` in the orientation of `existing_samples`, or of the most typical one among them."""
        return self._orienter.orient_samples(signatures, existing_samples, matcher or create_cached_matcher())

    def screen_samples(
        self, samples: Sequence[Features], trusted_count: int = 0, matcher: Matcher | None = None
    ) -> ScreeningResult:
        """Find the samples of other writers. The first `trusted_count` samples are known to be the user's."""
        limits = self.calibration.same_hand_distance, self.calibration.stranger_distance
        return screening.screen_samples(samples, trusted_count, *limits, matcher or create_cached_matcher())

    def fit_template(self, samples: Sequence[Features], matcher: Matcher | None = None) -> FittedTemplate:
        matcher = matcher or create_cached_matcher()
        style_indices = screening.cluster_single_linkage(samples, self.calibration.same_hand_distance, matcher)
        return FittedTemplate.fit(samples, self.cohort, matcher, style_indices)

    def assess_stability(self, template: FittedTemplate) -> StabilityAssessment:
        return reliability.assess_stability(template, self.calibration.forecast)

    def load_features(self, content: bytes) -> Features:
        """Deserialize the output of `Features.to_bytes` under this bundle."""
        return Features.from_bytes(content)

    def load_template(self, content: bytes, samples: Sequence[Features]) -> FittedTemplate:
        """Deserialize the output of `FittedTemplate.to_bytes` under this bundle."""
        return FittedTemplate.from_bytes(content, samples)

    # Scoring

    def score_features(self, template: FittedTemplate, probe: Features, matcher: Matcher = match_features) -> float:
        """Return the log-likelihood ratio of `probe` as it is, with no reorientation and no defect analysis."""
        pair = template.prepare_pair(probe, self.extractor.feature_extractor.convert_channel)
        return self._score_pair(template, pair, matcher)

    def compare_signature(
        self, template: FittedTemplate, signature: ExtractedSignature, matcher: Matcher | None = None
    ) -> ComparisonResult:
        """Orient `signature` by the template's samples, score it, and test it for defects and for a replay."""
        matcher = matcher or create_cached_matcher()
        signature, orientation = self._orienter.orient_signature(signature, template.samples, matcher)
        feature_extractor = self.extractor.feature_extractor
        pair = template.prepare_pair(signature.features, feature_extractor.convert_channel)
        score = self._score_pair(template, pair, matcher)
        nearest = min(pair.references, key=lambda reference: matcher(pair.probe, reference).distance)
        distance, max_attempt_distance = matcher(pair.probe, nearest).distance, self.calibration.resembling_distance
        analyzer = defects.DefectAnalyzer(signature, pair, nearest, distance, max_attempt_distance, feature_extractor)
        is_low_score = score < self.calibration.operating_points["balanced"].threshold
        issues = [defects.MIRRORED] if orientation.is_mirrored else []
        issues += analyzer.find_defects() if is_low_score else analyzer.find_truncation()
        return ComparisonResult(
            score=score,
            probe=signature,
            is_copy=self.find_copy(signature.features, template.samples, matcher) is not None,
            is_attempt=distance < max_attempt_distance,
            defects=issues,
            is_partial=defects.CUT_OFF in issues,
            orientation=orientation,
            channels=Channels(
                reference=pair.style.channel_profile.channel, probe=signature.features.channel_profile.channel
            ),
            rejection_margin=self.calibration.compute_rejection_margin(pair.conditions, len(pair.references)),
            matcher=matcher,
        )

    def _score_pair(self, template: FittedTemplate, pair: ComparisonPair, matcher: Matcher) -> float:
        return self.calibration.compute_score(template.compute_scorer_inputs(pair, matcher), len(pair.references))

    def compute_attempt_penalty(self, attempt_count: int) -> float:
        """Return `attempt_cost * ln(attempt_count)`. Subtracted from the best score, it keeps the FAR constant."""
        return self.calibration.attempt_cost * math.log(max(attempt_count, 1))

    def compute_search_vector(self, samples: Sequence[Features]) -> Floats:
        return compute_search_vector(samples, self.cohort.mean_vector)

    # Replay detection

    def find_copy(self, probe: Features, samples: Sequence[Features], matcher: Matcher = match_features) -> int | None:
        """Return the index of the sample that shows the same act of signing as `probe`, if any."""
        return replay.find_copy(probe, samples, matcher)

    def create_fingerprint(self, features: Features) -> bytes:
        return replay.create_fingerprint(features)

    def find_fingerprint(self, probe: Features, fingerprints: Sequence[bytes]) -> int | None:
        """Return the index of the fingerprint of the same act of signing as `probe`, if any."""
        return replay.find_fingerprint(probe, fingerprints, self.extractor.feature_extractor)

    # Visualization

    def explain_comparison(
        self, template: FittedTemplate, comparison: ComparisonResult, sample_ids: Sequence[str]
    ) -> Evidence:
        """Render the evidence from the matches that gave the score. `sample_ids` name the template's samples."""
        probe = comparison.probe.features
        displacements = self.extractor.feature_extractor.compute_displacements(probe)
        return visualization.render_evidence(template, sample_ids, probe, displacements, comparison.matcher)

    def render_ink(self, features: Features) -> bytes:
        """Return a PNG of the canvas."""
        return visualization.render_ink(features)

    def render_stability_map(
        self, samples: Sequence[Features], segmentation: Segmentation, sample_index: int | None = None
    ) -> bytes:
        """Return a PNG of the global stability map, or of the local map of `samples[sample_index]`."""
        return visualization.render_stability_map(samples, segmentation, sample_index)
