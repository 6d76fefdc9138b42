"""Aligns two signatures' keypoints by a smooth deformation, and measures the remaining distance."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache

import cv2
import numpy as np

from inkproof.arrays import Floats, Indices
from inkproof.inference.features import Features
from inkproof.inference.keypoints import COST_FLOOR, FRAME, Keypoints

# The cosine similarity that a displacement of one canvas height costs, before and after the deformation is fitted.
_INITIAL_DISPLACEMENT_COST = 2.0
_RESIDUAL_DISPLACEMENT_COST = 4.0
_DEFORMATION_REGULARIZATION = 0.006
_OUTLIER_DISTANCE = 0.06  # the scale of the Cauchy weights, in FRAME
_REWEIGHTING_ITERATIONS = 2

_PARTIAL_FRACTIONS = (0.45, 0.65, 0.8)  # of the complete signature's keypoints
_MIN_PARTIAL_KEYPOINTS = 8


@dataclass(frozen=True)
class Correspondences:
    """For each keypoint of one signature, its match in the other."""

    match_indices: Indices
    residual_cost: Floats  # of the displacement that remains after the deformation
    cost: Floats  # sqrt(residual_cost + cosine distance), so that one outlier does not outweigh many close matches


@dataclass(frozen=True)
class Match:
    probe: Correspondences
    reference: Correspondences
    displacements: Floats  # (N, 2): of the probe's keypoints by the deformation, in FRAME
    bending: float  # the mean length of their non-affine part
    distance: float  # the mean cost of both directions

    @property
    def relative_displacements(self) -> Floats:
        """`displacements` in fractions of the canvas."""
        return self.displacements / FRAME

    def swap_sides(self) -> Match:
        displacements = -self.displacements[self.reference.match_indices]
        return Match(self.reference, self.probe, displacements, self.bending, self.distance)


type Matcher = Callable[[Features, Features], Match]  # probe, reference


def match_features(probe: Features, reference: Features) -> Match:
    return match_keypoints(probe.keypoints, reference.keypoints)


def create_cached_matcher() -> Matcher:
    """Return a matcher for the stages of one request to share. Between samples, all pass the later one as the probe."""
    return cache(match_features)


def match_keypoints(probe: Keypoints, reference: Keypoints) -> Match:
    cosines = probe.descriptors @ reference.descriptors.T
    displacements = _fit_deformation(probe, reference, cosines)
    bending = np.sqrt(_compute_squared_norms(displacements - probe.fit_affine(displacements))) @ probe.weights
    warped = probe.coordinates + displacements
    affinity = _compute_affinity(cosines, warped, reference, _RESIDUAL_DISPLACEMENT_COST)
    forward = _find_correspondences(affinity, warped, reference.coordinates)
    backward = _find_correspondences(cv2.transpose(affinity), reference.coordinates, warped)
    distance = (forward.cost @ probe.weights + backward.cost @ reference.weights) / 2
    return Match(forward, backward, displacements, float(bending), float(distance))


def compute_relative_distance(probe: Features, reference: Features, distance: float) -> float:
    """Normalize `distance` by the self-match costs: in a script with similar strokes, impostors are nearer too."""
    return distance / math.sqrt(probe.mean_self_match_cost + reference.mean_self_match_cost)


def compute_min_costs(matches: Sequence[Match]) -> Floats:
    """Return, for each keypoint of the probe, its minimum cost over `matches`."""
    costs: Floats = np.min([match.probe.cost for match in matches], axis=0)
    return costs


def compute_partial_distance(partial: Features, complete: Features) -> float:
    """Return the distance of `partial` to the nearer end of `complete`, cut to about the same aspect ratio.

    It is low for a truncated signature, and for the short form of a name.
    """
    axis = 0 if partial.log_aspect < complete.log_aspect else 1
    keypoints, length_ratio = complete.keypoints, np.exp(-abs(partial.log_aspect - complete.log_aspect))
    fraction = min(_PARTIAL_FRACTIONS, key=lambda fraction: abs(fraction - length_ratio))
    order, count = np.argsort(keypoints.coordinates[:, axis]), int(fraction * len(keypoints.weights))
    if count < _MIN_PARTIAL_KEYPOINTS:
        return float("inf")
    subsets = (_select_keypoints(keypoints, indices, partial.keypoints) for indices in (order[:count], order[-count:]))
    return min(match_keypoints(partial.keypoints, subset).distance for subset in subsets)


def _select_keypoints(keypoints: Keypoints, indices: Indices, target: Keypoints) -> Keypoints:
    """Return the keypoints at `indices`, rescaled to the mean and standard deviation of `target`."""
    coordinates = keypoints.coordinates[indices]
    standardized = (coordinates - coordinates.mean(0)) / (coordinates.std(0) + 1e-3)
    coordinates = standardized * target.coordinates.std(0) + target.coordinates.mean(0)
    weights = keypoints.weights[indices]
    return Keypoints(coordinates.clip(0, FRAME), keypoints.descriptors[indices], weights / weights.sum())


def _compute_affinity(cosines: Floats, coordinates: Floats, reference: Keypoints, cost: float) -> Floats:
    """Return `cosines - cost * squared distance` for all pairs, with one matrix product."""
    terms = np.empty((len(coordinates), 4), np.float32)
    terms[:, :2], terms[:, 2], terms[:, 3] = 2 * cost * coordinates, -cost * _compute_squared_norms(coordinates), -cost
    affinity: Floats = terms @ reference.distance_terms
    affinity += cosines
    return affinity


def _fit_deformation(probe: Keypoints, reference: Keypoints, cosines: Floats) -> Floats:
    """Return (N, 2) displacements, fitted to the initial matches by iteratively reweighted ridge regression."""
    coordinates, basis = probe.coordinates, probe.deformation_basis
    affinity = _compute_affinity(cosines, coordinates, reference, _INITIAL_DISPLACEMENT_COST)
    match_indices = affinity.argmax(1)
    targets = reference.coordinates[match_indices] - coordinates
    confidence = np.maximum(affinity[np.arange(len(match_indices)), match_indices], 0.05) ** 2
    confidence /= confidence.sum()
    ridge = _DEFORMATION_REGULARIZATION * np.eye(basis.shape[1], dtype=np.float32)
    displacements: Floats = targets * (2 / 3)
    for _ in range(_REWEIGHTING_ITERATIONS):
        weighted = basis.T * (confidence / (1 + _compute_squared_norms(targets - displacements) / _OUTLIER_DISTANCE**2))
        _, coefficients = cv2.solve(weighted @ basis + ridge, weighted @ targets, flags=cv2.DECOMP_CHOLESKY)
        displacements = basis @ coefficients
    return displacements


def _find_correspondences(affinity: Floats, sources: Floats, targets: Floats) -> Correspondences:
    match_indices = affinity.argmax(1)
    cost = 1 + COST_FLOOR - affinity[np.arange(len(match_indices)), match_indices]
    residual_cost = _RESIDUAL_DISPLACEMENT_COST * _compute_squared_norms(targets[match_indices] - sources)
    return Correspondences(match_indices, residual_cost, np.sqrt(cost))


def _compute_squared_norms(vectors: Floats) -> Floats:
    squared_norms: Floats = vectors[:, 0] ** 2 + vectors[:, 1] ** 2
    return squared_norms
