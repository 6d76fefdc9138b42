"""Runs trials: each enrolls a writer with some genuine signatures, and scores the others and the forgeries."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from statistics import median_high
from typing import Any, Literal, get_args

import numpy as np

from inkproof.arrays import Floats, Mask
from inkproof.evaluation.datasets import DatasetWriter, ImageFile, InvalidDatasetError, group_by_dataset
from inkproof.evaluation.metrics import FAILURE_SCORE
from inkproof.evaluation.systems import EnrolledWriter, System, SystemConfig, build_system
from inkproof.exceptions import InkproofError
from inkproof.inference.reliability import StabilityAssessment
from inkproof.parallel import map_with_progress

ProbeKind = Literal["genuine", "skilled", "random"]
PROBE_KINDS: tuple[ProbeKind, ...] = get_args(ProbeKind)

_RANDOM_FORGERY_COUNT = 10
_FIRST_PROBE_INDEX = 8  # in the stability paper's protocol, so that 5 and 8 references have the same probes


@dataclass(frozen=True)
class TrialPlan:
    """Random references in each trial, as in the displacement paper, or the first ones, as in the stability paper."""

    reference_count: int = 5
    trial_count: int = 10
    use_first: bool = False

    @property
    def min_genuine_count(self) -> int:
        return (max(self.reference_count, _FIRST_PROBE_INDEX) if self.use_first else self.reference_count) + 1

    def generate_splits(
        self, genuine_count: int, rng: np.random.Generator
    ) -> Iterator[tuple[Sequence[int], Sequence[int]]]:
        """Yield the reference indices and the probe indices of each trial."""
        if self.use_first:
            yield range(self.reference_count), range(self.min_genuine_count - 1, genuine_count)
            return
        for _ in range(self.trial_count):
            order = rng.permutation(genuine_count).tolist()
            yield order[: self.reference_count], order[self.reference_count :]


@dataclass(frozen=True)
class Trial:
    writer: DatasetWriter
    scores: dict[ProbeKind, Floats]
    accepted: dict[ProbeKind, Mask]  # the decisions, which also reject copies and partial signatures
    stability: StabilityAssessment | None  # None if the enrollment failed, or the system makes no decisions


def get_default_reference_count(writers: list[DatasetWriter]) -> int:
    """Return 5, or the largest count that leaves at least half of the writers a genuine probe."""
    return int(np.clip(median_high(len(writer.genuine) for writer in writers) - 1, 1, TrialPlan.reference_count))


def run_trials(config: SystemConfig, writers: list[DatasetWriter], plan: TrialPlan, jobs: int = 0) -> list[Trial]:
    eligible_writers = [writer for writer in writers if len(writer.genuine) >= plan.min_genuine_count]
    if not eligible_writers:
        raise InvalidDatasetError(f"No writer has {plan.min_genuine_count} genuine signatures. Try fewer --references.")
    rng, datasets, tasks = np.random.default_rng(0), group_by_dataset(writers), []
    for seed, writer in enumerate(eligible_writers):
        others = [other.genuine for other in datasets[writer.dataset_name] if other is not writer]
        impostors = (others[index] for index in rng.permutation(len(others))[:_RANDOM_FORGERY_COUNT])
        tasks.append((seed, writer, [files[rng.integers(len(files))] for files in impostors]))
    trials_by_writer = map_with_progress(partial(_run_task, config, plan), tasks, config.name, jobs)
    return [trial for trials in trials_by_writer for trial in trials]


def run_writer_trials(
    system: System, plan: TrialPlan, writer: DatasetWriter, random_forgeries: Sequence[ImageFile], seed: int = 0
) -> list[Trial]:
    genuine, skilled, random = (
        [_extract_features(system, file) for file in files]
        for files in (writer.genuine, writer.forged, random_forgeries)
    )
    trials = []
    for reference_indices, probe_indices in plan.generate_splits(len(genuine), np.random.default_rng(seed)):
        enrolled = _enroll_writer(system, [genuine[index] for index in reference_indices])
        probes = [genuine[index] for index in probe_indices], skilled, random
        scores, accepted = {}, {}
        for kind, kind_probes in zip(PROBE_KINDS, probes, strict=True):
            results = [_verify_probe(enrolled, probe) for probe in kind_probes]
            scores[kind] = np.array([score for score, _ in results])
            accepted[kind] = np.array([is_accepted for _, is_accepted in results], bool)
        trials.append(Trial(writer, scores, accepted, enrolled.stability if enrolled else None))
    return trials


def _run_task(config: SystemConfig, plan: TrialPlan, task: tuple[int, DatasetWriter, list[ImageFile]]) -> list[Trial]:
    seed, writer, random_forgeries = task
    return run_writer_trials(build_system(config), plan, writer, random_forgeries, seed)


def _extract_features(system: System, file: ImageFile) -> Any:
    with suppress(InkproofError):
        return system.extract_features(file.read_bytes())
    return None


def _enroll_writer(system: System, references: list[Any]) -> EnrolledWriter | None:
    if all(reference is not None for reference in references):
        with suppress(InkproofError):
            return system.enroll(references)
    return None


def _verify_probe(enrolled: EnrolledWriter | None, probe: Any) -> tuple[float, bool]:
    """Return the score, and whether the probe is accepted."""
    if enrolled and probe is not None:
        with suppress(InkproofError):
            if enrolled.decide is None:
                return enrolled.score(probe), False
            result = enrolled.decide(probe)
            return result.score, result.decision == "accept"
    return FAILURE_SCORE, False
