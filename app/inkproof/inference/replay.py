"""Replay detection: whether two images show one act of signing, even after warping, perspective or cropping."""

import struct
import zlib
from collections.abc import Iterable, Sequence

import cv2
import numpy as np

from inkproof.arrays import Floats, Pixels
from inkproof.imaging.geometry import resize_image
from inkproof.imaging.preprocessing import NOMINAL_INK_LEVEL
from inkproof.inference.features import SKETCH_SHAPE, FeatureExtractor, Features, compress_bytes
from inkproof.inference.keypoints import interpolate_values
from inkproof.inference.matching import Match, Matcher, match_features

# Set on training writers, between their genuine repetitions and warped copies of their signatures.
_MAX_MEDIAN_COST = 0.33
# The minimum overlap is interpolated between these points: the higher the median cost, the higher it is.
_COST_POINTS = (0.22, 0.29)
_OVERLAP_POINTS = (0.96, 0.985)
_RELAXED_OVERLAP = 0.92  # suffices if the distance is below _MAX_DISTANCE_RATIO
_MAX_DISTANCE_RATIO = 0.7  # to the distance of the next sample of the same style
_MAX_SAME_STYLE_DISTANCE = 0.55
_MAX_SIMPLE_LOG_LENGTH = np.log(750)  # stroke length in canvas pixels
_MAX_SIMPLE_COST = 0.17
_MAX_SIMPLE_DISTANCE_RATIO = 0.55
_MIN_SIMPLE_OVERLAP = 0.95
_EXACT_OVERLAP = 0.975  # suffices for a simple signature too, up to the higher of _COST_POINTS
_MIN_SKETCH_SIMILARITY = 0.8
_MAX_CANDIDATES = 3  # a rotated copy's global descriptors can be less similar than a genuine repetition's
_MIN_COARSE_OVERLAP = 0.96

# A fingerprint is the canvas's height and width, its sketch as int8, and the canvas in five gray levels, deflated.
_HEADER = struct.Struct("<HH")
_SKETCH_BYTES = int(np.prod(SKETCH_SHAPE))
_SKETCH_SCALE = 400
_QUANTIZATION_STEP = 55

_SATURATION_LEVEL = 0.6 * NOMINAL_INK_LEVEL  # clipping here makes the overlap independent of the pen
_FLOW_ITERATIONS = 3  # at each pyramid level
_FLOW_DAMPING = 1e-4


def find_copy(probe: Features, samples: Sequence[Features], matcher: Matcher = match_features) -> int | None:
    """Return the index of the sample that `probe` is a copy of, if any."""
    for index in np.argsort([-probe.vector @ sample.vector for sample in samples])[:_MAX_CANDIDATES].tolist():
        other_distances = (matcher(probe, sample).distance for sample in samples if sample is not samples[index])
        if _is_copy(probe, samples[index], matcher(probe, samples[index]), other_distances):
            return int(index)
    return None


def create_fingerprint(features: Features) -> bytes:
    """Return a few kilobytes by which any model recognizes a copy of this image."""
    sketch = (features.sketch * _SKETCH_SCALE).round().clip(-127, 127).astype(np.int8)
    levels = cv2.convertScaleAbs(features.canvas, alpha=1 / _QUANTIZATION_STEP)
    return _HEADER.pack(*levels.shape) + sketch.tobytes() + compress_bytes(levels.tobytes())


def find_fingerprint(probe: Features, fingerprints: Sequence[bytes], feature_extractor: FeatureExtractor) -> int | None:
    """Return the index of the fingerprint that `probe` is a copy of, if any.

    Two cheap tests come first, so the network seldom runs for a new signature.
    """
    if not fingerprints:
        return None
    sketches = np.stack([np.frombuffer(content, np.int8, _SKETCH_BYTES, _HEADER.size) for content in fingerprints])
    similarities = sketches @ probe.sketch.ravel() / _SKETCH_SCALE
    for index in np.argsort(-similarities)[:_MAX_CANDIDATES].tolist():
        if similarities[index] < _MIN_SKETCH_SIMILARITY:
            break
        canvas = _decode_canvas(fingerprints[index])
        if compute_ink_overlap(probe.canvas, canvas, (8, 4)) >= _MIN_COARSE_OVERLAP:
            original = feature_extractor.extract_from_canvas(canvas)
            if _is_copy(probe, original, match_features(probe, original)):
                return int(index)
    return None


