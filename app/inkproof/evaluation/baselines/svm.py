"""Baselines with an SVM per writer: on the displacement paper's CNN, and on the textures of Ferrer et al. (2012)."""

from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
from scipy.fft import dct
from sklearn.metrics.pairwise import euclidean_distances
from sklearn.model_selection import GridSearchCV, StratifiedKFold
from sklearn.svm import SVC

from inkproof.arrays import Floats, Indices
from inkproof.evaluation.baselines.inputs import PAPER_INPUT, extract_gray_ink
from inkproof.evaluation.systems import EnrolledWriter
from inkproof.inference.session import create_session

type ScoreFunction = Callable[[Floats], float]

_TEXTURE_INPUT_SHAPE = (160, 320)
_NEIGHBOR_OFFSETS = ((0, 1), (-1, 1), (-1, 0), (-1, -1), (0, -1), (1, -1), (1, 0), (1, 1))
_DCT_COEFFICIENT_COUNT = 168  # retained from each sector's histogram
_LS_SVM_REGULARIZATION = 0.05
_LINEAR_SVM_C_GRID = (0.01, 1.0, 100.0)
_MAX_FOLD_COUNT = 5


class PaperCnn:
    """The last dense layer of the displacement paper's CNN, with a linear SVM."""

    def __init__(self, network_path: Path, background: Sequence[bytes]) -> None:
        self._session = create_session(network_path)
        self._negatives = np.stack([self.extract_features(content) for content in background])

    def extract_features(self, content: bytes) -> Floats:
        batch = extract_gray_ink(content, PAPER_INPUT)[None, None]
        features: Floats = self._session.run(["features"], {"input": batch})[0][0]
        return features / (float(np.linalg.norm(features)) + 1e-9)

    def enroll(self, references: Sequence[Floats]) -> EnrolledWriter:
        return EnrolledWriter(fit_linear_svm(np.stack(references), self._negatives))


class LbpSvm:
    """Histograms of local binary patterns (LBP), with a linear SVM."""

    def __init__(self, background: Sequence[bytes]) -> None:
        self._negatives = np.stack([self.extract_features(content) for content in background])

    def extract_features(self, content: bytes) -> Floats:
        return _compute_lbp_histograms(extract_gray_ink(content, _TEXTURE_INPUT_SHAPE)).ravel()

    def enroll(self, references: Sequence[Floats]) -> EnrolledWriter:
        return EnrolledWriter(fit_linear_svm(np.stack(references), self._negatives))


class TextureLsSvm:
    """One least-squares SVM on LBP and one on local derivative patterns (LDP), with their scores averaged."""

    def __init__(self, background: Sequence[bytes]) -> None:
        self._negatives = [np.stack(vectors) for vectors in zip(*map(self.extract_features, background), strict=True)]

    def extract_features(self, content: bytes) -> tuple[Floats, Floats]:
        ink = extract_gray_ink(content, _TEXTURE_INPUT_SHAPE)
        lbp, ldp = (
            dct(histograms, norm="ortho")[:, :_DCT_COEFFICIENT_COUNT].ravel()
            for histograms in (_compute_lbp_histograms(ink), _compute_ldp_histograms(ink))
        )
        return lbp, ldp

    def enroll(self, references: Sequence[tuple[Floats, Floats]]) -> EnrolledWriter:
        score_lbp, score_ldp = (
            fit_least_squares_svm(np.stack(positives), negatives)
            for positives, negatives in zip(zip(*references, strict=True), self._negatives, strict=True)
        )
        return EnrolledWriter(lambda probe: (score_lbp(probe[0]) + score_ldp(probe[1])) / 2)


def fit_linear_svm(positives: Floats, negatives: Floats) -> ScoreFunction:
    """Fit a class-balanced linear SVM, selecting C by cross-validation if there are two or more positives."""
    vectors = np.concatenate([positives, negatives])
    gram, labels = vectors @ vectors.T, (np.arange(len(vectors)) < len(positives)).astype(int)
    svm = SVC(kernel="precomputed", class_weight={1: len(negatives) / len(positives), 0: 1})
    if len(positives) > 1:
        folds = StratifiedKFold(min(_MAX_FOLD_COUNT, len(positives)))
        search = GridSearchCV(svm, {"C": _LINEAR_SVM_C_GRID}, cv=folds, scoring=_compute_balanced_accuracy, refit=False)
        svm.set_params(**search.fit(gram, labels).best_params_)
    svm.fit(gram, labels)
    weights = svm.dual_coef_[0] @ vectors[svm.support_]
    return lambda vector: float(weights @ vector + svm.intercept_[0])


def fit_least_squares_svm(positives: Floats, negatives: Floats) -> ScoreFunction:
    """Fit an LS-SVM with a Gaussian kernel. Its equality constraints make the fit one linear system."""
    vectors = np.concatenate([positives, negatives])
    squared_distances, squared_norms = euclidean_distances(vectors, squared=True), (vectors**2).sum(1)
    bandwidth, labels = np.median(squared_distances), np.where(np.arange(len(vectors)) < len(positives), 1.0, -1.0)
    slack = _LS_SVM_REGULARIZATION * np.where(labels > 0, len(positives) / len(negatives), 1)
    matrix = np.pad(np.exp(-squared_distances / bandwidth) + np.diag(slack), (1, 0), constant_values=1)
    matrix[0, 0] = 0
    solution = np.linalg.solve(matrix, np.append(0, labels))
    bias, weights = solution[0], solution[1:]
    return lambda x: float(weights @ np.exp((2 * vectors @ x - squared_norms - x @ x) / bandwidth) + bias)


def _compute_balanced_accuracy(svm: SVC, gram: Floats, labels: Floats) -> float:
    is_correct = svm.predict(gram) == labels
    return float(is_correct[labels == 1].mean() + is_correct[labels == 0].mean()) / 2


def _compute_lbp_histograms(ink: Floats) -> Floats:
    return _compute_sector_histograms([np.roll(ink, offset, (0, 1)) > ink for offset in _NEIGHBOR_OFFSETS], ink)


def _compute_ldp_histograms(ink: Floats) -> Floats:
    """Return (48, 256): for each of four directions, which neighbors' derivatives have the opposite sign."""
    derivatives = [ink - np.roll(ink, offset, (0, 1)) for offset in _NEIGHBOR_OFFSETS[:4]]
    patterns = [
        [np.roll(derivative, offset, (0, 1)) * derivative < 0 for offset in _NEIGHBOR_OFFSETS]
        for derivative in derivatives
    ]
    return np.concatenate([_compute_sector_histograms(bit_planes, ink) for bit_planes in patterns])


def _compute_sector_histograms(bit_planes: list[Floats], ink: Floats) -> Floats:
    """Return (12, 256): square roots of the 8-bit codes' frequencies on the ink, in 3 x 4 overlapping sectors."""
    codes: Indices = np.packbits(np.stack(bit_planes), axis=0)[0]
    height, width = ink.shape
    sectors = [
        np.s_[row * height // 4 : (row + 2) * height // 4, column * width // 5 : (column + 2) * width // 5]
        for row in range(3)
        for column in range(4)
    ]
    counts = np.stack([np.bincount(codes[sector][ink[sector] > 0], minlength=256) for sector in sectors])
    histograms: Floats = np.sqrt(counts / max(int(counts.sum()), 1), dtype=np.float32)
    return histograms
