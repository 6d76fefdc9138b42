"""Composes grayscale pages for the detector: cards, forms, cheques, strips, photographs and re-signed real pages."""

from dataclasses import dataclass, field

import cv2
import numpy as np
from numpy.random import Generator

from inkproof.arrays import Floats, Pixels
from inkproof.imaging.geometry import resize_to_area, to_grayscale
from inkproof.synthetic.forms import Form, generate_words, render_icon, render_micr_line, render_text
from inkproof.synthetic.materials import (
    AnnotatedImage,
    Materials,
    choose_item,
    erase_signatures,
    paste_ink,
    scale_image,
)
from inkproof.synthetic.patterns import generate_diagram, generate_emblem, generate_security_print
from inkproof.synthetic.scenes import render_pen_mark
from inkproof.synthetic.stock import generate_stock, print_layers, sample_photo, to_show_through

PAGE_PIXELS = 600_000
_A4_PORTRAIT, _A4_LANDSCAPE, _US_LETTER = 0.71, 1.41, 0.77  # aspect ratios
# The left end, baseline and right end of the date, payee, amount, amount in words and memo, as fractions.
_CHEQUE_FIELDS = np.array(
    [(0.62, 0.2, 0.88), (0.15, 0.38, 0.72), (0.79, 0.39, 0.96), (0.05, 0.53, 0.8), (0.1, 0.8, 0.42)]
)


@dataclass
class _PageBuilder:
    materials: Materials
    paper: Pixels
    rng: Generator
    boxes: list[Floats] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.height, self.width = self.paper.shape
        self.print_layer, self.pen_layer = np.zeros((2, self.height, self.width), np.uint8)

    def add_signature(self, x: float, y: float, width: float, height: float, ink: Pixels | None = None) -> None:
        """Center a signature on (`x`, `y`), scaled to fit `width` and `height`."""
        ink = self._fit_ink(self.materials.sample_signature(self.rng) if ink is None else ink, width, height)
        self.boxes.append(paste_ink(self.pen_layer, ink, x - ink.shape[1] / 2, y - ink.shape[0] / 2))

    def add_entry(self, left: float, bottom: float, width: float, height: float) -> None:
        ink = self._fit_ink(choose_item(self.materials.entries, self.rng), width, height)
        paste_ink(self.pen_layer, ink, left, bottom - ink.shape[0])

    def add_non_signature(self, left: float, bottom: float, width: float, height: float) -> None:
        """Fill a signature field with a pen mark, a typeset name or a smudge."""
        rng, kind = self.rng, self.rng.integers(3)
        if kind == 0:
            ink = render_pen_mark(rng, 150)
        elif kind == 1:
            ink = render_text(generate_words(rng, 2).title(), 50, self.materials.fonts, rng)
        else:
            ink = Form(200, 400, (60, 30, 40, 20), 0, (), rng).draw_smudge()
        ink = scale_image(ink, min(width / ink.shape[1], height / ink.shape[0]) * rng.uniform(0.5, 1))
        paste_ink(self.pen_layer, ink, left, bottom - ink.shape[0])

    def add_text(self, left: float, top: float, height: float, max_width: float) -> float:
        """Print one line, and return the x coordinate of its end."""
        line = choose_item(self.materials.text_lines, self.rng)
        line = scale_image(line[:, : int(max_width * 40 / height) + 8], height / 40)
        return float(paste_ink(self.print_layer, line, left, top)[2])

    def add_rectangle(self, left: float, top: float, right: float, bottom: float, thickness: int = 1) -> None:
        cv2.rectangle(self.print_layer, (int(left), int(top)), (int(right), int(bottom)), (255,), thickness)

    def build_page(self) -> AnnotatedImage:
        print_level, pen_level = self.rng.uniform(0.55, 1), self.rng.uniform(0.6, 1.25)
        pen_layer = cv2.convertScaleAbs(self.pen_layer, alpha=pen_level)
        image = print_layers(self.paper, [(self.print_layer, np.full(3, print_level)), (pen_layer, np.ones(3))])
        return AnnotatedImage(image, np.reshape(self.boxes, (-1, 4)))

    def _fit_ink(self, ink: Pixels, width: float, height: float) -> Pixels:
        """Scale `ink` to fit. It is dilated first, because a pen's width does not shrink with the writing."""
        factor = max(min(width / ink.shape[1], height / ink.shape[0]), 0.05)
        kernel_size = max(round(self.rng.uniform(0, 0.9) / factor), 1)
        return scale_image(cv2.dilate(ink, np.ones((kernel_size, kernel_size), np.uint8)), factor)


