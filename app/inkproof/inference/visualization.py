"""Renders the ink, the stability maps and the evidence of a score as PNG images."""

import base64
from collections.abc import Sequence

import cv2
import numpy as np

from inkproof.answers import Evidence
from inkproof.arrays import Floats, Pixels
from inkproof.imaging.preprocessing import NOMINAL_INK_LEVEL
from inkproof.inference.features import Features
from inkproof.inference.keypoints import interpolate_values
from inkproof.inference.matching import Match, Matcher, compute_min_costs
from inkproof.inference.scoring import COMPARISON_FEATURES, FittedTemplate
from inkproof.inference.stability import (
    DEFAULT_SEGMENTATION,
    MIN_STABILITY_SAMPLES,
    Segmentation,
    compute_global_map,
    compute_local_maps,
)

_RENDER_SCALE = 2  # output pixels per canvas pixel
# In OpenCV's channel order: blue, green, red.
_INK_COLOR = (60, 35, 25)
_STABLE_COLOR = (110, 175, 20)
_MISMATCH_COLOR = (40, 70, 240)
_REFERENCE_COLOR = (245, 175, 110)
# The range of the heat map, as a keypoint's cost over the mean intra-user cost.
_MIN_COST_RATIO = 1.2
_MAX_COST_RATIO = 1.9
_DEFAULT_INTRA_USER_COST = 0.38  # for a style with one sample


def to_data_url(png: bytes) -> str:
    return "data:image/png;base64," + base64.b64encode(png).decode()


def render_ink(features: Features) -> bytes:
    opacity = _compute_opacity(features)
    return _render_layers(opacity.shape, (opacity, _INK_COLOR))


def render_stability_map(
    samples: Sequence[Features], segmentation: Segmentation, sample_index: int | None = None
) -> bytes:
    """Render the global map over the first sample, or the local map of `samples[sample_index]` over that sample."""
    local_maps = compute_local_maps(samples)
    stability = compute_global_map(local_maps, segmentation) if sample_index is None else local_maps[sample_index] ** 2
    opacity = _compute_opacity(samples[sample_index or 0])
    highlight = 0.85 * stability / max(stability.max(), 1e-6)
    return _render_layers(opacity.shape, (highlight, _STABLE_COLOR), (opacity, _INK_COLOR))


def render_evidence(
    template: FittedTemplate, sample_ids: Sequence[str], probe: Features, displacements: Floats, matcher: Matcher
) -> Evidence:
    references = template.select_references(probe)
    matches = [matcher(probe, reference) for reference in references]
    nearest, nearest_match = min(zip(references, matches, strict=True), key=lambda pair: pair[1].distance)
    probe_opacity, reference_opacity = _compute_opacity(probe), _compute_opacity(nearest)
    warped_probe = _warp_probe(probe, nearest, nearest_match)
    aligned = _render_layers(reference_opacity.shape, (reference_opacity, _REFERENCE_COLOR), (warped_probe, _INK_COLOR))
    mismatch = 0.8 * compute_heat_map(template, probe, matches)
    heat_map = _render_layers(probe_opacity.shape, (mismatch, _MISMATCH_COLOR), (probe_opacity, _INK_COLOR))
    has_stability = len(references) >= MIN_STABILITY_SAMPLES
    stable_regions = render_stability_map(references, DEFAULT_SEGMENTATION) if has_stability else render_ink(nearest)
    return Evidence(
        nearest_sample_id=sample_ids[template.samples.index(nearest)],
        probe=to_data_url(render_ink(probe)),
        aligned=to_data_url(aligned),
        heat_map=to_data_url(heat_map),
        stable_regions=to_data_url(stable_regions),
        displacement=to_data_url(_render_displacements(displacements, probe_opacity.shape)),
    )


def compute_heat_map(template: FittedTemplate, probe: Features, matches: Sequence[Match]) -> Floats:
    """Return a map over the probe's canvas: 0 where a reference has the same stroke, 1 where none has a similar one."""
    style = template.select_style(probe)
    log_cost = style.intra_user_features[COMPARISON_FEATURES.index("min_cost")]
    intra_user_cost = np.exp(log_cost) if len(style.samples) > 1 else _DEFAULT_INTRA_USER_COST
    excess = (compute_min_costs(matches) / intra_user_cost - _MIN_COST_RATIO) / (_MAX_COST_RATIO - _MIN_COST_RATIO)
    return interpolate_values(probe.canvas.shape, probe.keypoints.coordinates, excess.clip(0, 1), 5, 0.002)


def _encode_png(image: Pixels) -> bytes:
    return cv2.imencode(".png", image)[1].tobytes()


def _compute_opacity(features: Features) -> Floats:
    return (features.canvas / np.float32(NOMINAL_INK_LEVEL)).clip(max=1)


def _render_layers(canvas_shape: tuple[int, ...], *layers: tuple[Floats, tuple[int, int, int]]) -> bytes:
    """Composite (opacity, color) layers over white, each resized to `canvas_shape` times _RENDER_SCALE."""
    image = np.full((_RENDER_SCALE * canvas_shape[0], _RENDER_SCALE * canvas_shape[1], 3), 255, np.float32)
    for opacity, color in layers:
        resized = cv2.resize(opacity.astype(np.float32), image.shape[1::-1], interpolation=cv2.INTER_CUBIC)
        image += resized.clip(0, 1)[..., None] * (np.array(color, np.float32) - image)
    return _encode_png(image.astype(np.uint8))


def _warp_probe(probe: Features, reference: Features, match: Match) -> Floats:
    """Return the probe's opacity, deformed onto the reference's canvas."""
    opacity, shape = _compute_opacity(probe), reference.canvas.shape
    targets = probe.keypoints.coordinates + match.displacements
    dx, dy = (interpolate_values(shape, targets, values, 14) for values in match.relative_displacements.T)
    rows, columns = np.indices(shape, np.float32)
    x = (columns / shape[1] - dx) * opacity.shape[1]
    y = (rows / shape[0] - dy) * opacity.shape[0]
    return cv2.remap(opacity, x, y, cv2.INTER_LINEAR)


def _render_displacements(displacements: Floats, canvas_shape: tuple[int, ...]) -> bytes:
    """Render the most active filter: hue is the direction of the maximum in its pooling window, value its distance."""
    dx, dy = displacements[:, np.abs(displacements).mean((0, 2, 3)).argmax()]
    length, angle = cv2.cartToPolar(dx, dy, angleInDegrees=True)
    colors = cv2.cvtColor(np.dstack([angle, np.ones_like(angle), (length / 2**0.5).clip(0, 1)]), cv2.COLOR_HSV2BGR)
    size = (_RENDER_SCALE * canvas_shape[1], _RENDER_SCALE * canvas_shape[0])
    return _encode_png(cv2.resize((255 * colors).astype(np.uint8), size, interpolation=cv2.INTER_NEAREST))
