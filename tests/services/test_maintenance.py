import threading
from datetime import timedelta

import pytest

from inkproof.db import tables
from inkproof.db.ids import get_current_time
from inkproof.db.repositories import audit, retention
from inkproof.services.maintenance import delete_expired_data
from inkproof.services.reviews import queue
from tests.support.fake_engine import (
    FakeSignature,
    create_file,
    create_genuine_file,
    create_sample_files,
)
from tests.support.rows import count_rows
from tests.support.servers import parse_problem, wait_until
from tests.support.workflows import (
    NEAR_THRESHOLD_SCORE,
    enroll_writers,
    get_outcome,
    list_actions,
    list_ids,
    queue_review,
    save_account,
    submit_verdict,
    verify_cheque,
    verify_file,
)


@pytest.fixture
def run_expiry_after(monkeypatch):
    def run_expiry_after(api, **age):
        for module in (retention, queue):
            monkeypatch.setattr(module, "get_current_time", lambda: get_current_time() + timedelta(**age))
        delete_expired_data(api.service, threading.Event())
        monkeypatch.undo()

    return run_expiry_after


def test_erasure_reaches_other_worker_and_its_cache(open_fake_api, database_url):
    api, replica = open_fake_api(database_url=database_url), open_fake_api(database_url=database_url)
    for user_id in ("ann", "bob", "cy"):
        enroll_writers(api, user_id)
        verify_file(replica, create_genuine_file(), user_id)
    api.delete("/users/ann")
    api.delete("/users/bob")
    assert parse_problem(replica.verify(create_genuine_file())) == (404, "unknown_user")
    wait_until(lambda: [user.user_id for user in replica.service.cache.list_users()] == ["cy"])


def test_cache_keeps_most_recent_users(open_fake_api):
    api = enroll_writers(open_fake_api(cached_samples=2), "ann", "bob", "cy", sample_count=1)
    for user_id in ("ann", "bob", "ann", "cy"):
        verify_file(api, create_genuine_file(), user_id)
    assert {user.user_id for user in api.service.cache.list_users()} == {"ann", "cy"}


def test_each_table_expires_after_its_period(open_fake_api, database_url, run_expiry_after):
    api = open_fake_api(database_url=database_url, review_days=2, audit_days=10)
    api.enroll("ann", create_sample_files(), headers={"Idempotency-Key": "1"})
    queue_review(api)
    with api.service.database.begin_write() as connection:
        for _ in range(retention.BATCH_SIZE):
            audit.record_event(connection, api.service.keyring, "test", "unlock")
    names = ["rejections", "idempotent_calls", "review_images", "verifications", "audit", "samples"]
    for hours, expired_count in [(0.5, 0), (2, 1), (25, 2), (3 * 24, 3), (11 * 24, 5)]:
        run_expiry_after(api, hours=hours)
        assert [name for name in names if count_rows(api.service, tables.metadata.tables[name])] == names[
            expired_count:
        ]


@pytest.mark.parametrize(
    "keep_decided, expected",
    [(True, [(200, 200), (200, 404), (404, 404)]), (False, [(200, 200), (404, 404), (404, 404)])],
)
def test_decided_images_and_open_reviews_expire(open_fake_api, database_url, run_expiry_after, keep_decided, expected):
    api = enroll_writers(open_fake_api(database_url=database_url, keep_decided=keep_decided), "ann")
    decided_id, open_id = queue_review(api, reference="17"), queue_review(api, reference="17")
    submit_verdict(api, decided_id, "forged")
    for minutes, statuses in zip((14, 16, 31 * 24 * 60), expected, strict=True):
        run_expiry_after(api, minutes=minutes)
        assert tuple(api.get(f"/outcomes/{decided_id}/{kind}").status_code for kind in ("picture", "page")) == statuses
    assert list_actions(api, verification=open_id, reference="17", user_id="ann") == ["verify", "expire_review"]
    assert [outcome["status"] for outcome in api.list_items("/outcomes", reference="17")] == ["unreviewed", "decided"]
    assert count_rows(api.service, tables.review_images) == 0


def test_audit_days_deletes_no_open_case(open_fake_api, database_url, run_expiry_after):
    api = enroll_writers(open_fake_api(database_url=database_url, audit_days=1), "ann", "bob")
    save_account(api, {"signatures": 2})
    cheque = verify_cheque(api, create_file(FakeSignature("ann"), FakeSignature("bob", NEAR_THRESHOLD_SCORE)))
    mismatch_id, forged_id = queue_review(api), queue_review(api)
    submit_verdict(api, mismatch_id, "mismatch")
    submit_verdict(api, forged_id, "forged")
    run_expiry_after(api, days=2)
    assert list_ids(api, "/outcomes") == [mismatch_id, cheque["id"]]
    assert list_actions(api) == ["verify", "verify", "verify_account", "verify", "review"]
    submit_verdict(api, cheque["signatures"][1]["verification_id"], "genuine")
    assert get_outcome(api, cheque["id"]) == ("decided", "accept")


def test_audit_log_is_kept_by_default(fake_api, run_expiry_after):
    run_expiry_after(enroll_writers(fake_api, "ann"), days=10_000)
    assert count_rows(fake_api.service, tables.audit) == 1
