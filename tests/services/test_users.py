import unicodedata
from functools import partial

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sqlalchemy import LargeBinary

from inkproof.db import tables
from inkproof.db.ids import fold_text, normalize_id
from tests.support.fake_engine import (
    create_genuine_file,
    create_sample_files,
)
from tests.support.rows import count_rows, read_samples
from tests.support.servers import build_user_path, parse_problem
from tests.support.workflows import (
    ACCOUNT_PATH,
    enroll_writers,
    list_actions,
    queue_review,
    save_account,
    verify_file,
)


def list_user_ids(api, **filters):
    return [user["user_id"] for user in api.list_items("/users", limit=1, **filters)]


def test_list_users_searches_sorts_and_counts(any_fake_api):
    api = any_fake_api
    for user_id, sample_count in [("Zoë Strauß", 2), ("Ann", 1), ("Łukasz Søren", 3), ("Joanna", 1)]:
        enroll_writers(api, user_id, sample_count=sample_count)
    cases = [
        ({}, ["Ann", "Joanna", "Zoë Strauß", "Łukasz Søren"]),
        ({"search": "ANN", "reverse": True}, ["Joanna", "Ann"]),
        ({"search": "ZOE\u0308 STRAUSS"}, ["Zoë Strauß"]),
        ({"search": "lukasz so"}, ["Łukasz Søren"]),
        ({"sort": "updated_at", "reverse": True}, ["Joanna", "Łukasz Søren", "Ann", "Zoë Strauß"]),
        ({"sort": "predicted_eer"}, ["Łukasz Søren", "Zoë Strauß", "Ann", "Joanna"]),
    ]
    for filters, expected in cases:
        assert list_user_ids(api, **filters) == expected
    page = api.get_json("/users", limit=1, count=True)
    assert page["total"] == 4 and set(page["items"][0]) == set(api.get_json("/users/Ann")) - {"samples", "set_aside"}
    cursors = ("Ann", "[1, 2]", '["2027-01-01", "\\u0000"]', '["2027-01-01", "\\ud800"]')
    for query in (
        {"limit": 0},
        {"search": "\x00"},
        {"after": "\x00"},
        *({"sort": "updated_at", "after": cursor} for cursor in cursors),
    ):
        assert parse_problem(api.get("/users", params=query)) == (422, "invalid_field")


def test_unknown_user_gets_404(fake_api):
    suffixes = {
        "GET": ["", "/stability", "/stability/map", "/samples", "/samples/1/picture", "/erasure-impact"],
        "DELETE": ["", "/samples/1", "/rejections"],
    }
    for method in suffixes:
        for suffix in suffixes[method]:
            assert parse_problem(fake_api.request(method, f"/users/nobody{suffix}")) == (404, "unknown_user")


def test_delete_sample_refits_user(any_fake_api):
    api = enroll_writers(any_fake_api, "ann", "bob", sample_count=2)
    first_path, second_path = (f"/users/ann/samples/{sample['id']}" for sample in api.get_json("/users/ann/samples"))
    assert [api.delete(first_path, headers={"Idempotency-Key": "1"}).status_code for _ in range(2)] == [204, 204]
    assert (api.get_json("/users/ann")["sample_count"], api.get_json("/users/ann/stability")["predicted_eer"]) == (
        1,
        0.1,
    )
    assert (
        parse_problem(api.delete(first_path))
        == parse_problem(api.get(f"{second_path.replace('ann', 'bob')}/picture"))
        == (404, "unknown_sample")
    )
    assert parse_problem(api.delete(second_path)) == (409, "last_sample")
    assert parse_problem(api.get("/users/ann/stability/map")) == (409, "too_few_samples")


def test_erase_leaves_only_outcomes_and_audit_log(any_fake_api):
    api = any_fake_api
    api.enroll("ann", create_sample_files(), headers={"Idempotency-Key": "1"})
    queue_review(api)
    assert api.delete("/users/ann").status_code == 204
    used_tables = {name for name, table in tables.metadata.tables.items() if count_rows(api.service, table)}
    assert used_tables == {"audit", "erasures", "installation", "search_changes", "verifications", "verification_items"}
    assert api.service.cache.list_users() == []


