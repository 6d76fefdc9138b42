"""Output of results as text, JSON and CSV."""

import base64
import csv
import re
import sys
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, NoReturn, Protocol

import typer

from inkproof.cli.exits import NEGATIVE, REVIEW
from inkproof.imaging.region import Region
from inkproof.spreadsheets import escape_csv_formula

if TYPE_CHECKING:
    from pydantic import BaseModel

    from inkproof.answers import (
        AccountVerification,
        AuditEvent,
        Comparison,
        Evidence,
        Place,
        ScoredSignature,
        Verification,
    )

_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f]")


class _HasMessage(Protocol):
    message: str


def print_lines(*lines: str, err: bool = False) -> None:
    """Print `lines` without control characters, which a file name or a note could use to inject escape sequences."""
    for line in lines:
        typer.echo(_CONTROL.sub(" ", line), err=err)


def print_result(result: BaseModel, as_json: bool, *lines: str) -> None:
    if as_json:
        typer.echo(result.model_dump_json(indent=2, ensure_ascii=True))  # valid in any console's encoding
    else:
        print_lines(*lines)


def print_table(items: Iterable[BaseModel], columns: Sequence[str], as_json: bool) -> None:
    """Print `columns` of `items` as CSV, or with `as_json` one JSON object per line."""
    table = csv.writer(sys.stdout, lineterminator="\n")
    if not as_json:
        table.writerow(columns)
    for item in items:
        if as_json:
            typer.echo(item.model_dump_json(ensure_ascii=True))
        else:
            fields = item.model_dump(mode="json")
            cells = (" | ".join(cell) if isinstance(cell := fields[name], list) else cell for name in columns)
            table.writerow(escape_csv_formula(cell) if isinstance(cell, str) else cell for cell in cells)


def format_messages(*items: _HasMessage) -> list[str]:
    return [f"- {item.message}" for item in items]


def format_steps(events: Iterable[AuditEvent]) -> list[str]:
    return [f"{event.actor}: {event.action}. {event.details.get('note', '')}".strip() for event in events]


def format_repeat(result: Verification | AccountVerification | Comparison) -> list[str]:
    if not getattr(result, "repeat", False):
        return []
    return [f"This repeats the verification {result.id} of {result.created_at:%Y-%m-%d %H:%M} UTC."]


def format_location(signature: Place) -> str:
    return f"page {signature.page}, region {Region(*signature.region)}"


def prepare_evidence_directory(directory: Path | None) -> None:
    """Create `directory` and check that it is empty. Call this before the request, so that no result is lost."""
    if directory:
        directory.mkdir(parents=True, exist_ok=True)
        if any(directory.iterdir()):
            raise ValueError(f"{directory} is not empty. Pass a new directory to --evidence.")


def exit_with_decision(result: Verification | Comparison, as_json: bool, evidence_directory: Path | None) -> NoReturn:
    if evidence_directory:
        write_evidence(result.evidence, evidence_directory)
    review = " A person should look." if result.review else ""
    summary = f"{result.decision.title()}ed: score {result.score:z.2f}, threshold {result.threshold:z.2f}.{review}"
    location_lines = (
        [f"Judged the signature on page {result.page}, region {Region(*result.region)}."] if result.region else []
    )
    print_result(
        result,
        as_json,
        summary,
        *format_messages(*result.reasons, *result.warnings),
        *location_lines,
        *format_repeat(result),
    )
    raise typer.Exit(get_exit_status(result))


def get_exit_status(result: ScoredSignature | AccountVerification) -> int:
    return REVIEW if result.review else NEGATIVE if result.decision == "reject" else 0


def write_evidence(evidence: Evidence | None, directory: Path) -> None:
    images = evidence.model_dump(exclude={"nearest_sample_id"}) if evidence else {}
    for name, data_url in images.items():
        (directory / f"{name}.png").write_bytes(base64.b64decode(data_url.partition(",")[2]))
