"""Responses that are not JSON."""

from collections.abc import Iterator
from typing import Self

from fastapi import Response
from fastapi.responses import StreamingResponse


class Jpeg(Response):
    media_type = "image/jpeg"


class Png(Response):
    media_type = "image/png"


class CsvResponse(StreamingResponse):
    media_type = "text/csv"

    @classmethod
    def create_download(cls, chunks: Iterator[str], file_name: str) -> Self:
        return cls(chunks, headers={"Content-Disposition": f'attachment; filename="{file_name}"'})
