"""Runs the Alembic migrations."""

from typing import Any

from alembic import command
from alembic.config import Config
from alembic.migration import MigrationContext
from alembic.util import CommandError
from sqlalchemy import Connection, DateTime, MetaData, event

from inkproof.db.encryption import Keyring
from inkproof.db.errors import DatabaseUnavailableError
from inkproof.db.tables import Time
from inkproof.resources import get_resource_directory


def migrate_database(connection: Connection, keyring: Keyring, version: str | None = None) -> None:
    """Upgrade to `version`, by default the newest. Call within `begin_exclusive_write`: Alembic takes no lock."""
    config = Config(attributes={"connection": connection, "keyring": keyring})
    config.set_main_option("script_location", str(get_resource_directory("migrations")).replace("%", "%%"))
    try:
        command.upgrade(config, version or "head")
    except CommandError as error:
        raise DatabaseUnavailableError(
            f"The database is from a newer Inkproof, or another program: {error}."
        ) from error


def get_schema_version(connection: Connection) -> str | None:
    return MigrationContext.configure(connection).get_current_revision()


def reflect_schema(connection: Connection) -> MetaData:
    """Return the tables as they exist, which may differ from `inkproof.db.tables`."""
    schema = MetaData()
    event.listen(schema, "column_reflect", _read_times_in_utc)
    schema.reflect(connection)
    return schema


def _read_times_in_utc(_inspector: object, _table: object, column: dict[str, Any]) -> None:
    if isinstance(column["type"], DateTime):
        column["type"] = Time()
