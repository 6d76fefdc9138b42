from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from PIL import Image

from inkproof.imaging.errors import ImageTooLargeError, UnsupportedFormatError
from inkproof.imaging.io.document import decode_image
from inkproof.imaging.io.limits import MAX_DECODED_PIXELS
from inkproof.imaging.io.pdf import PdfFile
from inkproof.imaging.region import Region
from tests.imaging.files import build_pdf, build_pdf_stream, compute_difference, draw_strokes, encode_image

TOP_LEFT_QUARTER = "0 72 144 72 re f"
NEEDS_APPEARANCES = "/AcroForm << /Fields [5 0 R] /NeedAppearances true >>"
APPEARANCE = build_pdf_stream("0 0 10 10 re f", "/Subtype /Form /BBox [0 0 10 10]")


def detect_dark_quadrants(pixels):
    height, width = pixels.shape[:2]
    return [bool(np.all(pixels[height * y // 4, width * x // 4] < 128)) for y in (1, 3) for x in (1, 3)]


def create_exponential_pdf():
    """Each form draws the next ten times: a thousand million shapes from two kilobytes."""
    form = "/Subtype /Form /BBox [0 0 288 144] /Resources << /XObject << /Next {} 0 R >> >>"
    forms = [build_pdf_stream("/Next Do " * 10, form.format(number + 1)) for number in range(5, 14)]
    return build_pdf("/Next Do", "/Resources << /XObject << /Next 5 0 R >> >>", objects=[*forms, APPEARANCE])


def test_vector_page_renders_at_300_dpi_in_color():
    pixels = decode_image(build_pdf("0 0 1 rg " + TOP_LEFT_QUARTER))
    assert pixels.shape == (600, 1200, 3)
    assert pixels[10, 10].tolist() == [0, 0, 255]


@pytest.mark.parametrize(("size", "dpi"), [((999, 277), 300), ((431, 203), 72), ((707, 333), 96), ((1101, 97), 600)])
def test_scan_renders_at_native_resolution(size, dpi):
    scan, region = draw_strokes(size), Region(0.3, 0.2, 0.8, 0.7)
    content = encode_image(scan, "PDF", resolution=dpi, quality=95)
    assert compute_difference(decode_image(content), scan) < 0.5
    assert compute_difference(decode_image(content, region), scan.crop(region.to_pixel_box(*size))) < 0.5


def test_region_applies_after_page_rotation():
    rotated = build_pdf(TOP_LEFT_QUARTER, "/Rotate 90")
    assert detect_dark_quadrants(decode_image(rotated)) == [False, True, False, False]
    assert decode_image(rotated, Region(0.55, 0.05, 0.95, 0.45)).max() == 0


@pytest.mark.parametrize(
    "annotation",
    [
        "/Subtype /Stamp /AP << /N 6 0 R >>",
        "/Subtype /Widget /FT /Sig /T (Signature) /AP << /N 6 0 R >>",
        "/Subtype /Widget /FT /Btn /Ff 65536 /T (Picture) /AP << /N 6 0 R >>",
        "/Subtype /Widget /FT /Tx /T (Signed) /AP << /N 6 0 R >>",
        "/Subtype /Ink /C [0 0 0] /BS << /W 6 >> /InkList [[10 108 134 108]]",
    ],
)
@pytest.mark.parametrize("catalog", ["", "/AcroForm << /Fields [5 0 R] >>", NEEDS_APPEARANCES])
def test_annotations_and_form_fields_are_rendered(annotation, catalog):
    objects = [f"<< /Type /Annot /F 4 /Rect [0 72 144 144] {annotation} >>", APPEARANCE]
    content = build_pdf("", "/Annots [5 0 R]", catalog, objects)
    assert detect_dark_quadrants(decode_image(content)) == [True, False, False, False]


@pytest.mark.parametrize("box", ["0 0 14400 14400", "0 0 2000000000 2000000000", "0 0 0.01 0.01", "0 0 900000 1"])
def test_output_size_is_bounded_for_any_page_size(box):
    assert 0 < decode_image(build_pdf(TOP_LEFT_QUARTER, box=box)).size <= MAX_DECODED_PIXELS


def test_oversized_embedded_image_is_rejected():
    image = build_pdf_stream(
        "x", "/Subtype /Image /Width 30000 /Height 30000 /ColorSpace /DeviceGray /BitsPerComponent 8"
    )
    content = build_pdf("288 0 0 144 0 0 cm /Scan Do", "/Resources << /XObject << /Scan 5 0 R >> >>", objects=[image])
    with pytest.raises(ImageTooLargeError, match="60 megapixels"):
        decode_image(content)


def test_encrypted_and_damaged_pdfs_have_distinct_errors():
    lock = f"/Encrypt << /Filter /Standard /V 1 /R 2 /P -1 /O ({'o' * 32}) /U ({'u' * 32}) >> /Root"
    with pytest.raises(UnsupportedFormatError, match="password"):
        decode_image(build_pdf().replace(b"/Root", lock.encode()))
    with pytest.raises(UnsupportedFormatError, match="damaged"):
        decode_image(b"%PDF-1.7 and no more")


def test_renderer_recovers_after_resource_exhaustion():
    with pytest.raises(ImageTooLargeError, match="could not be rendered"):
        decode_image(create_exponential_pdf())
    assert detect_dark_quadrants(decode_image(build_pdf(TOP_LEFT_QUARTER))) == [True, False, False, False]


def test_page_and_file_timeouts_are_enforced():
    slow = build_pdf("0 0 288 144 re f " * 100_000)
    with pytest.raises(ImageTooLargeError, match=r"0\.5 seconds a page"):
        PdfFile(slow, page_timeout=0.5).open_page(1).read_pixels()
    with pytest.raises(ImageTooLargeError, match=r"0\.5 seconds in total"):
        PdfFile(slow, file_timeout=0.5).open_page(1).read_pixels()


def test_concurrent_renders_return_correct_pages():
    levels = range(0, 255, 15)
    with ThreadPoolExecutor(6) as pool:
        pages = pool.map(decode_image, [build_pdf(f"{level / 255} g {TOP_LEFT_QUARTER}") for level in levels])
    assert [page[10, 10] for page in pages] == list(levels)


def test_text_field_without_appearance_is_rendered():
    field = "<< /Subtype /Widget /F 4 /Rect [0 72 144 144] /FT /Tx /T (Amount) /V (1000) /DA (/Helv 30 Tf 0 g) >>"
    assert decode_image(build_pdf("", "/Annots [5 0 R]", NEEDS_APPEARANCES, [field])).min() == 0


@pytest.mark.parametrize(
    ("key", "kind"), [("Mask", "/ImageMask true"), ("SMask", "/ColorSpace /DeviceGray /Decode [1 0]")]
)
def test_mrc_scan_renders_at_mask_resolution(key, kind):
    strokes = draw_strokes((1200, 600)).convert("1", dither=Image.Dither.NONE)
    image = "/Subtype /Image /Filter /ASCIIHexDecode"
    color = f"{image} /Width 200 /Height 100 /ColorSpace /DeviceGray /BitsPerComponent 8"
    layers = [
        build_pdf_stream("ff" * 20_000, color),
        build_pdf_stream("00" * 20_000, f"{color} /{key} 7 0 R"),
        build_pdf_stream(strokes.tobytes().hex(), f"{image} /Width 1200 /Height 600 /BitsPerComponent 1 {kind}"),
    ]
    resources = "/Resources << /XObject << /Paper 5 0 R /Ink 6 0 R >> >>"
    content = build_pdf("288 0 0 144 0 0 cm /Paper Do /Ink Do", resources, objects=layers)
    assert compute_difference(decode_image(content), strokes.convert("L")) < 0.5


def test_portfolio_is_named_but_attachment_is_ignored():
    objects = [
        "<< /Type /Filespec /F (a.pdf) /EF << /F 6 0 R >> >>",
        build_pdf_stream("%PDF-1.7", "/Type /EmbeddedFile"),
    ]
    attachments = "/Names << /EmbeddedFiles << /Names [(a.pdf) 5 0 R] >> >>"
    with pytest.raises(UnsupportedFormatError, match="PDF portfolio"):
        decode_image(build_pdf(TOP_LEFT_QUARTER, catalog=f"/Collection << >> {attachments}", objects=objects))
    assert decode_image(build_pdf(TOP_LEFT_QUARTER, catalog=attachments, objects=objects)).min() == 0
