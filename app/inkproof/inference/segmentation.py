"""Separates a signature's ink from print, rules, stamps, other handwriting and dirt with a small network."""

from collections.abc import Callable

import cv2
import numpy as np
from scipy.special import expit

from inkproof.arrays import Floats, Mask, Pixels
from inkproof.imaging.geometry import resize_image, to_grayscale
from inkproof.imaging.preprocessing import Foreground
from inkproof.imaging.region import Region

# Input (1, 5, H, W). Output (1, 1, H, W): the logit of the signature's fraction of each pixel's ink intensity.
type SegmenterNetwork = Callable[[Floats], Floats]

INPUT_CHANNEL_COUNT = 5
INPUT_SCALE = 128  # the byte value that the network receives as 1
_INPUT_PIXELS = 110_000
_STRIDE = 16
_LEVELS = np.arange(256)
_CHROMA_MATRIX = np.array([[-2, 2, 0], [2, 0, -2]], np.float32)  # red ink absorbs green, and blue ink absorbs red
# A predicted fraction below the first erases the pixel, and one above the second keeps all of it.
_ERASE_FRACTION = 0.3
_KEEP_FRACTION = 0.7

_MAX_RESTORED_EXTENT = 0.6  # of the image's width or height
_MAX_RESTORED_COMPONENTS = 5
_MAX_SPECK_PIXELS = 12
_MIN_RETAINED_FRACTION = 0.35  # print is erased almost entirely, and a stroke only in its straightest part
MIN_CHROMA_DISTANCE = 0.17  # Euclidean, between two colors whose channels sum to 1
_MIN_CHROMA_PROJECTION = 0.28  # from the clutter's chroma (0) to the signature's (1); crossings lie above


class InkSegmenter:
    def __init__(self, network: SegmenterNetwork) -> None:
        self._network = network

    def segment_signature(self, foreground: Foreground, box: Region) -> Pixels:
        """Return the ink intensity of the signature in `box`, with all other ink erased."""
        intensity = foreground.ink_intensity
        scale = (_INPUT_PIXELS / intensity.size) ** 0.5
        height, width = (max(round(side * scale / _STRIDE), 1) * _STRIDE for side in intensity.shape)
        logits = self._network(to_segmenter_batch(build_segmenter_input(foreground, box, (height, width))[None]))[0, 0]
        fraction = (expit(logits) - _ERASE_FRACTION) / (_KEEP_FRACTION - _ERASE_FRACTION)
        alpha = resize_image(cv2.convertScaleAbs(fraction.clip(0), alpha=255), *intensity.shape)
        segmented = _restore_strokes(foreground, cv2.multiply(intensity, alpha, scale=1 / 255))
        return _remove_clutter_color(foreground, segmented)


def build_segmenter_input(foreground: Foreground, box: Region, shape: tuple[int, int]) -> Pixels:
    """Return (*shape, 5) bytes: the ink's intensity, redness and blueness, the background's darkness, and `box`."""
    intensity_table = (200 * (_LEVELS / foreground.ink_level) ** 0.7).clip(0, 255).astype(np.uint8)
    colors = cv2.LUT(resize_image(foreground.color_intensity, *shape), intensity_table)
    background = cv2.resize(foreground.background, shape[::-1], interpolation=cv2.INTER_NEAREST)
    darkness = cv2.LUT(background, (255 - 255 * _LEVELS / max(int(background.max()), 1)).clip(0).astype(np.uint8))
    left, top, right, bottom = box.to_pixel_box(*shape[::-1])
    box_mask = np.zeros(shape, np.uint8)
    box_mask[top:bottom, left:right] = INPUT_SCALE // 2
    if colors.ndim == 2:
        return cv2.merge([colors, np.zeros_like(colors), np.zeros_like(colors), darkness, box_mask])
    return np.dstack([to_grayscale(colors), cv2.transform(colors, _CHROMA_MATRIX), darkness, box_mask])


def to_segmenter_batch(inputs: Pixels) -> Floats:
    """Convert (B, H, W, C) bytes to (B, C, H, W) floats."""
    return np.divide(inputs.transpose(0, 3, 1, 2), np.float32(INPUT_SCALE), order="C")


def _remove_clutter_color(foreground: Foreground, intensity: Pixels) -> Pixels:
    """If the erased ink has a distinct color, as most stamps do, erase what remains in that color."""
    if foreground.color_intensity.ndim == 2:
        return intensity
    is_erased, is_retained = _find_erased_pixels(foreground, intensity), intensity > foreground.ink_level / 20
    if not (is_erased.any() and is_retained.any()):
        return intensity
    colors = cv2.blur(foreground.color_intensity, (3, 3))
    retained, clutter = colors[is_retained].astype(np.float32) + 1, colors[is_erased].mean(0) + 1
    offsets = retained / retained.sum(1, keepdims=True) - clutter / clutter.sum()
    # Residual clutter can outweigh a faint signature, so its color is taken from the half farthest from the clutter's.
    squared_distances = (offsets**2).sum(1)
    signature_color = retained[squared_distances >= np.median(squared_distances)].sum(0)
    direction = signature_color / signature_color.sum() - clutter / clutter.sum()
    if direction @ direction < MIN_CHROMA_DISTANCE**2:
        return intensity
    result = intensity.copy()
    result[is_retained] *= offsets @ direction > _MIN_CHROMA_PROJECTION * (direction @ direction)
    return result


def _restore_strokes(foreground: Foreground, intensity: Pixels) -> Pixels:
    """Restore tails and underlines that were erased as print: a printed rule or box would be longer."""
    is_erased = _find_erased_pixels(foreground, intensity)
    if not 0 < max(is_erased.any(0).mean(), is_erased.any(1).mean()) < _MAX_RESTORED_EXTENT:
        return intensity
    component_sizes = np.bincount(cv2.connectedComponents(is_erased.view(np.uint8))[1][is_erased].astype(np.intp))
    if np.count_nonzero(component_sizes > _MAX_SPECK_PIXELS) > _MAX_RESTORED_COMPONENTS:
        return intensity  # printed text
    count, labels = cv2.connectedComponents(np.ascontiguousarray(foreground.mask).view(np.uint8))
    ink_labels = labels[foreground.mask].astype(np.intp)
    retained, original = intensity[foreground.mask], foreground.ink_intensity[foreground.mask]
    min_retained = _MIN_RETAINED_FRACTION * np.bincount(ink_labels, original, count)
    is_signature = np.bincount(ink_labels, retained, count) > min_retained
    result = intensity.copy()
    result[foreground.mask] = np.where(is_signature[ink_labels], original, retained)
    return result


def _find_erased_pixels(foreground: Foreground, intensity: Pixels) -> Mask:
    return cv2.subtract(foreground.ink_intensity, intensity) > foreground.ink_level / 3
