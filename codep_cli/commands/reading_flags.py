"""The flags of every command that reads series."""

from dataclasses import asdict, dataclass
from typing import Annotated, cast

from typer import Option

from codep_cli.reading.options import ReadOptions

_PANEL = "Reading"


@dataclass(frozen=True)
class ReadFlags:
    columns: Annotated[
        list[str] | None,
        Option(
            metavar="NAMES",
            rich_help_panel=_PANEL,
            help="Use only these series: names or globs, comma-separated or repeated.",
        ),
    ] = None
    exclude: Annotated[
        list[str] | None,
        Option(metavar="NAMES", rich_help_panel=_PANEL, help="Leave out these series."),
    ] = None
    index: Annotated[
        str | None,
        Option(metavar="NAME", rich_help_panel=_PANEL, help="The column of row labels, or none."),
    ] = None

    def keywords(self) -> ReadOptions:
        return cast(ReadOptions, asdict(self))
