"""Selects thresholds and measures their error rates from scored episodes. Datasets have equal weight."""

from collections import defaultdict
from dataclasses import dataclass
from functools import partial

import numpy as np

from inkproof.answers import ChannelRates, DetPoint, OperatingPoint
from inkproof.arrays import Floats
from inkproof.evaluation.fitting import ScoredEpisode
from inkproof.evaluation.metrics import bootstrap_statistic, compute_interval, compute_rejection_rate
from inkproof.evaluation.protocols import ProbeKind

_LENIENT_FRR = 0.02
_TARGET_SKILLED_FARS = {"strict": 0.02, "very_strict": 0.005}
_MIN_CHANNEL_EPISODES = 20
_DET_POINT_COUNT = 60
_RESAMPLE_COUNT = 1000
_ATTEMPT_COUNT = 20  # at which the attempt cost is measured


@dataclass(frozen=True)
class ScoreDistribution:
    """The scores of one kind of probe, by dataset and writer."""

    datasets: list[list[Floats]]

    @staticmethod
    def from_episodes(episodes: list[ScoredEpisode], kind: ProbeKind) -> ScoreDistribution:
        scores: dict[str, dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
        for scored in episodes:
            if len(episode_scores := getattr(scored, kind)):
                scores[scored.episode.dataset_name][scored.episode.writer].extend(episode_scores)
        return ScoreDistribution([list(map(np.array, writers.values())) for writers in scores.values()])

    def compute_quantile(self, fraction: float) -> float:
        pooled = [np.concatenate(writers) for writers in self.datasets]
        weights = np.concatenate([np.full(len(scores), 1 / len(scores)) for scores in pooled])
        return float(np.quantile(np.concatenate(pooled), fraction, weights=weights, method="inverted_cdf"))

    def compute_rejection_rate(self, threshold: float) -> float:
        return float(np.mean([_compute_pooled_rate(writers, threshold) for writers in self.datasets]))

    def compute_rejection_interval(self, threshold: float) -> tuple[float, float]:
        """Return the 95% interval of the rejection rate, resampling both the datasets and their writers."""
        rng = np.random.default_rng(0)
        statistic = partial(_compute_pooled_rate, threshold=threshold)
        replicates = np.array(
            [bootstrap_statistic(writers, statistic, _RESAMPLE_COUNT, rng) for writers in self.datasets]
        )
        dataset_indices = rng.integers(len(replicates), size=replicates.shape)
        return compute_interval(np.take_along_axis(replicates, dataset_indices, 0).mean(0))


def select_thresholds(genuine: ScoreDistribution, skilled: ScoreDistribution) -> dict[str, float]:
    """Put `balanced` at the EER. Each step away from it at least halves the FRR or the FAR."""
    candidates = np.linspace(genuine.compute_quantile(0.001), genuine.compute_quantile(0.6), 400)
    differences = [
        genuine.compute_rejection_rate(threshold) - (1 - skilled.compute_rejection_rate(threshold))
        for threshold in candidates
    ]
    balanced = float(np.interp(0, differences, candidates))
    eer = genuine.compute_rejection_rate(balanced)
    thresholds = {"lenient": min(genuine.compute_quantile(min(_LENIENT_FRR, eer / 2)), balanced), "balanced": balanced}
    for step, (name, far) in enumerate(_TARGET_SKILLED_FARS.items(), 1):
        thresholds[name] = max(skilled.compute_quantile(1 - min(far, eer / 2**step)), balanced)
    return thresholds


def measure_operating_point(
    threshold: float, genuine: ScoreDistribution, skilled: ScoreDistribution | None, random: ScoreDistribution
) -> OperatingPoint:
    point = OperatingPoint(
        threshold=threshold,
        frr=genuine.compute_rejection_rate(threshold),
        frr_interval=genuine.compute_rejection_interval(threshold),
        far_skilled=None,
        far_random=1 - random.compute_rejection_rate(threshold),
    )
    if skilled:
        low, high = skilled.compute_rejection_interval(threshold)
        point.far_skilled = 1 - skilled.compute_rejection_rate(threshold)
        point.far_skilled_interval = (1 - high, 1 - low)
    return point


def measure_channel_rates(results: list[ScoredEpisode], threshold: float, has_forgeries: bool) -> list[ChannelRates]:
    """Return the pooled rates of each pair of channels that has at least _MIN_CHANNEL_EPISODES of `results`."""
    rates = []
    for channels in sorted({result.episode.channels for result in results}):
        group = [result for result in results if result.episode.channels == channels]
        if len(group) >= _MIN_CHANNEL_EPISODES:
            genuine, skilled = [result.genuine for result in group], [result.skilled for result in group]
            rates.append(
                ChannelRates(
                    reference=channels[0],
                    probe=channels[1],
                    references=group[0].episode.reference_count,
                    frr=_compute_pooled_rate(genuine, threshold),
                    far_skilled=1 - _compute_pooled_rate(skilled, threshold) if has_forgeries else None,
                )
            )
    return rates


def compute_det_curve(genuine: ScoreDistribution, skilled: ScoreDistribution) -> list[DetPoint]:
    low, high = sorted((genuine.compute_quantile(0.001), skilled.compute_quantile(0.999)))
    return [
        DetPoint(
            threshold=threshold,
            frr=genuine.compute_rejection_rate(threshold),
            far=1 - skilled.compute_rejection_rate(threshold),
        )
        for threshold in np.linspace(low, high, _DET_POINT_COUNT)
    ]


def estimate_attempt_cost(skilled: ScoreDistribution, threshold: float) -> float:
    """Return c, at least 1, such that the best of n forgeries less c * ln(n) has the FAR of a single forgery."""
    far = 1 - skilled.compute_rejection_rate(threshold)
    return max((skilled.compute_quantile(1 - far / _ATTEMPT_COUNT) - threshold) / float(np.log(_ATTEMPT_COUNT)), 1)


def _compute_pooled_rate(writers: list[Floats], threshold: float) -> float:
    return float(compute_rejection_rate(np.concatenate(writers), threshold))
