"""`inkproof outcome`, `inkproof cases` and `inkproof audit`."""

import sys
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import IO, TYPE_CHECKING, Annotated, Literal

import typer

from inkproof.cli.exits import NEGATIVE, REVIEW
from inkproof.cli.remote import options
from inkproof.cli.remote.connection import open_client
from inkproof.cli.remote.output import (
    format_messages,
    format_steps,
    prepare_evidence_directory,
    print_lines,
    print_result,
    print_table,
)
from inkproof.filesystem import write_atomically

if TYPE_CHECKING:
    from inkproof.answers import Case, FinalOutcome
    from inkproof.client import Client

commands = typer.Typer()
case_commands = typer.Typer(help="List, inspect and overrule the outcomes of documents.", no_args_is_help=True)


@commands.command("outcome")
def show_outcome(
    verification_id: Annotated[str | None, typer.Argument(help="The verification's id.")] = None,
    reference: Annotated[str | None, typer.Option(help="In place of an id: the newest with this reference.")] = None,
    account: options.AccountFilter = None,
    as_json: options.AsJson = False,
    url: options.Url = options.LOCAL_URL,
    key: options.Key = None,
) -> None:
    """Print the final outcome of a verification.

    Exits with 0 if accepted, 1 if rejected, and 3 if a person has yet to decide.
    """
    if bool(verification_id) == bool(reference):
        raise typer.BadParameter("give either an id or --reference")
    with open_client(url, key) as client:
        outcome = client.outcomes.get(verification_id) if verification_id else _find_outcome(client, reference, account)
    print_result(outcome, as_json, _format_outcome(outcome))
    raise typer.Exit({"accept": 0, "reject": NEGATIVE, None: REVIEW}[outcome.final_decision])


@case_commands.command("list")
def list_cases(
    user: options.UserFilter = None,
    account: options.AccountFilter = None,
    reference: options.ReferenceFilter = None,
    search: Annotated[str | None, typer.Option(help="Only external references that contain this.")] = None,
    status: Annotated[Literal["automatic", "waiting", "decided", "unreviewed"] | None, typer.Option()] = None,
    final_decision: Annotated[Literal["accept", "reject"] | None, typer.Option()] = None,
    verdict: Annotated[
        Literal["genuine", "forged", "mismatch", "cured"] | None, typer.Option(help="mismatch gives the cure list.")
    ] = None,
    since: options.Since = None,
    until: options.Until = None,
    output_path: options.ExportPath = None,
    as_json: options.AsJsonLines = False,
    url: options.Url = options.LOCAL_URL,
    key: options.Key = None,
) -> None:
    """Export one outcome per document as CSV, newest first."""
    from inkproof.client.resources import OutcomeFilters

    _check_export_path(output_path, as_json)
    filters = OutcomeFilters(user_id=user, account_id=account, reference=reference, search=search, status=status)
    filters |= OutcomeFilters(final_decision=final_decision, verdict=verdict, since=since, until=until)
    with open_client(url, key) as client:
        if as_json:
            print_table(client.outcomes.list(**filters), (), as_json)
        else:
            _write_export(partial(client.outcomes.export, **filters), output_path)


@case_commands.command("show")
def show_case(
    verification_id: options.VerificationId,
    evidence: options.EvidenceDirectory = None,
    as_json: options.AsJson = False,
    url: options.Url = options.LOCAL_URL,
    key: options.Key = None,
) -> None:
    """Show a document's signatures, verdicts and history."""
    with open_client(url, key) as client:
        prepare_evidence_directory(evidence)
        case = client.outcomes.get_case(verification_id)
        for number, item in enumerate(case.items, 1):
            if evidence and item.has_picture:
                (evidence / f"{number}-signature.jpg").write_bytes(client.outcomes.get_signature_image(item.id))
            if evidence and item.has_page_picture:
                (evidence / f"{number}-page.jpg").write_bytes(client.outcomes.get_page_image(item.id))
    print_result(case, as_json, *_format_case(case))


@case_commands.command("overrule")
def overrule_outcome(
    verification_id: options.VerificationId,
    verdict: options.Verdict,
    note: Annotated[str, typer.Option(help="The reason, for the audit log.")],
    signers: options.Signers = None,
    accept_copy: options.AcceptCopy = False,
    desk: options.Desk = None,
    as_json: options.AsJson = False,
    url: options.Url = options.LOCAL_URL,
    key: options.Key = None,
) -> None:
    """Replace a document's outcome, automatic or not."""
    with open_client(url, key) as client:
        case = client.outcomes.overrule(
            verification_id, verdict, note, signers=signers, accept_copy=accept_copy, desk=desk
        )
    summary = f"Proposed: {verdict}. A second key must agree." if case.status == "waiting" else _format_outcome(case)
    print_result(case, as_json, summary)


