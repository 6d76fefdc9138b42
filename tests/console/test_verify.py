import re

import pypdfium2
from playwright.sync_api import expect

from inkproof.synthetic.sample_documents import render_cheque, render_letter, to_pdf
from tests.console.console_page import REJECTION_LIMIT
from tests.support.servers import render_genuine


def build_contract(*signatures):
    """Return a PDF with one page per signature, and the signature regions of each page."""
    pages = [render_letter([signature] if signature else [], seed) for seed, signature in enumerate(signatures)]
    return to_pdf(pages), [page.regions for page in pages]


def test_demo_accepts_genuine_signature_and_rejects_forgery(open_console, start_server):
    server = start_server()
    console = open_console(server=server)
    assert server.key not in console.page.url
    console.click_button("Add made-up users")
    console.click_button("Try a genuine signature")
    expect(console.decision).to_contain_text("Accepted")
    console.click_button("Try a forgery")
    expect(console.decision).to_contain_text("Rejected")
    score, threshold = (console.page.locator(mark).bounding_box()["x"] for mark in (".score", ".threshold"))
    assert score < threshold
    expect(console.page.get_by_alt_text("Displacement")).to_be_hidden()
    console.page.get_by_text("Technical details").click()
    expect(console.page.get_by_alt_text("Displacement")).to_be_visible()


def test_displayed_page_is_verified(open_console):
    document, (_, (region,)) = build_contract(render_genuine(5), render_genuine(5, writer=2))
    console = open_console()
    console.get_field("User ID").fill("ann")
    console.select_files(document)
    console.click_button("Select area")
    expect(console.dialog.get_by_alt_text("Page 1 of")).to_be_visible()
    resume_request = console.delay_next_request("preview")
    console.dialog.get_by_role("textbox").fill("2")  # with no Enter, and without leaving the field
    expect(console.dialog.get_by_role("application")).to_have_count(0)
    resume_request()
    expect(console.dialog.get_by_alt_text("Page 2 of")).to_be_visible()
    console.drag_pointer(
        console.dialog.get_by_role("application"), [(region.left, region.top), (region.right, region.bottom)]
    )
    console.click_button("Use selection")
    expect(console.page.locator("dialog")).to_have_count(0)
    assert console.click_and_get_response("verify", "Verify")["page"] == 2
    expect(console.decision).to_contain_text("Rejected")

    console.click_button("Previous page")
    expect(console.decision).to_have_count(0)
    assert console.click_and_get_response("verify", "Verify")["page"] == 1
    expect(console.get_property("Page")).to_have_text("1 of 2")


def test_viewer_opens_at_signed_page_and_moves_to_judged_page(open_console):
    document, _ = build_contract(None, render_genuine(6, writer=2), render_genuine(6))
    console = open_console()
    console.get_field("User ID").fill("ann")
    console.select_files(document)
    expect(console.page.get_by_alt_text("Page 2 of")).to_be_visible()
    console.get_field("Check all pages").check()
    console.click_button("Verify")
    expect(console.get_property("Page")).to_have_text("3 of 3")
    expect(console.page.get_by_alt_text("Page 3 of")).to_be_visible()


def test_selected_signature_is_verified(open_console):
    console = open_console()
    console.get_field("User ID").fill("ann")
    console.select_files(render_cheque([render_genuine(7), render_genuine(7, writer=2)]).to_png())
    expect(console.main).to_contain_text("2 signatures found")
    best = console.click_and_get_response("verify", "Verify")
    console.click_button("Signature 2")
    picked = console.click_and_get_response("verify", "Verify")
    assert best["region"][0] < picked["region"][0] and picked["decision"] == "reject"


def test_area_is_set_by_keyboard_clicks_and_handles(open_console):
    console = open_console()
    console.select_files(render_letter([]).to_png())
    expect(console.alert).to_contain_text("Select area")
    console.get_field("User ID").fill("ann")
    expect(console.alert).to_be_visible()
    assert "`" not in console.alert.inner_text()
    console.click_button("Select area")
    area = console.dialog.get_by_role("application")

    def get_insets():
        inset = area.locator(".selection").evaluate("({style}) => [style.left, style.top, style.right, style.bottom]")
        return [round(float(edge.rstrip("%"))) for edge in inset]

    area.press("ArrowLeft")
    area.press("Shift+ArrowDown")
    assert get_insets() == [28, 40, 32, 38]
    for corner in [(0.1, 0.1), (0.5, 0.3)]:
        console.drag_pointer(area, [corner])
    assert get_insets() == [10, 10, 50, 70]
    console.drag_pointer(area, [(0.5, 0.3), (0.8, 0.6)])
    assert get_insets() == [10, 10, 20, 40]
    area.press("Enter")
    expect(console.main).to_contain_text("Only the selected signature is checked")


