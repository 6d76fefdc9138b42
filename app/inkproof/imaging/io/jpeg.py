"""JPEG encoding within a size limit."""

import io
from collections.abc import Sequence

from PIL import Image

from inkproof.arrays import Pixels

_DOWNSCALE_FACTOR = 0.8


def encode_jpeg(
    pixels: Pixels,
    *,
    qualities: Sequence[int] = (85,),
    max_bytes: int | None = None,
    max_side: int | None = None,
    comment: bytes = b"",
) -> bytes:
    """Encode `pixels`, (H, W) or (H, W, 3), at the first of `qualities` that fits `max_bytes`.

    The image is first reduced to `max_side`, and then by 20% a side for as long as no quality fits.
    """
    source = Image.fromarray(pixels)
    side = min(max(source.size), max_side or max(source.size))
    while side:
        width, height = (max(round(length * side / max(source.size)), 1) for length in source.size)
        image = source.resize((width, height), Image.Resampling.BICUBIC)
        for quality in qualities:
            file = io.BytesIO()
            image.save(file, "JPEG", quality=quality, comment=comment)
            if max_bytes is None or file.tell() <= max_bytes:
                return file.getvalue()
        side = int(side * _DOWNSCALE_FACTOR)
    raise ValueError(f"max_bytes={max_bytes} is less than the size of a JPEG of one pixel.")
