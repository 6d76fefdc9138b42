"""Accounts, with their signers and rules."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from decimal import Decimal
from typing import Literal

from pydantic import BaseModel
from sqlalchemy import Connection, RowMapping, exc, select

from inkproof.db.errors import ConcurrentChangeError
from inkproof.db.ids import fold_text, generate_id, get_current_time, normalize_id
from inkproof.db.paging import PageRequest, PageResult, read_page
from inkproof.db.repositories.users import UserRow
from inkproof.db.tables import account_signers, accounts, users

AccountSort = Literal["account_id", "updated_at"]


class RuleRecord(BaseModel):
    up_to: Decimal | None
    signatures: int
    required: list[int]  # indices into the signers, which a rename or an erasure does not change
    operating_point: str | None
    review: bool


class RulesRecord(BaseModel):
    version: Literal[1] = 1
    rules: list[RuleRecord]


@dataclass(frozen=True)
class SignerRow:
    user_id: str  # the present id; for an erased user, the id that the account was saved with
    owner: str | None  # the internal id; None once erased


@dataclass(frozen=True)
class AccountRow:
    account_id: str
    revision: str
    signers: list[SignerRow]
    rules: list[RuleRecord]
    created_at: datetime
    updated_at: datetime


def find_account(connection: Connection, account_id: str, for_update: bool = False) -> AccountRow | None:
    query = select(accounts).filter_by(account_id=normalize_id(account_id))
    row = connection.execute(query.with_for_update() if for_update else query).mappings().first()
    return _load_signers(connection, row) if row else None


def lock_account(connection: Connection, account: AccountRow) -> None:
    """Block changes to `account` until the transaction ends. Raise `ConcurrentChangeError` if it has changed."""
    query = select(accounts.c.revision).filter_by(account_id=account.account_id).with_for_update(read=True)
    if connection.scalar(query) != account.revision:
        raise ConcurrentChangeError


def save_account(
    connection: Connection, account_id: str, signers: Sequence[UserRow], rules: list[RuleRecord], is_new: bool
) -> None:
    """Raise `ConcurrentChangeError` if another request has just created the account or erased a signer."""
    time, account_id = get_current_time(), normalize_id(account_id)
    values = {"revision": generate_id(time), "rules": RulesRecord(rules=rules).model_dump_json(), "updated_at": time}
    signer_rows = [
        {"account_id": account_id, "position": position, "signer": user.id, "named_as": user.user_id}
        for position, user in enumerate(signers)
    ]
    signer_rows.sort(key=lambda row: str(row["signer"]))  # the order in which verifications lock users
    try:
        if is_new:
            identity = {"account_id": account_id, "folded_id": fold_text(account_id), "created_at": time}
            connection.execute(accounts.insert(), values | identity)
        else:
            connection.execute(accounts.update().filter_by(account_id=account_id).values(values))
            connection.execute(account_signers.delete().filter_by(account_id=account_id))
        connection.execute(account_signers.insert(), signer_rows)
    except exc.IntegrityError:
        raise ConcurrentChangeError from None


def delete_account(connection: Connection, account: AccountRow) -> None:
    connection.execute(accounts.delete().filter_by(account_id=account.account_id))


def search_accounts(
    connection: Connection, page: PageRequest, text: str, signer: UserRow | None, sort: AccountSort = "account_id"
) -> PageResult[AccountRow]:
    query = select(accounts)
    if text:
        query = query.where(accounts.c.folded_id.contains(fold_text(text), autoescape=True))
    if signer:
        account_ids = select(account_signers.c.account_id).where(account_signers.c.signer == signer.id)
        query = query.where(accounts.c.account_id.in_(account_ids))
    sort_column = None if sort == "account_id" else accounts.c[sort]
    return read_page(
        connection, query, accounts.c.account_id, page, lambda row: _load_signers(connection, row), False, sort_column
    )


def _load_signers(connection: Connection, account: RowMapping) -> AccountRow:
    query = (
        select(users.c.user_id, account_signers.c.named_as, users.c.id)
        .select_from(account_signers.outerjoin(users))
        .where(account_signers.c.account_id == account["account_id"])
        .order_by(account_signers.c.position)
    )
    return AccountRow(
        account_id=account["account_id"],
        revision=account["revision"],
        signers=[SignerRow(user_id or named_as, owner) for user_id, named_as, owner in connection.execute(query)],
        rules=RulesRecord.model_validate_json(account["rules"]).rules,
        created_at=account["created_at"],
        updated_at=account["updated_at"],
    )
