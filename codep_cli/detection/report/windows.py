"""The report of `detect --window`: how scores held, and which relations came back."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from codep_cli.detection.formatting import Findings, decimals_for
from codep_cli.detection.report.charts import Timeline, stretches
from codep_cli.detection.report.content import flags_of
from codep_cli.detection.report.document import omissions_of, source_of, write_page
from codep_cli.detection.report.listing import Column, listing, most_listed
from codep_cli.series.table import SeriesTable

_MOST_WINDOWS = 500  # in their table
_STRIP_COLUMNS = 100
_STRIP_BYTES = 700

_SCORES = {"similarity": "Score", "holdout": "Hold-out", "holdout_r2": "Hold-out R²"}


def save_windows_page(
    last: Findings,
    block: SeriesTable,
    windows: Sequence[tuple[slice, pl.DataFrame]],
    complete: bool,
    target: str,
) -> None:
    """`windows` has the rows and the results of each, and `last` is the search of the last."""
    results = pl.concat(own.with_columns(window=at) for at, (_, own) in enumerate(windows))
    scores = [key for key in _SCORES if key in results]
    results = results.with_columns(is_back=pl.col("window") > pl.min("window").over("relation"))
    members = [key for key in ("lHeaders", "rHeaders", "signs", "lags") if key in results]
    relations = (
        results.group_by("relation", maintain_order=True)
        .agg(pl.first(*members), pl.mean(*scores), "window", count=pl.len())
        .sort("count", "similarity", descending=True, maintain_order=True)
    )
    summaries = pl.DataFrame({"window": np.arange(len(windows))}).join(
        results.group_by(pl.col("window").cast(pl.Int64)).agg(
            pl.median(*scores), pl.sum("is_back"), pl.first("relation"), count=pl.len()
        ),
        "window",
        "left",
        maintain_order="left",
    )
    size = most_listed(block.names, last.query.pattern.size, _STRIP_BYTES)
    columns = [Column("count", "Windows", 0), *(Column(key, _SCORES[key]) for key in scores)]
    listed = listing(relations.head(size), columns, block)
    for relation in listed["results"]:
        strip = np.zeros(len(windows), np.bool_)
        strip[relation["window"]] = True
        relation["strip"] = stretches(strip, _STRIP_COLUMNS)
    ends = np.array([rows.stop - 1 for rows, _ in windows])
    drawn = [key for key in scores if summaries[key].count()]
    lines = [summaries[key].to_numpy() for key in drawn]
    write_page(
        "windows.html",
        target,
        **listed,
        source=source_of(last.parameters["inputPath"]),
        query=last.query,
        flags=flags_of(last),
        block=block,
        omissions=omissions_of(block),
        complete=complete,
        trends=last.trends,
        advice=[] if len(results) else last.advice,
        rows=[rows for rows, _ in windows],
        n_results=len(results),
        n_relations=len(relations),
        n_recurring=int((relations["count"] > 1).sum()),
        summaries=summaries.tail(_MOST_WINDOWS).rows(named=True),
        held=_medians(results),
        held_if_back=_medians(results.filter("is_back")),
        held_if_new=_medians(results.filter(~pl.col("is_back"))),
        drawn=[_SCORES[key] for key in drawn],
        chart=Timeline.of(block).chart(lines, ends) if lines else None,
        decimals=decimals_for(results["similarity"].sort(descending=True)),
    )


def _medians(results: pl.DataFrame) -> dict[str, float] | None:
    """Of those that had later rows to be tested on."""
    tested = results.drop_nulls("holdout")
    return (
        tested.select(pl.median("similarity", "holdout")).row(0, named=True)
        if len(tested)
        else None
    )
