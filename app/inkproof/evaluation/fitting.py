"""Fits the scorer and the EER predictor on episodes, and scores episodes by cross-validation."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from sklearn.linear_model import LogisticRegression, QuantileRegressor, Ridge
from sklearn.preprocessing import StandardScaler

from inkproof.arrays import Floats
from inkproof.evaluation.episodes import Episode
from inkproof.evaluation.metrics import compute_eer
from inkproof.inference.calibration import EerPredictor, LinearModel, Scorer
from inkproof.inference.reliability import RECOMMENDED_SAMPLE_COUNT
from inkproof.inference.scoring import CONDITIONS, SCORER_INPUTS

_LOGISTIC_REGRESSION_ALPHA = 0.003  # for sample weights that sum to 1; selected by leave-one-dataset-out validation
_RIDGE_ALPHA = 0.01  # per episode
_SILENT_FRR = 0.03  # of the genuine probes under any conditions
_MAX_QUANTILE_ROWS = 4000
_MIN_DATASET_FOLDS = 3
_WRITER_FOLD_COUNT = 5
_HIGH_RELIABILITY_FRACTION = 1 / 3
_LOW_RELIABILITY_FRACTION = 1 / 4
_SIMPLE_SIGNATURE_FRACTION = 0.15


@dataclass(frozen=True)
class ScoredEpisode:
    episode: Episode
    genuine: Floats
    skilled: Floats
    random: Floats


def score_episode(episode: Episode, scorer: Callable[[Floats], Floats]) -> ScoredEpisode:
    return ScoredEpisode(episode, scorer(episode.genuine), scorer(episode.skilled), scorer(episode.random))


def fit_scorer(episodes: list[Episode]) -> Scorer:
    """Fit a logistic regression with equal priors, whose output is a log-likelihood ratio.

    A dataset's weight is the root of its size, so that none dominates. Random forgeries lie far from the boundary
    and hardly affect the fit, but they exclude weights that would accept them.
    """
    dataset_sizes = Counter(episode.dataset_name for episode in episodes)
    inputs, labels, weights = [], [], []
    for episode in episodes:
        for probes, is_genuine in ((episode.genuine, True), (episode.skilled, False), (episode.random, False)):
            inputs.append(probes)
            labels += [is_genuine] * len(probes)
            weights += [dataset_sizes[episode.dataset_name] ** -0.5 / len(probes) for _ in probes]
    scaling_inputs = np.concatenate([probes for episode in episodes for probes in (episode.genuine, episode.skilled)])
    return _fit_conditional(np.concatenate(inputs), np.array(labels), np.array(weights) / sum(weights), scaling_inputs)


def score_cross_validated(episodes: list[Episode]) -> list[ScoredEpisode]:
    """Score each episode with a scorer fitted without its dataset; with too few datasets, without its writer fold."""
    folds: list[object] = [episode.dataset_name for episode in episodes]
    if len(set(folds)) < _MIN_DATASET_FOLDS:
        writers = sorted({(episode.dataset_name, episode.writer) for episode in episodes})
        fold_by_writer = {writer: index % _WRITER_FOLD_COUNT for index, writer in enumerate(writers)}
        folds = [fold_by_writer[episode.dataset_name, episode.writer] for episode in episodes]
    pairs = list(zip(episodes, folds, strict=True))
    scorers = {
        held_out: fit_scorer([episode for episode, fold in pairs if fold != held_out]) for held_out in set(folds)
    }
    return [score_episode(episode, scorers[fold]) for episode, fold in pairs]


def fit_rejection_margin(results: list[ScoredEpisode], threshold: float) -> LinearModel:
    """Predict from the conditions how far below `threshold` the _SILENT_FRR quantile of the genuine scores lies."""
    conditions = np.concatenate([result.episode.genuine[:, -len(CONDITIONS) :] for result in results])
    shortfalls = threshold - np.concatenate([result.genuine for result in results])
    rows = np.random.default_rng(0).permutation(len(shortfalls))[:_MAX_QUANTILE_ROWS]
    model = QuantileRegressor(quantile=1 - _SILENT_FRR, alpha=1e-3).fit(conditions[rows], shortfalls[rows])
    return LinearModel(weights=model.coef_.tolist(), bias=float(model.intercept_))


def fit_eer_predictor(results: list[ScoredEpisode]) -> EerPredictor:
    episodes = [result.episode for result in results]
    inputs = np.stack([episode.predictor_inputs for episode in episodes])
    root_eers = np.sqrt([compute_eer(result.genuine, result.skilled)[0] for result in results])
    scaler = StandardScaler().fit(inputs)
    ridge = Ridge(alpha=_RIDGE_ALPHA * len(episodes)).fit(scaler.transform(inputs), root_eers)
    model = _fold_scaler(ridge.coef_, ridge.intercept_, scaler)
    predictions = model(inputs)
    residuals, is_single = root_eers - predictions, np.array([episode.reference_count == 1 for episode in episodes])
    single_low, single_high = np.quantile(residuals[is_single] if is_single.any() else residuals, (0.1, 0.9))
    low, high = np.quantile(residuals if is_single.all() else residuals[~is_single], (0.1, 0.9))
    graded_count = min(max(episode.reference_count for episode in episodes), RECOMMENDED_SAMPLE_COUNT)
    graded_predictions = predictions[[episode.reference_count == graded_count for episode in episodes]]
    log_lengths = [episode.genuine[0, SCORER_INPUTS.index("length")] for episode in episodes]
    return EerPredictor(
        root_eer=model,
        residuals=(low, high),
        single_sample_residuals=(single_low, single_high),
        high_below=np.quantile(graded_predictions, _HIGH_RELIABILITY_FRACTION),
        low_above=np.quantile(graded_predictions, 1 - _LOW_RELIABILITY_FRACTION),
        simple_below=np.quantile(log_lengths, _SIMPLE_SIGNATURE_FRACTION),
    )


def _fit_conditional(inputs: Floats, labels: Floats, weights: Floats, scaling_inputs: Floats) -> Scorer:
    """Fit one regression on the features and their products with each condition, standardized by `scaling_inputs`."""
    features, conditions = np.split(inputs, [-len(CONDITIONS)], axis=1)
    scaler = StandardScaler().fit(scaling_inputs[:, : -len(CONDITIONS)])
    mean_conditions = scaling_inputs[:, -len(CONDITIONS) :].mean(0)
    terms = np.column_stack([scaler.transform(features), np.ones(len(inputs))])
    # Centered, so that regularization shrinks toward the scorer of the mean conditions.
    factors = np.column_stack([np.ones(len(inputs)), conditions - mean_conditions])
    products = (factors[:, :, None] * terms[:, None]).reshape(len(inputs), -1)
    model = LogisticRegression(alpha=_LOGISTIC_REGRESSION_ALPHA, solver="newton-cholesky").fit(
        products, labels, weights
    )
    coefficients = model.coef_.reshape(factors.shape[1], -1)
    coefficients[0] -= mean_conditions @ coefficients[1:]
    coefficients[0, -1] += model.intercept_[0]
    plain, *conditional = (_fold_scaler(row[:-1], row[-1], scaler) for row in coefficients)
    return Scorer(plain=plain, conditional=conditional)


def _fold_scaler(weights: Floats, bias: float, scaler: StandardScaler) -> LinearModel:
    """Return the equivalent model on unscaled inputs."""
    slopes = weights / scaler.scale_
    return LinearModel(weights=slopes.tolist(), bias=float(bias - slopes @ scaler.mean_))
