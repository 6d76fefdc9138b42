from functools import partial

import pytest

from inkproof.inference import enrollment
from tests.support.fake_engine import (
    FakeSignature,
    create_file,
    create_forged_file,
    create_genuine_file,
    create_sample_files,
)
from tests.support.servers import parse_problem
from tests.support.workflows import (
    create_key,
    enroll_writers,
    get_codes,
    run_concurrently,
    verify_file,
)

PENDING_PATH = "/users/ann/doubtful-samples"


def list_sample_ids(result):
    return [sample["id"] for sample in result["samples"]]


def add_samples(api, *files, **fields):
    return api.enroll("ann", files, mode="add", **fields).raise_for_status().json()


def test_enroll_creates_adds_and_replaces(any_fake_api):
    api = any_fake_api
    assert parse_problem(api.enroll("ann", create_sample_files(), mode="add")) == (404, "unknown_user")
    response = api.enroll("ann", create_sample_files(count=3))
    created = response.json()
    assert response.status_code == 201 and created["stability"] == api.get_json("/users/ann/stability")
    assert parse_problem(api.enroll("ann", create_sample_files())) == (409, "user_exists")
    added = add_samples(api, create_genuine_file())
    assert list_sample_ids(added)[:3] == list_sample_ids(created)
    assert list_sample_ids(api.get_json("/users/ann")) == list_sample_ids(added)
    assert [sample["file"] for sample in added["samples"]] == [None, None, None, "1.png"]
    replaced = api.enroll("ann", create_sample_files(count=1), mode="replace").json()
    assert list_sample_ids(api.get_json("/users/ann")) == list_sample_ids(replaced)
    assert set(list_sample_ids(replaced)).isdisjoint(list_sample_ids(added))


@pytest.mark.parametrize(
    "content, status",
    [(b"a letter", 415), (b"", 415), (create_file(), 422), (bytes(26 * 2**20), 413)],
    ids=["text", "empty", "blank", "oversized"],
)
def test_enroll_unusable_file_is_named_and_changes_nothing(fake_api, content, status):
    expected = enroll_writers(fake_api, "ann").get_json("/users/ann")
    for user_id, mode in [("bob", "create"), ("ann", "add"), ("ann", "replace")]:
        response = fake_api.enroll(user_id, [create_genuine_file(), content], mode=mode)
        assert parse_problem(response)[0] == status and response.json()["detail"].startswith("2.png: ")
    assert fake_api.get_json("/users/ann") == expected
    assert len(fake_api.list_items("/users")) == len(fake_api.list_items("/audit", action="enroll")) == 1


def test_enroll_counts_same_signature_once(fake_api):
    first, second, third = create_sample_files(count=3)
    created = fake_api.enroll("ann", [first, second, first]).json()
    assert get_codes(created["warnings"]) == ["duplicate_sample", "too_few_samples"] and len(created["samples"]) == 2
    added = add_samples(fake_api, second, third)
    (warning,) = added["warnings"]
    assert list_sample_ids(created)[1] in warning["message"] and len(added["samples"]) == 3


def test_enroll_refuses_other_writer_and_excess_samples(fake_api, monkeypatch):
    response = fake_api.enroll("ann", [*create_sample_files(count=2), create_genuine_file("bob")])
    assert parse_problem(response) == (422, "different_writer") and response.json()["detail"].startswith("3.png: ")
    enroll_writers(fake_api, "ann")
    assert parse_problem(fake_api.enroll("ann", create_sample_files("bob", 1), mode="add")) == (422, "different_writer")
    assert parse_problem(fake_api.enroll("ann", [b"x"] * 31)) == (422, "invalid_field")
    monkeypatch.setattr(enrollment, "MAX_SAMPLES", 4)
    add_samples(fake_api, create_forged_file())  # pending samples count too
    assert parse_problem(fake_api.enroll("ann", [create_forged_file()], mode="add")) == (422, "too_many_samples")


def test_enroll_applies_region_and_page_to_all_files_or_each(fake_api):
    document = create_file(FakeSignature(), FakeSignature(page=2), FakeSignature(page=2))
    assert [sample["page"] for sample in fake_api.enroll("all", [document]).json()["samples"]] == [1, 2, 2]
    assert parse_problem(fake_api.enroll("ann", [document] * 3, page=["1", "2"])) == (422, "invalid_field")
    assert len(fake_api.enroll("same", [document] * 2, page="1").json()["samples"]) == 1
    assert len(fake_api.enroll("ann", [document] * 2, page=["1", "2"], region=["", "0.5,0,1,1"]).json()["samples"]) == 2


