"""The options of the jobs that look at groups of series."""

from collections.abc import Callable, Sequence
from datetime import date, datetime
from typing import Annotated, Any, TypedDict

from codep_cli.options.declaration import File, Span, Texts, panel
from codep_cli.options.shared import (
    AllowLevelsOption,
    LongJobOptions,
    ReadOptions,
    RunOptions,
    SeedOption,
    SeriesOptions,
    TransformOption,
    WindowOptions,
)
from codep_cli.search import catalogue

_query, _constraints, _search = panel("Query"), panel("Constraints"), panel("Search")
_preparing, _checks, _feed = panel("Preparing"), panel("Checks against chance"), panel("Feed")
_output = panel("Output", stored=False)

MissingOption = Annotated[
    str | None,
    _preparing("POLICY", "For gaps: auto, drop-rows, drop-series, ffill or error.", "auto"),
]


class QueryOptions(TypedDict, total=False):
    """The options that say what counts as a result of a search."""

    measure: Annotated[
        str | None, _query("NAME", f"{', '.join(catalogue.MEASURES)}.", "pearson", stored=False)
    ]
    pattern: Annotated[
        str | int | Sequence[int] | None,
        _query(
            "L,R",
            "The most series on each side; one number for a measure that scores a set.",
            "1,2 or 3",
            stored=False,
        ),
    ]
    tau: Annotated[float | None, _query("T", "Every group that scores T or more.")]
    top_k: Annotated[int | None, _query("K", "The best K groups.", "100 without --tau")]
    combine: Annotated[
        str | None, _query("mean|sum", "How euclidean and manhattan merge a side.", "mean")
    ]
    bins: Annotated[
        int | None, _query("N", "The bins of total-correlation.", "2 to 10, by the rows")
    ]
    signed: Annotated[bool | None, _query(None, "Members may enter with a minus sign: A ~ B - C.")]
    min_jump: Annotated[
        float | None, _constraints("D", "A group must beat each of its parts by D or more.")
    ]
    min_gain: Annotated[
        float | None,
        _constraints(
            "G", "A group must close this share of each part's gap to 1.", "by the size, for r2"
        ),
    ]
    irreducible: Annotated[bool | None, _constraints(None, "No part of a group may reach --tau.")]
    min_size: Annotated[int | None, _constraints("N", "The fewest members of a group.", "2")]
    target: Annotated[
        Texts, _constraints("NAME", "Only groups with this series alone on the left. Repeatable.")
    ]
    groups: Annotated[
        Any, _constraints("FILE", "Rows of name,group. At most one member from each group.")
    ]
    positions: Annotated[
        Any, _constraints("FILE", "Rows of name,lat,lon, where the input has none.")
    ]
    min_distance: Annotated[
        float | None, _constraints("KM", "Members must be at least this far apart.")
    ]


class DetectOptions(QueryOptions, SeriesOptions, WindowOptions, LongJobOptions, total=False):
    """The options of `detect`."""

    lags: Annotated[
        str | int | Sequence[int] | None,
        _query("ROWS", "Right members come so many rows earlier, such as 1:6 or 0,3,12."),
    ]
    per_target: Annotated[
        int | None, _query("K", "The best K for each series, or each --target, on the left.")
    ]
    distinct: Annotated[
        float | None,
        _constraints("R", "Leave out a group if two members correlate at R with a better one's."),
    ]
    max_per_series: Annotated[
        int | None, _constraints("N", "No series but a target is in more than N results.")
    ]
    missing: MissingOption
    n_vectors: Annotated[int | None, _preparing("N", "Use the first N series.")]
    n_dimensions: Annotated[int | None, _preparing("D", "Use D rows.")]
    partition: Annotated[int | None, _preparing("P", "Which block of D rows, from 0.", "0")]
    holdout: Annotated[
        float | str | date | datetime | None,
        _checks("SHARE|DATE", "Score results on the last rows, such as 0.3 or from 2016 on."),
    ]
    null: Annotated[
        int | None, _checks("N", "Add p-values, from searches of N surrogates, such as 99.")
    ]
    allow_levels: AllowLevelsOption
    strategy: Annotated[
        str | None, _search("NAME", "auto, anchors or clusters. The answer is the same.", "auto")
    ]
    progressive: Annotated[
        bool | Callable[[Any], object] | None,
        _search(None, "Print results as they are found.", stored=False),
    ]
    time_limit: Annotated[
        float | None, _search("S", "Stop after S seconds of search, with exit status 3.")
    ]
    max_results: Annotated[
        int | None, _search("N", "Refuse a query with more results.", "50 million")
    ]
    params: Annotated[
        File, _search("FILE", "Run a parameters.json. Other flags override it.", stored=False)
    ]
    report: Annotated[File, _output("FILE", "Also write the results as an HTML page with charts.")]
    seed: SeedOption


class StreamOptions(QueryOptions, ReadOptions, RunOptions, total=False):
    """The options of `Stream`."""

    window: Annotated[
        int | None, _feed("N", "Search the last N slots.", "as many as the history has")
    ]
    slot: Annotated[
        Span | None, _feed("SPAN", "The span of a slot, such as 1m.", "one row or time")
    ]
    aggregate: Annotated[
        str | None, _feed("last|sum|mean", "How the ticks of a slot are merged.", "last")
    ]
    stale: Annotated[
        int | None,
        _feed("N", "A series sits out once silent for N slots.", "5 times its longest step"),
    ]
    epoch: Annotated[
        Span | None, _feed("SPAN", "Refresh the results this often, such as 5s.", "one slot")
    ]
    epoch_arrivals: Annotated[
        int | None, _feed("N", "Refresh them after every N ticks or rows instead.")
    ]
    mode: Annotated[
        str | None,
        _feed("NAME", "hybrid, incremental or recompute. The answer is the same.", "hybrid"),
    ]
    state: Annotated[
        File, _feed("FILE", "Save the window here, and go on from it in the next run.")
    ]
    max_results: Annotated[
        int | None, _feed("N", "Stop if the window has more results.", "1 million")
    ]
    transform: TransformOption
    confounds: Annotated[
        Texts, _preparing("NAMES", "Regress these series out of all others, in each window.")
    ]
    emit: Annotated[
        str | None,
        _output("changes|snapshots", "What enters and leaves, or every result.", "changes"),
    ]
