from functools import partial

import pytest

from inkproof.db import tables
from inkproof.services import audit
from tests.support.fake_engine import (
    create_forged_file,
    create_genuine_file,
)
from tests.support.rows import count_rows
from tests.support.workflows import (
    create_key,
    enroll_writers,
    list_actions,
    queue_review,
    read_csv,
    submit_verdict,
    verify_file,
)


@pytest.fixture
def api(any_fake_api):
    return any_fake_api


def test_audit_log_filters_events(api):
    list_filtered = partial(list_actions, api, limit=2)
    teller = create_key(api, "teller", ["verify"])
    sample_id = enroll_writers(api, "ann").get_json("/users/ann/samples")[0]["id"]
    result = verify_file(api, create_forged_file(), headers=teller)
    api.delete(f"/users/ann/samples/{sample_id}")
    api.delete("/users/ann")
    assert list_filtered() == ["create_key", "enroll", "verify", "delete_sample", "erase"]
    assert list_filtered(user_id="ann", actor="main") == ["enroll", "delete_sample", "erase"]
    assert list_filtered(user_id="ann", action=["erase", "enroll"]) == ["enroll", "erase"]
    assert list_filtered(since=result["created_at"]) == ["verify", "delete_sample", "erase"]
    assert list_filtered(until=result["created_at"].removesuffix("Z")) == ["create_key", "enroll"]
    assert list_filtered(decision="accept") == []
    (event,) = api.list_items("/audit", actor="teller", decision="reject")
    assert all(event[name] == result[name] for name in ("id", "created_at", "user_id", "score", "threshold", "model"))


def test_reused_id_does_not_inherit_history(api):
    queue_review(enroll_writers(api, "ann"))
    api.delete("/users/ann")
    enroll_writers(api, "ann")
    assert list_actions(api, user_id="ann") == ["enroll"] and api.list_items("/outcomes", user_id="ann") == []
    events = api.list_items("/audit", user_id="ann", any_holder=True)
    assert [(event["action"], event["current_user_id"]) for event in events] == [
        ("enroll", "ann"),
        ("erase", None),
        ("verify", None),
        ("enroll", None),
    ]


def test_references_and_notes_are_encrypted_and_notes_erased(api):
    review_id = queue_review(enroll_writers(api, "ann"), reference="cheque-4711", headers={"Idempotency-Key": "1"})
    submit_verdict(api, review_id, "forged", {"Idempotency-Key": "2"}, note="Signed by her nephew.")
    read_csv(api, "/outcomes/export", search="cheque-47")
    with api.service.database.connect() as connection:
        stored = repr([connection.execute(table.select()).all() for table in tables.metadata.sorted_tables])
    assert "cheque-47" not in stored and "nephew" not in stored and "probe.png" not in stored
    api.delete("/users/ann")
    verdict, _ = api.list_items("/audit", reference="cheque-4711")
    assert verdict["details"] == {"verdict": "forged", "verification": review_id, "note": ""}
    assert count_rows(api.service, tables.notes) == count_rows(api.service, tables.idempotent_calls) == 0


def test_refusals_are_audited_with_their_subject(api):
    teller = create_key(enroll_writers(api, "a/b"), "teller", ["verify"])
    api.verify(b"a letter", "a/b", reference="17")
    api.verify(create_genuine_file(), "nobody")
    api.verify(create_genuine_file(), "\x00")
    api.get("/users/a%2Fb", headers=teller)
    api.get("/users/nobody")
    api.get("/users", headers={"Authorization": "Bearer wrong"})
    events = api.list_items("/audit", action="refuse", reverse=True)
    assert [(event["actor"], event["user_id"], event["reference"], *event["details"].values()) for event in events] == [
        ("main", "a/b", "17", "POST /verify", "not_a_picture"),
        ("main", "nobody", None, "POST /verify", "unknown_user"),
        ("main", None, None, "POST /verify", "invalid_field"),
        ("teller", "a/b", None, "GET /users/{user_id}", "forbidden"),
    ]


def test_every_image_view_is_audited(fake_api):
    sample_id = enroll_writers(fake_api, "ann").get_json("/users/ann/samples")[0]["id"]
    review_id = queue_review(fake_api)
    paths = [f"/users/ann/samples/{sample_id}/picture", "/users/ann/stability/map", f"/reviews/{review_id}"]
    for path in (*paths, f"/reviews/{review_id}/picture", f"/outcomes/{review_id}/page"):
        fake_api.get(path).raise_for_status()
    views = [
        event["details"] for event in fake_api.list_items("/audit", action="view_picture", user_id="ann", reverse=True)
    ]
    assert [view["picture"] for view in views] == ["sample", "stability_map", "evidence", "probe", "page"]
    assert views[0]["sample"] == sample_id


def test_export_has_all_matches_and_escapes_formulas(api, monkeypatch):
    monkeypatch.setattr(audit, "EXPORT_BATCH_SIZE", 2)
    enroll_writers(api, "Zoë")
    review_ids = [queue_review(api, "Zoë", reference="=1+1") for _ in range(4)]
    submit_verdict(api, review_ids[0], "genuine", note='@SUM(A1), "yes"')
    expected = api.list_items("/audit", reference="=1+1")
    rows = read_csv(api, "/audit/export", reference="=1+1")
    assert [(row["id"], float(row["score"])) for row in rows] == [(event["id"], event["score"]) for event in expected]
    assert {(row["user_id"], row["reference"]) for row in rows} == {("Zoë", "'=1+1")} and len(rows) == 5
    assert (rows[0]["verdict"], rows[0]["note"]) == ("genuine", '\'@SUM(A1), "yes"')
    assert list_actions(api)[-1] == "export_audit"
