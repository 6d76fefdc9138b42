"""Resamples ink onto the canvas: the centered, size-normalized input of the descriptor network."""

from dataclasses import dataclass
from functools import lru_cache

import cv2
import numpy as np

from inkproof.arrays import Floats, Pixels
from inkproof.imaging.preprocessing import NOMINAL_INK_LEVEL

STRIDE = 8  # of the network; a canvas's sides are multiples of it
CANVAS_AREA = 56_000
_HALF_EXTENT_STDS = np.array([2.03, 2.4])  # from the center to the border in x and y, before compression
_BORDER_COMPRESSION = 0.4  # the fraction by which compression extends that extent
_MAX_ASPECT_RATIO = 9


@dataclass(frozen=True)
class Pose:
    """The first and second moments of the ink in its image."""

    center: Floats  # x and y
    skew_angle: float  # radians, clockwise
    std: Floats  # along the skewed x and y axes
    long_axis: complex  # argument: twice its angle from the skewed x axis; modulus: 0 for round ink, 1 for a line

    @property
    def aspect(self) -> float:
        return float(self.std[0] / self.std[1])

    @property
    def scale(self) -> float:
        """Pixels of the ink's image per pixel of its canvas."""
        return float(2 * np.sqrt((self.std * _HALF_EXTENT_STDS).prod() / CANVAS_AREA))


def estimate_pose(ink: Pixels, skew_angle: float = 0) -> Pose:
    """Measure `ink` in axes rotated by `skew_angle`. Skew is not estimated here: it is a trait of the writer."""
    moments = cv2.moments(np.minimum(ink, NOMINAL_INK_LEVEL // 2))  # faint strokes weigh as much as dark ones
    center = np.array([moments["m10"], moments["m01"]]) / moments["m00"]
    covariance = np.array([[moments["mu20"], moments["mu11"]], [moments["mu11"], moments["mu02"]]]) / moments["m00"]
    rotation = _build_rotation_matrix(skew_angle)
    (variance_x, covariance_xy), (_, variance_y) = rotation.T @ covariance @ rotation
    std = np.sqrt(np.clip([variance_x, variance_y], 1e-6, None))
    long_axis = complex(variance_x - variance_y, 2 * covariance_xy) / (variance_x + variance_y + 1e-6)
    return Pose(center, skew_angle, np.maximum(std, std.max() / _MAX_ASPECT_RATIO), long_axis)


def compute_canvas_shape(aspect: float, area: float = CANVAS_AREA) -> tuple[int, int]:
    """Return the height and width of about `area` pixels that preserve the signature's `aspect` ratio."""
    ratio = aspect * float(_HALF_EXTENT_STDS[0] / _HALF_EXTENT_STDS[1])
    return round((area / ratio) ** 0.5 / STRIDE) * STRIDE, round((area * ratio) ** 0.5 / STRIDE) * STRIDE


def render_canvas(ink: Pixels, pose: Pose, shape: tuple[int, int] | None = None) -> Pixels:
    """Resample `ink` by `pose`. Outlying flourishes are compressed, which leaves more pixels for the body."""
    height, width = shape or compute_canvas_shape(pose.aspect)
    axes = (_build_rotation_matrix(pose.skew_angle) * pose.std * _HALF_EXTENT_STDS).astype(np.float32)
    dx, dy = _compute_sampling_offsets(width), _compute_sampling_offsets(height)[:, None]
    x = (dx * axes[0, 0] + np.float32(pose.center[0])) + dy * axes[0, 1]
    y = (dx * axes[1, 0] + np.float32(pose.center[1])) + dy * axes[1, 1]
    return cv2.remap(ink, x, y, cv2.INTER_LINEAR)


def to_network_input(canvases: Pixels) -> Floats:
    """Convert (B, H, W) bytes to (B, 1, H, W) floats, with NOMINAL_INK_LEVEL at 1."""
    return canvases[:, None] / np.float32(NOMINAL_INK_LEVEL)


@lru_cache(256)
def _compute_sampling_offsets(pixel_count: int) -> Floats:
    offsets = np.linspace(-1, 1, pixel_count, dtype=np.float32)
    return offsets + _BORDER_COMPRESSION * offsets**5


def _build_rotation_matrix(angle: float) -> Floats:
    return np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])
