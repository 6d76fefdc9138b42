"""Synthetic cheques, letters, signature cards and ballot envelopes around given signatures, for examples and tests.

Each signature is the bytes of an image of dark ink on light paper. `seed` varies the print and the placement.
"""

import io
import textwrap
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
from PIL import Image, ImageChops, ImageDraw, ImageFont, ImageOps

from inkproof.imaging.region import Region

Box = tuple[int, int, int, int]  # left, top, right and bottom, in pixels
Color = tuple[int, int, int]

DOTS_PER_INCH = 200
_PRINT_COLOR = (35, 35, 45)
_INK_COLORS = [(20, 35, 120), (25, 25, 35)]
_CHEQUE_TINTS = [(226, 240, 232), (228, 236, 248), (248, 238, 224)]
_CLAUSES = [
    "The supplier delivers the goods that the schedule lists within thirty days of each written order, carriage paid.",
    "The buyer pays each invoice within forty-five days. Late sums bear interest at two points over the base rate.",
    "Goods that arrive damaged are replaced free of charge if the buyer reports them within ten working days.",
    "Either party may end this agreement with three months of notice. Orders already placed are still carried out.",
    "Neither party passes on the prices or the drawings of the other, during this agreement or in the year after it.",
    "A change to this agreement holds only if it is made in writing and both parties have signed it.",
]


