"""Detects signatures in a crop or a page with a small network, which tells them from print, stamps and notes."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import astuple, dataclass, replace

import cv2
import numpy as np
from scipy.special import expit

from inkproof.arrays import Floats, Mask, Pixels
from inkproof.imaging.geometry import Orientation, Window, compute_quantiles, resize_to_area, to_grayscale
from inkproof.imaging.preprocessing import crop_to_ink, remove_background
from inkproof.imaging.quality import has_ink
from inkproof.imaging.region import Region
from inkproof.inference.segmentation import MIN_CHROMA_DISTANCE

# Input (1, 1, H, W). Output (1, 6, H/16, W/16), for each cell: the logit of a signature's center, the distances to its
# left, top, right and bottom in cells, and the logit of other ink around it.
type DetectorNetwork = Callable[[Floats], Floats]

DETECTOR_STRIDE = 16
COARSE_INPUT_PIXELS = 20_000
PAGE_INPUT_PIXELS = 340_000
_MIN_INPUT_PIXELS = 30_000  # of the second pass
_INPUT_SIDE_MULTIPLE = 32
_MIN_CONTRAST = 24  # of 255; stretching a lower contrast would amplify noise
# The signature's size (root of its area) and length in input pixels at which the detector is most accurate.
_OPTIMAL_BOX_SIZE = 115
_OPTIMAL_BOX_LENGTH = 210

_MIN_CELL_CONFIDENCE = 0.1
_MIN_BOX_AREA = 1e-4  # fraction of the image
_NMS_OVERLAP = 0.55  # intersection over the smaller box
_VOTING_IOU = 0.5

_MIN_CONFIDENCE = 0.7  # maximizes F1 on the training pages
_MIN_CANDIDATE_CONFIDENCE = 0.25  # enough for a box that dominates the image, which was submitted as a signature
_MAX_LOW_CONFIDENCE_BOXES = 3  # per page
_MIN_STRIP_ASPECT_RATIO = 1.8  # of a cheque or an envelope, which is often scanned sideways or upside down
# Box areas, as fractions of the bounding box of all ink.
_MIN_DOMINANT_AREA = 0.3
_MIN_ISOLATED_AREA = 0.55
_MAX_ISOLATED_CLUTTER = 0.4
_MIN_SECOND_INK_FRACTION = 0.06


@dataclass(frozen=True)
class DetectedBox:
    bbox: Floats  # left, top, right and bottom, as fractions of the image
    confidence: float
    clutter: float  # the probability of ink other than this signature

    @property
    def region(self) -> Region:
        return Region(*self.bbox.tolist())

    @property
    def area(self) -> float:
        return float(compute_areas(self.bbox))


@dataclass(frozen=True)
class DetectionResult:
    boxes: list[DetectedBox]
    isolated_ink: Pixels | None = None  # the ink intensity, if the image holds one signature and nothing else
    low_confidence_boxes: Sequence[DetectedBox] = ()  # a legible name resembles any other handwriting
    ink_area: float = 1  # the bounding box of all ink, as a fraction of the image


class SignatureDetector:
    def __init__(self, network: DetectorNetwork) -> None:
        self._network = network

    def detect_boxes(self, image: Pixels) -> DetectionResult:
        """Return boxes in reading order. The coarse pass suffices for a crop, and else sets the second pass's scale."""
        coarse = self.detect_coarse_boxes(image)
        if coarse.isolated_ink is not None:
            return coarse
        dominant = [box for box in coarse.boxes[:1] if box.area > _MIN_DOMINANT_AREA * coarse.ink_area]
        if len(coarse.boxes) == 1 and dominant and dominant[0].area > _MIN_ISOLATED_AREA * coarse.ink_area:
            return DetectionResult(dominant)  # the coarse pass had about the optimal scale
        image = to_grayscale(image)
        input_pixels = max((_select_input_pixels(box, image.shape) for box in coarse.boxes), default=PAGE_INPUT_PIXELS)
        boxes, low_confidence_boxes = self._predict_by_confidence(image, input_pixels)
        if dominant and not boxes:
            return DetectionResult(dominant)
        if not boxes and input_pixels < PAGE_INPUT_PIXELS:
            boxes, low_confidence_boxes = self._predict_by_confidence(image, PAGE_INPUT_PIXELS)
        is_strip = max(image.shape) > _MIN_STRIP_ASPECT_RATIO * min(image.shape)
        may_be_rotated = image.shape[0] > image.shape[1] or not boxes
        if is_strip and may_be_rotated and (boxes or low_confidence_boxes):
            candidates = [boxes, *self._predict_rotated(image)]
            best = max(candidates, key=lambda candidate: candidate[0].confidence if candidate else 0)
            if best is not boxes:
                boxes, low_confidence_boxes = best, []
        return DetectionResult(
            _sort_in_reading_order(boxes), low_confidence_boxes=low_confidence_boxes[:_MAX_LOW_CONFIDENCE_BOXES]
        )

    def detect_coarse_boxes(self, image: Pixels) -> DetectionResult:
        """Run the detector on the inked part of `image` in COARSE_INPUT_PIXELS. Return boxes by falling confidence."""
        foreground = remove_background(to_grayscale(image))
        if not has_ink(foreground):
            return DetectionResult([])
        intensity, origin = crop_to_ink(foreground)
        shape = foreground.ink_intensity.shape
        ink_bbox = np.concatenate([origin, origin + intensity.shape[::-1]]) / (shape[::-1] * 2)
        clipped_bbox = ink_bbox.clip(0, 1)
        boxes = predict_boxes(255 - intensity, self._network, COARSE_INPUT_PIXELS)
        boxes = [box for box in boxes if box.confidence >= _MIN_CANDIDATE_CONFIDENCE]
        is_isolated = (
            len(boxes) == 1 and boxes[0].area > _MIN_ISOLATED_AREA and boxes[0].clutter < _MAX_ISOLATED_CLUTTER
        )
        if is_isolated and not _has_two_inks(image, foreground.ink_intensity > foreground.ink_level / 3):
            isolated_ink = foreground.ink_intensity[_to_window(clipped_bbox, shape)]
            return DetectionResult([replace(boxes[0], bbox=clipped_bbox)], isolated_ink)
        boxes = [_to_parent_frame(box, ink_bbox) for box in boxes]
        return DetectionResult([box for box in boxes if box.area > 0], ink_area=float(compute_areas(clipped_bbox)))

    def _predict_rotated(self, image: Pixels) -> Iterator[list[DetectedBox]]:
        """Yield the confident boxes of each other landscape rotation. The network is best on upright writing."""
        for quarter_turns in (1, 3) if image.shape[0] > image.shape[1] else (2,):
            boxes, _ = self._predict_by_confidence(Orientation(quarter_turns).transform_image(image), PAGE_INPUT_PIXELS)
            inverse = Orientation(4 - quarter_turns)
            yield [replace(box, bbox=np.array(astuple(inverse.transform_region(box.region)))) for box in boxes]

    def _predict_by_confidence(self, image: Pixels, input_pixels: float) -> tuple[list[DetectedBox], list[DetectedBox]]:
        """Return the confident boxes and the low-confidence boxes."""
        boxes = predict_boxes(image, self._network, input_pixels)
        confident = [box for box in boxes if box.confidence >= _MIN_CONFIDENCE]
        return confident, [box for box in boxes[len(confident) :] if box.confidence >= _MIN_CANDIDATE_CONFIDENCE]


