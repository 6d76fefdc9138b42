"""`inkproof compare` and `detect`, which load the model themselves unless a service is named."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from inkproof.cli.exits import NEGATIVE
from inkproof.cli.remote import options
from inkproof.cli.remote.connection import (
    build_picture,
    build_pictures,
    open_client,
    read_local_key,
    report_errors,
)
from inkproof.cli.remote.output import (
    exit_with_decision,
    format_location,
    prepare_evidence_directory,
    print_lines,
    print_result,
)
from inkproof.network import is_loopback_url
from inkproof.sources import Picture

if TYPE_CHECKING:
    from inkproof.answers import Comparison, Detection

commands = typer.Typer()

_OptionalUrl = Annotated[str | None, typer.Option(envvar="INKPROOF_URL", help="Use this service instead.")]


@commands.command()
def compare(
    known: Annotated[
        list[Path],
        typer.Argument(exists=True, dir_okay=False, help="Documents that the person is known to have signed."),
    ],
    image: Annotated[Path, typer.Argument(exists=True, dir_okay=False, help="The document in question.")],
    region: options.RegionText = None,
    page: options.Page = None,
    known_region: Annotated[list[str] | None, typer.Option(help="As --region, for all known files or each.")] = None,
    known_page: Annotated[list[int] | None, typer.Option(min=1, help="As --page, for all known files or each.")] = None,
    reference: options.Reference = None,
    operating_point: options.OperatingPoint = None,
    evidence: options.EvidenceDirectory = None,
    as_json: options.AsJson = False,
    url: _OptionalUrl = None,
    key: options.Key = None,
) -> None:
    """Check that one person signed two documents.

    It needs no service and no enrollment, and keeps nothing. Exit statuses are those of `verify`.
    """
    with report_errors():
        prepare_evidence_directory(evidence)
        references, probe = build_pictures(known, known_region, known_page), build_picture(image, region, page)
        explain = evidence is not None
        if url and _should_use_service(url, key):
            with open_client(url, key) as client:
                result = client.compare(
                    references, probe, reference=reference, operating_point=operating_point, explain=explain
                )
        else:
            result = _compare_locally(references, probe, reference, operating_point, explain)
    exit_with_decision(result, as_json, evidence)


@commands.command()
def detect(
    image: options.Document,
    region: options.RegionText = None,
    page: options.Page = None,
    as_json: options.AsJson = False,
    url: _OptionalUrl = None,
    key: options.Key = None,
) -> None:
    """Find where a document is signed.

    It needs no service. Exits with 0 if it is signed, and 1 if not.
    """
    with report_errors():
        picture = build_picture(image, region, page)
        if url and _should_use_service(url, key):
            with open_client(url, key) as client:
                result = client.detect(picture)
        else:
            result = _detect_locally(picture)
    lines = [
        f"- {format_location(signature)}, confidence {signature.confidence:.2f}" for signature in result.signatures
    ]
    print_result(result, as_json, f"Signatures found: {len(lines)}. Pages in the file: {result.pages}.", *lines)
    if not lines:
        raise typer.Exit(NEGATIVE)


def _should_use_service(url: str, key: str | None) -> bool:
    """False only if `url` is a loopback address where nothing listens. A remote service may have another model."""
    from inkproof.client import Client, ServiceError

    if not is_loopback_url(url):
        return True
    try:
        with Client(url, key or read_local_key(url) or "") as client:
            client.key()
    except ServiceError as error:
        if error.code == "unreachable":
            print_lines(f"No service runs at {url}, so this command loads the model itself.", err=True)
            return False
    return True


def _compare_locally(
    references: Sequence[Picture], probe: Picture, reference: str | None, operating_point: str | None, explain: bool
) -> Comparison:
    from inkproof.config import Settings
    from inkproof.inference.decision import select_policy
    from inkproof.inference.engine import Engine
    from inkproof.inference.verification import compare_documents
    from inkproof.inference.verifier import read_document

    settings = Settings()
    engine = Engine(settings.model)
    policy = select_policy(engine.calibration, operating_point or settings.operating_point)
    documents = [read_document(picture) for picture in references]
    return compare_documents(engine, documents, read_document(probe), policy, explain, reference)


def _detect_locally(picture: Picture) -> Detection:
    from inkproof.config import Settings
    from inkproof.inference.documents import detect_document
    from inkproof.inference.engine import Engine
    from inkproof.inference.verifier import read_document

    return detect_document(Engine(Settings().model), read_document(picture))
