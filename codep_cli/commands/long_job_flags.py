"""The flags of jobs that run for long."""

from dataclasses import dataclass
from typing import Annotated

from typer import Option


@dataclass(frozen=True)
class LongJobFlags:
    checkpoint: Annotated[
        str | None,
        Option(
            metavar="FILE",
            rich_help_panel="Running",
            help="Save progress there. The same command then resumes from it.",
        ),
    ] = None
    scheduler: Annotated[
        str | None,
        Option(
            metavar="ADDRESS",
            rich_help_panel="Running",
            help="Run on a Dask cluster. `local` starts one on this machine.",
        ),
    ] = None
