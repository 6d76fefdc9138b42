"""The databases and the backup that release 0.2.0 wrote open with everything that it reported about them."""

import gzip
import json
import re
from pathlib import Path

import psycopg

from inkproof.db.engine import open_database, parse_database_url
from inkproof.services.backup import restore_backup
from tests.support.workflows import get_codes, get_outcome, submit_verdict, verify_file

DIRECTORY = Path(__file__).parent
# These depend on the time of the test, or on the model in use.
VOLATILE_FIELDS = {"locked_until", "claimed_by", "claimed_until", "correctable_until", "evidence"}


def read_fixture(name):
    return gzip.decompress((DIRECTORY / f"{name}.gz").read_bytes())


def load_database(database_url, tmp_path):
    """Put the release's database at `database_url`, and return its description."""
    if database_url.startswith("sqlite"):
        (tmp_path / "data").mkdir()
        (tmp_path / "data" / "inkproof.db").write_bytes(read_fixture("sqlite-0003.db"))
        return json.loads(read_fixture("sqlite-0003.json"))
    dump = read_fixture("postgresql-0003.sql").decode()
    with psycopg.connect(database_url) as connection:
        connection.execute(re.sub(r"^\\.*|^SELECT .*'search_path'.*|public\.", "", dump, flags=re.M))
    return json.loads(read_fixture("postgresql-0003.json"))


def assert_contains(actual, expected, location):
    """Assert that `actual` equals `expected`, apart from new and volatile fields."""
    if isinstance(expected, dict):
        for name in expected.keys() - VOLATILE_FIELDS:
            assert_contains(actual[name], expected[name], f"{location}.{name}")
    elif isinstance(expected, list):
        for index, pair in enumerate(zip(actual, expected, strict=True)):
            assert_contains(*pair, f"{location}[{index}]")
    else:
        assert actual == expected, location


def assert_release_responses(api, description):
    responses = description["responses"]
    outcomes = responses.pop("/outcomes")
    documents = [outcome for outcome in outcomes if not (outcome["account_id"] and outcome["user_id"])]
    assert_contains(api.list_items("/outcomes"), documents, "/outcomes")
    for outcome in outcomes:
        assert_contains(api.get_json(f"/outcomes/{outcome['id']}"), outcome, outcome["reference"])
    events = responses.pop("/audit")
    assert_contains(api.list_items("/audit")[-len(events) :], events, "/audit")
    for path in sorted(responses, key=lambda path: path.startswith("/reviews/")):  # evidence refits a user
        response = api.list_items(path) if path in ("/users", "/accounts", "/reviews") else api.get_json(path)
        assert_contains(response, responses[path], path)


def test_database_opens_with_all_outcomes(open_api, database_url, tmp_path):
    description = load_database(database_url, tmp_path)
    api, cases = open_api(database_url=database_url, **description["settings"]), description["cases"]
    assert_release_responses(api, description)

    for name, expected_code in [("deleted-sample", "copy_of_reference"), ("accepted-probe", "seen_before")]:
        result = verify_file(api, (DIRECTORY / f"{name}-0003.png").read_bytes(), "0042")
        assert result["decision"] == "reject" and expected_code in get_codes(result["reasons"])
    (pending,) = api.get_json("/users/0042/doubtful-samples")
    assert api.get(f"/users/0042/doubtful-samples/{pending['id']}/picture").content.startswith(b"\xff\xd8")

    for signature in cases["account_waiting"]["signatures"]:
        if get_outcome(api, signature["verification_id"])[0] == "waiting":
            submit_verdict(api, signature["verification_id"], "genuine")
    assert get_outcome(api, cases["account_waiting"]["id"]) == ("decided", "accept")

    review = api.get_json(f"/reviews/{cases['needs_second_key']['id']}")
    probe = api.get(f"/reviews/{review['id']}/picture").content
    submit_verdict(api, review["id"], "genuine")
    assert "seen_before" in get_codes(verify_file(api, probe, review["user_id"])["reasons"])


def test_backup_restores_with_all_outcomes(open_api, database_url, tmp_path):
    description = json.loads(read_fixture("sqlite-0003.json"))
    (tmp_path / "backup").write_bytes(read_fixture("backup-0003.db"))
    api = open_api(database_url=database_url, **description["settings"])
    restore_backup(api.service, tmp_path / "backup", False, lambda _: None)
    assert_release_responses(api, description)


def test_reviews_survive_without_their_audit_events(open_fake_api, database_url, tmp_path):
    description = load_database(database_url, tmp_path)
    database = open_database(parse_database_url(database_url))
    with database.begin_write() as connection:
        connection.exec_driver_sql("DELETE FROM audit")  # as AUDIT_DAYS did
    database.close()
    api = open_fake_api(database_url=database_url, **description["settings"])
    assert_contains(api.list_items("/reviews"), description["responses"]["/reviews"], "/reviews")
    for review in (review for review in api.list_items("/reviews") if not review["claimed_by"]):
        submit_verdict(api, review["id"], "genuine")
        assert get_outcome(api, review["id"]) == ("decided", "reject" if review["account_id"] else "accept")
