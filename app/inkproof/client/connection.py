"""HTTP transport of the client: requests, errors and retries."""

import hashlib
import uuid
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from math import ceil
from typing import IO, Any, Self
from urllib.parse import quote

import httpx2
import tenacity
from pydantic import BaseModel, ValidationError

from inkproof.answers import Page, Problem, RepeatSource, UploadedSignature
from inkproof.exceptions import InkproofError
from inkproof.network import is_loopback_url

_BACKOFF = tenacity.wait_random_exponential(multiplier=0.25, min=0.1, max=10)
_UNSENT_REQUEST_ERRORS = (httpx2.ConnectError, httpx2.ConnectTimeout, httpx2.PoolTimeout)


class ServiceError(InkproofError):
    """An error response, or no response: then `status` is 0 and `code` is `unreachable`."""

    def __init__(self, status: int, code: str, detail: str, signatures: Sequence[UploadedSignature] = ()) -> None:
        super().__init__(code, detail)
        self.args = (status, code, detail)
        self.status = status
        self.signatures = signatures  # with `different_writer`: all detected signatures
        self.retry_after = 0  # seconds
        self.verification_id: str | None = None  # the outcome's id, if the document was recorded as an exception
        self.review = False  # whether that exception is in the review queue
        self.repeat_by: RepeatSource | None = None
        self.may_have_executed = False  # the response was lost, so the request may have taken effect

    @classmethod
    def from_problem(cls, problem: Problem) -> Self:
        error = cls(problem.status, problem.code, problem.detail, problem.signatures)
        error.verification_id, error.review = problem.verification_id, problem.review
        error.repeat_by = problem.repeat_by
        return error

    @property
    def is_temporary(self) -> bool:
        """Whether the same request may succeed shortly. A lockout and an undecryptable record persist."""
        return self.status in (0, 408, 429, 502, 503, 504) and self.code not in (
            "cannot_decrypt",
            "too_many_rejections",
        )