def test_input_change_clears_result(open_console):
    console = open_console()
    for change in [
        lambda: console.get_field("User ID").fill("bob"),
        lambda: console.get_field("Strictness").select_option("strict"),
        lambda: console.dispatch_file("drop", render_genuine(6)),
    ]:
        console.submit_verification(render_genuine(5), reference="1001")
        expect(console.decision).to_be_visible()
        change()
        expect(console.decision).to_have_count(0)
    expect(console.get_field("Reference")).to_have_value("")  # it was the last document's

    resume_request = console.delay_next_request("verify")
    with console.page.expect_request("**/verify"):
        console.click_button("Verify")
    console.get_field("User ID").fill("bob")
    resume_request()
    expect(console.page.locator("form[aria-busy]")).to_have_count(0)
    expect(console.decision).to_have_count(0)


def test_retry_after_lost_response_is_idempotent(open_console, service):
    console = open_console()
    console.drop_next_response("verify")
    console.submit_verification(render_genuine(5, writer=1), "bob", reference="lost")
    expect(console.alert).to_contain_text("did not answer")
    console.click_button("Verify")
    expect(console.decision).to_be_visible()
    assert len(service.list_items("/audit", reference="lost", action="verify")) == 1


def test_copy_of_reference_hides_score(open_console):
    console = open_console()
    console.submit_verification(render_genuine(0))
    expect(console.decision).to_have_text("Rejected: a copy")
    expect(console.main).not_to_contain_text("Likely genuine")
    console.click_link("Open the review")
    expect(console.page.locator(".review-summary")).to_contain_text("Copy of a sample")
    expect(console.main).not_to_contain_text("Likely genuine")


def test_field_errors_and_lockout_are_displayed(open_console, service):
    console = open_console(viewport={"width": 360, "height": 640})
    console.submit_verification(render_genuine(5), "nobody")
    expect(console.get_field_error("User ID")).to_contain_text("nobody")
    expect(console.alert).to_be_in_viewport()
    expect(console.get_field("User ID")).to_be_focused()

    for index in range(REJECTION_LIMIT):
        service.verify(render_genuine(index, writer=2), "ann")
    console.submit_verification(render_genuine(5))
    expect(console.get_field_error("User ID")).to_contain_text("rejections an hour")
    console.navigate_to("users")
    expect(console.page.get_by_role("row").filter(has_text="Locked")).to_contain_text("ann")
    console.click_link("ann")
    expect(console.main).to_contain_text("Locked until")
    console.click_button("Unlock")
    expect(console.main).not_to_contain_text("Locked until")
    assert service.get_json("/users/ann")["locked_until"] is None


def test_record_prints_on_one_page(open_console):
    console = open_console(key="reviewer", timezone_id="Asia/Tokyo")
    console.submit_verification(build_contract(None, render_genuine(5))[0], reference="Case 77")
    expect(console.page.get_by_alt_text("Sample 5")).to_be_visible()
    console.wait_for_images()
    for paper in ("A4", "Letter"):
        (printed,) = pypdfium2.PdfDocument(console.page.pdf(format=paper))
        text = printed.get_textpage().get_text_range()
        assert all(word in text for word in ["ann", "reviewer", "scan-1", "2 of 2", "Case 77", "Asia/Tokyo"]), text
        assert not re.search("Browse|Print", text)


def test_compare_with_uploaded_references(open_console):
    console = open_console("compare", key="teller")
    console.select_files(render_genuine(0), render_genuine(1), render_genuine(2))
    console.dispatch_file("paste", render_genuine(5, writer=2))  # goes to the empty file input
    console.click_button("Compare")
    expect(console.decision).to_contain_text("Rejected")
    expect(console.page.locator(".references img")).to_have_count(3)
    console.click_button("Remove scan-2")
    expect(console.decision).to_have_count(0)


def test_search_by_signature(open_console):
    console = open_console("search")
    console.select_files(render_genuine(6, writer=1))
    best = console.click_and_get_response("search", "Search")["matches"][0]
    expect(console.page.get_by_role("heading", level=3).first).to_have_text(best["user_id"])
    expect(console.page.get_by_alt_text("Sample 1").first).to_be_visible()
