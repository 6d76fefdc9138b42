"""Locates the data directories that the wheel includes."""

from pathlib import Path

_PACKAGE_DIRECTORY = Path(__file__).resolve().parent


def get_resource_directory(name: str) -> Path:
    """Return `models` or `migrations`: inside the package when installed, at the repository root in a checkout."""
    installed_directory = _PACKAGE_DIRECTORY / name
    return installed_directory if installed_directory.is_dir() else _PACKAGE_DIRECTORY.parents[1] / name
