"""Operations on the whole database: its secret, its own data key, and copying it."""

from collections.abc import Callable
from weakref import WeakKeyDictionary

from sqlalchemy import Connection, MetaData, bindparam, inspect, select

from inkproof.db.encryption import Keyring, RecordCipher, generate_key
from inkproof.db.tables import accounts, api_keys, audit, installation, metadata, users

_BATCH_SIZE = 200
_CIPHERS: WeakKeyDictionary[Connection, RecordCipher] = WeakKeyDictionary()
_OWNER = "the installation"  # associated data of stored ciphertexts
_SELECT_WRAPPED_KEY = select(installation.c.wrapped_key)


def get_secret_id(connection: Connection) -> bytes | None:
    """Return the id of the database's secret, or None for a new database. Works with every schema version."""
    if not inspect(connection).has_table(installation.name):
        return None
    secret_id: bytes | None = connection.scalar(select(installation.c.secret_id))
    return secret_id


def lock_secret_id(connection: Connection) -> bytes:
    """Return the secret's id, and block a rotation until the transaction ends."""
    secret_id: bytes = connection.execute(select(installation.c.secret_id).with_for_update(read=True)).scalar_one()
    return secret_id


def create_installation(connection: Connection, keyring: Keyring, secret_id: bytes) -> None:
    wrapped_key = keyring.wrap_key(generate_key(), _OWNER, secret_id)
    connection.execute(installation.insert().values(secret_id=secret_id, wrapped_key=wrapped_key))


def load_cipher(connection: Connection, keyring: Keyring) -> RecordCipher:
    """Return the cipher for data of no single user. It is cached per connection: a restore may change the key."""
    if connection not in _CIPHERS:
        _CIPHERS[connection] = keyring.create_cipher(connection.execute(_SELECT_WRAPPED_KEY).scalar_one(), _OWNER)
    return _CIPHERS[connection]


def switch_secret(connection: Connection, keyring: Keyring, new_id: bytes) -> None:
    """Rewrap every data key with the secret `new_id`. The data itself is not re-encrypted."""

    def rewrap_key(wrapped_key: bytes, owner: str) -> bytes:
        return keyring.wrap_key(keyring.unwrap_key(wrapped_key, owner), owner, new_id)

    installation_key = rewrap_key(connection.execute(_SELECT_WRAPPED_KEY).scalar_one(), _OWNER)
    connection.execute(installation.update().values(secret_id=new_id, wrapped_key=installation_key))
    update = users.update().where(users.c.id == bindparam("owner"))
    keys = select(users.c.id, users.c.wrapped_key).order_by(users.c.id).limit(_BATCH_SIZE).with_for_update()
    after = ""
    while rows := connection.execute(keys.where(users.c.id > after)).all():
        connection.execute(update, [{"owner": owner, "wrapped_key": rewrap_key(key, owner)} for owner, key in rows])
        after = rows[-1].id


def abandon_secret(connection: Connection, new_id: bytes) -> None:
    """Relabel a database whose secret is lost. Its data keys stay wrapped by the lost secret."""
    connection.execute(installation.update().values(secret_id=new_id))


def is_unused(connection: Connection) -> bool:
    return not any(connection.execute(select(table).limit(1)).first() for table in (users, accounts, audit, api_keys))


def lock_all_tables(connection: Connection) -> None:
    """Block other writers until the transaction ends, which in SQLite every write does."""
    if connection.dialect.name == "postgresql":
        connection.exec_driver_sql(f"LOCK TABLE {', '.join(metadata.tables)} IN EXCLUSIVE MODE")


def copy_tables(
    source: Connection, target: Connection, report_progress: Callable[[int], None], schema: MetaData = metadata
) -> None:
    """Replace all rows of `target`, in constant memory. `report_progress` receives the size of each batch."""
    _CIPHERS.pop(target, None)
    for table in reversed(schema.sorted_tables):
        target.execute(table.delete())
    for table in schema.sorted_tables:
        for rows in source.execute(select(table).execution_options(yield_per=_BATCH_SIZE)).mappings().partitions():
            target.execute(table.insert(), [dict(row) for row in rows])
            report_progress(len(rows))
