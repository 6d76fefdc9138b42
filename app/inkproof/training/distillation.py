"""Distillation of the teacher into the descriptor network, with invariance to the pen. It uses only synthetic data."""

from dataclasses import dataclass
from functools import cache
from pathlib import Path

import cv2
import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor, nn
from torch.nn import functional

from inkproof.arrays import Floats, Pixels
from inkproof.imaging.canvas import CANVAS_AREA, compute_canvas_shape, to_network_input
from inkproof.imaging.preprocessing import NOMINAL_INK_LEVEL, estimate_ink_level
from inkproof.inference.keypoints import locate_keypoints, to_grid_coordinates
from inkproof.synthetic.recapture import add_residue, recapture_ink, redraw_ink, rescan_ink
from inkproof.training.network import DESCRIPTOR_SIZE, FusedNetwork
from inkproof.training.teacher import DistillationSample, generate_canvas_pair, load_distillation_samples
from inkproof.training.trainer import Schedule, run_network, train_network

_BATCH_SIZE = 6
_STEPS_PER_SAMPLE = 3  # so each sample is used 18 times, each time with another augmentation
_MIN_SAMPLE_COUNT = 8
# Batches have few distinct shapes, because the convolution library compiles a kernel for each.
_FRAMES = [compute_canvas_shape(aspect, 0.86 * CANVAS_AREA) for aspect in np.geomspace(0.9, 7, 7)]
# Most inputs get another pen: pressure is a separate feature, so descriptors need not encode it.
_OTHER_PEN_PROBABILITY, _REDRAW_PROBABILITY = 0.5, 0.23
_RESCAN_PROBABILITY, _ARTIFACT_PROBABILITY = 0.5, 0.2
_ROTATION_STD, _SCALE_STD, _TRANSLATION_STD = 3.5, 0.07, 6  # in degrees, log scale and pixels
_UNIFORMITY_WEIGHT = 0.1  # relative to the cosine distance


@dataclass(frozen=True)
class _Example:
    canvas: Pixels
    coordinates: Floats
    targets: Floats
    is_uniform: bool


def distill_network(network: FusedNetwork, schedule: Schedule, cache_directory: Path, checkpoint: Path) -> None:
    @cache  # loaded at the first step, so that resuming a finished run loads nothing
    def load_sorted_samples() -> list[DistillationSample]:
        sample_count = max(round(schedule.steps / _STEPS_PER_SAMPLE), _MIN_SAMPLE_COUNT)
        return sorted(
            load_distillation_samples(sample_count, cache_directory),
            key=lambda sample: _compute_log_aspect(sample.canvases.shape[1:]),
        )

    def compute_batch_loss(step: int) -> Tensor:
        rng = schedule.create_rng(step)
        samples = load_sorted_samples()
        center_index = rng.integers(len(samples))
        indices = (center_index + rng.normal(0, 0.04 * len(samples), _BATCH_SIZE).astype(int)).clip(0, len(samples) - 1)
        frame = select_frame(samples[center_index].canvases.shape[1:])
        examples = [_augment_sample(samples[index], frame, rng) for index in indices]
        grids = run_network(network, to_network_input(np.stack([example.canvas for example in examples]))).cpu()
        return torch.stack(list(map(_compute_example_loss, grids, examples, strict=True))).mean()

    train_network(network, compute_batch_loss, schedule, checkpoint)


def select_frame(shape: tuple[int, ...]) -> tuple[int, int]:
    return min(_FRAMES, key=lambda frame: abs(_compute_log_aspect(frame) - _compute_log_aspect(shape)))


def sample_descriptors(grid: Tensor, pixels: Floats) -> tuple[Tensor, Tensor]:
    """Return the served descriptors at `pixels`, differentiably, and the mean logit that the line is uniform."""
    last_cell = np.array([grid.shape[1] - 1, grid.shape[0] - 1], np.float32)
    coordinates = torch.from_numpy(2 * to_grid_coordinates(pixels) / last_cell - 1)[None, None]
    values = functional.grid_sample(grid.permute(2, 0, 1)[None], coordinates, padding_mode="border", align_corners=True)
    cells = values[0, :, 0].T
    return functional.normalize(cells[:, :-1], dim=1), cells[:, -1].mean()


