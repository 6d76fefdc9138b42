"""Databases and backups that release 0.1.0 wrote. Never regenerate them: they stand for those that operators have.

Each holds the keys `teller` and `leaver` (revoked), and synthetic users: 0042, whose id an erased user had before, with
a decided and a waiting review; and two named Zoë, in NFC and NFD.
"""

import gzip
import re
import sqlite3
from contextlib import closing
from pathlib import Path

import psycopg
import pytest
from sqlalchemy import event, text
from sqlalchemy.engine import Engine

from inkproof.config import Settings
from inkproof.db.engine import open_database, parse_database_url
from inkproof.db.migrate import reflect_schema
from inkproof.services.backup import create_backup, restore_backup
from inkproof.services.errors import SetupError
from inkproof.services.installation import open_storage
from tests.support.servers import build_auth_header, build_user_path, parse_problem, render_samples

SECRET = "the secret of the made-up users in backup-0001.db"
TELLER, LEAVER = (build_auth_header("ink_" + letter * 48) for letter in "ab")
COMPOSED, DECOMPOSED = "Zo\u00eb", "Zoe\u0308"
KEEP_ALL = {"secret": SECRET, "review_days": 36_500}


def read_fixture(name):
    return gzip.decompress(Path(__file__).with_name(f"{name}.gz").read_bytes())


@pytest.fixture
def released_url(database_url, tmp_path):
    if database_url.startswith("sqlite"):
        (tmp_path / "data").mkdir()
        (tmp_path / "data" / "inkproof.db").write_bytes(read_fixture("sqlite-0001.db"))
    else:
        dump = read_fixture("postgresql-0001.sql").decode()
        statements = re.sub(r"^\\.*|^SELECT .*'search_path'.*|public\.", "", dump, flags=re.M)
        with psycopg.connect(database_url) as connection:
            connection.execute(statements)
    return database_url


@pytest.fixture
def released_backup(tmp_path):
    (tmp_path / "backup").write_bytes(read_fixture("backup-0001.db"))
    return tmp_path / "backup"


def read_all_rows(url):
    with closing(open_database(parse_database_url(url))) as database, database.connect() as connection:
        tables = reflect_schema(connection).tables
        return {name: connection.execute(table.select()).all() for name, table in tables.items()}


def assert_complete_upgrade(api):
    counts = {user["user_id"]: user["sample_count"] for user in api.list_items("/users")}
    assert counts == {"0042": 3, COMPOSED: 1, DECOMPOSED: 1}
    assert api.get("/key", headers=TELLER).json() == {"name": "teller", "rights": ["verify", "read"]}
    assert api.get("/key", headers=LEAVER).status_code == 401

    history = api.list_items("/audit", user_id="0042")
    assert [event["action"] for event in history] == ["verify", "review", "verify", "enroll"]
    assert history[1]["details"] == {
        "verdict": "forged",
        "verification": history[2]["id"],
        "note": "Traced from the card.",
    }
    assert [event["details"]["note"] for event in api.list_items("/audit", action="review")][1:] == [""]

    outcomes = [(outcome["status"], outcome["verdict"]) for outcome in api.list_items("/outcomes", user_id="0042")]
    assert outcomes == [("waiting", None), ("decided", "forged")]
    (review,) = api.list_items("/reviews")
    assert all(review[name] == history[0][name] for name in ("id", "user_id", "score", "created_at"))
    assert api.get_json(f"/reviews/{review['id']}")["evidence"]
    probe = api.get(f"/reviews/{review['id']}/picture").content
    assert api.verify(probe, "0042").json()["reasons"][0]["code"] == "copy_of_reference"

    equivalent_users = [api.get_json(build_user_path(user_id)) for user_id in (COMPOSED, DECOMPOSED)]
    assert [user["user_id"] for user in equivalent_users] == [COMPOSED, DECOMPOSED]
    assert parse_problem(api.get(build_user_path(f"{COMPOSED} "))) == (409, "ambiguous_user")
    assert parse_problem(api.enroll(f"{COMPOSED} ", render_samples([0]))) == (409, "ambiguous_user")


def test_database_upgrades_and_encrypts_notes(open_api, released_url):
    assert_complete_upgrade(open_api(database_url=released_url, **KEEP_ALL))
    assert not re.search("Traced|About someone", repr(read_all_rows(released_url)))


def test_backup_restores_completely(open_api, database_url, released_backup):
    api = open_api(database_url=database_url, **KEEP_ALL)
    restore_backup(api.service, released_backup, False, lambda rows: None)
    assert_complete_upgrade(api)


