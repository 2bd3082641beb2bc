"""Lays out the report of a search for its template."""

import polars as pl

from codep_cli.detection.formatting import decimals_for
from codep_cli.detection.report.charts import Timeline
from codep_cli.detection.report.content import ReportContent
from codep_cli.detection.report.document import write_page
from codep_cli.detection.report.listing import Column, listing

_RADII = 2.5, 7.0  # of a dot on the map, in pixels

_COLUMNS = (
    Column("similarity", "Score"),
    Column("best_part", "Best part"),
    Column("own_past", "Own past"),
    Column("holdout", "Hold-out"),
    Column("p_value", "p", 3, "ascending"),
    Column("r2", "R²"),
    Column("holdout_r2", "Hold-out R²"),
)


def save_page(page: ReportContent, target: str) -> None:
    part = pl.col("similarity") - pl.col("jump")
    is_rounding = part.abs() < 1e-12 * pl.col("jump").abs()
    best = page.best.with_columns(best_part=pl.when(is_rounding).then(0.0).otherwise(part))
    # Where the score is R², one column of it is enough.
    columns = [own for own in _COLUMNS if own.key != "r2" or not page.query.traits.predicts]
    listed = listing(best, columns, page.split.searched, (name for name, _ in page.recurring))
    counts = listed["counts"]
    placed = {name: n for name, n in counts.most_common() if page.map and name in page.map.places}
    later = page.n_scored if page.split.held_out else None
    write_page(
        "page.html",
        target,
        **listed,
        page=page,
        query=page.query,
        decimals=decimals_for(best["similarity"]),
        timeline=Timeline.of(page.drawn_rows, later),
        radii=_radii(placed),
        unplaced=len(counts) - len(placed),
    )


def _radii(counts: dict[str, int]) -> dict[str, float]:
    """A dot's area grows with its count, over a least size that can be clicked."""
    (least, greatest), most = _RADII, max([2, *counts.values()])
    return {
        name: round(least + (greatest - least) * ((count - 1) / (most - 1)) ** 0.5, 1)
        for name, count in counts.items()
    }
