"""Request fields and multipart forms."""

import io
import re
from collections.abc import Sequence
from decimal import Decimal
from typing import Annotated, ClassVar, get_origin
from urllib.parse import unquote

from fastapi import Depends, Header, Query, UploadFile
from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    StringConstraints,
    TypeAdapter,
    ValidationError,
    WithJsonSchema,
)

from inkproof.answers import Amount, Mode, Queue
from inkproof.api.errors import convert_validation_errors
from inkproof.api.uploads import truncate_file_name
from inkproof.db.paging import PageRequest
from inkproof.exceptions import InvalidInputError
from inkproof.imaging.region import Region
from inkproof.inference.documents import Document, number_documents
from inkproof.inference.enrollment import MAX_SAMPLES


def _reject_control_characters(text: str) -> str:
    if re.search(r"[\x00-\x1f\x7f-\x9f]", text):
        raise ValueError("Must not hold control characters, such as line breaks")
    return text


def _check_path_safe(user_id: str) -> str:
    if user_id in (".", ".."):
        raise ValueError("Must not be . or .., which clients drop from URLs")
    return user_id


Text = Annotated[str, StringConstraints(max_length=256), AfterValidator(_reject_control_characters)]
Cursor = Annotated[str, StringConstraints(max_length=600), AfterValidator(_reject_control_characters)]
UserId = Annotated[
    str,
    StringConstraints(min_length=1, max_length=256),
    AfterValidator(_reject_control_characters),
    AfterValidator(_check_path_safe),
]
UserIdInPath = Annotated[UserId, BeforeValidator(unquote)]  # routes receive the percent-encoded path


_USER_ID = TypeAdapter(UserId)


def validate_user_id(text: str) -> InvalidInputError | None:
    """Return the error of an invalid `user_id`, for a batch, in which it fails only its own pair."""
    try:
        _USER_ID.validate_python(text)
    except ValidationError as error:
        return convert_validation_errors([{**error.errors()[0], "loc": ("user_id",)}])
    return None


async def _parse_page_request(
    after: Annotated[Cursor | None, Query(description="The `next` of the previous page.")] = None,
    limit: Annotated[int, Query(ge=1, le=500)] = PageRequest.limit,
    reverse: Annotated[bool, Query(description="Reverses the order.")] = False,
    count: Annotated[bool, Query(description="Adds `total`.")] = False,
) -> PageRequest:
    return PageRequest(after, limit, reverse, count)


PageParameters = Annotated[PageRequest, Depends(_parse_page_request)]


class UploadForm(BaseModel):
    # A misspelled `region` or `operating_point` must not be ignored.
    model_config = ConfigDict(extra="forbid")
    all_or_nothing: ClassVar[bool] = True

    @classmethod
    def list_single_fields(cls) -> list[str]:
        return [name for name, field in cls.model_fields.items() if get_origin(field.annotation) is not list]


def _convert_to_file(value: object) -> object:
    if not isinstance(value, str):
        return value
    if value.startswith("data:"):  # the output of a signature pad
        return UploadFile(io.BytesIO(value.encode()), filename="(data URL)")
    raise ValueError("Send the image as a file with a name, not as text. With curl, put @ before its path")


def _parse_region(text: object) -> Region | None:
    return Region.parse(str(text)) if text else None


def _parse_amount(value: object) -> Decimal:
    """Accept only exact decimals: a JSON fraction has been rounded to a float, and a comma is ambiguous."""
    if isinstance(value, float) or not re.fullmatch(r"[0-9]{1,20}(\.[0-9]{1,8})?", str(value).strip()):
        raise ValueError('Send the amount as text such as "1250.00": up to 20 digits before the point and 8 after')
    return Decimal(str(value))


def _describe_optional(description: str, **schema: object) -> WithJsonSchema:
    """Return a schema with an empty example; otherwise "Try it out" in /docs sends the word `string`."""
    return WithJsonSchema({"type": "string", "description": description, "examples": [""], **schema})


_EMPTY_IS_NONE = BeforeValidator(lambda text: text or None)

ImageFile = Annotated[UploadFile, BeforeValidator(_convert_to_file)]
RegionField = Annotated[
    Region | None,
    BeforeValidator(_parse_region),
    _describe_optional("left,top,right,bottom as fractions of the upright page."),
]
PageField = Annotated[
    Annotated[int, Field(ge=1, le=10**6)] | None,
    _EMPTY_IS_NONE,
    _describe_optional("Counted from 1. Without it, every page is searched.", type="integer", minimum=1),
]
ReferenceField = Annotated[
    Text | None, _EMPTY_IS_NONE, _describe_optional("Your own text, such as a cheque number.", maxLength=256)
]
OperatingPointField = Annotated[
    Text | None, _EMPTY_IS_NONE, _describe_optional("At least as strict as the server's; see GET /model.")
]
QueueField = Annotated[
    Queue | None, _EMPTY_IS_NONE, _describe_optional("What goes to review: `doubtful`, `rejections` too, or `all`.")
]
KeyField = Annotated[Text | None, _EMPTY_IS_NONE, _describe_optional("As the header Idempotency-Key, for one pair.")]
AmountField = Annotated[
    Amount, BeforeValidator(_parse_amount), WithJsonSchema({"type": "string", "examples": ["1250.00"]})
]
IdempotencyKey = Annotated[Text | None, Header(description="A repeat with this key gets the first response.")]


QueueErrorsField = Annotated[bool, Field(description="Queues a document that gets no score, whatever `queue` is.")]


