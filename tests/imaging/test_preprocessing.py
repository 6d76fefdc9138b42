from dataclasses import astuple

import cv2
import numpy as np
import pytest

from inkproof.imaging.canvas import estimate_pose, render_canvas
from inkproof.imaging.geometry import ORIENTATIONS
from inkproof.imaging.preprocessing import (
    NOMINAL_INK_LEVEL,
    estimate_ink_level,
    is_cut_by_border,
    measure_stroke_length,
    normalize_ink,
)
from inkproof.imaging.region import Region
from inkproof.synthetic.specimens import render_sample_ink


def draw_circle(intensity=250, pen_width=3, center=(150, 150)):
    return cv2.circle(np.zeros((300, 300), np.uint8), center, 100, intensity, pen_width, cv2.LINE_AA)


@pytest.mark.parametrize("pen_width", [2, 5, 11])
@pytest.mark.parametrize("intensity", [40, 250])
def test_normalize_ink_is_independent_of_pen(pen_width, intensity):
    ink = normalize_ink(draw_circle(intensity, pen_width))
    assert measure_stroke_length(ink.pixels) / ink.scale == pytest.approx(2 * np.pi * 100, rel=0.04)
    assert estimate_ink_level(ink.pixels) == pytest.approx(NOMINAL_INK_LEVEL, abs=5)
    assert ink.contrast == pytest.approx(intensity / 255, abs=0.03)


def test_normalize_ink_keeps_relative_intensity():
    intensity = draw_circle(240, 4)
    intensity[:, 150:] //= 2
    left, right = np.array_split(normalize_ink(intensity).pixels, 2, axis=1)
    assert right.sum() / left.sum() == pytest.approx(0.5, abs=0.05)


def test_normalize_ink_returns_none_for_blank_image():
    assert normalize_ink(np.zeros((100, 100), np.uint8)) is None


def test_is_cut_by_border_ignores_tight_crop():
    assert is_cut_by_border(draw_circle(center=(250, 150)), contrast=1)
    assert not is_cut_by_border(draw_circle(), contrast=1)
    assert not is_cut_by_border(draw_circle()[49:252, 49:252], contrast=1)


@pytest.mark.parametrize("seed", range(8))
def test_canvas_is_invariant_to_translation_scale_and_known_skew(seed):
    rng, ink = np.random.default_rng(seed), render_sample_ink(seed).pixels
    angle, canvas = rng.uniform(-0.4, 0.4), render_canvas(ink, estimate_pose(ink))
    transform = cv2.getRotationMatrix2D((0, 0), -np.degrees(angle), rng.uniform(0.9, 1.4))
    transform[:, 2] = rng.uniform(500, 600, 2)
    warped = cv2.warpAffine(ink, transform, (1900, 1500))
    warped_canvas = render_canvas(warped, estimate_pose(warped, angle), canvas.shape)
    assert np.corrcoef(*(cv2.blur(image, (3, 3)).ravel() for image in (canvas, warped_canvas)))[0, 1] > 0.93


@pytest.mark.parametrize("orientation", ORIENTATIONS)
def test_transform_region_matches_transform_image(orientation):
    image = np.zeros((10, 20), np.uint8)
    image[1:4, 2:12] = 1
    transformed = orientation.transform_image(image)
    left, top, width, height = cv2.boundingRect(transformed)
    expected = np.divide((left, top, left + width, top + height), transformed.shape[::-1] * 2)
    assert astuple(orientation.transform_region(Region(0.1, 0.1, 0.6, 0.4))) == pytest.approx(tuple(expected))
