"""Resource limits for one file. docs/files.md states these values."""

from inkproof.imaging.errors import ImageTooLargeError

MAX_FILE_BYTES = 25 * 1024 * 1024
MAX_IMAGE_PIXELS = 60_000_000
MAX_IMAGE_SIDE = 65_535
MAX_TIFF_PAGES = 500
MAX_PAGES_READ = 100
MAX_DECODED_PIXELS = 1_500_000

PDF_PAGE_TIMEOUT_SECONDS = 10
PDF_FILE_TIMEOUT_SECONDS = 60
PDF_MEMORY_BYTES = 512 * 1024 * 1024


def check_file_size(byte_count: int) -> None:
    if byte_count > MAX_FILE_BYTES:
        raise ImageTooLargeError(
            "picture_too_large",
            f"The file is larger than {MAX_FILE_BYTES // 2**20} MB. Crop it to the signature, or save it as JPEG.",
        )


def check_dimensions(width: int, height: int) -> None:
    if width * height > MAX_IMAGE_PIXELS or max(width, height) > MAX_IMAGE_SIDE:
        raise create_pixel_limit_error()


def create_pixel_limit_error() -> ImageTooLargeError:
    return ImageTooLargeError(
        "picture_too_large",
        f"The image has more than {MAX_IMAGE_PIXELS // 10**6} megapixels, or more than {MAX_IMAGE_SIDE:,} "
        "pixels on a side. Crop it to the signature, or scan at 300 dpi.",
    )
