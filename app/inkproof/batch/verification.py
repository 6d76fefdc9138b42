"""The job of `inkproof verify-batch`: sends the documents of a manifest or a cash letter to the service."""

import hashlib
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from decimal import Decimal
from functools import partial
from http import HTTPStatus
from itertools import chain
from pathlib import Path
from typing import Protocol

from inkproof.answers import AccountVerification, Queue, Verification
from inkproof.batch import results
from inkproof.batch.jobs import (
    DiskIndex,
    InvalidJobError,
    InvalidRowError,
    Result,
    Run,
    Task,
    compute_fingerprint,
    is_fatal_error,
)
from inkproof.batch.manifest import VERIFICATION_COLUMNS, Manifest, Row, parse_row_amount, resolve_image, validate_row
from inkproof.client import Client, Pair, Picture, ServiceError
from inkproof.exceptions import InkproofError

_MAX_TASK_ROWS = 10
_MAX_TASK_BYTES = 4 * 1024 * 1024

type _Response = Verification | AccountVerification | InkproofError


@dataclass(frozen=True)
class Document:
    """One row's input. With `error` it is not verified; with `amount` it is verified against its account's rule."""

    row: Row
    image: Picture | None = None
    size: int = 0  # of the image, in bytes
    amount: Decimal | None = None
    operating_point: str | None = None
    identity: str | None = None  # equal for documents that are duplicates
    error: InvalidRowError | None = None
    location: str = ""  # where the document is in its file, for the message of an exception


class DocumentSource(Protocol):
    custom_columns: tuple[str, ...]
    fingerprint: str
    row_count: int
    may_lack_leading_zeros: bool  # whether a spreadsheet may have converted its ids to numbers
    queues_errors: bool  # whether every document with an error must wait in the review queue

    def iter_documents(self) -> Iterator[Document]: ...


class ManifestSource:
    queues_errors = False

    def __init__(self, path: Path, encoding: str | None = None) -> None:
        """Read the whole manifest, so that a malformed one is refused before anything is sent."""
        self._manifest = Manifest(path, VERIFICATION_COLUMNS, results.RESULT_COLUMNS, encoding)
        self.custom_columns = self._manifest.custom_columns
        self.row_count, self.may_lack_leading_zeros = 0, True
        self.fingerprint = compute_fingerprint(map(self._count_row, self._manifest))

    def _count_row(self, row: Row) -> Row:
        self.row_count += 1
        if row.user_id.isdecimal() and row.user_id.startswith("0") and row.user_id != "0":
            self.may_lack_leading_zeros = False
        return row

    def iter_documents(self) -> Iterator[Document]:
        for row in self._manifest:
            try:
                yield self._load_document(row)
            except InvalidRowError as error:
                yield Document(row, error=error)

    def _load_document(self, row: Row) -> Document:
        validate_row(row)
        amount = parse_row_amount(row)
        image, size = resolve_image(row, self._manifest.directory)
        assert isinstance(image.source, Path)
        try:
            with image.source.open("rb") as file:
                digest = hashlib.file_digest(file, "sha256").digest()
        except OSError as error:
            raise InvalidRowError("file_unreadable", f"{image.source} cannot be read: {error.strerror}.") from None
        subject = row.user_id if amount is None else (row.account, amount.as_integer_ratio())
        identity = compute_fingerprint([digest, image.page, image.region, subject, row.reference])
        return Document(row, image, size, amount, row.operating_point.lower() or None, identity)


