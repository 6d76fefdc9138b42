from functools import partial

import pytest

from inkproof.db import tables
from inkproof.services.reviews import verdicts
from tests.support.fake_engine import (
    copy_file,
    create_forged_file,
    create_genuine_file,
)
from tests.support.rows import count_rows
from tests.support.servers import parse_problem
from tests.support.workflows import (
    NEAR_THRESHOLD_SCORE,
    create_cheque,
    create_key,
    enroll_writers,
    get_codes,
    get_outcome,
    list_actions,
    list_ids,
    post_overrule,
    post_step,
    queue_review,
    run_concurrently,
    save_account,
    submit_verdict,
    verify_cheque,
    verify_file,
)


@pytest.fixture
def api(any_fake_api):
    return enroll_writers(any_fake_api, "ann")


def get_sample_count(api):
    return api.get_json("/users/ann")["sample_count"]


def test_concurrent_verdicts_decide_once(api):
    review_id, body = queue_review(api, reference="17"), {"verdict": "forged", "note": "Traced.\n\x00<b>"}
    assert parse_problem(post_step(api, review_id, "verdict", verdict="unsure")) == (422, "invalid_field")
    responses = run_concurrently(*[partial(post_step, api, review_id, "verdict", **body)] * 3)
    assert sorted(response.status_code for response in responses) == [200, 404, 404]
    assert all("'main' judged it forged" in response.text for response in responses if response.is_error)
    (event,) = api.list_items("/audit", action="review", reference="17")
    assert event["details"] == body | {"verification": review_id} and event["score"] == NEAR_THRESHOLD_SCORE
    assert parse_problem(api.get(f"/reviews/{review_id}/picture")) == (404, "unknown_review")


def test_idempotency_key_repeats_claims_and_verdicts(api):
    review_id, _ = queue_review(api), queue_review(api)
    steps = [("claim", {}), (f"{review_id}/escalate", {}), (f"{review_id}/claim", {})]
    steps += [(f"{review_id}/verdict", {"verdict": "forged"}), (f"{review_id}/correction", {"verdict": "genuine"})]
    for path, body in steps:
        send = partial(api.post, f"/reviews/{path}", json=body, headers={"Idempotency-Key": path})
        first, *repeats = [*run_concurrently(send, send), send()]
        assert first.is_success and {repeat.text for repeat in repeats} == {first.text}
    for _ in range(2):
        post_overrule(api, review_id, "mismatch", {"Idempotency-Key": "1"}).raise_for_status()
    assert list_actions(api, verification=review_id) == ["verify", "escalate", "review", "correct_verdict", "overrule"]
    assert [review["claimed_by"] for review in api.list_items("/reviews")] == [None]


def test_escalated_review_needs_admin(api):
    escalated_id, other_id, ada = queue_review(api), queue_review(api), create_key(api, "ada")
    assert post_step(api, escalated_id, "escalate", ada, note="A large sum.").json()["action"] == "escalate"
    assert api.get_json("/reviews/counts") == {"waiting": 1, "escalated": 1, "needs_second_key": 0}
    assert list_ids(api, "/reviews", state="escalated") == [escalated_id]
    assert api.post("/reviews/claim", headers=ada).json()["id"] == other_id
    assert parse_problem(post_step(api, escalated_id, "verdict", ada, verdict="genuine")) == (403, "forbidden")
    assert parse_problem(post_overrule(api, escalated_id, "genuine", ada)) == (403, "forbidden")
    assert [step["details"]["note"] for step in api.get_json(f"/reviews/{escalated_id}")["steps"]] == ["A large sum."]
    submit_verdict(api, escalated_id, "genuine")


def test_second_key_applies_to_verdict_and_correction(open_fake_api, database_url):
    api = enroll_writers(open_fake_api(database_url=database_url, forged_needs_second_key=True), "ann")
    review_id, ada, bo = queue_review(api), create_key(api, "ada"), create_key(api, "bo")
    assert submit_verdict(api, review_id, "forged", ada)["action"] == "propose_verdict"
    assert parse_problem(post_step(api, review_id, "verdict", ada, verdict="forged")) == (409, "second_key_required")
    assert api.post("/reviews/claim", headers=ada).json() is None
    assert submit_verdict(api, review_id, "genuine", ada, "correction")["action"] == "review"
    assert submit_verdict(api, review_id, "forged", ada, "correction")["action"] == "propose_verdict"
    assert get_outcome(api, review_id) == ("waiting", None)
    assert api.post("/reviews/claim", headers=bo).json()["state"] == "needs_second_key"
    assert api.get(f"/reviews/{review_id}/picture").is_success
    assert submit_verdict(api, review_id, "forged", bo)["action"] == "review"
    assert api.get_json(f"/outcomes/{review_id}").items() >= {"final_decision": "reject", "decided_by": "bo"}.items()


def test_second_key_on_escalated_review_needs_two_admins(open_fake_api):
    api = enroll_writers(open_fake_api(forged_needs_second_key=True), "ann")
    review_id, clerk = queue_review(api), create_key(api, "clerk")
    submit_verdict(api, review_id, "forged", clerk)
    post_step(api, review_id, "escalate", clerk).raise_for_status()
    assert submit_verdict(api, review_id, "forged")["action"] == "propose_verdict"
    assert submit_verdict(api, review_id, "forged", create_key(api, "boss", ["admin"]))["action"] == "review"


