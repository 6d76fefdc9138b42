"""Exit statuses. Scripts depend on them, so `verify` exits with 1 only for a rejection."""

import io
import sys
import traceback
from typing import Any

import typer
from typer.core import TyperGroup

NEGATIVE = 1  # rejected, nothing found, or some rows failed
FAILED = 2
REVIEW = 3
CRASHED = 4


class ExitStatusGroup(TyperGroup):
    """A command group that exits with CRASHED on an unhandled exception or a broken pipe, which default to 1."""

    def invoke(self, ctx: Any) -> Any:
        for stream in (sys.stdout, sys.stderr):
            if isinstance(stream, io.TextIOWrapper):
                stream.reconfigure(errors="backslashreplace")  # an id may be outside the console's encoding
        try:
            return super().invoke(ctx)
        except typer.Exit, typer.Abort, typer.TyperException:
            raise
        except BrokenPipeError:
            raise typer.Exit(CRASHED) from None
        except Exception as error:
            traceback.print_exception(error)
            raise typer.Exit(CRASHED) from error