def compose_page(materials: Materials, rng: Generator) -> AnnotatedImage:
    """Compose a page of about PAGE_PIXELS. On 12% of them another page shows through from the reverse side."""
    page = _compose_side(materials, rng)
    if rng.random() > 0.12:
        return page
    reverse_side = cv2.resize(_compose_side(materials, rng).image, page.image.shape[::-1])
    coverage = cv2.subtract(np.full_like(reverse_side, np.median(reverse_side[::8, ::8])), reverse_side)
    show_through = to_show_through(cv2.convertScaleAbs(coverage, alpha=1.25), rng, scale=0.45)
    return AnnotatedImage(print_layers(page.image, [show_through]), page.boxes)


def compose_strip(materials: Materials, rng: Generator) -> AnnotatedImage:
    """Compose a close-up of 2 or 3 signatures, side by side or stacked, with optional lines and captions."""
    count, is_stacked = int(rng.choice([2, 2, 2, 3])), rng.random() < 0.2
    inks = [resize_to_area(materials.sample_signature(rng), rng.uniform(9000, 24_000)) for _ in range(count)]
    if rng.random() < 0.15:
        inks = [scale_image(inks[0], rng.uniform(0.85, 1.15)) for _ in inks]
    axis = 0 if is_stacked else 1
    gaps = [int(rng.uniform(2, 45) if is_stacked else rng.uniform(15, rng.choice([90, 260]))) for _ in inks]
    length, breadth = sum(ink.shape[axis] for ink in inks) + sum(gaps) + 20, max(ink.shape[1 - axis] for ink in inks)
    shape = (length, breadth + 70) if is_stacked else (breadth + 70, length)
    builder = _PageBuilder(materials, _generate_paper(materials, shape, rng, stock_probability=0.2), rng)
    offset, has_lines, has_captions = 15, rng.random() < 0.45, rng.random() < 0.3
    for ink, gap in zip(inks, gaps, strict=True):
        center = (offset + ink.shape[axis] / 2, breadth / 2 + 30 + rng.normal(0, 9))
        ink = cv2.convertScaleAbs(ink, alpha=rng.uniform(0.75, 1.1))
        builder.add_signature(*(center[::-1] if is_stacked else center), ink.shape[1], ink.shape[0], ink)
        left, _, right, bottom = builder.boxes[-1]
        baseline = bottom if is_stacked else 0.85 * breadth + 30
        if has_lines:
            builder.add_rectangle(left - gap / 3, baseline, right + gap / 3, baseline)
        if has_captions:
            builder.add_text(left, baseline + 3, 18, right - left)
        offset += ink.shape[axis] + gap
    return builder.build_page()


def _compose_side(materials: Materials, rng: Generator) -> AnnotatedImage:
    weights = np.array([0.36 * bool(materials.pages), 0.13, 0.2, 0.22, 0.04, 0.05])
    composers = (
        _resign_real_page,
        _compose_card,
        _compose_form,
        _compose_cheque,
        _compose_identity_card,
        _compose_photo,
    )
    return composers[rng.choice(len(composers), p=weights / weights.sum())](materials, rng)


def _generate_paper(materials: Materials, shape: tuple[int, ...], rng: Generator, stock_probability: float) -> Pixels:
    paper = np.full(shape, min(rng.uniform(215, 275), 255), np.uint8)
    return print_layers(paper, generate_stock(materials, shape, rng)) if rng.random() < stock_probability else paper


def _create_builder(
    materials: Materials, aspect_ratio: float, rng: Generator, stock_probability: float
) -> _PageBuilder:
    shape = (int((PAGE_PIXELS / aspect_ratio) ** 0.5), int((PAGE_PIXELS * aspect_ratio) ** 0.5))
    return _PageBuilder(materials, _generate_paper(materials, shape, rng, stock_probability), rng)