def test_retried_rename_and_erasure_spare_new_holder_of_id(any_fake_api):
    api = enroll_writers(any_fake_api, "ann", "bob")
    rename = partial(api.patch, "/users/ann", json={"user_id": "anna"}, headers={"Idempotency-Key": "rename"})
    erase = partial(api.delete, "/users/bob", headers={"Idempotency-Key": "erase"})
    expected = [(response.status_code, response.text) for response in (rename(), erase())]
    enroll_writers(api, "ann", "bob")
    assert [(response.status_code, response.text) for response in (rename(), erase())] == expected
    assert list_user_ids(api) == ["ann", "anna", "bob"]


@pytest.mark.parametrize("erasure", ["erase", "replace", "delete_sample"])
def test_sqlite_files_hold_no_plaintext_and_nothing_erased(fake_api, tmp_path, erasure):
    def read_files():
        return b"".join(path.read_bytes() for path in (tmp_path / "data").iterdir())

    def slice_values(values):
        return {value[start : start + 24] for value in values for start in range(len(value) // 2, len(value) - 24, 100)}

    def read_ciphertexts():
        columns = [
            column
            for table in tables.metadata.sorted_tables
            for column in table.c
            if isinstance(column.type, LargeBinary)
        ]
        with api.service.database.connect() as connection:
            return {
                value
                for column in columns
                for value in connection.scalars(column.table.select().with_only_columns(column))
                if value
            }

    api = enroll_writers(fake_api, "ann")
    queue_review(api)
    rows, ciphertexts, content = read_samples(api.service, "ann"), read_ciphertexts(), read_files()
    assert not any(
        piece in content for piece in slice_values([value for row in rows for value in (row.image, row.features)])
    )
    if erasure == "replace":
        api.enroll("ann", create_sample_files(), mode="replace")
    else:
        api.delete("/users/ann" if erasure == "erase" else f"/users/ann/samples/{rows[0].id}")
    erased_pieces, remaining_content = slice_values(ciphertexts - read_ciphertexts()), read_files()
    assert any(piece in content for piece in erased_pieces)
    assert not any(piece in remaining_content for piece in erased_pieces)


@settings(derandomize=True, deadline=None)
@given(st.text(), st.sampled_from(["NFC", "NFD"]), st.text(" \t\u00a0\u200b\ufeff"))
def test_encoding_and_padding_do_not_change_normal_id(user_id, form, padding):
    variant = padding + unicodedata.normalize(form, user_id) + padding
    assert normalize_id(variant) == normalize_id(user_id) == normalize_id(normalize_id(user_id))
    assert fold_text(variant) == fold_text(user_id)


def test_equivalent_spelling_finds_same_user(any_fake_api):
    api = enroll_writers(any_fake_api, "Zo\u00eb")
    for spelling in ("Zoe\u0308", " Zo\u00eb\u00a0", "\ufeffZo\u00eb"):
        assert verify_file(api, create_genuine_file(), spelling)["user_id"] == "Zo\u00eb"
        assert parse_problem(api.enroll(spelling, create_sample_files())) == (409, "user_exists")
    assert api.enroll("Zoe\u0308 ", create_sample_files(), mode="replace").json()["user_id"] == "Zo\u00eb"
    for other_id in ("Zoe", "zo\u00eb"):
        assert parse_problem(api.get(build_user_path(other_id))) == (404, "unknown_user")
    assert api.delete(build_user_path("Zoe\u0308")).status_code == 204 and api.list_items("/users") == []


def test_rename_keeps_reviews_accounts_and_history_on_every_replica(open_fake_api, database_url):
    api, replica = open_fake_api(database_url=database_url), open_fake_api(database_url=database_url)
    review_id = queue_review(enroll_writers(replica, "42", "0043"), "42")
    save_account(api, {"signatures": 1}, signers=["42"]).raise_for_status()
    assert parse_problem(api.patch("/users/42", json={"user_id": "0043 "})) == (409, "user_exists")
    assert {parse_problem(api.patch("/users/42", json={"user_id": blank})) for blank in ("", " ")} == {
        (422, "invalid_field")
    }
    assert api.patch("/users/42", json={"user_id": "0042"}).json() == api.get_json("/users/0042")
    assert parse_problem(replica.verify(create_genuine_file("42"), "42")) == (404, "unknown_user")
    assert verify_file(replica, create_genuine_file("42"), "0042")["decision"] == "accept"
    assert api.get_json(f"/reviews/{review_id}")["user_id"] == "0042" == api.get_json(ACCOUNT_PATH)["signers"][0]
    assert list_actions(api, user_id="0042", action=["enroll", "verify", "rename"]) == [
        "enroll",
        "verify",
        "rename",
        "verify",
    ]
