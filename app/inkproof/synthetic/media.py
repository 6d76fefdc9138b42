"""Renders a scanned signature as it would arrive on another medium: a form, a cheque or a signature pad."""

from functools import cache
from typing import Literal, get_args

import cv2
import numpy as np
from numpy.random import Generator

from inkproof.arrays import Pixels
from inkproof.imaging.channels import binarize_ink, draw_uniform_line
from inkproof.imaging.crop import SignatureCrop
from inkproof.imaging.geometry import find_bounding_window
from inkproof.imaging.region import FULL_REGION, Region
from inkproof.synthetic.capture import Capture
from inkproof.synthetic.materials import Materials, rotate_layer, scale_image
from inkproof.synthetic.recapture import thicken_ink
from inkproof.synthetic.scenes import compose_scene

Medium = Literal["form", "bitonal_cheque", "gray_cheque", "pad"]
MEDIA: tuple[Medium, ...] = get_args(Medium)

_MAX_ROTATION_DEGREES = 30
_CLUTTER_DENSITY = 0.5  # the full density suits training, and is harder than typical documents


def render_on_medium(ink: Pixels, medium: Medium, rng: Generator) -> SignatureCrop:
    """`ink` is in the format of `normalize_ink`. A form is signed with another pen, and may be photographed askew."""
    ink, seed = np.pad(ink, 8), int(rng.integers(2**32))
    if medium == "pad":
        return SignatureCrop(_render_pad_image(ink, rng), FULL_REGION)
    if medium == "form":
        ink = _apply_perspective(_change_pen(ink, rng), rng)
        capture = Capture("photo" if rng.random() < 0.25 else "gray", rng.uniform(0.7, 1), seed)
    elif medium == "bitonal_cheque":
        capture = Capture("sauvola" if rng.random() < 0.8 else "fax", rng.uniform(0.65, 1.05), seed)
    else:
        capture = Capture("gray", rng.uniform(0.35, 0.55), seed)
    ink, is_blank_paper = ink[find_bounding_window(ink > 0, 0)], rng.random() < (0.4 if medium == "form" else 0.15)
    scene = compose_scene(_get_materials(), ink, capture, rng, is_blank_paper, clutter_density=_CLUTTER_DENSITY)
    box = Region(*(scene.box / (scene.page.shape[1::-1] * 2)).tolist())
    return SignatureCrop.from_box(capture.digitize_page(scene.page, scene.ink_level), box)


def _render_pad_image(ink: Pixels, rng: Generator) -> Pixels:
    scale = rng.uniform(0.27, 0.7)
    line = draw_uniform_line(binarize_ink(scale_image(ink, 1.5), rng.uniform(0.2, 0.45)), rng.uniform(1.6, 3) / scale)
    line = scale_image(line, scale)
    return 255 - (binarize_ink(line, 0.5) * np.uint8(255) if rng.random() < 0.5 else line)


def _change_pen(ink: Pixels, rng: Generator) -> Pixels:
    """Change the line's width, and how its darkness follows the pressure."""
    ink = thicken_ink(ink, rng) if rng.random() < 0.35 else ink
    levels = 255 * (np.arange(256) / 255) ** rng.lognormal(0, 0.35) * rng.uniform(0.9, 1.4)
    return cv2.LUT(ink, levels.clip(0, 255).astype(np.uint8))


def _apply_perspective(ink: Pixels, rng: Generator) -> Pixels:
    height, width = ink.shape
    corners = np.array([(0, 0), (width, 0), (width, height), (0, height)], np.float32)
    moved = corners + rng.normal(0, rng.choice([0.015, 0.05]), (4, 2)) * (width, height)
    moved -= moved.min(0)
    matrix = cv2.getPerspectiveTransform(corners, moved.astype(np.float32))
    warped = cv2.warpPerspective(ink, matrix, np.ceil(moved.max(0)).astype(int).tolist())
    is_askew = rng.random() < 0.2
    return rotate_layer(warped, rng.uniform(-1, 1) * _MAX_ROTATION_DEGREES if is_askew else rng.normal(0, 2))


@cache
def _get_materials() -> Materials:
    return Materials.generate_synthetic(16, np.random.default_rng(0))
