"""Renders a trajectory with a pen model, and simulates a scan of it."""

from dataclasses import dataclass

import cv2
import numpy as np
from numpy.random import Generator

from inkproof.arrays import Floats, Pixels
from inkproof.synthetic.motor import Trajectory

_SUBPIXEL_BITS = 4
_PRESSURE_STEPS = 8
_FLOW_CELL_PIXELS = 6  # the scale on which the ink flow varies


@dataclass(frozen=True)
class Pen:
    width: float  # pixels, on a signature of 100,000 pixels
    darkness: float
    response: float  # the loss of width and darkness at low pressure
    grain: float
    skipping: float = 0  # the strength of the gaps of a dry pen
    build_up: float = 0  # the gain in darkness where the pen is slow or crosses itself


PENS = {
    "ballpoint": Pen(2.6, 0.75, 0.8, 0.15, 0.15, 0.35),
    "dry ballpoint": Pen(2.3, 0.65, 0.9, 0.25, 0.6, 0.4),
    "gel": Pen(3.4, 0.92, 0.35, 0.04, 0.05, 0.2),
    "felt": Pen(4.8, 0.9, 0.25, 0.03, 0.05, 0.3),
    "marker": Pen(7.0, 0.9, 0.3, 0.03, 0.1, 0.3),
    "pencil": Pen(2.8, 0.45, 0.8, 0.35, 0.2, 0.4),
    "fine liner": Pen(1.8, 0.85, 0.4, 0.05, 0.05, 0.2),
    "pad": Pen(3.0, 1.0, 0.0, 0.0),
}


def render_trajectory(trajectory: Trajectory, pen: Pen, rng: Generator, area: float | None = None) -> Floats:
    """Return the ink's absorption at each pixel, 0 to 1. `area` is that of the signature's bounding box, in pixels."""
    points = np.concatenate(trajectory)[:, :2] * (1, -1)
    corner, extent = points.min(0), np.ptp(points, axis=0) + 1e-3
    # Supersampled by 2, since OpenCV's line widths are integers.
    scale = min(2 * ((area or rng.uniform(60_000, 130_000)) / extent.prod()) ** 0.5, 1900 / extent.max())
    width, height = ((extent * scale + 80) // 2).astype(int)
    thickness = 2 * pen.width * rng.uniform(0.75, 1.2)
    strokes = [((stroke[:, :2] * (1, -1) - corner) * scale + 40) * 2**_SUBPIXEL_BITS for stroke in trajectory]
    segments = np.concatenate([np.stack([stroke[:-1], stroke[1:]], 1) for stroke in strokes]).astype(np.int32)
    steps = (np.concatenate([stroke[1:, 2] for stroke in trajectory]).clip(0, 1) * _PRESSURE_STEPS).round()
    image = np.zeros((2 * height, 2 * width), np.uint8)
    for step in np.unique(steps):
        force = 1 - pen.response * (1 - step / _PRESSURE_STEPS)
        line_width = max(round(thickness * force**0.5) - 1, 1)
        cv2.polylines(
            image, list(segments[steps == step]), False, (255 * force,), line_width, cv2.LINE_8, _SUBPIXEL_BITS
        )
    coverage = cv2.resize(image, (width, height), interpolation=cv2.INTER_AREA).astype(np.float32) / 255
    coverage *= _compute_ink_flow(pen, segments[:, 0] >> (_SUBPIXEL_BITS + 1), coverage.shape, rng)
    coverage[coverage > 0] *= 1 + pen.grain * rng.standard_normal(np.count_nonzero(coverage), np.float32)
    return (cv2.GaussianBlur(coverage, (5, 5), rng.uniform(0.4, 0.9)) * pen.darkness).clip(0, 1)


def _compute_ink_flow(pen: Pen, positions: Floats, shape: tuple[int, ...], rng: Generator) -> Floats:
    """Return a darkness factor per pixel. `positions` are equidistant in time, so dense where the pen is slow."""
    grid_shape = (shape[0] // _FLOW_CELL_PIXELS + 1, shape[1] // _FLOW_CELL_PIXELS + 1)
    dwell_time = np.zeros(grid_shape, np.float32)
    np.add.at(dwell_time, (positions[:, 1] // _FLOW_CELL_PIXELS, positions[:, 0] // _FLOW_CELL_PIXELS), 1)
    dwell_time = np.tanh(cv2.GaussianBlur(dwell_time, (3, 3), 0.8))
    dryness = cv2.GaussianBlur(rng.standard_normal(grid_shape, np.float32), (0, 0), 1.2) * 4
    flow = (1 + pen.build_up * (dwell_time - 0.4)) * (1 - pen.skipping * dryness.clip(0, 1.4))
    pixel_flow: Floats = cv2.resize(flow, (grid_shape[1] * _FLOW_CELL_PIXELS, grid_shape[0] * _FLOW_CELL_PIXELS))
    return pixel_flow[: shape[0], : shape[1]]


def choose_pen(rng: Generator) -> Pen:
    return PENS[rng.choice(list(PENS))]


def simulate_scan(ink: Floats, rng: Generator) -> Pixels:
    noise = rng.uniform(0, 1.5) * rng.standard_normal(ink.shape, np.float32)
    pixels: Pixels = (rng.uniform(232, 255) * (1 - ink) + noise).clip(0, 255).astype(np.uint8)
    return pixels


def render_with_random_pen(trajectory: Trajectory, rng: Generator) -> Pixels:
    return simulate_scan(render_trajectory(trajectory, choose_pen(rng), rng), rng)
