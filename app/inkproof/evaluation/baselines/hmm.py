"""A left-to-right hidden Markov model with discrete emissions."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from inkproof.arrays import Floats, Indices

_PSEUDO_COUNT = 0.15  # Dirichlet smoothing: a few references leave most symbols unseen


@dataclass(frozen=True)
class DiscreteHmm:
    """Starts in state 0. `transitions` is (states, states) and `emissions` is (states, symbols); rows sum to 1."""

    transitions: Floats
    emissions: Floats

    @classmethod
    def fit(cls, sequences: Indices, state_count: int, symbol_count: int, iteration_count: int = 3) -> Self:
        """Fit emissions to `sequences` (count, length) by Baum-Welch, starting from equal state occupancy.

        The transitions are fixed so that the expected duration of a state is `length / state_count`.
        """
        length = sequences.shape[1]
        advance_probability = state_count / length
        transitions = (1 - advance_probability) * np.eye(state_count) + advance_probability * np.eye(state_count, k=1)
        transitions[-1, -1] = 1
        occupancy = np.eye(state_count)[np.arange(length) * state_count // length]
        posteriors = np.broadcast_to(occupancy, (len(sequences), *occupancy.shape))
        one_hot_symbols = np.eye(symbol_count)[sequences]
        model = cls(transitions, _estimate_emissions(posteriors, one_hot_symbols))
        for _ in range(iteration_count):
            posteriors = np.stack([model.compute_posteriors(sequence) for sequence in sequences])
            model = cls(transitions, _estimate_emissions(posteriors, one_hot_symbols))
        return model

    def compute_log_likelihood(self, sequence: Indices) -> float:
        """Return ln P(`sequence`), summed over all state paths."""
        _, scales = self._run_forward_pass(sequence)
        return float(np.log(scales).sum())

    def compute_posteriors(self, sequence: Indices) -> Floats:
        """Return P(state at step t | `sequence`), of shape (length, states)."""
        forward, scales = self._run_forward_pass(sequence)
        backward = np.ones_like(forward)
        for step in range(len(sequence) - 1, 0, -1):
            backward[step - 1] = self.transitions @ (self.emissions[:, sequence[step]] * backward[step]) / scales[step]
        return forward * backward

    def _run_forward_pass(self, sequence: Indices) -> tuple[Floats, Floats]:
        """Return the forward probabilities (length, states), normalized at each step, and the normalizers (length,)."""
        forward, scales = np.empty((len(sequence), len(self.transitions))), np.empty(len(sequence))
        prior = np.eye(len(self.transitions))[0]
        for step, symbol in enumerate(sequence):
            joint = prior * self.emissions[:, symbol]
            scales[step] = joint.sum()
            forward[step] = joint / scales[step]
            prior = forward[step] @ self.transitions
        return forward, scales


def _estimate_emissions(posteriors: Floats, one_hot_symbols: Floats) -> Floats:
    counts = np.einsum("nts,ntk->sk", posteriors, one_hot_symbols) + _PSEUDO_COUNT
    emissions: Floats = counts / counts.sum(axis=1, keepdims=True)
    return emissions
