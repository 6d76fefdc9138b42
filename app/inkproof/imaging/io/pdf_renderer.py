"""The child process of `pdf`: renders page regions with PDFium. A message is a line of JSON followed by raw bytes."""

import ctypes
import json
import math
import re
import signal
import sys
from contextlib import closing
from itertools import count, islice
from typing import Any

import pypdfium2 as pdfium
import pypdfium2.raw as raw

from inkproof.imaging.errors import InvalidImageError, UnsupportedFormatError
from inkproof.imaging.io.limits import PDF_MEMORY_BYTES, PDF_PAGE_TIMEOUT_SECONDS, check_dimensions
from inkproof.imaging.region import Region

type _Response = tuple[dict[str, Any], bytes]

_PIXELS_PER_POINT = 300 / 72
# PDFium does not report whether an image has a mask. An image's dictionary is never compressed or encrypted.
_MASKED_IMAGE = re.compile(rb"/S?Mask\s+\d+\s+\d+\s+R")
_MAX_INSPECTED_OBJECTS = 200
_MAX_PAGE_SIDE = 1_000_000  # pixels; PDFium counts them in 32 bits
_INSET = 0.01  # pixels; PDFium rounds an image's edges outward, and would blur a scan to make it one pixel larger

# PDFium reports a portfolio only through this process-wide callback, while it loads the document.
_unsupported_features: set[int] = set()
_feature_handler = raw.UNSUPPORT_INFO(version=1)
_feature_handler.FSDK_UnSupport_Handler = type(_feature_handler.FSDK_UnSupport_Handler)(
    lambda _, feature: _unsupported_features.add(feature)
)


class PdfRenderer:
    """One open document. Its last page stays loaded, with the images that PDFium has decoded."""

    def __init__(self, content: bytes) -> None:
        _unsupported_features.clear()
        self._document = pdfium.PdfDocument(content)
        if raw.FPDF_UNSP_DOC_PORTABLECOLLECTION in _unsupported_features:
            # Viewers show either the cover page or an embedded file, so no page stands for the document.
            self._document.close()
            raise UnsupportedFormatError(
                "not_a_picture", "The file is a PDF portfolio. Extract the signed document from it, and send that."
            )
        # Not `init_forms`, which skips a page that was extracted from its form and has only its fields.
        self._form_settings = raw.FPDF_FORMFILLINFO(version=2)
        self._form = raw.FPDFDOC_InitFormFillEnvironment(self._document, self._form_settings)
        self._has_masks = _MASKED_IMAGE.search(content) is not None
        self._page: pdfium.PdfPage | None = None
        self._page_number, self._scale = 0, 0.0

    def close(self) -> None:
        self._close_page()
        raw.FPDFDOC_ExitFormFillEnvironment(self._form)
        self._document.close()

    def count_pages(self) -> _Response:
        return {"page_count": len(self._document)}, b""

    def get_page_size(self, number: int) -> _Response:
        width, height = _compute_pixel_size(self._load_page(number), self._scale)
        return {"width": width, "height": height}, b""

    def render_region(self, number: int, bbox: list[float], max_pixels: int) -> _Response:
        """Render only `bbox`, as RGB bytes, reduced by the smallest integer factor that fits `max_pixels`."""
        page = self._load_page(number)
        for factor in count(1):
            page_width, page_height = _compute_pixel_size(page, self._scale / factor)
            left, top, right, bottom = Region(*bbox).to_pixel_box(page_width, page_height)
            width, height = right - left, bottom - top
            if width * height <= max_pixels:
                break
        scale_x, scale_y = (page_width - 2 * _INSET) / page.get_width(), (page_height - 2 * _INSET) / page.get_height()
        matrix = raw.FS_MATRIX(scale_x, 0, 0, scale_y, _INSET - left, _INSET - top)
        with closing(pdfium.PdfBitmap.new_native(width, height, raw.FPDFBitmap_BGR, rev_byteorder=True)) as bitmap:
            bitmap.fill_rect((255, 255, 255, 255), 0, 0, width, height)
            flags = raw.FPDF_ANNOT | raw.FPDF_REVERSE_BYTE_ORDER
            raw.FPDF_RenderPageBitmapWithMatrix(bitmap, page, matrix, raw.FS_RECTF(0, 0, width, height), flags)
            raw.FPDF_FFLDraw(self._form, bitmap, page, -left, -top, page_width, page_height, 0, flags)
            return {"width": width, "height": height}, bytes(bitmap.buffer)

    def _load_page(self, number: int) -> pdfium.PdfPage:
        if number != self._page_number:
            self._close_page()
            page = self._document[number - 1]
            self._scale = min(_compute_native_scale(page, self._has_masks), _MAX_PAGE_SIDE / max(page.get_size()))
            _preserve_appearances(page)
            raw.FORM_OnAfterLoadPage(page, self._form)
            self._page_number, self._page = number, page
        return self._page

    def _close_page(self) -> None:
        if self._page is not None:
            raw.FORM_OnBeforeClosePage(self._page, self._form)
            self._page.close()
        self._page_number, self._page = 0, None


