"""Sessions of people who sign in through OpenID Connect. They are in the database, so all replicas agree."""

import base64
import hmac
import secrets
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime, timedelta

from pydantic import BaseModel, Field

from inkproof.answers import Key, Right
from inkproof.config import Settings
from inkproof.db.errors import StoreError
from inkproof.db.ids import get_current_time
from inkproof.db.repositories import audit, installation, sessions
from inkproof.exceptions import InkproofError
from inkproof.services.api_keys import OPERATOR, AuthenticationError, expand_rights, hash_token
from inkproof.services.errors import NotFoundError
from inkproof.services.installation import Storage

LOGIN_TIMEOUT = timedelta(minutes=10)
_PERSON_PREFIX = "person:"  # the name of an API key cannot contain a colon
_MAX_NAME_LENGTH = 100
_TOUCHES_PER_IDLE_TIMEOUT = 100  # bounds the writes of an active session, and ends an idle one at most 1% early


class SignInError(InkproofError):
    """A failed sign-in. The browser is told only `code`; `detail` is for the log."""


class LoginAttempt(BaseModel):
    """The secrets of one authorization request. The browser holds them, encrypted, until the callback."""

    state: str
    nonce: str
    code_verifier: str
    created_at: datetime = Field(default_factory=lambda: get_current_time())


@dataclass(frozen=True)
class Identity:
    """The claims of a validated ID token."""

    issuer: str
    subject: str
    name: str
    groups: list[str]


def encrypt_login_attempt(storage: Storage, attempt: LoginAttempt) -> str:
    with storage.database.connect() as connection:
        cipher = installation.load_cipher(connection, storage.keyring)
    return base64.b16encode(cipher.encrypt(attempt.model_dump_json().encode(), "login")).decode()


def decrypt_login_attempt(storage: Storage, cookie: str, state: str) -> LoginAttempt:
    """Return the attempt in `cookie`. Raise SignInError unless it is authentic, recent, and has this `state`."""
    with storage.database.connect() as connection:
        cipher = installation.load_cipher(connection, storage.keyring)
    with suppress(ValueError, StoreError):
        attempt = LoginAttempt.model_validate_json(cipher.decrypt(base64.b16decode(cookie), "login"))
        is_recent = get_current_time() - attempt.created_at < LOGIN_TIMEOUT
        if is_recent and hmac.compare_digest(attempt.state.encode(), state.encode()):
            return attempt
    raise SignInError("invalid_state", "The login cookie is missing or expired, or does not match `state`.")


def create_session(storage: Storage, identity: Identity) -> str:
    """Return a new session token. Raise SignInError, and audit it, if none of the person's groups is mapped."""
    settings, now, token = storage.settings, get_current_time(), secrets.token_urlsafe(32)
    groups = sorted(set(identity.groups) & settings.oidc_group_rights.keys())
    rights = _get_rights(settings, groups)
    printable_name = "".join(filter(str.isprintable, identity.name))[:_MAX_NAME_LENGTH]
    with storage.database.begin_write() as connection:
        # The name is bound to the subject once. A person who could change it could give their own second approval.
        name = sessions.get_or_add_person(
            connection, identity.issuer, identity.subject, _PERSON_PREFIX + printable_name
        )
        if rights:
            sessions.delete_sessions_before(connection, now - timedelta(hours=settings.session_max_hours))
            sessions.add_session(connection, hash_token(token), name, groups, now)
            details = {"subject": identity.subject, "groups": groups, "rights": rights}
            audit.record_event(connection, storage.keyring, name, "sign_in", details=details)
            return token
        refusal = {"call": "GET /auth/callback", "code": "no_rights"}
        audit.record_event(connection, storage.keyring, name, "refuse", details=refusal)
    raise SignInError(
        "no_rights", f"The claim {settings.oidc_groups_claim!r} has no group of INKPROOF_OIDC_GROUP_RIGHTS."
    )


def authenticate_session(storage: Storage, token: str, is_activity: bool) -> Key:
    """Return the session's person, with the rights that their groups map to now. Activity resets the idle timeout."""
    settings, now, digest = storage.settings, get_current_time(), hash_token(token)
    with storage.database.connect() as connection:
        session = sessions.find_session(connection, digest, settings.oidc_issuer or "")
    idle_timeout = timedelta(minutes=settings.session_idle_minutes)
    if (
        session is None
        or now - session.last_used_at >= idle_timeout
        or now - session.created_at >= timedelta(hours=settings.session_max_hours)
        or not (rights := _get_rights(settings, session.groups))
    ):
        raise AuthenticationError("session_expired", "The session has ended. Sign in again.")
    if is_activity and now - session.last_used_at > idle_timeout / _TOUCHES_PER_IDLE_TIMEOUT:
        with storage.database.begin_write(flush=False) as connection:
            sessions.touch_session(connection, digest, now)
    return Key(name=session.person, rights=rights)


def derive_csrf_token(session_token: str) -> str:
    return hmac.new(session_token.encode(), b"csrf", "sha256").hexdigest()


def end_session(storage: Storage, token: str) -> None:
    """Delete the session of `token`, if there is one."""
    with storage.database.begin_write() as connection:
        if session := sessions.find_session(connection, hash_token(token), storage.settings.oidc_issuer or ""):
            sessions.delete_session(connection, hash_token(token))
            audit.record_event(
                connection, storage.keyring, session.person, "sign_out", details={"name": session.person}
            )


def end_person_sessions(storage: Storage, name: str) -> None:
    """Delete every session of the person `name`, given with or without its `person:` prefix."""
    name = _PERSON_PREFIX + name.removeprefix(_PERSON_PREFIX)
    with storage.database.begin_write() as connection:
        if not sessions.delete_person_sessions(connection, name):
            raise NotFoundError("unknown_session", f"{name} has no session. The `sign_in` audit events have the names.")
        audit.record_event(connection, storage.keyring, OPERATOR, "sign_out", details={"name": name})


def _get_rights(settings: Settings, groups: Collection[str]) -> list[Right]:
    return expand_rights({right for group in groups for right in settings.oidc_group_rights.get(group, ())})
