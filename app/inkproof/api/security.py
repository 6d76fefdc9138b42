"""Authentication and authorization. Both, and admission control, happen before a request body is read."""

import hmac
from collections.abc import Callable, Coroutine
from dataclasses import dataclass
from operator import attrgetter
from typing import Annotated, Any, Literal
from urllib.parse import unquote

from fastapi import APIRouter, Depends, Request, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.exceptions import RequestValidationError
from fastapi.routing import APIRoute
from starlette.routing import Match
from starlette.types import Scope

from inkproof.answers import Key, Right
from inkproof.api import errors
from inkproof.api.errors import HttpError
from inkproof.api.forms import UploadForm
from inkproof.api.uploads import MAX_JSON_BYTES, MAX_REQUEST_BYTES, BoundedRequest
from inkproof.config import Settings
from inkproof.exceptions import InkproofError
from inkproof.services import api_keys, sessions
from inkproof.services.audit import record_refusal
from inkproof.services.container import ServiceContainer
from inkproof.services.errors import ForbiddenError

SECURITY_SCHEMES = {"key": {"type": "http", "scheme": "bearer"}}


@dataclass(frozen=True)
class Cookie:
    """An HttpOnly cookie that the browser drops when it closes. Its value's lifetime is enforced by the server."""

    name: str
    same_site: Literal["strict", "lax"]

    def read_value(self, request: Request, settings: Settings) -> str:
        """Return the value, or "" if it is absent or OpenID Connect is off."""
        return request.cookies.get(self._get_name(settings), "") if settings.oidc_issuer else ""

    def set_value(self, response: Response, settings: Settings, value: str, max_age: int | None = None) -> None:
        response.set_cookie(
            self._get_name(settings), value, max_age, secure=_is_https(settings), httponly=True, samesite=self.same_site
        )

    def delete_value(self, response: Response, settings: Settings) -> None:
        self.set_value(response, settings, "", max_age=0)

    def _get_name(self, settings: Settings) -> str:
        # The prefix keeps other subdomains from setting the cookie. Browsers allow it only over HTTPS.
        return f"__Host-{self.name}" if _is_https(settings) else self.name


SESSION_COOKIE = Cookie("inkproof_session", "strict")
LOGIN_COOKIE = Cookie("inkproof_login", "lax")  # must accompany the provider's cross-site redirect


def _is_https(settings: Settings) -> bool:
    return (settings.public_url or "").startswith("https:")


def require_rights(*rights: Right) -> dict[str, Any]:
    """Return a route's `openapi_extra`. SecuredRoute requires it, and enforces the rights that it documents."""
    return {"security": [{"key": list(rights)}]}


def require_any_right(*rights: Right) -> dict[str, Any]:
    """As `require_rights`, for a route that accepts any one of `rights`."""
    return {"security": [{"key": [right]} for right in rights]}


def create_secured_router(tag: str) -> APIRouter:
    return APIRouter(
        route_class=SecuredRoute,
        tags=[tag],
        responses=errors.ERROR_RESPONSES,
        generate_unique_id_function=attrgetter("name"),
    )


class SecuredRoute(APIRoute):
    """A route that authenticates its requests. A dependency would run only after FastAPI has read the body."""

    def matches(self, scope: Scope) -> tuple[Match, Scope]:
        """Match the raw path, so that `%2F` in an id is not a separator. Path parameters stay percent-encoded."""
        return super().matches({**scope, "path": scope["raw_path"].decode("latin-1")})

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handle_request = super().get_route_handler()
        rights, *alternatives = (requirement["key"] for requirement in (self.openapi_extra or {})["security"])
        body: Any = self.body_field and self.body_field.field_info.annotation
        form = body if isinstance(body, type) and issubclass(body, UploadForm) else None
        single_fields = form.list_single_fields() if form else []

        async def handle_secured_request(raw_request: Request) -> Response:
            request = BoundedRequest(raw_request.scope, raw_request.receive)
            request.state.key = await _authenticate_request(request)
            try:
                return await admit_and_handle(request)
            except (InkproofError, RequestValidationError) as error:
                if rights:
                    await _audit_refusal(request, self.path_format, error)
                raise

        async def admit_and_handle(request: BoundedRequest) -> Response:
            if not any(set(alternative) <= set(request.state.key.rights) for alternative in alternatives):
                check_rights(request.state.key, *rights)
            size = request.set_size_limit(MAX_REQUEST_BYTES if form else MAX_JSON_BYTES)
            async with request.app.state.admission.admit(size) as resize_reservation:
                try:
                    if form:
                        await request.read_form(single_fields, form.all_or_nothing)
                    elif body:
                        await request.body()
                    resize_reservation(request.size)
                    return await handle_request(request)
                finally:
                    await request.close()

        return handle_secured_request


async def _authenticate_request(request: Request) -> Key:
    """Return the principal of the `Authorization` header or, if there is no such header, of the session cookie."""
    container: ServiceContainer = request.app.state.service
    if "authorization" not in request.headers and (token := SESSION_COOKIE.read_value(request, container.settings)):
        if request.method not in ("GET", "HEAD"):
            check_csrf_token(request, token)
        is_activity = request.headers.get("x-background") != "true"
        return await run_in_threadpool(sessions.authenticate_session, container, token, is_activity)
    scheme, _, token = request.headers.get("authorization", "").partition(" ")
    token = token.strip()
    if scheme.lower() != "bearer" or not token:
        raise HttpError(401, "unauthorized", "Send an API key in the header `Authorization: Bearer KEY`.")
    if hmac.compare_digest(api_keys.hash_token(token), request.app.state.main_key_digest):
        return api_keys.MAIN_KEY
    return await run_in_threadpool(api_keys.authenticate_token, container, token)


def check_csrf_token(request: Request, session_token: str) -> None:
    expected_token = sessions.derive_csrf_token(session_token)
    if not hmac.compare_digest(request.headers.get("x-csrf-token", "").encode(), expected_token.encode()):
        raise HttpError(403, "csrf_failed", "Send the `csrf_token` of GET /auth/session in the header `X-CSRF-Token`.")


async def _audit_refusal(request: BoundedRequest, route: str, error: InkproofError | RequestValidationError) -> None:
    """Audit every 403, and any other client error of a method other than GET."""
    if isinstance(error, RequestValidationError):
        error = errors.convert_validation_errors(error.errors())
    problem = errors.build_problem(error)
    if problem.status == 403 or (problem.status < 500 and request.method != "GET"):
        user_id = unquote(request.path_params.get("user_id", "")) or request.fields.get("user_id")
        fields = f"{request.method} {route}", problem.code, user_id, request.fields.get("reference")
        await run_in_threadpool(record_refusal, request.app.state.service, request.state.key.name, *fields)


def check_rights(key: Key, *rights: Right) -> None:
    for right in rights:
        if right not in key.rights:
            raise ForbiddenError(f"{key.name!r} lacks the right {right!r}. Use a key or sign-in that has it.")


async def _get_container(request: Request) -> Any:
    return request.app.state.service


async def _get_principal(request: Request) -> Any:
    return request.state.key


ContainerDep = Annotated[ServiceContainer, Depends(_get_container)]
PrincipalDep = Annotated[Key, Depends(_get_principal)]
