"""The console's sign-in and sign-out. These routes need no API key."""

import logging
from contextlib import suppress
from operator import attrgetter

from fastapi import APIRouter, Request, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import RedirectResponse

from inkproof.answers import Session
from inkproof.api import errors
from inkproof.api.oidc import OidcClient
from inkproof.api.security import LOGIN_COOKIE, SESSION_COOKIE, ContainerDep, check_csrf_token
from inkproof.config import Settings
from inkproof.services import sessions
from inkproof.services.api_keys import AuthenticationError
from inkproof.services.errors import NotFoundError
from inkproof.services.sessions import SignInError

log = logging.getLogger(__name__)
router = APIRouter(tags=["sign-in"], responses=errors.ERROR_RESPONSES, generate_unique_id_function=attrgetter("name"))


@router.get("/auth/session")
def get_session(request: Request, container: ContainerDep) -> Session:
    """Whether OpenID Connect is configured, and who the session cookie belongs to."""
    if token := SESSION_COOKIE.read_value(request, container.settings):
        with suppress(AuthenticationError):
            key = sessions.authenticate_session(container, token, is_activity=False)
            return Session(oidc=True, key=key, csrf_token=sessions.derive_csrf_token(token))
    return Session(oidc=container.settings.oidc_issuer is not None, key=None, csrf_token=None)


@router.get("/auth/login", include_in_schema=False)
async def start_sign_in(request: Request, container: ContainerDep) -> Response:
    try:
        url, attempt = await _get_oidc_client(request).create_authorization_url()
    except SignInError as error:
        return _redirect_to_console(request, container.settings, error)
    response = RedirectResponse(url, 303)
    cookie = await run_in_threadpool(sessions.encrypt_login_attempt, container, attempt)
    LOGIN_COOKIE.set_value(response, container.settings, cookie)
    return response


@router.get("/auth/callback", include_in_schema=False)
async def finish_sign_in(request: Request, container: ContainerDep) -> Response:
    client, settings, query = _get_oidc_client(request), container.settings, request.query_params
    try:
        cookie = LOGIN_COOKIE.read_value(request, settings)
        attempt = await run_in_threadpool(sessions.decrypt_login_attempt, container, cookie, query.get("state", ""))
        if "code" not in query:
            raise SignInError("access_denied", f"The provider returned the error {query.get('error', '')[:100]!r}.")
        identity = await client.exchange_code(query["code"], attempt)
        token = await run_in_threadpool(sessions.create_session, container, identity)
    except SignInError as error:
        response = _redirect_to_console(request, settings, error)
        if error.code == "invalid_state":  # the cookie may belong to a newer attempt in another tab
            return response
    else:
        response = _redirect_to_console(request, settings)
        SESSION_COOKIE.set_value(response, settings, token)
    LOGIN_COOKIE.delete_value(response, settings)
    return response


@router.post("/auth/logout", status_code=204)
def sign_out(request: Request, response: Response, container: ContainerDep) -> None:
    """Ends the session of the cookie, on every replica. Needs the header `X-CSRF-Token`."""
    if token := SESSION_COOKIE.read_value(request, container.settings):
        check_csrf_token(request, token)
        sessions.end_session(container, token)
        SESSION_COOKIE.delete_value(response, container.settings)


def _get_oidc_client(request: Request) -> OidcClient:
    client: OidcClient | None = request.app.state.oidc_client
    if client is None:
        raise NotFoundError("not_found", "OpenID Connect is not configured: INKPROOF_OIDC_ISSUER is not set.")
    return client


def _redirect_to_console(request: Request, settings: Settings, error: SignInError | None = None) -> Response:
    if error is None:
        return RedirectResponse(f"{settings.public_url}/", 303)
    log.warning("Sign-in failed: %s", error.detail)
    request.state.code = error.code
    return RedirectResponse(f"{settings.public_url}/#sign-in-error={error.code}", 303)
