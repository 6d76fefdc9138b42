"""`inkproof enroll-batch`, `verify-batch` and `refresh`."""

from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from inkproof.cli.exits import NEGATIVE, REVIEW
from inkproof.cli.remote import options
from inkproof.cli.remote.connection import open_client
from inkproof.cli.remote.output import print_lines

if TYPE_CHECKING:
    from inkproof.batch.jobs import Job
    from inkproof.client import Client

commands = typer.Typer()

OutputPath = Annotated[
    Path, typer.Option("--out", dir_okay=False, help="Table of results. An interrupted job resumes it.")
]
Concurrency = Annotated[int, typer.Option(min=1, max=64, help="Concurrent requests: about twice the service's cores.")]
Restart = Annotated[bool, typer.Option("--restart", help="Start over, and replace existing results.")]
Encoding = Annotated[
    str | None, typer.Option(help="Encoding of a CSV file not in Unicode or Windows-1252, such as cp1251.")
]


@commands.command()
def enroll_batch(
    source: Annotated[
        Path, typer.Argument(exists=True, help="A directory with a subdirectory per user, or a CSV or .xlsx manifest.")
    ],
    output_path: OutputPath = Path("enrollments.csv"),
    mode: options.Mode = "create",
    encoding: Encoding = None,
    concurrency: Concurrency = 4,
    restart: Restart = False,
    url: options.Url = options.LOCAL_URL,
    key: options.Key = None,
) -> None:
    """Enroll many users, from directories or from a manifest."""
    from inkproof.batch.enrollment import EnrollmentJob

    _check_output_path(source, output_path)
    with open_client(url, key) as client:
        _require_right(client, "enroll")
        _run_with_progress(EnrollmentJob(client, source, mode, encoding), output_path, concurrency, restart)


@commands.command()
def verify_batch(
    manifest: Annotated[
        Path,
        typer.Argument(exists=True, dir_okay=False, help="A CSV or .xlsx manifest, or an X9.37 image cash letter."),
    ],
    output_path: OutputPath = Path("results.csv"),
    operating_point: options.OperatingPoint = None,
    queue: options.Queue = None,
    encoding: Encoding = None,
    concurrency: Concurrency = 4,
    restart: Restart = False,
    url: options.Url = options.LOCAL_URL,
    key: options.Key = None,
) -> None:
    """Check every row of a manifest or cheque of a cash letter."""
    from inkproof.batch.cash_letters import CashLetterSource, is_cash_letter
    from inkproof.batch.verification import ManifestSource, VerificationJob

    _check_output_path(manifest, output_path)
    with open_client(url, key) as client:
        _require_right(client, "verify")
        source = CashLetterSource(manifest) if is_cash_letter(manifest) else ManifestSource(manifest, encoding)
        _run_with_progress(
            VerificationJob(client, source, operating_point, queue),
            output_path,
            concurrency,
            restart,
        )


@commands.command("refresh")
def refresh_results(
    results: Annotated[Path, typer.Argument(exists=True, dir_okay=False, help="As `verify-batch` wrote them.")],
    url: options.Url = options.LOCAL_URL,
    key: options.Key = None,
) -> None:
    """Update a results file with the final outcomes.

    Exits with 3 while some rows still wait for a person.
    """
    from inkproof.batch.results import refresh_statuses

    with open_client(url, key) as client:
        status_counts, undecided_count, unknown_count = refresh_statuses(client, results)
    _print_summary(results, status_counts)
    if unknown_count:
        print_lines(
            f"Rows not updated, because their verification id is unknown: {unknown_count:,}. "
            "A key without the right `read` sees only its own.",
            err=True,
        )
    raise typer.Exit(NEGATIVE if unknown_count else REVIEW if undecided_count else 0)


def _check_output_path(source: Path, output_path: Path) -> None:
    if output_path.exists() and output_path.samefile(source):
        raise typer.BadParameter("the results would overwrite the manifest", param_hint="--out")
    if output_path.suffix.lower() in (".xlsx", ".xls", ".ods"):
        raise typer.BadParameter("the results are CSV, which spreadsheets open: end it in .csv", param_hint="--out")


def _require_right(client: Client, right: str) -> None:
    """Raise ValueError if the key lacks `right`. Call this before a job replaces existing results."""
    key = client.key()
    if right not in key.rights:
        raise ValueError(f"The key {key.name} lacks the right `{right}`. Use one that has it.")


def _run_with_progress(job: Job, output_path: Path, concurrency: int, restart: bool) -> None:
    from rich.console import Console
    from rich.progress import MofNCompleteColumn, Progress

    from inkproof.batch.jobs import run_job
    from inkproof.client import ServiceError

    progress = Progress(*Progress.get_default_columns(), MofNCompleteColumn(), console=Console(stderr=True))
    progress_task = progress.add_task("Working", total=job.row_count)

    def report_progress(done: int) -> None:
        progress.update(progress_task, completed=done)
        progress.start()  # started lazily, so that a refused job shows no progress bar

    try:
        try:
            status_counts = run_job(job, output_path, concurrency, restart, report_progress)
        finally:
            progress.stop()
    except KeyboardInterrupt, ServiceError:
        command_hint = "the same command again" + (", without --restart," if restart else "")
        print_lines(f"Stopped. The finished rows are in {output_path}; run {command_hint} to resume.", err=True)
        raise
    _print_summary(output_path, status_counts)
    if status_counts["error"] or status_counts["duplicate"]:
        raise typer.Exit(NEGATIVE)


def _print_summary(output_path: Path, status_counts: Counter[str]) -> None:
    counts = ", ".join(f"{status}: {count:,}" for status, count in sorted(status_counts.items()))
    print_lines(f"Wrote {output_path} ({counts or 'no rows'}).")
