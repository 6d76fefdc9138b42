"""Fits a bundle's calibration on a dataset. Needs no torch."""

import math
from functools import partial
from pathlib import Path

import numpy as np
from safetensors.numpy import load_file

from inkproof.arrays import Floats
from inkproof.evaluation.datasets import DatasetWriter, InvalidDatasetError, group_by_dataset
from inkproof.evaluation.episodes import Episode, run_episodes
from inkproof.evaluation.fitting import (
    ScoredEpisode,
    fit_eer_predictor,
    fit_rejection_margin,
    fit_scorer,
    score_cross_validated,
    score_episode,
)
from inkproof.evaluation.protocols import PROBE_KINDS, ProbeKind
from inkproof.evaluation.thresholds import (
    ScoreDistribution,
    compute_det_curve,
    estimate_attempt_cost,
    measure_channel_rates,
    measure_operating_point,
    select_thresholds,
)
from inkproof.inference.bundle import COHORT_FILE, TrainingRecord, write_manifest
from inkproof.inference.calibration import Calibration
from inkproof.inference.reliability import RECOMMENDED_SAMPLE_COUNT
from inkproof.inference.scoring import SCORER_INPUTS, Cohort
from inkproof.parallel import map_with_progress

MIN_WRITERS = 5
_MIN_REFIT_WRITERS = 40  # with forgeries; on fewer, a new scorer would be worse than the bundle's
_MAX_WRITERS_PER_DATASET = 45
_MAX_WRITERS_OF_SINGLE_DATASET = 1000
_RANDOM_FORGERY_COUNT = 3  # per writer
_REVIEW_MARGIN = 0.7  # a factor of 2 in the likelihood ratio
# The fractions of random forgeries below the attempt and same-writer distances, and of genuine probes above the
# impostor distance.
_ATTEMPT_QUANTILE = 0.03
_SAME_WRITER_QUANTILE = 0.01
_IMPOSTOR_TAIL_FRACTION = 0.003
_MIN_IMPOSTOR_RATIO = 1.15  # to the same-writer distance; so extreme a quantile alone rests on one or two writers


def select_calibration_writers(
    writers: list[DatasetWriter], training_record: TrainingRecord, needs_forgeries: bool = False
) -> list[DatasetWriter]:
    """Return the writers outside the network's training data, on which its error rates are optimistic."""
    trained = set(training_record.writers)
    unseen = [
        writer
        for writer in writers
        if len(writer.genuine) > 1 and not (trained and writer.compute_fingerprint() in trained)
    ]
    if sum(bool(writer.forged) or not needs_forgeries for writer in unseen) < MIN_WRITERS:
        raise InvalidDatasetError(
            f"Calibration needs {MIN_WRITERS} writers with at least 2 genuine signatures each"
            f"{' and forgeries' if needs_forgeries else ''}, whom the network is not trained on. "
            "Training on signatures holds out every fourth writer for it."
        )
    return unseen


def calibrate_bundle(bundle: Path, writers: list[DatasetWriter], base: Calibration | None, jobs: int = 0) -> list[str]:
    """Write the calibration and the manifest of `bundle`, and return notes for the operator.

    `base` is a calibration of the same network, or of the one that it was fine-tuned from.
    """
    episodes = collect_episodes(bundle, writers if base else [writer for writer in writers if writer.forged], jobs)
    calibration, notes = fit_calibration(episodes, base)
    calibration.write(bundle)
    write_manifest(bundle)
    balanced = calibration.operating_points["balanced"]
    return [
        f"Calibrated on {calibration.writers} writers with {calibration.references} references each. "
        f"The default threshold rejects {balanced.frr:.1%} of their genuine signatures.",
        *notes,
    ]


def collect_episodes(bundle: Path, writers: list[DatasetWriter], jobs: int) -> list[Episode]:
    rng, datasets, tasks = np.random.default_rng(0), group_by_dataset(writers), []
    max_writers = _MAX_WRITERS_OF_SINGLE_DATASET if len(datasets) == 1 else _MAX_WRITERS_PER_DATASET
    for dataset_writers in datasets.values():
        candidates = dataset_writers if len(dataset_writers) > 1 else writers
        for writer in sorted(dataset_writers, key=lambda writer: not writer.forged)[:max_writers]:
            others = [candidates[index] for index in rng.permutation(len(candidates))[: _RANDOM_FORGERY_COUNT + 1]]
            tasks.append(
                (writer, [other.genuine[0] for other in others if other is not writer][:_RANDOM_FORGERY_COUNT])
            )
    cohort = Cohort(load_file(bundle / COHORT_FILE)["vectors"])
    episodes_by_writer = map_with_progress(partial(run_episodes, bundle, cohort), tasks, "Verifying", jobs)
    return [episode for episodes in episodes_by_writer for episode in episodes]


def fit_calibration(episodes: list[Episode], base: Calibration | None) -> tuple[Calibration, list[str]]:
    skilled_episodes = [episode for episode in episodes if len(episode.skilled)]
    if base is None or _count_writers(skilled_episodes) >= _MIN_REFIT_WRITERS:
        return _fit_all_fields(_group_by_reference_count(skilled_episodes)), []
    has_forgeries = _count_writers(skilled_episodes) >= MIN_WRITERS
    results = {
        count: [score_episode(episode, partial(_score_rows, base, count)) for episode in group]
        for count, group in _group_by_reference_count(skilled_episodes if has_forgeries else episodes).items()
    }
    if has_forgeries:
        note = f"Fewer than {_MIN_REFIT_WRITERS} writers have forgeries, so only the thresholds were refitted."
        return base.model_copy(update=_measure_rate_fields(results)), [note]
    note = (
        f"Fewer than {MIN_WRITERS} writers have forgeries, so acceptance of skilled forgeries is unknown, and so is "
        "the equal error rate. Each threshold was moved to keep its false rejection rate on these writers, and "
        "acceptance of random forgeries was measured. The score and the reliability forecast are unchanged."
    )
    return base.model_copy(update=_measure_rate_fields(results, base)), [note]


