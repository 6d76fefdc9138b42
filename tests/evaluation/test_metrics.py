import numpy as np
import pytest
from scipy.special import ndtr

from inkproof.evaluation.metrics import (
    FAILURE_SCORE,
    bootstrap_statistic,
    compute_eer,
    compute_interval,
    compute_rejection_rate,
)


def test_compute_eer_known_values():
    assert compute_eer([3, 4], [1, 2])[0] == 0
    assert compute_eer([1, 2], [3, 4])[0] == 1
    assert compute_eer([1, 1], [1, 1])[0] == 0.5
    assert compute_eer([2, 4, 5, 6], [0, 1, 1.5, 4.5]) == (0.25, 4)
    assert compute_eer([FAILURE_SCORE, 4, 5, 6], [0, 1, 2, 3])[0] == 0.25


@pytest.mark.parametrize("separation", [0, 1, 3])
def test_compute_eer_of_normal_distributions(separation):
    rng = np.random.default_rng(separation)
    eer, threshold = compute_eer(rng.normal(separation, 1, 20_000), rng.normal(0, 1, 20_000))
    assert eer == pytest.approx(ndtr(-separation / 2), abs=0.01)
    assert threshold == pytest.approx(separation / 2, abs=0.05)


def test_compute_rejection_rate_accepts_score_at_threshold():
    assert compute_rejection_rate([3, 1, 2, 2], [1, 2, 2.5]).tolist() == [0, 0.25, 0.75]


def test_bootstrap_interval_matches_standard_error():
    rng = np.random.default_rng(0)
    values = rng.normal(0, 1, 100).tolist()
    low, high = compute_interval(bootstrap_statistic(values, np.mean, 1000, rng))
    assert high - low == pytest.approx(2 * 1.96 * np.std(values) / 10, rel=0.1)
