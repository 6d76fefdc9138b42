"""Images to upload, and their encoding as multipart forms."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from inkproof.client.connection import drop_none
from inkproof.sources import ImageInput, Picture, read_source


class Pair(NamedTuple):
    """One verification of a batch."""

    user_id: str
    picture: ImageInput
    reference: str | None = None
    operating_point: str | None = None
    idempotency_key: str | None = None


class Upload(NamedTuple):
    """An image in memory, which a retry can send again even if its source was a pipe."""

    name: str
    content: bytes
    region: str | None
    page: int | None


def read_uploads(images: Sequence[ImageInput]) -> list[Upload]:
    return [
        Upload(
            *read_source(image.source, f"picture-{position}"),
            region=None if image.region is None else ",".join(map(str, image.region)),
            page=image.page,
        )
        for position, image in enumerate((item if isinstance(item, Picture) else Picture(item) for item in images), 1)
    ]


def build_form(file_field: str, uploads: Sequence[Upload], prefix: str = "", **fields: object) -> dict[str, Any]:
    """Return the `data` and `files` of a request. `prefix` is prepended to the field names `region` and `page`."""
    fields[f"{prefix}region"] = build_repeated_field([upload.region for upload in uploads])
    fields[f"{prefix}page"] = build_repeated_field([upload.page for upload in uploads])
    return {"data": drop_none(**fields), "files": [(file_field, (upload.name, upload.content)) for upload in uploads]}


def build_image_form(image: ImageInput, **fields: object) -> dict[str, Any]:
    return build_form("image", read_uploads([image]), "", **fields)


def build_repeated_field(values: Sequence[object]) -> list[object] | None:
    """Return one form value per image, empty in place of None; or None if no image has a value."""
    if all(value is None for value in values):
        return None
    return ["" if value is None else value for value in values]
