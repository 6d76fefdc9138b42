"""Decodes the pages of a raster file with Pillow, each once and at no more than the required resolution."""

import io
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache, cached_property, partial
from itertools import islice
from weakref import WeakSet

import cv2
import numpy as np
from PIL import Image, ImageOps, ImageSequence, TiffImagePlugin
from PIL.ExifTags import Base as Tag
from PIL.TiffImagePlugin import TiffImageFile

from inkproof.arrays import Pixels
from inkproof.imaging.errors import ImageTooLargeError, InvalidImageError, UnsupportedFormatError
from inkproof.imaging.io.limits import MAX_IMAGE_PIXELS, MAX_TIFF_PAGES, check_dimensions, create_pixel_limit_error
from inkproof.imaging.io.page import Page
from inkproof.imaging.io.raster_layout import Layout
from inkproof.imaging.region import Region

# Also for uncompressed files: Pillow's own reader misreads some layouts of 16-bit planes.
TiffImagePlugin.READ_LIBTIFF = True

_LARGE_IMAGE_PIXELS = 11_000_000  # more than a sheet of legal paper at 300 dpi
_MAX_JPEG_DRAFT_FACTOR = 8
_MAX_JPEG_SCANS = 200  # each scan of a progressive JPEG is a pass over the whole image; cameras write about ten
_PNG_SIGNATURE_BYTES = 8
_PNG_TEXT_CHUNKS = (b"tEXt", b"zTXt", b"iTXt")
_PNG_ORIENTATION_KEYS = (b"Raw profile type exif\0", b"XML:com.adobe.xmp\0")
_MAX_PNG_ORIENTATION_BYTES = 65_536
_WHITE_IS_ZERO, _BLACK_IS_ZERO = 0, 1

_large_image_lock = threading.RLock()
_large_image_pages: WeakSet[RasterPage] = WeakSet()


class RasterFile:
    def __init__(self, content: bytes, file_format: str) -> None:
        self.content = _strip_png_text(content) if file_format == "PNG" else content
        self.format = file_format
        with self.translate_errors():
            self._undecoded_images = [_open_image(self.content, file_format)]
            self._frames = _list_page_frames(self._undecoded_images[0], file_format)
        self.page_count = len(self._frames)
        self.is_animation = self.page_count > 1 and file_format != "TIFF"

    def open_page(self, number: int) -> Page:
        with self.translate_errors():
            return RasterPage(number, self, partial(self._open_frame, self._frames[number - 1]))

    @contextmanager
    def translate_errors(self) -> Iterator[None]:
        """Convert any exception of a decoder to an InvalidImageError."""
        try:
            yield
        except InvalidImageError:
            raise
        except Image.DecompressionBombError:
            raise create_pixel_limit_error() from None
        except Exception as error:  # Pillow's decoders report corruption through a dozen unrelated types
            raise UnsupportedFormatError(
                "damaged_picture",
                f"The {self.format} file is damaged, truncated or an unsupported variant. Save it as PNG or JPEG.",
            ) from error

    def _open_frame(self, frame: int) -> Image.Image:
        image = self._undecoded_images.pop() if self._undecoded_images else _open_image(self.content, self.format)
        # An animation's frame is composited over all previous ones, so their pixels count too.
        if image.format != "TIFF" and (frame + 1) * image.width * image.height > MAX_IMAGE_PIXELS:
            raise create_pixel_limit_error()
        image.seek(frame)
        check_dimensions(*image.size)
        return image


