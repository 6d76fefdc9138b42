import base64
import io
from datetime import datetime
from functools import partial

import numpy as np
import pytest
import tifffile
from cryptography import x509
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.serialization import Encoding, pkcs7
from PIL import Image, PngImagePlugin

from inkproof.imaging.errors import UnsupportedFormatError
from inkproof.imaging.io.document import decode_image
from inkproof.imaging.io.formats import unwrap_content
from tests.imaging.files import build_tiff, compute_difference, draw_strokes, encode_image

INK = draw_strokes()
LEVELS = np.asarray(INK)
EIGHT_BITS = {256: INK.width, 257: INK.height, 258: 8, 259: 1, 278: INK.height}
BASE64 = base64.b64encode(encode_image(INK))


def encode_tiff(pixels, **options):
    file = io.BytesIO()
    tifffile.imwrite(file, pixels, **options)
    return file.getvalue()


@pytest.mark.parametrize("bits", [12, 16])
@pytest.mark.parametrize("byteorder", "<>")
@pytest.mark.parametrize("compression", [None, "zlib"])
@pytest.mark.parametrize("extrasamples", [[], ["unspecified"], ["assocalpha"]])
def test_tiff_with_16_bit_color_planes(bits, byteorder, compression, extrasamples):
    planes = np.stack([LEVELS, LEVELS // 2 + 127, LEVELS // 4 + 191, LEVELS * 0 + 255])[: 3 + len(extrasamples)]
    levels = planes.astype(np.uint16) << bits - 8
    levels[3:] = 65535
    options = {"byteorder": byteorder, "compression": compression, "extrasamples": extrasamples}
    pixels = decode_image(encode_tiff(levels, photometric="rgb", planarconfig="separate", rowsperstrip=17, **options))
    assert np.abs(pixels - planes[:3].transpose(1, 2, 0).astype(int)).max() <= 2 ** (16 - bits)


def test_tiff_with_16_bit_white_is_zero():
    assert compute_difference(decode_image(encode_tiff(~LEVELS * np.uint16(257), photometric="miniswhite")), INK) == 0


@pytest.mark.parametrize(("palette", "step"), [(range(256), 1), (range(0, 256, 5), 5), (range(0, 65536, 5 * 257), 5)])
def test_tiff_with_8_bit_or_short_palette(palette, step):
    content = build_tiff(EIGHT_BITS | {262: 3, 320: tuple(palette) * 3}, (LEVELS // step).tobytes())
    assert compute_difference(decode_image(content), INK) < 1


@pytest.mark.parametrize("color_tags", [{262: 1, 277: 1}, {262: 1}, {262: 6, 277: 1}, {262: 2, 277: 1}])
@pytest.mark.parametrize(("orientation", "angle"), [(1, 0), (6, -90)])
def test_tiff_with_gray_old_style_jpeg(color_tags, orientation, angle):
    jpeg = encode_image(INK, "JPEG", quality=95)
    tags = EIGHT_BITS | color_tags | {259: 6, 274: orientation, 512: 1, 513: 0, 514: len(jpeg)}
    tags[513] = len(build_tiff(tags, jpeg)) - len(jpeg)
    assert compute_difference(decode_image(build_tiff(tags, jpeg)), INK.rotate(angle, expand=True)) < 1


@pytest.mark.parametrize("key", ["dpi", "aspect", "resolution", "transparency", "exif", "interlace", "bbox", "Comment"])
@pytest.mark.parametrize("length", [1, 500_000])
def test_png_text_chunks_are_ignored(key, length):
    notes = PngImagePlugin.PngInfo()
    notes.add_text(key, "300" * length, zip=length > 1)
    assert np.array_equal(
        decode_image(encode_image(INK, pnginfo=notes, dpi=(200, 100))), decode_image(encode_image(INK, dpi=(200, 100)))
    )


@pytest.mark.parametrize(
    "text", [BASE64, BASE64 + b"\r\n", BASE64.replace(b"+", b" "), base64.encodebytes(encode_image(INK))], ids=len
)
@pytest.mark.parametrize("form", [b"data:image/png;base64,%s", b'"data:;base64,%s"'])
def test_data_url_is_decoded(form, text):
    assert compute_difference(decode_image(form % text), INK) == 0


@pytest.mark.parametrize(
    ("content", "name"),
    [
        (b'<?xml version="1.0"?>\n<svg xmlns="http://www.w3.org/2000/svg"/>', "SVG"),
        (b"data:image/svg+xml;base64," + base64.b64encode(b"<svg/>"), "SVG"),
        (b"data:image/svg+xml,%3Csvg/%3E", "SVG"),
        (b"data:,", "empty"),
        (b"data:image/png;base64," + BASE64[:101], "truncated"),
        (BASE64, "Base64"),
        (b"PK\x03\x04 a Word file", "Office"),
        (encode_image(Image.new("L", (8, 8)), "JPEG2000"), "JPEG 2000"),
        (b"<!DOCTYPE html><title>Sign in</title>", "web page"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_unsupported_format_is_named(content, name):
    with pytest.raises(UnsupportedFormatError, match=name):
        decode_image(content)


PKCS7_OID = bytes.fromhex("06092a864886f70d0107")


def encode_ber(tag, *values, is_indefinite=False):
    body = b"".join(values)
    if is_indefinite:
        return bytes([tag, 0x80]) + body + b"\0\0"
    return bytes([tag]) + (bytes([len(body)]) if len(body) < 0x80 else b"\x83" + len(body).to_bytes(3)) + body


def wrap_in_cms(content, segment_size=None, is_indefinite=False):
    """Return CMS SignedData with no signers. With `content=None` it is a detached signature."""
    encode = partial(encode_ber, is_indefinite=is_indefinite)
    if content is None:
        payload = b""
    elif segment_size:
        offsets = range(0, len(content), segment_size)
        payload = encode(0xA0, encode(0x24, *(encode_ber(0x04, content[i : i + segment_size]) for i in offsets)))
    else:
        payload = encode(0xA0, encode_ber(0x04, content))
    signed_data = encode(0x30, b"\x02\x01\x01\x31\0", encode(0x30, PKCS7_OID + b"\x01", payload), b"\x31\0")
    return encode(0x30, PKCS7_OID + b"\x02", encode(0xA0, signed_data))


@pytest.mark.parametrize("segment_size", [None, 100, 1000])
@pytest.mark.parametrize("is_indefinite", [False, True])
def test_cms_envelope_is_unwrapped(segment_size, is_indefinite):
    pdf = encode_image(INK, "PDF", resolution=300, quality=95)
    envelope = wrap_in_cms(pdf, segment_size, is_indefinite)
    assert compute_difference(decode_image(envelope), INK) < 1
    assert unwrap_content(wrap_in_cms(envelope, segment_size, is_indefinite)) == pdf


def test_cms_envelope_from_cryptography_is_unwrapped():
    builder = pkcs7.PKCS7SignatureBuilder().set_data(encode_image(INK)).add_signer(*create_signer(), hashes.SHA256())
    assert unwrap_content(builder.sign(Encoding.DER, [pkcs7.PKCS7Options.Binary])) == encode_image(INK)


def create_signer():
    key, name = ec.generate_private_key(ec.SECP256R1()), x509.Name.from_rfc4514_string("CN=test")
    builder = x509.CertificateBuilder(name, name, key.public_key(), 1, datetime(2020, 1, 1), datetime(2040, 1, 1))
    return builder.sign(key, hashes.SHA256()), key


def test_truncated_detached_and_nested_envelopes_are_named():
    envelope = nested = wrap_in_cms(encode_image(INK), 1000, is_indefinite=True)
    for _ in range(4):
        nested = wrap_in_cms(nested)
    cases = [
        (envelope[: len(envelope) // 2], "truncated"),
        (wrap_in_cms(None), "holds no document"),
        (nested, "more than 4"),
    ]
    for content, message in cases:
        with pytest.raises(UnsupportedFormatError, match=message):
            decode_image(content)