class Connection:
    """A connection pool to one service. It pickles as its arguments, the API key included."""

    def __init__(self, url: str, key: str, timeout: float, retry_timeout: float) -> None:
        if not (key.isascii() and key.isprintable()):
            raise ValueError("The API key contains characters other than printable ASCII. Copy it again.")
        try:
            self._http = httpx2.Client(
                base_url=url,
                headers={"Authorization": f"Bearer {key}".strip()},
                timeout=timeout,
                # An explicit transport makes httpx2 ignore HTTP_PROXY and the related variables.
                transport=httpx2.HTTPTransport() if is_loopback_url(url, trust_dns=True) else None,
            )
        except httpx2.InvalidURL as error:
            raise ValueError(f"{url} is not a valid URL: {error}.") from None
        self._url, self._key, self._timeout, self._retry_timeout = url, key, timeout, retry_timeout
        self._has_responded = self._has_succeeded = False

    def __reduce__(self) -> tuple[type[Self], tuple[str, str, float, float]]:
        return type(self), (self._url, self._key, self._timeout, self._retry_timeout)

    def close(self) -> None:
        self._http.close()

    def call_with_retry[Value](self, attempt: Callable[[], Value], *, is_idempotent: bool) -> Value:
        """Call `attempt` until it succeeds, starting none later than `retry_timeout` seconds after the first.

        An attempt that may have taken effect is repeated only if `is_idempotent`.
        """
        retrying = tenacity.Retrying(
            retry=tenacity.retry_if_exception(lambda error: self._should_retry(error, is_idempotent)),
            wait=_compute_delay,
            stop=tenacity.stop_before_delay(self._retry_timeout),
            reraise=True,
        )
        try:
            return retrying(attempt)
        except ServiceError as error:
            if error.may_have_executed and not is_idempotent:
                error.detail += " The request may have taken effect. Check that before you send it again."
            raise

    def send_request(self, method: str, path: str, *, is_read_only: bool = False, **request: Any) -> httpx2.Response:
        is_idempotent = is_read_only or method == "GET" or "Idempotency-Key" in request.get("headers", {})
        return self.call_with_retry(lambda: self.send_once(method, path, **request), is_idempotent=is_idempotent)

    def fetch_model[Model: BaseModel](self, model_type: type[Model], method: str, path: str, **request: Any) -> Model:
        return self.parse_response(model_type, self.send_request(method, path, **request))

    def iter_items[Item](self, page_type: type[Page[Item]], path: str, **query: Any) -> Iterator[Item]:
        """Yield the items of every page, fetching each page when it is needed."""
        query = drop_none(**query)
        while True:
            page = self.fetch_model(page_type, "GET", path, params=query)
            yield from page.items
            if page.next is None:
                return
            query["after"] = page.next

    def download_file(self, file: IO[bytes], path: str, **request: Any) -> None:
        """Stream the response body to `file`."""
        response = self.send_request("GET", path, stream=True, **request)
        with closing(response), self._translate_transport_errors():
            file.writelines(response.iter_bytes())

    def send_once(self, method: str, path: str, stream: bool = False, **request: Any) -> httpx2.Response:
        with self._translate_transport_errors():
            response = self._http.send(self._http.build_request(method, path, **request), stream=stream)
            self._has_responded = True
            if not response.is_success:
                response.read()
                raise self._parse_error(response)
        self._has_succeeded = True
        return response

    def parse_response[Model: BaseModel](self, model_type: type[Model], response: httpx2.Response) -> Model:
        try:
            return model_type.model_validate_json(response.content)
        except ValidationError:
            raise self._build_unexpected_response_error(response) from None

    @contextmanager
    def _translate_transport_errors(self) -> Iterator[None]:
        try:
            yield
        except httpx2.RequestError as cause:
            error = ServiceError(0, "unreachable", f"No response from {self._url} ({cause}). Is Inkproof running?")
            error.may_have_executed = not isinstance(cause, _UNSENT_REQUEST_ERRORS)
            raise error from None

    def _should_retry(self, error: BaseException, is_idempotent: bool) -> bool:
        if not isinstance(error, ServiceError) or (error.may_have_executed and not is_idempotent):
            return False
        if (error.status, error.code) == (404, "unexpected_answer"):
            return self._has_succeeded  # a gateway has no route to the service while it is redeployed
        # A URL that has never responded is more likely mistyped than restarting.
        return error.is_temporary and self._has_responded

    def _parse_error(self, response: httpx2.Response) -> ServiceError:
        try:
            error = ServiceError.from_problem(Problem.model_validate_json(response.content))
        except ValidationError:
            error = self._build_unexpected_response_error(response)
        error.retry_after = _parse_retry_after(response.headers.get("Retry-After", ""))
        error.may_have_executed |= response.status_code in (502, 504)
        return error

    def _build_unexpected_response_error(self, response: httpx2.Response) -> ServiceError:
        detail = (
            f"{self._url} responded {response.status_code} {response.reason_phrase} with a body that is not "
            "Inkproof's. Check the URL and any proxy."
        )
        error = ServiceError(response.status_code, "unexpected_answer", detail)
        error.may_have_executed = response.is_server_error
        return error


def drop_none(**fields: Any) -> dict[str, Any]:
    return {name: value for name, value in fields.items() if value is not None}


def build_idempotency_header(idempotency_key: str | None = None) -> dict[str, str]:
    return {"Idempotency-Key": encode_idempotency_key(idempotency_key)}


def encode_idempotency_key(key: str | None) -> str:
    """Return `key`, its SHA-256 digest if it is not a valid header value, or a random key if it is empty."""
    if not key:
        return str(uuid.uuid4())
    if key.isascii() and key.isprintable() and key == key.strip():
        return key
    return hashlib.sha256(key.encode(errors="surrogatepass")).hexdigest()


def quote_segment(text: str) -> str:
    # An unescaped ".." is resolved as the parent path, which would turn deleting a sample into deleting its user.
    return quote(text, safe="").replace(".", "%2E")


def _parse_retry_after(value: str) -> int:
    """Return the seconds that a Retry-After header asks for, as a number or as an HTTP date; 0 if it is invalid."""
    try:
        if value.isdecimal():
            return int(value)
        retry_time = parsedate_to_datetime(value).replace(tzinfo=UTC)
    except ValueError:
        return 0
    return max(0, ceil((retry_time - datetime.now(UTC)).total_seconds()))


def _compute_delay(state: tenacity.RetryCallState) -> float:
    error = state.outcome and state.outcome.exception()
    return max(_BACKOFF(state), error.retry_after if isinstance(error, ServiceError) else 0)
