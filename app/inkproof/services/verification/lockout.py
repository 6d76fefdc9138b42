"""Limits a user's rejections, so that a forger cannot hill-climb the score.

Only a new probe informs a forger, so a repeated one counts once and a copy does not count. A long series of genuine
signatures has some rejections too, so each accepted signature offsets one rejection from the same key.
"""

import hashlib
from collections.abc import Sequence
from datetime import datetime

from sqlalchemy import Connection

from inkproof.db.ids import get_current_time
from inkproof.db.repositories import audit, rejections
from inkproof.db.repositories.users import UserRow
from inkproof.inference.features import Features
from inkproof.services.errors import LockoutError
from inkproof.services.installation import Storage


def get_lockout_end(storage: Storage, connection: Connection, user: UserRow) -> datetime | None:
    return _compute_lockout_end(storage, _get_rejection_times(storage, connection, user))


def get_lockout_ends(storage: Storage, connection: Connection, users: Sequence[UserRow]) -> dict[str, datetime | None]:
    """Return the end of the lockout of each locked user, by internal id."""
    limit = storage.settings.max_rejects_per_hour
    locked_ids = rejections.find_locked_owners(connection, limit, [user.id for user in users])
    return {user.id: get_lockout_end(storage, connection, user) for user in users if user.id in locked_ids}


def count_attempts(
    storage: Storage,
    connection: Connection,
    actor: str,
    user: UserRow,
    failed_probes: Sequence[Features] = (),
    accepted_id: str | None = None,
) -> None:
    """Raise `LockoutError`, or count `failed_probes`, or offset a rejection by the accepted item `accepted_id`.

    Lock `user` first, so that concurrent requests cannot exceed the limit.
    """
    limit, times = storage.settings.max_rejects_per_hour, _get_rejection_times(storage, connection, user)
    if lockout_end := _compute_lockout_end(storage, times):
        raise LockoutError(user.user_id, limit, lockout_end - get_current_time())
    for probe in failed_probes if limit else ():
        rejections.add_rejection(connection, user.id, actor, hashlib.sha256(probe.to_bytes()).hexdigest())
    if accepted_id and times and not failed_probes:
        rejections.offset_rejection(connection, user.id, actor, accepted_id)


def apply_verdict(
    storage: Storage, connection: Connection, actor: str, user: UserRow, item_id: str, is_accepting: bool
) -> None:
    """Suspend the user's rejections for an accepting verdict on `item_id`, or reinstate those that it suspended."""
    was_locked = get_lockout_end(storage, connection, user) is not None
    rejections.set_verdict_offset(connection, user.id, item_id, is_accepting)
    if was_locked != (get_lockout_end(storage, connection, user) is not None):
        action = "unlock" if was_locked else "relock"
        audit.record_event(connection, storage.keyring, actor, action, user, verification=item_id)


def _get_rejection_times(storage: Storage, connection: Connection, user: UserRow) -> list[datetime]:
    limit = storage.settings.max_rejects_per_hour
    return rejections.get_rejection_times(connection, user.id, limit) if limit else []


def _compute_lockout_end(storage: Storage, times: Sequence[datetime]) -> datetime | None:
    is_locked = 0 < storage.settings.max_rejects_per_hour <= len(times)
    return times[-1] + rejections.COUNTING_PERIOD if is_locked else None