@case_commands.command("set-reference")
def set_reference(
    verification_id: options.VerificationId,
    reference: Annotated[str, typer.Argument(help="The new external reference. An empty one removes it.")],
    as_json: options.AsJson = False,
    url: options.Url = options.LOCAL_URL,
    key: options.Key = None,
) -> None:
    """Add or correct the external reference of a verification."""
    with open_client(url, key) as client:
        outcome = client.outcomes.set_reference(verification_id, reference or None)
    print_result(outcome, as_json, f"The external reference of {outcome.id} is {outcome.reference or 'removed'}.")


@commands.command("audit")
def export_audit_log(
    user: options.UserFilter = None,
    any_holder: Annotated[
        bool, typer.Option("--any-holder", help="With --user: erased holders of the id too.")
    ] = False,
    account: options.AccountFilter = None,
    reference: options.ReferenceFilter = None,
    verification: Annotated[str | None, typer.Option(help="Only this verification and its review.")] = None,
    action: Annotated[list[str] | None, typer.Option(help="Such as verify or erase. Repeat it for several.")] = None,
    actor: Annotated[str | None, typer.Option(help="Only what the key of this name did.")] = None,
    since: options.Since = None,
    until: options.Until = None,
    output_path: options.ExportPath = None,
    as_json: options.AsJsonLines = False,
    url: options.Url = options.LOCAL_URL,
    key: options.Key = None,
) -> None:
    """Export the audit log as CSV, newest first."""
    from inkproof.client.resources import AuditFilters

    _check_export_path(output_path, as_json)
    filters = AuditFilters(user_id=user, any_holder=any_holder, account_id=account, reference=reference)
    filters |= AuditFilters(verification=verification, action=action, actor=actor, since=since, until=until)
    with open_client(url, key) as client:
        if as_json:
            print_table(client.audit.list(**filters), (), as_json)
        else:
            _write_export(partial(client.audit.export, **filters), output_path)


def _find_outcome(client: Client, reference: str | None, account_id: str | None) -> FinalOutcome:
    """Return the newest outcome with `reference`. Raise ValueError if there is none, or it is ambiguous."""
    outcomes = list(client.outcomes.list(reference=reference, account_id=account_id))
    if not outcomes:
        raise ValueError(f"This key knows no verification with the reference {reference}.")
    subjects = {
        (item.account_id, None if item.account_id else item.current_user_id or item.user_id) for item in outcomes
    }
    if len(subjects) > 1:
        ids = ", ".join(f"{outcome.id} ({outcome.account_id or outcome.user_id})" for outcome in outcomes)
        raise ValueError(f"Several users or accounts have the reference {reference}. Name one by its id: {ids}.")
    return outcomes[0]


def _format_outcome(outcome: FinalOutcome) -> str:
    automatic_result = (
        f"It was not scored: {outcome.error}." if outcome.error else f"The model would {outcome.decision}."
    )
    match outcome.status:
        case "automatic" if outcome.error:
            return f"Not accepted, with no review. {automatic_result}"
        case "automatic":
            return f"{outcome.decision.title()}ed, with no review."
        case "waiting":
            return f"Waiting for a person. {automatic_result}"
        case "unreviewed":
            return f"It left the queue without a verdict. {automatic_result}"
        case "superseded":
            return f"Superseded by the verification {outcome.superseded_by}."
        case "decided":
            verdict = f" Verdict: {outcome.verdict}." if outcome.verdict else ""
            return f"{str(outcome.final_decision).title()}ed after review by {outcome.decided_by}.{verdict}"


def _format_case(case: Case) -> Iterator[str]:
    fields = {"user": case.user_id, "account": case.account_id, "amount": case.amount, "reference": case.reference}
    yield ", ".join([f"Case {case.id}", *(f"{name} {value}" for name, value in fields.items() if value)]) + "."
    yield _format_outcome(case)
    if case.account_signers:
        yield f"Signers of the account: {', '.join(case.account_signers)}."
    for number, item in enumerate(case.items, 1):
        subject = "The document" if item.kind == "document" else f"Signature of {item.user_id or 'no signer'}"
        score = "" if item.score is None else f"score {item.score:z.2f}, "
        yield f"{number}. {subject} ({item.id}): {score}{item.verdict or item.state or item.decision}."
        yield from format_messages(*item.reasons, *item.warnings)
    yield from format_steps(case.steps)


def _check_export_path(output_path: Path | None, as_json: bool) -> None:
    if output_path and (as_json or output_path.exists()):
        message = "it is for CSV, not --json" if as_json else f"{output_path} exists already"
        raise typer.BadParameter(message, param_hint="--out")


def _write_export(export: Callable[[IO[bytes]], None], output_path: Path | None) -> None:
    if output_path is None:
        export(sys.stdout.buffer)
        return
    with write_atomically(output_path) as temp_path, temp_path.open("wb") as file:
        export(file)
    print_lines(f"Wrote {output_path}.")
