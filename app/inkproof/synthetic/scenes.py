"""Composes close-ups of one signature on a form, on cheque stock or on a real page, with its ground truth."""

from dataclasses import dataclass

import cv2
import numpy as np
from numpy.random import Generator

from inkproof.arrays import Floats, Pixels
from inkproof.imaging.geometry import resize_to_area, to_grayscale
from inkproof.synthetic.capture import Capture, place_on_desk
from inkproof.synthetic.forms import Form, generate_words, render_text
from inkproof.synthetic.materials import Materials, choose_item, erase_signatures, paste_ink, scale_image
from inkproof.synthetic.stock import (
    PEN_COLOR_PROBABILITIES,
    PRINT_COLOR_PROBABILITIES,
    STAMP_COLOR_PROBABILITIES,
    Layer,
    generate_stock,
    print_layers,
    sample_absorption,
    to_show_through,
)

_MIN_CLUTTER_RATIO = 0.015  # of the signature's ink; less leaves a scene uncluttered
_ENTRY_WIDTH = 340  # pixels reserved for a date beside the signature


@dataclass(frozen=True)
class Scene:
    """A page before its capture."""

    page: Pixels
    signature: Layer  # zero coverage in an unsigned scene
    box: Floats  # left, top, right and bottom of the signature, or of its empty field
    is_cluttered: bool

    @property
    def ink_level(self) -> float:
        return float(self.signature[1].mean())

    def render_signature_only(self) -> Pixels:
        return print_layers(np.full_like(self.page, 255), [self.signature])


def compose_scene(
    materials: Materials,
    ink: Pixels,
    capture: Capture,
    rng: Generator,
    is_blank_paper: bool = False,
    is_unsigned: bool = False,
    has_neighbors: bool = False,
    clutter_density: float = 1,
) -> Scene:
    """Write the signature `ink` on a random background that suits `capture`.

    `is_blank_paper` selects white paper, `is_unsigned` fills the field with something else, and `has_neighbors` lets
    other signatures reach into the margin. `clutter_density` scales the probability of each printed element.
    """
    ink = resize_to_area(ink, rng.uniform(40_000, 90_000))
    has_entry = not is_blank_paper and rng.random() < 0.25
    above, below, left, right = (rng.uniform(0.15, 1, 4) * rng.choice([60, 100, 160])).astype(int)
    if has_entry:
        right, left, below = (right, left, below) + rng.multinomial(1, (0.7, 0.15, 0.15)) * (
            _ENTRY_WIDTH,
            _ENTRY_WIDTH,
            80,
        )
    signature = np.pad(cv2.convertScaleAbs(ink, alpha=1.2), ((above, below), (left, right)))
    box = np.array([left, above, left + ink.shape[1], above + ink.shape[0]], np.float32)
    skew_angle = rng.choice([0, rng.normal(0, 0.02), rng.normal(0, 0.15)], p=[0.3, 0.35, 0.35])
    height, width = signature.shape
    form = Form(height, width, (left, above, ink.shape[1], ink.shape[0]), skew_angle, materials.fonts, rng)
    min_pen_level = 0.62 if capture.is_bitonal else 0.28 if is_blank_paper else 0.45
    pen = sample_absorption(rng, PEN_COLOR_PROBABILITIES, min_pen_level) if rng.random() < 0.7 else np.full(3, 0.9)

    paper: Pixels = np.full((*signature.shape, 3) if capture.is_color else signature.shape, 255, np.uint8)
    background = "white" if is_blank_paper else rng.choice(["white", "stock", "page"], p=[0.3, 0.5, 0.2])
    layers = generate_stock(materials, signature.shape, rng) if background == "stock" else []
    if background == "page" and materials.pages:
        paper = _crop_real_page(materials, paper.shape, box, rng)
    if not is_blank_paper:
        layers += _draw_form_layers(form, signature, rng, clutter_density * (0.25 if background == "page" else 1))
        layers += _draw_show_through(materials, form, rng) if rng.random() < 0.1 else []
    handwriting = np.zeros_like(signature)
    if has_entry:
        _write_entry(handwriting, choose_item(materials.entries, rng), box, rng)
    if has_neighbors:
        _write_neighbor(handwriting, materials.sample_signature(rng), box, rng)
    if is_unsigned:
        signature[:] = 0
        layers += _fill_unsigned_field(materials, form, handwriting, rng)
    if handwriting.any():
        layers.append(
            (handwriting, pen if rng.random() < 0.6 else sample_absorption(rng, PEN_COLOR_PROBABILITIES, 0.5))
        )

    page = print_layers(paper, [*layers, (signature, pen)])
    has_desk = not is_blank_paper and not capture.is_bitonal and rng.random() < 0.08
    clutter_mass = sum(cv2.sumElems(coverage)[0] * absorption.mean() for coverage, absorption in layers)
    has_clutter = clutter_mass > _MIN_CLUTTER_RATIO * cv2.sumElems(signature)[0] * pen.mean()
    is_cluttered = bool(has_clutter or has_desk or (background == "page" and materials.pages))
    return Scene(place_on_desk(page, signature, rng) if has_desk else page, (signature, pen), box, is_cluttered)


