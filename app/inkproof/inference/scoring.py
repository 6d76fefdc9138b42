"""A user's fitted template, and the inputs that the calibrated scorer takes from comparing a probe with it."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache, cached_property, partial

import cv2
import numpy as np
from safetensors.numpy import load, save

from inkproof.arrays import Floats, Indices, Mask
from inkproof.imaging.channels import ChannelProfile
from inkproof.inference.features import Features, normalize_vectors
from inkproof.inference.keypoints import KNOT_GRID_SHAPE
from inkproof.inference.matching import Match, Matcher, compute_relative_distance, match_features

# The order of these names is the order of the weights in `calibration.json`.
COMPARISON_FEATURES = (
    "distance",  # the mean over the references
    "forward",  # the same for the probe's keypoints only
    "bending",  # the mean over the references
    "nearest",  # the minimum distance
    "nearest_relative",  # the minimum relative distance
    "min_cost",  # each keypoint's minimum cost over the references, averaged
    "cost_quantile",  # the 80th percentile of the keypoints' mean costs
    "residual",  # the mean norm of each descriptor's difference from the mean of its matches
    "systematic_residual",  # the norm of the mean of those differences: slow or shaky writing shows everywhere
    "unmatched",  # the fraction of keypoints whose cost exceeds their self-match cost
    "pressure",  # one minus the correlation of the matched pressures
    "pressure_gap",
    "length_gap",
    "pen_gap",  # another pen increases every distance
    "aspect_gap",
)
# From 0 to 1. They modulate the weights of the other inputs, which calibrates the score for each pair of channels.
CONDITIONS = (
    "same_pen",
    "uniform_line",
    "bitonal",
    "low_resolution",
    "converted",  # one side was redrawn as the other side's pad
    "clutter",
)
SCORER_INPUTS = (
    *COMPARISON_FEATURES,
    *(f"intra_user_{name}" for name in COMPARISON_FEATURES),
    "length",
    "aspect",
    "svm",
    *CONDITIONS,
)
MAX_REFERENCES = 10  # a probe is matched with at most this many samples, the nearest

_COST_TAIL_FRACTION = 0.2
_MAX_COST_ASYMMETRY = 1.07  # the backward cost over the forward cost; genuine signatures do omit strokes
_UNMATCHED_OFFSET = 0.05  # added before the log, so that a few keypoints have little effect
_LOG_EPSILON = 1e-4
_PRESSURE_WEIGHT_DECAY = 8  # a match's weight is exp(-decay * cost)
_MAX_CORRELATION = 1.02  # above 1, so that the log of a perfect match is finite
_PEN_TOLERANCE = np.array([0.4, 0.5, 0.15])  # for `Features.pen`: about three times the intra-user variation
_NEIGHBOR_RADIUS = 2  # in the ring of samples for leave-one-out features
_SVM_C = 10.0
_SEARCH_GRID_SHAPE = (2, 5)  # rows and columns
_SEARCH_DESCRIPTOR_LENGTH = 48  # the leading components, which have the largest variance

type ChannelConverter = Callable[[Features, ChannelProfile], Features]


@dataclass(frozen=True)
class LinearSvm:
    weights: Floats
    bias: float

    def compute_margin(self, vector: Floats) -> float:
        return float(self.weights @ vector) + self.bias


class Cohort:
    """The negatives of every user's SVM. Other users are never negatives, so that their data stays erasable."""

    def __init__(self, vectors: Floats) -> None:
        self.vectors = vectors.astype(np.float32)
        self._gram = self.vectors @ self.vectors.T
        self.mean_vector = self.vectors.mean(0)

    def fit_svm(self, positives: Floats) -> LinearSvm:
        from sklearn.svm import SVC  # takes a second to import, which a process that only verifies avoids

        cross_gram = positives @ self.vectors.T
        gram = np.block([[positives @ positives.T, cross_gram], [cross_gram.T, self._gram]])
        labels = (np.arange(len(gram)) < len(positives)).astype(int)
        class_weights = {1: len(self.vectors) / len(positives), 0: 1}  # balanced: Cp = Cn * N / M
        svm = SVC(kernel="precomputed", C=_SVM_C, class_weight=class_weights).fit(gram, labels)
        weights = svm.dual_coef_[0] @ np.concatenate([positives, self.vectors])[svm.support_]
        return LinearSvm(weights.astype(np.float32), float(svm.intercept_[0]))


