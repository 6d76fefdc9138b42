"""The OpenID Connect relying party: authorization code flow with PKCE."""

import logging
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import httpx2
from authlib.common.errors import AuthlibBaseError
from authlib.integrations.starlette_client import OAuth, StarletteOAuth2App

from inkproof.config import Settings
from inkproof.services.sessions import Identity, LoginAttempt, SignInError

log = logging.getLogger(__name__)

_REQUEST_TIMEOUT_SECONDS = 10
_CLOCK_LEEWAY_SECONDS = 60


class OidcClient:
    def __init__(self, settings: Settings) -> None:
        assert settings.oidc_issuer and settings.public_url
        self._settings, self._issuer = settings, settings.oidc_issuer
        self._redirect_uri = f"{settings.public_url}/auth/callback"
        self._app: StarletteOAuth2App | None = None

    async def create_authorization_url(self) -> tuple[str, LoginAttempt]:
        """Return the provider's sign-in URL, and the secrets that `exchange_code` needs afterwards."""
        with _translate_errors("provider_unavailable"):
            app = await self._discover_provider()
            prompt = {"prompt": "login"} if self._settings.oidc_force_login else {}
            request = await app.create_authorization_url(self._redirect_uri, **prompt)
        return request["url"], LoginAttempt(
            state=request["state"], nonce=request["nonce"], code_verifier=request["code_verifier"]
        )

    async def exchange_code(self, code: str, attempt: LoginAttempt) -> Identity:
        """Redeem `code`, and validate the ID token's signature, issuer, audience, expiry and nonce."""
        with _translate_errors("invalid_token"):
            app = await self._discover_provider()
            token = await app.fetch_access_token(self._redirect_uri, code=code, code_verifier=attempt.code_verifier)
            await app.fetch_jwk_set(force=True)  # uncached, so that a new key works and a withdrawn one fails at once
            claims = await app.parse_id_token(token, attempt.nonce, leeway=_CLOCK_LEEWAY_SECONDS)
        if not claims:
            raise SignInError("invalid_token", "The token response has no id_token.")
        subject, name = str(claims["sub"]), claims.get(self._settings.oidc_name_claim)
        groups = get_groups(claims, self._settings.oidc_groups_claim)
        return Identity(self._issuer, subject, name if name and isinstance(name, str) else subject, groups)

    async def _discover_provider(self) -> StarletteOAuth2App:
        """Load the provider's metadata on first use, so that the service starts while the provider is down."""
        if self._app is None:
            secret = self._settings.oidc_client_secret
            app = OAuth().register(
                "provider",
                client_id=self._settings.oidc_client_id,
                client_secret=secret.get_secret_value() if secret else None,
                server_metadata_url=f"{self._issuer.removesuffix('/')}/.well-known/openid-configuration",
                client_kwargs={
                    "scope": f"openid {self._settings.oidc_scopes}",
                    "code_challenge_method": "S256",
                    "timeout": _REQUEST_TIMEOUT_SECONDS,
                },
            )
            issuer = (await app.load_server_metadata()).get("issuer")
            if issuer != self._issuer:
                raise SignInError(
                    "provider_unavailable",
                    f"INKPROOF_OIDC_ISSUER is {self._issuer!r}, but the provider's is {issuer!r}.",
                )
            self._app = app
        return self._app


def get_groups(claims: Mapping[str, Any], claim_name: str) -> list[str]:
    """Return the strings in the claim `claim_name`, which is a top-level name or a dotted path."""
    value: Any = claims
    for name in [claim_name] if claim_name in claims else claim_name.split("."):
        value = value.get(name) if isinstance(value, Mapping) else None
    return [group for group in (value if isinstance(value, list) else [value]) if isinstance(group, str)]


@contextmanager
def _translate_errors(protocol_error_code: str) -> Iterator[None]:
    try:
        yield
    except AuthlibBaseError as error:
        raise SignInError(protocol_error_code, str(error)) from error
    except (httpx2.HTTPError, ValueError) as error:  # ValueError: a response that is not JSON
        raise SignInError("provider_unavailable", f"{type(error).__name__}: {error}") from error
