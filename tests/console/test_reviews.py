import itertools
import re

import pytest
from playwright.sync_api import expect

from inkproof.synthetic.sample_documents import render_cheque
from tests.console.conftest import start_console_server
from tests.support.servers import build_auth_header, render_genuine, render_samples

BATCH_IDS = itertools.count()


def enqueue_reviews(service, count):
    """Queue `count` copies of an enrolled sample, which every model sends to review. Return their IDs."""
    batch_id = next(BATCH_IDS)
    return [
        service.verify(render_genuine(0), reference=f"no. {number} of {batch_id}").json()["id"]
        for number in range(count)
    ]


def get_steps(service, review_id):
    events = service.list_items("/audit", verification=review_id, action=["review", "correct_verdict", "escalate"])
    return [(event["action"], event["details"].get("verdict"), event["details"].get("note")) for event in events][::-1]


def wait_for_review(console, review_id):
    expect(console.get_property("Check ID")).to_have_text(review_id)
    expect(console.page.get_by_role("button", name="Record")).to_be_enabled()


def test_last_selected_verdict_is_recorded_and_correctable(open_console, service):
    first, second = enqueue_reviews(service, 2)
    console = open_console("reviews")
    wait_for_review(console, first)
    console.page.keyboard.type("gf\n")
    wait_for_review(console, second)
    assert get_steps(service, first) == [("review", "forged", "")]

    console.page.keyboard.type("\n")  # a second Enter decides nothing
    expect(console.alert).to_contain_text("Choose")
    console.page.keyboard.type("u")
    expect(console.dialog.get_by_alt_text("Signature in question")).to_be_visible()
    console.page.keyboard.type("wrong key\n")
    expect(console.main).to_contain_text("Corrected to genuine")
    assert get_steps(service, first)[1:] == [("correct_verdict", "genuine", "wrong key")]
    assert get_steps(service, second) == []


def test_keyboard_navigation_and_escalation_visit_every_review(open_console, service):
    first, second, third = enqueue_reviews(service, 3)
    console = open_console("reviews", key="reviewer")
    for current, keys in [
        (first, "nhalf a note"),
        (first, None),
        (second, "j"),
        (third, "k"),
        (second, "enfor the manager\n"),
        (third, "g\n"),
        (first, "f\n"),
    ]:
        wait_for_review(console, current)
        if keys:
            console.page.keyboard.type(keys)
        else:
            console.page.keyboard.press("Escape")
            console.page.keyboard.press("j")
    expect(console.main).to_contain_text("needs another key")
    assert get_steps(service, first) == [("review", "forged", "half a note")]
    assert get_steps(service, second) == [("escalate", None, "for the manager")]
    assert get_steps(service, third) == [("review", "genuine", "")]


def test_two_reviewers_claim_different_reviews(open_console, service):
    ids = enqueue_reviews(service, 4)
    first_console = open_console("reviews")
    wait_for_review(first_console, ids[0])
    second_console = open_console("reviews")  # with the same API key
    wait_for_review(second_console, ids[1])
    second_console.page.locator(".queue button", has_text="no. 0").click()
    expect(second_console.alert).to_contain_text("is working on this review")
    expect(second_console.page.get_by_role("button", name="Record")).to_be_disabled()
    second_console.page.keyboard.press("j")
    for console, current, following in [(second_console, 1, 2), (first_console, 0, 3)]:
        wait_for_review(console, ids[current])
        console.get_field("Forged").check()
        console.page.keyboard.press("Enter")
        wait_for_review(console, ids[following])
    assert [len(get_steps(service, item)) for item in ids] == [1, 1, 0, 0]

    with first_console.page.expect_response(lambda response: response.request.method == "DELETE"):
        first_console.navigate_to("model")
    assert [review["claimed_by"] for review in service.list_items("/reviews")] == ["main", None]


