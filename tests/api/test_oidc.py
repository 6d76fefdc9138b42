"""OpenID Connect at the level of HTTP. tests/console/test_oidc.py has the same flow in a browser."""

import time
from datetime import timedelta
from urllib.parse import parse_qs, urlsplit

import httpx2
import pytest
from joserfc import jwk
from pydantic import ValidationError
from typer.testing import CliRunner

from inkproof.api.oidc import get_groups
from inkproof.cli.main import app as cli
from inkproof.config import Settings
from inkproof.db.ids import get_current_time
from inkproof.services import sessions
from inkproof.services.backup import create_backup, restore_backup
from tests.support.fake_engine import FakeEngine, create_forged_file, create_sample_files
from tests.support.oidc import start_provider
from tests.support.servers import KEY, build_auth_header, parse_problem

pytestmark = pytest.mark.filterwarnings("ignore::authlib.deprecate.AuthlibDeprecationWarning")  # of the mock

PUBLIC_URL = "https://inkproof.example.org"
SESSION_COOKIE = "__Host-inkproof_session"


@pytest.fixture
def provider():
    with start_provider() as provider:
        provider.set_person("ann", ["reviewers", "unmapped"])
        yield provider


@pytest.fixture
def open_replica(open_api, provider):
    """Opens an in-process replica whose client keeps cookies and sends no API key."""

    def open_replica(**settings):
        api = open_api(engine=FakeEngine(), **provider.get_settings(PUBLIC_URL) | settings)
        api.base_url, api.follow_redirects = PUBLIC_URL, False
        del api.headers["Authorization"]
        return api

    return open_replica


@pytest.fixture
def advance_clock(monkeypatch):
    offsets = []
    monkeypatch.setattr(sessions, "get_current_time", lambda: get_current_time() + sum(offsets, timedelta()))
    return lambda **duration: offsets.append(timedelta(**duration))


def authorize(api, **form):
    """Start a sign-in, submit the provider's form, and return the callback URL."""
    authorization_url = api.get("/auth/login").headers["location"]
    return httpx2.post(authorization_url, data=form or {"sub": "ann"}, trust_env=False).headers["location"]


def finish_sign_in(api, callback_url):
    """Return the error code, or None after a successful sign-in."""
    console_url, _, error_code = api.get(callback_url).headers["location"].partition("#sign-in-error=")
    assert console_url == f"{PUBLIC_URL}/"
    return error_code or None


def sign_in(api, subject="ann"):
    assert finish_sign_in(api, authorize(api, sub=subject)) is None
    session = api.get_json("/auth/session")
    api.headers["X-CSRF-Token"] = session["csrf_token"]
    return session["key"]


def list_audit_events(api, **filters):
    return api.get("/audit", params=filters, headers=build_auth_header(KEY)).json()["items"]


def test_oidc_is_off_by_default(open_api):
    api = open_api(engine=FakeEngine())
    assert api.get_json("/auth/session") == {"oidc": False, "key": None, "csrf_token": None}
    assert parse_problem(api.get("/auth/login")) == (404, "not_found")


def test_sign_in_and_sign_out_apply_to_all_replicas(open_replica, database_url):
    first, second = (open_replica(database_url=database_url) for _ in range(2))
    callback_url = authorize(first)
    second.cookies = first.cookies
    response = second.get(callback_url)
    assert {"HttpOnly", "Secure", "SameSite=strict"} <= set(response.headers.get_list("set-cookie")[0].split("; "))
    first.cookies = second.cookies
    assert first.get_json("/key") == {"name": "person:ann@example.org", "rights": ["verify", "read"]}
    assert parse_problem(first.get("/key", headers=build_auth_header("wrong"))) == (401, "unauthorized")

    assert parse_problem(second.post("/auth/logout")) == (403, "csrf_failed")
    assert second.post(
        "/auth/logout", headers={"X-CSRF-Token": first.get_json("/auth/session")["csrf_token"]}
    ).is_success
    assert SESSION_COOKIE not in second.cookies
    assert parse_problem(first.get("/key")) == (401, "session_expired")
    events = list_audit_events(first, actor="person:ann@example.org")
    assert [event["action"] for event in events] == ["sign_out", "sign_in"]
    assert events[1]["details"] == {"subject": "ann", "groups": ["reviewers"], "rights": ["verify", "read"]}


