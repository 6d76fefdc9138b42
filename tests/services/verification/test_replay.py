from functools import partial

from inkproof.db import tables
from tests.support.fake_engine import (
    FakeSignature,
    copy_file,
    create_file,
    create_forged_file,
    create_genuine_file,
    create_sample_files,
)
from tests.support.rows import count_rows
from tests.support.servers import parse_problem
from tests.support.workflows import (
    NEAR_THRESHOLD_SCORE,
    create_cheque,
    enroll_writers,
    get_codes,
    get_outcome,
    post_overrule,
    post_step,
    run_concurrently,
    save_account,
    submit_verdict,
    summarize_result,
    verify_cheque,
    verify_file,
)

REPLAY = ("reject", True, ["seen_before"])


def test_accepted_signature_is_replay_under_any_reference(any_fake_api):
    api, file = enroll_writers(any_fake_api, "ann"), create_genuine_file()
    first = verify_file(api, file, reference="1")
    for content, reference in [(copy_file(file), "1"), (file, "2"), (file, "")]:
        result = verify_file(api, content, reference=reference)
        assert summarize_result(result) == REPLAY and result["reasons"][0]["verification_id"] == first["id"]
    assert count_rows(api.service, tables.fingerprints) == 1
    api.delete("/users/ann")
    assert count_rows(api.service, tables.fingerprints) == 0


def test_same_cheque_with_other_amount_or_account_is_replay(fake_api):
    api, cheque = enroll_writers(fake_api, "ann", "bob"), create_cheque("ann")
    save_account(api, {"signatures": 1})
    api.put("/accounts/other", json={"signers": ["ann"], "rules": [{"signatures": 1}]})
    assert verify_cheque(api, cheque, reference="1")["decision"] == "accept"
    other_account = api.post("/accounts/other/verify", data={"amount": "10", "reference": "1"}, files={"image": cheque})
    for result in (verify_cheque(api, cheque, "9000", reference="1"), other_account.json()):
        assert (result["decision"], result["review"], summarize_result(result["signatures"][0])) == (
            "reject",
            True,
            REPLAY,
        )


def test_concurrent_copies_on_two_replicas_accept_one(open_fake_api, database_url):
    replicas, file = [open_fake_api(database_url=database_url) for _ in range(2)], create_genuine_file()
    enroll_writers(replicas[0], "ann")
    results = run_concurrently(*(partial(verify_file, replica, copy_file(file)) for replica in replicas * 2))
    assert sorted(result["decision"] for result in results) == ["accept", "reject", "reject", "reject"]


def test_cheque_paid_after_review_makes_all_its_signatures_replays(fake_api):
    api = enroll_writers(fake_api, "ann", "bob")
    save_account(api, {"up_to": "10", "signatures": 1}, {"signatures": 2})
    ann, bob = FakeSignature("ann"), FakeSignature("bob", NEAR_THRESHOLD_SCORE)
    result = verify_cheque(api, create_file(ann, bob), "50")
    submit_verdict(api, result["signatures"][1]["verification_id"], "genuine")
    assert (result["decision"], get_outcome(api, result["id"])) == ("reject", ("decided", "accept"))
    for signature in (ann, bob):
        assert "seen_before" in get_codes(verify_cheque(api, create_file(signature))["signatures"][0]["reasons"])


def test_returned_cheque_is_accepted_with_second_signature_once(fake_api):
    api, ann = enroll_writers(fake_api, "ann", "bob"), FakeSignature("ann")
    save_account(api, {"signatures": 2})
    returned = verify_cheque(api, create_file(ann))
    assert summarize_result(verify_cheque(api, create_file(ann, FakeSignature("bob")))) == ("accept", False, [])
    assert verify_cheque(api, create_file(ann, FakeSignature("bob")))["decision"] == "reject"
    assert parse_problem(post_overrule(api, returned["id"], "cured", signers=["ann", "bob"])) == (
        409,
        "already_accepted",
    )


def test_verdict_accepts_paid_signature_again_only_with_accept_copy(any_fake_api):
    api, file = enroll_writers(any_fake_api, "ann"), create_genuine_file(score=NEAR_THRESHOLD_SCORE)
    first, second = verify_file(api, file), verify_file(api, copy_file(file))
    assert "seen_before" in get_codes(second["reasons"])
    submit_verdict(api, second["id"], "genuine")
    assert parse_problem(post_step(api, first["id"], "verdict", verdict="genuine")) == (409, "already_accepted")
    assert get_outcome(api, first["id"]) == ("waiting", None)
    assert submit_verdict(api, first["id"], "genuine", accept_copy=True)["details"]["accept_copy"]


def test_eviction_keeps_newest_accepted_and_open_probes(open_fake_api):
    api = enroll_writers(open_fake_api(remembered_probes=2), "ann")
    waiting_file, files = create_genuine_file(score=NEAR_THRESHOLD_SCORE), [create_genuine_file() for _ in range(3)]
    for file in [waiting_file, *files, *(create_forged_file() for _ in range(4))]:
        verify_file(api, file)
    assert count_rows(api.service, tables.fingerprints) == 5
    results = [verify_file(api, copy_file(file)) for file in [waiting_file, *reversed(files)]]
    assert ["seen_before" in get_codes(result["reasons"]) for result in results] == [True, True, True, False]


def test_copy_of_deleted_or_replaced_sample_is_rejected(fake_api):
    files = create_sample_files(count=2)
    first_id = fake_api.enroll("ann", files).json()["samples"][0]["id"]
    fake_api.delete(f"/users/ann/samples/{first_id}").raise_for_status()
    fake_api.enroll("ann", create_sample_files(), mode="replace").raise_for_status()
    for file in files:
        assert summarize_result(verify_file(fake_api, copy_file(file))) == ("reject", True, ["copy_of_reference"])
