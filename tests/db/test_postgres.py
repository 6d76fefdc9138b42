from urllib.parse import quote

import psycopg
import pytest

from inkproof.config import Settings
from inkproof.db import engine as driver
from inkproof.db.errors import DatabaseUnavailableError
from inkproof.db.repositories import users
from inkproof.services.errors import SetupError
from inkproof.services.installation import open_storage
from tests.support.rows import create_stub_template, save_template


def open_database_storage(url, tmp_path):
    return open_storage(Settings(data_dir=tmp_path, database_url=url))


def test_foreign_row_lock_fails_only_writes_of_that_row(postgres, tmp_path, monkeypatch):
    monkeypatch.setattr(driver, "LOCK_TIMEOUT_SECONDS", 0.05)
    url = postgres.create_database()
    with open_database_storage(url, tmp_path) as storage, psycopg.connect(url) as blocking_connection:
        ann = save_template(storage, create_stub_template("ann"))
        blocking_connection.execute("SELECT * FROM users FOR UPDATE")
        with pytest.raises(DatabaseUnavailableError):
            save_template(storage, create_stub_template("ann"), ann)
        assert save_template(storage, create_stub_template("bob")).user_id == "bob"


def test_idle_transaction_loses_its_locks(postgres, tmp_path, monkeypatch):
    with open_database_storage(postgres.create_database(), tmp_path) as storage:
        ann = save_template(storage, create_stub_template("ann"))
        monkeypatch.setattr(driver, "IDLE_TIMEOUT_SECONDS", 1)
        with pytest.raises(DatabaseUnavailableError), storage.database.begin_write() as frozen:
            monkeypatch.undo()
            users.lock_user(frozen, ann)
            save_template(storage, create_stub_template("ann", sample_count=3), ann)
        with storage.database.connect() as connection:
            assert users.find_user(connection, "ann").sample_count == 3


@pytest.mark.parametrize("encoding", ["LATIN1", "SQL_ASCII"])
def test_new_database_in_other_encoding_is_refused(postgres, tmp_path, encoding):
    name = encoding.lower()
    with psycopg.connect(postgres.url(), autocommit=True) as connection:
        connection.execute(f"CREATE DATABASE {name} ENCODING '{encoding}' TEMPLATE template0")
    with pytest.raises(SetupError, match=f"{encoding}.*UTF8"), open_database_storage(postgres.url(name), tmp_path):
        pass


def test_multi_host_url_skips_unreachable_host(postgres, tmp_path):
    options = psycopg.conninfo.conninfo_to_dict(postgres.create_database())
    unreachable_host, reachable_host = (quote(str(directory), safe="") for directory in (tmp_path, options["host"]))
    query = f"target_session_attrs=read-write&options={quote(options['options'])}"
    with open_database_storage(
        f"postgresql://inkproof@{unreachable_host}:5433,{reachable_host}:5432/postgres?{query}", tmp_path
    ) as storage:
        storage.check_readable()
