"""Conversion of paths, bytes, open files, PIL images and arrays to a file name and the encoded bytes."""

import io
import os
import sys
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol, cast, runtime_checkable

if TYPE_CHECKING:
    from PIL import Image


@runtime_checkable
class BinaryFile(Protocol):
    def read(self, size: int = -1, /) -> bytes: ...


class SupportsArray(Protocol):
    def __array__(self) -> Any: ...


type ImageSource = str | os.PathLike[str] | bytes | bytearray | memoryview | BinaryFile | Image.Image | SupportsArray

_PNG_MODES = ("1", "L", "LA", "P", "RGB", "RGBA", "I;16")


@dataclass(frozen=True)
class Picture:
    """An image with the area to search. `region` is left, top, right and bottom as fractions; `page` counts from 1."""

    source: ImageSource
    region: tuple[float, float, float, float] | None = None
    page: int | None = None


type ImageInput = Picture | ImageSource


class NamedContent(NamedTuple):
    name: str
    content: bytes


def read_source(source: ImageSource, default_name: str = "image", max_bytes: int | None = None) -> NamedContent:
    """Return the file name of `source`, or `default_name` if it has none, and its bytes.

    A file is read up to `max_bytes + 1` bytes, which lets the caller refuse it. A seekable open file is read from its
    start and keeps its position. A PIL image (its current frame) or an array is encoded without loss.
    """
    read_size = -1 if max_bytes is None else max_bytes + 1
    if isinstance(source, bytes | bytearray | memoryview):
        return NamedContent(default_name, bytes(source))
    if isinstance(source, str | os.PathLike):
        with Path(source).open("rb") as file:
            return NamedContent(_get_file_name(source, default_name), file.read(read_size))
    if _is_pil_image(source):
        name = _get_file_name(getattr(source, "filename", None), default_name)
        return NamedContent(name, _encode_image(cast("Image.Image", source)))
    if isinstance(source, BinaryFile):
        return NamedContent(_get_file_name(getattr(source, "name", None), default_name), _read_file(source, read_size))
    if hasattr(source, "__array__"):
        return NamedContent(default_name, _encode_image(_convert_array(source)))
    raise TypeError(
        f"Expected a path, bytes, an open binary file, a PIL image or an array, got {type(source).__name__}."
    )


def list_sources[Source](sources: Source | Iterable[Source]) -> list[Source]:
    """Return `sources` as a list. A string, bytes, an open file or a 2D or 3D pixel array counts as one source."""
    is_single = (
        not isinstance(sources, Iterable)
        or isinstance(sources, str | bytes | bytearray | memoryview | BinaryFile)
        or _is_image_shape(getattr(sources, "shape", ()))
    )
    return [cast("Source", sources)] if is_single else list(cast("Iterable[Source]", sources))


def _is_pil_image(source: object) -> bool:
    module = sys.modules.get("PIL.Image")  # an instance can only exist once the module is imported
    return module is not None and isinstance(source, module.Image)


def _is_image_shape(shape: tuple[int, ...]) -> bool:
    return len(shape) == 2 or (len(shape) == 3 and 1 <= shape[2] <= 4)


def _get_file_name(path: object, default_name: str) -> str:
    if not isinstance(path, str | os.PathLike):
        return default_name
    return os.fsencode(Path(path).name).decode(errors="replace") or default_name


def _read_file(file: BinaryFile, read_size: int) -> bytes:
    if isinstance(file.read(0), str):
        raise TypeError("Expected a binary file, got a text file. Open it with mode 'rb'.")
    stream = cast("io.BufferedIOBase", file)
    if not (hasattr(file, "seekable") and stream.seekable()):
        return _read_chunks(file, read_size)
    position = stream.tell()
    stream.seek(0)
    try:
        return _read_chunks(file, read_size)
    finally:
        stream.seek(position)


def _read_chunks(file: BinaryFile, read_size: int) -> bytes:
    """Read to the end, or to `read_size` bytes. One `read` of a pipe or a socket can return fewer."""
    content = bytearray()
    while chunk := file.read(2**20 if read_size < 0 else read_size - len(content)):
        content += chunk
    return bytes(content)


def _convert_array(source: object) -> Image.Image:
    import numpy as np
    from PIL import Image

    pixels = np.asarray(source)
    if not _is_image_shape(pixels.shape) or not pixels.size or pixels.dtype.kind not in "buif":
        raise ValueError(
            "Expected a numeric array of shape (height, width) or (height, width, 1 to 4 channels), "
            f"got shape {pixels.shape} and dtype {pixels.dtype}."
        )
    if pixels.ndim == 3 and pixels.shape[2] == 1:
        pixels = pixels[..., 0]
    if pixels.dtype == np.uint8:
        return Image.fromarray(pixels)
    min_value, max_value = float(pixels.min()), float(pixels.max())
    if not 0 <= min_value <= max_value <= 65535:
        raise ValueError(f"Expected pixel values from 0 to 65535, got {min_value:g} to {max_value:g}.")
    # White is the top of the bit depth in use. Interpolation lets floats overshoot 1 or 255 slightly.
    white_level = 1 if max_value < 2 else 255 if max_value < 300 else 2 ** int(max_value).bit_length() - 1
    scaled = np.rint(pixels.astype(np.float32) * (255 / white_level))
    return Image.fromarray(scaled.clip(max=255).astype(np.uint8))


def _encode_image(image: Image.Image) -> bytes:
    from PIL import ImageOps

    if image.mode == "F":
        image = _convert_array(image)
    image = ImageOps.exif_transpose(image)
    buffer = io.BytesIO()
    options = {"dpi": image.info["dpi"]} if "dpi" in image.info else {}
    if image.mode in _PNG_MODES:
        image.save(buffer, "PNG", compress_level=1, **options)
    elif image.mode.startswith("I"):
        image.convert("I").save(buffer, "TIFF", compression="tiff_adobe_deflate", **options)
    else:
        image.convert("RGBA" if image.has_transparency_data else "RGB").save(buffer, "PNG", compress_level=1, **options)
    return buffer.getvalue()
