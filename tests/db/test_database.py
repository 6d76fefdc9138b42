from concurrent.futures import ThreadPoolExecutor

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

from inkproof.config import Settings
from inkproof.db import tables
from inkproof.db.engine import parse_database_url
from inkproof.db.errors import DatabaseUnavailableError
from inkproof.db.repositories import installation, users
from inkproof.services.installation import open_storage
from tests.support.rows import count_rows, create_stub_template, save_template


def test_migrations_create_declared_schema(storage):
    with storage.database.connect() as connection:
        assert compare_metadata(MigrationContext.configure(connection), tables.metadata) == []


def test_concurrent_starts_create_one_installation(database_url, tmp_path):
    def start_storage(_):
        with open_storage(settings) as storage, storage.database.connect() as connection:
            return installation.get_secret_id(connection), settings.read_api_key(), storage.is_secret_new

    settings = Settings(data_dir=tmp_path / "data", database_url=database_url)
    with ThreadPoolExecutor(4) as executor:
        secret_ids, keys, new_secret_flags = zip(*executor.map(start_storage, range(4)), strict=True)
    assert len(set(secret_ids)) == len(set(keys)) == sum(new_secret_flags) == 1


def test_newer_schema_version_is_refused(storage):
    with storage.database.begin_write() as connection:
        connection.exec_driver_sql("UPDATE alembic_version SET version_num = '9999'")
    with pytest.raises(DatabaseUnavailableError, match="newer Inkproof"), open_storage(storage.settings):
        pass


@pytest.mark.parametrize("flush", [True, False])
def test_failed_write_rolls_back(storage, flush):
    with pytest.raises(ZeroDivisionError), storage.database.begin_write(flush) as connection:
        users.save_user(connection, storage.keyring, create_stub_template("ann"), None)
        raise ZeroDivisionError
    assert count_rows(storage, tables.users) == count_rows(storage, tables.samples) == 0


def test_snapshot_ignores_later_writes(storage):
    with storage.database.begin_snapshot() as connection:
        assert users.find_user(connection, "ann") is None
        save_template(storage, create_stub_template("ann"))
        assert users.find_user(connection, "ann") is None


@pytest.mark.parametrize(
    "url",
    [
        "nonsense",
        "mysql://u:hunter2@db/x",
        "sqlite://",
        "postgresql://u:hunter2@db:port/x",
        "postgres://u:hunter2@a,b/x?no=1",
    ],
)
def test_invalid_url_error_omits_password(url):
    with pytest.raises(DatabaseUnavailableError, match="must be") as error:
        parse_database_url(url)
    assert "hunter2" not in str(error.value)
