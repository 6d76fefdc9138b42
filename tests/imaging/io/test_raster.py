import random
import struct
import sys
import zlib

import numpy as np
import pytest
from PIL import Image, ImageOps, TiffImagePlugin

from inkproof.imaging.errors import ImageTooLargeError, InvalidImageError, NoSignatureError, UnsupportedFormatError
from inkproof.imaging.io import raster
from inkproof.imaging.io.document import decode_image
from inkproof.imaging.io.limits import MAX_DECODED_PIXELS, MAX_FILE_BYTES, MAX_TIFF_PAGES
from inkproof.imaging.region import Region
from tests.imaging.files import compute_difference, draw_strokes, encode_image

INK = draw_strokes()


def create_transparent_image(color):
    pad = Image.new("RGBA", INK.size, color)
    pad.putalpha(ImageOps.invert(INK))
    return pad


def encode_transparent_palette_png():
    indexed = INK.convert("P")
    indexed.putpalette([level for level in range(255) for _ in "rgb"] + [0, 0, 0])
    return encode_image(indexed, transparency=255)


def convert_bit_depth(white, dtype):
    return Image.fromarray((np.asarray(INK) * (white / 255)).astype(dtype))


FILES = {
    "png": encode_image(INK),
    "png-alpha": encode_image(create_transparent_image("black")),
    "png-gray-alpha": encode_image(create_transparent_image("black").convert("LA")),
    "png-palette-transparent": encode_transparent_palette_png(),
    "png-16-bit": encode_image(convert_bit_depth(65535, "uint16")),
    "tiff-12-bit": encode_image(convert_bit_depth(4095, ">u2"), "TIFF"),
    "tiff-float": encode_image(convert_bit_depth(1, "float32"), "TIFF"),
    "tiff-lzw": encode_image(INK, "TIFF", compression="tiff_lzw"),
    "jpeg": encode_image(INK, "JPEG", quality=95),
    "jpeg-progressive": encode_image(INK.convert("RGB"), "JPEG", quality=95, progressive=True),
    "jpeg-cmyk": encode_image(INK.convert("CMYK"), "JPEG", quality=95),
    "jpeg-with-preview": encode_image(INK, "MPO", quality=95, save_all=True, append_images=[INK.reduce(4)]),
    "webp": encode_image(INK, "WEBP", quality=95),
    "avif": encode_image(INK.convert("RGB"), "AVIF", quality=95, speed=10),
    "bmp": encode_image(INK.convert("RGB"), "BMP"),
    "gif": encode_image(INK, "GIF"),
    "pdf": encode_image(INK, "PDF", resolution=300, quality=95),
}
FAX = encode_image(INK.convert("1", dither=Image.Dither.NONE), "TIFF", compression="group4", dpi=(204, 98))
HEIC_HEADER = b"\0\0\0\x18ftypheic\0\0\0\0mif1heic"


def capture_error(error_type, content, **selection):
    with pytest.raises(error_type) as caught:
        decode_image(content, **selection)
    return caught.value


@pytest.mark.parametrize("name", FILES)
def test_decode_image_gives_same_pixels_for_every_format(name):
    assert compute_difference(decode_image(FILES[name]), INK) < 1


def test_decode_image_keeps_color_and_collapses_gray():
    blue = ImageOps.colorize(INK, "blue", "white")
    assert np.array_equal(decode_image(encode_image(blue)), blue)
    assert decode_image(FILES["bmp"]).ndim == 2


@pytest.mark.parametrize("color", ["white", "yellow", "silver", "red", "navy"])
def test_transparent_background_contrasts_with_ink(color):
    gray = np.asarray(Image.fromarray(decode_image(encode_image(create_transparent_image(color)))).convert("L"), float)
    strokes = np.asarray(INK) < 40
    assert abs(gray[strokes].mean() - np.median(gray)) > 50


@pytest.mark.parametrize("image", [INK, ImageOps.invert(INK)])
def test_transparent_corners_match_background(image):
    tilted = decode_image(encode_image(image.convert("RGBA").rotate(4, expand=True)))
    assert tilted[0, 0] == np.median(image)