def _resign_real_page(materials: Materials, rng: Generator) -> AnnotatedImage:
    page = materials.sample_page(rng)
    builder = _PageBuilder(materials, resize_to_area(to_grayscale(erase_signatures(page)), PAGE_PIXELS), rng)
    short_side, scale = min(builder.paper.shape), builder.width / page.image.shape[1]
    for left, top, right, bottom in page.boxes * scale:
        if rng.random() < 0.15:
            continue
        width = short_side * rng.uniform(0.14, 0.5) if len(page.boxes) == 1 else (right - left) * rng.uniform(0.7, 1.1)
        x, y = (left + right) / 2 + rng.normal(0, 0.1 * width), (top + bottom) / 2 + rng.normal(0, 0.02 * short_side)
        builder.add_signature(np.clip(x, width / 2, builder.width - width / 2), y, width, 0.6 * width)
        if rng.random() < 0.2 and len(page.boxes) == 1:
            builder.add_entry(x + 0.55 * width, y + 0.1 * width, 0.6 * width, 0.04 * short_side)
    _add_distractors(builder, 0.25)
    return builder.build_page()


def _compose_card(materials: Materials, rng: Generator) -> AnnotatedImage:
    aspect_ratio = rng.choice([_A4_PORTRAIT, _A4_PORTRAIT, _A4_LANDSCAPE, rng.uniform(0.6, 2)])
    builder = _create_builder(materials, aspect_ratio, rng, stock_probability=0.1)
    column_count = int(rng.choice([1, 2, 2, 2, 3, 3, 4, 5]))
    left, top, right, bottom = rng.uniform(0.01, 0.14, 4) * (builder.paper.shape[::-1] * 2)
    cell_width, grid_height = (builder.width - left - right) / column_count, builder.height - top - bottom
    row_count = max(round(grid_height / cell_width * rng.uniform(1.1, 2.8)), 1 + (column_count == 1))
    cell_height, line_thickness, mean_fill = grid_height / row_count, int(rng.integers(0, 4)), rng.uniform(0.4, 0.92)
    common_signature = materials.sample_signature(rng) if rng.random() < 0.7 else None
    has_captions = rng.random() < 0.3
    builder.add_text(left, top - 26, 22, builder.width / 2)
    for row, column in np.ndindex(row_count, column_count):
        x, y = left + column * cell_width, top + row * cell_height
        if line_thickness:
            builder.add_rectangle(x, y, x + cell_width, y + cell_height, line_thickness)
        if has_captions:
            builder.add_text(x + 4, y + 2, 15, cell_width / 3)
        if rng.random() < 0.92:
            fill = min(mean_fill * rng.lognormal(0, 0.1), 0.95)
            center = (x, y) + rng.normal(0.5, 0.15 * (1 - mean_fill), 2) * (cell_width, cell_height)
            builder.add_signature(center[0], center[1], fill * cell_width, fill * cell_height, common_signature)
    return builder.build_page()


def _compose_form(materials: Materials, rng: Generator) -> AnnotatedImage:
    """Compose a form, a contract's last page or the back of an envelope."""
    aspect_ratio = rng.choice([_A4_PORTRAIT, _US_LETTER, rng.uniform(1.3, 2.3)])
    builder = _create_builder(materials, aspect_ratio, rng, stock_probability=0.15)
    margin, text_height, y = rng.uniform(15, 80), rng.uniform(13, 26), rng.uniform(10, 80)
    while y < builder.height - 110:
        kind = rng.choice(["text", "field", "signatures"], p=[0.45, 0.33, 0.22])
        if kind == "text":
            for _ in range(rng.integers(1, 6)):
                x = margin
                while x < 0.75 * builder.width:
                    x = builder.add_text(x, y, text_height, builder.width - margin - x) + 5
                y += text_height
        elif kind == "field":
            y += 2.6 * text_height
            x = builder.add_text(margin, y - text_height, text_height, builder.width / 5) + 6
            builder.add_rectangle(x, y, builder.width - margin, y)
            if rng.random() < 0.75:
                entry_height = text_height * rng.uniform(1.2, 2.3)
                builder.add_entry(x + rng.uniform(5, 60), y + 2, builder.width - margin - x - 60, entry_height)
        else:
            row_height = rng.uniform(45, 130)
            _add_signature_row(builder, margin, y + row_height, row_height, text_height)
            y += row_height + 2 * text_height
        y += text_height * rng.uniform(0.2, 2)
    _add_distractors(builder, 0.3)
    return builder.build_page()


