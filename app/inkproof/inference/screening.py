"""Finds other writers' signatures among the samples of an enrollment. All distances here are relative distances."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from itertools import combinations, pairwise, product
from statistics import mean, median

from inkproof.inference.features import Features
from inkproof.inference.matching import Matcher, compute_partial_distance, compute_relative_distance

_MIN_SEPARATION_RATIO = 1.25  # of the distance between two clusters to the distance within them
_MEAN_TO_MIN_RATIO = 1.07  # of the distances between two clusters; the limits are calibrated on the minimum
# With this many samples and no majority cluster, the impostor distance is raised by this factor.
_MIN_INCONSISTENT_SAMPLES = 4
_INCONSISTENT_FACTOR = 1.1
_SHORT_FORM_RATIO = 0.85  # of the same-writer distance: a partial match has more ways to succeed by chance


@dataclass(frozen=True)
class ScreeningResult:
    impostor_indices: list[int]  # clearly another writer's samples
    pending_indices: list[int]  # uncertain: excluded from the template until a person confirms them


def cluster_single_linkage(
    samples: Sequence[Features], max_distance: float, matcher: Matcher, linked_count: int = 0
) -> list[int]:
    """Return a cluster label for each sample. The first `linked_count` samples start in one cluster."""
    labels = [0 if index < linked_count else index for index in range(len(samples))]
    for first, second in combinations(range(len(samples)), 2):
        target, source = sorted((labels[first], labels[second]))
        if target != source and _compute_distance(matcher, samples[first], samples[second]) < max_distance:
            labels = [target if label == source else label for label in labels]
    return labels


def screen_samples(
    samples: Sequence[Features],
    trusted_count: int,
    same_writer_distance: float,
    impostor_distance: float,
    matcher: Matcher,
) -> ScreeningResult:
    """Classify the samples outside the user's cluster: that of the first `trusted_count`, or else the largest."""
    labels = cluster_single_linkage(samples, same_writer_distance, matcher, trusted_count)
    main_label = 0 if trusted_count else _select_main_cluster(samples, labels, matcher)
    clusters: dict[int, list[Features]] = {}
    for sample, label in zip(samples, labels, strict=True):
        clusters.setdefault(label, []).append(sample)
    main_cluster = clusters.pop(main_label)
    has_no_majority = 2 * len(main_cluster) <= len(samples) and len(clusters) > 1
    if not trusted_count and len(samples) >= _MIN_INCONSISTENT_SAMPLES and has_no_majority:
        impostor_distance *= _INCONSISTENT_FACTOR  # one inconsistent writer is more likely than many writers

    impostor_indices: list[int] = []
    pending_indices: list[int] = []
    for label, cluster in clusters.items():
        distances = {pair: _compute_distance(matcher, *pair) for pair in product(main_cluster, cluster)}
        nearest_pair, min_distance = min(distances.items(), key=lambda item: item[1])
        shorter, longer = sorted(nearest_pair, key=lambda sample: sample.log_aspect)
        partial_distance = compute_relative_distance(shorter, longer, compute_partial_distance(shorter, longer))
        if partial_distance < _SHORT_FORM_RATIO * same_writer_distance:
            continue
        scatter = max(_compute_scatter(main_cluster, matcher), _compute_scatter(cluster, matcher))
        # Between two clusters of several samples, one pair may be near by chance.
        has_several_pairs = min(len(main_cluster), len(cluster)) > 1
        distance = mean(distances.values()) / _MEAN_TO_MIN_RATIO if has_several_pairs else min_distance
        is_impostor = distance > impostor_distance and min_distance > _MIN_SEPARATION_RATIO * scatter
        indices = [index for index, sample_label in enumerate(labels) if sample_label == label]
        (impostor_indices if is_impostor else pending_indices).extend(indices)
    return ScreeningResult(sorted(impostor_indices), sorted(pending_indices))


def _select_main_cluster(samples: Sequence[Features], labels: list[int], matcher: Matcher) -> int:
    """Return the largest cluster's label. A tie goes to the first of two clusters, or to the medoid's among more."""
    max_size = max(map(labels.count, labels))
    indices = [index for index, label in enumerate(labels) if labels.count(label) == max_size]
    if len(indices) == max_size or len(set(labels)) == 2:
        return labels[indices[0]]
    return labels[
        min(indices, key=lambda index: sum(map(partial(_compute_distance, matcher, samples[index]), samples)))
    ]


def _compute_scatter(samples: Sequence[Features], matcher: Matcher) -> float:
    return median([_compute_distance(matcher, *pair) for pair in pairwise(samples)] or [0])


def _compute_distance(matcher: Matcher, reference: Features, probe: Features) -> float:
    return compute_relative_distance(probe, reference, matcher(probe, reference).distance)
