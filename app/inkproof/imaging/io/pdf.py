"""Renders PDFs in child processes, so that a malicious file cannot hang or crash the caller."""

import atexit
import json
import os
import subprocess
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import astuple
from functools import cached_property
from typing import Any

import numpy as np

from inkproof.arrays import Pixels
from inkproof.imaging.errors import ImageTooLargeError, UnsupportedFormatError
from inkproof.imaging.io.limits import PDF_FILE_TIMEOUT_SECONDS, PDF_MEMORY_BYTES, PDF_PAGE_TIMEOUT_SECONDS
from inkproof.imaging.io.page import Page
from inkproof.imaging.region import Region

type _Response = tuple[dict[str, Any], bytes]

_ERROR_TYPES = {error_type.__name__: error_type for error_type in (UnsupportedFormatError, ImageTooLargeError)}
_MAX_HEADER_BYTES = 4096


class PdfFile:
    def __init__(
        self,
        content: bytes,
        page_timeout: float = PDF_PAGE_TIMEOUT_SECONDS,
        file_timeout: float = PDF_FILE_TIMEOUT_SECONDS,
    ) -> None:
        self._content, self._file_token = content, object()
        self._page_timeout, self._file_timeout, self._elapsed_seconds = page_timeout, file_timeout, 0.0
        self.page_count: int = self.call_renderer("count_pages")[0]["page_count"]

    def open_page(self, number: int) -> Page:
        return PdfPage(number, self)

    def call_renderer(self, method: str, **arguments: Any) -> _Response:
        """Call `method` of `pdf_renderer.PdfRenderer` in a child process, within the remaining time."""
        timeout = min(self._page_timeout, self._file_timeout - self._elapsed_seconds)
        with _acquire_process(self._file_token) as process:
            start_time = time.monotonic()
            try:
                request = {"method": method, "arguments": arguments}
                return process.send_request(self._file_token, self._content, request, timeout)
            except OSError, ValueError:  # a broken pipe or a truncated response
                process.close()
                raise ImageTooLargeError(
                    "pdf_too_complex",
                    f"The PDF could not be rendered within {self._page_timeout:g} seconds a page, "
                    f"{self._file_timeout:g} seconds in total and {PDF_MEMORY_BYTES // 2**20} MB. "
                    "Send the signed page as PNG or JPEG.",
                ) from None
            finally:
                self._elapsed_seconds += time.monotonic() - start_time


class PdfPage(Page):
    def __init__(self, number: int, file: PdfFile) -> None:
        super().__init__(number)
        self._file = file

    @cached_property
    def size(self) -> tuple[int, int]:
        header, _ = self._file.call_renderer("get_page_size", number=self.number)
        return header["width"], header["height"]

    def release_memory(self) -> None:
        """Do nothing: the child process frees a page when it loads another."""

    def _render_region(self, region: Region, max_pixels: int) -> Pixels:
        header, rgb = self._file.call_renderer(
            "render_region", number=self.number, bbox=astuple(region), max_pixels=max_pixels
        )
        return np.frombuffer(rgb, np.uint8).reshape(header["height"], header["width"], 3)


class _RendererProcess:
    """One `pdf_renderer` child, started on first use and after it has died. It keeps its last file open."""

    def __init__(self) -> None:
        self._child: subprocess.Popen[bytes] | None = None
        self.open_file_token: object = None

    def send_request(self, file_token: object, content: bytes, request: dict[str, Any], timeout: float) -> _Response:
        child = self._ensure_child()
        body = b"" if self.open_file_token is file_token else content
        self.open_file_token = None
        kill_timer = threading.Timer(timeout, child.kill)
        kill_timer.start()
        try:
            response = _exchange_messages(child, request, body)
        finally:
            kill_timer.cancel()
        self.open_file_token = file_token
        return response

    def close(self) -> None:
        if child := self._child:
            self._child = self.open_file_token = None
            with suppress(OSError), child:
                child.kill()

    def _ensure_child(self) -> subprocess.Popen[bytes]:
        if self._child is None or self._child.poll() is not None:
            self.close()
            self._child = subprocess.Popen(
                [sys.executable, "-P", "-m", "inkproof.imaging.io.pdf_renderer"],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                env={name: value for name, value in os.environ.items() if not name.startswith("INKPROOF_")},
                start_new_session=True,  # Ctrl-C must reach only the service, which drains its requests first
            )
        return self._child


def _exchange_messages(child: subprocess.Popen[bytes], request: dict[str, Any], request_body: bytes) -> _Response:
    assert child.stdin and child.stdout
    child.stdin.writelines([json.dumps(request | {"bytes": len(request_body)}).encode(), b"\n", request_body])
    child.stdin.flush()
    header = json.loads(child.stdout.readline(_MAX_HEADER_BYTES))
    if "error" in header:
        raise _ERROR_TYPES[header["error"]](header["code"], header["detail"])
    body = child.stdout.read(header["bytes"])
    if len(body) < header["bytes"]:
        raise ValueError(f"Expected a response of {header['bytes']} bytes, got {len(body)}.")
    return header, body


_idle_processes = [_RendererProcess(), _RendererProcess()]
_idle_condition = threading.Condition()
for _process in _idle_processes:
    atexit.register(_process.close)


@contextmanager
def _acquire_process(file_token: object) -> Iterator[_RendererProcess]:
    """Yield an idle process, preferably one with this file open. The second starts only under concurrent use."""
    with _idle_condition:
        _idle_condition.wait_for(lambda: _idle_processes)
        process = next((idle for idle in _idle_processes if idle.open_file_token is file_token), _idle_processes[-1])
        _idle_processes.remove(process)
    try:
        yield process
    finally:
        with _idle_condition:
            _idle_processes.append(process)
            _idle_condition.notify()
