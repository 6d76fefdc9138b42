"""`inkproof reviews`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from inkproof.cli.exits import NEGATIVE
from inkproof.cli.remote import options
from inkproof.cli.remote.connection import open_client
from inkproof.cli.remote.output import (
    format_messages,
    format_steps,
    prepare_evidence_directory,
    print_lines,
    print_result,
    print_table,
    write_evidence,
)

if TYPE_CHECKING:
    from inkproof.answers import AuditEvent, Review

commands = typer.Typer(help="Work through the verifications that wait for a person.", no_args_is_help=True)

ReviewId = Annotated[str, typer.Argument(help="The verification's id.")]
State = Annotated[Literal["waiting", "escalated", "needs_second_key"] | None, typer.Option()]
Note = Annotated[str, typer.Option(help="Your reasons, for the audit log.")]
AddSample = Annotated[bool, typer.Option("--add-sample", help="Make a genuine signature one of the user's samples.")]

_COLUMNS = (
    *("id", "created_at", "user_id", "reference", "score", "decision", "state", "claimed_by"),
    *("kind", "account_id", "amount"),
)


@commands.command("list")
def list_reviews(
    user: options.UserFilter = None,
    account: options.AccountFilter = None,
    reference: options.ReferenceFilter = None,
    state: State = None,
    as_json: options.AsJson = False,
    url: options.Url = options.LOCAL_URL,
    key: options.Key = None,
) -> None:
    """List the waiting reviews as CSV, oldest first."""
    with open_client(url, key) as client:
        reviews = client.reviews.list(user_id=user, account_id=account, reference=reference, state=state)
        print_table(reviews, _COLUMNS, as_json)


@commands.command("show")
def show_review(
    review_id: ReviewId,
    evidence: options.EvidenceDirectory = None,
    as_json: options.AsJson = False,
    url: options.Url = options.LOCAL_URL,
    key: options.Key = None,
) -> None:
    """Show a review, and write its images to a directory."""
    with open_client(url, key) as client:
        prepare_evidence_directory(evidence)
        review = client.reviews.get(review_id)
        if evidence:
            write_evidence(review.evidence, evidence)
            if review.has_picture:
                Path(evidence, "signature.jpg").write_bytes(client.reviews.picture(review_id))
            if review.has_page_picture:
                Path(evidence, "page.jpg").write_bytes(client.reviews.page_picture(review_id))
    print_result(review, as_json, *_format_review(review), *format_steps(review.steps))


@commands.command("claim")
def claim_review(
    review_id: Annotated[str | None, typer.Argument(help="By default, the oldest that is free.")] = None,
    state: State = None,
    desk: options.Desk = None,
    as_json: options.AsJson = False,
    url: options.Url = options.LOCAL_URL,
    key: options.Key = None,
) -> None:
    """Claim a review, which locks it for some minutes.

    Exits with 1 if none is free.
    """
    with open_client(url, key) as client:
        reviews = client.reviews
        review = reviews.claim(review_id, desk=desk) if review_id else reviews.claim_next(state=state, desk=desk)
    if review is None:
        print_lines("No review is free.", err=True)
        raise typer.Exit(NEGATIVE)
    print_result(review, as_json, *_format_review(review))


@commands.command("release")
def release_review(
    review_id: ReviewId, desk: options.Desk = None, url: options.Url = options.LOCAL_URL, key: options.Key = None
) -> None:
    """Release a claim."""
    with open_client(url, key) as client:
        client.reviews.release(review_id, desk=desk)
    print_lines(f"Released {review_id}.")


@commands.command("decide")
def decide_review(
    review_id: ReviewId,
    verdict: options.Verdict,
    note: Note = "",
    add_sample: AddSample = False,
    signers: options.Signers = None,
    accept_copy: options.AcceptCopy = False,
    desk: options.Desk = None,
    as_json: options.AsJson = False,
    url: options.Url = options.LOCAL_URL,
    key: options.Key = None,
) -> None:
    """Give a verdict."""
    with open_client(url, key) as client:
        _print_verdict(
            client.reviews.decide(
                review_id, verdict, note, add_sample=add_sample, signers=signers, accept_copy=accept_copy, desk=desk
            ),
            verdict,
            as_json,
        )


@commands.command("escalate")
def escalate_review(
    review_id: ReviewId,
    note: Note = "",
    desk: options.Desk = None,
    as_json: options.AsJson = False,
    url: options.Url = options.LOCAL_URL,
    key: options.Key = None,
) -> None:
    """Escalate a review to keys with the right admin."""
    with open_client(url, key) as client:
        print_result(client.reviews.escalate(review_id, note, desk=desk), as_json, f"Escalated {review_id}.")


@commands.command("correct")
def correct_verdict(
    review_id: ReviewId,
    verdict: options.Verdict,
    note: Note = "",
    add_sample: AddSample = False,
    signers: options.Signers = None,
    accept_copy: options.AcceptCopy = False,
    as_json: options.AsJson = False,
    url: options.Url = options.LOCAL_URL,
    key: options.Key = None,
) -> None:
    """Replace a recent verdict."""
    with open_client(url, key) as client:
        _print_verdict(
            client.reviews.correct(
                review_id, verdict, note, add_sample=add_sample, signers=signers, accept_copy=accept_copy
            ),
            verdict,
            as_json,
        )


def _format_review(review: Review) -> list[str]:
    reference = f", reference {review.reference}" if review.reference else ""
    claimed = f", claimed by {review.claimed_by}" if review.claimed_by else ""
    subject = review.user_id or (f"account {review.account_id}" if review.account_id else "a document")
    amount = f", amount {review.amount}" if review.amount else ""
    score = "" if review.score is None else f": score {review.score:z.2f}, threshold {review.threshold:z.2f}"
    return [
        f"Review {review.id} of {subject}{amount}{reference}: {review.state}{claimed}.",
        f"The model would {review.decision}{score}.",
        *format_messages(*review.reasons, *review.warnings),
    ]


def _print_verdict(event: AuditEvent, verdict: str, as_json: bool) -> None:
    proposed = event.action == "propose_verdict"
    print_result(
        event, as_json, f"Proposed: {verdict}. A second key must agree." if proposed else f"Recorded: {verdict}."
    )