def test_authorization_request_uses_pkce_and_forces_login(open_replica):
    query = parse_qs(urlsplit(open_replica().get("/auth/login").headers["location"]).query)
    assert query["code_challenge_method"] == ["S256"] and query["prompt"] == ["login"]
    assert query["scope"] == ["openid email profile"] and query["redirect_uri"] == [f"{PUBLIC_URL}/auth/callback"]


def test_unsafe_method_requires_csrf_token_of_same_session(open_replica):
    api = open_replica()
    sign_in(api)
    previous_token = api.headers["X-CSRF-Token"]
    sign_in(api)
    for token in ("", previous_token):
        assert parse_problem(api.post("/reviews/claim", headers={"X-CSRF-Token": token})) == (403, "csrf_failed")
    assert api.post("/reviews/claim").status_code == 200
    assert parse_problem(api.delete("/users/ann")) == (403, "forbidden")


def test_invalid_id_token_gives_no_session(open_replica, provider):
    api = open_replica()
    for claim, value in [
        ("iss", "https://other.example.org"),
        ("aud", "other"),
        ("nonce", "x"),
        ("exp", time.time() - 90),
    ]:
        provider.claim_overrides = {claim: value}
        assert finish_sign_in(api, authorize(api)) == "invalid_token", claim
    provider.claim_overrides = {}
    provider.signing_key = jwk.RSAKey.generate_key(parameters={"kid": provider.published_key.kid})
    assert finish_sign_in(api, authorize(api)) == "invalid_token"
    assert not api.cookies


def test_rotated_key_is_accepted_and_withdrawn_key_is_not(open_replica, provider):
    api, withdrawn_key = open_replica(), provider.signing_key
    sign_in(api)
    provider.rotate_key()
    provider.signing_key = withdrawn_key
    assert finish_sign_in(api, authorize(api)) == "invalid_token"
    provider.signing_key = provider.published_key
    assert finish_sign_in(api, authorize(api)) is None


def test_callback_requires_recent_attempt_from_same_browser(open_replica, advance_clock):
    api, other_browser = open_replica(), open_replica()
    callback_url = authorize(api)
    assert finish_sign_in(other_browser, callback_url) == "invalid_state"
    assert finish_sign_in(api, callback_url.replace("state=", "state=%C3%A9")) == "invalid_state"
    other_state = authorize(other_browser).partition("&state=")[2]
    assert (
        finish_sign_in(other_browser, f"{callback_url.partition('&state=')[0]}&state={other_state}") == "invalid_token"
    )
    callback_url = authorize(api)
    advance_clock(minutes=10)
    assert finish_sign_in(api, callback_url) == "invalid_state"
    assert finish_sign_in(api, authorize(api, action="deny")) == "access_denied"


def test_mismatched_discovery_issuer_is_reported(open_replica, provider, caplog):
    assert finish_sign_in(open_replica(oidc_issuer=f"{provider.url}/"), "/auth/login") == "provider_unavailable"
    assert "INKPROOF_OIDC_ISSUER" in caplog.text
    assert finish_sign_in(open_replica(oidc_issuer=f"{provider.url}/404"), "/auth/login") == "provider_unavailable"


def test_person_without_mapped_group_gets_no_session(open_replica, provider):
    api = open_replica()
    provider.set_person("bob", ["unmapped"])
    assert finish_sign_in(api, authorize(api, sub="bob")) == "no_rights"
    assert parse_problem(api.get("/model")) == (401, "unauthorized")
    assert [event["actor"] for event in list_audit_events(api, action="refuse")] == ["person:bob@example.org"]


