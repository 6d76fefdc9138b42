"""The client's sub-resources: `accounts`, `reviews`, `outcomes` and `audit`."""

from collections.abc import Iterator, Mapping, Sequence
from datetime import datetime
from decimal import Decimal
from typing import IO, Any, TypedDict, Unpack

from pydantic import BaseModel, RootModel

from inkproof.answers import (
    Account,
    AccountVerification,
    AuditEvent,
    Case,
    Decision,
    FinalOutcome,
    OutcomeStatus,
    Page,
    Queue,
    Review,
    ReviewCounts,
    ReviewInFull,
    ReviewState,
    SigningRule,
    Verdict,
)
from inkproof.client.connection import Connection, build_idempotency_header, drop_none, quote_segment
from inkproof.client.uploads import build_image_form
from inkproof.sources import ImageInput, ImageSource, read_source

_MAX_LOOKUP_IDS = 500


class Accounts:
    def __init__(self, connection: Connection) -> None:
        self._connection = connection

    def save(
        self,
        account_id: str,
        signers: Sequence[str],
        rules: Sequence[SigningRule | Mapping[str, object]],
        *,
        if_match: str | None = None,
        create_only: bool = False,
    ) -> Account:
        """Create or replace the account.

        Fail with `account_changed` if `if_match` is not its current `etag`, or if it exists and `create_only` is set.
        """
        rule_fields = [SigningRule.model_validate(rule).model_dump(mode="json") for rule in rules]
        body = {"signers": list(signers), "rules": rule_fields}
        headers = _build_preconditions(if_match, create_only)
        path = _build_account_path(account_id)
        return self._connection.fetch_model(Account, "PUT", path, json=body, headers=headers)

    def get(self, account_id: str) -> Account:
        return self._connection.fetch_model(Account, "GET", _build_account_path(account_id))

    def list(self, search: str | None = None, user_id: str | None = None) -> Iterator[Account]:
        """Yield the accounts, optionally only those whose id contains `search` or that have the signer `user_id`."""
        return self._connection.iter_items(Page[Account], "/accounts", search=search, user_id=user_id)

    def delete(self, account_id: str, *, if_match: str | None = None) -> None:
        self._connection.send_request("DELETE", _build_account_path(account_id), headers=_build_preconditions(if_match))

    def verify(
        self,
        account_id: str,
        picture: ImageInput,
        amount: Decimal | int | str,
        *,
        reference: str | None = None,
        operating_point: str | None = None,
        queue: Queue | None = None,
        queue_errors: bool = False,
        idempotency_key: str | None = None,
    ) -> AccountVerification:
        """Check that `picture` has the signatures that the account's rule for `amount` requires."""
        form = build_image_form(
            picture,
            amount=_format_amount(amount),
            reference=reference,
            operating_point=operating_point,
            queue=queue,
            queue_errors=queue_errors or None,
        )
        path = f"{_build_account_path(account_id)}/verify"
        return self._connection.fetch_model(
            AccountVerification, "POST", path, headers=build_idempotency_header(idempotency_key), **form
        )


def _build_account_path(account_id: str) -> str:
    return f"/accounts/{quote_segment(account_id)}"


def _build_preconditions(if_match: str | None, create_only: bool = False) -> dict[str, str]:
    headers = {"If-None-Match": "*"} if create_only else {}
    if if_match is not None:
        if not (if_match.isascii() and if_match.isprintable()):
            raise ValueError(f"if_match must be an account's etag, got {if_match!a}.")
        headers["If-Match"] = '"' + if_match.strip('"') + '"'  # a shell removes the quotation marks
    return headers


