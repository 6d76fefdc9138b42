"""The case page, the list of cases, and exceptions in the review queue."""

import re

from playwright.sync_api import expect

from inkproof.synthetic.sample_documents import render_cheque
from tests.support.servers import build_auth_header, render_genuine

RAW_TEXT_PATTERN = re.compile(r"[0-9a-f]{24}|\bUTC\b|`|\w_\w")


def test_earlier_verdict_is_corrected_from_case(open_console, service):
    earlier_id, later_id = (
        service.verify(render_genuine(2), reference=reference).json()["id"]
        for reference in ("Cheque AB-7001", "CD-7002")
    )
    for review_id in (earlier_id, later_id):
        verdict = {"verdict": "forged", "note": "a photocopy"}
        service.post(f"/reviews/{review_id}/verdict", json=verdict, headers=build_auth_header(service.keys["reviewer"]))
    console = open_console("cases", timezone_id="Europe/Paris")
    console.get_field("Reference contains").fill("ab-70")
    console.get_field("Final outcome").select_option("accept")
    expect(console.main).to_contain_text("No case matches")
    console.get_field("Final outcome").select_option("reject")
    expect(console.page.locator("tbody tr")).to_have_count(1)
    console.click_link("Cheque AB-7001")
    expect(console.decision).to_have_text("Rejected: judged forged")
    expect(console.page.get_by_alt_text("Signature in question")).to_be_visible()

    console.click_button("Correct the verdict")
    console.get_field("Mismatch").check()
    console.click_button("Correct")
    expect(console.decision).to_have_text("Rejected: judged a mismatch")
    steps = ["Sent by main", re.compile(r"\(forged\) by reviewer.*a photocopy"), "corrected (mismatch) by main"]
    expect(console.page.locator(".steps li")).to_contain_text(steps)
    assert not RAW_TEXT_PATTERN.findall(console.main.inner_text())
    assert service.get_json(f"/outcomes/{later_id}")["verdict"] == "forged"
    console.page.go_back()
    expect(console.get_field("Reference contains")).to_have_value("ab-70")


def test_case_is_overruled_with_reason_and_reference_is_corrected(open_console, service):
    case_id = service.verify(render_genuine(6, writer=2), "bob", reference="overrule").json()["id"]
    console = open_console(f"case?id={case_id}", key="auditor")
    expect(console.main).to_contain_text("may not overrule this outcome. That takes the right “verify”")

    console = open_console(f"case?id={case_id}")
    console.click_button("Overrule")
    console.get_field("Cured").check()
    console.click_button("Overrule")
    expect(console.get_field_error("Reason")).to_have_text("Give the reason.")
    console.get_field("Reason").fill("confirmed by phone")
    console.click_button("Overrule")
    expect(console.decision).to_have_text("Accepted: confirmed by the signer")
    console.click_button("Correct reference")
    console.dialog.get_by_label("Reference").fill("corrected")
    console.click_button("Save")
    expect(console.page.get_by_role("heading", level=1)).to_have_text("Case corrected")


def test_exception_is_decided_in_queue(open_console, service):
    service.put("/accounts/exception", json={"signers": ["ann", "bob"], "rules": [{"signatures": 1}]})
    form = {"amount": "1250", "reference": "unsigned", "queue": "rejections"}
    files = {"image": ("cheque.png", render_cheque([]).to_png())}
    case_id = service.post("/accounts/exception/verify", data=form, files=files).json()["verification_id"]
    console = open_console("reviews")
    expect(console.page.locator(".review-summary")).to_contain_text("No signature found")
    expect(console.page.get_by_alt_text("The document")).to_be_visible()
    expect(console.get_property("Amount")).to_have_text("1,250.00")
    expect(console.page.get_by_alt_text("Sample 1")).to_have_count(2)
    console.get_field("Genuine").check()
    console.page.get_by_role("group", name="Who has signed it?").get_by_label("bob").check()
    console.page.keyboard.press("Enter")
    expect(console.page.locator(".last-step .badge")).to_have_text("Accepted")
    assert service.get_json(f"/outcomes/{case_id}/case")["confirmed_signers"] == ["bob"]


def test_accepting_replay_requires_confirmation(open_console, service):
    first_id = service.verify(render_genuine(7, writer=1), "bob", reference="paid", queue="all").json()["id"]
    service.post(f"/reviews/{first_id}/verdict", json={"verdict": "genuine"}).raise_for_status()
    replay_id = service.verify(render_genuine(7, writer=1), "bob", reference="replay").json()["id"]
    console = open_console("reviews")
    console.get_field("Genuine").check()
    console.page.keyboard.press("Enter")
    expect(console.dialog).to_contain_text("paid twice")
    console.click_button("Cancel")
    expect(console.alert).to_have_text("Nothing was recorded.")
    assert service.get_json(f"/outcomes/{replay_id}")["status"] == "waiting"
    console.page.get_by_role("button", name="Record").click()
    expect(console.dialog).to_be_visible()
    console.click_button("Accept it again")
    expect(console.page.locator(".last-step .badge")).to_have_text("Accepted")
