"""The printed elements around a signature: lines, boxes, text, stamps, MICR lines, barcodes, icons and borders."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

import cv2
import numpy as np
from numpy.random import Generator
from PIL import Image, ImageDraw, ImageFont

from inkproof.arrays import Floats, Pixels
from inkproof.synthetic.patterns import generate_emblem, generate_security_print, generate_smooth_noise

_CAPTIONS = (
    *("Signature", "Sign here", "Date", "Name", "Authorized signatory", "AUTHORIZED SIGNATURE", "Sincerely yours,"),
    *("X", "Unterschrift", "MP", "DOLLARS", "Memo", "Please sign above", "Security features included"),
)
_LETTERS = list("eeeettaaooiinnsshhrrddllcumwfgypbvk,.0123456789")
_SUBPIXEL_BITS = 4
# Seven-segment masks of the digits: top, upper left, upper right, middle, lower left, lower right, bottom.
_DIGIT_SEGMENTS = [
    "1110111",
    "0010011",
    "1011101",
    "1011011",
    "0101011",
    "1101011",
    "1101111",
    "1010010",
    "1111111",
    "1111010",
]
_SEGMENT_BOXES = ((0, 0, 6, 1), (0, 0, 1, 5), (5, 0, 6, 5), (0, 4, 6, 5), (0, 4, 1, 9), (5, 4, 7, 9), (0, 8, 6, 9))

type Line = tuple[float, float, float, float]


@dataclass(frozen=True)
class Form:
    """Draws one coverage layer per method, from 0 to 255, of size `height` by `width`."""

    height: int
    width: int
    signature_box: tuple[int, int, int, int]  # left, top, width, height
    skew_angle: float  # radians
    fonts: Sequence[Path]
    rng: Generator

    def draw_signature_line(self, y: float | None = None) -> Pixels:
        """Draw a solid, dashed or microprinted line at `y`, by default through or under the signature."""
        rng, (left, top, width, height) = self.rng, self.signature_box
        y = y or top + height * rng.uniform(0.45, 1.1)
        start, end = left - width * rng.uniform(-0.05, 0.5), left + width * rng.uniform(0.95, 1.5)
        if rng.random() < 0.75:
            return self._draw_lines([(start, y, end, y + rng.normal(0, 1))])
        microprint = render_text("".join(generate_words(rng, 3).upper().split()), 12, self.fonts, rng)
        microprint = cv2.resize(
            microprint, None, fx=(factor := rng.uniform(0.3, 0.8)), fy=factor, interpolation=cv2.INTER_AREA
        )
        microprint = np.tile(microprint, int(end - start) // microprint.shape[1] + 1)[:, : int(end - start)]
        return self._place_element(cv2.convertScaleAbs(microprint, alpha=rng.uniform(1, 2.5)), start, y - 3)

    def draw_box(self) -> Pixels:
        rng, (left, top, width, height) = self.rng, self.signature_box
        gaps = rng.uniform(-0.12, 0.4, 4) * (width * height) ** 0.5 * rng.uniform(0.3, 1)
        x0, y0, x1, y1 = left - gaps[0], top - gaps[1], left + width + gaps[2], top + height + gaps[3]
        overhang = self.width * (rng.random() < 0.33)  # the lines of a table continue past the cell
        horizontal = [(x0 - overhang, y, x1 + overhang, y) for y in (y0, y1)]
        return self._draw_lines(horizontal + [(x, y0 - overhang, x, y1 + overhang) for x in (x0, x1)])

    def draw_ruling(self) -> Pixels:
        pitch, length = self.rng.uniform(18, 110), self.width + self.height
        offsets = np.arange(-200 + self.rng.uniform(0, pitch), length, pitch)
        vertical = [(x, -200, x, length) for x in offsets] if self.rng.random() < 0.4 else []
        return self._draw_lines([(-200, y, length, y) for y in offsets if y < self.height + 200] + vertical, 2)

    def draw_streaks(self) -> Pixels:
        """Draw the full-length, partly interrupted lines of a dirty scanner."""
        rng, layer = self.rng, np.zeros((self.height, self.width), np.uint8)
        view = layer if rng.random() < 0.6 else layer.T
        for column in rng.integers(view.shape[1], size=rng.integers(1, 6)):
            is_inked = rng.random(len(view)) > rng.uniform(0, 0.25)
            view[:, column : column + rng.integers(1, 8)] = 255 * is_inked[:, None]
        return layer

    def draw_captions(self) -> Pixels:
        rng, (left, top, width, height) = self.rng, self.signature_box
        layer: Pixels = np.zeros((self.height, self.width), np.uint8)
        for _ in range(rng.integers(1, 4)):
            offsets = [rng.uniform(0.8, 1.3), rng.uniform(-0.4, 0.05), rng.random()]
            y = top + height * rng.choice(offsets, p=[0.55, 0.3, 0.15])
            text = str(rng.choice(_CAPTIONS)) if rng.random() < 0.4 else generate_words(rng, int(rng.integers(1, 6)))
            caption = render_text(text, rng.uniform(9, 42), self.fonts, rng)
            layer = cv2.max(layer, self._place_element(caption, left + width * rng.uniform(-0.3, 0.9), y))
        return layer

    def draw_printed_name(self) -> Pixels:
        """Draw up to three lines of text that overlap the lower part of the signature."""
        rng, (left, top, width, height) = self.rng, self.signature_box
        text = "\n".join(generate_words(rng, int(rng.integers(2, 5))) for _ in range(rng.integers(1, 4)))
        block = render_text(text, rng.uniform(14, 44), self.fonts, rng)
        return self._place_element(block, left + width * rng.uniform(-0.15, 0.4), top + height * rng.uniform(0.25, 1))

    def draw_paragraph(self) -> Pixels:
        rng, font_size = self.rng, int(self.rng.choice([11, 14, 18, 24, 32, 45, 70, 100]))
        word_count, row_count = 3 + self.width // font_size // 4, min(self.height // font_size + 2, 10)
        rows = (generate_words(rng, int(rng.integers(1, word_count))) for _ in range(rng.integers(1, row_count)))
        block = render_text("\n".join(rows), font_size, self.fonts, rng)
        return self._place_element(block, rng.uniform(-30, 60), rng.uniform(-0.1, 0.5) * self.height)

    def draw_cross(self) -> Pixels:
        """Draw the X that marks a signature field."""
        rng, (left, top, width, height) = self.rng, self.signature_box
        size = rng.uniform(22, 80)
        x, y = left + rng.uniform(-0.9 * size, 0.05 * width), top + height * rng.uniform(0.4, 1)
        if rng.random() < 0.5:
            return self._place_element(render_text("X", size, self.fonts, rng), x - size / 3, y - size / 3)
        dx, dy = size * rng.uniform(0.25, 0.4, 2)
        return self._draw_lines([(x - dx, y - dy, x + dx, y + dy), (x - dx, y + dy, x + dx, y - dy)], 5)

    def draw_stray_marks(self) -> Pixels:
        """Draw a signature pad's taps, or its line to a resting palm."""
        rng, (left, top, width, height) = self.rng, self.signature_box
        points = rng.random((3, 2)) * (self.width, self.height)
        if rng.random() < 0.4:
            x, y = (left, top) + rng.random(2) * (width, height)
            return self._draw_lines([(x, y, self.width * int(rng.integers(2)), points[0, 1])])
        return self._draw_lines([(*tap, *(tap + rng.normal(0, 4, 2))) for tap in points[: rng.integers(1, 4)]], 7)

    def draw_stamp(self) -> Pixels:
        """Draw a rubber stamp or a round seal with circular text, unevenly inked."""
        rng, (left, top, width, height) = self.rng, self.signature_box
        radius = int(rng.uniform(45, 210))
        stamp = self._render_seal(radius) if rng.random() < 0.5 else self._render_text_stamp(radius)
        pressure = cv2.resize(rng.uniform(rng.uniform(0.2, 1), 1, (10, 10)), stamp.shape[::-1])
        x, y = left + width * rng.uniform(0.1, 0.9), top + height * rng.uniform(0.2, 0.8)
        angle = rng.normal(0, 0.3) * (rng.random() < 0.5)
        return self._place_element((stamp * pressure).astype(np.uint8), x - stamp.shape[1] / 2, y - radius, angle)

    def draw_micr_line(self) -> Pixels:
        """Draw magnetic-ink digits and field separators under the signature."""
        rng, (left, top, width, height) = self.rng, self.signature_box
        line = render_micr_line(rng, rng.uniform(20, 45))
        return self._place_element(line, left + width * rng.uniform(-1.2, 0.5), top + height * rng.uniform(0.8, 1.25))

    def draw_icon(self) -> Pixels:
        """Draw a padlock, a barcode, a matrix code or an emblem at the edge of the signature."""
        rng, (left, top, width, height) = self.rng, self.signature_box
        icon = render_icon(rng)
        x, y = rng.uniform(-0.1, 1.1, 2)
        x, y = (x, rng.choice([-0.15, 1.15])) if rng.random() < 0.5 else (rng.choice([-0.08, 1.05]), y)
        return self._place_element(icon, left + width * x - icon.shape[1] / 2, top + height * y - icon.shape[0] / 2)

    def draw_border(self) -> Pixels:
        """Draw one or two sides of a solid or ornamented frame, close to the signature."""
        rng, (left, top, width, height) = self.rng, self.signature_box
        mask, thickness = np.zeros((self.height, self.width), np.uint8), int(rng.uniform(4, 45))
        right, bottom = left + width * rng.uniform(0.95, 1.2), top + height * rng.uniform(0.95, 1.7)
        cv2.rectangle(mask, (-99, -99), (int(right) + thickness // 2, int(bottom) + thickness // 2), (255,), thickness)
        outline = cv2.morphologyEx(mask, cv2.MORPH_GRADIENT, np.ones((3, 3), np.uint8))
        fill = cv2.min(mask, generate_security_print(mask.shape, rng)) if rng.random() < 0.7 else mask
        return cv2.max(fill, outline) if rng.random() < 0.6 else fill

    def draw_dust(self) -> Pixels:
        layer, max_radius = np.zeros((self.height, self.width), np.uint8), self.rng.uniform(0.8, 3)
        specks = self.rng.random((min(int(self.rng.lognormal(3.5, 1)), 600), 3)) * (self.width, self.height, max_radius)
        for x, y, radius in (np.add(specks, (0, 0, 0.4)) * 2**_SUBPIXEL_BITS).astype(int).tolist():
            cv2.circle(layer, (x, y), radius, (255,), -1, cv2.LINE_AA, _SUBPIXEL_BITS)
        return layer

    def draw_smudge(self) -> Pixels:
        rng, (left, top, width, height) = self.rng, self.signature_box
        shape = (int(rng.uniform(30, 160)), int(rng.uniform(60, 300)))
        envelope = np.outer(np.hanning(shape[0]), np.hanning(shape[1]))
        texture = generate_smooth_noise(shape, rng) * rng.uniform(rng.uniform(0, 1), 1, shape)
        smudge = cv2.convertScaleAbs(envelope * texture, alpha=450)
        return self._place_element(smudge, left + width * rng.uniform(-0.2, 0.8), top + height * rng.uniform(-0.2, 0.8))

    def _render_seal(self, radius: int) -> Pixels:
        rng, size = self.rng, 2 * radius + 8
        text = render_text(generate_words(rng, int(rng.integers(3, 8))).upper(), 30, self.fonts, rng)
        polar = np.zeros((4 * radius, radius), np.uint8)  # rows are angles, and columns are radii
        inner_radius = int(radius * rng.uniform(0.55, 0.75))
        polar[:, inner_radius + 4 : -8] = cv2.resize(text.T[:, ::-1], (radius - inner_radius - 12 or 1, len(polar)))
        polar[:, -int(rng.integers(2, 8)) :] = 255
        polar[:, inner_radius - int(rng.integers(0, 5)) : inner_radius] = 255
        flags = cv2.WARP_INVERSE_MAP | cv2.WARP_FILL_OUTLIERS | cv2.INTER_LINEAR
        seal = cv2.warpPolar(polar, (size, size), (size / 2, size / 2), radius, flags)
        angles = np.arange(10) * np.pi / 5 + rng.random()
        radii = np.tile([0.5, rng.uniform(0.18, 0.5)], 5) * inner_radius * (rng.random() < 0.7)
        star = size / 2 + radii[:, None] * np.stack([np.cos(angles), np.sin(angles)], 1)
        return cv2.fillPoly(seal, [star.astype(np.int32)], (255,))

    def _render_text_stamp(self, radius: int) -> Pixels:
        rng, width = self.rng, int(2 * radius * self.rng.choice([1, self.rng.uniform(1, 2)]))
        stamp = Image.new("L", (width, 2 * radius))
        draw = ImageDraw.Draw(stamp)
        draw_outline = draw.ellipse if rng.random() < 0.55 else draw.rectangle
        for inset in (0, rng.uniform(7, 0.35 * radius))[: rng.integers(0, 3)]:
            corners = (inset, inset, width - 1 - inset, 2 * radius - 1 - inset)
            draw_outline(corners, outline=255, width=int(rng.integers(2, 7)))
        text = "\n".join(generate_words(rng, 1).upper() for _ in range(rng.integers(1, 4)))
        font = choose_font(self.fonts, radius * rng.uniform(0.2, 0.45), rng)
        draw.text((width / 2, radius), text, 255, font, anchor="mm", align="center")
        return np.asarray(stamp)

    def _draw_lines(self, lines: Sequence[Line], max_thickness: int = 5) -> Pixels:
        rng, layer = self.rng, np.zeros((self.height, self.width), np.uint8)
        thickness, line_type = int(rng.integers(1, max_thickness + 1)), int(rng.choice([cv2.LINE_8, cv2.LINE_AA]))
        period, duty_cycle = (rng.uniform(5, 28), rng.uniform(0.1, 0.7)) if rng.random() < 0.2 else (1e5, 1)
        for start, end in cv2.transform(np.array(lines, float).reshape(-1, 2, 2), self._get_rotation(self.skew_angle)):
            length = float(np.hypot(*(end - start))) + 1e-3
            fractions = ((np.arange(0, length, period)[:, None] + [0, period * duty_cycle]) / length).clip(0, 1)
            dashes = ((start + fractions[..., None] * (end - start)) * 2**_SUBPIXEL_BITS).astype(np.int32)
            cv2.polylines(layer, list(dashes), False, (255,), thickness, line_type, _SUBPIXEL_BITS)
        return layer

    def _place_element(self, element: Pixels, left: float, top: float, angle: float = 0) -> Pixels:
        matrix = self._get_rotation(self.skew_angle + angle)
        matrix[:, 2] += matrix[:, :2] @ (left, top)
        return cv2.warpAffine(element, matrix, (self.width, self.height))

    def _get_rotation(self, angle: float) -> Floats:
        return cv2.getRotationMatrix2D((self.width / 2, self.height / 2), np.degrees(angle), 1)


def render_text(text: str, font_size: float, fonts: Sequence[Path], rng: Generator) -> Pixels:
    """Return the coverage of `text` in a random font, cropped to its ink."""
    font, rows = choose_font(fonts, font_size, rng), text.split("\n")
    image = Image.new("L", (int(font_size * (max(map(len, rows)) + 2)), int(font_size * (1.7 * len(rows) + 1))))
    ImageDraw.Draw(image).text(
        (font_size / 2, font_size / 4), text, 255, font, spacing=font_size * rng.uniform(0.1, 0.5)
    )
    return np.pad(np.asarray(image.crop(image.getbbox())), 3)


def render_micr_line(rng: Generator, height: float) -> Pixels:
    """Return the coverage of block digits in the style of a cheque's MICR line, `height` pixels high."""
    glyphs = np.zeros((int(rng.integers(8, 30)), 9, 10), np.uint8)
    for glyph in glyphs:
        if rng.random() < 0.2:  # a field separator or a space
            glyph[1:8, :2] = glyph[:3, 4:7] = glyph[6:, 4:7] = 255 * (rng.random() < 0.5)
            continue
        for is_set, (left, top, right, bottom) in zip(rng.choice(_DIGIT_SEGMENTS), _SEGMENT_BOXES, strict=True):
            glyph[top:bottom, left:right] |= np.uint8(255 * int(is_set))
    line = cv2.resize(np.hstack(list(glyphs)), None, fx=height / 9, fy=height / 9, interpolation=cv2.INTER_NEAREST)
    return cv2.GaussianBlur(line, (3, 3), 0)


def render_icon(rng: Generator) -> Pixels:
    """Return the coverage of a padlock, a barcode, a matrix code or an emblem."""
    kind, size = rng.integers(4), int(rng.uniform(22, 100))
    if kind == 0:
        icon = cv2.ellipse(
            np.zeros((100, 80), np.uint8), (40, 40), (22, 32), 0, 0, 360, (255,), int(rng.integers(5, 13))
        )
        icon[42:] = 0
        cv2.rectangle(icon, (6, 42), (74, 96), (255,), int(rng.choice([-1, -1, 6])))
        cv2.circle(icon, (40, 66), 9, (255 - int(icon[66, 40]),), -1)
        return cv2.resize(icon, (size * 4 // 5, size), interpolation=cv2.INTER_AREA)
    if kind == 3:
        return cv2.resize(generate_emblem(rng), None, fx=size / 100, fy=size / 100, interpolation=cv2.INTER_AREA)
    modules = rng.integers(2, size=(1, 90) if kind == 1 else (21, 21), dtype=np.uint8) * np.uint8(255)
    code = cv2.resize(
        modules, (int(rng.uniform(150, 400)) if kind == 1 else size, size), interpolation=cv2.INTER_NEAREST
    )
    return np.ascontiguousarray(code.T) if rng.random() < 0.3 else code


def choose_font(fonts: Sequence[Path], size: float, rng: Generator) -> ImageFont.FreeTypeFont | ImageFont.ImageFont:
    is_default = not fonts or rng.random() < 0.1
    return _load_font(None if is_default else fonts[int(rng.integers(len(fonts)))], round(size))


@lru_cache(500)
def _load_font(path: Path | None, size: int) -> ImageFont.FreeTypeFont | ImageFont.ImageFont:
    if path is None:
        return ImageFont.load_default(size)
    return ImageFont.truetype(path, size, layout_engine=ImageFont.Layout.BASIC)


def generate_words(rng: Generator, count: int) -> str:
    text = " ".join("".join(rng.choice(_LETTERS, rng.integers(2, 10))) for _ in range(count))
    return (text.capitalize(), text.title(), text.upper())[rng.integers(3)]