def read_upload(file: UploadFile, region: Region | None, page: int | None) -> Document:
    with file.file as buffer:  # closing frees it, so the bytes are held once
        return Document(truncate_file_name(file.filename), buffer.read(), region, page)


def broadcast_field[Value](name: str, values: Sequence[Value | None], count: int) -> list[Value | None]:
    """Return `count` values for a field that was sent 0 times, once for all images, or once per image."""
    if len(values) not in (0, 1, count):
        raise InvalidInputError(
            "invalid_field", f"{name}: Expected 1 value or {count} (one per image), got {len(values)}."
        )
    return list(values) if len(values) == count else list(values or [None]) * count


MAX_BATCH = 100
MAX_MATCHES = 50
_BROADCAST_DESCRIPTION = "Once for all images, or once per image."


class PictureForm(UploadForm):
    image: ImageFile
    region: RegionField = None
    page: PageField = None

    def read_image(self) -> Document:
        return read_upload(self.image, self.region, self.page)


class DecisionForm(PictureForm):
    reference: ReferenceField = None
    operating_point: OperatingPointField = None


class VerifyForm(DecisionForm):
    user_id: UserId
    queue: QueueField = None
    queue_errors: QueueErrorsField = False
    explain: bool = Field(False, description="Adds `evidence`. Needs the right `read` too.")


class AccountForm(DecisionForm):
    amount: AmountField
    queue: QueueField = None
    queue_errors: QueueErrorsField = False


class SearchForm(DecisionForm):
    limit: int = Field(5, ge=1, le=MAX_MATCHES)


class CompareForm(DecisionForm):
    references: list[ImageFile] = Field(min_length=1, max_length=MAX_SAMPLES)
    reference_region: list[RegionField] = Field([], description="Once for all references, or once for each.")
    reference_page: list[PageField] = Field([], description="Once for all references, or once for each.")
    explain: bool = Field(False, description="Adds `evidence`.")

    def read_references(self) -> list[Document]:
        regions = broadcast_field("reference_region", self.reference_region, len(self.references))
        pages = broadcast_field("reference_page", self.reference_page, len(self.references))
        return list(map(read_upload, self.references, regions, pages, strict=True))


class ExceptionForm(UploadForm):
    code: str = Field(pattern=r"^[a-z][a-z0-9_]{0,63}$", description="Such as `no_image` or `unreadable_micr`.")
    detail: Annotated[str, AfterValidator(_reject_control_characters)] = Field(min_length=1, max_length=1000)
    user_id: Annotated[UserId | None, _EMPTY_IS_NONE] = None
    account_id: Annotated[UserId | None, _EMPTY_IS_NONE] = None
    amount: Annotated[AmountField | None, _EMPTY_IS_NONE] = None
    reference: ReferenceField = None
    image: ImageFile | None = None

    def read_image(self) -> Document:
        return read_upload(self.image, None, None) if self.image else Document("", b"")


class MultiImageForm(UploadForm):
    region: list[RegionField] = Field([], description=_BROADCAST_DESCRIPTION)
    page: list[PageField] = Field([], description=_BROADCAST_DESCRIPTION)

    def _read_uploads(self, files: list[ImageFile]) -> list[Document]:
        regions = broadcast_field("region", self.region, len(files))
        pages = broadcast_field("page", self.page, len(files))
        return number_documents(list(map(read_upload, files, regions, pages, strict=True)))


class EnrollForm(MultiImageForm):
    user_id: UserId
    images: list[ImageFile] = Field(min_length=1, max_length=MAX_SAMPLES)
    mode: Mode = "create"
    new_style: bool = Field(False, description="With `add`: the user also signs like this. Needs the right `read` too.")
    dry_run: bool = Field(False, description="Returns the result and stores nothing. Needs the right `read` too.")

    def read_images(self) -> list[Document]:
        return self._read_uploads(self.images)


class BatchForm(MultiImageForm):
    all_or_nothing = False

    user_id: list[str] = Field(min_length=1, max_length=MAX_BATCH)
    image: list[ImageFile] = Field(min_length=1, max_length=MAX_BATCH)
    reference: list[ReferenceField] = Field([], description=_BROADCAST_DESCRIPTION)
    operating_point: list[OperatingPointField] = Field([], description=_BROADCAST_DESCRIPTION)
    idempotency_key: list[KeyField] = Field([], description="Once per image.")
    queue: QueueField = None
    queue_errors: QueueErrorsField = False
    review_similar_ids: bool = Field(False, description="Queues the results that warn `similar_id`.")

    def read_images(self) -> list[Document]:
        if len(self.user_id) != len(self.image):
            raise InvalidInputError(
                "invalid_field", f"Send one user_id for each image, not {len(self.user_id)} for {len(self.image)}."
            )
        return self._read_uploads(self.image)

    def get_idempotency_keys(self, batch_key: str | None) -> list[str | None]:
        """Return each pair's idempotency key: its own, or else `batch_key` with the pair's index."""
        count = len(self.image)
        if len(self.idempotency_key) not in (0, count):
            raise InvalidInputError("invalid_field", f"idempotency_key: Expected {count} values (one per image).")
        pair_keys = broadcast_field("idempotency_key", self.idempotency_key, count)
        # A client's key cannot hold a line break, so the derived keys collide with none.
        return [pair_key or (batch_key and f"{batch_key}\n{index}") for index, pair_key in enumerate(pair_keys)]