class VerificationJob:
    def __init__(
        self, client: Client, source: DocumentSource, operating_point: str | None = None, queue: Queue | None = None
    ) -> None:
        self._client, self._source, self._operating_point, self._queue = client, source, operating_point, queue
        model = client.model()
        min_threshold = model.operating_points[model.operating_point].threshold
        self._allowed_thresholds = {
            name: point.threshold for name, point in model.operating_points.items() if point.threshold >= min_threshold
        }
        if operating_point and operating_point not in self._allowed_thresholds:
            raise InvalidJobError(self._describe_invalid_operating_point(operating_point))
        self.columns = results.RESULT_COLUMNS + source.custom_columns
        self.fingerprint = compute_fingerprint([operating_point, queue, source.fingerprint])
        self.row_count = source.row_count

    def iter_tasks(self, run: Run, skip_count: int) -> Iterator[Task]:
        documents: list[Document] = []
        with closing(DiskIndex()) as first_row_numbers:
            for index, document in enumerate(self._source.iter_documents()):
                # Skipped rows are indexed too, so that a resumed job finds their duplicates.
                document = self._mark_duplicate(self._resolve_operating_point(document), first_row_numbers)
                if index < skip_count:
                    continue
                documents.append(document)
                if len(documents) == _MAX_TASK_ROWS or sum(item.size for item in documents) >= _MAX_TASK_BYTES:
                    yield partial(self._process_documents, run, documents)
                    documents = []
        yield partial(self._process_documents, run, documents)

    def _resolve_operating_point(self, document: Document) -> Document:
        """Return `document` with the stricter of its own operating point and the job's."""
        if document.operating_point and document.operating_point not in self._allowed_thresholds:
            detail = self._describe_invalid_operating_point(document.row.operating_point)
            return Document(document.row, error=InvalidRowError("bad_row", detail))
        names = filter(None, (document.operating_point, self._operating_point))
        return replace(document, operating_point=max(names, key=self._allowed_thresholds.__getitem__, default=None))

    def _describe_invalid_operating_point(self, name: str) -> str:
        return f"operating_point must be one of {', '.join(self._allowed_thresholds)} on this server, got {name}."

    def _mark_duplicate(self, document: Document, first_row_numbers: DiskIndex) -> Document:
        if document.identity is None:
            return document
        first_number = first_row_numbers.setdefault(document.identity, document.row.number)
        if first_number == document.row.number:
            return document
        return replace(document, error=InvalidRowError("duplicate_item", f"It is a duplicate of row {first_number}."))

    def _process_documents(self, run: Run, documents: Sequence[Document]) -> list[Result]:
        responses: dict[int, _Response] = {}
        pairs: dict[int, Pair] = {}
        for document in documents:
            row, key = document.row, f"{run.id}-{document.row.number}"
            if document.error:
                responses[row.number] = self._record_exception(document, document.error, key)
            elif document.amount is not None:
                responses[row.number] = self._verify_account(document, key)
            else:
                assert document.image
                pairs[row.number] = Pair(
                    row.user_id, document.image, row.reference or None, document.operating_point, key
                )
        responses.update(zip(pairs, self._verify_users(list(pairs.values())), strict=True))
        return [
            {
                **results.format_input(document.row),
                **self._format_response(run, document.row, responses[document.row.number]),
            }
            for document in documents
        ]

    def _verify_account(self, document: Document, idempotency_key: str) -> _Response:
        assert document.image and document.amount is not None
        try:
            return self._client.accounts.verify(
                document.row.account,
                document.image,
                document.amount,
                reference=document.row.reference or None,
                operating_point=document.operating_point,
                queue=self._queue,
                queue_errors=self._source.queues_errors,
                idempotency_key=idempotency_key,
            )
        except ServiceError as error:
            if is_fatal_error(error):
                raise
            if error.verification_id:
                return error
            # The service has no record of it: a proxy may have refused the image, so that is not sent again.
            return self._record_exception(replace(document, image=None), error, idempotency_key)

    def _record_exception(self, document: Document, error: InkproofError, idempotency_key: str) -> InkproofError:
        """Queue `document` for review if its source requires that. Return `error`, with the id of its record if so."""
        if not self._source.queues_errors:
            return error
        detail = f"{error.detail} {document.location}"
        try:
            outcome = self._client.outcomes.record_exception(
                error.code,
                detail,
                picture=document.image.source if document.image else None,
                account_id=document.row.account or None,
                amount=document.amount,
                reference=document.row.reference or None,
                idempotency_key=f"{idempotency_key}-exception",
            )
        except ServiceError as request_error:
            if is_fatal_error(request_error) or not document.image:
                raise
            return self._record_exception(replace(document, image=None), error, idempotency_key)
        recorded_error = ServiceError(HTTPStatus.UNPROCESSABLE_CONTENT, error.code, detail)
        recorded_error.verification_id, recorded_error.review = outcome.id, True
        recorded_error.repeat_by = outcome.repeat_by
        return recorded_error

    def _verify_users(self, pairs: Sequence[Pair]) -> list[_Response]:
        try:
            items = self._client.verify_batch(
                pairs, queue=self._queue, review_similar_ids=self._source.may_lack_leading_zeros
            )
        except ServiceError as error:
            if is_fatal_error(error):
                raise
            if len(pairs) == 1:
                return [error]
            # One row, such as a file too large for a proxy, can fail the whole request: send the rows separately.
            return list(chain.from_iterable(self._verify_users([pair]) for pair in pairs))
        responses = [ServiceError.from_problem(item.error) if item.error else item.result for item in items]
        for response in responses:
            if isinstance(response, ServiceError) and is_fatal_error(response):
                raise response
        return [response for response in responses if response is not None]

    def _format_response(self, run: Run, row: Row, response: _Response) -> Result:
        if isinstance(response, InkproofError):
            cells = results.format_error(row, response, is_manifest=isinstance(self._source, ManifestSource))
        else:
            cells = results.format_verification(row, response)
        if not (isinstance(response, ServiceError | Verification | AccountVerification) and response.repeat_by):
            return cells
        verification_id = str(cells["id"])
        if response.repeat_by == "document":
            if run.is_replacement(verification_id, row.image):
                cells = {**cells, "warnings": f"{cells.get('warnings', '')} repeat".strip()}
            elif isinstance(response, ServiceError):  # without an `id`, only the first row follows the verdict
                return {
                    **cells,
                    "id": None,
                    "detail": f"{cells['detail']} It was recorded before, as {verification_id}.",
                }
            else:
                return results.format_repeated_document(verification_id)
        outcome = self._client.outcomes.look_up([verification_id]).get(verification_id)
        return {**cells, **(results.format_outcome(outcome) if outcome else {})}
