"""Named API keys. Only their digests are stored."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime

from sqlalchemy import Connection, bindparam, exc, select

from inkproof.db.ids import get_current_time
from inkproof.db.tables import api_keys

_IS_UNREVOKED = api_keys.c.revoked_at.is_(None)
_SELECT_ROWS = select(
    api_keys.c.name, api_keys.c.rights, api_keys.c.created_at, api_keys.c.revoked_at, api_keys.c.expires_at
)
_SELECT_BY_DIGEST = _SELECT_ROWS.where(api_keys.c.digest == bindparam("digest"), _IS_UNREVOKED)


@dataclass(frozen=True)
class KeyRow:
    name: str
    rights: list[str]
    created_at: datetime
    revoked_at: datetime | None
    expires_at: datetime | None

    @property
    def is_expired(self) -> bool:
        return self.expires_at is not None and self.expires_at <= get_current_time()


def add_key(connection: Connection, name: str, rights: Sequence[str], digest: str, expires_at: datetime | None) -> bool:
    """Insert a key. Return False if `name` is taken."""
    insert = api_keys.insert().values(
        name=name, rights=rights, digest=digest, created_at=get_current_time(), expires_at=expires_at
    )
    try:
        connection.execute(insert)
    except exc.IntegrityError:
        return False
    return True


def find_key(connection: Connection, digest: str) -> KeyRow | None:
    """Return the unrevoked key with this digest, which may have expired."""
    row = connection.execute(_SELECT_BY_DIGEST, {"digest": digest}).first()
    return KeyRow(*row) if row else None


def mark_key_revoked(connection: Connection, name: str) -> bool:
    update = api_keys.update().where(api_keys.c.name == name, _IS_UNREVOKED).values(revoked_at=get_current_time())
    return connection.execute(update).rowcount > 0


def get_all_keys(connection: Connection) -> list[KeyRow]:
    return [KeyRow(*row) for row in connection.execute(_SELECT_ROWS.order_by(api_keys.c.name))]
