from itertools import product

import numpy as np
import pytest

from inkproof.evaluation.baselines.hmm import DiscreteHmm


@pytest.mark.parametrize("seed", range(5))
def test_forward_backward_matches_path_enumeration(seed):
    rng = np.random.default_rng(seed)
    model = DiscreteHmm(rng.dirichlet(np.ones(3), 3), rng.dirichlet(np.ones(4), 3))
    sequence = rng.integers(4, size=5)
    joint = np.zeros((5, 3))
    for tail in product(range(3), repeat=4):
        path = np.array([0, *tail])
        joint[range(5), path] += model.transitions[path[:-1], path[1:]].prod() * model.emissions[path, sequence].prod()
    assert model.compute_log_likelihood(sequence) == pytest.approx(np.log(joint[0].sum()))
    assert model.compute_posteriors(sequence) == pytest.approx(joint / joint[0].sum())


def test_fit_aligns_states_with_segments_of_unequal_length():
    sequences = np.array([np.repeat([0, 1, 2, 3], counts) for counts in ([2, 6, 4, 4], [3, 6, 2, 5], [2, 7, 3, 4])])
    initial, fitted = (DiscreteHmm.fit(sequences, 4, 4, iteration_count) for iteration_count in (0, 3))
    assert fitted.emissions.argmax(axis=1).tolist() == [0, 1, 2, 3]
    assert all(fitted.compute_log_likelihood(row) > initial.compute_log_likelihood(row) for row in sequences)
