"""Quality metrics of a signature image, and the warnings and errors that follow from them."""

from dataclasses import dataclass

import cv2
import numpy as np

from inkproof.arrays import Pixels
from inkproof.imaging.errors import NoSignatureError
from inkproof.imaging.preprocessing import (
    Foreground,
    NormalizedInk,
    estimate_ink_level,
    measure_pen_width,
    measure_stroke_length,
    remove_background,
)

_SHARP_EDGE_WIDTH = 2.5  # pixels, as in any scan
# Limits of `QualityMetrics.size`, `.blur` and `.contrast`, beyond which a signature gets a warning.
_WARNING_SIZE = 90
_WARNING_BLUR = 0.006
_WARNING_CONTRAST = 0.25
# Limits beyond which it gets no score.
_MIN_SIZE = 36
_MAX_BLUR = 0.013
_MIN_INK_PIXELS = 30
_MAX_NOISE_STD = 30  # of 255
_MAX_BLACK_LEVEL = 16  # of 255
_MIN_STROKE_LENGTH = 1.2  # times the size
_MIN_HANDWRITING_FRACTION = 0.04  # of all ink in the crop


@dataclass(frozen=True)
class QualityIssue:
    code: str
    message: str


@dataclass(frozen=True)
class QualityMetrics:
    """Lengths are in pixels of the decoded image. `POST /inspect` returns these fields by name."""

    width: int
    height: int
    pen_width: float
    edge_width: float  # of the transition from background to ink
    stroke_length: float
    contrast: float  # 0 to 1
    handwriting_share: float  # the signature's fraction of all ink in the crop

    @property
    def size(self) -> float:
        return compute_signature_size(self.width, self.height)

    @property
    def blur(self) -> float:
        return max(self.edge_width - _SHARP_EDGE_WIDTH, 0) / self.size


def compute_signature_size(width: int, height: int) -> float:
    """Return the root of the area, with the aspect ratio limited to 9."""
    short_side, long_side = sorted((width, height))
    return float((long_side * max(short_side, long_side / 9)) ** 0.5) or 1


def compute_ink_fraction(foreground: Foreground, intensity: Pixels) -> float:
    """Return the fraction of the foreground's ink that `intensity` retains."""
    mask = np.ascontiguousarray(foreground.mask).view(np.uint8)
    return cv2.norm(intensity, cv2.NORM_L1, mask) / (cv2.norm(foreground.ink_intensity, cv2.NORM_L1, mask) + 1)


def measure_quality(ink: NormalizedInk, intensity: Pixels, handwriting_fraction: float) -> QualityMetrics:
    """Measure a signature. `intensity` is `ink` before normalization, at the image's resolution."""
    _, _, width, height = cv2.boundingRect(ink.pixels)
    stroke_length = measure_stroke_length(ink.pixels)
    gradient = cv2.morphologyEx(intensity, cv2.MORPH_GRADIENT, np.ones((3, 3), np.uint8))  # over two pixels
    edge_gradient = max(estimate_ink_level(gradient, floor=2), 1)
    return QualityMetrics(
        width=round(width / ink.scale),
        height=round(height / ink.scale),
        pen_width=round(measure_pen_width(ink.pixels, stroke_length) / ink.scale, 3),
        edge_width=round(2 * 255 * ink.contrast / edge_gradient, 3),
        stroke_length=round(stroke_length / ink.scale, 3),
        contrast=round(ink.contrast, 3),
        handwriting_share=round(handwriting_fraction, 3),
    )


def find_quality_issues(quality: QualityMetrics) -> list[QualityIssue]:
    conditions = [
        (quality.contrast < _WARNING_CONTRAST, "faint", "The ink is faint. A darker scan is more reliable."),
        (quality.size < _WARNING_SIZE, "low_resolution", "The signature is small. A larger image is more reliable."),
        (quality.blur > _WARNING_BLUR, "blurred", "The signature is blurred. A sharper image is more reliable."),
    ]
    return [QualityIssue(code, message) for applies, code, message in conditions if applies]


def check_quality(quality: QualityMetrics) -> None:
    """Raise `NoSignatureError` if the signature is too small or too blurred to score."""
    if quality.size < _MIN_SIZE:
        raise _create_too_small_error()
    if quality.blur > _MAX_BLUR:
        raise NoSignatureError("too_blurred", "The signature is too blurred to verify. Capture it again, in focus.")


def is_handwriting(quality: QualityMetrics) -> bool:
    """False for taps on a pad, and for the fragments that segmentation leaves of a logo."""
    is_long_enough = quality.stroke_length >= _MIN_STROKE_LENGTH * quality.size
    return is_long_enough and quality.handwriting_share >= _MIN_HANDWRITING_FRACTION


def has_ink(foreground: Foreground) -> bool:
    return int(np.count_nonzero(foreground.mask)) >= _MIN_INK_PIXELS


def diagnose_empty_image(image: Pixels) -> NoSignatureError:
    """Return the most specific error for an image in which no signature was detected."""
    if min(image.shape[:2]) < _MIN_SIZE / 3:
        return _create_too_small_error()
    if image.max() < _MAX_BLACK_LEVEL:
        return NoSignatureError(
            "blank", "The image is all black. A pad's transparent background turns black in a JPEG: save it as PNG."
        )
    foreground = remove_background(image)
    if foreground.noise_std > _MAX_NOISE_STD:
        return NoSignatureError(
            "noise", "The image is noise or texture, with no signature on plain paper. Scan or photograph it again."
        )
    if not has_ink(foreground):
        return NoSignatureError(
            "blank", "The image is blank, or the ink is too faint to detect. Check `region` and `page`, or scan darker."
        )
    _, _, width, height = cv2.boundingRect(foreground.mask.view(np.uint8))
    return (
        _create_too_small_error() if compute_signature_size(width, height) < _MIN_SIZE else create_no_signature_error()
    )


def create_no_signature_error() -> NoSignatureError:
    return NoSignatureError(
        "no_signature",
        "No signature was found. If the image is signed, select the signature with `region`, or send a crop of it.",
    )


def _create_too_small_error() -> NoSignatureError:
    return NoSignatureError(
        "too_small", "The signature is too small to verify. Send it at least 200 pixels wide, or scan at 200 dpi."
    )
