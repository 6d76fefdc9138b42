"""Converts every error to a problem response (RFC 9457)."""

from collections.abc import Mapping, Sequence
from http import HTTPStatus
from typing import Any

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException

from inkproof.answers import Problem
from inkproof.db.errors import AmbiguousUserError, StoreError
from inkproof.exceptions import InkproofError, InvalidInputError
from inkproof.imaging.errors import ImageTooLargeError, InvalidImageError, UnsupportedFormatError
from inkproof.services.api_keys import AuthenticationError
from inkproof.services.errors import (
    ConflictError,
    ForbiddenError,
    LockoutError,
    NotFoundError,
    PreconditionFailedError,
    RecordedError,
)

MEDIA_TYPE = "application/problem+json"
_SCHEMA_PATH = "#/components/schemas/{model}"
ERROR_RESPONSES: dict[int | str, dict[str, Any]] = {
    status: {
        "description": description,
        "content": {MEDIA_TYPE: {"schema": {"$ref": _SCHEMA_PATH.format(model="Problem")}}},
    }
    for status, description in {
        "4XX": "Refused: see `code` and `detail`.",
        "503": "Overloaded, or the database is unavailable.",
    }.items()
}

_STATUSES = {
    AuthenticationError: 401,
    ForbiddenError: 403,
    NotFoundError: 404,
    ConflictError: 409,
    AmbiguousUserError: 409,
    PreconditionFailedError: 412,
    ImageTooLargeError: 413,
    UnsupportedFormatError: 415,
    InvalidImageError: 422,
    InvalidInputError: 422,
    LockoutError: 429,
    StoreError: 503,
}


class HttpError(InkproofError):
    """An error in the request itself, raised before any use case runs."""

    def __init__(self, status: int, code: str, detail: str) -> None:
        super().__init__(code, detail)
        self.status = status


def build_problem(error: InkproofError) -> Problem:
    if isinstance(error, RecordedError):
        problem = build_problem(error.cause)
        problem.verification_id, problem.review = error.verification_id, error.is_queued
        problem.repeat, problem.repeat_by = error.is_repeat, "document" if error.is_repeat else None
        return problem
    if isinstance(error, HttpError):
        status = error.status
    else:
        status = next(status for error_type, status in _STATUSES.items() if isinstance(error, error_type))
    signatures = error.signatures if isinstance(error, InvalidInputError) else []
    title = HTTPStatus(status).phrase
    return Problem(title=title, status=status, code=error.code, detail=error.detail, signatures=signatures)


def convert_validation_errors(errors: Sequence[Mapping[str, Any]]) -> InvalidInputError:
    """Convert pydantic's errors without repeating the input, which may be an image."""
    lines = [f"{_get_field_name(error['loc'])}: {error['msg'].removeprefix('Value error, ')}." for error in errors[:5]]
    return InvalidInputError("invalid_field", " ".join(lines))


def build_error_response(error: InkproofError) -> Response:
    problem = build_problem(error)
    cause = error.cause if isinstance(error, RecordedError) else error
    response = Response(problem.model_dump_json(), problem.status, media_type=MEDIA_TYPE)
    if problem.status == 401:
        response.headers["WWW-Authenticate"] = "Bearer"
    elif isinstance(cause, LockoutError):
        response.headers["Retry-After"] = str(cause.retry_after)
    elif problem.status == 503:
        response.headers["Retry-After"] = "1"
    return response


def get_problem_schemas() -> dict[str, Any]:
    """Return the schemas that `ERROR_RESPONSES` refers to."""
    problem = Problem.model_json_schema(ref_template=_SCHEMA_PATH)
    return {**problem.pop("$defs"), "Problem": problem}


def install_error_handlers(app: FastAPI) -> None:
    for error_type in (HttpError, RecordedError, *_STATUSES):
        app.exception_handler(error_type)(_handle_error)
    app.exception_handler(RequestValidationError)(_handle_validation_error)
    app.exception_handler(HTTPException)(_handle_http_error)


async def _handle_error(request: Request, error: InkproofError) -> Response:
    response = build_error_response(error)
    request.state.code = error.code
    # The frames hold the uploads and form a reference cycle with the error, which only the collector would free.
    error.__traceback__ = error.__context__ = None
    return response


async def _handle_validation_error(request: Request, error: RequestValidationError) -> Response:
    return await _handle_error(request, convert_validation_errors(error.errors()))


async def _handle_http_error(request: Request, error: HTTPException) -> Response:
    code = HTTPStatus(error.status_code).name.lower()
    detail = f"{error.detail.rstrip('.')}. /docs describes the calls."
    response = await _handle_error(request, HttpError(error.status_code, code, detail))
    response.headers.update(error.headers or {})
    return response


def _get_field_name(location: tuple[str | int, ...]) -> str:
    return next(part for part in reversed(location) if isinstance(part, str))[:64]
