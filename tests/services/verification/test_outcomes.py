from inkproof.db.repositories import verifications
from tests.support.fake_engine import FakeSignature, create_file, create_genuine_file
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
    queue_review,
    read_csv,
    save_account,
    submit_verdict,
    verify_cheque,
    verify_file,
)


def test_key_without_read_sees_only_its_own_outcomes(any_fake_api):
    api = enroll_writers(any_fake_api, "ann")
    teller, other = create_key(api, "teller", ["verify"]), create_key(api, "other", ["verify"])
    review_id = queue_review(api, reference="17", headers=teller)
    submit_verdict(api, review_id, "genuine")
    for headers in (teller, create_key(api, "auditor", ["read"])):
        (outcome,) = api.get("/outcomes?reference=17", headers=headers).json()["items"]
        assert (outcome["status"], outcome["decision"], outcome["final_decision"]) == ("decided", "reject", "accept")
    assert outcome["correctable_until"] > outcome["decided_at"]
    path = f"/outcomes/{review_id}"
    assert parse_problem(api.get(path, headers=other)) == (404, "unknown_verification")
    assert parse_problem(api.patch(path, json={"reference": "18"}, headers=other)) == (404, "unknown_verification")
    assert api.get("/outcomes", headers=other).json()["items"] == []
    assert api.post("/outcomes/lookup", json={"ids": [review_id]}, headers=other).json() == []
    assert api.post("/outcomes/lookup", json={"ids": ["none", review_id]}).json() == [outcome]
    assert parse_problem(api.get(path, headers=create_key(api, "clerk", ["enroll"]))) == (403, "forbidden")


def test_list_outcomes_filters_counts_and_searches(any_fake_api, monkeypatch):
    api = enroll_writers(any_fake_api, "ann", "bob")
    save_account(api, {"signatures": 1})
    accepted_id = verify_file(api, create_genuine_file(), reference="Chèque 100231")["id"]
    waiting_id = queue_review(api, reference="E-17")
    cheque_id = verify_cheque(api, create_cheque("bob"), reference="CHEQUE 100232")["id"]
    cases = [
        ({}, [cheque_id, waiting_id, accepted_id]),
        ({"reverse": True}, [accepted_id, waiting_id, cheque_id]),
        ({"search": "que 1002"}, [cheque_id, accepted_id]),
        ({"search": "e-1", "status": "waiting"}, [waiting_id]),
        ({"final_decision": "accept", "user_id": "ann"}, [accepted_id]),
        ({"user_id": "bob"}, [cheque_id]),
        ({"account_id": "joint/1 "}, [cheque_id]),
    ]
    for filters, expected_ids in cases:
        assert list_ids(api, "/outcomes", limit=1, **filters) == expected_ids
    assert api.get_json("/outcomes", limit=1, count=True)["total"] == 3
    monkeypatch.setattr(verifications, "MAX_SCANNED_REFERENCES", 1)
    assert api.get_json("/outcomes", search="231")["items"] == [] and list_ids(api, "/outcomes", search="231") == [
        accepted_id
    ]


def test_correct_reference_needs_no_second_upload(any_fake_api):
    api, file = enroll_writers(any_fake_api, "ann"), create_genuine_file()
    verification_id = verify_file(api, file, queue="all")["id"]
    assert api.patch(f"/outcomes/{verification_id}", json={"reference": "17"}).json()["reference"] == "17"
    assert list_ids(api, "/outcomes", reference="17") == list_ids(api, "/reviews", reference="17") == [verification_id]
    assert verify_file(api, file, reference="17")["id"] == verification_id
    assert get_codes(verify_file(api, file)["reasons"]) == ["seen_before"]
    assert list_actions(api, verification=verification_id, user_id="ann") == ["verify", "correct_reference"]


def test_mismatch_stays_on_cure_list_until_cured(any_fake_api):
    api = enroll_writers(any_fake_api, "ann")
    cured_id, open_id = queue_review(api, reference="E-1"), queue_review(api, reference="=E-2")
    for review_id in (cured_id, open_id):
        submit_verdict(api, review_id, "mismatch")
    assert get_outcome(api, cured_id) == ("decided", "reject")
    assert post_overrule(api, cured_id, "cured").json()["final_decision"] == "accept"
    rows = read_csv(api, "/outcomes/export", verdict="mismatch")
    assert [(row["id"], row["user_id"], row["reference"]) for row in rows] == [(open_id, "ann", "'=E-2")]
    assert list_actions(api)[-1] == "export_audit"


def test_case_shows_signatures_rule_steps_and_open_actions(any_fake_api):
    api = enroll_writers(any_fake_api, "ann", "bob")
    save_account(api, {"signatures": 2, "required": ["ann"]})
    result = verify_cheque(
        api, create_file(FakeSignature("ann"), FakeSignature("bob", NEAR_THRESHOLD_SCORE), FakeSignature("cy"))
    )
    review_id, auditor = result["signatures"][1]["verification_id"], create_key(api, "auditor", ["read"])
    api.patch("/users/ann", json={"user_id": "anna"})
    case = api.get_json(f"/outcomes/{review_id}/case")
    assert (case["id"], case["rule"]["required"], case["account_signers"]) == (result["id"], ["anna"], ["anna", "bob"])
    assert [(item["kind"], item["current_user_id"], item["actions"]) for item in case["items"]] == [
        ("document", None, []),
        ("signature", "anna", []),
        ("signature", "bob", ["verdict", "escalate"]),
        ("signature", None, []),
    ]
    assert api.get(f"/outcomes/{review_id}/case", headers=auditor).json()["actions"] == []
    submit_verdict(api, review_id, "forged", note="Traced.")
    case = api.get_json(f"/outcomes/{result['id']}/case")
    assert (case["final_decision"], case["verdict"], case["items"][2]["actions"]) == (
        "reject",
        "forged",
        ["correction"],
    )
    assert case["steps"][-1]["details"]["note"] == "Traced." and case["actions"] == ["overrule", "correct_reference"]
    assert api.get(f"/outcomes/{review_id}/picture").is_success and api.get(f"/outcomes/{review_id}/page").is_success
    assert parse_problem(api.get(f"/outcomes/{result['id']}/picture")) == (404, "no_picture")