def _compute_example_loss(grid: Tensor, example: _Example) -> Tensor:
    descriptors, uniformity = sample_descriptors(grid, example.coordinates)
    cosines = (descriptors * torch.from_numpy(example.targets)).sum(1)
    uniformity_loss = functional.binary_cross_entropy_with_logits(uniformity, torch.tensor(float(example.is_uniform)))
    return 1 - cosines.mean() + _UNIFORMITY_WEIGHT * uniformity_loss


def _compute_log_aspect(shape: tuple[int, ...]) -> float:
    return float(np.log(shape[1] / shape[0]))


def _augment_sample(sample: DistillationSample, frame: tuple[int, int], rng: Generator) -> _Example:
    """Augment the canvas but not the targets, which teaches the student invariance to pen and pose."""
    pen_index = int(rng.random() < _OTHER_PEN_PROBABILITY)
    canvas, is_uniform = sample.canvases[pen_index], bool(sample.is_uniform[pen_index])
    if rng.random() < _REDRAW_PROBABILITY:
        canvas, is_uniform = redraw_ink(canvas, rng), True
    elif rng.random() < _RESCAN_PROBABILITY:
        canvas = rescan_ink(canvas, rng)
    if rng.random() < _ARTIFACT_PROBABILITY:
        canvas = add_residue(canvas, rng)
    linear = cv2.getRotationMatrix2D((0, 0), rng.normal(0, _ROTATION_STD), 1)[:, :2] * rng.lognormal(0, _SCALE_STD, 2)
    size = np.array(frame[::-1])
    affine = np.column_stack([linear, size / 2 + rng.normal(0, _TRANSLATION_STD, 2) - linear @ canvas.shape[::-1] / 2])
    canvas = cv2.warpAffine(canvas, affine, frame[::-1])
    canvas = cv2.convertScaleAbs(
        canvas, alpha=rng.lognormal(0, 0.06) * NOMINAL_INK_LEVEL / (estimate_ink_level(canvas) or NOMINAL_INK_LEVEL)
    )
    coordinates = cv2.transform(sample.coordinates[None], affine)[0]
    is_inside = ((coordinates >= 0) & (coordinates < size)).all(1)
    return _Example(canvas, coordinates[is_inside], sample.targets[is_inside].astype(np.float32), is_uniform)


_DIRECTION_COUNT = 4  # more lose as much within a pen as they gain across pens
_PROJECTION_SAMPLE_COUNT = 200


@torch.no_grad()
def remove_pen_directions(network: FusedNetwork) -> None:
    """Project out the directions in which a pen or scanner shifts all descriptors (nuisance attribute projection).

    The projection is fitted on synthetic signatures and folded into the last layer.
    """
    rng, shifts = np.random.default_rng(0), []
    for _ in range(_PROJECTION_SAMPLE_COUNT):
        (first, second), _ = generate_canvas_pair(rng)
        canvases = np.stack([first, recapture_ink(first, rng) if rng.random() < 0.7 else second])
        coordinates, _ = locate_keypoints(first)
        original_descriptors, recaptured_descriptors = (
            sample_descriptors(grid, coordinates)[0] for grid in run_network(network.eval(), to_network_input(canvases))
        )
        shifts.append((original_descriptors - recaptured_descriptors).mean(0))
    directions = torch.linalg.svd(torch.stack(shifts))[2][:_DIRECTION_COUNT]
    projection = torch.eye(DESCRIPTOR_SIZE + 1)
    projection[:-1, :-1] -= directions.T @ directions
    last_layer = network.describe[-1]
    assert isinstance(last_layer, nn.Conv2d) and last_layer.bias is not None
    last_layer.weight.copy_(torch.einsum("ij,jklm->iklm", projection, last_layer.weight))
    last_layer.bias.copy_(projection @ last_layer.bias)