def _add_signature_row(
    builder: _PageBuilder, margin: float, baseline: float, height: float, text_height: float
) -> None:
    rng, column_count = builder.rng, int(builder.rng.integers(2, 4))
    width, is_boxed = (builder.width - 2 * margin) / column_count, rng.random() < 0.35
    for column in range(column_count):
        left, content = margin + column * width, rng.random()
        builder.add_rectangle(left, baseline - height * is_boxed, left + width - 25 * (not is_boxed), baseline)
        builder.add_text(left + 3, baseline - height if is_boxed else baseline + 2, text_height, 0.6 * width)
        if content < (0.7 if column == 0 else 0.4):
            x, y = left + width * rng.uniform(0.4, 0.55), baseline - height * rng.uniform(0.15, 0.5)
            builder.add_signature(x, y, width * rng.uniform(0.5, 0.95), height * rng.uniform(0.6, 1.1))
            if rng.random() < 0.12:
                _add_stamp(builder, x - 0.5 * width, y - height, width / 800 * rng.uniform(0.8, 1.4))
        elif content > 0.87:
            builder.add_non_signature(left + rng.uniform(5, 60), baseline, 0.7 * width, 0.7 * height)
        elif column and content < 0.78:
            entry_height = text_height * rng.uniform(1.3, 2.4)
            builder.add_entry(left + rng.uniform(5, 30), baseline - rng.uniform(0, 12), 0.7 * width, entry_height)


def _compose_cheque(materials: Materials, rng: Generator) -> AnnotatedImage:
    builder = _create_builder(materials, rng.uniform(1.9, 2.6), rng, stock_probability=0.85)
    width, height, is_filled = builder.width, builder.height, rng.random() < 0.6
    for row in range(3):
        left, top = rng.uniform(0.04, 0.15) * width, (0.04 + 0.05 * row) * height
        builder.add_text(left, top, rng.uniform(16, 40), 0.35 * width)
    for left, baseline, right in (_CHEQUE_FIELDS + rng.normal(0, 0.012, (5, 3))) * (width, height, width):
        builder.add_rectangle(left, baseline - 0.11 * height * (rng.random() < 0.15), right, baseline)
        builder.add_text(left - 0.07 * width, baseline - 18, 18, 0.06 * width)
        if is_filled and rng.random() < 0.85:
            entry_height = height * rng.uniform(0.07, 0.14)
            builder.add_entry(left + rng.uniform(3, 30), baseline + 3, right - left - 30, entry_height)
    paste_ink(builder.print_layer, render_micr_line(rng, rng.uniform(18, 28)), 0.08 * width, 0.88 * height)
    icon = scale_image(render_icon(rng), 0.6)
    paste_ink(builder.print_layer, icon, width * rng.uniform(0.8, 0.95), height * rng.uniform(0.45, 0.8))
    if rng.random() < 0.4:
        border: Pixels = cv2.rectangle(
            np.zeros_like(builder.paper), (8, 8), (width - 8, height - 8), (255,), int(rng.uniform(2, 30))
        )
        builder.print_layer |= border & generate_security_print(border.shape, rng) if rng.random() < 0.6 else border
    baseline = height * rng.uniform(0.74, 0.85)
    if rng.random() < 0.85:
        builder.add_rectangle(0.52 * width, baseline, 0.95 * width, baseline, int(rng.integers(1, 3)))
    builder.add_text(0.68 * width, baseline + 2, 15, 0.25 * width)
    signature_count = int(rng.choice(4, p=[0.15, 0.55, 0.24, 0.06]))
    slot_width = min(0.85 / (signature_count + 0.8), 0.42) * width
    for index in range(signature_count):
        x, y = 0.96 * width - (index + 0.5) * slot_width, baseline - height * rng.uniform(0.03, 0.12)
        builder.add_signature(x, y, slot_width * rng.uniform(0.45, 0.97), height * rng.uniform(0.15, 0.36))
    _add_distractors(builder, 0.12)
    return builder.build_page()