class Reviews:
    """The review queue. `desk` is any text that distinguishes reviewers who share one key."""

    def __init__(self, connection: Connection) -> None:
        self._connection = connection

    def list(
        self,
        *,
        user_id: str | None = None,
        account_id: str | None = None,
        reference: str | None = None,
        state: ReviewState | None = None,
    ) -> Iterator[Review]:
        """Yield the open reviews, oldest first."""
        query = {"user_id": user_id, "account_id": account_id, "reference": reference, "state": state}
        return self._connection.iter_items(Page[Review], "/reviews", **query)

    def counts(self) -> ReviewCounts:
        return self._connection.fetch_model(ReviewCounts, "GET", "/reviews/counts")

    def get(self, review_id: str) -> ReviewInFull:
        return self._connection.fetch_model(ReviewInFull, "GET", _build_review_path(review_id))

    def picture(self, review_id: str) -> bytes:
        """Return the signature crop as JPEG."""
        return self._connection.send_request("GET", f"{_build_review_path(review_id)}/picture").content

    def page_picture(self, review_id: str) -> bytes:
        return self._connection.send_request("GET", f"{_build_review_path(review_id)}/page").content

    def claim_next(
        self, *, state: ReviewState | None = None, after: str | None = None, desk: str | None = None
    ) -> Review | None:
        """Claim the oldest unclaimed review that this key may decide. Return None if there is none."""
        model_type = RootModel[Review | None]
        return _post_once(self._connection, model_type, "/reviews/claim", state=state, after=after, desk=desk).root

    def claim(self, review_id: str, *, desk: str | None = None) -> Review:
        """Claim the review, or renew the claim."""
        return _post_once(self._connection, Review, f"{_build_review_path(review_id)}/claim", desk=desk)

    def release(self, review_id: str, *, desk: str | None = None) -> None:
        self._connection.send_request("DELETE", f"{_build_review_path(review_id)}/claim", params=drop_none(desk=desk))

    def decide(
        self,
        review_id: str,
        verdict: Verdict,
        note: str = "",
        *,
        add_sample: bool = False,
        signers: Sequence[str] | None = None,
        accept_copy: bool = False,
        desk: str | None = None,
    ) -> AuditEvent:
        """Record a verdict. The event's action is `propose_verdict` if a second key must agree.

        `signers` are the account's signers whom the reviewer confirms. `accept_copy` allows accepting a replay.
        """
        body = _build_verdict(verdict, note, signers, accept_copy)
        return self._post_action(review_id, "verdict", **body, add_sample=add_sample, desk=desk)

    def escalate(self, review_id: str, note: str = "", *, desk: str | None = None) -> AuditEvent:
        return self._post_action(review_id, "escalate", note=note, desk=desk)

    def correct(
        self,
        review_id: str,
        verdict: Verdict,
        note: str = "",
        *,
        add_sample: bool = False,
        signers: Sequence[str] | None = None,
        accept_copy: bool = False,
    ) -> AuditEvent:
        body = _build_verdict(verdict, note, signers, accept_copy)
        return self._post_action(review_id, "correction", **body, add_sample=add_sample)

    def _post_action(self, review_id: str, action: str, **body: object) -> AuditEvent:
        return _post_once(self._connection, AuditEvent, f"{_build_review_path(review_id)}/{action}", **body)


class OutcomeFilters(TypedDict, total=False):
    reference: str | None
    search: str | None  # a part of the external reference
    user_id: str | None
    account_id: str | None
    status: OutcomeStatus | None
    final_decision: Decision | None
    verdict: Verdict | None
    since: datetime | str | None
    until: datetime | str | None


