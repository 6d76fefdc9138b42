"""Construction of a client and its uploads from command options."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import astuple
from pathlib import Path
from typing import TYPE_CHECKING, Any

import typer

from inkproof.cli.exits import FAILED
from inkproof.cli.remote.output import format_location, print_lines
from inkproof.exceptions import InkproofError
from inkproof.imaging.region import Region
from inkproof.network import is_loopback_url
from inkproof.sources import Picture

if TYPE_CHECKING:
    from inkproof.client import Client


@contextmanager
def report_errors() -> Iterator[None]:
    """Print an expected error without a traceback, and exit with FAILED."""
    try:
        yield
    except BrokenPipeError:
        raise
    except (InkproofError, OSError, ValueError) as error:
        candidate_lines = [f"- {item.file}, {format_location(item)}" for item in getattr(error, "signatures", ())]
        print_lines(f"Error: {error}", *candidate_lines, err=True)
        if verification_id := getattr(error, "verification_id", None):
            print_lines(f"The document is recorded: see `inkproof outcome {verification_id}`.", err=True)
        raise typer.Exit(FAILED) from None


@contextmanager
def open_client(url: str, key: str | None) -> Iterator[Client]:
    from inkproof.client import Client

    with report_errors():
        key = key or read_local_key(url)
        if not key:
            raise ValueError(f"There is no API key for {url}. Start `inkproof serve` here, or set INKPROOF_API_KEY.")
        with Client(url, key) as client:
            yield client


def read_local_key(url: str) -> str | None:
    """Return the generated API key if `url` is a loopback address. It is never sent to another host."""
    from inkproof.config import Settings

    return Settings().read_api_key() if is_loopback_url(url) else None


def build_picture(path: Path, region: str | None, page: int | None) -> Picture:
    return Picture(path, astuple(Region.parse(region)) if region else None, page)


def build_pictures(paths: Sequence[Path], regions: Sequence[str] | None, pages: Sequence[int] | None) -> list[Picture]:
    """Zip `paths`, `regions` and `pages`, broadcasting any that has one value."""
    lists: tuple[Sequence[Any], ...] = (paths, regions or [None], pages or [None])
    count = max(map(len, lists))
    if any(len(values) not in (1, count) for values in lists):
        raise ValueError("Give a region or a page once for all files, or once for each.")
    return list(map(build_picture, *(list(values) * (count // len(values)) for values in lists), strict=True))
