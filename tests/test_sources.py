import io
import os

import numpy as np
import pytest
from PIL import Image

from inkproof.sources import list_sources, read_source

PIXELS = np.random.default_rng(0).integers(0, 256, (12, 20), dtype=np.uint8)
PIXELS[0, 0] = 255


def decode_source(source):
    return np.asarray(Image.open(io.BytesIO(read_source(source).content)))


def test_read_source_returns_file_name_and_bytes(tmp_path):
    path = tmp_path / "card.png"
    path.write_bytes(b"content")
    with path.open("rb") as file:
        assert {read_source(source) for source in (path, str(path), file)} == {("card.png", b"content")}
    for source in (b"content", bytearray(b"content"), memoryview(b"content"), io.BytesIO(b"content")):
        assert read_source(source, "image-2") == ("image-2", b"content")
    assert read_source(path, max_bytes=3).content == b"cont"


def test_read_source_reads_seekable_file_from_start_and_restores_position():
    file = io.BytesIO()
    file.write(b"content")
    assert (read_source(file).content, file.tell()) == (b"content", 7)


def test_read_source_reads_pipe():
    read_descriptor, write_descriptor = os.pipe()
    os.write(write_descriptor, b"content")
    os.close(write_descriptor)
    with os.fdopen(read_descriptor, "rb", buffering=0) as pipe:
        assert read_source(pipe) == ("image", b"content")


@pytest.mark.parametrize(
    "source",
    [
        PIXELS,
        PIXELS[..., None],
        PIXELS / 255,
        PIXELS.astype(np.float32),
        PIXELS.astype(np.int64),
        PIXELS.astype(np.uint16) * 257,
        Image.fromarray(PIXELS),
        Image.fromarray((PIXELS / 255).astype(np.float32)),
        Image.fromarray(PIXELS.astype(np.int32)),
    ],
)
def test_read_source_preserves_gray_levels(source):
    assert np.array_equal(decode_source(source), PIXELS)


def test_read_source_preserves_alpha_and_converts_cmyk():
    rgba = np.dstack([PIXELS] * 4)
    assert np.array_equal(decode_source(rgba), rgba)
    assert np.array_equal(decode_source(Image.fromarray(PIXELS).convert("CMYK")), rgba[..., :3])


def test_read_source_applies_exif_orientation():
    exif, file = Image.Exif(), io.BytesIO()
    exif[0x0112] = 6
    Image.fromarray(PIXELS).save(file, "PNG", exif=exif)
    assert np.array_equal(decode_source(Image.open(file)), np.rot90(PIXELS, -1))


@pytest.mark.parametrize(
    ("source", "error_type", "message"),
    [
        (7, TypeError, "got int"),
        (io.StringIO("text"), TypeError, "mode 'rb'"),
        (np.zeros((3, 12, 20)), ValueError, r"shape \(3, 12, 20\)"),
        (np.zeros((0, 20)), ValueError, "shape"),
        (PIXELS - 1.0e3, ValueError, "pixel values"),
        (PIXELS * np.nan, ValueError, "pixel values"),
    ],
)
def test_read_source_rejects_invalid_input(source, error_type, message):
    with pytest.raises(error_type, match=message):
        read_source(source)


def test_list_sources_wraps_single_source():
    for source in ("card.png", b"content", io.BytesIO(b"a\nb"), PIXELS, np.dstack([PIXELS] * 3)):
        [listed_source] = list_sources(source)
        assert listed_source is source
    assert len(list_sources(np.stack([PIXELS] * 5))) == 5
    assert list_sources(name for name in ("a.png", "b.png")) == ["a.png", "b.png"]
