"""Detection of file formats by content, and unwrapping of `data:` URLs and CMS envelopes."""

import base64
import binascii
import re
from urllib.parse import unquote_to_bytes

from inkproof.imaging.errors import UnsupportedFormatError

IMAGE_EXTENSIONS = frozenset(
    {
        ".avif",
        ".bmp",
        ".gif",
        ".heic",
        ".heif",
        ".jfif",
        ".jpeg",
        ".jpg",
        ".p7m",
        ".pdf",
        ".png",
        ".tif",
        ".tiff",
        ".webp",
    }
)

# Keyed by Pillow's format names. No other Pillow decoder receives an upload.
_MAGIC_BYTES = {
    "PNG": rb"\x89PNG\r\n\x1a\n",
    "JPEG": rb"\xff\xd8\xff",
    "TIFF": rb"II[*+]\0|MM\0[*+]",
    "WEBP": rb"RIFF....WEBP",
    "GIF": rb"GIF8[79]a",
    "BMP": rb"BM.{13}\0\0\0",
    "AVIF": rb"....ftyp(....){0,8}avi[fs]",
    "HEIF": rb"....ftyp(hei[cxms]|hev[cx]|mif1|msf1)",
}
_PKCS7_OID = rb"\x06\x09\x2a\x86\x48\x86\xf7\x0d\x01\x07"  # one more byte gives the content type
_UNSUPPORTED_FORMAT_MESSAGES = {
    rb"\Z": "The file is empty",
    rb".{0,1000}<svg": "The file is SVG, which is not supported. Have the pad or program export it as PNG",
    rb"\s*(iVBORw0KGgo|/9j/|JVBERi0|SUkqA|TU0AK|MIAGCSqG|-----BEGIN PKCS7)": "The file is Base64 text. Decode it first",
    rb"PK\x03\x04": "The file is an Office document or a ZIP archive. Export it as PDF, or unpack it",
    rb"\xd0\xcf\x11\xe0": "The file is an Office document or an Outlook message. Export it as PDF",
    rb"\0\0\0\x0cjP|\xff\x4f\xff\x51": "The file is JPEG 2000, which is not supported",
    rb"\s*<(!doctype )?html": "The file is a web page, possibly from a failed download",
    rb"\x30.{1,5}" + _PKCS7_OID: "The file is a CMS envelope (.p7m, .p7s) that is encrypted or holds no document",
    rb"": "The file is not an image in a supported format",
}

_DATA_URL = re.compile(rb"""(?:\xef\xbb\xbf)?\s*["']?data:([^,]{0,200}),""", re.IGNORECASE)
# RFC 5652: signedData, its version and digest algorithms, then the type `data` and the [0] tag of its content.
_CMS_SIGNED_CONTENT = re.compile(
    rb"\x30.{1,5}" + _PKCS7_OID + rb"\x02.{0,300}?" + _PKCS7_OID + rb"\x01(?=\xa0)", re.DOTALL
)
_PRIMITIVE_OCTET_STRING, _CONSTRUCTED_OCTET_STRING = 0x04, 0x24
_MAX_CMS_DEPTH = 4  # each further signer may wrap the envelope again
_MAX_CMS_SEGMENTS = 100_000


def detect_raster_format(content: bytes) -> str | None:
    """Return Pillow's name for the format of `content`, or None if it is not a supported raster format."""
    return next((name for name, pattern in _MAGIC_BYTES.items() if re.match(pattern, content, re.DOTALL)), None)


def is_pdf(content: bytes) -> bool:
    return b"%PDF-" in content[:1024]  # PDF readers allow a preamble


def create_unsupported_format_error(content: bytes) -> UnsupportedFormatError:
    """Return an error that names the format of `content`, if it is a known one."""
    messages = _UNSUPPORTED_FORMAT_MESSAGES.items()
    message = next(message for pattern, message in messages if re.match(pattern, content, re.DOTALL | re.IGNORECASE))
    return UnsupportedFormatError("not_a_picture", f"{message}. Send PNG, JPEG, TIFF, WebP, AVIF, BMP, GIF or PDF.")


def unwrap_content(content: bytes) -> bytes:
    """Return the file inside a `data:` URL or signed CMS envelopes, or else `content`. No CMS signature is checked."""
    if match := _DATA_URL.match(content):
        content = _decode_data_url(match[1], content[match.end() :])
    depth = 0
    while match := _CMS_SIGNED_CONTENT.match(content):
        depth += 1
        if depth > _MAX_CMS_DEPTH:
            raise UnsupportedFormatError(
                "not_a_picture", f"The .p7m file has more than {_MAX_CMS_DEPTH} envelopes. Send the document inside."
            )
        content = _join_cms_segments(content, match.end())
    return content


def _decode_data_url(media_type: bytes, payload: bytes) -> bytes:
    if not media_type.lower().endswith(b"base64"):
        return unquote_to_bytes(payload[:4096])  # text, of which only the format is needed, for the error
    try:
        return base64.b64decode(payload.strip().replace(b" ", b"+"))  # an unencoded form turns plus signs into spaces
    except binascii.Error:
        raise UnsupportedFormatError(
            "damaged_picture", "The data: URL is damaged or truncated. Send all of it."
        ) from None


def _join_cms_segments(envelope: bytes, offset: int) -> bytes:
    """Return the OCTET STRING in the [0] element at `offset`. A streaming signer splits it into segments."""
    segments: list[bytes] = []
    offset, _ = _parse_ber_header(envelope, offset)
    for _ in range(_MAX_CMS_SEGMENTS):
        if offset >= len(envelope):  # the signer infos must follow
            break
        tag = envelope[offset]
        if tag not in (_PRIMITIVE_OCTET_STRING, _CONSTRUCTED_OCTET_STRING):
            return b"".join(segments)
        offset, length = _parse_ber_header(envelope, offset)
        if tag == _PRIMITIVE_OCTET_STRING:
            segments.append(envelope[offset : offset + length])
            offset += length
    raise UnsupportedFormatError("damaged_picture", "The .p7m file is damaged or truncated. Send the document inside.")


def _parse_ber_header(content: bytes, offset: int) -> tuple[int, int]:
    """Return the offset and length of the value of the element at `offset`. An indefinite length is returned as 0."""
    length = int.from_bytes(content[offset + 1 : offset + 2])
    if length < 0x80:
        return offset + 2, length
    value_offset = offset + 2 + length - 0x80
    return value_offset, int.from_bytes(content[offset + 2 : value_offset])