@dataclass(frozen=True)
class Style:
    """The samples of one way of signing, such as the full name or the initials."""

    samples: Sequence[Features]
    intra_user_features: Floats  # the mean COMPARISON_FEATURES among the samples; zeros for a single sample

    @cached_property
    def proportions(self) -> Floats:
        medians: Floats = np.median([sample.proportions for sample in self.samples], axis=0)
        return medians

    @cached_property
    def channel_profile(self) -> ChannelProfile:
        """The profile of the median sample, in the order from richest to poorest."""
        profiles = [sample.channel_profile for sample in self.samples]
        profiles.sort(key=lambda profile: (profile.line_width > 0, profile.is_bitonal, -profile.resolution))
        return profiles[(len(profiles) - 1) // 2]

    def select_references(self, probe: Features) -> Sequence[Features]:
        if len(self.samples) <= MAX_REFERENCES:
            return self.samples
        return sorted(self.samples, key=lambda sample: -float(sample.vector @ probe.vector))[:MAX_REFERENCES]


@dataclass(frozen=True)
class ComparisonPair:
    """A probe and the references that it is scored against. If one side is from a pad, both are drawn alike."""

    probe: Features
    references: Sequence[Features]
    style: Style
    conditions: tuple[float, ...]  # the values of CONDITIONS


@dataclass(frozen=True)
class FittedTemplate:
    """One user's samples, their SVM, and their variation among themselves."""

    samples: Sequence[Features]
    svm: LinearSvm
    intra_user_features: Floats  # (samples, COMPARISON_FEATURES): each sample against its neighbors in its style
    style_indices: Indices  # for each sample

    @staticmethod
    def fit(
        samples: Sequence[Features],
        cohort: Cohort,
        matcher: Matcher = match_features,
        style_indices: Sequence[int] | None = None,
    ) -> FittedTemplate:
        indices = np.array(style_indices or [0] * len(samples), np.int32)
        intra_user_features = np.zeros((len(samples), len(COMPARISON_FEATURES)))
        for index in np.unique(indices):
            mask = indices == index
            intra_user_features[mask] = _compute_leave_one_out_features(_mask_samples(samples, mask), matcher)
        svm = cohort.fit_svm(np.stack([sample.vector for sample in samples]))
        return FittedTemplate(tuple(samples), svm, intra_user_features, indices)

    @staticmethod
    def from_bytes(content: bytes, samples: Sequence[Features]) -> FittedTemplate:
        arrays = load(content)
        svm = LinearSvm(arrays["weights"], float(arrays["bias"][0]))
        return FittedTemplate(tuple(samples), svm, arrays["own"], arrays["styles"])

    def to_bytes(self) -> bytes:
        """Serialize all but the samples. The keys are persisted."""
        svm_arrays = {"weights": self.svm.weights, "bias": np.array([self.svm.bias])}
        return save({**svm_arrays, "own": self.intra_user_features, "styles": self.style_indices})

    @cached_property
    def styles(self) -> dict[int, Style]:
        masks = {int(index): self.style_indices == index for index in np.unique(self.style_indices)}
        return {
            index: Style(_mask_samples(self.samples, mask), self.intra_user_features[mask].mean(0))
            for index, mask in masks.items()
        }

    def select_style(self, probe: Features) -> Style:
        """Return the style of the most similar sample. Only one is scored, so a second style does not raise the FAR."""
        nearest = 0 if len(self.styles) == 1 else np.argmax([sample.vector @ probe.vector for sample in self.samples])
        return self.styles[int(self.style_indices[nearest])]

    def select_references(self, probe: Features) -> Sequence[Features]:
        return self.select_style(probe).select_references(probe)

    def prepare_pair(self, probe: Features, convert_channel: ChannelConverter) -> ComparisonPair:
        style = self.select_style(probe)
        samples = style.select_references(probe)
        probe_profile, style_profile = probe.channel_profile, style.channel_profile
        target = (style_profile if style_profile.line_width else probe_profile).quantize_values()
        converted_probe, *references = (convert_channel(features, target) for features in (probe, *samples))
        count = len(references)
        pen_differences = (converted_probe.pen - sum(sample.pen for sample in references) / count) / _PEN_TOLERANCE
        conditions = (
            math.exp(-pen_differences @ pen_differences),
            max(converted_probe.uniformity, sum(sample.uniformity for sample in references) / count),
            probe_profile.is_bitonal or style_profile.is_bitonal,
            1 - min(probe_profile.resolution, style_profile.resolution),
            (probe_profile.channel == "pad") != (style_profile.channel == "pad"),
            max(probe.source.clutter, sum(sample.source.clutter for sample in samples) / count),
        )
        return ComparisonPair(converted_probe, references, style, conditions)

    def compute_scorer_inputs(self, pair: ComparisonPair, matcher: Matcher = match_features) -> Floats:
        """Return the values of SCORER_INPUTS."""
        matches = [matcher(pair.probe, reference) for reference in pair.references]
        features = compute_comparison_features(pair.probe, pair.references, matches)
        # The proportions predict the intra-user variation, which one sample cannot show.
        length, _, aspect = pair.style.proportions
        margin = self.svm.compute_margin(pair.probe.vector)
        return np.concatenate([features, pair.style.intra_user_features, [length, aspect, margin], pair.conditions])


def compute_comparison_features(probe: Features, references: Sequence[Features], matches: Sequence[Match]) -> Floats:
    """Return the values of COMPARISON_FEATURES: logs, except for the last three."""
    weights, count = probe.keypoints.weights, len(matches)
    distances = [match.distance for match in matches]
    costs = np.array([match.probe.cost for match in matches])
    mean_costs = costs.sum(0) / count
    pairs = [(reference, match.probe.match_indices) for reference, match in zip(references, matches, strict=True)]
    matched_descriptors = sum(reference.keypoints.descriptors[indices] for reference, indices in pairs)
    matched_pressures = np.array([reference.pressures[indices] for reference, indices in pairs])
    residuals = probe.keypoints.descriptors - matched_descriptors / np.float32(count)
    mean_residual = weights @ residuals
    distance, forward = sum(distances) / count, mean_costs @ weights
    # Every keypoint of a partial signature has a match, so a clearly higher backward cost scales the forward ones.
    asymmetry = max((2 * distance - forward) / forward / _MAX_COST_ASYMMETRY, 1)
    magnitudes = [
        distance,
        asymmetry * forward,
        sum(match.bending for match in matches) / count,
        min(distances),
        min(map(partial(compute_relative_distance, probe), references, distances, strict=True)),
        asymmetry * costs.min(0) @ weights,
        asymmetry * np.sort(mean_costs)[int((1 - _COST_TAIL_FRACTION) * len(weights))],
        asymmetry * np.sqrt(np.einsum("ij,ij->i", residuals, residuals)) @ weights,
        np.sqrt(mean_residual @ mean_residual),
        sum(map(partial(_compute_unmatched_fraction, probe), references, matches, strict=True)) / count
        + _UNMATCHED_OFFSET,
        *compute_pressure_mismatch(probe.pressures, matched_pressures, costs),
    ]
    gaps = np.sqrt(np.abs(probe.proportions - [reference.proportions for reference in references])).sum(0) / count
    return np.concatenate([np.log(np.array(magnitudes, float) + _LOG_EPSILON), gaps])


def compute_pressure_mismatch(probe_pressures: Floats, matched_pressures: Floats, costs: Floats) -> tuple[float, float]:
    """Return one minus the correlation, and the mean absolute difference, of the probe's and the matched pressures.

    `probe_pressures` is (N,). `matched_pressures` and `costs` are (references, N); a costly match has a low weight.
    """
    match_weights = np.exp(-_PRESSURE_WEIGHT_DECAY * costs)
    total_weights = match_weights.sum(0)
    expected = (match_weights * matched_pressures).sum(0) / total_weights
    weights = np.sqrt(total_weights)
    weights /= weights.sum()
    centered = np.array([probe_pressures - weights @ probe_pressures, expected - weights @ expected])
    (probe_variance, covariance), (_, reference_variance) = (centered * weights) @ centered.T
    correlation = covariance / np.sqrt(probe_variance * reference_variance + 1e-9)
    return float(_MAX_CORRELATION - correlation), float(weights @ np.abs(probe_pressures - expected))


def compute_search_vector(samples: Sequence[Features], mean_vector: Floats) -> Floats:
    """Return the compact unit vector by which the search index selects candidates, for a probe or a user."""
    centered = np.mean([sample.vector for sample in samples], 0) - mean_vector
    by_knot = np.ascontiguousarray(centered.reshape(*KNOT_GRID_SHAPE, -1)[..., :_SEARCH_DESCRIPTOR_LENGTH])
    return normalize_vectors(cv2.resize(by_knot, _SEARCH_GRID_SHAPE, interpolation=cv2.INTER_LINEAR).ravel())


def _compute_unmatched_fraction(probe: Features, reference: Features, match: Match) -> float:
    forward, backward = (
        float((correspondences.cost > features.self_match_costs) @ features.keypoints.weights)
        for features, correspondences in ((probe, match.probe), (reference, match.reference))
    )
    return (forward + backward) / 2


def _mask_samples(samples: Sequence[Features], mask: Mask) -> list[Features]:
    return [samples[index] for index in np.flatnonzero(mask).tolist()]


def _compute_leave_one_out_features(samples: Sequence[Features], matcher: Matcher) -> Floats:
    """Compare each sample with its four neighbors in a ring, so that the cost is linear in the sample count."""
    count = len(samples)
    if count == 1:
        return np.zeros((1, len(COMPARISON_FEATURES)))
    cached_matcher = cache(matcher)

    def get_match(probe_index: int, reference_index: int) -> Match:
        match = cached_matcher(samples[max(probe_index, reference_index)], samples[min(probe_index, reference_index)])
        return match if probe_index > reference_index else match.swap_sides()

    rows = []
    for index, sample in enumerate(samples):
        offsets = range(-_NEIGHBOR_RADIUS, _NEIGHBOR_RADIUS + 1)
        neighbors = sorted({(index + offset) % count for offset in offsets} - {index})
        matches = [get_match(index, neighbor) for neighbor in neighbors]
        rows.append(compute_comparison_features(sample, [samples[neighbor] for neighbor in neighbors], matches))
    return np.stack(rows)