def test_second_key_reopens_overruled_acceptance(open_fake_api):
    api, file = enroll_writers(open_fake_api(forged_needs_second_key=True), "ann"), create_genuine_file()
    verification_id = verify_file(api, file)["id"]
    assert post_overrule(api, verification_id, "forged").json()["status"] == "waiting"
    assert verify_file(api, file)["decision"] == "reject"
    assert not api.get_json(f"/reviews/{verification_id}")["has_picture"]
    submit_verdict(api, verification_id, "forged", create_key(api, "bo"))
    assert get_outcome(api, verification_id) == ("decided", "reject")


def test_correction_needs_deciding_key_or_admin(api):
    review_id, ada, bo = queue_review(api), create_key(api, "ada"), create_key(api, "bo")
    assert parse_problem(post_step(api, review_id, "correction", ada, verdict="forged")) == (404, "unknown_review")
    submit_verdict(api, review_id, "forged", ada)
    assert parse_problem(post_step(api, review_id, "correction", bo, verdict="genuine")) == (403, "forbidden")
    assert parse_problem(post_overrule(api, review_id, "mismatch", bo)) == (403, "forbidden")
    for headers, verdict, expected in [(ada, "genuine", "accept"), (None, "forged", "reject")]:
        submit_verdict(api, review_id, verdict, headers, "correction")
        assert get_outcome(api, review_id) == ("decided", expected)
    assert list_actions(api, verification=review_id) == ["verify", "review", "correct_verdict", "correct_verdict"]


def test_final_verdict_deletes_images_and_can_only_be_overruled(open_fake_api):
    api = enroll_writers(open_fake_api(correction_minutes=0, keep_decided=False), "ann")
    review_id = queue_review(api)
    submit_verdict(api, review_id, "forged")
    assert count_rows(api.service, tables.review_images) == 0
    assert parse_problem(post_step(api, review_id, "correction", verdict="genuine")) == (409, "correction_too_late")
    assert parse_problem(post_overrule(api, review_id, "genuine", note=" ")) == (422, "invalid_field")
    assert post_overrule(api, review_id, "genuine").json()["final_decision"] == "accept"


def test_overrule_replaces_automatic_outcomes(api):
    accepted, forgery = verify_file(api, create_genuine_file()), create_forged_file()
    case = post_overrule(api, accepted["id"], "forged").json()
    assert (case["decision"], case["final_decision"], case["overruled"]) == ("accept", "reject", True)
    assert case["steps"][-1]["details"]["note"] == "The customer called."
    assert post_overrule(api, verify_file(api, forgery)["id"], "cured").json()["final_decision"] == "accept"
    assert "seen_before" in get_codes(verify_file(api, copy_file(forgery))["reasons"])


def test_overrule_closes_reviews_and_withdraws_added_sample(api):
    save_account(enroll_writers(api, "bob"), {"signatures": 2, "review": True})
    result = verify_cheque(api, create_cheque("ann", "bob"))
    ann_id = result["signatures"][0]["verification_id"]
    submit_verdict(api, ann_id, "genuine", add_sample=True)
    assert post_overrule(api, ann_id, "forged").json()["id"] == result["id"]
    assert get_outcome(api, result["id"]) == get_outcome(api, ann_id) == ("decided", "reject")
    assert api.list_items("/reviews") == [] and get_sample_count(api) == 3
    assert parse_problem(post_step(api, ann_id, "correction", verdict="genuine")) == (409, "correction_too_late")


def test_add_sample_needs_request_and_correction_removes_it(api):
    sample = api.get(f"/users/ann/samples/{api.get_json('/users/ann/samples')[0]['id']}/picture").content
    copy_id, plain_id, added_id = verify_file(api, sample)["id"], queue_review(api), queue_review(api)
    partial_id = verify_file(api, create_genuine_file(defects=["cut_off"]))["id"]
    body = {"verdict": "genuine", "add_sample": True}
    assert parse_problem(post_step(api, copy_id, "verdict", **body)) == (422, "copy_of_reference")
    assert parse_problem(post_step(api, partial_id, "verdict", **body)) == (422, "partial_signature")
    assert parse_problem(post_step(api, added_id, "verdict", create_key(api, "ada"), **body)) == (403, "forbidden")
    assert parse_problem(post_step(api, added_id, "verdict", verdict="forged", add_sample=True)) == (
        422,
        "invalid_field",
    )
    submit_verdict(api, plain_id, "genuine")
    assert get_sample_count(api) == 3 and len(api.list_items("/reviews")) == 3
    sample_id = submit_verdict(api, added_id, **body)["details"]["added_sample"]
    submit_verdict(api, added_id, **body, step="correction")
    assert get_sample_count(api) == 4 and api.get(f"/users/ann/samples/{sample_id}/picture").is_success
    assert submit_verdict(api, added_id, "forged", step="correction")["details"]["removed_sample"] == sample_id
    assert get_sample_count(api) == 3


def test_forged_correction_removes_sample_added_concurrently(api, monkeypatch):
    def prepare_then_add_sample(*arguments):
        monkeypatch.undo()
        changes = verdicts._prepare_sample_changes(*arguments)
        submit_verdict(api, review_id, "genuine", step="correction", add_sample=True)
        assert get_sample_count(api) == 4
        return changes

    review_id = queue_review(api)
    submit_verdict(api, review_id, "genuine")
    monkeypatch.setattr(verdicts, "_prepare_sample_changes", prepare_then_add_sample)
    submit_verdict(api, review_id, "forged", step="correction")
    assert get_outcome(api, review_id) == ("decided", "reject") and get_sample_count(api) == 3
