"""The `codep` command and its list of subcommands."""

import gc
import os
import pkgutil
import sys
from contextlib import suppress
from importlib import import_module
from typing import Annotated

import typer

from codep_cli import __version__
from codep_cli.commands.running import as_command

app = typer.Typer(
    name="codep",
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)

# A module here is a subcommand if it has a function of its own name.
for name in (module.name for module in pkgutil.iter_modules([os.path.dirname(__file__)])):
    if name != "app" and "delivery" not in name:
        job = getattr(import_module(f"{__package__}.{name}"), name, None)
        if job:
            app.command(no_args_is_help=True)(as_command(job))


def _show_version(asked: bool) -> None:
    if asked:
        print(f"codep {__version__}")
        raise typer.Exit


@app.callback()
def _root(
    version: Annotated[
        bool,
        typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version."),
    ] = False,
) -> None:
    """Find what moves together in your CSV and Parquet files."""


def main() -> None:
    # Our own threads call BLAS; its idle pool would only spin and take memory.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # Imports make a great many objects and no garbage, so frequent collections only cost time.
    gc.set_threshold(200_000)
    try:
        app(prog_name="codep")
    except SystemExit as stop:
        if not isinstance(stop.code, int):
            raise
        # All files are closed by now, and taking the libraries apart is slower than a small job.
        with suppress(OSError):
            sys.stdout.flush()
            sys.stderr.flush()
        os._exit(stop.code)
