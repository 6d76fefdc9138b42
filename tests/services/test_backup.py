from pathlib import Path

import pytest

from inkproof.config import Settings
from inkproof.db import tables
from inkproof.db.repositories.restore import Removals
from inkproof.services import api_keys
from inkproof.services.backup import create_backup, restore_backup
from inkproof.services.errors import ConflictError, SetupError
from inkproof.services.installation import open_storage, rotate_secret
from tests.support.fake_engine import (
    copy_file,
    create_genuine_file,
    create_sample_files,
)
from tests.support.rows import count_rows, create_stub_template, read_samples, save_template
from tests.support.servers import build_user_path, parse_problem, render_forged
from tests.support.workflows import (
    ACCOUNT_PATH,
    NEAR_THRESHOLD_SCORE,
    create_cheque,
    create_key,
    enroll_writers,
    get_codes,
    get_outcome,
    list_actions,
    post_step,
    queue_review,
    save_account,
    submit_verdict,
    summarize_result,
    verify_cheque,
    verify_file,
)

FIRST_VERSION_BACKUP = Path(__file__).with_name("backup-0001.db")
FIRST_VERSION_SECRET = "the secret of the made-up users in backup-0001.db"


def ignore_progress(row_count):
    pass


def test_backup_moves_everything_to_postgresql_and_back(open_fake_api, postgres, tmp_path):
    def read_state(api):
        events = [event for event in api.list_items("/audit") if event["action"] != "restore"]
        lists = [api.list_items(path) for path in ("/reviews", "/outcomes", "/accounts")]
        return api.get_json("/users/ann"), lists, events, api.get("/key", headers=teller).json()

    source = enroll_writers(open_fake_api(), "ann", "bob")
    save_account(source, {"signatures": 2})
    verify_cheque(source, create_cheque("ann"), queue="all", reference="17")
    teller = create_key(source, "teller", ["verify"])
    for index, url in enumerate([postgres.create_database(), f"sqlite:///{tmp_path}/other.db"]):
        target = open_fake_api(database_url=url)
        create_backup(source.service, tmp_path / f"{index}.backup", ignore_progress)
        restore_backup(target.service, tmp_path / f"{index}.backup", False, ignore_progress)
        assert read_state(target) == read_state(source)
        assert verify_file(target, create_genuine_file())["decision"] == "accept"
        source = target


def test_running_service_uses_restored_data(any_fake_api, tmp_path):
    api = enroll_writers(any_fake_api, "ann")
    create_backup(api.service, tmp_path / "backup", ignore_progress)
    api.enroll("ann", create_sample_files("bob"), mode="replace")
    rotate_secret(enroll_writers(api, "bob").service)
    assert verify_file(api, create_genuine_file())["decision"] == "reject"
    with pytest.raises(SetupError, match="--replace"):
        restore_backup(api.service, tmp_path / "backup", False, ignore_progress)
    restore_backup(api.service, tmp_path / "backup", True, ignore_progress)
    assert verify_file(api, create_genuine_file())["decision"] == "accept"
    assert parse_problem(api.get("/users/bob")) == (404, "unknown_user")


def test_restore_keeps_deleted_samples_and_accepted_probes_as_replays(any_fake_api, tmp_path):
    api, sample_files, paid_file = any_fake_api, create_sample_files(), create_genuine_file()
    sample_id = api.enroll("ann", sample_files).json()["samples"][0]["id"]
    waiting_file = create_genuine_file(score=NEAR_THRESHOLD_SCORE)
    waiting_id = verify_file(api, waiting_file)["id"]
    create_backup(api.service, tmp_path / "backup", ignore_progress)
    api.delete(f"/users/ann/samples/{sample_id}")
    verify_file(api, paid_file)
    submit_verdict(api, verify_file(api, copy_file(waiting_file))["id"], "genuine")
    for _ in range(2):
        restore_backup(api.service, tmp_path / "backup", True, ignore_progress)
        assert count_rows(api.service, tables.fingerprints) == 3
        assert summarize_result(verify_file(api, sample_files[0])) == ("reject", True, ["copy_of_reference"])
        assert summarize_result(verify_file(api, paid_file)) == ("reject", True, ["seen_before"])
        assert parse_problem(post_step(api, waiting_id, "verdict", verdict="genuine")) == (409, "already_accepted")


