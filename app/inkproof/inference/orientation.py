"""Orients and deskews a signature by its references: in an unknown script, only they define upright."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from inkproof.imaging.geometry import IDENTITY, ORIENTATIONS, Orientation
from inkproof.inference.extraction import ExtractedSignature, SignatureExtractor
from inkproof.inference.features import Features, transform_sketch
from inkproof.inference.keypoints import FRAME
from inkproof.inference.matching import Match, Matcher

_MIN_SKEW = 0.06  # radians; matching absorbs a smaller angle
_MIN_AXIS_SKEW = 0.2  # radians; from here on the matches underestimate the angle, and the long axis is tried first
_MAX_AXIS_SKEW = 0.9  # radians; a quarter turn covers larger angles
_MIN_ELONGATION = 0.4  # below this, ink has no defined long axis

_ASPECT_WEIGHT = 0.15  # of the difference in log aspect ratio, subtracted from the sketch similarity
_ASPECT_SIGNS = np.array([(-1) ** orientation.quarter_turns for orientation in ORIENTATIONS])
_IDENTITY_PRIOR = 0.02  # added to the sketch similarity of the unchanged orientation
_MAX_PROPOSALS = 2
_MAX_REORIENTED_RATIO = 0.93  # of the distance before reorientation


@dataclass(frozen=True)
class SignatureOrienter:
    extractor: SignatureExtractor
    max_attempt_distance: float  # a transformation is used only if it brings the distance below this

    def orient_signature(
        self, signature: ExtractedSignature, references: Sequence[Features], matcher: Matcher
    ) -> tuple[ExtractedSignature, Orientation]:
        """Return the variant of `signature` that is nearest to `references`, and the orientation applied to it.

        Sketches propose the orientations, so the network runs again only for the few images that may need one.
        """
        best, best_orientation = deskew_signature(self.extractor, signature, references, matcher), IDENTITY
        distance = _match_nearest(best.features, references, matcher)[1].distance
        max_distance = min(_MAX_REORIENTED_RATIO * distance, self.max_attempt_distance)
        for orientation in _propose_orientations(signature.features, references):
            candidate = self.extractor.apply_orientation(signature, orientation)
            candidate = deskew_signature(self.extractor, candidate, references, matcher)
            distance = _match_nearest(candidate.features, references, matcher)[1].distance
            if distance < max_distance:
                best, best_orientation, max_distance = candidate, orientation, distance
        return best, best_orientation

    def orient_samples(
        self, signatures: Sequence[ExtractedSignature], existing_samples: Sequence[Features], matcher: Matcher
    ) -> list[ExtractedSignature]:
        """Orient `signatures` by `existing_samples`, or else by the most typical one among them."""
        if not signatures:
            return []
        sketches = np.array([signature.features.sketch.ravel() for signature in signatures])
        oriented, references = list(signatures), list(existing_samples)
        for index in np.argsort(-(sketches @ sketches.T).sum(1), kind="stable").tolist():
            if references:
                oriented[index], _ = self.orient_signature(signatures[index], references, matcher)
            references.append(oriented[index].features)
        return oriented


def deskew_signature(
    extractor: SignatureExtractor, signature: ExtractedSignature, references: Sequence[Features], matcher: Matcher
) -> ExtractedSignature:
    """Rotate `signature` onto its nearest reference: coarsely by the long axis, then by the matched keypoints."""
    best, best_angle = signature, 0.0

    def try_angle(angle: float) -> None:
        nonlocal best, best_angle
        candidate = extractor.apply_orientation(signature, IDENTITY, angle)
        new_match, match = (_match_nearest(item.features, references, matcher)[1] for item in (candidate, best))
        if new_match.distance < match.distance:
            best, best_angle = candidate, angle

    axis_angle = _estimate_axis_rotation(signature.features, references)
    if _MIN_AXIS_SKEW < abs(axis_angle) < _MAX_AXIS_SKEW:
        try_angle(axis_angle)
    residual_angle = _estimate_match_rotation(best.features, *_match_nearest(best.features, references, matcher))
    if abs(residual_angle) > _MIN_SKEW:
        try_angle(best_angle + residual_angle)
    return best


def _match_nearest(probe: Features, references: Sequence[Features], matcher: Matcher) -> tuple[Features, Match]:
    nearest = max(references, key=lambda reference: float(reference.vector @ probe.vector))
    return nearest, matcher(probe, nearest)


def _propose_orientations(probe: Features, references: Sequence[Features]) -> list[Orientation]:
    """Return up to _MAX_PROPOSALS orientations whose sketch is more similar to a reference's than the identity's."""
    aspects = probe.log_aspect * _ASPECT_SIGNS
    similarity = transform_sketch(probe.sketch) @ np.array([reference.sketch.ravel() for reference in references]).T
    similarity -= _ASPECT_WEIGHT * np.abs(aspects[:, None] - [reference.log_aspect for reference in references])
    similarity[ORIENTATIONS.index(IDENTITY)] += _IDENTITY_PRIOR
    ranked = [ORIENTATIONS[index] for index in np.argsort(-similarity.max(1), kind="stable")]
    return ranked[: min(ranked.index(IDENTITY), _MAX_PROPOSALS)]


def _estimate_axis_rotation(probe: Features, references: Sequence[Features]) -> float:
    """Return the angle from the references' mean long axis to the probe's, or 0 if either is undefined."""
    mean_axis = sum(reference.long_axis for reference in references) / len(references)
    if min(abs(probe.long_axis), abs(mean_axis)) < _MIN_ELONGATION:
        return 0
    return float(np.angle(probe.long_axis / mean_axis)) / 2


def _estimate_match_rotation(probe: Features, reference: Features, match: Match) -> float:
    """Return the least-squares rotation from the reference's matched keypoints to the probe's, in canvas pixels."""
    weights = probe.keypoints.weights / match.probe.cost**4
    matched_coordinates = reference.keypoints.coordinates[match.probe.match_indices]
    probe_points, reference_points = (
        coordinates / FRAME @ np.array([features.canvas_shape[1], 1j * features.canvas_shape[0]])
        for features, coordinates in ((probe, probe.keypoints.coordinates), (reference, matched_coordinates))
    )
    reference_points -= weights @ reference_points / weights.sum()
    return float(np.angle(weights @ (probe_points * reference_points.conj())))
