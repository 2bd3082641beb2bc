"""The `codep` command and its list of subcommands."""

import inspect
import re
import sys
from dataclasses import replace
from typing import Annotated, Any, NamedTuple, get_args

import typer
from typer.core import TyperCommand, TyperGroup

from codep_cli import __version__
from codep_cli.cli.flags import CheckFlags, DetectFlags, OutputFlags, StreamFlags
from codep_cli.cli.running import run_command
from codep_cli.cli.terminal import printable
from codep_cli.options.check import CheckOptions
from codep_cli.options.declaration import Option, options_in, picked
from codep_cli.options.features import FeatureOptions
from codep_cli.options.pairs import MatrixOptions, PairwiseOptions
from codep_cli.options.search import DetectOptions, StreamOptions
from codep_cli.options.shared import InspectOptions

_SERIES_FILES = "Files or folders of series, joined on their dates."
# The panels of the help, from what is asked to how it is run.
_FIRST_PANELS = ("Query", "Constraints", "Measures", "The panel", "Features", "Distance")
_LAST_PANELS = ("Reading", "Time", "Output", "Running")


class Command(NamedTuple):
    """A subcommand. Its `runner` gets the arguments, then the options and the flags as given."""

    name: str
    runner: str  # module:function under `cli`, imported only when the command runs
    options: type  # which the public function takes too
    flags: type
    arguments: list[inspect.Parameter]
    summary: str
    example: str
    leading: str  # the keywords of the few flags that most people need, which head its help


def _argument(name: str, kind: Any, help: str, **shown: Any) -> inspect.Parameter:
    default = None if type(None) in get_args(kind) else inspect.Parameter.empty
    annotation = Annotated[kind, typer.Argument(help=help, **shown)]
    return inspect.Parameter(
        name, inspect.Parameter.KEYWORD_ONLY, default=default, annotation=annotation
    )


COMMANDS = [
    Command(
        "detect",
        "detect:run_detect",
        DetectOptions,
        DetectFlags,
        [_argument("files", list[str] | None, _SERIES_FILES, metavar="FILE")],
        "Find every small group of series that tracks another, exactly.",
        "prices.csv --transform log-returns --pattern 1,2 --tau 0.7",
        "transform measure pattern target top_k min_jump holdout report output",
    ),
    Command(
        "check",
        "check:run_check",
        CheckOptions,
        CheckFlags,
        [_argument("files", list[str], _SERIES_FILES, metavar="FILE...")],
        "Tell whether relations that you know still hold, or have drifted or stopped.",
        'prices.csv --transform log-returns --relation "USD ~ CNY + INR" --exit-code',
        "relation relations transform fit_to window exit_code report output",
    ),
    Command(
        "stream",
        "stream:run_stream",
        StreamOptions,
        StreamFlags,
        [
            _argument("history", str, "The series so far.", metavar="HISTORY"),
            _argument(
                "updates",
                str | None,
                "Wide rows or time,name,value ticks, or a folder of t,value files.",
                metavar="[UPDATES]",
                show_default="standard input",
            ),
        ],
        "Tell when a group of series starts or stops tracking another, on a live feed.",
        "history.csv updates.csv --transform log-returns --window 250 --tau 0.9",
        "transform window tau pattern min_jump slot state output",
    ),
    Command(
        "pairwise",
        "pairs:run_pairwise",
        PairwiseOptions,
        OutputFlags,
        [
            _argument("a", str, "A file with the first series, or with both."),
            _argument("b", str | None, "A file with the second, joined on dates."),
        ],
        "Tell how two series are related, linearly or not.",
        "prices.csv --columns USD,GBP --transform log-returns",
        "columns transform measure lags permutations plot",
    ),
    Command(
        "matrix",
        "pairs:run_matrix",
        MatrixOptions,
        OutputFlags,
        [_argument("files", list[str], _SERIES_FILES, metavar="FILE...")],
        "Score every pair of series: distances to cluster on, or the closest pairs.",
        "prices.csv --transform log-returns --measure nvi -o distances.csv",
        "transform measure top_k against fdr clusters plot output",
    ),
    Command(
        "feature-distance",
        "pairs:run_feature_distance",
        FeatureOptions,
        OutputFlags,
        [
            _argument(
                "files",
                list[str] | None,
                "A row for each asset, or for each date and asset. Several files are joined.",
                metavar="FILE...",
                show_default=False,
            )
        ],
        "Measure how far apart assets are by what describes them: sector, size, loadings.",
        "panel.csv --select Sector --select Cap --neighbours 5",
        "select scale metric neighbours clusters output",
    ),
    Command(
        "inspect",
        "inspect:run_inspect",
        InspectOptions,
        OutputFlags,
        [
            _argument(
                "files",
                list[str],
                "CSV, Parquet, .xlsx, NetCDF or a folder; - is standard input.",
                metavar="FILE...",
            )
        ],
        "Show how files are read, what is left out, and which series look faulty.\n\n"
        "With -o or --format, write a table with a row for each series.",
        "prices.csv",
        "columns index layout na output",
    ),
]


