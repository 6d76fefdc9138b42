import pytest

from tests.support import fake_engine
from tests.support.fake_engine import (
    FakeSignature,
    create_file,
    create_genuine_file,
)
from tests.support.servers import parse_problem
from tests.support.workflows import (
    ACCOUNT_PATH,
    create_cheque,
    enroll_writers,
    get_codes,
    get_outcome,
    list_ids,
    post_cheque,
    post_overrule,
    post_step,
    save_account,
    submit_verdict,
    summarize_result,
    verify_cheque,
)

ONE, TWO = {"signatures": 1}, {"signatures": 2}


@pytest.fixture
def api(fake_api):
    return enroll_writers(fake_api, "ann", "bob")


@pytest.fixture
def portrait_pages(monkeypatch):
    monkeypatch.setattr(fake_engine, "_PAGE_SIZE", (85, 110))
    monkeypatch.setattr(fake_engine, "_encode_pages", fake_engine._encode_pages.__wrapped__)


def list_signature_codes(result):
    return [get_codes(signature["reasons"]) for signature in result["signatures"]]


def test_amount_selects_rule_and_impostor_counts_against_nobody(open_fake_api):
    api = enroll_writers(open_fake_api(max_rejects_per_hour=1), "ann", "bob")
    save_account(api, ONE | {"up_to": "1000.00"}, TWO | {"up_to": 5000})
    assert summarize_result(verify_cheque(api, create_cheque("ann"), "1000.01")) == (
        "reject",
        False,
        ["too_few_signatures"],
    )
    assert summarize_result(verify_cheque(api, create_cheque("ann"), "5000.01")) == ("reject", False, ["no_rule"])
    result = verify_cheque(api, create_cheque("ann"), "1000", reference="1")
    (signature,) = result["signatures"]
    assert (result["decision"], result["rule"]["signatures"], signature["user_id"]) == ("accept", 1, "ann")
    assert set(list_ids(api, "/audit", reference="1")) == {result["id"], signature["verification_id"]}
    assert list_ids(api, "/outcomes", reference="1") == [result["id"]]
    (impostor,) = verify_cheque(api, create_cheque("cy"))["signatures"]
    assert (impostor["user_id"], impostor["score"], impostor["verification_id"]) == (None, None, None)
    assert api.list_items("/users", locked=True) == []


def test_rule_can_require_stricter_operating_point_or_review(api):
    save_account(
        api, ONE | {"up_to": "1", "operating_point": "lenient"}, ONE | {"operating_point": "strict", "review": True}
    )
    assert verify_cheque(api, create_cheque("ann"), "1")["operating_point"] == "balanced"
    cheque, headers = create_cheque("ann"), {"Idempotency-Key": "once"}
    result = verify_cheque(api, cheque, "12.50", headers=headers)
    assert (result["operating_point"], summarize_result(result)) == (
        "strict",
        ("accept", True, ["rule_requires_review"]),
    )
    assert verify_cheque(api, cheque, "12.50", headers=headers) == result | {
        "repeat": True,
        "repeat_by": "idempotency_key",
    }
    assert parse_problem(post_cheque(api, cheque, "11", headers)) == (422, "idempotency_key_reused")
    (review,) = api.list_items("/reviews", account_id="joint/1")
    assert (review["id"], review["document_id"], review["amount"]) == (
        result["signatures"][0]["verification_id"],
        result["id"],
        "12.50",
    )


def test_impostor_signature_is_queued_with_rejections_and_hides_score(api):
    save_account(api, ONE)
    result = verify_cheque(api, create_cheque("cy"), queue="rejections")
    review_id = result["signatures"][0]["verification_id"]
    assert (result["decision"], list_ids(api, "/reviews")) == ("reject", [review_id])
    assert result["signatures"][0]["score"] is api.get_json(f"/outcomes/{review_id}")["score"] is None


@pytest.mark.parametrize("signers, expected", [(None, "reject"), (["ann"], "reject"), (["bob"], "accept")])
def test_too_few_signatures_waits_and_needs_rule_met(api, signers, expected):
    save_account(api, TWO)
    result = verify_cheque(api, create_cheque("ann"), queue="rejections")
    assert summarize_result(result) == ("reject", True, ["too_few_signatures"])
    assert [(review["id"], review["kind"], review["has_page_picture"]) for review in api.list_items("/reviews")] == [
        (result["id"], "document", True)
    ]
    assert parse_problem(post_step(api, result["id"], "verdict", verdict="genuine", signers=["cy"])) == (
        422,
        "unknown_signer",
    )
    submit_verdict(api, result["id"], "genuine", signers=signers)
    assert get_outcome(api, result["id"]) == ("decided", expected)


@pytest.mark.parametrize(
    "amount, verdict, expected",
    [
        ("10", "genuine", "accept"),
        ("10", "forged", "reject"),
        ("10", "mismatch", "reject"),
        ("11", "genuine", "reject"),
    ],
)
def test_final_outcome_follows_verdicts_and_rule(api, amount, verdict, expected):
    save_account(api, ONE | {"up_to": "10", "review": True}, TWO | {"review": True})
    result = verify_cheque(api, create_cheque("ann"), amount)
    assert get_outcome(api, result["id"]) == ("waiting", None)
    submit_verdict(api, result["signatures"][0]["verification_id"], verdict)
    assert get_outcome(api, result["id"]) == ("decided", expected)


