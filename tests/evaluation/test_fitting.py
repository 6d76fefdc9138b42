from dataclasses import replace

import numpy as np
import pytest
from scipy.stats import norm

from inkproof.evaluation.episodes import Episode
from inkproof.evaluation.fitting import fit_scorer, score_cross_validated, score_episode
from inkproof.evaluation.protocols import PROBE_KINDS
from inkproof.evaluation.thresholds import (
    ScoreDistribution,
    estimate_attempt_cost,
    measure_operating_point,
    select_thresholds,
)
from inkproof.inference.scoring import CONDITIONS

UNSET = [0] * (len(CONDITIONS) - 2)  # only the first two conditions vary


def generate_episodes(dataset_name, informative_index=0, writer_count=40, is_conditional=False):
    """One input is N(1, 1) for genuine signatures and N(-1, 1) for forgeries, so the true score is twice that input.

    With `is_conditional`, it is informative only where the first condition is 1.
    """
    rng, direction = np.random.default_rng(ord(dataset_name)), np.eye(3)[informative_index]

    def generate_inputs(mean):
        conditions = rng.integers(2, size=(50, 2))
        is_informative = conditions[:, :1] if is_conditional else np.ones((50, 1))
        return np.column_stack(
            [rng.normal(mean * direction * is_informative, 1), conditions, np.zeros((50, len(UNSET)))]
        )

    return [
        Episode(dataset_name, str(writer), 5, np.zeros(1), *map(generate_inputs, (1, -1, -5)))
        for writer in range(writer_count)
    ]


def test_fit_scorer_estimates_log_likelihood_ratio():
    scorer = fit_scorer(generate_episodes("a", writer_count=160))
    for conditions in ([0, 0], [1, 0], [1, 1]):
        assert 1.6 < scorer(np.array([1, 0, 0, *conditions, *UNSET])) < 2.1  # regularization shrinks the weight
        assert scorer(np.array([[0, 1, 0, *conditions, *UNSET], [0, 0, 0, *conditions, *UNSET]])) == pytest.approx(
            [0, 0], abs=0.12
        )


def test_fit_scorer_weights_input_by_condition():
    episodes = generate_episodes("a", writer_count=160, is_conditional=True)
    scorer = fit_scorer([replace(episode, random=episode.random[:0]) for episode in episodes])
    assert scorer(np.array([[1, 0, 0, 0, 1, *UNSET], [1, 0, 0, 1, 1, *UNSET]])) == pytest.approx([0, 2], abs=0.35)


def test_score_cross_validated_holds_out_dataset():
    results = score_cross_validated([*generate_episodes("a"), *generate_episodes("b"), *generate_episodes("c", 1)])

    def compute_margin(name):
        selected = [result for result in results if result.episode.dataset_name == name]
        return np.mean([result.genuine.mean() - result.skilled.mean() for result in selected])

    assert compute_margin("a") > 1.5 and compute_margin("c") < 0.2


def test_select_thresholds_for_normal_distributions():
    episodes = [*generate_episodes("a"), *generate_episodes("b", writer_count=20)]
    results = [score_episode(episode, lambda inputs: 2 * inputs[:, 0]) for episode in episodes]
    genuine, skilled, random = (ScoreDistribution.from_episodes(results, kind) for kind in PROBE_KINDS)
    thresholds = select_thresholds(genuine, skilled)
    assert thresholds["balanced"] == pytest.approx(0, abs=0.15)
    assert thresholds["strict"] == pytest.approx(norm.isf(0.02, -2, 2), abs=0.25)
    point = measure_operating_point(0, genuine, skilled, random)
    for low, high in (point.frr_interval, point.far_skilled_interval):
        assert low < norm.cdf(-1) < high < low + 0.06
    best_of_twenty = np.random.default_rng(0).normal(-2, 2, (5000, 20)).max(1)
    assert np.mean(best_of_twenty - estimate_attempt_cost(skilled, 0) * np.log(20) >= 0) < point.far_skilled + 0.03
