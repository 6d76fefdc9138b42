"""Opens the storage: migrates the database, and generates or checks the encryption secret."""

import logging
import secrets
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from sqlalchemy import Connection

from inkproof.config import Settings
from inkproof.db.encryption import Keyring, RecordCipher, derive_secret_id
from inkproof.db.engine import Database, open_database, parse_database_url
from inkproof.db.migrate import migrate_database
from inkproof.db.repositories import installation, users
from inkproof.filesystem import write_atomically
from inkproof.services.errors import SetupError, UnknownUserError

log = logging.getLogger(__name__)

Purpose = Literal["serve", "restore", "maintain", "back_up"]

_TOTAL_CONNECTIONS = 16  # to PostgreSQL, divided among the workers of one `serve`
_MIN_WORKER_CONNECTIONS = 4


@dataclass(frozen=True)
class Storage:
    settings: Settings
    database: Database
    keyring: Keyring
    is_secret_new: bool

    def require_user(self, connection: Connection, user_id: str) -> tuple[users.UserRow, RecordCipher]:
        require_user = users.find_user(connection, user_id)
        if require_user is None:
            raise UnknownUserError(user_id)
        return require_user, require_user.create_cipher(self.keyring)

    def check_readable(self) -> None:
        """Raise unless the database responds and this process has its secret."""
        with self.database.connect() as connection:
            self.keyring.require_secret(installation.get_secret_id(connection) or b"")


@contextmanager
def open_storage(settings: Settings, purpose: Purpose = "serve", workers: int = 1) -> Iterator[Storage]:
    """Open the database. Safe for concurrent processes; `workers` is their number in this `serve`."""
    url = settings.database_url
    location = parse_database_url(url.get_secret_value()) if url else settings.data_dir / "inkproof.db"
    may_create = purpose in ("serve", "restore")
    if not may_create and isinstance(location, Path) and _is_missing(location):
        raise _create_missing_error(location)
    try:
        settings.read_secrets()
    except OSError as error:
        raise SetupError(f"Cannot read {settings.secret_file}: {error.strerror}. Check its owner and mode.") from error
    keyring = Keyring(settings.read_secrets)
    connections = max(_TOTAL_CONNECTIONS // workers, _MIN_WORKER_CONNECTIONS)
    with closing(open_database(location, connections)) as database:
        encoding = database.get_encoding()
        with database.begin_exclusive_write() as connection:
            secret_id = installation.get_secret_id(connection)
            if not (may_create or secret_id):
                raise _create_missing_error(location)
            _check_encoding(encoding, has_data=bool(secret_id))
            if secret_id and purpose != "restore" and not keyring.has_secret(secret_id):  # a restore needs the backup's
                raise SetupError(describe_missing_secret(settings, "This database"))
            # A restore migrates in its own transaction, and a backup before an upgrade must not be that upgrade.
            if purpose in ("serve", "maintain"):
                migrate_database(connection, keyring)
            is_secret_new = purpose == "serve" and not secret_id and _create_installation(connection, settings, keyring)
            if may_create and settings.read_api_key() is None:
                _write_private_file(settings.api_key_file, secrets.token_hex(24))
        yield Storage(settings, database, keyring, is_secret_new)


def rotate_secret(storage: Storage) -> None:
    """Move the database to a new secret in the secret file, or to the first of `INKPROOF_SECRET`."""
    settings = storage.settings
    with storage.database.begin_exclusive_write() as connection:
        if settings.secret is None:
            _add_secret(settings)  # before the commit, so that no crash leaves data under a secret that nobody has
        newest_id = derive_secret_id(settings.read_secrets()[0])
        if newest_id == installation.get_secret_id(connection):
            raise SetupError(
                "The first secret is already in use. Set INKPROOF_SECRET=NEW,OLD on every replica and here."
            )
        installation.switch_secret(connection, storage.keyring, newest_id)
    storage.database.purge_deleted_pages()


def describe_missing_secret(settings: Settings, subject: str) -> str:
    source = "INKPROOF_SECRET" if settings.secret else str(settings.secret_file)
    problem = "holds a different one" if settings.read_secrets() else "is missing or empty"
    return (
        f"{subject} is encrypted with a secret, and {source} {problem}. "
        "Put the right secret there from your backup of it. A new one could not read the data."
    )


def _is_missing(path: Path) -> bool:
    """Unlike `Path.exists`, this does not report a file that cannot be accessed as missing."""
    try:
        path.stat()
    except FileNotFoundError:
        return True
    except OSError as error:
        raise SetupError(f"Cannot access {path}: {error.strerror}. Check its owner and mode.") from error
    return False


def _create_missing_error(location: object) -> SetupError:
    source = location if isinstance(location, Path) else "the database of INKPROOF_DATABASE_URL"
    return SetupError(
        f"There is no installation in {source}. Run this command with the service's INKPROOF_DATA_DIR and "
        "INKPROOF_DATABASE_URL. To make a new installation, start `inkproof serve` once."
    )


def _check_encoding(encoding: str, has_data: bool) -> None:
    if encoding == "UTF8":
        return
    problem = f"The database's encoding is {encoding}, which cannot hold every user's id."
    remedy = "a new one: CREATE DATABASE NAME ENCODING 'UTF8' TEMPLATE template0."
    if not has_data:
        raise SetupError(f"{problem} Make {remedy}")
    log.warning("%s Back it up, and restore into %s", problem, remedy)


def _create_installation(connection: Connection, settings: Settings, keyring: Keyring) -> bool:
    """Create the installation's key, and return whether a secret had to be generated for it."""
    is_secret_missing = not settings.read_secrets()
    if is_secret_missing:
        _add_secret(settings)
    installation.create_installation(connection, keyring, derive_secret_id(settings.read_secrets()[0]))
    return is_secret_missing


def _add_secret(settings: Settings) -> None:
    _write_private_file(settings.secret_file, "\n".join([secrets.token_hex(32), *settings.read_secrets()]))


def _write_private_file(path: Path, text: str) -> None:
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    with write_atomically(path, mode=0o600) as temp_path:
        temp_path.write_text(text + "\n")
