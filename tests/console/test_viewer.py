"""The document viewer: zoom, pan, rotation, outlines and page count."""

import io

import pytest
from PIL import Image
from playwright.sync_api import expect

from inkproof.synthetic.sample_documents import render_cheque, render_letter, to_pdf
from tests.support.servers import render_genuine


def get_relative_box(element, container):
    """Return the left, top, right and bottom of `element` on screen, as fractions of `container`."""
    inner, outer = element.bounding_box(), container.bounding_box()
    left, top = (inner["x"] - outer["x"]) / outer["width"], (inner["y"] - outer["y"]) / outer["height"]
    return left, top, left + inner["width"] / outer["width"], top + inner["height"] / outer["height"]


def test_viewer_zooms_pans_and_rotates(open_console):
    console = open_console()
    console.select_files(render_cheque([render_genuine(5)]).to_png())
    viewport, image = console.page.locator(".viewport"), console.page.get_by_alt_text("Page 1 of")
    outline = console.page.get_by_role("button", name="Signature 1")
    left, top, right, bottom = get_relative_box(outline, image)
    fitted_width = image.bounding_box()["width"]

    console.click_button("Zoom in")
    viewport.press("+")
    zoomed_box = image.bounding_box()
    assert zoomed_box["width"] == pytest.approx(2.25 * fitted_width, abs=1)
    console.drag_pointer(viewport, [(0.5, 0.5), (0.3, 0.5)])
    assert zoomed_box["x"] - image.bounding_box()["x"] == pytest.approx(0.2 * viewport.bounding_box()["width"], abs=2)
    console.click_button("Fit")
    assert image.bounding_box()["width"] == pytest.approx(fitted_width, abs=1)

    console.click_button("Rotate")
    assert get_relative_box(outline, image) == pytest.approx((1 - bottom, left, 1 - top, right), abs=0.03)
    assert all(0 <= edge <= 1 for edge in get_relative_box(image, viewport))


@pytest.mark.parametrize("angle", [90, 270])
def test_sideways_cheque_is_upright_and_selection_maps_to_file(open_console, angle):
    cheque, content = render_cheque([render_genuine(5)]), io.BytesIO()
    Image.open(io.BytesIO(cheque.to_png())).rotate(angle, expand=True).save(content, "PNG")
    (region,) = cheque.regions
    expected_center = ((region.left + region.right) / 2, (region.top + region.bottom) / 2)
    console = open_console()
    console.select_files(content.getvalue())

    def get_center(element, scope):
        left, top, right, bottom = get_relative_box(element, scope.get_by_alt_text("Page 1 of"))
        return (left + right) / 2, (top + bottom) / 2

    outline = console.page.get_by_role("button", name="Signature 1")
    assert get_center(outline, console.main) == pytest.approx(expected_center, abs=0.06)
    console.click_button("Select area")
    console.drag_pointer(console.dialog.get_by_role("application"), [(0.1, 0.2), (0.3, 0.6)])
    console.click_button("Use selection")
    assert get_center(console.main.locator("div.outline"), console.main) == pytest.approx((0.2, 0.4), abs=0.01)


@pytest.mark.parametrize("has_other_detection", [False, True])
def test_low_confidence_signature_is_outlined_and_counted(open_console, has_other_detection):
    """/verify also judges low-confidence detections, which the stubbed /inspect omits."""
    console = open_console()
    if has_other_detection:
        console.patch_response("inspect", lambda body: body["signatures"].pop(0))
    else:
        problem = {"status": 422, "code": "no_signature", "detail": "No signature was found."}
        console.page.route("**/inspect", lambda route: route.fulfill(status=422, json=problem))
    console.get_field("User ID").fill("ann")
    console.select_files(render_cheque([render_genuine(6), render_genuine(6, writer=2)]).to_png())
    response = console.click_and_get_response("verify", "Verify")
    expected_status = "2 signatures found. Signature 2 was checked" if has_other_detection else "1 signature found"
    expect(console.page.locator(".file-input")).to_contain_text(expected_status)
    expect(console.alert).to_have_count(0)
    outline_box = get_relative_box(console.page.locator(".outline.judged"), console.page.get_by_alt_text("Page 1 of"))
    assert outline_box == pytest.approx(response["region"], abs=0.02)


def test_network_failure_while_opening_pdf_keeps_page_count(open_console):
    console = open_console()
    for path in ("preview", "inspect"):
        console.page.route(f"**/{path}", lambda route: route.abort())
    console.submit_verification(to_pdf([render_letter([]), render_letter([render_genuine(5)], 1)]))
    expect(console.alert).to_contain_text("could not be opened")
    expect(console.decision).to_have_count(0)
    console.page.unroute_all()
    console.click_button("Verify")
    expect(console.get_property("Page")).to_have_text("2 of 2")
