"""Removes the background of an image, and normalizes a signature's ink in size and intensity."""

from dataclasses import dataclass

import cv2
import numpy as np

from inkproof.arrays import Floats, Mask, Pixels
from inkproof.imaging.geometry import (
    Window,
    compute_quantiles,
    find_bounding_window,
    resize_image,
    resize_to_area,
    to_grayscale,
)

NOMINAL_INK_LEVEL = 200  # the intensity of a typical stroke in normalized ink; darker ones reach 255

_MIN_INK_INTENSITY = 12  # of 255
_NOISE_THRESHOLD_STDS = 5
_GROUPING_CELL_PIXELS = 4  # the side of the grid on which ink is grouped
_INK_WINDOW_MARGIN = 0.04
_MIN_GROUP_FRACTION = 0.01  # of all ink; a smaller group is dust

_NORMALIZED_AREA = 72_000  # slightly more than the canvas
_MAX_NORMALIZED_SIDE = 2000
_NORMALIZED_MARGIN = 0.03
# Hysteresis thresholds, as fractions of the ink level.
_LOW_THRESHOLD = 0.12
_HIGH_THRESHOLD = 0.36
_MAX_SPECK_FRACTION = 0.012  # of all ink pixels
_MAX_SPECK_DISTANCE = 0.25  # beyond the outermost stroke, as a fraction of the signature's size
_MIN_CUT_STROKES = 6  # on one border of a tight crop


