"""Connections and transactions. The two subclasses hold everything that differs between SQLite and PostgreSQL."""

import errno
import logging
import re
import sqlite3
import threading
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

from filelock import FileLock
from sqlalchemy import URL, Connection, create_engine, event, exc, make_url

from inkproof.db.errors import DatabaseUnavailableError, DiskFullError, StoreError

log = logging.getLogger(__name__)

_DISK_FULL_CODES = {  # by the error attribute of SQLite, PostgreSQL and the operating system
    "sqlite_errorname": ("SQLITE_FULL", "SQLITE_IOERR_WRITE", "SQLITE_IOERR_SHMSIZE"),
    "sqlstate": ("53100",),
    "errno": (errno.ENOSPC,),
}


class Database(ABC):
    def __init__(self, url: URL, **options: Any) -> None:
        # Transactions are begun by hand: each kind needs its own BEGIN, and a lone statement needs none.
        self.engine = create_engine(
            url, isolation_level="AUTOCOMMIT", hide_parameters=True, pool_use_lifo=True, **options
        )

    @contextmanager
    def connect(self) -> Iterator[Connection]:
        """Yield an autocommit connection, for independent statements."""
        try:
            with self.engine.connect() as connection:
                yield connection
        except exc.IntegrityError, exc.DataError:
            raise
        except (exc.DBAPIError, exc.TimeoutError) as error:
            raise convert_error(getattr(error, "orig", error)) from error

    @abstractmethod
    def begin_snapshot(self) -> AbstractContextManager[Connection]:
        """Begin a read-only transaction with a consistent view."""

    @abstractmethod
    def begin_write(self, flush: bool = True) -> AbstractContextManager[Connection]:
        """Begin a transaction that commits unless the block raises. Without `flush`, a power loss may undo it."""

    @abstractmethod
    def begin_exclusive_write(self) -> AbstractContextManager[Connection]:
        """Begin a write on the whole installation, one process at a time, in which tables may be rebuilt."""

    @abstractmethod
    def purge_deleted_pages(self, wait: bool = True) -> None:
        """Remove deleted bytes from the files. If a reader outlasts the wait, a later call does it."""

    @abstractmethod
    def get_encoding(self) -> str:
        """Return the text encoding, by its PostgreSQL name."""

    def close(self) -> None:
        self.engine.dispose()

    @contextmanager
    def _begin_transaction(self, *statements: str) -> Iterator[Connection]:
        with self.connect() as connection:
            for statement in statements:
                connection.exec_driver_sql(statement)
            yield connection
            connection.commit()


def convert_error(error: BaseException) -> StoreError:
    log.error("The database failed: %s", error)  # it names hosts and accounts, so the response omits it
    if any(getattr(error, attribute, None) in codes for attribute, codes in _DISK_FULL_CODES.items()):
        return DiskFullError("The database's disk is full or takes no writes. Nothing was changed. Free some space.")
    return DatabaseUnavailableError("The database cannot be used now; the log says why. Try again shortly.")


WRITE_LOCK_TIMEOUT_SECONDS = 30


class SqliteDatabase(Database):
    """SQLite, shared by the workers of one machine."""

    def __init__(self, path: Path, shared: bool = True) -> None:
        """A file that is not `shared` uses no write-ahead log, so the one file is complete."""
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        if not path.exists():  # closing a file that SQLite has open would drop its locks
            path.touch(mode=0o600)
        super().__init__(URL.create("sqlite", database=str(path)), connect_args={"timeout": 2}, pool_size=8)
        self._thread_lock = threading.Lock()
        self._process_lock = FileLock(f"{path.resolve()}-lock", mode=0o600, thread_local=False)
        event.listen(self.engine, "connect", self._configure_connection)
        with self._acquire_write_lock(), self.connect() as connection:
            connection.exec_driver_sql(f"PRAGMA journal_mode = {'WAL' if shared else 'DELETE'}").close()

    @staticmethod
    def _configure_connection(connection: sqlite3.Connection, _: object) -> None:
        connection.executescript("PRAGMA foreign_keys = ON; PRAGMA secure_delete = ON; PRAGMA temp_store = MEMORY")

    def begin_snapshot(self) -> AbstractContextManager[Connection]:
        return self._begin_transaction("BEGIN")

    @contextmanager
    def begin_write(self, flush: bool = True) -> Iterator[Connection]:
        synchronous = f"PRAGMA synchronous = {'FULL' if flush else 'NORMAL'}"
        with self._acquire_write_lock(), self._begin_transaction(synchronous, "BEGIN IMMEDIATE") as connection:
            yield connection

    @contextmanager
    def begin_exclusive_write(self) -> Iterator[Connection]:
        # With foreign keys on, rebuilding a table would delete the rows that refer to it.
        statements = "PRAGMA synchronous = FULL", "PRAGMA foreign_keys = OFF", "BEGIN IMMEDIATE"
        with self._acquire_write_lock():
            try:
                with self._begin_transaction(*statements) as connection:
                    yield connection
            finally:
                self.engine.dispose()

    def purge_deleted_pages(self, wait: bool = True) -> None:
        with suppress(StoreError), self._acquire_write_lock(), self.connect() as connection:
            if wait or not self._has_blocking_reader(connection):
                connection.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)").close()

    def get_encoding(self) -> str:
        return "UTF8"

    @staticmethod
    def _has_blocking_reader(connection: Connection) -> bool:
        """Whether a passive checkpoint, which never waits, stops at a page that a reader still needs."""
        _, wal_page_count, checkpointed_count = connection.exec_driver_sql("PRAGMA wal_checkpoint(PASSIVE)").one()
        return bool(checkpointed_count < wal_page_count)

    @contextmanager
    def _acquire_write_lock(self) -> Iterator[None]:
        """Serialize commits and checkpoints: older SQLite versions can corrupt the log if they overlap."""
        with ExitStack() as locks:
            try:
                if not self._thread_lock.acquire(timeout=WRITE_LOCK_TIMEOUT_SECONDS):
                    raise TimeoutError("Another write is taking too long.")
                locks.callback(self._thread_lock.release)
                locks.enter_context(self._process_lock.acquire(timeout=WRITE_LOCK_TIMEOUT_SECONDS, poll_interval=0.001))
            except OSError as error:
                raise convert_error(error) from error
            yield


