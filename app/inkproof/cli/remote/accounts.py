"""`inkproof accounts`."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from inkproof.cli.remote import options
from inkproof.cli.remote.connection import build_picture, open_client
from inkproof.cli.remote.output import (
    format_location,
    format_messages,
    format_repeat,
    get_exit_status,
    print_lines,
    print_result,
    print_table,
)

if TYPE_CHECKING:
    from inkproof.answers import Account, AccountSignature, SigningRule

commands = typer.Typer(help="Set who may sign for an account, and check it.", no_args_is_help=True)

AccountId = Annotated[str, typer.Argument(help="Your own id for the account.")]
IfMatch = Annotated[str | None, typer.Option(help="Fail unless the account still has this ETag, from `accounts show`.")]


@commands.command("save")
def save_account(
    account_id: AccountId,
    mandate: Annotated[Path, typer.Argument(exists=True, dir_okay=False, help="JSON with `signers` and `rules`.")],
    if_match: IfMatch = None,
    create: Annotated[bool, typer.Option("--create", help="Fail if the account exists.")] = False,
    as_json: options.AsJson = False,
    url: options.Url = options.LOCAL_URL,
    key: options.Key = None,
) -> None:
    """Create an account, or replace it.

    A file that `accounts show --json` wrote for this account is saved only if nobody has changed the account since.
    """
    with open_client(url, key) as client:
        signers, rules, etag = _load_account_definition(mandate, account_id)
        if_match = if_match or (None if create else etag)
        account = client.accounts.save(account_id, signers, rules, if_match=if_match, create_only=create)
    _print_account(account, as_json)


@commands.command("show")
def show_account(
    account_id: AccountId,
    as_json: options.AsJson = False,
    url: options.Url = options.LOCAL_URL,
    key: options.Key = None,
) -> None:
    """Show an account's signers and rules."""
    with open_client(url, key) as client:
        _print_account(client.accounts.get(account_id), as_json)


@commands.command("list")
def list_accounts(
    search: Annotated[str | None, typer.Option(help="Only ids that contain this.")] = None,
    user: Annotated[str | None, typer.Option(help="Only those that this user signs for.")] = None,
    as_json: options.AsJson = False,
    url: options.Url = options.LOCAL_URL,
    key: options.Key = None,
) -> None:
    """List accounts as CSV."""
    with open_client(url, key) as client:
        print_table(client.accounts.list(search, user), ["account_id", "signers", "erased_signers"], as_json)


@commands.command("delete")
def delete_account(
    account_id: AccountId, if_match: IfMatch = None, url: options.Url = options.LOCAL_URL, key: options.Key = None
) -> None:
    """Delete an account. Its signers stay enrolled."""
    with open_client(url, key) as client:
        client.accounts.delete(account_id, if_match=if_match)
    print_lines(f"Deleted {account_id}.")


@commands.command("verify")
def verify_account(
    account_id: AccountId,
    image: options.Document,
    amount: Annotated[str, typer.Option(help="Such as 1250.50.")],
    region: options.RegionText = None,
    page: options.Page = None,
    reference: options.Reference = None,
    operating_point: options.OperatingPoint = None,
    queue: options.Queue = None,
    as_json: options.AsJson = False,
    url: options.Url = options.LOCAL_URL,
    key: options.Key = None,
) -> None:
    """Check that the right people signed for an amount.

    Exit statuses are those of `inkproof verify`.
    """
    from inkproof.batch.manifest import parse_amount

    with open_client(url, key) as client:
        result = client.accounts.verify(
            account_id,
            build_picture(image, region, page),
            parse_amount(amount),
            reference=reference,
            operating_point=operating_point,
            queue=queue,
        )
    review = " A person should look." if result.review else ""
    rule = [f"Rule: {_format_rule(result.rule)}."] if result.rule else []
    lines = [*rule, *map(_format_signature, result.signatures), *format_messages(*result.reasons, *result.warnings)]
    print_result(
        result, as_json, f"{result.decision.title()}ed for {result.amount:f}.{review}", *lines, *format_repeat(result)
    )
    raise typer.Exit(get_exit_status(result))


def _load_account_definition(path: Path, account_id: str) -> tuple[list[str], list[SigningRule], str | None]:
    """Return the signers, the rules, and the ETag unless the file was exported from another account."""
    from decimal import Decimal

    from pydantic import BaseModel, ValidationError

    from inkproof import answers

    class AccountDefinition(BaseModel):
        signers: list[str]
        rules: list[answers.SigningRule]
        account_id: object = None
        etag: str | None = None

    try:
        definition = AccountDefinition.model_validate(json.loads(path.read_bytes(), parse_float=Decimal))
    except ValidationError as error:
        messages = [
            f"{'.'.join(map(str, field_error['loc']))}: {field_error['msg']}." for field_error in error.errors()
        ]
        raise ValueError(f"{path}: {' '.join(messages)}") from None
    except ValueError as error:
        raise ValueError(f"{path} is not JSON in UTF-8 or UTF-16: {error}.") from None
    etag = definition.etag if definition.account_id in (None, account_id) else None
    return definition.signers, definition.rules, etag or None


def _print_account(account: Account, as_json: bool) -> None:
    lines = [f"Account {account.account_id}. Signers: {', '.join(account.signers)}. ETag: {account.etag}"]
    if account.erased_signers:
        lines.append(f"Erased, and no longer able to sign: {', '.join(account.erased_signers)}.")
    lines += [f"- {_format_rule(rule)}" for rule in account.rules]
    print_result(account, as_json, *lines, *(f"Warning: {warning.message}" for warning in account.warnings))


def _format_rule(rule: SigningRule) -> str:
    parts = [
        "any amount" if rule.up_to is None else f"up to {rule.up_to:f}",
        f"{rule.signatures} to sign",
        f"among them {' and '.join(rule.required)}" if rule.required else "",
        f"at the operating point {rule.operating_point}" if rule.operating_point else "",
        "always reviewed" if rule.review else "",
    ]
    return ", ".join(filter(None, parts))


def _format_signature(signature: AccountSignature) -> str:
    if signature.user_id is None or signature.score is None:
        return f"- Not matched to a signer: {format_location(signature)}"
    return f"- {signature.user_id}: score {signature.score:z.2f} ({signature.decision}), {format_location(signature)}"
