"""Users and their templates. Clients name a user by `user_id`; stored rows refer to the internal `id`."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Literal

from sqlalchemy import Connection, bindparam, exc, func, select

from inkproof.db import tables
from inkproof.db.encryption import Keyring, RecordCipher, generate_key
from inkproof.db.errors import AmbiguousUserError, ConcurrentChangeError
from inkproof.db.ids import fold_text, generate_id, get_current_time, normalize_id
from inkproof.db.paging import PageRequest, PageResult, read_page
from inkproof.db.repositories import installation, rejections, retention, samples, search_vectors
from inkproof.db.repositories.samples import InactiveSampleRow, SampleRow
from inkproof.db.tables import dismissed_duplicates, templates, users

UserSort = Literal["user_id", "updated_at", "predicted_eer"]

_MAX_NUMERIC_ID_LENGTH = 20  # digits; a spreadsheet does not preserve longer numbers


@dataclass(frozen=True)
class UserRow:
    id: str
    user_id: str
    wrapped_key: bytes
    revision: str
    sample_count: int
    reliability: Literal["high", "medium", "low", "unknown"]
    predicted_eer: float
    model: str
    created_at: datetime
    updated_at: datetime

    def create_cipher(self, keyring: Keyring) -> RecordCipher:
        return keyring.create_cipher(self.wrapped_key, self.id, f"user {self.user_id!r}")


@dataclass(frozen=True)
class UserTemplate:
    """The samples, template and derived values that one change writes for a user."""

    user_id: str
    model: str
    samples: Sequence[SampleRow]
    template: bytes
    stability: bytes
    reliability: str
    predicted_eer: float
    search_vector: bytes = b""  # if empty, searches skip the user
    set_aside: Sequence[InactiveSampleRow] | None = None  # None keeps the existing ones


# Every verification runs these statements, so they are built once.
_SELECT_USERS = select(*(users.c[name] for name in UserRow.__annotations__))
_SELECT_BY_NORMAL_ID = _SELECT_USERS.where(users.c.normal_id == bindparam("normal_id"))
_LOCK_USER = select(users.c.revision, users.c.user_id).where(users.c.id == bindparam("id")).with_for_update()
_SELECT_TEMPLATE = select(templates.c.template, templates.c.stability).where(templates.c.owner == bindparam("owner"))


def find_user(connection: Connection, user_id: str) -> UserRow | None:
    """Find the user by the exact `user_id`, or else by its normal form."""
    equivalent_users = find_equivalent_users(connection, user_id)
    matches = [user for user in equivalent_users if user.user_id == user_id] or equivalent_users
    if len(matches) > 1:
        raise AmbiguousUserError(user_id, [user.user_id for user in equivalent_users])
    return matches[0] if matches else None


def find_equivalent_users(connection: Connection, user_id: str) -> list[UserRow]:
    """Return the users whose ids have the same normal form as `user_id`."""
    return [UserRow(*row) for row in connection.execute(_SELECT_BY_NORMAL_ID, {"normal_id": normalize_id(user_id)})]


def find_zero_padded_ids(connection: Connection, user_ids: Iterable[str]) -> dict[str, list[str]]:
    """Map each id such as `42` to the enrolled ids such as `0042`."""
    numbers = {user_id for user_id in user_ids if user_id.isascii() and user_id.isdecimal() and user_id[0] != "0"}
    candidates = [
        number.zfill(length) for number in numbers for length in range(len(number) + 1, _MAX_NUMERIC_ID_LENGTH + 1)
    ]
    padded_ids = defaultdict(list)
    if candidates:
        for user_id in connection.scalars(select(users.c.normal_id).where(users.c.normal_id.in_(candidates))):
            padded_ids[user_id.lstrip("0")].append(user_id)
    return padded_ids


def get_users_by_internal_id(
    connection: Connection, internal_ids: Collection[str], for_update: bool = False
) -> dict[str, UserRow]:
    """Return the users that exist. `for_update` locks them in id order, as every writer does to avoid deadlocks."""
    if not internal_ids:
        return {}
    query = _SELECT_USERS.where(users.c.id.in_(internal_ids)).order_by(users.c.id)
    return {row.id: UserRow(*row) for row in connection.execute(query.with_for_update() if for_update else query)}


def lock_user(connection: Connection, user: UserRow) -> None:
    """Block changes to `user` until the transaction ends. Raise `ConcurrentChangeError` if it has changed."""
    if connection.execute(_LOCK_USER, {"id": user.id}).first() != (user.revision, user.user_id):
        raise ConcurrentChangeError


def save_user(connection: Connection, keyring: Keyring, template: UserTemplate, previous: UserRow | None) -> UserRow:
    """Create the user, or replace the data of `previous`. Raise `ConcurrentChangeError` if `previous` is stale."""
    time = get_current_time()
    summary = {
        "revision": generate_id(time),
        "sample_count": len(template.samples),
        "reliability": template.reliability,
        "predicted_eer": template.predicted_eer,
        "model": template.model,
        "updated_at": time,
    }
    if previous:
        lock_user(connection, previous)
        update = users.update().where(users.c.id == previous.id).values(summary)
        user = UserRow(*connection.execute(update.returning(*_SELECT_USERS.selected_columns)).one())
        connection.execute(templates.delete().where(templates.c.owner == user.id))
    else:
        user = _create_user(connection, keyring, template.user_id, summary | {"created_at": time})
    cipher = user.create_cipher(keyring)
    row = {
        "owner": user.id,
        "template": cipher.encrypt(template.template, "template", user.revision),
        "stability": cipher.encrypt(template.stability, "stability", user.revision),
    }
    connection.execute(templates.insert(), row)
    samples.replace_active_samples(connection, cipher, template.samples)
    if template.set_aside is not None:
        samples.delete_inactive_samples(connection, user.id, samples.SET_ASIDE_STATUSES)
        samples.add_inactive_samples(connection, cipher, template.set_aside)
    search_vectors.save_vector(connection, cipher, template.model, template.search_vector)
    return user


def rename_user(connection: Connection, user: UserRow, user_id: str) -> UserRow:
    lock_user(connection, user)
    try:
        connection.execute(users.update().where(users.c.id == user.id), _build_id_columns(user_id))
    except exc.IntegrityError:
        raise ConcurrentChangeError from None
    return replace(user, user_id=user_id)


def delete_user(connection: Connection, user: UserRow) -> bool:
    """Delete the user and add a tombstone. Return False if the user is already deleted."""
    is_deleted = connection.execute(users.delete().where(users.c.id == user.id)).rowcount > 0
    if is_deleted:
        retention.add_tombstones(connection, [user.id])
        search_vectors.log_change(connection, user.id)
    return is_deleted


def read_template(connection: Connection, cipher: RecordCipher, revision: str) -> tuple[bytes, bytes]:
    """Return the serialized template and stability assessment."""
    template, stability = connection.execute(_SELECT_TEMPLATE, {"owner": cipher.owner}).one()
    return cipher.decrypt(template, "template", revision), cipher.decrypt(stability, "stability", revision)


def search_users(
    connection: Connection,
    page: PageRequest,
    text: str = "",
    excluded_model: str = "",
    min_rejections: int | None = None,
    sort: UserSort = "user_id",
) -> PageResult[UserRow]:
    query = _SELECT_USERS
    if text:
        query = query.where(users.c.folded_id.contains(fold_text(text), autoescape=True))
    if excluded_model:
        query = query.where(users.c.model != excluded_model)
    if min_rejections is not None:
        query = query.where(users.c.id.in_(rejections.select_locked_owners(min_rejections)))
    sort_column = None if sort == "user_id" else users.c[sort]
    return read_page(connection, query, users.c.user_id, page, lambda row: UserRow(**row), sort_column=sort_column)


def count_outdated_users(connection: Connection, model: str) -> int:
    return connection.execute(select(func.count()).where(users.c.model != model)).scalar_one()


def list_users_with_unreadable_samples(connection: Connection, model: str) -> Sequence[tuple[str, int, int]]:
    """Return (user id, active sample count, unreadable sample count) for the users whom `model` has fitted."""
    query = select(users.c.user_id, users.c.sample_count, func.count()).join(tables.samples)
    query = query.where(tables.samples.c.status == "unreadable", users.c.model == model)
    return connection.execute(query.group_by(users.c.id).order_by(users.c.user_id)).all()


def set_duplicate_dismissal(connection: Connection, first: UserRow, second: UserRow, is_dismissed: bool) -> None:
    """Record or withdraw the statement that two users are different people. Lock both first."""
    owner, other = sorted([first.id, second.id])
    connection.execute(dismissed_duplicates.delete().filter_by(owner=owner, other=other))
    if is_dismissed:
        connection.execute(dismissed_duplicates.insert(), {"owner": owner, "other": other})


def get_dismissed_duplicates(connection: Connection, internal_id: str) -> set[str]:
    """Return the internal ids of the users who are confirmed to be other people than this one."""
    columns = dismissed_duplicates.c
    query = select(dismissed_duplicates).where((columns.owner == internal_id) | (columns.other == internal_id))
    return {member for pair in connection.execute(query) for member in pair} - {internal_id}


def clear_duplicate_dismissals(connection: Connection, internal_id: str) -> None:
    columns = dismissed_duplicates.c
    connection.execute(
        dismissed_duplicates.delete().where((columns.owner == internal_id) | (columns.other == internal_id))
    )


def _create_user(connection: Connection, keyring: Keyring, user_id: str, summary: dict[str, object]) -> UserRow:
    owner = generate_id(get_current_time())
    wrapped_key = keyring.wrap_key(generate_key(), owner, installation.lock_secret_id(connection))
    row = summary | _build_id_columns(user_id) | {"id": owner, "wrapped_key": wrapped_key}
    try:
        return UserRow(*connection.execute(users.insert().returning(*_SELECT_USERS.selected_columns), row).one())
    except exc.IntegrityError:
        raise ConcurrentChangeError from None


def _build_id_columns(user_id: str) -> dict[str, object]:
    return {"user_id": user_id, "normal_id": normalize_id(user_id), "twin_number": 0, "folded_id": fold_text(user_id)}
