"""The interface of a page, common to raster files and PDFs."""

from abc import ABC, abstractmethod

import numpy as np

from inkproof.arrays import Pixels
from inkproof.imaging.io.limits import MAX_DECODED_PIXELS
from inkproof.imaging.region import FULL_REGION, Region


class Page(ABC):
    """A lazily decoded page: any method may raise InvalidImageError. Not thread-safe."""

    def __init__(self, number: int) -> None:
        self.number = number  # counted from 1

    @property
    @abstractmethod
    def size(self) -> tuple[int, int]:
        """Width and height of the upright page at full resolution."""

    def read_pixels(self, region: Region = FULL_REGION, max_pixels: int = MAX_DECODED_PIXELS) -> Pixels:
        """Return `region` upright and opaque, reduced by an integer factor to `max_pixels`: (H, W) or RGB (H, W, 3)."""
        pixels = self._render_region(region, max_pixels)
        if pixels.ndim == 3 and _is_grayscale(pixels[::16, ::16]) and _is_grayscale(pixels):
            pixels = pixels[..., 0]
        return np.require(pixels, requirements=["C_CONTIGUOUS", "WRITEABLE"])

    @abstractmethod
    def release_memory(self) -> None:
        """Free the decoded pixels. A later read decodes them again."""

    @abstractmethod
    def _render_region(self, region: Region, max_pixels: int) -> Pixels: ...


def _is_grayscale(rgb: Pixels) -> bool:
    return np.array_equal(rgb[..., 0], rgb[..., 1]) and np.array_equal(rgb[..., 0], rgb[..., 2])