def test_lost_verdict_response_reports_committed_state(open_console, service):
    first, second = enqueue_reviews(service, 2)
    console = open_console("reviews")
    wait_for_review(console, first)
    console.drop_next_response("verdict")
    console.page.keyboard.type("g\n")
    expect(console.main).to_contain_text("Recorded as genuine")
    wait_for_review(console, second)

    console.page.route("**/verdict", lambda route: route.abort(), times=1)
    console.page.keyboard.type("f\n")
    expect(console.alert).to_contain_text("Not recorded")
    assert get_steps(service, second) == []

    console.drop_next_response("verdict")
    console.page.route("**/audit?*limit=1", lambda route: route.abort(), times=1)
    console.page.keyboard.press("Enter")
    expect(console.alert).to_contain_text("not known whether")
    console.page.keyboard.press("Enter")
    expect(console.main).to_contain_text("Recorded as forged")
    assert get_steps(service, second) == [("review", "forged", "")]


def test_queue_is_polled_and_paginated(open_console, service):
    console = open_console("model")
    console.page.clock.install()
    console.navigate_to("reviews")
    expect(console.main).to_contain_text("Nothing is waiting")
    ids = enqueue_reviews(service, 52)
    console.page.clock.fast_forward(10_000)
    wait_for_review(console, ids[0])
    expect(console.page.get_by_role("heading", name="52 waiting")).to_be_visible()
    console.click_button("Show more")
    expect(console.page.locator(".queue li")).to_have_count(52)

    verdict = {"verdict": "genuine", "desk": console.desk_id}  # no other desk can decide a claimed review
    service.post(f"/reviews/{ids[0]}/verdict", json=verdict).raise_for_status()
    console.page.clock.fast_forward(10_000)
    expect(console.alert).to_contain_text("judged it genuine")
    expect(console.page.locator(".queue li")).to_have_count(51)
    expect(console.get_property("Check ID")).to_have_text(ids[0])  # a poll never replaces the open review


def test_review_outlines_signature_beside_samples(open_console, service):
    review = service.verify(
        render_cheque([render_genuine(6, writer=1)]).to_png(), "bob", reference="001001", queue="all"
    ).json()
    console = open_console("reviews", key="auditor")
    expect(console.page.locator(".review-summary")).to_contain_text("001001")
    expect(console.page.locator(".references img")).to_have_count(5)
    expect(console.get_property("Checked by")).to_have_text("main")
    page, outline = (console.page.locator(f".page-figure {part}").bounding_box() for part in ("img", ".outline"))
    assert abs((outline["x"] - page["x"]) / page["width"] - review["region"][0]) < 0.01
    expect(console.main).to_contain_text("may not decide reviews")
    console.click_button("Enlarge")
    assert console.dialog.get_by_alt_text("The document").bounding_box()["width"] > 2 * page["width"]


def test_shortcuts_work_while_filter_has_focus(open_console, service):
    (review_id,) = enqueue_reviews(service, 1)
    console = open_console("reviews")
    wait_for_review(console, review_id)
    queue_filter = console.get_field("Which reviews")
    queue_filter.select_option("waiting")
    queue_filter.press("e")
    expect(console.get_field("Escalate")).to_be_checked()
    expect(queue_filter).to_have_value("waiting")
    wait_for_review(console, review_id)


def test_erased_images_are_gone_on_return(open_console, service):
    service.enroll("erased", render_samples(range(3), writer=2)).raise_for_status()
    console = open_console()
    console.submit_verification(render_genuine(0, writer=2), "erased")
    references, heat_map = console.page.locator(".references img"), console.page.get_by_alt_text("Differences")
    for route in ("verify", "reviews"):
        console.navigate_to(route)
        expect(references).to_have_count(3)
        expect(heat_map).to_be_visible()

    console.navigate_to("user?id=erased")
    console.click_button("Erase Sample 1")
    console.click_button("Erase")
    expect(console.page.locator("dialog")).to_have_count(0)
    for route in ("reviews", "verify"):
        console.navigate_to(route)
        expect(references).to_have_count(2)
    expect(heat_map).to_have_count(0)

    service.delete("/users/erased").raise_for_status()
    for route, expected_text in [("reviews", "Nothing is waiting"), ("verify", "appear here")]:
        console.navigate_to(route)
        expect(console.main).to_contain_text(expected_text)
        expect(console.main.locator("img")).to_have_count(0)


