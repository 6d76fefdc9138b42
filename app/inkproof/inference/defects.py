"""Identifies the image defect behind a low score, by comparing the probe with its references."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import cv2
import numpy as np

from inkproof.imaging.preprocessing import NOMINAL_INK_LEVEL
from inkproof.imaging.quality import QualityIssue
from inkproof.inference.extraction import ExtractedSignature
from inkproof.inference.features import FeatureExtractor, Features
from inkproof.inference.keypoints import COST_FLOOR
from inkproof.inference.matching import compute_partial_distance, match_features
from inkproof.inference.scoring import COMPARISON_FEATURES, ComparisonPair

MIRRORED = QualityIssue("mirrored", "The signature is mirrored, as by a front camera or a scan from the back.")
CUT_OFF = QualityIssue("cut_off", "The image seems to show only a part of the signature.")
STRETCHED = QualityIssue("stretched", "The image seems stretched or squeezed. Send it in its original aspect ratio.")
EXTRA_STROKES = QualityIssue("extra_strokes", "The signature seems doubled, or mixed with a stamp or other strokes.")
BROKEN_UP = QualityIssue("broken_up", "The strokes are broken up, as by a dry pen or a pale fax.")
THICK_PEN = QualityIssue("thick_pen", "The pen is so thick that it hides the signature's detail.")
UNIFORM_LINE = QualityIssue(
    "uniform_line", "The line shows no pressure, as from a pad, and the samples do. That leaves less to compare."
)

# Set on degraded signatures of training writers. About a fifth of their rejected forgeries get a defect too.
_MIN_THICK_PEN_LOG_RATIO = 0.6
_MIN_THICK_PEN_LOG_WIDTH = np.log(6)  # canvas pixels
_MIN_COMPONENT_RATIO = 2.4  # to the references' largest count of connected components
_SMALL_LOG_RATIO = 0.1
_MEDIUM_LOG_RATIO = 0.2
_LARGE_LOG_RATIO = 0.3
# The distance after correcting a defect, over the distance before.
_MAX_PARTIAL_DISTANCE_RATIO = 0.97
_MAX_UNSTRETCHED_DISTANCE_RATIO = 0.94
# Differences between the forward and the backward cost.
_SMALL_ASYMMETRY = 0.02
_LARGE_ASYMMETRY = 0.05
# Ratios to `max_attempt_distance`.
_MAX_MATCHED_COST_RATIO = 0.92
_MAX_GENUINE_DISTANCE_RATIO = 1.12


class _LogRatios(NamedTuple):
    """The logs of the probe's proportions over the references'."""

    length: float
    pen_width: float
    aspect: float


@dataclass(frozen=True)
class DefectAnalyzer:
    signature: ExtractedSignature
    pair: ComparisonPair
    nearest: Features  # of the pair's references
    distance: float  # to `nearest`
    max_attempt_distance: float
    feature_extractor: FeatureExtractor

    def find_defects(self) -> list[QualityIssue]:
        """Return the first defect that applies: a thick or broken line also affects the later tests."""
        tests = [
            (THICK_PEN, self._has_thick_pen),
            (BROKEN_UP, self._is_broken_up),
            (STRETCHED, self._is_stretched),
            (CUT_OFF, self._is_cut_off),
            (EXTRA_STROKES, self._has_extra_strokes),
            (UNIFORM_LINE, self._has_uniform_line),
        ]
        return next(([defect] for defect, applies in tests if applies()), [])

    def find_truncation(self) -> list[QualityIssue]:
        """Test a probe with a high score for truncation only: a partial signature can score well."""
        if not self.signature.is_cut_by_border or abs(self._log_ratios.aspect) < _MEDIUM_LOG_RATIO:
            return []
        return [CUT_OFF] if self._is_part_of(self._probe, self.nearest) else []

    @property
    def _probe(self) -> Features:
        return self.pair.probe

    @property
    def _may_be_genuine(self) -> bool:
        """False for a random forgery, whose proportions differ too but need no review."""
        return self.distance < _MAX_GENUINE_DISTANCE_RATIO * self.max_attempt_distance

    @cached_property
    def _log_ratios(self) -> _LogRatios:
        medians = np.median([reference.proportions for reference in self.pair.references], axis=0)
        return _LogRatios(*(self._probe.proportions - medians).tolist())

    @cached_property
    def _unconstrained_costs(self) -> tuple[float, float]:
        """The forward and backward matching costs by descriptors alone, at any position."""
        probe, reference = self._probe.keypoints, self.nearest.keypoints
        cosines = probe.descriptors @ reference.descriptors.T
        forward, backward = (np.sqrt(1 + COST_FLOOR - cosines.max(axis)) for axis in (1, 0))
        return float(forward @ probe.weights), float(backward @ reference.weights)

    def _is_improvement(self, corrected_distance: float, max_ratio: float) -> bool:
        return corrected_distance < min(max_ratio * self.distance, self.max_attempt_distance)

    def _is_part_of(self, partial: Features, complete: Features) -> bool:
        return self._is_improvement(compute_partial_distance(partial, complete), _MAX_PARTIAL_DISTANCE_RATIO)

    def _has_thick_pen(self) -> bool:
        is_thicker = self._log_ratios.pen_width > _MIN_THICK_PEN_LOG_RATIO
        return self._may_be_genuine and is_thicker and bool(self._probe.log_pen_width > _MIN_THICK_PEN_LOG_WIDTH)

    def _has_uniform_line(self) -> bool:
        is_pad = self.signature.features.channel_profile.channel == "pad"
        return self._may_be_genuine and is_pad and self.pair.style.channel_profile.channel != "pad"

    def _is_broken_up(self) -> bool:
        if self._log_ratios.length > -_SMALL_LOG_RATIO:
            return False
        max_reference_count = max(map(_count_components, self.pair.references))
        return _count_components(self._probe) > _MIN_COMPONENT_RATIO * max_reference_count

    def _is_stretched(self) -> bool:
        if abs(self._log_ratios.aspect) < _LARGE_LOG_RATIO:
            return False
        unstretched = self.feature_extractor.extract_features(self.signature.ink, shape=self.nearest.canvas_shape)
        return self._is_improvement(match_features(unstretched, self.nearest).distance, _MAX_UNSTRETCHED_DISTANCE_RATIO)

    def _is_cut_off(self) -> bool:
        (length, pen_width, aspect), (forward, backward) = self._log_ratios, self._unconstrained_costs
        if self.signature.is_cut_by_border and self._may_be_genuine and forward < self.max_attempt_distance:
            return length < -_SMALL_LOG_RATIO or abs(aspect) > _SMALL_LOG_RATIO
        is_matched = self._may_be_genuine and forward < _MAX_MATCHED_COST_RATIO * self.max_attempt_distance
        lacks_strokes = length < -_MEDIUM_LOG_RATIO and forward < backward - _SMALL_ASYMMETRY
        # A part of the name is magnified to fill the canvas.
        is_magnified = aspect < -_LARGE_LOG_RATIO and pen_width > _MEDIUM_LOG_RATIO and forward < backward
        if is_matched and (lacks_strokes or is_magnified):
            return True
        return abs(aspect) > _MEDIUM_LOG_RATIO and self._is_part_of(self._probe, self.nearest)

    def _has_extra_strokes(self) -> bool:
        length, (forward, backward) = self._log_ratios.length, self._unconstrained_costs
        if not self._may_be_genuine or backward > min(
            forward + _SMALL_ASYMMETRY, _MAX_MATCHED_COST_RATIO * self.max_attempt_distance
        ):
            return False
        intra_user_log_distance = self.pair.style.intra_user_features[COMPARISON_FEATURES.index("distance")]
        is_complete = len(self.pair.references) > 1 and np.log(backward) < intra_user_log_distance
        is_overlaid = length > _SMALL_LOG_RATIO and backward < forward - _LARGE_ASYMMETRY
        if length > _LARGE_LOG_RATIO or is_overlaid or (is_complete and backward < forward - _SMALL_ASYMMETRY):
            return True
        return self._is_part_of(self.nearest, self._probe)


def _count_components(features: Features) -> int:
    return int(cv2.connectedComponents((features.canvas > NOMINAL_INK_LEVEL // 4).view(np.uint8))[0]) + 1
