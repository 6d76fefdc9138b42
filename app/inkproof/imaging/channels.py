"""Capture channels: estimating how a signature was digitized, and redrawing a canvas as a pad would."""

import math
from dataclasses import dataclass

import cv2
import numpy as np

from inkproof.answers import Channel
from inkproof.arrays import Mask, Pixels
from inkproof.imaging.geometry import resize_image, to_grayscale
from inkproof.imaging.preprocessing import NOMINAL_INK_LEVEL, estimate_ink_level

_MIDTONES = slice(48, 208)
_MAX_MIDTONE_RATIO = 0.15  # to the pixel count of the rarer of black and white; JPEG ringing stays below it
_LOW_RESOLUTION = 0.6
_BINARIZATION_LEVEL = 0.4  # of the ink level
_NEIGHBOR_BITS = np.array([[128, 1, 2], [64, 0, 4], [32, 16, 8]], np.float32)  # clockwise from the top


@dataclass(frozen=True)
class ChannelProfile:
    """What a capture device preserved of a signature."""

    resolution: float = 1  # source pixels per canvas pixel, at most 1
    is_bitonal: bool = False
    line_width: float = 0  # in canvas pixels if the line is uniform, as a signature pad draws it; otherwise 0

    @property
    def channel(self) -> Channel:
        if self.line_width:
            return "pad"
        if self.is_bitonal:
            return "bitonal"
        return "low_resolution" if self.resolution < _LOW_RESOLUTION else "gray"

    def quantize_values(self) -> ChannelProfile:
        """Round the resolution to a third of an octave and the width to half a pixel, for reuse in caches."""
        resolution = 2 ** (round(3 * math.log2(self.resolution)) / 3)
        return ChannelProfile(resolution, self.is_bitonal, round(2 * self.line_width) / 2)


def is_bitonal(image: Pixels) -> bool:
    counts = cv2.calcHist([to_grayscale(image)], [0], None, [256], [0, 256]).ravel()
    rarer_count = min(counts[: _MIDTONES.start].sum(), counts[_MIDTONES.stop :].sum())
    return bool(counts[_MIDTONES].sum() < _MAX_MIDTONE_RATIO * rarer_count)


def convert_to_pad(canvas: Pixels, target: ChannelProfile) -> Pixels:
    """Return `canvas` as a signature pad with the profile `target` would have captured it."""
    converted = draw_uniform_line(binarize_ink(canvas), target.line_width)
    height, width = (max(round(side * target.resolution), 1) for side in canvas.shape)
    converted = resize_image(converted, height, width)
    if target.is_bitonal:
        converted = binarize_ink(converted) * np.uint8(255)
    converted = resize_image(converted, *canvas.shape)
    ink_level = estimate_ink_level(converted)
    return cv2.convertScaleAbs(converted, alpha=NOMINAL_INK_LEVEL / ink_level) if ink_level else canvas


def binarize_ink(ink: Pixels, fraction: float = _BINARIZATION_LEVEL) -> Mask:
    """Threshold `ink` at `fraction` of its ink level."""
    return ink > fraction * estimate_ink_level(ink)


def draw_uniform_line(mask: Mask, line_width: float) -> Pixels:
    """Return the skeleton of `mask`, drawn `line_width` pixels wide with NOMINAL_INK_LEVEL."""
    distance = cv2.distanceTransform(1 - compute_skeleton(mask), cv2.DIST_L2, 5)
    return cv2.convertScaleAbs((line_width / 2 + 0.5 - distance).clip(0, 1), alpha=NOMINAL_INK_LEVEL)


def compute_skeleton(mask: Mask) -> Pixels:
    """Return 1 along the center line of each stroke, by Guo and Hall's thinning."""
    skeleton: Pixels = mask.astype(np.uint8)
    while True:
        pixel_count = cv2.countNonZero(skeleton)
        for table in _THINNING_TABLES:
            skeleton &= cv2.LUT(cv2.filter2D(skeleton, -1, _NEIGHBOR_BITS, borderType=cv2.BORDER_CONSTANT), table)
        if cv2.countNonZero(skeleton) == pixel_count:
            return skeleton


def _build_thinning_table(first_bit: int) -> Pixels:
    """Return for each of the 256 neighborhoods whether its pixel remains. `first_bit` 4 rotates the rule by 180°."""
    neighbors = np.roll((np.arange(256)[:, None] >> np.arange(8)) & 1, -first_bit, 1).astype(bool)
    sides, corners = neighbors[:, ::2], neighbors[:, 1::2]
    crossing_count = (~sides & (corners | np.roll(sides, -1, 1))).sum(1)
    pair_count = np.minimum((sides | corners).sum(1), (sides | np.roll(corners, 1, 1)).sum(1))
    is_protected = (neighbors[:, 4] | neighbors[:, 5] | ~neighbors[:, 7]) & neighbors[:, 6]
    is_removed: Mask = (crossing_count == 1) & (pair_count >= 2) & (pair_count <= 3) & ~is_protected
    return (~is_removed).astype(np.uint8)


_THINNING_TABLES = (_build_thinning_table(0), _build_thinning_table(4))
