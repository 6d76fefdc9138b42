"""Summarizes trials as error rates by dataset, with bootstrap intervals over writers."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Literal

import numpy as np
from scipy.stats import spearmanr

from inkproof.arrays import Floats
from inkproof.evaluation.datasets import DatasetWriter, StoredImage
from inkproof.evaluation.metrics import FAILURE_SCORE, bootstrap_statistic, compute_eer, compute_interval
from inkproof.evaluation.protocols import ProbeKind, Trial
from inkproof.inference.reliability import StabilityAssessment
from inkproof.inference.stability import DEFAULT_SEGMENTATION

type Row = dict[str, float]
type PredictorName = Literal["predicted_eer", "entropy", "energy"]

_RESAMPLE_COUNT = 200
_NO_FORGERIES_NOTE = "There are no forgeries, so eer, far_skilled and the forecast cannot be measured."
_STORE_NOTE = (
    "The error rates on the documents that you verify cannot be measured from the store. It keeps only enrolled "
    "samples and reviewed signatures, so the row `store` mostly compares samples with each other: the same day, pen "
    "and scanner. Its frr can be 0 while the service rejects many genuine cheques. To measure that, see how often "
    "reviewers overturn decisions (`inkproof monitor`), or evaluate a directory of labeled documents."
)


@dataclass(frozen=True)
class Summary:
    """`inkproof evaluate --json` prints these fields by name."""

    rows: dict[str, Row]  # percentages, by dataset and then "mean"
    forecast: Row  # empty for a system that predicts no error rate
    limitations: list[str]  # what the data could not measure


def summarize_trials(trials: list[Trial]) -> Summary:
    """Compute the rates that the data supports: without forgeries, for example, there is no `eer`."""
    rng, rows, replicates = np.random.default_rng(0), {}, {}
    has_decisions = any(trial.stability for trial in trials)
    for name in dict.fromkeys(trial.writer.dataset_name for trial in trials):
        dataset_trials = [trial for trial in trials if trial.writer.dataset_name == name]
        rows[name] = _compute_rates(dataset_trials, has_decisions)
        if writers := list(group_by_writer(select_with_forgeries(dataset_trials)).values()):
            replicates[name] = bootstrap_statistic(
                writers, lambda resample: _compute_pooled_eer(list(chain(*resample))), _RESAMPLE_COUNT, rng
            )
    columns = dict.fromkeys(column for row in rows.values() for column in row)
    rows["mean"] = {
        column: float(np.mean([row[column] for row in rows.values() if column in row])) for column in columns
    }
    if replicates:
        replicates["mean"] = np.mean(list(replicates.values()), axis=0)
    for name, eers in replicates.items():
        low, high = compute_interval(eers)
        rows[name] = {"eer": rows[name]["eer"], "eer_low": low, "eer_high": high} | rows[name]
    percentages = {name: {column: 100 * value for column, value in row.items()} for name, row in rows.items()}
    forecast = _evaluate_predictors([trial for trial in select_with_forgeries(trials) if trial.stability])
    return Summary(percentages, forecast, _list_limitations(trials))


def pool_scores(trials: Iterable[Trial], kind: ProbeKind) -> Floats:
    return np.concatenate([trial.scores[kind] for trial in trials])


def group_by_writer(trials: Iterable[Trial]) -> dict[DatasetWriter, list[Trial]]:
    groups = defaultdict(list)
    for trial in trials:
        groups[trial.writer].append(trial)
    return dict(groups)


def select_with_forgeries(trials: Iterable[Trial]) -> list[Trial]:
    return [trial for trial in trials if len(trial.scores["skilled"])]


def compute_per_trial_eer(trials: Iterable[Trial]) -> float:
    """Return the mean EER with a separate threshold for each trial."""
    return float(np.mean([_compute_pooled_eer([trial]) for trial in trials]))


def average_predictor(trials: Iterable[Trial], name: PredictorName) -> float:
    return float(np.mean([_get_predictor(trial.stability, name) if trial.stability else 0 for trial in trials]))


def _get_predictor(stability: StabilityAssessment, name: PredictorName) -> float:
    metrics = stability.scalars[DEFAULT_SEGMENTATION]
    return {"predicted_eer": stability.predicted_eer, "entropy": metrics.entropy, "energy": metrics.energy}[name] or 0


def _compute_pooled_eer(trials: Sequence[Trial], forgery_kind: ProbeKind = "skilled") -> float:
    return compute_eer(pool_scores(trials, "genuine"), pool_scores(trials, forgery_kind))[0]


def _compute_acceptance_rate(trials: Sequence[Trial], kind: ProbeKind) -> float:
    return float(np.concatenate([trial.accepted[kind] for trial in trials]).mean())


def _compute_rates(trials: list[Trial], has_decisions: bool) -> Row:
    skilled_trials, has_random = select_with_forgeries(trials), len(pool_scores(trials, "random")) > 0
    row: Row = {}
    if skilled_trials:
        row |= {"eer": _compute_pooled_eer(skilled_trials), "eer_per_writer": compute_per_trial_eer(skilled_trials)}
    if has_random:
        row["eer_random"] = _compute_pooled_eer(trials, "random")
    if has_decisions:
        row["frr"] = 1 - _compute_acceptance_rate(trials, "genuine")
        row |= {"far_skilled": _compute_acceptance_rate(trials, "skilled")} if skilled_trials else {}
        row |= {"far_random": _compute_acceptance_rate(trials, "random")} if has_random else {}
    return row | {"refused": float(np.mean(pool_scores(trials, "genuine") == FAILURE_SCORE))}


def _evaluate_predictors(trials: list[Trial]) -> Row:
    """Return each predictor's rank correlation with the writers' EERs, and the EER of each reliability grade."""
    trials_by_writer = list(group_by_writer(trials).values())
    eers, row = [compute_per_trial_eer(writer_trials) for writer_trials in trials_by_writer], {}
    names: tuple[PredictorName, ...] = ("predicted_eer", "entropy", "energy")
    for name in names:
        predictions = [average_predictor(writer_trials, name) for writer_trials in trials_by_writer]
        if len(set(predictions)) > 1 and len(set(eers)) > 1:
            row[f"spearman_{name}"] = float(spearmanr(predictions, eers).statistic)
    for grade in ("high", "medium", "low"):
        if graded_trials := [trial for trial in trials if trial.stability and trial.stability.reliability == grade]:
            row[f"eer_graded_{grade}"] = 100 * compute_per_trial_eer(graded_trials)
    return row


def _list_limitations(trials: list[Trial]) -> list[str]:
    conditions = [
        (_STORE_NOTE, any(isinstance(trial.writer.genuine[0], StoredImage) for trial in trials)),
        (_NO_FORGERIES_NOTE, not select_with_forgeries(trials)),
    ]
    return [note for note, applies in conditions if applies]
