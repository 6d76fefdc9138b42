"""Builders of small test files, in memory."""

import io

import numpy as np
from PIL import Image, ImageDraw, TiffImagePlugin


def draw_strokes(size=(330, 140), seed=0):
    """Dark strokes on white, different in every corner."""
    points = np.random.default_rng(seed).uniform(0.05, 0.95, (12, 2)) * size * 2
    image = Image.new("L", (size[0] * 2, size[1] * 2), 255)
    ImageDraw.Draw(image).line([tuple(point) for point in points], 30, max(size) // 50)
    return image.reduce(2)


def encode_image(image, file_format="PNG", **options):
    file = io.BytesIO()
    image.save(file, file_format, **options)
    return file.getvalue()


def compute_difference(pixels, expected):
    """The mean difference in gray levels between two images of the same size."""
    gray = pixels if pixels.ndim == 2 else pixels.mean(axis=2)
    assert gray.shape == np.shape(expected)
    return np.abs(gray - np.asarray(expected, float)).mean()


def build_pdf_stream(content, entries=""):
    return f"<< {entries} /Length {len(content)} >>\nstream\n{content}\nendstream"


def build_pdf(content="", page="", catalog="", objects=(), box="0 0 288 144"):
    """A PDF of one page. `objects` are numbered from 5."""
    bodies = [
        f"<< /Type /Catalog /Pages 2 0 R {catalog} >>",
        "<< /Type /Pages /Kids [3 0 R] /Count 1 >>",
        f"<< /Type /Page /Parent 2 0 R /MediaBox [{box}] /Contents 4 0 R {page} >>",
        build_pdf_stream(content),
        *objects,
    ]
    numbered = "".join(f"{number} 0 obj\n{body}\nendobj\n" for number, body in enumerate(bodies, 1))
    return f"%PDF-1.7\n{numbered}trailer\n<< /Root 1 0 R >>\n%%EOF\n".encode()


def build_pdf_signed_on_page_two(signature):
    """A PDF of two pages with this image on the second, and the region where it is."""
    ink = Image.open(io.BytesIO(signature)).convert("L")
    blank = Image.new("L", (2 * ink.width, 5 * ink.height), int(np.median(ink)))
    signed = blank.copy()
    signed.paste(ink, (ink.width, 3 * ink.height))
    return encode_image(blank, "PDF", resolution=300, quality=95, save_all=True, append_images=[signed]), (
        0.5,
        0.6,
        1,
        0.8,
    )


def build_tiff(tags, pixels):
    """A TIFF of one strip with exactly these tags, which Pillow's writer would correct."""
    directory = TiffImagePlugin.ImageFileDirectory_v2()
    directory.update({273: 0, 279: len(pixels), **tags})  # Pillow counts the strip's offset from the directory's end
    return b"II*\0\x08\0\0\0" + directory.tobytes(8) + pixels


def join_images(*signatures):
    """A PNG with each image in a cell of its own, all cells equally wide."""
    inks = [Image.open(io.BytesIO(signature)).convert("L") for signature in signatures]
    width, height = (max(sides) + 40 for sides in zip(*(ink.size for ink in inks), strict=True))
    card = Image.new("L", (width * len(inks), height))
    for index, ink in enumerate(inks):
        card.paste(int(np.median(ink)), (index * width, 0, (index + 1) * width, height))
        card.paste(ink, (index * width + 20, 20))
    return encode_image(card)
