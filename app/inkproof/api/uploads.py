"""Admission control, and request bodies that are read into memory, never to disk, within size limits."""

import asyncio
from collections.abc import AsyncGenerator, AsyncIterator, Callable, Collection
from contextlib import asynccontextmanager
from typing import Any

from fastapi import Request
from python_multipart.multipart import parse_options_header
from starlette.datastructures import FormData, Headers
from starlette.formparsers import MultiPartException, MultiPartParser
from starlette.requests import ClientDisconnect

from inkproof.api.errors import HttpError
from inkproof.exceptions import InvalidInputError
from inkproof.imaging.errors import ImageTooLargeError
from inkproof.imaging.io.limits import check_file_size
from inkproof.inference.documents import Document, number_documents, prefix_errors

MAX_REQUEST_BYTES = 100 * 2**20
UPLOAD_BUDGET_BYTES = 130 * 2**20  # the largest request, and the largest image beside it
MAX_UNRESERVED_BYTES = 256 * 2**10  # the request count bounds smaller ones, which must not wait for large ones
ADMISSION_TIMEOUT_SECONDS = 30


class AdmissionController:
    """Bounds the concurrent requests and their upload bytes. Runs on the event loop; a waiting upload is not read."""

    def __init__(self, max_requests: int) -> None:
        self.request_count = 0
        self._max_requests = max_requests
        self._free_bytes = UPLOAD_BUDGET_BYTES
        self._freed = asyncio.Event()

    @asynccontextmanager
    async def admit(self, size: int) -> AsyncIterator[Callable[[int], None]]:
        """Reserve `size` bytes. Call the yielded function with the actual size once it is known."""
        reserved_bytes = 0

        def shrink_reservation(required_bytes: int) -> None:
            nonlocal reserved_bytes
            if required_bytes < reserved_bytes:
                self._free_bytes += reserved_bytes - required_bytes
                reserved_bytes = required_bytes
                self._freed.set()

        if self.request_count >= self._max_requests:
            raise _create_busy_error()
        self.request_count += 1
        try:
            if size > MAX_UNRESERVED_BYTES:
                await self._reserve_bytes(size)
                reserved_bytes = size
            yield shrink_reservation
        finally:
            shrink_reservation(0)
            self.request_count -= 1

    async def _reserve_bytes(self, size: int) -> None:
        try:
            async with asyncio.timeout(ADMISSION_TIMEOUT_SECONDS):
                while size > self._free_bytes:
                    self._freed.clear()
                    await self._freed.wait()
        except TimeoutError:
            raise _create_busy_error() from None
        self._free_bytes -= size


def _create_busy_error() -> HttpError:
    return HttpError(503, "busy", "The service has more calls than it can queue. Try again after Retry-After seconds.")


MAX_JSON_BYTES = 64 * 2**10
STALL_TIMEOUT_SECONDS = 30


class _MemoryParser(MultiPartParser):
    spool_max_size = 2 * MAX_REQUEST_BYTES

    def __init__(self, headers: Headers, stream: AsyncGenerator[bytes], limit_files: bool) -> None:
        super().__init__(headers, stream)
        self.limit_files = limit_files
        self.complete = False
        self.part_size = 0
        self.part_headers = [b""]  # their values

    def on_part_begin(self) -> None:
        super().on_part_begin()
        self.part_size, self.part_headers = 0, [b""]

    def on_header_value(self, data: bytes, start: int, end: int) -> None:
        super().on_header_value(data, start, end)
        self.part_headers[-1] += data[start:end]

    def on_header_end(self) -> None:
        super().on_header_end()
        self.part_headers.append(b"")

    def on_part_data(self, data: bytes, start: int, end: int) -> None:
        super().on_part_data(data, start, end)  # refuses a long text field, so only files come near the limit
        self.part_size += end - start
        try:
            if self.limit_files:
                check_file_size(self.part_size)
        except ImageTooLargeError:
            with prefix_errors(self.get_part_label()):
                raise

    def on_end(self) -> None:
        self.complete = True

    def get_part_label(self) -> str:
        options = {name: text for value in self.part_headers for name, text in parse_options_header(value)[1].items()}
        field, name = (options.get(key, b"").decode(errors="replace") for key in (b"name", b"filename"))
        previous_names = [file.filename for key, file in self.items if key == field and not isinstance(file, str)]
        return number_documents(
            [Document(truncate_file_name(previous_name), b"") for previous_name in [*previous_names, name]]
        )[-1].label


class BoundedRequest(Request):
    """A request whose body is read under these limits before FastAPI sees it."""

    limit = MAX_JSON_BYTES
    size = 0
    fields = FormData()

    def set_size_limit(self, limit: int) -> int:
        """Set the limit, and return the maximum size of the body."""
        self.limit = limit
        declared_size = int(self.headers.get("content-length", limit))
        self._check_size(declared_size)
        return declared_size

    async def stream(self) -> AsyncGenerator[bytes]:
        chunks = super().stream()
        try:
            while True:
                async with asyncio.timeout(STALL_TIMEOUT_SECONDS):
                    chunk = await anext(chunks, None)
                if chunk is None:
                    return
                self.size += len(chunk)
                self._check_size(self.size)
                yield chunk
        except TimeoutError, ClientDisconnect:
            raise HttpError(408, "upload_stalled", "The upload stopped before its end. Send it again.") from None

    async def read_form(self, single_fields: Collection[str], limit_files: bool) -> None:
        if not self.headers.get("content-type", "").lower().startswith("multipart/form-data"):
            raise InvalidInputError(
                "invalid_field", "Send the fields and images as multipart/form-data, as `curl -F` does."
            )
        parser = _MemoryParser(self.headers, self.stream(), limit_files)
        try:
            self.fields = await parser.parse()
        except MultiPartException as error:
            raise HttpError(400, "bad_request", f"The form cannot be parsed: {error.message}") from None
        if not parser.complete:
            raise HttpError(400, "bad_request", "The form ends before its last boundary. Send it again.")
        for name in single_fields:
            if len(self.fields.getlist(name)) > 1:
                raise InvalidInputError("invalid_field", f"{name}: This call takes the field once.")

    async def form(self, **_limits: Any) -> FormData:  # type: ignore[override]
        return self.fields

    async def close(self) -> None:
        await self.fields.close()

    def _check_size(self, size: int) -> None:
        if size > self.limit:
            limit_text = f"{self.limit // 2**20} MB" if self.limit >= 2**20 else f"{self.limit // 2**10} KB"
            raise HttpError(
                413, "request_too_large", f"The request is larger than {limit_text}. Send less in one call."
            )


def truncate_file_name(name: str | None) -> str:
    return (name or "(unnamed file)")[-200:]