def build_detector_input(image: Pixels) -> Floats:
    """Scale a grayscale image so that the background is 0, dark ink 1 and light ink -1."""
    darkest, background, lightest = compute_quantiles(image, (0.002, 0.6, 0.998))
    contrast = max(background - darkest, lightest - background, _MIN_CONTRAST)
    scaled: Floats = (np.float32(background) - image) / np.float32(contrast)
    return scaled


def predict_boxes(image: Pixels, network: DetectorNetwork, input_pixels: float) -> list[DetectedBox]:
    """Run `network` on `image` resized to `input_pixels`. Return boxes by falling confidence."""
    scaled = build_detector_input(resize_to_area(to_grayscale(image), input_pixels))
    height, width = scaled.shape
    bottom_padding, right_padding = -height % _INPUT_SIDE_MULTIPLE, -width % _INPUT_SIDE_MULTIPLE
    padded = cv2.copyMakeBorder(scaled, 0, bottom_padding, 0, right_padding, cv2.BORDER_CONSTANT)
    outputs = network(padded[None, None])[0]
    confidence = expit(outputs[0])
    rows, columns = np.nonzero(confidence > _MIN_CELL_CONFIDENCE)
    centers = np.stack([columns, rows] * 2, 1) + 0.5
    cell_bboxes = centers + outputs[1:5, rows, columns].T * (-1, -1, 1, 1)
    bboxes = cell_bboxes * DETECTOR_STRIDE / (width, height, width, height)
    return _apply_nms(bboxes.clip(0, 1), confidence[rows, columns], expit(outputs[5, rows, columns]))


