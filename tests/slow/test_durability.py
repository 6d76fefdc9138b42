"""Real processes that are killed, run out of disk space, or run concurrently."""

import itertools
import random
import resource
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import httpx2
import pytest

from tests.support.servers import Server, parse_problem, render_forged, render_genuine, render_samples, wait_until

pytestmark = pytest.mark.slow


def list_sample_ids(user):
    return [sample["id"] for sample in user["samples"]]


def test_kills_lose_no_acknowledged_enrollment(database_url, open_api, tmp_path):
    def enroll_until_killed(server):
        try:
            while True:
                user_id = str(next(numbers))
                acknowledged[user_id] = list_sample_ids(server.enroll(user_id, first).raise_for_status().json())
                acknowledged[user_id] = list_sample_ids(
                    server.enroll(user_id, additional, mode="add").raise_for_status().json()
                )
        except httpx2.TransportError:
            pass

    first, additional = render_samples(range(3)), render_samples(range(3, 5))
    acknowledged, numbers, rng = {}, itertools.count(), random.Random(0)
    for _ in range(50):
        with Server(tmp_path / "data", DATABASE_URL=database_url) as server, ThreadPoolExecutor(3) as executor:
            known_count = len(acknowledged)
            futures = [executor.submit(enroll_until_killed, server) for _ in range(3)]
            try:
                wait_until(lambda known_count=known_count: len(acknowledged) > known_count)
                time.sleep(rng.uniform(0, 0.2))
            finally:
                server.kill()
            for future in futures:
                future.result()

    api = open_api(database_url=database_url)
    stored = {
        user["user_id"]: list_sample_ids(api.get_json(f"/users/{user['user_id']}")) for user in api.list_items("/users")
    }
    assert all(stored[user_id][: len(ids)] == ids for user_id, ids in acknowledged.items())
    for user_id, ids in stored.items():
        assert len(ids) in (3, 5)
        events = reversed(api.list_items("/audit", user_id=user_id, action="enroll"))
        assert [sample for event in events for sample in event["details"]["samples"]] == ids
        assert api.verify(render_genuine(5), user_id).status_code == 200
    assert {event["user_id"] for event in api.list_items("/audit")} == set(stored)


@pytest.mark.skipif(sys.platform != "linux", reason="needs prlimit")
def test_file_size_limit_gives_503_until_lifted(start_server, tmp_path):
    server = start_server()
    server.enroll()
    largest = max(path.stat().st_size for path in (tmp_path / "data").iterdir())
    limits = resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE)
    resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE, (largest, limits[1]))
    failed_response = next(response for number in range(20) if (response := server.enroll(str(number))).is_error)
    assert parse_problem(failed_response) == (503, "disk_full")
    assert {user["sample_count"] for user in server.list_items("/users")} == {5}
    resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE, limits)
    assert server.enroll("bob").status_code == 201
    assert server.verify(render_genuine(5)).json()["decision"] == "accept"


def test_two_replicas_stay_consistent_under_mixed_requests(start_server, database_url):
    def send_random_request(seed):
        rng = random.Random(seed)
        replica, user_id = rng.choice(replicas), rng.choice(user_ids)
        action = rng.choices(["create", "add", "replace", "delete_sample", "erase", "verify"], [3, 5, 1, 2, 1, 6])[0]
        if action == "verify":
            response = replica.verify(
                rng.choice([render_genuine(9), render_genuine(0), render_forged(0)]), user_id, reference=str(seed)
            )
        elif action == "erase":
            response = replica.delete(f"/users/{user_id}")
        elif action == "delete_sample":
            user_samples = replica.get(f"/users/{user_id}").json().get("samples", [{"id": "none"}])
            response = replica.delete(f"/users/{user_id}/samples/{rng.choice(user_samples)['id']}")
        else:
            response = replica.enroll(user_id, render_samples(rng.sample(range(8), 2)), mode=action)
        assert response.is_success or parse_problem(response)[0] in (404, 409, 422), response.text
        return response.is_success

    user_ids = ["ann", "bob", "cy"]
    with ThreadPoolExecutor(8) as executor:
        starts = [executor.submit(start_server, DATABASE_URL=database_url, MAX_REJECTS_PER_HOUR=0) for _ in range(2)]
        replicas = [start.result() for start in starts]
        succeeded = sum(executor.map(send_random_request, range(400)))

    history = [
        event
        for event in replicas[0].list_items("/audit")[::-1]
        if event["action"] not in ("refuse", "record_exception")
    ]
    assert len(history) == succeeded > 100
    for user_id in user_ids:
        expected = replay_events(event for event in history if event["user_id"] == user_id)
        for replica in replicas:
            assert [sample["id"] for sample in replica.get(f"/users/{user_id}").json().get("samples", [])] == expected
        responses = [replica.verify(render_genuine(9), user_id, reference=replica.url) for replica in replicas]
        assert len({response.json().get("score") for response in responses}) == 1


def replay_events(events):
    """Return a user's sample ids according to the audit events, each of which must be valid in its order."""
    ids = []
    for event in events:
        action, details = event["details"].get("mode", event["action"]), event["details"]
        assert action == "replace" or bool(ids) == (action != "create")
        if action in ("replace", "erase"):
            ids = []
        if action == "delete_sample":
            ids.remove(details["sample"])
        ids += details.get("samples", [])
    return ids
