"""Signing in, rights, proxies, small screens and WCAG."""

import itertools
from pathlib import Path

import pytest
from playwright.sync_api import expect

from inkproof.synthetic.sample_documents import render_cheque, render_signature_card
from tests.console import update_vendor
from tests.support.servers import render_genuine, render_samples

AXE_PATH = Path(__file__).parents[2] / "node_modules/axe-core/axe.min.js"
REFERENCE_NUMBERS = itertools.count()
WCAG_TAGS = ["wcag2a", "wcag2aa", "wcag21a", "wcag21aa", "wcag22aa"]
AXE_SCRIPT = """async (tags) => (await axe.run({ runOnly: tags, resultTypes: ["violations"] })).violations
    .flatMap(({ id, nodes }) => nodes.map((node) => `${id}: ${node.html} ${node.failureSummary}`))"""


def test_sign_out_and_sign_in_with_api_key(open_console, service):
    console = open_console()
    console.click_button("Sign out")
    console.page.reload()
    console.get_field("API key").fill("not-the-key")
    console.page.keyboard.press("Enter")
    expect(console.alert).to_contain_text("not valid")
    console.get_field("API key").fill(service.key)
    console.page.keyboard.press("Enter")
    expect(console.page.get_by_role("heading", name="Verify a signature")).to_be_visible()


def test_missing_rights_are_named(open_console):
    console = open_console(key="teller")
    expect(console.page.locator("nav a")).to_have_text(["Verify", "Compare", "Model"])
    console.submit_verification(render_genuine(0))
    expect(console.main).to_contain_text("may not see the samples")
    expect(console.page.locator(".report a")).to_have_count(0)
    console.navigate_to("users")
    expect(console.main).to_contain_text("That takes the right “read”")

    console = open_console("enroll?replace=ann", key="enroller")
    expect(console.main).to_contain_text("may not replace samples")


def test_console_works_under_path_prefix(open_console, service):
    console = open_console()
    unprefixed_urls = []

    def strip_prefix(route):
        if "/signatures/" not in route.request.url:
            unprefixed_urls.append(route.request.url)
        route.continue_(url=route.request.url.replace("/signatures/", "/"))

    console.page.route(f"{service.url}/**", strip_prefix)
    console.page.goto(f"{service.url}/signatures/")
    console.submit_verification(render_genuine(0))
    expect(console.page.get_by_alt_text("Sample 1")).to_be_visible()
    assert not unprefixed_urls


def visit_screens(console, service):
    """Navigate to each kind of screen, and yield its name."""
    service.put("/accounts/tour", json={"signers": ["ann", "bob"], "rules": [{"signatures": 1}]}).raise_for_status()
    document = render_cheque([render_genuine(7), render_genuine(7, writer=2)]).to_png()
    verification_id = service.verify(document, reference=f"001001 {next(REFERENCE_NUMBERS)}", queue="all").json()["id"]
    console.submit_verification(document, reference="001001")
    expect(console.page.get_by_alt_text("Sample 5")).to_be_visible()
    yield "verify"
    console.click_button("Select area")
    yield "area"
    console.click_button("Cancel")
    console.navigate_to("enroll")
    console.select_files(render_signature_card(render_samples(range(3))).to_png(), b"Dear Sir")
    expect(console.page.locator(".tile img")).to_have_count(3)
    yield "enroll"
    for route, expected_text in [
        ("reviews", "Sample 5"),
        ("cases", "001001"),
        (f"case?id={verification_id}", "Signature 1"),
        ("account?id=tour", "Any amount"),
        ("user?id=ann", "Reliability"),
        ("users", "bob"),
        ("edit-account?id=tour", "bob must sign"),
        ("audit", "Signature checked"),
        ("monitoring", "By capture channel"),
        ("model", "1,000"),
    ]:
        console.navigate_to(route)
        expect(console.main).to_contain_text(expected_text)
        yield route
    console.navigate_to(f"case?id={verification_id}")
    console.click_button("Overrule")
    expect(console.dialog).to_contain_text("New verdict")
    yield "overrule"


@pytest.mark.parametrize(("theme", "width"), [("light", 1280), ("dark", 320)])
def test_screens_fit_viewport_and_meet_wcag(open_console, service, theme, width):
    if not AXE_PATH.exists():
        pytest.skip("axe-core is not installed: it needs npm")
    console = open_console(color_scheme=theme, viewport={"width": width, "height": 800})
    console.page.evaluate(AXE_PATH.read_text())
    errors = {}
    for screen in visit_screens(console, service):
        console.wait_for_images()
        errors[screen] = console.page.evaluate(AXE_SCRIPT, WCAG_TAGS)
        if console.page.evaluate("document.documentElement.scrollWidth") > width:
            errors[screen].append("wider than the screen")
    assert not {screen: violations for screen, violations in errors.items() if violations}


def test_vendored_modules_match_pinned_packages():
    if not (update_vendor.NODE_MODULES / "preact").exists():
        pytest.skip("preact is not installed: it needs npm")
    actual = {path.name: path.read_text() for path in update_vendor.VENDOR_DIRECTORY.iterdir()}
    assert actual == update_vendor.build_vendor_files()