def _score_rows(calibration: Calibration, reference_count: int, inputs: Floats) -> Floats:
    return np.array([calibration.compute_score(row, reference_count) for row in inputs])


def _count_writers(episodes: list[Episode]) -> int:
    return len({(episode.dataset_name, episode.writer) for episode in episodes})


def _group_by_reference_count(episodes: list[Episode]) -> dict[int, list[Episode]]:
    """Group `episodes`, and drop the reference counts that fewer than half of the writers reach."""
    counts = sorted({episode.reference_count for episode in episodes})
    groups = {count: [episode for episode in episodes if episode.reference_count == count] for count in counts}
    min_writers = max(MIN_WRITERS, _count_writers(episodes) / 2)
    groups = {count: group for count, group in groups.items() if _count_writers(group) >= min_writers}
    if not groups:
        raise InvalidDatasetError(f"Fewer than {MIN_WRITERS} writers have two usable signatures.")
    return groups


def _select_reported_count(reference_counts: list[int]) -> int:
    return max(count for count in reference_counts if count <= RECOMMENDED_SAMPLE_COUNT)


def _select_originals(results: dict[int, list[ScoredEpisode]]) -> dict[int, list[ScoredEpisode]]:
    """Thresholds come from real images only: the harder simulated media would lower them, and raise the FAR."""
    return {count: [result for result in group if result.episode.is_original] for count, group in results.items()}


def _fit_all_fields(groups: dict[int, list[Episode]]) -> Calibration:
    results = {count: score_cross_validated(group) for count, group in groups.items()}
    reported_count = _select_reported_count(list(results))
    originals = _select_originals(results)
    genuine, skilled, _ = (ScoreDistribution.from_episodes(originals[reported_count], kind) for kind in PROBE_KINDS)
    threshold = select_thresholds(genuine, skilled)["balanced"]
    return Calibration.model_validate({
        **_measure_rate_fields(results),
        **_measure_distance_fields([result.episode for result in originals[reported_count]]),
        "scorers": {count: fit_scorer(group) for count, group in groups.items()},
        "review_margin": _REVIEW_MARGIN,
        "attempt_cost": estimate_attempt_cost(skilled, threshold),
        "rejection_margins": {count: fit_rejection_margin(group, threshold) for count, group in results.items()},
        "forecast": fit_eer_predictor([result for group in originals.values() for result in group]),
    })  # fmt: skip


def _measure_distance_fields(episodes: list[Episode]) -> dict[str, float]:
    """Return the fields of `Calibration` that separate genuine signatures from random forgeries."""

    def compute_quantile(feature: str, kind: ProbeKind, fraction: float) -> float:
        logs = [score_episode(episode, lambda inputs: inputs[:, SCORER_INPUTS.index(feature)]) for episode in episodes]
        return math.exp(ScoreDistribution.from_episodes(logs, kind).compute_quantile(fraction))

    same_writer_distance = compute_quantile("nearest_relative", "random", _SAME_WRITER_QUANTILE)
    max_genuine_distance = compute_quantile("nearest_relative", "genuine", 1 - _IMPOSTOR_TAIL_FRACTION)
    return {
        "resembling_distance": compute_quantile("nearest", "random", _ATTEMPT_QUANTILE),
        "same_hand_distance": same_writer_distance,
        "stranger_distance": max(max_genuine_distance, _MIN_IMPOSTOR_RATIO * same_writer_distance),
    }


def _measure_rate_fields(results: dict[int, list[ScoredEpisode]], base: Calibration | None = None) -> dict[str, object]:
    """Return the fields of `Calibration` that come from scores. With `base`, thresholds keep the FRRs of `base`."""
    reported_count = _select_reported_count(list(results))
    originals = _select_originals(results)
    episodes = [result.episode for result in originals[reported_count]]
    genuine, skilled, random = (
        ScoreDistribution.from_episodes(originals[reported_count], kind) for kind in PROBE_KINDS
    )
    if base:
        nearest_count = min(base.frr_by_references, key=lambda count: abs(count - reported_count))
        thresholds = {
            name: genuine.compute_quantile(frr) for name, frr in base.frr_by_references[nearest_count].items()
        }
    else:
        thresholds = select_thresholds(genuine, skilled)
    forgeries = None if base else skilled
    genuine_by_count = {count: ScoreDistribution.from_episodes(group, "genuine") for count, group in originals.items()}
    return {
        "writers": _count_writers(episodes),
        "sets": len({episode.dataset_name for episode in episodes}),
        "references": reported_count,
        "operating_points": {
            name: measure_operating_point(threshold, genuine, forgeries, random)
            for name, threshold in thresholds.items()
        },
        "frr_by_references": {
            count: {name: scores.compute_rejection_rate(threshold) for name, threshold in thresholds.items()}
            for count, scores in genuine_by_count.items()
        },
        "channels": [
            rates
            for count in sorted({min(results), reported_count})
            for rates in measure_channel_rates(results[count], thresholds["balanced"], has_forgeries=not base)
        ],
        "det": compute_det_curve(genuine, forgeries) if forgeries else [],
    }
