"""Converts a region of a decoded image to upright, opaque, 8-bit pixels with a square aspect ratio."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np
from PIL import Image
from PIL.ExifTags import Base as Tag

from inkproof.arrays import Floats, Pixels
from inkproof.imaging.region import Region

type Box = tuple[int, int, int, int]

# EXIF orientation -> whether to mirror left to right, flip top to bottom, and then transpose.
_ORIENTATIONS = {
    2: (True, False, False),
    3: (True, True, False),
    4: (False, True, False),
    5: (False, False, True),
    6: (False, True, True),
    7: (True, True, True),
    8: (True, False, True),
}
_STRIP_PIXELS = 2_000_000
_MAX_INK_LEVEL_ON_WHITE = 200


@dataclass(frozen=True)
class Layout:
    """The transform from stored pixels to the upright page."""

    mirror: bool
    flip: bool
    transpose: bool
    aspect_scale: tuple[float, float]

    @classmethod
    def from_image(cls, image: Image.Image) -> Self:
        return cls(*_ORIENTATIONS.get(_read_orientation(image), (False, False, False)), _compute_aspect_scale(image))

    def get_upright_size(self, stored_size: tuple[int, int]) -> tuple[int, int]:
        width, height = self._scale_size(*stored_size)
        return (height, width) if self.transpose else (width, height)

    def to_stored_box(self, region: Region, stored_size: tuple[int, int]) -> Box:
        """Map `region` of the upright page to a box of stored pixels."""
        width, height = stored_size
        if self.transpose:
            region = Region(region.top, region.left, region.bottom, region.right)
        left, top, right, bottom = region.to_pixel_box(width, height)
        if self.mirror:
            left, right = width - right, width - left
        if self.flip:
            top, bottom = height - bottom, height - top
        return left, top, right, bottom

    def compute_reduction_factor(self, box: Box, max_pixels: int) -> int:
        """Return the smallest integer factor that reduces `box` to `max_pixels`."""
        width, height = box[2] - box[0], box[3] - box[1]
        for factor in range(1, max(width, height)):
            if math.prod(self._scale_size(math.ceil(width / factor), math.ceil(height / factor))) <= max_pixels:
                return factor
        return max(width, height)

    def extract_region(self, image: Image.Image, region: Region, max_pixels: int) -> Pixels:
        box = self.to_stored_box(region, image.size)
        crop = _crop_and_reduce(image, box, self.compute_reduction_factor(box, max_pixels))
        if self.aspect_scale != (1, 1):
            crop = crop.resize(self._scale_size(*crop.size), Image.Resampling.BILINEAR)
        pixels = _to_opaque_pixels(crop)[:: -1 if self.flip else 1, :: -1 if self.mirror else 1]
        return pixels.swapaxes(0, 1) if self.transpose else pixels

    def _scale_size(self, width: int, height: int) -> tuple[int, int]:
        return round(width * self.aspect_scale[0]), round(height * self.aspect_scale[1])


def _read_orientation(image: Image.Image) -> int:
    if image.format == "TIFF":
        return 1  # Pillow applies a TIFF's orientation itself
    try:
        return int(image.getexif().get(Tag.Orientation, 1))
    except Exception:  # viewers show an image with corrupt EXIF data as it is stored
        return 1


def _compute_aspect_scale(image: Image.Image) -> tuple[float, float]:
    """Return the x and y factors that make pixels square: about (1, 2) for a standard fax."""
    densities = (image.info[key] for key in ("dpi", "resolution", "aspect", "jfif_density") if key in image.info)
    density_x, density_y = map(float, next(densities, (1, 1)))
    if image.format == "TIFF" and image.getexif().get(Tag.Orientation) in (5, 6, 7, 8):
        density_x, density_y = density_y, density_x  # Pillow transposes a TIFF's pixels, but not its resolution
    max_density, min_density = max(density_x, density_y), min(density_x, density_y)
    if not 1.02 * min_density < max_density < 4.5 * min_density:  # already square, or implausible
        return 1, 1
    return max_density / density_x, max_density / density_y


def _crop_and_reduce(image: Image.Image, box: Box, factor: int) -> Image.Image:
    """Process horizontal strips, so that a large image is never copied whole."""
    left, top, right, bottom = box
    if box == (0, 0, *image.size) and image.mode in ("L", "RGB") and not image.has_transparency_data:
        return image.reduce(factor) if factor > 1 else image
    if factor == 1:
        return _normalize_mode(image.crop(box))
    row_count = max(_STRIP_PIXELS // ((right - left) * factor), 1)
    strips = [
        _normalize_mode(image.crop((left, start, right, min(start + row_count * factor, bottom)))).reduce(factor)
        for start in range(top, bottom, row_count * factor)
    ]
    result = Image.new(strips[0].mode, (strips[0].width, sum(strip.height for strip in strips)))
    for index, strip in enumerate(strips):
        result.paste(strip, (0, index * row_count))
    return result


def _normalize_mode(image: Image.Image) -> Image.Image:
    """Convert to a mode whose pixels can be averaged: L, RGB, RGBA or F."""
    if image.mode.startswith(("I", "F")):  # Pillow's own conversion would clip these to white
        return Image.fromarray(np.nan_to_num(np.asarray(image, np.float32), posinf=0, neginf=0))
    mode = "RGBA" if image.has_transparency_data else "L" if image.mode in ("1", "L") else "RGB"
    return image if image.mode == mode else image.convert(mode)


def _to_opaque_pixels(image: Image.Image) -> Pixels:
    if image.mode == "F":
        return _scale_to_uint8(np.asarray(image))
    if image.mode == "RGBA":
        background = Image.new("RGB", image.size, "white" if _needs_white_background(image) else "black")
        background.paste(image, mask=image)
        image = background
    return np.asarray(image)


def _scale_to_uint8(levels: Floats) -> Pixels:
    """Map the bit depth in use to 8 bits, since scanners store 10 or 12 bits in a 16-bit file."""
    white = 2.0 ** math.ceil(math.log2(max(float(levels.max()), 1) + 1)) - 1
    pixels: Pixels = np.rint(np.maximum(levels, 0) * (255 / white)).astype(np.uint8)
    return pixels


def _needs_white_background(image: Image.Image) -> bool:
    alpha = np.asarray(image.getchannel("A"))
    opaque_levels = np.asarray(image.convert("L"))[alpha >= 0.9 * alpha.max()]
    if opaque_levels.size > 0.6 * alpha.size:  # the image includes its paper, which the transparent areas continue
        return bool(np.median(opaque_levels) >= 100)
    return bool(np.percentile(opaque_levels, 0.5) <= _MAX_INK_LEVEL_ON_WHITE)
