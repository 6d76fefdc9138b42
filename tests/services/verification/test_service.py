from sqlalchemy import event

from inkproof.db import tables
from tests.support.fake_engine import FakeSignature, create_file, create_forged_file, create_genuine_file
from tests.support.servers import parse_problem
from tests.support.workflows import (
    create_cheque,
    enroll_writers,
    get_codes,
    get_outcome,
    list_ids,
    save_account,
    summarize_result,
    verify_cheque,
    verify_file,
)


def post_batch(api, files, user_ids=None, headers=None, **fields):
    data = {"user_id": user_ids or ["ann"] * len(files), **fields}
    return api.post("/verify/batch", data=data, files=[("image", ("blob", file)) for file in files], headers=headers)


def test_verify_returns_decision_and_stores_signature(any_fake_api):
    api = enroll_writers(any_fake_api, "ann")
    accepted = verify_file(api, create_genuine_file(quarter_turns=1), reference="17")
    assert summarize_result(accepted) == ("accept", False, [])
    assert (accepted["score"], accepted["reliability"], accepted["rotation"]) == (8, "medium", 270)
    assert summarize_result(verify_file(api, create_forged_file())) == ("reject", False, ["below_threshold"])
    with api.service.database.connect() as connection:
        rows = connection.execute(tables.verification_items.select().order_by("id")).all()
    assert [(row.score, row.model, row.state) for row in rows] == [
        (score, "fake-model", "automatic") for score in (8, -6)
    ]


def test_verify_invalid_form_records_no_outcome(fake_api):
    api = enroll_writers(fake_api, "ann")
    assert parse_problem(api.post("/verify", json={"user_id": "ann"})) == (422, "invalid_field")
    assert "as a file" in api.post("/verify", data={"user_id": "ann"}, files={"image": (None, "a.png")}).text
    two_files = [("image", (name, create_genuine_file())) for name in ("1.png", "2.png")]
    assert parse_problem(api.post("/verify", data={"user_id": "ann"}, files=two_files)) == (422, "invalid_field")
    assert parse_problem(api.verify(create_genuine_file(), queue="none")) == (422, "invalid_field")
    assert api.list_items("/outcomes") == api.list_items("/audit", action="verify") == []


def test_verify_allows_only_stricter_operating_point(open_fake_api):
    api = enroll_writers(open_fake_api(operating_point="strict"), "ann")
    for requested, expected in [("", ("strict", 2)), ("strict", ("strict", 2)), ("very_strict", ("very_strict", 4))]:
        result = verify_file(api, create_genuine_file(), operating_point=requested)
        assert (result["operating_point"], result["threshold"]) == expected
    for requested in ("balanced", "lenient", "harsh"):
        assert parse_problem(api.verify(create_genuine_file(), operating_point=requested)) == (422, "invalid_field")


def test_queue_setting_and_field_widen_reviews(open_fake_api):
    api = enroll_writers(open_fake_api(review_queue="rejections"), "ann")
    rejected = verify_file(api, create_forged_file(), queue="doubtful")
    accepted = verify_file(api, create_genuine_file(), queue="all")
    assert summarize_result(accepted) == ("accept", True, ["review_requested"])
    assert list_ids(api, "/reviews") == [rejected["id"], accepted["id"]]


def test_review_sample_rate_queues_only_accepted_documents(open_fake_api):
    api = enroll_writers(open_fake_api(review_sample_rate=1), "ann", "bob")
    save_account(api, {"signatures": 1})
    assert summarize_result(verify_file(api, create_genuine_file())) == ("accept", True, ["random_sample"])
    assert get_codes(verify_cheque(api, create_cheque("bob"))["signatures"][0]["reasons"]) == ["random_sample"]
    assert not verify_file(api, create_forged_file())["review"]


def test_verify_two_page_cheque_never_accepts_endorsement_alone(fake_api):
    api = enroll_writers(fake_api, "ann")
    unsigned = verify_file(api, create_genuine_file(page=2))
    assert summarize_result(unsigned) == ("reject", True, ["possible_endorsement"])
    forgery = verify_file(api, create_file(FakeSignature(score=-6), FakeSignature(page=2)))
    assert (forgery["decision"], forgery["page"]) == ("reject", 1)
    assert verify_file(api, create_genuine_file(page=2), page="2")["decision"] == "accept"
    assert verify_file(api, create_genuine_file(page=3))["decision"] == "accept"


def test_verify_batch_returns_each_pair_in_order(fake_api):
    api = enroll_writers(fake_api, "ann")
    pairs = [("ann", create_genuine_file()), ("", create_genuine_file()), ("nobody", create_genuine_file())]
    pairs += [("ann", b"text"), ("ann", bytes(26 * 2**20)), ("ann", b""), ("ann", create_forged_file())]
    user_ids, files = map(list, zip(*pairs, strict=True))
    results = post_batch(api, files, user_ids).json()["results"]
    statuses = [item["error"]["status"] if item["error"] else item["result"]["decision"] for item in results]
    assert statuses == ["accept", 422, 404, 415, 413, 415, "reject"]
    assert [item["user_id"] for item in results] == user_ids
    assert results[3]["error"]["detail"].startswith("blob (file 4): ")
    assert get_outcome(api, results[2]["error"]["verification_id"]) == ("automatic", "reject")
    assert parse_problem(post_batch(api, files[:2], ["ann"])) == (422, "invalid_field")


def test_verify_batch_repeats_by_header_or_pair_key(fake_api):
    def list_results(*arguments, **fields):
        results = [item["result"] for item in post_batch(api, *arguments, **fields).json()["results"]]
        return [result["id"] for result in results], {result["repeat_by"] for result in results}

    api, files = enroll_writers(fake_api, "ann"), [create_genuine_file(), create_forged_file()]
    first_ids, _ = list_results(files, headers={"Idempotency-Key": "job"})
    assert list_results(files, headers={"Idempotency-Key": "job"}) == (first_ids, {"idempotency_key"})
    files = [create_genuine_file(), create_forged_file()]
    first_ids, sources = list_results(files, idempotency_key=["a", "b"], reference=["one", "two"])
    assert sources == {None}
    assert list_results(files[1:], idempotency_key="b", reference="two") == (first_ids[1:], {"idempotency_key"})
    assert parse_problem(post_batch(api, files, idempotency_key="c")) == (422, "invalid_field")


def test_verify_batch_queues_similar_id_on_request(fake_api):
    api = enroll_writers(fake_api, "42", "0042")
    for review_similar_ids, expected_status in [("false", "automatic"), ("true", "waiting")]:
        (item,) = post_batch(api, [create_genuine_file("42")], ["42"], review_similar_ids=review_similar_ids).json()[
            "results"
        ]
        assert get_codes(item["result"]["warnings"]) == ["similar_id"]
        assert get_outcome(api, item["result"]["id"])[0] == expected_status


def test_verify_runs_bounded_number_of_statements(open_fake_api, postgres, monkeypatch):
    monkeypatch.setattr("inkproof.services.maintenance.SWEEP_SECONDS", 1000)
    api, statements = enroll_writers(open_fake_api(database_url=postgres.create_database()), "ann"), []
    verify_file(api, create_genuine_file())
    event.listen(
        api.service.database.engine, "before_cursor_execute", lambda *arguments: statements.append(arguments[2])
    )
    verify_file(api, create_genuine_file(), reference="17")
    assert len(statements) <= 11, statements