def compute_areas(bboxes: Floats) -> Floats:
    areas: Floats = (bboxes[..., 2:] - bboxes[..., :2]).clip(0).prod(-1)
    return areas


def compute_intersection_areas(bboxes: Floats, other_bbox: Floats) -> Floats:
    corners = np.maximum(bboxes[..., :2], other_bbox[:2]), np.minimum(bboxes[..., 2:], other_bbox[2:])
    return compute_areas(np.concatenate(corners, -1))


def _apply_nms(bboxes: Floats, confidence: Floats, clutter: Floats) -> list[DetectedBox]:
    """Non-maximum suppression with box voting, weighted by squared confidence."""
    areas, boxes = compute_areas(bboxes), []
    is_remaining = areas > _MIN_BOX_AREA
    while is_remaining.any():
        best = int(np.argmax(confidence * is_remaining))
        intersections = compute_intersection_areas(bboxes, bboxes[best])
        is_voter = is_remaining & (intersections > _VOTING_IOU * (areas + areas[best] - intersections))
        weights = confidence[is_voter] ** 2 / np.sum(confidence[is_voter] ** 2)
        bbox = (weights @ bboxes[is_voter]).clip(0, 1)
        boxes.append(DetectedBox(bbox, float(confidence[best]), float(weights @ clutter[is_voter])))
        is_remaining &= intersections < _NMS_OVERLAP * np.minimum(areas, areas[best])
    return boxes


def _to_window(bbox: Floats, shape: tuple[int, ...]) -> Window:
    left, top, right, bottom = (bbox * (shape[::-1] * 2)).round().astype(int)
    return np.s_[top:bottom, left:right]


def _has_two_inks(image: Pixels, ink_mask: Mask) -> bool:
    """Whether the ink has two colors. The detector sees gray only, in which a round stamp can resemble a flourish."""
    if image.ndim == 2 or not ink_mask[::2, ::2].any():
        return False
    background = np.median(image[::16, ::16], axis=(0, 1))
    absorption = np.abs(background - image[::2, ::2][ink_mask[::2, ::2]]) + 1
    chroma = absorption / absorption.sum(1, keepdims=True)
    distances = np.linalg.norm(chroma - np.median(chroma, axis=0), axis=1)
    return bool(np.mean(distances > MIN_CHROMA_DISTANCE) > _MIN_SECOND_INK_FRACTION)


def _select_input_pixels(box: DetectedBox, shape: tuple[int, ...]) -> float:
    """Return the input area at which `box` has the detector's optimal size."""
    sides = (box.bbox[2:] - box.bbox[:2]) * shape[::-1]
    scale = min(_OPTIMAL_BOX_SIZE / np.sqrt(sides.prod()), _OPTIMAL_BOX_LENGTH / sides.max())
    return float(np.clip(scale**2 * shape[0] * shape[1], _MIN_INPUT_PIXELS, PAGE_INPUT_PIXELS))


def _to_parent_frame(box: DetectedBox, parent_bbox: Floats) -> DetectedBox:
    bbox = np.tile(parent_bbox[:2], 2) + box.bbox * np.tile(parent_bbox[2:] - parent_bbox[:2], 2)
    return replace(box, bbox=bbox.clip(0, 1))


def _sort_in_reading_order(boxes: list[DetectedBox]) -> list[DetectedBox]:
    """Sort by row, then from the left. A box joins a row if its center is above the bottom of the row's first box."""
    rows: list[list[DetectedBox]] = []
    for box in sorted(boxes, key=lambda box: box.bbox[1] + box.bbox[3]):
        if rows and (box.bbox[1] + box.bbox[3]) / 2 < rows[-1][0].bbox[3]:
            rows[-1].append(box)
        else:
            rows.append([box])
    return [box for row in rows for box in sorted(row, key=lambda box: box.bbox[0])]
