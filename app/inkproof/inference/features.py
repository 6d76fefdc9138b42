"""The features of one signature, and their extraction from normalized ink with the descriptor network."""

import zlib
from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np
from safetensors.numpy import load, save
from scipy.special import expit

from inkproof.arrays import Floats, Pixels
from inkproof.imaging.canvas import compute_canvas_shape, estimate_pose, render_canvas, to_network_input
from inkproof.imaging.channels import ChannelProfile, convert_to_pad
from inkproof.imaging.geometry import ORIENTATIONS, Orientation, resize_image
from inkproof.imaging.preprocessing import NOMINAL_INK_LEVEL, measure_pen_width, measure_stroke_length
from inkproof.inference.keypoints import FRAME, Keypoints, locate_keypoints, sample_bilinear, to_grid_coordinates
from inkproof.inference.session import NetworkSession

_CANVAS_QUANTIZATION_STEP = 25  # few gray levels compress well
_DESCRIPTOR_SCALE = 200  # from unit length to int8; a component seldom reaches 127
_THUMBNAIL_SIZE = (88, 36)  # width and height, common to all signatures in the stability maps

_DARKNESS_SIGMA = 3  # canvas pixels
_DARKNESS_EPSILON = 1  # a gray level, which avoids a division by zero off the ink
_MIN_DARKNESS_STD = 1e-3
_MIN_PAD_UNIFORMITY = 0.6
# The pixel steps of a coarse bitonal line hide its uniformity. On a blank background it is seldom anything but a pad's.
_MIN_COARSE_PAD_UNIFORMITY = 0.2
_MAX_COARSE_PAD_RESOLUTION = 0.72

SKETCH_SHAPE = (12, 12, 3)
_SKETCH_INPUT_SIDE = 96
_SKETCH_SIGMA = 0.7  # cells
_SKETCH_DENSITY_WEIGHT = 0.7  # of the ink density, relative to the two direction channels


@dataclass(frozen=True)
class SourceProperties:
    """What is known of the image that a canvas came from."""

    resolution: float = 1  # source pixels per canvas pixel, at most 1
    is_bitonal: bool = False
    clutter: float = 0  # the fraction of the crop's ink that segmentation erased


