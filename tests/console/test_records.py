"""Users, accounts, the audit trail and the model."""

import re
from datetime import UTC, datetime

from playwright.sync_api import expect

from inkproof.synthetic.sample_documents import render_cheque
from tests.support.servers import build_user_path, render_genuine, render_samples


def test_user_with_markup_id_is_found_renamed_and_erased_after_confirmation(open_console, service):
    user_id = "<img src=x> a/b?c&d=%41+"
    service.enroll(user_id, render_samples(range(3), writer=2))
    console = open_console("users")
    console.get_field("Search by ID").fill("<IMG")
    expect(console.page.locator("tbody tr")).to_have_count(1)
    console.click_link(user_id)
    expect(console.page.get_by_role("heading", level=1)).to_have_text(user_id)
    console.page.get_by_text("Technical details").click()
    expect(console.main).to_contain_text("Entropy")

    console.click_button("Erase Sample 1")
    console.click_button("Erase")
    expect(console.page.get_by_role("cell", name="Sample erased")).to_be_visible()
    console.click_button("Erase user")
    console.page.keyboard.press("Enter")  # the focus starts on Cancel
    expect(console.page.locator("dialog")).to_have_count(0)
    assert service.get_json(build_user_path(user_id))["sample_count"] == 2

    console.click_button("Correct ID")
    console.get_field("New ID").fill("ann")
    console.click_button("Save")
    expect(console.get_field_error("New ID")).not_to_be_empty()
    console.get_field("New ID").fill("corrected")
    console.click_button("Save")
    expect(console.page.get_by_role("heading", level=1)).to_have_text("corrected")
    console.click_button("Erase user")
    expect(console.dialog).to_contain_text("signs for no account")
    console.click_button("Erase")
    expect(console.page.get_by_role("heading", name="Users")).to_be_visible()
    assert service.get("/users/corrected").status_code == 404


def test_confusable_ids_are_annotated(open_console, service):
    cyrillic_a = "\N{CYRILLIC SMALL LETTER A}"
    for user_id in ["twin-a", f"twin-{cyrillic_a}", "twin-b\N{ZERO WIDTH SPACE}", "twin-c "]:
        service.enroll(user_id, render_samples([0], writer=2)).raise_for_status()
    console = open_console("users")
    console.get_field("Search by ID").fill("twin")
    expected = ["twin-a", "twin-bU+200B", "twin-c␣", f"twin-{cyrillic_a} Cyrillic {cyrillic_a}"]
    expect(console.page.locator("tbody a")).to_have_count(4)
    assert sorted(console.page.locator("tbody a").all_inner_texts()) == expected


def test_pending_samples_are_confirmed_or_erased(open_console):
    """The list is stubbed, because which samples are pending depends on the model."""
    pending_ids, mutations = ["first", "second"], []

    def handle_request(route):
        method, path = route.request.method, route.request.url.partition("doubtful-samples")[2]
        if path.endswith("/picture"):
            return route.fulfill(body=render_genuine(5), content_type="image/png")
        if method != "GET":
            mutations.append((method, path))
            pending_ids.remove(path.split("/")[1])
        return route.fulfill(json=[{"id": sample_id} for sample_id in pending_ids])

    console = open_console("model")
    console.page.route(re.compile("doubtful-samples"), handle_request)
    console.navigate_to("user?id=ann")
    console.click_button("Erase Doubtful sample 2")
    console.click_button("Erase")
    expect(console.page.locator("dialog")).to_have_count(0)
    console.click_button("Confirm Doubtful sample 1")
    console.click_button("Use as a sample")
    expect(console.main).not_to_contain_text("Waiting to be confirmed")
    assert mutations == [("DELETE", "/second"), ("POST", "/first/confirm")]


def test_user_history_shows_reasons_and_current_verdict(open_console, service):
    review_id = service.verify(render_genuine(1, writer=1), "bob", reference="history").json()["id"]
    service.post(f"/reviews/{review_id}/verdict", json={"verdict": "forged", "note": "a photocopy"})
    service.post(f"/reviews/{review_id}/correction", json={"verdict": "genuine"})
    console = open_console("user?id=bob")
    rows = console.page.get_by_role("row").filter(has_text="history")
    expect(rows.last).to_contain_text("Copy of a sample")
    expect(rows.last).to_contain_text("Later judged genuine by main")
    expect(rows.nth(1)).to_contain_text("a photocopy")


