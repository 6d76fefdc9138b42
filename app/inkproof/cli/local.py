"""Helpers of the commands that open the database."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, NoReturn

import typer

if TYPE_CHECKING:
    from inkproof.services.installation import Purpose, Storage


def limit_library_threads() -> None:
    """Limit numeric libraries to one thread, since the service already processes one image on each core."""
    for variable in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "OPENCV_FOR_THREADS_NUM"):
        os.environ.setdefault(variable, "1")  # read when the library loads


@contextmanager
def open_local_storage(purpose: Purpose = "maintain") -> Iterator[Storage]:
    """Open the storage. Exit with one line for an error of the settings, the database or the operation."""
    from pydantic import ValidationError

    from inkproof.config import Settings
    from inkproof.exceptions import InkproofError
    from inkproof.services.installation import open_storage

    try:
        settings = Settings()
    except ValidationError as error:
        details = [
            (str(detail["loc"][0]).upper(), detail["msg"].removeprefix("Value error, ")) for detail in error.errors()
        ]
        _exit_with_error(" ".join(f"INKPROOF_{name}: {message}." for name, message in details))
    try:
        with open_storage(settings, purpose) as storage:
            if storage.is_secret_new:
                typer.echo(format_secret_notice(storage), err=True)
            yield storage
    except (InkproofError, OSError) as error:
        _exit_with_error(str(error))


def format_secret_notice(storage: Storage) -> str:
    return (
        f"Made a new encryption secret in {storage.settings.secret_file}. "
        "Back it up now, apart from the database: without it the data cannot be read."
    )


def _exit_with_error(message: str) -> NoReturn:
    typer.echo(f"Error: {message}", err=True)
    raise typer.Exit(1)
