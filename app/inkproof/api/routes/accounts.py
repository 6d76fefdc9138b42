"""Accounts and their signing rules."""

from typing import Annotated

from fastapi import Depends, File, Header, Query, Request, Response
from pydantic import AfterValidator, BaseModel, ConfigDict, Field

from inkproof.answers import Account, AccountVerification, Page, SigningRule
from inkproof.api.forms import AccountForm, AmountField, IdempotencyKey, PageParameters, Text, UserId, UserIdInPath
from inkproof.api.security import ContainerDep, PrincipalDep, create_secured_router, require_rights
from inkproof.db.ids import normalize_id
from inkproof.db.repositories.accounts import AccountSort
from inkproof.services.accounts import service as account_service
from inkproof.services.accounts import verification
from inkproof.services.accounts.service import Precondition
from inkproof.services.verification.checks import VerificationRequest
from inkproof.services.verification.service import resolve_policy

MAX_SIGNERS = 20
MAX_RULES = 20
ACCOUNT_PATH = "/accounts/{account_id:path}"

router = create_secured_router("accounts")


def _check_addressable(account_id: str) -> str:
    if normalize_id(account_id) in ("", ".", ".."):
        raise ValueError("Must hold more than spaces, or one or two dots")
    return account_id


async def _parse_precondition(
    if_match: Annotated[str | None, Header(description="The `ETag` that the account must still have.")] = None,
    if_none_match: Annotated[str | None, Header(description="`*` creates the account and never replaces it.")] = None,
) -> Precondition:
    return Precondition(if_match, if_none_match)


AccountId = Annotated[UserIdInPath, AfterValidator(_check_addressable)]
PreconditionDep = Annotated[Precondition, Depends(_parse_precondition)]


class RuleBody(SigningRule):
    up_to: AmountField | None = None
    signatures: int = Field(ge=1, le=MAX_SIGNERS, strict=True)
    required: list[UserId] = Field(default=[], max_length=MAX_SIGNERS)


class AccountBody(BaseModel):
    model_config = ConfigDict(extra="forbid")

    signers: list[UserId] = Field(min_length=1, max_length=MAX_SIGNERS)
    rules: list[RuleBody] = Field(min_length=1, max_length=MAX_RULES, description="In the order of ascending `up_to`.")


@router.get("/accounts", openapi_extra=require_rights("read"))
def list_accounts(
    service: ContainerDep,
    page: PageParameters,
    search: Annotated[Text, Query(description="Any part of the id.")] = "",
    user_id: Annotated[Text | None, Query(description="Only the accounts for which this user signs.")] = None,
    sort: AccountSort = "account_id",
) -> Page[Account]:
    return account_service.search_accounts(service, page, search, user_id, sort)


@router.post(f"{ACCOUNT_PATH}/verify", openapi_extra=require_rights("verify"))
def verify_for_account(
    account_id: AccountId,
    form: Annotated[AccountForm, File()],
    request: Request,
    service: ContainerDep,
    principal: PrincipalDep,
    idempotency_key: IdempotencyKey = None,
) -> AccountVerification:
    """Checks that the document is signed as the rule for its amount requires."""
    verification_request = VerificationRequest(
        principal.name,
        form.read_image(),
        resolve_policy(service, form.operating_point, form.queue),
        account_id=account_id,
        amount=form.amount,
        external_reference=form.reference,
        idempotency_key=idempotency_key,
        queue_errors=form.queue_errors,
    )
    result = verification.verify_for_account(service, verification_request)
    request.app.state.metrics.observe_verification(result)
    return result


@router.put(ACCOUNT_PATH, responses={201: {"model": Account}}, openapi_extra=require_rights("admin"))
def save_account(
    account_id: AccountId,
    body: AccountBody,
    response: Response,
    service: ContainerDep,
    principal: PrincipalDep,
    precondition: PreconditionDep,
) -> Account:
    """Creates the account, or replaces its signers and rules."""
    account, is_new = account_service.save_account(
        service, principal.name, account_id, body.signers, body.rules, precondition
    )
    response.status_code = 201 if is_new else 200
    response.headers["ETag"] = account.etag
    return account


@router.get(ACCOUNT_PATH, openapi_extra=require_rights("read"))
def get_account(account_id: AccountId, response: Response, service: ContainerDep) -> Account:
    account = account_service.get_account(service, account_id)
    response.headers["ETag"] = account.etag
    return account


@router.delete(ACCOUNT_PATH, status_code=204, openapi_extra=require_rights("admin"))
def delete_account(
    account_id: AccountId, service: ContainerDep, principal: PrincipalDep, precondition: PreconditionDep
) -> None:
    """Deletes the account. Its signers stay enrolled."""
    account_service.delete_account(service, principal.name, account_id, precondition)