class RasterPage(Page):
    def __init__(self, number: int, file: RasterFile, open_frame: Callable[[], Image.Image]) -> None:
        super().__init__(number)
        self._file, self._open_frame = file, open_frame
        self._undecoded_images = [open_frame()]
        self._stored_size = self._undecoded_images[0].size
        self._is_progressive = bool(self._undecoded_images[0].info.get("progressive"))
        self._images_by_draft_factor: dict[int, Image.Image] = {}

    @property
    def size(self) -> tuple[int, int]:
        with self._file.translate_errors():
            return self._layout.get_upright_size(self._stored_size)

    def release_memory(self) -> None:
        self._images_by_draft_factor = {}

    def _render_region(self, region: Region, max_pixels: int) -> Pixels:
        with self._file.translate_errors():
            layout = self._layout
            with self._acquire_image(self._select_draft_factor(region, max_pixels)) as image:
                return layout.extract_region(image, region, max_pixels)

    @cached_property
    def _layout(self) -> Layout:
        if self._file.format != "PNG":
            return Layout.from_image(self._undecoded_images[0])
        with self._acquire_image(1) as image:  # a PNG may store its orientation after its pixels
            return Layout.from_image(image)

    def _select_draft_factor(self, region: Region, max_pixels: int) -> int:
        """Return the factor (1, 2, 4 or 8) by which the JPEG decoder reduces the image, reusing a finer result."""
        if self._file.format != "JPEG":
            return 1
        box = self._layout.to_stored_box(region, self._stored_size)
        reduction = self._layout.compute_reduction_factor(box, max_pixels)
        max_factor = min(1 << (reduction - 1).bit_length(), _MAX_JPEG_DRAFT_FACTOR)
        return max((factor for factor in self._images_by_draft_factor if factor <= max_factor), default=max_factor)

    @contextmanager
    def _acquire_image(self, draft_factor: int) -> Iterator[Image.Image]:
        """Yield the decoded image. A process holds one large image at a time, so this may evict another page's."""
        memory_factor = 1 if self._is_progressive else draft_factor  # a progressive JPEG is buffered at full size
        if self._stored_size[0] * self._stored_size[1] <= _LARGE_IMAGE_PIXELS * memory_factor**2:
            yield self._decode_image(draft_factor, is_large=False)
            return
        with _large_image_lock:
            for page in set(_large_image_pages) - {self}:
                page.release_memory()
            _large_image_pages.clear()
            _large_image_pages.add(self)
            yield self._decode_image(draft_factor, is_large=True)

    def _decode_image(self, draft_factor: int, is_large: bool) -> Image.Image:
        image = self._images_by_draft_factor.get(draft_factor)
        if image is None:
            image = self._undecoded_images.pop() if self._undecoded_images else self._open_frame()
            if draft_factor > 1:
                image.draft(None, (max(image.width // draft_factor, 1), max(image.height // draft_factor, 1)))
            if isinstance(image, TiffImageFile):
                image = _load_tiff(image, self._file.content)
            elif is_large and image.format == "WEBP" and not self._file.is_animation:
                image = _load_large_webp(image, self._file.content)
            image.load()
            self._images_by_draft_factor[draft_factor] = image
        return image


def _open_image(content: bytes, file_format: str) -> Image.Image:
    if file_format == "HEIF":
        _register_heic()
    image = Image.open(io.BytesIO(content), formats=[file_format])
    if file_format == "JPEG" and image.info.get("progressive") and content.count(b"\xff\xda") > _MAX_JPEG_SCANS:
        raise ValueError(f"The JPEG has more than {_MAX_JPEG_SCANS} scans.")
    return image


@cache
def _register_heic() -> None:
    try:
        from pillow_heif import register_heif_opener
    except ImportError:
        raise UnsupportedFormatError(
            "heic_not_installed",
            "The file is HEIC, which requires Inkproof's `heic` extra. "
            "Send it as JPEG, or ask the operator to install the extra.",
        ) from None
    register_heif_opener(thumbnails=False, depth_images=False, aux_images=False)


def _list_page_frames(image: Image.Image, file_format: str) -> Sequence[int]:
    """Return the indices of the frames that are pages, without thumbnails, previews and depth maps."""
    if file_format == "JPEG" or (file_format == "TIFF" and not getattr(image, "is_animated", False)):
        return [0]
    if file_format != "TIFF":
        check_dimensions(*image.size)
        return range(getattr(image, "n_frames", 1))
    frames = islice(ImageSequence.Iterator(image), MAX_TIFF_PAGES + 1)
    thumbnail_flags = [frame.getexif().get(Tag.NewSubfileType, 0) & 1 for frame in frames]
    if len(thumbnail_flags) > MAX_TIFF_PAGES:
        raise ImageTooLargeError(
            "too_many_pages", f"The file has more than {MAX_TIFF_PAGES} pages. Send the signed page alone."
        )
    return [index for index, is_thumbnail in enumerate(thumbnail_flags) if not is_thumbnail] or [0]


def _strip_png_text(content: bytes) -> bytes:
    """Remove text chunks: Pillow rejects long ones, and reads a key such as `dpi` as a property of the image."""
    parts, part_start, chunk_start = [], 0, _PNG_SIGNATURE_BYTES
    while chunk_start < len(content):
        length = int.from_bytes(content[chunk_start : chunk_start + 4])
        chunk_end = chunk_start + length + 12  # length, type, data, checksum
        has_exif = length < _MAX_PNG_ORIENTATION_BYTES and content.startswith(_PNG_ORIENTATION_KEYS, chunk_start + 8)
        if content.startswith(_PNG_TEXT_CHUNKS, chunk_start + 4) and not has_exif:
            parts.append(content[part_start:chunk_start])
            part_start = chunk_end
        chunk_start = chunk_end
    return b"".join([*parts, content[part_start:]])


def _load_large_webp(image: Image.Image, content: bytes) -> Image.Image:
    """Decode with OpenCV, which needs half the memory: Pillow holds four copies, nearly 1 GB at the pixel limit."""
    pixels = cv2.imdecode(np.frombuffer(content, np.uint8), cv2.IMREAD_UNCHANGED)
    if pixels is None:
        raise ValueError("OpenCV cannot decode the WebP.")
    channel_count = pixels.shape[2]
    return Image.frombytes("RGBA"[:channel_count], image.size, pixels.data, "raw", "BGRA"[:channel_count])


def _load_tiff(image: TiffImageFile, content: bytes) -> Image.Image:
    """Decode a TIFF, correcting the variants that Pillow misreads."""
    tags = image.tag_v2
    if _is_mislabeled_gray_jpeg(image):
        return _load_embedded_jpeg(image, content)
    image.load()
    if image.mode == "P" and max(tags[Tag.ColorMap]) < 256:  # many encoders fill the 16-bit palette with 8-bit levels
        image.putpalette(tags[Tag.ColorMap], "RGB;L")
    elif image.mode.startswith("I;16") and tags.get(Tag.PhotometricInterpretation) == _WHITE_IS_ZERO:
        levels = np.asarray(image)
        return Image.fromarray(_estimate_white_level(levels.max()) - levels)
    elif image.mode in ("RGB", "RGBA") and tags[Tag.BitsPerSample][0] == 16:
        white = _estimate_white_level(np.asarray(image.reduce(4))[..., :3].max())  # scanners store 12 or 14 bits in 16
        lookup_table = [min(level * 255 // white, 255) for level in range(256)]
        return image if white == 255 else image.point(lookup_table * 3 + list(range(256)) * (image.mode == "RGBA"))
    return image


def _estimate_white_level(max_level: int) -> int:
    return int(2 ** max(int(max_level).bit_length(), 1) - 1)


def _is_mislabeled_gray_jpeg(image: TiffImageFile) -> bool:
    tags = image.tag_v2
    if image.info["compression"] != "tiff_jpeg" or Tag.JpegIFOffset not in tags:
        return False
    samples_per_pixel = tags.get(Tag.SamplesPerPixel)
    is_labeled_gray = tags.get(Tag.PhotometricInterpretation) in (_WHITE_IS_ZERO, _BLACK_IS_ZERO)
    return is_labeled_gray if samples_per_pixel is None else samples_per_pixel == 1 and not is_labeled_gray


def _load_embedded_jpeg(image: TiffImageFile, content: bytes) -> Image.Image:
    jpeg = Image.open(io.BytesIO(content[image.tag_v2[Tag.JpegIFOffset] :]), formats=["JPEG"])
    check_dimensions(*jpeg.size)
    jpeg.getexif()[Tag.Orientation] = image.tag_v2.get(Tag.Orientation, 1)
    return ImageOps.exif_transpose(jpeg)
