"""The HTTP API as methods."""

from collections.abc import Iterator, Sequence
from typing import Self

from pydantic import RootModel

from inkproof.answers import (
    Batch,
    BatchItem,
    Comparison,
    Detection,
    DuplicatePair,
    Enrollment,
    ErasureImpact,
    Inspection,
    Key,
    Mode,
    Model,
    MonitoringReport,
    Page,
    Queue,
    Sample,
    Search,
    Stability,
    User,
    UserSummary,
    Verification,
)
from inkproof.client.connection import (
    Connection,
    ServiceError,
    build_idempotency_header,
    drop_none,
    encode_idempotency_key,
    quote_segment,
)
from inkproof.client.resources import Accounts, Audit, Outcomes, Reviews
from inkproof.client.uploads import Pair, build_form, build_image_form, build_repeated_field, read_uploads
from inkproof.sources import ImageInput, list_sources


class Client:
    """A client of a running service. It is thread-safe, and pickles with its API key.

    An error response raises `ServiceError`. While the service is busy or restarting, a request is retried for up to
    `patience` seconds. `timeout` limits each attempt.
    """

    def __init__(self, url: str, key: str, *, timeout: float = 120, patience: float = 60) -> None:
        self._connection = Connection(url, key, timeout, patience)
        self.accounts = Accounts(self._connection)
        self.reviews = Reviews(self._connection)
        self.outcomes = Outcomes(self._connection)
        self.audit = Audit(self._connection)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        self._connection.close()

    def enroll(
        self,
        user_id: str,
        pictures: Sequence[ImageInput],
        mode: Mode = "create",
        *,
        new_style: bool = False,
        dry_run: bool = False,
        idempotency_key: str | None = None,
    ) -> Enrollment:
        """Enroll the signatures in `pictures`. With mode `add`, `new_style` allows samples unlike the existing ones."""
        form = build_form(
            "images",
            read_uploads(list_sources(pictures)),
            user_id=user_id,
            mode=mode,
            new_style=new_style or None,
            dry_run=dry_run or None,
        )
        return self._connection.fetch_model(
            Enrollment, "POST", "/enroll", headers=build_idempotency_header(idempotency_key), **form
        )

    def verify(
        self,
        user_id: str,
        picture: ImageInput,
        *,
        reference: str | None = None,
        operating_point: str | None = None,
        queue: Queue | None = None,
        queue_errors: bool = False,
        explain: bool = False,
        idempotency_key: str | None = None,
    ) -> Verification:
        form = build_image_form(
            picture,
            user_id=user_id,
            reference=reference,
            operating_point=operating_point,
            queue=queue,
            queue_errors=queue_errors or None,
            explain=explain or None,
        )
        return self._connection.fetch_model(
            Verification, "POST", "/verify", headers=build_idempotency_header(idempotency_key), **form
        )

    def verify_batch(
        self,
        pairs: Sequence[Pair | tuple[str, ImageInput]],
        *,
        operating_point: str | None = None,
        queue: Queue | None = None,
        queue_errors: bool = False,
        review_similar_ids: bool = False,
    ) -> list[BatchItem]:
        """Return a result or an error for each of up to 100 pairs of user id and image, in order.

        A retry sends only the pairs that failed with a temporary error.
        """
        requests = [Pair(*pair) for pair in pairs]
        uploads = read_uploads([request.picture for request in requests])
        keys = [encode_idempotency_key(request.idempotency_key) for request in requests]
        pending_indices = list(range(len(requests)))
        items: dict[int, BatchItem] = {}

        def send_pending() -> None:
            pending = [requests[index] for index in pending_indices]
            form = build_form(
                "image",
                [uploads[index] for index in pending_indices],
                user_id=[request.user_id for request in pending],
                reference=build_repeated_field([request.reference for request in pending]),
                operating_point=build_repeated_field(
                    [request.operating_point or operating_point for request in pending]
                ),
                idempotency_key=[keys[index] for index in pending_indices],
                queue=queue,
                queue_errors=queue_errors or None,
                review_similar_ids=review_similar_ids or None,
            )
            response = self._connection.send_once("POST", "/verify/batch", **form)
            batch = self._connection.parse_response(Batch, response)
            items.update(zip(pending_indices, batch.results, strict=True))
            errors = {index: ServiceError.from_problem(item.error) for index, item in items.items() if item.error}
            pending_indices[:] = [index for index, error in errors.items() if error.is_temporary]
            if pending_indices:
                raise errors[pending_indices[0]]

        try:
            if requests:
                self._connection.call_with_retry(send_pending, is_idempotent=True)
        except ServiceError:
            if not items:  # otherwise each pair that still fails has its error in its item
                raise
        return list(items.values())

    def compare(
        self,
        references: Sequence[ImageInput],
        picture: ImageInput,
        *,
        reference: str | None = None,
        operating_point: str | None = None,
        explain: bool = False,
    ) -> Comparison:
        """Check whether the writer of `references` signed `picture`. `reference` is the external reference."""
        reference_form = build_form("references", read_uploads(list_sources(references)), prefix="reference_")
        probe_form = build_image_form(
            picture, reference=reference, operating_point=operating_point, explain=explain or None
        )
        data, files = reference_form["data"] | probe_form["data"], reference_form["files"] + probe_form["files"]
        return self._connection.fetch_model(Comparison, "POST", "/compare", is_read_only=True, data=data, files=files)

    def search(
        self,
        picture: ImageInput,
        limit: int | None = None,
        *,
        reference: str | None = None,
        operating_point: str | None = None,
    ) -> Search:
        form = build_image_form(picture, limit=limit, reference=reference, operating_point=operating_point)
        return self._connection.fetch_model(Search, "POST", "/search", is_read_only=True, **form)

    def duplicates(self) -> Iterator[DuplicatePair]:
        """Yield the pairs of users who may be one person."""
        return self._connection.iter_items(Page[DuplicatePair], "/duplicates")

    def dismiss_duplicate(self, user_id: str, other_user_id: str) -> None:
        """Record that two users are different people, so that `duplicates` omits the pair."""
        pair = {"user_id": user_id, "other_user_id": other_user_id}
        self._connection.send_request("POST", "/duplicates/dismissals", json=pair)

    def restore_duplicate(self, user_id: str, other_user_id: str) -> None:
        """Undo `dismiss_duplicate`."""
        pair = {"user_id": user_id, "other_user_id": other_user_id}
        self._connection.send_request("DELETE", "/duplicates/dismissals", params=pair)

    def detect(self, picture: ImageInput) -> Detection:
        return self._connection.fetch_model(
            Detection, "POST", "/detect", is_read_only=True, **build_image_form(picture)
        )

    def inspect(self, picture: ImageInput) -> Inspection:
        return self._connection.fetch_model(
            Inspection, "POST", "/inspect", is_read_only=True, **build_image_form(picture)
        )

    def user(self, user_id: str) -> User:
        return self._connection.fetch_model(User, "GET", _build_user_path(user_id))

    def users(self, search: str = "", *, locked: bool = False) -> Iterator[UserSummary]:
        """Yield the users whose id contains `search`; with `locked`, only those who are locked out."""
        page_type = Page[UserSummary]
        return self._connection.iter_items(page_type, "/users", search=search or None, locked=locked or None)

    def stability(self, user_id: str, segmentation: str | None = None) -> Stability:
        path = f"{_build_user_path(user_id)}/stability"
        return self._connection.fetch_model(Stability, "GET", path, params=drop_none(segmentation=segmentation))

    def delete_sample(self, user_id: str, sample_id: str) -> None:
        path = f"{_build_user_path(user_id)}/samples/{quote_segment(sample_id)}"
        self._connection.send_request("DELETE", path, headers=build_idempotency_header())

    def doubtful_samples(self, user_id: str) -> list[Sample]:
        """Return the pending samples, which may be another person's and are not in the template until confirmed."""
        path = f"{_build_user_path(user_id)}/doubtful-samples"
        return self._connection.fetch_model(RootModel[list[Sample]], "GET", path).root

    def doubtful_sample_picture(self, user_id: str, sample_id: str) -> bytes:
        return self._connection.send_request("GET", f"{_build_pending_sample_path(user_id, sample_id)}/picture").content

    def confirm_sample(self, user_id: str, sample_id: str) -> Enrollment:
        return self._connection.fetch_model(
            Enrollment, "POST", f"{_build_pending_sample_path(user_id, sample_id)}/confirm"
        )

    def discard_sample(self, user_id: str, sample_id: str) -> None:
        self._connection.send_request("DELETE", _build_pending_sample_path(user_id, sample_id))

    def unlock(self, user_id: str) -> None:
        """Clear the user's lockout and recent rejections."""
        self._connection.send_request("DELETE", f"{_build_user_path(user_id)}/rejections")

    def rename(self, user_id: str, new_id: str) -> User:
        return self._connection.fetch_model(
            User,
            "PATCH",
            _build_user_path(user_id),
            json={"user_id": new_id},
            headers=build_idempotency_header(),
        )

    def get_erasure_impact(self, user_id: str) -> ErasureImpact:
        """Return the accounts and the open reviews that erasing the user would affect."""
        return self._connection.fetch_model(ErasureImpact, "GET", f"{_build_user_path(user_id)}/erasure-impact")

    def erase(self, user_id: str) -> None:
        self._connection.send_request("DELETE", _build_user_path(user_id), headers=build_idempotency_header())

    def model(self) -> Model:
        return self._connection.fetch_model(Model, "GET", "/model")

    def monitoring(self, weeks: int = 12) -> MonitoringReport:
        """Return the monitoring report of the last `weeks` weeks, the current one included."""
        return self._connection.fetch_model(MonitoringReport, "GET", "/monitoring", params={"weeks": weeks})

    def monitoring_page(self, weeks: int = 12) -> str:
        """Return the same report as an HTML page with plots."""
        return self._connection.send_request("GET", "/monitoring/report", params={"weeks": weeks}).text

    def key(self) -> Key:
        """Return the name and rights of the API key."""
        return self._connection.fetch_model(Key, "GET", "/key")


def _build_user_path(user_id: str) -> str:
    return f"/users/{quote_segment(user_id)}"


def _build_pending_sample_path(user_id: str, sample_id: str) -> str:
    return f"{_build_user_path(user_id)}/doubtful-samples/{quote_segment(sample_id)}"