class Features:
    """Quantized as they are stored, so that a sample scores the same before and after a restart.

    The keys of `arrays` are persisted.
    """

    def __init__(self, arrays: dict[str, Floats]) -> None:
        self.arrays = arrays
        self.last_conversion: tuple[ChannelProfile, Features] | None = None  # cached by `convert_channel`

    @staticmethod
    def from_network_output(
        canvas: Pixels, long_axis: complex, source: SourceProperties, pixels: Floats, coverage: Floats, outputs: Floats
    ) -> Features:
        """Quantize N keypoints: their (N, 2) canvas `pixels`, (N,) ink `coverage` and (N, D + 1) network `outputs`."""
        descriptors, uniformity = outputs[:, :-1], expit(outputs[:, -1].mean())
        stroke_length, darkness = measure_stroke_length(canvas), sample_darkness(canvas, pixels)
        pen_width, darkness_std = max(measure_pen_width(canvas, stroke_length), 1), darkness.std() + _MIN_DARKNESS_STD
        proportions = np.log([stroke_length, pen_width, canvas.shape[1] / canvas.shape[0]])
        features = Features({
            "canvas": cv2.convertScaleAbs(canvas, alpha=1 / _CANVAS_QUANTIZATION_STEP),
            "proportions": proportions.astype(np.float32),
            "pen": np.array([np.log(pen_width), np.log(darkness_std), darkness.mean()], np.float32),
            "uniformity": np.array([uniformity], np.float32),
            "source": np.array([source.resolution, source.is_bitonal, source.clutter], np.float32),
            "pressures": ((darkness - darkness.mean()) / darkness_std).astype(np.float16),
            "long_axis": np.array([long_axis.real, long_axis.imag], np.float32),
            "places": (pixels / canvas.shape[::-1] * FRAME).astype(np.float16),
            "descriptors": (normalize_vectors(descriptors) * _DESCRIPTOR_SCALE).round().clip(-127, 127).astype(np.int8),
            "weights": np.sqrt(coverage).astype(np.float16),
        })  # fmt: skip
        features.arrays["chance_costs"] = features.keypoints.compute_self_match_costs()
        return features

    @staticmethod
    def from_bytes(content: bytes) -> Features:
        return Features(load(zlib.decompress(content)))

    def to_bytes(self) -> bytes:
        return compress_bytes(save(self.arrays))

    @property
    def canvas(self) -> Pixels:
        """The network's input, with the background at 0."""
        return cv2.convertScaleAbs(self.arrays["canvas"], alpha=_CANVAS_QUANTIZATION_STEP)

    @property
    def canvas_shape(self) -> tuple[int, int]:
        height, width = self.arrays["canvas"].shape
        return height, width

    @property
    def thumbnail(self) -> Floats:
        """The canvas in _THUMBNAIL_SIZE, from 0 to 1, normalized for the pen's width."""
        saturated = cv2.convertScaleAbs(self.canvas, alpha=255 / (NOMINAL_INK_LEVEL / 2))
        resized = cv2.resize(saturated, _THUMBNAIL_SIZE, interpolation=cv2.INTER_AREA)
        thumbnail: Floats = (resized * np.float32(2.4 / 255 / np.exp(self.log_pen_width))).clip(max=1)
        return thumbnail

    @property
    def proportions(self) -> Floats:
        """The logs of the stroke length, the pen width and the aspect ratio, all on the canvas."""
        return self.arrays["proportions"]

    @property
    def log_length(self) -> float:
        """The log of the stroke length, which is low for a simple signature."""
        return float(self.proportions[0])

    @property
    def log_pen_width(self) -> float:
        return float(self.proportions[1])

    @property
    def log_aspect(self) -> float:
        return float(self.proportions[2])

    @property
    def pen(self) -> Floats:
        """The traits of pen and scanner: the log pen width, and the log standard deviation and mean of the darkness."""
        return self.arrays["pen"]

    @property
    def uniformity(self) -> float:
        """The probability that the line has no pressure variation, as from a basic signature pad."""
        return float(self.arrays["uniformity"][0])

    @cached_property
    def source(self) -> SourceProperties:
        resolution, is_bitonal, clutter = self.arrays["source"].tolist()
        return SourceProperties(resolution, bool(is_bitonal), clutter)

    @cached_property
    def channel_profile(self) -> ChannelProfile:
        source = self.source
        is_coarse = source.is_bitonal and not source.clutter and source.resolution < _MAX_COARSE_PAD_RESOLUTION
        is_pad = self.uniformity > (_MIN_COARSE_PAD_UNIFORMITY if is_coarse else _MIN_PAD_UNIFORMITY)
        return ChannelProfile(source.resolution, source.is_bitonal, float(np.exp(self.log_pen_width)) if is_pad else 0)

    @property
    def self_match_costs(self) -> Floats:
        """The stored result of `Keypoints.compute_self_match_costs`."""
        return self.arrays["chance_costs"]

    @cached_property
    def mean_self_match_cost(self) -> float:
        return float(self.self_match_costs @ self.keypoints.weights)

    @cached_property
    def pressures(self) -> Floats:
        """The darkness at each keypoint, standardized within the signature so that different pens compare."""
        return self.arrays["pressures"].astype(np.float32)

    @property
    def long_axis(self) -> complex:
        return complex(*self.arrays["long_axis"])

    @cached_property
    def sketch(self) -> Floats:
        return compute_sketch(self.canvas)

    @cached_property
    def keypoints(self) -> Keypoints:
        coordinates, descriptors, weights = (
            self.arrays[name].astype(np.float32) for name in ("places", "descriptors", "weights")
        )
        return Keypoints(coordinates, normalize_vectors(descriptors), weights / weights.sum())

    @cached_property
    def vector(self) -> Floats:
        """The global descriptor: the keypoints' descriptors, pooled around each knot of the deformation grid."""
        keypoints = self.keypoints
        return normalize_vectors(((keypoints.local_basis.T * keypoints.weights) @ keypoints.descriptors).ravel())


class FeatureExtractor:
    def __init__(self, network: NetworkSession) -> None:
        self._network = network

    def extract_features(
        self,
        ink: Pixels,
        source: SourceProperties | None = None,
        skew_angle: float = 0,
        shape: tuple[int, int] | None = None,
    ) -> Features:
        """Extract the features of `ink`, deskewed by `skew_angle`, and stretched to a canvas of `shape` if given."""
        pose = estimate_pose(ink, skew_angle)
        canvas = render_canvas(ink, pose, shape or compute_canvas_shape(pose.aspect))
        return self.extract_from_canvas(canvas, source, pose.long_axis)

    def extract_from_canvas(
        self, canvas: Pixels, source: SourceProperties | None = None, long_axis: complex = 0
    ) -> Features:
        grid = self._network.run("grid", to_network_input(canvas[None]))[0]
        pixels, coverage = locate_keypoints(canvas)
        outputs = sample_bilinear(grid, to_grid_coordinates(pixels))
        return Features.from_network_output(canvas, long_axis, source or SourceProperties(), pixels, coverage, outputs)

    def convert_channel(self, features: Features, target: ChannelProfile) -> Features:
        """Return `features` redrawn through `target` if that is a pad and their own channel is not.

        The descriptors already tolerate binarization and low resolution, so converting to those gains nothing.
        """
        if features.channel_profile.line_width or not target.line_width:
            return features
        conversion = features.last_conversion
        if conversion is None or conversion[0] != target:
            canvas = convert_to_pad(features.canvas, target)
            source = SourceProperties(target.resolution, target.is_bitonal, features.source.clutter)
            conversion = features.last_conversion = target, self.extract_from_canvas(canvas, source, features.long_axis)
        return conversion[1]

    def compute_displacements(self, features: Features) -> Floats:
        """Return (2, filters, H, W): the horizontal and vertical offset of the maximum in each pooling window."""
        displacements = self._network.run("displacements", to_network_input(features.canvas[None]))
        return displacements.reshape(2, -1, *displacements.shape[2:])