class Outcomes:
    def __init__(self, connection: Connection) -> None:
        self._connection = connection

    def get(self, verification_id: str) -> FinalOutcome:
        return self._connection.fetch_model(FinalOutcome, "GET", _build_outcome_path(verification_id))

    def get_case(self, verification_id: str) -> Case:
        """Return the whole record of a document, by its id or that of one of its signatures."""
        return self._connection.fetch_model(Case, "GET", f"{_build_outcome_path(verification_id)}/case")

    def get_signature_image(self, item_id: str) -> bytes:
        return self._connection.send_request("GET", f"{_build_outcome_path(item_id)}/picture").content

    def get_page_image(self, item_id: str) -> bytes:
        return self._connection.send_request("GET", f"{_build_outcome_path(item_id)}/page").content

    def list(self, **filters: Unpack[OutcomeFilters]) -> Iterator[FinalOutcome]:
        """Yield one outcome per document, newest first."""
        query = _build_query(filters, OutcomeFilters.__optional_keys__)
        return self._connection.iter_items(Page[FinalOutcome], "/outcomes", **query)

    def export(self, file: IO[bytes], **filters: Unpack[OutcomeFilters]) -> None:
        """Write the outcomes to `file` as CSV. With `verdict="mismatch"` that is the cure list."""
        query = _build_query(filters, OutcomeFilters.__optional_keys__)
        self._connection.download_file(file, "/outcomes/export", params=query)

    def overrule(
        self,
        verification_id: str,
        verdict: Verdict,
        note: str,
        *,
        signers: Sequence[str] | None = None,
        accept_copy: bool = False,
        desk: str | None = None,
    ) -> Case:
        """Replace a document's outcome, automatic or not. `note` is the reason."""
        path, body = (
            f"{_build_outcome_path(verification_id)}/overrule",
            _build_verdict(verdict, note, signers, accept_copy),
        )
        return _post_once(self._connection, Case, path, **body, desk=desk)

    def set_reference(self, verification_id: str, reference: str | None) -> FinalOutcome:
        """Add or correct the external reference of a verification, or remove it with None."""
        path = _build_outcome_path(verification_id)
        return self._connection.fetch_model(FinalOutcome, "PATCH", path, json={"reference": reference})

    def record_exception(
        self,
        code: str,
        detail: str,
        *,
        picture: ImageSource | None = None,
        user_id: str | None = None,
        account_id: str | None = None,
        amount: Decimal | int | str | None = None,
        reference: str | None = None,
        idempotency_key: str | None = None,
    ) -> FinalOutcome:
        """Queue a document that cannot be verified, such as a cheque with no image, for review."""
        fields = {
            "user_id": user_id,
            "account_id": account_id,
            "amount": _format_amount(amount),
            "reference": reference,
        }
        # Each field is a part without a file name, so that the body is multipart even without an image.
        parts: dict[str, tuple[str | None, str | bytes]] = {
            name: (None, value) for name, value in drop_none(code=code, detail=detail, **fields).items()
        }
        if picture is not None:
            parts["image"] = read_source(picture)
        headers = build_idempotency_header(idempotency_key)
        return self._connection.fetch_model(FinalOutcome, "POST", "/exceptions", files=parts, headers=headers)

    def look_up(self, verification_ids: Sequence[str]) -> dict[str, FinalOutcome]:
        """Return the outcomes by verification id, omitting unknown ids."""
        outcomes: dict[str, FinalOutcome] = {}
        for start in range(0, len(verification_ids), _MAX_LOOKUP_IDS):
            body = {"ids": verification_ids[start : start + _MAX_LOOKUP_IDS]}
            response = self._connection.fetch_model(
                _OutcomeList, "POST", "/outcomes/lookup", is_read_only=True, json=body
            )
            outcomes |= {outcome.id: outcome for outcome in response.root}
        return outcomes


_OutcomeList = RootModel[list[FinalOutcome]]


def _post_once[Model: BaseModel](connection: Connection, model_type: type[Model], path: str, **body: object) -> Model:
    """POST `body` with an idempotency key, which makes retries safe."""
    return connection.fetch_model(model_type, "POST", path, json=drop_none(**body), headers=build_idempotency_header())


def _build_verdict(verdict: str, note: str, signers: Sequence[str] | None, accept_copy: bool) -> dict[str, object]:
    return {"verdict": verdict, "note": note, "signers": signers, "accept_copy": accept_copy or None}


def _format_amount(amount: Decimal | int | str | None) -> str | None:
    if isinstance(amount, float):
        raise TypeError("amount is a float, which is inexact. Pass a Decimal, or a string such as '1250.00'.")
    return None if amount is None else f"{amount:f}" if isinstance(amount, Decimal) else str(amount)


def _build_outcome_path(verification_id: str) -> str:
    return f"/outcomes/{quote_segment(verification_id)}"


def _build_review_path(review_id: str) -> str:
    return f"/reviews/{quote_segment(review_id)}"


class AuditFilters(TypedDict, total=False):
    user_id: str | None
    any_holder: bool | None  # matches `user_id` as recorded in the event, erased users included
    account_id: str | None
    action: str | Sequence[str] | None
    actor: str | None
    decision: Decision | None
    reference: str | None
    verification: str | None
    since: datetime | str | None
    until: datetime | str | None


class Audit:
    def __init__(self, connection: Connection) -> None:
        self._connection = connection

    def list(self, **filters: Unpack[AuditFilters]) -> Iterator[AuditEvent]:
        """Yield the audit events, newest first."""
        return self._connection.iter_items(
            Page[AuditEvent], "/audit", **_build_query(filters, AuditFilters.__optional_keys__)
        )

    def export(self, file: IO[bytes], **filters: Unpack[AuditFilters]) -> None:
        """Write the audit events to `file` as CSV."""
        self._connection.download_file(
            file, "/audit/export", params=_build_query(filters, AuditFilters.__optional_keys__)
        )


def _build_query(filters: Mapping[str, object], valid_names: frozenset[str]) -> dict[str, Any]:
    if unknown_names := filters.keys() - valid_names:  # the service ignores unknown filters
        raise TypeError(f"There is no filter {', '.join(sorted(unknown_names))}.")
    return {
        name: value.isoformat() if isinstance(value, datetime) else value
        for name, value in drop_none(**filters).items()
    }
