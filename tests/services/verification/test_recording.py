from functools import partial

import pytest

from tests.support.fake_engine import (
    copy_file,
    create_file,
    create_forged_file,
    create_genuine_file,
)
from tests.support.servers import parse_problem
from tests.support.workflows import (
    create_cheque,
    enroll_writers,
    get_codes,
    get_outcome,
    list_ids,
    post_cheque,
    post_overrule,
    run_concurrently,
    save_account,
    submit_verdict,
    summarize_result,
    verify_cheque,
    verify_file,
)


def post_exception(api, headers=None, image=None, **fields):
    fields = {"code": "no_image", "detail": "Item 7 has no image.", **fields}
    parts = {name: (None, value) for name, value in fields.items()} | ({"image": image} if image else {})
    return api.post("/exceptions", files=parts, headers=headers)


def test_same_idempotency_key_returns_first_result(any_fake_api):
    api, file = enroll_writers(any_fake_api, "ann"), create_genuine_file()
    send = partial(api.verify, headers={"Idempotency-Key": "once"}, queue="all")
    results = [response.json() for response in run_concurrently(*[partial(send, file)] * 3)]
    assert sorted(result.pop("repeat") for result in results) == [False, True, True]
    assert len({(result["id"], result["decision"]) for result in results}) == 1
    explained = send(file, explain="true").json()
    assert (explained["id"], explained["repeat_by"]) == (results[0]["id"], "idempotency_key") and explained["evidence"]
    assert (
        parse_problem(send(create_genuine_file()))
        == parse_problem(send(file, reference="2"))
        == (422, "idempotency_key_reused")
    )
    assert len(api.list_items("/audit", action="verify")) == len(api.list_items("/reviews")) == 1


def test_same_document_on_two_replicas_gets_one_record(open_fake_api, database_url):
    replicas = [open_fake_api(database_url=database_url) for _ in range(2)]
    enroll_writers(replicas[0], "ann", "bob")
    save_account(replicas[0], {"signatures": 1})
    file, cheque = create_genuine_file(), create_cheque("bob")
    for send in (partial(verify_file, content=file, reference="1"), partial(verify_cheque, content=cheque)):
        results = run_concurrently(*(partial(send, replica) for replica in replicas * 2))
        assert sorted(str(result.pop("repeat_by")) for result in results) == [
            "None",
            "document",
            "document",
            "document",
        ]
        assert sum(result.pop("repeat") for result in results) == 3
        assert results == [results[0]] * 4 and results[0]["decision"] == "accept"
    assert verify_cheque(replicas[0], cheque, "10.00")["repeat"]
    errors = run_concurrently(*(partial(replica.verify, file, "nobody") for replica in replicas * 2))
    errors.append(replicas[0].verify(file, " nobody"))
    assert len({response.json()["verification_id"] for response in errors}) == 1
    assert len(replicas[0].list_items("/outcomes")) == 3


@pytest.mark.parametrize("headers", [None, {"Idempotency-Key": "1"}], ids=["document", "key"])
def test_repeat_after_forged_verdict_is_rejected(fake_api, headers):
    api, file = enroll_writers(fake_api, "ann"), create_genuine_file(score=0.3)
    first = verify_file(api, file, reference="17", headers=headers)
    submit_verdict(api, first["id"], "forged")
    repeat = verify_file(api, file, reference="17", headers=headers)
    assert (first["decision"], repeat["id"], repeat["repeat"]) == ("accept", first["id"], True)
    assert summarize_result(repeat) == ("reject", False, ["near_threshold", "rejected_by_reviewer"])
    assert [outcome["final_decision"] for outcome in api.list_items("/outcomes", reference="17")] == ["reject"]
    assert verify_file(api, copy_file(file), reference="17")["decision"] == "reject"


@pytest.mark.parametrize("headers", [None, {"Idempotency-Key": "1"}], ids=["document", "key"])
def test_repeat_after_rename_returns_first_result(fake_api, headers):
    api, file = enroll_writers(fake_api, "ann"), create_genuine_file()
    first = verify_file(api, file, headers=headers)
    api.patch("/users/ann", json={"user_id": "anna"}).raise_for_status()
    assert verify_file(api, file, headers=headers)["id"] == verify_file(api, file, "anna")["id"] == first["id"]
    enroll_writers(api, "bob").patch("/users/bob", json={"user_id": "ann"}).raise_for_status()
    assert summarize_result(verify_file(api, file))[0] == "reject"


def test_repeat_with_stricter_threshold_never_accepts_lower_score(fake_api):
    api, file = enroll_writers(fake_api, "ann"), create_genuine_file(score=3)
    first = verify_file(api, file)
    assert verify_file(api, file, operating_point="strict")["id"] == first["id"]
    assert parse_problem(api.verify(file, operating_point="very_strict")) == (409, "already_decided")


def test_automatic_rejection_is_superseded_by_wider_queue(fake_api):
    api, file = enroll_writers(fake_api, "ann"), create_forged_file()
    first = verify_file(api, file, reference="17")
    assert verify_file(api, file, reference="17")["repeat"]
    second = verify_file(api, file, reference="17", queue="rejections")
    assert list_ids(api, "/outcomes", reference="17") == list_ids(api, "/reviews") == [second["id"]]
    assert api.get_json(f"/outcomes/{first['id']}")["superseded_by"] == second["id"]
    assert parse_problem(post_overrule(api, first["id"], "cured")) == (409, "verification_superseded")