def test_backup_does_not_migrate_database(open_api, released_url, tmp_path):
    expected_rows = read_all_rows(released_url)
    with open_storage(Settings(data_dir=tmp_path, database_url=released_url, secret=SECRET), "back_up") as storage:
        create_backup(storage, tmp_path / "backup", lambda rows: None)
    assert (
        read_all_rows(released_url) == expected_rows and read_all_rows(f"sqlite:///{tmp_path}/backup") == expected_rows
    )
    api = open_api(data_dir=tmp_path / "new", **KEEP_ALL)
    restore_backup(api.service, tmp_path / "backup", False, lambda rows: None)
    assert_complete_upgrade(api)


def test_restore_keeps_users_erased_before_or_after_upgrade(open_api, tmp_path, released_backup):
    (tmp_path / "data").mkdir()
    (tmp_path / "data" / "inkproof.db").write_bytes(read_fixture("sqlite-0001.db"))
    with closing(sqlite3.connect(tmp_path / "data" / "inkproof.db")) as file, file:  # as the release erases
        file.execute("PRAGMA foreign_keys = ON")
        file.execute("DELETE FROM users WHERE user_id = ?", [COMPOSED])
        columns = "id, created_at, actor, action, user_id, details"
        values = "max(id) || '0', max(created_at), 'main', 'erase', ?, '{}'"
        file.execute(f"INSERT INTO audit ({columns}) SELECT {values} FROM audit", [COMPOSED])
    api = open_api(**KEEP_ALL)
    api.delete(build_user_path(DECOMPOSED)).raise_for_status()
    assert restore_backup(api.service, released_backup, True, lambda rows: None).removals.users == [
        DECOMPOSED,
        COMPOSED,
    ]
    assert [user["user_id"] for user in api.list_items("/users")] == ["0042"]


@pytest.mark.parametrize("last_statement", ["INSERT INTO samples", "DROP TABLE old_users", "DROP TABLE reviews"])
def test_interrupted_migration_changes_nothing(released_url, tmp_path, last_statement):
    def interrupt_migration(connection, cursor, statement, *_):
        if statement.strip().startswith(last_statement):
            raise KeyboardInterrupt

    settings, expected_rows = (
        Settings(data_dir=tmp_path / "data", database_url=released_url, secret=SECRET),
        read_all_rows(released_url),
    )
    event.listen(Engine, "after_cursor_execute", interrupt_migration)
    try:
        with pytest.raises(KeyboardInterrupt), open_storage(settings):
            pass
    finally:
        event.remove(Engine, "after_cursor_execute", interrupt_migration)
    assert read_all_rows(released_url) == expected_rows
    with open_storage(settings):
        assert len(read_all_rows(released_url)["samples"]) == 5


def test_wrong_secret_prevents_migration(released_url, tmp_path):
    expected_rows = read_all_rows(released_url)
    settings = Settings(data_dir=tmp_path / "data", database_url=released_url, secret="x" * 32)
    with pytest.raises(SetupError, match="a different one"), open_storage(settings):
        pass
    assert read_all_rows(released_url) == expected_rows


def test_database_with_lost_secret_can_only_be_replaced(released_url, tmp_path):
    settings = Settings(data_dir=tmp_path / "other", secret="x" * 32)
    with open_storage(settings) as other:
        create_backup(other, tmp_path / "backup", lambda rows: None)
    expected_rows = read_all_rows(released_url)
    with open_storage(Settings(data_dir=tmp_path, database_url=released_url, secret="x" * 32), "restore") as storage:
        with pytest.raises(SetupError, match="--replace"):
            restore_backup(storage, tmp_path / "backup", False, lambda rows: None)
        assert read_all_rows(released_url) == expected_rows
        restore_backup(storage, tmp_path / "backup", True, lambda rows: None)
        storage.check_readable()
    assert read_all_rows(released_url)["users"] == []


def test_damaged_user_does_not_block_migration(open_api, released_url):
    with closing(open_database(parse_database_url(released_url))) as database, database.begin_write() as connection:
        damage = text("UPDATE users SET wrapped_key = :junk WHERE user_id = :user_id")
        connection.execute(damage, {"junk": b"junk", "user_id": COMPOSED})
    api = open_api(database_url=released_url, **KEEP_ALL)
    assert parse_problem(api.get(f"{build_user_path(COMPOSED)}/stability")) == (503, "cannot_decrypt")
    assert api.get("/users/0042/stability").status_code == 200
    assert api.delete(build_user_path(COMPOSED)).status_code == 204
