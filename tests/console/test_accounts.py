"""Accounts: amounts, the rule editor, and final outcomes of cheques."""

import random
import re
from decimal import Decimal
from itertools import combinations

from playwright.sync_api import expect

from inkproof.synthetic.sample_documents import render_cheque
from tests.support.servers import render_genuine, render_samples

PARSE_AMOUNTS_SCRIPT = """async (texts) => {
    const { parseAmount } = await import("./static/lib/amounts.js");
    return texts.map((text) => { try { return parseAmount(text); } catch { return null; } });
}"""
FIND_WEAKENINGS_SCRIPT = """async (pairs) => {
    const { findWeakenings } = await import("./static/reports/rules.js");
    return pairs.map(([before, after]) => findWeakenings(before, after).length > 0);
}"""


def save_account(service, account_id, signers, *rules):
    service.put(f"/accounts/{account_id}", json={"signers": signers, "rules": rules}).raise_for_status()


def test_parse_amount_reads_unambiguous_formats_only(open_console):
    expected = {"1,250.00": "1250.00", "1.250,00": "1250.00", "1 250": "1250", "1'250.5": "1250.5", "12,5": "12.5"}
    expected |= {"1.250.000": "1250000", "1,25,000.00": "125000.00", "0.125": "0.125", "25.1250": "25.1250"}
    expected |= dict.fromkeys(["25.000", "25,000", "1250.000", "1,25,0", "1.250.00", "12 50", "-5", "1e3", ".5", ""])
    generator = random.Random(0)
    for _ in range(200):
        amount = Decimal(generator.randrange(10 ** generator.randint(1, 20))) / 100
        group_separator, decimal_separator = generator.choice([",.", ".,", " ,", "\N{NARROW NO-BREAK SPACE},", "'."])
        text = f"{amount:,.2f}".translate({ord(","): group_separator, ord("."): decimal_separator})
        expected[text] = f"{amount:.2f}"
    actual = open_console("model").page.evaluate(PARSE_AMOUNTS_SCRIPT, list(expected))
    assert dict(zip(expected, actual, strict=True)) == expected


def test_find_weakenings_matches_exhaustive_comparison(open_console):
    generator, signers = random.Random(0), ["a", "b", "c", "d"]

    def generate_mandate():
        limits = sorted(generator.sample([1, 2, 3, 9], generator.randint(1, 2)))
        rules = []
        for limit in limits:
            required = generator.sample(signers, generator.randint(0, 1))
            signatures = generator.randint(1, 2)
            rule = {"up_to": None if limit == 9 else str(limit), "signatures": signatures, "required": required}
            rules.append(rule | {"review": generator.random() < 0.3, "operating_point": None})
        return {"signers": signers, "rules": rules}

    def get_permissiveness(mandate, amount, present):
        """Return 0 for rejection, 1 for review and 2 for automatic acceptance."""
        rule = next((rule for rule in mandate["rules"] if amount <= int(rule["up_to"] or 9)), None)
        is_met = rule and len(present) >= rule["signatures"] and present >= set(rule["required"])
        return 2 - rule["review"] if is_met else 0

    pairs = [(generate_mandate(), generate_mandate()) for _ in range(300)]
    documents = [
        (amount, set(present)) for amount in range(1, 6) for present in [*signers, *combinations(signers, 2), signers]
    ]
    expected = [
        any(get_permissiveness(after, *document) > get_permissiveness(before, *document) for document in documents)
        for before, after in pairs
    ]
    assert open_console("model").page.evaluate(FIND_WEAKENINGS_SCRIPT, pairs) == expected