@dataclass
class SampleDocument:
    image: Image.Image
    rng: np.random.Generator
    regions: list[Region] = field(default_factory=list)  # of the signatures, in the order given

    def to_png(self) -> bytes:
        buffer = io.BytesIO()
        self.image.save(buffer, "PNG", compress_level=1, dpi=(DOTS_PER_INCH, DOTS_PER_INCH))
        return buffer.getvalue()

    def draw_text(self, x: int, y: int, text: str, size: int = 28, anchor: str = "la") -> None:
        font = ImageFont.load_default(size)
        ImageDraw.Draw(self.image).text((x, y), text, _PRINT_COLOR, font, anchor, spacing=size // 2)

    def draw_frame(self, box: Box) -> None:
        ImageDraw.Draw(self.image).rectangle(box, outline=_PRINT_COLOR, width=2)

    def draw_rule(self, left: int, right: int, y: int, caption: str = "") -> None:
        self.draw_frame((left, y, right, y + 1))
        self.draw_text(left, y + 12, caption, 20)

    def draw_signature(self, signature: bytes, box: Box) -> None:
        """Paste `signature` so that it nearly fills `box`, near the lower edge."""
        left, top, right, bottom = box
        fill_fraction = self.rng.uniform(0.85, 0.97)
        ink = ImageOps.contain(
            _extract_ink(signature), (int(fill_fraction * (right - left)), int(fill_fraction * (bottom - top)))
        )
        x = left + int(self.rng.uniform(0.2, 0.8) * (right - left - ink.width))
        y = top + int(0.8 * (bottom - top - ink.height))
        self.image.paste(_INK_COLORS[self.rng.integers(len(_INK_COLORS))], (x, y), ink)
        width, height = self.image.size
        self.regions.append(Region(x / width, y / height, (x + ink.width) / width, (y + ink.height) / height))


def render_cheque(signatures: Sequence[bytes], seed: int = 0, amount: str = "1,250.00") -> SampleDocument:
    """Render a cheque with a line for each of up to three signatures."""
    document = _create_blank_document(1700, 760, _CHEQUE_TINTS[seed % len(_CHEQUE_TINTS)], seed)
    _draw_security_print(document)
    document.draw_frame((20, 20, 1679, 739))
    document.draw_text(70, 55, "SPECIMEN SAVINGS BANK", 46)
    document.draw_text(70, 115, "Not a real cheque", 22)
    document.draw_text(1630, 55, f"No. {1001 + seed:06}", 32, "ra")
    document.draw_text(1330, 125, f"2027-03-{1 + seed % 28:02}", 32)
    document.draw_rule(1300, 1630, 168, "Date")
    document.draw_text(90, 222, "Example Office Supplies Ltd", 36)
    document.draw_rule(70, 1200, 270, "Pay to the order of")
    document.draw_frame((1300, 225, 1630, 300))
    document.draw_text(1610, 243, f"** {amount}", 38, "ra")
    document.draw_text(90, 326, f"Exactly {amount} and no more", 32)
    document.draw_rule(70, 1630, 370, "The sum of")
    document.draw_text(110, 685, f"|: {1001 + seed:06} |:  00 00 00  |:  0000 4200 17", 34)
    for index, (left, right) in enumerate(_lay_out_columns(len(signatures), 70, 1630, max_width=520)):
        document.draw_rule(left, right, 625, "Authorised signature")
        if signatures:
            document.draw_signature(signatures[index], (left, 415, right, 640))
    return document


def render_letter(signatures: Sequence[bytes], seed: int = 0) -> SampleDocument:
    """Render a page of a contract with up to three signatures."""
    document = _create_blank_document(1654, 2339, (253, 253, 250), seed)
    document.draw_text(170, 150, "Example Office Supplies Ltd", 52)
    document.draw_rule(170, 1484, 225, "1 Specimen Street, Exampletown")
    document.draw_text(170, 350, f"Supply agreement no. {2040 + seed}", 40)
    for number, clause in enumerate(document.rng.permutation(_CLAUSES), 1):
        document.draw_text(170, 330 + 150 * number, textwrap.fill(f"{number}.  {clause}", 88), 31)
    document.draw_text(170, 1480, "Read and agreed:", 31)
    for index, (left, right) in enumerate(_lay_out_columns(len(signatures), 170, 1484, max_width=540)):
        document.draw_rule(left, right, 1830, f"Signature of party {index + 1}")
        if signatures:
            document.draw_signature(signatures[index], (left, 1590, right, 1845))
    document.draw_text(827, 2200, "Made-up document", 22, "ma")
    return document


def render_signature_card(signatures: Sequence[bytes], seed: int = 0) -> SampleDocument:
    """Render a card with two columns of cells, with one signature in each."""
    rows = max(2, (len(signatures) + 1) // 2)
    document = _create_blank_document(1400, 300 + 310 * rows, (252, 250, 242), seed)
    document.draw_text(70, 55, "SPECIMEN SAVINGS BANK", 42)
    document.draw_text(70, 120, "Signature card. Sign once in each box, as you always do.", 28)
    document.draw_text(1330, 62, f"Customer {42 + seed:04}", 30, "ra")
    for index in range(2 * rows):
        left, top = 70 + 630 * (index % 2), 220 + 310 * (index // 2)
        document.draw_frame((left, top, left + 630, top + 310))
        document.draw_text(left + 12, top + 10, str(index + 1), 20)
        if index < len(signatures):
            document.draw_signature(signatures[index], (left + 45, top + 35, left + 595, top + 285))
    return document


def render_ballot_envelope(signature: bytes | None, seed: int = 0) -> SampleDocument:
    document = _create_blank_document(1800, 860, (250, 243, 214), seed)
    document.draw_text(80, 60, "OFFICIAL RETURN ENVELOPE", 48)
    document.draw_text(80, 125, "Example County elections. Not a real ballot.", 26)
    declaration = (
        "I declare that I am registered to vote in this county, that I marked the enclosed ballot myself, and that I "
        "have cast no other ballot in this election."
    )
    document.draw_text(80, 220, textwrap.fill(declaration, 78), 29)
    document.draw_text(80, 385, "VOTER: SIGN INSIDE THE BOX", 26)
    document.draw_frame((80, 425, 980, 745))
    document.draw_text(105, 650, "X", 50)
    document.draw_rule(160, 950, 700)
    document.draw_rule(1080, 1500, 700, "Date")
    document.draw_text(1110, 652, f"2027-05-{1 + seed % 28:02}", 34)
    for x in range(1340, 1720, 10):
        document.draw_frame((x, 70, x + int(document.rng.integers(1, 5)), 170))
    document.draw_text(1720, 185, f"Voter {7001 + seed:07}", 26, "ra")
    if signature:
        document.draw_signature(signature, (220, 450, 860, 720))
    return document


def to_pdf(pages: Sequence[SampleDocument]) -> bytes:
    first, *rest = (page.image for page in pages)
    buffer = io.BytesIO()
    first.save(buffer, "PDF", save_all=True, append_images=rest, resolution=DOTS_PER_INCH, quality=90)
    return buffer.getvalue()


def _create_blank_document(width: int, height: int, paper: Color, seed: int) -> SampleDocument:
    return SampleDocument(Image.new("RGB", (width, height), paper), np.random.default_rng(seed))


def _lay_out_columns(count: int, left: int, right: int, max_width: int) -> list[tuple[int, int]]:
    """Return the left and right ends of at least one signature line, side by side and flush right."""
    count, gap = max(count, 1), 70
    pitch = min(max_width + gap, (right - left + gap) // count)
    starts = range(right + gap - count * pitch, right, pitch)
    return [(start, start + pitch - gap) for start in starts]


def _draw_security_print(document: SampleDocument) -> None:
    """Draw two families of fine waves, a shade darker than the paper."""
    width, height = document.image.size
    shade = tuple(int(0.88 * channel) for channel in np.asarray(document.image)[0, 0])
    draw, xs = ImageDraw.Draw(document.image), np.arange(0, width + 8, 8)
    for period in document.rng.uniform(35, 70, 2):
        for y in range(-30, height + 30, 16):
            ys = y + 22 * np.sin(xs / period + y / 90)
            draw.line(np.column_stack([xs, ys]).ravel().tolist(), shade)


def _extract_ink(signature: bytes) -> Image.Image:
    """Return the ink coverage of each pixel, cropped to the strokes."""
    gray = Image.open(io.BytesIO(signature)).convert("L")
    paper = Image.new("L", gray.size, int(0.95 * np.median(np.asarray(gray))))
    ink = ImageOps.autocontrast(ImageChops.subtract(paper, gray))
    return ink.crop(ink.point(lambda coverage: 255 * (coverage > 60)).getbbox())