@pytest.mark.parametrize("file_format", ["PNG", "TIFF", "JPEG", "WEBP"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_region_applies_after_exif_orientation(file_format, orientation):
    exif = Image.Exif()
    exif[0x0112] = orientation
    tagged = INK.copy()
    tagged.info["exif"] = exif.tobytes()
    upright, region = ImageOps.exif_transpose(tagged), Region(0.1, 0.2, 0.6, 0.9)
    quality = {"quality": 95} if file_format in ("JPEG", "WEBP") else {}
    pixels = decode_image(encode_image(INK, file_format, exif=exif, **quality), region)
    assert compute_difference(pixels, upright.crop(region.to_pixel_box(*upright.size))) < 1


def test_broken_exif_is_ignored():
    assert compute_difference(decode_image(encode_image(INK, exif=b"Exif\0\0nonsense")), INK) == 0


def test_pixel_aspect_ratio_is_normalized():
    assert decode_image(FAX).shape == (291, 330)
    assert decode_image(encode_image(INK, "TIFF", dpi=(200, 100), tiffinfo={0x0112: 6})).shape == (330, 280)
    assert decode_image(encode_image(INK, dpi=(300, 1))).shape == (140, 330)


@pytest.mark.parametrize(("file_format", "factor"), [("BMP", 3), ("JPEG", 4)])
def test_large_image_is_reduced_but_region_keeps_resolution(file_format, factor):
    photo = INK.resize((3600, 2400))
    content, region = encode_image(photo, file_format), Region(0.25, 0.5, 0.5, 0.75)
    assert compute_difference(decode_image(content), photo.reduce(factor)) < 1
    assert compute_difference(decode_image(content, region), photo.crop(region.to_pixel_box(*photo.size))) < 1


def test_large_webp_keeps_color_alpha_and_orientation():
    exif = Image.Exif()
    exif[0x0112] = 6
    pad = Image.new("RGBA", (4200, 2700))
    pad.paste("blue", (0, 0, 900, 600))
    pixels = decode_image(encode_image(pad, "WEBP", lossless=True, method=0, exif=exif))
    assert pixels.shape == (1400, 900, 3)
    assert (pixels[0, -1].tolist(), pixels[0, 0].tolist()) == ([0, 0, 255], [255, 255, 255])


@pytest.mark.parametrize("file_format", ["TIFF", "PDF", "GIF", "PNG"])
def test_decode_image_requires_page_for_multipage_file(file_format):
    second = draw_strokes(seed=1)
    content = encode_image(INK, file_format, save_all=True, append_images=[second])
    missing = capture_error(NoSignatureError, content)
    assert missing.code == "page_required" and "2 pages" in missing.detail
    assert capture_error(NoSignatureError, content, page=3).code == "no_such_page"
    assert compute_difference(decode_image(content, page=1), INK) < 2
    assert compute_difference(decode_image(content, page=2), second) < 2


def test_single_page_file_accepts_only_page_one():
    assert compute_difference(decode_image(FILES["png"], page=1), INK) == 0
    assert {capture_error(NoSignatureError, FILES["jpeg"], page=page).code for page in (0, 2)} == {"no_such_page"}


def test_tiff_thumbnail_is_skipped(tmp_path):
    with TiffImagePlugin.AppendingTiffWriter(tmp_path / "scan.tif", new=True) as file:
        for image, subfile_type in ((INK.reduce(4), 1), (INK, 0)):
            image.save(file, "TIFF", tiffinfo={254: subfile_type})
            file.newFrame()
    assert compute_difference(decode_image((tmp_path / "scan.tif").read_bytes()), INK) == 0


def encode_png_with_declared_size(width, height):
    header = b"IHDR" + struct.pack(">IIBBBBB", width, height, 8, 0, 0, 0, 0)
    return FILES["png"][:12] + header + struct.pack(">I", zlib.crc32(header)) + FILES["png"][33:]


@pytest.mark.parametrize("size", [(8000, 7501), (70_000, 1), (60_000, 60_000)])
def test_pixel_limit_is_checked_from_header(size):
    assert "60 megapixels" in capture_error(ImageTooLargeError, encode_png_with_declared_size(*size)).detail


def test_byte_page_and_scan_limits_are_enforced():
    assert "25 MB" in capture_error(ImageTooLargeError, FILES["png"].ljust(MAX_FILE_BYTES + 1)).detail
    dot = Image.new("1", (1, 1))
    long_tiff = encode_image(dot, "TIFF", save_all=True, append_images=[dot] * MAX_TIFF_PAGES)
    assert capture_error(ImageTooLargeError, long_tiff, page=1).code == "too_many_pages"
    jpeg = FILES["jpeg-progressive"]
    last_scan = jpeg[jpeg.rindex(b"\xff\xda") : -2]
    assert capture_error(UnsupportedFormatError, jpeg[:-2] + last_scan * 300 + jpeg[-2:]).code == "damaged_picture"


@pytest.mark.parametrize("content", [b"", b"BMW price list, second quarter", encode_image(INK, "PPM")])
def test_unsupported_format_error_lists_formats(content):
    assert "PNG, JPEG" in capture_error(UnsupportedFormatError, content).detail


@pytest.mark.parametrize("name", ["png", "jpeg", "bmp", "gif", "webp", "tiff-lzw"])
@pytest.mark.filterwarnings("ignore::UserWarning")
def test_truncated_file_is_rejected(name):
    assert capture_error(UnsupportedFormatError, FILES[name][: len(FILES[name]) // 2]).code == "damaged_picture"


def test_heic_without_extra_names_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "pillow_heif", None)
    raster._register_heic.cache_clear()
    assert "`heic` extra" in capture_error(UnsupportedFormatError, HEIC_HEADER).detail


def test_heic_decodes_with_extra(tmp_path):
    import pillow_heif

    pillow_heif.from_pillow(INK.convert("RGB")).save(tmp_path / "photo.heic", quality=95)
    assert compute_difference(decode_image((tmp_path / "photo.heic").read_bytes()), INK) < 1


def mutate_bytes(content, rng):
    damaged = bytearray(content)
    for _ in range(rng.choice([1, 2, 8])):
        # Headers and directories, where damage does the most, lie at the two ends.
        start = rng.choice([rng.randrange(200), -rng.randrange(1, 200), rng.randrange(len(damaged))])
        length = rng.choice([1, 1, 2, 4])
        damaged[start : start + length] = rng.choice([rng.randbytes(length), b"\xff" * length, bytes(length), b""])
    return bytes(damaged)


@pytest.mark.parametrize("name", [*FILES, "fax"])
@pytest.mark.filterwarnings("ignore::UserWarning", "ignore::PIL.Image.DecompressionBombWarning")
def test_mutated_file_decodes_or_raises_invalid_image(name):
    rng = random.Random(name)
    for _ in range(60):
        try:
            pixels = decode_image(mutate_bytes(FILES.get(name, FAX), rng))
        except InvalidImageError as error:
            assert error.detail.endswith(".")
        else:
            assert pixels.dtype == np.uint8 and pixels.shape[2:] in ((), (3,))
            assert 0 < pixels.shape[0] * pixels.shape[1] <= MAX_DECODED_PIXELS