@pytest.fixture(scope="module")
def second_key_server(tmp_path_factory):
    with start_console_server(tmp_path_factory, forged_needs_second_key=True) as server:
        yield server


def test_colleague_proposal_is_shown_on_return(open_console, second_key_server):
    server = second_key_server
    (review_id,) = enqueue_reviews(server, 1)
    console = open_console("reviews", server=server)
    wait_for_review(console, review_id)
    console.get_field("Note").fill("keeps the draft")
    with console.page.expect_response(lambda response: response.request.method == "DELETE"):
        console.navigate_to("model")
    proposal = {"verdict": "forged", "note": "traced outline"}
    server.post(f"/reviews/{review_id}/verdict", json=proposal, headers=build_auth_header(server.keys["reviewer"]))
    console.navigate_to("reviews")
    expect(console.page.locator(".review-summary")).to_contain_text(
        re.compile(r"\(forged\) by reviewer.*traced outline")
    )
    wait_for_review(console, review_id)
    console.page.keyboard.type("f\n")
    expect(console.main).to_contain_text("Recorded as forged")


def test_audit_log_shows_reopened_review_as_waiting(open_console, second_key_server):
    server = second_key_server
    review_id = server.verify(render_genuine(1), reference="reopened").json()["id"]
    for endpoint, verdict in [("verdict", "genuine"), ("correction", "forged")]:
        server.post(f"/reviews/{review_id}/{endpoint}", json={"verdict": verdict}).raise_for_status()
    console = open_console("audit?reference=reopened", server=server)
    row = console.page.get_by_role("row").filter(has_text="Signature checked")
    expect(row).to_contain_text("Waiting for review")
    expect(row).not_to_contain_text("genuine")
    server.post(
        f"/reviews/{review_id}/verdict", json={"verdict": "forged"}, headers=build_auth_header(server.keys["reviewer"])
    )
    console.poll_server()
    expect(row).to_contain_text("Later judged forged by reviewer")


def test_duplicates_are_shown_side_by_side_and_dismissed(open_console, second_key_server):
    """This server has few users, so the comparison of all pairs is quick."""
    server = second_key_server
    server.enroll("ann again", render_samples(range(5, 8))).raise_for_status()
    console = open_console("duplicates", server=server)
    expect(console.page.locator(".duplicate h2")).to_have_text(["ann", "ann again"])
    expect(console.page.locator(".duplicate img")).to_have_count(6)
    console.click_button("Dismiss: different people")
    expect(console.main).to_contain_text("Dismissed")
    assert server.list_items("/duplicates") == []
    console.click_button("Undo")
    expect(console.page.locator(".duplicate img")).to_have_count(6)
    assert len(server.list_items("/duplicates")) == 1


@pytest.mark.slow
def test_two_reviewers_on_two_postgresql_replicas(open_console, postgres, start_server):
    database_url = postgres.create_database()
    first_server, second_server = (start_server(database_url=database_url) for _ in range(2))
    first_server.enroll("ann", render_samples(range(5))).raise_for_status()
    review_ids = enqueue_reviews(second_server, 4)
    consoles = []
    for server, review_id in zip((first_server, second_server), review_ids, strict=False):
        consoles.append(open_console("reviews", server=server))
        wait_for_review(consoles[-1], review_id)
    for console, keys, next_id in zip(consoles, ("f\n", "m\n"), review_ids[2:], strict=True):
        console.page.keyboard.type(keys)
        wait_for_review(console, next_id)
    assert [len(get_steps(first_server, review_id)) for review_id in review_ids] == [1, 1, 0, 0]

    for console in consoles:
        console.navigate_to(f"case?id={review_ids[0]}")
        expect(console.decision).to_have_text("Rejected: judged forged")
    consoles[1].click_button("Correct the verdict")
    consoles[1].get_field("Mismatch").check()
    consoles[1].click_button("Correct")
    expect(consoles[0].decision).to_have_text("Rejected: judged a mismatch")  # within one poll interval
