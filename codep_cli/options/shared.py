"""The options that several jobs take."""

from typing import Annotated, Any, TypedDict

from codep_cli import choices
from codep_cli.options.declaration import File, Span, Texts, panel

_reading, _time, _preparing = panel("Reading"), panel("Time"), panel("Preparing")
_checks, _running = panel("Checks against chance"), panel("Running", stored=False)

AllowLevelsOption = Annotated[bool | None, _checks(None, "Give p-values even if the series trend.")]
SeedOption = Annotated[
    int | None, _running("N", "The seed of whatever is random.", "0", stored=True)
]
TransformOption = Annotated[Texts, _preparing("NAME", f"{choices.TRANSFORMS.listed}. Repeatable.")]


class FileOptions(TypedDict, total=False):
    """The options that settle the cells of a file."""

    separator: Annotated[
        str | None, _reading("CHAR", "What parts the cells: a character, tab or space.")
    ]
    decimal: Annotated[str | None, _reading("CHAR", "The decimal mark: '.' or ','.")]
    date_format: Annotated[
        str | None, _reading("PATTERN", "How dates are spelled, such as %d/%m/%Y.")
    ]
    time_zone: Annotated[
        str | None, _reading("NAME", "The zone of times that give none, and in which days are cut.")
    ]
    skip_rows: Annotated[int | None, _reading("N", "Pass over the first N lines.")]
    header: Annotated[
        bool | None,
        _reading(
            None,
            "Whether the first line holds names (and a doubtful second one units).",
            other_spelling="--no-header",
        ),
    ]
    na: Annotated[Texts, _reading("VALUE", "Another mark of a gap. Repeatable.")]
    encoding: Annotated[
        str | None, _reading("NAME", "The text's encoding if not UTF-8, such as cp1252.")
    ]
    sheet: Annotated[
        str | int | None, _reading("NAME", "The sheet of a workbook, by name or by number from 1.")
    ]


class ReadOptions(FileOptions, total=False):
    """The options that settle the series in a file."""

    columns: Annotated[
        Texts,
        _reading("NAMES", "Use only these series: names or globs, comma-separated or repeated."),
    ]
    exclude: Annotated[Texts, _reading("NAMES", "Leave out these series.")]
    index: Annotated[str | None, _reading("NAME", "The column of row labels, or none.")]
    layout: Annotated[str | None, _reading("NAME", "Where the series lie: columns, rows or long.")]
    series: Annotated[
        str | None, _reading("NAME", "The column, or columns, naming a long table's series.")
    ]
    value: Annotated[
        str | None, _reading("NAME", "The column of values in a long table or in each quote file.")
    ]
    variable: Annotated[Texts, _reading("NAME", "The variable of a NetCDF file. Repeatable.")]


class AlignOptions(ReadOptions, total=False):
    """The options that read series and line them up in time."""

    from_: Annotated[Any, _time("DATE", "The first date to use, such as 2024 or 2024-01-31.")]
    to: Annotated[Any, _time("DATE", "The last date to use.")]
    resample: Annotated[
        Span | None,
        _time("PERIOD", "One row for each day, week, month, quarter, year or span, such as 5m."),
    ]
    aggregate: Annotated[
        str | None, _time("last|mean|sum", "How a period's rows are merged.", "last")
    ]
    join: Annotated[
        str | None,
        _time("outer|inner", "Keep the rows of any input, or only those of all.", "outer"),
    ]


class SeriesOptions(AlignOptions, total=False):
    """The options that read series, line them up and transform them."""

    transform: TransformOption
    confounds: Annotated[
        Texts | object,
        _preparing(
            "NAMES|FILE", "Regress these series out of all others, and leave them out. Repeatable."
        ),
    ]
    max_flat: Annotated[
        float | None,
        _preparing("SHARE", "Leave out series with one value on more than this share of rows."),
    ]


class WindowOptions(TypedDict, total=False):
    """The options that repeat a job on a window that moves over the rows."""

    window: Annotated[int | None, _time("N", "Give the results for each run of N rows.")]
    step: Annotated[int | None, _time("M", "Move the window by M rows.", "the window")]


class RunOptions(TypedDict, total=False):
    """The options that limit what a job takes of the machine."""

    threads: Annotated[int | None, _running("N", "Threads to use.", "all cores")]
    memory: Annotated[
        str | int | None,
        _running(
            "SIZE", "The most memory to use, such as 500MB or 4GB.", "half of what is available"
        ),
    ]


class LongJobOptions(RunOptions, total=False):
    """The options of jobs that may run for long."""

    checkpoint: Annotated[
        File, _running("FILE", "Save progress there. The same command then resumes from it.")
    ]
    scheduler: Annotated[
        str | None,
        _running("ADDRESS", "Run on a Dask cluster. `local` starts one on this machine."),
    ]


class InspectOptions(AlignOptions, RunOptions, total=False):
    """The options of `inspect`."""
