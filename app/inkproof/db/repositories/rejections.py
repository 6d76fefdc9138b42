"""Each user's recent rejections, which the lockout counts. Writers lock the user first."""

from collections.abc import Collection
from datetime import datetime, timedelta
from typing import Any

from sqlalchemy import Connection, Select, bindparam, func, select

from inkproof.db.ids import generate_id, get_current_time, get_id_prefix
from inkproof.db.tables import rejections

COUNTING_PERIOD = timedelta(hours=1)

_INSERT = rejections.insert()
_SELECT_RECENT = select(rejections.c.id).where(
    rejections.c.owner == bindparam("user"), rejections.c.id >= bindparam("since")
)
_SELECT_COUNTED = _SELECT_RECENT.where(rejections.c.offset_by.is_(None)).order_by(rejections.c.id.desc())
_SELECT_TIMES = _SELECT_COUNTED.with_only_columns(rejections.c.created_at).limit(bindparam("max_count"))
_SELECT_BY_PROBE = _SELECT_RECENT.where(rejections.c.probe_digest == bindparam("digest"))
_SELECT_BY_OFFSET = _SELECT_RECENT.where(rejections.c.offset_by == bindparam("verification"))
_SELECT_NEWEST_BY_ACTOR = _SELECT_COUNTED.where(rejections.c.actor == bindparam("actor")).limit(1)


def get_rejection_times(connection: Connection, owner: str, max_count: int) -> list[datetime]:
    """Return the times of up to `max_count` counted rejections, newest first."""
    return list(connection.scalars(_SELECT_TIMES, _bind_period(owner) | {"max_count": max_count}))


def select_locked_owners(min_count: int) -> Select[Any]:
    """Return the query for the internal ids with at least `min_count` counted rejections."""
    since = get_id_prefix(get_current_time() - COUNTING_PERIOD)
    query = select(rejections.c.owner).where(rejections.c.offset_by.is_(None), rejections.c.id >= since)
    return query.group_by(rejections.c.owner).having(func.count() >= min_count)


def find_locked_owners(connection: Connection, min_count: int, owners: Collection[str]) -> set[str]:
    return set(connection.scalars(select_locked_owners(min_count).where(rejections.c.owner.in_(owners))))


def add_rejection(connection: Connection, owner: str, actor: str, probe_digest: str) -> None:
    """Add a rejection, unless the same probe was already rejected within the period."""
    if connection.scalar(_SELECT_BY_PROBE, _bind_period(owner) | {"digest": probe_digest}) is None:
        time = get_current_time()
        row = {"owner": owner, "id": generate_id(time), "created_at": time, "actor": actor}
        connection.execute(_INSERT, row | {"probe_digest": probe_digest})


def offset_rejection(connection: Connection, owner: str, actor: str, verification_id: str) -> None:
    """Stop counting the newest rejection of `actor`, unless `verification_id` has already offset one."""
    if connection.scalar(_SELECT_BY_OFFSET, _bind_period(owner) | {"verification": verification_id}) is None:
        newest_id = connection.scalar(_SELECT_NEWEST_BY_ACTOR, _bind_period(owner) | {"actor": actor})
        connection.execute(rejections.update().filter_by(owner=owner, id=newest_id).values(offset_by=verification_id))


def set_verdict_offset(connection: Connection, owner: str, item_id: str, is_offset: bool) -> None:
    """Stop counting all rejections because of the verdict on `item_id`, or count those again."""
    marker = f"verdict {item_id}"
    old_value, new_value = (None, marker) if is_offset else (marker, None)
    connection.execute(rejections.update().filter_by(owner=owner, offset_by=old_value).values(offset_by=new_value))


def clear_rejections(connection: Connection, owner: str) -> None:
    connection.execute(rejections.delete().where(rejections.c.owner == owner))


def _bind_period(owner: str) -> dict[str, object]:
    return {"user": owner, "since": get_id_prefix(get_current_time() - COUNTING_PERIOD)}
