"""The `codep` command and its list of subcommands."""

from typing import Annotated

import typer

from codep_cli import __version__
from codep_cli.commands.detect import detect
from codep_cli.commands.feature_distance import feature_distance
from codep_cli.commands.inspect import inspect
from codep_cli.commands.matrix import matrix
from codep_cli.commands.pairwise import pairwise
from codep_cli.commands.running import as_command
from codep_cli.commands.stream import stream

app = typer.Typer(
    name="codep",
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)

for command in (detect, stream, pairwise, matrix, feature_distance, inspect):
    app.command(no_args_is_help=True)(as_command(command))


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