@pytest.mark.parametrize("queue, expected", [("doubtful", ("automatic", "reject")), ("rejections", ("waiting", None))])
def test_unscored_document_keeps_status_and_gets_outcome(open_fake_api, database_url, queue, expected):
    api = enroll_writers(open_fake_api(database_url=database_url, max_rejects_per_hour=1), "ann", "bob")
    save_account(api, {"signatures": 1})
    verify_file(api, create_forged_file("bob"), "bob")
    cases = [
        (partial(api.verify, create_file()), 422, "no_signature"),
        (partial(api.verify, b"text"), 415, "not_a_picture"),
        (partial(api.verify, create_genuine_file(), "nobody"), 404, "unknown_user"),
        (partial(api.verify, create_genuine_file("bob"), "bob"), 429, "too_many_rejections"),
        (partial(post_cheque, api, create_file()), 422, "no_signature"),
        (partial(post_cheque, api, create_cheque("bob")), 429, "too_many_rejections"),
    ]
    for index, (send, status, code) in enumerate(cases):
        first, repeat = (send(reference=str(index), queue=queue) for _ in range(2))
        assert parse_problem(first) == parse_problem(repeat) == (status, code)
        assert ("retry-after" in first.headers) == (status == 429)
        (outcome,) = api.list_items("/outcomes", reference=str(index))
        assert (outcome["status"], outcome["final_decision"], outcome["error"], outcome["score"]) == (
            *expected,
            code,
            None,
        )
        assert outcome["id"] == first.json()["verification_id"] == repeat.json()["verification_id"]
        assert repeat.json()["repeat"] and first.json().get("review", False) == (queue == "rejections")
    reviews = api.list_items("/reviews")
    assert [get_codes(review["reasons"]) for review in reviews] == [
        [code] for *_, code in cases if queue == "rejections"
    ]
    for review in reviews:
        assert api.get_json(f"/reviews/{review['id']}")["evidence"] is None
        assert api.get(f"/reviews/{review['id']}/page").is_success == (review["reference"] != "1")


def test_exception_is_superseded_once_document_gets_score(fake_api):
    file = create_genuine_file()
    exception_id = fake_api.verify(file, reference="17", queue_errors="true").json()["verification_id"]
    assert list_ids(fake_api, "/reviews") == [exception_id]
    result = verify_file(enroll_writers(fake_api, "ann"), file, reference="17")
    assert (result["decision"], result["repeat"]) == ("accept", False)
    assert list_ids(fake_api, "/outcomes", reference="17") == [result["id"]] and fake_api.list_items("/reviews") == []


def test_accepted_exception_is_not_accepted_again(open_fake_api):
    api = enroll_writers(open_fake_api(max_rejects_per_hour=1), "ann")
    verify_file(api, create_forged_file())
    file = create_genuine_file()
    exception_id = api.verify(file, queue="all").json()["verification_id"]
    submit_verdict(api, exception_id, "genuine")
    assert get_outcome(api, exception_id) == ("decided", "accept")
    assert parse_problem(api.verify(file)) == (409, "already_decided")
    assert summarize_result(verify_file(api, copy_file(file))) == ("reject", True, ["seen_before"])


def test_reported_exception_waits_and_is_recorded_once(any_fake_api):
    api = enroll_writers(any_fake_api, "ann", "bob")
    save_account(api, {"signatures": 2})
    send = partial(post_exception, api, account_id="joint/1", amount="12.50", reference="7")
    first = send(headers={"Idempotency-Key": "1"})
    outcome = first.json()
    assert (first.status_code, outcome["status"], outcome["error"], outcome["amount"]) == (
        201,
        "waiting",
        "no_image",
        "12.50",
    )
    repeats = [send(headers={"Idempotency-Key": "1"}).json(), send().json()]
    assert [(repeat["id"], repeat["repeat_by"]) for repeat in repeats] == [
        (outcome["id"], "idempotency_key"),
        (outcome["id"], "document"),
    ]
    assert not send(detail="Item 8 has no image.").json()["repeat"]
    submit_verdict(api, outcome["id"], "cured", signers=["ann", "bob"])
    assert get_outcome(api, outcome["id"]) == ("decided", "accept")
    assert parse_problem(post_exception(api, code="No image")) == (422, "invalid_field")


@pytest.mark.parametrize("fields", [{}, {"account_id": "0099", "amount": "5"}], ids=["no account", "unknown account"])
def test_exception_without_rule_is_never_accepted(fake_api, fields):
    outcome = post_exception(fake_api, image=create_genuine_file(), **fields).json()
    assert fake_api.get(f"/reviews/{outcome['id']}/page").content.startswith(b"\xff\xd8")
    assert parse_problem(post_overrule(fake_api, outcome["id"], "genuine")) == (409, "rule_not_met")
    submit_verdict(fake_api, outcome["id"], "genuine", note="Return it.")
    assert get_outcome(fake_api, outcome["id"]) == ("decided", "reject")
    assert fake_api.get_json(f"/outcomes/{outcome['id']}/case")["steps"][-1]["details"]["note"] == "Return it."