@dataclass(frozen=True)
class Foreground:
    """All ink of an image, signature or not."""

    color_intensity: Pixels  # (H, W) or (H, W, 3): the fraction of the background's light that is absorbed, of 255
    ink_intensity: Pixels  # (H, W): the same in grayscale
    background: Pixels  # (H, W): the brightness without ink, which tells the paper from the desk around it
    mask: Mask  # (H, W): the intensity is clearly above the noise
    ink_level: float  # the intensity of a typical stroke
    noise_std: float  # of the background's intensity

    def find_ink_window(self) -> Window:
        """Return the bounding window of `mask`, ignoring isolated dust."""
        cell = _GROUPING_CELL_PIXELS
        density = resize_image(self.mask * np.uint8(255), *(max(side // cell, 1) for side in self.mask.shape))
        count, labels = cv2.connectedComponents(cv2.dilate(density, np.ones((5, 5), np.uint8)))
        group_sizes = np.bincount(labels.ravel().astype(np.intp), density.ravel(), count)
        is_large = group_sizes >= min(_MIN_GROUP_FRACTION * group_sizes.sum(), group_sizes.max())
        rows, columns = find_bounding_window(is_large[labels.astype(np.intp)], 0)
        window = np.s_[rows.start * cell : rows.stop * cell, columns.start * cell : columns.stop * cell]
        mask = np.zeros_like(self.mask)
        mask[window] = self.mask[window]
        return find_bounding_window(mask, 0)


@dataclass(frozen=True)
class NormalizedInk:
    pixels: Pixels  # cropped to the strokes: 0 on the background, NOMINAL_INK_LEVEL on a typical stroke
    scale: float  # its size over the size in the image
    contrast: float  # the fraction of the background's light that a typical stroke absorbs


def remove_background(image: Pixels) -> Foreground:
    """Estimate the background, with its tint and shadows, and divide it out. Light ink on dark is inverted first."""
    if _is_light_on_dark(to_grayscale(image)):
        image = cv2.bitwise_not(image)
    # Closing fills anything as narrow as a marker's stroke, yet follows the edge of a shadow or a desk.
    kernel_size = max(15, round((image.shape[0] * image.shape[1]) ** 0.5 / 16)) | 1
    kernel = np.ones((kernel_size, kernel_size), np.uint8)
    background = cv2.morphologyEx(cv2.blur(image, (3, 3)), cv2.MORPH_CLOSE, kernel)
    # Dividing by a dark desk would amplify its noise into ink.
    divisor = np.maximum(background, np.uint8(0.35 * int(background[::8, ::8].max()) + 1))
    color_intensity = cv2.divide(cv2.subtract(background, image), divisor, scale=255)
    low, median, high = compute_quantiles(to_grayscale(color_intensity), (0.16, 0.5, 0.7))
    noise_std = min(median - low, 2 * (high - median)) + 0.5
    color_intensity = cv2.subtract(color_intensity, np.full(4, median, np.float64))
    ink_intensity = to_grayscale(color_intensity)
    smoothed = cv2.GaussianBlur(ink_intensity, (3, 3), 0.7)
    noise_floor = max(_MIN_INK_INTENSITY, _NOISE_THRESHOLD_STDS * noise_std / 2)
    ink_level = max(compute_quantiles(smoothed, (0.9,), above=int(noise_floor))[0], 1)
    mask = smoothed > max(noise_floor, 0.15 * ink_level)
    return Foreground(color_intensity, ink_intensity, to_grayscale(background), mask, ink_level, noise_std)


def crop_to_ink(foreground: Foreground) -> tuple[Pixels, Floats]:
    """Return the intensity in the ink window with a blank margin, and the x and y of its origin in the image."""
    rows, columns = foreground.find_ink_window()
    intensity = foreground.ink_intensity[rows, columns]
    margin = round(_INK_WINDOW_MARGIN * intensity.size**0.5)
    padded = cv2.copyMakeBorder(intensity, margin, margin, margin, margin, cv2.BORDER_CONSTANT)
    return padded, np.array([columns.start, rows.start]) - margin


def normalize_ink(intensity: Pixels) -> NormalizedInk | None:
    """Crop, rescale and despeckle `intensity`. Return None if it holds no stroke."""
    contrast = estimate_ink_level(intensity)
    if not contrast:
        return None
    intensity = intensity[find_bounding_window(intensity > _HIGH_THRESHOLD * contrast, 2 * _NORMALIZED_MARGIN)]
    scale = min((_NORMALIZED_AREA / intensity.size) ** 0.5, _MAX_NORMALIZED_SIDE / max(intensity.shape))
    intensity = resize_to_area(intensity, scale**2 * intensity.size)
    ink_level = estimate_ink_level(intensity)
    if not ink_level:
        return None
    pixels = cv2.convertScaleAbs(intensity, alpha=NOMINAL_INK_LEVEL / ink_level)
    pixels *= _compute_stroke_mask(pixels)
    if not pixels.any():
        return None
    cropped = np.ascontiguousarray(pixels[find_bounding_window(pixels > 0, _NORMALIZED_MARGIN)])
    return NormalizedInk(cropped, scale, contrast / 255)


def estimate_ink_level(intensity: Pixels, floor: int = 8) -> float:
    """Return the intensity-weighted 70th percentile of the strokes; 0 if no pixel reaches `floor`."""
    rows = intensity[::2]
    counts = cv2.calcHist([rows], [0], (rows >= floor).view(np.uint8), [256], [0, 256])
    cumulative_ink = np.cumsum(counts.ravel() * np.arange(256))
    level = 0
    for _ in range(3):  # each iteration excludes more of the background noise
        excluded = cumulative_ink[max(floor, level // 3) - 1]
        if excluded == cumulative_ink[-1]:
            return 0
        level = int(np.searchsorted(cumulative_ink, excluded + 0.7 * (cumulative_ink[-1] - excluded)))
    return level


def is_cut_by_border(intensity: Pixels, contrast: float) -> bool:
    """Whether a border cuts the signature. A tight crop touches opposite borders, with few strokes on each."""
    borders = (intensity[:2].max(0), intensity[-2:].max(0), intensity[:, :2].max(1), intensity[:, -2:].max(1))
    masks = (border > 255 * contrast * _HIGH_THRESHOLD for border in borders)
    top, bottom, left, right = (np.count_nonzero(np.diff(mask, prepend=False) & mask) for mask in masks)
    is_tight = (top and bottom) or (left and right)
    return int(max(top, bottom, left, right)) >= (_MIN_CUT_STROKES if is_tight else 1)


def measure_stroke_length(ink: Pixels) -> float:
    """Return half the perimeter of the strokes, in pixels."""
    binary = cv2.threshold(ink, NOMINAL_INK_LEVEL // 3, 1, cv2.THRESH_BINARY)[1]
    horizontal_transitions = cv2.countNonZero(cv2.absdiff(binary[:, 1:], binary[:, :-1]))
    vertical_transitions = cv2.countNonZero(cv2.absdiff(binary[1:], binary[:-1]))
    return float(max((horizontal_transitions + vertical_transitions) * np.pi / 8, 1))


def measure_pen_width(ink: Pixels, stroke_length: float) -> float:
    """Return the strokes' area over `stroke_length`, in pixels."""
    return float(np.count_nonzero(ink > NOMINAL_INK_LEVEL // 3) / stroke_length)


def _is_light_on_dark(image: Pixels) -> bool:
    """Whether the thin structures of `image` are lighter than their surroundings."""
    darkest, median, lightest = compute_quantiles(image, (0.002, 0.5, 0.9995))
    if 4 * (lightest - median) < median - darkest:
        return False  # nothing is much lighter than the background
    thumbnail = resize_to_area(image, 16_000)
    local_median, kernel = cv2.medianBlur(thumbnail, 15), np.ones((9, 9), np.uint8)
    opened, closed = (cv2.morphologyEx(thumbnail, operation, kernel) for operation in (cv2.MORPH_OPEN, cv2.MORPH_CLOSE))
    light_energy = cv2.norm(cv2.subtract(thumbnail, np.maximum(local_median, opened)), cv2.NORM_L2SQR)
    dark_energy = cv2.norm(cv2.subtract(np.minimum(local_median, closed), thumbnail), cv2.NORM_L2SQR)
    # Dense dark writing encloses light specks, so bright images need stronger evidence.
    return light_energy > dark_energy * (3 if thumbnail.mean() > 128 else 1)


def _compute_stroke_mask(ink: Pixels) -> Mask:
    """Threshold with hysteresis, and keep small components only near the writing: the dot of an i, but not dust."""
    is_ink = cv2.blur(ink, (3, 3)) > _LOW_THRESHOLD * NOMINAL_INK_LEVEL
    count, labels = cv2.connectedComponents(is_ink.view(np.uint8), ltype=cv2.CV_16U)
    indices = np.flatnonzero(is_ink)
    components = labels.ravel()[indices].astype(np.intp)
    is_seed = ink.ravel()[indices] > _HIGH_THRESHOLD * NOMINAL_INK_LEVEL
    is_seeded = np.bincount(components[is_seed], minlength=count) >= 2
    is_writing = is_seeded & (np.bincount(components, minlength=count) > _MAX_SPECK_FRACTION * len(indices))
    seeded_mask, writing_mask = np.zeros(ink.shape, bool), np.zeros(ink.shape, bool)
    seeded_mask.ravel()[indices[is_seeded[components]]] = True
    if not is_writing.any():
        return seeded_mask
    writing_mask.ravel()[indices[is_writing[components]]] = True
    window = find_bounding_window(writing_mask, _MAX_SPECK_DISTANCE)
    writing_mask[window] = seeded_mask[window]
    return writing_mask
