"""Requests that the tests of service logic share. Those that create files need the fake engine."""

import csv
import io
from concurrent.futures import ThreadPoolExecutor

from inkproof.services import api_keys
from tests.support.fake_engine import FakeSignature, create_file, create_genuine_file, create_sample_files
from tests.support.servers import build_auth_header

ACCOUNT_PATH = "/accounts/joint%2F1"
NEAR_THRESHOLD_SCORE = -0.3  # rejected, and sent to review


def enroll_writers(api, *writers, sample_count=3):
    """Enroll each writer under their own name, and return `api`."""
    for writer in writers:
        api.enroll(writer, create_sample_files(writer, sample_count)).raise_for_status()
    return api


def verify_file(api, content, user_id="ann", **fields):
    return api.verify(content, user_id, **fields).raise_for_status().json()


def queue_review(api, user_id="ann", **fields):
    """Verify a new signature whose score is near the threshold, and return the id of its review."""
    return verify_file(api, create_genuine_file(user_id, NEAR_THRESHOLD_SCORE), user_id, **fields)["id"]


def create_cheque(*writers):
    return create_file(*map(FakeSignature, writers))


def save_account(api, *rules, signers=("ann", "bob"), headers=None):
    return api.put(ACCOUNT_PATH, json={"signers": signers, "rules": rules}, headers=headers)


def post_cheque(api, content, amount="10", headers=None, **fields):
    data = {"amount": amount, **fields}
    return api.post(f"{ACCOUNT_PATH}/verify", data=data, files={"image": ("cheque", content)}, headers=headers)


def verify_cheque(api, content, amount="10", **fields):
    return post_cheque(api, content, amount, **fields).raise_for_status().json()


def post_step(api, review_id, step, headers=None, **body):
    return api.post(f"/reviews/{review_id}/{step}", json=body, headers=headers)


def submit_verdict(api, review_id, verdict, headers=None, step="verdict", **body):
    return post_step(api, review_id, step, headers, verdict=verdict, **body).raise_for_status().json()


def post_overrule(api, verification_id, verdict, headers=None, **body):
    body = {"verdict": verdict, "note": "The customer called.", **body}
    return api.post(f"/outcomes/{verification_id}/overrule", json=body, headers=headers)


def get_outcome(api, verification_id):
    """Return the status and the final decision."""
    outcome = api.get_json(f"/outcomes/{verification_id}")
    return outcome["status"], outcome["final_decision"]


def summarize_result(result):
    """Return the decision, the review flag and the reason codes."""
    return result["decision"], result["review"], get_codes(result["reasons"])


def get_codes(findings):
    return [finding["code"] for finding in findings]


def list_ids(api, path, **filters):
    return [item["id"] for item in api.list_items(path, **filters)]


def list_actions(api, **filters):
    """Return the actions of the matching audit events, oldest first."""
    return [event["action"] for event in api.list_items("/audit", reverse=True, **filters)]


def create_key(api, name, rights=("read", "verify")):
    """Return the headers of a new API key."""
    return build_auth_header(api_keys.create_key(api.service, name, rights))


def read_csv(api, path, **filters):
    response = api.get(path, params=filters).raise_for_status()
    assert response.headers["content-type"].startswith("text/csv")
    return list(csv.DictReader(io.StringIO(response.content.decode("utf-8-sig"))))


def run_concurrently(*functions):
    with ThreadPoolExecutor(len(functions)) as executor:
        return list(executor.map(lambda function: function(), functions))
