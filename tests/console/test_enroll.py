from playwright.sync_api import expect

from inkproof.synthetic.sample_documents import render_signature_card
from tests.console.console_page import LOOP_STROKE
from tests.support.servers import render_genuine, render_samples


def get_sample_ids(service, user_id):
    return [sample["id"] for sample in service.get_json(f"/users/{user_id}/samples")]


def test_enroll_accepts_selected_dropped_and_pasted_files(open_console, service):
    console = open_console("enroll")
    console.get_field("User ID").fill("ann")
    console.select_files(render_genuine(0, writer=2), b"Dear Sir")
    console.dispatch_file("drop", render_genuine(1, writer=2))
    console.dispatch_file("paste", render_genuine(2, writer=2))
    expect(console.page.locator(".tile", has_text="scan-2").get_by_role("alert")).to_be_visible()
    console.click_button("Enroll 3 samples")
    expect(console.main).to_contain_text("scan-2 gave no sample")
    console.click_button("Remove scan-2")
    console.click_button("Enroll 3 samples")
    expect(console.get_field_error("User ID")).to_contain_text("already enrolled")
    expect(console.main).not_to_contain_text("mode=")

    console.get_field("User ID").fill("carol ")
    console.click_button("Enroll 3 samples")
    expect(console.decision).to_have_text("Enrolled")
    assert service.get_json("/users/carol")["user_id"] == "carol"
    expect(console.get_field("User ID")).to_have_value("")


def test_enroll_previews_card_samples_before_saving(open_console, service):
    console = open_console("enroll")
    console.get_field("User ID").fill("card")
    console.select_files(
        render_signature_card([*render_samples(range(5), writer=2), render_genuine(0, writer=1)]).to_png()
    )
    expect(console.page.locator(".tile img")).to_have_count(6)
    assert service.get("/users/card").status_code == 404
    console.click_button("Enroll 6 samples")
    expect(console.page.locator(".tile", has_text="someone else's")).to_contain_text("Signature 6")
    expect(console.alert).not_to_contain_text("region")
    console.click_button("Remove Signature 6")
    console.click_button("Enroll 5 samples")
    expect(console.decision).to_have_text("Enrolled")
    assert len(get_sample_ids(service, "card") + service.get_json("/users/card/doubtful-samples")) == 5


def test_replace_requires_existing_user(open_console):
    console = open_console("enroll")
    expect(console.get_field("Action")).not_to_contain_text("Replace")
    console.navigate_to("enroll?replace=anm")
    expect(console.alert).to_contain_text("anm")
    expect(console.page.locator("form")).to_have_count(0)
    console.navigate_to("user?id=ann")
    console.click_link("Replace samples")
    expect(console.page.get_by_role("heading", level=1)).to_have_text("Replace the samples of ann")
    expect(console.page.get_by_label("User ID")).to_have_count(0)


def test_replace_shows_old_and_new_samples_and_requires_confirmation(open_console, service):
    service.enroll("replaced", render_samples([0, 1], writer=2))
    before = get_sample_ids(service, "replaced")
    console = open_console("enroll?replace=replaced")
    console.select_files(render_genuine(2, writer=2))
    console.click_button("Replace with 1 sample")
    expect(console.dialog.get_by_alt_text("Sample")).to_have_count(2)
    expect(console.dialog.get_by_alt_text("scan-1")).to_be_visible()
    console.page.keyboard.press("Enter")  # the focus starts on Cancel
    expect(console.page.locator("form[aria-busy]")).to_have_count(0)
    assert get_sample_ids(service, "replaced") == before

    console.click_button("Replace with 1 sample")
    expect(console.dialog).to_be_visible()
    console.click_button("Replace")
    expect(console.decision).to_have_text("Enrolled")
    (after,) = get_sample_ids(service, "replaced")
    assert after not in before


def test_navigation_keeps_draft_or_confirms_discard(open_console):
    console = open_console("enroll")
    console.get_field("User ID").fill("unfinished")
    console.select_files(render_genuine(0))
    console.navigate_to("user?id=bob")
    console.click_link("Add samples")
    expect(console.dialog).to_contain_text("Discard unsaved work?")
    console.click_button("Cancel")
    expect(console.get_field("User ID")).to_have_value("unfinished")
    console.navigate_to("model")
    console.click_link("Enroll")
    expect(console.page.get_by_alt_text("scan-1")).to_be_visible()

    console.click_button("Sign out")
    console.click_button("Cancel")
    with console.page.expect_event("dialog") as dialog_event:
        console.page.close(run_before_unload=True)
    assert dialog_event.value.type == "beforeunload"
    dialog_event.value.accept()


