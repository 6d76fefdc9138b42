"""Applies the live database's revocations, erasures and fingerprints to the copy of a backup that will replace it."""

from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any

from sqlalchemy import ColumnElement, Connection, Select, Table, func, select
from sqlalchemy.dialects.sqlite import insert

from inkproof.db import tables
from inkproof.db.encryption import Keyring, RecordCipher
from inkproof.db.errors import DecryptionError
from inkproof.db.ids import generate_id, get_current_time
from inkproof.db.paging import PageRequest
from inkproof.db.repositories import fingerprints, search_vectors, users
from inkproof.db.repositories.retention import BATCH_SIZE
from inkproof.db.tables import api_keys, audit, erasures, samples

_OUTDATED_MODEL = "outdated"  # makes the next request refit the user
_SELECT_TOMBSTONES = select(erasures.c.id)


@dataclass(frozen=True)
class Removals:
    keys: list[str] = field(default_factory=list)  # names
    users: list[str] = field(default_factory=list)  # user ids
    samples: list[str] = field(default_factory=list)


def reapply_removals(live: Connection, backup: Connection, exemptions: Removals) -> Removals:
    """Return what was removed from `backup`, which must be an SQLite file with foreign keys enabled."""
    _copy_rows(live, backup, erasures, _SELECT_TOMBSTONES)
    _copy_rows(live, backup, audit, select(audit).where(audit.c.action.in_(["erase", "delete_sample", "revoke_key"])))
    _add_legacy_tombstones(backup)
    for user_id in exemptions.users:
        _delete_tombstones(backup, user_id)
    erased_ids = _erase_users(backup, tables.users.c.id.in_(_SELECT_TOMBSTONES))
    deleted_ids = _delete_samples(backup)
    erased_ids += _erase_users(backup, tables.users.c.sample_count == 0)
    search_vectors.reset_change_log(backup)
    return Removals(_revoke_keys(live, backup, exemptions.keys), sorted(erased_ids), deleted_ids)


def merge_fingerprints(live: Connection, backup: Connection, keyring: Keyring) -> None:
    """Add the live fingerprints to `backup`, so that no deleted sample or accepted probe passes as new afterwards."""
    after: str | None = ""
    while after is not None:
        live_users, after, _ = users.search_users(live, PageRequest(after, BATCH_SIZE))
        backup_users = users.get_users_by_internal_id(backup, [user.id for user in live_users])
        for user in live_users:
            if user.id in backup_users:
                with suppress(DecryptionError):  # a restore is the remedy for damaged data or a lost secret
                    rows = fingerprints.read_fingerprints(live, user.create_cipher(keyring))
                    _merge_user_fingerprints(backup, backup_users[user.id].create_cipher(keyring), rows)


def _merge_user_fingerprints(
    backup: Connection, cipher: RecordCipher, live_rows: list[fingerprints.FingerprintRow]
) -> None:
    backup_rows = fingerprints.read_fingerprints(backup, cipher) if live_rows else []
    existing = {(row.verification, row.fingerprint): row for row in backup_rows}
    missing_rows = []
    for row in live_rows:
        backup_row = existing.get((row.verification, row.fingerprint))
        if backup_row is None:
            missing_rows.append(row)
        elif row.verification and row.accepted_in and not backup_row.accepted_in:
            fingerprints.mark_accepted(backup, cipher.owner, row.verification, row.accepted_in)
    numbered_rows = enumerate(missing_rows, fingerprints.get_last_number(backup_rows) + 1)
    fingerprints.add_fingerprints(backup, cipher, [replace(row, number=number) for number, row in numbered_rows])


def _copy_rows(live: Connection, backup: Connection, table: Table, query: Select[*tuple[Any, ...]]) -> None:
    for rows in live.execute(query.execution_options(yield_per=BATCH_SIZE)).mappings().partitions():
        backup.execute(insert(table).on_conflict_do_nothing(), [dict(row) for row in rows])


def _add_legacy_tombstones(backup: Connection) -> None:
    """An erasure by release 0.1 left only an event with the `user_id`, which means its holder at that time."""
    later_erasure = select(audit.c.id).where(
        audit.c.user_id == tables.users.c.user_id,
        audit.c.action + "" == "erase",  # the empty string keeps SQLite on the index of user ids
        audit.c.subject.is_(None),
        audit.c.created_at >= tables.users.c.created_at,
    )
    erased_ids = select(tables.users.c.id).where(later_erasure.exists())
    backup.execute(insert(erasures).from_select(["id"], erased_ids).on_conflict_do_nothing())


def _delete_tombstones(backup: Connection, user_id: str) -> None:
    if user := users.find_user(backup, user_id):
        sample_ids = select(samples.c.id).filter_by(owner=user.id)
        backup.execute(erasures.delete().where((erasures.c.id == user.id) | erasures.c.id.in_(sample_ids)))


def _erase_users(backup: Connection, condition: ColumnElement[bool]) -> list[str]:
    return list(backup.scalars(tables.users.delete().where(condition).returning(tables.users.c.user_id)))


def _delete_samples(backup: Connection) -> list[str]:
    is_active, is_erased = samples.c.status == "active", samples.c.id.in_(_SELECT_TOMBSTONES)
    is_affected = tables.users.c.id.in_(select(samples.c.owner).where(is_active, is_erased))
    remaining_count = select(func.count()).where(samples.c.owner == tables.users.c.id, is_active, ~is_erased)
    values = {
        "model": _OUTDATED_MODEL,
        "revision": generate_id(get_current_time()),  # invalidates the workers' cached templates
        "sample_count": remaining_count.scalar_subquery(),
    }
    backup.execute(tables.users.update().where(is_affected).values(values))
    return list(backup.scalars(samples.delete().where(is_erased).returning(samples.c.id)))


def _revoke_keys(live: Connection, backup: Connection, exempt_names: Collection[str]) -> list[str]:
    """Return the names revoked in `backup`. A key that it lacks is added as revoked, so that its name stays taken."""
    revoked_keys = select(api_keys).where(api_keys.c.revoked_at.is_not(None), api_keys.c.name.not_in(exempt_names))
    names: list[str] = []
    for key in live.execute(revoked_keys.order_by(api_keys.c.name)).all():
        update = api_keys.update().where(api_keys.c.digest == key.digest, api_keys.c.revoked_at.is_(None))
        names += backup.scalars(update.values(revoked_at=key.revoked_at).returning(api_keys.c.name))
    _copy_rows(live, backup, api_keys, revoked_keys)
    return names