@pytest.mark.parametrize("rule", [TWO, ONE | {"required": ["ann"]}])
def test_signers_are_bound_by_internal_id(api, rule):
    save_account(api, rule)
    api.delete("/users/ann")
    api.patch("/users/bob", json={"user_id": "ann"}).raise_for_status()
    enroll_writers(api, "cy").patch("/users/cy", json={"user_id": "bob"}).raise_for_status()
    assert api.get_json(ACCOUNT_PATH)["erased_signers"] == ["ann"]
    result = verify_cheque(api, create_cheque("ann", "bob", "cy"))
    assert result["decision"] == "reject"
    assert parse_problem(post_overrule(api, result["id"], "genuine")) == (409, "rule_not_met")
    api.delete("/users/ann")
    assert verify_cheque(api, create_cheque("bob"))["signatures"][0]["user_id"] is None


def test_back_of_cheque_never_counts(api):
    save_account(api, ONE | {"up_to": "9000"}, TWO)
    for fields in ({}, {"page": "2"}):
        result = verify_cheque(api, create_genuine_file(page=2), "9000", **fields)
        assert (result["decision"], list_signature_codes(result)) == ("reject", [["back_of_cheque"]])
    cheque = create_file(FakeSignature("ann"), FakeSignature("bob", page=2))
    assert verify_cheque(api, cheque, "9001")["decision"] == "reject"
    assert summarize_result(verify_cheque(api, cheque, "9000")) == ("accept", False, [])


def test_signatures_of_one_rule_must_share_page(api, portrait_pages):
    save_account(api, TWO)
    split = verify_cheque(api, create_file(FakeSignature("ann"), FakeSignature("bob", page=3)))
    assert (split["decision"], list_signature_codes(split)) == ("reject", [[], ["other_page"]])
    contract = create_file(FakeSignature("ann"), FakeSignature("ann", page=3), FakeSignature("bob", page=3))
    assert summarize_result(verify_cheque(api, contract)) == ("accept", False, [])


def test_second_of_two_full_pages_needs_review_or_page_field(api, portrait_pages):
    save_account(api, ONE)
    result = verify_cheque(api, create_genuine_file(page=2))
    assert summarize_result(result) == ("reject", True, ["possible_endorsement"])
    submit_verdict(api, result["id"], "genuine")
    assert get_outcome(api, result["id"]) == ("decided", "accept")
    assert verify_cheque(api, create_genuine_file(page=2), page="2")["decision"] == "accept"


@pytest.mark.parametrize("forgery", [FakeSignature("bob", -6), FakeSignature("unrecognized")], ids=["close", "remote"])
def test_forged_cosigner_beside_genuine_signature_needs_review(api, forgery):
    save_account(api, ONE)
    result = verify_cheque(api, create_file(FakeSignature("ann"), forgery))
    assert result["review"] and get_outcome(api, result["id"]) == ("waiting", None)
    assert summarize_result(verify_cheque(api, create_cheque("ann", "bob"))) == ("accept", False, [])


def test_one_person_under_two_ids_warns_and_needs_review_until_dismissed(fake_api):
    def create_double_cheque(second_score):
        return create_file(
            FakeSignature("ann", other_scores={"anna": 5}), FakeSignature("anna", second_score, other_scores={"ann": 5})
        )

    api = enroll_writers(fake_api, "ann")
    api.enroll("anna", [create_genuine_file("anna", other_scores={"ann": 5}) for _ in range(3)])
    assert get_codes(save_account(api, TWO, signers=["ann", "anna"]).json()["warnings"]) == ["possible_duplicate"]
    assert summarize_result(verify_cheque(api, create_double_cheque(8))) == ("reject", True, ["same_person"])
    assert summarize_result(verify_cheque(api, create_double_cheque(4))) == (
        "reject",
        True,
        ["too_few_signatures", "same_person"],
    )
    pair = {"user_id": "anna", "other_user_id": "ann"}
    assert api.post("/duplicates/dismissals", json=pair).status_code == 204
    assert api.list_items("/duplicates") == save_account(api, TWO, signers=["ann", "anna"]).json()["warnings"] == []
    assert summarize_result(verify_cheque(api, create_double_cheque(8))) == ("accept", False, [])
    assert (
        api.delete("/duplicates/dismissals", params=pair).status_code == 204 and len(api.list_items("/duplicates")) == 1
    )


def test_low_confidence_detection_is_compared_once_per_signer(api, monkeypatch):
    save_account(api, ONE)
    compare_signature, comparisons = api.service.engine.compare_signature, []
    monkeypatch.setattr(
        api.service.engine,
        "compare_signature",
        lambda *arguments: comparisons.append(arguments) or compare_signature(*arguments),
    )
    result = verify_cheque(
        api, create_file(FakeSignature("ann", is_confident=False), FakeSignature("payee", is_confident=False))
    )
    assert (summarize_result(result), len(result["signatures"]), len(comparisons)) == (("accept", False, []), 1, 4)
