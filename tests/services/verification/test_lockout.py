import random
from datetime import UTC, datetime, timedelta
from functools import partial
from types import SimpleNamespace

import pytest

from inkproof.config import Settings
from inkproof.db.ids import get_current_time
from inkproof.db.repositories import rejections
from inkproof.services.errors import LockoutError
from inkproof.services.installation import open_storage
from inkproof.services.verification import lockout
from tests.support.fake_engine import (
    FakeSignature,
    create_file,
    create_forged_file,
    create_genuine_file,
)
from tests.support.rows import create_stub_template, save_template
from tests.support.workflows import (
    enroll_writers,
    list_actions,
    queue_review,
    run_concurrently,
    submit_verdict,
    summarize_result,
    verify_file,
)


@pytest.fixture
def count_attempt(database_url, tmp_path):
    """Count one verification under the default limit of 20. `name` identifies its signature."""

    def count_attempt(is_accepted, name, actor="teller"):
        probes = [] if is_accepted else [SimpleNamespace(to_bytes=str(name).encode)]
        with storage.database.begin_write(flush=False) as connection:
            lockout.count_attempts(storage, connection, actor, user, probes, str(name) if is_accepted else None)

    with open_storage(Settings(data_dir=tmp_path / "data", database_url=database_url)) as storage:
        user = save_template(storage, create_stub_template("ann"))
        yield count_attempt


def is_locked(api):
    return api.get_json("/users/ann")["locked_until"] is not None


def test_repeated_job_of_inconsistent_signer_does_not_lock(count_attempt):
    rng = random.Random(0)
    job = [(rng.random() > 0.3, number) for number in range(150)]
    assert sum(not is_accepted for is_accepted, _ in job) > 20
    for is_accepted, name in job * 2:
        count_attempt(is_accepted, name)


@pytest.mark.parametrize("is_other_key, expected_count", [(False, 21), (True, 20)])
def test_one_signature_or_other_key_offsets_at_most_one_rejection(count_attempt, is_other_key, expected_count):
    with pytest.raises(LockoutError):
        for number in range(100):
            count_attempt(False, number)
            count_attempt(True, *((number, "back-office") if is_other_key else ("stolen",)))
    assert number + 1 == expected_count


def test_limit_holds_for_concurrent_requests_on_two_replicas(open_fake_api, database_url, monkeypatch):
    replicas = [open_fake_api(database_url=database_url, max_rejects_per_hour=3) for _ in range(2)]
    api = enroll_writers(replicas[0], "ann", "bob")
    responses = run_concurrently(*(partial(replica.verify, create_forged_file()) for replica in replicas * 4))
    assert sorted(response.status_code for response in responses) == [200] * 3 + [429] * 5
    assert 3000 < int(api.verify(create_genuine_file()).headers["retry-after"]) <= 3600
    (locked_user,) = api.list_items("/users", locked=True)
    assert (
        timedelta(minutes=50)
        < datetime.fromisoformat(locked_user["locked_until"]) - datetime.now(UTC)
        < timedelta(hours=1)
    )
    assert api.verify(create_forged_file("bob"), "bob").status_code == 200
    with monkeypatch.context() as patch:
        patch.setattr(rejections, "get_current_time", lambda: get_current_time() + timedelta(hours=1))
        assert not is_locked(api)
    assert api.delete("/users/ann/rejections").status_code == 204
    assert api.verify(create_genuine_file()).status_code == 200


def test_copies_and_unsigned_documents_do_not_count(open_fake_api):
    api, stamp, accepted, forgery = (
        open_fake_api(max_rejects_per_hour=2),
        create_genuine_file(),
        create_genuine_file(),
        create_forged_file(),
    )
    api.enroll("ann", [stamp])
    for index in range(3):
        for file in (stamp, accepted, forgery, create_file()):
            api.verify(file, reference=str(index))
    assert not is_locked(api)
    verify_file(api, create_forged_file())
    assert is_locked(api)


def test_each_failed_attempt_on_one_document_counts(open_fake_api):
    api = enroll_writers(open_fake_api(max_rejects_per_hour=2), "ann")
    result = verify_file(api, create_file(FakeSignature(score=-5), FakeSignature(), FakeSignature(score=-6)))
    assert summarize_result(result) == ("accept", True, ["several_attempts"]) and is_locked(api)


def test_genuine_verdict_unlocks_with_event_and_correction_relocks(open_fake_api, database_url):
    api = enroll_writers(open_fake_api(database_url=database_url, max_rejects_per_hour=2), "ann")
    first_id, second_id = queue_review(api), queue_review(api)
    submit_verdict(api, first_id, "forged")
    assert is_locked(api)
    submit_verdict(api, second_id, "genuine")
    assert not is_locked(api)
    submit_verdict(api, second_id, "forged", step="correction")
    assert is_locked(api)
    assert list_actions(api, verification=second_id) == ["verify", "review", "unlock", "correct_verdict", "relock"]


def test_only_new_active_sample_unlocks(open_fake_api):
    api, file = open_fake_api(max_rejects_per_hour=1), create_genuine_file()
    api.enroll("ann", [file])
    verify_file(api, create_forged_file())
    api.enroll("ann", [file, create_forged_file()], mode="add").raise_for_status()
    assert is_locked(api)
    api.enroll("ann", [create_genuine_file()], mode="add").raise_for_status()
    assert not is_locked(api)
