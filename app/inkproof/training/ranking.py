"""Episodic training with a ranking loss: under the served matching, forgeries must be farther than genuine samples.

An episode is one writer's genuine and forged signatures, augmented together so that they act as a new writer's.
"""

from dataclasses import dataclass
from functools import lru_cache

import cv2
import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor, nn
from torch.nn import functional

from inkproof.arrays import Floats, Pixels
from inkproof.evaluation.datasets import DatasetWriter, ImageFile, InvalidDatasetError, group_by_dataset
from inkproof.imaging.canvas import compute_canvas_shape, estimate_pose, render_canvas, to_network_input
from inkproof.inference.keypoints import COST_FLOOR, FRAME, Keypoints, locate_keypoints
from inkproof.inference.matching import Correspondences, match_keypoints
from inkproof.synthetic.recapture import add_residue, recapture_ink
from inkproof.synthetic.specimens import SyntheticSample
from inkproof.training.distillation import sample_descriptors, select_frame
from inkproof.training.materials import load_ink
from inkproof.training.trainer import run_network

GENUINE_COUNT, FORGED_COUNT = 4, 3
_EPISODES_PER_BATCH = 2  # in a batch
_RECAPTURE_PROBABILITY, _ARTIFACT_PROBABILITY, _MIRROR_PROBABILITY = 0.5, 0.1, 0.2
_MAX_DATASET_WEIGHT = 60  # writers; a dataset's sampling weight is capped at this size
_NO_FORGERY_WEIGHT = 0.15
_EPISODE_ROTATION_STD = 0.12  # radians
_LOG_ASPECT_STD = 0.25  # of the log aspect ratio, among a batch's writers
_FIRST_SYNTHETIC_WRITER, _STEPS_PER_SYNTHETIC_WRITER = 200_000, 2.5  # so each writer is used about five times

_load_cached_ink = lru_cache(30_000)(load_ink)


@dataclass(frozen=True)
class EpisodeBatch:
    canvases: list[Pixels]  # consecutive episodes, each GENUINE_COUNT genuine and then FORGED_COUNT forged canvases
    frame: tuple[int, int]  # each canvas fits in it


def create_synthetic_writers(steps: int) -> list[DatasetWriter]:
    """Return enough writers for `steps` training steps, each with the signatures of one episode."""
    return [
        DatasetWriter(
            "made-up",
            str(writer),
            tuple(SyntheticSample(writer, index, is_forged=False) for index in range(GENUINE_COUNT)),
            tuple(SyntheticSample(writer, index, is_forged=True) for index in range(FORGED_COUNT)),
        )
        for writer in range(
            _FIRST_SYNTHETIC_WRITER, _FIRST_SYNTHETIC_WRITER + 2 + int(steps / _STEPS_PER_SYNTHETIC_WRITER)
        )
    ]


class EpisodeSampler:
    def __init__(self, writers: list[DatasetWriter]) -> None:
        datasets = group_by_dataset(
            writer for writer in writers if len(_load_inks(writer.genuine, GENUINE_COUNT)) == GENUINE_COUNT
        )
        self._writers = [writer for members in datasets.values() for writer in members]
        if len(self._writers) < 2:
            raise InvalidDatasetError(
                f"Training needs at least 2 writers with {GENUINE_COUNT} readable genuine signatures each."
            )
        self._weights = np.array(
            [_compute_weight(writer, len(datasets[writer.dataset_name])) for writer in self._writers]
        )
        self._log_aspects = np.log([estimate_pose(_load_inks(writer.genuine, 1)[0]).aspect for writer in self._writers])

    def sample_batch(self, rng: Generator) -> EpisodeBatch:
        """Sample writers with similar aspect ratios, which minimizes the padding in the frame."""
        log_aspect = self._log_aspects[_sample_index(self._weights, rng)]
        similarities = np.exp(-0.5 * ((self._log_aspects - log_aspect) / _LOG_ASPECT_STD) ** 2)
        frame = select_frame(compute_canvas_shape(np.exp(log_aspect)))
        writers = [self._writers[_sample_index(self._weights * similarities, rng)] for _ in range(_EPISODES_PER_BATCH)]
        return EpisodeBatch(
            [canvas for writer in writers for canvas in self._sample_episode(writer, frame, rng)], frame
        )

    def _sample_episode(self, writer: DatasetWriter, frame: tuple[int, int], rng: Generator) -> list[Pixels]:
        """Sample one episode. Other writers' signatures replace missing forgeries."""
        inks = _load_inks(writer.genuine, GENUINE_COUNT, rng) + _load_inks(writer.forged, FORGED_COUNT, rng)
        while len(inks) < GENUINE_COUNT + FORGED_COUNT:
            impostor = self._writers[rng.integers(len(self._writers))]
            inks += _load_inks(impostor.genuine, 1, rng) if impostor is not writer else []
        skew_angle, is_mirrored = rng.normal(0, _EPISODE_ROTATION_STD), rng.random() < _MIRROR_PROBABILITY
        return [_augment_ink(cv2.flip(ink, 1) if is_mirrored else ink, skew_angle, frame, rng) for ink in inks]


