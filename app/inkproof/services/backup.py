"""Backup and restore. A backup is an SQLite file, encrypted like the live database of either kind."""

import shutil
import sqlite3
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from dataclasses import asdict, dataclass
from pathlib import Path

from sqlalchemy import Connection

from inkproof.db.engine import Database, SqliteDatabase
from inkproof.db.migrate import get_schema_version, migrate_database, reflect_schema
from inkproof.db.repositories import audit, installation, users
from inkproof.db.repositories.api_keys import KeyRow, get_all_keys
from inkproof.db.repositories.restore import Removals, merge_fingerprints, reapply_removals
from inkproof.db.repositories.sessions import delete_all_sessions
from inkproof.filesystem import create_temp_path, write_atomically
from inkproof.services.api_keys import OPERATOR
from inkproof.services.errors import SetupError
from inkproof.services.installation import Storage, describe_missing_secret
from inkproof.services.reviews.queue import close_orphaned_reviews

Progress = Callable[[int], None]


@dataclass(frozen=True)
class RestoreResult:
    removals: Removals
    valid_keys: list[KeyRow]


def create_backup(storage: Storage, path: Path, report_progress: Progress) -> None:
    """Copy one snapshot of the database, at its own schema version. The file appears only when it is complete."""
    exists_error = SetupError(f"{path} exists. Choose another name.")
    if path.exists():
        raise exists_error
    if not path.parent.is_dir():
        raise SetupError(f"There is no directory {path.parent}. Create it first.")
    try:
        with (
            write_atomically(path, mode=0o600, overwrite=False) as temp_path,
            closing(SqliteDatabase(temp_path, shared=False)) as copy,
            copy.begin_exclusive_write() as target,
            storage.database.begin_snapshot() as source,
        ):
            migrate_database(target, storage.keyring, get_schema_version(source))
            installation.copy_tables(source, target, report_progress, reflect_schema(target))
    except FileExistsError:
        raise exists_error from None
    storage.database.purge_deleted_pages()  # the snapshot blocked this for concurrent erasures


def restore_backup(
    storage: Storage, path: Path, replace: bool, report_progress: Progress, exemptions: Removals | None = None
) -> RestoreResult:
    """Replace the database in one transaction, so that a running service sees either the old or the new data.

    Revoked keys, erased users and deleted samples stay so, except those in `exemptions`. Fingerprints are merged.
    """
    exemptions = exemptions or Removals()
    with _open_working_copy(storage, path) as backup, storage.database.begin_exclusive_write() as target:
        secret_id = installation.get_secret_id(target)
        if secret_id and not storage.keyring.has_secret(secret_id):
            # The migrations need some secret. What they then fail to decrypt is about to be replaced.
            with backup.connect() as source:
                secret_id = installation.lock_secret_id(source)
            installation.abandon_secret(target, secret_id)
        migrate_database(target, storage.keyring)
        installation.lock_all_tables(target)
        if not (replace or installation.is_unused(target)):
            raise SetupError("The database is in use. Pass --replace to discard all that it holds.")
        with backup.begin_write() as source:
            _validate_exemptions(source, exemptions)
            removals = reapply_removals(target, source, exemptions)
            merge_fingerprints(target, source, storage.keyring)
            close_orphaned_reviews(storage, source)
            delete_all_sessions(source)  # they may have been signed out since
            installation.copy_tables(source, target, report_progress)
        if secret_id:  # a restore must not undo a rotation
            installation.switch_secret(target, storage.keyring, secret_id)
        details = {f"{kind}_brought_back": names for kind, names in asdict(exemptions).items() if names}
        audit.record_event(target, storage.keyring, OPERATOR, "restore", details=details)
        valid_keys = [key for key in get_all_keys(target) if not (key.revoked_at or key.is_expired)]
    storage.database.purge_deleted_pages()
    return RestoreResult(removals, valid_keys)


@contextmanager
def _open_working_copy(storage: Storage, path: Path) -> Iterator[Database]:
    """Yield a migrated copy of the backup. The operator's file is not changed."""
    _validate_backup_file(path)
    storage.settings.data_dir.mkdir(mode=0o700, parents=True, exist_ok=True)
    with (
        create_temp_path(storage.settings.data_dir / "restored") as temp_path,
        closing(SqliteDatabase(shutil.copyfile(path, temp_path), shared=False)) as backup,
    ):
        with backup.begin_exclusive_write() as connection:
            if not storage.keyring.has_secret(installation.lock_secret_id(connection)):
                raise SetupError(describe_missing_secret(storage.settings, "The backup"))
            migrate_database(connection, storage.keyring)
        yield backup


def _validate_backup_file(path: Path) -> None:
    try:
        with closing(sqlite3.connect(f"{path.resolve().as_uri()}?mode=ro", uri=True)) as file:
            is_intact = file.execute("PRAGMA quick_check").fetchone() == ("ok",)
            if is_intact and file.execute("SELECT * FROM installation, alembic_version").fetchone():
                return
    except sqlite3.DatabaseError:
        pass
    raise SetupError(f"{path} is damaged, or was not made by `inkproof backup`.")


def _validate_exemptions(backup: Connection, exemptions: Removals) -> None:
    valid_names = {key.name for key in get_all_keys(backup) if not key.revoked_at}
    missing = [f"valid key {name!r}" for name in exemptions.keys if name not in valid_names]
    missing += [f"user {user_id!r}" for user_id in exemptions.users if not users.find_user(backup, user_id)]
    if missing:
        raise SetupError(f"The backup has no {' and no '.join(missing)} to bring back. Nothing was changed.")
