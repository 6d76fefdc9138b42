"""Augmentations of ink that keep every stroke in place: another pen, another scanner, or segmentation residue."""

import cv2
import numpy as np
from numpy.random import Generator

from inkproof.arrays import Mask, Pixels
from inkproof.imaging.channels import binarize_ink, draw_uniform_line
from inkproof.imaging.geometry import resize_image
from inkproof.imaging.preprocessing import estimate_ink_level

_REDRAW_PROBABILITY = 0.35


def recapture_ink(ink: Pixels, rng: Generator) -> Pixels:
    return redraw_ink(ink, rng) if rng.random() < _REDRAW_PROBABILITY else rescan_ink(ink, rng)


def rescan_ink(ink: Pixels, rng: Generator) -> Pixels:
    """Return `ink` thicker, at a lower resolution or binarized. The pen's pressure remains visible."""
    change = rng.choice(["thick", "low_resolution", "bitonal"], p=[0.3, 0.25, 0.45])
    if change == "thick":
        return thicken_ink(ink, rng)
    if change == "low_resolution":
        scale = rng.uniform(0.4, 0.7)
        return resize_image(resize_image(ink, round(ink.shape[0] * scale), round(ink.shape[1] * scale)), *ink.shape)
    return cv2.GaussianBlur(_binarize_randomly(ink, rng) * np.uint8(255), (3, 3), rng.uniform(0.3, 0.7))


def thicken_ink(ink: Pixels, rng: Generator) -> Pixels:
    dilated = cv2.dilate(ink, cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (int(rng.choice([3, 3, 5])),) * 2))
    weight = rng.uniform(0.4, 1)
    return cv2.addWeighted(dilated, weight, ink, 1 - weight, 0)


def redraw_ink(ink: Pixels, rng: Generator) -> Pixels:
    """Return `ink` as the uniform line of a signature pad without a pressure sensor."""
    scale = rng.uniform(1, 1.7)  # a pad's pixel grid differs from the canvas's
    enlarged = resize_image(ink, round(ink.shape[0] * scale), round(ink.shape[1] * scale))
    line = draw_uniform_line(_binarize_randomly(enlarged, rng), rng.uniform(1.4, 5))
    return resize_image(cv2.GaussianBlur(line, (3, 3), rng.uniform(0.3, 0.7)), *ink.shape)


def add_residue(ink: Pixels, rng: Generator) -> Pixels:
    """Add the errors of segmentation: gaps where a line was removed, and fragments of lines, print and dust."""
    (height, width), ink_level = ink.shape, estimate_ink_level(ink)
    damaged = ink.copy()
    for _ in range(rng.integers(3)):
        left, y = int(rng.integers(width)), int(rng.integers(height))
        damaged[y : y + rng.integers(2, 5), left : left + rng.integers(8, width)] //= int(rng.integers(2, 9))
    fragments, line_y = np.zeros_like(ink), rng.uniform(0.3, 0.95) * height
    for _ in range(rng.integers(1, 14)):
        x = rng.uniform(0, width)
        start = np.array([x, rng.normal(line_y, 6) if rng.random() < 0.7 else rng.uniform(0, height)])
        angle = rng.choice([0, np.pi / 2, rng.uniform(0, np.pi)])
        segment = np.stack([start, start + rng.exponential(6) * np.array([np.cos(angle), np.sin(angle)])])
        level = ink_level * rng.uniform(0.2, 1)
        cv2.polylines(fragments, [segment.astype(np.int32)], False, (level,), int(rng.integers(1, 3)))
    return cv2.max(damaged, cv2.GaussianBlur(fragments, (3, 3), 0.6))


def _binarize_randomly(ink: Pixels, rng: Generator) -> Mask:
    return binarize_ink(cv2.GaussianBlur(ink, (0, 0), rng.uniform(0.4, 0.9)), rng.uniform(0.22, 0.55))
