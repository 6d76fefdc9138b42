"""Cropping, resizing, orientation and histogram statistics of images."""

from dataclasses import dataclass

import cv2
import numpy as np

from inkproof.arrays import Floats, Mask, Pixels
from inkproof.imaging.region import Region

Window = tuple[slice, slice]


@dataclass(frozen=True)
class Orientation:
    """One of the eight symmetries of a rectangle: an optional mirroring, then quarter turns."""

    quarter_turns: int = 0  # counterclockwise
    is_mirrored: bool = False  # left to right

    def transform_image(self, image: Pixels) -> Pixels:
        return np.ascontiguousarray(np.rot90(image[:, ::-1] if self.is_mirrored else image, self.quarter_turns))

    def transform_region(self, region: Region) -> Region:
        if self.is_mirrored:
            region = Region(1 - region.right, region.top, 1 - region.left, region.bottom)
        for _ in range(self.quarter_turns):
            region = Region(region.top, 1 - region.right, region.bottom, 1 - region.left)
        return region

    @property
    def clockwise_degrees(self) -> int:
        return -90 * self.quarter_turns % 360


IDENTITY = Orientation()
ROTATIONS = tuple(Orientation(quarter_turns) for quarter_turns in range(4))
ORIENTATIONS = (*ROTATIONS, *(Orientation(quarter_turns, is_mirrored=True) for quarter_turns in range(4)))


def find_bounding_window(mask: Mask, margin: float) -> Window:
    """Return the rows and columns of the bounding box of `mask`, padded by 2 pixels plus `margin` times its size."""
    left, top, width, height = cv2.boundingRect(mask.view(np.uint8))
    padding = 2 + round(margin * (width * height) ** 0.5)
    return (
        slice(max(top - padding, 0), min(top + height + padding, mask.shape[0])),
        slice(max(left - padding, 0), min(left + width + padding, mask.shape[1])),
    )


def resize_image(image: Floats, height: int, width: int) -> Floats:
    # Halving, then interpolating, approximates INTER_AREA at a fraction of its cost for non-integer factors.
    while image.shape[0] >= 2 * height and image.shape[1] >= 2 * width:
        image = cv2.resize(image, (image.shape[1] // 2, image.shape[0] // 2), interpolation=cv2.INTER_LINEAR)
    if image.shape[1] > 1.25 * width:
        image = cv2.GaussianBlur(image, (3, 3), 0.35 * image.shape[1] / width)
    return cv2.resize(image, (width, height), interpolation=cv2.INTER_LINEAR)


def resize_to_area(image: Floats, area: float, multiple: int = 1) -> Floats:
    """Resize `image` to about `area` pixels at the same aspect ratio, with sides divisible by `multiple`."""
    scale = (area / (image.shape[0] * image.shape[1])) ** 0.5
    height, width = (max(round(side * scale / multiple), 1) * multiple for side in image.shape[:2])
    return resize_image(image, height, width)


def to_grayscale(image: Pixels) -> Pixels:
    return image if image.ndim == 2 else cv2.cvtColor(image, cv2.COLOR_RGB2GRAY)


def compute_quantiles(image: Pixels, fractions: tuple[float, ...], above: int = -1) -> list[int]:
    """Return quantiles of the gray levels greater than `above`, sampled in every second row."""
    counts = cv2.calcHist([image[::2]], [0], None, [256], [0, 256]).ravel()
    counts[: above + 1] = 0
    cumulative_counts = np.cumsum(counts)
    return [int(np.searchsorted(cumulative_counts, fraction * cumulative_counts[-1])) for fraction in fractions]
