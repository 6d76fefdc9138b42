"""`inkproof enroll`, `unlock`, `duplicates` and `doubtful`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from inkproof.cli.remote import options
from inkproof.cli.remote.connection import build_pictures, open_client
from inkproof.cli.remote.output import format_messages, print_lines, print_result, print_table

if TYPE_CHECKING:
    from inkproof.answers import Enrollment

commands = typer.Typer()
pending_commands = typer.Typer(
    help="Confirm or discard pending samples, which may be another person's.", no_args_is_help=True
)

SampleId = Annotated[str, typer.Argument(help="As `inkproof doubtful list` shows it.")]


@commands.command("enroll")
def enroll_user(
    user_id: options.UserId,
    images: Annotated[
        list[Path], typer.Argument(exists=True, dir_okay=False, help="Five or more signatures in all verify best.")
    ],
    mode: options.Mode = "create",
    region: Annotated[
        list[str] | None, typer.Option(help="left,top,right,bottom as fractions. Repeat it for each file or signature.")
    ] = None,
    page: Annotated[list[int] | None, typer.Option(min=1, help="From 1. Once for all, or once for each.")] = None,
    new_style: Annotated[
        bool, typer.Option("--new-style", help="With --mode add: the user's second way of signing.")
    ] = False,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Print the result, and store nothing.")] = False,
    as_json: options.AsJson = False,
    url: options.Url = options.LOCAL_URL,
    key: options.Key = None,
) -> None:
    """Enroll one user from what they have signed."""
    with open_client(url, key) as client:
        uploads = build_pictures(images, region, page)
        enrollment = client.enroll(user_id, uploads, mode, new_style=new_style, dry_run=dry_run)
    _print_enrollment(enrollment, as_json, "Would enroll" if dry_run else "Enrolled")


@commands.command("unlock")
def unlock_user(user_id: options.UserId, url: options.Url = options.LOCAL_URL, key: options.Key = None) -> None:
    """Clear a lockout caused by too many rejections."""
    with open_client(url, key) as client:
        client.unlock(user_id)
    print_lines(f"Unlocked {user_id}.")


@commands.command("duplicates")
def list_duplicates(
    dismiss: Annotated[
        tuple[str, str] | None, typer.Option(metavar="USER OTHER", help="Instead, record that they are two people.")
    ] = None,
    restore: Annotated[tuple[str, str] | None, typer.Option(metavar="USER OTHER", help="Undo --dismiss.")] = None,
    as_json: options.AsJson = False,
    url: options.Url = options.LOCAL_URL,
    key: options.Key = None,
) -> None:
    """List, as CSV, users who may be one person."""
    if dismiss and restore:
        raise typer.BadParameter("give either --dismiss or --restore")
    with open_client(url, key) as client:
        if dismiss:
            client.dismiss_duplicate(*dismiss)
            print_lines(f"Dismissed the pair {' and '.join(dismiss)}.")
        elif restore:
            client.restore_duplicate(*restore)
            print_lines(f"Restored the pair {' and '.join(restore)}.")
        else:
            print_table(client.duplicates(), ["user_id", "other_user_id", "score"], as_json)


@pending_commands.command("list")
def list_pending_samples(
    user_id: options.UserId,
    save: Annotated[Path | None, typer.Option(file_okay=False, help="Write their images to this directory.")] = None,
    as_json: options.AsJson = False,
    url: options.Url = options.LOCAL_URL,
    key: options.Key = None,
) -> None:
    """List a user's samples that wait for a person."""
    with open_client(url, key) as client:
        samples = client.doubtful_samples(user_id)
        if save:
            save.mkdir(parents=True, exist_ok=True)
            for sample in samples:
                (save / Path(f"{sample.id}.jpg").name).write_bytes(client.doubtful_sample_picture(user_id, sample.id))
        print_table(samples, ["id", "created_at"], as_json)


@pending_commands.command("confirm")
def confirm_sample(
    user_id: options.UserId,
    sample_id: SampleId,
    as_json: options.AsJson = False,
    url: options.Url = options.LOCAL_URL,
    key: options.Key = None,
) -> None:
    """Confirm that a pending sample is the user's, and add it."""
    with open_client(url, key) as client:
        _print_enrollment(client.confirm_sample(user_id, sample_id), as_json)


@pending_commands.command("discard")
def discard_sample(
    user_id: options.UserId, sample_id: SampleId, url: options.Url = options.LOCAL_URL, key: options.Key = None
) -> None:
    """Delete a sample that is not the user's."""
    with open_client(url, key) as client:
        client.discard_sample(user_id, sample_id)
    print_lines(f"Discarded {sample_id}.")


def _print_enrollment(enrollment: Enrollment, as_json: bool, action: str = "Enrolled") -> None:
    stability = enrollment.stability
    summary = (
        f"{action} {enrollment.user_id}. Samples: {len(enrollment.samples)}. "
        f"Reliability: {stability.reliability} (predicted equal error rate {stability.predicted_eer:.1%})."
    )
    pending_lines = [
        f"- Sample {sample.id} ({sample.file}) waits for `inkproof doubtful confirm` or `discard`."
        for sample in enrollment.doubtful_samples
    ]
    print_result(
        enrollment, as_json, summary, *format_messages(*enrollment.warnings, *stability.advice), *pending_lines
    )
