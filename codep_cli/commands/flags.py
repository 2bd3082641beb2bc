"""Flags that every command shares. A parameter annotated with a group gets all its flags."""

from dataclasses import dataclass
from typing import Annotated

from typer import Option

Transforms = Annotated[
    list[str] | None,
    Option(
        "--transform",
        metavar="NAME",
        rich_help_panel="Preparing",
        help="returns, log-returns, diff, fracdiff:D, rank, zscore, unit or winsorize:Q. "
        "Repeatable.",
    ),
]
Seed = Annotated[
    int,
    Option(metavar="N", min=0, rich_help_panel="Running", help="The seed of whatever is random."),
]


@dataclass(frozen=True)
class OutputFlags:
    output: Annotated[
        str | None,
        Option(
            "--output",
            "-o",
            metavar="FILE",
            rich_help_panel="Output",
            help="Write the results to a .csv, .json, .jsonl or .parquet file.",
        ),
    ] = None
    format: Annotated[
        str | None,
        Option(
            metavar="NAME",
            rich_help_panel="Output",
            help="csv, json, jsonl or parquet, whatever the extension or the terminal.",
        ),
    ] = None
    stats: Annotated[
        str | None,
        Option(
            metavar="FILE",
            rich_help_panel="Output",
            help="Write timings, what was read and what was left out, as JSON.",
        ),
    ] = None


@dataclass(frozen=True)
class RunFlags:
    threads: Annotated[
        int | None,
        Option(
            metavar="N", show_default="all cores", rich_help_panel="Running", help="Threads to use."
        ),
    ] = None
    memory: Annotated[
        str | None,
        Option(
            metavar="SIZE",
            show_default="half of what is available",
            rich_help_panel="Running",
            help="The most memory to use, such as 500MB or 4GB.",
        ),
    ] = None
    quiet: Annotated[
        bool, Option("--quiet", "-q", rich_help_panel="Running", help="Print errors only.")
    ] = False
    verbose: Annotated[
        bool,
        Option(
            "--verbose", "-v", rich_help_panel="Running", help="Print notes without a terminal too."
        ),
    ] = False