def compute_ink_overlap(
    fixed_canvas: Pixels, moving_canvas: Pixels, reductions: tuple[int, ...], initial_flow: Floats | None = None
) -> float:
    """Return the canvases' correlation after a dense flow is refined at each of the `reductions` in size.

    `initial_flow` is (H, W, 2) of any size, in fractions of the canvas.
    """
    flow = np.zeros((1, 1, 2), np.float32) if initial_flow is None else initial_flow
    for reduction in reductions:
        height, width = (side // reduction for side in fixed_canvas.shape)
        fixed, moving = (_downsample_canvas(canvas, height, width) for canvas in (fixed_canvas, moving_canvas))
        size = np.array([width, height], np.float32)
        grid = np.indices((height, width), np.float32)[::-1].transpose(1, 2, 0)
        coordinates = np.ascontiguousarray(grid + cv2.resize(flow, (width, height)) * size)
        for _ in range(_FLOW_ITERATIONS):
            coordinates += _compute_flow_update(fixed, _warp_image(moving, coordinates))
        flow = (coordinates - grid) / size
    return float(np.nan_to_num(np.corrcoef(fixed.ravel(), _warp_image(moving, coordinates).ravel())[0, 1]))


def _decode_canvas(fingerprint: bytes) -> Pixels:
    levels = np.frombuffer(zlib.decompress(fingerprint[_HEADER.size + _SKETCH_BYTES :]), np.uint8)
    return cv2.convertScaleAbs(levels.reshape(_HEADER.unpack_from(fingerprint)), alpha=_QUANTIZATION_STEP)


def _is_copy(probe: Features, original: Features, match: Match, other_distances: Iterable[float] = ()) -> bool:
    """Whether one smooth deformation aligns every stroke, which no genuine repetition achieves."""
    cost = np.median(match.probe.cost)
    if cost > _MAX_MEDIAN_COST:
        return False
    overlap = compute_ink_overlap(probe.canvas, original.canvas, (4, 2), _interpolate_flow(probe, match))
    same_style_distances = (distance for distance in other_distances if distance < _MAX_SAME_STYLE_DISTANCE)
    if probe.log_length < _MAX_SIMPLE_LOG_LENGTH:  # a single stroke can be deformed onto any other
        is_near = cost < _MAX_SIMPLE_COST or (
            match.distance < _MAX_SIMPLE_DISTANCE_RATIO * min(same_style_distances, default=0)
        )
        is_exact = overlap > _EXACT_OVERLAP and cost < _COST_POINTS[1]
        return bool(is_exact or (is_near and overlap > _MIN_SIMPLE_OVERLAP))
    if overlap > np.interp(cost, _COST_POINTS, _OVERLAP_POINTS):
        return True
    return overlap > _RELAXED_OVERLAP and match.distance < _MAX_DISTANCE_RATIO * min(same_style_distances, default=0)


def _interpolate_flow(probe: Features, match: Match) -> Floats:
    shape, coordinates = (probe.canvas.shape[0] // 8, probe.canvas.shape[1] // 8), probe.keypoints.coordinates
    return np.dstack([interpolate_values(shape, coordinates, values, 1.5) for values in match.relative_displacements.T])


def _downsample_canvas(canvas: Pixels, height: int, width: int) -> Floats:
    saturated = cv2.convertScaleAbs(canvas, alpha=255 / _SATURATION_LEVEL)
    blurred = cv2.GaussianBlur(resize_image(saturated, height, width).astype(np.float32), (5, 5), 0.85)
    normalized: Floats = blurred / np.float32(4 * blurred.std() + 1e-6)
    return normalized


def _warp_image(image: Floats, coordinates: Floats) -> Floats:
    return cv2.remap(image, coordinates[..., 0], coordinates[..., 1], cv2.INTER_LINEAR)


def _compute_flow_update(fixed: Floats, warped: Floats) -> Floats:
    """Return one Lucas-Kanade step for each axis, over windows too wide to reshape a single stroke."""
    total, difference = fixed + warped, fixed - warped
    dx, dy = (cv2.Sobel(total, -1, *order, scale=1 / 16) for order in ((1, 0), (0, 1)))
    products = cv2.merge([dx * difference, dy * difference, dx * dx, dy * dy])
    height, width = fixed.shape
    pooled = cv2.resize(products, (width // 4 + 1, height // 4 + 1), interpolation=cv2.INTER_AREA)
    sums = cv2.GaussianBlur(pooled, (0, 0), 1.6)
    return cv2.resize(sums[..., :2] / (sums[..., 2:] + _FLOW_DAMPING), (width, height))