_INSTALLATION_LOCK = int.from_bytes(b"inkproof")
# Without these, an unreachable host blocks a request for many minutes.
_CONNECTION_TIMEOUTS = {"connect_timeout": "5", "tcp_user_timeout": "15000", "keepalives_idle": "10"}

# A request holds its locks for milliseconds. A stuck one is terminated, and those that wait for it time out first.
LOCK_TIMEOUT_SECONDS = 5
IDLE_TIMEOUT_SECONDS = 15
_MAINTENANCE_TIMEOUT_SECONDS = 300  # the same two limits for backups, restores and migrations


class PostgresDatabase(Database):
    """PostgreSQL, shared by replicas on several machines."""

    def __init__(self, url: URL, connections: int) -> None:
        options = _CONNECTION_TIMEOUTS | {"client_encoding": "utf8"} | dict(url.query)
        url = url.set(drivername="postgresql+psycopg", query=options)
        super().__init__(url, pool_pre_ping=True, pool_size=connections, max_overflow=0)

    def begin_snapshot(self) -> AbstractContextManager[Connection]:
        return self._begin_with_timeouts(
            "REPEATABLE READ READ ONLY", LOCK_TIMEOUT_SECONDS, _MAINTENANCE_TIMEOUT_SECONDS
        )

    def begin_write(self, flush: bool = True) -> AbstractContextManager[Connection]:
        flush_settings = [] if flush else ["synchronous_commit = off"]
        return self._begin_with_timeouts("READ COMMITTED", LOCK_TIMEOUT_SECONDS, IDLE_TIMEOUT_SECONDS, *flush_settings)

    @contextmanager
    def begin_exclusive_write(self) -> Iterator[Connection]:
        # No limit on the first wait: another replica may be migrating a large database.
        with self._begin_with_timeouts("READ COMMITTED", 0, _MAINTENANCE_TIMEOUT_SECONDS) as connection:
            connection.exec_driver_sql(f"SELECT pg_advisory_xact_lock({_INSTALLATION_LOCK})")
            connection.exec_driver_sql(f"SET LOCAL lock_timeout = '{_MAINTENANCE_TIMEOUT_SECONDS}s'")
            yield connection

    def purge_deleted_pages(self, wait: bool = True) -> None:
        """Do nothing: autovacuum reclaims the space."""

    def get_encoding(self) -> str:
        with self.connect() as connection:
            return str(connection.exec_driver_sql("SHOW server_encoding").scalar_one())

    def _begin_with_timeouts(
        self, isolation: str, lock_timeout: float, idle_timeout: float, *extra_settings: str
    ) -> AbstractContextManager[Connection]:
        """Send the timeouts in the transaction's first message, so that they also apply behind a pooler."""
        settings = [
            f"lock_timeout = '{lock_timeout}s'",
            f"idle_in_transaction_session_timeout = '{idle_timeout}s'",
            *extra_settings,
        ]
        return self._begin_transaction("; SET LOCAL ".join([f"BEGIN ISOLATION LEVEL {isolation}", *settings]))


_MULTI_HOST_URL = re.compile(r"postgres(ql)?://([^@/]*@)?[^@/?]*,[^@/?]*([/?]|$)")


def parse_database_url(url: str) -> Path | URL:
    """Return the path of an SQLite file, or the URL of a PostgreSQL server."""
    # The URL may hold a password, so no message repeats it.
    invalid_url_error = DatabaseUnavailableError(
        "The database URL must be sqlite:///FILE or postgresql://USER:PASSWORD@HOST/NAME."
    )
    try:
        parsed = _parse_libpq_url(url) if _MULTI_HOST_URL.match(url) else make_url(url)
    except exc.ArgumentError, ValueError:
        raise invalid_url_error from None
    if parsed.get_backend_name() in ("postgresql", "postgres"):
        return parsed
    if parsed.get_backend_name() == "sqlite" and parsed.database and parsed.database != ":memory:":
        return Path(parsed.database)
    raise invalid_url_error


def open_database(location: Path | URL, connections: int = 16) -> Database:
    """`connections` is the maximum number that this process opens to a PostgreSQL server."""
    return SqliteDatabase(location) if isinstance(location, Path) else PostgresDatabase(location, connections)


def _parse_libpq_url(url: str) -> URL:
    import psycopg  # slow to load, and SQLite has no use for it

    try:
        options = psycopg.conninfo.conninfo_to_dict(url)
    except psycopg.ProgrammingError:
        raise ValueError from None
    return URL.create("postgresql", query={name: str(value) for name, value in options.items()})