def test_create_account_and_verify_cheque(open_console, service):
    console = open_console("accounts")
    console.click_link("New account")
    console.get_field("Account ID").fill("12/34")
    for signer in ["ann", "nobody", "bob"]:
        console.get_field("Signer's user ID").fill(signer)
        console.page.keyboard.press("Enter")
        expect(console.alert if signer == "nobody" else console.page.locator(".chip").last).to_contain_text(signer)
    console.get_field("Signers needed").fill("2")
    console.get_field("bob must sign").check()
    console.click_button("Add a rule")
    console.get_field("Up to").fill("1,000")
    console.click_button("Save account")
    expect(console.get_field_error("Up to")).to_contain_text("ambiguous")
    console.get_field("Up to").fill("1000")
    console.click_button("Save account")
    rules = ["Up to 1,000.00", "1 signer.", "Any larger amount", "2 signers, including bob."]
    expect(console.page.locator(".rules td")).to_have_text(rules)

    console.click_link("Verify a document")
    console.select_files(render_cheque([render_genuine(6), render_genuine(6, writer=2)]).to_png())
    console.get_field("Amount").fill("1250.00")
    console.click_button("Verify")
    expect(console.decision).to_contain_text("Rejected")
    expect(console.page.locator(".reasons")).to_contain_text("bob")
    expect(console.page.locator(".report .tile")).to_have_count(2)

    console.navigate_to("edit-account")
    console.get_field("Account ID").fill("12/34")
    console.get_field("Signer's user ID").fill("ann")
    console.click_button("Save account")
    expect(console.get_field_error("Account ID")).to_contain_text("already")
    assert service.get_json("/accounts/12%2F34")["signers"] == ["ann", "bob"]


def test_audit_log_search_and_export(open_console, service):
    for reference in ["expected", "other"]:
        created_at = service.verify(render_genuine(0), reference=reference).json()["created_at"]
    day = datetime.fromisoformat(created_at).astimezone(UTC).date().isoformat()
    console = open_console("audit", key="auditor", timezone_id="UTC")
    console.get_field("Reference").fill("expected")
    console.page.get_by_label("To", exact=True).fill(day)
    console.click_button("Search")
    expect(console.page.locator("tbody tr")).to_have_count(1)
    console.page.reload()
    expect(console.page.locator("tbody tr")).to_have_count(1)
    (row,) = console.download_csv("Export as CSV")
    assert (row["reference"], row["user_id"]) == ("expected", "ann")


def test_det_curve_point_shows_rates_per_thousand(open_console, service):
    model = service.get_json("/model")
    default_point = model["operating_points"][model["operating_point"]]
    channel_rates = {"reference": "gray", "probe": "bitonal", "references": 3, "frr": 0.125, "far_skilled": None}
    console = open_console("users")
    console.page.route("**/model", lambda route: route.fulfill(json=model | {"channels": [channel_rates]}))
    console.navigate_to("model")
    expected_cells = ["Scan or photo", "Black and white", "3", "12.5%", "not measured"]
    expect(console.page.locator(".channels td")).to_have_text(expected_cells)
    expect(console.page.locator("table").first.locator("tbody tr")).to_have_count(len(model["operating_points"]))
    meaning = console.page.get_by_role("status")
    expect(meaning).to_contain_text(f"genuine signatures, about {default_point['frr'] * 1000:.0f} would be rejected")
    console.get_field("Pick a point").press("ArrowRight")
    expect(meaning).not_to_contain_text(model["operating_point"])
    console.drag_pointer(console.page.locator(".det circle").first, [(0.5, 0.5)])
    expect(meaning).to_contain_text("lenient")


def test_events_of_erased_user_do_not_link_to_new_holder(open_console, service):
    service.enroll("reused", render_samples([0], writer=2)).raise_for_status()
    service.delete("/users/reused").raise_for_status()
    service.enroll("reused", render_samples([1], writer=2)).raise_for_status()
    console = open_console("audit?user_id=reused&any_holder=true&event=enroll")
    new_holder, old_holder = (console.page.locator("td[data-column=User]").nth(index) for index in range(2))
    expect(new_holder.get_by_role("link")).to_have_text("reused")
    expect(old_holder).to_contain_text("erased")
    expect(old_holder.get_by_role("link")).to_have_count(0)


def test_user_list_total_and_order_survive_back(open_console, service):
    for user_id in ("sorted-a", "sorted-b"):
        service.enroll(user_id, render_samples([0], writer=2)).raise_for_status()
    console = open_console("users")
    console.get_field("Search by ID").fill("sorted")
    console.click_button("User")
    links = console.page.locator("tbody a")
    expect(links).to_have_text(["sorted-b", "sorted-a"])
    console.click_link("sorted-a")
    expect(console.page.get_by_role("heading", level=1)).to_have_text("sorted-a")
    console.page.go_back()
    expect(links).to_have_text(["sorted-b", "sorted-a"])
    expect(console.page.get_by_role("status")).to_have_text("2 users")
    console.get_field("Only locked users").check()
    expect(console.main).to_contain_text("No user matches")


def test_monitoring_report_is_displayed_and_downloaded(open_console, service):
    service.verify(render_genuine(3), reference="monitored").raise_for_status()
    report = service.get_json("/monitoring")
    console = open_console("monitoring", key="auditor")
    expect(console.get_property("Documents")).to_have_text(str(report["total"]["document_count"]))
    expect(console.get_property("Waiting now")).to_have_text("1")
    expect(console.main).to_contain_text("wrong acceptances are not measured")
    expect(console.page.locator(".bar-count")).to_have_text(
        [str(count or "") for count in report["total"]["score_histogram"]]
    )
    with console.page.expect_download() as download:
        console.click_button("Download report")
    assert "<svg" in download.value.path().read_text()