def test_removed_mapping_ends_existing_session(open_replica):
    api, reconfigured = open_replica(), open_replica(oidc_group_rights={"supervisors": ["admin"]})
    sign_in(api)
    reconfigured.cookies = api.cookies
    assert parse_problem(reconfigured.get("/key")) == (401, "session_expired")


def test_idle_timeout_is_reset_by_activity_but_not_by_polling(open_replica, advance_clock):
    api = open_replica()
    sign_in(api)
    for headers in ({}, {}, {"X-Background": "true"}):
        advance_clock(minutes=29)
        assert api.get("/key", headers=headers).status_code == 200
    advance_clock(minutes=2)
    assert parse_problem(api.get("/key")) == (401, "session_expired")
    assert api.get_json("/auth/session") == {"oidc": True, "key": None, "csrf_token": None}


def test_absolute_timeout_ends_active_session(open_replica, advance_clock):
    api = open_replica(session_max_hours=1)
    sign_in(api)
    statuses = []
    for _ in range(3):
        advance_clock(minutes=25)
        statuses.append(api.get("/key").status_code)
    assert statuses == [200, 200, 401]


def test_second_approval_requires_another_subject(open_replica, provider, database_url):
    api = open_replica(database_url=database_url, forged_needs_second_key=True)
    api.enroll("writer", create_sample_files("writer", 5), headers=build_auth_header(KEY)).raise_for_status()
    review_id = api.verify(create_forged_file("writer"), "writer", headers=build_auth_header(KEY), queue="all").json()[
        "id"
    ]

    def submit_verdict():
        return api.post(f"/reviews/{review_id}/verdict", json={"verdict": "forged"})

    sign_in(api)
    assert submit_verdict().json()["action"] == "propose_verdict"
    provider.set_person("ann", ["reviewers"], email="renamed@example.org")
    assert sign_in(api)["name"] == "person:ann@example.org"
    assert parse_problem(submit_verdict()) == (409, "second_key_required")
    provider.set_person("successor", ["reviewers"], email="ann@example.org")
    sign_in(api, "successor")
    assert submit_verdict().json().items() >= {"action": "review", "actor": "person:ann@example.org#2"}.items()


def test_operator_and_restore_end_sessions(open_replica, tmp_path):
    api = open_replica()
    sign_in(api)
    create_backup(api.service, tmp_path / "backup", lambda row_count: None)
    environment = {"INKPROOF_DATA_DIR": str(tmp_path / "data")}
    assert CliRunner().invoke(cli, ["keys", "sign-out", "ann@example.org"], env=environment).exit_code == 0
    assert parse_problem(api.get("/key")) == (401, "session_expired")
    restore_backup(api.service, tmp_path / "backup", True, lambda row_count: None)
    assert parse_problem(api.get("/key")) == (401, "session_expired")


@pytest.mark.parametrize(
    ("claims", "claim_name", "expected"),
    [
        ({"groups": "one"}, "groups", ["one"]),
        ({"realm_access": {"roles": ["one", 2]}}, "realm_access.roles", ["one"]),
        ({"https://example.org/roles": ["one"]}, "https://example.org/roles", ["one"]),
        ({"realm_access": "one"}, "realm_access.roles", []),
    ],
)
def test_get_groups(claims, claim_name, expected):
    assert get_groups(claims, claim_name) == expected


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"oidc_issuer": "https://id.example.org"}, "also needs INKPROOF_PUBLIC_URL, INKPROOF_OIDC_CLIENT_ID"),
        ({"oidc_issuer": "http://id.example.org"}, "must be an https URL"),
        ({"oidc_group_rights": "reviewers=read"}, "Expecting value"),
        ({"public_url": "inkproof.example.org"}, "must be an https URL"),
        ({"oidc_group_rights": {"reviewers": ["review"]}}, "'enroll', 'verify', 'read' or 'admin'"),
    ],
)
def test_invalid_oidc_settings_are_rejected(settings, message):
    with pytest.raises(ValidationError, match=message):
        Settings(**settings)