def compress_bytes(content: bytes) -> bytes:
    """Deflate with run-length encoding only, which is fast and removes a canvas's background."""
    compressor = zlib.compressobj(strategy=zlib.Z_RLE)
    return compressor.compress(content) + compressor.flush()


def normalize_vectors(vectors: Floats) -> Floats:
    """Scale the last axis to unit length."""
    normalized: Floats = vectors / np.sqrt(np.einsum("...i,...i", vectors, vectors) + np.float32(1e-12))[..., None]
    return normalized


def sample_darkness(canvas: Pixels, pixels: Floats) -> Floats:
    """Return the mean ink intensity around (N, 2) `pixels`, with NOMINAL_INK_LEVEL at 1.

    It is high where the pen pressed hard or moved slowly, which a forger seldom reproduces. A thin line counts as pale.
    """
    moments = cv2.merge([canvas, cv2.multiply(canvas, canvas, scale=1 / 255)])
    halved = cv2.resize(moments, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA).astype(np.float32)
    ink, squared_ink = sample_bilinear(cv2.GaussianBlur(halved, (9, 9), _DARKNESS_SIGMA / 2), (pixels - 0.5) / 2).T
    darkness: Floats = squared_ink / (ink + _DARKNESS_EPSILON) * np.float32(255 / NOMINAL_INK_LEVEL)
    return darkness


def compute_sketch(canvas: Pixels) -> Floats:
    """Return a coarse, unit-length gradient descriptor of SKETCH_SHAPE, which needs no network.

    Each cell holds the gradient magnitude, and the cosine and sine of twice the gradient's angle.
    """
    square = cv2.GaussianBlur(resize_image(canvas, _SKETCH_INPUT_SIDE, _SKETCH_INPUT_SIDE), (3, 3), 0)
    dx, dy = (cv2.Sobel(square, cv2.CV_32F, *order) for order in ((1, 0), (0, 1)))
    magnitude = cv2.magnitude(dx, dy) + 1
    channels = cv2.merge([magnitude, (dx * dx - dy * dy) / magnitude, 2 * dx * dy / magnitude])
    pooled = cv2.resize(channels, SKETCH_SHAPE[:2], interpolation=cv2.INTER_AREA)
    cells: Floats = cv2.GaussianBlur(pooled, (3, 3), _SKETCH_SIGMA)
    cells /= np.sqrt(cells[..., :1] + cells[..., 0].mean())  # so that dense writing does not dominate a flourish
    cells -= cells.mean((0, 1))
    cells[..., 0] *= _SKETCH_DENSITY_WEIGHT
    return cells / np.float32(np.linalg.norm(cells) + 1e-9)


def transform_sketch(sketch: Floats) -> Floats:
    """Return the flattened `sketch` in each of ORIENTATIONS, one per row."""
    sketches: Floats = sketch.ravel()[_SKETCH_PERMUTATIONS] * _SKETCH_SIGNS
    return sketches


def _compute_sketch_signs(orientation: Orientation) -> Floats:
    turn_sign, mirror_sign = (-1) ** orientation.quarter_turns, -1 if orientation.is_mirrored else 1
    return np.broadcast_to(np.array([1, turn_sign, turn_sign * mirror_sign], np.float32), SKETCH_SHAPE).ravel()


_SKETCH_INDICES = np.arange(np.prod(SKETCH_SHAPE)).reshape(SKETCH_SHAPE)
_SKETCH_PERMUTATIONS = np.array([orientation.transform_image(_SKETCH_INDICES).ravel() for orientation in ORIENTATIONS])
_SKETCH_SIGNS = np.array([_compute_sketch_signs(orientation) for orientation in ORIENTATIONS])