def _compute_pixel_size(page: pdfium.PdfPage, scale: float) -> tuple[int, int]:
    width, height = (max(round(side * scale), 1) for side in page.get_size())
    return width, height


def _preserve_appearances(page: pdfium.PdfPage) -> None:
    """Convert widgets with an appearance stream to stamps. Under `NeedAppearances`, PDFium would redraw them empty."""
    stamp = ctypes.cast(ctypes.create_string_buffer("Stamp\0".encode("utf-16-le")), raw.FPDF_WIDESTRING)
    for index in range(raw.FPDFPage_GetAnnotCount(page)):
        annotation = raw.FPDFPage_GetAnnot(page, index)
        if raw.FPDFAnnot_GetSubtype(annotation) == raw.FPDF_ANNOT_WIDGET and raw.FPDFAnnot_HasKey(annotation, b"AP"):
            raw.FPDFAnnot_SetStringValue(annotation, b"Subtype", stamp)
        raw.FPDFPage_CloseAnnot(annotation)


def _compute_native_scale(page: pdfium.PdfPage, has_masks: bool) -> float:
    """Return pixels per point: that of a full-page scan, which avoids resampling, or 300 dpi for vector content."""
    scan_scale, has_overlay = 0.0, raw.FPDFPage_GetAnnotCount(page) > 0
    for page_object in islice(page.get_objects(max_depth=1), _MAX_INSPECTED_OBJECTS):
        if page_object.type == raw.FPDF_PAGEOBJ_IMAGE:
            width, height = page_object.get_px_size()
            check_dimensions(width, height)
            matrix = page_object.get_matrix()
            width_points, height_points = math.hypot(matrix.a, matrix.b), math.hypot(matrix.c, matrix.d)
            if width_points * height_points > 0.5 * math.prod(page.get_size()):
                scan_scale = max(scan_scale, width / width_points, height / height_points)
                continue
        has_overlay |= page_object.type != raw.FPDF_PAGEOBJ_TEXT  # text over a scan is its hidden OCR layer
    if has_overlay or has_masks:  # an MRC scan stores strokes in a mask with a higher resolution than its color layers
        return max(scan_scale, _PIXELS_PER_POINT)
    return scan_scale or _PIXELS_PER_POINT


class _RequestHandler:
    def __init__(self) -> None:
        self._renderer: PdfRenderer | None = None

    def handle_request(self, request: dict[str, Any], content: bytes) -> _Response:
        """Call the renderer's method. A request with empty `content` refers to the last file."""
        try:
            if content:
                if self._renderer:
                    self._renderer.close()
                self._renderer = None
                self._renderer = PdfRenderer(content)
            response: _Response = getattr(self._renderer, request["method"])(**request["arguments"])
            return response
        except pdfium.PdfiumError as error:
            if error.err_code == raw.FPDF_ERR_PASSWORD:
                raise UnsupportedFormatError(
                    "pdf_locked", "The PDF needs a password. Send a copy without one."
                ) from None
            raise UnsupportedFormatError(
                "damaged_picture", "The PDF is damaged or truncated. Export or scan it again."
            ) from None


def _set_resource_limits() -> None:
    if sys.platform == "linux":
        import resource

        resource.setrlimit(resource.RLIMIT_AS, (PDF_MEMORY_BYTES, PDF_MEMORY_BYTES))
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))  # a core dump would write the upload to disk


def _set_alarm(seconds: int) -> None:
    """Terminate this process after `seconds`, in case the parent has died and cannot. 0 cancels the alarm."""
    if sys.platform != "win32":
        signal.alarm(seconds)


def _serve_requests() -> None:
    handler = _RequestHandler()
    for line in sys.stdin.buffer:
        request = json.loads(line)
        _set_alarm(2 * PDF_PAGE_TIMEOUT_SECONDS)
        try:
            header, body = handler.handle_request(request, sys.stdin.buffer.read(request["bytes"]))
        except InvalidImageError as error:
            header, body = {"error": type(error).__name__, "code": error.code, "detail": error.detail}, b""
        _set_alarm(0)
        sys.stdout.buffer.writelines([json.dumps(header | {"bytes": len(body)}).encode(), b"\n", body])
        sys.stdout.buffer.flush()


if __name__ == "__main__":
    _set_resource_limits()
    raw.FSDK_SetUnSpObjProcessHandler(_feature_handler)
    _serve_requests()
