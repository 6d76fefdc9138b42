"""Commands that maintain the database. All of them can run while the service does."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from inkproof.cli.local import format_secret_notice, limit_library_threads, open_local_storage

commands = typer.Typer()


@commands.command()
def backup(file: Annotated[Path, typer.Argument(help="A new file to write.")]) -> None:
    """Copy the database, still encrypted, to a file."""
    from inkproof.services.backup import create_backup

    with open_local_storage("back_up") as storage, _show_progress("Copying rows") as report_progress:
        create_backup(storage, file, report_progress)
    typer.echo(f"Wrote {file}. Restoring it takes the secret, which it does not hold.")


@commands.command()
def restore(
    file: Annotated[Path, typer.Argument(exists=True, dir_okay=False, help="Made by `inkproof backup`.")],
    replace: Annotated[bool, typer.Option("--replace", help="Discard all that the database holds now.")] = False,
    bring_back_key: Annotated[list[str] | None, typer.Option(metavar="NAME", help="A key revoked since.")] = None,
    bring_back_user: Annotated[
        list[str] | None, typer.Option(metavar="ID", help="A user erased since, with all the samples they had.")
    ] = None,
) -> None:
    """Load a backup into the database, SQLite or PostgreSQL. What was revoked or erased since stays so."""
    from inkproof.db.repositories.restore import Removals
    from inkproof.services import backup

    bring_back = Removals(keys=bring_back_key or [], users=bring_back_user or [])
    with open_local_storage("restore") as storage, _show_progress("Copying rows") as report_progress:
        restored = backup.restore_backup(storage, file, replace, report_progress, bring_back)
    typer.echo(f"Restored {file}.")
    removals = restored.removals
    _print_list("These keys stay revoked, unless you restore with --bring-back-key", removals.keys)
    _print_list(
        "These users stay erased, unless you restore with --bring-back-user",
        [repr(user_id) for user_id in removals.users],
    )
    _print_list("These samples stay deleted", removals.samples)
    _print_list(
        "These keys now work. Revoke any that should not, with `inkproof keys revoke`",
        [f"{key.name} ({', '.join(key.rights)})" for key in restored.valid_keys],
    )


@commands.command()
def reindex() -> None:
    """Re-embed the users that another model enrolled, and list those who need new samples."""
    limit_library_threads()
    from inkproof.services.container import open_container
    from inkproof.services.enrollment import reindexing

    failures, done_count = [], 0
    with (
        open_local_storage() as storage,
        open_container(storage) as service,
        _show_progress("Re-embedding users", reindexing.count_outdated_users(service)) as report_progress,
    ):
        for failure in reindexing.reindex_users(service):
            if failure:
                failures.append(failure)
            else:
                done_count += 1
            report_progress(1)
        warnings = reindexing.describe_unreadable_samples(service)
    typer.echo(f"Re-embedded {done_count} users with model {service.engine.model_id}.")
    for line in [*warnings, *failures]:
        typer.echo(line, err=True)
    if failures:
        raise typer.Exit(1)


@commands.command()
def rotate_secret() -> None:
    """Move the data to a new encryption secret."""
    from inkproof.services import installation

    with open_local_storage() as storage:
        installation.rotate_secret(storage)
    message = "The data is now under the first secret." if storage.settings.secret else format_secret_notice(storage)
    typer.echo(f"{message} Only earlier backups still need the old one.")


def _print_list(heading: str, lines: list[str]) -> None:
    if lines:
        typer.echo("\n  ".join([f"{heading}:", *lines]))


@contextmanager
def _show_progress(label: str, total: int | None = None) -> Iterator[Callable[[int], None]]:
    from rich.console import Console
    from rich.progress import MofNCompleteColumn, Progress

    with Progress(*Progress.get_default_columns(), MofNCompleteColumn(), console=Console(stderr=True)) as progress:
        yield partial(progress.advance, progress.add_task(label, total=total))
