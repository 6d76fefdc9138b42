import io

import numpy as np
import pytest
from PIL import Image

from inkproof.imaging.io.jpeg import encode_jpeg

NOISE = np.random.default_rng(0).integers(256, size=(200, 400, 3), dtype=np.uint8)


def test_encode_jpeg_lowers_quality_before_resolution():
    low_quality = encode_jpeg(NOISE, qualities=[50])
    assert encode_jpeg(NOISE, qualities=[92, 50], max_bytes=len(low_quality)) == low_quality


def test_encode_jpeg_reduces_resolution_and_keeps_comment():
    content = encode_jpeg(NOISE, max_bytes=10_000, comment=b"note")
    image = Image.open(io.BytesIO(content))
    assert 5_000 < len(content) <= 10_000
    assert image.width / image.height == pytest.approx(2, abs=0.05)
    assert image.info["comment"] == b"note"


@pytest.mark.parametrize(("max_side", "expected_size"), [(100, (100, 50)), (1000, (400, 200))])
def test_encode_jpeg_applies_max_side(max_side, expected_size):
    assert Image.open(io.BytesIO(encode_jpeg(NOISE, max_side=max_side))).size == expected_size


def test_encode_jpeg_rejects_unreachable_limit():
    with pytest.raises(ValueError, match="max_bytes=10"):
        encode_jpeg(NOISE, max_bytes=10)
