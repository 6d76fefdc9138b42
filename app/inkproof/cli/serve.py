"""`inkproof serve`."""

import sys
from functools import partial
from typing import TYPE_CHECKING, Annotated
from urllib.parse import quote

import typer

from inkproof.cli.local import limit_library_threads, open_local_storage

if TYPE_CHECKING:
    from inkproof.config import Settings

commands = typer.Typer()


@commands.command()
def serve(
    host: Annotated[str, typer.Option(help="Address to listen on; 0.0.0.0 for all.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=0, max=65_535, help="0 takes any free port.")] = 8000,
    workers: Annotated[
        int | None, typer.Option(min=1, help="Processes. Default: one per core with 750 MB free; 1 on Windows.")
    ] = None,
) -> None:
    """Migrate the database, and serve the API and the console."""
    limit_library_threads()
    with open_local_storage("serve") as storage:
        from inkproof.api.capacity import get_default_worker_count
        from inkproof.api.server import run_server

        worker_count = workers or storage.settings.workers or get_default_worker_count()
        run_server(storage, host, port, worker_count, partial(_print_banner, storage.settings, host))


def _print_banner(settings: Settings, host: str, port: int) -> None:
    host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
    url = f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"
    # The key is printed only to a terminal, and in a URL fragment, which browsers do not send.
    key_fragment = f"#key={quote(settings.read_api_key() or '', safe='')}" if sys.stdout.isatty() else ""
    key = "$INKPROOF_API_KEY" if settings.api_key else f'$(cat "{settings.api_key_file}")'
    typer.echo(
        f"Inkproof is serving at {url}\n"
        f"  Console   {url}/{key_fragment}\n"
        f"  API docs  {url}/docs\n"
        f"  Try it    KEY={key}\n"
        f'            curl -H "Authorization: Bearer $KEY" {url}/users'
    )
