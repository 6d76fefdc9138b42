"""Paper stock: the printed backgrounds of cheques and identity cards, and how ink layers combine on paper."""

from collections.abc import Sequence

import cv2
import numpy as np
from numpy.random import Generator

from inkproof.arrays import Floats, Pixels
from inkproof.synthetic.forms import generate_words, render_text
from inkproof.synthetic.materials import Materials, choose_item, paste_ink, rotate_layer, scale_image
from inkproof.synthetic.patterns import (
    generate_emblem,
    generate_security_print,
    generate_smooth_noise,
    generate_texture,
    generate_tint,
)

# The fractions of red, green and blue light that black, blue, red, green and violet ink absorb.
_ABSORPTIONS = np.array([(1, 1, 1), (1, 0.85, 0.35), (0.2, 0.95, 0.9), (0.95, 0.45, 0.8), (0.6, 1, 0.35)])
PEN_COLOR_PROBABILITIES = (0.54, 0.36, 0.04, 0.03, 0.03)
PRINT_COLOR_PROBABILITIES = (0.7, 0.15, 0.07, 0.05, 0.03)
STAMP_COLOR_PROBABILITIES = (0.15, 0.25, 0.35, 0.05, 0.2)
_LUMA_WEIGHTS = np.array([0.299, 0.587, 0.114])

type Layer = tuple[Pixels, Floats]  # coverage from 0 to 255, and the absorption of red, green and blue


def sample_absorption(rng: Generator, probabilities: Sequence[float], min_level: float, max_level: float = 1) -> Floats:
    absorption = _ABSORPTIONS[rng.choice(len(_ABSORPTIONS), p=probabilities)] * rng.uniform(min_level, max_level)
    jittered: Floats = (absorption + rng.normal(0, 0.03, 3) * (rng.random() < 0.5)).clip(0, 1)
    return jittered


def print_layers(paper: Pixels, layers: Sequence[Layer]) -> Pixels:
    """Multiply the grayscale or RGB `paper` by the transmittance of each layer."""
    for coverage, absorption in layers:
        levels = absorption if paper.ndim == 3 else [absorption @ _LUMA_WEIGHTS]
        transmittance = cv2.merge([cv2.convertScaleAbs(coverage, alpha=-float(level), beta=255) for level in levels])
        paper = cv2.multiply(paper, transmittance, scale=1 / 255)
    return paper


def generate_stock(materials: Materials, shape: tuple[int, ...], rng: Generator) -> list[Layer]:
    """Generate 1 to 4 background layers, with absorptions from 8% to 60%."""
    layers = []
    for _ in range(rng.choice([1, 2, 3, 4], p=[0.35, 0.35, 0.2, 0.1])):
        kind = rng.choice(["print", "tint", "photo", "watermark"], p=[0.42, 0.28, 0.18, 0.12])
        if kind == "print":
            coverage = generate_security_print(shape, rng)
        elif kind == "tint":
            coverage = generate_tint(shape, rng)
        elif kind == "photo":
            coverage = sample_photo(materials, shape, rng)
        else:
            coverage = _generate_watermark(materials, shape, rng)
        variation = rng.random()
        if variation < 0.2:  # printed in part of the sheet only
            coverage = cv2.multiply(coverage, generate_tint(shape, rng), scale=1 / 160)
        elif variation < 0.5:  # fading in and out
            coverage = cv2.multiply(coverage, generate_smooth_noise(shape, rng), scale=1.6, dtype=cv2.CV_8U)
        if rng.random() < 0.4:
            coverage = cv2.GaussianBlur(coverage, (0, 0), rng.uniform(0.6, 2))
        layers.append((coverage, sample_absorption(rng, (0.3, 0.25, 0.15, 0.2, 0.1), 0.08, 0.6)))
    return layers


def sample_photo(materials: Materials, shape: tuple[int, ...], rng: Generator) -> Pixels:
    """Return a random crop of a photograph or a generated texture, resized to `shape`."""
    if not materials.photos or rng.random() < 0.4:
        return cv2.resize(generate_texture((shape[0] // 2 + 8, shape[1] // 2 + 8), rng), shape[1::-1])
    photo = np.rot90(choose_item(materials.photos, rng), int(rng.integers(4)))
    height, width = (np.array(photo.shape) * rng.uniform(0.2, 1, 2)).astype(int)
    top, left = rng.integers(photo.shape[0] - height + 1), rng.integers(photo.shape[1] - width + 1)
    crop = cv2.resize(np.ascontiguousarray(photo[top : top + height, left : left + width]), shape[1::-1])
    return cv2.bitwise_not(crop) if rng.random() < 0.6 else crop


def to_show_through(coverage: Pixels, rng: Generator, scale: float = 1) -> Layer:
    """Return `coverage` as seen from the other side of a thin sheet: mirrored, blurred and 6% to 33% as dark."""
    blurred = cv2.GaussianBlur(cv2.flip(coverage, 1), (0, 0), scale * rng.uniform(0.8, 2))
    return blurred, sample_absorption(rng, PEN_COLOR_PROBABILITIES, 0.06, 0.33)


def _generate_watermark(materials: Materials, shape: tuple[int, ...], rng: Generator) -> Pixels:
    """Generate a large emblem or word, or a small one that repeats across the sheet."""
    if rng.random() < 0.4:
        motif = generate_emblem(rng)
    else:
        motif = render_text(generate_words(rng, int(rng.integers(1, 3))), 60, materials.fonts, rng)
    if rng.random() < 0.5:
        motif = scale_image(motif, rng.uniform(7, 40) / motif.shape[0])
        return np.tile(motif, (shape[0] // motif.shape[0] + 1, shape[1] // motif.shape[1] + 1))[
            : shape[0], : shape[1]
        ].copy()
    motif = rotate_layer(scale_image(motif, rng.uniform(1, 3.5)), rng.choice([0, rng.uniform(-45, 45)]))
    layer = np.zeros(shape[:2], np.uint8)
    paste_ink(layer, motif, *(rng.random(2) * shape[1::-1] - np.array(motif.shape[::-1]) / 2))
    return layer
