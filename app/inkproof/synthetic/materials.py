"""The signatures, text, pages and photographs from which training images are composed."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np
from numpy.random import Generator

from inkproof.arrays import Floats, Pixels
from inkproof.imaging.geometry import find_bounding_window, resize_image
from inkproof.imaging.preprocessing import NOMINAL_INK_LEVEL, normalize_ink
from inkproof.synthetic.forms import generate_words, render_text
from inkproof.synthetic.pens import choose_pen, render_trajectory
from inkproof.synthetic.plans import Plan, generate_form_entry, generate_plan
from inkproof.synthetic.recapture import recapture_ink
from inkproof.synthetic.writers import Writer

_TEXT_LINE_FONT_SIZE = 28
_MAX_WORD_GAP = 1.6  # in heights of the signature


@dataclass(frozen=True)
class AnnotatedImage:
    image: Pixels
    boxes: Floats  # (N, 4): left, top, right and bottom of each signature, in pixels
    are_boxes_exact: bool = True  # False if each box is only an area that contains one signature


@dataclass(frozen=True)
class Materials:
    """Handwriting is in the format of `normalize_ink`."""

    signatures: Sequence[Pixels]
    entries: Sequence[Pixels]  # handwriting that is not a signature: dates, amounts, capitals and notes
    text_lines: Sequence[Pixels]
    fonts: Sequence[Path] = ()
    pages: Sequence[Sequence[AnnotatedImage]] = ()  # real pages, grouped by document type
    photos: Sequence[Pixels] = ()

    @staticmethod
    def generate_synthetic(count: int, rng: Generator, fonts: Sequence[Path] = ()) -> Materials:
        """Generate `count` signatures, `count` entries and `count` lines of text."""
        signatures = [_render_handwriting(generate_plan(rng), rng) for _ in range(count)]
        entries = [_render_handwriting(generate_form_entry(rng), rng) for _ in range(count)]
        texts = (generate_words(rng, int(rng.integers(1, 10))) for _ in range(count))
        text_lines = [render_text(text, _TEXT_LINE_FONT_SIZE, fonts, rng) for text in texts]
        return Materials(signatures, entries, text_lines, fonts)

    def sample_signature(self, rng: Generator, aspect_ratio: float | None = None) -> Pixels:
        """Return an augmented signature, cropped to its ink. With `aspect_ratio`, the nearest of 5 candidates."""
        ink = choose_item(self.signatures, rng)
        if aspect_ratio:
            candidates = [ink, *(choose_item(self.signatures, rng) for _ in range(4))]
            ink = min(candidates, key=lambda other: abs(np.log(other.shape[1] / other.shape[0] / aspect_ratio)))
        ink = np.pad(ink, 8)
        if rng.random() < 0.15:
            ink = recapture_ink(ink, rng)
        pen_change = rng.random()
        if pen_change < 0.04:  # marker
            ink = cv2.dilate(ink, cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (int(rng.integers(5, 14)),) * 2))
        elif pen_change < 0.14:  # pencil or dry ballpoint
            grain = rng.integers(rng.integers(40, 180), 256, np.array(ink.shape) // rng.integers(1, 6), np.uint8)
            ink = cv2.multiply(ink, cv2.resize(grain, ink.shape[::-1]), scale=1.2 / 255)
        if rng.random() < 0.25:
            ink = rotate_layer(ink, rng.normal(0, 6) if rng.random() < 0.7 else rng.uniform(-30, 30))
        ink = ink[find_bounding_window(ink > NOMINAL_INK_LEVEL // 5, 0)]
        if rng.random() < 0.15:
            ink = _widen_word_gaps(ink, rng)
        return cv2.flip(ink, 1) if rng.random() < 0.1 else ink

    def sample_page(self, rng: Generator) -> AnnotatedImage:
        """Return a real page. A document type's probability is proportional to the square root of its size."""
        weights = np.sqrt([len(pages) for pages in self.pages])
        return choose_item(self.pages[rng.choice(len(weights), p=weights / weights.sum())], rng)


def choose_item[Item](items: Sequence[Item], rng: Generator) -> Item:
    return items[int(rng.integers(len(items)))]


def scale_image(image: Pixels, factor: float) -> Pixels:
    return resize_image(image, *(max(round(side * factor), 1) for side in image.shape[:2]))


def rotate_layer(layer: Pixels, degrees: float) -> Pixels:
    """Rotate `layer` counterclockwise, on a canvas that is enlarged to contain it."""
    size = np.array(layer.shape[::-1])
    matrix = cv2.getRotationMatrix2D((0, 0), degrees, 1)
    rotated_size = np.abs(matrix[:, :2]) @ size
    matrix[:, 2] = (rotated_size - matrix[:, :2] @ size) / 2
    return cv2.warpAffine(layer, matrix, np.ceil(rotated_size).astype(int).tolist())


def paste_ink(layer: Pixels, ink: Pixels, left: float, top: float) -> Floats:
    """Add `ink` to the coverage `layer` in place. Return its box, clipped to the layer."""
    corner = np.array([left, top]).astype(int)
    box = np.concatenate([corner, corner + ink.shape[::-1]]).clip(0, layer.shape[::-1] * 2)
    x0, y0, x1, y1 = box
    if x1 > x0 and y1 > y0:
        visible = ink[y0 - corner[1] : y1 - corner[1], x0 - corner[0] : x1 - corner[0]]
        layer[y0:y1, x0:x1] = np.maximum(layer[y0:y1, x0:x1], visible)
    return box.astype(np.float32)


def erase_signatures(page: AnnotatedImage) -> Pixels:
    """Return the page's image with the thin marks in each box removed by morphological closing."""
    image = page.image.copy()
    kernel_size = max(image.shape) // 70 | 1
    for left, top, right, bottom in (page.boxes + np.array([-4, -4, 4, 4])).clip(0).astype(int):
        window = image[top:bottom, left:right]
        window[:] = cv2.morphologyEx(window, cv2.MORPH_CLOSE, np.ones((kernel_size, kernel_size), np.uint8))
    return image


def _widen_word_gaps(ink: Pixels, rng: Generator) -> Pixels:
    """Insert blank columns into the widest gaps of `ink`, as in a name of widely spaced words or characters."""
    inked_columns = np.flatnonzero(ink.max(0) > NOMINAL_INK_LEVEL // 5)
    gap_widths = np.diff(inked_columns)
    widest = [index for index in np.argsort(-gap_widths)[: rng.integers(1, 4)] if gap_widths[index] > 3]
    extra_width = int(
        min(ink.shape[0], ink.shape[1] / 2) * rng.uniform(0.1, _MAX_WORD_GAP) / max(len(widest), 1) ** 0.5
    )
    return np.insert(ink, np.repeat(inked_columns[widest] + 2, extra_width), 0, axis=1)


def _render_handwriting(plan: Plan, rng: Generator) -> Pixels:
    ink_intensity = 255 * render_trajectory(Writer.generate(rng, plan).generate_genuine(rng), choose_pen(rng), rng)
    ink = normalize_ink(ink_intensity.astype(np.uint8))
    assert ink is not None
    return ink.pixels
