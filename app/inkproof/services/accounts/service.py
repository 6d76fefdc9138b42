"""Creates, changes, lists and deletes accounts."""

from collections.abc import Sequence
from dataclasses import dataclass

from sqlalchemy import Connection

from inkproof.answers import Account, AffectedAccount, ErasureImpact, Page, PictureWarning, SigningRule
from inkproof.db.paging import PageRequest
from inkproof.db.repositories import accounts, audit, reviews, users
from inkproof.db.repositories.accounts import AccountRow, AccountSort, RuleRecord
from inkproof.db.repositories.users import UserRow
from inkproof.db.repositories.verifications import Mandate
from inkproof.exceptions import InvalidInputError
from inkproof.services.accounts.rules import describe_rule, get_rule_violations, validate_rules
from inkproof.services.container import ServiceContainer
from inkproof.services.errors import PreconditionFailedError, UnknownAccountError, retry_on_conflict
from inkproof.services.idempotency import hash_values
from inkproof.services.installation import Storage
from inkproof.services.search.duplicates import find_duplicate_pairs, iter_candidates
from inkproof.services.users import require_user


@dataclass(frozen=True)
class Precondition:
    """The headers `If-Match` and `If-None-Match`."""

    if_match: str | None = None
    if_none_match: str | None = None

    def check_account(self, account_id: str, account: AccountRow | None) -> None:
        def is_listed(header: str) -> bool:
            # A compressing proxy turns the tag into a weak one.
            tags = {tag.strip().removeprefix("W/").strip('"') for tag in header.split(",")}
            return account is not None and ("*" in tags or _compute_tag(account) in tags)

        if self.if_match is not None and not is_listed(self.if_match):
            change = "changed" if account else "deleted"
            detail = f"Account {account_id!r} was {change} since it was read. Read it again, and repeat the change."
            raise PreconditionFailedError("account_changed", detail)
        if self.if_none_match is not None and is_listed(self.if_none_match):
            raise PreconditionFailedError("account_changed", f"Account {account_id!r} exists. Read it, and change it.")


@retry_on_conflict
def save_account(
    service: ServiceContainer,
    actor: str,
    account_id: str,
    signer_ids: Sequence[str],
    rules: Sequence[SigningRule],
    precondition: Precondition,
) -> tuple[Account, bool]:
    """Create or replace the account. Return it, and whether it is new."""
    _validate_operating_points(service, rules)
    with service.database.begin_write() as connection:
        existing = accounts.find_account(connection, account_id, for_update=True)
        precondition.check_account(account_id, existing)
        signers = [_require_signer(connection, user_id) for user_id in signer_ids]
        user_ids = [signer.user_id for signer in signers]
        rules = [_resolve_required_ids(connection, rule) for rule in rules]
        validate_rules(user_ids, rules)
        records = [
            RuleRecord(**rule.model_dump(exclude={"required"}), required=list(map(user_ids.index, rule.required)))
            for rule in rules
        ]
        accounts.save_account(connection, account_id, signers, records, is_new=existing is None)
        account = describe_account(require_account(connection, account_id))
        details = {
            "account_id": account.account_id,
            "signers": user_ids,
            "rules": [rule.model_dump_json(exclude_defaults=True) for rule in rules],
        }
        audit.record_event(connection, service.keyring, actor, "save_account", details=details)
    enrolled_signers = list(iter_candidates(service, [signer.id for signer in signers])) if len(signers) > 1 else []
    for first, second in service.run_in_pool(find_duplicate_pairs, service, enrolled_signers):
        message = (
            f"The signers {first.user_id!r} and {second.user_id!r} may be one person. A document that needs both goes "
            "to review, unless the pair is dismissed as duplicates."
        )
        account.warnings.append(PictureWarning(code="possible_duplicate", message=message, user_id=second.user_id))
    return account, existing is None


def get_account(storage: Storage, account_id: str) -> Account:
    with storage.database.begin_snapshot() as connection:
        return describe_account(require_account(connection, account_id))


def search_accounts(
    storage: Storage, page: PageRequest, text: str, user_id: str | None, sort: AccountSort = "account_id"
) -> Page[Account]:
    with storage.database.begin_snapshot() as connection:
        signer = require_user(connection, user_id) if user_id else None
        rows, after, total = accounts.search_accounts(connection, page, text, signer, sort)
    return Page(items=[describe_account(account) for account in rows], next=after, total=total)


def delete_account(storage: Storage, actor: str, account_id: str, precondition: Precondition) -> None:
    with storage.database.begin_write() as connection:
        account = accounts.find_account(connection, account_id, for_update=True)
        if account is None:
            raise UnknownAccountError(account_id)
        precondition.check_account(account_id, account)
        accounts.delete_account(connection, account)
        details = {"account_id": account.account_id}
        audit.record_event(connection, storage.keyring, actor, "delete_account", details=details)


def assess_erasure(storage: Storage, user_id: str) -> ErasureImpact:
    """Return the accounts, rules and open reviews that the erasure of the user would affect."""
    affected_accounts = []
    with storage.database.begin_snapshot() as connection:
        user = require_user(connection, user_id)
        after: str | None = ""
        while after is not None:
            rows, after, _ = accounts.search_accounts(connection, PageRequest(after), "", user)
            for account in rows:
                remaining = {signer.owner for signer in account.signers if signer.owner and signer.owner != user.id}
                unmeetable_rules = [
                    describe_rule(rule, account.signers)
                    for rule in account.rules
                    if get_rule_violations(Mandate(signers=account.signers, rule=rule), remaining)
                ]
                affected_accounts.append(
                    AffectedAccount(account_id=account.account_id, unmeetable_rules=unmeetable_rules)
                )
        review_count = sum(reviews.count_by_state(connection, user.id).values())
    return ErasureImpact(accounts=affected_accounts, waiting_reviews=review_count)


def require_account(connection: Connection, account_id: str) -> AccountRow:
    account = accounts.find_account(connection, account_id)
    if account is None:
        raise UnknownAccountError(account_id)
    return account


def describe_account(account: AccountRow) -> Account:
    return Account(
        account_id=account.account_id,
        signers=[signer.user_id for signer in account.signers],
        rules=[describe_rule(rule, account.signers) for rule in account.rules],
        erased_signers=[signer.user_id for signer in account.signers if signer.owner is None],
        created_at=account.created_at,
        updated_at=account.updated_at,
        etag=f'"{_compute_tag(account)}"',
    )


def _compute_tag(account: AccountRow) -> str:
    """The tag also changes when a signer is renamed or erased, because their old id may then be another person's."""
    return hash_values(account.revision, account.signers)[:32]


def _require_signer(connection: Connection, user_id: str) -> UserRow:
    user = users.find_user(connection, user_id)
    if user is None:
        raise InvalidInputError("unknown_signer", f"No user {user_id!r} is enrolled. Enroll each signer first.")
    return user


def _resolve_required_ids(connection: Connection, rule: SigningRule) -> SigningRule:
    """Replace each id in `rule.required` by the exact id of the user that it names."""
    matches = [(user_id, users.find_user(connection, user_id)) for user_id in rule.required]
    return rule.model_copy(update={"required": [user.user_id if user else user_id for user_id, user in matches]})


def _validate_operating_points(service: ServiceContainer, rules: Sequence[SigningRule]) -> None:
    points = service.engine.calibration.operating_points
    for number, rule in enumerate(rules, 1):
        if rule.operating_point is not None and rule.operating_point not in points:
            detail = f"Rule {number}: `operating_point` must be one of {', '.join(points)}."
            raise InvalidInputError("invalid_rules", detail)
