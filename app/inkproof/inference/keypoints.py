"""Keypoints: the positions along the strokes at which descriptors are sampled."""

from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np

from inkproof.arrays import Floats, Pixels
from inkproof.imaging.canvas import STRIDE
from inkproof.imaging.preprocessing import NOMINAL_INK_LEVEL

FRAME = np.array([2.44, 1], np.float32)  # the width and height of the coordinate frame, for any canvas shape
COST_FLOOR = 0.005  # keeps the gradient of a cost, which is a square root, finite
_CELL_PIXELS = 8  # the side of a canvas cell, which has at most one keypoint
_MIN_CELL_COVERAGE = 0.06
_FIRST_CELL_CENTER = 1  # the pixel on which the network's first output cell is centered
# The centers and standard deviations of the Gaussian basis of the deformation, in FRAME.
_KNOTS_X = np.linspace(0.1, FRAME[0] - 0.1, 9, dtype=np.float32)
_KNOTS_Y = np.array([0.15, 0.5, 0.85], np.float32)
_KNOT_STD_X = 0.25
_KNOT_STD_Y = 0.35
KNOT_GRID_SHAPE = (len(_KNOTS_X), len(_KNOTS_Y))
_SELF_MATCH_RADIUS = 0.2  # in FRAME; a nearer keypoint may lie on the same stroke


@dataclass(frozen=True)
class Keypoints:
    coordinates: Floats  # (N, 2) x and y, in FRAME
    descriptors: Floats  # (N, D), unit length
    weights: Floats  # (N,), summing to 1

    @cached_property
    def distance_terms(self) -> Floats:
        """(4, N): x, y, 1 and x² + y², the terms of a squared distance."""
        x, y = self.coordinates.T
        return np.array([x, y, np.ones_like(x), x * x + y * y])

    def compute_self_match_costs(self) -> Floats:
        """Return (N,): the cost of each keypoint's best match among the other strokes of the same signature."""
        x, y, ones, squared_norms = self.distance_terms
        is_distant = np.array([-2 * x, -2 * y, squared_norms, ones]).T @ self.distance_terms > _SELF_MATCH_RADIUS**2
        costs: Floats = np.sqrt(1 + COST_FLOOR - (self.descriptors @ self.descriptors.T * is_distant).max(1))
        return costs

    @cached_property
    def deformation_basis(self) -> Floats:
        """(N, K): the basis functions of the deformation at each keypoint. The last three are affine."""
        x, y = self.coordinates[:, :1], self.coordinates[:, 1:]
        basis_x = np.exp(-0.5 * ((x - _KNOTS_X) / _KNOT_STD_X) ** 2)
        basis_y = np.exp(-0.5 * ((y - _KNOTS_Y) / _KNOT_STD_Y) ** 2)
        local_basis = (basis_x[:, :, None] * basis_y[:, None, :]).reshape(len(x), -1)
        return np.concatenate([local_basis, 2 * x - FRAME[0], 4 * y - 2, np.full_like(x, 2)], 1)

    @property
    def local_basis(self) -> Floats:
        """`deformation_basis` without the affine functions."""
        return self.deformation_basis[:, :-3]

    def fit_affine(self, displacements: Floats) -> Floats:
        """Return the least-squares affine approximation of (N, 2) `displacements`."""
        approximation: Floats = self.deformation_basis[:, -3:] @ (self._affine_pseudoinverse @ displacements)
        return approximation

    @cached_property
    def _affine_pseudoinverse(self) -> Floats:
        basis = self.deformation_basis[:, -3:]
        ridge = np.eye(3, dtype=np.float32) / 1000  # the keypoints may be collinear
        return cv2.solve(basis.T @ basis + ridge, np.ascontiguousarray(basis.T), flags=cv2.DECOMP_CHOLESKY)[1]


def locate_keypoints(canvas: Pixels) -> tuple[Floats, Floats]:
    """Return the ink's centroid in each inked cell, as (N, 2) pixels, and the (N,) ink coverage of those cells."""
    indices = np.flatnonzero(canvas > 0)
    y, x = np.divmod(indices.astype(np.int32), np.int32(canvas.shape[1]))
    cells = y // _CELL_PIXELS * (canvas.shape[1] // _CELL_PIXELS + 1) + x // _CELL_PIXELS
    coverage = np.minimum(canvas.ravel()[indices] / (NOMINAL_INK_LEVEL / 2), 1)
    ink = np.bincount(cells, coverage)
    is_inked = ink >= min(_MIN_CELL_COVERAGE * _CELL_PIXELS**2, ink.max())
    centroids = np.stack([np.bincount(cells, coverage * axis)[is_inked] for axis in (x, y)], 1) / ink[is_inked, None]
    return centroids.astype(np.float32), (ink[is_inked] / _CELL_PIXELS**2).astype(np.float32)


def interpolate_values(
    shape: tuple[int, ...], coordinates: Floats, values: Floats, sigma: float, epsilon: float = 1e-9
) -> Floats:
    """Interpolate `values` at `coordinates` in FRAME to an image, by normalized convolution with a Gaussian.

    With a larger `epsilon`, the result falls to 0 away from the coordinates.
    """
    columns, rows = (coordinates.clip(0, FRAME) / FRAME * (shape[1] - 1, shape[0] - 1)).round().astype(np.intp).T
    sums, counts = np.zeros((2, *shape), np.float32)
    sums[rows, columns], counts[rows, columns] = values, 1
    image: Floats = cv2.GaussianBlur(sums, (0, 0), sigma) / (cv2.GaussianBlur(counts, (0, 0), sigma) + epsilon)
    return image


def to_grid_coordinates(pixels: Floats) -> Floats:
    """Convert canvas pixels to coordinates on the network's output grid."""
    coordinates: Floats = (pixels - _FIRST_CELL_CENTER) / STRIDE
    return coordinates


def sample_bilinear(grid: Floats, coordinates: Floats) -> Floats:
    """Return (N, D): `grid` of shape (rows, columns, D), interpolated at (N, 2) `coordinates` (column, row)."""
    row_count, column_count = grid.shape[:2]
    coordinates = coordinates.clip(0, np.array([column_count, row_count], np.float32) - 1.001)
    corners = coordinates.astype(np.intp)
    dx, dy = (coordinates % 1).T
    weights = np.stack([(1 - dx) * (1 - dy), dx * (1 - dy), (1 - dx) * dy, dx * dy], 1)
    cells = (corners[:, 1] * column_count + corners[:, 0])[:, None] + np.array([0, 1, column_count, column_count + 1])
    values: Floats = (weights[:, None] @ grid.reshape(row_count * column_count, -1)[cells])[:, 0]
    return values