def test_ambiguous_amount_is_refused_and_verdict_changes_result(open_console, service):
    save_account(service, "amounts", ["ann"], {"signatures": 1, "review": True})
    console = open_console("verify-account?account=amounts")
    console.select_files(render_cheque([render_genuine(6)], seed=3).to_png())
    console.get_field("Amount").fill("25.000")
    console.click_button("Verify")
    expect(console.get_field_error("Amount")).to_contain_text("ambiguous")
    console.get_field("Amount").fill("1.250,00")
    expect(console.main).to_contain_text("Read as 1,250.00")
    response = console.click_and_get_response("verify", "Verify")
    assert response["amount"] == "1250.00"
    expect(console.decision).to_contain_text("review")

    console.navigate_to("model")
    review_id = response["signatures"][0]["verification_id"]
    service.post(f"/reviews/{review_id}/verdict", json={"verdict": "forged"}).raise_for_status()
    console.navigate_to("verify-account")
    expect(console.decision).to_have_text("Rejected: judged forged")
    for route, table in [
        ("audit?event=verify_account", "main"),
        ("account?id=amounts", ".documents"),
        ("cases", "main"),
    ]:
        console.navigate_to(route)
        expect(console.page.locator(f"{table} tbody tr").first.locator(".badge")).to_have_text("Rejected")
    (row,) = (row for row in console.download_csv("Export as CSV") if row["account_id"] == "amounts")
    assert row["final_decision"] == "reject"


def test_editor_requires_replacement_of_erased_signer_and_confirms_weakening(open_console, service):
    service.enroll("treasurer", render_samples([0], writer=2)).raise_for_status()
    rules = [{"up_to": "1000", "signatures": 1}, {"signatures": 2, "required": ["treasurer"]}]
    save_account(service, "mandate", ["ann", "bob", "treasurer"], *rules)
    console = open_console("user?id=treasurer")
    console.click_button("Erase user")
    expect(console.dialog.locator("li")).to_contain_text(
        re.compile(r"mandate.*can no longer be\s+met.*including treasurer", re.DOTALL)
    )
    console.click_button("Erase")
    expect(console.page.get_by_role("heading", name="Users")).to_be_visible()
    console.navigate_to("edit-account?id=mandate")
    console.page.get_by_label("Up to").first.fill("2000")
    console.click_button("Save account")
    expect(console.get_field_error("Who must sign instead")).to_contain_text("Choose")
    console.get_field("Who must sign instead").select_option("bob")
    console.click_button("Save account")
    expect(console.dialog).to_contain_text("An amount over 1,000.00 up to 2,000.00 needs 1 signer instead of 2.")
    expect(console.dialog.get_by_role("region", name="Before")).to_contain_text("including treasurer erased")
    expect(console.dialog.get_by_role("region", name="After")).to_contain_text("including bob")
    console.click_button("Cancel")
    assert service.get_json("/accounts/mandate")["rules"][1]["required"] == ["treasurer"]
    console.click_button("Save account")
    expect(console.dialog).to_be_visible()
    console.click_button("Save weaker rules")
    expect(console.page.locator(".rules")).to_contain_text("2 signers, including bob.")
    expect(console.page.locator(".rule-changes tbody tr").first).to_contain_text("no longer needs treasurer")


def test_new_account_does_not_open_another_draft(open_console, service):
    save_account(service, "drafted", ["ann"], {"signatures": 1})
    console = open_console("edit-account?id=drafted")
    console.get_field("Up to").fill("500")
    console.click_link("Accounts")
    console.click_link("New account")
    expect(console.page.get_by_role("heading", level=1)).to_have_text("New account")
    expect(console.get_field("Up to")).to_have_value("")
    console.navigate_to("edit-account?id=drafted")
    expect(console.get_field("Up to")).to_have_value("500")
    console.click_button("Save account")  # a stricter rule needs no confirmation
    expect(console.page.locator(".rules")).to_contain_text("Up to 500.00")


def test_concurrent_account_change_is_not_overwritten(open_console, service):
    save_account(service, "shared", ["ann", "bob"], {"signatures": 1})
    console = open_console("edit-account?id=shared")
    console.get_field("Up to").fill("500")
    save_account(service, "shared", ["ann"], {"signatures": 1})
    console.click_button("Save account")
    expect(console.alert).to_contain_text("someone else has just changed this account")
    assert service.get_json("/accounts/shared")["signers"] == ["ann"]
    console.click_button("Start again from the new version")
    expect(console.page.locator(".chip")).to_have_count(1)
