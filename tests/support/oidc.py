"""An OpenID Connect provider on loopback."""

import threading
from contextlib import contextmanager
from operator import attrgetter
from urllib.parse import parse_qs, urlsplit

import flask
import httpx2
import oidc_provider_mock
import pytest
from authlib.oauth2 import OAuth2Request
from authlib.oauth2.rfc7636 import create_s256_code_challenge
from joserfc import jwk, jwt
from werkzeug.serving import make_server

GROUP_RIGHTS = {"reviewers": ["read", "verify"], "supervisors": ["admin"]}


class Provider:
    """`oidc-provider-mock`, extended to enforce PKCE and to issue faulty ID tokens.

    `claim_overrides` changes the ID token's claims. `signing_key` signs it, and `published_key` is in the JWK set.
    """

    def __init__(self):
        self.app = oidc_provider_mock.app(require_nonce=True)
        self.app.after_request(self._rewrite_response)
        self.claim_overrides, self._code_challenges = {}, {}
        self.rotate_key()

    def rotate_key(self):
        self.signing_key = self.published_key = jwk.RSAKey.generate_key(auto_kid=True)

    def set_person(self, subject, groups, email=None):
        claims = {"email": email or f"{subject}@example.org", "groups": groups}
        httpx2.put(f"{self.url}/users/{subject}", json=claims, trust_env=False).raise_for_status()

    def get_settings(self, public_url):
        return {
            "public_url": public_url,
            "oidc_issuer": self.url,
            "oidc_client_id": "inkproof",
            "oidc_client_secret": "client-secret",
            "oidc_group_rights": GROUP_RIGHTS,
        }

    def _rewrite_response(self, response):
        request = flask.request
        if request.path == "/jwks":
            return flask.jsonify(jwk.KeySet([self.published_key]).as_dict(private=False))
        if request.path == "/oauth2/authorize" and "code=" in (response.location or ""):
            (code,) = parse_qs(urlsplit(response.location).query)["code"]
            self._code_challenges[code] = request.args["code_challenge"]
        if request.path == "/oauth2/token" and response.status_code == 200:
            if create_s256_code_challenge(request.form["code_verifier"]) != self._code_challenges[request.form["code"]]:
                return flask.make_response({"error": "invalid_grant"}, 400)
            claims = jwt.decode(response.json["id_token"], flask.g.oidc_provider_mock_storage.jwk).claims
            header = {"alg": "RS256", "kid": self.signing_key.kid}
            id_token = jwt.encode(header, claims | self.claim_overrides, self.signing_key)
            return flask.jsonify(response.json | {"id_token": id_token})
        return response


@contextmanager
def start_provider():
    """The provider's host is `localhost`, so that it is cross-site to a service on 127.0.0.1."""
    provider = Provider()
    server = make_server("localhost", 0, provider.app, threaded=True)
    provider.url = f"http://localhost:{server.server_port}"
    thread = threading.Thread(target=server.serve_forever, args=(0.01,))
    thread.start()
    try:
        with pytest.MonkeyPatch.context() as monkeypatch:
            monkeypatch.setenv("AUTHLIB_INSECURE_TRANSPORT", "1")  # the mock serves plain HTTP
            for name in ("data", "redirect_uri"):  # the mock reads them where Authlib had them before 1.10
                monkeypatch.setattr(OAuth2Request, name, property(attrgetter(f"payload.{name}")), raising=False)
            yield provider
    finally:
        server.shutdown()
        thread.join()
