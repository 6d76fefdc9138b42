from datetime import timedelta
from functools import partial

import pytest

from inkproof.db import tables
from inkproof.db.ids import get_current_time
from inkproof.db.repositories import reviews
from inkproof.services.reviews import queue
from tests.support.fake_engine import (
    create_genuine_file,
)
from tests.support.rows import count_rows
from tests.support.servers import parse_problem
from tests.support.workflows import (
    create_cheque,
    create_key,
    enroll_writers,
    get_outcome,
    post_overrule,
    post_step,
    queue_review,
    run_concurrently,
    save_account,
    verify_cheque,
    verify_file,
)


@pytest.fixture
def api(any_fake_api):
    return enroll_writers(any_fake_api, "ann")


def test_review_has_result_fields_images_and_evidence(api):
    queue_review(api, reference="cheque 0")
    result = verify_file(api, create_genuine_file(score=0.3), reference="cheque 1")
    assert api.list_items("/reviews", user_id="bob") == api.list_items("/reviews", reference="cheque") == []
    (review,) = api.list_items("/reviews", reference="cheque 1 ", user_id="ann")
    assert [result.pop(name) for name in ("evidence", "repeat", "repeat_by")] == [None, False, None]
    assert review.items() >= result.items() and review["state"] == "waiting"
    path = f"/reviews/{review['id']}"
    assert api.get_json(path)["evidence"]["nearest_sample_id"] == api.get_json("/users/ann/samples")[0]["id"]
    assert {api.get(f"{path}/{kind}").content[:2] for kind in ("picture", "page")} == {b"\xff\xd8"}
    crop_id = verify_file(api, create_genuine_file(score=0.3, region=(0, 0, 1, 1)))["id"]
    assert parse_problem(api.get(f"/reviews/{crop_id}/page")) == (404, "no_page_picture")


def test_disabled_queue_stores_no_image(open_fake_api):
    api = enroll_writers(open_fake_api(review_days=0), "ann")
    assert get_outcome(api, queue_review(api)) == ("unreviewed", None)
    assert api.list_items("/reviews") == [] and count_rows(api.service, tables.review_images) == 0


def test_concurrent_desks_claim_different_items(api):
    review_ids = [queue_review(api) for _ in range(4)]
    claims = run_concurrently(*(partial(api.post, "/reviews/claim", json={"desk": desk}) for desk in "abcde"))
    assert sorted(claim.json()["id"] for claim in claims if claim.json()) == review_ids


def test_claim_blocks_other_keys_and_desks_until_released_or_expired(api, monkeypatch):
    first_id, second_id = queue_review(api), queue_review(api)
    ada, bo = create_key(api, "ada"), create_key(api, "bo")
    assert [post_step(api, first_id, "claim", ada, desk="1").json()["claimed_by"] for _ in range(2)] == ["ada"] * 2
    assert api.delete(f"/reviews/{first_id}/claim", headers=bo).status_code == 204
    for headers, desk in [(bo, "1"), (ada, "2"), (ada, None)]:
        responses = [post_step(api, first_id, step, headers, desk=desk) for step in ("claim", "escalate")]
        responses.append(post_step(api, first_id, "verdict", headers, verdict="forged", desk=desk))
        responses.append(post_overrule(api, first_id, "forged", headers, desk=desk))
        assert {parse_problem(response) for response in responses} == {(409, "review_claimed")}
    api.delete(f"/reviews/{first_id}/claim", headers=ada)
    assert api.post("/reviews/claim", json={"after": first_id}, headers=bo).json()["id"] == second_id
    assert api.post("/reviews/claim", headers=bo).json()["id"] == first_id
    for module in (reviews, queue):
        monkeypatch.setattr(module, "get_current_time", lambda: get_current_time() + timedelta(minutes=6))
    assert api.get_json(f"/reviews/{first_id}")["claimed_by"] is None
    assert api.post("/reviews/claim", headers=ada).json()["id"] == first_id


def test_erasure_closes_open_reviews_and_keeps_outcomes(api):
    save_account(enroll_writers(api, "bob"), {"signatures": 2})
    review_id, cheque = queue_review(api), verify_cheque(api, create_cheque("ann"), queue="rejections")
    api.delete("/users/ann")
    assert get_outcome(api, review_id) == get_outcome(api, cheque["id"]) == ("unreviewed", None)
    assert api.list_items("/reviews") == [] and count_rows(api.service, tables.review_images) == 0
