"""The rows of a verification results file: their cells, and `inkproof refresh`, which updates them."""

import csv
from collections import Counter
from itertools import batched
from pathlib import Path
from typing import NamedTuple

from inkproof.answers import AccountVerification, FinalOutcome, Verification
from inkproof.batch.jobs import InvalidJobError, Result, get_marker_path, lock_results
from inkproof.batch.manifest import VERIFICATION_COLUMNS, Row
from inkproof.batch.tables import Cells, Table
from inkproof.client import Client, ServiceError
from inkproof.exceptions import InkproofError
from inkproof.filesystem import write_atomically
from inkproof.imaging.region import Region
from inkproof.spreadsheets import escape_csv_formula

RESULT_COLUMNS: tuple[str, ...] = (
    *("row", "user_id", "image", "status", "decision", "score", "threshold", "review", "reasons", "warnings"),
    *("reliability", "error", "detail", "id", "model"),
    *("reference", "page", "region", "operating_point", "account", "amount", "signers", "verdict", "decided_by"),
)
_OUTCOME_COLUMNS = ("status", "verdict", "decided_by")
_REFRESH_BATCH_SIZE = 500


class RefreshSummary(NamedTuple):
    status_counts: Counter[str]
    undecided_count: int  # rows that needed a reviewer and have no verdict
    unknown_count: int  # rows whose verification id the service does not know


def format_input(row: Row) -> Result:
    return {"row": row.number, **{name: getattr(row, name) for name in VERIFICATION_COLUMNS}, **row.custom_cells}


def format_error(row: Row, error: InkproofError, is_manifest: bool) -> Result:
    detail = error.detail
    unknown_id = {"unknown_user": row.user_id, "unknown_account": row.account}.get(error.code, "")
    if is_manifest and unknown_id.isdecimal() and not unknown_id.startswith("0"):
        detail += " If a spreadsheet dropped the id's leading zeros, import that column as text."
    status = "duplicate" if error.code == "duplicate_item" else "error"
    cells: Result = {"status": status, "error": error.code, "detail": detail}
    if isinstance(error, ServiceError) and error.verification_id:
        return {**cells, "id": error.verification_id, "review": str(error.review).lower()}
    return cells


def format_repeated_document(verification_id: str) -> Result:
    """Return the cells of a document that another job or request has verified.

    The row gets no `id`, so that `refresh` never marks it as accepted.
    """
    detail = f"The same document was verified before. `inkproof outcome {verification_id}` prints that outcome."
    return {"status": "duplicate", "error": "duplicate_document", "detail": detail}


def format_verification(row: Row, verification: Verification | AccountVerification) -> Result:
    warning_codes = [warning.code for warning in verification.warnings]
    cells: Result
    if isinstance(verification, Verification):
        cells = {
            "score": verification.score,
            "reliability": verification.reliability,
            "page": verification.page,
            "region": str(Region(*verification.region)) if verification.region else None,
            "detail": next((item.message for item in verification.warnings if item.code == "similar_id"), "")
            if verification.review
            else "",
        }
    else:
        signatures = [signature for signature in verification.signatures if signature.user_id is not None]
        signers = [
            signature.user_id for signature in signatures if signature.user_id and signature.decision == "accept"
        ]
        if row.user_id and row.user_id not in signers:
            warning_codes.append("user_did_not_sign")
        cells = {
            "signers": " | ".join(signers),
            "page": " | ".join(str(signature.page) for signature in signatures),
            "region": " | ".join(str(Region(*signature.region)) for signature in signatures),
        }
    return {
        **cells,
        **verification.model_dump(include={"decision", "threshold", "operating_point", "id", "model"}),
        "status": "review" if verification.review else f"{verification.decision}ed",
        "review": str(verification.review).lower(),
        "reasons": " ".join(reason.code for reason in verification.reasons),
        "warnings": " ".join(warning_codes),
    }


def format_outcome(outcome: FinalOutcome) -> dict[str, str]:
    """Return the cells that `outcome` changes. A row with an error keeps its status until a reviewer decides it."""
    if outcome.status in ("automatic", "superseded") or (outcome.error and outcome.status != "decided"):
        return {}
    open_status = "review" if outcome.status == "waiting" else "unreviewed"
    status = f"{outcome.final_decision}ed" if outcome.final_decision else open_status
    return dict(zip(_OUTCOME_COLUMNS, (status, outcome.verdict or "", outcome.decided_by or ""), strict=True))


def refresh_statuses(client: Client, path: Path) -> RefreshSummary:
    """Rewrite the results file at `path` with the current outcomes, keeping its encoding and delimiter."""
    if get_marker_path(path).exists():
        raise InvalidJobError(f"{path} is unfinished. Run its `inkproof verify-batch` again first.")
    table = Table(path, _is_results_header, "the result columns id, status and decision", encoding=None)
    if not table.encoding or table.header_number != 1:
        raise InvalidJobError(f"{path} is not CSV with its header in row 1. Refresh the file that verify-batch wrote.")
    status_counts, undecided_count, unknown_count = Counter[str](), 0, 0
    with (
        lock_results(path),
        write_atomically(path) as temp_path,
        temp_path.open("w", encoding=table.encoding, errors="replace", newline="") as file,
    ):
        if table.encoding.startswith("utf"):
            file.write("\N{BYTE ORDER MARK}")
        header = table.header + [name for name in _OUTCOME_COLUMNS if name not in table.header]
        id_index, status_index = header.index("id"), header.index("status")
        writer = csv.writer(file, delimiter=table.delimiter)
        writer.writerow(header)
        rows = (cells + [""] * (len(header) - len(cells)) for _, cells in table.iter_rows())
        for batch in batched(rows, _REFRESH_BATCH_SIZE, strict=False):
            outcomes = client.outcomes.look_up([cells[id_index] for cells in batch if cells[id_index]])
            for cells in batch:
                if outcome := outcomes.get(cells[id_index]):
                    undecided_count += outcome.status in ("waiting", "unreviewed")
                    for name, cell in format_outcome(outcome).items():
                        cells[header.index(name)] = cell
                elif cells[id_index]:
                    unknown_count += 1
                status_counts[cells[status_index]] += 1
                writer.writerow(map(escape_csv_formula, cells))
    return RefreshSummary(status_counts, undecided_count, unknown_count)


def _is_results_header(cells: Cells) -> bool:
    return {"id", "status", "decision"} <= set(cells)