def test_file_added_during_enrollment_is_kept(open_console, service):
    console = open_console("enroll")
    console.get_field("User ID").fill("late")
    console.select_files(*render_samples(range(4), writer=2))
    resume_request = console.delay_next_request("enroll")
    with console.page.expect_request("**/enroll"):
        console.click_button("Enroll 4 samples")
    console.dispatch_file("drop", render_genuine(4, writer=2))
    resume_request()
    expect(console.main).to_contain_text("not saved yet")
    expect(console.page.locator(".tile")).to_have_count(1)
    response = console.click_and_get_response("enroll", "Enroll 1 sample")
    assert response["user_id"] == "late" and len(response["samples"] + response["doubtful_samples"]) == 5


def test_pad_fills_small_viewport_and_confirms_discard(open_console):
    console = open_console("enroll", viewport={"width": 740, "height": 360})
    console.click_button("Pad")
    pad = console.dialog.locator("canvas")
    assert pad.bounding_box()["width"] > 700 and pad.bounding_box()["height"] > 240
    console.click_button("Done")
    expect(console.alert).to_contain_text("The pad is empty")
    console.drag_pointer(pad, LOOP_STROKE)
    console.page.keyboard.press("Escape")
    expect(console.dialog).to_contain_text("has not been added")
    console.click_button("Cancel")
    expect(console.page.locator("dialog")).to_have_count(1)
    console.click_button("Done")
    expect(console.page.get_by_alt_text("pad-1.png")).to_be_visible()


def test_camera_captures_photo_and_stops_stream(open_console):
    console = open_console("enroll")
    console.click_button("Camera")
    expect(console.page.locator("video")).not_to_have_js_property("videoWidth", 0)
    track = console.page.evaluate_handle("document.querySelector('video').srcObject.getTracks()[0]")
    console.click_button("Take photo")
    expect(console.main).to_contain_text("photo-1")
    console.click_button("Close")
    expect(console.page.locator("dialog")).to_have_count(0)
    assert track.evaluate("track => track.readyState") == "ended"


def test_enroll_sends_only_displayed_signatures(open_console, service):
    """/inspect omits low-confidence detections, which /enroll would include if it got the whole page."""
    console = open_console("enroll")
    console.patch_response("inspect", lambda body: body["signatures"].pop())
    console.get_field("User ID").fill("unsure")
    console.select_files(render_signature_card(render_samples(range(2), writer=2)).to_png())
    response = console.click_and_get_response("enroll", "Enroll 1 sample")
    assert len(response["samples"] + response["doubtful_samples"]) == 1


def test_duplicate_samples_report_nothing_added(open_console):
    console = open_console("enroll?user=ann")
    console.select_files(render_genuine(0))
    console.click_button("Enroll 1 sample")
    expect(console.decision).to_have_text("Nothing was added")
    expect(console.page.locator(".decision.warning")).to_contain_text("the same signature as an enrolled sample")


def test_pad_keeps_strokes_drawn_during_save(open_console):
    console = open_console("enroll")
    console.page.evaluate("""() => {
        const { toBlob } = HTMLCanvasElement.prototype;
        HTMLCanvasElement.prototype.toBlob = function (...parameters) {
            HTMLCanvasElement.prototype.toBlob = toBlob;
            window.finishEncoding = () => this.toBlob(...parameters);
        };
    }""")
    console.click_button("Pad")
    pad = console.dialog.locator("canvas")
    console.drag_pointer(pad, LOOP_STROKE[::3])
    console.click_button("Add another")
    console.drag_pointer(pad, LOOP_STROKE[::4])
    console.page.evaluate("finishEncoding()")
    expect(console.dialog).to_contain_text("1 signature added")
    console.click_button("Done")
    expect(console.main).to_contain_text("pad-2.png")


def test_blank_user_id_shows_plain_error(open_console):
    console = open_console("user?id=ann")
    console.click_button("Correct ID")
    console.get_field("New ID").fill(" ")
    console.click_button("Save")
    expect(console.get_field_error("New ID")).to_have_text("Fill this in.")


def test_replace_warns_of_different_writer_before_erasing(open_console, service):
    sample_ids = get_sample_ids(service, "bob")
    console = open_console("enroll?replace=bob")
    console.select_files(render_genuine(0, writer=2))
    console.click_button("Replace with 1 sample")
    expect(console.dialog).to_contain_text("do not resemble those they replace")
    expect(console.dialog.get_by_role("button", name="Replace anyway")).to_be_visible()
    assert get_sample_ids(service, "bob") == sample_ids


def test_large_card_is_uploaded_as_crops(open_console):
    """One copy of the file per sample would exceed the request limit of 100 MiB."""
    console = open_console("enroll")
    console.get_field("User ID").fill("large card")
    console.select_files(render_signature_card(render_samples(range(3), writer=2)).to_png())
    console.page.evaluate("Object.defineProperty(File.prototype, 'size', { get: () => 40 * 2 ** 20 })")
    response = console.click_and_get_response("enroll", "Enroll 3 samples")
    regions = [sample["region"] for sample in response["samples"] + response["doubtful_samples"]]
    assert len(regions) == 3 and all(right - left > 0.6 for left, _, right, _ in regions)
