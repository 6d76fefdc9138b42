"""`inkproof verify` and `search`."""

from typing import Annotated

import typer

from inkproof.cli.exits import NEGATIVE
from inkproof.cli.remote import options
from inkproof.cli.remote.connection import build_picture, open_client
from inkproof.cli.remote.output import (
    exit_with_decision,
    format_location,
    format_messages,
    prepare_evidence_directory,
    print_result,
)

commands = typer.Typer()


@commands.command("verify")
def verify_document(
    user_id: options.UserId,
    image: options.Document,
    region: options.RegionText = None,
    page: options.Page = None,
    reference: options.Reference = None,
    operating_point: options.OperatingPoint = None,
    queue: options.Queue = None,
    evidence: options.EvidenceDirectory = None,
    as_json: options.AsJson = False,
    url: options.Url = options.LOCAL_URL,
    key: options.Key = None,
) -> None:
    """Check that a user signed a document.

    Exits with 0 if accepted, 1 if rejected, 3 if a person should look, and 2 or 4 without a decision.
    """
    with open_client(url, key) as client:
        prepare_evidence_directory(evidence)
        result = client.verify(
            user_id,
            build_picture(image, region, page),
            reference=reference,
            operating_point=operating_point,
            queue=queue,
            explain=evidence is not None,
        )
    exit_with_decision(result, as_json, evidence)


@commands.command("search")
def search_users(
    image: options.Document,
    limit: Annotated[int | None, typer.Option(min=1, help="How many users to list.")] = None,
    region: options.RegionText = None,
    page: options.Page = None,
    reference: options.Reference = None,
    operating_point: options.OperatingPoint = None,
    as_json: options.AsJson = False,
    url: options.Url = options.LOCAL_URL,
    key: options.Key = None,
) -> None:
    """Find whose signature is on a document.

    Exits with 0 if it would be accepted as some user's, and 1 if not.
    """
    with open_client(url, key) as client:
        probe = build_picture(image, region, page)
        result = client.search(probe, limit, reference=reference, operating_point=operating_point)
    is_known = any(match.decision == "accept" for match in result.matches)
    summary = "The closest users:" if is_known else "It would not be accepted as any user's. The closest:"
    matches = [
        f"- {match.user_id}: score {match.score:z.2f} ({match.decision}), {format_location(match)}"
        for match in result.matches
    ]
    print_result(
        result, as_json, summary if matches else "No user comes close.", *matches, *format_messages(*result.warnings)
    )
    if not is_known:
        raise typer.Exit(NEGATIVE)
