import shutil
from contextlib import ExitStack, contextmanager

import pytest
from playwright.sync_api import expect, sync_playwright

from inkproof.config import Settings
from inkproof.services import api_keys
from inkproof.services.installation import open_storage
from tests.console.console_page import REJECTION_LIMIT, ConsolePage
from tests.support.servers import KEY, Server, build_auth_header, render_samples

CHROMIUM_FLAGS = ["--disable-quic", "--use-fake-device-for-media-stream", "--use-fake-ui-for-media-stream"]
RIGHTS_BY_KEY_NAME = {"teller": ["verify"], "auditor": ["read"], "reviewer": ["read", "verify"], "enroller": ["enroll"]}


@pytest.fixture(scope="module")
def browser():
    chromium = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
    if chromium is None:
        pytest.skip("Chromium is not installed")
    expect.set_options(timeout=30_000)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=CHROMIUM_FLAGS)


@contextmanager
def start_console_server(tmp_path_factory, **options):
    """Start a server with the users ann and bob, and one API key per entry of RIGHTS_BY_KEY_NAME."""
    data_dir = tmp_path_factory.mktemp("console") / "data"
    settings = Settings(data_dir=data_dir, api_key=KEY)
    with open_storage(settings) as storage:
        tokens = {name: api_keys.create_key(storage, name, rights) for name, rights in RIGHTS_BY_KEY_NAME.items()}
    with Server(data_dir, max_rejects_per_hour=REJECTION_LIMIT, **options) as server:
        server.keys = tokens
        server.enroll("ann", render_samples(range(5))).raise_for_status()
        server.enroll("bob", render_samples(range(5), writer=1)).raise_for_status()
        yield server


@pytest.fixture(scope="session")
def console_server(tmp_path_factory):
    with start_console_server(tmp_path_factory) as server:
        yield server


@pytest.fixture
def service(browser, console_server):
    """The shared server, with the unlocked users ann and bob and an empty review queue."""
    for review in console_server.list_items("/reviews"):
        console_server.post(f"/reviews/{review['id']}/verdict", json={"verdict": "forged"}).raise_for_status()
    for user_id in ("ann", "bob"):
        console_server.delete(f"/users/{user_id}/rejections").raise_for_status()
    return console_server


@pytest.fixture
def open_console(browser, service):
    """Open signed-in pages. Fail the test on a script error, a CSP violation or a request to another host."""
    errors = []

    def open_console(route="", key=None, server=service, **options):
        api_key = server.keys[key] if key else server.key
        options = {"viewport": {"width": 1280, "height": 900}} | options
        stack.callback(lambda: release_claims(server, api_key, console.desk_id))
        page = stack.enter_context(browser.new_context(**options)).new_page()
        page.on("pageerror", lambda error: errors.append(error.stack))
        page.on("console", lambda entry: "Content Security Policy" in entry.text and errors.append(entry.text))
        page.on("request", lambda request: is_local_url(request.url) or errors.append(request.url))
        console = ConsolePage(page, server.url)
        console.sign_in(api_key, route)
        return console

    with ExitStack() as stack:
        yield open_console
    assert not errors


def release_claims(server, api_key, desk_id):
    """A closing browser context may not send its release, and the claim would block the next test."""
    if desk_id and not server.is_closed:
        for review in server.list_items("/reviews"):
            if review["claimed_by"]:
                server.delete(
                    f"/reviews/{review['id']}/claim", params={"desk": desk_id}, headers=build_auth_header(api_key)
                )


def is_local_url(url):
    return url.startswith("data:") or "//127.0.0.1:" in url
