"""Error rates and bootstrap intervals. A higher score means more likely genuine; one at the threshold is accepted."""

from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import ArrayLike

from inkproof.arrays import Floats

FAILURE_SCORE = -1e9  # of a probe that could not be scored, or whose enrollment failed


def compute_rejection_rate(scores: ArrayLike, thresholds: ArrayLike) -> Floats:
    """Return the fraction of `scores` below each threshold: the FRR of genuine scores, or 1 - FAR of forgeries'."""
    sorted_scores = np.sort(scores)
    return np.asarray(np.searchsorted(sorted_scores, thresholds) / len(sorted_scores))


def compute_error_curve(genuine: ArrayLike, forged: ArrayLike) -> tuple[Floats, Floats, Floats]:
    """Return ascending thresholds, and the FRR and FAR at each."""
    thresholds = np.union1d(genuine, forged)
    thresholds = np.append(thresholds, np.nextafter(thresholds[-1], np.inf))
    return thresholds, compute_rejection_rate(genuine, thresholds), 1 - compute_rejection_rate(forged, thresholds)


def compute_eer(genuine: ArrayLike, forged: ArrayLike) -> tuple[float, float]:
    """Return the equal error rate and its threshold."""
    thresholds, frr, far = compute_error_curve(genuine, forged)
    return float(np.interp(0, frr - far, frr)), float(np.interp(0, frr - far, thresholds))


def bootstrap_statistic[Writer](
    writers: Sequence[Writer], statistic: Callable[[list[Writer]], float], resample_count: int, rng: np.random.Generator
) -> Floats:
    """Return `statistic` on `resample_count` resamples of whole writers, since one writer's scores are correlated."""
    resamples = rng.integers(len(writers), size=(resample_count, len(writers)))
    return np.array([statistic([writers[index] for index in indices]) for indices in resamples.tolist()])


def compute_interval(replicates: ArrayLike) -> tuple[float, float]:
    """Return the 95% percentile interval of bootstrap `replicates`."""
    low, high = np.quantile(np.asarray(replicates, float), (0.025, 0.975))
    return float(low), float(high)
