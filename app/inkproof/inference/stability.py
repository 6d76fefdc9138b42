"""Stability maps of a writer's samples, from optical flow (Diaz et al., ICCST 2015). See docs/stability.md."""

from collections.abc import Sequence
from typing import Literal, get_args

import cv2
import numpy as np
from pydantic import BaseModel

from inkproof.arrays import Floats
from inkproof.inference.features import Features

Segmentation = Literal["otsu", "t5", "t10", "t20", "t30", "t40", "t50"]
SEGMENTATIONS: tuple[Segmentation, ...] = get_args(Segmentation)
DEFAULT_SEGMENTATION: Segmentation = "t50"
MIN_STABILITY_SAMPLES = 3  # a sample's flows to fewer than two others have no variance

_PAIR_BATCH_SIZE = 10  # so that a batch of flows fits in the CPU cache
_BLUR_SIGMA = 1.1
_MIN_INK_LEVEL = 0.08
_PRODUCT_FLOOR = 0.05  # the factor of a pixel outside a sample's stable area

_HORN_SCHUNCK_ALPHA = 0.06  # for images from 0 to 1
_FLOW_ITERATIONS = 24
_AVERAGING_KERNEL = np.array([[1, 2, 1], [2, 0, 2], [1, 2, 1]], np.float32) / 12


class StabilityMetrics(BaseModel):
    entropy: float | None
    energy: float | None


def compute_optical_flows(sources: Floats, targets: Floats) -> Floats:
    """Return (2, pairs, H, W): the Horn-Schunck flow in x and y from `sources` to `targets`, both (pairs, H, W).

    Gradients are taken on the mean of each pair, so the reverse flow is exactly the negative.
    """
    gradient = np.stack(np.gradient((sources + targets) / 2, axis=(2, 1)))
    step = gradient / (_HORN_SCHUNCK_ALPHA**2 + (gradient * gradient).sum(0))
    # With a zero row below each image, all are filtered as one stacked image.
    gradient, step, difference = (_append_zero_row(array) for array in (gradient, step, targets - sources))
    flow = np.zeros_like(gradient)
    for _ in range(_FLOW_ITERATIONS):
        stacked = flow.reshape(-1, flow.shape[-1])
        flow = cv2.filter2D(stacked, -1, _AVERAGING_KERNEL, borderType=cv2.BORDER_CONSTANT).reshape(gradient.shape)
        flow[..., -1, :] = 0
        flow -= step * (gradient[0] * flow[0] + gradient[1] * flow[1] + difference)
    return flow[..., :-1, :]


def compute_local_maps(samples: Sequence[Features]) -> Floats:
    """Return (samples, H, W): 1 / (1 + the standard deviation of a sample's flows to the others), and 0 off its ink."""
    images = np.stack([cv2.GaussianBlur(sample.thumbnail, (0, 0), _BLUR_SIGMA) for sample in samples])
    sources, targets = np.triu_indices(len(samples), 1)
    batches = (np.s_[start : start + _PAIR_BATCH_SIZE] for start in range(0, len(sources), _PAIR_BATCH_SIZE))
    flows = np.concatenate(
        [compute_optical_flows(images[sources[batch]], images[targets[batch]]) for batch in batches], 1
    )
    # (samples, pairs): 1 where the sample is the flow's source, and -1 where it is the target.
    identity = np.eye(len(samples), dtype=np.float32)
    incidence, flow_count = identity[:, sources] - identity[:, targets], len(samples) - 1
    means = np.tensordot(incidence, flows, (1, 1)) / flow_count
    mean_squares = np.tensordot(np.abs(incidence), flows * flows, (1, 1)) / flow_count
    std = np.sqrt((mean_squares - means**2).sum(1).clip(0))
    local_maps: Floats = (images > _MIN_INK_LEVEL) / (1 + std)
    return local_maps


def select_stable_area(local_map: Floats, segmentation: Segmentation) -> Floats:
    """Zero all of `local_map` but its top N percent (`tN`), or the values above Otsu's threshold."""
    ink_values = np.sort(local_map[local_map > 0])
    if not len(ink_values):
        return local_map
    if segmentation == "otsu":
        level, _ = cv2.threshold((ink_values * 255).astype(np.uint8), 0, 255, cv2.THRESH_OTSU)
        threshold = min((level + 1) / 255, ink_values[-1])
    else:
        threshold = ink_values[len(ink_values) * (100 - int(segmentation[1:])) // 100]
    return np.where(local_map >= threshold, local_map, 0)


def compute_global_map(local_maps: Floats, segmentation: Segmentation) -> Floats:
    """Return the geometric mean of the stable areas, offset by _PRODUCT_FLOOR so that it does not vanish."""
    stable_areas = np.stack([select_stable_area(local_map, segmentation) for local_map in local_maps])
    global_map: Floats = _PRODUCT_FLOOR * np.expm1(np.log1p(stable_areas / _PRODUCT_FLOOR).mean(0))
    return global_map


def compute_stability_metrics(stability_map: Floats) -> StabilityMetrics:
    """Return the entropy and energy of the paper's equations 5 and 6."""
    values = stability_map[stability_map > 0].astype(float)
    energy = (values**2).sum() / values.sum() ** 2 if len(values) else 0
    return StabilityMetrics(entropy=float(-(values * np.log2(values)).sum()), energy=float(energy))


def compute_metrics_by_segmentation(samples: Sequence[Features]) -> dict[Segmentation, StabilityMetrics]:
    if len(samples) < MIN_STABILITY_SAMPLES:
        return {segmentation: StabilityMetrics(entropy=None, energy=None) for segmentation in SEGMENTATIONS}
    local_maps = compute_local_maps(samples)
    return {
        segmentation: compute_stability_metrics(compute_global_map(local_maps, segmentation))
        for segmentation in SEGMENTATIONS
    }


def _append_zero_row(images: Floats) -> Floats:
    return np.concatenate([images, np.zeros_like(images[..., :1, :])], axis=-2)