def _augment_ink(ink: Pixels, skew_angle: float, frame: tuple[int, int], rng: Generator) -> Pixels:
    canvas = render_canvas(ink, estimate_pose(ink, skew_angle), frame)
    if rng.random() < _RECAPTURE_PROBABILITY:
        canvas = recapture_ink(canvas, rng)
    return add_residue(canvas, rng) if rng.random() < _ARTIFACT_PROBABILITY else canvas


def _load_inks(image_files: tuple[ImageFile, ...], count: int, rng: Generator | None = None) -> list[Pixels]:
    inks: list[Pixels] = []
    for index in rng.permutation(len(image_files)) if rng else range(len(image_files)):
        if len(inks) < count and (ink := _load_cached_ink(image_files[index])) is not None:
            inks.append(ink)
    return inks


def _sample_index(weights: Floats, rng: Generator) -> int:
    return int(rng.choice(len(weights), p=weights / weights.sum()))


def _compute_weight(writer: DatasetWriter, dataset_size: int) -> float:
    """Return the writer's sampling weight. No dataset weighs more than _MAX_DATASET_WEIGHT writers in total."""
    return min(1, _MAX_DATASET_WEIGHT / dataset_size) * (1 if writer.forged else _NO_FORGERY_WEIGHT)


_EPISODE_SIZE = GENUINE_COUNT + FORGED_COUNT
_SHARPNESS = 10.0
_MARGIN = 0.1  # in log distance


@dataclass(frozen=True)
class _SignatureFeatures:
    descriptors: Tensor
    keypoints: Keypoints
    uniformity: Tensor


def compute_forgery_loss(
    network: nn.Module, initial_network: nn.Module, batch: EpisodeBatch, drift_loss_weight: float
) -> Tensor:
    """Return the ranking loss plus `drift_loss_weight` times the descriptors' drift from `initial_network`."""
    inputs = to_network_input(np.stack(batch.canvases))
    signatures = list(map(_extract_features, run_network(network, inputs).cpu(), batch.canvases, strict=True))
    with torch.no_grad():
        initial_signatures = list(
            map(_extract_features, run_network(initial_network, inputs[::2]).cpu(), batch.canvases[::2], strict=True)
        )
    pairs = zip(signatures[::2], initial_signatures, strict=True)
    drift = torch.stack([_compute_drift(current, initial) for current, initial in pairs]).mean()
    episodes = [signatures[offset : offset + _EPISODE_SIZE] for offset in range(0, len(signatures), _EPISODE_SIZE)]
    return (
        compute_ranking_loss(torch.stack([_compute_log_distances(episode) for episode in episodes]))
        + drift_loss_weight * drift
    )


def compute_ranking_loss(log_distances: Tensor) -> Tensor:
    """Return the soft margin loss of (episodes, GENUINE_COUNT, others) distances: other genuine ones, then forged."""
    genuine, forged = log_distances[..., : GENUINE_COUNT - 1], log_distances[..., GENUINE_COUNT - 1 :]
    return functional.softplus(_SHARPNESS * (genuine[..., None] - forged[..., None, :] + _MARGIN)).mean()


def _extract_features(grid: Tensor, canvas: Pixels) -> _SignatureFeatures:
    pixels, coverage = locate_keypoints(canvas)
    descriptors, uniformity = sample_descriptors(grid, pixels)
    coordinates, weights = pixels / np.array(canvas.shape[::-1], np.float32) * FRAME, np.sqrt(coverage)
    keypoints = Keypoints(coordinates, descriptors.detach().numpy(), weights / weights.sum())
    return _SignatureFeatures(descriptors, keypoints, uniformity.sigmoid())


def _compute_drift(current: _SignatureFeatures, initial: _SignatureFeatures) -> Tensor:
    return (
        1 - (current.descriptors * initial.descriptors).sum(1).mean() + (current.uniformity - initial.uniformity) ** 2
    )


def _compute_log_distances(episode: list[_SignatureFeatures]) -> Tensor:
    distances = {}
    for i in range(GENUINE_COUNT):
        for j in range(i + 1, _EPISODE_SIZE):
            match = match_keypoints(episode[j].keypoints, episode[i].keypoints)
            symmetric_cost = _compute_cost(episode[j], episode[i], match.probe) + _compute_cost(
                episode[i], episode[j], match.reference
            )
            distances[i, j] = distances[j, i] = symmetric_cost
    rows = [distances[i, j] for i in range(GENUINE_COUNT) for j in range(_EPISODE_SIZE) if j != i]
    return torch.stack(rows).log().reshape(GENUINE_COUNT, -1)


def _compute_cost(source: _SignatureFeatures, target: _SignatureFeatures, correspondences: Correspondences) -> Tensor:
    cosine = (
        source.descriptors * target.descriptors.index_select(0, torch.from_numpy(correspondences.match_indices))
    ).sum(1)
    return (1 + COST_FLOOR + torch.from_numpy(correspondences.residual_cost) - cosine).sqrt() @ torch.from_numpy(
        source.keypoints.weights
    )
