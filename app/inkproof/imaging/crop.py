"""The crop of a page around one signature, which is the image that is stored of a sample."""

import re
from dataclasses import astuple, dataclass

import numpy as np

from inkproof.arrays import Pixels
from inkproof.imaging.geometry import Orientation
from inkproof.imaging.io.document import decode_image
from inkproof.imaging.io.jpeg import encode_jpeg
from inkproof.imaging.region import Region

CROP_MARGIN = 0.2  # around the detected box, as a fraction of the root of its area
MAX_CROP_BYTES = 60_000
_CROP_QUALITIES = (92, 75, 50)
_BOX_COMMENT_PREFIX = b"signature at "  # persisted in stored JPEGs
_HEADER_BYTES = 200


@dataclass(frozen=True)
class SignatureCrop:
    """Unsegmented, so that a later model can extract features from it again."""

    image: Pixels
    box: Region  # of the signature, in `image`

    @staticmethod
    def from_box(image: Pixels, box: Region) -> SignatureCrop:
        crop_region, local_box = add_margin(box, image.shape)
        left, top, right, bottom = crop_region.to_pixel_box(*image.shape[1::-1])
        return SignatureCrop(image[top:bottom, left:right].copy(), local_box)

    def apply_orientation(self, orientation: Orientation) -> SignatureCrop:
        return SignatureCrop(orientation.transform_image(self.image), orientation.transform_region(self.box))

    def to_jpeg(self) -> bytes:
        """Encode in at most MAX_CROP_BYTES. A comment holds `box`, as an adjacent signature may be in the margin."""
        comment = _BOX_COMMENT_PREFIX + ",".join(str(edge) for edge in astuple(self.box)).encode() + b";"
        return encode_jpeg(self.image, qualities=_CROP_QUALITIES, max_bytes=MAX_CROP_BYTES, comment=comment)

    @staticmethod
    def from_jpeg(jpeg: bytes) -> SignatureCrop | None:
        """Decode the output of `to_jpeg`. Return None for an image without the comment."""
        match = re.search(_BOX_COMMENT_PREFIX + rb"([\d.,e-]+);", jpeg[:_HEADER_BYTES])
        return SignatureCrop(decode_image(jpeg), Region.parse(match[1].decode())) if match else None


def add_margin(box: Region, shape: tuple[int, ...]) -> tuple[Region, Region]:
    """Return `box` with CROP_MARGIN, clipped to an image of `shape`, and `box` in fractions of that region."""
    bbox, size = np.array(astuple(box)), np.array(shape[1::-1])
    margin = CROP_MARGIN * np.sqrt(((bbox[2:] - bbox[:2]) * size).prod()) / size
    start, end = (bbox[:2] - margin).clip(0), (bbox[2:] + margin).clip(max=1)
    crop_region = Region(*start.tolist(), *end.tolist())
    return crop_region, crop_region.to_local_frame(box)
