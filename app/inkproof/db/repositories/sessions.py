"""People who sign in through OpenID Connect, and their sessions. Only the digests of session tokens are stored."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from itertools import count

from sqlalchemy import Connection, select
from sqlalchemy.dialects import postgresql, sqlite

from inkproof.db.tables import people, sessions


@dataclass(frozen=True)
class SessionRow:
    person: str
    groups: list[str]
    created_at: datetime
    last_used_at: datetime


def get_or_add_person(connection: Connection, issuer: str, subject: str, preferred_name: str) -> str:
    """Return the person's permanent name. A new person gets `preferred_name`, with `#2`, `#3`... if it is taken."""
    insert = (postgresql if connection.dialect.name == "postgresql" else sqlite).insert(people).on_conflict_do_nothing()
    numbers = count(1)
    while not (name := connection.scalar(select(people.c.name).filter_by(issuer=issuer, subject=subject))):
        number = next(numbers)
        candidate = preferred_name if number == 1 else f"{preferred_name}#{number}"
        connection.execute(insert, {"name": candidate, "issuer": issuer, "subject": subject})
    return str(name)


def add_session(connection: Connection, digest: str, person: str, groups: Sequence[str], now: datetime) -> None:
    connection.execute(
        sessions.insert().values(digest=digest, person=person, groups=groups, created_at=now, last_used_at=now)
    )


def find_session(connection: Connection, digest: str, issuer: str) -> SessionRow | None:
    query = select(sessions.c.person, sessions.c.groups, sessions.c.created_at, sessions.c.last_used_at).join(people)
    row = connection.execute(query.where(sessions.c.digest == digest, people.c.issuer == issuer)).first()
    return SessionRow(*row) if row else None


def touch_session(connection: Connection, digest: str, now: datetime) -> None:
    connection.execute(sessions.update().filter_by(digest=digest).values(last_used_at=now))


def delete_session(connection: Connection, digest: str) -> None:
    connection.execute(sessions.delete().filter_by(digest=digest))


def delete_person_sessions(connection: Connection, person: str) -> int:
    return connection.execute(sessions.delete().filter_by(person=person)).rowcount


def delete_sessions_before(connection: Connection, created_before: datetime) -> None:
    connection.execute(sessions.delete().where(sessions.c.created_at < created_before))


def delete_all_sessions(connection: Connection) -> None:
    connection.execute(sessions.delete())
