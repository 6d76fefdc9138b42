"""Envelope and stroke counts in polar and Cartesian coordinates, with discrete HMMs, after Ferrer et al. (2005)."""

from collections.abc import Sequence

import numpy as np
from sklearn.cluster import KMeans
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from inkproof.arrays import Floats, Indices, Mask
from inkproof.evaluation.baselines.hmm import DiscreteHmm
from inkproof.evaluation.baselines.inputs import extract_gray_ink
from inkproof.evaluation.systems import EnrolledWriter

_INPUT_SHAPE = (128, 256)
_STEP_COUNT, _STATE_COUNT, _SYMBOL_COUNT = 64, 16, 32


def _compute_polar_features(ink: Mask) -> Floats:
    """Return (64, 3): each sector's envelope radius, its first difference, and its fraction of the ink."""
    rows, columns = np.nonzero(ink)
    offsets = (columns - columns.mean()) / ink.shape[1] + 1j * (rows - rows.mean()) / ink.shape[0]
    sector = ((np.angle(offsets) / (2 * np.pi) + 0.5) * _STEP_COUNT).astype(int) % _STEP_COUNT
    radius = np.zeros(_STEP_COUNT)
    np.maximum.at(radius, sector, np.abs(offsets))
    return np.stack([radius, radius - np.roll(radius, 1), np.bincount(sector, minlength=_STEP_COUNT) / len(sector)], 1)


def _compute_cartesian_features(ink: Mask) -> Floats:
    """Return (64, 6): the envelope's two ends and the stroke crossings, for evenly spaced columns and rows."""
    features = []
    for plane in (ink, ink.T):
        scan_lines = plane[:, np.linspace(0, plane.shape[1] - 1, _STEP_COUNT).astype(int)]
        features += [
            scan_lines.argmax(0) / len(scan_lines),
            scan_lines[::-1].argmax(0) / len(scan_lines),
            (scan_lines[1:] & ~scan_lines[:-1]).sum(0),
        ]
    return np.stack(features, 1)


def _extract_sequences(content: bytes) -> tuple[Floats, Floats]:
    ink = extract_gray_ink(content, _INPUT_SHAPE)
    return _compute_polar_features(ink >= 0.25 * ink.max()), _compute_cartesian_features(ink >= 0.25 * ink.max())


class GeometricHmm:
    def __init__(self, background: Sequence[bytes]) -> None:
        self._codebooks = [
            make_pipeline(StandardScaler(), KMeans(_SYMBOL_COUNT, random_state=0)).fit(np.concatenate(sequences))
            for sequences in zip(*map(_extract_sequences, background), strict=True)
        ]

    def extract_features(self, content: bytes) -> list[Indices]:
        return [
            codebook.predict(steps)
            for codebook, steps in zip(self._codebooks, _extract_sequences(content), strict=True)
        ]

    def enroll(self, references: Sequence[list[Indices]]) -> EnrolledWriter:
        models = [
            DiscreteHmm.fit(np.stack(sequences), _STATE_COUNT, _SYMBOL_COUNT)
            for sequences in zip(*references, strict=True)
        ]

        def compute_log_likelihood(probe: list[Indices]) -> float:
            return (
                float(sum(model.compute_log_likelihood(symbols) for model, symbols in zip(models, probe, strict=True)))
                / _STEP_COUNT
            )

        mean_reference_score = np.mean([compute_log_likelihood(reference) for reference in references])
        return EnrolledWriter(lambda probe: compute_log_likelihood(probe) - float(mean_reference_score))