def _crop_real_page(materials: Materials, shape: tuple[int, ...], box: Floats, rng: Generator) -> Pixels:
    """Return a part of a real page without its signatures, in 65% of the cases around a former signature."""
    page = materials.sample_page(rng)
    image = erase_signatures(page)
    size, box_size = np.array(image.shape[1::-1]), box[2:] - box[:2]
    scale = np.sqrt(box_size.prod()) / (size.min() * rng.uniform(0.09, 0.4))
    center = size * rng.uniform(0.15, 0.85, 2)
    if len(page.boxes) and page.are_boxes_exact and rng.random() < 0.65:
        center = choose_item(list(page.boxes), rng).reshape(2, 2).mean(0) + rng.normal(0, 0.4, 2) * box_size / scale
    matrix = np.column_stack([scale * np.eye(2), box[:2] + box_size / 2 - scale * center])
    paper = cv2.warpAffine(image, matrix, shape[1::-1], flags=cv2.INTER_CUBIC, borderMode=cv2.BORDER_REFLECT)
    if paper.ndim == 3:
        paper = np.ascontiguousarray(paper[..., rng.permutation(3)]) if rng.random() < 0.4 else paper
        return paper if len(shape) == 3 else to_grayscale(paper)
    gain, fixed_level = rng.uniform(1, 3), rng.uniform(132, 165)  # upscaling blurs print, which would identify it
    paper = cv2.addWeighted(paper, gain, paper, 0, fixed_level * (1 - gain))
    return cv2.cvtColor(paper, cv2.COLOR_GRAY2RGB) if len(shape) == 3 else paper


def _draw_form_layers(form: Form, signature: Pixels, rng: Generator, density: float) -> list[Layer]:
    def draw_signature_line() -> Pixels:
        """In 35% of the cases the line follows the rows with the most ink, so that strokes run along it."""
        row_weights = signature.sum(1, dtype=float) ** 4
        is_along_stroke = rng.random() < 0.35 and row_weights.any()
        row = rng.choice(len(row_weights), p=row_weights / row_weights.sum()) if is_along_stroke else None
        return form.draw_signature_line(row)

    # Each element's probability, color probabilities and minimum absorption.
    elements = (
        (draw_signature_line, 0.6, PRINT_COLOR_PROBABILITIES, 0.45),
        (form.draw_box, 0.22, PRINT_COLOR_PROBABILITIES, 0.45),
        (form.draw_ruling, 0.07, PRINT_COLOR_PROBABILITIES, 0.15),
        (form.draw_captions, 0.38, PRINT_COLOR_PROBABILITIES, 0.5),
        (form.draw_printed_name, 0.25, PRINT_COLOR_PROBABILITIES, 0.65),
        (form.draw_paragraph, 0.04, PRINT_COLOR_PROBABILITIES, 0.4),
        (form.draw_cross, 0.13, PRINT_COLOR_PROBABILITIES, 0.7),
        (form.draw_micr_line, 0.14, (1, 0, 0, 0, 0), 0.8),
        (form.draw_icon, 0.17, PRINT_COLOR_PROBABILITIES, 0.5),
        (form.draw_border, 0.13, PRINT_COLOR_PROBABILITIES, 0.3),
        (form.draw_streaks, 0.06, (1, 0, 0, 0, 0), 0.4),
        (form.draw_stamp, 0.15, STAMP_COLOR_PROBABILITIES, 0.45),
        (form.draw_dust, 0.12, PRINT_COLOR_PROBABILITIES, 0.5),
        (form.draw_smudge, 0.03, PEN_COLOR_PROBABILITIES, 0.3),
        (form.draw_stray_marks, 0.04, PEN_COLOR_PROBABILITIES, 0.6),
    )
    return [
        (draw_layer(), sample_absorption(rng, color_probabilities, min_level))
        for draw_layer, probability, color_probabilities, min_level in elements
        if rng.random() < probability * density
    ]


