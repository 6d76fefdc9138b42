from inkproof.db.repositories import fingerprints, search_vectors
from inkproof.db.repositories import samples as sample_repository
from inkproof.services.backup import create_backup, restore_backup
from inkproof.services.enrollment import templates
from inkproof.services.search import duplicates
from tests.support.fake_engine import FakeSignature, create_genuine_file, create_sample_files
from tests.support.rows import outdate_user
from tests.support.servers import parse_problem
from tests.support.workflows import create_key, enroll_writers, get_codes, verify_file

WRITERS = ("ann", "bob", "cy")


def search_writer(api, writer="ann", **fields):
    return api.post("/search", data=fields, files={"image": create_genuine_file(writer)}).raise_for_status().json()


def list_matches(api, writer="ann"):
    return [match["user_id"] for match in search_writer(api, writer)["matches"]]


def test_search_ranks_writer_first_and_locks_nobody(open_fake_api):
    api = open_fake_api(max_rejects_per_hour=1)
    assert list_matches(api) == []
    enroll_writers(api, *WRITERS)
    assert tuple(list_matches(api, writer)[0] for writer in WRITERS) == WRITERS
    result = search_writer(api, limit=2, reference="letter 9")
    assert [(match["score"], match["decision"]) for match in result["matches"]] == [(8, "accept"), (-15, "reject")]
    (event,) = api.list_items("/audit", reference="letter 9")
    assert (event["id"], event["details"]["matches"][0]) == (result["id"], "ann")
    assert api.list_items("/users", locked=True) == []


def test_search_decrypts_each_candidate_once(fake_api, monkeypatch):
    api, read_features, owners = enroll_writers(fake_api, *WRITERS), sample_repository.read_features, []
    monkeypatch.setattr(
        sample_repository,
        "read_features",
        lambda connection, cipher: owners.append(cipher.owner) or read_features(connection, cipher),
    )
    search_writer(api)
    assert len(owners) == len(set(owners)) == 3


def test_replica_index_follows_changes_however_far_behind(open_fake_api, database_url, monkeypatch):
    writer, reader = (open_fake_api(database_url=database_url) for _ in range(2))
    assert list_matches(reader) == []
    enroll_writers(writer, *WRITERS)
    assert list_matches(reader)[0] == "ann"
    writer.delete("/users/ann")
    assert sorted(list_matches(reader)) == ["bob", "cy"]
    assert len(duplicates.find_candidate_ids(reader.service, [FakeSignature()], 9)) == 2
    monkeypatch.setattr(search_vectors, "MAX_LOGGED_CHANGES", 1)
    writer.delete("/users/cy")
    writer.enroll("dee", create_sample_files("ann"))
    assert list_matches(reader) == ["dee", "bob"]


def test_running_index_follows_restore(fake_api, tmp_path):
    api = enroll_writers(fake_api, "ann")
    create_backup(api.service, tmp_path / "backup", lambda _: None)
    api.enroll("ann", create_sample_files("bob"), mode="replace")
    assert search_writer(api)["matches"][0]["decision"] == "reject"
    restore_backup(api.service, tmp_path / "backup", True, lambda _: None)
    enroll_writers(api, "bob")  # reuses the change number of the replacement
    for writer in ("ann", "bob"):
        nearest_ids = duplicates.find_candidate_ids(api.service, [FakeSignature(writer)], 1)
        assert nearest_ids == [templates.load_enrolled_user(api.service, writer).user.id]


def test_vectors_and_fingerprints_are_encrypted(fake_api, tmp_path):
    api = enroll_writers(fake_api, "ann")
    verify_file(api, create_genuine_file(act="a distinctive act of signing"))
    enrolled = templates.load_enrolled_user(api.service, "ann")
    with api.service.database.connect() as connection:
        (row,) = fingerprints.read_fingerprints(connection, enrolled.cipher)
        ((_, vector),) = search_vectors.read_vectors(connection, api.service.keyring, enrolled.user.model)
    stored = b"".join(path.read_bytes() for path in (tmp_path / "data").glob("inkproof.db*"))
    assert enrolled.user.id.encode() in stored and vector[:32] not in stored and row.fingerprint not in stored


def test_search_refits_outdated_users_or_warns(fake_api, monkeypatch):
    api = enroll_writers(fake_api, *WRITERS)
    outdate_user(api.service, "ann")
    with monkeypatch.context() as patch:
        patch.setattr(duplicates, "MAX_INLINE_REFITS", 0)
        assert get_codes(search_writer(api)["warnings"]) == ["index_incomplete"] and "ann" not in list_matches(api)
        assert parse_problem(api.get("/duplicates")) == (409, "index_incomplete")
    result = search_writer(api)
    assert (result["matches"][0]["user_id"], result["warnings"]) == ("ann", [])


def test_duplicate_is_named_only_to_key_with_read_right(fake_api):
    api = enroll_writers(fake_api, *WRITERS)
    (named,) = api.enroll("ann-again", create_sample_files("ann")).json()["warnings"]
    (unnamed,) = api.enroll("also-b", create_sample_files("bob"), create_key(api, "clerk", ["enroll"])).json()[
        "warnings"
    ]
    assert (named["user_id"], unnamed["code"]) == ("ann", "possible_duplicate") and "bob" not in str(unnamed)
    pairs = [sorted([pair["user_id"], pair["other_user_id"]]) for pair in api.list_items("/duplicates", limit=2)]
    assert pairs == [["also-b", "bob"], ["ann", "ann-again"]]
