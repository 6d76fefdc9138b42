"""The `inkproof` command. Commands import their dependencies lazily, which keeps `--help` fast."""

from typing import Annotated

import typer

from inkproof.cli import data, documents, evaluate, keys, model, remote, serve
from inkproof.cli.exits import ExitStatusGroup

app = typer.Typer(
    cls=ExitStatusGroup,
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)
for module in (serve, documents, remote, data, model, evaluate):
    app.add_typer(module.commands)
app.add_typer(keys.commands, name="keys")


def _print_version(is_requested: bool) -> None:
    if is_requested:
        from importlib.metadata import version

        typer.echo(f"inkproof {version('inkproof')}")
        raise typer.Exit


@app.callback()
def main(
    version: Annotated[bool, typer.Option("--version", callback=_print_version, help="Print the version.")] = False,
) -> None:
    """Checks handwritten signatures against enrolled samples. Settings are INKPROOF_* environment variables."""