def _draw_show_through(materials: Materials, form: Form, rng: Generator) -> list[Layer]:
    reverse_side = form.draw_paragraph() if rng.random() < 0.7 else form.draw_signature_line()
    if rng.random() < 0.5:
        paste_ink(reverse_side, materials.sample_signature(rng), *rng.uniform(-0.3, 0.6, 2) * (form.width, form.height))
    return [to_show_through(reverse_side, rng)]


def _write_entry(layer: Pixels, entry: Pixels, box: Floats, rng: Generator) -> None:
    """Write a date or a note into the free space beside or below `box`."""
    entry = scale_image(entry, min(rng.uniform(40, 85) / entry.shape[0], rng.uniform(230, 420) / entry.shape[1]))
    entry = cv2.dilate(entry, np.ones(rng.integers(1, 4, 2).tolist(), np.uint8))
    (height, width), (left, top, right, bottom) = entry.shape, box
    gap, y = rng.uniform(15, 130), rng.uniform(top, max(bottom - height, top))
    if layer.shape[1] - right > _ENTRY_WIDTH:
        paste_ink(layer, entry, right + gap, y)
    elif left > _ENTRY_WIDTH:
        paste_ink(layer, entry, left - gap - width, y)
    else:
        paste_ink(layer, entry, rng.uniform(left, max(right - width / 2, left)), bottom + gap / 6)


def _write_neighbor(layer: Pixels, ink: Pixels, box: Floats, rng: Generator) -> None:
    """Write another signature next to `box`. One above or below it may overlap the box by 20% of its height."""
    (height, width), (left, top, right, bottom) = ink.shape, box
    if rng.random() < 0.6:
        gap = (bottom - top) * rng.uniform(-0.2, 0.25)
        paste_ink(layer, ink, left + rng.normal(0, 80), rng.choice([top - gap - height, bottom + gap]))
    else:
        gap = rng.uniform(15, 70)
        paste_ink(layer, ink, rng.choice([left - gap - width, right + gap]), top + rng.normal(0, 30))


def _fill_unsigned_field(materials: Materials, form: Form, handwriting: Pixels, rng: Generator) -> list[Layer]:
    """Put something other than a signature into the field. Handwriting is added to `handwriting` in place."""
    left, top, width, _ = form.signature_box
    kind = rng.choice(["element", "entry", "name", "pen_mark", "empty"], p=[0.35, 0.2, 0.17, 0.13, 0.15])
    if kind == "element":
        elements = (form.draw_paragraph, form.draw_stamp, form.draw_stray_marks, form.draw_smudge, form.draw_icon)
        return [(choose_item(elements, rng)(), sample_absorption(rng, PRINT_COLOR_PROBABILITIES, 0.6))]
    if kind == "pen_mark":
        paste_ink(handwriting, render_pen_mark(rng, rng.uniform(60, 300)), left, top)
    elif kind != "empty":
        name = generate_words(rng, 2).title()
        ink = choose_item(materials.entries, rng) if kind == "entry" else render_text(name, 80, materials.fonts, rng)
        paste_ink(handwriting, scale_image(ink, min(width / ink.shape[1], 1)), left, top)
    return []


def render_pen_mark(rng: Generator, size: float) -> Pixels:
    """Return the coverage of a tick, dash or short wave about `size` pixels wide."""
    points = np.column_stack([np.sort(rng.random(4)), rng.uniform(0, rng.uniform(0.1, 0.9), 4)]) * size + 6
    curve = cv2.resize(points, (2, 40), interpolation=cv2.INTER_CUBIC if rng.random() < 0.6 else cv2.INTER_LINEAR)
    layer = np.zeros((int(size) + 12,) * 2, np.uint8)
    return cv2.polylines(layer, [curve.astype(np.int32)], False, (230,), int(rng.integers(2, 6)), cv2.LINE_AA)
