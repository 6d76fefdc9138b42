"""Opens an uploaded file as a sequence of pages. The format is detected from the content."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from inkproof.arrays import Pixels
from inkproof.imaging.errors import ImageTooLargeError, NoSignatureError
from inkproof.imaging.io.formats import create_unsupported_format_error, detect_raster_format, is_pdf, unwrap_content
from inkproof.imaging.io.limits import MAX_PAGES_READ, check_file_size
from inkproof.imaging.io.page import Page
from inkproof.imaging.io.pdf import PdfFile
from inkproof.imaging.io.raster import RasterFile
from inkproof.imaging.region import FULL_REGION, Region


@dataclass(frozen=True)
class PageSequence:
    """Yields the pages in `page_numbers`. Each is released when the next is opened, so memory use is constant."""

    page_count: int  # of the whole file
    page_numbers: Sequence[int]
    open_page: Callable[[int], Page]

    def __iter__(self) -> Iterator[Page]:
        page = None
        for number in self.page_numbers:
            if page:
                page.release_memory()
            page = self.open_page(number)
            yield page


def open_pages(content: bytes, page: int | None = None) -> PageSequence:
    """Select every page of the file, or only `page`. Invalid `content` raises InvalidImageError and nothing else."""
    file = _open_file(content)
    if page is not None or (isinstance(file, RasterFile) and file.is_animation):
        return PageSequence(file.page_count, [_validate_page_number(page, file.page_count)], file.open_page)
    if file.page_count > MAX_PAGES_READ:
        raise ImageTooLargeError(
            "too_many_pages",
            f"The file has {file.page_count} pages, and at most {MAX_PAGES_READ} are searched. "
            "Send `page` to select the signed one, or split the file.",
        )
    return PageSequence(file.page_count, range(1, file.page_count + 1), file.open_page)


def decode_image(content: bytes, region: Region | None = None, page: int | None = None) -> Pixels:
    """Return `region` of one page, as `Page.read_pixels` does. `page` is required if the file has several."""
    file = _open_file(content)
    return file.open_page(_validate_page_number(page, file.page_count)).read_pixels(region or FULL_REGION)


def _open_file(content: bytes) -> RasterFile | PdfFile:
    check_file_size(len(content))
    content = unwrap_content(content)
    if file_format := detect_raster_format(content):
        return RasterFile(content, file_format)
    if is_pdf(content):
        return PdfFile(content)
    raise create_unsupported_format_error(content)


def _validate_page_number(page: int | None, page_count: int) -> int:
    if page is None and page_count > 1:
        raise NoSignatureError(
            "page_required", f"The file has {page_count} pages. Send `page` to select the signed one."
        )
    if page is not None and not 1 <= page <= page_count:
        pages = "one page" if page_count == 1 else f"{page_count} pages"
        raise NoSignatureError("no_such_page", f"There is no page {page}: the file has {pages}, counted from 1.")
    return page or 1