class _PlainHelp:
    """Typer would put Python's types beside files and switches, as if a switch took a value."""

    def format_help(self: Any, ctx: Any, formatter: Any) -> None:
        for parameter in self.get_params(ctx):
            if getattr(parameter, "is_flag", True):
                parameter.display_type_rich = lambda ctx: None
        super().format_help(ctx, formatter)  # type: ignore[misc]


class _Group(_PlainHelp, TyperGroup): ...


class _Command(_PlainHelp, TyperCommand):
    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        """Typer would keep only the last value of a flag that is given twice, and not say so."""
        parser = self.make_parser(ctx)
        for option in (*parser._long_opt.values(), *parser._short_opt.values()):
            option.action = "append" if option.action == "store" else option.action
        given = parser.parse_args(list(args))[0]
        for flag in self.get_params(ctx):
            values = given.get(flag.name or "")
            is_single = flag.param_type_name == "option" and not flag.multiple
            if is_single and isinstance(values, list) and len(set(values)) > 1:
                twice = f"{flag.opts[0]} is given as {values[0]} and as {values[-1]}"
                # A number is often set in an alias and then overridden; a name is meant to count.
                if flag.metavar in ("NAME", "COLUMN", "FILE") or not all(map(_is_number, values)):
                    ctx.fail(f"{twice}, and takes one value.")
                if not given.get("quiet"):
                    print(f"Warning: {printable(twice)}. The last counts.", file=sys.stderr)
        return super().parse_args(ctx, args)


def _is_number(text: str) -> bool:
    return bool(re.fullmatch(r"[-+]?[\d.]+(e[-+]?\d+)?", text))


app = typer.Typer(
    cls=_Group,
    name="codep",
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)


def _parameter(option: Option) -> inspect.Parameter:
    other, spellings = option.other_spelling or "", [option.flag]
    if other:
        spellings = [f"{option.flag}/{other}"] if other.startswith("--") else [option.flag, other]
    shown = typer.Option(
        *spellings,
        metavar=option.metavar,
        help=option.help.replace("[", r"\["),  # or Rich would take [:N] for markup
        show_default=option.default or False,
        rich_help_panel=option.panel,
    )
    annotation: Any = Annotated[option.flag_type | None, shown]
    return inspect.Parameter(
        option.keyword, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation
    )


def _panel_order(option: Option) -> int:
    places = {title: at - len(_FIRST_PANELS) for at, title in enumerate(_FIRST_PANELS)}
    return (places | {title: at for at, title in enumerate(_LAST_PANELS, 1)}).get(option.panel, 0)


def _add(command: Command) -> None:
    """Typer reads a command's flags from the signature of its function."""

    def callback(**values: Any) -> None:
        given = {keyword: value for keyword, value in values.items() if value is not None}
        arguments = [values[argument.name] for argument in command.arguments]
        keywords, flags = picked(given, command.options), picked(given, command.flags)
        raise typer.Exit(run_command(command.runner, arguments, keywords, flags))

    every = options_in(command.options) | options_in(command.flags)
    leading = [replace(every.pop(word), panel="Most used") for word in command.leading.split()]
    options = [*leading, *sorted(every.values(), key=_panel_order)]
    parameters = [*command.arguments, *map(_parameter, options)]
    callback.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    callback.__annotations__ = {each.name: each.annotation for each in parameters}
    callback.__doc__ = f"{command.summary}\n\nExample: codep {command.name} {command.example}"
    app.command(command.name, cls=_Command, no_args_is_help=True)(callback)


for _command in COMMANDS:
    _add(_command)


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
