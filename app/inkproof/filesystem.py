"""Atomic file writes."""

import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


@contextmanager
def create_temp_path(sibling_path: Path) -> Iterator[Path]:
    """Yield an unused path in an owner-only directory next to `sibling_path`, and delete that directory on exit."""
    with tempfile.TemporaryDirectory(prefix=".inkproof-", dir=sibling_path.parent) as directory:
        yield Path(directory) / sibling_path.name


@contextmanager
def write_atomically(path: Path, *, mode: int | None = None, overwrite: bool = True) -> Iterator[Path]:
    """Yield the path of an empty temporary file, which is synced and renamed to `path` if the block succeeds.

    The result has the permission bits `mode`; by default those of the file it replaces, or those of the umask.
    A symbolic link at `path` is followed. With `overwrite=False`, raise FileExistsError if `path` exists by then.
    """
    path = path.resolve()
    with create_temp_path(path) as temp_path:
        temp_path.touch()
        yield temp_path
        with temp_path.open("r+b") as file:
            os.fsync(file)
        if mode is not None:
            temp_path.chmod(mode)
        elif path.exists():
            shutil.copymode(path, temp_path)
        if not overwrite:
            path.touch(mode=0o600, exist_ok=False)  # O_EXCL reserves the name against a concurrent writer
        temp_path.replace(path)
    _sync_directory(path.parent)


def _sync_directory(directory: Path) -> None:
    """Make a rename in `directory` durable. Windows, and a directory without read permission, offer no descriptor."""
    if os.name != "posix" or not os.access(directory, os.R_OK):
        return
    descriptor = os.open(directory, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
