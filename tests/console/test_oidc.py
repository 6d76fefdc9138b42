"""Sign-in in a browser, with the settings of docs/sign-in.md."""

import re
import shlex
import socket
import time
from pathlib import Path
from urllib.parse import urlsplit

import pytest
from playwright.sync_api import expect

from tests.support.oidc import start_provider
from tests.support.servers import Server

pytestmark = pytest.mark.filterwarnings("ignore::authlib.deprecate.AuthlibDeprecationWarning")  # of the mock


@pytest.fixture(scope="module")
def provider():
    with start_provider() as provider:
        provider.set_person("ann", ["reviewers"])
        provider.set_person("bob", ["marketing"])
        yield provider


@pytest.fixture(scope="module")
def oidc_server(provider, tmp_path_factory):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
    manual = (Path(__file__).parents[2] / "docs/sign-in.md").read_text(encoding="utf-8")
    manual = manual.replace("https://inkproof.example.org", f"http://127.0.0.1:{port}")
    exports = re.findall(r"^export INKPROOF_(\w+)=(.*)", manual.replace("https://id.example.org", provider.url), re.M)
    settings = {name: shlex.split(value)[0] for name, value in exports}
    with Server(tmp_path_factory.mktemp("oidc"), "--port", str(port), **settings) as server:
        yield server


@pytest.fixture
def page(browser, provider):
    provider.claim_overrides = {}
    with browser.new_context() as context:
        # The provider's page links a stylesheet on a CDN.
        context.route(lambda url: urlsplit(url).hostname not in ("127.0.0.1", "localhost"), lambda route: route.abort())
        yield context.new_page()


def open_provider_form(page, server, route=""):
    page.goto(f"{server.url}/{route}")
    page.locator("a[href$='auth/login']").click()
    expect(page.get_by_label("Subject", exact=True)).to_be_visible()


def submit_provider_form(page, subject="ann"):
    page.get_by_label("Subject", exact=True).fill(subject)
    page.get_by_role("button", name="Authorize", exact=True).click()


def assert_sign_in_failed(page, server, message="could not be completed"):
    expect(page.get_by_role("alert")).to_contain_text(message)
    assert page.request.get(f"{server.url}/key").status == 401


def test_person_signs_in_keeps_route_and_signs_out(page, oidc_server):
    open_provider_form(page, oidc_server, "#/reviews")
    submit_provider_form(page)
    expect(page.get_by_text("ann@example.org")).to_be_visible()
    assert page.url == f"{oidc_server.url}/#/reviews"
    (cookie,) = page.context.cookies(oidc_server.url)
    assert page.evaluate("document.cookie") == ""
    assert page.evaluate("fetch('reviews/claim', {method: 'POST'}).then((response) => response.status)") == 403

    page.reload()
    page.get_by_role("button", name="Sign out").click()
    expect(page.locator("a[href$='auth/login']")).to_be_visible()
    page.context.add_cookies([cookie])
    assert page.request.get(f"{oidc_server.url}/key").json()["code"] == "session_expired"
    actions = [event["action"] for event in oidc_server.list_items("/audit", actor="person:ann@example.org")]
    assert actions[:2] == ["sign_out", "sign_in"]
    assert cookie["value"] not in oidc_server.output


def test_person_without_mapped_group_is_told_so(page, oidc_server):
    open_provider_form(page, oidc_server)
    submit_provider_form(page, "bob")
    assert_sign_in_failed(page, oidc_server, "no group")


@pytest.mark.parametrize("claim", ["iss", "aud", "nonce", "exp"])
def test_invalid_id_token_is_rejected(page, oidc_server, provider, claim):
    provider.claim_overrides = {claim: int(time.time()) - 90 if claim == "exp" else "https://other.example.org"}
    open_provider_form(page, oidc_server)
    submit_provider_form(page)
    assert_sign_in_failed(page, oidc_server)


def test_wrong_state_is_rejected(page, oidc_server):
    open_provider_form(page, oidc_server)
    page.goto(page.url.replace("state=", "state=x"))
    submit_provider_form(page)
    assert_sign_in_failed(page, oidc_server)


def test_only_published_key_is_accepted_after_rotation(page, oidc_server, provider):
    withdrawn_key = provider.signing_key
    provider.rotate_key()
    provider.signing_key = withdrawn_key
    open_provider_form(page, oidc_server)
    submit_provider_form(page)
    assert_sign_in_failed(page, oidc_server)
    provider.signing_key = provider.published_key
    open_provider_form(page, oidc_server)
    submit_provider_form(page)
    expect(page.get_by_text("ann@example.org")).to_be_visible()
