"""Verdicts, erasures and lockouts on two real replicas that share one PostgreSQL."""

from collections import Counter
from functools import partial

import pytest

from tests.support.servers import parse_problem, render_forged, render_genuine, render_samples
from tests.support.workflows import list_actions, post_step, run_concurrently, submit_verdict, verify_file

pytestmark = pytest.mark.slow


@pytest.fixture
def replicas(start_server, postgres):
    database_url = postgres.create_database()
    return [start_server(DATABASE_URL=database_url, MAX_REJECTS_PER_HOUR=3) for _ in range(2)]


def queue_copies(server, user_id, count):
    """Enroll the user, and queue copies of their sample, which no model accepts."""
    server.enroll(user_id, render_samples([0]))
    return [verify_file(server, render_genuine(0), user_id, reference=str(index))["id"] for index in range(count)]


def test_reviewers_on_both_replicas_decide_each_item_once(replicas):
    def decide_all(replica, desk):
        decided_ids = []
        while review := replica.post("/reviews/claim", json={"desk": desk}).raise_for_status().json():
            submit_verdict(replica, review["id"], "genuine", desk=desk)
            decided_ids.append(review["id"])
        return decided_ids

    review_ids = queue_copies(replicas[0], "ann", 30) + queue_copies(replicas[0], "bob", 30)
    id_lists = run_concurrently(*(partial(decide_all, replicas[desk % 2], str(desk)) for desk in range(6)))
    assert sorted(review_id for id_list in id_lists for review_id in id_list) == review_ids

    for review_id in queue_copies(replicas[0], "cy", 20):
        pairs = zip(replicas, ("genuine", "forged"), strict=True)
        responses = run_concurrently(
            *(partial(post_step, replica, review_id, "verdict", verdict=verdict) for replica, verdict in pairs)
        )
        first, second = sorted(responses, key=lambda response: response.status_code)
        verdict = first.json()["details"]["verdict"]
        assert parse_problem(second) == (404, "unknown_review") and f"judged it {verdict}" in second.text
        assert [replica.get_json(f"/outcomes/{review_id}")["verdict"] for replica in replicas] == [verdict] * 2
    assert Counter(list_actions(replicas[1]))["review"] == 80


def test_erasure_overrides_concurrent_requests_on_other_replica(replicas):
    first, second = replicas
    for user_id in map(str, range(20)):
        decided_id, escalated_id = queue_copies(second, user_id, 2)
        new_id = verify_file(second, render_genuine(1), user_id, queue="all")["id"]
        erasure, *responses = run_concurrently(
            partial(first.delete, f"/users/{user_id}"),
            partial(post_step, second, decided_id, "verdict", verdict="forged", note="Private."),
            partial(post_step, second, escalated_id, "escalate", note="Private."),
            partial(post_step, second, new_id, "verdict", verdict="genuine", add_sample=True),
            partial(second.verify, render_genuine(0), user_id),
            partial(second.delete, f"/users/{user_id}/rejections"),
        )
        assert erasure.status_code == 204
        assert {response.status_code for response in responses} <= {200, 204, 404}, [
            response.text for response in responses
        ]
        assert parse_problem(second.verify(render_genuine(0), user_id)) == (404, "unknown_user")
    assert second.list_items("/users") == second.list_items("/reviews") == []
    assert second.post("/search", files={"image": render_genuine(2)}).json()["matches"] == []
    assert "Private" not in second.get("/audit/export").text


def test_lockout_starts_and_ends_on_both_replicas(replicas):
    first, second = replicas
    first.enroll()
    unlock_requests = [
        lambda: second.delete("/users/ann/rejections"),
        lambda: post_step(
            second,
            next(review["id"] for review in second.list_items("/reviews", reverse=True) if review["score"]),
            "verdict",
            verdict="genuine",
        ),
        lambda: second.enroll(images=render_samples(range(5, 10)), mode="replace"),
    ]
    for round_index, unlock_user in enumerate(unlock_requests):
        probes = [render_genuine(5 * round_index + index, writer=1) for index in range(5)]
        responses = run_concurrently(
            *(partial(replicas[index % 2].verify, probe, queue="all") for index, probe in enumerate(probes))
        )
        assert sorted(response.status_code for response in responses) == [200] * 3 + [429] * 2
        assert first.get_json("/users/ann")["locked_until"] == second.get_json("/users/ann")["locked_until"] is not None
        unlock_user().raise_for_status()
        assert first.get_json("/users/ann")["locked_until"] is None
    assert first.verify(render_forged(0)).status_code == 200
