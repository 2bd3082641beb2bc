"""The `codep` command and its list of subcommands."""

from typing import Annotated, Any

import typer
from typer.core import TyperCommand, TyperGroup

from codep_cli import __version__
from codep_cli.commands.detect import detect
from codep_cli.commands.feature_distance import feature_distance
from codep_cli.commands.inspect import inspect
from codep_cli.commands.matrix import matrix
from codep_cli.commands.pairwise import pairwise
from codep_cli.commands.running import as_command
from codep_cli.commands.stream import stream


class _PlainHelp:
    """Typer would put Python's types beside files and switches, as if a switch took a value."""

    def format_help(self: Any, ctx: Any, formatter: Any) -> None:
        for parameter in self.get_params(ctx):
            if getattr(parameter, "is_flag", True):
                parameter.display_type_rich = lambda ctx: None
        super().format_help(ctx, formatter)  # type: ignore[misc]


class _Group(_PlainHelp, TyperGroup): ...


class _Command(_PlainHelp, TyperCommand): ...


app = typer.Typer(
    cls=_Group,
    name="codep",
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)

for command in (detect, stream, pairwise, matrix, feature_distance, inspect):
    app.command(cls=_Command, no_args_is_help=True)(as_command(command))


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