def test_restore_keeps_revocations_and_erasures_unless_exempted(any_fake_api, tmp_path):
    def read_state():
        statuses = [api.get("/key", headers=headers).status_code for headers in keys]
        return {user["user_id"]: user["sample_count"] for user in api.list_items("/users")}, statuses

    def restore_with(**exemptions):
        return restore_backup(api.service, tmp_path / "backup", True, ignore_progress, Removals(**exemptions))

    api = enroll_writers(any_fake_api, "ann", "bob", sample_count=2)
    keys = [create_key(api, name, ["admin"]) for name in ("leaver", "stayer")]
    sample_id, review_id = api.get_json("/users/ann/samples")[0]["id"], queue_review(api, "bob")
    create_backup(api.service, tmp_path / "backup", ignore_progress)
    create_key(api, "temp")
    for name in ("leaver", "temp"):
        api_keys.revoke_key(api.service, name)
    api.delete(f"/users/ann/samples/{sample_id}")
    api.patch("/users/bob", json={"user_id": "robert"})
    api.delete("/users/robert")
    for _ in range(2):  # the first restore must retain the tombstones
        result = restore_with()
        assert result.removals == Removals(["leaver"], ["bob"], [sample_id])
        assert [key.name for key in result.valid_keys] == ["stayer"]
        assert read_state() == ({"ann": 1}, [401, 200])
        assert api.list_items("/reviews") == [] and get_outcome(api, review_id) == ("unreviewed", None)
        assert api.get_json("/users/ann/stability")["model"] == "fake-model"
        assert count_rows(api.service, tables.samples) == len(api.list_items("/audit", action="erase")) == 1
    with pytest.raises(ConflictError, match="or was"):
        create_key(api, "temp")
    with pytest.raises(SetupError, match="no valid key 'temp' and no user 'bbo'"):
        restore_with(keys=["temp"], users=["bbo"])
    restore_with(keys=["leaver"], users=["bob"])
    assert read_state() == ({"ann": 1, "bob": 2}, [200, 200])
    assert api.list_items("/audit")[0]["details"] == {"keys_brought_back": ["leaver"], "users_brought_back": ["bob"]}


def test_data_survives_rotation_and_move_to_other_machine(open_fake_api, database_url, tmp_path):
    def read_state(api):
        matches = api.post("/search", files={"image": file}).json()["matches"]
        return (
            api.list_items("/outcomes", reference="17"),
            matches,
            api.get_json(ACCOUNT_PATH),
            api.list_items("/audit", action="escalate"),
        )

    source, file = enroll_writers(open_fake_api(data_dir=tmp_path / "old"), "ann", "bob"), create_genuine_file()
    save_account(source, {"signatures": 1}).raise_for_status()
    fields = {"reference": "17", "queue": "all", "headers": {"Idempotency-Key": "1"}}
    result = verify_file(source, file, **fields)
    post_step(source, result["id"], "escalate", note="A large sum.").raise_for_status()
    rotate_secret(source.service)
    create_backup(source.service, tmp_path / "backup", ignore_progress)
    settings = {"database_url": database_url, "secret": source.service.settings.read_secrets()[0]}
    with open_storage(Settings(data_dir=tmp_path / "data", **settings), "restore") as storage:
        restore_backup(storage, tmp_path / "backup", False, ignore_progress)
    target = open_fake_api(**settings)
    assert read_state(target) == read_state(source)
    assert verify_file(target, file, **fields) == result | {"repeat": True, "repeat_by": "idempotency_key"}
    assert get_codes(verify_file(target, file)["reasons"]) == ["seen_before"]


def test_backup_never_replaces_concurrently_created_file(tmp_path):
    with open_storage(Settings(data_dir=tmp_path / "data")) as storage, pytest.raises(SetupError, match="exists"):
        create_backup(storage, tmp_path / "backup", lambda _: (tmp_path / "backup").write_text("another"))
    assert (tmp_path / "backup").read_text() == "another"


def test_invalid_backup_changes_nothing(tmp_path):
    with open_storage(Settings(data_dir=tmp_path / "data")) as storage:
        save_template(storage, create_stub_template("ann"))
        create_backup(storage, tmp_path / "backup", ignore_progress)
        with pytest.raises(SetupError, match="exists"):
            create_backup(storage, tmp_path / "backup", ignore_progress)
        for content in (b"", b"a letter", (tmp_path / "backup").read_bytes()[:20_000]):
            (tmp_path / "bad").write_bytes(content)
            with pytest.raises(SetupError, match="damaged"):
                restore_backup(storage, tmp_path / "bad", True, ignore_progress)
        with pytest.raises(SetupError, match="secret"):
            restore_backup(storage, FIRST_VERSION_BACKUP, True, ignore_progress)
        assert len(read_samples(storage, "ann")) == 2
    assert sorted(path.name for path in tmp_path.iterdir()) == ["backup", "bad", "data"]


def test_first_version_backup_restores(open_api, database_url):
    """Never regenerate this file: it stands for the backups that operators have."""
    api = open_api(database_url=database_url, secret=FIRST_VERSION_SECRET, review_days=36_500)
    restore_backup(api.service, FIRST_VERSION_BACKUP, False, ignore_progress)
    assert {user["user_id"]: user["sample_count"] for user in api.list_items("/users")} == {"0042": 5, "made/up ü": 1}
    assert list_actions(api, user_id="0042") == ["enroll", "verify"]
    (review,) = api.list_items("/reviews")
    probe = api.get(f"/reviews/{review['id']}/picture").content
    assert verify_file(api, probe, "0042")["reasons"][0]["code"] == "copy_of_reference"
    assert verify_file(api, render_forged(0, writer=2), "0042")["decision"] == "reject"
    assert api.get_json(f"{build_user_path('made/up ü')}/stability")["model"] == api.get_json("/model")["id"]