def test_enroll_names_invalid_field(fake_api):
    cases = [{"mode": "upsert"}, {"region": "0,0,2,2"}, {"region": "nan,0,1,1"}, {"page": "0"}, {"regoin": "0,0,1,1"}]
    cases += [
        {"user_id": text} for text in ("", " ", "\u200b", "..", " . ", "a\x00", "a\nb", "x" * 257, ["ann", "bob"])
    ]
    for fields in cases:
        response = fake_api.enroll(images=create_sample_files(count=1), **fields)
        assert parse_problem(response) == (422, "invalid_field") and response.json()["detail"].startswith(
            f"{next(iter(fields))}: "
        )


def test_enroll_with_same_idempotency_key_changes_nothing(any_fake_api):
    files, send = create_sample_files(count=2), partial(any_fake_api.enroll, headers={"Idempotency-Key": "once"})
    responses = [*run_concurrently(*[partial(send, "ann", files)] * 3), send("ann", files)]
    assert {(response.status_code, response.text) for response in responses} == {(201, responses[0].text)}
    assert parse_problem(send("ann", files[:1])) == parse_problem(send("bob", files)) == (422, "idempotency_key_reused")
    assert len(any_fake_api.list_items("/audit", action="enroll")) == 1


def test_concurrent_enrollments_create_one_user_and_lose_no_sample(any_fake_api):
    responses = run_concurrently(*[partial(any_fake_api.enroll, "ann", create_sample_files(count=3))] * 3)
    assert sorted(response.status_code for response in responses) == [201, 409, 409]
    results = run_concurrently(*(partial(add_samples, any_fake_api, file) for file in create_sample_files()))
    assert sorted(len(result["samples"]) for result in results) == [4, 5, 6, 7, 8]


@pytest.mark.parametrize("fields", [{"score": -5.9}, {"is_uncertain": True}], ids=["forgery", "borderline"])
def test_added_suspect_sample_is_pending_until_confirmed(any_fake_api, fields):
    api, file = enroll_writers(any_fake_api, "ann"), create_genuine_file(**fields)
    added = add_samples(api, file)
    (sample,) = added["doubtful_samples"]
    assert len(added["samples"]) == 3 and get_codes(added["warnings"]) == ["doubtful_sample"]
    assert "copy_of_reference" in get_codes(verify_file(api, file)["reasons"])
    assert [pending["id"] for pending in api.get_json(PENDING_PATH)] == [sample["id"]]
    assert api.get(f"{PENDING_PATH}/{sample['id']}/picture").headers["content-type"] == "image/jpeg"
    confirm_path = f"{PENDING_PATH}/{sample['id']}/confirm"
    assert parse_problem(api.post(confirm_path, headers=create_key(api, "clerk", ["enroll"]))) == (403, "forbidden")
    assert list_sample_ids(api.post(confirm_path).json()) == [*list_sample_ids(added), sample["id"]]
    assert api.get_json(PENDING_PATH) == [] and parse_problem(api.post(confirm_path)) == (404, "unknown_sample")
    assert [event["details"] for event in api.list_items("/audit", action="confirm_sample")] == [
        {"sample": sample["id"]}
    ]


def test_pending_sample_is_erased_by_delete_or_replace(fake_api):
    api = enroll_writers(fake_api, "ann")
    first, second = add_samples(api, create_forged_file(), create_forged_file())["doubtful_samples"]
    assert api.delete(f"{PENDING_PATH}/{first['id']}").status_code == 204
    assert [sample["id"] for sample in api.get_json(PENDING_PATH)] == [second["id"]]
    api.enroll("ann", create_sample_files(), mode="replace")
    assert api.get_json(PENDING_PATH) == []


def test_replace_with_other_writer_warns_in_dry_run_and_is_audited(fake_api):
    api, files = enroll_writers(fake_api, "ann"), create_sample_files("bob")
    assert api.enroll("ann", create_sample_files(), mode="replace").json()["warnings"] == []
    expected = api.get_json("/users/ann")
    preview = api.enroll("ann", files, mode="replace", dry_run="true")
    assert (preview.status_code, get_codes(preview.json()["warnings"])) == (200, ["different_hand"])
    assert api.get_json("/users/ann") == expected
    assert get_codes(api.enroll("ann", files, mode="replace").json()["warnings"]) == ["different_hand"]
    assert [event["details"].get("different_hand") for event in api.list_items("/audit")] == [True, None, None]


def test_new_style_and_dry_run_need_read_right(fake_api):
    api, files = enroll_writers(fake_api, "ann"), create_sample_files("initials", 3)
    clerk = create_key(api, "clerk", ["enroll"])
    for field in ("new_style", "dry_run"):
        assert parse_problem(api.enroll("ann", files, clerk, mode="add", **{field: "true"})) == (403, "forbidden")
    assert parse_problem(api.enroll("ann", files, mode="replace", new_style="true")) == (422, "invalid_field")
    assert len(add_samples(api, *files, new_style="true")["samples"]) == 6
    assert api.list_items("/audit", action="enroll")[0]["details"]["new_style"]