def _compose_identity_card(materials: Materials, rng: Generator) -> AnnotatedImage:
    builder = _create_builder(materials, rng.uniform(1.4, 1.7), rng, stock_probability=1)
    width, height = builder.width, builder.height
    portrait = sample_photo(materials, (int(0.5 * height), int(0.26 * width)), rng)
    paste_ink(builder.print_layer, portrait, 0.04 * width, 0.18 * height)
    for top in np.arange(0.06, 0.68, rng.uniform(0.06, 0.12)):
        builder.add_text(0.34 * width, top * height, rng.uniform(20, 48), 0.6 * width)
    if rng.random() < 0.85:
        x, y = width * rng.uniform(0.2, 0.75), height * rng.uniform(0.76, 0.88)
        builder.add_signature(x, y, width * rng.uniform(0.2, 0.4), height * rng.uniform(0.12, 0.24))
    return builder.build_page()


def _compose_photo(materials: Materials, rng: Generator) -> AnnotatedImage:
    return AnnotatedImage(sample_photo(materials, (680, 880), rng), np.zeros((0, 4)))


def _add_stamp(builder: _PageBuilder, left: float, top: float, scale: float) -> None:
    stamp = Form(420, 800, (300, 160, 200, 100), 0, builder.materials.fonts, builder.rng).draw_stamp()
    paste_ink(builder.print_layer, scale_image(stamp, scale), left, top)


def _add_distractors(builder: _PageBuilder, rate: float) -> None:
    """Add a stamp with probability `rate`, and on average 4 * `rate` graphics and 3 * `rate` handwritten notes."""
    rng, size = builder.rng, np.array([builder.width, builder.height])
    if rng.random() < rate:
        left, top = rng.uniform(-0.1, 0.8, 2) * size
        _add_stamp(builder, left, top, rng.uniform(0.25, 0.55))
    if rng.random() < rate / 4:
        builder.print_layer |= Form(builder.height, builder.width, (0, 0, 1, 1), 0, (), rng).draw_streaks()
    for _ in range(rng.poisson(4 * rate)):
        graphic = scale_image(_generate_graphic(builder.materials, rng), rng.lognormal(-0.5, 0.45))
        paste_ink(builder.print_layer, graphic, *rng.uniform(0, 0.9, 2) * size)
    for _ in range(rng.poisson(3 * rate)):
        left, bottom = rng.uniform(0, 0.85, 2) * size
        builder.add_entry(left, bottom, builder.width * rng.uniform(0.15, 0.5), rng.uniform(16, 46))


def _generate_graphic(materials: Materials, rng: Generator) -> Pixels:
    """Generate an emblem, a diagram, a heading, or a skewed and degraded text like a stamped number."""
    kind = rng.choice(["emblem", "diagram", "heading", "degraded_text"], p=[0.35, 0.2, 0.25, 0.2])
    if kind in ("emblem", "diagram"):
        return generate_emblem(rng) if kind == "emblem" else generate_diagram(rng)
    if kind == "heading":
        return render_text(generate_words(rng, int(rng.integers(1, 4))), 60, materials.fonts, rng)
    words = np.pad(choose_item(materials.text_lines, rng)[:, : rng.integers(50, 260)], 30)
    shear = np.array([[1, rng.normal(0, 0.2), 0], [rng.normal(0, 0.12), 1, 0]])
    blurred = cv2.GaussianBlur(cv2.warpAffine(words, shear, words.shape[::-1]), (0, 0), rng.uniform(0.6, 2))
    degraded: Pixels = (blurred * rng.uniform(0.4, 1.6, blurred.shape) > rng.uniform(40, 130)) * np.uint8(255)
    return degraded
